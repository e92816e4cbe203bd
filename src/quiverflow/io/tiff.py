"""TIFF, through tifffile: stacks, ImageJ and OME spacing, and GeoTIFF tags."""

from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any
from xml.etree import ElementTree

import numpy as np

from ..checks import Array, require
from ..flows.tiling import FileArray, Window
from .rasters import Notes, Place, Raster, arrange, if_clear, is_colorful
from .safety import heeding

_LETTERS = {"X": "x", "Y": "y", "Z": "z", "C": "c", "S": "c", "T": "b"}
_PIXEL_SCALE, _TIEPOINT, _TRANSFORMATION, _NODATA = 33550, 33922, 34264, 42113
# With the key directory, its numbers and its text, and the rational polynomials of unrectified scenes.
_GEOTAGS = (_PIXEL_SCALE, _TIEPOINT, _TRANSFORMATION, 34735, 34736, 34737, 50844)
_MICRONS = {"nm": 1e-3, "µm": 1.0, "mm": 1e3, "cm": 1e4, "m": 1e6}


def open_tiff(path: Path, key: str | None) -> Raster:
    tifffile = require("tifffile", extra="formats")
    with heeding("tifffile"), tifffile.TiffFile(path) as file:
        images = [series for series in file.series if not series.keyframe.is_mask]
        if not images:
            raise ValueError("it has no image")
        first, notes = _open_series(path, file, images[0]), _notes(file, images[0].keyframe)
        # GDAL keeps a mask of valid pixels in a page of its own.
        masks = [_open_series(path, file, series) for series in file.series if series.keyframe.is_mask]
        # Writing a stack page by page makes each page a series of its own.
        paged = len(images) > 1 and not masks and all(other.shape == images[0].keyframe.shape for other in images)
    if paged:
        shape = (len(images), *first.shape)
        return Raster(path, shape, first.dtype, None, lambda: tifffile.imread(path, key=slice(None)), notes=notes)
    return replace(first, notes=notes, mask=masks[0] if masks else None)


def _open_series(path: Path, file: Any, series: Any) -> Raster:
    tifffile = require("tifffile", extra="formats")
    index, mapped = file.series.index(series), series.dataoffset is not None

    def load() -> Array:
        return tifffile.memmap(path, series=index, mode="r") if mapped else tifffile.imread(path, series=index)

    def tiles() -> Any:
        from . import stores

        if mapped:
            return stores.raw_tiles(path, series.dataoffset, series.shape, series.dtype.newbyteorder(file.byteorder))
        pieces = _Pieces(path.resolve(), index, series.shape, series.dtype, series.ndim)
        return require("dask.array", extra="scale").from_array(
            pieces, "32 MiB", name=False, meta=np.empty(0, series.dtype)
        )

    axes = if_clear("".join(_LETTERS.get(code, "?") for code in series.axes))
    return Raster(path, series.shape, series.dtype, axes, load, tiles)


@dataclass(frozen=True)
class _Pieces(FileArray):
    """A compressed or tiled TIFF, opened anew for each window, so that any process can read it."""

    path: Path
    series: int
    shape: tuple[int, ...]
    dtype: np.dtype
    ndim: int

    def __getitem__(self, window: Window) -> Array:
        tifffile, zarr = require("tifffile", extra="formats"), require("zarr", extra="scale")
        with tifffile.imread(self.path, series=self.series, level=0, aszarr=True) as store:
            return zarr.open(store, mode="r")[window]


def _notes(file: Any, page: Any) -> Notes:
    palette = None
    if page.colormap is not None and page.samplesperpixel == 1:
        colors = page.colormap.T >> (8 if page.colormap.max() > 255 else 0)
        palette = np.column_stack([colors, np.full(len(colors), 255)]).astype(np.uint8)
    nodata = page.tags.valueof(_NODATA)
    return Notes(
        _geographic_place(page) or _microscope_place(file, page),
        nodata=None if nodata is None else float(nodata),
        palette=palette,
        # ImageJ colours intensities with a palette too.
        intent="label" if is_colorful(palette) and not file.is_imagej else None,
        picture=page.photometric.name in ("RGB", "YCBCR") and page.dtype.kind == "u",
        alpha=page.dtype.kind == "u" and tuple(page.extrasamples) in ((1,), (2,)),
        lossy=page.compression.name == "JPEG",
    )


def _geographic_place(page: Any) -> Place | None:
    tags = {code: page.tags[code] for code in _GEOTAGS if code in page.tags}
    if not tags:
        return None
    geotags = tuple(
        (code, tag.dtype, tag.count, tag.value.encode() if isinstance(tag.value, str) else tag.value, True)
        for code, tag in tags.items()
    )
    affine = np.eye(4)
    if _TRANSFORMATION in tags:
        affine[:2] = np.reshape(tags[_TRANSFORMATION].value, (4, 4))[:2]
    elif _PIXEL_SCALE in tags and _TIEPOINT in tags:
        (width, height, *_), (column, row, _, east, north, *_) = tags[_PIXEL_SCALE].value, tags[_TIEPOINT].value
        affine[:2] = [width, 0, 0, east - column * width], [0, -height, 0, north + row * height]
    else:
        return Place(geotags=geotags)
    # Raster coordinates count from a pixel's corner, unless the file says that its pixels are points.
    if (page.geotiff_tags or {}).get("GTRasterTypeGeoKey") != 2:
        affine[:, 3] = affine @ [0.5, 0.5, 0, 1]
    return Place(dict(zip("xy", np.hypot(*affine[:2, :2]).tolist(), strict=True)), affine=affine, geotags=geotags)


def _microscope_place(file: Any, page: Any) -> Place:
    if file.is_ome and (pixels := ElementTree.fromstring(file.ome_metadata).find(".//{*}Pixels")) is not None:
        sizes = {letter: f"PhysicalSize{letter.upper()}" for letter in "xyz"}
        spacing = {
            letter: float(pixels.attrib[name]) * _MICRONS.get(pixels.get(f"{name}Unit", "µm"), 1)
            for letter, name in sizes.items()
            if name in pixels.attrib
        }
        return Place(spacing, "um" if spacing else None)
    imagej = file.imagej_metadata or {}
    spacing = {letter: 1 / dots for letter, dots in zip("xy", page.resolution, strict=True) if dots > 0}
    if "spacing" in imagej or "unit" in imagej:
        return Place(spacing | {"z": abs(float(imagej.get("spacing", 1)))}, imagej.get("unit"))
    return Place(spacing, {2: "inch", 3: "cm"}.get(page.resolutionunit))


def write_tiff(path: Path, values: Array, axes: str, notes: Notes) -> None:
    place, lengths = notes.place, dict(zip(axes, values.shape, strict=True))
    values = values.astype(np.uint8) if values.dtype == bool else values
    color = notes.picture and lengths.get("c") in (3, 4)
    options: dict[str, Any] = {"photometric": "rgb" if color else "minisblack", "extratags": list(place.geotags)}
    if notes.nodata is not None:
        options["extratags"].append((_NODATA, "s", 0, f"{notes.nodata:.17g}", True))
    if notes.palette is not None and values.dtype.name in ("uint8", "uint16") and "c" not in axes:
        colormap = np.zeros((3, 256**values.itemsize), np.uint16)
        colors = notes.palette[: colormap.shape[1], :3]
        colormap[:, : len(colors)] = colors.T.astype(np.uint16) * 257
        options |= {"photometric": "palette", "colormap": colormap}
    if {"x", "y"} <= place.spacing.keys() and not place.geotags:
        options["resolution"] = 1 / place.spacing["x"], 1 / place.spacing["y"]
        options["resolutionunit"] = {"inch": 2, "cm": 3}.get(place.unit or "", 1)
    stack = "z" in axes or "b" in axes
    # Samples of one page are what GDAL reads as bands. A stack keeps its channels in pages, as ImageJ does.
    samples = lengths.get("c", 1) > 1 and (color or not stack)
    last = color or (samples and axes.endswith("c"))
    order = "".join(letter for letter in ("bzyxc" if last else "bzcyx") if lengths.get(letter, 1) > 1 or letter in "yx")
    if samples:
        options["planarconfig"] = "contig" if last else "separate"
    metadata: dict[str, Any] = {"axes": order.replace("b", "t").replace("c", "s" if samples else "c").upper()}
    calibrated = "z" in place.spacing or place.unit not in (None, "inch", "cm")
    if calibrated and values.dtype.name in ("uint8", "uint16", "int16", "float32") and not samples:
        options["imagej"] = True
        metadata |= {"spacing": place.spacing.get("z", 1), "unit": place.unit or "pixel"}
    elif calibrated and values.dtype.name not in ("int64", "uint64"):
        options["ome"] = True
        for letter, step in place.spacing.items():
            metadata[f"PhysicalSize{letter.upper()}"] = step * _MICRONS.get(place.unit or "", 1)
    if values.dtype.kind in "iu":
        options |= {"compression": "zlib", "compressionargs": {"level": 1}}
    tifffile = require("tifffile", extra="formats")
    masked = notes.valid is not None and not (stack or calibrated)
    tifffile.imwrite(path, arrange(values, axes, order), metadata=None if masked else metadata, **options)
    if masked:
        tifffile.imwrite(path, notes.valid, append=True, photometric="mask", subfiletype=4, metadata=None)
