import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.stats import unitary_group

import quiverflow as qf
from quiverflow import encodings, geometry
from quiverflow.encodings import Frame, Projectors
from quiverflow.geometry import density, simplex
from quiverflow.linalg import normalize, outer


def test_bloch_states_are_the_printed_matrices():
    """Equation 141."""
    assert_allclose(encodings.bloch_states([0.2, 0.4, 0.6]), [[0.8, 0.1 - 0.2j], [0.1 + 0.2j, 0.2]])


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_bloch_vectors_come_back_and_their_length_gives_the_purity(dtype, rng):
    vectors = rng.uniform(-0.5, 0.5, (4, 5, 3)).astype(dtype)
    states = encodings.bloch_states(vectors)
    assert_allclose(encodings.bloch_vectors(states), vectors, atol=1e-6, strict=True)
    assert_allclose(geometry.purity(states), (1 + (vectors**2).sum(-1)) / 2, rtol=1e-6)


@pytest.mark.parametrize("unit", [0, 1j])
def test_rank_one_costs_favour_their_vector_and_decode_with_its_phase(unit, rng):
    vectors = rng.normal(size=(6, 4)) + unit * rng.normal(size=(6, 4))
    states = density.likelihood(density.barycenter(4), encodings.rank_one_costs(vectors))
    assert_allclose(encodings.rank_one_vectors(states, vectors), normalize(vectors))


@pytest.mark.parametrize("unit", [0, 1j])
def test_a_redundant_frame_loses_nothing(unit, rng):
    frame = Frame(normalize(rng.normal(size=(7, 4)) + unit * rng.normal(size=(7, 4))))
    signals = rng.normal(size=(3, 4)) + unit * rng.normal(size=(3, 4))
    assert_allclose(frame.synthesize(frame.analyze(signals)), signals)
    assert_allclose(frame.decode(density.barycenter(4), signals), signals / 2)
    terms = [-(abs(np.vdot(vector, signals[0])) ** 2) * np.outer(vector, vector.conj()) for vector in frame.vectors]
    assert_allclose(frame.costs(signals)[0], sum(terms))


def test_a_pure_state_keeps_one_coefficient_with_its_phase(rng):
    frame, signal = Frame(unitary_group.rvs(4, random_state=rng)), rng.normal(size=4) + 1j * rng.normal(size=4)
    assert_allclose(frame.decode(outer(frame.vectors[2]), signal), outer(frame.vectors[2]) @ signal, atol=1e-7)


def test_fourier_frame_is_the_fft_and_pairs_opposite_frequencies(rng):
    frame, patch = Frame.fourier((4, 3)), rng.normal(size=(4, 3))
    assert_allclose(frame.analyze(patch.ravel()), np.fft.fft2(patch, norm="ortho").ravel(), atol=1e-12)
    assert_array_equal(frame.labels.reshape(4, 3), [[0, 1, 1], [2, 3, 4], [5, 6, 6], [2, 4, 3]])
    assert_allclose(frame.label_costs(patch.ravel()).sum(), -(patch**2).sum())


def test_fourier_labels_pick_the_strongest_wave_in_single_precision():
    phases = 2 * np.pi * np.arange(8, dtype=np.float32) / 8
    frame, strong = Frame.fourier(8), np.cos(2 * phases + 1)
    signal = strong + np.sin(3 * phases) / 2
    found = frame.decode_labels(simplex.gamma(-100 * frame.label_costs(signal)), signal)
    assert_allclose(found, strong, atol=1e-5, strict=True)


@pytest.mark.parametrize("shape", [(8, 12), (7, 9), (2, 3), (9, 5, 3), (6, 6, 1)])
def test_patches_join_to_the_image_that_was_split(shape, rng):
    image = rng.random(shape)
    patches = encodings.split_patches(image, 4)
    assert_array_equal(encodings.join_patches(patches, shape), image)
    if shape == (8, 12):
        assert_array_equal(patches[1, 2], image[4:, 8:].ravel())


def test_fitting_undoes_standardizing_even_for_constant_patches(rng):
    patches = np.vstack([rng.random((3, 9)), np.full(9, 0.1)])
    units = encodings.standardize_patches(patches)
    assert_allclose(units.sum(-1), 0, atol=1e-12)
    assert_allclose(np.linalg.norm(units, axis=-1), [1, 1, 1, 0])
    assert_allclose(encodings.fit_patches(-3 * units + 1, patches), patches)


def test_patch_graph_has_the_weights_of_the_paper(rng):
    patches = rng.random((4, 5, 6))
    distances = ((patches.reshape(20, 1, 6) - patches.reshape(20, 6)) ** 2).sum(-1)
    grid = qf.grid_graph((4, 5))
    for neighbors, adjacent in (3, distances.argsort().argsort() <= 3), (grid, grid.to_scipy().toarray() > 0):
        graph, weights = encodings.patch_graph(patches, neighbors, tau=2), adjacent * np.exp(-2 * distances)
        assert graph.shape == (4, 5)
        assert_allclose(graph.to_scipy().toarray(), weights / weights.sum(1, keepdims=True))


def test_product_states_lie_on_the_line_graph_and_are_separable(rng):
    graph, states = qf.grid_graph((2, 3)), encodings.bloch_states(rng.uniform(-0.5, 0.5, (2, 3, 3)))
    products = encodings.product_states(states, graph)
    assert products.shape == (*graph.line_graph().shape, 4, 4)
    assert_allclose(encodings.reduced_states(products), states.reshape(6, 2, 2)[graph.pairs])
    assert_allclose(encodings.entanglement(products), 0, atol=1e-12)


def test_entanglement_is_the_entropy_of_the_schmidt_weights():
    states = outer(np.sqrt([[0.5, 0, 0, 0.5], [0, 0.1, 0.9, 0]]))
    assert_allclose(encodings.entanglement(states), [np.log(2), -0.1 * np.log(0.1) - 0.9 * np.log(0.9)])


def test_projectors_embed_the_simplex_isometrically(rng):
    """Lemma 9, with ranks 2, 1 and 3."""
    basis, labels = unitary_group.rvs(6, random_state=rng), np.array([0, 2, 1, 2, 0, 2])
    projectors, p = Projectors.from_basis(basis, labels), np.array([0.2, 0.3, 0.5])
    u, v = simplex.project(rng.normal(size=(2, 3)))
    state, (x, y) = projectors.states(p), projectors.costs(np.array([u, v]) / projectors.ranks)
    assert_array_equal(projectors.ranks, [2, 1, 3])
    assert_allclose(projectors.probabilities(state), p)
    assert_allclose(projectors.restrict(projectors.costs(u)), u)
    assert_allclose(density.metric(state, x, y), simplex.metric(p, u, v))
    assert_allclose(density.split(state, x)[1], 0, atol=1e-12)
    assert_allclose(Projectors.from_basis(basis).states((p / projectors.ranks)[labels]), state)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: encodings.bloch_states([[0, 0, 0], [1, 1, 0]]), r"length 1.4142 at \(1,\)"),
        (lambda: encodings.bloch_states([0, 1]), "3 entries"),
        (lambda: encodings.bloch_vectors(np.eye(3)), "2×2"),
        (lambda: Frame([[1, 1], [2, 2]]), "span 1 of 2"),
        (lambda: Frame(np.eye(2), labels=[0, 2]), "without a gap"),
        (lambda: Frame.fourier((2, 2)).costs(np.ones((2, 2))), "4 entries"),
        (lambda: Projectors([np.eye(2) / 2, np.eye(2) / 2]), "no projector"),
        (lambda: Projectors.from_basis([[1, 1], [0, 1]]), "not unitary"),
        (lambda: encodings.split_patches(np.ones(9), 3), "rows and columns"),
        (lambda: encodings.join_patches(np.ones((2, 2, 9)), (9, 9)), "do not tile"),
        (lambda: encodings.reduced_states(np.eye(6)), "not a square"),
        (lambda: encodings.product_states(np.ones((3, 2, 2)), qf.grid_graph(4)), r"\(3,\), not \(4,\)"),
    ],
)
def test_bad_arguments_are_named(call, message):
    with pytest.raises(ValueError, match=message):
        call()
