"""`smooth_patches`: remove noise from an image, through a flow on the frequencies of its patches."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from quiverflow.checks import Array, as_count, as_floats, as_number, check_finite
from quiverflow.tasks.arguments import AxisOptions, check_channels_last, read_input, read_mask
from quiverflow.tasks.patch_filter import extract_noise
from quiverflow.tasks.patch_noise import Noise, PatchSample, Stabilizer

_LARGEST_SIZE = 32
_CERTAIN_SIGNAL = 1e6  # in units of the noise; its square must suit the flow in float32


@dataclass(frozen=True)
class PatchSettings:
    """What `smooth_patches` worked with.

    Attributes:
        size: The side of a patch.
        strength: The factor on the noise.
        noise: The typical standard deviation of the noise in each channel, in the image's units.
    """

    size: int
    strength: float
    noise: tuple[float, ...]


@dataclass(frozen=True, repr=False, eq=False)
class PatchResult:
    """A denoised image.

    Attributes:
        image: It has the layout, units and dtype of the input, and keeps its values outside the mask.
        settings: The automatic choices, or a tuple of them for a batch.
    """

    image: Array
    settings: PatchSettings | tuple[PatchSettings, ...]

    def __repr__(self) -> str:
        items = self.settings if isinstance(self.settings, tuple) else (self.settings,)
        noise = np.mean([item.noise for item in items])
        return f"PatchResult(image {self.image.shape} {self.image.dtype}, noise {noise:.3g}, size {items[0].size})"


def smooth_patches(
    image: ArrayLike,
    *,
    size: int = 8,
    strength: float = 1.0,
    noise: ArrayLike | None = None,
    mask: ArrayLike | None = None,
    channel_axis: int | None = -1,
    batch_axis: int | None = None,
) -> PatchResult:
    """Remove noise from a grey, colour or multispectral image, and keep its edges and textures.

    In overlapping patches, an assignment flow labels each frequency as signal or noise. The noise is measured on
    the image: its size, how it changes with brightness, and how much of it neighbouring pixels share.

    Args:
        image: Of any size, unit and real dtype. Two axes are a grey image.
        size: The side of a patch, from 2 to 32. Smaller ones suit fine detail, and larger ones heavy noise.
        strength: A factor on the noise. Above 1 smooths more, and 0 changes nothing.
        noise: Its standard deviation, if known, in the image's units: one number, or one for each channel. It is
            then taken to be the same everywhere, and independent between pixels.
        mask: Which pixels take part. The others keep their values, which may be NaN.
        channel_axis: Where the channels lie, or None if there are none.
        batch_axis: An axis of images, which are treated one by one.

    Returns:
        The clean image, with the noise that was measured.
    """
    size, strength = as_count(size, "size", minimum=2), as_number(strength, "strength")
    if size > _LARGEST_SIZE:
        raise ValueError(f"size is {size}, past the limit of {_LARGEST_SIZE}. Raise strength to smooth more.")
    image = image if hasattr(image, "ndim") else as_floats(image, "image")
    depth = int(channel_axis is not None and np.ndim(image) != 2 + (batch_axis is not None))
    if np.ndim(image) != 2 + depth + (batch_axis is not None):
        raise ValueError(
            f"image has shape {np.shape(image)}. Beside channel_axis={channel_axis} and batch_axis={batch_axis} it "
            "needs rows and columns, and no more. For a stack of images or the slices of a volume, pass batch_axis."
        )
    domain, values, visible = read_input(image, "image", AxisOptions(channel_axis, batch_axis, None, None), depth=depth)
    if depth:
        check_channels_last(values, "image", domain, channel_axis)
    inside, values = read_mask(mask, domain, visible), np.asarray(values)
    result = (values if values.dtype.kind in "iu" else as_floats(values, "image")).copy(order="K")
    items = result if depth else result[..., None]
    items = items if domain.batch else items[None]
    masks = [None] * len(items) if inside is None else np.asarray(inside).reshape(items.shape[:-1])
    known = None if noise is None else _as_noise(noise, items.shape[-1])
    settings = []
    for index, (item, item_mask) in enumerate(zip(items, masks, strict=True)):
        with domain.locating((), index):
            check_finite(item if depth else item[..., 0], "image", item_mask, limit=1e30)
        noises = _denoise(np.moveaxis(item, -1, 0), item_mask, size, strength, known)
        settings.append(PatchSettings(size, strength, tuple(each.deviation for each in noises)))
    return PatchResult(domain.restore(result), tuple(settings) if domain.batch else settings[0])


def _as_noise(noise: Any, channels: int) -> list[Noise]:
    levels = [as_number(level, "noise") for level in np.ravel(noise)]
    if len(levels) not in (1, channels):
        raise ValueError(f"noise has {len(levels)} values. Pass one, or one for each of the {channels} channels.")
    return [Noise(level) for level in levels] * (channels // len(levels))


def _denoise(image: Array, mask: Array | None, size: int, strength: float, known: list[Noise] | None) -> list[Noise]:
    """Clean `image`, of shape `(channels, height, width)`, in place. Returns the noise of each channel."""
    if mask is not None and not mask.any():
        return [Noise(0.0)] * len(image)
    planes = as_floats(image, "image").copy() if mask is None else _filled(image, mask)
    sample = PatchSample(planes, None if known else mask)
    curves = {} if known else _stabilize(planes, sample)
    if curves:
        sample = PatchSample(planes, mask)
        sample.drop_extremes(list(curves))
    noises = known or sample.noise()
    noisy = [channel for channel, noise in enumerate(noises) if noise.level * strength > 0]
    if not noisy:
        return noises

    levels = np.array([noises[channel].level for channel in noisy])
    whitening = np.eye(len(image))[noisy] / levels[:, None]
    rotation = sample.principal_axes(whitening)
    # Noise that channels share, as in a grey picture stored in colour, shows only when it is measured again.
    white = 2 * sum(noise.blur > 0 for noise in noises) <= len(noisy)
    parts = [Noise(1.0)] * len(noisy) if known else sample.noise(rotation @ whitening, white=white)
    scales = strength * np.array([max(part.level, 1e-3) for part in parts])
    components = _mixed(rotation @ whitening / scales[:, None], planes, np.median(sample.means, axis=1))
    components = components.clip(-_CERTAIN_SIGNAL, _CERTAIN_SIGNAL, out=components).astype(np.float32, copy=False)
    found = extract_noise(components, size, [part.blur for part in parts])
    errors = np.tensordot((levels[:, None] * rotation.T * scales).astype(planes.dtype), found, 1)

    for channel, error in zip(noisy, errors, strict=True):
        clean = np.subtract(planes[channel], error, out=error)
        if curve := curves.get(channel):
            clean = np.interp(clean, curve.expected, curve.values)
        _store(clean, image[channel], mask)
    return noises


def _stabilize(planes: Array, sample: PatchSample) -> dict[int, Stabilizer]:
    """Even out, in place, noise that depends on brightness. Returns the map of each channel that needed one."""
    curves = {}
    for channel, plane in enumerate(planes):
        if curve := sample.stabilizer(channel, float(plane.min()), float(plane.max())):
            plane[:], curves[channel] = np.interp(plane, curve.values, curve.mapped), curve
    return curves


def _mixed(matrix: Array, planes: Array, offsets: Array) -> Array:
    return np.tensordot(matrix.astype(planes.dtype), planes - offsets.astype(planes.dtype)[:, None, None], 1)


def _store(clean: Array, target: Array, mask: Array | None) -> None:
    if target.dtype.kind in "iu":
        limits = np.iinfo(target.dtype)
        clean = clean.round(out=clean).clip(limits.min, np.nextafter(limits.max + 1.0, 0, dtype=clean.dtype))
    np.copyto(target, clean, casting="unsafe", where=True if mask is None else mask)


def _filled(image: Array, mask: Array) -> Array:
    """Continue an image past its mask with the nearest local means: copies of a noisy pixel would pass for an edge."""
    from scipy import ndimage

    values = as_floats(np.where(mask, image, 0), "image")
    means = ndimage.uniform_filter(values, 5, axes=(1, 2))
    means /= np.where(mask, ndimage.uniform_filter(mask.astype(values.dtype), 5), 1)
    rows, columns = ndimage.distance_transform_edt(~mask, return_distances=False, return_indices=True)
    return np.where(mask, values, means[:, rows, columns])
