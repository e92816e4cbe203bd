"""Laws of the automatic procedure, and its accuracy on cases whose peers have been tuned."""

import sys
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy.special import softmax
from scipy.stats import gmean, special_ortho_group
from skimage import draw

import quiverflow as qf
from quiverflow.linalg import normalize

EFFORTS = pytest.mark.parametrize("effort", ["default", "high"])
TURNS = [lambda x: x[::-1], lambda x: x[:, ::-1], lambda x: x.swapaxes(0, 1)]


@pytest.fixture
def quality(monkeypatch):
    monkeypatch.syspath_prepend(Path(__file__).parents[2] / "benchmarks" / "quality")
    import suite

    yield suite
    for name in "suite", "cases", "more_cases":
        del sys.modules[name]


@pytest.mark.parametrize(("effort", "mean", "worst"), [("default", 0.82, 1.05), ("high", 0.75, 1.05)])
def test_it_beats_the_tuned_peers_and_does_no_harm(quality, effort, mean, worst):
    ratios = []
    for name, make in quality.MAIN.items():
        if name == "street":
            continue
        found = [(case, quality.solve(case, effort)) for case in map(make, (1, 2, 3))]
        ratios.append(
            np.mean([case.error(quality.answer(result)) for case, result in found]) / quality.best_peer(name)[1]
        )
        for case, result in found if hasattr(found[0][0], "probabilities") else ():
            assert quality.log_loss(case, result.probabilities) < quality.log_loss(case, case.probabilities), name
    assert gmean(ratios) < mean
    assert max(ratios) < worst


@EFFORTS
def test_labels_follow_the_classes_the_axes_and_the_units(scene, effort):
    def refine(logits, photo):
        return qf.refine_labels(logits, kind="logits", guide=photo, effort=effort)

    expected, order = refine(scene.logits, scene.photo), [2, 0, 3, 1]
    assert_allclose(
        refine(scene.logits[..., order], scene.photo).probabilities, expected.probabilities[..., order], atol=2e-3
    )
    for turn in TURNS:
        assert_allclose(
            refine(turn(scene.logits), turn(scene.photo)).probabilities, turn(expected.probabilities), atol=2e-3
        )
    assert_array_equal(refine(50 * scene.logits, 7 - 255 * scene.photo[..., ::-1]).labels, expected.labels)


@EFFORTS
def test_fields_follow_a_rotation_the_axes_and_the_units(scene, effort):
    expected = qf.smooth_directions(scene.vectors, effort=effort).vectors
    rotation = special_ortho_group.rvs(3, random_state=0).astype("f4")
    for turn in *TURNS, lambda x: x @ rotation:
        assert_allclose(
            qf.smooth_directions(1e-6 * turn(scene.vectors), effort=effort).vectors, turn(expected), atol=1e-3
        )


def test_a_volume_follows_its_axes_with_their_spacing(make_scene):
    probabilities = make_scene((10, 18, 21)).probabilities
    expected = qf.refine_labels(probabilities, spacing=(2, 1, 1)).probabilities
    turned = qf.refine_labels(probabilities[::-1].transpose(1, 2, 0, 3), spacing=(0.3, 0.3, 0.6)).probabilities
    assert_allclose(turned, expected[::-1].transpose(1, 2, 0, 3), atol=2e-3)


@pytest.fixture
def lined(make_scene, rng):
    """Clean regions, crossed by lines one pixel wide."""
    labels = make_scene((90, 110)).truth
    labels[17], labels[:, 60] = 4, 5
    for label in range(3):
        labels[draw.line(0, rng.integers(110), 89, rng.integers(110))] = label
    return labels


@EFFORTS
def test_clean_labels_come_back_unchanged(lined, rng, effort):
    photo = rng.random((6, 3))[lined] + 0.03 * rng.normal(size=(90, 110, 3))
    for guide in None, photo:
        for scores, kind in (lined, "labels"), (softmax(4.0 * np.eye(6)[lined], -1), "probabilities"):
            assert_array_equal(qf.refine_labels(scores, kind=kind, guide=guide, effort=effort).labels, lined)
    stripes = np.indices((40, 40))[0] % 2
    assert_array_equal(qf.refine_labels(stripes, kind="labels", effort=effort).labels, stripes)


@EFFORTS
def test_speckle_leaves_a_map_and_its_lines_stay(rng, effort):
    clean = np.zeros((64, 64), "u1")
    clean[:, 32:], clean[10] = 1, 2
    specked = clean.copy()
    specked[14::7, 3:28:8], specked[16::6, 36::7] = rng.integers(1, 3, (8, 4)), 0
    assert_array_equal(qf.refine_labels(specked, kind="labels", effort=effort).labels, clean)


def test_more_strength_removes_even_a_lone_speck():
    specked = np.zeros((64, 64), "u1")
    specked[30, 9] = 1
    assert not qf.refine_labels(specked, kind="labels", strength=2).labels.any()


@EFFORTS
def test_a_clean_field_hardly_moves(scene, effort):
    y, x = np.mgrid[:64, :80] / 12
    for field in scene.directions, normalize(np.dstack([np.sin(x), np.cos(x + y), np.ones_like(x)])):
        moved = qf.smooth_directions(field, effort=effort).vectors
        assert np.degrees(np.linalg.norm(moved - field, axis=-1)).mean() < 0.2


@pytest.mark.parametrize("on_graph", [False, True])
def test_more_strength_leaves_fewer_borders(make_scene, on_graph):
    probabilities, graph = make_scene(regions=40).probabilities, qf.grid_graph((40, 56)) if on_graph else None
    maps = [qf.refine_labels(probabilities, graph=graph, strength=each).labels for each in (0, 0.4, 1, 4, 1e9)]
    borders = np.array([np.count_nonzero(np.diff(labels)) for labels in maps])
    assert (borders[1:] < 0.95 * borders[:-1]).all()


def test_a_large_graph_is_reordered_without_a_trace(rng, monkeypatch):
    points = rng.random((900, 2))
    logits, graph = 2 * np.eye(2)[1 * (points[:, 0] > 0.5)] + rng.normal(size=(900, 2)), qf.knn_graph(points)
    options = {"kind": "logits", "graph": graph, "mask": points[:, 1] > 0.2, "guide": points}
    expected = qf.refine_labels(logits, **options).probabilities
    monkeypatch.setattr("quiverflow.tasks.automatic.irregular._CACHED", 0)
    assert_allclose(qf.refine_labels(logits, **options).probabilities, expected, atol=1e-3)


@given(
    shape=st.lists(st.integers(1, 19), min_size=1, max_size=3).map(tuple),
    channels=st.integers(2, 19),
    dtype=st.sampled_from(["f2", "f4", "f8"]),
    guides=st.integers(0, 5),
    shown=st.sampled_from([1, 0.7]),
    on_graph=st.booleans(),
    effort=st.sampled_from(["default", "high"]),
)
def test_any_input_gives_probabilities_and_unit_vectors(shape, channels, dtype, guides, shown, on_graph, effort):
    rng = np.random.default_rng(0)
    values, mask = rng.normal(1, size=(*shape, channels)).astype(dtype), rng.random(shape) < shown
    where = {"graph": qf.grid_graph(shape, 2)} if on_graph else {"spacing": rng.uniform(1, 3, len(shape))}
    options = {"mask": mask, "channel_axis": len(shape), "effort": effort, **where}
    result = qf.refine_labels(values, kind="logits", guide=rng.random((*shape, guides)) if guides else None, **options)
    assert result.probabilities.min() >= 0
    assert_allclose(result.probabilities.sum(-1), mask, atol=1e-5)
    assert_allclose(np.linalg.norm(qf.smooth_directions(values, **options).vectors, axis=-1), mask, atol=1e-5)


@EFFORTS
def test_nothing_past_the_reach_is_read_along_a_sequence(make_scene, effort):
    scene = make_scene((400,))

    def run(part, settings=(None,) * 3):
        options = [{"spacing": 1, "effort": effort, "settings": each} for each in settings]
        return (
            qf.refine_labels(scene.probabilities[part], **options[0]),
            qf.refine_labels(scene.probabilities[part], guide=scene.photo[part], **options[1]),
            qf.smooth_directions(scene.vectors[part], **options[2]),
        )

    wholes = run(slice(None))
    for whole, part in zip(wholes, run(slice(0, 208), [each.settings for each in wholes]), strict=True):
        name, core = "vectors" if hasattr(whole, "vectors") else "probabilities", slice(208 - whole.settings.reach)
        assert_allclose(getattr(part, name)[core], getattr(whole, name)[core], atol=1e-5)
