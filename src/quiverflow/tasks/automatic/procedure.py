"""Choose settings from a sample of the input, and run with them."""

import math
from collections.abc import Sequence
from typing import Literal

import numpy as np

from quiverflow.checks import Array
from quiverflow.graphs import Cascade, Graph, grid_graph

from . import finish, irregular, networks, predictor, regions, results
from .evidence import centred, datum, prepare
from .grid import Grid
from .settings import Sample, Settings
from .survey import survey

Spacing = tuple[float, ...] | None

_MOST_HOPS = 256


def choose(
    samples: Sequence[Sample],
    kind: Literal["labels", "field"],
    *,
    spacing: Spacing = None,
    graph: Graph | None = None,
    effort: Literal["default", "high"] = "default",
    strength: float = 1.0,
) -> Settings:
    """Measure the input in `sample_windows(shape)`, or all of it on a graph."""
    if graph is not None:
        return Settings(kind, effort, strength, axes=0, **irregular.survey(samples[0], graph, kind == "labels"))
    grids = [Grid.of(sample.values.shape[:-1], spacing) for sample in samples]
    measured = survey(grids, list(map(_squeezed, grids, samples)), kind == "labels")
    return Settings(kind, effort, strength, axes=len(grids[0].shape), **measured)


def run(sample: Sample, settings: Settings, *, spacing: Spacing = None, graph: Graph | None = None) -> Array:
    """Turn logits into refined probabilities, or a field into a smoothed one, of which only the directions count.

    Logits may be minus infinity, and are all equal where nothing is known; there a field is zero. The result is zero
    outside the mask. On a grid it depends only on the settings and on the input within `settings.reach`, except in a
    hole that is wider than that.
    """
    _check_fit(settings, sample, graph)
    if settings.strength == 0 or (sample.mask is not None and not sample.mask.any()):
        return _unchanged(sample, settings)
    if graph is not None:
        result = _run_on_graph(sample, settings, graph)
    else:
        grid = Grid.of(sample.values.shape[:-1], spacing)
        result = _run_on_grid(grid, _squeezed(grid, sample), settings)
    return result.reshape(sample.values.shape).astype(sample.values.dtype, copy=False)


def _run_on_grid(grid: Grid, sample: Sample, settings: Settings) -> Array:
    evidence = prepare(grid, sample, settings)
    network = predictor.condition(predictor.shipped(settings.kind, settings.effort), settings)
    values, trust = evidence.values, evidence.trust
    raw = datum(values, trust, network.temperature, settings.spread) if evidence.labels else values * trust
    (estimate, stencils, summary), _ = predictor.predict(network, raw, evidence)
    point = np.multiply(estimate, network.scale, out=grid.layout(raw.shape[1]).zeros())
    if evidence.labels:
        # A class with no support nearby stays out, so a tile that lacks it gives the same result.
        point[estimate == 0] = finish.EXCLUDED
    outputs = network.readout @ summary + network.readout_bias if evidence.labels else None
    del estimate, summary, raw
    graph = finish.cascade(network, grid, stencils)
    finish.flow(graph, point, evidence.labels, float(network.step), finish.FLOW_STEPS[settings.kind])
    if outputs is None:
        return grid.unpack(results.directions(point, values, trust, settings))
    fixed: Array | bool = False
    if settings.tidy and settings.strength <= 1:
        fixed = grid.pack(regions.beyond_specks(sample)[..., None]) > 0
    layout = grid.layout(point.shape[1])
    refined = grid.unpack(results.probabilities(layout, point, outputs, values, trust, fixed, settings))
    if not settings.blur:
        return refined
    box, hops = grid_graph(grid.shape, settings.blur[0], mask=sample.mask, spacing=grid.steps), len(settings.blur)
    return _blurred(refined, Cascade([box] * hops), hops, settings)


def _blurred(probabilities: Array, graph: Graph, hops: int, settings: Settings) -> Array:
    """Average by a graph of so many hops, of which a strength just above 1 asks for only a share."""
    return probabilities + min(settings.excess / hops, 1) * (graph.average(probabilities) - probabilities)


def _run_on_graph(sample: Sample, settings: Settings, graph: Graph) -> Array:
    kept = irregular.ordered_members(sample, graph)
    edges, values, trust = irregular.prepare(sample, graph, kept, settings)
    point, outputs = networks.predict(networks.shipped(settings.kind), settings, edges, values, trust)
    # No vote reaches these vertices, so nothing that holds for the graph at large may decide them.
    fixed = (edges.counts == 1) | ~values.any(0)
    layout = edges.graph.layout(len(point), np.float32)
    point, outputs, values, trust, fixed = (
        edges.graph.layout(len(planes), np.float32).pack(planes.T)
        for planes in (point, outputs, values, trust[None], fixed[None])
    )
    if settings.kind == "labels":
        stored = results.probabilities(layout, point, outputs, values, trust, fixed > 0, settings)
    else:
        stored = results.directions(point, values, trust, settings)
    result = np.zeros((graph.size, layout.planes), np.float32)
    result[kept] = layout.unpack(stored)[0]
    if settings.blur:
        hops = min(math.ceil(settings.excess), _MOST_HOPS)
        result[kept] = _blurred(result[kept], edges.cascade(edges.weights, hops), hops, settings)
    return result


def _unchanged(sample: Sample, settings: Settings) -> Array:
    inside = np.True_ if sample.mask is None else sample.mask[..., None]
    values = np.where(inside, sample.values, 0)
    return finish.softmax(centred(values, -1), -1) * inside if settings.kind == "labels" else values


def _check_fit(settings: Settings, sample: Sample, graph: Graph | None) -> None:
    """Refuse settings from another kind of input."""
    if (settings.axes == 0) != (graph is not None):
        chosen, given = ("graph", "grid") if graph is None else ("grid", "graph")
        raise ValueError(f"These settings were chosen on a {chosen}, and can't serve on a {given}. Pass none.")
    if (axes := sum(size > 1 for size in sample.values.shape[:-1])) > settings.axes > 0:
        raise ValueError(f"These settings were chosen for {settings.axes} spatial axes, not {axes}. Pass none.")
    channels = 0 if sample.guide is None else sample.guide.shape[-1]
    if graph is None and channels != (wanted := max(len(settings.guide_projection) - 1, 0)):
        raise ValueError(
            f"These settings were chosen for a guide of {wanted} channels, not {channels}. "
            "Pass the same kind of guide as then, or no settings."
        )


def _squeezed(grid: Grid, sample: Sample) -> Sample:
    values, guide, mask = sample
    return Sample(
        values.reshape(*grid.shape, -1),
        None if guide is None else guide.reshape(*grid.shape, -1),
        None if mask is None else mask.reshape(grid.shape),
    )
