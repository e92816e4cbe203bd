import numpy as np
import pytest
from numpy.testing import assert_allclose

import quiverflow as qf
from quiverflow import linalg
from quiverflow.linalg import normalize, outer
from quiverflow.tasks import embedding


def degrees(vectors, truth, signed=True):
    overlap = np.vecdot(normalize(vectors), truth)
    return np.degrees(np.arccos(np.clip(overlap.real if signed else abs(overlap), -1, 1))).mean()


def test_directions_are_cleaned_in_either_layout(scene):
    result = qf.smooth_directions(scene.vectors)
    assert degrees(result.vectors, scene.directions) < 0.4 * degrees(scene.vectors, scene.directions)
    assert_allclose(np.linalg.norm(result.vectors, axis=-1), 1, atol=1e-6)
    first = qf.smooth_directions(scene.vectors.transpose(2, 0, 1), channel_axis=0)
    assert_allclose(first.vectors, result.vectors.transpose(2, 0, 1), atol=1e-4)
    assert repr(result) == "FieldResult(vectors (40, 56, 3) float32, strength 1, effort 'default')"


def test_complex_directions_are_pairs_of_real_ones(scene):
    pairs = scene.vectors[..., :2].copy()
    expected = qf.smooth_directions(pairs).vectors.view("c8")
    assert_allclose(qf.smooth_directions(pairs.view("c8")).vectors, expected)
    assert_allclose(qf.smooth_directions(pairs.view("c8")[..., 0], channel_axis=None).vectors, expected[..., 0])


@pytest.mark.parametrize("dtype", ["f4", "c8"])
def test_axes_ignore_sign_and_phase_and_take_those_of_the_input(scene, rng, dtype):
    phases = np.exp(2j * np.pi * rng.random((40, 56, 1)))
    phases = (phases if dtype == "c8" else np.sign(phases.real)).astype(dtype)
    plain, turned = qf.smooth_axes(scene.vectors.astype(dtype)), qf.smooth_axes(scene.vectors * phases)
    assert degrees(turned.vectors, scene.directions, False) < 0.45 * degrees(scene.vectors, scene.directions, False)
    assert_allclose(turned.vectors, plain.vectors * phases, atol=2e-3)
    assert (np.vecdot(turned.vectors, scene.vectors * phases).real >= 0).all()


@pytest.mark.parametrize("scale", [1, 1e-9, 1e9])
def test_tensors_may_be_singular_indefinite_and_in_any_unit(scene, scale):
    expected = qf.smooth_axes(scene.vectors).vectors
    for shift in 0, -0.01:
        tensors = (scale * (outer(scene.vectors) + shift * np.eye(3))).astype("f4")
        assert degrees(qf.principal_axes(tensors).vectors, expected, False) < 0.05


@pytest.mark.parametrize("smooth", [qf.smooth_directions, qf.smooth_axes])
class TestVotes:
    def test_units_do_not_matter(self, scene, smooth):
        expected = smooth(scene.vectors).vectors
        for unit in 1e-12, 1e12:
            assert degrees(smooth(scene.vectors * unit).vectors, expected) < 0.05

    def test_zero_vectors_are_filled_in_and_masked_ones_stay_zero(self, scene, smooth):
        vectors, inside = scene.vectors.copy(), np.ones((40, 56), bool)
        vectors[::3, ::3], vectors[:, 50:], inside[:, 50:] = 0, np.nan, False
        result = smooth(vectors, mask=inside).vectors
        assert not result[:, 50:].any()
        assert degrees(result[::3, :50:3], scene.directions[::3, :50:3], False) < 15
        assert not smooth(np.zeros((5, 6, 3), "f4")).vectors.any()

    def test_a_longer_vector_counts_for_more(self, scene, smooth, rng):
        outliers = rng.random((40, 56, 1)) < 0.75
        vectors = normalize(np.where(outliers, rng.normal(size=(40, 56, 3)), scene.vectors)).astype("f4")
        weighted = vectors * np.where(outliers, 0.1, 1).astype("f4")
        errors = [degrees(smooth(each).vectors, scene.directions, False) for each in (weighted, vectors)]
        assert errors[0] < 0.9 * errors[1]

    def test_strength_zero_returns_the_input(self, scene, smooth):
        assert_allclose(smooth(scene.vectors, strength=0).vectors, normalize(scene.vectors), atol=1e-5)


def test_angles_are_smoothed_across_the_wrap_and_keep_their_range(rng):
    noisy = (20 * rng.normal(size=(30, 40))).astype("f4")
    positive = qf.smooth_angles(noisy % 360, period=360).angles
    assert ((positive >= 0) & (positive < 360)).all()
    assert np.minimum(positive, 360 - positive).mean() < 5
    centred = qf.smooth_angles(np.radians(noisy)).angles
    assert_allclose(np.degrees(centred), (positive + 180) % 360 - 180, atol=0.01)
    assert_allclose(qf.smooth_angles(noisy, period=360, strength=0).angles, noisy, atol=1e-4)


def test_random_signs_are_refused_by_name_but_a_few_flips_are_mended(scene, rng):
    flips = rng.random((40, 56, 1))
    scrambled = np.where(flips < 0.5, -scene.vectors, scene.vectors)
    for vectors, graph in (scrambled, None), (scrambled.reshape(-1, 3), qf.grid_graph(40 * 56)):
        with pytest.raises(ValueError, match=r"random signs.*smooth_axes"):
            qf.smooth_directions(vectors, graph=graph)
    mended = qf.smooth_directions(np.where(flips < 0.15, -scene.vectors, scene.vectors)).vectors
    assert np.mean(np.vecdot(mended, scene.directions) > 0) > 0.95
    assert qf.smooth_directions(rng.normal(size=(40, 56, 3)).astype("f4")).vectors.any()


@pytest.mark.parametrize(
    ("task", "values", "message"),
    [
        (qf.smooth_axes, np.ones((8, 9, 1), "c8"), "one channel.*smooth_angles"),
        (qf.smooth_axes, np.ones((3, 40, 56)), "looks like 3 channels first"),
        (qf.smooth_directions, np.ones((3, 40, 56)), "looks like 3 channels first"),
        (qf.smooth_axes, np.ones((1, 2, 101)), "limit is 100"),
        (qf.smooth_directions, np.full((8, 9, 3), np.nan), r"vectors has nan at \(0, 0, 0\)"),
        (qf.smooth_directions, np.ones((4, 8, 9, 3)), "volume, or batch_axis"),
        (qf.smooth_angles, np.ones((8, 9), "c8"), "np.angle"),
        (qf.smooth_angles, np.ones(9), "spacing=1"),
        (qf.principal_axes, np.ones((8, 9, 6)), "square matrices"),
        (qf.principal_axes, np.tile(np.tri(2), (8, 9, 1, 1)), r"not Hermitian at \(0, 0\)"),
    ],
)
def test_bad_input_is_refused_with_its_cause(task, values, message):
    with pytest.raises((ValueError, TypeError), match=message):
        task(values)


@pytest.mark.parametrize("size", [2, 3, 7])
@pytest.mark.parametrize("dtype", ["f4", "c8", "c16"])
def test_coordinates_are_isometric_and_decode_to_the_leading_eigenvector(rng, size, dtype):
    is_complex, tolerance = dtype != "f4", 1e-9 if dtype == "c16" else 1e-3
    noise = rng.normal(size=(50, size, size)) + (1j * rng.normal(size=(50, size, size)) if is_complex else 0)
    matrices = linalg.hermitian_part(noise).astype(dtype)
    traceless = matrices - linalg.trace(matrices)[:, None, None] * np.eye(size) / size
    coordinates = embedding.embed(matrices)
    assert_allclose(embedding.to_matrices(coordinates, size, is_complex), traceless, atol=tolerance)
    assert_allclose(coordinates @ coordinates[0], linalg.inner(traceless, traceless[0]), atol=tolerance)
    expected = linalg.principal_vectors(matrices)
    assert_allclose(embedding.principal_vectors(coordinates, size, is_complex, expected), expected, atol=tolerance)


def test_a_tied_eigenvalue_gives_a_vector_of_its_plane():
    vector = embedding.principal_vectors(embedding.embed(np.diag(np.float32([1, 1, 0]))[None]), 3, False)[0]
    assert_allclose([np.linalg.norm(vector), vector[2]], [1, 0], atol=1e-6)


@pytest.mark.parametrize("scale", [1e-25, 1e12])
def test_axes_may_be_in_any_unit(scene, scale):
    expected = qf.smooth_axes(scene.vectors).vectors
    assert_allclose(qf.smooth_axes(np.float32(scale) * scene.vectors).vectors, expected, atol=1e-3, strict=True)
