"""Measure the whole input, from a bounded sample of it."""

import math
from collections.abc import Sequence
from itertools import product
from typing import Any

import numpy as np

from quiverflow.checks import Array

from . import guide as guides
from .evidence import LOWEST, REFERENCE_TEMPERATURE, datum, in_units, informed, stored_values
from .grid import Grid
from .regions import is_tidy
from .settings import Sample
from .statistics import moments, summarise

# By the number of axes: the odd number of windows along each, and their length.
_WINDOWS = {1: (15, 2048), 2: (5, 56), 3: (3, 26)}
_DECIDED = 0.125
_EVEN = 0.15  # Scores whose gaps vary by less than this are a label map.


def sample_windows(shape: tuple[int, ...]) -> list[tuple[slice, ...]]:
    """The parts of a grid that `choose` reads: all of a small one. A flip of the grid maps them to each other."""
    count, length = _WINDOWS[max(1, sum(size > 1 for size in shape))]

    def along(size: int) -> list[slice]:
        if size <= count * length:
            return [slice(0, size)]
        starts = [(2 * index + 1) * size // (2 * count) - length // 2 for index in range(count // 2)]
        middle, mirrored = (size - length) // 2, [slice(size - length - start, size - start) for start in starts[::-1]]
        return [*(slice(start, start + length) for start in starts), slice(middle, size - middle), *mirrored]

    return list(product(*map(along, shape)))


def score_scales(scores: Sequence[Array]) -> tuple[float, float, Array]:
    """The mean gap between the two best scores, the mean range in that unit, and the gaps in that unit.

    `scores` have classes on their second axis and a maximum of zero. Gaps that are infinite don't set the unit.
    """
    gaps, ranges = [], []
    for each in scores:
        lowest, best = each.min(1), each == 0
        second = np.where(best.sum(1) > 1, 0, np.where(best, -np.inf, each).max(1))
        gaps.append(-second[lowest < 0])
        ranges.append(-lowest[lowest < 0])
    gap, spread = np.concatenate(gaps).astype(np.float64), np.concatenate(ranges).astype(np.float64)
    finite = gap[gap < 1e30]
    scale = max(float(finite.mean()), 1e-30) if finite.any() else 1.0
    if not len(gap):
        return 1.0, 1.0, np.ones(1)
    return scale, max(float(np.minimum(spread / scale, -LOWEST).mean()), 1e-3), np.minimum(gap / scale, 4)


def field_scales(fields: Sequence[Array]) -> tuple[float, float, Array]:
    """Like `score_scales`, for the lengths of the vectors that are not zero."""
    lengths = np.sqrt(
        np.concatenate([np.einsum("rcx,rcx->rx", each, each, dtype=np.float64).ravel() for each in fields])
    )
    lengths = lengths[lengths > 0] if lengths.any() else np.ones(1)
    return float(lengths.mean()), 1.0, np.minimum(lengths / lengths.mean(), 4)


def _largest(sample: Sample) -> float:
    return float(abs(sample.values if sample.mask is None else sample.values[sample.mask]).max(initial=0))


def survey(grids: Sequence[Grid], samples: Sequence[Sample], labels: bool) -> dict[str, Any]:
    """The fields of `Settings` that describe the input."""
    unit = 1.0 if labels else max(map(_largest, samples)) or 1.0
    stored = [stored_values(grid, sample, labels, unit) for grid, sample in zip(grids, samples, strict=True)]
    known = [informed(values) for values in stored]
    votes, projection = sum(int(each.sum()) for each in known), np.empty((0, 0))
    scale, spread, sizes = (score_scales if labels else field_scales)(stored)
    if labels and (images := [sample.guide for sample in samples if sample.guide is not None]):
        projection = guides.fit_projection(images, [sample.mask for sample in samples])
    totals, energy, mass = np.zeros(()), 0.0, 0.0
    for grid, sample, values, voters in zip(grids, samples, stored, known, strict=True):
        in_units(grid, values, voters, scale, labels)
        streams = [values, values[:, :0], values[:, :0]]
        if labels:
            streams[:2] = (
                datum(values, voters, np.float32(each), spread) for each in (REFERENCE_TEMPERATURE, _DECIDED)
            )
        if projection.size and sample.guide is not None:
            streams[2] = grid.pack(guides.project(sample.guide, projection, sample.mask))
        ends = np.cumsum([stream.shape[1] for stream in streams])
        planes, present = grid.layout(int(ends[-1])).zeros(), grid.layout(1).zeros()
        np.concatenate(streams, axis=1, out=planes)
        present[:] = voters
        totals = totals + moments(grid, planes, tuple(ends), present)
        energy += float(np.einsum("rcx,rcx->r", streams[0], streams[0]).sum(dtype=np.float64))
        mass += float(streams[0].sum(dtype=np.float64)) if labels else 0.0
    noises, measured = summarise(totals)
    vertices = sum(
        math.prod(grid.shape) if s.mask is None else int(s.mask.sum()) for grid, s in zip(grids, samples, strict=True)
    )
    axes, steps, votes = len(grids[0].shape), grids[0].steps, max(votes, 1)
    shared = [axes == 1, axes == 3, math.log(max(steps)), 1 - votes / max(vertices, 1), math.log(energy / votes + 0.01)]
    shared += [sizes.mean(dtype=np.float64), sizes.std(dtype=np.float64)]
    if labels:
        guided = projection.size > 0
        own = [math.log(spread), math.log(mass / votes + 0.01), guided]
        own += [*measured[0, :-3], *measured[1], *measured[2] * guided]
    else:
        own = [math.log(stored[0].shape[1]), *measured[0, :-3]]
    return {
        "scale": scale * unit,
        "spread": spread,
        "noise": float(noises[0]) + (0.1 if labels else 0.003),
        "statistics": (*shared, *own),
        "tidy": labels and not projection.size and float(shared[-1]) < _EVEN and is_tidy(samples),
        "guide_projection": projection,
    }
