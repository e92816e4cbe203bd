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
        self.points, self.spacing, self.aspect = source.points, None, 1.0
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

    def cut(self, values: Any) -> Any:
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
        return np.asarray(values[tuple(slice(None, None, self.step * sign) for sign in directions)])

    def labels(self, values: Any, image: Any = None, **style: Any) -> Panel:
        if self.spacing:
            return partial(plot.slices, values, image=self.cut(image), spacing=self.spacing, **style)
        return partial(plot.labels, values, image=self.cut(image), points=self.points, **style)

    def vectors(self, values: Any, *, signed: bool) -> Panel:
        if self.spacing:
            return partial(plot.slices, values, spacing=self.spacing, signed=signed)
        # A file does not say which way its components point, so there are colours and no arrows.
        return partial(plot.directions if signed else plot.axes, values, points=self.points, count=0)

    def image(self, values: Any) -> Panel:
        if self.spacing:
            return partial(plot.slices, values.reshape(*values.shape[:3], -1).mean(-1), spacing=self.spacing)
        dimensions = len(self.grid.space) if self.grid else 1
        return partial(show_colors, colors=photo_colors(values, dimensions), points=self.points, name="image")

    def save(self, path: Path, before: Panel, after: Panel, *, legend: float = 0) -> None:
        draw(path, {"input": before, "result": after}, self.aspect, legend=legend)
