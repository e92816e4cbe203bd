import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import quiverflow as qf


@pytest.fixture
def photo(scene, rng):
    return scene.photo + 0.12 * rng.normal(size=scene.photo.shape).astype("f4")


def test_prototypes_label_a_noisy_image_in_any_unit(scene, photo):
    result = qf.segment(photo, prototypes=scene.colours)
    assert np.mean(result.labels == scene.truth) > 0.96
    scaled = qf.segment(1000 + 255 * photo, prototypes=1000 + 255 * scene.colours)
    assert np.mean(scaled.labels == result.labels) > 0.999


def test_a_number_of_classes_finds_the_colours_from_dark_to_bright(scene, photo):
    result = qf.segment(photo, n_classes=4)
    nearest = np.linalg.norm(result.prototypes[:, None] - scene.colours, axis=-1).argmin(1)
    assert_allclose(result.prototypes, scene.colours[nearest], atol=0.05)
    assert (np.diff(result.prototypes.sum(1)) >= 0).all()
    assert np.mean(nearest[result.labels] == scene.truth) > 0.96
    assert_array_equal(qf.segment(photo, prototypes=result.prototypes).labels, result.labels)


def test_grey_images_and_volumes(make_scene, rng):
    for shape, options in ((40, 56), {}), ((12, 20, 18), {"spacing": 1, "channel_axis": None}):
        truth = make_scene(shape, classes=2, regions=4).truth
        grey = (100 + 40 * truth + 15 * rng.normal(size=shape)).astype("u1")
        assert np.mean(qf.segment(grey, n_classes=2, **options).labels == truth) > 0.95
    assert not qf.segment(np.ones((8, 9), "f4"), n_classes=3).labels.any()


def test_scribbles_spread_and_keep_their_values(scene, photo, rng):
    truth = np.array([5, 9, 200, 1], "u1")[scene.truth]
    seeds = np.where(rng.random(truth.shape) < 0.02, truth, 0)
    inside = np.ones(truth.shape, bool)
    inside[:, :4] = False
    result = qf.segment(np.where(inside[..., None], photo, np.nan), seeds=seeds, mask=inside)
    assert result.labels.dtype == "u1"
    assert np.mean((result.labels == truth)[inside]) > 0.95
    assert_array_equal(result.labels[(seeds > 0) | ~inside], seeds[(seeds > 0) | ~inside])
    assert_array_equal(result.classes[result.probabilities.argmax(-1)][inside], result.labels[inside])


def test_scribbles_part_objects_of_one_colour_and_find_an_unmarked_one(rng):
    truth = np.zeros((40, 90), int)
    truth[10:30, 5:25], truth[10:30, 35:55], truth[10:30, 65:85] = 1, 2, 2
    image = ((truth > 0) + 0.2 * rng.normal(size=truth.shape)).astype("f4")
    seeds = np.full(truth.shape, -1)
    seeds[3, 5:80], seeds[20, 10:20], seeds[20, 40:50] = 0, 1, 2
    assert np.mean(qf.segment(image, seeds=seeds, unknown=-1).labels == truth) > 0.98


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({}, "exactly one"),
        ({"n_classes": 2, "prototypes": np.eye(3)}, "exactly one"),
        ({"n_classes": 1}, "at least 2"),
        ({"prototypes": np.eye(2)}, r"not \(classes, 3\)"),
        ({"seeds": np.eye(40, 56, dtype=int)}, "1 labels other than unknown=0"),
        ({"seeds": np.eye(56, 40, dtype=int)}, "transpose it"),
    ],
)
def test_bad_input_is_refused_with_its_cause(scene, options, message):
    with pytest.raises((ValueError, TypeError), match=message):
        qf.segment(scene.photo, **options)


def test_prototypes_in_another_unit_are_refused(scene):
    photo, colours = scene.photo.clip(0, 1), scene.colours.clip(0, 1)
    for image, prototypes in (photo, (255 * colours).round()), ((255 * photo).astype("u1"), colours):
        with pytest.raises(ValueError, match="one unit"):
            qf.segment(image, prototypes=prototypes)
