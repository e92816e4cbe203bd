"""Which reader and writer a file's name calls for."""

from collections.abc import Callable
from dataclasses import replace
from functools import cache
from pathlib import Path
from typing import NamedTuple

from ..checks import Array, require
from . import arrays, pictures, scans, tiff
from .rasters import Notes, Raster
from .safety import FileError, blaming


class Format(NamedTuple):
    open: Callable[[Path, str | None], Raster]
    write: Callable[[Path, Array, str, Notes], None] | None = None
    needs: tuple[str, str] | None = None  # a module, and the extra that brings it


PICTURES = (".png", ".jpg", ".jpeg")
SCANS = (".nii", ".nii.gz", ".mgz", ".mgh")
TIFFS = (".tif", ".tiff")
TABLES = (".csv", ".tsv")
FORMATS = {
    ".npy": Format(arrays.open_npy, arrays.write_npy),
    ".npz": Format(arrays.open_npz, arrays.write_npz),
    **dict.fromkeys(PICTURES, Format(pictures.open_picture, pictures.write_picture)),
    **dict.fromkeys(TIFFS, Format(tiff.open_tiff, tiff.write_tiff, ("tifffile", "formats"))),
    **dict.fromkeys(SCANS, Format(scans.open_scan, scans.write_scan, ("nibabel", "formats"))),
    ".zarr": Format(arrays.open_zarr, needs=("zarr", "scale")),
}


def suffix(path: Path) -> str:
    """The ending that names the format, in lower case."""
    return ".nii.gz" if path.name.lower().endswith(".nii.gz") else path.suffix.lower()


def stem(path: Path) -> str:
    return path.name[: len(path.name) - len(suffix(path))]


def split_key(path: Path) -> tuple[Path, str | None]:
    """Take `case.npz:photo` apart into a file and the name of an array in it."""
    name, colon, key = path.name.rpartition(":")
    if colon and name.lower().endswith((".npz", ".zarr")):
        return path.with_name(name), key
    return path, None


def format_of(path: Path) -> Format:
    """Refuse an unknown ending, or a format whose library is missing."""
    if (found := FORMATS.get(suffix(path))) is None:
        raise FileError(path, f"its name must end in one of {', '.join(FORMATS)}.")
    if found.needs:
        with blaming(path):
            require(found.needs[0], extra=found.needs[1])
    return found


def open_raster(path: Path, key: str | None = None) -> Raster:
    """Read a file's header."""
    path, own_key = split_key(path)
    with blaming(path):
        if not path.stat().st_size and path.is_file():
            raise FileError(path, "the file is empty. Save it again.")
        raster = format_of(path).open(path, own_key or key)
    if raster.dtype.kind not in "biufc":
        raise FileError(path, f"it holds {raster.dtype}, not numbers.")
    if not raster.shape or not raster.size:
        raise FileError(path, f"it has shape {raster.shape}. It needs at least one axis, and values along each.")

    return replace(raster, load=cache(blaming(path)(raster.load)), tiles=raster.tiles and blaming(path)(raster.tiles))
