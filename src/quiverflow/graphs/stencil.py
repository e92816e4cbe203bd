"""A grid with a weight for each vertex and each of a few offsets."""

from __future__ import annotations

from dataclasses import dataclass, field
from functools import cached_property, lru_cache
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import ArrayLike

from quiverflow.checks import Array, as_array, as_floats, check_finite
from quiverflow.graphs import kernels
from quiverflow.graphs.base import Graph, Spares
from quiverflow.native.devices import beside
from quiverflow.native.layout import Layout
from quiverflow.native.memory import MARGIN, allocate
from quiverflow.native.passes import Pass, bind

if TYPE_CHECKING:
    from scipy.sparse import csr_array

Offsets = tuple[tuple[int, ...], ...]


@dataclass(eq=False, repr=False)
class Stencil(Graph):
    """A grid on which vertex x listens to `x + offset`, for each of `offsets`. Make one with `from_weights`.

    Attributes:
        stored: The weights as the engine stores them, a plane for each offset, and zero wherever an offset leaves
            the grid. There may be one plane more, for the vertex's own value at the start of a `Cascade`.
    """

    shape: tuple[int, ...]
    offsets: Offsets
    stored: Array
    mask: Array | None = None
    _converted: dict[Any, Array] = field(default_factory=dict, init=False)

    @staticmethod
    def from_weights(offsets: ArrayLike, weights: ArrayLike, *, mask: Array | None = None) -> Stencil:
        """A stencil with the weights as given, less those of offsets that leave the grid or the mask.

        Args:
            offsets: Whole numbers, with shape `(K, dimensions)`, for 1 to 3 dimensions. None may exceed 256.
            weights: An array of shape `(*shape, K)`. In a `Cascade`, a further entry on the last axis weighs the
                vertex's value before the first stage.
            mask: Which vertices take part.
        """
        steps, values = as_offsets(offsets), as_floats(weights, "weights")
        dimensions = len(steps[0])
        if values.ndim != dimensions + 1 or values.shape[-1] - len(steps) not in (0, 1):
            raise ValueError(
                f"weights has shape {values.shape}. Pass the {dimensions} axes of the grid, "
                f"and then one weight for each of the {len(steps)} offsets."
            )
        check_finite(values, "weights", mask)
        shape = values.shape[:-1]
        layout = Layout(shape, values.shape[-1], values.dtype)
        stored = layout.pack(values, mask=mask)
        drop_missing(layout, stored, steps, mask)
        return Stencil(shape, steps, stored, mask)

    @cached_property
    def norm(self) -> float:
        rows = np.array_split(self.stored, min(len(self.stored), 1 + self.stored.size // (1 << 20)))
        return float(max(abs(chunk).sum(1).max() for chunk in rows))

    def to_scipy(self) -> csr_array:
        matrix = self.neighbour_matrix()
        return matrix if self.stored.shape[1] == len(self.offsets) else (matrix + self.skip_matrix()).tocsr()

    def neighbour_matrix(self) -> csr_array:
        """The weights of the offsets alone."""
        return stencil_matrix(self.offsets, self._unpacked(), self.mask, (False,) * len(self.shape))

    def skip_matrix(self) -> csr_array:
        """The diagonal matrix of weights for a cascade's input."""
        from scipy import sparse

        return sparse.diags_array(self._unpacked()[..., len(self.offsets) :].sum(-1).ravel(), format="csr")

    def _unpacked(self) -> Array:
        return self.layout(self.stored.shape[1], self.stored.dtype).unpack(self.stored)[0]

    def stored_as(self, dtype: np.dtype) -> Array:
        """The stored weights in a given precision."""
        if dtype != self.stored.dtype and dtype not in self._converted:
            converted = allocate(self.stored.shape, dtype, self.stored)
            converted[...] = self.stored
            self._converted[dtype] = converted
        return self._converted.get(dtype, self.stored)

    def transpose(self, *, keep_skip: bool = False) -> Stencil:
        """The graph of Ωᵀ, without the weights for a cascade's input unless they are to be kept."""
        layout = self.layout(self.stored.shape[1] if keep_skip else len(self.offsets), self.stored.dtype)
        stored = allocate((len(self.stored), layout.planes, layout.width), layout.dtype, self.stored)
        stored[:, len(self.offsets) :] = self.stored[:, len(self.offsets) : layout.planes]
        steps = _in_storage_order(layout, self.offsets).tolist()
        for new, old, offset in zip(planes_of(layout, stored), planes_of(layout, self.stored), steps, strict=False):
            here, there = overlap(offset, layout.extent)
            new[:, *there] = old[:, *here]
        return Stencil(self.shape, tuple(tuple(-step for step in offset) for offset in self.offsets), stored, self.mask)

    def passes(
        self,
        layout: Layout,
        source: Array,
        base: Array,
        target: Array,
        spares: Spares,
        *,
        disposable: bool = False,
        origin: Array | None = None,
        gathering: kernels.Gathering | None = None,
    ) -> list[Pass]:
        starts, reach = offset_table(layout, self.offsets)
        arguments = source, base, target, source if origin is None else origin, self.stored_as(layout.dtype), starts
        return [
            bind(kernels.stencil, layout.dtype, *arguments, gathering, reach=reach, cost=0.03 * (len(self.offsets) + 2))
        ]


def as_offsets(offsets: ArrayLike) -> Offsets:
    """Check a stencil's offsets."""
    steps = as_array(offsets, "offsets")
    if steps.dtype.kind not in "iu" or steps.ndim != 2 or steps.shape[1] > 3 or abs(steps).max() > MARGIN:
        raise ValueError(f"offsets must be integers from -{MARGIN} to {MARGIN}, in a row of 1 to 3 for each neighbour.")
    return tuple(map(tuple, steps.tolist()))


@lru_cache(256)
def offset_table(layout: Layout, offsets: Offsets) -> tuple[Array, int]:
    """How many stored elements away each offset is, for each row, and the reach of a pass that reads them.

    An offset that leaves the grid across rows points at the row itself, where its weight of zero silences it.
    """
    depth, height, _ = layout.extent
    dz, dy, dx = _in_storage_order(layout, offsets).T
    z, y = (place[:, None] for place in np.divmod(np.arange(depth * height), height))
    rows = np.where((z + dz >= 0) & (z + dz < depth) & (y + dy >= 0) & (y + dy < height), dz * height + dy, 0)
    return rows * layout.planes * layout.width + dx, layout.reach(int(abs(rows).max()))


def _in_storage_order(layout: Layout, offsets: Offsets) -> Array:
    steps = np.zeros((len(offsets), 3), np.int64)
    steps[:, 3 - len(layout.axes) :] = np.array(offsets)[:, layout.axes]
    return steps


def overlap(offset: Any, shape: tuple[int, ...]) -> tuple[tuple[slice, ...], tuple[slice, ...]]:
    """The vertices that have a neighbour at `offset`, and those neighbours."""

    def kept(step: int, length: int) -> slice:
        return slice(max(0, -step), max(0, length - max(0, step)))

    return tuple(map(kept, offset, shape)), tuple(map(kept, [-step for step in offset], shape))


def planes_of(layout: Layout, stored: Array) -> Array:
    """A view of a stored array with shape `(planes, batch, depth, height, length)`."""
    depth, height, length = layout.extent
    return stored.reshape(-1, depth, height, *stored.shape[1:])[..., :length].transpose(3, 0, 1, 2, 4)


def drop_missing(layout: Layout, stored: Array, offsets: Offsets, mask: Array | None) -> None:
    """Zero the stored weights of neighbours that lie outside the grid or the mask."""
    inside = None if mask is None else beside(stored, mask.transpose(layout.axes).reshape(layout.extent))
    for plane, offset in zip(planes_of(layout, stored), _in_storage_order(layout, offsets).tolist(), strict=False):
        for axis, step in enumerate(offset, 1):
            plane.swapaxes(0, axis)[slice(-step, None) if step > 0 else slice(-step)] = 0
        if inside is not None:
            here, there = overlap(offset, layout.extent)
            plane[:, *here] *= inside[there]


def neighbour_numbers(shape: tuple[int, ...], offsets: Offsets, mask: Array | None, periodic: Any) -> Array:
    """For each vertex and offset, with shape `(size, K)`, the number of that neighbour, or -1 if there is none."""
    numbers = np.arange(np.prod(shape), dtype=np.int32).reshape(shape)
    numbers = numbers if mask is None else np.where(mask, numbers, -1)
    found = np.full((len(offsets), *shape), -1, np.int32)
    for plane, offset in zip(found, offsets, strict=True):
        here, _ = overlap([0 if wraps else step for step, wraps in zip(offset, periodic, strict=True)], shape)
        plane[here] = np.roll(numbers, np.negative(offset), range(len(shape)))[here]
    return np.where(numbers >= 0, found, -1).reshape(len(offsets), -1).T


def stencil_matrix(offsets: Offsets, weights: Array, mask: Array | None, periodic: Any) -> csr_array:
    """The sparse matrix of weights of shape `(*shape, K)`."""
    from scipy import sparse

    columns = neighbour_numbers(weights.shape[:-1], offsets, mask, periodic)
    present = columns >= 0
    values = weights[..., : len(offsets)].reshape(columns.shape)[present]
    matrix = sparse.csr_array((values, columns[present], np.r_[0, present.sum(1).cumsum()]), shape=(len(columns),) * 2)
    matrix.sum_duplicates()
    return matrix
