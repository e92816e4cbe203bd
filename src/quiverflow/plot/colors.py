"""Colours for labels and vectors. NumPy alone, so that writing a palette does not load Matplotlib."""

import numpy as np

from ..checks import Array

# Tableau's twenty colours, with the dark ones first.
_FIRST = np.frombuffer(
    bytes.fromhex(
        "1f77b4 ff7f0e 2ca02c d62728 9467bd 8c564b e377c2 7f7f7f bcbd22 17becf"
        "aec7e8 ffbb78 98df8a ff9896 c5b0d5 c49c94 f7b6d2 c7c7c7 dbdb8d 9edae5"
    ),
    np.uint8,
).reshape(-1, 3)
_GOLDEN = (5**0.5 - 1) / 2


def label_colors(values: Array) -> Array:
    """RGBA bytes that depend on the label's value alone, so that pictures agree. Negative labels are clear."""
    values = np.asarray(values).astype(np.int64)
    later = 255 * (0.15 + 0.85 * hues(values * _GOLDEN)) * (1 - 0.2 * (values[..., None] % 3))
    colors = np.where(values[..., None] < len(_FIRST), _FIRST[values % len(_FIRST)], later)
    return np.concatenate([colors, 255 * (values[..., None] >= 0)], axis=-1).astype(np.uint8)


def hues(turns: Array) -> Array:
    """RGB in 0 to 1, once round the colour wheel for each turn."""
    return 0.5 + 0.5 * np.cos(2 * np.pi * (turns[..., None] - np.arange(3) / 3))


def vector_colors(vectors: Array, *, signed: bool) -> Array:
    """RGBA in 0 to 1. Zero vectors are clear.

    In the plane, the hue is the angle. Otherwise red, green and blue are the first three components, as in a normal
    map if they are `signed`, and in modulus, as in diffusion imaging, if not.
    """
    vectors = np.nan_to_num(vectors.astype(np.result_type(vectors, float)), posinf=0, neginf=0)
    lengths = np.linalg.norm(vectors, axis=-1, keepdims=True)
    unit = vectors / np.where(lengths > 0, lengths, 1)
    if unit.shape[-1] == 2 and not np.iscomplexobj(unit):
        colors = hues(np.arctan2(unit[..., 1], unit[..., 0]) / (2 * np.pi if signed else np.pi))
    elif unit.shape[-1] == 1 and np.iscomplexobj(unit):
        colors = hues(np.angle(unit[..., 0]) / (2 * np.pi))
    else:
        first = unit[..., np.arange(3) % unit.shape[-1]]
        colors = (first.real + 1) / 2 if signed else abs(first)
    return np.concatenate([colors.clip(0, 1), lengths > 0], axis=-1)


def photo_colors(image: Array, dimensions: int) -> Array:
    """RGB in 0 to 1 for an image in any units, from its first three channels or its first one."""
    image = image.reshape(*image.shape[:dimensions], -1)
    image = image[..., :3] if image.shape[-1] >= 3 else image[..., [0, 0, 0]]
    if image.dtype == np.uint8:
        return image / 255
    image = abs(image) if np.iscomplexobj(image) else image.astype(float)
    finite = image[np.isfinite(image)]
    low, high = np.percentile(finite, [1, 99]) if finite.size else (0, 1)
    return np.nan_to_num((image - low) / ((high - low) or 1)).clip(0, 1)
