"""Several graphs applied one after another, which reaches far at the cost of a few short stencils."""

from __future__ import annotations

from collections.abc import Iterable
from functools import cached_property, reduce
from typing import TYPE_CHECKING

from quiverflow.checks import Array
from quiverflow.graphs.base import Graph, Spares
from quiverflow.graphs.stencil import Stencil
from quiverflow.native.layout import Layout
from quiverflow.native.passes import Pass

if TYPE_CHECKING:
    from scipy.sparse import csr_array


class Cascade(Graph):
    """The product of `stages`, with the first applied first. They are all grids, or all other graphs, of one shape.

    A `Stencil` among them may also mix in the values from before the first stage.
    """

    def __init__(self, stages: Iterable[Graph]) -> None:
        self.stages = tuple(stages)
        if len({(stage.shape, stage.on_grid) for stage in self.stages}) != 1:
            raise ValueError(f"A cascade needs stages of one shape, all on a grid or all not. Got {self.stages}.")
        if any(isinstance(stage, Cascade) for stage in self.stages):
            raise ValueError("A stage is itself a cascade. Pass its .stages in its place.")
        self.shape, self.on_grid = self.stages[0].shape, self.stages[0].on_grid
        masks = [stage.mask for stage in self.stages if stage.mask is not None]
        self.mask = reduce(lambda one, other: one | other, masks) if len(masks) == len(self.stages) else None

    @cached_property
    def norm(self) -> float:
        return reduce(lambda bound, stage: max(bound, 1.0) * stage.norm, self.stages, 1.0)

    def to_scipy(self) -> csr_array:
        matrix = self.stages[0].to_scipy()
        for stage in self.stages[1:]:
            if isinstance(stage, Stencil):
                matrix = stage.neighbour_matrix() @ matrix + stage.skip_matrix()
            else:
                matrix = stage.to_scipy() @ matrix
        return matrix.tocsr().sorted_indices()

    def passes(
        self, layout: Layout, source: Array, base: Array, target: Array, spares: Spares, *, disposable: bool = False
    ) -> list[Pass]:
        between = [spares["stage", number % 2] for number in range(len(self.stages) - 1)]
        steps = []
        for stage, given, made in zip(self.stages, [source, *between], [*between, target], strict=True):
            added = base if made is target else made
            steps += stage_passes(stage, layout, given, added, made, spares, source, given is not source)
        return steps


def stage_passes(
    stage: Graph,
    layout: Layout,
    source: Array,
    base: Array,
    target: Array,
    spares: Spares,
    origin: Array,
    disposable: bool,
) -> list[Pass]:
    """The passes of one stage, in a cascade whose input is `origin`."""
    if isinstance(stage, Stencil):
        return stage.passes(layout, source, base, target, spares, origin=origin)
    return stage.passes(layout, source, base, target, spares, disposable=disposable)
