"""Passes that treat each vertex alone."""

from collections.abc import Callable
from functools import cache
from typing import Any, NamedTuple

import numpy as np

from quiverflow.native.compile import inline
from quiverflow.native.lanes import Value, minimum, splat
from quiverflow.native.layout import Layout
from quiverflow.native.memory import block_at, lane_count
from quiverflow.native.passes import Job, Pass, bind, piece


class Output(NamedTuple):
    """Where a function of one block of vertices puts its result."""

    base: Value
    target: Value
    keep: Value
    gain: Value


@inline
def count(point: Value, known: tuple[int, ...]) -> int:
    """The number of coordinates. If `known` is that long, and not empty, loops over them are unrolled."""
    return len(known) if len(known) else len(point)


@inline
def emit(output: Output, plane: int, value: Value, factor: Value = 1) -> None:
    """Deliver `factor * value` as one coordinate of the result. A shared factor meets the gain only once."""
    output.target[plane] = output.keep * output.base[plane] + (output.gain * factor) * value


def vertexwise(
    function: Callable[..., None],
    layout: Layout,
    arrays: tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray],
    parameters: Any = None,
    **demands: Any,
) -> Pass:
    """The pass that applies `function(point, direction, output, scratch, parameters)` to every block of vertices.

    `arrays` are the stored point, direction, base and target.
    """
    return bind(_over_vertices(function), layout.dtype, *arrays, layout.extent[2], parameters, **demands)


@cache
def _over_vertices(function: Callable[..., None]) -> Callable[..., None]:
    def apply(
        job: Job,
        point: np.ndarray,
        direction: np.ndarray,
        base: np.ndarray,
        target: np.ndarray,
        length: int,
        parameters: Any,
    ) -> None:
        for index in range(job.start, job.stop):
            row, left, right = piece(job, index)
            for x in range(left, min(right, length), lane_count(point)):
                block = block_at(point, row, x)
                keep, gain = splat(job.keep, block[0]), splat(job.gain, block[0])
                output = Output(block_at(base, row, x), block_at(target, row, x), keep, gain)
                function(block, block_at(direction, row, x), output, job.scratch, parameters)

    apply.__module__ = function.__module__
    apply.__name__ = apply.__qualname__ = f"all_{function.__name__}"
    return inline(apply)


@inline
def inner_product(point: Value, direction: Value, output: Output, scratch: Value, parameters: None) -> None:
    """The inner product of two sets of coordinates, as one plane."""
    total = point[0] * direction[0]
    for k in range(1, len(point)):
        total += point[k] * direction[k]
    emit(output, 0, total)


@inline
def least_diagonal(point: Value, direction: Value, output: Output, scratch: Value, diagonal: np.ndarray) -> None:
    """The smallest of the `diagonal` coordinates, in each of them. The others are not touched."""
    least = point[diagonal[0]]
    for k in diagonal:
        least = minimum(least, point[k])
    for k in diagonal:
        emit(output, k, least)


@inline
def copy(point: Value, direction: Value, output: Output, scratch: Value, parameters: None) -> None:
    """The point itself."""
    for k in range(len(point)):
        emit(output, k, point[k])
