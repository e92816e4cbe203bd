"""Graphs on clouds of points."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from quiverflow.checks import as_count, as_floats, check_choice, check_finite
from quiverflow.graphs.base import Graph, check_visible
from quiverflow.graphs.sparse import check_edge_count
from quiverflow.native.threads import parallel_map

_QUERIES = 2048


def knn_graph(points: ArrayLike, k: int = 7, *, weights: str = "gaussian") -> Graph:
    """Join two points if either is among the other's `k` nearest, as found by a k-d tree.

    Args:
        points: An array of shape `(n, dimensions)`, in any unit.
        k: The number of neighbours. With fewer other points than that, all are neighbours.
        weights: "uniform", or "gaussian" for `exp(-4 d² / r r')`, where r and r' are the distances from the two ends
            to their k-th neighbours. That follows the density of the points.

    Returns:
        A graph whose rows sum to 1. A point weighs itself as much as its strongest neighbour.
    """
    from scipy import sparse
    from scipy.spatial import KDTree

    cloud = as_floats(points, "points")
    if cloud.ndim != 2:
        raise ValueError(f"points has shape {cloud.shape}. Pass one row of coordinates for each point.")
    check_visible(points, "points")
    check_finite(cloud, "points", limit=1e150)
    check_choice(weights, ("gaussian", "uniform"), "weights")
    size = len(cloud)
    k = min(as_count(k, "k"), size - 1)
    check_edge_count(size * (2 * k + 1))
    if k == 0:
        return Graph.from_scipy(np.ones((1, 1)))
    distances, neighbours = _search(KDTree(cloud, balanced_tree=False), k)
    strengths = np.ones((size, k))
    if weights == "gaussian":
        scales = distances[:, -1:] * distances[neighbours, -1]
        # Beside k coincident points there is no scale, so the other end's serves.
        scales = np.where(scales > 0, scales, np.maximum(distances[:, -1:] ** 2, np.finfo(float).tiny))
        strengths = np.exp(-np.minimum(4 * distances**2 / scales, 30))
    matrix = sparse.csr_array((strengths.ravel(), neighbours.ravel(), np.arange(size + 1) * k), shape=(size, size))
    matrix.sort_indices()
    # Doubled, so that a pair of points is not taken for rows that already sum to 1.
    return Graph.from_scipy(2 * matrix.maximum(matrix.T))


def _search(tree: Any, k: int) -> tuple[np.ndarray, np.ndarray]:
    """The distances to each point's k nearest others, and their numbers."""
    distances, neighbours = np.empty((tree.n, k)), np.empty((tree.n, k), np.int32)

    def query(start: int) -> None:
        # In the tree's own order, one search leaves in the cache what the next needs.
        own = tree.indices[start : start + _QUERIES]
        lengths, found = tree.query(tree.data[own], k + 1)
        others = found != own[:, None]
        others[others.all(1), -1] = False  # Among coincident points, one may not find itself.
        distances[own], neighbours[own] = lengths[others].reshape(-1, k), found[others].reshape(-1, k)

    parallel_map(query, range(0, tree.n, _QUERIES))
    return distances, neighbours
