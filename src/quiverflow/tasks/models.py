"""Running a task with weights from a model, such as a trained module of `qf.nn`, in place of the automatic ones."""

from dataclasses import dataclass
from typing import Any, Protocol

import numpy as np

from quiverflow.checks import Array, as_count, as_floats, as_number
from quiverflow.flows import flow
from quiverflow.graphs import Graph, grid_graph
from quiverflow.native.devices import Device
from quiverflow.tasks.arguments import Domain

LOWEST_LOGIT = -20.0
"""What a model sees of a probability of 0."""


class Model(Protocol):
    """Anything that gives a task its weights.

    The task starts at `A = -Ω D` with the first weights, and takes `steps` Euler steps to `strength * time`.
    Three more attributes are optional. `cost_scale` multiplies D. `space` is "simplex", "ball" or "matrices", and
    other tasks refuse the model. `reach` says how many pixels away the inputs of one weight can lie, if that is more
    than `radius`: large inputs are tiled, so the weights must be local.

    Attributes:
        radius: The radius of the grid graph, unless the user passes a graph.
        time: How long the flow runs.
        steps: The number of steps.
    """

    radius: int
    time: float
    steps: int

    def edge_weights(self, graph: Graph, costs: Array, guide: Array | None) -> Any:
        """Weights of shape `(E,)` or `(steps, E)`, in the order of `graph.edges`. They are used as given.

        `costs` are as `qf.flow` takes them: minus the logits, vectors or matrices. `guide` has its channels last.
        """


def check(model: Any) -> None:
    """Refuse an object that does not follow the protocol."""
    if missing := [name for name in ("edge_weights", "radius", "time", "steps") if not hasattr(model, name)]:
        raise TypeError(f"model is a {type(model).__name__}, which has no {', '.join(missing)}. See qf.tasks.Model.")
    as_count(model.radius, "model.radius")
    as_count(model.steps, "model.steps")
    as_number(model.time, "model.time")


def reach(model: Model) -> int:
    """How far away an input can matter: one radius for each average, and then the reach of the weights."""
    return int(model.radius * (model.steps + 1) + getattr(model, "reach", model.radius))


def vertex_bytes(model: Model, ndim: int) -> int:
    """The memory that one vertex's weights may take, as the model returns them and as the engine stores them."""
    return int((2 * model.radius + 1) ** ndim * (8 * model.steps + 32))


@dataclass(frozen=True)
class ModelFlow:
    """A model's flow on one window."""

    model: Model
    strength: float
    device: Device
    domain: Domain
    guide: Array | None
    mask: Array | None

    def __call__(self, costs: Array, space: str) -> Array:
        """The final state, which is zero outside the mask."""
        model, graph, mask = self.model, self._graph(costs), self.mask
        if (own := getattr(model, "space", space)) != space:
            raise ValueError(f"The model was made for space={own!r}, and this task runs in {space!r}. Pass another.")
        guide = self.guide if self.guide is None or mask is None else np.where(mask[..., None], self.guide, 0)
        graphs = [graph.with_weights(row) for row in self._checked(model.edge_weights(graph, costs, guide))]
        time = self.strength * float(model.time)
        options: dict[str, Any] = {"time": time / len(graphs), "method": "euler", "step": time / model.steps or None}
        options["device"] = "cpu" if self.device.gpu is None else f"cuda:{self.device.gpu}"
        result = flow(costs * float(getattr(model, "cost_scale", 1)), graphs[0], space=space, **options)
        for later in graphs[1:]:
            result = flow(initial=result, graph=later, **options)
        if mask is not None:
            result.state[~mask] = 0
        return result.state

    def _graph(self, costs: Array) -> Graph:
        domain = self.domain
        if domain.graph is None:
            shape = costs.shape[: len(domain.shape)]
            return grid_graph(shape, self.model.radius, mask=self.mask, spacing=domain.spacing)
        if self.mask is None:
            return domain.graph
        matrix, inside = domain.graph.to_scipy(), self.mask.ravel()
        matrix.data *= inside[domain.graph.edges].all(1)
        matrix.eliminate_zeros()
        return Graph.from_scipy(matrix, shape=domain.shape)

    def _checked(self, given: Any) -> Array:
        weights = np.atleast_2d(as_floats(given, "The model's weights"))
        if weights.ndim != 2 or len(weights) not in (1, self.model.steps):
            raise ValueError(
                f"model.edge_weights returned shape {weights.shape}, not (E,) or ({self.model.steps}, E). "
                "Return one weight for each row of graph.edges, once or for each step."
            )
        return weights
