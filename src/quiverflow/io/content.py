"""What pixels mean: transparency, nodata, palettes and colour-coded labels.

Values have their channels last here, if they have several, and may be Dask arrays.
"""

import math
from typing import Any

import numpy as np

from ..checks import Array
from .rasters import Raster
from .safety import FileError

CLEAR = 1 << 24  # the label of transparent pixels, just past every colour 0xRRGGBB
GAP = -(1 << 31)  # the label of nodata among floats, where it may be NaN or too large for an integer


def has_data(values: Any, raster: Raster) -> Any:
    """Where a pixel is neither transparent nor nodata, or None if the file marks no such pixels."""
    nodata = raster.notes.nodata
    if raster.notes.alpha:
        return values[..., -1] > 0
    if nodata is None:
        return None
    with np.errstate(over="ignore"):
        marked = np.isnan(values) if math.isnan(nodata) else values == nodata
    if raster.channels == 1:
        return ~marked
    # A valid pixel can have 0 or 255 in one band, but not -9999 or NaN.
    return ~(marked.all(-1) if nodata >= -1 else marked.any(-1))


def as_image(values: Any, raster: Raster) -> Any:
    """Colours or intensities, without alpha."""
    palette, colorful = raster.notes.palette, raster.notes.intent == "label"
    if palette is not None and (colorful or raster.notes.picture):
        return (palette[:, :3] if colorful else palette[:, 0]).take(np.asarray(values), axis=0, mode="clip")
    if raster.notes.alpha:
        return values[..., 0] if raster.channels == 2 else values[..., :-1]
    return values


def as_guide(values: Any, raster: Raster) -> Any:
    """Like `as_image`, with a typical value in place of nodata, which would pass for the strongest edge of all."""
    image = as_image(values, raster)
    if raster.notes.nodata is None:
        return image
    valid = has_data(values, raster)
    sparse = tuple(slice(None, None, max(1, length // 64)) for length in valid.shape)
    sample = np.asarray(image[sparse])[np.asarray(valid[sparse])]
    typical = np.asarray(np.median(sample, axis=0) if len(sample) else 0, image.dtype)
    return np.where(valid[..., None] if image.ndim > valid.ndim else valid, image, typical)


def as_inside(values: Any, raster: Raster) -> Any:
    """A mask: the opaque part of a cut-out, and otherwise wherever it is not zero."""
    valid = has_data(values, raster)
    if raster.notes.alpha and not valid.all():
        return valid
    if values.dtype == bool and raster.channels == 1:
        return values
    if raster.notes.picture and (palette := raster.notes.palette) is not None:
        # Programs that shrink a PNG number its colours as they like.
        colors = palette.take(values, axis=0, mode="clip")
        for inside in colors[..., 3] > 0, colors[..., :3].any(-1):
            if not inside.all():
                return inside
    values = values[..., :-1] if raster.notes.alpha else values
    # JPEG leaves faint ripples in the black.
    inside = values > 127 if raster.notes.lossy else (values != 0) & ~np.isnan(values)
    inside = inside.any(-1) if raster.channels > 1 else inside
    return inside if valid is None else inside & valid


def as_labels(values: Any, raster: Raster) -> tuple[Any, bool]:
    """Integer labels, and whether they stand for colours, as 0xRRGGBB or `CLEAR`."""
    if raster.notes.lossy:
        raise FileError(raster.path, "JPEG compression has changed its labels. Save the label map as PNG.")
    if raster.channels == 1:
        return _whole(values, raster), False
    if not raster.notes.picture or values.dtype != np.uint8:
        raise FileError(
            raster.path,
            f"it has {raster.channels} channels, and a label map has one. "
            "If they are slices or frames, say so with --axes or --batch-axis.",
        )
    values = np.asarray(values)
    colors = values[..., [0, 1, 2] if raster.channels > 2 else [0, 0, 0]]
    opaque = values[..., -1] > 0 if raster.notes.alpha else np.True_
    if opaque.all() and (colors == colors[..., :1]).all():
        return colors[..., 0], False
    codes = np.where(opaque, colors @ np.array([1 << 16, 1 << 8, 1], np.int32), CLEAR)
    if (count := len(np.unique(codes))) > 1000:
        raise FileError(raster.path, f"it has {count} colours. Paint labels in flat colours, with no antialiasing.")
    return codes, True


def _whole(labels: Any, raster: Raster) -> Any:
    """Scans and maps often store their labels as floats."""
    if labels.dtype.kind in "biu":
        return labels
    if raster.notes.nodata is not None:
        labels = np.where(has_data(labels, raster), labels, np.float32(GAP))
    if labels.dtype.kind == "c" or not ((labels == np.round(labels)) & (abs(labels) <= np.float32(-GAP))).all():
        raise FileError(raster.path, "its values are not all whole numbers, so it is no label map. Check --kind.")
    return labels.astype(np.int32)


def code_colors(codes: Array) -> Array:
    """The RGBA bytes that labels from `as_labels` stand for."""
    channels = [codes >> 16 & 255, codes >> 8 & 255, codes & 255, 255 * (codes < CLEAR)]
    return np.stack(channels, axis=-1).astype(np.uint8)


def as_type(values: Any, dtype: np.dtype) -> Any:
    """Round and clip an image back into the integers that it came in."""
    if dtype.kind not in "iu":
        return values
    return np.clip(np.round(values), np.iinfo(dtype).min, np.iinfo(dtype).max).astype(dtype)
