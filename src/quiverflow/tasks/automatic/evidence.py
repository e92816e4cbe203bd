"""The input in the predictor's terms: stored as planes, free of units, and with its holes filled."""

from typing import Any, NamedTuple

import numpy as np
from array_api_compat import array_namespace
from scipy import ndimage

from quiverflow.checks import Array

from . import guide as guides
from .grid import Bounds, Grid
from .holes import fill, grid_links
from .settings import Sample, Settings

LOWEST = -40.0
"""Scores further below the best than this many units count as impossible."""

REFERENCE_TEMPERATURE = 2.0
LENGTH_REACH = 2
_FILLED_TRUST = 0.5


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
    """Scores as numbers from 0 up to about 1. A low temperature favours the best class; a high one keeps them linear."""
    xp = array_namespace(values)
    powers = xp.exp(values / temperature)
    return (powers - xp.min(powers, axis=1, keepdims=True)) * (trust / (1 - xp.exp(-spread / temperature)))


def stored_inside(grid: Grid, mask: Array | None) -> Array:
    """One plane that is one at the vertices in `mask`."""
    return grid.pack((np.ones(grid.shape, np.float32) if mask is None else mask)[..., None])


def stored_values(grid: Grid, sample: Sample, labels: bool) -> Array:
    """The values, with zeros outside the mask. Scores have their maximum taken off, before any loss of precision."""
    values = sample.values if sample.mask is None else np.where(sample.mask[..., None], sample.values, 0)
    if labels and values.dtype != np.float32:
        values = values - values.max(-1, keepdims=True)
    stored = grid.pack(np.maximum(values, -1e38) if labels else values)
    if labels:
        stored -= stored.max(1, keepdims=True)
    return stored


def informed(stored: Array) -> Array:
    """One plane that says which vertices have a vote."""
    return (stored != 0).any(1, keepdims=True)


def in_units(grid: Grid, stored: Array, known: Array, scale: float, labels: bool) -> None:
    """Rescale values in place. A vector's length is compared with those around it, so none drowns its neighbours."""
    with np.errstate(over="ignore"):
        stored *= np.float32(1 / scale)
    if labels:
        np.maximum(stored, LOWEST, out=stored)
        return
    depth, height, _ = grid.layout(1).extent
    size = np.where(grid.stored_steps < 2, 2 * LENGTH_REACH + 1, 1) * (np.array(grid.layout(1).extent) > 1)
    lengths = np.sqrt(np.einsum("rcx,rcx->rx", stored, stored))
    both = np.stack([lengths, known[:, 0]]).reshape(2, depth, height, -1)
    total, count = ndimage.uniform_filter(both, (0, *size), mode="constant").reshape(2, *lengths.shape)
    stored /= (0.45 * (lengths + np.maximum(total, 0) / np.maximum(count, 1e-3)) + 0.1)[:, None]


def prepare(grid: Grid, sample: Sample, settings: Settings) -> Evidence:
    """Everything that the predictor reads. The sample has the grid's shape."""
    labels, inside = settings.kind == "labels", stored_inside(grid, sample.mask)
    values, bounds = stored_values(grid, sample, labels), grid.bounds(inside)
    known, guide = informed(values), None
    in_units(grid, values, known, settings.scale, labels)
    if labels and sample.guide is not None and settings.guide_projection:
        guide = guides.project(sample.guide, np.array(settings.guide_projection), sample.mask)
    trust = inside * np.where(known, np.float32(1), np.float32(_FILLED_TRUST))
    if (holes := trust == _FILLED_TRUST).any():
        values = _filled(grid, values, holes, sample.mask, guide, labels)
    if guide is None:
        return Evidence(grid, labels, bounds, values, trust, values[:, :0], values[:, :0])
    stored, scores = grid.pack(guide), grid.layout(values.shape[1]).zeros()
    scores[:] = datum(values, trust, np.float32(REFERENCE_TEMPERATURE), settings.spread)
    return Evidence(grid, labels, bounds, values, trust, stored, guides.alike(grid, bounds, stored, scores))


def _filled(grid: Grid, stored: Array, holes: Array, mask: Array | None, guide: Array | None, labels: bool) -> Array:
    holes = grid.layout(1).unpack(grid.layout(1).zeros() + holes)[0, ..., 0] > 0
    values = grid.layout(stored.shape[1]).unpack(stored).reshape(holes.size, -1)
    values = np.exp(values / REFERENCE_TEMPERATURE) if labels else values
    fill(values, holes.reshape(-1), grid_links(grid.steps, holes, np.ones_like(holes) if mask is None else mask, guide))
    if labels:
        values = np.maximum(REFERENCE_TEMPERATURE * np.log(values / values.max(1, keepdims=True)), LOWEST)
    return grid.pack(values.reshape(*grid.shape, -1))
