"""The guide: its channels in units of their noise, and what vertices that look alike say about the label."""

from collections.abc import Sequence
from functools import lru_cache

import numpy as np

from quiverflow.checks import Array
from quiverflow.native.compile import inline
from quiverflow.native.lanes import Value, splat
from quiverflow.native.memory import block_at, flattened, job_lanes, lane_count, load, registers, store, workspace
from quiverflow.native.passes import Job, Pass, bind, piece
from quiverflow.native.sweep import sweep

from .grid import Bounds, Grid, neighbour

COMPONENTS = 4
_BATCH = 32  # neighbours whose weights are held at once
_BATCHED, _KEYS, _FOUR = (0,) * _BATCH, (0,) * COMPONENTS, (0,) * 4
# By the number of axes: the stride of the lattice of vertices that are compared, and its radius in strides.
_NEAR = {1: (1, 4.5), 2: (1, 2.3), 3: (1, 1.8)}
_FAR = {1: (2, 20.5), 2: (5, 8.1), 3: (4, 3.4)}
_NEAR_TOLERANCE, _FAR_TOLERANCE, _RARITY = 3.5, 1.25, 0.35


def fit_projection(guides: Sequence[Array], masks: Sequence[Array | None]) -> Array:
    """An affine map, its origin in the first row, to the components with the most contrast for their noise.

    The result is the same, up to a rotation, after any invertible affine map of the channels. It has no columns if
    the guide is constant.
    """
    channels = guides[0].shape[-1]
    planes = [np.moveaxis(guide, -1, 0).astype(np.float64, order="C") for guide in guides]
    values = np.hstack([_flat(each, mask) for each, mask in zip(planes, masks, strict=True)])
    if not values.size or not (varied := values.max(1) > values.min(1)).any():
        return np.empty((1 + channels, 0))
    origin = values.mean(1)
    values -= origin[:, None]
    factors = varied / np.where(varied, abs(values).max(1), 1)
    values *= factors[:, None]
    variances, axes = np.linalg.eigh(values @ values.T / values.shape[1])
    kept = variances > 1e-8 * variances[-1]
    whitening = factors[:, None] * axes[:, kept] / np.sqrt(variances[kept])
    roughness, count = np.zeros((kept.sum(), kept.sum())), 0
    for each, mask in zip(planes, masks, strict=True):
        for axis in range(each.ndim - 1):
            before, after = ((..., part, *[slice(None)] * axis) for part in (slice(-1), slice(1, None)))
            with np.errstate(invalid="ignore"):
                steps = whitening.T @ _flat(
                    each[after] - each[before], None if mask is None else mask[after] & mask[before]
                )
            roughness, count = roughness + steps @ steps.T, count + steps.shape[1]
    noises, axes = np.linalg.eigh(roughness / max(2 * count, 1))
    noises, axes = noises[:COMPONENTS] + 0.03**2, axes[:, :COMPONENTS]
    return np.vstack([origin @ whitening @ axes, whitening @ axes]) / np.sqrt(noises * len(noises))


def _flat(planes: Array, mask: Array | None) -> Array:
    return planes.reshape(len(planes), -1) if mask is None else planes[:, mask]


def project(guide: Array, projection: Array, mask: Array | None) -> Array:
    """Apply `fit_projection`'s map."""
    flat = (guide if mask is None else np.where(mask[..., None], guide, 0)).reshape(-1, guide.shape[-1])
    planes = projection[1:].T @ flat.T
    planes -= projection[0, :, None]
    planes = planes.clip(-1e6, 1e6, out=planes).astype(np.float32)
    return (planes if mask is None else planes * mask.reshape(-1)).T.reshape(*guide.shape[:-1], -1)


def alike(grid: Grid, bounds: Bounds, guide: Array, values: Array) -> Array:
    """The mean of `values` over a wide lattice, weighted by likeness in the denoised guide. Both have margins.

    A class counts for more where it is rare, or a thin structure would always lose to its surroundings.
    """
    layout, (stride, radius) = grid.layout(values.shape[1]), _FAR[len(grid.shape)]
    denoised, result, plain = grid.layout(guide.shape[1]).zeros(), layout.zeros(), layout.zeros()

    def average(keys: Array, source: Array, target: Array, lattice: tuple[int, float], precision: float) -> Pass:
        offsets, weights = _lattice(grid, *lattice)
        arguments = bounds, keys, source, target, offsets, weights, np.float32(precision)
        scratch, cost = _BATCH * job_lanes(np.float32), 0.03 * len(offsets)
        return bind(_average, np.float32, *arguments, reach=grid.reach(offsets), cost=cost, scratch=scratch)

    passes = [
        average(guide, guide, denoised, _NEAR[len(grid.shape)], _NEAR_TOLERANCE**-2),
        average(denoised, values, result, (stride, radius), _FAR_TOLERANCE**-2),
        average(guide[:, :0], values, plain, (2 * stride, radius / 2), 0.0),
    ]
    sweep(layout, passes)
    return result * (3 * plain + 0.06) ** -_RARITY


@lru_cache(64)
def _lattice(grid: Grid, stride: int, radius: float) -> tuple[Array, Array]:
    """The stored offsets in a ball, and Gaussian weights."""
    strides, counts = (
        np.maximum(1, stride // grid.stored_steps).astype(np.int64),
        np.arange(-int(radius), int(radius) + 1),
    )
    offsets = np.stack(np.meshgrid(counts, counts, counts, indexing="ij"), -1).reshape(-1, 3) * strides
    distances = np.linalg.norm(offsets * grid.stored_steps, axis=1) / (stride * radius)
    kept = (distances <= 1) & (abs(offsets) < grid.layout(1).extent).all(1)
    return offsets[kept], np.exp(-(distances[kept] ** 2)).astype(np.float32)


@inline
def _average(
    job: Job,
    bounds: Bounds,
    keys: Array,
    source: Array,
    target: Array,
    offsets: Array,
    weights: Array,
    precision: float,
) -> None:
    """Write to `target`, which starts at zero, a mean of `source` that favours neighbours with like `keys`."""
    shares, places = workspace(job.scratch, (_BATCH,), load(job.scratch, 0)), registers(job.start, (_BATCHED,))
    (_, channels, width), flat = source.shape, flattened(source)
    for index in range(job.start, job.stop):
        row, left, right = piece(job, index)
        z, y = divmod(row, bounds.height)
        for x in range(left, right, lane_count(source)):
            total, centre, count = splat(1e-20, shares[0]), registers(shares[0], (_KEYS,)), 0
            for c in range(COMPONENTS):
                if c < keys.shape[1]:
                    centre[c] = load(keys, (row, c, x))
            for k in range(len(offsets)):
                far_row, column, present = neighbour(bounds, z, y, x, offsets[k])
                distance = splat(0, total)
                for c in range(COMPONENTS):
                    if c < keys.shape[1]:
                        difference = load(keys, (far_row, c, column)) - centre[c]
                        distance += difference * difference
                likeness = 1 / (1 + distance * precision) + 1e-4
                weight = (likeness * likeness) * (likeness * likeness) * present * weights[k]
                shares[np.uintp(count)], places[np.uintp(count)] = weight, far_row * channels * width + column
                total, count = total + weight, count + 1
                if count == _BATCH or k == len(offsets) - 1:
                    _add_batch(block_at(target, row, x), flat, width, shares[:count], places)
                    count = 0
            factor = load(bounds.inside, row * width + x) / total
            for c in range(channels):
                store(target, (row, c, x), load(target, (row, c, x)) * factor)


@inline
def _add_batch(sums: Value, flat: Array, width: int, shares: Value, places: Array) -> None:
    """Four planes at a time, whose sums stay in registers. Past the last plane, that one is done again."""
    for first in range(0, len(sums), 4):
        totals = registers(shares[0], (_FOUR,))
        for c in range(4):
            totals[c] = sums[min(first + c, len(sums) - 1)]
        for k in range(len(shares)):
            for c in range(4):
                totals[c] += shares[k] * load(flat, places[k] + min(first + c, len(sums) - 1) * width)
        for c in range(4):
            sums[min(first + c, len(sums) - 1)] = totals[c]
