"""Hermitian matrices, real or complex, of any size: Γ by scaling and squaring, with one vertex in each lane.

Coordinates are orthonormal: row by row through the lower triangle, with √2 times the real and then the imaginary part
of each entry left of the diagonal. The replicator is the same computation on pairs of a value and its derivative.
"""

import math
from typing import NamedTuple

import numpy as np

from quiverflow.flows.kernels.vertexwise import Output, emit
from quiverflow.native.compile import inline
from quiverflow.native.functions import economised
from quiverflow.native.lanes import (
    Value,
    any_lane,
    by_precision,
    exponent,
    maximum,
    minimum,
    power_of_two,
    splat,
    sqrt,
    where,
)
from quiverflow.native.memory import registers, workspace

SLOTS = 5
_FIRST, _SECOND, _THIRD, _EVEN = range(4)  # slots for X, X² and X³, and the first of two that take turns
RADIUS = 2.0
_TAYLOR = [1 / math.factorial(k) for k in range(32)]
# For float32 and float64. Constants that are chosen at run time carry their precision, or a GPU would convert them.
SERIES = _SINGLE, _DOUBLE = (
    tuple(map(np.float32, economised(_TAYLOR, 9, -RADIUS, RADIUS))),
    economised(_TAYLOR, 18, -RADIUS, RADIUS),
)
_ROOT_2 = math.sqrt(2)


class Plan(NamedTuple):
    """The shape of the computation. The lengths of its tuples are constants to the compiler.

    Attributes:
        limit: Whether to take Γ(tA) as t grows without bound, which projects on the top eigenvectors.
        tile: As long as the side of the square of entries that a product holds in registers.
        whole: Not empty if one such square is the whole matrix.
        parts: One for real matrices and two for complex ones.
        orders: One for Γ, and two for the replicator.
    """

    size: int
    limit: bool
    tile: tuple[int, ...]
    whole: tuple[int, ...]
    parts: tuple[int, ...]
    orders: tuple[int, ...]


@inline
def _size(plan: Plan) -> int:
    return len(plan.tile) if len(plan.whole) else plan.size


@inline
def _trace(plan: Plan, work: Value, slot: int, order: int) -> Value:
    total = work[slot, order, 0, 0, 0]
    for i in range(1, _size(plan)):
        total += work[slot, order, i, i, 0]
    return total


@inline
def _expand(plan: Plan, coordinates: Value, factor: Value, mean: Value, work: Value, order: int) -> None:
    """Write out `factor * (matrix - mean * I)` as X."""
    k, outside = 0, factor * (1 / _ROOT_2)
    for i in range(_size(plan)):
        for j in range(i):
            for part in range(len(plan.parts)):
                entry = outside * coordinates[k + part]
                work[_FIRST, order, i, j, part] = entry
                work[_FIRST, order, j, i, part] = 0 - entry if part else entry
            k += len(plan.parts)
        work[_FIRST, order, i, i, len(plan.parts) - 1] = splat(0, factor)
        work[_FIRST, order, i, i, 0] = factor * (coordinates[k] - mean)
        k += 1


@inline
def _mean_and_norm(plan: Plan, coordinates: Value) -> tuple[Value, Value]:
    """The mean eigenvalue, and a bound on how far any lies from it."""
    size, parts = _size(plan), len(plan.parts)
    mean = square = splat(0, coordinates[0])
    for i in range(size):
        mean += coordinates[parts * i * (i + 1) // 2 + i]
    mean /= size
    k = 0
    for i in range(size):
        for _ in range(parts * i):
            square += coordinates[k] * coordinates[k]
            k += 1
        square += (coordinates[k] - mean) * (coordinates[k] - mean)
        k += 1
    return mean, sqrt(square - square / size)


@inline
def _multiply_tile(
    plan: Plan, work: Value, left: int, right: int, order: int, top: int, side: int, sums: Value
) -> None:
    """Add a square of `left @ right`, or of its derivative, to `sums`. Both are Hermitian, so rows meet rows."""
    size, tile, last = _size(plan), len(plan.tile), len(plan.parts) - 1
    for term in range(order + 1):
        for k in range(size):
            for i in range(tile):
                row = min(top + i, size - 1)
                real, imaginary = work[left, term, row, k, 0], work[left, term, row, k, last]
                for j in range(i + 1 if len(plan.whole) else tile):
                    column = min(side + j, size - 1)
                    other = work[right, order - term, column, k, 0]
                    sums[i, j, 0] += real * other
                    if last:
                        conjugate = work[right, order - term, column, k, last]
                        sums[i, j, 0] += imaginary * conjugate
                        sums[i, j, last] = sums[i, j, last] + imaginary * other - real * conjugate


@inline
def _product(plan: Plan, work: Value, out: int, left: int, right: int, terms: int, weights: Value) -> None:
    """Set `out = w₀ left @ right`. The factors commute, so half the entries suffice.

    With one more of `terms`, add `w₁ left`, and with three, `w₁ X + w₂ X² + w₃ I`.
    """
    size, tile = _size(plan), len(plan.tile)
    factor, linear, quadratic, constant = weights
    added = _FIRST if terms == 3 else left
    for order in range(len(plan.orders)):
        for top in range(0, size, tile):
            for side in range(0, top + 1, tile):
                sums = registers(factor, (plan.tile, plan.tile, plan.parts))
                _multiply_tile(plan, work, left, right, order, top, side, sums)
                for i in range(tile):
                    for j in range(tile):
                        row, column = top + i, side + j
                        if column <= row < size:
                            for part in range(len(plan.parts)):
                                entry = factor * sums[i, j, part]
                                if terms:
                                    entry += linear * work[added, order, row, column, part]
                                if terms == 3:
                                    entry += quadratic * work[_SECOND, order, row, column, part]
                                if row == column:
                                    entry = splat(0, entry) if part else entry if order else entry + constant
                                work[out, order, column, row, part] = 0 - entry if part else entry
                                work[out, order, row, column, part] = entry


@inline
def _spare_halvings(plan: Plan, work: Value) -> Value:
    """How many halvings X did not need, by the norm of X², which bounds a wide spectrum better than its own."""
    square = splat(1e-30, work[_SECOND, 0, 0, 0, 0])
    for i in range(_size(plan)):
        for j in range(_size(plan)):
            for part in range(len(plan.parts)):
                square += work[_SECOND, 0, i, j, part] * work[_SECOND, 0, i, j, part]
    return maximum(exponent(RADIUS / sqrt(sqrt(square))), 0)


@inline
def _start_horner(plan: Plan, work: Value, series: tuple[float, ...], stretch: Value) -> None:
    """Evaluate the last four terms of the series, which need no further product."""
    linear, quadratic = stretch * series[-3], stretch * stretch * series[-2]
    for order in range(len(plan.orders)):
        for i in range(_size(plan)):
            for j in range(_size(plan)):
                for part in range(len(plan.parts)):
                    entry = linear * work[_FIRST, order, i, j, part] + quadratic * work[_SECOND, order, i, j, part]
                    work[_EVEN, order, i, j, part] = entry + series[-1] * work[_THIRD, order, i, j, part]
    for i in range(_size(plan)):
        work[_EVEN, 0, i, i, 0] += series[-4]


@inline
def _exponentiate(plan: Plan, work: Value, squarings: Value) -> int:
    """Raise exp(X) to the power 2^squarings, up to a factor, and return its slot.

    The series is summed by Horner's rule in X³. All products go through one call, which keeps the compiled code short.
    """
    series = by_precision(squarings, _SINGLE, _DOUBLE)
    zero, one = splat(0, squarings), splat(1, squarings)
    step, current, stretch = 0, _EVEN, one
    while True:
        term, out = len(series) - 1 - 3 * step, 2 * _EVEN + 1 - current
        if step < 2:
            out, left, right, terms = _SECOND + step, _FIRST + step, _FIRST, 0
            weights = stretch * stretch * stretch, zero, zero, zero
        elif term >= 0:
            left, right, terms = current, _THIRD, 3
            weights = one, stretch * series[term + 1], stretch * stretch * series[term + 2], zero + series[term]
        else:
            # After a squaring the trace is the purity before it. Once that is near 1, more squarings change nothing.
            trace = _trace(plan, work, current, 0)
            if term < -3:
                squarings = where(trace > by_precision(one, 1 - 6e-4, 1 - 2e-8), zero, squarings - 1)
            active = squarings > 0
            if not any_lane(active):
                return current
            left, right, terms = current, current, 1
            weights = where(active, 1 / (trace * trace), zero), where(active, zero, one), zero, zero
        _product(plan, work, out, left, right, terms, weights)
        if step == 0 and not len(plan.whole):
            spare = minimum(_spare_halvings(plan, work), minimum(squarings, 4))
            stretch, squarings = power_of_two(spare), squarings - spare
        elif step == 1:
            _start_horner(plan, work, series, stretch)
        elif step > 1:
            current = out
        step += 1


@inline
def gamma_or_replicator(point: Value, direction: Value, output: Output, scratch: Value, plan: Plan) -> None:
    """Γ at `point` (eq. 66) or, if the plan has two orders, its derivative along `direction` (eq. 70)."""
    size, parts, order = _size(plan), len(plan.parts), len(plan.orders) - 1
    mean, norm = _mean_and_norm(plan, point)
    # Rows of odd length spread over the sets of the cache.
    work = workspace(scratch, (SLOTS, order + 1, size, size | 1, parts), mean)
    squarings = exponent(maximum(norm * (2 / RADIUS), splat(1e-30, norm) if plan.limit else splat(1, norm)))
    halving = power_of_two(0 - squarings)
    _expand(plan, point, halving, mean, work, 0)
    if order:
        _expand(plan, direction, halving, splat(0, mean), work, order)
    slot = _exponentiate(plan, work, splat(by_precision(mean, 26, 55), mean) if plan.limit else squarings)
    factor = 1 / _trace(plan, work, slot, 0)
    drift = factor * _trace(plan, work, slot, order)
    k = 0
    for i in range(size):
        for j in range(i + 1):
            for part in range(parts if j < i else 1):
                entry = work[slot, order, i, j, part]
                if order:
                    entry -= drift * work[slot, 0, i, j, part]
                emit(output, k, entry, factor * _ROOT_2 if j < i else factor)
                k += 1
