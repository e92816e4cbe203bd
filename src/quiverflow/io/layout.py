"""What the axes of a file mean, and how the files of one job lie against each other."""

from dataclasses import replace
from itertools import product
from typing import Any

import numpy as np

from ..checks import Array
from ..tasks.scores import MOST_CLASSES
from .rasters import Raster, spatial
from .safety import FileError
from .scans import reoriented

_SCAN_ADVICE = "zyx for SimpleITK's arrays, czyx for nnU-Net's scores, xyz or xyzc for NiBabel's"


def check_letters(axes: str) -> None:
    if set(axes) - set("xyzcb") or len(set(axes)) < len(axes) or not spatial(axes):
        raise ValueError(f"--axes is {axes!r}. Use x, y and z for space, c for channels and b for a batch, each once.")


def named(
    raster: Raster,
    *,
    axes: str | None,
    channel_axis: int | None,
    batch_axis: int | None,
    dimensions: int,
    channels: bool | None,
) -> Raster:
    """Name the input's axes, from the options and from what the file says.

    A bare array has `dimensions` spatial axes, and then channels: always, never or, with None, if an axis is left.
    """
    count = len(raster.shape)
    if axes is not None and (not raster.is_scan or (axes.startswith("xyz") and len(axes) == count)):
        if len(axes) != count:
            raise FileError(raster.path, f"it has shape {raster.shape}, but --axes {axes} names {len(axes)} axes.")
        return replace(raster, axes=axes)
    given = {}
    for letter, option, index in ("c", "--channel-axis", channel_axis), ("b", "--batch-axis", batch_axis):
        if index is not None:
            if not -count <= index < count or index % count in given:
                raise FileError(raster.path, f"it has shape {raster.shape}, so {option} cannot be {index}.")
            given[index % count] = letter
    own = "".join(given.get(index, letter) for index, letter in enumerate(raster.axes or ""))
    if len(set(own)) == count and (raster.is_scan or {"x", "y"} <= set(own)):
        return replace(raster, axes=own)
    free = [index for index in range(count) if index not in given]
    if channel_axis is None and free and (channels or (channels is None and len(free) > dimensions)):
        last = raster.shape[free[-1]]
        # An array with its channels first would otherwise pass for a thin image with very many.
        if last > 4 and any(raster.shape[index] <= last for index in free[:-1]):
            raise FileError(
                raster.path,
                f"it has shape {raster.shape}, and does not say which axis holds the channels. "
                "Pass --channel-axis 0 or -1, or name every axis: --axes cyx, say, or zyx if there are no channels.",
            )
        given[free.pop()] = "c"
    if len(free) != dimensions:
        raise FileError(raster.path, f"it has shape {raster.shape}. {_advice(len(free), dimensions, given)}")
    given |= dict(zip(free, "zyx"[-dimensions:], strict=True))
    return replace(raster, axes="".join(given[index] for index in range(count)))


def _advice(found: int, dimensions: int, given: dict[int, str]) -> str:
    if dimensions != 2:
        return f"That leaves {found} spatial axes, but the options call for {dimensions}. Name them with --axes."
    if found < 2:
        return "It is no image: pass --graph or --points for points, or --spacing 1 for a sequence."
    volume, batch = ("zyxc or czyx", "byxc or bcyx") if "c" in given.values() else ("zyx", "byx")
    return f"Say what its axes mean: --axes {volume} for a volume, or {batch} for a batch of images."


def summing_axis(values: Any) -> int | None:
    """The axis along which a sample of a NumPy or Dask array sums to 1, as probabilities do, if there is one."""
    total = np.iinfo(values.dtype).max if values.dtype.kind == "u" else 1
    # A sample from all over a Dask array would read every chunk.
    spread = isinstance(values, np.ndarray)
    sample = [slice(0, n, max(1, n // 12)) if spread else slice(n // 2, n // 2 + 12) for n in values.shape]
    shares = {}
    for axis, length in enumerate(values.shape):
        if not 1 < length <= MOST_CLASSES:
            continue
        with np.errstate(all="ignore"):
            sums = np.asarray(values[(*sample[:axis], slice(None), *sample[axis + 1 :])]).sum(axis, float) / total
        ones = abs(sums - 1) < 0.02
        # Pixels without data sum to 0, NaN or a negative number.
        if ones.sum() > 0.9 * (sums > 0).sum():
            shares[axis] = ones.mean()
    best = [axis for axis, share in shares.items() if share == max(shares.values())]
    return best[0] if len(best) == 1 else None


def check_meeting(array: Raster, other: str) -> None:
    """Refuse a bare array beside a scan, as tools store the same volume in opposite orders."""
    if array.axes is None:
        raise FileError(
            array.path,
            f"it does not say in which order its axes come, and must be matched to {other}. "
            f"Pass --axes: {_SCAN_ADVICE}.",
        )


def beside(other: Raster, main: Raster, order: str | None, sliced: str = "") -> Raster:
    """Name the axes of a guide, mask or reference, and check that it covers the same ground as `main`.

    A bare array has its spatial axes in `order`, which is None if `main` is a scan and the user gave none. `sliced`
    is the spatial axis that `main` treats as a batch, if any.
    """
    if other.is_scan and main.is_scan:
        other = reoriented(other, main)
    if sliced and other.axes:
        other = replace(other, axes=other.axes.replace(sliced, "b"))
    if other.axes is None or (scale_of(other, main) is None and not other.is_scan and not other.notes.picture):
        if order is None:
            check_meeting(other, str(main.path))
        other = _fitted(other, main, order or "zyx")
    if scale_of(other, main) is None:
        letters = spatial(main.axes or "")
        found, expected = (tuple(map(raster.length, letters)) for raster in (other, main))
        swapped = found != expected and sorted(found) == sorted(expected)
        advice = "Its axes are in another order: check --axes, or a photo's EXIF rotation." if swapped else "Resize it."
        raise FileError(
            other.path,
            f"its shape {other.shape} does not match {main.path}, whose axes {letters} have {expected}. {advice}",
        )
    _check_ground(other, main)
    return other


def _fitted(other: Raster, main: Raster, order: str) -> Raster:
    """Try the layouts that a bare array can have, starting with the one most like the input's."""
    own = main.axes or ""
    like_input = [] if main.is_scan else [own, own.replace("c", ""), own.replace("b", "")]
    bases = [order, *(["b" + order] if "b" in own else []), "".join(a for a in order if main.length(a) > 1)]
    layouts = like_input + [layout for base in bases for layout in (base, base + "c", "c" + base)]
    candidates = [replace(other, axes=layout) for layout in layouts if len(layout) == len(other.shape)]
    fitting = [candidate for candidate in candidates if scale_of(candidate, main)]
    if not candidates:
        raise FileError(other.path, f"its shape {other.shape} does not match {main.path}, which has {main.shape}.")
    return min(fitting, key=lambda candidate: scale_of(candidate, main) or 1, default=candidates[0])


def scale_of(other: Raster, main: Raster) -> float | None:
    """How many times finer `other` is than `main`, or None unless that is about the same along every axis."""
    if other.length("b") not in (1, main.length("b")):
        return None
    pairs = [(other.length(a), main.length(a)) for a in "xyz" if other.length(a) > 1 or main.length(a) > 1]
    if all(fine == coarse for fine, coarse in pairs):
        return 1
    scale = max(pairs)[0] / max(pairs)[1]
    # A strided network rounds each length up or down.
    even = all(fine > coarse and abs(fine / scale - coarse) <= 1 for fine, coarse in pairs)
    return scale if even else None


def _check_ground(other: Raster, main: Raster) -> None:
    affine, target = other.notes.place.affine, main.notes.place.affine
    if affine is None or target is None or other.is_scan != main.is_scan:
        return
    corners = np.array(list(product((0, 1), repeat=3)))

    def indices(raster: Raster) -> Array:
        return np.column_stack([corners * list(map(raster.length, "xyz")) - 0.5, np.ones(8)]).T

    gap = abs(np.linalg.solve(target, affine @ indices(other)) - indices(main)).max()
    if gap > 0.5:
        raise FileError(
            other.path, f"it lies up to {gap:.3g} pixels away from {main.path} in the world. Resample it to that grid."
        )
