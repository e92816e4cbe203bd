"""The reverse of an average: Ωᵀ, and the gradient by the weights."""

from dataclasses import replace
from typing import Any, cast

from quiverflow.checks import Array
from quiverflow.graphs import kernels
from quiverflow.graphs.base import Graph, Spares
from quiverflow.graphs.cascade import Cascade, stage_passes
from quiverflow.graphs.sparse import SparseGraph, turn
from quiverflow.graphs.stencil import Stencil
from quiverflow.native.layout import Layout
from quiverflow.native.memory import allocate
from quiverflow.native.passes import Pass, bind


class Pullback:
    """Makes the passes that carry a cotangent back through `graph` and, if `gathers`, gather the weights' gradients."""

    def __init__(self, graph: Graph, layout: Layout, spares: Spares, *, gradients: bool) -> None:
        self._layout, self._spares, self.gathers = layout, spares, gradients
        self._stages = cast(tuple[Any, ...], graph.stages if isinstance(graph, Cascade) else (graph,))
        self._transposes = [stage.transpose() for stage in self._stages]
        self._skips = [self._skip_weights(stage) for stage in self._stages]
        self._sums = [self._zero_gradient(stage) for stage in self._stages if gradients]

    @property
    def gradients(self) -> list[Array]:
        """What the passes have gathered for the stored weights of each stage, for each member of the batch."""
        gradients = []
        for transposed, sums in zip(self._transposes, self._sums, strict=False):
            # A stencil gathers while it applies its transpose, which has loaded the same neighbours.
            gradients.append(
                replace(transposed, stored=sums).transpose(keep_skip=True).stored if sums.ndim == 3 else sums
            )
        return gradients

    def passes(self, source: Array, cotangent: Array, target: Array, keep: float, gain: float) -> list[Pass]:
        """Set `target = keep * target + gain * Ωᵀ cotangent`, and gather `gain * d<cotangent, Ω source>`."""
        layout, spares, steps, inputs = self._layout, self._spares, [], [source]
        if self.gathers:
            for number, stage in enumerate(self._stages[:-1]):
                inputs.append(spares["value", number])
                steps += stage_passes(stage, layout, inputs[-2], inputs[-1], inputs[-1], spares, source, False)
        for number in reversed(range(len(self._stages))):
            stage, skip, options = self._stages[number], self._skips[number], {}
            if self.gathers and isinstance(stage, Stencil):
                options["gathering"] = kernels.Gathering(inputs[number], self._sums[number], layout.dtype.type(gain))
            elif self.gathers:
                arguments = spares["turned"], cotangent, self._sums[number], stage.pattern.bounds, stage.pattern.columns
                gather = bind(kernels.sparse_gradient, layout.dtype, *arguments, **stage.demands(layout))
                steps += [turn(layout, inputs[number], spares["turned"]), gather.scaled(1, gain)]
            if skip is not None:
                steps.append(bind(kernels.scale, layout.dtype, cotangent, target, target, skip).scaled(keep, gain))
                keep = 1
                if self.gathers:
                    gather = bind(kernels.scale_gradient, layout.dtype, source, cotangent, self._sums[number])
                    steps.append(gather.scaled(1, gain))
            result = spares["stage", number % 2] if number else target
            steps += self._transposes[number].passes(layout, cotangent, result, result, spares, **options)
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
