"""The GPU gives what the CPU gives."""

import os

import numpy as np
import pytest

import quiverflow as qf
from quiverflow.flows.layers import Layer, Setup
from quiverflow.native.devices import adopt, choose_device, using

SIMULATED = os.environ.get("NUMBA_ENABLE_CUDASIM") == "1"
SHAPE = (3, 7) if SIMULATED else (67, 301)
RNG = np.random.default_rng(0)
MASK = RNG.random(SHAPE) > 0.2
GRAPHS = {
    "uniform": qf.grid_graph(SHAPE),
    "wide": qf.grid_graph(SHAPE, 2, mask=MASK, periodic=True),
    "guided": qf.grid_graph(SHAPE, guide=RNG.random(SHAPE), mask=MASK),
    "upright": qf.grid_graph((16, 2, 1)),
    "points": qf.knn_graph(RNG.random((21, 2)), 3),
}
pytestmark = pytest.mark.usefixtures("cupy")


def random_costs(leading, shape, dtype):
    costs = RNG.normal(size=(*leading, *shape, 2)) @ ([3, 3j] if np.dtype(dtype).kind == "c" else [3, 0])
    return (costs + costs.conj().mT if len(shape) == 2 else costs).astype(dtype)


def assert_close(found, expected):
    assert found.dtype == expected.dtype
    np.testing.assert_allclose(found, expected, atol=1e-4 * max(1, abs(expected).max()))


@pytest.mark.parametrize("name", GRAPHS)
def test_labels_on_every_graph(name):
    costs = random_costs(GRAPHS[name].shape, (5,), "f4")
    gpu, cpu = (qf.flow(costs, GRAPHS[name], time=2, device=device) for device in ("cuda", "cpu"))
    assert type(gpu.state) is np.ndarray
    assert_close(gpu.state, cpu.state)


@pytest.mark.parametrize(("shape", "dtype"), [((5,), "f4"), ((2, 2), "c8"), ((3, 3), "f4"), ((12, 12), "c16")], ids=str)
def test_arrays_on_the_gpu_stay_there(shape, dtype, cupy):
    costs, options = random_costs(SHAPE, shape, dtype), {"method": "euler", "step": 0.5, "time": 1, "save_at": [0.5]}
    gpu, cpu = (qf.flow(values, GRAPHS["guided"], **options) for values in (cupy.asarray(costs), costs))
    for name in "state", "states", "log_state", "purity", "labels" if len(shape) == 1 else "vectors":
        assert_close(getattr(gpu, name).get(), getattr(cpu, name))
    assert_close(qf.flow(initial=gpu, time=0.5).state.get(), qf.flow(initial=cpu, time=0.5).state)


def test_it_starts_from_states_and_stops_when_pure(cupy):
    start = qf.geometry.simplex.gamma(random_costs(SHAPE, (5,), "f4") / 9 + np.arange(5, dtype="f4") * 4)
    gpu, cpu = (
        qf.flow(initial=each, graph=GRAPHS["wide"], method="euler", step=2) for each in (cupy.asarray(start), start)
    )
    assert (gpu.reason, gpu.time) == ("pure", cpu.time)
    assert_close(gpu.state.get(), cpu.state)


def test_bad_input_on_the_gpu_is_refused_by_its_place(cupy):
    costs = np.zeros((*SHAPE, 2, 2), "f4")
    for value, message in (1, r"not Hermitian at \(1, 2\)"), (np.nan, r"nan at \(1, 2, 0, 1\)"):
        costs[1, 2, 0, 1] = value
        with pytest.raises(ValueError, match=message):
            qf.flow(cupy.asarray(costs), GRAPHS["uniform"])


@pytest.mark.parametrize(
    ("name", "shape", "planes"),
    [("guided", (5,), True), ("uniform", (3, 3), False), ("points", (5,), False), ("uniform", (9, 9), False)],
    ids=str,
)
def test_gradients(name, shape, planes):
    graph = GRAPHS[name]
    costs, gradient = (random_costs((2, *graph.shape), shape, "f4") / 3 for _ in range(2))
    weights = RNG.random((2, 9, *SHAPE) if planes else len(graph.edges), "f4") / 5

    def run(device):
        with using(choose_device(device)):
            layer = Layer(Setup(graph, "costs", False, "euler", 0.5, None), adopt(costs), [adopt(weights)], 1)
            state = layer.forward(record=True)
            by_costs, (by_weights,), by_time = layer.backward(adopt(gradient), weights=True, time=True)
        return state, by_costs, by_weights, by_time

    (*gpu, gpu_time), (*cpu, cpu_time) = run("cuda"), run("cpu")
    for found, expected in zip(gpu, cpu, strict=True):
        assert_close(found.get(), expected)
    assert gpu_time == pytest.approx(cpu_time, rel=1e-3)


def test_tasks(cupy):
    logits, photo = random_costs(SHAPE, (3,), "f4"), RNG.random((*SHAPE, 3))
    gpu, cpu = (qf.refine_labels(logits, kind="logits", guide=photo, device=device) for device in ("cuda", "cpu"))
    assert_close(gpu.probabilities, cpu.probabilities)
    resident = qf.refine_labels(cupy.asarray(logits), kind="logits", guide=cupy.asarray(photo))
    assert_close(resident.probabilities.get(), cpu.probabilities)
    assert_close(*(qf.smooth_directions(logits, mask=MASK, device=device).vectors for device in ("cuda", "cpu")))


@pytest.mark.skipif(SIMULATED, reason="PyTorch has no simulator")
def test_tensors_are_used_on_their_stream():
    import torch

    costs = torch.from_numpy(random_costs((2, *SHAPE), (5,), "f4"))
    found = []
    for device in "cuda", "cpu":
        with torch.cuda.stream(torch.cuda.Stream()):
            given = costs.to(device).requires_grad_()
            state = qf.nn.flow(given * 1, GRAPHS["guided"])
            assert state.device == given.device == qf.flow(given[0], GRAPHS["guided"], time=1).state.device
            found.append([each.detach().cpu() for each in (state, *torch.autograd.grad(state[..., 0].sum(), given))])
    torch.testing.assert_close(*found, atol=1e-4, rtol=1e-4)
