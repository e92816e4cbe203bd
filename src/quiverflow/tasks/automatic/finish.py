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

from .grid import Grid
from .predictor import FLOW_STAGES, Network, dilations

FLOW_STEPS = {"labels": 2, "field": 1}
EXCLUDED = -1000.0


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
