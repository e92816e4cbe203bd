"""Vectors, such as patches, as matrices of rank one (section 5.3)."""

from numpy.typing import ArrayLike

from .. import linalg
from ..checks import Array
from ..geometry.arguments import as_hermitian, as_vectors


def rank_one_costs(vectors: ArrayLike) -> Array:
    """Encode vectors `(..., c)` as the costs -v v*. The sign is negative because flows seek the smallest eigenvalue."""
    return -linalg.outer(as_vectors(vectors, "vectors", allow_complex=True))


def rank_one_vectors(states: ArrayLike, inputs: ArrayLike) -> Array:
    """Decode states `(..., c, c)` as their principal unit eigenvectors, with the sign or phase nearest to `inputs`."""
    inputs = as_vectors(inputs, "inputs", allow_complex=True)
    return linalg.align(linalg.principal_vectors(as_hermitian(states, "states", inputs.shape[-1])), inputs)
