"""The chart `ε = I` of the moduli space: its coordinates, and the Kähler potential and metric in them."""

from collections.abc import Hashable, Mapping
from typing import TYPE_CHECKING, Any

import numpy as np

from quiverflow.checks import Array, as_floats, check_shape
from quiverflow.quivers.alpha import Weights, read_alpha
from quiverflow.quivers.arguments import as_invertible
from quiverflow.quivers.blocks import Layout, Matrices
from quiverflow.quivers.bundles import Bundles, invert
from quiverflow.quivers.gram import Gram
from quiverflow.quivers.kahler import Kahler
from quiverflow.quivers.operators import KahlerForm, KahlerMetric
from quiverflow.quivers.sums import path_sums

if TYPE_CHECKING:
    from quiverflow.quivers.representation import Representation


def normal_form(point: "Representation") -> tuple[Matrices, Matrices]:
    """The arrows and framings in the basis where every `ε` is exactly the identity."""
    arrows, framings = dict(point.arrows), dict(point.framings)
    for vertex, size in point.dimensions.items():
        square, bias = np.split(framings[vertex], [size], axis=1)
        if square.shape[1] < size:
            raise ValueError(f"The chart ε = I needs n ≥ d, but {vertex!r} has n = {square.shape[1]} and d = {size}.")
        if not np.array_equal(square, unit := np.eye(size, dtype=point.dtype)):
            advice = "The point lies outside the chart ε = I. Put independent columns of the framing first."
            inverse = np.linalg.inv(as_invertible(square, f"ε at {vertex!r}", advice))
            framings[vertex] = np.concat([unit, inverse @ bias], axis=1)
            arrows |= {arrow: inverse @ arrows[arrow] for arrow in point.quiver.incoming[vertex]}
            arrows |= {arrow: arrows[arrow] @ square for arrow in point.quiver.outgoing[vertex]}
    return arrows, framings


def from_coordinates(point: "Representation", coordinates: Any) -> tuple[Matrices, Matrices]:
    """The arrows and framings that have these coordinates, in the shapes of `point`."""
    vector = as_floats(coordinates, "coordinates", allow_complex=True)
    check_shape(vector.shape, point.coordinates.shape, "coordinates")
    arrows, biases = _cut(vector, point.arrows, _biases(point))
    return arrows, {v: np.concat([np.eye(len(b), dtype=b.dtype), b], axis=1) for v, b in biases.items()}


def blocks(point: "Representation") -> tuple[Layout, Matrices]:
    """The blocks of a point that lies in the chart."""
    layout = _layout(point, biases := _biases(point))
    return layout, layout.pack(point.arrows, biases)


def potential(point: "Representation", alpha: Any) -> float:
    weights = _read_kahler_weights(point, alpha)
    point, value = point.in_chart(), 0.0
    point.bundle_metric(alpha)  # Refuses a point that is not space-like.
    totals = Bundles(point, weights._replace(vertices=dict.fromkeys(weights.vertices, 1.0))).grams
    for vertex, weight in weights.vertices.items():
        excess = np.linalg.eigvalsh(totals[vertex] - np.eye(point.dimensions[vertex]))
        value += np.log1p(weight * excess).sum() / weight if weight else excess.sum()
    return float(value)


def metric(point: "Representation", alpha: Any) -> KahlerMetric:
    weights = _read_kahler_weights(point, alpha)
    point = point.in_chart()
    squares = {vertex: np.eye(size, dtype=point.dtype) for vertex, size in point.dimensions.items()}
    return KahlerMetric(*_kahler(point, weights, _biases(point), squares))


def form(point: "Representation") -> KahlerForm:
    # With no columns singled out as ε, each whole framing plays the part of a bias.
    squares = {vertex: np.zeros((size, size), point.dtype) for vertex, size in point.dimensions.items()}
    return KahlerForm(*_kahler(point, read_alpha(point.quiver, 1), dict(point.framings), squares))


def _kahler(
    point: "Representation", weights: Weights, biases: Matrices, squares: Matrices
) -> tuple[Kahler, Array, Array, np.dtype]:
    layout, metrics = _layout(point, biases), Bundles(point, weights).metrics
    if not layout.size:
        raise ValueError("The moduli space is a single point, with no tangents to measure.")
    places = layout.join(layout.pack(*_cut(np.arange(layout.size), point.arrows, biases)))
    roots = [np.full(point.arrows[name].size, weight**0.5) for name, weight in weights.arrows.items()]
    scales = np.concat([*roots, np.ones(sum(bias.size for bias in biases.values()))])[places]
    scales = scales.astype(np.finfo(point.dtype).dtype)
    scaled = layout.split(scales * layout.join(layout.pack(point.arrows, biases)))
    sums = path_sums(layout, scaled)
    sums.check_convergence(scaled)
    gram = Gram(sums, {vertex: squares[vertex] for vertex in scaled}, weights.vertices)
    return Kahler(gram, {vertex: metrics[vertex] for vertex in scaled}, invert), places, scales, point.dtype


def _read_kahler_weights(point: "Representation", alpha: Any) -> Weights:
    weights = read_alpha(point.quiver, alpha)
    if weights.paths:
        raise ValueError(
            f"alpha weighs the path {next(iter(weights.paths))} by itself. The Kähler potential divides by one α for "
            "each vertex, so give weights by vertex and by arrow."
        )
    for name, weight in weights.arrows.items():
        if weight <= 0:
            raise ValueError(
                f"alpha[{name!r}] is {weight:g}, but the Kähler metric needs positive weights on arrows. For a "
                "hyperbolic geometry, give the vertices negative weights."
            )
    return weights


def _biases(point: "Representation") -> Matrices:
    return {vertex: framing[:, len(framing) :] for vertex, framing in point.framings.items()}


def _layout(point: "Representation", biases: Matrices) -> Layout:
    return Layout(point.quiver, point.dimensions, {vertex: bias.shape[1] for vertex, bias in biases.items()})


def _cut(vector: Array, *groups: Mapping[Hashable, Array]) -> list[Matrices]:
    """Cut a vector into matrices with the names and shapes of those in `groups`."""
    parts = iter(np.split(vector, np.cumsum([matrix.size for group in groups for matrix in group.values()])))
    return [{key: next(parts).reshape(matrix.shape) for key, matrix in group.items()} for group in groups]
