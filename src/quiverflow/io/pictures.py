"""PNG and JPEG, through Pillow. Only 16-bit colour needs imagecodecs, as Pillow would cut it to 8 bits."""

from pathlib import Path

import numpy as np
from PIL import ExifTags, Image

from ..checks import Array, require
from .rasters import Notes, Raster, arrange, is_colorful, narrowed
from .safety import FileError

# The command checks each header against the memory that there is, so large scenes need not trip Pillow's fixed limit.
Image.MAX_IMAGE_PIXELS = None

# For each EXIF orientation: whether to swap the axes, and then the steps along rows and columns.
_UPRIGHT = {2: (0, 1, -1), 3: (0, -1, -1), 4: (0, -1, 1), 5: (1, 1, 1), 6: (1, 1, -1), 7: (1, -1, -1), 8: (1, -1, 1)}
# For each PNG colour type that can have 16 bits and several channels.
_DEEP_CHANNELS = {2: 3, 4: 2, 6: 4}


def open_picture(path: Path, key: str | None) -> Raster:
    with path.open("rb") as stream:
        depth, color_type = stream.read(26)[24:].ljust(2)
    with Image.open(path, formats=["PNG", "JPEG"]) as image:
        if image.format == "PNG" and getattr(image, "n_frames", 1) > 1:
            raise FileError(path, "it is an animation. Save each frame to a file, or all to a TIFF stack.")
        sixteen = image.format == "PNG" and depth == 16
        deep = _DEEP_CHANNELS.get(color_type) if sixteen else None
        mode = {"1": "L", "CMYK": "RGB"}.get(image.mode, image.mode)
        channels = deep or Image.getmodebands(mode)
        # PNG's own getexif decodes every pixel.
        swap, down, across = _UPRIGHT.get(Image.Image.getexif(image).get(ExifTags.Base.Orientation, 1), (0, 1, 1))
        size = image.size if swap else image.size[::-1]
        palette, lossy = _palette(image), image.format != "PNG"
    intent = "label" if is_colorful(palette) else None
    notes = Notes(palette=palette, intent=intent, picture=True, alpha=channels in (2, 4), lossy=lossy)

    def load() -> Array:
        if deep:
            values = require("imagecodecs", extra="formats").png_decode(path.read_bytes())[..., :deep]
        else:
            with Image.open(path) as image:
                values = np.asarray(image.convert(mode))
        return (values.swapaxes(0, 1) if swap else values)[::down, ::across]

    shape, axes = ((*size, channels), "yxc") if channels > 1 else (size, "yx")
    return Raster(path, shape, np.dtype("uint16" if sixteen else "uint8"), axes, load, notes=notes)


def _palette(image: Image.Image) -> Array | None:
    if image.mode != "P" or image.palette is None:
        return None
    mode, entries = image.palette.getdata()
    colors = np.frombuffer(entries, np.uint8).reshape(-1, len(mode))
    # Some versions of Pillow put opacity into the palette, and others beside it.
    if mode == "RGBA":
        return colors
    alpha = np.full(256, 255, np.uint8)
    transparency = image.info.get("transparency", b"")
    if isinstance(transparency, int):
        alpha[transparency] = 0
    else:
        alpha[: len(transparency)] = list(transparency)
    return np.column_stack([colors, alpha[: len(colors)]])


def write_picture(path: Path, values: Array, axes: str, notes: Notes) -> None:
    values = narrowed(arrange(values, axes, "yxc"), ("uint8", "uint16"), "a picture")
    jpeg = path.suffix.lower() != ".png"
    if values.shape[-1] > 4 or (jpeg and (values.dtype != np.uint8 or values.shape[-1] in (2, 4))):
        raise ValueError(f"this format cannot hold {values.shape[-1]} channels of {values.dtype}. Write .tif instead.")
    if values.dtype == np.uint16 and values.shape[-1] > 1:
        path.write_bytes(require("imagecodecs", extra="formats").png_encode(np.ascontiguousarray(values)))
        return
    image = Image.fromarray(values[..., 0] if values.shape[-1] == 1 else values)
    if notes.palette is not None and image.mode == "L" and values.max() < len(notes.palette):
        palette = notes.palette[:256]
        opaque = (palette[:, 3] == 255).all()
        image.putpalette(palette[:, :3].tobytes() if opaque else palette.tobytes(), "RGB" if opaque else "RGBA")
    if jpeg:
        image.save(path, quality=95)
    else:
        image.save(path, compress_level=3)
