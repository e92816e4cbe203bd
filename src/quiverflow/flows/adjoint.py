"""Exact gradients of a flow's steps, by running them in reverse.

The cotangent goes through the same sweeps as the state, with the replicator for Γ and the transposed graph. Only a
few points are kept on the way out, and the steps after each are redone on the way back. Segments get shorter toward the
end, by as much as the kept points have grown, so that n steps never hold much over √(2n) arrays.
"""

import itertools
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import NamedTuple

from quiverflow.checks import Array
from quiverflow.flows.driver import Driver
from quiverflow.flows.kernels.vertexwise import copy, inner_product, vertexwise
from quiverflow.flows.methods import Method
from quiverflow.flows.spaces import Simplex, Space
from quiverflow.graphs.base import Graph, Spares
from quiverflow.graphs.pullback import Pullback
from quiverflow.native.layout import Layout
from quiverflow.native.passes import Pass
from quiverflow.native.sweep import sweep


class _Stage(NamedTuple):
    """One evaluation: its coefficients, where the replicator is taken, and the G that was averaged."""

    keep: float
    gain: float
    step: float
    kept: Array
    slope: Array


class Tape:
    """A run of `steps` from a stored point, which can be reversed once.

    Attributes:
        point: The stored point at the end.
        rate: After `reverse`, the derivative by the length of the last step.
    """

    def __init__(
        self,
        graph: Graph,
        space: Space,
        layout: Layout,
        method: Method,
        steps: Sequence[float],
        point: Array,
        spares: Spares,
    ) -> None:
        self.graph, self.space, self.layout, self.method, self.rate = graph, space, layout, method, 0.0
        self._segments: list[tuple[Array, Sequence[float]]] = []
        driver = Driver(graph, space, layout, method, point, spares=spares)
        for length in _segment_lengths(len(steps), len(method.stages)):
            kept = layout.zeros()
            kept[...] = point
            self._segments.append((kept, steps[:length]))
            driver.advance(steps[:length])
            steps = steps[length:]
        self.point = point

    def reverse(self, cotangent: Array, pullback: Pullback, spares: Spares, *, rate: bool) -> None:
        """Carry a stored cotangent of the last point back to the first, in place."""
        layout, free, count = self.layout, [self.point], len(self.method.stages)
        del self.point
        products = replace(layout, planes=1).zeros() if rate else None
        while self._segments:
            start, steps = self._segments.pop()
            used = [start]

            def new_array(used: list[Array] = used) -> Array:
                used.append(free.pop() if free else layout.zeros())
                return used[-1]

            keeps_slopes = pullback.gathers or products is not None
            passes, stages = self._replay(start, steps, new_array, None if keeps_slopes else spares["slope"], spares)
            for first in reversed(range(0, len(stages), count)):
                passes += self._reverse_step(stages[first : first + count], cotangent, pullback, spares, products)
                if products is not None:
                    sweep(layout, passes)
                    self.rate, products, passes = float(products.sum(dtype=float)), None, []
            sweep(layout, passes)
            free.extend(used)

    def _replay(
        self, point: Array, steps: Sequence[float], new_array: Callable[[], Array], shared: Array | None, spares: Spares
    ) -> tuple[list[Pass], list[_Stage]]:
        """Passes that redo `steps` from `point`, and what each stage keeps. Slopes that go in `shared` are not kept."""
        space, layout, passes, slope = self.space, self.layout, [], point
        stages: list[_Stage] = []
        for step, (keep, gain) in itertools.product(steps, self.method.stages):
            if stages:
                before, point = point, point if isinstance(space, Simplex) else new_array()
                *preparations, average = self.graph.passes(layout, slope, before, point, spares)
                passes += [*preparations, average.scaled(1, stages[-1].gain * stages[-1].step)]
            # Probabilities give their own replicator, so they stand in for the point, and for a first slope too.
            kept, before = new_array() if isinstance(space, Simplex) else point, slope
            if kept is not point:
                passes.append(space.gamma(layout, point, kept, kept))
            slope = kept if kept is not point and not keep else new_array() if shared is None else shared
            if kept is point:
                passes.append(space.gamma(layout, point, before, slope).scaled(keep, 1))
            elif keep:
                passes.append(vertexwise(copy, layout, (kept, kept, before, slope), cost=0.05).scaled(keep, 1))
            stages.append(_Stage(keep, gain, step, kept, slope))
        return passes, stages

    def _reverse_step(
        self, stages: list[_Stage], cotangent: Array, pullback: Pullback, spares: Spares, products: Array | None
    ) -> list[Pass]:
        """Passes that undo the stages of one step."""
        layout, carried, carry, passes = self.layout, spares["carried"], 0.0, []
        replicator = self.space.replicator_at_state if isinstance(self.space, Simplex) else self.space.replicator
        for keep, gain, step, kept, slope in reversed(stages):
            if products is not None:
                velocity = spares["velocity"]
                passes += self.graph.passes(layout, slope, velocity, velocity, spares)
                passes.append(
                    vertexwise(inner_product, layout, (velocity, cotangent, products, products)).scaled(1, gain)
                )
            passes += pullback.passes(slope, cotangent, carried, carry, gain * step)
            passes.append(replicator(layout, kept, carried, cotangent, cotangent).scaled(1, 1))
            carry = keep
        return passes


def _segment_lengths(steps: int, stages: int) -> list[int]:
    """Lengths that add up to `steps`, and shrink by one step for every `stages` segments."""
    lengths: list[int] = []
    while (left := steps - sum(lengths)) > 0:
        lengths.append(min(left, 1 + len(lengths) // stages))
    return lengths[::-1]
