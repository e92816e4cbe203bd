"""Find the noise in an image by labelling each frequency of each patch as signal or noise.

A coefficient's energy is its evidence of being signal. Edges and textures fill neighbouring frequencies together and
noise does not, so the labels flow on the grid of a patch's frequencies. As in section 5.3 of the paper, the state
then scales each coefficient and keeps its phase.
"""

import itertools
import math
from collections import defaultdict
from collections.abc import Sequence
from functools import cache, lru_cache

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from quiverflow.checks import Array
from quiverflow.flows.driver import Driver
from quiverflow.flows.methods import choose_method
from quiverflow.flows.spaces import Ball
from quiverflow.graphs.base import Graph, Spares
from quiverflow.graphs.grids import grid_graph
from quiverflow.native.sweep import sweep
from quiverflow.native.threads import parallel_map

# Fitted for the least squared error on crops of photographs that benchmarks/patches.py does not use.
_THRESHOLD = 3.0  # the energy, in noise variances, at which the two labels cost the same
_SLOPE = 0.35
_TIME, _STEPS = 4.8, 2
_SCALES = 3
_TILE_PATCHES = 64
_GRID_ROUNDING = 64  # Whole vectors of patches, so that the engine puts their axis last.


@cache
def cosine_basis(size: int) -> Array:
    """The orthonormal cosine transform, a frequency in each row: the Fourier frame of a mirrored patch."""
    waves = np.cos(np.pi / size * np.outer(np.arange(size), np.arange(size) + 0.5))
    return (waves / np.linalg.norm(waves, axis=1, keepdims=True)).astype(np.float32)


def noise_spectrum(size: int, blur: float) -> Array:
    """The variance at each frequency of white noise after a filter of `(blur / 4, 1 - blur / 2, blur / 4)` each way."""
    response = 1 - blur * np.sin(np.pi / (2 * size) * np.arange(size, dtype=np.float32)) ** 2
    return np.outer(response, response) ** 2


def extract_noise(planes: Array, size: int, blurs: Sequence[float], scales: int = _SCALES) -> Array:
    """The noise in float32 `planes`, `(count, height, width)`, which in each has the `noise_spectrum` of its blur."""
    noise = _patch_noise(planes, size, blurs)
    if scales > 1 and min(planes.shape[1:]) >= 2 * size:
        # Waves longer than a patch are told from noise at half the resolution, where the noise is half as strong.
        coarse = extract_noise(2 * _halved(planes), size, [blur / 2 for blur in blurs], scales - 1) / 2
        correction = coarse - _halved(noise)
        noise += _doubled(_doubled(correction.mT).mT)[:, : planes.shape[1], : planes.shape[2]]
    return noise


def _halved(planes: Array) -> Array:
    _, height, width = planes.shape
    even = np.pad(planes, [(0, 0), (0, height % 2), (0, width % 2)], mode="reflect")
    rows = even[:, ::2] + even[:, 1::2]
    return (rows[..., ::2] + rows[..., 1::2]) / 4


def _doubled(planes: Array) -> Array:
    """Twice the rows, interpolated smoothly: the finest waves of a coarse scale are aliased, and should be lost."""
    padded = np.pad(planes, [(0, 0), (1, 1), (0, 0)], mode="edge")
    above, here, below = padded[:, :-2], padded[:, 1:-1], padded[:, 2:]
    rows = np.stack([5 * above + 10 * here + below, above + 10 * here + 5 * below], axis=2) / 16
    return rows.reshape(len(planes), -1, planes.shape[2])


def _patch_noise(planes: Array, size: int, blurs: Sequence[float]) -> Array:
    stride = max(1, 3 * size // 8)
    margin = (size - 1) // stride * stride
    padding = [(margin, size - 1 - (length - 1) % stride) for length in planes.shape[1:]]
    padded = np.pad(planes, [(0, 0), *padding], mode="symmetric")
    noise = np.empty_like(planes)

    def spans(length: int) -> list[slice]:
        side = stride * math.ceil(length / stride / math.ceil(length / stride / _TILE_PATCHES))
        return [slice(start, start + side) for start in range(0, length, side)]

    def fill(place: tuple[int, slice, slice]) -> None:
        target = noise[place]
        rows, columns = (slice(span.start, span.stop + margin + size - stride) for span in place[1:])
        tile = padded[place[0], rows, columns]
        found = _tile_noise(tile, noise_spectrum(size, blurs[place[0]]), stride)
        target[:] = found[margin:, margin:][: len(target), : target.shape[1]]

    parallel_map(fill, itertools.product(range(len(planes)), spans(planes.shape[1]), spans(planes.shape[2])))
    return noise


def _tile_noise(tile: Array, variances: Array, stride: int) -> Array:
    size = len(variances)
    basis = cosine_basis(size)
    coefficients = _analyze(_analyze(tile.T, basis, stride).mT, basis, stride)
    signal = _signal_probabilities(coefficients, variances)
    # Where patches overlap, those that keep few frequencies keep little noise, and so count for more.
    weights = 1 / np.einsum("uvij,uvij->ij", signal, signal)
    coefficients *= np.subtract(1, signal, out=signal)
    coefficients *= weights
    window = np.sin(np.pi / size * np.arange(0.5, size, dtype=np.float32))[None]
    return _overlap(coefficients, basis * window, stride) / _overlap(weights[None, None], window, stride)


def _signal_probabilities(coefficients: Array, variances: Array) -> Array:
    """Run the flow in the engine's own storage, which with the patches in the lanes is that of `coefficients`."""
    size, count = len(variances), coefficients[0, 0].size
    graph, space = _frequency_grids(size, -(-count // _GRID_ROUNDING) * _GRID_ROUNDING), Ball(1)
    layout = graph.layout(1, np.float32)
    spares: Spares = defaultdict(layout.zeros)
    slope, point = spares["slope"], layout.zeros()
    # The same memory holds minus the costs at first, and half the Bloch vectors at the end.
    values = slope[:, 0, :count].reshape(coefficients.shape, copy=False)
    np.square(coefficients, out=values)
    values *= _SLOPE / variances[..., None, None]
    values -= _SLOPE * _THRESHOLD
    values[0, 0] = 0  # A patch's mean has no vote, and is always kept.
    step = _TIME / _STEPS
    driver = Driver(graph, space, layout, choose_method("euler", step, graph.norm, _TIME), point, spares=spares)
    start = graph.passes(layout, slope, point, point, spares, disposable=True)
    sweep(layout, [*start, *driver.passes(step) * _STEPS, space.gamma(layout, point, slope, slope)])
    values += 0.5
    values[0, 0] = 1
    return values


@lru_cache(32)
def _frequency_grids(size: int, count: int) -> Graph:
    return grid_graph((size, size, count), radius=(1, 1, 0))


def _analyze(values: Array, basis: Array, stride: int) -> Array:
    """Transform windows of rows: `(..., height, width)` becomes `(frequency, ..., window, width)`."""
    windows = sliding_window_view(np.ascontiguousarray(values), len(basis), axis=-2)[..., ::stride, :, :].mT
    result = np.empty((len(basis), *windows.shape[:-2], windows.shape[-1]), values.dtype)
    np.matmul(basis, windows, out=np.moveaxis(result, 0, -2))
    return result


def _synthesize(coefficients: Array, basis: Array, stride: int) -> Array:
    """The adjoint of `_analyze`."""
    *leading, count, width = coefficients.shape[1:]
    span = (count - 1) * stride + 1
    result = np.zeros((*leading, span - 1 + basis.shape[1], width), coefficients.dtype)
    for offset, rows in enumerate(np.tensordot(basis.T, coefficients, 1)):
        result[..., offset : offset + span : stride, :] += rows
    return result


def _overlap(coefficients: Array, basis: Array, stride: int) -> Array:
    """Sum the patches that these coefficients describe, each at its place."""
    return _synthesize(_synthesize(coefficients, basis, stride).mT, basis, stride).T
