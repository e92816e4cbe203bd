"""Where a vertex's neighbours are, on a grid of one, two or three axes in the engine's storage."""

from dataclasses import dataclass
from functools import cached_property, lru_cache
from itertools import combinations
from typing import NamedTuple

import numpy as np

from quiverflow.checks import Array
from quiverflow.native.compile import inline
from quiverflow.native.lanes import Value
from quiverflow.native.layout import Layout
from quiverflow.native.memory import allocate, load

RING = np.array([(-1, -1), (-1, 0), (-1, 1), (0, -1), (0, 1), (1, -1), (1, 0), (1, 1)])
"""The eight neighbours in a plane. Numbers k and 7 - k are opposite."""


class Bounds(NamedTuple):
    """What a kernel needs to tell whether a neighbour exists. `columns` is one along a row and zero past its ends."""

    depth: int
    height: int
    columns: Array
    inside: Array


@dataclass(frozen=True)
class Grid:
    """A grid with no axis of length one, unless it is a single vertex, and `steps` in units of the shortest."""

    shape: tuple[int, ...]
    steps: tuple[float, ...]

    @staticmethod
    @lru_cache(64)
    def of(shape: tuple[int, ...], spacing: tuple[float, ...] | None = None) -> "Grid":
        """The grid of an array of `shape`."""
        kept = [axis for axis, length in enumerate(shape) if length > 1] or [0]
        steps = [spacing[axis] if spacing else 1.0 for axis in kept]
        return Grid(tuple(shape[axis] for axis in kept), tuple(round(step / min(steps), 6) for step in steps))

    @lru_cache(256)  # noqa: B019 (grids are small, and shared through `of`)
    def layout(self, planes: int) -> Layout:
        """The storage of `planes` numbers at each vertex."""
        return Layout(self.shape, planes, np.dtype(np.float32))

    def pack(self, values: Array) -> Array:
        """Store an array whose channels are last."""
        return self.layout(values.shape[-1]).pack(values)

    def unpack(self, stored: Array) -> Array:
        """The inverse of `pack`."""
        return self.layout(stored.shape[1]).unpack(stored)[0]

    def bounds(self, inside: Array) -> Bounds:
        """The bounds of the vertices at which the stored plane `inside` is one."""
        depth, height, _ = self.layout(1).extent
        return Bounds(depth, height, self._columns, inside.reshape(-1))

    @cached_property
    def _columns(self) -> Array:
        columns = allocate((self.layout(1).width,), np.float32)
        columns[:] = 1
        return columns

    @cached_property
    def stored_steps(self) -> Array:
        """The steps along depth, height and length. An axis that the grid lacks counts as a fine one."""
        return np.array((1.0, 1.0, *(self.steps[axis] for axis in self.layout(1).axes))[-3:])

    def reach(self, offsets: Array) -> int:
        """How many pieces of work apart stored `offsets` can be."""
        layout = self.layout(1)
        return layout.reach(int(abs(offsets[..., :2] @ (layout.extent[1], 1)).max(initial=0)))

    @lru_cache(1024)  # noqa: B019
    def rings(self, dilation: int) -> tuple[Array, Array]:
        """The stored offsets of a ring in each plane of the grid, and a factor for those that a long step stretches."""
        strides = np.maximum(1, np.floor(dilation / self.stored_steps + 0.5)).astype(np.int64)
        planes = list(combinations(range(3), 2)) if len(self.shape) == 3 else [(1, 2)]
        directions = np.zeros((len(planes), 8, 3), np.int64)
        for ring, plane in zip(directions, planes, strict=True):
            ring[:, plane] = RING
        offsets = directions * strides
        closeness = ((dilation * directions) ** 2).sum(-1) / ((offsets * self.stored_steps) ** 2).sum(-1)
        return offsets, np.minimum(closeness, 1).astype(np.float32)

    @lru_cache(256)  # noqa: B019
    def stencil_offsets(self, dilation: int) -> tuple[tuple[int, ...], ...]:
        """The vertex itself and then its rings, along the grid's own axes."""
        stored = np.vstack([np.zeros(3, np.int64), *self.rings(dilation)[0]])
        offsets = stored[:, 3 - len(self.shape) :][:, np.argsort(self.layout(1).axes)]
        return tuple(map(tuple, offsets.tolist()))


@inline
def neighbour(bounds: Bounds, z: int, y: int, x: int, offset: Array) -> tuple[int, int, Value]:
    """The row and column of the block at `offset`, and one in each lane that holds a vertex.

    The other lanes may be read: they hold finite numbers.
    """
    width = len(bounds.columns)
    far_z, far_y, column = z + offset[0], y + offset[1], x + offset[2]
    if 0 <= far_z < bounds.depth and 0 <= far_y < bounds.height and -16 < column < width:
        row = far_z * bounds.height + far_y
        return row, column, load(bounds.columns, column) * load(bounds.inside, row * width + column)
    return z * bounds.height + y, x, load(bounds.columns, x) * 0
