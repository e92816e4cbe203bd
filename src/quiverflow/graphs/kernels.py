"""Passes that average over a graph. Each sets `target = keep * base + gain * (Ω source)`, and knows no state space."""

from typing import NamedTuple

import numpy as np

from quiverflow.native.compile import inline
from quiverflow.native.lanes import Value, lane_numbers, slide, splat, sum_lanes, where
from quiverflow.native.memory import flattened, lane_count, load, store
from quiverflow.native.packing import to_planes, to_vertices
from quiverflow.native.passes import Job, piece

Array = np.ndarray


@inline
def _deliver(job: Job, base: Array, target: Array, at: tuple[int, int, int], value: Value) -> None:
    store(target, at, job.keep * load(base, at) + job.gain * value)


@inline
def scale(job: Job, source: Array, base: Array, target: Array, factors: Array) -> None:
    """A diagonal Ω. The rows of `factors` repeat down the array."""
    for index in range(job.start, job.stop):
        row, left, right = piece(job, index)
        own = row % len(factors)
        for plane in range(source.shape[1]):
            for x in range(left, right, lane_count(source)):
                _deliver(job, base, target, (row, plane, x), load(factors, (own, x)) * load(source, (row, plane, x)))


class Box(NamedTuple):
    """A separable Ω: it sums some rows, filters the sum along its length, and scales it.

    Attributes:
        shifts: For each row, how far away the rows to sum are. They come in threes.
        weights: Their weights.
        taps: The filter, from its centre outward. There are at least two.
        factors: The scale at each vertex. Its rows repeat down the array.
        length: Where the padding starts.
    """

    shifts: Array
    weights: Array
    taps: Array
    factors: Array
    length: int
    periodic: bool


@inline
def _three_rows(source: Array, rows: Value, weights: Value, plane: int, x: int) -> Value:
    total = weights[0] * load(source, (rows[0], plane, x)) + weights[1] * load(source, (rows[1], plane, x))
    return total + weights[2] * load(source, (rows[2], plane, x))


@inline
def _beyond(graph: Box, source: Array, row: int, own: int, plane: int, x: int) -> float:
    """The sum of the rows at one column outside the piece in hand."""
    total = graph.taps[0] - graph.taps[0]
    if graph.periodic or 0 <= x < graph.length:
        column = x % graph.length if graph.periodic else x
        for j in range(graph.shifts.shape[1]):
            total += graph.weights[own, j] * source[row + graph.shifts[own, j], plane, column]
    return total


@inline
def box(job: Job, source: Array, base: Array, target: Array, graph: Box) -> None:
    """A uniform grid. Sums go through a line of scratch, except the last three rows under a filter of radius 1."""
    lanes, line, radius = lane_count(source), job.scratch, len(graph.taps) - 1
    shifts, count, centre, beside = graph.shifts, graph.shifts.shape[1], graph.taps[0], graph.taps[1]
    for index in range(job.start, job.stop):
        row, left, right = piece(job, index)
        own, scaled, end = row % len(shifts), row % len(graph.factors), min(right, graph.length)
        origin = -(-radius // lanes) * lanes - left
        for plane in range(source.shape[1] if left < end else 0):
            for j in range(0, count, 3):
                rows = row + shifts[own, j], row + shifts[own, j + 1], row + shifts[own, j + 2]
                weights = graph.weights[own, j], graph.weights[own, j + 1], graph.weights[own, j + 2]
                for x in range(left, end if radius > 1 or j + 3 < count else left, lanes):
                    total = _three_rows(source, rows, weights, plane, x)
                    store(line, origin + x, total + load(line, origin + x) if j else total)
            if radius > 1:
                for distance in range(radius):
                    for x in left - 1 - distance, end + distance:
                        line[origin + x] = _beyond(graph, source, row, own, plane, x)
                for x in range(left, end, lanes):
                    total = centre * load(line, origin + x)
                    for k in range(1, radius + 1):
                        total += graph.taps[k] * (load(line, origin + x - k) + load(line, origin + x + k))
                    _deliver(job, base, target, (row, plane, x), load(graph.factors, (scaled, x)) * total)
                continue
            here = _three_rows(source, rows, weights, plane, left)
            here = here + load(line, origin + left) if count > 3 else here
            before = splat(_beyond(graph, source, row, own, plane, left - 1), here)
            last = left + (end - left - 1) // lanes * lanes
            for x in range(left, last, lanes):
                after = _three_rows(source, rows, weights, plane, x + lanes)
                after = after + load(line, origin + x + lanes) if count > 3 else after
                total = centre * here + beside * (slide(here, before, -1) + slide(here, after, 1))
                _deliver(job, base, target, (row, plane, x), load(graph.factors, (scaled, x)) * total)
                before, here = here, after
            after = splat(_beyond(graph, source, row, own, plane, end), here)
            here = where(lane_numbers(here) < end - last, here, after)
            total = centre * here + beside * (slide(here, before, -1) + slide(here, after, 1))
            _deliver(job, base, target, (row, plane, last), load(graph.factors, (scaled, last)) * total)


class Gathering(NamedTuple):
    """Has `stencil` also add `gain` times the derivative of `<values, Ω source>` by each weight to `gradient`."""

    values: Array
    gradient: Array
    gain: float


@inline
def _four(array: Array, row: int, planes: tuple[int, int, int, int], x: int) -> Value:
    p, q, r, s = planes
    return load(array, (row, p, x)), load(array, (row, q, x)), load(array, (row, r, x)), load(array, (row, s, x))


@inline
def stencil(
    job: Job,
    source: Array,
    base: Array,
    target: Array,
    origin: Array,
    weights: Array,
    starts: Array,
    gathering: Gathering | None,
) -> None:
    """An Ω with a weight for each vertex and offset. A weight beyond the offsets is for the vertex in `origin`.

    `starts` has a line for each row: how far each offset is, in elements. Four planes share each load of a weight; the
    last plane is repeated to make up a four.
    """
    lanes, (_, planes, width) = lane_count(source), source.shape
    flat, offsets = flattened(source), starts.shape[1]
    for index in range(job.start, job.stop):
        row, left, right = piece(job, index)
        own, weighted = row % len(starts), row % len(weights)
        for p in range(0, planes, 4):
            four = _, q, r, s = p, min(p + 1, planes - 1), min(p + 2, planes - 1), min(p + 3, planes - 1)
            for x in range(left, right, lanes):
                a = b = c = d = splat(0, load(flat, 0))
                here = (row * planes + p) * width + x
                if gathering is not None:
                    e, f, g, h = _four(gathering.values, row, four, x)
                    f, g, h = f * (q - p), g * (r - q), h * (s - r)
                for k in range(offsets):
                    weight, at = load(weights, (weighted, k, x)), here + starts[own, k]
                    t, u = load(flat, at), load(flat, at + (q - p) * width)
                    v, w = load(flat, at + (r - p) * width), load(flat, at + (s - p) * width)
                    a, b, c, d = a + weight * t, b + weight * u, c + weight * v, d + weight * w
                    if gathering is not None:
                        overlap = gathering.gain * (e * t + f * u + g * v + h * w)
                        store(gathering.gradient, (row, k, x), load(gathering.gradient, (row, k, x)) + overlap)
                if weights.shape[1] > offsets:
                    weight, (t, u, v, w) = load(weights, (weighted, offsets, x)), _four(origin, row, four, x)
                    a, b, c, d = a + weight * t, b + weight * u, c + weight * v, d + weight * w
                t, u, v, w = _four(base, row, four, x)
                store(target, (row, p, x), job.keep * t + job.gain * a)
                store(target, (row, q, x), job.keep * u + job.gain * b)
                store(target, (row, r, x), job.keep * v + job.gain * c)
                store(target, (row, s, x), job.keep * w + job.gain * d)


@inline
def scale_gradient(job: Job, source: Array, cotangent: Array, gradient: Array) -> None:
    """Add `gain` times the derivative of `<cotangent, Ω source>`, for a diagonal Ω, to the last plane."""
    for index in range(job.start, job.stop):
        row, left, right = piece(job, index)
        for x in range(left, right, lane_count(source)):
            total = splat(0, load(source, (row, 0, x)))
            for plane in range(source.shape[1]):
                total += load(cotangent, (row, plane, x)) * load(source, (row, plane, x))
            _deliver(job, gradient, gradient, (row, gradient.shape[1] - 1, x), total)


@inline
def vertices_first(job: Job, source: Array, target: Array) -> None:
    """Put the planes of each vertex side by side, so that an edge reads whole cache lines. The CPU works in place."""
    lanes, (_, planes, width) = lane_count(source), source.shape
    tile, block, flat = job.scratch, job.scratch[(planes + lanes) * lanes :], flattened(target)
    for index in range(job.start, job.stop):
        row, left, right = piece(job, index)
        for x in range(left, right, lanes):
            for plane in range(planes):
                store(tile, plane * lanes, load(source, (row, plane, x)))
            to_vertices(tile, planes, block, (x - left) * planes)
        for k in range(0, planes * (right - left), lanes):
            store(flat, (row * width + left) * planes + k, load(block, k))


@inline
def sparse(job: Job, source: Array, base: Array, target: Array, bounds: Array, columns: Array, weights: Array) -> None:
    """An Ω in compressed rows, padded to the stored vertices. `source` comes from `vertices_first`."""
    lanes, (_, planes, width) = lane_count(source), source.shape
    padded, rows = -(-planes // lanes) * lanes, len(bounds) // width
    tile, block, flat = job.scratch, job.scratch[padded * lanes :], flattened(source)
    for index in range(job.start, job.stop):
        row, left, right = piece(job, index)
        item, own = divmod(row, rows)
        first, weighted = item * rows * width * planes, item % len(weights)
        for x in range(left, right, lanes):
            for lane in range(lanes):
                vertex = np.uintp(own * width + x + lane)
                edges = range(np.uintp(bounds[vertex]), np.uintp(bounds[vertex + np.uintp(1)]))
                for plane in range(0, planes - lanes, 2 * lanes):
                    a = b = splat(0, load(flat, 0))
                    for edge in edges:
                        weight, at = weights[weighted, edge], first + columns[edge] * planes + plane
                        a += weight * load(flat, at)
                        b += weight * load(flat, at + lanes)
                    store(block, lane * padded + plane, a)
                    store(block, lane * padded + plane + lanes, b)
                if padded // lanes % 2:
                    a = splat(0, load(flat, 0))
                    for edge in edges:
                        a += weights[weighted, edge] * load(flat, first + columns[edge] * planes + padded - lanes)
                    store(block, (lane + 1) * padded - lanes, a)
            to_planes(block, 0, padded, planes, tile)
            for plane in range(planes):
                _deliver(job, base, target, (row, plane, x), load(tile, plane * lanes))


@inline
def sparse_gradient(job: Job, source: Array, cotangent: Array, gradient: Array, bounds: Array, columns: Array) -> None:
    """Add `gain` times the derivative of `<cotangent, Ω source>` by each weight. `source` is as for `sparse`."""
    lanes, (_, planes, width) = lane_count(source), source.shape
    padded, rows = -(-planes // lanes) * lanes, len(bounds) // width
    tile, block, flat = job.scratch, job.scratch[padded * lanes :], flattened(source)
    for index in range(job.start, job.stop):
        row, left, right = piece(job, index)
        item, own = divmod(row, rows)
        first = item * rows * width * planes
        for x in range(left, right, lanes):
            for plane in range(padded):
                store(tile, plane * lanes, 0)
                if plane < planes:
                    store(tile, plane * lanes, job.gain * load(cotangent, (row, plane, x)))
            to_vertices(tile, padded, block, 0)
            for lane in range(lanes):
                vertex = own * width + x + lane
                for edge in range(np.uintp(bounds[vertex]), np.uintp(bounds[vertex + 1])):
                    total = splat(0, load(flat, 0))
                    for plane in range(0, planes, lanes):
                        total += load(block, lane * padded + plane) * load(flat, first + columns[edge] * planes + plane)
                    gradient[item, edge] += sum_lanes(total)
