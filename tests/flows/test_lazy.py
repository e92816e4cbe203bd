import dask.array as da
import numpy as np
import pytest
from numpy.testing import assert_allclose

import quiverflow as qf
from quiverflow.flows.lazy import faded_halo
from quiverflow.linalg import hermitian_part

SHAPE = 130, 150


@pytest.fixture
def costs(rng):
    return rng.normal(size=(*SHAPE, 3)).astype("f4")


GRAPHS = {
    "uniform": lambda rng: qf.grid_graph(SHAPE),
    "periodic": lambda rng: qf.grid_graph(SHAPE, periodic=(True, False), spacing=(1, 2)),
    "masked": lambda rng: qf.grid_graph(SHAPE, mask=rng.random(SHAPE) < 0.8),
    "guided": lambda rng: qf.grid_graph(SHAPE, guide=rng.random(SHAPE, "f4")),
}


@pytest.mark.parametrize("graph", GRAPHS)
def test_tiles_give_the_answer_of_one_run(costs, rng, graph):
    graph = GRAPHS[graph](rng)
    lazy, eager = (qf.flow(each, graph, time=12, save_at=[1, 5]) for each in (da.from_array(costs, 37), costs))
    assert lazy.state.npartitions > 2
    assert_allclose(lazy.state.compute(), eager.state, atol=1e-5, strict=True)
    assert_allclose(lazy.states.compute(), eager.states, atol=1e-5)
    assert np.mean(lazy.labels.compute() == eager.labels) >= 0.9999
    assert (lazy.time, lazy.evaluations, lazy.converged) == (eager.time, eager.evaluations, eager.converged)


def test_matrices_in_a_volume_with_short_axes_and_a_resumed_run(rng):
    costs, graph = hermitian_part(rng.normal(size=(3, 5, 200, 2, 2)).astype("f4")), qf.grid_graph((3, 5, 200))
    first = (qf.flow(each, graph, time=3, method="euler") for each in (da.from_array(costs, 16), costs))
    lazy, eager = (qf.flow(initial=each, time=2) for each in first)
    assert lazy.purity.npartitions > 2
    assert_allclose(lazy.state.compute(), eager.state, atol=1e-5)
    assert_allclose(lazy.purity.compute(), eager.purity, atol=1e-5)
    assert "time 5" in repr(lazy)


def test_the_halo_bounds_the_spread_of_a_change_at_a_tie():
    """The barycentre is where a change grows fastest."""
    costs, graph = np.zeros((1, 201, 2), "f4"), qf.grid_graph((1, 201))
    costs[0, 100] = 0, 1
    moved = abs(qf.flow(costs, graph, time=30, method="euler").state[0, :, 0] - 0.5)
    reached, halo = np.flatnonzero(moved > 1e-6).max() - 100, faded_halo(np.ones(3), 15, 300)
    assert 0.7 * halo < reached <= halo
    assert faded_halo(np.ones(5), 15, 3) == 8


def test_bad_input_is_refused(costs):
    costs[100, 140, 1] = np.nan
    lazy = da.from_array(costs, 37)
    with pytest.raises(ValueError, match=r"nan at \(100, 140, 1\)"):
        qf.flow(lazy, qf.grid_graph(SHAPE, periodic=True), time=1).state.compute()
    with pytest.raises(ValueError, match="needs time"):
        qf.flow(lazy, qf.grid_graph(SHAPE))
    with pytest.raises(TypeError, match="Only a grid"):
        qf.flow(lazy[0], qf.Graph.from_edges([(0, 149)]), time=1)
    with pytest.raises(ValueError, match="transpose"):
        qf.flow(lazy, qf.grid_graph(SHAPE[::-1]), time=1)
