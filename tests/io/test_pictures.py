import imagecodecs
import numpy as np
import pytest
from PIL import ExifTags, Image, ImageOps

from quiverflow.io.content import as_image, as_inside
from quiverflow.io.formats import open_raster
from quiverflow.io.pictures import write_picture


@pytest.mark.parametrize("orientation", range(1, 9))
@pytest.mark.parametrize("ending", ["png", "jpg"])
def test_a_photo_is_turned_as_viewers_turn_it(tmp_path, rng, orientation, ending):
    path, exif = tmp_path / f"photo.{ending}", Image.Exif()
    exif[ExifTags.Base.Orientation] = orientation
    Image.fromarray(rng.integers(256, size=(5, 9, 3), dtype=np.uint8)).save(path, exif=exif)
    with Image.open(path) as image:
        expected = np.asarray(ImageOps.exif_transpose(image))
    raster = open_raster(path)
    assert raster.shape == expected.shape
    np.testing.assert_array_equal(raster.load(), expected)


@pytest.mark.parametrize("channels", [(), (2,), (3,), (4,)])
def test_sixteen_bits_survive_reading_and_writing(tmp_path, rng, channels):
    values = rng.integers(65536, size=(5, 9, *channels), dtype=np.uint16)
    (tmp_path / "deep.png").write_bytes(imagecodecs.png_encode(values))
    raster = open_raster(tmp_path / "deep.png")
    assert (raster.shape, raster.dtype) == (values.shape, np.uint16)
    write_picture(tmp_path / "again.png", raster.load(), raster.axes, raster.notes)
    np.testing.assert_array_equal(imagecodecs.png_decode((tmp_path / "again.png").read_bytes()), values)


@pytest.mark.parametrize("mode", ["1", "L", "LA", "P", "RGB", "RGBA", "CMYK"])
def test_every_mode_gives_its_colours_and_its_mask(tmp_path, mode):
    white = np.zeros((16, 24), bool)
    white[:8, 8:] = True
    path = tmp_path / ("picture.jpg" if mode == "CMYK" else "picture.png")
    Image.fromarray(white).convert("RGB").convert(mode).save(path)
    raster = open_raster(path)
    assert raster.load().shape == raster.shape
    image = as_image(raster.load(), raster).reshape(16, 24, -1)
    assert image.shape[-1] in (1, 3)
    np.testing.assert_allclose(image.mean(-1), 255 * white, atol=3)
    np.testing.assert_array_equal(as_inside(raster.load(), raster), white)


def test_a_jpeg_mask_ignores_its_ripples(tmp_path):
    disc = np.hypot(*np.ogrid[-15:15, -20:20]) < 11
    Image.fromarray(disc).convert("L").save(tmp_path / "mask.jpg")
    raster = open_raster(tmp_path / "mask.jpg")
    assert raster.load()[~disc].any()
    np.testing.assert_array_equal(as_inside(raster.load(), raster), disc)
