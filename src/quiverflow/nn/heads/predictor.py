"""How much a vertex should listen to each neighbour, from the contrasts around it.

Everything is local, so that a tile gets the weights of the whole. Channels enter only through distances, so that a
guide's unit and a matrix's basis make no difference.
"""

import math
from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional

from quiverflow.nn.heads.grids import Grid, Offset, squared_length

_BLUR, _SURROUNDINGS = 2, 4  # radii
_FLAT = 1e-2  # a squared difference between scores that counts for nothing
_TYPICAL = 0.3  # the value of a feature in plain noise

REACH = _SURROUNDINGS + 3
"""How far away the inputs of a weight can lie: the surroundings, one difference and two convolutions."""


class Contrasts:
    """The squared differences between adjacent vertices of some planes, and their usual size nearby."""

    def __init__(self, planes: Tensor, grid: Grid, floor: Tensor | float) -> None:
        self.planes, self.grid, axes = planes, grid, range(len(grid.shape))
        self._steps = [tuple(int(axis == other) for other in axes) for axis in axes]
        self._sharp = grid.distances(planes, self._steps)
        self.usual = grid.average(self._sharp.mean(1, keepdim=True), _SURROUNDINGS) + floor

    @classmethod
    def of_guide(cls, guide: Tensor, grid: Grid) -> "Contrasts":
        """Those of an image in any unit. Differences near its rounding error count for nothing."""
        return cls(guide, grid, 1e-9 * squared_length(guide)[:, None] + 1e-18)

    def penalties(self, offsets: Sequence[Offset]) -> Tensor:
        """The squared distance to each neighbour, against the usual one."""
        return self.grid.distances(self.planes, offsets) / self.usual

    def features(self, blurred: Tensor) -> list[Tensor]:
        """How far each difference stands out, from 0 to 1, before and after the noise is averaged away."""
        smooth = (2 * _BLUR + 1) ** 2 * self.grid.distances(blurred, self._steps)
        return [each / (each + self.usual) for each in (self._sharp, smooth)]


class Predictor(nn.Module):
    """Two convolutions from contrasts to the logarithms of weights. They start at zero."""

    def __init__(self, ndim: int, hidden: int, outputs: int) -> None:
        super().__init__()
        layer = (nn.Conv1d, nn.Conv2d, nn.Conv3d)[ndim - 1]
        self.first, self.second = layer(4 * ndim + 2, hidden, 3), layer(hidden, outputs, 3, bias=False)
        nn.init.normal_(self.first.weight, std=2 / math.sqrt(self.first.weight[0].numel()))
        # The guide's features come last. A head that never trains on them must not react to them at random.
        nn.init.zeros_(self.first.weight[:, -2 * ndim :])
        nn.init.zeros_(self.second.weight)

    def forward(self, scores: Tensor, guide: Contrasts | None, grid: Grid) -> Tensor:
        contrasts, blurred = Contrasts(scores, grid, _FLAT), grid.average(scores, _BLUR)
        usual, signal = contrasts.usual, squared_length(blurred)[:, None]
        features = [*contrasts.features(blurred), usual / (usual + 1), signal / (signal + usual)]
        if guide is not None:
            features += guide.features(grid.average(guide.planes, _BLUR))
        # With so few channels, convolutions are quicker if those lie last in memory.
        inputs = grid.masked(torch.cat(features, 1) - _TYPICAL).movedim(1, -1).contiguous().movedim(-1, 1)
        return _convolve(self.second, grid.masked(_convolve(self.first, inputs).relu())).contiguous()


def _convolve(layer: Any, planes: Tensor) -> Tensor:
    """Apply a layer in the precision of `planes`, and to as many channels as they have."""
    convolution = (functional.conv1d, functional.conv2d, functional.conv3d)[planes.ndim - 3]
    bias = None if layer.bias is None else layer.bias.to(planes.dtype)
    return convolution(planes, layer.weight[:, : planes.shape[1]].to(planes.dtype), bias, padding=1)
