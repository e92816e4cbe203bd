"""Run a sequence of passes as a wavefront, so that each row goes through many of them while it is in the cache.

Each pass trails the one before it by their reach. For threads, the rows are cut into bands. A band first does what
it can alone, a trapezoid that narrows with each pass, and then the triangles left at the seams are filled in.
Nothing is computed twice, and no result depends on how the work was cut.
"""

import math
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from quiverflow.native.compile import kernel
from quiverflow.native.devices import current
from quiverflow.native.layout import Layout
from quiverflow.native.memory import allocate
from quiverflow.native.passes import Pass, call_entry
from quiverflow.native.threads import parallel_map, thread_count

_WINDOW_BYTES = 2 << 20  # of one array, between the first pass of a wavefront and its last
_CHUNK_BYTES = 32 << 10  # of one array, in one call of a pass
_CACHED_BYTES = 128 << 10  # of one array, up to which whole passes stay in the cache
_LONGEST_CALL = 6e7  # nanoseconds, so that Ctrl-C is answered
_SHORTEST_CALL = 2e5  # nanoseconds, below which waking a thread does not pay


class _Region(NamedTuple):
    """The pieces from `start + start_slope * lag` to `stop + stop_slope * lag`, for a pass that trails by `lag`."""

    start: int
    start_slope: int
    stop: int
    stop_slope: int


def sweep(
    layout: Layout, passes: Sequence[Pass], report: Callable[[float], None] | None = None, total: float = 1
) -> None:
    """Run `passes` in order over all of `layout`, telling `report` of each part of `total` as it is done."""
    if current().gpu is not None:
        from quiverflow.native.cuda import launch

        return launch(layout, passes, report, total)
    pieces, elements = layout.pieces, layout.planes * layout.width / layout.segments
    size = elements * layout.dtype.itemsize
    chunk, window = math.ceil(_CHUNK_BYTES / size), math.ceil(_WINDOW_BYTES / size)
    threads = thread_count()
    if size * pieces <= _CACHED_BYTES:
        chunk = 1 << 40
    for group, lags, bands in _groups(passes, pieces, elements * pieces, window, threads):
        table = np.array(
            [(step.entry, step.words_address, lag) for step, lag in zip(group, lags, strict=True)], np.int64
        )
        coefficients = np.array([(step.keep, step.gain) for step in group], np.float64)
        shared = table, coefficients, pieces, layout.segments, layout.width, chunk
        run = partial(_run_region, shared, max(step.scratch for step in group), layout.dtype)
        if bands == 1:
            run(_Region(0, 0, pieces, 0))
        else:
            cuts = [pieces * band // bands for band in range(bands + 1)]
            parallel_map(run, [_Region(cuts[band], 1, cuts[band + 1], -1) for band in range(bands)])
            if lags[-1]:
                parallel_map(run, [_Region(cut, -1, cut, 1) for cut in (*cuts[1:], 0)])
        if report:
            report(total * len(group) / len(passes))


def _run_region(shared: Any, scratch: int, dtype: np.dtype, region: _Region) -> None:
    _wavefront(region, allocate((scratch,), dtype), *shared)


def _groups(
    passes: Sequence[Pass], pieces: int, elements: float, window: int, threads: int
) -> Iterator[tuple[Sequence[Pass], list[int], int]]:
    """Cut `passes` into the longest runs that can share a wavefront. Each comes with its lags and number of bands."""

    def count_bands(time: float, threads: int) -> int:
        rounds = math.ceil(time / (_LONGEST_CALL * threads))
        return max(1, min(pieces, threads * rounds, int(time / _SHORTEST_CALL)))

    first = 0
    while first < len(passes):
        lags, time = [0], passes[first].cost * elements
        for index in range(first + 1, len(passes)):
            lag = lags[-1] + max(passes[index - 1].reach, passes[index].reach)
            longer = time + passes[index].cost * elements
            bands = count_bands(longer, threads)
            if (bands > 1 and 2 * lag > pieces // bands) or (window < lag and window < pieces):
                break
            if longer > _LONGEST_CALL * threads and index - first >= 16:
                break
            lags.append(lag)
            time = longer
        yield passes[first : first + len(lags)], lags, count_bands(time, threads)
        first += len(lags)


@kernel
def _wavefront(
    region: _Region,
    scratch: np.ndarray,
    table: np.ndarray,
    coefficients: np.ndarray,
    pieces: int,
    segments: int,
    width: int,
    chunk: int,
) -> None:
    start, start_slope, stop, stop_slope = region
    memory, longest, oldest = np.int64(scratch.ctypes.data), table[-1, 2], 0
    for front in range(start, stop + (1 + stop_slope) * longest, chunk):
        for step in range(oldest, len(table)):
            entry, words, lag = table[step, 0], table[step, 1], table[step, 2]
            if lag >= front + chunk:
                break
            oldest += front + chunk - lag >= pieces
            first = max(front - lag, start + start_slope * lag, 0)
            last = min(front + chunk - lag, stop + stop_slope * lag, pieces)
            keep, gain = coefficients[step, 0], coefficients[step, 1]
            arguments = words, first, last, segments, width, memory, len(scratch), keep, gain
            if first < last and not call_entry(entry, arguments):
                raise IndexError("a pass of the sweep failed")
