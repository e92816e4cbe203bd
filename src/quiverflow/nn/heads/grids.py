"""Neighbours and averages on a batch of planes, of shape `(batch, channels, *shape)`."""

import functools
import itertools
import operator
from collections.abc import Sequence

import torch
from torch import Tensor
from torch.nn import functional

from quiverflow.checks import Array
from quiverflow.graphs import Graph, grid_graph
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
        return torch.stack(_shifted(self.inside, offsets)) * self.inside

    def distances(self, planes: Tensor, offsets: Sequence[Offset]) -> Tensor:
        """A plane for each offset: the squared distance to that neighbour, or 0 if there is none."""
        squares = [squared_length(other - planes) for other in _shifted(planes, offsets)]
        return torch.stack(squares, 1) * self.present(offsets)

    def masked(self, planes: Tensor) -> Tensor:
        """Zero outside the mask, as a convolution takes them to be outside the grid."""
        return planes if self.mask is None else planes * self.inside


def squared_length(planes: Tensor) -> Tensor:
    """The sum of squares over the channels."""
    return (planes * planes).sum(1)


def _shifted(planes: Tensor, offsets: Sequence[Offset]) -> list[Tensor]:
    ndim, radius = len(offsets[0]), max(abs(step) for offset in offsets for step in offset)
    padded, shape = functional.pad(planes, [radius] * 2 * ndim), planes.shape[-ndim:]
    return [
        padded[..., *[slice(radius + step, radius + step + length) for step, length in zip(offset, shape, strict=True)]]
        for offset in offsets
    ]
