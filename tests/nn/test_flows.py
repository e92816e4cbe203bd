import gc

import numpy as np
import pytest
import torch
from torch.autograd import gradcheck

import quiverflow as qf
from quiverflow.graphs import Cascade, Stencil

SHAPE = (3, 4)
MASK = np.arange(12).reshape(SHAPE) % 5 > 0
SPACES = {
    "labels": ((3,), torch.float64, None),
    "ball": ((4,), torch.float64, "ball"),
    "qubits": ((2, 2), torch.complex128, None),
    "real": ((3, 3), torch.float64, None),
    "complex": ((5, 5), torch.complex128, None),
}
GRAPHS = {
    "uniform": qf.grid_graph(SHAPE),
    "masked": qf.grid_graph(SHAPE, mask=MASK),
    "periodic": qf.grid_graph(SHAPE, periodic=True),
    "guided": qf.grid_graph(SHAPE, guide=np.sin(np.arange(12.0)).reshape(SHAPE)),
    "upright": qf.grid_graph((12, 1), radius=2),
    "points": qf.knn_graph(np.random.default_rng(0).random((19, 2)), 3),
}


@pytest.fixture(autouse=True)
def seeded():
    torch.manual_seed(0)


def random_costs(graph, name, batch=2):
    shape, dtype, _ = SPACES[name]
    costs = torch.randn(batch, *graph.shape, *shape, dtype=dtype)
    return (costs + costs.mH if len(shape) == 2 else costs).requires_grad_()


def random_weights(*shape):
    return (0.05 + 0.1 * torch.rand(shape, dtype=torch.float64)).requires_grad_()


def check(function, *inputs):
    assert gradcheck(function, inputs, fast_mode=True, atol=1e-7, rtol=1e-5)


@pytest.mark.parametrize("name", SPACES)
def test_a_batch_gives_what_qf_flow_gives_for_each_member(name):
    graph, space = GRAPHS["masked"], SPACES[name][2]
    costs, weights = random_costs(graph, name), random_weights(2, len(graph.edges))
    states = qf.nn.flow(costs, graph, weights, time=7, space=space).detach()
    for state, own, own_weights in zip(states, costs, weights, strict=True):
        np.testing.assert_allclose(state, qf.flow(own, graph.with_weights(own_weights), time=7, space=space).state)


@pytest.mark.parametrize("log", [False, True])
@pytest.mark.parametrize("name", SPACES)
def test_gradients_by_costs_weights_and_time_in_every_space(name, log):
    graph, time = GRAPHS["uniform"], torch.tensor(5.0, dtype=torch.float64, requires_grad=True)
    run = lambda c, w, t: qf.nn.flow(c, graph, w, t, space=SPACES[name][2], log=log)  # noqa: E731
    check(run, random_costs(graph, name), random_weights(2, len(graph.edges)), time)


@pytest.mark.parametrize("method", ["rk4", "euler"])
@pytest.mark.parametrize("name", GRAPHS)
def test_gradients_on_every_graph(name, method):
    graph, time = GRAPHS[name], torch.tensor(3.0, dtype=torch.float64, requires_grad=True)
    costs = random_costs(graph, "labels")
    check(lambda c, t: qf.nn.flow(c, graph, time=t, method=method), costs, time)
    for batch in (), (2,):
        check(lambda c, w: qf.nn.flow(c, graph, w, 3, method=method), costs, random_weights(*batch, len(graph.edges)))


def test_gradients_reach_every_stage_of_a_cascade():
    near, far = [(0, 1), (-1, 0), (0, 0)], [(2, -2), (0, 0)]
    graph = Cascade(Stencil.from_weights(each, np.ones((*SHAPE, len(each))), mask=MASK) for each in (near, far, near))
    weights = random_weights(2, 3, *SHAPE), random_weights(1, 3, *SHAPE), random_weights(2, 4, *SHAPE)
    check(
        lambda c, *w: qf.nn.flow(c, graph, [3 * each for each in w], 2, step=1), random_costs(graph, "labels"), *weights
    )
    points = Cascade([GRAPHS["points"]] * 2)
    weights = [random_weights(len(GRAPHS["points"].edges)) for _ in range(2)]
    check(lambda c, *w: qf.nn.flow(c, points, w, 2, step=1), random_costs(points, "labels"), *weights)


@pytest.mark.parametrize("shape", [SHAPE, (20, 1, 2)])
def test_planes_of_weights_are_the_weights_of_the_edges(shape):
    graph = qf.grid_graph(shape)
    costs, planes = random_costs(graph, "labels"), random_weights(2, len(graph.offsets), *shape)
    steps = np.stack(np.unravel_index(graph.edges[:, 1], shape), 1) - np.stack(
        np.unravel_index(graph.edges[:, 0], shape), 1
    )
    by_edge = planes.flatten(2)[:, [graph.offsets.index(tuple(step)) for step in steps], graph.edges[:, 0].copy()]
    results = [qf.nn.flow(costs, graph, weights) for weights in (planes, by_edge)]
    torch.testing.assert_close(*results)
    torch.testing.assert_close(*(torch.autograd.grad(result[..., 0].sum(), planes) for result in results))


@pytest.mark.parametrize("name", ["real", "complex"])
@pytest.mark.parametrize("spectrum", [(0, 0, 0), (1, 1, -2), (-40, 0, 0), (-9, 1, 2)], ids=str)
def test_gradients_at_the_barycentre_at_repeated_eigenvalues_and_near_rank_one(name, spectrum):
    (size, _), dtype, _ = SPACES[name]
    basis = torch.linalg.qr(torch.randn(size, size, dtype=dtype)).Q
    matrix = basis * torch.tensor([*spectrum, *[spectrum[-1]] * (size - 3)]) @ basis.mH
    costs = matrix.expand(1, *SHAPE, size, size).clone().requires_grad_()
    check(lambda c: qf.nn.flow(c, GRAPHS["uniform"], time=3), costs)


@pytest.mark.parametrize("strength", [0, 0.3])
@pytest.mark.parametrize("name", SPACES)
def test_gradients_by_the_initial_state(name, strength):
    graph, space = GRAPHS["masked"], SPACES[name][2]
    logarithm = strength * random_costs(graph, name).detach()
    initial = qf.nn.flow(log_initial=logarithm, graph=graph, time=0, space=space).requires_grad_()
    run = lambda states: qf.nn.flow(initial=states, graph=graph, time=2, space=space)  # noqa: E731
    check(run, initial)
    torch.testing.assert_close(run(initial), qf.nn.flow(log_initial=logarithm, graph=graph, time=2, space=space))


def test_the_derivative_by_time_at_zero_is_the_vector_field():
    graph, time = GRAPHS["uniform"], torch.zeros((), dtype=torch.float64, requires_grad=True)
    state = qf.nn.flow(random_costs(graph, "labels", 1), graph, time=time)[0]
    start = state.detach().numpy()
    velocity = qf.geometry.simplex.replicator(start, graph.average(start))
    np.testing.assert_allclose(torch.autograd.grad(state[..., 0].sum(), time)[0], velocity[..., 0].sum())


def test_compiled_code_gives_the_same_gradients_on_each_graph_that_it_is_passed():
    def loss(costs, graph, weights, time):
        return qf.nn.flow(costs.tanh(), graph, weights.exp(), time, log=True)[..., 0].sum()

    compiled = torch.compile(loss, fullgraph=True, backend="aot_eager")
    for options in {}, {"periodic": True}, {"radius": 2}:
        graph = qf.grid_graph(SHAPE, **options)
        inputs = random_costs(graph, "labels"), random_weights(len(graph.edges)), random_weights()
        losses = [function(inputs[0], graph, *inputs[1:]) for function in (compiled, loss)]
        del graph
        gc.collect()
        torch.testing.assert_close(*(torch.autograd.grad(each, inputs) for each in losses))


def test_autocast_computes_in_single_precision():
    layer, features = torch.nn.Linear(5, 3), torch.randn(2, *SHAPE, 5)
    with torch.autocast("cpu", torch.bfloat16):
        costs = layer(features)
        state = qf.nn.flow(costs, GRAPHS["uniform"])
    torch.testing.assert_close(state, qf.nn.flow(costs.float(), GRAPHS["uniform"]))
    state[..., 0].sum().backward()
    assert layer.weight.grad.abs().sum() > 0


def test_gradients_survive_checkpointing_and_copied_tensors():
    costs = random_costs(GRAPHS["uniform"], "labels")
    loss = lambda c: qf.nn.flow(c, qf.grid_graph(SHAPE))[..., 0].sum()  # noqa: E731
    with torch.autograd.graph.saved_tensors_hooks(torch.clone, lambda tensor: tensor):
        copied = loss(costs)
    for other in copied, torch.utils.checkpoint.checkpoint(loss, costs, use_reentrant=False):
        torch.testing.assert_close(torch.autograd.grad(other, costs), torch.autograd.grad(loss(costs), costs))


def test_memory_grows_with_the_root_of_the_steps():
    import tracemalloc

    graph, costs = qf.grid_graph((96, 96)), torch.randn(1, 96, 96, 8, requires_grad=True)
    qf.nn.flow(costs, graph, time=1, method="euler").sum().backward()
    tracemalloc.start()
    qf.nn.flow(costs, graph, time=40, method="euler").sum().backward()
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 2 * 400**0.5 * costs.nbytes


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"weights": torch.ones(5)}, "5 entries for 70 edges"),
        ({"weights": torch.ones(3, 70)}, "batch has 2"),
        ({"weights": torch.full((70,), torch.nan)}, r"weights has nan at \(0,\)"),
        ({"costs": torch.zeros(*SHAPE, 3)}, "costs has shape"),
        ({"costs": torch.full((2, *SHAPE, 3), torch.inf)}, "costs has inf"),
        ({"time": -1}, "time is -1"),
        ({"time": torch.ones(2)}, "one time"),
        ({"initial": torch.ones(2, *SHAPE, 3)}, "exactly one"),
    ],
)
def test_bad_input_is_refused(change, message):
    with pytest.raises((ValueError, TypeError), match=message):
        qf.nn.flow(**{"costs": torch.zeros(2, *SHAPE, 3), "graph": GRAPHS["uniform"]} | change)


@pytest.mark.filterwarnings("ignore:.*torch.jit.script")
def test_derivatives_that_are_not_there_are_refused():
    costs, graph = torch.randn(1, *SHAPE, 3, dtype=torch.float64), qf.grid_graph(SHAPE)
    with pytest.raises(NotImplementedError, match="forward-mode"):
        torch.func.jvp(lambda values: qf.nn.flow(values, graph), (costs,), (costs,))
    (gradient,) = torch.autograd.grad(
        qf.nn.flow(costs.requires_grad_(), graph).square().sum(), costs, create_graph=True
    )
    with pytest.raises(NotImplementedError, match="second derivatives"):
        gradient.sum().backward()
