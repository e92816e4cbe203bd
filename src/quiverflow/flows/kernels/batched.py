"""Γ and the replicator for matrices too large for one GPU thread: the scheme of `matrices`, in batched products."""

from typing import Any

import numpy as np

from quiverflow.checks import Array
from quiverflow.flows.kernels.matrices import RADIUS, SERIES
from quiverflow.native.devices import beside, contiguous
from quiverflow.native.packing import Mixing

_ENTRIES_AT_ONCE = 1 << 26


def gamma_or_replicator(
    keep: float, gain: float, sources: tuple[Array, ...], base: Array, target: Array, space: Any
) -> None:
    """A pass on whole arrays. `sources` are the point and, for the replicator, the direction."""
    count = max(1, _ENTRIES_AT_ONCE // (space.size**2 * target.shape[2]))
    decoding: Mixing = space.decoding
    for start in range(0, len(target), count):
        rows = slice(start, start + count)
        jet = [space.from_entries(contiguous(decoding.apply(each[rows].swapaxes(1, 2)))) for each in sources]
        coordinates = space.encoding.apply(space.entries(_state(jet, space.limit)))
        target[rows] = keep * base[rows] + gain * coordinates.swapaxes(1, 2)


def _product(left: list[Array], right: list[Array]) -> list[Array]:
    """Multiply two jets, each a value and perhaps its derivative."""
    return [left[0] @ right[0], *(left[0] @ right[1] + left[1] @ right[0] for _ in left[1:])]


def _trace(matrices: Array) -> Array:
    return np.einsum("...ii", matrices).real[..., None, None]


def _state(jet: list[Array], limit: bool) -> Array:
    size, real = jet[0].shape[-1], jet[0].real.dtype
    identity = beside(jet[0], np.eye(size, dtype=real))
    jet[0] = jet[0] - _trace(jet[0]) / size * identity
    norm = np.sqrt((abs(jet[0]) ** 2).sum((-2, -1), keepdims=True))
    squarings = np.ceil(np.log2(np.maximum(norm / RADIUS, 1e-30 if limit else 1)))
    first = [each * 2**-squarings for each in jet]
    second = _product(first, first)
    third = _product(second, first)
    series = [float(term) for term in SERIES[real.itemsize == 8]]
    power = [series[-1] * each for each in third]
    for term in range(len(series) - 4, -1, -3):
        power = [
            p + series[term + 1] * x + series[term + 2] * xx for p, x, xx in zip(power, first, second, strict=True)
        ]
        power[0] = power[0] + series[term] * identity
        power = _product(power, third) if term else power
    squarings = 0 * squarings + np.finfo(real).nmant + 3 if limit else squarings
    for done in range(int(squarings.max())):
        power = [each / _trace(power[0]) for each in power]
        power = [np.where(squarings > done, new, old) for new, old in zip(_product(power, power), power, strict=True)]
    power = [each / _trace(power[0]) for each in power]
    return power[1] - _trace(power[1]) * power[0] if len(power) > 1 else power[0]
