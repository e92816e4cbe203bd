import copy
import pickle
import tracemalloc

import networkx
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import ndimage, sparse
from scipy.spatial.distance import cdist

import quiverflow as qf
from quiverflow.graphs import Cascade, Stencil


def dense(graph):
    return graph.to_scipy().toarray()


@given(
    shape=st.lists(st.integers(1, 20), min_size=1, max_size=3).filter(lambda shape: np.prod(shape) < 1500),
    radius=st.integers(0, 3),
    periodic=st.booleans(),
    masked=st.booleans(),
)
def test_a_uniform_grid_is_the_mean_over_the_neighbours_that_exist(shape, radius, periodic, masked):
    rng = np.random.default_rng(radius)
    values, inside = rng.normal(size=shape), rng.random(shape) > 0.3 * masked
    box = lambda x: ndimage.uniform_filter(x, 2 * radius + 1, mode="wrap" if periodic else "constant")  # noqa: E731
    expected = inside * box(values * inside) / np.maximum(box(inside * 1.0), 1e-9)
    options = {"mask": inside if masked else None, "periodic": periodic}
    for graph in qf.grid_graph(shape, radius, **options), qf.grid_graph(shape, radius, guide=np.ones(shape), **options):
        np.testing.assert_allclose(graph.average(values), expected, atol=1e-12)
        np.testing.assert_allclose(graph.to_scipy() @ values.ravel(), expected.ravel(), atol=1e-12)
        np.testing.assert_allclose(
            graph.transpose().average(values).ravel(), dense(graph).T @ values.ravel(), atol=1e-12
        )


def test_a_uniform_grid_stores_nothing_per_edge():
    tracemalloc.start()
    qf.grid_graph((10**5, 10**5), radius=5)
    assert tracemalloc.get_traced_memory()[1] < 1e5
    tracemalloc.stop()


@pytest.mark.parametrize("radius", [1, 3])
def test_spacing_makes_averaging_spread_equally_far_on_every_axis(radius):
    spacing, impulse = (0.5, 0.8, 3), np.zeros((13, 13, 13))
    impulse[6, 6, 6] = 1
    spread = qf.grid_graph(impulse.shape, radius, spacing=spacing).average(impulse)
    variances = [
        (spread * (size * (place - 6)) ** 2).sum()
        for size, place in zip(spacing, np.indices(spread.shape), strict=True)
    ]
    np.testing.assert_allclose(variances, 0.25 * radius * (radius + 1) / 3)


def test_a_guide_stops_averaging_at_its_edges_in_any_unit(rng):
    step = np.arange(30) >= 15
    guide = (200 * step + rng.integers(0, 9, (20, 30))).astype("u1")
    graph = qf.grid_graph((20, 30), 2, guide=guide)
    np.testing.assert_allclose(
        graph.average(np.broadcast_to(step, (20, 30))), np.broadcast_to(step, (20, 30)), atol=1e-4
    )
    for other in guide * 1e-30, guide[..., None] / 255 + 7, guide.astype(">u2") * 257:
        np.testing.assert_allclose(dense(qf.grid_graph((20, 30), 2, guide=other)), dense(graph), atol=1e-6)


def test_contrast_is_the_width_of_a_gaussian():
    np.testing.assert_allclose(
        dense(qf.grid_graph(2, guide=[0.0, 6.0], contrast=3))[0], [1, np.exp(-2)] / (1 + np.exp(-2))
    )


def test_normalising_follows_its_rules():
    stochastic = [[0, 1.0], [0.5, 0.5]]
    np.testing.assert_array_equal(dense(qf.Graph.from_scipy(stochastic)), stochastic)
    matrix = sparse.coo_matrix([[0, 3, 1], [1, 1, 0], [0, 0, 0]])
    np.testing.assert_allclose(dense(qf.Graph.from_scipy(matrix)), [[3 / 7, 3 / 7, 1 / 7], [0.5, 0.5, 0], [0, 0, 1]])
    np.testing.assert_array_equal(dense(qf.Graph.from_scipy(-matrix, normalize=False)), -matrix.toarray())


def test_a_graph_neither_changes_nor_follows_its_matrix():
    matrix = sparse.csr_array([[0.25, 0.75], [1, 0]])
    graph = qf.Graph.from_scipy(matrix)
    matrix.data[:] = graph.to_scipy().data[:] = 7
    np.testing.assert_array_equal(dense(graph), [[0.25, 0.75], [1, 0]])


def test_edges_networkx_and_meshes_agree():
    square = np.array([[1, 1, 1, 1], [1, 1, 1, 0], [1, 1, 1, 1], [1, 0, 1, 1]])
    edges = [(0, 1), (1, 2), (2, 0), (2, 3), (3, 0), (1, 0)]
    for graph in (
        qf.Graph.from_edges(edges),
        qf.Graph.from_networkx(networkx.Graph(edges)),
        qf.Graph.from_mesh([[0, 1, 2], [0, 2, 3]]),
    ):
        np.testing.assert_allclose(dense(graph), square / square.sum(1, keepdims=True))
    directed = qf.Graph.from_edges([(0, 1)], [5], n_vertices=3, directed=True)
    np.testing.assert_allclose(dense(directed), [[0.5, 0.5, 0], [0, 1, 0], [0, 0, 1]])
    np.testing.assert_array_equal(dense(qf.Graph.from_edges([], n_vertices=2)), np.eye(2))


def test_a_single_edge_is_an_average_and_not_a_swap():
    np.testing.assert_allclose(dense(qf.Graph.from_edges([(0, 1)])), 0.5)


def test_nearest_neighbours_match_all_pairs_in_any_unit(rng):
    points = rng.normal(size=(3000, 3))
    graph = qf.knn_graph(points, 4)
    distances = cdist(points, points)
    near = distances <= np.partition(distances, 4)[:, 4:5]
    np.testing.assert_array_equal(dense(graph) > 0, near | near.T)
    np.testing.assert_allclose(graph.to_scipy().sum(1), 1)
    np.testing.assert_allclose(qf.knn_graph(1e-9 * points, 4).weights, graph.weights)


@pytest.mark.parametrize(
    "points", [np.zeros((20, 2)), np.eye(3), np.ones((1, 4)), np.r_[np.zeros((12, 1)), [[1.0]]]], ids=len
)
def test_few_and_coincident_points_still_make_a_graph(points):
    weights = dense(qf.knn_graph(points))
    np.testing.assert_allclose(weights.sum(1), 1)
    assert ((weights > 1e-4).sum(1) > min(len(points), 8) - 1).all()


def test_the_line_graph_matches_networkx():
    original = networkx.petersen_graph()
    graph = qf.Graph.from_networkx(original)
    expected = networkx.to_numpy_array(networkx.line_graph(original), nodelist=list(map(tuple, graph.pairs.tolist())))
    np.testing.assert_allclose(dense(graph.line_graph()), (expected + np.eye(15)) / 5)


def test_metropolis_weights_are_symmetric_and_stochastic():
    grid = qf.grid_graph((4, 5))
    weights = dense(grid.metropolis())
    np.testing.assert_array_equal(weights, weights.T)
    np.testing.assert_allclose(weights.sum(1), 1)
    np.testing.assert_array_equal(weights > 0, dense(grid) > 0)


def test_a_cascade_is_the_product_of_its_stages_and_their_skips(rng):
    values, offsets = rng.normal(size=(9, 11)), [(0, 4), (-2, 0), (0, 0)]
    weights, expected = rng.normal(size=(3, 9, 11, 4)), values
    for stage in weights:
        moved = [ndimage.shift(expected, np.negative(offset), order=0, mode="grid-constant") for offset in offsets]
        expected = (stage * np.stack([*moved, values], -1)).sum(-1)
    graph = Cascade(Stencil.from_weights(offsets, stage) for stage in weights)
    np.testing.assert_allclose(graph.average(values), expected)
    np.testing.assert_allclose(graph.to_scipy() @ values.ravel(), expected.ravel())


@pytest.mark.parametrize("shape", [(5, 20), (33, 2, 3)])
def test_new_weights_follow_the_order_of_the_edges_and_survive_copying(shape, rng):
    mask = rng.random(shape) > 0.2
    for graph in (
        qf.grid_graph(shape, mask=mask),
        qf.grid_graph(shape, periodic=True),
        qf.grid_graph(shape, 2, guide=mask),
    ):
        weights, values = rng.normal(size=len(graph.edges)), rng.normal(size=(*shape, 2)) @ [1, 1j]
        expected = sparse.coo_array((weights, graph.edges.T), shape=(graph.size,) * 2) @ values.ravel()
        changed = graph.with_weights(weights)
        for each in changed, copy.deepcopy(changed), pickle.loads(pickle.dumps(changed)):
            np.testing.assert_array_equal(each.weights, weights)
            np.testing.assert_allclose(each.average(values).ravel(), expected)


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: qf.grid_graph((4, 0)), "at least 1"),
        (lambda: qf.grid_graph((2, 2, 2, 2)), "1 to 3"),
        (lambda: qf.grid_graph((4.5, 3)), "integer"),
        (lambda: qf.grid_graph((4, 3), -1), "radius is -1"),
        (lambda: qf.grid_graph((4, 3), 10**6), "past the limit"),
        (lambda: qf.grid_graph((4, 3), spacing=(1, 1, 2)), "one for each axis"),
        (lambda: qf.grid_graph((4, 3), spacing=(1, 0)), "above 0"),
        (lambda: qf.grid_graph((4, 3), guide=np.ones((3, 4))), "another order"),
        (lambda: qf.grid_graph(2, guide=[1, np.nan]), r"nan at \(1, 0\)"),
        (lambda: qf.grid_graph((4, 3), mask=np.ones(12)), "mask has shape"),
        (lambda: qf.Graph.from_scipy([[1, -1], [0, 1]]), r"edge \(0, 1\) has weight -1"),
        (lambda: qf.Graph.from_scipy([[1, 0], [np.nan, 1]], normalize=False), r"edge \(1, 0\) has weight nan"),
        (lambda: qf.Graph.from_scipy(np.ones((2, 3))), "square"),
        (lambda: qf.Graph.from_scipy(sparse.csr_array(([1.0], [9], [0, 1]), shape=(1, 1))), "indices"),
        (lambda: qf.Graph.from_edges([(0, 3)], n_vertices=3), r"3 at \(0, 1\).*0 to 2"),
        (lambda: qf.Graph.from_edges([(0, -1)]), r"-1 at \(0, 1\)"),
        (lambda: qf.Graph.from_edges([(0, 1.5)]), "1.5 at"),
        (lambda: qf.Graph.from_edges([(0, 10**12)]), "past the limit"),
        (lambda: qf.Graph.from_edges([(0, 1), (1, 0)], [1, -1]), "Negative"),
        (lambda: qf.Graph.from_edges([(0, 1, 2)]), "two vertices"),
        (lambda: qf.Graph.from_mesh([(0, 1)]), "three or more"),
        (lambda: qf.knn_graph(np.ones(5)), "one row of coordinates"),
        (lambda: qf.knn_graph([[0], [np.inf]]), r"inf at \(1, 0\)"),
        (lambda: Cascade([qf.grid_graph(3), qf.grid_graph(4)]), "one shape"),
        (lambda: Stencil.from_weights([(300,)], np.ones((400, 1))), "offsets must be"),
    ],
)
def test_bad_input_is_refused(make, message):
    with pytest.raises((ValueError, TypeError), match=message):
        make()


@pytest.mark.parametrize("kind", [networkx.Graph, networkx.DiGraph, networkx.MultiGraph])
def test_unweighted_pairs_average_and_do_not_swap(kind):
    pairs = [(0, 1), (1, 0)] if kind is networkx.DiGraph else [(0, 1)]
    assert np.allclose(dense(qf.Graph.from_networkx(kind(pairs))), 0.5)
    assert np.allclose(dense(qf.Graph.from_networkx(kind(pairs), normalize=False)), [[0, 1], [1, 0]])


def test_what_a_masked_array_hides_never_counts(rng):
    guide, hidden = rng.normal(size=(5, 6, 2)), rng.random((5, 6, 2)) < 0.1
    masked, inside = np.ma.masked_array(np.where(hidden, 1e6, guide), hidden), ~hidden.any(-1)
    graph = qf.grid_graph((5, 6), guide=guide, mask=inside)
    assert np.allclose(dense(qf.grid_graph((5, 6), guide=masked)), dense(graph))
    assert (qf.grid_graph((5, 6), mask=np.ma.masked_array(np.ones((5, 6)), ~inside)).mask == inside).all()
    assert np.allclose(graph.average(masked), graph.average(guide))
    with pytest.raises(ValueError, match="values is masked at"):
        qf.grid_graph((5, 6)).average(masked)
    with pytest.raises(ValueError, match="points is masked at"):
        qf.knn_graph(masked.reshape(-1, 2))


def test_a_huge_contrast_ignores_the_guide(rng):
    assert np.allclose(dense(qf.grid_graph(5, guide=rng.random(5), contrast=1e300)), dense(qf.grid_graph(5)))


def test_a_shape_may_be_one_number():
    assert qf.Graph.from_scipy(np.eye(3), shape=3).shape == (3,)
