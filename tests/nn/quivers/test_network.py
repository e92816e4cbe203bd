import copy
import math
import pickle

import numpy as np
import pytest
import torch
from torch import nn
from torch.testing import assert_close

from quiverflow.nn import KahlerSGD, QuiverNetwork
from quiverflow.nn.quivers.inverse import invert
from quiverflow.nn.storage import save_module
from quiverflow.quivers import NotSpaceLikeError, Quiver, Representation

TANGLE = Quiver({"c": ("h", "y"), "a": ("x", "h"), "b": ("x", "h"), "s": ("x", "y"), "g": ("h", "k"), "t": ("k", "y")})
CURVED = ["compact", "hyperbolic", "learned"]
GEOMETRIES = [*CURVED, "euclidean"]


@pytest.fixture(autouse=True)
def seed():
    torch.manual_seed(0)


def curved_network(geometry, dtype=torch.float64, width=3, quiver=TANGLE):
    """A network far enough from the origin for its geometry to matter, with biases at a source too."""
    sizes = {"x": 2, "h": width, "k": 2, "y": 2}
    bias = {"x": 1, "h": 2, "k": 0, "y": 1}
    network = QuiverNetwork(quiver, sizes, geometry=geometry, activation="tanh", gain=2, bias=bias, dtype=dtype)
    with torch.no_grad():
        for parameter in network.parameters():
            parameter.normal_(std=0.4 / width**0.5)
    return network


def loss_of(network, inputs):
    return (network(inputs) - 1).abs().square().mean()


def step(network, optimizer, inputs):
    optimizer.zero_grad()
    loss_of(network, inputs).backward()
    optimizer.step()


@pytest.mark.parametrize("size", [1, 8, 21])
def test_the_compiled_inverse_agrees_with_lapack(size, rng):
    root = rng.normal(size=(size, size + 3))
    matrix = root @ root.T
    np.testing.assert_allclose(invert(matrix), np.linalg.inv(matrix), atol=1e-12)
    assert invert(matrix - 1.01 * np.linalg.eigvalsh(matrix)[0] * np.eye(size)) is None
    assert invert(matrix * np.nan) is None


def test_the_euclidean_geometry_is_a_plain_network():
    plain = nn.Sequential(nn.Linear(3, 5), nn.ReLU(), nn.Linear(5, 2)).double()
    network = QuiverNetwork(Quiver.chain(2), [3, 5, 2], geometry="euclidean", gain=1).double()
    for block, layer in zip(network.blocks, plain[::2], strict=True):
        block.data.copy_(torch.column_stack([layer.weight, layer.bias]))
    inputs, settings = torch.randn(7, 3).double(), {"lr": 0.1, "momentum": 0.8, "weight_decay": 0.01}
    optimizers = KahlerSGD(network.parameters(), **settings), torch.optim.SGD(plain.parameters(), **settings)
    for _ in range(5):
        assert_close(network(inputs), plain(inputs), rtol=1e-13, atol=1e-13)
        step(network, optimizers[0], inputs)
        step(plain, optimizers[1], inputs)


# Width 90 is computed in PyTorch, as on an accelerator; width 3 in NumPy.
@pytest.mark.parametrize(("dtype", "width"), [(torch.float64, 3), (torch.float64, 90), (torch.complex128, 3)])
@pytest.mark.parametrize("geometry", GEOMETRIES)
class TestAgainstTheRepresentation:
    def test_outputs(self, geometry, dtype, width):
        network, inputs = curved_network(geometry, dtype, width), torch.randn(4, 5, 2, dtype=dtype)
        expected = network.representation().forward(inputs, "tanh", alpha=network.alpha, gain=network.gain)
        assert_close(network(inputs), torch.from_numpy(expected))
        assert_close(network.fold()({"x": inputs})["y"], torch.from_numpy(expected))

    def test_gradients_are_those_of_autograd(self, geometry, dtype, width):
        network, inputs = curved_network(geometry, dtype, width), torch.randn(5, 2, dtype=dtype)
        parameters = dict(network.named_parameters())
        gradients = torch.autograd.grad(loss_of(network, inputs), list(parameters.values()), materialize_grads=True)
        traced = torch.func.grad(lambda p: loss_of(lambda x: torch.func.functional_call(network, p, x), inputs))
        assert_close(gradients, tuple(traced(parameters).values()))

    def test_a_step_is_the_inverse_metric_on_the_gradient(self, geometry, dtype, width):
        network, inputs = curved_network(geometry, dtype, width), torch.randn(5, 2, dtype=dtype)
        start, alpha, flat = network.representation(), network.alpha, copy.deepcopy(network)
        step(network, KahlerSGD(network, lr=1e-3, tolerance=1e-12, max_iterations=99), inputs)
        step(flat, torch.optim.SGD(flat.parameters(), lr=1e-3), inputs)
        moved, gradient = (n.representation().coordinates - start.coordinates for n in (network, flat))
        lowered = moved if geometry == "euclidean" else start.kahler_metric(alpha) @ moved
        np.testing.assert_allclose(lowered, gradient, atol=1e-13)


@pytest.mark.parametrize("geometry", ["hyperbolic", "learned"])
def test_first_and_second_derivatives_match_differences(geometry):
    network, inputs = curved_network(geometry), torch.randn(3, 2).double()
    parameters = tuple(network.parameters())
    assert torch.autograd.gradcheck(lambda *_: network(inputs), parameters, fast_mode=True)
    assert torch.autograd.gradgradcheck(lambda *_: network(inputs), parameters, fast_mode=True)


@pytest.mark.parametrize("geometry", GEOMETRIES)
def test_a_change_of_basis_changes_neither_outputs_nor_steps(geometry, rng):
    point, inputs = Representation.random(TANGLE, 3, scale=0.5, rng=0), torch.randn(6, 3).double()
    moved = point.change_basis({v: rng.normal(size=(3, 3)) * [[1e-4], [1], [1e4]] for v in TANGLE.vertices})
    networks = [QuiverNetwork.from_representation(p, geometry=geometry, gain=2) for p in (point, moved)]
    assert_close(networks[1](inputs).detach().numpy(), point.forward(inputs, alpha=networks[1].alpha, gain=2))
    for network in networks:
        step(network, KahlerSGD(network), inputs)
    first, second = (network.representation() for network in networks)
    assert first.is_same_point(second)
    assert not first.is_same_point(point)


def test_frozen_blocks_and_other_layers():
    network = curved_network("compact")
    model, inputs = nn.Sequential(nn.Linear(4, 2).double(), network), torch.randn(5, 4).double()
    network.blocks[1].requires_grad_(False)
    before, start = copy.deepcopy(model), network.representation()
    step(model, KahlerSGD(model.parameters(), lr=0.01, tolerance=1e-12), inputs)
    step(before, torch.optim.SGD(before.parameters(), lr=0.01), inputs)
    assert_close(model[0].weight, before[0].weight)
    moved, gradient = (m[1].representation().coordinates - start.coordinates for m in (model, before))
    free = gradient != 0
    assert not moved[~free].any()
    np.testing.assert_allclose((start.kahler_metric() @ moved)[free], gradient[free], atol=1e-12)


@pytest.mark.parametrize("geometry", ["hyperbolic", "learned"])
@pytest.mark.parametrize("solver", [KahlerSGD, torch.optim.Adam])
def test_huge_steps_stay_space_like(geometry, solver):
    network, inputs = curved_network(geometry, torch.float32), torch.randn(8, 2)
    optimizer = solver(network.parameters(), lr=30)
    if solver is not KahlerSGD:
        network.keep_space_like(optimizer)
    start = network.representation().coordinates
    for _ in range(15):
        step(network, optimizer, inputs)
        assert network.representation().is_space_like(network.alpha)
    assert abs(network.representation().coordinates - start).max() > 0.1


def test_leaving_the_region_without_a_guard_says_what_to_do():
    network, inputs = curved_network("hyperbolic"), torch.randn(8, 2).double()
    step(network, torch.optim.Adam(network.parameters(), lr=30), inputs)
    with pytest.raises(NotSpaceLikeError, match="keep_space_like"):
        network(inputs)


def test_a_step_with_nan_is_refused_and_the_weights_are_kept():
    network = curved_network("compact")
    before = copy.deepcopy(network.state_dict())
    with pytest.raises(FloatingPointError, match="left as they were"):
        step(network, KahlerSGD(network), torch.full((1, 2), torch.nan).double())
    assert_close(network.state_dict(), before)


def test_training_resumes_exactly_from_a_state_dict_or_a_pickle():
    network, inputs = curved_network("learned"), torch.randn(8, 2).double()
    step(network, optimizer := KahlerSGD(network), inputs)
    twin = copy.deepcopy(network)
    (resumed := KahlerSGD(twin.parameters())).load_state_dict(copy.deepcopy(optimizer.state_dict()))
    runs = [(network, optimizer), (twin, resumed), pickle.loads(pickle.dumps((network, optimizer)))]
    for run in runs:
        step(*run, inputs)
        assert_close(run[0].state_dict(), network.state_dict(), rtol=0, atol=0)


def test_weights_changed_through_data_are_noticed():
    network, inputs = curved_network("compact"), torch.randn(3, 2).double()
    network(inputs)
    network.blocks[1].data.mul_(3)
    assert_close(network(inputs), copy.deepcopy(network)(inputs))


def test_the_geometry_stays_in_full_precision_under_autocast():
    network, inputs = curved_network("hyperbolic", torch.float32, width=90), torch.randn(3, 2)
    with torch.autocast("cpu", torch.bfloat16):
        outputs = network(inputs)
    outputs.sum().backward()
    assert_close(outputs.float(), network(inputs), atol=0.02, rtol=0)


def test_a_chain_folds_into_a_sequential():
    network, inputs = QuiverNetwork(Quiver.chain(3), [3, 5, 4, 2]), torch.randn(6, 3)
    folded = network.fold()
    assert [type(layer) for layer in folded] == [nn.Linear, nn.ReLU, nn.Linear, nn.ReLU, nn.Linear]
    assert_close(folded(inputs), network(inputs))


def test_learned_path_weights_multiply_along_a_path():
    network = curved_network("learned")
    alpha = network.alpha
    assert network.path_weight(TANGLE.path("a", "c")) == pytest.approx(alpha["y"] * alpha["a"] * alpha["c"])
    assert curved_network("hyperbolic").path_weight(["a", "c"]) == -1


@pytest.mark.parametrize(("geometry", "solver"), [("compact", torch.optim.Adam), ("hyperbolic", KahlerSGD)])
def test_depth_24_trains_in_single_precision(geometry, solver):
    inputs = torch.randn(128, 2)
    labels = (inputs.prod(1) > 0).long()
    network = QuiverNetwork(Quiver.chain(25), [2, *[32] * 24, 2], geometry=geometry)
    optimizer = solver(network.parameters(), lr=0.002 if solver is torch.optim.Adam else 0.01)
    for _ in range(100):
        optimizer.zero_grad()
        nn.functional.cross_entropy(network(inputs), labels).backward()
        optimizer.step()
    assert (network(inputs).argmax(1) == labels).float().mean() > 0.95


@pytest.mark.parametrize("geometry", GEOMETRIES)
def test_a_saved_network_comes_back_whole(geometry, tmp_path):
    network, inputs = curved_network(geometry), torch.randn(3, 2).double()
    network.save(tmp_path / "network.safetensors")
    loaded = QuiverNetwork.load(tmp_path / "network.safetensors")
    assert (loaded.quiver, loaded.alpha) == (TANGLE, network.alpha)
    assert torch.equal(loaded(inputs), network(inputs))


def test_a_file_of_format_1_keeps_its_meaning(tmp_path):
    config = {"vertices": ["y", "h", "x"], "arrows": [["b", "h", "y"], ["s", "x", "y"], ["a", "x", "h"]], "gain": 2}
    config |= {"dimensions": [1, 1, 1], "biases": [1, 0, 0], "geometry": "learned", "activation": "relu"}
    state = nn.Module()
    state.blocks = nn.ParameterList([torch.tensor([[2.0]]), torch.tensor([[2.0, 4.0, 6.0]])])
    state.curvature = nn.Parameter(torch.tensor([1, 0.5, 0, 0, math.log(3)]))
    save_module(state, tmp_path / "old.safetensors", kind="QuiverNetwork", version=1, config=config)
    # G_h = S_h = 1 + 3, so h = 2 × 6 / 4. G_y = 1 + (4 + 4 + 9) / 2, so y = (2 × 3 + 4 × 6 + 6) / 9.5.
    assert QuiverNetwork.load(tmp_path / "old.safetensors")(torch.tensor([6.0])).item() == pytest.approx(36 / 9.5)


def test_tuple_names_and_an_activation_of_ones_own_can_be_saved(tmp_path):
    quiver = Quiver({(0, 1): ("in.put", (1, "h")), 7: ((1, "h"), 2)})
    network, inputs = QuiverNetwork(quiver, 2, activation=nn.PReLU(init=0.7)), torch.randn(9, 2)
    network.save(path := tmp_path / "network.safetensors")
    with pytest.raises(ValueError, match="activation="):
        QuiverNetwork.load(path)
    loaded = QuiverNetwork.load(path, activation=nn.PReLU())
    assert loaded.quiver == quiver
    assert torch.equal(loaded(inputs), network(inputs))


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: QuiverNetwork(Quiver({"a": (0, 0)}), 2), "cycle 0 → 0"),
        (lambda: QuiverNetwork([3, 2], 2), "Pass a Quiver"),
        (lambda: QuiverNetwork(TANGLE, 2, geometry="flat"), "Choose from 'compact'"),
        (lambda: QuiverNetwork(TANGLE, 0), "at least 1"),
        (lambda: QuiverNetwork(TANGLE, 2)(torch.ones(4, 3)), "last axis must have 2"),
        (lambda: KahlerSGD(nn.Linear(2, 2)), "QuiverNetwork"),
        (lambda: KahlerSGD(QuiverNetwork(TANGLE, 2), lr=-1), "lr is -1"),
    ],
)
def test_bad_settings_are_refused(call, message):
    with pytest.raises((TypeError, ValueError), match=message):
        call()


@pytest.mark.parametrize("activation", ["relu", "sigmoid", "tanh", "identity"])
def test_a_complex_network_computes_what_its_representation_does(activation, rng):
    point = Representation.random(TANGLE, 2, dtype=complex, rng=0)
    inputs = rng.normal(size=(5, 2)) + 1j * rng.normal(size=(5, 2))
    network = QuiverNetwork.from_representation(point, gain=3, activation=activation)
    for each in network, network.fold():
        assert_close(each(torch.tensor(inputs)), torch.tensor(point.forward(inputs, activation, gain=3)))
