"""What every picture needs: an axis, colours on it, and users' text made safe for it."""

from typing import Any

import numpy as np
from matplotlib.axes import Axes

from ..checks import Array, as_array


def axes_or_new(ax: Axes | None, **options: Any) -> Axes:
    """Return `ax`, or the only axis of a new figure."""
    if ax is not None:
        return ax
    from matplotlib import pyplot

    return pyplot.figure(layout="constrained").add_subplot(**options)


def plain(text: object) -> str:
    """Escape text so that Matplotlib does not read it as mathematics."""
    return str(text).replace("$", r"\$")


def show_colors(ax: Axes, colors: Array, points: Any, name: str) -> None:
    """Draw one colour a vertex: at `points`, or else as an image, or as a band for a sequence."""
    if points is not None:
        places = as_array(points, "points")
        places = places.reshape(len(places), -1)
        if colors.shape[:-1] != places.shape[:1]:
            raise ValueError(f"{name} covers shape {colors.shape[:-1]}, but there are {len(places)} points.")
        heights = places[:, 1] if places.shape[1] > 1 else np.zeros(len(places))
        ax.scatter(places[:, 0], heights, c=colors, s=np.clip(2e4 / len(places), 0.5, 25), linewidths=0)
        ax.set_aspect("equal")
    elif colors.ndim == 2:
        ax.imshow(colors[None], aspect="auto", interpolation="nearest")
        ax.set_yticks([])
    elif colors.ndim == 3:
        ax.imshow(colors, interpolation="nearest")
        ax.set(xticks=[], yticks=[])
    else:
        raise ValueError(f"{name} covers shape {colors.shape[:-1]}. Draw a volume with qf.plot.slices.")
