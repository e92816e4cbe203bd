"""The automatic procedure's input on a graph: the vertices that take part, their edges, and the values in units."""

import math
from typing import Any

import numpy as np

from quiverflow.checks import Array
from quiverflow.graphs.base import Graph

from .evidence import FILLED_TRUST, LOWEST, REFERENCE_TEMPERATURE, centred, datum, filled
from .networks import Edges
from .settings import Sample, Settings
from .survey import field_scales, score_scales

_CACHED = 30_000  # vertices, up to which their order makes no difference to the speed


def members(sample: Sample, graph: Graph) -> Array:
    """The numbers of the vertices inside the mask."""
    return np.arange(graph.size) if sample.mask is None else np.flatnonzero(sample.mask)


def ordered_members(sample: Sample, graph: Graph) -> Array:
    """The same, with neighbours close together, so that many hops on a large graph stay in the cache."""
    if graph.size <= _CACHED:
        return members(sample, graph)
    from scipy.sparse.csgraph import reverse_cuthill_mckee

    order = reverse_cuthill_mckee(graph.to_scipy(), symmetric_mode=True)
    return order if sample.mask is None else order[sample.mask.ravel()[order]]


def _edges(sample: Sample, graph: Graph, kept: Array) -> Edges:
    """The positive weights within `kept`, with loops, weakened where the guide changes, in rows of sum 1."""
    from scipy import sparse

    matrix = graph.to_scipy().maximum(0)
    matrix = matrix if np.array_equal(kept, np.arange(graph.size)) else matrix[kept][:, kept]
    strongest = matrix.max(axis=1).toarray().ravel()
    loops = np.where(strongest > 0, strongest * (matrix.diagonal() == 0), 1)
    edges = Edges((matrix + sparse.diags_array(loops, dtype=float)).tocsr().sorted_indices())
    if sample.guide is not None:
        guide = sample.guide.reshape(graph.size, -1)[kept].T.astype(np.float64, order="C")
        distances = edges.distances(guide / max(abs(guide).max(), 1e-300))
        edges.weights = edges.weights / (1 + distances / (1e-300 + 2 * distances.mean())) ** 2
    edges.weights = np.maximum(edges.weights / edges.at_tails(edges.row_sums(edges.weights)), 1e-12).astype(np.float32)
    return edges


def _values(sample: Sample, graph: Graph, kept: Array, labels: bool) -> Array:
    """The values at `kept`, as (channels, vertices)."""
    values = sample.values.reshape(graph.size, -1)[kept].T.copy()
    return centred(values, 0) if labels else values


def _in_units(values: Array, scale: float, labels: bool) -> Array:
    with np.errstate(over="ignore"):
        values = values / values.dtype.type(scale)
    return (np.maximum(values, LOWEST) if labels else values / (0.3 * np.linalg.norm(values, axis=0) + 0.7)).astype(
        np.float32
    )


def survey(sample: Sample, graph: Graph, labels: bool) -> dict[str, Any]:
    """The fields of `Settings` that describe the input."""
    sample = sample if len(members(sample, graph)) else Sample(np.zeros(sample.values.shape))
    kept = members(sample, graph)
    values, edges = _values(sample, graph, kept, labels), _edges(sample, graph, kept)
    known = np.asarray(values.any(0))
    scale, spread, sizes = (score_scales if labels else field_scales)([values[None]])
    values = _in_units(values, scale, labels)
    if labels:
        values = datum(values[None], known, np.float32(REFERENCE_TEMPERATURE), spread)[0]
    others = edges.heads != edges.at_tails(np.arange(len(known)))
    weights = edges.weights * others * edges.at_tails(known) * edges.at_heads(known)
    lengths = np.sqrt(edges.distances(values))
    weights = weights.astype(np.float64) / max(weights.sum(), 1e-30)
    noise = weights @ lengths + (0.1 if labels else 0.003)
    typical, degree = weights @ np.log(lengths / noise + 0.02), 1 / edges.row_sums(edges.weights**2).mean()
    statistics = (
        math.log(noise) + 0.5,
        typical + 0.5,
        math.log(degree) - 1.5,
        sizes.std() - 0.5,
        math.log(spread),
        1 - known.mean(),
    )
    return {
        "scale": scale,
        "spread": spread,
        "noise": float(noise),
        "statistics": (*statistics, math.log(min(len(known), 5000) / 700) / 2),
    }


def prepare(sample: Sample, graph: Graph, kept: Array, settings: Settings) -> tuple[Edges, Array, Array]:
    """The edges within `kept`, the values there with their holes filled, and the trust in each."""
    labels, edges = settings.kind == "labels", _edges(sample, graph, kept)
    values = _in_units(_values(sample, graph, kept, labels), settings.scale, labels)
    if (holes := ~np.asarray(values.any(0))).any():
        strongest = edges.at_tails(np.maximum.reduceat(edges.weights, edges.starts))
        lengths = (1 - np.log(edges.weights / strongest, dtype=np.float64)) * edges.at_tails(holes)
        links = edges.graph.pattern.matrix(lengths, len(holes))
        links.eliminate_zeros()
        values = filled(values.T.copy(), holes, links, labels).T.copy()
    return edges, values, np.where(holes, np.float32(FILLED_TRUST), np.float32(1))
