"""Label maps, labelled points and slices of volumes."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.colors import to_rgba
from matplotlib.patches import Patch

from ..checks import Array, as_array, check_shape
from .canvas import axes_or_new, plain, show_colors
from .colors import label_colors, photo_colors, vector_colors

ByLabel = Mapping[int, Any] | Sequence[Any] | None
_LONGEST_LEGEND = 24


def labels(
    labels: Any,
    *,
    image: Any = None,
    points: Any = None,
    names: ByLabel = None,
    colors: ByLabel = None,
    opacity: float = 0.6,
    legend: bool = True,
    ax: Axes | None = None,
) -> Axes:
    """Draw a label map, alone or over an image, or labelled points.

    A label has the same colour in every picture. Negative and masked labels are left clear.

    Args:
        labels: A result with `.labels`, or integers: `(height, width)`, or `(n,)` with `points`.
        image: A grey or colour image in any units, with channels last, to show through the labels.
        points: Coordinates `(n, d)`. The first two are drawn.
        names: Each label's name in the legend, as a mapping or a sequence.
        colors: Each label's Matplotlib colour, as a mapping or a sequence.
        opacity: How much the labels cover `image`, from 0 to 1.
        legend: Whether to list the labels present; of more than 24, the commonest.
        ax: The axis to draw on.
    """
    values = _label_values(labels)
    ax = axes_or_new(ax)
    show_colors(ax, _overlay(values, image, colors, opacity), points, "labels")
    if legend:
        _add_legend(ax, values, names, colors)
    return ax


def slices(
    volume: Any,
    *,
    image: Any = None,
    at: Sequence[int] | None = None,
    spacing: Sequence[float] = (1, 1, 1),
    names: ByLabel = None,
    colors: ByLabel = None,
    signed: bool = False,
    legend: bool = True,
    ax: Axes | None = None,
) -> Axes:
    """Draw three perpendicular slices of a volume side by side, to scale.

    Args:
        volume: A result, or an array with three spatial axes: integer labels, real intensities, or vectors along a
            fourth axis.
        image: A volume of intensities to show through labels.
        at: The voxel where the slices cross. The default is the centre.
        spacing: The size of a voxel along each axis.
        names: Each label's name, as in `labels`.
        colors: Each label's colour, as in `labels`.
        signed: Whether opposite vectors get different colours.
        legend: Whether to list the labels in the slices.
        ax: The axis to draw on.
    """
    volume = getattr(volume, "labels", getattr(volume, "vectors", volume))
    volume = volume if hasattr(volume, "shape") else as_array(volume, "volume")
    if volume.ndim not in (3, 4):
        raise ValueError(f"volume has shape {volume.shape}. It needs three spatial axes, and a fourth for vectors.")
    at = [length // 2 for length in volume.shape[:3]] if at is None else at
    if image is not None:
        check_shape(tuple(np.shape(image)[:3]), tuple(volume.shape[:3]), "image")
    cuts = [(slice(None),) * axis + (index,) for axis, index in enumerate(at)]

    def listed(array: Any) -> Any:
        """The three slices in one list, so that they share one contrast."""
        return np.ma.concatenate([np.asanyarray(array[cut]).reshape(-1, *array.shape[3:]) for cut in cuts])

    ax = axes_or_new(ax)
    if volume.ndim == 4:
        rgba = vector_colors(listed(volume).filled(0), signed=signed)
    elif (values := listed(volume)).dtype.kind in "biu":
        values = _label_values(values)
        rgba = _overlay(values, None if image is None else listed(image), colors, 0.6)
        if legend:
            _add_legend(ax, values, names, colors)
    else:
        rgba = photo_colors(values.filled(np.nan), 1)
    extents = np.multiply(volume.shape[:3], spacing)
    left, gap = 0.0, 0.04 * extents.max()
    for axis, index in enumerate(at):
        (rows, columns), (height, width) = np.delete(volume.shape[:3], axis), np.delete(extents, axis)
        plane, rgba = np.split(rgba, [rows * columns])
        ax.imshow(plane.reshape(rows, columns, -1), extent=(left, left + width, height, 0), interpolation="nearest")
        ax.text(left + width / 2, height + gap / 2, f"axis {axis} at {index}", ha="center", va="top", size="small")
        left += width + gap
    ax.set(xlim=(0, left - gap), ylim=(extents[:2].max(), 0))
    ax.set_axis_off()
    return ax


def _label_values(labels: Any) -> Array:
    labels = getattr(labels, "labels", labels)
    values = as_array(labels, "labels")
    if values.dtype.kind not in "biu" and not (values == values.round()).all():
        raise ValueError("labels must be whole numbers. For class scores, pass scores.argmax(-1).")
    return np.where(np.ma.getmask(labels), -1, values.astype(np.int64))


def _entry(table: ByLabel, value: int, default: Any) -> Any:
    if table is None or value < 0:
        return default
    if isinstance(table, Mapping):
        return table.get(value, default)
    return table[value] if value < len(table) else default


def _colors_of(present: Array, colors: ByLabel) -> Array:
    defaults = label_colors(present) / 255
    if colors is None:
        return defaults
    return np.array([to_rgba(_entry(colors, *pair)) for pair in zip(present.tolist(), defaults, strict=True)])


def _overlay(values: Array, image: Any, colors: ByLabel, opacity: float) -> Array:
    present, inverse = np.unique(values, return_inverse=True)
    rgba = _colors_of(present, colors).astype(np.float32)[inverse.reshape(values.shape)]
    if image is None:
        return rgba
    image = as_array(image, "image")
    check_shape(image.shape[: values.ndim], values.shape, "image")
    # In grey, so that the image does not change the labels' hues.
    grey = photo_colors(image, values.ndim).mean(-1, keepdims=True)
    cover = opacity * rgba[..., 3:]
    return (cover * rgba[..., :3] + (1 - cover) * grey).clip(0, 1)


def _add_legend(ax: Axes, values: Array, names: ByLabel, colors: ByLabel) -> None:
    present, counts = np.unique(values[values >= 0], return_counts=True)
    listed = np.sort(present[np.argsort(-counts, kind="stable")[:_LONGEST_LEGEND]])
    if not len(listed):
        return
    ax.legend(
        [Patch(color=color) for color in _colors_of(listed, colors)],
        [plain(_entry(names, value, value)) for value in listed.tolist()],
        title=f"{len(listed)} of {len(present)}" if len(listed) < len(present) else None,
        loc="center left",
        bbox_to_anchor=(1, 0.5),
        ncols=1 + len(listed) // 17,
        frameon=False,
        fontsize="small",
        labelspacing=0.35,
    )
