"""Fields of directions, axes and angles."""

import math
from typing import Any

import numpy as np
from matplotlib.axes import Axes

from ..checks import Array, as_array, as_count, as_number, check_choice
from .canvas import axes_or_new, show_colors
from .colors import vector_colors


def directions(vectors: Any, *, points: Any = None, count: int = 24, order: str = "ij", ax: Axes | None = None) -> Axes:
    """Draw signed directions as colours, with arrows for their first two components.

    In the plane, the hue is the angle. In more dimensions, the colours are those of a normal map. Zero vectors are
    left clear.

    Args:
        vectors: A result with `.vectors`, or an array: `(height, width, c)`, or `(n, c)` with `points`.
        points: Coordinates `(n, d)`, in the order of the components. The first two are drawn.
        count: About how many arrows to draw along the longer side. With 0, there are only colours.
        order: On an image, `"ij"` if the components run down and then right, as `numpy.gradient` gives them, or
            `"xy"` if they run right and then down, as in optical flow.
        ax: The axis to draw on.
    """
    return _field(vectors, points, count, order, ax, signed=True)


def axes(vectors: Any, *, points: Any = None, count: int = 24, order: str = "ij", ax: Axes | None = None) -> Axes:
    """Draw axes, which have no sign, as colours and strokes. The arguments are those of `directions`.

    In the plane, the hue is twice the angle. In more dimensions, red, green and blue are the moduli of the first three
    components, as in diffusion imaging. Complex axes have colours only.
    """
    return _field(vectors, points, count, order, ax, signed=False)


def angles(angles: Any, *, period: float = 2 * math.pi, points: Any = None, ax: Axes | None = None) -> Axes:
    """Draw angles as hues that go once round the colour wheel in a period.

    Args:
        angles: A result with `.angles`, or an array: `(height, width)`, or `(n,)` with `points`.
        period: The angle that equals 0.
        points: Coordinates `(n, d)`. The first two are drawn.
        ax: The axis to draw on.
    """
    values = as_array(getattr(angles, "angles", angles), "angles")
    turns = values * (2 * math.pi / as_number(period, "period", positive=True))
    return directions(np.stack([np.cos(turns), np.sin(turns)], axis=-1), points=points, count=0, ax=ax)


def _field(vectors: Any, points: Any, count: int, order: str, ax: Axes | None, *, signed: bool) -> Axes:
    check_choice(order, ("ij", "xy"), "order")
    count = as_count(count, "count", minimum=0)
    values = as_array(np.ma.filled(getattr(vectors, "vectors", vectors), 0), "vectors")
    ax = axes_or_new(ax)
    show_colors(ax, vector_colors(values, signed=signed), points, "vectors")
    if not count or np.iscomplexobj(values) or values.shape[-1] < 2:
        return ax
    if points is not None and np.shape(points)[1:] >= (2,):
        step = math.ceil(len(values) / count**2)
        places = np.asarray(points)[::step, :2]
        _strokes(ax, places, values[::step], [0, 1], np.ptp(places, axis=0).max() / count or 1, signed)
    elif values.ndim == 3:
        step = math.ceil(max(values.shape[:2]) / count)
        rows, columns = (np.arange(min(step, length) // 2, length, step) for length in values.shape[:2])
        places = np.stack(np.meshgrid(columns, rows), axis=-1)
        _strokes(ax, places, values[rows][:, columns], [1, 0] if order == "ij" else [0, 1], step, signed)
    return ax


def _strokes(ax: Axes, places: Array, vectors: Array, components: list[int], length: float, signed: bool) -> None:
    norms = np.linalg.norm(vectors.astype(float), axis=-1)
    drawn = np.isfinite(norms) & (norms > 0)
    across, down = (vectors[drawn][:, components] / norms[drawn][:, None]).T
    heads: dict[str, Any] = {} if signed else {"headwidth": 1, "headlength": 0, "headaxislength": 0}
    ax.quiver(*places[drawn].T, across, down, angles="xy", scale_units="xy", scale=1.2 / length, pivot="mid", **heads)
