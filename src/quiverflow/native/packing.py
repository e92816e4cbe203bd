"""Kernels that move values between users' arrays, where a vertex's entries are together, and planes."""

from functools import lru_cache
from typing import NamedTuple

import numpy as np

from quiverflow.native.compile import inline, kernel
from quiverflow.native.devices import beside
from quiverflow.native.lanes import Value
from quiverflow.native.memory import lane_count, load, store, transpose_tile


class Mixing(NamedTuple):
    """A sparse affine map: output k is `offsets[k] + factors[k] @ input[sources[k]]`, with two terms."""

    sources: np.ndarray
    factors: np.ndarray
    offsets: np.ndarray

    @staticmethod
    @lru_cache(64)
    def identity(size: int) -> "Mixing":
        """Leave `size` values as they are."""
        return Mixing(np.arange(size).repeat(2).reshape(size, 2), np.array([[1.0, 0.0]] * size), np.zeros(size))

    def apply(self, values: np.ndarray) -> np.ndarray:
        """Map the last axis of an array with array operations, which also work on a GPU."""
        sources, factors, offsets = (beside(values, table) for table in self)
        factors, offsets = factors.astype(values.dtype), offsets.astype(values.dtype)
        return offsets + factors[:, 0] * values[..., sources[:, 0]] + factors[:, 1] * values[..., sources[:, 1]]

    def times(self, factor: float) -> "Mixing":
        """This map, with its output scaled."""
        return Mixing(self.sources, self.factors * factor, self.offsets * factor)

    def transposed(self, inputs: int) -> "Mixing":
        """The transposed linear map, where none of the `inputs` is used more than twice."""
        outputs, terms = np.nonzero(self.factors)
        used, term = self.sources[outputs, terms], np.ones(len(outputs), int)
        term[np.unique(used, return_index=True)[1]] = 0
        sources, factors = np.zeros((inputs, 2), np.int64), np.zeros((inputs, 2))
        sources[used] = outputs[:, None]
        sources[used, term], factors[used, term] = outputs, self.factors[outputs, terms]
        return Mixing(sources, factors, np.zeros(inputs))


class Strided(NamedTuple):
    """An array of any strides, as flat memory. One compiled kernel then serves every order of axes."""

    memory: np.ndarray
    first: int
    shape: tuple[int, ...]
    strides: tuple[int, ...]

    @staticmethod
    def of(array: np.ndarray, *, writeable: bool) -> "Strided":
        """View `array`."""
        if not array.flags.aligned or any(stride % array.itemsize for stride in array.strides):
            array = array.copy()
        strides = tuple(stride // array.itemsize for stride in array.strides)
        spans = [stride * (length - 1) for stride, length in zip(strides, array.shape, strict=True)]
        ascending = array[tuple(slice(None, None, -1 if stride < 0 else 1) for stride in strides)]
        size = sum(map(abs, spans)) + 1
        memory = np.lib.stride_tricks.as_strided(ascending, (size,), (array.itemsize,), writeable=writeable)
        return Strided(memory, -sum(min(span, 0) for span in spans), array.shape, strides)


@inline
def to_planes(source: Value, start: int, stride: int, planes: int, tile: Value) -> None:
    """Turn one block of vertices, `stride` apart in `source`, into a tile of planes, rounded up to whole squares."""
    lanes = lane_count(tile)
    for plane in range(0, planes, lanes):
        transpose_tile(source, start + plane, stride, tile, plane * lanes, lanes)


@inline
def to_vertices(tile: Value, planes: int, target: Value, place: int) -> None:
    """The inverse of `to_planes`, with vertices side by side. It spoils up to one register past their end."""
    lanes = lane_count(tile)
    # The last square spills into the next vertex, so it goes first.
    for plane in range((planes - 1) // lanes * lanes, -1, -lanes):
        transpose_tile(tile, plane * lanes, lanes, target, place + plane, planes)


@inline
def _locate(lines: Strided, row: int, width: int) -> tuple[int, int, int]:
    """For a stored row: where it starts in memory, the number of its first vertex, and how many it has."""
    _, depth, height, length, _ = lines.shape
    line, fold = divmod(row, -(-length // width))
    item, z, y, x = line // (depth * height), line // height % depth, line % height, fold * width
    start = lines.first + item * lines.strides[0] + z * lines.strides[1] + y * lines.strides[2] + x * lines.strides[3]
    return start, line * length + x, min(width, length - x)


@kernel
def pack_rows(first: int, lines: Strided, stored: np.ndarray, mixing: Mixing, inside: np.ndarray) -> None:
    """Fill `stored`, which holds the rows from number `first` on."""
    lanes, memory, entries = lane_count(stored), lines.memory, lines.shape[4]
    across, within = lines.strides[3], lines.strides[4]
    tile = np.zeros((entries + lanes) * lanes, stored.dtype)
    for row in range(len(stored)):
        start, vertex, count = _locate(lines, first + row, stored.shape[2])
        for x in range(0, count, lanes):
            here, used = start + x * across, min(lanes, count - x)
            if within == 1 and across > 0 and used == lanes and here + lanes * (across + 1) + entries <= len(memory):
                to_planes(memory, here, across, entries, tile)
            elif across == 1 and used == lanes:
                for entry in range(entries):
                    store(tile, entry * lanes, load(memory, here + entry * within))
            else:
                for entry in range(entries):
                    store(tile, entry * lanes, 0)
                    for lane in range(used):
                        tile[np.uintp(entry * lanes + lane)] = memory[np.uintp(here + lane * across + entry * within)]
            if len(inside):
                for lane in range(used):
                    if not inside[vertex % len(inside) + x + lane]:
                        for entry in range(entries):
                            tile[entry * lanes + lane] = 0
            for k in range(stored.shape[1]):
                one, other = load(tile, mixing.sources[k, 0] * lanes), load(tile, mixing.sources[k, 1] * lanes)
                store(
                    stored, (row, k, x), mixing.offsets[k] + mixing.factors[k, 0] * one + mixing.factors[k, 1] * other
                )


@kernel
def unpack_rows(first: int, lines: Strided, stored: np.ndarray, mixing: Mixing) -> None:
    """Copy the rows from number `first` on out of `stored`, to an array whose entries are side by side."""
    lanes, memory, entries, across = lane_count(stored), lines.memory, lines.shape[4], lines.strides[3]
    tile, block = np.zeros((entries + lanes) * lanes, stored.dtype), np.zeros((entries + 1) * lanes, stored.dtype)
    for row in range(len(stored)):
        start, _, count = _locate(lines, first + row, stored.shape[2])
        for x in range(0, count, lanes):
            for k in range(entries):
                one, other = load(stored, (row, mixing.sources[k, 0], x)), load(stored, (row, mixing.sources[k, 1], x))
                store(tile, k * lanes, mixing.offsets[k] + mixing.factors[k, 0] * one + mixing.factors[k, 1] * other)
            to_vertices(tile, entries, block, 0)
            here, used = start + x * across, min(lanes, count - x)
            if across == entries and used == lanes:
                for k in range(0, entries * lanes, lanes):
                    store(memory, here + k, load(block, k))
            else:
                for lane in range(used):
                    for entry in range(entries):
                        memory[np.uintp(here + lane * across + entry)] = block[np.uintp(lane * entries + entry)]
