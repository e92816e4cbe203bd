"""Graphs from matrices, edge lists, NetworkX, meshes and other graphs. `Graph` documents them."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from scipy import sparse

from quiverflow.checks import Array, as_array, as_count, as_floats, check_finite, check_shape, first_place
from quiverflow.graphs.base import Graph, as_shape
from quiverflow.graphs.sparse import SparseGraph, check_edge_count


def from_scipy(matrix: Any, normalize: bool, shape: int | Sequence[int] | None = None) -> Graph:
    matrix = matrix if sparse.issparse(matrix) else as_floats(matrix, "matrix")
    if matrix.ndim != 2 or matrix.shape[0] != matrix.shape[1] or not matrix.shape[0]:
        raise ValueError(f"matrix has shape {matrix.shape}. Pass a square matrix, with a row for each vertex.")
    if matrix.dtype.kind == "c":
        raise TypeError(f"matrix must be real, not {matrix.dtype}. Pass its real part or its modulus.")
    size = matrix.shape[0]
    check_edge_count(size)
    lengths = (size,) if shape is None else as_shape(shape)
    if math.prod(lengths) != size:
        raise ValueError(f"shape {lengths} has {math.prod(lengths)} vertices, but matrix has {size} rows.")
    if hasattr(matrix, "check_format"):
        # SciPy lets indices out of range into a compressed matrix, and then crashes on them.
        matrix = matrix.copy()
        matrix.check_format(full_check=True)
    weights = sparse.csr_array(matrix, dtype=np.float64)
    weights.sum_duplicates()
    _refuse(weights, ~(abs(weights.data) < 1e15), "Weights must be finite, and under 1e15.")
    if normalize:
        _refuse(weights, weights.data < 0, "Negative weights cannot be normalised: pass normalize=False to keep them.")
        weights = _normalised(weights, 1e-5 if matrix.dtype == np.float32 else 1e-6)
    return SparseGraph.of(weights, lengths)


def _refuse(weights: sparse.csr_array, wrong: Array, advice: str) -> None:
    if wrong.any():
        (edge,) = first_place(wrong)
        row = np.searchsorted(weights.indptr, edge, side="right") - 1
        raise ValueError(f"The edge ({row}, {weights.indices[edge]}) has weight {weights.data[edge]:g}. {advice}")


def _normalised(weights: sparse.csr_array, tolerance: float) -> sparse.csr_array:
    if abs(weights.sum(1) - 1).max() <= tolerance:
        return weights
    largest = weights.max(1).toarray().ravel()
    weights = (weights + sparse.diags_array((weights.diagonal() == 0) * np.where(largest > 0, largest, 1))).tocsr()
    weights.sum_duplicates()
    weights.data /= weights.sum(1).repeat(np.diff(weights.indptr))
    return weights


def _vertex_numbers(values: ArrayLike, name: str, n_vertices: int | None) -> tuple[Array, int]:
    numbers = as_array(values, name)
    if numbers.dtype.kind in "bc":
        raise TypeError(f"{name} must hold vertex numbers, not {numbers.dtype}.")
    check_finite(numbers, name)
    size = int(numbers.max()) + 1 if n_vertices is None else as_count(n_vertices, "n_vertices")
    check_edge_count(size)
    if (wrong := (numbers < 0) | (numbers >= size) | (numbers != numbers.round())).any():
        place = first_place(wrong)
        raise ValueError(f"{name} has {numbers[place]} at {place}. Vertices are numbered from 0 to {size - 1}.")
    return numbers.astype(np.int64), size


def _unit_weight(normalize: bool) -> float:
    """With weights of 1, separate pairs would pass for rows that sum to 1, and swap their values."""
    return 1.0 + normalize


def from_edges(
    edges: ArrayLike, weights: ArrayLike | None, n_vertices: int | None, directed: bool, normalize: bool
) -> Graph:
    if n_vertices is not None and np.size(edges) == 0:
        check_edge_count(size := as_count(n_vertices, "n_vertices"))
        return from_scipy(sparse.coo_array((size, size)), normalize)
    pairs, size = _vertex_numbers(edges, "edges", n_vertices)
    if pairs.ndim != 2 or pairs.shape[1] != 2:
        raise ValueError(f"edges has shape {pairs.shape}. Pass one row of two vertices for each edge.")
    values = np.full(len(pairs), _unit_weight(normalize)) if weights is None else as_floats(weights, "weights")
    check_shape(values.shape, pairs.shape[:1], "weights")
    check_finite(values, "weights")
    if not directed:
        pairs, values = np.concatenate([pairs, pairs[:, ::-1]]), np.concatenate([values, values])
    keys = pairs @ [size, 1]
    order = np.argsort(keys)
    firsts = np.flatnonzero(np.diff(keys[order], prepend=-1))
    merged = np.maximum.reduceat(values[order], firsts)
    if normalize:
        # Merging must not hide a negative weight from the check.
        merged = np.where((least := np.minimum.reduceat(values[order], firsts)) < 0, least, merged)
    return from_scipy(sparse.coo_array((merged, tuple(pairs[order[firsts]].T)), shape=(size, size)), normalize)


def from_networkx(graph: Any, weight: str | None, normalize: bool) -> Graph:
    if not hasattr(graph, "is_directed"):
        raise TypeError(f"graph must come from NetworkX, but is a {type(graph).__name__}.")
    import networkx

    if not len(graph):
        raise ValueError("graph has no nodes. Pass at least one.")
    matrix = networkx.to_scipy_sparse_array(graph, weight=weight, dtype=float)
    weighted = weight is not None and any(weight in attributes for *_, attributes in graph.edges(data=True))
    return from_scipy(matrix if weighted else matrix * _unit_weight(normalize), normalize)


def from_mesh(faces: ArrayLike, n_vertices: int | None, normalize: bool) -> Graph:
    corners, size = _vertex_numbers(faces, "faces", n_vertices)
    if corners.ndim != 2 or corners.shape[1] < 3:
        raise ValueError(f"faces has shape {corners.shape}. Pass one row of three or more corners for each face.")
    sides = np.stack([corners.ravel(), np.roll(corners, 1, axis=1).ravel()], axis=1)
    return from_edges(sides[sides[:, 0] != sides[:, 1]], None, size, False, normalize)


def line_graph(graph: Graph) -> Graph:
    pairs = graph.pairs
    if not len(pairs):
        raise ValueError("The graph has no edge between two vertices, so its line graph is empty.")
    check_edge_count(int((np.bincount(pairs.ravel()) ** 2).sum()))
    ends = sparse.csr_array((np.ones(pairs.size), pairs.ravel(), np.arange(0, pairs.size + 1, 2)))
    return from_scipy((ends @ ends.T).sign(), True)


def metropolis(graph: Graph) -> Graph:
    pairs = graph.pairs
    degrees = np.bincount(pairs.ravel(), minlength=graph.size)
    upper = sparse.coo_array((1 / (1 + degrees[pairs].max(1)), tuple(pairs.T)), shape=(graph.size,) * 2)
    inside = 1 if graph.mask is None else graph.mask.ravel()
    weights = (upper + upper.T + sparse.diags_array(inside - upper.sum(0) - upper.sum(1))).tocsr()
    weights.sum_duplicates()
    return SparseGraph.of(weights, graph.shape, graph.mask)
