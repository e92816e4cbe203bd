"""Linear layers that commute with the symmetries of the square, at a quarter of the cost of dense ones.

Signals come in groups of eight. A *directed* group has one for each neighbour in `RING`, and the symmetries permute
them; they leave a *plain* group alone. In a basis of modes, such a layer is zero between modes of unlike symmetry
(Schur's lemma), so 14 products are left of the 64 between two directed groups.
"""

from functools import cache
from typing import NamedTuple

import numpy as np

from quiverflow.checks import Array
from quiverflow.native.compile import inline
from quiverflow.native.lanes import Value
from quiverflow.native.memory import registers

EIGHT = (0,) * 8


class Layer(NamedTuple):
    """A flat matrix between modes, the steps along its two axes, and a bit for each directed group on each side."""

    factors: Array
    source_step: int
    target_step: int
    source_bits: int
    target_bits: int


@inline
def _analyse(signals: Value, modes: Value) -> None:
    """Corners and edges summed, then with alternating signs, and then the slopes of both along each axis."""
    x0, x1, x2, x3, x4, x5, x6, x7 = (
        signals[0], signals[1], signals[2], signals[3], signals[4], signals[5], signals[6], signals[7]
    )  # fmt: skip
    modes[0], modes[1] = (x0 + x7) + (x2 + x5), (x1 + x6) + (x3 + x4)
    modes[2], modes[3] = (x0 + x7) - (x2 + x5), (x1 + x6) - (x3 + x4)
    modes[4], modes[5] = (x0 - x7) + (x2 - x5), x1 - x6
    modes[6], modes[7] = (x0 - x7) - (x2 - x5), x3 - x4


@inline
def _synthesise(modes: Value) -> None:
    """The transpose of `_analyse`, in place."""
    m0, m1, m2, m3, m4, m5, m6, m7 = modes[0], modes[1], modes[2], modes[3], modes[4], modes[5], modes[6], modes[7]
    modes[0], modes[7] = (m0 + m2) + (m4 + m6), (m0 + m2) - (m4 + m6)
    modes[2], modes[5] = (m0 - m2) + (m4 - m6), (m0 - m2) - (m4 - m6)
    modes[1], modes[6] = (m1 + m3) + m5, (m1 + m3) - m5
    modes[3], modes[4] = (m1 - m3) + m7, (m1 - m3) - m7


@inline
def _accumulate(totals: Value, modes: Value, layer: Layer, at: int, sources: int, targets: int) -> None:
    """Add the products between the first modes of two groups."""
    for i in range(sources):
        mode = modes[i]
        for o in range(targets):
            totals[o] += mode * layer.factors[np.uintp(at + i * layer.source_step + o * layer.target_step)]


@inline
def apply(layer: Layer, sources: Value, modes: Value, targets: Value) -> None:
    """Set `targets` to the layer's image of `sources`. `modes` is working memory for the sources, as (groups, 8)."""
    factors, down, across = layer.factors, layer.source_step, layer.target_step
    groups = len(sources) // 8
    for g in range(groups):
        group = registers(sources[0], (EIGHT,))
        for k in range(8):
            group[k] = sources[np.uintp(8 * g + k)]
        if layer.source_bits >> g & 1:
            _analyse(group, group)
        for k in range(8):
            modes[np.uintp(g), k] = group[k]
    for h in range(len(targets) // 8):
        totals, directed = registers(sources[0], (EIGHT,)), layer.target_bits >> h & 1
        for g in range(groups):
            group, at = modes[np.uintp(g)], 8 * (g * down + h * across)
            if not layer.source_bits >> g & 1:
                if directed:
                    _accumulate(totals, group, layer, at, 8, 2)
                else:
                    _accumulate(totals, group, layer, at, 8, 8)
            elif not directed:
                _accumulate(totals, group, layer, at, 2, 8)
            else:
                _accumulate(totals, group, layer, at, 2, 2)
                for i in range(2, 4):
                    totals[i] += group[i] * factors[np.uintp(at + i * (down + across))]
                for i in range(4, 6):
                    for o in range(4, 6):
                        factor = factors[np.uintp(at + i * down + o * across)]
                        totals[o] += group[i] * factor
                        totals[o + 2] += group[i + 2] * factor
        if directed:
            _synthesise(totals)
        for k in range(8):
            targets[np.uintp(8 * h + k)] = totals[k]


@inline
def transposed(layer: Layer) -> Layer:
    """The adjoint of a layer."""
    return Layer(layer.factors, layer.target_step, layer.source_step, layer.target_bits, layer.source_bits)


@cache
def _bits(spelling: str) -> int:
    """The directed groups of a side that is spelled with `d` for directed and `p` for plain."""
    return sum((letter == "d") << group for group, letter in enumerate(spelling))


@cache
def _bases(spelling: str) -> Array:
    """For each group, the map from its modes back to its signals."""
    analysis = np.empty((8, 8))
    _analyse.py_func(np.eye(8), analysis)  # type: ignore[attr-defined]
    return np.array([np.linalg.inv(analysis) if letter == "d" else np.eye(8) for letter in spelling], np.float32)


def in_modes(matrices: Array, sources: str, targets: str) -> list[Layer]:
    """The layers of a stack of symmetric matrices, as (count, sources, targets), whose sides are so spelled."""
    count, width = len(matrices), 8 * len(targets)
    rows = _bases(sources).mT @ matrices[:, : 8 * len(sources)].reshape(count, len(sources), 8, width)
    factors = np.empty((count * 8 * len(sources), len(targets), 8), np.float32)
    np.matmul(rows.reshape(factors.shape).swapaxes(0, 1), _bases(targets), out=factors.swapaxes(0, 1))
    return [Layer(each, width, 1, _bits(sources), _bits(targets)) for each in factors.reshape(count, -1)]
