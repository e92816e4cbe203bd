"""Input and result, side by side."""

import math
from collections.abc import Callable, Mapping
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from matplotlib.figure import Figure

from .. import plot
from ..io.formats import suffix
from ..io.rasters import arrange
from ..io.safety import replacing
from ..plot.canvas import show_colors
from ..plot.colors import photo_colors
from .grids import Grid

Panel = Callable[..., Any]


def draw(path: Path, panels: Mapping[str, Panel], aspect: float = 1, *, legend: float = 0) -> None:
    """Save titled panels, each `aspect` times as wide as high, with `legend` inches to spare on the right."""
    aspect = min(max(aspect, 0.5), 3.5)
    stacked = aspect > 2
    rows, columns = (len(panels), 1) if stacked else (1, len(panels))
    height = 3.2 if stacked else 4
    figure = Figure((columns * height * aspect + legend, rows * (height + 0.4)), dpi=110, layout="constrained")
    for ax, (title, panel) in zip(figure.subplots(rows, columns, squeeze=False).flat, panels.items(), strict=True):
        panel(ax=ax)
        ax.set_title(title)
    with replacing(path) as scratch:
        figure.savefig(scratch, format=suffix(path)[1:], bbox_inches="tight")


class View:
    """How a job's arrays are shown: as points, an image or slices, thinned out to what a screen can hold."""

    def __init__(self, source: Any) -> None:
        self.points, self.aspect = source.points, 1.0
        self.spacing: list[float] = []
        self.grid = source if isinstance(source, Grid) else None
        if self.grid is None or len(self.grid.space) == 1:
            self.aspect = 3.5 if self.points is None else 1.0
            return
        self.letters = "".join(sorted(self.grid.space, reverse=True))
        lengths = [self.grid.shape[self.grid.order.index(letter)] for letter in self.letters]
        self.step = math.ceil(max(lengths) / (1024 if len(lengths) == 2 else 256))
        self.aspect = lengths[-1] / lengths[-2]
        if len(lengths) == 3:
            self.spacing = [self.grid.spacing[self.grid.space.index(letter)] for letter in self.letters]
            self.aspect = 3
            self.lengths = [math.ceil(length / self.step) for length in lengths]
            self.planes = [(slice(None),) * axis + (length // 2,) for axis, length in enumerate(self.lengths)]

    def cut(self, values: Any) -> Any:
        """The values that will be seen. Those of a volume's three slices come in one list."""
        if self.grid is None or values is None:
            return values
        extra = "cd"[: values.ndim - len(self.grid.order)]
        values = self.grid.enlarged(values)
        values = values[0] if "b" in self.grid.order else values
        if len(self.grid.space) == 1:
            return np.asarray(values)
        values = arrange(values, self.grid.space + extra, self.letters + extra)
        # Scans count y and z upward.
        directions = [-1 if self.grid.place.header and letter != "x" else 1 for letter in self.letters]
        values = values[tuple(slice(None, None, self.step * sign) for sign in directions)]
        if not self.spacing:
            return np.asarray(values)
        return np.concatenate([np.asarray(values[plane]).reshape(-1, *values.shape[3:]) for plane in self.planes])

    def _slices(self, values: Any, image: Any = None, **style: Any) -> Panel:
        def volume(listed: Any) -> Any:
            result = np.zeros((*self.lengths, *listed.shape[1:]), listed.dtype)
            for plane in self.planes:
                part, listed = np.split(listed, [math.prod(result[plane].shape[:2])])
                result[plane] = part.reshape(result[plane].shape)
            return result

        def panel(ax: Any) -> None:
            grey = None if image is None else volume(_grey(image))
            plot.slices(volume(values), image=grey, spacing=self.spacing, ax=ax, **style)
            for caption, letter in zip(ax.texts, self.letters, strict=True):
                caption.set_text(f"halfway along {letter}")

        return panel

    def labels(self, values: Any, image: Any = None, **style: Any) -> Panel:
        if self.spacing:
            return self._slices(values, self.cut(image), **style)
        return partial(plot.labels, values, image=self.cut(image), points=self.points, **style)

    def vectors(self, values: Any, *, signed: bool) -> Panel:
        if self.spacing:
            return self._slices(values, signed=signed)
        # A file does not say which way its components point, so there are colours and no arrows.
        return partial(plot.directions if signed else plot.axes, values, points=self.points, count=0)

    def image(self, values: Any) -> Panel:
        if self.spacing:
            return self._slices(_grey(values))
        dimensions = len(self.grid.space) if self.grid else 1
        return partial(show_colors, colors=photo_colors(values, dimensions), points=self.points, name="image")

    def save(self, path: Path, before: Panel, after: Panel, *, legend: float = 0) -> None:
        draw(path, {"input": before, "result": after}, self.aspect, legend=legend)


def _grey(listed: Any) -> Any:
    return listed.reshape(len(listed), -1).mean(-1, dtype=np.float32)
