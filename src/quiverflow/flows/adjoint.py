"""Exact gradients of a flow's steps, by running them in reverse.

The cotangent goes through the same sweeps as the state, with the replicator for Γ and the transposed graph. Only a
few points are kept on the way out, and the steps after each are redone on the way back. Segments get shorter toward the
end, by as much as the kept points have grown, so that n steps never hold much over √(2n) arrays.
"""

from collections.abc import Sequence
from dataclasses import replace

from quiverflow.checks import Array
from quiverflow.flows.driver import Driver
from quiverflow.flows.kernels.vertexwise import inner_product, vertexwise
from quiverflow.flows.methods import Method
from quiverflow.flows.spaces import Space
from quiverflow.graphs.base import Graph, Spares
from quiverflow.graphs.pullback import Pullback
from quiverflow.native.layout import Layout
from quiverflow.native.passes import Pass
from quiverflow.native.sweep import sweep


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
        layout, free = self.layout, [self.point]
        del self.point
        products = replace(layout, planes=1).zeros() if rate else None
        while self._segments:
            start, steps = self._segments.pop()
            stages = [(keep, gain, step) for step in steps for keep, gain in self.method.stages]
            points = [start, *(free.pop() if free else layout.zeros() for _ in stages[1:])]
            passes = self._replay(stages, points, spares)
            for number in reversed(range(len(steps))):
                own = slice(number * len(self.method.stages), (number + 1) * len(self.method.stages))
                passes += self._reverse_step(steps[number], points[own], cotangent, pullback, spares, products)
                if products is not None:
                    sweep(layout, passes)
                    self.rate, products, passes = float(products.sum(dtype=float)), None, []
            sweep(layout, passes)
            free += points

    def _replay(self, stages: list[tuple[float, float, float]], points: list[Array], spares: Spares) -> list[Pass]:
        """Passes that fill `points` with the point before each stage, from the first of them."""
        passes, slope = [], spares["slope"]
        for (keep, gain, step), before, after in zip(stages, points, points[1:], strict=False):
            *preparations, average = self.graph.passes(self.layout, slope, before, after, spares)
            gamma = self.space.gamma(self.layout, before, slope, slope)
            passes += [gamma.scaled(keep, 1), *preparations, average.scaled(1, gain * step)]
        return passes

    def _reverse_step(
        self,
        step: float,
        points: list[Array],
        cotangent: Array,
        pullback: Pullback,
        spares: Spares,
        products: Array | None,
    ) -> list[Pass]:
        """Passes that undo one step, given the point before each of its stages."""
        layout, space, stages, passes = self.layout, self.space, self.method.stages, []
        slopes = [spares["slope"]] * len(stages)
        if pullback.gradients or products is not None:
            slopes[1:] = [spares["slope", number] for number in range(1, len(stages))]
            for (keep, _), point, before, slope in zip(stages, points, [slopes[0], *slopes], slopes, strict=False):
                passes.append(space.gamma(layout, point, before, slope).scaled(keep, 1))
        carried, carry = spares["carried"], 0.0
        for (keep, gain), point, slope in reversed(list(zip(stages, points, slopes, strict=True))):
            if products is not None:
                velocity = spares["velocity"]
                passes += self.graph.passes(layout, slope, velocity, velocity, spares)
                passes.append(
                    vertexwise(inner_product, layout, (velocity, cotangent, products, products)).scaled(1, gain)
                )
            passes += pullback.passes(slope, cotangent, carried, carry, gain * step)
            passes.append(space.replicator(layout, point, carried, cotangent, cotangent).scaled(1, 1))
            carry = keep
        return passes


def _segment_lengths(steps: int, stages: int) -> list[int]:
    """Lengths that add up to `steps`, and shrink by one step for every `stages` segments."""
    lengths: list[int] = []
    while (left := steps - sum(lengths)) > 0:
        lengths.append(min(left, 1 + len(lengths) // stages))
    return lengths[::-1]
