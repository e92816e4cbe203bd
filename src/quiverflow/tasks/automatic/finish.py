"""The flow that ends the procedure. It starts at the predictor's estimate, on the cascade of its last stencils."""

from typing import Any

import numpy as np

from quiverflow.checks import Array
from quiverflow.flows.driver import Driver
from quiverflow.flows.methods import choose_method
from quiverflow.flows.spaces import space_for
from quiverflow.graphs.cascade import Cascade
from quiverflow.graphs.stencil import Stencil

from .grid import Grid
from .predictor import FLOW_STAGES, Network, dilations


def cascade(network: Network, grid: Grid, stencils: Array) -> Cascade:
    """The graph of the predictor's last stages."""
    stages = zip(dilations(network, grid)[-FLOW_STAGES:], stencils, strict=True)
    return Cascade(Stencil(grid.shape, grid.stencil_offsets(dilation), stored) for dilation, stored in stages)


def flow(graph: Any, point: Array, labels: bool, step: float, count: int) -> None:
    """Take Euler steps from a stored point, in place: on the simplex for labels, and in the Bloch ball for fields."""
    space, layout = space_for(point.shape[1:2], False, None if labels else "ball"), graph.layout(point.shape[1], np.float32)
    Driver(graph, space, layout, choose_method("euler", step, 1, step * count), point).advance([step] * count)
