"""Labels as files spell them: palettes, colours, types, and a value for pixels outside the mask."""

import math
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np

from ..checks import Array
from ..io.content import CLEAR, GAP, as_labels, as_type, code_colors, has_data
from ..io.formats import PICTURES, TIFFS, suffix
from ..io.rasters import Notes, Raster
from ..io.safety import FileError
from ..plot.colors import label_colors
from ..tasks.resampling import nearest
from .grids import Grid
from .saving import Output, filled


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
        if stored.dtype.kind == "f" and raster.notes.nodata is None and np.isnan(stored).any():
            raster = replace(raster, notes=replace(raster.notes, nodata=math.nan))
        return cls(raster, stored, *as_labels(stored, raster))

    def parse(self, text: str) -> int:
        """A label as the user typed it. A colour is looked up in the palette, if there is one."""
        try:
            if self.stored.dtype.kind == "f" and (text.lower() == "nan" or float(text) == self.raster.notes.nodata):
                return GAP
            value = int(text[1:], 16) if text.startswith("#") else int(text)
        except ValueError:
            raise ValueError(f"--unknown is {text!r}. Give a whole number, or a colour such as '#ffffff'.") from None
        if self.colored and value and not text.startswith("#"):
            raise FileError(self.raster.path, "its labels are colours. Pass --unknown with one, such as '#ffffff'.")
        if not text.startswith("#") or self.colored:
            return value
        palette = self.raster.notes.palette
        colors = np.arange(256)[:, None] if palette is None else palette[:, :3]
        if not len(found := np.flatnonzero((colors == code_colors(np.array(value))[:3]).all(-1))):
            raise FileError(self.raster.path, f"it has no colour {text}. Pass --unknown with a label's value.")
        return int(found[0])

    def as_seeds(self, unknown: str | None) -> tuple[Any, int]:
        """The scribbles, and the value between them: the user's, or else the transparent one, or else 0."""
        labels, palette = self.labels, self.raster.notes.palette
        clear = [CLEAR] if self.colored else [] if palette is None else np.flatnonzero(palette[:, 3] == 0).tolist()
        blank = self.parse(unknown) if unknown else next((value for value in clear if (labels == value).any()), 0)
        if self.raster.notes.nodata is not None:
            labels = np.where(has_data(self.stored, self.raster), labels, blank)
        values, counts = np.unique(labels, return_counts=True)
        # Black ink on white paper would otherwise be the background, and the paper a class.
        doubtful = not unknown and blank not in clear and 2 * counts[values != blank].max(initial=0) > labels.size
        if doubtful or blank not in values:
            commonest = int(values[counts.argmax()])
            raise FileError(
                self.raster.path,
                "it is mostly scribble. Pass --unknown with what lies between the scribbles, even if that is 0. "
                f"Its commonest label is {f'#{commonest:06x}' if self.colored else commonest}.",
            )
        return labels, blank

    def style(self, labels: Array) -> dict[str, Any]:
        """The file's own colours, for a picture of `labels`."""
        if self.colored:
            codes = np.unique(labels[labels >= 0])
            names = {code: f"#{code:06x}" if code < CLEAR else "clear" for code in codes.tolist()}
            return {"names": names, "colors": dict(zip(names, code_colors(codes) / 255, strict=True))}
        palette = self.raster.notes.palette
        return {} if palette is None else {"colors": list(palette[: max(labels.max() + 1, 0)] / 255)}

    def output(self, path: Path, labels: Any) -> Output:
        """New labels, spelled like these."""
        notes = self.raster.notes
        if self.colored and suffix(path) in (*PICTURES, *TIFFS):
            colors = code_colors(labels)
            if not notes.alpha:
                return Output(path, colors[..., :3], notes)
            colors[..., 3] = np.minimum(colors[..., 3], np.asarray(self.stored[..., -1]).max())
            return Output(path, colors, notes)
        if self.stored.dtype.kind == "f" and suffix(path) not in PICTURES:
            labels = np.where(labels == GAP, nearest(self.stored, labels.shape), labels).astype(self.stored.dtype)
        elif self.stored.dtype.kind == "f" and notes.nodata is not None:
            labels = np.where(labels == GAP, int(notes.nodata) if 0 <= notes.nodata < 2**16 else -1, labels)
        return Output(path, labels, replace(notes, picture=False))


def numbered_output(grid: Grid, labels: Any, count: int, *, masked: bool) -> Output:
    """Class numbers, in the narrowest type that holds them and a value for pixels outside, which is its nodata."""
    path, nodata = grid.job.output, grid.main.notes.nodata
    picture = suffix(path) in PICTURES
    outside = (255 if count < 256 else 65535) if picture else -1
    if nodata is not None and suffix(path) in TIFFS and nodata.is_integer() and -(2**31) <= nodata < 2**31:
        outside = outside if 0 <= nodata < count else int(nodata)
    low, high = (min(outside, 0), max(outside, count - 1)) if masked else (0, count - 1)
    dtype = next(kind for kind in ("u1", "i2", "u2", "i4") if np.iinfo(kind).min <= low and high <= np.iinfo(kind).max)
    if masked and outside != -1:
        labels = np.where(labels < 0, np.array(outside, np.int32), labels)
    # Without a palette, a picture of the labels 0 to 7 would look black.
    numbers = np.arange(256 if masked else count)
    palette = label_colors(np.where(numbers < count, numbers, -1)) if picture and dtype == "u1" else None
    return Output(
        path, labels.astype(dtype), Notes(nodata=outside if masked else None, palette=palette, intent="label")
    )


def soft_output(grid: Grid, path: Path, probabilities: Any, inside: Any) -> Output:
    """Floats, except in a picture. A map marks the pixels outside as nodata."""
    nodata = grid.main.notes.nodata
    if suffix(path) in PICTURES:
        depth = "uint16" if grid.main.dtype == np.uint16 else "uint8"
        return Output(path, as_type(probabilities * np.iinfo(depth).max, np.dtype(depth)), Notes())
    if suffix(path) in TIFFS and inside is not None and (nodata is not None or grid.place.geotags):
        blank = nodata if nodata is not None and not 0 <= nodata <= 1 else math.nan
        return Output(path, filled(probabilities, inside, blank), Notes(nodata=blank))
    return Output(path, probabilities, Notes())
