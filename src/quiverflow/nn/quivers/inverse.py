"""Inverses of positive definite matrices. At width 64 LAPACK's would cost as much as the rest of a layer's step."""

import numpy as np
import torch

from quiverflow.checks import Array
from quiverflow.native.compile import inline, kernel
from quiverflow.quivers.blocks import Matrix

_PANEL = 8


def invert(matrix: Matrix) -> Matrix | None:
    """The inverse of a Hermitian tensor or a real symmetric array, or None if it is not positive definite."""
    if isinstance(matrix, np.ndarray):
        inverse = matrix.copy()
        return inverse if _eliminate(inverse) else None
    try:
        return torch.cholesky_inverse(torch.linalg.cholesky(matrix))
    except torch.linalg.LinAlgError:
        return None


@kernel
def _eliminate(matrix: Array) -> bool:
    """Gauss-Jordan in place, a panel of pivots at a time. They are the squares of Cholesky's, so none is swapped."""
    size = len(matrix)
    panel, factors = np.empty((_PANEL, size), matrix.dtype), np.empty((size, _PANEL), matrix.dtype)
    for start in range(0, size, _PANEL):
        count = min(_PANEL, size - start)
        if count < _PANEL:
            panel[:] = 0
            factors[:] = 0
        for p in range(count):
            for j in range(size):
                panel[p, j] = matrix[np.uintp(start + p), j]
        if not _eliminate_panel(panel, start, count):
            return False
        for p in range(count):
            for i in range(size):
                factors[i, p] = matrix[i, np.uintp(start + p)]
                matrix[i, np.uintp(start + p)] = 0
        for i in range(size):
            f0, f1, f2, f3 = factors[i, 0], factors[i, 1], factors[i, 2], factors[i, 3]
            f4, f5, f6, f7 = factors[i, 4], factors[i, 5], factors[i, 6], factors[i, 7]
            for j in range(size):
                first = f0 * panel[0, j] + f1 * panel[1, j] + f2 * panel[2, j] + f3 * panel[3, j]
                matrix[i, j] -= first + f4 * panel[4, j] + f5 * panel[5, j] + f6 * panel[6, j] + f7 * panel[7, j]
        for p in range(count):
            for j in range(size):
                matrix[np.uintp(start + p), j] = panel[p, j]
    return True


@inline
def _eliminate_panel(panel: Array, start: int, count: int) -> bool:
    for p in range(count):
        k = np.uintp(start + p)
        pivot = panel[p, k]
        if not 0 < pivot < np.inf:
            return False
        panel[p, k] = 1
        for j in range(panel.shape[1]):
            panel[p, j] /= pivot
        for i in range(count):
            if i != p:
                factor, panel[i, k] = panel[i, k], 0
                for j in range(panel.shape[1]):
                    panel[i, j] -= factor * panel[p, j]
    return True
