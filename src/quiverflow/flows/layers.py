"""A batch of flows as a differentiable function of NumPy arrays. `quiverflow.nn` wraps it for PyTorch."""

from collections import defaultdict
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from quiverflow.checks import Array, as_number, check_finite, to_host
from quiverflow.flows import driver
from quiverflow.flows.adjoint import Tape
from quiverflow.flows.initial import logarithms
from quiverflow.flows.methods import choose_method
from quiverflow.flows.run import as_states
from quiverflow.graphs import Cascade, Graph
from quiverflow.graphs.base import Spares
from quiverflow.graphs.pullback import Pullback
from quiverflow.graphs.weighting import as_given, reweighted
from quiverflow.native.devices import adopt, contiguous
from quiverflow.native.sweep import sweep


class Setup(NamedTuple):
    """Everything about a layer that has no gradient.

    Attributes:
        start: What its values are: "costs", "initial" states, or "log_initial", their logarithms.
        logarithm: Whether it gives A, up to a constant at each vertex, in place of Γ(A).
    """

    graph: Graph
    start: str
    logarithm: bool
    method: str
    step: float | None
    space: str | None


class Layer:
    """One call, made by `forward`. If it was recorded, `backward` then gives its gradients, once."""

    def __init__(self, setup: Setup, values: Array, weights: Sequence[Array], time: float) -> None:
        graph = setup.graph
        self._setup, self._shapes = setup, [each.shape for each in weights]
        self._values, self._space = as_states(values, setup.start, (len(values), *graph.shape), setup.space)
        self._inside = None if graph.mask is None else np.broadcast_to(graph.mask, (len(values), *graph.shape))
        if any(len(shape) > 1 and shape[0] not in (1, len(values)) for shape in self._shapes):
            raise ValueError(f"weights has shape {self._shapes[0]}, but the batch has {len(values)} members.")
        self._stages = graph.stages if isinstance(graph, Cascade) and len(weights) > 1 else (graph,)
        if weights:
            if len(weights) != len(self._stages):
                raise ValueError(f"weights lists {len(weights)} arrays for a graph of {len(self._stages)} stages.")
            stages = list(map(reweighted, self._stages, weights))
            graph = Cascade(stages) if len(stages) > 1 else stages[0]
        check_finite(self._values, setup.start, self._inside, limit=self._space.largest_cost / max(graph.norm, 1))
        self._graph, self._layout = graph, graph.layout(self._space.planes, self._values.real.dtype, len(values))
        self._method = choose_method(setup.method, setup.step, graph.norm, as_number(time, "time"))
        self._steps = [step for step, _ in self._method.steps(0, time)]

    def forward(self, *, record: bool) -> Array:
        """The states at the end, or their logarithms."""
        graph, space, layout, values = self._graph, self._space, self._layout, self._values
        spares: Spares = defaultdict(layout.zeros)
        if self._setup.start == "costs":
            point = driver.start_from_costs(graph, space, layout, values, spares)
        else:
            if self._setup.start == "initial":
                values, self._log_derivative = logarithms(space, to_host(values), self._inside)
                values = adopt(values)
            point = layout.pack(space.entries(values), space.encoding, graph.mask)
        if record:
            # A step of no length still has a derivative by its length.
            self._tape = Tape(graph, space, layout, self._method, self._steps or [0.0], point, spares)
        else:
            driver.Driver(graph, space, layout, self._method, point, spares=spares).advance(self._steps)
        if self._setup.logarithm:
            return space.from_entries(layout.unpack(point, space.log_decoding))
        return driver.states(space, layout, point)

    def backward(self, gradient: Array, *, weights: bool, time: bool) -> tuple[Array, list[Array], float]:
        """From the gradient by the result, those by the values and, if asked for, by the weights and the time."""
        graph, space, layout, tape = self._graph, self._space, self._layout, self._tape
        spares: Spares = defaultdict(layout.zeros)
        decoding = space.log_decoding if self._setup.logarithm else space.decoding
        cotangent = layout.pack(space.entries(gradient), decoding.transposed(space.planes), graph.mask)
        if not self._setup.logarithm:
            spares["slope"], cotangent = cotangent, layout.zeros()
            sweep(layout, [space.replicator(layout, tape.point, spares["slope"], cotangent, cotangent)])
        pullback = Pullback(graph, layout, spares, gradients=weights)
        tape.reverse(cotangent, pullback, spares, rate=time)
        if self._setup.start == "costs":
            costs, passes = spares["slope"], []
            if weights:
                costs = layout.pack(space.entries(self._values), space.encoding, graph.mask)
                passes = driver.centring(space, layout, costs)
            sweep(layout, [*passes, *pullback.passes(costs, cotangent, spares["carried"], 0, -1)])
            cotangent = spares["carried"]
        spares.clear()
        by_values = space.from_entries(layout.unpack(cotangent, space.encoding.transposed(len(decoding.offsets))))
        if self._setup.start == "initial":
            by_values = adopt(contiguous(self._log_derivative(to_host(by_values))))
        return by_values, list(map(as_given, self._stages, pullback.gradients, self._shapes)), tape.rate
