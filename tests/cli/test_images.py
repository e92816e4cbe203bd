"""`refine` and `segment` on arrays, pictures and TIFF. With --strength 0, the labels are the input's own."""

import json
from pathlib import Path

import imagecodecs
import numpy as np
import pytest
import tifffile
from PIL import ExifTags, Image

import quiverflow as qf
from quiverflow.io.formats import open_raster

UTM = [
    (33550, "d", 3, (30.0, 30.0, 0.0)),
    (33922, "d", 6, (0, 0, 0, 500000.0, 4100000.0, 0)),
    (34735, "H", 16, (1, 1, 0, 3, 1024, 0, 1, 1, 1025, 0, 1, 1, 3072, 0, 1, 32616)),
]


def read(name):
    with Image.open(name) as image:
        return np.asarray(image)


def test_the_command_gives_what_the_function_gives(run, scores, photo, truth):
    np.save("scores.npy", scores)
    exif = Image.Exif()
    exif[ExifTags.Base.Orientation] = 6
    Image.fromarray(np.rot90(photo)).save("photo.png", exif=exif)
    summary = run("refine scores.npy --guide photo.png -o labels.png --probabilities soft.npy --preview look.png")
    expected = qf.refine_labels(scores, guide=photo)
    np.testing.assert_array_equal(read("labels.png"), expected.labels)
    np.testing.assert_allclose(np.load("soft.npy"), expected.probabilities, atol=1e-6)
    assert (read("labels.png") == truth).mean() > 0.95
    assert summary["changed"] == pytest.approx((expected.labels != scores.argmax(-1)).mean())
    assert read("look.png").shape[1] > 2 * read("look.png").shape[0]


def test_saved_settings_carry_over_to_another_input(run, scores):
    np.save("first.npy", scores)
    np.save("second.npy", scores[:20])
    Path("first.json").write_text(json.dumps(first := run("refine first.npy -o a.npy")))
    assert run("refine second.npy -o b.npy")["settings"] != first["settings"]
    assert run("refine second.npy -o b.npy --settings first.json")["settings"] == first["settings"]


def first(values):
    return np.moveaxis(values, -1, 0)


def page_by_page(name, values):
    with tifffile.TiffWriter(name) as file:
        for page in first(values):
            file.write(page)


SAVERS = {
    "first.npy": lambda name, p: np.save(name, first(p)),
    "fortran.npy": lambda name, p: np.save(name, np.asfortranarray(p).astype(">f4")),
    "only.npz": lambda name, p: np.savez_compressed(name, softmax=p),
    "bytes.png": lambda name, p: Image.fromarray(np.round(p * 255).astype("u1")).save(name),
    "deep.png": lambda name, p: Path(name).write_bytes(imagecodecs.png_encode((p * 65535).astype("u2"))),
    "samples.tif": lambda name, p: tifffile.imwrite(name, p, photometric="minisblack", planarconfig="contig"),
    "planes.tif": lambda name, p: tifffile.imwrite(name, first(p), photometric="rgb", planarconfig="separate"),
    "lzw.TIFF": lambda name, p: tifffile.imwrite(name, first(p), photometric="minisblack", compression="lzw"),
    "slices.tif": lambda name, p: tifffile.imwrite(name, first(p), imagej=True, metadata={"axes": "ZYX"}),
    "pages.tif": page_by_page,
}


@pytest.mark.parametrize("name", SAVERS)
def test_probabilities_read_alike_in_every_format(run, truth, name):
    SAVERS[name](name, (0.5 * np.eye(3)[truth] + 0.5 / 3).astype("f4"))
    run(f"refine {name} --strength 0 -o labels.npy")
    np.testing.assert_array_equal(np.load("labels.npy"), truth)


def test_alpha_is_a_fourth_class_if_it_completes_the_sum_and_otherwise_a_mask(run, truth):
    Image.fromarray((np.eye(4)[truth + 1] * 215 + 10).astype("u1")).save("four.png")
    run("refine four.png --strength 0 -o labels.npy")
    np.testing.assert_array_equal(np.load("labels.npy"), truth + 1)
    Image.fromarray(np.dstack([np.eye(3)[truth] * 255, 255 * (truth != 1)]).astype("u1")).save("cut.png")
    run("refine cut.png --kind probabilities --strength 0 -o labels.npy")
    np.testing.assert_array_equal(np.load("labels.npy"), np.where(truth == 1, -1, truth.astype(int)))


def test_logits_with_channels_first_need_their_axis_and_come_back_in_it(run, refuse, scores):
    np.save("logits.npy", first(np.log(scores))[None])
    assert "--axes" in refuse("refine logits.npy --kind logits -o labels.png")
    axes = "--channel-axis 1 --batch-axis 0"
    run(f"refine logits.npy --kind logits {axes} --strength 0 -o labels.png --probabilities p.npy")
    np.testing.assert_array_equal(read("labels.png"), scores.argmax(-1))
    np.testing.assert_allclose(np.load("p.npy"), first(scores)[None], atol=1e-4)


def test_a_grey_picture_must_say_what_it_holds(run, refuse, truth):
    Image.fromarray(np.where(truth == 1, 200, 30).astype("u1")).save("grey.png")
    assert "--kind labels or --kind probabilities" in refuse("refine grey.png -o out.png")
    run("refine grey.png --kind probabilities --strength 0 -o out.png --probabilities soft.png")
    np.testing.assert_array_equal(read("out.png"), truth == 1)
    np.testing.assert_array_equal(read("soft.png"), read("grey.png"))


def test_a_mask_keeps_its_palette_and_values_and_has_its_holes_filled(run, truth):
    values = np.array([0, 7, 15], np.uint8)[truth]
    holed = values.copy()
    holed[3:6, 30:34] = 255
    image = Image.fromarray(holed)
    image.putpalette(palette := list(range(256)) * 3)
    image.save("mask.png", transparency=0)
    run("refine mask.png --unknown 255 -o clean.png --preview look.png")
    with Image.open("clean.png") as clean:
        assert (clean.getpalette(), clean.info["transparency"]) == (palette, 0)
    np.testing.assert_array_equal(read("clean.png"), qf.refine_labels(holed, kind="labels", unknown=255).labels)
    np.testing.assert_array_equal(read("clean.png")[:10], values[:10])


def test_a_mask_in_colours_comes_back_in_them(run, truth):
    colors = np.array([[0, 0, 0, 0], [255, 0, 0, 128], [0, 0, 0, 128]], np.uint8)[truth]
    holed = colors.copy()
    holed[3:6, 30:34] = 255, 255, 255, 128
    Image.fromarray(holed).save("mask.png")
    run("refine mask.png --unknown '#ffffff' -o clean.png")
    assert (read("clean.png") == colors).all(-1).mean() > 0.995


@pytest.mark.parametrize("output", ["out.png", "out.tif", "out.npy"])
def test_more_than_255_labels_never_wrap(run, output):
    labels = np.arange(300).reshape(15, 20)
    np.save("many.npy", np.eye(300, dtype="f4")[labels])
    run(f"refine many.npy --strength 0 -o {output}")
    np.testing.assert_array_equal(np.load(output) if output == "out.npy" else read(output), labels)


def test_labels_too_large_for_a_picture_are_refused(refuse, truth):
    np.save("ids.npy", truth.astype(int) * 70000)
    assert "out.png: it cannot be written" in refuse("refine ids.npy --strength 0 -o out.png")


def test_a_picture_marks_pixels_outside_the_mask(invoke, scores, truth):
    np.save("scores.npy", np.where(truth[..., None] == 2, np.nan, scores))
    Image.fromarray(truth != 2).save("mask.png")
    assert "255 outside" in invoke("refine scores.npy --mask mask.png --strength 0 -o out.png").stdout
    np.testing.assert_array_equal(read("out.png"), np.where(truth == 2, 255, scores.argmax(-1)))


def geotiff(name, values, nodata, tags=UTM):
    options = {"planarconfig": "contig"} if values.ndim == 3 else {}
    tifffile.imwrite(name, values, photometric="minisblack", extratags=[*tags, (42113, "s", 0, nodata)], **options)


@pytest.mark.parametrize(("nodata", "outside"), [("-9999", -9999), ("nan", -1), ("0", -1)])
def test_a_geotiff_keeps_its_place_and_its_nodata(run, scores, nodata, outside):
    expected = scores.argmax(-1)
    scores[:5], expected[:5] = float(nodata), outside
    geotiff("scene.tif", scores, nodata)
    run("refine scene.tif --strength 0 -o labels.tif --probabilities soft.tif")
    with tifffile.TiffFile("labels.tif") as labels, tifffile.TiffFile("soft.tif") as soft:
        for code, _, _, value in UTM:
            assert labels.pages[0].tags[code].value == soft.pages[0].tags[code].value == value
        assert labels.pages[0].nodata == outside
        np.testing.assert_array_equal(labels.asarray(), expected)
        np.testing.assert_array_equal(soft.asarray()[:5], soft.pages[0].nodata)
        np.testing.assert_allclose(soft.asarray()[5:], scores[5:], atol=1e-4)


@pytest.mark.parametrize(("dtype", "nodata"), [("u1", "255"), ("f4", "nan"), ("f4", "-3.4028234663852886e+38")])
def test_a_land_cover_map_keeps_its_type_and_its_gaps(run, truth, dtype, nodata):
    values = (10 * truth + 10).astype(dtype)
    values[3:6, 30:34] = float(nodata)
    geotiff("cover.tif", values, nodata)
    run("refine cover.tif --kind labels --strength 0 -o clean.tif")
    np.testing.assert_array_equal(tifffile.imread("clean.tif"), values, strict=True)


def test_a_guide_of_other_ground_or_shape_is_refused(refuse, scores, photo):
    geotiff("scene.tif", scores, "-1")
    geotiff("east.tif", photo, "0", [UTM[0], (33922, "d", 6, (0, 0, 0, 500300.0, 4100000.0, 0)), UTM[2]])
    assert "east.tif: it lies up to 10 pixels away" in refuse("refine scene.tif --guide east.tif -o out.tif")
    Image.fromarray(np.rot90(photo)).save("turned.png")
    assert "turned.png: its shape (48, 36, 3)" in refuse("refine scene.tif --guide turned.png -o out.tif")


def test_coarse_scores_take_the_size_and_place_of_their_guide(run, truth, photo):
    np.save("coarse.npy", (0.7 * np.eye(3)[truth[::2, ::2]] + 0.1).astype("f4"))
    geotiff("photo.tif", photo, "0")
    run("refine coarse.npy --guide photo.tif -o labels.tif --preview look.png")
    with tifffile.TiffFile("labels.tif") as labels:
        assert labels.pages[0].tags[33550].value == UTM[0][3]
        assert (labels.asarray() == truth).mean() > 0.98


@pytest.mark.parametrize("background", [(0, 0, 0), (255, 255, 255), (9, 9, 9, 0)])
def test_scribbles_in_colour_spread_to_their_regions(run, refuse, photo, truth, background):
    inks = np.array([[255, 0, 0, 255], [0, 255, 0, 255], [0, 0, 255, 255]], np.uint8)[:, : len(background)]
    scribbles = np.full((*truth.shape, len(background)), background, np.uint8)
    for stroke in np.s_[4:18, 4:6], np.s_[4:30, 40:42], np.s_[28:30, 12:30]:
        scribbles[stroke] = inks[truth[stroke]]
    Image.fromarray(photo).save("photo.jpg", quality=95)
    Image.fromarray(scribbles).save("scribbles.png")
    command = "segment photo.jpg --seeds scribbles.png -o labels.png"
    if background == (255, 255, 255):
        assert "--unknown" in refuse(command)
        command += " --unknown '#ffffff'"
    assert run(command)["classes"] == 3
    assert (read("labels.png") == inks[truth]).all(-1).mean() > 0.97


def test_prototypes_or_a_count_label_a_photo(run, photo, truth):
    Image.fromarray(photo).save("photo.png")
    run("segment photo.png --prototypes '200,60,40;40,170,70;50,70,210' -o given.npy")
    assert (np.load("given.npy") == truth).mean() > 0.99
    run("segment photo.png --n-classes 3 -o found.npy --preview look.png")
    np.testing.assert_array_equal(np.load("found.npy"), qf.segment(photo, n_classes=3).labels)


def test_a_trained_module_gives_the_weights(run, refuse, scores):
    np.save("scores.npy", scores)
    (model := qf.nn.AssignmentFlow(3)).save("head.safetensors")
    run("refine scores.npy --model head.safetensors -o labels.npy")
    np.testing.assert_array_equal(np.load("labels.npy"), qf.refine_labels(scores, model=model).labels)
    assert "labels.npy: it is no saved model" in refuse("refine scores.npy --model labels.npy -o other.npy")


def test_gdal_s_mask_page_is_a_mask_and_no_slice(run, scores, truth):
    with tifffile.TiffWriter("scene.tif") as file:
        file.write(scores[..., 1], metadata=None)
        file.write(truth != 2, subfiletype=4, photometric="mask", metadata=None)
    run("refine scene.tif --strength 0 -o labels.npy")
    np.testing.assert_array_equal(np.load("labels.npy"), np.where(truth == 2, -1, scores[..., 1] > 0.5))


def test_a_stack_that_lost_its_last_pages_is_refused(refuse, truth):
    with tifffile.TiffWriter("stack.tif") as file:
        for _ in range(5):
            file.write(truth, metadata=None)
    Path("stack.tif").write_bytes(Path("stack.tif").read_bytes()[: 3 * truth.size + 400])
    assert "damaged" in refuse("refine stack.tif --kind labels --axes zyx -o out.tif")


@pytest.mark.parametrize("output", ["out.tif", "out.zarr"])
@pytest.mark.parametrize("nodata", ["-9999", "nan"])
def test_the_nodata_of_a_map_of_floats_can_be_filled(run, truth, nodata, output):
    values = (10 * truth + 10).astype("f4")
    holed = values.copy()
    holed[3:6, 30:34] = float(nodata)
    geotiff("cover.tif", holed, nodata)
    run(f"refine cover.tif --unknown {nodata} -o {output}")
    np.testing.assert_array_equal(open_raster(Path(output)).load(), values, strict=True)


def test_nan_is_a_gap_in_any_map_of_floats(run, refuse, truth, photo):
    coarse = truth[::2, ::2].astype("f4")
    coarse[:2] = np.nan
    np.save("map.npy", coarse)
    np.save("photo.npy", photo)
    run("refine map.npy --kind labels --guide photo.npy --strength 0 -o out.npy --preview look.png")
    np.testing.assert_array_equal(np.load("out.npy"), coarse.repeat(2, 0).repeat(2, 1), strict=True)
    assert "Write .tif" in refuse("refine map.npy --kind labels -o out.png")


@pytest.mark.parametrize("palette", [[255, 255, 255, 255, 0, 0, 0, 255], [0, 0, 0, 255, 9, 9, 9, 0]])
def test_a_mask_with_a_palette_is_read_as_it_looks(run, scores, truth, palette):
    np.save("scores.npy", scores)
    image = Image.fromarray((truth == 2).astype("u1"))
    image.putpalette(palette, "RGBA")
    image.save("mask.png")
    run("refine scores.npy --mask mask.png --strength 0 -o out.npy")
    np.testing.assert_array_equal(np.load("out.npy") < 0, truth == 2)


def test_black_ink_on_white_paper_is_not_taken_for_the_background(run, refuse, photo, truth):
    inks = np.array([[0, 0, 0], [0, 255, 0], [0, 0, 255]], np.uint8)
    scribbles = np.full_like(photo, 255)
    for stroke in np.s_[4:18, 4:6], np.s_[4:30, 40:42], np.s_[28:30, 12:30]:
        scribbles[stroke] = inks[truth[stroke]]
    Image.fromarray(photo).save("photo.png")
    Image.fromarray(scribbles).save("scribbles.png")
    command = "segment photo.png --seeds scribbles.png -o labels.png"
    assert "commonest label is #ffffff" in refuse(command)
    assert "labels are colours" in refuse(f"{command} --unknown 255")
    assert "only to --seeds" in refuse("segment photo.png --n-classes 3 --unknown 0 -o labels.png")
    run(f"{command} --unknown '#ffffff'")
    assert (read("labels.png") == inks[truth]).all(-1).mean() > 0.97


def test_a_map_keeps_gdal_s_mask(run, truth):
    tifffile.imwrite("cover.tif", truth, extratags=UTM, metadata=None)
    tifffile.imwrite("cover.tif", truth != 2, append=True, subfiletype=4, photometric="mask", metadata=None)
    run("refine cover.tif --kind labels -o clean.tif")
    clean = open_raster(Path("clean.tif"))
    np.testing.assert_array_equal(clean.load(), truth)
    np.testing.assert_array_equal(clean.mask.load(), truth != 2)


def test_zeros_and_ones_that_stay_count_as_unchanged(run, truth):
    np.save("binary.npy", (truth == 1).astype("u1"))
    assert run("refine binary.npy --kind probabilities --strength 0 -o out.npy")["changed"] == 0


@pytest.mark.parametrize("entries", [3, 256])
def test_a_translucent_palette_is_kept(run, truth, rng, entries):
    image = Image.fromarray(truth)
    image.putpalette(rng.integers(1, 255, 4 * entries).tolist(), "RGBA")
    image.save("mask.png")
    run("refine mask.png -o clean.png")
    with Image.open("clean.png") as clean:
        np.testing.assert_array_equal(clean.convert("RGBA"), image.convert("RGBA"))
