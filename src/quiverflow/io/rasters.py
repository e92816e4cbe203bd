"""A gridded file as its header describes it, and moving values between named axes.

Axes have one letter each: `x`, `y` and `z` in space, `c` for channels and `b` for a batch.
"""

import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np

from ..checks import Array


@dataclass(frozen=True)
class Place:
    """Where a grid lies in the world."""

    spacing: Mapping[str, float] = field(default_factory=dict)
    unit: str | None = None
    affine: Array | None = None  # from (x, y, z, 1) indices of voxel centres
    header: Any = None  # of a NIfTI or MGZ file
    geotags: tuple[tuple[Any, ...], ...] = ()


@dataclass(frozen=True)
class Notes:
    """What a file knows besides its values."""

    place: Place = field(default_factory=Place)
    nodata: float | None = None
    palette: Array | None = None  # (n, 4) bytes: red, green, blue and alpha
    intent: str | None = None  # in NIfTI's words, such as "label" or "symmetric matrix"
    picture: bool = False  # channels are grey, or red, green and blue
    alpha: bool = False  # the last channel is opacity
    lossy: bool = False
    valid: Array | None = None  # to write as GDAL's mask, with axes y and x


@dataclass(frozen=True)
class Raster:
    """A file whose header has been read. `axes` is None if the file does not say what they mean."""

    path: Path
    shape: tuple[int, ...]
    dtype: np.dtype
    axes: str | None
    load: Callable[[], Array]
    tiles: Callable[[], Any] | None = None  # the same values as a Dask array, if the format can be read in parts
    notes: Notes = field(default_factory=Notes)
    mask: "Raster | None" = None  # not zero where there is data

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    @property
    def nbytes(self) -> int:
        return self.size * self.dtype.itemsize

    @property
    def channels(self) -> int:
        return self.length("c")

    @property
    def is_scan(self) -> bool:
        return self.notes.place.header is not None

    def length(self, letter: str) -> int:
        """The length of a named axis, or 1 if there is none."""
        return dict(zip(self.axes or "", self.shape, strict=False)).get(letter, 1)


def spatial(axes: str) -> str:
    return "".join(letter for letter in axes if letter in "xyz")


def is_colorful(palette: Array | None) -> bool:
    """Whether there is a palette, and it is more than a ramp of greys."""
    return palette is not None and bool((palette[:, :3] != palette[:, :1]).any())


def if_clear(axes: str) -> str | None:
    """The letters that a file gives its axes, unless one is unknown (?) or comes twice."""
    return axes if "?" not in axes and len(set(axes)) == len(axes) else None


def arrange(values: Any, axes: str, wanted: str) -> Any:
    """View `values` with the axes `wanted`. Axes of length 1 are dropped or added as needed."""
    dropped = tuple(index for index, letter in enumerate(axes) if letter not in wanted)
    kept = [letter for letter in axes if letter in wanted]
    values = values.squeeze(dropped) if dropped else values
    values = values.transpose([kept.index(letter) for letter in wanted if letter in kept])
    if len(kept) == len(wanted):
        return values
    return values[tuple(slice(None) if letter in kept else None for letter in wanted)]


def narrowed(values: Array, choices: tuple[str, ...], what: str) -> Array:
    """Integers in their own type if it is among `choices`, and otherwise in the first that holds them all."""
    if values.dtype.name in choices:
        return values
    low, high = int(values.min()), int(values.max())
    for choice in choices:
        if np.iinfo(choice).min <= low and high <= np.iinfo(choice).max:
            return values.astype(choice)
    raise ValueError(f"{what} cannot hold values from {low} to {high}. Write .tif or .npy instead.")
