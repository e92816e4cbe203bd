"""Measurements of density matrices, and states of several systems."""

import math
from collections.abc import Sequence

import numpy as np
from numpy.typing import ArrayLike

from .. import checks, linalg
from ..checks import Array
from .arguments import as_hermitian, at, spectrum


def povm_probabilities(state: ArrayLike, effects: ArrayLike) -> Array:
    """The probability tr(Mρ) of each outcome of a measurement, by Born's rule (eq. 20).

    Args:
        state: Density matrices, `(..., c, c)`. A trace other than 1 is divided out.
        effects: The POVM: `n` positive semidefinite matrices that sum to the identity (eq. 19), `(n, c, c)`.

    Returns:
        Probabilities, `(..., n)`.
    """
    effects = as_povm(effects, "effects")
    state = _normalized(state, effects.shape[-1])
    return np.tensordot(state, effects, axes=([-2, -1], [2, 1])).real.clip(0).astype(state.real.dtype)


def purity(state: ArrayLike) -> Array:
    """tr ρ² / (tr ρ)²: 1 for a pure state, and 1/c at the barycenter."""
    state = _normalized(state)
    return linalg.inner(state, state)


def entropy(state: ArrayLike) -> Array:
    """The von Neumann entropy -tr(ρ log ρ) in nats: 0 for a pure state. A trace other than 1 is divided out."""
    values, _ = spectrum(_normalized(state), "state", definite=False)
    return abs(np.vecdot(values, np.log(np.where(values > 0, values, 1))))


def tensor_product(first: ArrayLike, second: ArrayLike) -> Array:
    """The state of two independent systems: the Kronecker product over the last two axes."""
    first, second = as_hermitian(first, "first"), as_hermitian(second, "second")
    blocks = first[..., :, None, :, None] * second[..., None, :, None, :]
    size = first.shape[-1] * second.shape[-1]
    return blocks.reshape(*blocks.shape[:-4], size, size)


def partial_trace(state: ArrayLike, sizes: Sequence[int], keep: int | Sequence[int]) -> Array:
    """The state of some of several systems, once the others are traced out.

    Args:
        state: Hermitian matrices on the tensor product of the systems.
        sizes: The dimension of each system, in the order of `tensor_product`.
        keep: The position in `sizes` of the system to keep, or several positions in the order wanted.
    """
    sizes = [checks.as_count(size, "each size") for size in sizes]
    state = as_hermitian(state, "state", math.prod(sizes))
    kept, rows = np.atleast_1d(keep).tolist(), list(range(len(sizes)))
    if len(set(kept) & set(rows)) != len(kept):
        raise ValueError(f"keep is {keep!r}. Name each system at most once, by a position from 0 to {rows[-1]}.")
    columns = [row + len(rows) if row in kept else row for row in rows]
    batch = state.shape[:-2]
    reduced = np.einsum(
        state.reshape(*batch, *sizes, *sizes), [..., *rows, *columns], [..., *kept, *(columns[row] for row in kept)]
    )
    size = math.prod(sizes[row] for row in kept)
    return reduced.reshape(*batch, size, size)


def as_povm(values: ArrayLike, name: str) -> Array:
    """Return a stack of positive semidefinite matrices that sum to the identity."""
    effects = as_hermitian(values, name)
    if effects.ndim != 3:
        raise ValueError(f"{name} has shape {effects.shape}, not (n, c, c). Pass one matrix for each outcome.")
    spectrum(effects, name, definite=False)
    if (gap := abs(effects.sum(0) - np.eye(effects.shape[-1])).max()) > 1e-4:
        raise ValueError(f"{name} sum to a matrix {gap:.3g} away from the identity. Add the remainder as one more.")
    return effects


def _normalized(state: ArrayLike, size: int | None = None) -> Array:
    state = as_hermitian(state, "state", size)
    traces = linalg.trace(state)
    if (wrong := traces <= 0).any():
        raise ValueError(f"state has trace {traces[wrong][0]:.3g}{at(wrong)}. Pass a log-state through density.gamma.")
    return state / traces[..., None, None]
