"""The flow that ends the procedure. It starts at the predictor's estimate, on the cascade of its last stencils."""

from typing import Any

import numpy as np
from array_api_compat import array_namespace

from quiverflow.checks import Array
from quiverflow.flows.driver import Driver
from quiverflow.flows.methods import Method, choose_method
from quiverflow.flows.spaces import Space, space_for
from quiverflow.graphs.base import Graph
from quiverflow.graphs.cascade import Cascade
from quiverflow.graphs.stencil import Stencil
from quiverflow.native.layout import Layout

from .evidence import LOWEST
from .grid import Grid
from .predictor import FLOW_STAGES, Network, dilations, read_out
from .settings import Settings

FLOW_STEPS = {"labels": 2, "field": 1}
EXCLUDED = -1000.0
_LEAST_KEPT = 0.02


def cascade(network: Network, grid: Grid, stencils: Array) -> Cascade:
    """The graph of the predictor's last stages."""
    stages = zip(dilations(network, grid)[-FLOW_STAGES:], stencils, strict=True)
    return Cascade(Stencil(grid.shape, grid.stencil_offsets(dilation), stored) for dilation, stored in stages)


def engine_parts(graph: Graph, channels: int, labels: bool) -> tuple[Space, Layout, Method]:
    """Euler's method, on the simplex for labels and in the Bloch ball for fields."""
    space = space_for((channels,), False, None if labels else "ball")
    return space, graph.layout(channels, np.float32), choose_method("euler", 1.0, 1.0, 1.0)


def flow(graph: Graph, point: Array, labels: bool, step: float, count: int) -> None:
    """Take steps from a stored point, in place."""
    Driver(graph, *engine_parts(graph, point.shape[1], labels), point).advance([step] * count)


def softmax(values: Any, axis: int) -> Any:
    """For NumPy or PyTorch."""
    xp = array_namespace(values)
    powers = xp.exp(values - xp.max(values, axis=axis, keepdims=True))
    return powers / xp.sum(powers, axis=axis, keepdims=True)


def result(point: Array, outputs: Any, values: Array, trust: Array, settings: Settings) -> Array:
    """Probabilities or directions from the flow's last point. Channels are on the second axis of every array.

    Below a strength of 1, the result moves from the input in a straight line.
    """
    share = min(settings.strength, 1.0)
    if settings.kind == "field":
        return point if share == 1 else share * _directions(point) + (1 - share) * _directions(values) * (trust == 1)
    _, factor, kept = read_out(outputs)
    given = softmax(np.where(values > LOWEST, values * np.float32(min(settings.scale, 1e30)), -np.inf), 1)
    refined = softmax(point * factor, 1)
    # Some of the input is kept, which bounds the harm to the log loss, but never enough to change the label.
    best = refined == refined.max(1, keepdims=True)
    lead, lag = refined.max(1, keepdims=True) - refined, given - (given * best).max(1, keepdims=True)
    most = np.where(lag > 0, lead / (lead + np.maximum(lag, 1e-30)), 1).min(1, keepdims=True)
    kept = np.minimum(np.maximum(kept, _LEAST_KEPT), np.where(most < 1, 0.9 * most, 1)) * (trust == 1)
    kept = 1 - share * (1 - kept)
    return (refined + kept * (given - refined)) * (trust > 0)


def _directions(vectors: Array) -> Array:
    return vectors / np.sqrt(np.einsum("rcx,rcx->rx", vectors, vectors) + 1e-30)[:, None]
