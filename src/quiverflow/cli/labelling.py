"""`refine` and `segment` on images, volumes and arrays."""

import math
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

import quiverflow as qf

from ..checks import Array
from ..io.content import GAP, as_image
from ..io.formats import TABLES, open_raster, suffix
from ..io.safety import FileError
from ..io.tables import read_table
from .choices import GIB, extent, facts, method
from .grids import Grid, is_table
from .jobs import Job
from .label_files import LabelMap, numbered_output, soft_output
from .options import Options
from .running import Advance, Report
from .saving import Output, check_output, save, working_on
from .table_labelling import refine_table


def refine(job: Job, options: Options, advance: Advance, *, kind: str | None, unknown: str | None) -> Report:
    if unknown is not None and kind not in (None, "labels"):
        raise ValueError("--unknown applies only to --kind labels.")
    kind = kind if unknown is None else "labels"
    if is_table(job):
        return refine_table(job, options, kind or "probabilities", unknown)
    raster = open_raster(job.input, options.key)
    kind = kind or ("labels" if raster.notes.intent == "label" else None)
    channels = False if kind == "labels" else None
    grid = Grid(job, options, raster, channels=channels, summing=kind in (None, "probabilities"))
    kind = kind or _usual_kind(grid)
    with working_on(grid):
        return _refine_map(grid, unknown, advance) if kind == "labels" else _refine_scores(grid, kind, advance)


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


def _refine_scores(grid: Grid, kind: Any, advance: Advance) -> Report:
    channels = grid.main.channels - grid.main.notes.alpha
    count = max(channels, 2)
    _check_outputs(grid, count, foreground=channels == 1)
    stored, guide = grid.read(grid.main), grid.guide()
    scores, inside = as_image(stored, grid.main), grid.inside(stored)
    axis = grid.channel_axis(scores)
    arguments = grid.arguments(inside) | method(grid.job, grid.options)
    result = qf.refine_labels(scores, kind=kind, guide=guide, channel_axis=axis, **arguments)
    output = numbered_output(
        grid, result.labels, count if axis is None else scores.shape[-1], masked=inside is not None
    )
    labels = _save(grid, result, output, inside, advance)

    def best(values: Any) -> Any:
        if axis is not None:
            return values.argmin(-1) if kind == "costs" else values.argmax(-1)
        quantised = values.dtype.kind == "u" and (values > 1).any()
        half = np.iinfo(values.dtype).max / 2 if quantised else 0.5
        return values < 0 if kind == "costs" else values > (0 if kind == "logits" else half)

    _preview(grid, labels, inside, guide, scores, best)
    before = None if grid.tiled else grid.enlarged(best(scores))
    return _report(grid, result, kind, count, before, inside, output)


def _refine_map(grid: Grid, unknown: str | None, advance: Advance) -> Report:
    source = LabelMap.read(grid, grid.main)
    hole = None if unknown is None else source.parse(unknown)
    # Transparency is a class here, the background; and nodata that the user calls unknown is to be filled in.
    notes = source.raster.notes
    inside = grid.inside(None if notes.alpha or hole in (GAP, notes.nodata) else source.stored, source.raster)
    count = None
    if not grid.tiled:
        present = np.unique(source.labels if inside is None else grid.enlarged(source.labels)[inside])
        count = int((present != hole).sum())
    _check_outputs(grid, count or 2)
    guide, arguments = grid.guide(), grid.arguments(inside) | method(grid.job, grid.options)
    result = qf.refine_labels(source.labels, kind="labels", unknown=hole, guide=guide, **arguments)
    output = source.output(grid.job.output, result.labels)
    labels = _save(grid, result, output, inside, advance)
    _preview(grid, labels, inside, guide, source.labels, partial(_without, hole), source)
    return _report(grid, result, "labels", count, None if grid.tiled else grid.enlarged(source.labels), inside)


def segment(
    job: Job, options: Options, advance: Advance, *, unknown: str | None, prototypes: str | None, n_classes: int | None
) -> Report:
    if is_table(job):
        raise FileError(job.input, "for a table, use refine --kind labels, with blank cells for the points to label.")
    seeded = "seeds" in job.companions
    if unknown is not None and not seeded:
        raise ValueError("--unknown applies only to --seeds.")
    grid = Grid(job, options, open_raster(job.input, options.key), channels=None, tileable=not seeded)
    source = LabelMap.read(grid, grid.others["seeds"]) if seeded else None
    seeds, blank = source.as_seeds(unknown) if source else (None, 0)
    colors = None if prototypes is None else _prototypes(job, prototypes)
    count = len(np.unique(seeds)) - 1 if seeds is not None else len(colors) if colors is not None else n_classes or 0
    _check_outputs(grid, count)
    with working_on(grid):
        stored = grid.read(grid.main)
        image, inside = as_image(stored, grid.main), grid.inside(stored)
        arguments = grid.arguments(inside) | method(job, options)
        arguments["channel_axis"] = grid.channel_axis(image)
        result = qf.segment(image, seeds=seeds, unknown=blank, prototypes=colors, n_classes=n_classes, **arguments)
        if source:
            output = source.output(job.output, result.labels)
        else:
            output = numbered_output(grid, result.labels, count, masked=inside is not None)
        labels = _save(grid, result, output, inside, advance)
        _preview(grid, labels, inside, image, seeds, partial(_without, blank), source)
    return _report(grid, result, "image", count, None, inside, None if source else output)


def _prototypes(job: Job, text: str) -> Array:
    if path := job.companion("prototypes"):
        if suffix(path) not in TABLES:
            return open_raster(path).load()
        table = read_table(path)
        return table.numbers(table.measurements())
    try:
        return np.array([[float(value) for value in color.split(",")] for color in text.split(";")])
    except ValueError:
        raise ValueError(f"--prototypes is {text!r}. Give colours like '40,90,200;30,120,40', or a file.") from None


def _check_outputs(grid: Grid, classes: int, *, foreground: bool = False) -> None:
    check_output(grid, grid.job.output, picture=True)
    if path := grid.job.probabilities:
        check_output(grid, path, picture=foreground)
        if not grid.tiled and (size := 4 * classes * math.prod(grid.shape)) > grid.limit:
            raise FileError(path, f"{classes} classes would take {size / GIB:.3g} GiB. Write both results as .zarr.")


def _save(grid: Grid, result: Any, output: Output, inside: Any, advance: Advance) -> Any:
    """Write the labels and probabilities, and return labels that need not be computed again."""
    path = grid.job.probabilities
    saved = save(grid, [output, *([soft_output(grid, path, result.probabilities, inside)] if path else [])], advance)
    return saved if grid.tiled and saved.shape == grid.shape else result.labels


def _report(
    grid: Grid, result: Any, kind: str, count: int | None, before: Any, inside: Any, numbered: Output | None = None
) -> Report:
    source = {"labels": "a label map", "image": "an image"}.get(kind, kind)
    parts = [f"{extent(grid.shape)} labels from {source}", *([f"{count} classes"] if count else [])]
    found = facts(result, grid.shape, tiled=grid.tiled) | {"kind": kind, "classes": count}
    if before is not None:
        found["changed"] = float((result.labels != before).mean(where=True if inside is None else inside))
        parts.append(f"{found['changed']:.1%} changed")
    if numbered and numbered.notes.nodata is not None:
        found["outside"] = numbered.notes.nodata
        parts.append(f"{numbered.notes.nodata} outside the mask")
    return Report(", ".join(parts), found)


def _without(unknown: int | None, labels: Array) -> Array:
    return np.where(labels == unknown, -1, labels.astype(int))


def _preview(
    grid: Grid,
    labels: Any,
    inside: Any,
    image: Any,
    given: Any,
    as_labels: Callable[[Array], Array],
    source: LabelMap | None = None,
) -> None:
    """Draw `labels` beside those that the `given` values stand for or, without any, beside the image."""
    if not grid.job.preview:
        return
    from .previews import View

    view = View(grid)
    shown = True if inside is None else view.cut(inside)
    after = np.where(shown, np.nan_to_num(view.cut(labels)).astype(int), -1)
    if given is None:
        first, style = view.image(view.cut(image)), {}
    else:
        before = np.where(shown, as_labels(view.cut(given)), -1)
        style = source.style(np.stack([before, after])) if source else {}
        first = view.labels(before, image, legend=False, **style)
    view.save(grid.job.preview, first, view.labels(after, image, **style), legend=1.2)
