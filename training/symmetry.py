"""Tie the predictor's matrices so that flipping or transposing the input does the same to the result.

A side of a matrix is spelled with a letter for each group of entries: `d` for one entry per neighbour, which the
square's symmetries permute, and `p` for eight entries that they leave alone.
"""

import numpy as np
import torch

from quiverflow.tasks.automatic.grid import RING

_NUMBERS = {tuple(offset): number for number, offset in enumerate(RING.tolist())}
_SYMMETRIES = np.array(
    [
        [_NUMBERS[tuple(offset)] for offset in (ring * (down, across)).tolist()]
        for ring in (RING, RING[:, ::-1])
        for down in (1, -1)
        for across in (1, -1)
    ]
)


def _permutations(groups):
    still = np.broadcast_to(np.arange(8), (8, 8))
    return np.hstack([8 * index + (_SYMMETRIES if group == "d" else still) for index, group in enumerate(groups)])


class Tie:
    """Called on a stack of matrices, it replaces each entry with the mean of those that must equal it."""

    def __init__(self, rows, columns):
        down, across = _permutations(rows), _permutations(columns)
        orbits = (down[:, :, None] * across.shape[1] + across[:, None, :]).min(0)
        _, numbers, sizes = np.unique(orbits.ravel(), return_inverse=True, return_counts=True)
        self.shape, self.orbits, self.sizes = orbits.shape, torch.from_numpy(numbers), torch.from_numpy(sizes).float()

    def __call__(self, matrices):
        sums = torch.zeros(len(matrices), len(self.sizes)).index_add_(1, self.orbits, matrices.flatten(1))
        return (sums / self.sizes).index_select(1, self.orbits).view_as(matrices)

    def random(self, count):
        """Tied matrices with entries of unit variance."""
        return torch.randn(count, len(self.sizes))[:, self.orbits].view(count, *self.shape)
