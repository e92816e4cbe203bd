"""Choose settings from a sample of the input, and run with them."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from scipy import ndimage, special

from quiverflow.checks import Array

from .grid import Grid
from .settings import Sample, Settings
from .survey import survey


def choose(
    samples: Sequence[Sample],
    kind: Any,
    *,
    spacing: tuple[float, ...] | None = None,
    graph: Any = None,
    effort: Any = "default",
    strength: float = 1.0,
) -> Settings:
    """Measure the input in `sample_windows(shape)`, or all of it on a graph."""
    if graph is not None:
        return Settings(kind, effort, strength)
    grids = [Grid.of(sample.values.shape[:-1], spacing and tuple(spacing)) for sample in samples]
    squeezed = [_squeezed(grid, sample) for grid, sample in zip(grids, samples, strict=True)]
    return Settings(kind, effort, strength, reach=8, **survey(grids, squeezed, kind == "labels"))


def _squeezed(grid: Grid, sample: Sample) -> Sample:
    values, guide, mask = sample
    return Sample(
        values.reshape(*grid.shape, -1),
        None if guide is None else guide.reshape(*grid.shape, -1),
        None if mask is None else mask.reshape(grid.shape),
    )


def run(sample: Sample, settings: Settings, *, spacing: tuple[float, ...] | None = None, graph: Any = None) -> Array:
    """Turn logits into refined probabilities, or field coordinates into smoothed ones."""
    values, _, mask = sample
    inside = np.ones((*values.shape[:-1], 1), bool) if mask is None else mask[..., None]
    values = np.where(inside, values, 0)
    values = (special.softmax(values, -1) if settings.kind == "labels" else values) * inside
    if graph is None:
        smooth = ndimage.gaussian_filter(values, 2.0, axes=tuple(range(values.ndim - 1)))
    else:
        smooth = (graph.to_scipy() @ values.reshape(-1, values.shape[-1])).reshape(values.shape)
    share = min(settings.strength, 1.0)
    result = ((1 - share) * values + share * smooth).astype(values.dtype) * inside
    return result / np.maximum(result.sum(-1, keepdims=True), 1e-30) if settings.kind == "labels" else result
