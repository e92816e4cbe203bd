"""Positive definite matrices of any trace: the maps 𝕋 and 𝕋⁻¹, and the metrics of section 2.3."""

from collections.abc import Callable

import numpy as np
from numpy.typing import ArrayLike

from .. import checks
from ..checks import Array
from ..linalg import adjoint, from_spectrum, hermitian_part, inner, matrix_function
from .arguments import as_hermitian, spectrum

Kernel = Callable[[Array, Array], Array]


def logarithmic_mean(first: ArrayLike, second: ArrayLike) -> Array:
    """(x - y) / (log x - log y), the kernel of the BKM metric. It is x where x = y, and 0 where either is 0."""
    first, second = checks.as_floats(first, "first"), checks.as_floats(second, "second")
    larger, smaller = np.maximum(first, second), np.minimum(first, second)
    if not smaller.min() >= 0:
        raise ValueError(f"A logarithmic mean needs numbers that are at least 0, not {smaller.min():.3g}.")
    with np.errstate(divide="ignore"):
        return larger * mean_decay(np.log(np.where(larger > 0, larger, 1)) - np.log(smaller))


def log_derivative(point: ArrayLike, direction: ArrayLike) -> Array:
    """𝕋, the derivative of the matrix logarithm at `point` (eq. 27)."""
    return _divide_by_kernel(point, direction, logarithmic_mean)


def exp_derivative(point: ArrayLike, direction: ArrayLike) -> Array:
    """𝕋⁻¹, the derivative of the matrix exponential at the logarithm of `point` (eq. 28), which may be singular."""
    values, vectors = spectrum(as_hermitian(point, "point"), "point", definite=False)
    return scale_in_basis(vectors, logarithmic_mean(*pairs(values)), direction)


def mean_kernel_metric(point: ArrayLike, first: ArrayLike, second: ArrayLike, kernel: Kernel) -> Array:
    """The metric that divides each entry, in the eigenbasis of `point`, by a mean of two eigenvalues (eq. 39).

    Args:
        point: Positive definite matrices.
        first: Hermitian matrices.
        second: Hermitian matrices.
        kernel: The paper's φ, a symmetric and positive function of two arrays. `logarithmic_mean` gives the BKM
            metric, its square the log-Euclidean one, `np.multiply` the affine-invariant one, and `2 * (x + y)`
            that of Bures and Wasserstein.
    """
    lowered = _divide_by_kernel(point, first, kernel)
    return inner(lowered, as_hermitian(second, "second", lowered.shape[-1]))


def affine_invariant_metric(point: ArrayLike, first: ArrayLike, second: ArrayLike) -> Array:
    """tr(ρ⁻¹ X ρ⁻¹ Y) (eq. 34)."""
    return mean_kernel_metric(point, first, second, np.multiply)


def affine_invariant_exponential(point: ArrayLike, tangent: ArrayLike) -> Array:
    """The exponential map of the affine-invariant metric (eq. 35)."""
    values, vectors = _definite(point)
    root = from_spectrum(np.sqrt(values), vectors)
    whitened = scale_in_basis(vectors, np.multiply(*pairs(values**-0.5)), tangent)
    return hermitian_part(root @ matrix_function(np.exp, whitened) @ root)


def log_euclidean_metric(point: ArrayLike, first: ArrayLike, second: ArrayLike) -> Array:
    """⟨𝕋[X], 𝕋[Y]⟩ (eq. 36)."""
    return mean_kernel_metric(point, first, second, lambda x, y: logarithmic_mean(x, y) ** 2)


def log_euclidean_exponential(point: ArrayLike, tangent: ArrayLike) -> Array:
    """The exponential map of the log-Euclidean metric (eq. 37)."""
    return matrix_function(np.exp, logarithm(point, "point") + log_derivative(point, tangent))


def logarithm(point: ArrayLike, name: str) -> Array:
    """The matrix logarithm."""
    values, vectors = _definite(point, name)
    return from_spectrum(np.log(values), vectors)


def mean_decay(gaps: Array) -> Array:
    """(1 - exp(-δ)) / δ, without cancellation at 0: a logarithmic mean over the larger of its two numbers."""
    return np.where(gaps > 0, -np.expm1(-gaps) / np.where(gaps > 0, gaps, 1), 1)


def pairs(values: Array) -> tuple[Array, Array]:
    """A column and a row of `values`, which broadcast to every pair."""
    return values[..., :, None], values[..., None, :]


def scale_in_basis(vectors: Array, factors: Array, direction: ArrayLike) -> Array:
    """V (K ∘ V* X V) V*: multiply entry by entry, in the basis of the columns of `vectors`."""
    direction = as_hermitian(direction, "direction", vectors.shape[-1])
    return hermitian_part(vectors @ (factors * (adjoint(vectors) @ direction @ vectors)) @ adjoint(vectors))


def _definite(point: ArrayLike, name: str = "point") -> tuple[Array, Array]:
    return spectrum(as_hermitian(point, name), name, definite=True)


def _divide_by_kernel(point: ArrayLike, direction: ArrayLike, kernel: Kernel) -> Array:
    values, vectors = _definite(point)
    return scale_in_basis(vectors, 1 / kernel(*pairs(values)), direction)
