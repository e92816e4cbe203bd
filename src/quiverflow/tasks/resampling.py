"""Bring coarse scores up to a guide's grid, as PyTorch's `interpolate` does with `align_corners=False`.

The same code serves NumPy and Dask arrays. Sizes are those of the leading axes, and any others are left alone.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np


def is_coarser(coarse: Sequence[int], fine: Sequence[int]) -> bool:
    """Whether one factor takes every axis of `coarse` to `fine`, up to rounding. A slip of one pixel does not count."""
    pairs = list(zip(coarse, fine, strict=True))
    least = max(long / (short + 1) for short, long in pairs)
    most = min(long / (short - 1) if short > 1 else np.inf for short, long in pairs)
    slip = all(long - short <= 1 and long < 2 * short for short, long in pairs)
    return all(short < long or long == 1 for short, long in pairs) and least < most and not slip


def nearest(array: Any, sizes: Sequence[int]) -> Any:
    """Resize by taking the value under each new pixel's centre."""
    for axis, size in enumerate(sizes):
        if size != array.shape[axis]:
            array = np.take(array, (2 * np.arange(size) + 1) * array.shape[axis] // (2 * size), axis)
    return array


def linear(array: Any, sizes: Sequence[int]) -> Any:
    """Resize floats by linear interpolation along each axis."""
    # The first axis comes last: the largest step then copies whole rows.
    for axis, size in reversed(list(enumerate(sizes))):
        if size != (length := array.shape[axis]):
            places = np.clip((np.arange(size) + 0.5) * (length / size) - 0.5, 0, length - 1)
            before = places.astype(np.intp)
            share = (places - before).astype(array.dtype).reshape(-1, *[1] * (array.ndim - axis - 1))
            after = np.minimum(before + 1, length - 1)
            array = np.take(array, before, axis) * (1 - share) + np.take(array, after, axis) * share
    return array
