"""Any graph, as compressed sparse rows."""

from __future__ import annotations

from dataclasses import dataclass, field
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np

from quiverflow.checks import Array, to_host
from quiverflow.graphs import kernels
from quiverflow.graphs.base import Graph, Spares
from quiverflow.native.devices import beside
from quiverflow.native.layout import Layout
from quiverflow.native.memory import job_lanes
from quiverflow.native.passes import Pass, bind

if TYPE_CHECKING:
    from scipy.sparse import csr_array

MOST_EDGES = 2**31 - 1


@dataclass(eq=False)
class Pattern:
    """Where a sparse graph's edges are. Graphs that differ only in their weights share one.

    Attributes:
        bounds: Where each row starts in `columns`, with empty rows for the padding.
        bandwidth: The largest difference between the numbers of an edge's ends.
        transposed: Once it has been needed, the transposed pattern and the number here of each of its edges.
    """

    bounds: Array
    columns: Array
    bandwidth: int
    transposed: tuple[Pattern, Array] | None = None

    @staticmethod
    def of(matrix: csr_array) -> Pattern:
        """The pattern of a matrix with sorted indices."""
        layout = Layout(matrix.shape[:1], 1, np.dtype(float), grid=False)
        bounds = np.full(layout.rows * layout.width + 1, matrix.nnz, np.int32)
        bounds[: len(matrix.indptr)] = matrix.indptr
        filled = np.flatnonzero(np.diff(bounds))
        ends = matrix.indices[bounds[filled]], matrix.indices[bounds[filled + 1] - 1]
        return Pattern(bounds, matrix.indices.astype(np.int32), int(abs(np.array(ends) - filled).max(initial=0)))

    def matrix(self, values: Array, size: int) -> csr_array:
        """A new matrix with this pattern."""
        from scipy import sparse

        return sparse.csr_array((values, self.columns, self.bounds[: size + 1]), shape=(size, size), copy=True)


@dataclass(eq=False, repr=False)
class SparseGraph(Graph):
    """A graph with `values`, of shape `(1, E)` or one row for each member of a batch, on the edges of `pattern`."""

    shape: tuple[int, ...]
    pattern: Pattern
    values: Array
    mask: Array | None = None
    on_grid = False
    _converted: dict[Any, Array] = field(default_factory=dict, init=False)

    @staticmethod
    def of(matrix: csr_array, shape: tuple[int, ...], mask: Array | None = None) -> SparseGraph:
        """Take over a valid matrix in canonical form."""
        check_edge_count(matrix.nnz)
        return SparseGraph(shape, Pattern.of(matrix), matrix.data[None], mask)

    @cached_property
    def norm(self) -> float:
        starts = np.unique(self.pattern.bounds)[:-1]
        return float(np.add.reduceat(abs(to_host(self.values)), starts, axis=1).max()) if len(starts) else 0.0

    def to_scipy(self) -> csr_array:
        return self.pattern.matrix(self.values[0], self.size)

    def transpose(self) -> SparseGraph:
        """The graph of Ωᵀ."""
        if self.pattern.transposed is None:
            numbered = self.pattern.matrix(np.arange(len(self.pattern.columns)), self.size).T.tocsr()
            self.pattern.transposed = Pattern.of(numbered), numbered.data
        pattern, order = self.pattern.transposed
        return SparseGraph(self.shape, pattern, self.values.take(beside(self.values, order), axis=1), self.mask)

    def passes(
        self, layout: Layout, source: Array, base: Array, target: Array, spares: Spares, *, disposable: bool = False
    ) -> list[Pass]:
        if layout.dtype not in self._converted:
            self._converted[layout.dtype] = self.values.astype(layout.dtype, copy=False)
        turned = source if disposable and layout.job_width == layout.width else spares["turned"]
        arguments = turned, base, target, self.pattern.bounds, self.pattern.columns, self._converted[layout.dtype]
        return [turn(layout, source, turned), bind(kernels.sparse, layout.dtype, *arguments, **self.demands(layout))]

    def demands(self, layout: Layout) -> dict[str, Any]:
        """The reach, cost and scratch of a pass over the edges."""
        cost = 0.3 + self.values.shape[1] / self.size * (0.1 + 1 / layout.planes)
        return {
            "reach": self.pattern.bandwidth // layout.width + 1,
            "cost": cost,
            "scratch": 2 * job_lanes(layout.dtype) * (layout.planes + 32),
        }


def turn(layout: Layout, source: Array, target: Array) -> Pass:
    """The pass that puts vertices first."""
    return bind(
        kernels.vertices_first,
        layout.dtype,
        source,
        target,
        scratch=(layout.planes + 16) * (layout.job_width + 2 * job_lanes(layout.dtype)),
    )


def check_edge_count(count: int) -> None:
    """Refuse a graph too large for 32-bit indices, before it is built."""
    if count > MOST_EDGES:
        raise ValueError(f"The graph would have {count:,} edges or vertices, past the limit of {MOST_EDGES:,}.")
