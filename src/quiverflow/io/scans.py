"""NIfTI and MGZ, through NiBabel. Their first three axes are always x, y and z."""

from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from ..checks import Array, require
from .rasters import Notes, Place, Raster, arrange, narrowed
from .safety import FileError, heeding

_UNITS = {"meter": "m", "mm": "mm", "micron": "um"}
_VECTOR_INTENTS = ("vector", "displacement vector")


def open_scan(path: Path, key: str | None) -> Raster:
    nibabel = require("nibabel", extra="formats")
    with heeding("nibabel.global"):
        image = nibabel.load(path)
    header, stored = image.header, tuple(map(int, image.shape))
    if not 2 <= len(stored) <= 5:
        raise FileError(path, f"it has shape {stored}. Scans with 2 to 5 axes are read.")
    # Vectors and matrices lie along the fifth axis, after a time axis of length 1.
    full = "xyzbc" if len(stored) == 5 else "xyzc"[: len(stored)]
    lengths = {letter: n for letter, n in zip(full, stored, strict=True) if n > 1 or letter in "xyz"}
    axes = "".join(lengths)
    scaled = (image.dataobj.slope, image.dataobj.inter) != (1, 0)
    dtype = np.dtype("float32") if scaled else header.get_data_dtype().newbyteorder("=")
    nifti = isinstance(header, nibabel.Nifti1Header)
    placed = not nifti or header["sform_code"] or header["qform_code"]
    place = Place(
        {letter: float(step) or 1.0 for letter, step in zip("xyz", header.get_zooms(), strict=False)},
        _UNITS.get(header.get_xyzt_units()[0]) if nifti else "mm",
        image.affine if placed else None,
        header,
    )

    def load() -> Array:
        return arrange(np.asarray(image.dataobj, dtype), full, axes)

    notes = Notes(place, intent=header.get_intent()[0] if nifti else None)
    return Raster(path, tuple(lengths.values()), dtype, axes, load, notes=notes)


def reoriented(scan: Raster, reference: Raster) -> Raster:
    """`scan` with its axes flipped and swapped to point as those of `reference` do."""
    place, target = scan.notes.place, reference.notes.place.affine
    if place.affine is None or target is None or not (scan.axes or "").startswith("xyz"):
        return scan
    orientations = require("nibabel.orientations", extra="formats")
    change = orientations.io_orientation(np.linalg.solve(target, place.affine))
    if (change == [[0, 1], [1, 1], [2, 1]]).all():
        return scan
    order = np.argsort(change[:, 0])
    spacing = {letter: place.spacing["xyz"[index]] for letter, index in zip("xyz", order, strict=True)}
    affine = place.affine @ orientations.inv_ornt_aff(change, scan.shape)
    return replace(
        scan,
        shape=(*(scan.shape[index] for index in order), *scan.shape[3:]),
        load=lambda: orientations.apply_orientation(scan.load(), change),
        notes=replace(scan.notes, place=replace(place, spacing=spacing, affine=affine)),
    )


def write_scan(path: Path, values: Array, axes: str, notes: Notes) -> None:
    nibabel = require("nibabel", extra="formats")
    place, header = notes.place, notes.place.header
    mgh = path.suffix.lower() in (".mgz", ".mgh")
    vectors = not mgh and notes.intent in _VECTOR_INTENTS and "c" in axes
    extra = "bc" if vectors else "".join(letter for letter in "bc" if letter in axes)
    flat = not (mgh or extra or "z" in axes or "z" in place.spacing)
    values = arrange(values, axes, "xy" if flat else "xyz" + extra)
    if values.dtype.kind in "biu":
        wider = () if mgh else ("int8", "uint16", "uint32")
        values = narrowed(values, ("uint8", "int16", "int32", *wider), "a scan")
    elif mgh or values.dtype == np.float16:
        values = values.astype(np.float32, casting="same_kind")
    affine = place.affine
    if affine is None and (header is None or mgh):
        affine = np.diag([*(place.spacing.get(letter, 1) for letter in "xyz"), 1])
    if mgh:
        image = nibabel.MGHImage(values, affine, header if isinstance(header, nibabel.MGHImage.header_class) else None)
    else:
        image = _nifti(nibabel, values, affine, place)
        image.header.set_intent(notes.intent if vectors or notes.intent == "label" else "none")
    image.set_data_dtype(values.dtype)
    image.to_filename(path)


def _nifti(nibabel: Any, values: Array, affine: Array | None, place: Place) -> Any:
    if isinstance(place.header, nibabel.Nifti1Header):
        kind = nibabel.Nifti2Image if isinstance(place.header, nibabel.Nifti2Header) else nibabel.Nifti1Image
        image = kind(values, affine, place.header)
        # The input's display range would hide the result.
        image.header["cal_min"] = image.header["cal_max"] = 0
        return image
    image = (nibabel.Nifti2Image if max(values.shape) > 32767 else nibabel.Nifti1Image)(values, affine)
    image.header.set_xyzt_units({short: name for name, short in _UNITS.items()}.get(place.unit or ""))
    return image
