import dataclasses
import json
import pickle

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import ndimage
from scipy.special import expit, softmax

import quiverflow as qf
from quiverflow.checks import MissingExtraError
from quiverflow.native.devices import DeviceError


def agreement(first, second):
    return np.mean(first == second)


def test_noisy_scores_are_cleaned(scene):
    result = qf.refine_labels(scene.probabilities)
    assert agreement(scene.labels, scene.truth) < 0.75
    assert agreement(result.labels, scene.truth) > 0.93
    assert_array_equal(result.labels, result.probabilities.argmax(-1))
    assert_allclose(result.probabilities.sum(-1), 1, atol=1e-5)
    assert repr(result) == "LabelResult(labels (40, 56) int16, 4 classes, strength 1, effort 'default')"


def test_every_kind_of_score_gives_the_same_result(scene):
    expected = qf.refine_labels(scene.probabilities).probabilities
    assert_allclose(qf.refine_labels(scene.logits, kind="logits").probabilities, expected, atol=2e-3)
    assert_allclose(qf.refine_labels(7 - scene.logits, kind="costs").probabilities, expected, atol=2e-3)


def test_a_foreground_score_is_two_classes(scene):
    logit = scene.logits[..., 1] - scene.logits[..., 0]
    both = qf.refine_labels(np.dstack([expit(-logit), expit(logit)]))
    for values, kind in (expit(logit), "probabilities"), (logit, "logits"), (-logit, "costs"):
        result = qf.refine_labels(values, kind=kind, channel_axis=None)
        assert_allclose(result.probabilities, both.probabilities[..., 1], atol=5e-3)
        assert agreement(result.labels, both.labels) > 0.998


def test_strength_zero_returns_the_input(scene):
    assert_allclose(qf.refine_labels(scene.probabilities, strength=0).probabilities, scene.probabilities, atol=1e-6)
    assert_array_equal(qf.refine_labels(scene.labels, kind="labels", unknown=2, strength=0).labels, scene.labels)


def test_settings_can_be_passed_back_even_through_json(scene, make_scene):
    first = qf.refine_labels(scene.probabilities, strength=0.5)
    stored = json.loads(json.dumps(dataclasses.asdict(first.settings)))
    for settings in first.settings, stored:
        for strength in 1, 0.5:
            again = qf.refine_labels(scene.probabilities, settings=settings, strength=strength)
            assert_array_equal(again.probabilities, first.probabilities)
    assert qf.refine_labels(make_scene().probabilities, settings=first.settings).settings == first.settings
    with pytest.raises(ValueError, match="chosen for 'labels'"):
        qf.smooth_directions(scene.vectors, settings=first.settings)


@pytest.mark.parametrize(("channel_axis", "batch_axis"), [(1, 0), (-1, 0), (0, 3), (2, -1)])
def test_a_batch_in_any_layout_is_its_items_one_by_one(make_scene, channel_axis, batch_axis):
    scenes = [make_scene(), make_scene()]
    alone = [qf.refine_labels(each.logits, kind="logits", guide=each.photo) for each in scenes]

    def laid_out(arrays):
        return np.moveaxis(np.stack(arrays), (0, -1), (batch_axis, channel_axis))

    logits, photos = laid_out([each.logits for each in scenes]), laid_out([each.photo for each in scenes])
    result = qf.refine_labels(logits, kind="logits", guide=photos, channel_axis=channel_axis, batch_axis=batch_axis)
    expected = laid_out([each.probabilities for each in alone])
    assert_allclose(result.probabilities, expected, atol=1e-4)
    assert_array_equal(result.labels, expected.argmax(channel_axis))
    assert len(result.settings) == 2


def test_vertices_outside_a_mask_have_no_vote(scene):
    inside = np.ones(scene.truth.shape, bool)
    inside[10:20, 5:30] = False
    expected = qf.refine_labels(scene.probabilities, guide=scene.photo, mask=inside)
    assert_array_equal(expected.labels == -1, ~inside)
    assert not expected.probabilities[~inside].any()
    spoiled, photo = (np.where(inside[..., None], array, np.nan) for array in (scene.probabilities, scene.photo))
    for result in (
        qf.refine_labels(spoiled, guide=photo, mask=inside.astype("u1") * 255),
        qf.refine_labels(np.ma.masked_invalid(spoiled), guide=photo),
        qf.refine_labels(spoiled, guide=np.ma.masked_invalid(photo)),
    ):
        assert_allclose(result.probabilities, expected.probabilities, atol=1e-5)


def test_an_empty_mask_labels_nothing(scene):
    assert (qf.refine_labels(scene.probabilities, mask=np.zeros((40, 56))).labels == -1).all()


def test_a_small_mask_in_a_large_image_is_what_the_settings_are_chosen_from(scene):
    large, inside = np.full((700, 600, 4), np.nan, "f4"), np.zeros((700, 600), bool)
    large[11:51, 23:79], inside[11:51, 23:79] = scene.probabilities, True
    labels = qf.refine_labels(large, mask=inside).labels
    assert agreement(labels[11:51, 23:79], qf.refine_labels(scene.probabilities).labels) > 0.99


@pytest.mark.parametrize("dtype", ["u2", ">i4", "f4"])
def test_a_label_map_keeps_its_values_and_dtype(scene, dtype):
    values = np.array([0, 3, 700, 41], dtype)
    inside = np.ones(scene.truth.shape, bool)
    inside[:5] = False
    given = np.where(inside, values[scene.labels], 9).astype(dtype)
    result = qf.refine_labels(given, kind="labels", mask=inside)
    assert result.labels.dtype == np.dtype(dtype).newbyteorder("=")
    assert (result.labels[:5] == 9).all()
    assert agreement(result.labels[5:], values[scene.truth][5:]) > 0.9
    assert_array_equal(result.classes, [0, 3, 41, 700])
    assert_array_equal(result.classes[result.probabilities.argmax(-1)][5:], result.labels[5:])
    assert_array_equal(pickle.loads(pickle.dumps(result)).labels, result.labels)


@pytest.mark.parametrize(("dtype", "unknown"), [("u1", 255), ("f4", np.nan)])
def test_unknown_labels_are_filled_in(scene, rng, dtype, unknown):
    given = np.where(rng.random(scene.truth.shape) < 0.3, unknown, scene.truth).astype(dtype)
    result = qf.refine_labels(given, kind="labels", unknown=unknown)
    assert agreement(result.labels, scene.truth) > 0.95
    assert result.probabilities.shape == (40, 56, 4)
    assert np.isin(result.labels, range(4)).all()


def test_maps_with_one_label_or_none():
    given = np.full((9, 12), 255, "u1")
    assert_array_equal(qf.refine_labels(given, kind="labels", unknown=255).labels, given)
    given[0, 0] = 6
    result = qf.refine_labels(given, kind="labels", unknown=255)
    assert (result.labels == 6).all()
    assert_array_equal(result.probabilities, np.ones((9, 12, 1)))


@pytest.mark.parametrize("size", [(40, 56), (37, 52)])
@pytest.mark.parametrize("kind", ["logits", "probabilities"])
def test_coarse_scores_are_interpolated_with_pixel_centres_aligned(scene, size, kind):
    coarse = getattr(scene, kind)[::4, ::4]
    fine = ndimage.zoom(coarse, (size[0] / 10, size[1] / 14, 1), order=1, mode="nearest", grid_mode=True)
    result = qf.refine_labels(coarse, kind=kind, guide=scene.photo[: size[0], : size[1]], strength=0)
    assert_allclose(result.probabilities, softmax(fine, -1) if kind == "logits" else fine, atol=1e-5)


def test_masked_coarse_scores_do_not_leak(scene):
    coarse = scene.probabilities[::4, ::4].copy()
    coarse[2, 3] = np.nan
    outside = np.zeros((40, 56), bool)
    outside[8:12, 12:16] = True
    for result in (
        qf.refine_labels(np.ma.masked_invalid(coarse), guide=scene.photo),
        qf.refine_labels(coarse, guide=scene.photo, mask=~outside),
    ):
        assert_array_equal(result.labels == -1, outside)
    with pytest.raises(ValueError, match=r"nan at \(2, 3, 0\)"):
        qf.refine_labels(coarse, guide=scene.photo)


def test_volumes_sequences_and_graphs(make_scene):
    volume, sequence, image = make_scene((12, 20, 18), regions=4), make_scene((400,), regions=4), make_scene()
    points = np.moveaxis(np.indices((40, 56)), 0, -1).reshape(-1, 2)
    for truth, result in (
        (volume.truth, qf.refine_labels(volume.probabilities, spacing=(2, 1, 1))),
        (sequence.truth, qf.refine_labels(sequence.probabilities, spacing=1)),
        (image.truth.ravel(), qf.refine_labels(image.probabilities.reshape(-1, 4), graph=qf.knn_graph(points))),
    ):
        assert agreement(result.labels, truth) > 0.87


def test_a_missing_gpu_is_an_error_and_never_a_fallback(scene):
    with pytest.raises((DeviceError, MissingExtraError)):
        qf.refine_labels(scene.probabilities, device="cuda:99")


UNIFORM = np.full((20, 30, 4), 0.25)


def spoiled(place, value):
    array = UNIFORM.copy()
    array[place] = value
    return array


@pytest.mark.parametrize(
    ("scores", "options", "message"),
    [
        (spoiled((3, 7, 1), np.nan), {}, r"probabilities has nan at \(3, 7, 1\)"),
        (spoiled((3, 7, 1), -np.inf), {"kind": "logits"}, r"logits has -inf at \(3, 7, 1\)"),
        (spoiled((3, 7, 1), np.nan).transpose(2, 0, 1), {"channel_axis": 0}, r"nan at \(1, 3, 7\)"),
        (np.stack([UNIFORM, spoiled((3, 7, 1), 1)]), {"batch_axis": 0}, r"sum to 1.75 at \(1, 3, 7\)"),
        (spoiled((3, 7), [1.5, -0.5, 0, 0]), {}, r"negative \(-0.5\) at \(3, 7\)"),
        (UNIFORM + 0.4, {}, "Sigmoid scores"),
        (UNIFORM.transpose(2, 0, 1), {}, "channel_axis=0"),
        (UNIFORM.transpose(2, 0, 1), {"kind": "logits"}, "looks like 4 channels first"),
        (UNIFORM[..., 0] * 8, {"channel_axis": None}, "outside 0 to 1"),
        (UNIFORM[..., :1], {}, "one class.*channel_axis=None"),
        (UNIFORM[None], {}, "spacing=.* volume, or batch_axis"),
        (UNIFORM[0], {}, "graph= for points, or spacing=1"),
        (UNIFORM[None, None], {}, "4 spatial axes"),
        (UNIFORM[0, 0], {}, "no axis for the vertices"),
        (UNIFORM[:0], {}, "empty"),
        (UNIFORM * 1j, {}, "must be real"),
        (UNIFORM, {"guide": np.zeros((30, 20, 3))}, "transpose it"),
        (UNIFORM, {"guide": np.zeros((3, 20, 30))}, "channels on axis 2"),
        (UNIFORM, {"guide": np.zeros((40, 90))}, "one factor"),
        (UNIFORM, {"guide": np.zeros((21, 31))}, "one factor"),
        (UNIFORM, {"guide": spoiled((3, 7, 1), np.inf)}, r"guide has inf at \(3, 7, 1\)"),
        (UNIFORM, {"mask": np.ones((30, 20))}, "transpose it"),
        (UNIFORM, {"spacing": (1, 1, 1)}, "3 values for 2 spatial axes"),
        (UNIFORM, {"spacing": (1, 0)}, "above 0"),
        (UNIFORM, {"channel_axis": 3}, "only 3 axes"),
        (UNIFORM[None], {"batch_axis": -1}, "holds channels"),
        (UNIFORM, {"graph": np.eye(600)}, "from_scipy"),
        (UNIFORM, {"graph": qf.grid_graph((30, 20))}, r"the graph's are \(30, 20\)"),
        (UNIFORM, {"kind": "scores"}, "Choose from"),
        (UNIFORM, {"effort": "max"}, "Choose from"),
        (UNIFORM, {"strength": -1}, "at least 0"),
        (UNIFORM, {"unknown": 255}, 'kind="labels"'),
        (UNIFORM, {"device": "tpu"}, "Choose from 'cpu', 'cuda'"),
        (UNIFORM, {"settings": 3}, "earlier result"),
        (UNIFORM[..., 0], {"kind": "labels"}, "whole numbers"),
        (np.arange(1600).reshape(40, 40), {"kind": "labels"}, "qf.segment"),
    ],
)
def test_bad_input_is_refused_with_its_cause(scores, options, message):
    with pytest.raises((ValueError, TypeError), match=message):
        qf.refine_labels(scores, **options)


@pytest.mark.parametrize("channel_axis", [-1, None])
def test_bytes_outside_the_mask_do_not_set_the_scale(channel_axis):
    truth = np.indices((12, 16))[1] // 8
    scores = (truth if channel_axis is None else np.eye(2)[truth]).astype("u1")
    scores[:2], mask = 255, np.indices(truth.shape)[0] >= 2
    labels = qf.refine_labels(scores, mask=mask, channel_axis=channel_axis).labels
    np.testing.assert_array_equal(labels, np.where(mask, truth, -1))
