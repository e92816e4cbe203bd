"""Fill vertices that have no information from those that have, in order of geodesic distance."""

from __future__ import annotations

import math
from typing import TYPE_CHECKING

import numpy as np

from quiverflow.checks import Array
from quiverflow.native.compile import kernel

if TYPE_CHECKING:
    from scipy import sparse


def grid_links(steps: tuple[float, ...], holes: Array, inside: Array, guide: Array | None) -> sparse.csr_array:
    """The lengths of the links from each hole to its neighbours along the axes. An edge in the guide adds to them."""
    from scipy import sparse

    places, parts = np.flatnonzero(holes), []
    for axis, (step, along) in enumerate(zip(steps, np.unravel_index(places, holes.shape), strict=True)):
        for sign, edge in (-1, 0), (1, holes.shape[axis] - 1):
            tails = places[along != edge]
            heads = tails + sign * math.prod(holes.shape[axis + 1 :])
            kept = inside.reshape(-1)[heads]
            parts.append((tails[kept], heads[kept], np.full(kept.sum(), step)))
    tails, heads, lengths = map(np.concatenate, zip(*parts, strict=True))
    if guide is not None:
        flat = guide.reshape(holes.size, -1)
        lengths += 4 * np.maximum(((flat[tails] - flat[heads]) ** 2).sum(1) - 2, 0)
    return sparse.csr_array((lengths, (tails, heads)), shape=(holes.size, holes.size))


def fill(values: Array, holes: Array, links: sparse.csr_array) -> None:
    """Give each hole, in place, a mean of its nearer neighbours. `values` has a row for each vertex.

    `links` holds the lengths from holes to their neighbours. A hole that no path reaches stays as it is.
    """
    from scipy.sparse.csgraph import dijkstra

    shore = np.unique(links.indices[~holes[links.indices]])
    if len(shore):
        distances = dijkstra(links.T, indices=shore, min_only=True)
        reached = np.flatnonzero(holes & np.isfinite(distances))
        order = reached[np.argsort(distances[reached])]
        _march(values, order, distances, links.indptr.astype(np.int64), links.indices.astype(np.int64), links.data)


@kernel
def _march(values: Array, order: Array, distances: Array, starts: Array, heads: Array, lengths: Array) -> None:
    for vertex in order:
        total = 0.0
        values[vertex] = 0
        for link in range(starts[vertex], starts[vertex + 1]):
            # One along a shortest path, and falling continuously, so that ties are shared evenly.
            slope = min((distances[vertex] - distances[heads[link]]) / lengths[link], 1.0)
            if slope > 0:
                total += slope**4
                for c in range(values.shape[1]):
                    values[vertex, c] += slope**4 * values[heads[link], c]
        for c in range(values.shape[1]):
            values[vertex, c] /= max(total, 1e-30)
