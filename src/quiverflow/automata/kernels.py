"""Batches of words, walked several symbols at a time through a table of blocks.

Complex numbers are written as pairs of reals, so one kernel serves every automaton.
"""

from itertools import pairwise

import numpy as np

from quiverflow.automata import blocks
from quiverflow.automata.words import Batch
from quiverflow.checks import Array
from quiverflow.native.compile import inline, kernel
from quiverflow.native.lanes import Value, sum_lanes
from quiverflow.native.memory import allocate, lane_count, load, store, vector_width
from quiverflow.native.threads import parallel_map

# In bytes. Small blocks are read at random, so their table should stay in a core's own cache.
_LARGE_BLOCK, _SMALL_TABLE, _LARGE_TABLE = 1 << 14, 1 << 19, 1 << 24
# A product of matrices beats the kernel once this many words share a large block.
_SHARING = 8
# Making one of the longest blocks, with its share of the shorter ones, costs about as much as using it so many times.
_SMALL_COST, _LARGE_COST = 60, 200
_GROUP = 1 << 12
# Multiplications in a piece of work: enough to be worth a thread, and few enough for Ctrl-C.
_PIECE = 1 << 22


def best_depth(letters: Array, batch: Batch) -> int:
    """The depth of the table that this batch repays."""
    symbols, rows, columns = letters.shape
    reals = columns * letters.itemsize // 8
    size = 8 * max(reals, 4) * max(reals if rows == columns else 2 * reals, 8)
    room, cost = _SMALL_TABLE / size, _SMALL_COST
    if size > _LARGE_BLOCK:
        room, cost = min(_LARGE_TABLE / size, max(16, len(batch.offsets) / _SHARING)), _LARGE_COST
    total, depths = int(batch.offsets[-1] - batch.offsets[0]), range(1, blocks.depth_within(symbols, room) + 1)
    return min(depths, key=lambda depth: total / depth + cost * max(symbols**depth, depth))


class Table:
    """The block of every word of up to `depth` symbols, transposed and padded with zeros.

    A word's row is its number in bijective numeration, where the digits run from 1 to the size of the alphabet.
    """

    def __init__(self, letters: Array, depth: int) -> None:
        self.depth, self.base = depth, len(letters)
        levels = [_real_form(level) for level in blocks.levels(letters, depth)]
        _, self.size, rows = levels[-1].shape
        width = vector_width(np.float64)
        shape = 1 + sum(map(len, levels)), self.size + -self.size % 4, rows + -rows % width
        self.matrices, start = allocate(shape, np.float64), 1
        for level in levels:
            self.matrices[start : start + len(level), : self.size, : level.shape[2]] = level
            start += len(level)

    def walk(self, batch: Batch, vector: Array) -> tuple[Array, Array]:
        """From `vector`, the amplitude that survives each word and the probability accepted on the way."""
        starts, stops = batch.offsets[:-1].copy(), batch.offsets[1:]
        states, accepted = np.tile(vector.view(np.float64), (len(starts), 1)), np.zeros(len(starts))
        if self.matrices[0].nbytes > _LARGE_BLOCK:
            for low in range(0, len(starts), _GROUP):
                self._walk_together(batch.codes, *(a[low : low + _GROUP] for a in (starts, stops, states, accepted)))
        piece = self.depth * max(1, _PIECE // (self.matrices[0].size + 64))

        def work(cut: tuple[int, int]) -> None:
            arrays = (array[slice(*cut)] for array in (starts, ends, states, accepted))
            _walk(self.matrices, self.base, self.depth, batch.codes, *arrays)

        while (starts < stops).any():
            ends = np.minimum(starts + 16 * piece, stops)
            parallel_map(work, _runs(np.cumsum(ends - starts) // piece))
            starts = ends
        return states.view(vector.dtype), accepted

    def _walk_together(self, codes: Array, starts: Array, stops: Array, states: Array, accepted: Array) -> None:
        """Step all words at once, for as long as enough of them share each block."""
        digits, count = np.arange(self.depth), self.base**self.depth
        # The states stay in the order of the last step, in `after`, so that each step moves them only once.
        words, places = np.arange(len(starts)), np.arange(len(starts))
        before, after = (allocate((len(starts), self.matrices.shape[2]), np.float64) for _ in range(2))
        after[:, : self.size] = states
        while (going := starts[words] + self.depth <= stops[words]).sum() >= max(32, count * _SHARING // 2):
            states[words[~going]] = after[places[~going], : self.size]
            words, places = words[going], places[going]
            rows = len(self.matrices) - count + codes[starts[words, None] + digits] @ self.base ** digits[::-1]
            order = np.argsort(rows)
            words, rows = words[order], rows[order]
            after.take(places[order], axis=0, out=before[: len(words)], mode="clip")
            for low, high in _runs(rows):
                np.matmul(before[low:high, : self.size], self.matrices[rows[low], : self.size], out=after[low:high])
            places = np.arange(len(words))
            accepted[words] += blocks.weight(after[: len(words), self.size :])
            starts[words] += self.depth
        states[words] = after[places, : self.size]


def _runs(values: Array) -> list[tuple[int, int]]:
    """Where each run of equal values starts and stops."""
    return list(pairwise([0, *(np.flatnonzero(values[1:] != values[:-1]) + 1).tolist(), len(values)]))


def _real_form(matrices: Array) -> Array:
    """Real matrices that act from the right on vectors viewed as reals."""
    transposed = np.ascontiguousarray(matrices.mT)
    if matrices.dtype.kind != "c":
        return transposed
    count, columns, rows = transposed.shape
    return np.stack([transposed, 1j * transposed], axis=2).view(np.float64).reshape(count, 2 * columns, 2 * rows)


@inline
def _term(matrices: Array, row: int, column: int, start: int, vectors: Array, side: int) -> Value:
    return load(matrices, (row, column, start)) * vectors[np.uintp(side), np.uintp(column)]


@inline
def _product(matrices: Array, row: int, start: int, vectors: Array, side: int) -> Value:
    """One register of a block times a vector. Four sums run side by side to hide the latency of each."""
    first, second = _term(matrices, row, 0, start, vectors, side), _term(matrices, row, 1, start, vectors, side)
    third, fourth = _term(matrices, row, 2, start, vectors, side), _term(matrices, row, 3, start, vectors, side)
    for column in range(4, matrices.shape[1], 4):
        first += _term(matrices, row, column, start, vectors, side)
        second += _term(matrices, row, column + 1, start, vectors, side)
        third += _term(matrices, row, column + 2, start, vectors, side)
        fourth += _term(matrices, row, column + 3, start, vectors, side)
    return (first + second) + (third + fourth)


@kernel
def _walk(
    matrices: Array, base: int, depth: int, codes: Array, starts: Array, stops: Array, states: Array, accepted: Array
) -> None:
    size, rows = states.shape[1], matrices.shape[2]
    vectors, accepts = np.zeros((2, rows)), np.zeros(rows)
    accepts[size:] = 1
    for word in range(len(states)):
        for i in range(size):
            vectors[0, i] = states[word, i]
        position, stop, side, steps, total = starts[word], stops[word], 0, 0, load(accepts, 0) * 0.0
        while position < stop:
            row, end = 0, min(position + depth, stop)
            while position < end:
                row = row * base + codes[np.uintp(position)] + 1
                position += 1
            for start in range(0, rows, lane_count(matrices)):
                amplitudes = _product(matrices, row, start, vectors, side)
                store(vectors, (1 - side, start), amplitudes)
                total += amplitudes * amplitudes * load(accepts, start)
            side, steps = 1 - side, steps + 1
            # A word that has surely halted would otherwise go on in subnormal numbers, which can be very slow.
            if steps & 255 == 0 and _largest(vectors[side], size) < 1e-150:
                break
        for i in range(size):
            states[word, i] = vectors[side, i]
        accepted[word] += sum_lanes(total)


@inline
def _largest(vector: Array, size: int) -> float:
    largest = 0.0
    for i in range(size):
        largest = max(largest, abs(vector[i]))
    return largest
