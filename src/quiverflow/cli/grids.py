"""One input on a grid, with the files that go with it, as arguments for a task."""

import math
import operator
from dataclasses import replace
from functools import reduce
from importlib.util import find_spec
from typing import Any

import numpy as np

from ..checks import MissingExtraError, require
from ..io import layout
from ..io.content import as_guide, as_inside, has_data
from ..io.formats import SCANS, TABLES, open_raster, suffix
from ..io.rasters import Place, Raster, arrange, spatial
from ..io.safety import FileError
from ..tasks.driver import WORKING_BYTES
from ..tasks.resampling import nearest
from .choices import GIB, memory
from .jobs import Job
from .neighbours import array_graph
from .options import Options


class Grid:
    """Values come with the axes `order` (batch, then space), and then their channels, if they have several.

    Args:
        channels: Whether a bare array has an axis of channels: always, never or, with None, if an axis is left.
        summing: Whether the channels sum to 1, which shows their axis.
        tileable: Whether the task takes Dask arrays.
    """

    def __init__(
        self,
        job: Job,
        options: Options,
        raster: Raster,
        *,
        channels: bool | None,
        summing: bool = False,
        tileable: bool = True,
    ) -> None:
        options.refuse("an array, only to a table", "columns", "features")
        self.job, self.options = job, options
        self.limit = memory(options)
        self.on_graph = bool(options.graph or options.points)
        self.points: Any = None
        self.steps = _parse_spacing(options.spacing)
        files = {role: job.companion(role) for role in ("like", "guide", "seeds", "mask")}
        others = {role: open_raster(path) for role, path in files.items() if path}
        scans = [other.path for other in others.values() if other.is_scan]
        scans += [path for path in job.writes if suffix(path) in SCANS]
        if options.axes is not None:
            layout.check_letters(options.axes)
        elif scans:
            layout.check_meeting(raster, str(scans[0]))
        self.main = self._named(raster, channels, summing)
        letters = self.main.axes or ""
        order = spatial(options.axes) if options.axes else None if raster.is_scan else spatial(letters)
        # An axis of the file that the user made a batch is still spatial in the files beside it, and in the result.
        batched = dict(zip(letters, raster.axes or "", strict=False)).get("b", "")
        self.sliced = "" if batched in letters else spatial(batched)
        self.others = {role: layout.beside(other, self.main, order, self.sliced) for role, other in others.items()}
        # A stack of one slice is an image.
        flat = len(spatial(letters)) == 3 and self.main.length("z") == 1
        self.space = spatial(letters).replace("z", "") if flat else spatial(letters)
        self.order = "b" * (self.main.length("b") > 1) + self.space
        self.finest = self.others.get("guide", self.main)
        self.shape = tuple((self.main if letter == "b" else self.finest).length(letter) for letter in self.order)
        self.place = self._place()
        self.tiled = self._needs_tiles(tileable and not self.on_graph)

    def _named(self, raster: Raster, channels: bool | None, summing: bool) -> Raster:
        options, channel_axis = self.options, self.options.channel_axis
        # Pages of a TIFF that sum to 1 are classes, whatever the file calls them, and so may be the alpha of a PNG.
        batch = options.batch_axis is not None
        spatial_axes = batch + (len(self.steps) or (2 if raster.axes or batch else 1))
        possible = summing and raster.dtype.kind in "uf" and not raster.is_scan and len(raster.shape) > spatial_axes
        read = raster.load if raster.nbytes < self.limit / 2 else find_spec("dask") and raster.tiles
        found = layout.summing_axis(read()) if possible and read else None
        if found is not None:
            channel_axis = found if channel_axis is None else channel_axis
            raster = replace(raster, notes=replace(raster.notes, alpha=False, picture=False))
        return layout.named(
            raster,
            axes=options.axes,
            channel_axis=channel_axis,
            batch_axis=options.batch_axis,
            dimensions=1 if self.on_graph else len(self.steps) or 2,
            channels=channels,
        )

    def _place(self) -> Place:
        """The geometry of the result, from the file with its shape that knows most."""
        rasters = {"like": self.others.get("like"), "input": self.main} | self.others
        fitting = {role: other for role, other in rasters.items() if other and layout.scale_of(other, self.finest) == 1}
        for role in {"like", "seeds"} & self.others.keys() - fitting.keys():
            other = self.others[role]
            raise FileError(other.path, f"its shape {other.shape} is not the result's, {self.shape}. Resize it.")
        places = [other.notes.place for other in fitting.values()]
        place = max(places, key=lambda place: (bool(place.header or place.geotags), bool(place.unit)))
        place = fitting["like"].notes.place if "like" in fitting else place
        if (self.main.is_scan or self.main.notes.place.geotags) and not (place.header or place.geotags):
            raise FileError(
                self.main.path, "the result would lose its place in the world. Pass --like, with a file that has it."
            )
        if not self.steps:
            return place
        letters = self.space if len(self.steps) == len(self.space) else spatial(self.main.axes or "")
        if len(self.steps) != len(letters):
            raise FileError(self.main.path, f"it has {len(letters)} spatial axes, but --spacing has {len(self.steps)}.")
        return replace(place, spacing=dict(zip(letters, self.steps, strict=True)))

    def _needs_tiles(self, tileable: bool) -> bool:
        """Decide from the headers alone whether to work in memory, work in tiles, or refuse."""
        rasters = [self.main, *(other for role, other in self.others.items() if role != "like")]
        vertices, channels = math.prod(self.shape), max(self.main.channels, 2)
        working = vertices * (36 * channels + (1100 if len(self.space) == 3 else 400))
        needed = sum(raster.nbytes for raster in rasters) + vertices * (4 * channels + 8)
        needed += min(working, WORKING_BYTES) if tileable else working
        to_store = suffix(self.job.output) == ".zarr" and self.main.tiles is not None
        if needed <= self.limit and not (tileable and (to_store or self.options.scheduler)):
            self.options.refuse("graphs or scribbles", "scheduler")
            return False
        whole = [raster for raster in rasters if raster.tiles is None]
        culprit, advice = self.main, "Split it into parts."
        if tileable and sum(raster.nbytes for raster in whole) > self.limit / 2:
            culprit = max(whole, key=lambda raster: raster.nbytes)
            advice = "Save it as NPY, TIFF or Zarr, which are read in tiles."
        elif tileable:
            try:
                require("dask", extra="scale")
                return True
            except MissingExtraError as error:
                advice = f"It could run in tiles, but {error}"
        raise FileError(
            culprit.path,
            f"with shape {culprit.shape}, the job needs about {needed / GIB:.3g} GiB of memory, "
            f"and the limit is {self.limit / GIB:.3g} GiB. {advice}",
        )

    def read(self, raster: Raster) -> Any:
        values = raster.tiles() if self.tiled and raster.tiles else raster.load()
        if self.tiled and raster is self.main and raster.tiles is None:
            values = require("dask.array", extra="scale").from_array(values, name=False)
        values = arrange(values, raster.axes or "", self.order + "c" * (raster.channels > 1))
        if "b" in self.order and raster.length("b") == 1:
            values = np.broadcast_to(values, (self.shape[0], *values.shape[1:]))
        return values

    def guide(self) -> Any:
        raster = self.others.get("guide")
        return raster and as_guide(self.read(raster), raster)

    def inside(self, values: Any = None, source: Raster | None = None) -> Any:
        """The mask, less the pixels where `values`, the input's by default, have no data; None if that leaves all."""
        parts = [None if values is None else has_data(values, source or self.main)]
        mask = self.others.get("mask")
        parts += [as_inside(self.read(raster), raster) for raster in (mask, self.main.mask) if raster]
        parts = [self.enlarged(part) for part in parts if part is not None]
        inside = reduce(operator.and_, parts) if parts else None
        if inside is not None and not self.tiled and not inside.any():
            raise FileError((mask or self.main).path, "it leaves no pixel to work on: all are masked or nodata.")
        return inside

    def enlarged(self, values: Any) -> Any:
        """Repeat the values of a coarse grid up to the result's shape."""
        return nearest(values, self.shape)

    def channel_axis(self, values: Any) -> int | None:
        return len(self.order) if values.ndim > len(self.order) else None

    def arguments(self, inside: Any) -> dict[str, Any]:
        """What a task needs to know of the grid."""
        arguments = {"mask": inside, "batch_axis": 0 if "b" in self.order else None}
        if self.on_graph:
            if len(self.space) != 1:
                raise FileError(self.main.path, "--graph and --points need one row for each point, not an image.")
            graph, self.points = array_graph(self.job, self.shape[-1])
            return arguments | {"graph": graph}
        if len(self.space) != 2 or len(set(self.spacing)) > 1:
            arguments["spacing"] = self.spacing
        return arguments

    @property
    def spacing(self) -> tuple[float, ...]:
        known = self.place.spacing
        complete = set(self.space) <= known.keys()
        return tuple(known[letter] if complete else 1.0 for letter in self.space)


def is_table(job: Job) -> bool:
    return suffix(job.input) in TABLES


def _parse_spacing(text: str | None) -> tuple[float, ...]:
    try:
        steps = tuple(map(float, text.replace(",", " ").split())) if text else ()
    except ValueError:
        steps = (0,)
    if len(steps) > 3 or not all(0 < step < math.inf for step in steps):
        raise ValueError(f"--spacing is {text!r}. Give one positive number for each spatial axis, as in 2,1,1.")
    return steps
