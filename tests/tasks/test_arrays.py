"""Arrays as they come: each form gives the result of a plain one."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

import quiverflow as qf
from quiverflow.linalg import normalize, outer


def read_only(array):
    array = array.copy()
    array.flags.writeable = False
    return array


def tensor(array):
    return pytest.importorskip("torch").from_numpy(array).requires_grad_()


FORMS = {
    "strided": lambda array: np.repeat(array, 2, axis=1)[:, ::2],
    "reversed": lambda array: array[::-1].copy()[::-1],
    "fortran": np.asfortranarray,
    "read-only": read_only,
    "big-endian": lambda array: array.astype(array.dtype.newbyteorder(">")),
    "unmasked": np.ma.MaskedArray,
    "tensor": tensor,
}
TASKS = {
    "labels": lambda scene, form: qf.refine_labels(form(scene.probabilities), guide=form(scene.photo)).probabilities,
    "logits": lambda scene, form: qf.refine_labels(form(scene.logits), kind="logits").probabilities,
    "directions": lambda scene, form: qf.smooth_directions(form(scene.vectors)).vectors,
    "axes": lambda scene, form: qf.smooth_axes(form(scene.vectors)).vectors,
    "tensors": lambda scene, form: qf.principal_axes(form(outer(scene.vectors))).vectors,
    "angles": lambda scene, form: qf.smooth_angles(form(scene.vectors[..., 0])).angles,
    "segment": lambda scene, form: qf.segment(form(scene.photo), n_classes=4).probabilities,
}


@pytest.mark.parametrize("task", TASKS)
def test_the_storage_of_an_array_does_not_matter_and_it_is_never_changed(scene, task):
    before = {name: array.copy() for name, array in vars(scene).items()}
    expected = TASKS[task](scene, np.asarray)
    for name, form in FORMS.items():
        result = TASKS[task](scene, form)
        assert type(result) is np.ndarray
        assert_allclose(result, expected, atol=1e-3, err_msg=name)
    assert all(np.array_equal(array, getattr(scene, name)) for name, array in before.items())


@pytest.mark.parametrize("task", TASKS)
@pytest.mark.parametrize(("given", "returned"), [("f2", "f4"), ("f4", "f4"), ("f8", "f8")])
def test_precision_is_kept_and_half_becomes_single(scene, task, given, returned):
    result = TASKS[task](scene, lambda array: array.astype(given))
    assert result.dtype == returned
    assert abs(result - TASKS[task](scene, np.asarray)).mean() < 2e-3


@pytest.mark.parametrize("dtype", ["u1", "u2"])
def test_integer_guides_and_probabilities_are_read_at_full_scale(scene, dtype):
    expected = qf.refine_labels(scene.probabilities, guide=scene.photo).labels
    scores, guide = ((array * np.iinfo(dtype).max).astype(dtype) for array in (scene.probabilities, scene.photo))
    assert np.mean(qf.refine_labels(scores, guide=guide).labels == expected) > 0.99
    foreground = qf.refine_labels(scores[..., 0], channel_axis=None, strength=0).probabilities
    assert_allclose(foreground, scene.probabilities[..., 0], atol=1 / 254)


@pytest.mark.parametrize("channels", [(), (1,), (4,), (30,)])
def test_a_guide_has_any_number_of_channels(scene, rng, channels):
    guide = (scene.photo @ rng.normal(size=(3, *channels))).astype("f4")
    assert np.mean(qf.refine_labels(scene.probabilities, guide=guide).labels == scene.truth) > 0.93


@pytest.mark.parametrize("dtype", ["f4", "u1", "i8", bool])
def test_probabilities_of_exactly_0_and_1_act_as_a_label_map(scene, dtype):
    result = qf.refine_labels(np.eye(4, dtype=dtype)[scene.labels])
    assert np.mean(result.labels == qf.refine_labels(scene.labels, kind="labels").labels) > 0.998
    assert np.isfinite(result.probabilities).all()


@pytest.mark.parametrize("shape", [(1, 1), (1, 9), (9, 1), (2, 3)])
def test_tiny_and_thin_grids(shape):
    assert (qf.refine_labels(np.tile(np.float32([0.2, 0.8]), (*shape, 1))).labels == 1).all()
    assert_allclose(qf.smooth_axes(np.tile(np.float32([3, -4]), (*shape, 1))).vectors - [0.6, -0.8], 0, atol=1e-5)


def test_isolated_vertices_keep_their_input(scene):
    graph = qf.Graph.from_edges([(0, 1), (1, 2)], n_vertices=6)
    probabilities, vectors = scene.probabilities[0, :6], scene.vectors[0, :6]
    assert (qf.refine_labels(probabilities, graph=graph).labels[3:] == probabilities.argmax(-1)[3:]).all()
    assert_allclose(qf.smooth_directions(vectors, graph=graph).vectors[3:], normalize(vectors[3:]), atol=1e-5)


def test_duplicate_points(rng):
    points, truth = np.repeat(np.eye(2), 30, axis=0), np.repeat([0, 1], 30)
    logits = (2 * np.eye(2)[truth] + rng.normal(size=(60, 2))).astype("f4")
    assert (qf.refine_labels(logits, kind="logits", graph=qf.knn_graph(points)).labels == truth).all()
