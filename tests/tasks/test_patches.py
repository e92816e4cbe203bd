import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.ndimage import gaussian_filter
from skimage import data
from skimage.restoration import denoise_tv_chambolle

import quiverflow as qf
from quiverflow.tasks import patch_filter

GREY = data.camera()[60:220, 140:330] / 255
COLOUR = data.astronaut()[30:158, 150:300] / 255


def psnr(image, clean):
    return -10 * np.log10(np.mean((image - clean) ** 2))


def smooth(image, **options):
    return qf.smooth_patches(image, **options).image


@pytest.mark.parametrize("clean", [GREY, COLOUR], ids=["grey", "colour"])
@pytest.mark.parametrize("level", [0.04, 0.15])
def test_beats_tuned_total_variation_and_measures_the_noise(clean, level, rng):
    noisy = rng.normal(clean, level)
    result, axis = qf.smooth_patches(noisy), -1 if clean.ndim == 3 else None
    best = max(psnr(denoise_tv_chambolle(noisy, level * k, channel_axis=axis), clean) for k in (0.4, 0.6, 0.8, 1.1))
    assert psnr(result.image, clean) > best + 0.2
    assert_allclose(result.settings.noise, level, rtol=0.1)


def test_the_flow_improves_on_its_starting_state(rng, monkeypatch):
    noisy = rng.normal(GREY, 0.1)
    flowed = psnr(smooth(noisy), GREY)
    monkeypatch.setattr(patch_filter, "_TIME", 1e-9)
    assert flowed > psnr(smooth(noisy), GREY) + 0.5


def test_the_labelling_is_the_public_flow(rng):
    coefficients = 2 * rng.normal(size=(8, 8, 5, 7)).astype(np.float32)
    costs = patch_filter._SLOPE * (patch_filter._THRESHOLD - coefficients.reshape(8, 8, 35, 1) ** 2)
    costs[0, 0] = 0
    graph, time = qf.grid_graph((8, 8, 35), radius=(1, 1, 0)), patch_filter._TIME
    state = qf.flow(costs, graph, space="ball", time=time, method="euler", step=time / patch_filter._STEPS).state
    found = patch_filter._signal_probabilities(coefficients, np.ones((8, 8)))
    assert_allclose(found.reshape(64, 35)[1:], (1 + state.reshape(64, 35)[1:]) / 2, atol=1e-5)


def test_noise_that_grows_with_brightness_or_is_blurred_beats_assuming_it_white(rng):
    for noisy in rng.poisson(50 * GREY) / 50, GREY + gaussian_filter(rng.normal(0, 0.15, GREY.shape), 0.6):
        assert psnr(smooth(noisy), GREY) > psnr(smooth(noisy, noise=(noisy - GREY).std()), GREY) + 1


@pytest.mark.parametrize("period", [2, 3, 5, 9])
def test_regular_texture_is_not_taken_for_noise(period, rng):
    clean = np.cos(2 * np.pi / period * np.add.outer(np.arange(96), np.arange(96)))
    result = qf.smooth_patches(rng.normal(clean, 0.1))
    assert_allclose(result.settings.noise, 0.1, rtol=0.25)
    assert (result.image - clean).std() < 0.1


@pytest.mark.parametrize("image", [np.full((20, 30), 0.1), data.checkerboard(), data.shepp_logan_phantom()])
def test_drawings_without_noise_come_back_unchanged(image):
    assert_allclose(smooth(image), image, atol=1e-6)


def test_flat_borders_and_outliers_do_not_disturb_the_rest(rng):
    noisy = np.pad(rng.poisson(50 * GREY) / 50, 60).astype(np.float32)
    plain = psnr(smooth(noisy[60:-60, 60:-60]), GREY)
    noisy[0, 0] = -1e9
    assert psnr(smooth(noisy)[60:-60, 60:-60], GREY) > plain - 1


@pytest.mark.parametrize("shape", [(1, 1), (1, 40), (2, 2), (5, 3), (17, 33), (9, 9, 1), (9, 20, 5)])
@pytest.mark.parametrize("size", [2, 8, 13])
def test_every_shape_is_kept_and_loses_noise(shape, size, rng):
    noisy = rng.normal(size=shape)
    found = smooth(noisy, size=size)
    assert found.shape == shape
    assert found.std() < noisy.std() or noisy.size == 1


def test_tiles_leave_no_seams(rng, monkeypatch):
    noisy = rng.normal(GREY, 0.1)
    whole = smooth(noisy)
    monkeypatch.setattr(patch_filter, "_TILE_PATCHES", 11)
    assert_allclose(smooth(noisy), whole, atol=1e-5)


@pytest.mark.parametrize("dtype", [np.uint8, np.int16, np.uint16, np.int64, np.float32, np.float64])
def test_dtype_and_input_are_kept(dtype, rng):
    levels = (255 * rng.normal(GREY, 0.05)).round().clip(0, 255)
    noisy = levels.astype(dtype)
    found = smooth(noisy)
    assert found.dtype == dtype
    assert abs(found - smooth(levels)).mean() < 0.3
    assert_array_equal(noisy, levels)


def test_units_of_each_channel_do_not_matter(rng):
    noisy, scales = rng.normal(COLOUR, 0.1), np.array([1e-6, 1, 1e6])
    assert_allclose(smooth((noisy + 100) * scales) / scales - 100, smooth(noisy), atol=1e-4)


def test_grey_stored_as_colour_with_alpha_gives_the_grey_result(rng):
    noisy = rng.normal(GREY, 0.1)
    found = smooth(np.dstack([noisy, noisy, noisy, np.ones_like(noisy)]))
    assert_allclose(found, np.dstack([*[smooth(noisy)] * 3, np.ones_like(noisy)]), atol=1e-4)


def test_strength_scales_the_noise(rng):
    noisy = rng.normal(GREY, 0.1)
    changes = [(smooth(noisy, strength=strength) - noisy).std() for strength in (0, 0.5, 1, 2)]
    assert 0 == changes[0] < changes[1] < changes[2] < changes[3]
    assert_allclose(smooth(noisy, noise=0.05, strength=2), smooth(noisy, noise=0.1), atol=1e-5)


def test_batches_and_channels_come_back_in_their_layout(rng):
    batch = rng.normal(COLOUR[:40, :50], [[[[0.05]]], [[[0.2]]]])
    result = qf.smooth_patches(batch.transpose(3, 0, 1, 2), channel_axis=0, batch_axis=1)
    assert_allclose(result.image.transpose(1, 2, 3, 0), [smooth(image) for image in batch], atol=1e-6)
    assert result.settings[1].noise[0] > 3 * result.settings[0].noise[0]
    assert_allclose(smooth(batch[..., 0], batch_axis=0)[1], smooth(batch[1, ..., 0]))
    assert "noise 0.1" in str(result)


def test_masked_pixels_have_no_vote_and_keep_their_values(rng):
    noisy, inside = rng.normal(GREY, 0.1), np.hypot(*np.ogrid[-80:80, -95:95]) < 70
    holed = np.where(inside, noisy, np.nan)
    found = smooth(holed, mask=inside)
    assert np.isnan(found[~inside]).all()
    assert_array_equal(found[inside], smooth(np.ma.array(noisy, mask=~inside))[inside])
    assert psnr(found[inside], GREY[inside]) > psnr(smooth(noisy)[inside], GREY[inside]) - 0.5
    assert_array_equal(smooth(noisy, mask=np.zeros_like(inside)), noisy)


@pytest.mark.parametrize(
    ("image", "options", "message"),
    [
        (np.ones(9), {}, "needs rows and columns"),
        (np.ones((9, 9, 9)), {"channel_axis": None}, "pass batch_axis"),
        (np.ones((3, 64, 64)), {}, "channel_axis=0"),
        ([[0, 1], [np.inf, 0]], {}, r"inf at \(1, 0\)"),
        (GREY, {"size": 33}, "limit of 32"),
        (GREY, {"strength": -1}, "strength is -1"),
        (COLOUR, {"noise": [1, 2]}, "each of the 3 channels"),
        (np.ones((9, 9)), {"mask": np.eye(9)}, "no whole 8×8 patch"),
    ],
)
def test_bad_arguments_are_named(image, options, message):
    with pytest.raises(ValueError, match=message):
        qf.smooth_patches(image, **options)
