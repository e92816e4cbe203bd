"""`refine` and `segment` on images, volumes and arrays."""

import math
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np

import quiverflow as qf

from ..checks import Array
from ..io.content import CLEAR, as_guide, as_image, as_labels, as_type, code_colors, has_data
from ..io.formats import PICTURES, TIFFS, open_raster, suffix
from ..io.rasters import Notes, Raster
from ..io.safety import FileError
from ..plot.colors import label_colors
from .choices import extent, facts, method
from .grids import Grid, is_table
from .jobs import Job
from .options import Options
from .running import Advance, Report
from .saving import Output, check_output, save, working_on


@dataclass(frozen=True)
class LabelMap:
    """Labels from a file, which the result is to be spelled like."""

    raster: Raster
    stored: Any
    labels: Any
    colored: bool

    @classmethod
    def read(cls, grid: Grid, raster: Raster) -> "LabelMap":
        stored = grid.read(raster)
        return cls(raster, stored, *as_labels(stored, raster))

    def parse(self, text: str) -> int:
        """A label as the user typed it. A colour is looked up in the palette, if there is one."""
        try:
            value = int(text[1:], 16) if text.startswith("#") else int(text)
        except ValueError:
            raise ValueError(f"--unknown is {text!r}. Give a whole number, or a colour such as '#ffffff'.") from None
        if not text.startswith("#") or self.colored:
            return value
        palette = self.raster.notes.palette
        colors = np.arange(256)[:, None] if palette is None else palette[:, :3]
        if not len(found := np.flatnonzero((colors == code_colors(np.array(value))[:3]).all(-1))):
            raise FileError(self.raster.path, f"it has no colour {text}. Pass --unknown with a label's value.")
        return int(found[0])

    def colors(self, labels: Array) -> dict[int, Array]:
        present, palette = np.unique(labels), self.raster.notes.palette
        if self.colored:
            return dict(zip(present.tolist(), code_colors(present) / 255, strict=True))
        return {} if palette is None else dict(enumerate(palette / 255))


def refine(job: Job, options: Options, advance: Advance, *, kind: str | None, unknown: str | None) -> Report:
    if is_table(job):
        from .table_labelling import refine_table

        return refine_table(job, options, kind, unknown)
    raster = open_raster(job.input, options.key)
    if kind is None and (raster.notes.palette is not None or raster.notes.intent == "label" or unknown is not None):
        kind = "labels"
    channels = False if kind == "labels" else None
    grid = Grid(job, options, raster, channels=channels, summing=kind in (None, "probabilities"))
    kind = kind or _usual_kind(grid)
    if unknown is not None and kind != "labels":
        raise ValueError("--unknown applies only to --kind labels.")
    _check_outputs(grid, kind)
    with working_on(grid):
        guide = (file := grid.others.get("guide")) and as_guide(grid.read(file), file)
        source, given = None, {}
        if kind == "labels":
            source = LabelMap.read(grid, grid.main)
            values, given = source.labels, {"unknown": None if unknown is None else source.parse(unknown)}
            # In a label map, transparency is a class: the background.
            filling = given["unknown"] == raster.notes.nodata
            inside = grid.inside(None if filling or grid.main.notes.alpha else source.stored)
        else:
            values = grid.read(grid.main)
            inside, values = grid.inside(values), as_image(values, grid.main)
            given = {"channel_axis": grid.channel_axis(values)}
        result = qf.refine_labels(
            values, kind=kind, guide=guide, **given, **grid.arguments(inside), **method(job, options)
        )
        count = values.shape[-1] if given.get("channel_axis") else 2
        labels, remark = _save(grid, result, source, count, inside, advance, (kind, unknown))
        found = facts(result, grid.shape, tiled=grid.tiled) | {"kind": kind}
        text = f"{extent(grid.shape)} labels from {'a label map' if source else kind}"
        if not grid.tiled:
            found["classes"] = (
                len(np.unique(result.labels if inside is None else result.labels[inside])) if source else count
            )
            text += f", {found['classes']} classes"
            if values.shape[: len(grid.shape)] == grid.shape:
                changed = result.labels != _best(values, kind, len(grid.shape))
                found["changed"] = float(changed.mean(where=True if inside is None else inside))
                text += f", {found['changed']:.1%} changed"
        if job.preview:
            _preview(grid, job.preview, labels, source, inside, guide, values, kind)
    return Report(text + remark, found)


def segment(
    job: Job, options: Options, advance: Advance, *, unknown: str | None, prototypes: str | None, n_classes: int | None
) -> Report:
    if is_table(job):
        raise FileError(job.input, "for a table, use refine --kind labels, with blank cells for the points to label.")
    grid = Grid(job, options, open_raster(job.input, options.key), channels=None)
    _check_outputs(grid, "segments")
    with working_on(grid):
        values = grid.read(grid.main)
        image, inside, source = as_image(values, grid.main), grid.inside(values), None
        given: dict[str, Any] = {"n_classes": n_classes}
        if seeds := grid.others.get("seeds"):
            source = LabelMap.read(grid, seeds)
            given = _seeds(source, unknown)
        elif prototypes:
            given = {"prototypes": _prototypes(job, prototypes)}
        result = qf.segment(
            image, channel_axis=grid.channel_axis(image), **given, **grid.arguments(inside), **method(job, options)
        )
        count = n_classes or len(given["prototypes"] if prototypes else np.setdiff1d(given["seeds"], given["unknown"]))
        labels, remark = _save(grid, result, source, count, inside, advance, (unknown, prototypes, n_classes))
        if job.preview:
            _preview(
                grid,
                job.preview,
                labels,
                source,
                inside,
                image,
                source and source.labels,
                "segments",
                given.get("unknown"),
            )
    found = facts(result, grid.shape, tiled=grid.tiled) | {"classes": count}
    return Report(f"{extent(grid.shape)} labels, {count} classes{remark}", found)


def _usual_kind(grid: Grid) -> str:
    main = grid.main
    if (main.channels > 1 and not main.notes.picture) or main.dtype.kind in "fc":
        return "probabilities"
    if main.dtype.name not in ("uint8", "uint16"):
        return "labels"
    raise FileError(
        main.path,
        f"its {main.dtype} values could be labels or probabilities. Pass --kind labels or --kind probabilities.",
    )


def _seeds(source: LabelMap, unknown: str | None) -> dict[str, Any]:
    labels, notes = source.labels, source.raster.notes
    clear = [CLEAR] if source.colored else [] if notes.palette is None else np.flatnonzero(notes.palette[:, 3] == 0)
    blank = (
        next((int(value) for value in clear if (labels == value).any()), 0)
        if unknown is None
        else source.parse(unknown)
    )
    if notes.nodata is not None:
        labels = np.where(has_data(source.stored, source.raster), labels, blank)
    if not (labels == blank).any():
        raise FileError(
            source.raster.path,
            "every pixel of it is a scribble. Pass --unknown with its background, such as 255 or '#ffffff'.",
        )
    return {"seeds": labels, "unknown": blank}


def _prototypes(job: Job, text: str) -> Array:
    if path := job.companion("prototypes"):
        return open_raster(path).load()
    try:
        return np.array([[float(value) for value in color.split(",")] for color in text.split(";")])
    except ValueError:
        raise ValueError(f"--prototypes is {text!r}. Give colours like '40,90,200;30,120,40', or a file.") from None


def _check_outputs(grid: Grid, kind: str) -> None:
    scores = kind not in ("labels", "segments")
    check_output(grid, grid.job.output, itemsize=grid.main.dtype.itemsize if kind == "labels" else 2, picture=True)
    if grid.job.probabilities:
        single = scores and grid.main.channels == 1 + grid.main.notes.alpha
        check_output(grid, grid.job.probabilities, itemsize=4 * max(grid.main.channels, 2), picture=single)


def _best(values: Any, kind: str, dimensions: int) -> Any:
    """The labels that the input would have with no refinement."""
    if kind in ("labels", "segments"):
        return values
    if values.ndim > dimensions:
        return values.argmin(-1) if kind == "costs" else values.argmax(-1)
    half = np.iinfo(values.dtype).max / 2 if values.dtype.kind == "u" else 0.5
    return values < 0 if kind == "costs" else values > (0 if kind == "logits" else half)


def _save(
    grid: Grid, result: Any, source: LabelMap | None, count: int, inside: Any, advance: Advance, request: object
) -> tuple[Any, str]:
    """Write the labels and probabilities. Return the labels, and a remark for the summary."""
    path, nodata = grid.job.output, grid.main.notes.nodata
    if source:
        output, remark = _like_source(path, result.labels, source, inside if source.raster is grid.main else None), ""
    else:
        output, remark = _numbered(path, result.labels, count, inside is not None, nodata)
    outputs = [output]
    if path := grid.job.probabilities:
        soft, blank = result.probabilities, None
        if suffix(path) in PICTURES:
            depth = np.dtype(np.uint16 if grid.main.dtype == np.uint16 else np.uint8)
            soft = as_type(soft * np.iinfo(depth).max, depth)
        elif suffix(path) in TIFFS and inside is not None and (nodata is not None or grid.place.geotags):
            blank = nodata if nodata is not None and not 0 <= nodata <= 1 else math.nan
            soft = np.where(inside if soft.ndim == inside.ndim else inside[..., None], soft, blank)
        outputs.append(Output(path, soft, Notes(nodata=blank)))
    saved = save(grid, outputs, advance, request)
    return saved if grid.tiled and saved.shape == grid.shape else result.labels, remark


def _like_source(path: Path, labels: Any, source: LabelMap, inside: Any) -> Output:
    notes = source.raster.notes
    if source.colored and suffix(path) in (*PICTURES, *TIFFS):
        colors = code_colors(labels)
        if not notes.alpha:
            return Output(path, colors[..., :3], notes)
        colors[..., 3] = np.minimum(colors[..., 3], np.asarray(source.stored[..., -1]).max())
        return Output(path, colors, notes)
    if source.stored.dtype.kind == "f" and suffix(path) not in PICTURES:
        labels = labels.astype(source.stored.dtype)
        labels = labels if inside is None else np.where(inside, labels, source.stored)
    return Output(path, labels, replace(notes, picture=False))


def _numbered(path: Path, labels: Any, count: int, masked: bool, nodata: float | None) -> tuple[Output, str]:
    """Class numbers, in the narrowest type that holds them and a value for pixels outside."""
    picture = suffix(path) in PICTURES
    outside = (255 if count < 256 else 65535) if picture else -1
    if nodata is not None and suffix(path) in TIFFS and nodata.is_integer() and -(2**31) <= nodata < 2**31:
        outside = outside if 0 <= nodata < count else int(nodata)
    values = (0, count - 1, outside if masked else 0)
    dtype = next(
        t for t in ("u1", "i2", "u2", "i4") if np.iinfo(t).min <= min(values) and max(values) <= np.iinfo(t).max
    )
    if masked and outside != -1:
        labels = np.where(labels < 0, np.array(outside, np.int32), labels)
    # Without a palette, a picture of the labels 0 to 7 would look black.
    numbers = np.arange(256 if masked else count)
    palette = label_colors(np.where(numbers < count, numbers, -1)) if picture and dtype == "u1" else None
    notes = Notes(nodata=outside if masked else None, palette=palette, intent="label")
    return Output(path, labels.astype(dtype), notes), f", {outside} outside the mask" if masked else ""


def _preview(
    grid: Grid,
    path: Path,
    labels: Any,
    source: LabelMap | None,
    inside: Any,
    image: Any,
    values: Any,
    kind: str,
    unknown: int | None = None,
) -> None:
    from .previews import View

    view = View(grid)
    outside = False if inside is None else ~view.cut(inside)
    after = np.where(outside, -1, view.cut(labels).astype(int))
    before = None if values is None else _best(view.cut(values), kind, after.ndim).astype(int)
    style: dict[str, Any] = {}
    if source and before is not None:
        style["colors"] = source.colors(before)
        style["names"] = {
            code: f"#{code:06x}" if code < CLEAR else "clear" for code in style["colors"] if source.colored
        }
    if before is None:
        first = view.image(view.cut(image))
    else:
        first = view.labels(np.where(outside | (before == unknown), -1, before), image, legend=False, **style)
    view.save(path, first, view.labels(after, image, **style), legend=1.2)
