"""`smooth`: directions, axes, angles, tensors and patches."""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

import quiverflow as qf

from ..io.content import as_image, as_type
from ..io.formats import PICTURES, open_raster, suffix
from ..io.rasters import Notes, Raster
from ..io.safety import FileError
from ..io.tensors import component_table, unpack
from ..linalg import principal_vectors
from .choices import extent, facts, method
from .clouds import Cloud
from .grids import Grid, is_table
from .jobs import Job
from .options import Options
from .running import Advance, Report
from .saving import Output, check_output, filled, save, working_on

_VECTOR_COLUMNS = ("nx,ny,nz", "vx,vy,vz", "dx,dy,dz", "u,v,w", "nx,ny", "vx,vy", "dx,dy", "u,v")
_TENSOR_COLUMNS = ("xx,xy,xz,yy,yz,zz", "dxx,dxy,dxz,dyy,dyz,dzz", "xx,xy,yy", "dxx,dxy,dyy")


@dataclass(frozen=True)
class Field:
    """A kind of field: how to smooth it, and how to see it as vectors."""

    name: str
    smooth: Callable[..., Any]
    signed: bool
    as_vectors: Callable[[Any], Any] = lambda values: values


def vectors(job: Job, options: Options, advance: Advance, *, signed: bool, normal_map: bool | None) -> Report:
    field = Field("directions", qf.smooth_directions, True) if signed else Field("axes", qf.smooth_axes, False)
    if is_table(job):
        cloud = Cloud(job, options)
        return _on_table(cloud, field, cloud.columns(*_VECTOR_COLUMNS))
    grid = Grid(job, options, open_raster(job.input, options.key), channels=True)
    dtype = grid.main.dtype
    if normal_map is None and dtype.kind == "u" and grid.main.notes.picture:
        raise FileError(
            job.input,
            f"its {dtype} values could be a normal map, from -1 to 1, or plain colours. "
            "Pass --normal-map or --no-normal-map.",
        )
    if normal_map and dtype.kind != "u":
        raise FileError(job.input, f"it holds {dtype}, and a normal map holds unsigned integers.")
    if grid.main.channels == 1 + grid.main.notes.alpha:
        raise FileError(job.input, "it has one channel, and vectors need several. For phases, use smooth angles.")
    if not normal_map:
        return _on_grid(grid, field, advance)
    half = np.iinfo(dtype).max / 2
    return _on_grid(
        grid,
        field,
        advance,
        decode=lambda values: values.astype(np.float32) / half - 1,
        encode=lambda unit: as_type((unit + 1) * half, dtype),
    )


def angles(job: Job, options: Options, advance: Advance, *, period: float | None) -> Report:
    turn = 2 * math.pi if period is None else period

    def smooth(values: Any, **arguments: Any) -> Any:
        # Degrees taken for radians would give noise, and no error.
        if period is None:
            inside = np.isfinite(values) & (True if arguments.get("mask") is None else arguments["mask"])
            if (largest := float(np.where(inside, abs(values), 0).max())) > 4 * turn:
                raise FileError(job.input, f"its angles reach {largest:g}. Pass their --period: 360 for degrees.")
        return qf.smooth_angles(values, period=turn, **arguments)

    def as_vectors(values: Any) -> Any:
        radians = values * (2 * math.pi / turn)
        return np.stack([np.cos(radians), np.sin(radians)], axis=-1)

    field = Field("angles", smooth, True, as_vectors)
    if is_table(job):
        cloud = Cloud(job, options)
        columns = cloud.columns("angle", "phase", "heading")
        if len(columns) > 1:
            raise ValueError("smooth angles takes one column.")
        return _on_table(cloud, field, columns, lambda values: values[:, 0])
    grid = Grid(job, options, open_raster(job.input, options.key), channels=False)
    if grid.main.channels > 1 + grid.main.notes.alpha or grid.main.notes.intent == "label":
        raise FileError(job.input, "it has several channels, and angles have one. Check --axes and --batch-axis.")
    if grid.main.dtype.kind == "c":
        return _on_grid(grid, field, advance, decode=lambda values: np.angle(values) * (turn / (2 * math.pi)))
    if suffix(job.output) in PICTURES and grid.main.dtype.kind == "u":
        return _on_grid(grid, field, advance, encode=lambda values: as_type(np.round(values) % turn, grid.main.dtype))
    return _on_grid(grid, field, advance)


def tensors(job: Job, options: Options, advance: Advance, *, order: str | None) -> Report:
    field = Field("principal axes", qf.principal_axes, False, lambda values: principal_vectors(np.nan_to_num(values)))
    if is_table(job):
        cloud = Cloud(job, options)
        columns = cloud.columns(*_TENSOR_COLUMNS)
        table = component_table(len(columns), order, names=cloud.names(columns))
        return _on_table(cloud, field, columns, lambda values: unpack(values, table))
    raster = open_raster(job.input, options.key)
    matrices = raster.axes is None and len(raster.shape) > 2 and raster.shape[-1] == raster.shape[-2]
    # Square slices are no matrices.
    matrices = matrices and (options.axes is None or options.axes.endswith("c"))
    if matrices and order is None and options.channel_axis is None:
        options = replace(options, axes=options.axes and options.axes.replace("cc", "c"), channel_axis=-1)
        raster = _flattened(raster)
    elif order is not None or raster.axes is None:
        # Six components outnumber the slices of a thin volume, so their place is told by their count.
        places = [axis for axis in (0, -1) if raster.shape[axis] in (3, 6)]
        if raster.axes is None and options.channel_axis is None and len(places) == 1:
            options = replace(options, channel_axis=places[0])
    grid = Grid(job, options, raster, channels=True)
    table = component_table(grid.main.channels, order, raster.notes.intent)
    return _on_grid(grid, field, advance, decode=lambda values: unpack(values, table))


def _flattened(raster: Raster) -> Raster:
    """Matrices with their entries along one axis, like the other layouts."""
    shape, tiles = (*raster.shape[:-2], raster.shape[-1] ** 2), raster.tiles
    return replace(
        raster, shape=shape, load=lambda: raster.load().reshape(shape), tiles=tiles and (lambda: tiles().reshape(shape))
    )


def patches(job: Job, options: Options, advance: Advance, *, size: int, noise: float | None) -> Report:
    grid = Grid(job, options, open_raster(job.input, options.key), channels=None, tileable=False)
    main = grid.main
    if len(grid.space) != 2:
        raise FileError(
            job.input, "it is no image. To smooth the slices of a volume, name their axis with --batch-axis."
        )
    check_output(grid, job.output, picture=main.dtype.kind == "u", lossy=True)
    stored = grid.read(main)
    image = as_image(stored, main)
    arguments = grid.arguments(grid.inside(stored))
    arguments.pop("spacing", None)
    result = qf.smooth_patches(
        image, size=size, noise=noise, strength=options.strength, channel_axis=grid.channel_axis(image), **arguments
    )
    notes = replace(main.notes, palette=None, intent=None, picture=main.notes.picture or main.notes.intent == "label")
    save(grid, [Output(job.output, _with_alpha(result.image, stored, grid), notes)], advance)
    if job.preview:
        from .previews import View

        view = View(grid)
        view.save(job.preview, view.image(view.cut(image)), view.image(view.cut(result.image)))
    return Report(f"{extent(grid.shape)} pixels, in patches of {size}", facts(result, grid.shape, tiled=grid.tiled))


def _with_alpha(image: Any, stored: Any, grid: Grid) -> Any:
    if not grid.main.notes.alpha or suffix(grid.job.output) in PICTURES[1:]:
        return image
    return np.concatenate([image.reshape(*grid.shape, -1), stored[..., -1:]], axis=-1)


def _on_grid(
    grid: Grid,
    field: Field,
    advance: Advance,
    *,
    decode: Callable[[Any], Any] = lambda values: values,
    encode: Callable[[Any], Any] | None = None,
) -> Report:
    """Smooth what `decode` makes of the stored values. With `encode`, the result can be a picture like the input."""
    job, main = grid.job, grid.main
    check_output(grid, job.output, picture=encode is not None)
    with working_on(grid):
        stored = grid.read(main)
        values, inside = decode(as_image(stored, main)), grid.inside(stored)
        axis = {"channel_axis": len(grid.order)} if values.ndim == len(grid.order) + 1 else {}
        result = field.smooth(values, **axis, **grid.arguments(inside), **method(job, grid.options))
        clean = result.angles if field.name == "angles" else result.vectors
        if encode and suffix(job.output) in PICTURES:
            save(grid, [Output(job.output, _with_alpha(encode(clean), stored, grid), main.notes)], advance)
        else:
            if main.notes.nodata is not None:
                clean = filled(clean, inside, main.notes.nodata)
            output = Output(job.output, clean, Notes(nodata=main.notes.nodata, intent=main.notes.intent))
            clean = save(grid, [output], advance)
        if job.preview:
            _preview(grid, field, values, clean, inside)
    return Report(f"{extent(grid.shape)} {field.name}", facts(result, grid.shape, tiled=grid.tiled))


def _on_table(cloud: Cloud, field: Field, columns: list[int], decode: Callable[[Any], Any] = lambda x: x) -> Report:
    numbers, arguments = cloud.read(columns)
    values = decode(numbers)
    result = field.smooth(values, **arguments, **method(cloud.job, cloud.options))
    clean = result.angles if field.name == "angles" else result.vectors
    if clean.shape == values.shape:
        changes = cloud.replaced(columns, clean)
    else:
        names = "xyz" if clean.shape[1] <= 3 else range(clean.shape[1])
        changes = {cloud.new_name(f"axis_{n}"): cloud.table.cells(row) for n, row in zip(names, clean.T, strict=False)}
    cloud.save({cloud.job.output: (clean, changes)})
    if cloud.job.preview:
        _preview(cloud, field, values, clean, None)
    return Report(f"{len(clean)} {field.name} from {', '.join(cloud.names(columns))}", facts(result, clean.shape[:1]))


def _preview(source: Any, field: Field, values: Any, clean: Any, inside: Any) -> None:
    from .previews import View

    view = View(source)
    shown = True if inside is None else view.cut(inside)[..., None]
    with np.errstate(invalid="ignore"):
        before, after = field.as_vectors(view.cut(values)), view.cut(clean)
        after = field.as_vectors(after) if field.name == "angles" else after
    panels = (view.vectors(np.where(shown, part, 0), signed=field.signed) for part in (before, after))
    view.save(source.job.preview, *panels)
