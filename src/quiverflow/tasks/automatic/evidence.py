"""The input in the predictor's terms: stored as planes, free of units, and with its holes filled."""

from typing import Any, NamedTuple

import numpy as np
from array_api_compat import array_namespace

from quiverflow.checks import Array

from . import guide as guides
from .grid import Bounds, Grid
from .holes import fill, grid_links
from .settings import Sample, Settings

LOWEST = -40.0
"""Scores further below the best than this many units count as impossible."""

IMPOSSIBLE = 1e38
REFERENCE_TEMPERATURE = 2.0
FILLED_TRUST = 0.5


class Evidence(NamedTuple):
    """Stored planes. Without a guide, `guide` and `alike` have none.

    Attributes:
        values: Scores less their maximum, in units of `Settings.scale`, or vectors of about unit length.
        trust: One where there was information, less in a hole, and zero outside the mask.
        alike: The scores of vertices that look alike in the guide.
    """

    grid: Grid
    labels: bool
    bounds: Bounds
    values: Array
    trust: Array
    guide: Array
    alike: Array


def datum(values: Any, trust: Any, temperature: Any, spread: float) -> Any:
    """Scores as numbers from 0 up to about 1. A low temperature favours the best class; a high one is linear."""
    xp = array_namespace(values)
    powers = xp.exp(values / temperature)
    return (powers - xp.min(powers, axis=1, keepdims=True)) * (trust / (1 - xp.exp(-spread / temperature)))


def stored_inside(grid: Grid, mask: Array | None) -> Array:
    """One plane that is one at the vertices in `mask`."""
    return grid.pack((np.ones(grid.shape, np.float32) if mask is None else mask)[..., None])


def centred(scores: Array, axis: int) -> Array:
    """Scores less their maximum, and finite."""
    with np.errstate(over="ignore"):
        return np.maximum(scores - scores.max(axis, keepdims=True), -IMPOSSIBLE)


def stored_values(grid: Grid, sample: Sample, labels: bool, unit: float = 1.0) -> Array:
    """The values, with zeros outside the mask. Scores lose their maximum, and a field its `unit`, before rounding."""
    values = sample.values if sample.mask is None else np.where(sample.mask[..., None], sample.values, 0)
    if not labels:
        return grid.pack(values if unit == 1 else values / values.dtype.type(unit))
    stored = grid.pack(np.maximum(values, -IMPOSSIBLE) if values.dtype == np.float32 else centred(values, -1))
    stored -= stored.max(1, keepdims=True)
    return stored


def informed(stored: Array) -> Array:
    """One plane that says which vertices have a vote."""
    return (stored != 0).any(1, keepdims=True)


def in_units(grid: Grid, stored: Array, known: Array, scale: float, labels: bool) -> None:
    """Rescale values in place. A vector's length is compared with those around it, so none drowns its neighbours."""
    with np.errstate(over="ignore"):
        stored /= np.float32(scale)
    if labels:
        np.maximum(stored, LOWEST, out=stored)
        return
    lengths = np.sqrt(np.einsum("rcx,rcx->rx", np.clip(stored, -1e15, 1e15, out=stored), stored))
    sums = np.stack([lengths, known[:, 0]]).reshape(2, *grid.layout(1).extent[:2], -1)
    for axis in np.flatnonzero((grid.stored_steps < 2) & (np.array(grid.layout(1).extent) > 1)):
        terms, sums = sums.swapaxes(0, axis + 1), sums.copy()
        for shift in 1, 2:
            sums.swapaxes(0, axis + 1)[shift:] += terms[:-shift]
            sums.swapaxes(0, axis + 1)[:-shift] += terms[shift:]
    total, count = sums.reshape(2, *lengths.shape)
    stored /= (0.45 * (lengths + total / np.maximum(count, 1)) + 0.1)[:, None]


def prepare(grid: Grid, sample: Sample, settings: Settings) -> Evidence:
    """Everything that the predictor reads. The sample has the grid's shape."""
    labels, inside = settings.kind == "labels", stored_inside(grid, sample.mask)
    values, bounds = stored_values(grid, sample, labels, settings.scale), grid.bounds(inside)
    known, guide = informed(values), None
    in_units(grid, values, known, settings.scale if labels else 1.0, labels)
    if labels and sample.guide is not None and any(settings.guide_projection):
        guide = guides.project(sample.guide, np.array(settings.guide_projection), sample.mask)
    trust = inside * np.where(known, np.float32(1), np.float32(FILLED_TRUST))
    if (trust == FILLED_TRUST).any():
        holes = grid.unpack(trust)[..., 0] == FILLED_TRUST
        links = grid_links(grid.steps, holes, np.ones_like(holes) if sample.mask is None else sample.mask, guide)
        rows = filled(grid.unpack(values).reshape(holes.size, -1), holes.reshape(-1), links, labels)
        values = grid.pack(rows.reshape(*grid.shape, -1))
    if guide is None:
        return Evidence(grid, labels, bounds, values, trust, values[:, :0], values[:, :0])
    stored, scores = grid.pack(guide), grid.layout(values.shape[1]).zeros()
    scores[:] = datum(values, trust, np.float32(REFERENCE_TEMPERATURE), settings.spread)
    return Evidence(grid, labels, bounds, values, trust, stored, guides.alike(grid, bounds, stored, scores))


def filled(values: Array, holes: Array, links: Any, labels: bool) -> Array:
    """Values in units, with a row for each vertex, after `holes.fill`. Scores are averaged as probabilities."""
    values = np.exp(values / REFERENCE_TEMPERATURE) if labels else values
    fill(values, holes, links)
    return (
        np.maximum(REFERENCE_TEMPERATURE * np.log(values / values.max(1, keepdims=True)), LOWEST) if labels else values
    )
