"""What every graph offers to users, and to the engine."""

from __future__ import annotations

import itertools
import math
from abc import ABC, abstractmethod
from collections import defaultdict
from collections.abc import Hashable, Sequence
from functools import cached_property
from typing import TYPE_CHECKING, Any, Self
from weakref import WeakValueDictionary

import numpy as np
from numpy.typing import ArrayLike

from quiverflow.checks import Array, as_count, as_floats, check_finite, check_shape, first_place
from quiverflow.native.layout import Layout
from quiverflow.native.passes import Pass
from quiverflow.native.sweep import sweep

if TYPE_CHECKING:
    from scipy.sparse import csr_array

Spares = defaultdict[Hashable, Array]
"""Stored arrays for intermediate values, made when first named: `defaultdict(layout.zeros)`."""

LIVE_GRAPHS: WeakValueDictionary[int, Graph] = WeakValueDictionary()
"""Every graph by its `serial`, which is how one is passed to a PyTorch operator."""

_serials = itertools.count()


class Graph(ABC):
    """A weighted graph, whose vertices are arranged in an array of `shape` and numbered in C order.

    Make one with `grid_graph`, `knn_graph` or one of the `from_` methods.

    Attributes:
        shape: The arrangement of the vertices. Values on the graph have these leading axes.
        mask: Which vertices take part, or None if all do. The others have no edges.
    """

    shape: tuple[int, ...]
    mask: Array | None = None
    on_grid: bool = True
    serial: int

    def __new__(cls, *_: Any, **__: Any) -> Self:
        graph = super().__new__(cls)
        graph.serial = next(_serials)
        LIVE_GRAPHS[graph.serial] = graph
        return graph

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if name != "serial"}

    @staticmethod
    def from_scipy(matrix: Any, *, normalize: bool = True, shape: int | Sequence[int] | None = None) -> Graph:
        """A graph in which vertex i gives vertex k the weight `matrix[i, k]`.

        Args:
            matrix: A square matrix, sparse or dense.
            normalize: Keep a matrix whose rows already sum to 1. Otherwise a row with no self weight gets its
                largest weight there (1 if it is empty), and rows are scaled to sum to 1. With False, any real
                matrix is taken as given.
            shape: The arrangement of the vertices, if not a flat list.
        """
        return _builders().from_scipy(matrix, normalize, shape)

    @staticmethod
    def from_edges(
        edges: ArrayLike,
        weights: ArrayLike | None = None,
        *,
        n_vertices: int | None = None,
        directed: bool = False,
        normalize: bool = True,
    ) -> Graph:
        """A graph from pairs of vertex numbers.

        Args:
            edges: Pairs, with shape `(E, 2)`. An edge that is listed again counts once, at its largest weight.
            weights: One for each edge. The default is 1.
            n_vertices: The number of vertices, if the last ones have no edge.
            directed: If true, the pair `(i, k)` lets i listen to k, but not k to i.
            normalize: As in `from_scipy`.
        """
        return _builders().from_edges(edges, weights, n_vertices, directed, normalize)

    @staticmethod
    def from_networkx(graph: Any, *, weight: str | None = "weight", normalize: bool = True) -> Graph:
        """A graph from NetworkX, with vertices in the order of `graph.nodes` and weights from the named attribute."""
        return _builders().from_networkx(graph, weight, normalize)

    @staticmethod
    def from_mesh(faces: ArrayLike, *, n_vertices: int | None = None, normalize: bool = True) -> Graph:
        """The vertices of a mesh, joined along the sides of its polygons. `faces` has a row of corners for each."""
        return _builders().from_mesh(faces, n_vertices, normalize)

    @property
    def size(self) -> int:
        """The number of vertices."""
        return math.prod(self.shape)

    @abstractmethod
    def to_scipy(self) -> csr_array:
        """A new sparse matrix of the weights, with sorted indices."""

    @cached_property
    def edges(self) -> Array:
        """The sorted pairs `(i, k)`, with shape `(E, 2)`, in which vertex i listens to k. Self loops are included."""
        edges = np.stack(self.to_scipy().tocoo().coords, axis=1, dtype=np.int64)
        edges.flags.writeable = False
        return edges

    @property
    def weights(self) -> Array:
        """The weights, in the order of `edges`."""
        return self.to_scipy().data

    def with_weights(self, weights: ArrayLike) -> Graph:
        """A graph with the same `edges` and these weights, taken as given."""
        from quiverflow.graphs.weighting import reweighted

        values = as_floats(weights, "weights")
        if values.ndim != 1:
            raise ValueError(f"weights has shape {values.shape}. Pass one for each row of graph.edges.")
        return reweighted(self, values)

    def average(self, values: ArrayLike) -> Array:
        """Apply Ω to real or complex values of shape `(*shape, ...)` (Schwarz et al. 2023, eq. 107)."""
        array = as_floats(values, "values", allow_complex=True)
        check_shape(array.shape[: len(self.shape)], self.shape, "values, on its leading axes,")
        check_visible(values, "values", self.mask)
        check_finite(array, "values", self.mask)
        flat = array.reshape(*self.shape, -1)
        flat = np.ascontiguousarray(flat).view(flat.real.dtype) if flat.dtype.kind == "c" else flat
        layout = self.layout(flat.shape[-1], flat.dtype)
        source, target = layout.pack(flat, mask=self.mask), layout.zeros()
        sweep(layout, self.passes(layout, source, target, target, defaultdict(layout.zeros), disposable=True))
        return layout.unpack(target).view(array.dtype).reshape(array.shape)

    def line_graph(self) -> Graph:
        """The graph with a vertex for each pair in `pairs`, and uniform weights between pairs that share an end."""
        return _builders().line_graph(self)

    @property
    def pairs(self) -> Array:
        """The sorted pairs `(i, k)`, with i < k, that an edge joins in either direction."""
        return np.stack(
            np.divmod(np.unique(np.sort(self.edges[np.not_equal(*self.edges.T)]) @ [self.size, 1]), self.size), 1
        )

    def metropolis(self) -> Graph:
        """The same neighbourhoods, with symmetric weights whose rows sum to 1, as the potential (eq. 115) needs."""
        return _builders().metropolis(self)

    def __repr__(self) -> str:
        return f"<{type(self).__name__} of shape {self.shape}>"

    # What follows is for the engine.

    def layout(self, planes: int, dtype: Any, batch: int = 1) -> Layout:
        """How `planes` numbers at each vertex are stored."""
        return Layout(self.shape, planes, np.dtype(dtype), batch, self.on_grid)

    @property
    @abstractmethod
    def norm(self) -> float:
        """A bound on the sums of absolute weights in a row, which is how fast a flow can move."""

    @abstractmethod
    def passes(
        self, layout: Layout, source: Array, base: Array, target: Array, spares: Spares, *, disposable: bool = False
    ) -> list[Pass]:
        """Passes that set `target = keep * base + gain * Ω source`, with the coefficients of the last one.

        They may overwrite a `disposable` source.
        """


def as_shape(shape: int | Sequence[int]) -> tuple[int, ...]:
    """Check the arrangement of a graph's vertices."""
    return tuple(as_count(length, "Each length in shape") for length in np.atleast_1d(shape).tolist())


def check_visible(values: Any, name: str, mask: Array | None = None) -> None:
    """Refuse a `MaskedArray` that hides an entry inside `mask`, where what lies under it would count."""
    if isinstance(values, np.ma.MaskedArray):
        hidden = np.ma.getmaskarray(values)
        hidden = hidden if mask is None else hidden.reshape(*mask.shape, -1).any(-1) & mask
        if hidden.any():
            raise ValueError(
                f"{name} is masked at {first_place(hidden)}, which is in the graph. Fill it in or leave it out, "
                "as grid_graph does with mask=."
            )


def _builders() -> Any:
    # They need SciPy, which is slow to import, and they make subclasses of Graph.
    from quiverflow.graphs import builders

    return builders
