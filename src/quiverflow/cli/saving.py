"""Writing a grid's results: checked before the work starts, and in place only when all of them are whole."""

import shutil
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from ..checks import require
from ..flows.tiling import relocating, tile_bytes
from ..io.formats import PICTURES, SCANS, TABLES, TIFFS, format_of, suffix
from ..io.rasters import Notes, arrange
from ..io.safety import FileError, replacing
from ..native.threads import thread_count
from .choices import GIB
from .grids import Grid
from .running import Advance

_SMALLEST_TILE = 64 << 20


@dataclass(frozen=True)
class Output:
    path: Path
    values: Any  # with the grid's axes, and then perhaps channels
    notes: Notes


def filled(values: Any, inside: Any, blank: float) -> Any:
    return np.where(inside if values.ndim == inside.ndim else inside[..., None], values, blank)


def check_output(grid: Grid, path: Path, *, picture: bool = False, lossy: bool = False) -> None:
    """Refuse a format that cannot hold the result, which may suit a `picture`, or even a `lossy` one."""
    ending = suffix(path)
    if ending in TABLES:
        raise FileError(path, "only a table's result can be a table. Write .npy instead.")
    if ending in PICTURES and not picture:
        raise FileError(path, "a picture cannot hold this result. Write .tif or .npy, and see it with --preview.")
    if ending in PICTURES[1:] and not lossy:
        raise FileError(path, "JPEG would change the values. Write .png instead.")
    if ending in PICTURES and sorted(grid.order) != ["x", "y"]:
        raise FileError(path, f"a picture cannot hold a result of shape {grid.shape}. Write .tif or .npy instead.")
    if ending in (*TIFFS, *SCANS) and len(grid.space) == 1:
        raise FileError(path, "points and sequences are no image. Write .npy instead.")


@contextmanager
def working_on(grid: Grid) -> Iterator[None]:
    """Send tiles to the cluster, if there is one, and report a bad value at its place in the file."""
    with ExitStack() as stack:
        if grid.tiled:
            from ..io import stores

            if grid.options.memory or not grid.options.scheduler:
                share = int(min(tile_bytes(), max(0.6 * grid.limit / thread_count(), _SMALLEST_TILE)))
                stack.enter_context(require("dask", extra="scale").config.set({"quiverflow.tile-bytes": share}))
            stack.enter_context(stores.cluster(grid.options.scheduler))
        try:
            yield
        except ValueError as error:
            raster = grid.others.get(str(error).partition(" ")[0], grid.main)
            with relocating(partial(_place_in_file, order=grid.order, axes=raster.axes or "")):
                raise


def _place_in_file(place: tuple[int, ...], order: str, axes: str) -> tuple[int, ...]:
    if len(place) > len(order) + 1:
        return place
    indices = dict(zip(order + "c", place, strict=False))
    return tuple(indices.get(letter, 0) for letter in axes if letter != "c" or "c" in indices)


def save(grid: Grid, outputs: Sequence[Output], advance: Advance) -> Any:
    """Write the outputs, and return the first one's values."""
    layouts = {output.path: _layout(grid, output) for output in outputs}
    arrays = {output.path: arrange(output.values, *layouts[output.path]) for output in outputs}
    # Tiles gather in a store whatever the format, so that an interrupted run loses nothing.
    stored = {
        path: path if suffix(path) == ".zarr" else path.with_name(f".{path.name}.zarr")
        for path in arrays
        if grid.tiled or suffix(path) == ".zarr"
    }
    gathered = [path for path, store in stored.items() if store != path]
    if (size := sum(arrays[path].nbytes for path in gathered)) > grid.limit / 3:
        raise FileError(gathered[-1], f"{size / GIB:.3g} GiB are too many to gather in memory. Write .zarr instead.")
    if stored:
        from ..io import stores

        stamps = {str(path.resolve()): stores.stamp(path) for path in grid.job.reads}
        options = replace(grid.options, inputs=[], preview=None, json=False, scheduler=None)
        job = {"inputs": stamps, "options": repr(options), "job": repr(replace(grid.job, preview=None))}
        stores.save({store: arrays[path] for path, store in stored.items()}, job=job, progress=advance)
        for path, store in stored.items() if grid.tiled else ():
            arrays[path] = stores.open_array(store) if store == path else stores.open_array(store).compute()
    with ExitStack() as stack:
        for output in outputs:
            if write := format_of(output.path).write:
                scratch = stack.enter_context(replacing(output.path))
                axes = layouts[output.path][1].replace("b", grid.sliced or "b")
                notes = replace(output.notes, place=grid.place, valid=_valid(grid, output))
                write(scratch, arrays[output.path], axes, notes)
    for path in gathered:
        shutil.rmtree(stored[path])
    return arrange(arrays[outputs[0].path], *layouts[outputs[0].path][::-1])


def _valid(grid: Grid, output: Output) -> Any:
    """The input's own mask, for a TIFF that has no nodata to mark its gaps."""
    mask = grid.main.mask
    if mask is None or grid.order != "yx" or output.notes.nodata is not None or suffix(output.path) not in TIFFS:
        return None
    return np.asarray(grid.enlarged(grid.read(mask))) != 0


def _layout(grid: Grid, output: Output) -> tuple[str, str]:
    """The axes that a result has, and those that it is saved with: the input's."""
    own = grid.main.axes or ""
    if output.values.ndim == len(grid.order):
        return grid.order, own.replace("c", "")
    return grid.order + "c", own if "c" in own else own + "c"
