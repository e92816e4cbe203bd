"""NPY, NPZ and Zarr: bare arrays. Only Zarr can say what its axes mean."""

from pathlib import Path
from typing import IO
from zipfile import ZipFile

import numpy as np
from numpy.lib import format as npy

from ..checks import Array
from .rasters import Notes, Raster, if_clear
from .safety import FileError

_LETTERS = dict(zip("xyzct", "xyzcb", strict=True)) | {"band": "c", "channel": "c", "class": "c", "time": "b"}


def open_npy(path: Path, key: str | None) -> Raster:
    with path.open("rb") as stream:
        shape, fortran, dtype = _header(stream, path)
        offset = stream.tell()

    def load() -> Array:
        return np.load(path, mmap_mode="r")

    def tiles() -> Array:
        from . import stores

        return stores.raw_tiles(path, offset, shape, dtype, fortran)

    return Raster(path, shape, dtype, None, load, tiles)


def open_npz(path: Path, key: str | None) -> Raster:
    with ZipFile(path) as archive:
        names = [name.removesuffix(".npy") for name in archive.namelist() if name.endswith(".npy")]
        name = names[0] if key is None and len(names) == 1 else key
        if name not in names:
            found = f"it has no array {key!r}, only" if key else "it holds the arrays"
            raise FileError(path, f"{found} {names}. Choose one with --key NAME, or as {path.name}:NAME.")
        with archive.open(f"{name}.npy") as stream:
            shape, _, dtype = _header(stream, path)

    def load() -> Array:
        with np.load(path) as arrays:
            return arrays[name]

    return Raster(path, shape, dtype, None, load)


def open_zarr(path: Path, key: str | None) -> Raster:
    from . import stores

    tiles = stores.open_array(path, key=key)
    axes = "".join(_LETTERS.get(name.lower(), "?") for name in stores.dimension_names(path, key) or "?")
    return Raster(path, tiles.shape, tiles.dtype, if_clear(axes), tiles.compute, lambda: tiles)


def _header(stream: IO[bytes], path: Path) -> tuple[tuple[int, ...], bool, np.dtype]:
    read = npy.read_array_header_1_0 if npy.read_magic(stream) == (1, 0) else npy.read_array_header_2_0
    shape, fortran, dtype = read(stream)
    if dtype.hasobject:
        raise FileError(path, "it holds pickled Python objects, which are never loaded. Save a numeric array.")
    return shape, fortran, dtype


def write_npy(path: Path, values: Array, axes: str, notes: Notes) -> None:
    with path.open("wb") as stream:
        np.save(stream, values)


def write_npz(path: Path, values: Array, axes: str, notes: Notes) -> None:
    with path.open("wb") as stream:
        np.savez(stream, values)
