import numpy as np
import pytest
import tifffile
from PIL import Image

import quiverflow as qf

NORMALS = np.array([[0, 0, 1], [0.6, 0, 0.8], [0, -0.8, 0.6]])


@pytest.fixture
def normals(truth, rng):
    noisy = NORMALS[truth] + rng.normal(0, 0.2, (*truth.shape, 3))
    return (noisy / np.linalg.norm(noisy, axis=-1, keepdims=True)).astype("f4")


@pytest.mark.parametrize("kind", ["directions", "axes"])
def test_vectors_come_back_as_the_function_gives_them_in_their_own_layout(run, normals, kind):
    np.save("normals.npy", np.moveaxis(normals, -1, 0))
    run(f"smooth {kind} normals.npy --channel-axis 0 -o clean.npy --preview look.png")
    expected = getattr(qf, f"smooth_{kind}")(normals).vectors
    np.testing.assert_allclose(np.load("clean.npy"), np.moveaxis(expected, -1, 0), atol=1e-5)


def test_a_normal_map_is_decoded_only_on_request(run, refuse, normals, truth):
    Image.fromarray(np.round(127.5 * (normals + 1)).astype("u1")).save("bumps.png")
    assert "--normal-map" in refuse("smooth directions bumps.png -o clean.png")
    run("smooth directions bumps.png --normal-map -o clean.png")
    with Image.open("clean.png") as clean:
        assert np.vecdot(np.asarray(clean) / 127.5 - 1, NORMALS[truth]).mean() > 0.99


def test_degrees_are_not_taken_for_radians_and_nodata_stays(run, refuse, truth, rng):
    degrees = rng.normal(0, 15, truth.shape).astype("f4") % 360
    degrees[:4] = -9999
    tifffile.imwrite("aspect.tif", degrees, extratags=[(42113, "s", 0, "-9999")])
    assert "--period" in refuse("smooth angles aspect.tif -o clean.tif")
    run("smooth angles aspect.tif --period 360 -o clean.tif --preview look.png")
    clean = tifffile.imread("clean.tif")
    assert (clean[:4] == -9999).all()
    assert abs((clean[4:] + 180) % 360 - 180).mean() < 4


def test_an_image_loses_its_noise_and_keeps_its_alpha(run, photo, rng):
    alpha = rng.integers(1, 256, photo.shape[:2], np.uint8)
    Image.fromarray(np.dstack([photo, alpha])).save("noisy.png")
    run("smooth patches noisy.png -o clean.png --preview look.png")
    with Image.open("clean.png") as clean:
        np.testing.assert_array_equal(clean, np.dstack([qf.smooth_patches(photo).image, alpha]))


def test_an_interferogram_gives_its_phase(run, rng):
    phase = rng.uniform(-3, 3, (9, 11)).astype("f4")
    np.save("fringes.npy", 5 * np.exp(1j * phase))
    run("smooth angles fringes.npy --strength 0 -o phase.npy")
    np.testing.assert_allclose(np.load("phase.npy"), phase, atol=1e-4)


def test_degrees_need_their_period_in_tiles_too(refuse, truth):
    np.save("aspect.npy", 90.0 * truth)
    assert "--period" in refuse("smooth angles aspect.npy -o out.zarr")


def test_advice_names_a_command(refuse, normals, rng):
    np.save("flipped.npy", normals * rng.choice([-1, 1], (*normals.shape[:2], 1)))
    assert "Use quiverflow smooth axes," in refuse("smooth directions flipped.npy -o out.npy")


def test_square_slices_of_components_are_no_matrices(refuse):
    np.save("tensors.npy", np.ones((6, 5, 12, 12)))
    assert "--order fsl" in refuse("smooth tensors tensors.npy --axes czyx -o out.npy")
