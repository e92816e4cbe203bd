"""The predictor for any graph, where neighbours have no directions to tell them apart.

Each stage reweights the user's edges, averages over a number of hops, and lets a small network decide at each vertex
how much of that to take. Arrays are (channels, vertices): NumPy's here, and PyTorch's in training.
"""

from functools import cache
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
from array_api_compat import array_namespace

from quiverflow.checks import Array
from quiverflow.graphs.cascade import Cascade
from quiverflow.graphs.sparse import SparseGraph
from quiverflow.native.compile import kernel

from . import finish
from .evidence import datum
from .predictor import load_weights
from .settings import Settings

if TYPE_CHECKING:
    from scipy.sparse import csr_array

FEATURES, SHARED_UNITS, CHOICES, FLOW_STEPS = 16, 4, 7, 2


class NetworkParameters(NamedTuple):
    """A trained predictor. The first row of each matrix is its bias.

    Attributes:
        hops: How many times each stage averages.
        first: (stages, 1 + statistics + 2 * (FEATURES + units), units). It reads each input and its mean.
        second: (stages, 1 + units, CHOICES).
        gains: (stages, 1 + statistics, 2): the logarithms of the sharpness and of the unit of distance.
        scalars: (1 + statistics, 3), as on a grid.
        readout: (1 + units, 3), as on a grid.
    """

    hops: Any
    first: Any
    second: Any
    gains: Any
    scalars: Any
    readout: Any


class Edges:
    """The operations that the predictor needs of a graph in which every vertex has a loop."""

    def __init__(self, matrix: "csr_array") -> None:
        self.graph, self.starts = SparseGraph.of(matrix, matrix.shape[:1]), matrix.indptr[:-1]
        self.counts, self.heads = np.diff(matrix.indptr), matrix.indices.astype(np.intp)
        self.weights: Any = matrix.data

    def at_tails(self, values: Any) -> Any:
        """For each edge, the value at the vertex that listens."""
        return values.repeat(self.counts)

    def at_heads(self, values: Any) -> Any:
        """For each edge, the value at the vertex that is heard."""
        return values.take(self.heads)

    def row_sums(self, weights: Any) -> Any:
        """For each vertex, the sum over its edges."""
        return np.add.reduceat(weights, self.starts)

    def distances(self, values: Any) -> Any:
        """For each edge, the squared distance between the values at its ends."""
        distances = np.zeros(len(self.heads), values.dtype)
        _add_distances(np.ascontiguousarray(values.T), self.counts, self.heads, distances)
        return distances

    def cascade(self, weights: Array, hops: int) -> Cascade:
        """The graph with these weights, `hops` times over."""
        return Cascade([SparseGraph(self.graph.shape, self.graph.pattern, weights[None])] * hops)

    def average(self, weights: Any, values: Any, hops: int) -> Any:
        """Average `hops` times."""
        return np.ascontiguousarray(self.cascade(weights, hops).average(np.ascontiguousarray(values.T)).T)

    def flow(self, weights: Any, start: Any, labels: bool, step: Any) -> Any:
        """The point that the flow reaches."""
        graph = self.cascade(weights, 1)
        layout = graph.layout(len(start), np.float32)
        point = layout.pack(start.T)
        finish.flow(graph, point, labels, float(step), FLOW_STEPS)
        return layout.unpack(point)[0].T


@kernel
def _add_distances(values: Array, counts: Array, heads: Array, distances: Array) -> None:
    edge = 0
    for tail in range(len(values)):
        for _ in range(counts[tail]):
            total, head = distances[edge], np.uintp(heads[edge])
            for channel in range(values.shape[1]):
                total += (values[tail, channel] - values[head, channel]) ** 2
            distances[edge], edge = total, edge + 1


@cache
def shipped(kind: str) -> NetworkParameters:
    """The parameters that come with the package."""
    return NetworkParameters(**load_weights(f"{kind}_graph"))


def _sharpened(values: Any, sharpness: Any, labels: bool) -> Any:
    scaled = values * sharpness
    return finish.softmax(scaled, 0) if labels else scaled / (1 + (scaled * scaled).sum(0)) ** 0.5


def predict(
    parameters: NetworkParameters, settings: Settings, edges: Edges, values: Any, trust: Any
) -> tuple[Any, Any]:
    """The flow's last point, and the three outputs that `read_out` takes. `values` and `trust` are as in `Evidence`."""
    xp, labels = array_namespace(values), settings.kind == "labels"
    context = xp.asarray(np.array([1, *settings.statistics], np.float32))
    temperature, scale, step = xp.exp(context @ parameters.scalars)
    raw = datum(values[None], trust, temperature, settings.spread)[0] if labels else values * trust
    estimate, units = raw, xp.zeros((parameters.first.shape[2], len(trust)), dtype=xp.float32)
    choices, noise = units[:CHOICES], settings.noise * max(settings.strength, 1)
    for hops, first, second, gains in zip(parameters.hops.tolist(), *parameters[1:4], strict=True):
        sharpness, unit = xp.exp(context @ gains)
        sharp = _sharpened(estimate, sharpness, labels)
        unit = unit / (1 if labels else noise)
        likeness = 1 / (1 + edges.distances(sharp) * edges.at_tails(xp.exp(choices[0]) * unit * unit))
        weights = edges.weights * likeness * edges.at_heads(xp.exp(choices[1]))
        weights = weights / edges.at_tails(edges.row_sums(weights))
        averaged = edges.average(weights, xp.concat([estimate, sharp, units[:SHARED_UNITS]]), hops)
        smooth, votes, heard = averaged[: len(raw)], averaged[len(raw) : -SHARED_UNITS], averaged[-SHARED_UNITS:]
        decided = _sharpened(smooth, sharpness, labels)
        features = _features(raw, estimate, smooth, sharp, votes, decided, noise, unit)
        features += [edges.row_sums(edges.weights * likeness), edges.row_sums(weights * weights), trust]
        inputs = xp.concat([xp.stack(features), heard, units[SHARED_UNITS:]])
        bias = xp.concat([context, inputs.mean(1)]) @ first[: -len(inputs)]
        units = (first[-len(inputs) :].T @ inputs + bias[:, None]).clip(0, 30)
        choices = 8 * xp.tanh((second[1:].T @ units + second[0][:, None]) / 8)
        shares = finish.softmax(choices[2:6], 0)
        estimate = shares[0] * estimate + shares[1] * smooth + shares[2] * raw + shares[3] * votes
        if labels:
            # A classifier that favours some classes everywhere wins too much once scores are averaged widely.
            overall = estimate.mean(1)
            estimate = estimate - xp.tanh(choices[6].mean()) * (overall - overall.mean())[:, None]
    return edges.flow(weights, scale * estimate, labels, step), parameters.readout[1:].T @ units + parameters.readout[
        0
    ][:, None]


def _features(
    raw: Any, estimate: Any, smooth: Any, sharp: Any, votes: Any, decided: Any, noise: float, unit: Any
) -> list[Any]:
    """Lengths and inner products at each vertex."""
    xp = array_namespace(raw)

    def size(vectors: Any) -> Any:
        return 0.3 * xp.log((vectors * vectors).sum(0) + 0.03)

    def product(one: Any, other: Any) -> Any:
        return xp.tanh((one * other).sum(0))

    change, residual, turn = (smooth - estimate) / noise, (raw - estimate) / noise, (decided - sharp) * unit
    sizes = [
        size(each)
        for each in (4 * change, residual, turn, (votes - sharp) * unit, (smooth - smooth.mean(1)[:, None]) * 4)
    ]
    squares = [2 * (each * each).sum(0) - 1 for each in (sharp, votes, decided)]
    pairs = (
        (residual, turn),
        (residual, 2 * change),
        (raw, decided),
        (2 * estimate, turn),
        (2 * decided, votes.mean(1)[:, None]),
    )
    return sizes + squares + [product(*pair) for pair in pairs]
