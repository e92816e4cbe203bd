"""Vectors in the unit ball as 2×2 density matrices (section 5.2)."""

import numpy as np
from numpy.typing import ArrayLike

from ..checks import Array
from ..geometry.arguments import as_hermitian, as_vectors, at
from ..linalg import inner

_PAULI = np.array([[[0, 1], [1, 0]], [[0, -1j], [1j, 0]], [[1, 0], [0, -1]]], np.complex64)


def bloch_states(vectors: ArrayLike) -> Array:
    """Encode vectors `(..., 3)` of length at most 1 as the states (I + d·σ) / 2 (eq. 141). Unit vectors are pure."""
    vectors = as_vectors(vectors, "vectors", 3)
    lengths = np.linalg.norm(vectors, axis=-1)
    if (wrong := lengths > 1 + 1e-4).any():
        raise ValueError(f"vectors has length {lengths[wrong][0]:.5g}{at(wrong)}. Scale them into the unit ball.")
    return (np.eye(2, dtype=vectors.dtype) + np.tensordot(vectors, _PAULI, 1)) / 2


def bloch_vectors(states: ArrayLike) -> Array:
    """Decode states `(..., 2, 2)` as the vectors tr(σρ), of shape `(..., 3)`."""
    return inner(as_hermitian(states, "states", 2)[..., None, :, :], _PAULI)
