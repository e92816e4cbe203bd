"""The kernels and the driver, against the paper's formulas in plain NumPy."""

import pickle
import tracemalloc

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import quiverflow as qf
from quiverflow.flows import ConvergenceWarning
from quiverflow.flows.eigenvectors import top_eigenvectors
from quiverflow.geometry import density, simplex
from quiverflow.linalg import normalize
from quiverflow.native.threads import limit_threads

GRID = qf.grid_graph((7, 19))
SPACES = [((2,), "f4"), ((21,), "f4"), ((21,), "f8"), ((2, 2), "f4"), ((2, 2), "c8"), ((2, 2), "c16"), ((3, 3), "f4")]


def random_costs(rng, leading, shape, dtype="f8", scale=1):
    costs = rng.normal(size=(*leading, *shape))
    if np.dtype(dtype).kind == "c":
        costs = costs + 1j * rng.normal(size=costs.shape)
    return (scale * (costs + costs.conj().mT) / 2 if len(shape) == 2 else scale * costs).astype(dtype)


def algorithm_1(costs, graph, steps, step):
    matrix = graph.to_scipy()
    gamma = (density if costs.ndim == len(graph.shape) + 2 else simplex).gamma
    average = lambda values: (matrix @ values.reshape(graph.size, -1)).reshape(values.shape)  # noqa: E731
    point = -average(costs.astype(np.result_type(costs, float)))
    for _ in range(steps):
        point = point + step * average(gamma(point))
    return gamma(point)


def assert_follows_algorithm_1(costs, graph, steps=12):
    state = qf.flow(costs, graph, time=steps / 2, method="euler", step=0.5).state
    assert state.dtype == costs.dtype
    np.testing.assert_allclose(state, algorithm_1(costs, graph, steps, 0.5), atol=100 * np.finfo(costs.dtype).eps)


def graphs_of(shape, rng):
    mask, guide = rng.random(shape) > 0.2, rng.random((*shape, 2))
    yield qf.grid_graph(shape)
    yield qf.grid_graph(shape, radius=3, mask=mask, periodic=True)
    yield qf.grid_graph(shape, radius=2, guide=guide, mask=mask)
    yield qf.grid_graph(shape, guide=guide, periodic=True)
    yield qf.graphs.Cascade([qf.grid_graph(shape, guide=guide), qf.grid_graph(shape, mask=mask)] * 2)


@pytest.mark.parametrize(("shape", "dtype"), SPACES, ids=str)
def test_euler_is_algorithm_1_on_every_graph(shape, dtype, rng):
    for grid in (1, 1), (1, 37), (37, 1), (9, 17), (40,), (5, 3, 6):
        for graph in graphs_of(grid, rng):
            assert_follows_algorithm_1(random_costs(rng, grid, shape, dtype, 3), graph)


@pytest.mark.parametrize(
    ("shape", "dtype"),
    [
        ((1000,), "f4"),
        ((4, 4), "c8"),
        ((3, 3), "f8"),
        ((5, 5), "c16"),
        ((7, 7), "c8"),
        ((8, 8), "f4"),
        ((99, 99), "f4"),
    ],
    ids=str,
)
def test_euler_is_algorithm_1_at_every_size(shape, dtype, rng):
    for scale in 0.01, 1, 20:
        assert_follows_algorithm_1(random_costs(rng, (3, 6), shape, dtype, scale), qf.grid_graph((3, 6)), steps=4)


@given(
    shape=st.lists(st.integers(1, 35), min_size=1, max_size=3).filter(lambda shape: np.prod(shape) < 2000),
    classes=st.integers(5, 40),
    dtype=st.sampled_from(["f4", "f8"]),
    order=st.sampled_from(["C", "F", "reversed"]),
)
def test_any_shape_and_strides_give_algorithm_1(shape, classes, dtype, order):
    rng = np.random.default_rng(classes)
    costs = random_costs(rng, shape, (classes,), dtype)
    costs = np.flip(costs) if order == "reversed" else np.asarray(costs, order=order)
    costs.flags.writeable = False
    for graph in graphs_of(tuple(shape), rng):
        assert_follows_algorithm_1(costs, graph, steps=2)


@pytest.mark.parametrize("shape", [(300, 130), (3, 9000), (40000,), (30, 31, 33)], ids=str)
def test_results_do_not_depend_on_how_the_work_is_cut(shape, rng, monkeypatch):
    costs = random_costs(rng, shape, (5,), "f4")
    graphs = [*graphs_of(shape, rng), qf.grid_graph(shape, periodic=True), qf.grid_graph(shape, 2).metropolis()]
    for graph in graphs:
        with limit_threads(1):
            alone = qf.flow(costs, graph, time=6).state
        with monkeypatch.context() as patch:
            patch.setattr("quiverflow.native.sweep.thread_count", lambda: 7)
            patch.setattr("quiverflow.native.sweep._SHORTEST_CALL", 1e3)
            np.testing.assert_array_equal(qf.flow(costs, graph, time=6).state, alone)
    for graph in graphs[0], graphs[2], graphs[5]:
        assert_follows_algorithm_1(costs, graph, steps=3)


def test_the_default_method_is_of_fourth_order(rng):
    costs = random_costs(rng, GRID.shape, (5,))
    exact, coarse, fine = (qf.flow(costs, GRID, time=8, step=step).state for step in (0.05, 1, 0.5))
    assert 13 < abs(coarse - exact).max() / abs(fine - exact).max() < 20


@pytest.mark.parametrize("time", [30, 200])
@pytest.mark.parametrize("scale", [0.1, 1, 10])
@pytest.mark.parametrize(("shape", "dtype"), [((8,), "f4"), ((2, 2), "c8"), ((3, 3), "f4")], ids=str)
def test_the_default_method_is_at_least_as_exact_as_euler_in_a_fraction_of_its_evaluations(
    shape, dtype, scale, time, rng
):
    graph = qf.grid_graph((24, 24))
    costs = random_costs(rng, graph.shape, shape, dtype, scale)
    exact = qf.flow(costs, graph, time=time, step=0.5).state
    default, euler = (qf.flow(costs, graph, time=time, method=method) for method in (None, "euler"))
    assert abs(default.state - exact).mean() <= abs(euler.state - exact).mean()
    assert 8 * default.evaluations < euler.evaluations == 10 * time


def test_heavier_weights_only_speed_the_flow_up(rng):
    start = simplex.gamma(random_costs(rng, GRID.shape, (5,)))
    heavy = qf.Graph.from_scipy(16 * GRID.to_scipy(), normalize=False, shape=GRID.shape)
    np.testing.assert_allclose(
        qf.flow(initial=start, graph=heavy, time=1).state, qf.flow(initial=start, graph=GRID, time=16).state
    )


@pytest.mark.parametrize(("shape", "dtype"), [((5,), "f4"), ((2, 2), "c8"), ((3, 3), "f4"), ((8, 8), "f4")], ids=str)
def test_no_run_overflows(shape, dtype, rng):
    for scale, time in (1, 1e9), (1e13, 1):
        result = qf.flow(
            random_costs(rng, GRID.shape, shape, dtype, scale), GRID, time=time, method="euler", step=time / 50
        )
        np.testing.assert_allclose(result.purity, 1, atol=1e-5)
        assert np.isfinite(result.log_state).all()


@pytest.mark.parametrize("shape", [(5,), (3, 3)], ids=str)
def test_a_large_constant_in_the_costs_changes_nothing(shape, rng):
    costs = np.round(8 * random_costs(rng, GRID.shape, shape, "f4")) / 8
    shifted = costs + np.float32(2**20) * (np.eye(3, dtype="f4") if len(shape) == 2 else 1)
    np.testing.assert_allclose(
        *(qf.flow(each, GRID, time=9, method="euler").state for each in (costs, shifted)), atol=1e-5
    )


@pytest.mark.parametrize(("method", "variable"), [("rk4", "mu"), ("rk4", "rho"), ("euler", "mu"), ("euler", "rho")])
@pytest.mark.parametrize("shape", [(5,), (3, 3)], ids=str)
def test_an_earlier_result_resumes_exactly(shape, method, variable, rng):
    costs, options = random_costs(rng, GRID.shape, shape, "f4"), {"method": method, "variable": variable, "trace": 2}
    whole = qf.flow(costs, GRID, time=100, save_at=[100, 60, 0], **options)
    first = pickle.loads(pickle.dumps(qf.flow(costs, GRID, time=60, **options)))
    second = qf.flow(initial=first, time=40)
    assert second.time == whole.time == 100
    np.testing.assert_array_equal(second.log_state, whole.log_state)
    np.testing.assert_array_equal(
        whole.states, [whole.state, first.state, qf.flow(costs, GRID, time=0, **options).state]
    )


def test_a_result_resumes_on_another_kind_of_graph(rng):
    first = qf.flow(random_costs(rng, GRID.shape, (5,)), GRID, time=2)
    sparse = qf.Graph.from_scipy(GRID.to_scipy(), shape=GRID.shape)
    np.testing.assert_allclose(qf.flow(initial=first, graph=sparse, time=3).state, qf.flow(initial=first, time=3).state)


@pytest.mark.parametrize("method", ["rk4", "euler"])
def test_it_runs_until_pure_and_says_so(method, rng):
    costs = random_costs(rng, (40, 40), (2, 2), "c8")
    most, every = (qf.flow(costs, qf.grid_graph((40, 40)), method=method, stop=stop) for stop in ("most", "paper"))
    assert (most.reason, most.converged, every.reason) == ("pure", True, "pure")
    assert most.time < every.time
    assert most.purity.min() < 0.999 <= min(np.quantile(most.purity, 0.011), every.purity.min())
    early = qf.flow(costs, most.graph, time=1)
    assert (early.reason, early.converged) == ("time", False)
    assert "when pure" in repr(most)


def test_a_tie_reaches_the_cap_and_warns():
    with pytest.warns(ConvergenceWarning, match="max_time=50"):
        result = qf.flow(np.zeros((*GRID.shape, 3)), GRID, max_time=50)
    assert (result.reason, result.converged, result.time) == ("cap", False, 50)


@pytest.mark.parametrize(("shape", "dtype"), [((5,), "f8"), ((2, 2), "c16"), ((3, 3), "f8")], ids=str)
def test_a_results_views_agree(shape, dtype, rng):
    result = qf.flow(random_costs(rng, GRID.shape, shape, dtype), GRID, time=3, trace=3)
    state = result.state
    if len(shape) == 1:
        np.testing.assert_allclose(np.exp(result.log_state), state)
        np.testing.assert_array_equal(result.labels, state.argmax(-1))
    else:
        values, vectors = np.linalg.eigh(state)
        np.testing.assert_allclose(np.exp(np.linalg.eigvalsh(result.log_state)), values, atol=1e-12)
        np.testing.assert_allclose(abs((result.vectors.conj() * vectors[..., -1]).sum(-1)), 1)
    np.testing.assert_allclose(result.purity, (abs(state) ** 2).reshape(*GRID.shape, -1).sum(-1) / 9)
    np.testing.assert_allclose(qf.flow(initial=state, graph=GRID, time=0, trace=3).state, state, atol=1e-12)


@pytest.mark.parametrize("scale", [1e-9, 1, 1e9])
def test_top_eigenvectors_match_lapack_at_any_scale(scale, rng):
    matrices = random_costs(rng, (500,), (3, 3), "f4", scale)
    matrices[0], matrices[1] = 0, scale * np.diag([1, 1, -2])
    vectors = top_eigenvectors(matrices)
    np.testing.assert_allclose(np.linalg.norm(vectors, axis=-1), 1, rtol=1e-6)
    top = np.linalg.eigvalsh(matrices)[:, -1:]
    np.testing.assert_allclose(np.einsum("nij,nj->ni", matrices, vectors), top * vectors, atol=1e-5 * scale)


def test_bloch_vectors_follow_their_density_matrices(rng):
    vectors = normalize(rng.normal(size=(*GRID.shape, 3))) * rng.choice([0, 0.5, 1], size=(*GRID.shape, 1))
    ball = qf.flow(initial=vectors, graph=GRID, time=5, space="ball")
    matrices = qf.flow(initial=qf.encodings.bloch_states(vectors), graph=GRID, time=5)
    np.testing.assert_allclose(ball.state, qf.encodings.bloch_vectors(matrices.state), atol=1e-12)
    np.testing.assert_allclose(ball.purity, matrices.purity)


def test_pure_initial_states_still_move():
    labels = np.zeros(GRID.shape, int)
    labels[3, 9] = 1
    result = qf.flow(initial=np.eye(2)[labels], graph=GRID)
    assert result.time > 0
    assert not qf.flow(initial=result, time=20).labels.any()


@pytest.mark.parametrize("shape", [(5,), (2, 2)], ids=str)
def test_what_lies_outside_the_mask_has_no_vote(shape, rng):
    mask = rng.random(GRID.shape) > 0.3
    graph, costs = qf.grid_graph(GRID.shape, mask=mask), random_costs(rng, GRID.shape, shape, "f4")
    spoiled = costs.copy()
    spoiled[~mask] = rng.choice([np.nan, np.inf, 1e38], size=spoiled[~mask].shape)
    result = qf.flow(spoiled, graph)
    np.testing.assert_array_equal(result.state, qf.flow(costs, graph).state)
    assert result.converged
    assert (result.labels[~mask] == -1).all() if len(shape) == 1 else not result.vectors[~mask].any()


@pytest.mark.parametrize("method", ["euler", "rk4"])
@pytest.mark.parametrize("sparse", [False, True])
def test_a_run_takes_little_memory(method, sparse, rng):
    graph = qf.grid_graph((301, 299))
    graph = qf.Graph.from_scipy(graph.to_scipy(), shape=graph.shape) if sparse else graph
    costs = random_costs(rng, graph.shape, (8,), "f4")
    qf.flow(costs, graph, time=1, method=method)
    tracemalloc.start()
    state = qf.flow(costs, graph, time=1, method=method).state
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak <= (3 if method == "euler" else 5) * state.nbytes


def spoiled(shape, place, value, fill=0.0):
    array = np.full(shape, fill, np.result_type(value, float))
    array[place] = value
    return array


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"costs": spoiled((7, 19, 3), (2, 5, 1), np.nan)}, r"costs has nan at \(2, 5, 1\)"),
        ({"costs": spoiled((7, 19, 3), (2, 5, 1), -np.inf)}, r"costs has -inf at \(2, 5, 1\)"),
        ({"costs": spoiled((7, 19, 3, 3), (2, 5, 1, 1), 1e20)}, "past the limit"),
        ({"costs": spoiled((7, 19, 3, 3), (2, 5, 0, 1), 1)}, r"not Hermitian at \(2, 5\)"),
        ({"costs": spoiled((7, 19, 2, 2), (2, 5, 0, 0), 1j)}, r"not Hermitian at \(2, 5\)"),
        ({"costs": np.zeros((19, 7, 3))}, "another order"),
        ({"costs": np.zeros((7, 19))}, "one axis of classes"),
        ({"costs": np.zeros((7, 19, 1))}, "2 to"),
        ({"costs": np.zeros((7, 19, 0))}, "empty"),
        ({"costs": np.zeros((7, 19, 2, 3))}, "square"),
        ({"costs": np.zeros((7, 19, 3), complex)}, "complex vector"),
        ({"costs": "scores.npy"}, "must hold numbers"),
        ({"costs": None}, "either costs or initial"),
        ({"costs": None, "initial": spoiled((7, 19, 2), (2, 5, 1), 3, 0.5)}, r"sum to 3.5 at \(2, 5\)"),
        ({"costs": None, "initial": np.broadcast_to(np.diag([1.5, -0.5]), (7, 19, 2, 2))}, "negative"),
        ({"costs": None, "initial": np.ones((7, 19, 3)), "space": "ball"}, "at most 1 long"),
        ({"graph": np.eye(133)}, "qf.grid_graph"),
        ({"time": -1}, "time is -1"),
        ({"time": np.inf}, "time is inf"),
        ({"time": 1e30}, "steps"),
        ({"step": 0}, "step is 0"),
        ({"method": "heun"}, "'rk4', 'euler'"),
        ({"time": 1, "save_at": [2]}, "after time=1"),
    ],
)
def test_bad_input_is_refused(change, message):
    with pytest.raises((ValueError, TypeError), match=message):
        qf.flow(**{"costs": np.zeros((7, 19, 3)), "graph": GRID} | change)


@pytest.mark.parametrize("space", ["simplex", "ball"])
def test_testing_for_purity_takes_little_memory(space, rng):
    graph = qf.grid_graph((1024, 1008), mask=rng.random((1024, 1008)) < 0.95)
    costs = 1e4 * random_costs(rng, graph.shape, (2,), "f4")
    with limit_threads(1):
        qf.flow(costs, graph, method="euler", space=space)
        tracemalloc.start()
        qf.flow(costs, graph, method="euler", space=space)
        peak = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
    assert peak <= 3 * costs.nbytes


def test_masked_costs_must_lie_outside_the_graph(rng):
    inside = rng.random(GRID.shape) < 0.8
    costs = np.ma.masked_array(rng.normal(size=(*GRID.shape, 2)), np.dstack([~inside] * 2))
    assert ((qf.flow(costs, qf.grid_graph(GRID.shape, mask=inside), time=1).labels >= 0) == inside).all()
    with pytest.raises(ValueError, match="costs is masked at"):
        qf.flow(costs, GRID, time=1)


def test_the_directions_of_tiny_bloch_vectors_have_length_one(rng):
    costs = 1e-30 * random_costs(rng, GRID.shape, (2,), "f4")
    assert np.allclose(np.linalg.norm(qf.flow(costs, GRID, time=0, space="ball").vectors, axis=-1), 1)


def test_a_result_resumes_only_in_its_own_space(rng):
    first = qf.flow(random_costs(rng, GRID.shape, (2,), "f4"), GRID, time=1)
    assert qf.flow(initial=first, time=1, space="simplex").time == 2
    with pytest.raises(ValueError, match="cannot resume there"):
        qf.flow(initial=first, time=1, space="ball")


def test_a_time_that_would_overflow_is_refused(rng):
    with pytest.raises(ValueError, match="Pass a shorter time"):
        qf.flow(random_costs(rng, GRID.shape, (2,), "f4"), GRID, step=1e38, time=1e39)
