"""How the engine stores values on vertices: `(rows, planes, width)`, with neighbouring vertices in the lanes."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from quiverflow.checks import is_on_gpu
from quiverflow.native.devices import CPU, beside, contiguous, current, using
from quiverflow.native.memory import allocate
from quiverflow.native.packing import Mixing, Strided, pack_rows, unpack_rows
from quiverflow.native.threads import parallel_map

_ALIGNMENT = 16
_LONGEST_PIECE = 2048
_TASK_ELEMENTS = 1 << 18


@dataclass(frozen=True)
class Layout:
    """The storage of `planes` numbers at each vertex of `batch` graphs.

    A grid's rows run along its last axis, or along another if that one is so short that padding would dominate.
    Other graphs, with `grid` false, have their vertices in order, folded into short rows. Padding is kept finite, and
    never reaches a vertex.
    """

    shape: tuple[int, ...]
    planes: int
    dtype: np.dtype
    batch: int = 1
    grid: bool = True

    @cached_property
    def axes(self) -> tuple[int, ...]:
        """A grid's axes in the order of storage."""
        waste = [_padded(length) / length for length in self.shape]
        last = max(axis for axis, share in enumerate(waste) if share <= 1.3 * min(waste))
        return *(axis for axis in range(len(self.shape)) if axis != last), last

    @cached_property
    def extent(self) -> tuple[int, int, int]:
        """The depth, height and length of one graph, in the order of storage."""
        depth, height, length = (1, 1, *(self.shape[a] for a in self.axes))[-3:] if self.grid else (1, 1, self.vertices)
        return depth, height, length

    @property
    def vertices(self) -> int:
        """The vertices of one graph."""
        return math.prod(self.shape)

    @cached_property
    def width(self) -> int:
        """The length of a stored row."""
        if not self.grid:
            return _ALIGNMENT * (5 if self.vertices > 2000 else 1)
        width = _padded(self.extent[2])
        # Planes that lie a power of two apart would compete for one set of the cache.
        return width + _ALIGNMENT if width % 256 == 0 else width

    @cached_property
    def rows(self) -> int:
        """The rows of one graph."""
        depth, height, length = self.extent
        return depth * height * -(-length // self.width)

    @cached_property
    def segments(self) -> int:
        """How many pieces of work a row is cut into."""
        return -(-self.width // _LONGEST_PIECE)

    @property
    def pieces(self) -> int:
        """The pieces of work in all."""
        return self.batch * self.rows * self.segments

    @property
    def job_width(self) -> int:
        """The most columns that a pass has in hand at once."""
        return self.width if current().gpu is None else 1

    def reach(self, rows: int) -> int:
        """How many pieces apart two vertices can be that are at most `rows` rows, and a few columns, apart."""
        return rows * self.segments + (self.segments > 1)

    def zeros(self, like: Any = None) -> np.ndarray:
        """A new stored array, beside `like` or else on the current device."""
        return allocate((self.batch * self.rows, self.planes, self.width), self.dtype, like)

    def some_rows(self, count: int) -> "Layout":
        """The layout of `count` stored rows, for passes that treat each vertex alone."""
        return Layout((min(self.extent[2], self.width),), self.planes, self.dtype, count)

    def pack(self, values: np.ndarray, mixing: Mixing | None = None, mask: np.ndarray | None = None) -> np.ndarray:
        """Store `values` of shape `([batch,] *shape, entries)`, in any strides, with zeros where `mask` is false."""
        stored, lines = self.zeros(values), self._lines(values.astype(self.dtype, copy=False))
        inside = np.empty(0, bool) if mask is None else self._lines(mask[..., None])
        if is_on_gpu(values):
            lines = lines if mask is None else np.where(beside(values, inside), lines, 0)
            padded = allocate((*lines.shape[:3], self._padded_length, self.planes), self.dtype, values)
            padded[..., : self.extent[2], :] = mixing.apply(lines) if mixing else lines
            stored[...] = padded.reshape(len(stored), self.width, self.planes).swapaxes(1, 2)
            return stored
        view, mixing, inside = (
            Strided.of(lines, writeable=False),
            mixing or Mixing.identity(self.planes),
            inside.flatten(),
        )
        parallel_map(lambda rows: pack_rows(rows.start, view, stored[rows], mixing, inside), self._chunks())
        return stored

    def unpack(
        self,
        stored: np.ndarray,
        mixing: Mixing | None = None,
        through: Callable[[np.ndarray], np.ndarray] | None = None,
    ) -> np.ndarray:
        """The values in `stored`, with shape `(batch, *shape, entries)`.

        A few rows at a time go `through` a function, if one is given, so that its whole result is never held twice.
        """
        through, mixing = through or (lambda rows: rows), mixing or Mixing.identity(self.planes)
        shape = self.batch, *self.shape, len(mixing.offsets)
        if is_on_gpu(stored):
            padded = mixing.apply(through(stored).swapaxes(1, 2))
            lines = padded.reshape(self.batch, *self.extent[:2], self._padded_length, -1)[..., : self.extent[2], :]
            axes = self.axes if self.grid else range(len(self.shape))
            ordered = lines.reshape(self.batch, *(self.shape[axis] for axis in axes), -1)
            return contiguous(ordered.transpose(0, *(1 + np.argsort(axes)).tolist(), -1))
        values = np.empty(shape, self.dtype)
        view = Strided.of(self._lines(values), writeable=True)
        with using(CPU):
            parallel_map(lambda rows: unpack_rows(rows.start, view, through(stored[rows]), mixing), self._chunks())
        return values

    @property
    def _padded_length(self) -> int:
        return -(-self.extent[2] // self.width) * self.width

    def _lines(self, values: np.ndarray) -> np.ndarray:
        """A view of shape `(batch, depth, height, length, entries)`."""
        values = values.reshape(-1, *self.shape, values.shape[-1])
        if self.grid:
            values = values.transpose(0, *(axis + 1 for axis in self.axes), -1)
        return values.reshape(len(values), *self.extent, values.shape[-1])

    def _chunks(self) -> list[slice]:
        count = -(-_TASK_ELEMENTS // (self.planes * self.width))
        return [slice(start, start + count) for start in range(0, self.batch * self.rows, count)]


def _padded(length: int) -> int:
    return -(-length // _ALIGNMENT) * _ALIGNMENT
