"""The one driver of every flow, `dA/dt = Ω Γ(A)`, on stored arrays."""

from collections import defaultdict
from collections.abc import Callable, Iterable
from dataclasses import replace
from functools import partial
from itertools import islice

from quiverflow.checks import Array
from quiverflow.flows.kernels.vertexwise import copy, inner_product, least_diagonal, vertexwise
from quiverflow.flows.methods import Method
from quiverflow.flows.spaces import Space
from quiverflow.graphs.base import Graph, Spares
from quiverflow.native.layout import Layout
from quiverflow.native.packing import Mixing
from quiverflow.native.passes import Pass
from quiverflow.native.sweep import sweep

_STEPS_AT_ONCE = 256


def start_from_costs(graph: Graph, space: Space, layout: Layout, costs: Array, spares: Spares) -> Array:
    """The stored point `A = -Ω D`, for costs D of shape `([batch,] *graph.shape, *space.shape)`."""
    packed, point = layout.pack(space.entries(costs), space.encoding, graph.mask), layout.zeros()
    *steps, last = graph.passes(layout, packed, point, point, spares, disposable=True)
    sweep(layout, [*centring(space, layout, packed), *steps, last.scaled(0, -1)])
    spares["slope"] = packed
    return point


def centring(space: Space, layout: Layout, costs: Array) -> list[Pass]:
    """Remove a constant from stored costs. It changes no state, but a large one would swallow the steps added to it."""
    return (
        [vertexwise(least_diagonal, layout, (costs,) * 4, space.diagonal).scaled(1, -1)] if len(space.diagonal) else []
    )


class Driver:
    """Advances `point`, which is A, in place. An `integral`, if given, gathers `∫ Γ(A) dt` beside it."""

    def __init__(
        self,
        graph: Graph,
        space: Space,
        layout: Layout,
        method: Method,
        point: Array,
        integral: Array | None = None,
        spares: Spares | None = None,
    ) -> None:
        spares = defaultdict(layout.zeros) if spares is None else spares
        self.layout, self.method, self.evaluations, slope = layout, method, 0, spares["slope"]
        self._gamma = space.gamma(layout, point, slope, slope)
        self._sums = [] if integral is None else [vertexwise(copy, layout, (slope, slope, integral, integral))]
        disposable = len(method.stages) == 1
        *self._preparations, self._average = graph.passes(layout, slope, point, point, spares, disposable=disposable)

    def passes(self, step: float) -> list[Pass]:
        """The passes of one step."""
        passes = []
        for keep, gain in self.method.stages:
            passes.append(self._gamma.scaled(keep, 1))
            passes += [total.scaled(1, gain * step) for total in self._sums]
            passes += [*self._preparations, self._average.scaled(1, gain * step)]
        return passes

    def advance(self, steps: Iterable[float], report: Callable[[float], None] | None = None) -> None:
        """Take steps of these lengths, telling `report` of the time covered as it goes."""
        steps = iter(steps)
        while batch := list(islice(steps, _STEPS_AT_ONCE)):
            known = {step: self.passes(step) for step in set(batch)}
            passes = [each for step in batch for each in known[step]]
            sweep(self.layout, passes, report, sum(batch))
            self.evaluations += len(batch) * len(self.method.stages)


def states(space: Space, layout: Layout, point: Array, trace: float = 1.0) -> Array:
    """Γ of a stored point, times `trace`, in users' layout with a batch axis."""
    return space.from_entries(layout.unpack(point, space.decoding.times(trace), partial(_gamma, space, layout)))


def purities(space: Space, layout: Layout, point: Array) -> Array:
    """The purity of Γ of a stored point, at each vertex, with a batch axis."""

    def purity(rows: Array) -> Array:
        part, stored = layout.some_rows(len(rows)), _gamma(space, layout, rows)
        sums = replace(part, planes=1).zeros(rows)
        sweep(part, [vertexwise(inner_product, part, (stored, stored, sums, sums), cost=0.05)])
        sums[...] = space.purity(sums)
        return sums

    return layout.unpack(point, Mixing.identity(1), purity)[..., 0]


def _gamma(space: Space, layout: Layout, rows: Array) -> Array:
    part = layout.some_rows(len(rows))
    stored = part.zeros(rows)
    sweep(part, [space.gamma(part, rows, stored, stored)])
    return stored
