"""The reverse of an average: Ωᵀ, and the gradient by the weights."""

from dataclasses import replace
from typing import Any

from quiverflow.checks import Array
from quiverflow.graphs import kernels
from quiverflow.graphs.base import Graph, Spares
from quiverflow.graphs.cascade import Cascade, stage_passes
from quiverflow.graphs.sparse import SparseGraph, turn
from quiverflow.graphs.stencil import Stencil, offset_table
from quiverflow.native.layout import Layout
from quiverflow.native.memory import allocate
from quiverflow.native.passes import Pass, bind


class Pullback:
    """Makes the passes that carry a cotangent back through `graph`.

    Attributes:
        gradients: If asked for, what they gather for the stored weights of each stage, for each member of the batch.
    """

    def __init__(self, graph: Graph, layout: Layout, spares: Spares, *, gradients: bool) -> None:
        self._layout, self._spares = layout, spares
        self._stages: tuple[Any, ...] = graph.stages if isinstance(graph, Cascade) else (graph,)
        self._transposes = [stage.transpose() for stage in self._stages]
        self._skips = [self._skip_weights(stage) for stage in self._stages]
        self.gradients = [self._zero_gradient(stage) for stage in self._stages if gradients]

    def passes(self, source: Array, cotangent: Array, target: Array, keep: float, gain: float) -> list[Pass]:
        """Set `target = keep * target + gain * Ωᵀ cotangent`, and gather `gain * d<cotangent, Ω source>`."""
        layout, spares, steps, inputs = self._layout, self._spares, [], [source]
        if self.gradients:
            for number, stage in enumerate(self._stages[:-1]):
                inputs.append(spares["value", number])
                steps += stage_passes(stage, layout, inputs[-2], inputs[-1], inputs[-1], spares, source, False)
        for number in reversed(range(len(self._stages))):
            if self.gradients:
                *preparations, last = self._gradient_passes(number, inputs[number], cotangent, source)
                steps += [*preparations, last.scaled(1, gain)]
            if (skip := self._skips[number]) is not None:
                steps.append(bind(kernels.scale, layout.dtype, cotangent, target, target, skip).scaled(keep, gain))
                keep = 1
            result = spares["stage", number % 2] if number else target
            steps += self._transposes[number].passes(layout, cotangent, result, result, spares)
            cotangent = result
        return [*steps[:-1], steps[-1].scaled(keep, gain)]

    def _skip_weights(self, stage: Graph) -> Array | None:
        if isinstance(stage, Stencil) and stage.stored.shape[1] > len(stage.offsets):
            return stage.stored_as(self._layout.dtype)[:, -1].copy()
        return None

    def _zero_gradient(self, stage: Stencil | SparseGraph) -> Array:
        if isinstance(stage, Stencil):
            return replace(self._layout, planes=stage.stored.shape[1]).zeros()
        return allocate((self._layout.batch, stage.values.shape[1]), self._layout.dtype)

    def _gradient_passes(self, number: int, source: Array, cotangent: Array, origin: Array) -> list[Pass]:
        layout, stage, gradient = self._layout, self._stages[number], self.gradients[number]
        if isinstance(stage, Stencil):
            starts, reach = offset_table(layout, stage.offsets)
            arguments = source, cotangent, origin, gradient, starts
            return [
                bind(kernels.stencil_gradient, layout.dtype, *arguments, reach=reach, cost=0.04 * len(stage.offsets))
            ]
        turned = self._spares["turned"]
        arguments = turned, cotangent, gradient, stage.pattern.bounds, stage.pattern.columns
        return [
            turn(layout, source, turned),
            bind(kernels.sparse_gradient, layout.dtype, *arguments, **stage.demands(layout)),
        ]
