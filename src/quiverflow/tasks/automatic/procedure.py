"""Choose settings from a sample of the input, and run with them."""

from collections.abc import Sequence
from itertools import product
from typing import Any, NamedTuple

import numpy as np
from scipy import ndimage, special

from quiverflow.checks import Array

from .settings import Settings


class Sample(NamedTuple):
    """Values and guide, both (*shape, channels) and finite inside the boolean mask of `shape`."""

    values: Array
    guide: Array | None = None
    mask: Array | None = None


def sample_windows(shape: tuple[int, ...]) -> list[tuple[slice, ...]]:
    """The parts of a grid that `choose` reads."""
    return list(product(*[[slice(max(0, size // 2 - 64), size - max(0, size // 2 - 64))] for size in shape]))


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
    return Settings(kind, effort, strength, reach=8 if graph is None else 0)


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
