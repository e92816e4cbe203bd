"""New weights on a graph's edges, and gradients in the order that those weights came in.

Weights are `(E,)` or `(batch, E)`, in the order of `graph.edges`. On a grid they may also be planes,
`(batch, K, *shape)`, one for each of `graph.offsets`, in which the entries of missing neighbours are ignored.
"""

from typing import Any
from weakref import WeakKeyDictionary

import numpy as np

from quiverflow.checks import Array, check_finite
from quiverflow.graphs.base import Graph
from quiverflow.graphs.box import UniformGrid
from quiverflow.graphs.sparse import Pattern, SparseGraph
from quiverflow.graphs.stencil import Stencil, drop_missing, neighbour_numbers, planes_of
from quiverflow.native.devices import beside, contiguous

_places: WeakKeyDictionary[Graph, Array | Pattern] = WeakKeyDictionary()


def reweighted(graph: Graph, weights: Array) -> Stencil | SparseGraph:
    """`graph` with these weights, for one member of a batch or for each."""
    check_finite(weights, "weights", limit=1e15)
    if weights.ndim > 2:
        return _from_planes(graph, weights)
    places, weights = _edge_places(graph), weights if weights.ndim == 2 else weights.reshape(1, -1)
    count = len(places.columns if isinstance(places, Pattern) else places)
    if weights.shape[1] != count:
        raise ValueError(f"weights has {weights.shape[1]} entries for {count} edges. Follow the order of graph.edges.")
    if isinstance(places, Pattern):
        return SparseGraph(graph.shape, places, weights.copy(order="C"), graph.mask)
    offsets = _offsets(graph)
    stored = graph.layout(len(offsets), weights.dtype, len(weights)).zeros(weights)
    places = beside(weights, places)
    for member, values in zip(stored.reshape(len(weights), -1), weights, strict=True):
        member[places] = values
    return Stencil(graph.shape, offsets, stored, graph.mask)


def as_given(graph: Graph, gradient: Array, shape: tuple[int, ...]) -> Array:
    """The gradient by the stored weights of `reweighted(graph, weights)`, as one by `weights`, which had `shape`."""
    if gradient.ndim == 3:
        layout = graph.layout(gradient.shape[1], gradient.dtype)
        if len(shape) > 2:
            drop_missing(layout, gradient, _offsets(graph), graph.mask)
            stored_order = planes_of(layout, gradient).reshape(shape[1], -1, *(graph.shape[a] for a in layout.axes))
            gradient = stored_order.transpose(1, 0, *(2 + np.argsort(layout.axes)).tolist())
        else:
            places: Any = _edge_places(graph)
            gradient = gradient.reshape(len(gradient) // layout.rows, -1).take(beside(gradient, places), axis=1)
    shared = len(gradient) > 1 and (len(shape) == 1 or shape[0] == 1)
    return contiguous(gradient.sum(0) if shared else gradient).reshape(shape)


def _offsets(graph: Graph) -> tuple[tuple[int, ...], ...]:
    """The offsets of a grid that does not wrap around, and otherwise none."""
    plain = isinstance(graph, Stencil) or (isinstance(graph, UniformGrid) and not any(graph.periodic))
    return graph.offsets if plain else ()  # type: ignore[attr-defined]


def _from_planes(graph: Graph, weights: Array) -> Stencil:
    offsets = _offsets(graph)
    if not offsets or weights.shape[2:] != graph.shape or weights.shape[1] - len(offsets) not in (0, 1):
        planes = f", or planes of shape (batch, {len(offsets)}, *{graph.shape})" if offsets else ""
        raise ValueError(f"weights has shape {weights.shape}. Pass (E,) or (batch, E), as in graph.edges{planes}.")
    layout = graph.layout(weights.shape[1], weights.dtype, len(weights))
    stored = layout.pack(np.moveaxis(weights, 1, -1), mask=graph.mask)
    drop_missing(layout, stored, offsets, graph.mask)
    return Stencil(graph.shape, offsets, stored, graph.mask)


def _edge_places(graph: Graph) -> Array | Pattern:
    """Where a stencil stores each edge's weight or, if no stencil has just these edges, their pattern."""
    if isinstance(graph, SparseGraph):
        return graph.pattern
    if graph not in _places:
        offsets = _offsets(graph)
        skips = isinstance(graph, Stencil) and graph.stored.shape[1] > len(offsets)
        if not offsets or skips or list(offsets) != sorted(set(offsets)):
            _places[graph] = Pattern.of(graph.to_scipy())
        else:
            layout = graph.layout(len(offsets), float)
            numbers = np.arange(layout.rows * layout.planes * layout.width).reshape(layout.rows, layout.planes, -1)
            planes = planes_of(layout, numbers).reshape(layout.planes, *np.take(graph.shape, layout.axes))
            by_vertex = planes.transpose(*(1 + np.argsort(layout.axes)), 0).reshape(graph.size, -1)
            present = neighbour_numbers(graph.shape, offsets, graph.mask, (False,) * len(graph.shape)) >= 0
            _places[graph] = by_vertex[present]
    return _places[graph]
