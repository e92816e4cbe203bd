"""Small NumPy helpers for stacks of matrices, which lie on the last two axes. None of them checks its input."""

from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray

Array = NDArray[Any]


def adjoint(matrices: Array) -> Array:
    """The conjugate transpose."""
    return matrices.conj().mT


def hermitian_part(matrices: Array) -> Array:
    """The nearest Hermitian matrices."""
    return (matrices + adjoint(matrices)) / 2


def trace(matrices: Array) -> Array:
    """The trace of Hermitian matrices, as real numbers."""
    return np.einsum("...ii->...", matrices).real


def inner(first: Array, second: Array) -> Array:
    """The inner product tr(AB) of Hermitian matrices, as real numbers."""
    return np.einsum("...ij,...ji->...", first, second).real


def outer(vectors: Array) -> Array:
    """The rank-one matrices v v*."""
    return vectors[..., :, None] * vectors[..., None, :].conj()


def from_spectrum(values: Array, vectors: Array) -> Array:
    """The matrices with these real eigenvalues and these eigenvectors as columns, exactly Hermitian."""
    return hermitian_part((vectors * values[..., None, :]) @ adjoint(vectors))


def matrix_function(function: Callable[[Array], Array], matrices: Array) -> Array:
    """Apply a real function to the eigenvalues of Hermitian matrices."""
    values, vectors = np.linalg.eigh(matrices)
    return from_spectrum(function(values), vectors)


def principal_vectors(matrices: Array) -> Array:
    """The unit eigenvector of each Hermitian matrix's largest eigenvalue, with an arbitrary sign or phase."""
    return np.ascontiguousarray(np.linalg.eigh(matrices).eigenvectors[..., -1])


def align(vectors: Array, references: Array) -> Array:
    """Give each vector the sign or phase that brings it nearest to its reference. A tie leaves it as it is."""
    overlap = np.vecdot(vectors, references)[..., None]
    return vectors * np.where(overlap == 0, 1, np.sign(overlap))


def normalize(vectors: Array) -> Array:
    """Scale vectors to length 1. A zero vector stays zero."""
    # Squares of very small or large entries would leave the range of float32.
    largest = abs(vectors).max(-1, keepdims=True)
    scaled = vectors / np.where(largest == 0, 1, largest)
    return scaled / np.where(largest == 0, 1, np.linalg.norm(scaled, axis=-1, keepdims=True))


def as_precise_as(matrices: Array, values: Array) -> Array:
    """`matrices`, still real or complex, in the precision of `values`."""
    real = values.real.dtype
    return matrices.astype(np.result_type(real, np.complex64) if np.iscomplexobj(matrices) else real, copy=False)
