"""Neighbours and averages on a batch of planes, of shape `(batch, channels, *shape)`."""

import functools
import itertools
import operator
from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch import Tensor
from torch.nn import functional

from quiverflow.checks import Array
from quiverflow.graphs import Graph, grid_graph
from quiverflow.graphs.stencil import overlap
from quiverflow.nn.flows import flow

Offset = tuple[int, ...]

# Compiled code knows a graph only by its number, so none is ever dropped. They store nothing per vertex.
_kept_graph = functools.cache(grid_graph)


def box_offsets(radius: int, ndim: int) -> list[Offset]:
    """Where a vertex's neighbours lie, in the order of a grid graph's `offsets`."""
    return list(itertools.product(*[range(-radius, radius + 1)] * ndim))


@torch.compiler.assume_constant_result
def _plain_graph(radius: int, *shape: int) -> Graph:
    return _kept_graph(shape, radius)


class Grid:
    """The vertices under scores of shape `(batch, *shape, ...)`: all of them, or those in `mask`."""

    def __init__(self, scores: Tensor, ndim: int, mask: Array | None = None) -> None:
        self.shape, self.mask = tuple(map(operator.index, scores.shape[1 : ndim + 1])), mask
        self.inside = scores.real.new_ones(self.shape) if mask is None else scores.real.new_tensor(mask.copy())

    def offsets(self, radius: int) -> list[Offset]:
        """The offsets of `graph(radius)`."""
        box = box_offsets(radius, len(self.shape))
        return [offset for offset in box if all(abs(step) < n for step, n in zip(offset, self.shape, strict=True))]

    def graph(self, radius: int) -> Graph:
        """The graph of a box, cut short on any axis that is no longer than `radius`."""
        if self.mask is None:
            return _plain_graph(radius, *self.shape)
        return grid_graph(self.shape, radius, mask=self.mask)

    def average(self, planes: Tensor, radius: int) -> Tensor:
        """The mean over a box. A flow starts from minus that, and the engine is quicker at it than pooling."""
        start = flow(planes.movedim(1, -1), self.graph(radius), time=0, space="ball", log=True)
        return -start.movedim(-1, 1).contiguous()

    def present(self, offsets: Sequence[Offset]) -> Tensor:
        """A plane for each offset: 1 where a vertex has that neighbour, and otherwise 0."""
        return self._on_edges(self.inside, offsets, torch.mul)

    def distances(self, planes: Tensor, offsets: Sequence[Offset]) -> Tensor:
        """A plane for each offset: the squared distance to that neighbour, or 0 if there is none."""
        squares = self._on_edges(planes, offsets, lambda here, there: squared_length(here - there))
        return squares if self.mask is None else squares * self.present(offsets)

    def masked(self, planes: Tensor) -> Tensor:
        """Zero outside the mask, as a convolution takes them to be outside the grid."""
        return planes if self.mask is None else planes * self.inside

    def _on_edges(self, planes: Tensor, offsets: Sequence[Offset], function: Callable[..., Tensor]) -> Tensor:
        """A symmetric function of the two ends of each edge, computed once for both directions."""
        values: dict[Offset, Tensor] = {}
        padded = []
        for offset in offsets:
            (here, there), opposite = overlap(offset, self.shape), tuple(-step for step in offset)
            if opposite not in values:
                ends: list[Any] = [(..., *here), (..., *there)]
                values[offset] = values[opposite] = function(planes[ends[0]], planes[ends[1]])
            margins = [width for side, n in zip(here, self.shape, strict=True) for width in (n - side.stop, side.start)]
            padded.append(functional.pad(values[offset], margins[::-1]))
        return torch.stack(padded, -1 - len(self.shape))


def squared_length(planes: Tensor) -> Tensor:
    """The sum of squares over the channels."""
    return (planes * planes).sum(1)
