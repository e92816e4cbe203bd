"""Statistics of the whole input: how the values, their best labels and the guide differ over a few distances."""

from functools import lru_cache

import numpy as np

from quiverflow.checks import Array
from quiverflow.native.compile import inline, kernel
from quiverflow.native.functions import log
from quiverflow.native.lanes import Value, minimum, splat, sqrt, where
from quiverflow.native.memory import lane_count, load, registers, store

from .grid import Bounds, Grid, neighbour

LAGS = 1, 2, 4, 8, 16
# Sums over pairs of opposite neighbours, but for the last two, which are over vertices.
PAIRS, STEP, STEP_SQUARED, BEND, BEND_SQUARED, BEND_LOG, JOINT, VERTICES, NEAREST, MOMENTS = range(10)
_STREAMS, _MOMENTS = (0,) * 3, (0,) * MOMENTS
_FLOOR = 1e-4


def moments(grid: Grid, stored: Array, ends: tuple[int, int, int], known: Array) -> Array:
    """Sums, as (lags, streams, MOMENTS), for three streams of planes that end at `ends`, over the `known` vertices."""
    totals = np.zeros((len(LAGS), 3, MOMENTS))
    for total, offsets in zip(totals, _pairs(grid), strict=True):
        _accumulate(stored, np.array((0, *ends)), grid.bounds(known), offsets, total)
    return totals


def summarise(totals: Array) -> tuple[Array, Array]:
    """Each stream's noise, and its scale-free statistics."""
    means = totals / np.maximum(totals[..., PAIRS, None], 1)
    step, bend = means[..., STEP] + _FLOOR, means[..., BEND] + _FLOOR
    nearest = totals[..., NEAREST] / np.maximum(totals[..., VERTICES], 1) + 0.01 * step
    tails = (means[..., BEND_SQUARED] + _FLOOR**2) / bend**2
    ratios = [bend[:1], bend[1:] / bend[:-1], (step / bend)[::2], (nearest / step)[:3:2], tails[:3:2]]
    typical = np.where(totals[..., PAIRS] > 0, means[..., BEND_LOG] - np.log(bend), 0)[:3:2]
    spread = np.sqrt(np.maximum(means[..., STEP_SQUARED] - means[..., STEP] ** 2, 0)) + 0.01 * step
    correlation = (means[..., JOINT] - means[..., STEP] * means[:, :1, STEP]) / (spread * spread[:, :1])
    return bend[0], np.concatenate(
        [np.log(np.concatenate(ratios)), -np.log(np.maximum(0.1 - typical, 0.1)), correlation[::2]]
    ).T


@lru_cache(64)
def _pairs(grid: Grid) -> list[Array]:
    """For each lag, one of each two opposite offsets, without those that a long step stretches."""
    rings = [grid.rings(lag) for lag in LAGS]
    return [np.unique(offsets[:, :4][closeness[:, :4] > 0.3], axis=0) for offsets, closeness in rings]


@inline
def _lengths(
    stored: Array, first: int, last: int, here: Value, ahead: Value, behind: Value
) -> tuple[Value, Value, Value]:
    """The distances to two opposite neighbours, and from their mean, in the planes from `first` to `last`."""
    forward = backward = bend = splat(0, load(stored, (0, 0, 0)))
    for plane in range(first, last):
        centre = load(stored, (here[0], plane, here[1]))
        one, other = (
            load(stored, (ahead[0], plane, ahead[1])) - centre,
            load(stored, (behind[0], plane, behind[1])) - centre,
        )
        forward, backward, bend = forward + one * one, backward + other * other, bend + (one + other) * (one + other)
    return sqrt(forward), sqrt(backward), 0.5 * sqrt(bend)


@kernel
def _accumulate(stored: Array, edges: Array, bounds: Bounds, offsets: Array, totals: Array) -> None:
    lanes, width, opposite = lane_count(stored), stored.shape[2], -offsets
    sums = np.zeros((3, MOMENTS, lanes), np.float32)
    for row in range(len(stored)):
        z, y = divmod(row, bounds.height)
        for x in range(0, width, lanes):
            known = load(bounds.inside, row * width + x)
            nearest, local = registers(known, (_STREAMS,)), registers(known, (_STREAMS, _MOMENTS))
            for stream in range(3):
                nearest[stream] = splat(1e9, known)
            for k in range(len(offsets)):
                ahead, behind = neighbour(bounds, z, y, x, offsets[k]), neighbour(bounds, z, y, x, opposite[k])
                counted, leading = known * ahead[2] * behind[2], known
                for stream in range(3):
                    if edges[stream] == edges[stream + 1]:
                        continue
                    one, other, bend = _lengths(stored, edges[stream], edges[stream + 1], (row, x), ahead, behind)
                    step = 0.5 * (one + other)
                    leading = leading if stream else step
                    terms = splat(1, step), step, step * step, bend, bend * bend, log(bend + _FLOOR), step * leading
                    for moment in range(VERTICES):
                        local[stream, moment] += counted * terms[moment]
                    nearest[stream] = where(counted > 0, minimum(nearest[stream], minimum(one, other)), nearest[stream])
            for stream in range(3):
                local[stream, VERTICES] = minimum(local[stream, PAIRS], 1)
                local[stream, NEAREST] = local[stream, VERTICES] * nearest[stream]
                for moment in range(MOMENTS):
                    store(sums, (stream, moment, 0), load(sums, (stream, moment, 0)) + local[stream, moment])
        if row % 16 == 15 or row == len(stored) - 1:
            for stream in range(3):
                for moment in range(MOMENTS):
                    for lane in range(lanes):
                        totals[stream, moment] += sums[stream, moment, lane]
                    store(sums, (stream, moment, 0), 0)
