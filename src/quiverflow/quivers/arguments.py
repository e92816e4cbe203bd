"""The matrices that users pass for arrows, framings and changes of basis."""

from collections.abc import Hashable, Mapping
from typing import Any

import numpy as np

from quiverflow.checks import Array, as_floats, check_finite


def as_matrices(given: Any, name: str) -> dict[Hashable, Array]:
    """Check a mapping of matrices. A number is a 1×1 matrix, and a matrix may have no rows or no columns."""
    if not isinstance(given, Mapping):
        raise TypeError(f"{name} is a {type(given).__name__}. Pass a dict of matrices, by name.")
    matrices = {}
    for key, values in given.items():
        label = f"{name}[{key!r}]"
        if isinstance(values, np.ndarray) and values.size == 0:
            matrix = np.empty(values.shape, np.float32)
        else:
            matrix = as_floats(values, label, allow_complex=True)
            check_finite(np.atleast_1d(matrix), label)
        if matrix.ndim not in (0, 2):
            raise ValueError(f"{label} has shape {matrix.shape}. It must be a matrix: write a row as [[1, 2]].")
        matrices[key] = np.atleast_2d(matrix)
    return matrices


def as_invertible(matrix: Array, name: str, advice: str) -> Array:
    """Refuse a square matrix that is singular, however its rows are scaled."""
    sizes = abs(matrix).max(1, keepdims=True, initial=0)
    if matrix.size and (rank := np.linalg.matrix_rank(matrix / np.where(sizes > 0, sizes, 1))) < len(matrix):
        raise ValueError(f"{name} is singular, with rank {rank} of {len(matrix)}. {advice}")
    return matrix
