"""Axes and Hermitian matrices as real coordinates, and the way back to unit vectors.

The coordinates are orthonormal on traceless matrices: Helmert's contrasts of the diagonal, then √2 times the real
parts above it, then √2 times the imaginary parts.
"""

import math
from collections.abc import Callable

import numpy as np

from quiverflow.checks import Array
from quiverflow.native.compile import inline, kernel
from quiverflow.native.lanes import Value, any_lane, by_precision, maximum, splat, sqrt, where
from quiverflow.native.memory import allocate, lane_count, load, store, vector_width
from quiverflow.native.threads import parallel_map

_ROOT_2 = math.sqrt(2)
_TASK_ELEMENTS = 1 << 19


def count_coordinates(size: int, is_complex: bool) -> int:
    """The dimension of the traceless Hermitian matrices of a size."""
    return size * size - 1 if is_complex else size * (size + 1) // 2 - 1


def embed(matrices: Array) -> Array:
    """The coordinates of matrices `(..., c, c)`, or of v v* for vectors given as `(..., 1, c)`."""
    size, is_complex = matrices.shape[-1], np.iscomplexobj(matrices)
    values = _as_rows(matrices, 2)
    out = np.empty((len(values), count_coordinates(size, is_complex)), values.dtype)
    _in_slices(out, lambda part: _embed(values[part], size, 1 + is_complex, _contrasts(size), out[part]))
    return out.reshape(*matrices.shape[:-2], -1)


def to_matrices(coordinates: Array, size: int, is_complex: bool) -> Array:
    """The traceless matrices that have these coordinates."""
    matrices = np.zeros((*coordinates.shape[:-1], size, size), np.result_type(coordinates, 1j if is_complex else 1))
    rows, columns = np.triu_indices(size, 1)
    real, imaginary = np.split(coordinates[..., size - 1 :] / _ROOT_2, [len(rows)], axis=-1)
    matrices[..., rows, columns] = real + 1j * imaginary if is_complex else real
    matrices += matrices.conj().mT
    helmert = (np.tri(size - 1, size) - np.diag(np.arange(1, size), 1)[:-1]) * _contrasts(size)[1:, None]
    matrices[..., range(size), range(size)] = coordinates[..., : size - 1] @ helmert
    return matrices


def principal_vectors(coordinates: Array, size: int, is_complex: bool, references: Array | None = None) -> Array:
    """The unit eigenvector of each matrix's largest eigenvalue, and zero for a zero matrix.

    It takes the sign or phase of its reference. Without one, its largest entry is positive.
    """
    values, parts = _as_rows(coordinates, 1), 1 + is_complex
    near = values[:0] if references is None else _as_rows(references, 1)
    out = np.empty((len(values), size * parts), values.dtype)

    def decode(part: slice) -> None:
        width = vector_width(out.dtype)
        scratch = allocate((values.shape[1], width), out.dtype), allocate((2, parts, size, size, width), out.dtype)
        _principal_vectors(values[part], near[part], _contrasts(size), *scratch, out[part])

    _in_slices(values, decode)
    vectors = out.view(np.result_type(out, 1j)) if is_complex else out
    return vectors.reshape(*coordinates.shape[:-1], size)


def unit_vectors(vectors: Array) -> Array:
    """`linalg.normalize` for real vectors, in one pass."""
    values = _as_rows(vectors, 1)
    out = np.empty_like(values)
    _in_slices(out, lambda part: _unit_vectors(values[part], out[part]))
    return out.reshape(vectors.shape)


def _as_rows(array: Array, depth: int) -> Array:
    """One row of real numbers for each vertex. It is always read-only, so that one compiled kernel serves."""
    rows = np.ascontiguousarray(array).reshape(-1, math.prod(array.shape[-depth:])).view(array.real.dtype)
    rows.flags.writeable = False
    return rows


def _in_slices(rows: Array, function: Callable[[slice], None]) -> None:
    count = max(16, _TASK_ELEMENTS // rows.shape[1])
    parallel_map(function, [slice(start, start + count) for start in range(0, len(rows), count)])


def _contrasts(size: int) -> Array:
    """The factor of contrast k, which sets the first k diagonal entries against the next."""
    k = np.arange(size)
    return 1 / np.sqrt(np.maximum(k * (k + 1), 1))


@inline
def _entry(values: Array, vertex: int, i: int, j: int, size: int, parts: int) -> tuple[float, float]:
    """The real and imaginary part of entry (i, j) of a vertex's matrix, or of v v*."""
    row = values[vertex]
    if len(row) == size * parts:
        if parts == 1:
            return row[i] * row[j], row[0] - row[0]
        a, b, c, d = row[2 * i], row[2 * i + 1], row[2 * j], row[2 * j + 1]
        return a * c + b * d, b * c - a * d
    place = (i * size + j) * parts
    return row[place], row[place + parts - 1]


@kernel
def _embed(values: Array, size: int, parts: int, contrasts: Array, out: Array) -> None:
    pairs = size * (size - 1) // 2
    for vertex in range(len(values)):
        total, place = 0.0, size - 1
        for i in range(size):
            diagonal = np.float64(_entry(values, vertex, i, i, size, parts)[0])
            if i:
                out[vertex, i - 1] = (total - i * diagonal) * contrasts[i]
            total += diagonal
            for j in range(i + 1, size):
                real, imaginary = _entry(values, vertex, i, j, size, parts)
                out[vertex, place] = _ROOT_2 * real
                if parts == 2:
                    out[vertex, place + pairs] = _ROOT_2 * imaginary
                place += 1


@kernel
def _unit_vectors(values: Array, out: Array) -> None:
    for vertex in range(len(values)):
        largest, total = 1e-300, 0.0
        for k in range(values.shape[1]):
            largest = max(largest, abs(values[vertex, k]))
        scale = 1 / largest
        for k in range(values.shape[1]):
            total += (values[vertex, k] * scale) ** 2
        scale = scale / math.sqrt(total) if total else 0.0
        for k in range(values.shape[1]):
            out[vertex, k] = values[vertex, k] * scale


@inline
def _build(block: Array, contrasts: Array, work: Array) -> Value:
    """Write A / |A| + I / 2, whose largest eigenvalue is also the largest in size. Return 1 where A is not 0."""
    parts, size = work.shape[1:3]
    largest = total = splat(0, load(block, (0, 0)))
    for k in range(len(block)):
        largest = maximum(largest, maximum(load(block, (k, 0)), 0 - load(block, (k, 0))))
    present = where(largest > by_precision(largest, 2e-38, 1e-300), splat(1, largest), 0)
    scale = present / (largest + (1 - present))
    for k in range(len(block)):
        # A zero matrix is given a first coordinate, or its tie would keep every lane squaring.
        value = load(block, (k, 0)) * scale + (1 - present) * (1.0 if k == 0 else 0.0)
        store(block, (k, 0), value)
        total += value * value
    scale, later, place = 1 / sqrt(total), splat(0.5, total), size - 1
    for i in range(size - 1, -1, -1):
        contrast = load(block, (max(i - 1, 0), 0)) * scale * contrasts[i]
        store(work, (0, 0, i, i, 0), later - contrast * i)
        later += contrast
        if parts == 2:
            # Squaring never writes the imaginary diagonal, but the last block's column may have.
            store(work, (0, 1, i, i, 0), 0.0)
            store(work, (1, 1, i, i, 0), 0.0)
    for part in range(parts):
        for i in range(size):
            for j in range(i + 1, size):
                value = load(block, (place, 0)) * scale * (1 / _ROOT_2)
                store(work, (0, part, i, j, 0), value)
                store(work, (0, part, j, i, 0), value * (1 - 2 * part))
                place += 1
    return present


@inline
def _square(work: Array, old: int, factor: Value) -> Value:
    """Write `factor` times the square of matrix `old` into the other one, and return its trace."""
    parts, size = work.shape[1:3]
    trace = splat(0, factor)
    for i in range(size):
        for j in range(i, size):
            real = crossed = plus = minus = splat(0, factor)
            for k in range(size):
                a, c = load(work, (old, 0, i, k, 0)), load(work, (old, 0, j, k, 0))
                real += a * c
                if parts == 2:
                    b, d = load(work, (old, 1, i, k, 0)), load(work, (old, 1, j, k, 0))
                    crossed, plus, minus = crossed + b * d, plus + b * c, minus + a * d
            real = (real + crossed) * factor
            store(work, (1 - old, 0, i, j, 0), real)
            store(work, (1 - old, 0, j, i, 0), real)
            if i == j:
                trace += real
            elif parts == 2:
                store(work, (1 - old, 1, i, j, 0), (plus - minus) * factor)
                store(work, (1 - old, 1, j, i, 0), (minus - plus) * factor)
    return trace


@inline
def _take_column(work: Array, source: int, length: Value) -> None:
    """Copy the column with the largest diagonal entry, scaled to `length`, to the other matrix's first column."""
    parts, size = work.shape[1:3]
    best = total = splat(0, length)
    for j in range(size):
        better = load(work, (source, 0, j, j, 0)) > best
        best = maximum(best, load(work, (source, 0, j, j, 0)))
        for part in range(parts):
            for i in range(size):
                kept = load(work, (1 - source, part, i, 0, 0))
                store(work, (1 - source, part, i, 0, 0), where(better, load(work, (source, part, i, j, 0)), kept))
    for part in range(parts):
        for i in range(size):
            total += load(work, (1 - source, part, i, 0, 0)) * load(work, (1 - source, part, i, 0, 0))
    scale = length / sqrt(total)
    for part in range(parts):
        for i in range(size):
            store(work, (1 - source, part, i, 0, 0), load(work, (1 - source, part, i, 0, 0)) * scale)


@inline
def _write_aligned(work: Array, source: int, lane: int, references: Array, vertex: int, out: Array) -> None:
    """Write one lane's vector, turned to the phase of its reference if there is one."""
    parts, size = work.shape[1:3]
    overlap = 0j
    for i in range(size if len(references) else 0):
        entry = complex(work[source, 0, i, 0, lane], work[source, 1, i, 0, lane] if parts == 2 else 0)
        reference = complex(references[vertex, parts * i], references[vertex, 2 * i + 1] if parts == 2 else 0)
        overlap += entry.conjugate() * reference
    length = math.sqrt(overlap.real**2 + overlap.imag**2)
    phase = overlap * (1 / length) if 0 < length < math.inf else 1 + 0j
    for i in range(size):
        entry = phase * complex(work[source, 0, i, 0, lane], work[source, 1, i, 0, lane] if parts == 2 else 0)
        out[vertex, parts * i] = entry.real
        if parts == 2:
            out[vertex, 2 * i + 1] = entry.imag


@kernel
def _principal_vectors(
    values: Array, references: Array, contrasts: Array, block: Array, work: Array, out: Array
) -> None:
    """Square each matrix until it has rank one, which is far quicker than an eigensolver for small matrices."""
    for start in range(0, len(values), lane_count(block)):
        count = min(lane_count(block), len(values) - start)
        for lane in range(count):
            for k in range(values.shape[1]):
                block[k, lane] = values[start + lane, k]
        present = _build(block, contrasts, work)
        trace, current = _square(work, 0, splat(1, present)), 1
        for _ in range(by_precision(present, 24, 53)):
            # The new trace is the purity of the old matrix, and the new one's error is the square of its shortfall.
            trace, current = _square(work, current, 1 / (trace * trace)), 1 - current
            if not any_lane(trace < 1 - by_precision(present, 1e-3, 2e-8)):
                break
        _take_column(work, current, present)
        for lane in range(count):
            _write_aligned(work, 1 - current, lane, references, start + lane, out)
