"""A uniform grid: its weights are a product of one short filter for each axis, so it stores nothing per edge."""

from __future__ import annotations

import itertools
from dataclasses import dataclass, field, replace
from functools import reduce
from typing import TYPE_CHECKING, Any

import numpy as np

from quiverflow.checks import Array
from quiverflow.graphs import kernels
from quiverflow.graphs.base import Graph, Spares
from quiverflow.native.layout import Layout
from quiverflow.native.passes import Pass, bind

if TYPE_CHECKING:
    from scipy.sparse import csr_array


@dataclass(eq=False, repr=False)
class UniformGrid(Graph):
    """A grid whose rows are the product of symmetric `taps`, cut off at borders and masks, and scaled to sum to 1."""

    shape: tuple[int, ...]
    taps: tuple[Array, ...]
    periodic: tuple[bool, ...]
    mask: Array | None = None
    transposed: bool = False
    _tables: dict[Any, Any] = field(default_factory=dict)

    @property
    def norm(self) -> float:
        return 1.0

    @property
    def offsets(self) -> tuple[tuple[int, ...], ...]:
        """Where a vertex's neighbours lie, in C order."""
        return tuple(itertools.product(*(range(-(len(taps) // 2), len(taps) // 2 + 1) for taps in self.taps)))

    def to_scipy(self) -> csr_array:
        from scipy import sparse

        factors = []
        for axis, length in enumerate(self.shape):
            places, weights = self._neighbours(axis)
            own, which = np.nonzero(weights)
            factors.append(sparse.csr_array((weights[own, which], (own, places[own, which])), shape=(length, length)))
        matrix = reduce(lambda left, right: sparse.kron(left, right, "coo"), factors).tocsr()
        if self.mask is not None:
            inside = sparse.diags_array(self.mask.ravel().astype(float))
            matrix = inside @ matrix @ inside
            matrix.eliminate_zeros()
        matrix.data /= matrix.sum(1).repeat(np.diff(matrix.indptr))
        return (matrix.T.tocsr() if self.transposed else matrix).sorted_indices()

    def transpose(self) -> UniformGrid:
        """The graph of Ωᵀ."""
        return replace(self, transposed=not self.transposed)

    def passes(
        self, layout: Layout, source: Array, base: Array, target: Array, spares: Spares, *, disposable: bool = False
    ) -> list[Pass]:
        key = layout.dtype, self.transposed
        if key not in self._tables:
            self._tables[key] = self._make_tables(layout)
        before, box = self._tables[key]
        steps = []
        if before is not None:
            scaled = source if disposable else spares["scaled"]
            steps.append(bind(kernels.scale, layout.dtype, source, scaled, scaled, before, cost=0.1))
            source = scaled
        reach = layout.reach(int(abs(box.shifts).max())) + (layout.segments - 1) * box.periodic
        cost, scratch = 0.02 * (box.shifts.shape[1] + 2 * len(box.taps)), layout.job_width + 2 * len(box.taps) + 64
        return [
            *steps,
            bind(kernels.box, layout.dtype, source, base, target, box, reach=reach, cost=cost, scratch=scratch),
        ]

    def _neighbours(self, axis: int) -> tuple[Array, Array]:
        """For each place on an axis, its neighbours and their taps. A missing one is the place itself, at weight 0."""
        length, taps = self.shape[axis], self.taps[axis]
        own = np.arange(length)[:, None]
        places = own + np.arange(len(taps)) - len(taps) // 2
        present = self.periodic[axis] | ((places >= 0) & (places < length))
        return np.where(present, places % length, own), present * taps

    def _totals(self, inside: Array, axis: int, along: int) -> Array:
        """Filter `inside` along one of its axes, with the taps of an axis of the grid."""
        taps, moved = self.taps[axis], inside.swapaxes(0, along)
        radius, length = len(taps) // 2, len(moved)
        places = np.arange(-radius, length + radius)
        padded = moved[places % length]
        if not self.periodic[axis]:
            padded[:radius] = padded[radius + length :] = 0
        return sum((tap * padded[k : k + length] for k, tap in enumerate(taps)), np.zeros(())).swapaxes(0, along)

    def _make_tables(self, layout: Layout) -> tuple[Array | None, kernels.Box]:
        """The factors to apply first, if any, and then the filter."""
        *leading, last = layout.axes
        rows, weights = np.zeros((1, 1), int), np.ones((1, 1))
        for axis in leading:
            places, taps = self._neighbours(axis)
            rows = (rows[:, None, :, None] * len(places) + places[:, None]).reshape(len(rows) * len(places), -1)
            weights = (weights[:, None, :, None] * taps[:, None]).reshape(rows.shape)
        if self.mask is None:
            totals = weights.sum(1)
            weights = weights / (totals[rows] if self.transposed else totals[:, None])
            inside, scale = np.zeros((2, 1, layout.width), layout.dtype)
            inside[0, : self.shape[last]] = 1
            scale[0, : self.shape[last]] = 1 / self._totals(np.ones(self.shape[last]), last, 0)
        else:
            totals = reduce(lambda sums, axis: self._totals(sums, axis, axis), layout.axes, self.mask.astype(float))
            plane = replace(layout, planes=1, batch=1)
            inside = plane.pack(self.mask[..., None])[:, 0]
            scale = plane.pack((self.mask / np.where(self.mask, totals, 1))[..., None])[:, 0]
        shifts, padded = (np.zeros((len(rows), -(-rows.shape[1] // 3) * 3), kind) for kind in (np.int32, layout.dtype))
        shifts[:, : rows.shape[1]], padded[:, : rows.shape[1]] = rows - np.arange(len(rows))[:, None], weights
        before, after = (scale, inside) if self.transposed else (None if self.mask is None else inside, scale)
        outward = self.taps[last][len(self.taps[last]) // 2 :]
        taps = np.array(outward if len(outward) > 1 else [*outward, 0], layout.dtype)
        return before, kernels.Box(shifts, padded, taps, after, self.shape[last], self.periodic[last])
