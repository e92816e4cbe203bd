import pickle

import numpy as np
import pytest
from numpy.testing import assert_allclose

from quiverflow import nearring
from quiverflow.quivers import Quiver, Representation

TANGLE = Quiver({"a": ("x", "h"), "b": ("x", "h"), "u": ("v", "h"), "c": ("h", "y"), "s": ("x", "y"), "t": ("h", "z")})
LOOPS = Quiver({"a": ("v", "v"), "b": ("v", "v"), "c": ("v", "w")})
STEP = Quiver({"a": ("x", "y")})


@pytest.fixture(params=[float, complex])
def point(request):
    return Representation.random(TANGLE, [2, 3, 1, 2, 1], [2, 4, 2, 4, 1], scale=0.6, dtype=request.param, rng=0)


def scramble(point, rng, spread=1):
    changes = {v: rng.normal(size=(d, d)) * spread ** rng.uniform(-1, 1, (d, 1)) for v, d in point.dimensions.items()}
    return point.change_basis(changes)


def padded(point, inputs):
    return {v: np.pad(x, [(0, 0), (0, point.framing_dimensions[v] - x.shape[1])]) for v, x in inputs.items()}


def test_changes_of_basis_compose(point, rng):
    first, second = rng.normal(size=(2, 3, 3))
    twice, once = (
        point.change_basis({"h": first}).change_basis({"h": second}),
        point.change_basis({"h": second @ first}),
    )
    for name in TANGLE.arrows:
        assert_allclose(twice.arrows[name], once.arrows[name], atol=1e-11)


def test_coordinates_do_not_depend_on_the_basis(point, rng):
    assert len(point.coordinates) == point.moduli_dimension
    assert_allclose(scramble(point, rng, 1e6).coordinates, point.coordinates, atol=1e-10)
    assert_allclose(point.with_coordinates(2 * point.coordinates).arrows["c"], 2 * point.arrows["c"])


def test_coordinates_are_arrows_and_then_biases():
    point = Representation(STEP, {"a": [[2, 4]]}, {"x": [[1, 0, 5], [0, 1, 6]], "y": [[2, 14]]})
    assert point.coordinates.tolist() == [1, 2, 5, 6, 7]


@pytest.mark.parametrize("spread", [1, 1e9])
@pytest.mark.parametrize(
    "shape",
    [(TANGLE, 2, 3), (TANGLE, [2, 4, 1, 5, 2], [3, 0, 1, 0, 0]), (LOOPS, [6, 2], [1, 0]), (STEP, [0, 1], [1, 2])],
)
def test_the_same_point_is_recognised_in_any_basis(shape, spread, rng):
    point = Representation.random(*shape, dtype=complex, rng=0)
    moved = scramble(point, rng, spread)
    assert moved.is_stable()
    assert point.is_same_point(moved)
    assert not moved.is_same_point(Representation.random(*shape, dtype=complex, rng=1))


def test_a_small_move_is_another_point(point, rng):
    for place in (0, -1):
        moved = point.with_coordinates(point.coordinates + 1e-5 * np.eye(point.moduli_dimension)[place])
        assert not point.is_same_point(scramble(moved, rng))
        assert point.is_same_point(moved, tolerance=1e-3)
    assert not point.is_same_point(Representation.random(TANGLE, 2, rng=0))


def test_a_proper_subrepresentation_makes_a_point_unstable(rng):
    def loop(matrix):
        return scramble(Representation(Quiver({"a": (0, 0)}), {"a": matrix}, {0: [[1], [0], [0]]}), rng)

    assert loop(np.eye(3, k=-1)).is_stable()
    unstable = loop([[0.1, 0.2, 0.3], [0.4, 0.5, 0.1], [0, 0, 0.2]])
    assert not unstable.is_stable()
    assert not unstable.is_space_like()
    with pytest.raises(ValueError, match="unstable"):
        unstable.is_same_point(unstable)


@pytest.mark.parametrize("alpha", [1, -1, {"a": 0.5, "y": -1, ("a", "c"): 3}])
def test_the_network_is_the_same_in_any_basis_and_as_an_element_of_the_near_ring(point, alpha, rng):
    inputs, moved = {"x": rng.normal(size=(5, 2)), "v": rng.normal(size=(5, 1))}, scramble(point, rng)
    outputs = point.forward(inputs, "tanh", alpha=alpha, gain=3)
    side_by_side = moved.forward(np.hstack(list(inputs.values())), "tanh", alpha=alpha, gain=3)
    assert_allclose(side_by_side, np.hstack([outputs["y"], outputs["z"]]), atol=1e-10)
    evaluated = TANGLE.network(gain=3).evaluate(moved.module("tanh", alpha=alpha), padded(point, inputs))
    for sink, expected in padded(point, outputs).items():
        assert_allclose(evaluated[sink], expected, atol=1e-10)


@pytest.mark.parametrize("alpha", [1, -1, {"a": 0.5, "y": -1, ("a", "c"): 3, TANGLE.trivial_path("h"): 2}])
def test_the_differential_of_the_network_is_its_derivative(point, alpha, rng):
    point, network = scramble(point, rng), TANGLE.network(gain=2)
    inputs = {"x": rng.normal(size=(3, 2)), "v": rng.normal(size=(3, 2))}
    start = point.arrows, point.framings
    change = [{key: rng.normal(size=matrix.shape) for key, matrix in group.items()} for group in start]

    def along(time):
        moved = [
            {key: group[key] + time * step[key] for key in group} for group, step in zip(start, change, strict=True)
        ]
        return network.evaluate(Representation(TANGLE, *moved).module("tanh", alpha=alpha), inputs)["y"]

    module = point.module("tanh", alpha=alpha)
    derivative = network.d().evaluate(module, inputs, module.tangent(*change))["y"]
    assert_allclose(derivative, (along(1e-7) - along(-1e-7)) / 2e-7, rtol=1e-5, atol=1e-6)


def test_example_3_4(rng):
    first = {f"a{j}{k}": (f"in{j}", k) for k in (1, 2) for j in (1, 2)}
    quiver = Quiver(first | {f"a{k}": (k, "out") for k in (1, 2)})

    def hat(name):
        tail, head = quiver.arrows[name]
        return nearring.framing(head)[1] @ nearring.generator(name, tail, head) @ nearring.framing(tail)[0]

    algorithm = sum(hat(f"a{k}") @ nearring.activation("σ", k) @ (hat(f"a1{k}") + hat(f"a2{k}")) for k in (1, 2))
    assert quiver.network(bias=False) == algorithm
    # Each hidden vertex gives (3 + 6) / 3, and the output (3 + 3) / 7.
    ones, inputs = Representation(quiver, dict.fromkeys(quiver.arrows, 1)), {"in1": [3], "in2": [6]}
    assert_allclose(algorithm.evaluate(ones, inputs), [6 / 7])
    assert_allclose(algorithm.evaluate(scramble(ones, rng), inputs), [6 / 7])
    # With a flat metric the 1-form is backpropagation: da_1 σ(z_1) + a_1 σ'(z_1) da_11 x_1.
    flat = ones.module(alpha=0)
    assert_allclose(algorithm.d().evaluate(flat, inputs, flat.tangent({"a1": 2, "a11": 5})), [2 * 9 + 5 * 3])


@pytest.mark.parametrize("dtype", [np.float32, np.complex64])
@pytest.mark.parametrize("quiver", [TANGLE, LOOPS])
def test_single_precision_stays_single(quiver, dtype):
    point = Representation.random(quiver, 2, scale=0.5, dtype=dtype, rng=0)
    metric = point.kahler_metric()
    back = metric.inverse @ (metric @ point.coordinates)
    assert point.bundle_metric(-1)["v"].dtype == back.dtype == dtype
    assert_allclose(back, point.coordinates, atol=1e-4)


def test_a_point_owns_its_matrices_and_can_be_pickled():
    matrix = np.ones((1, 2))
    point = Representation(STEP, {"a": matrix})
    matrix[:] = 0
    assert point.adjoint_matrix("y").item() == pytest.approx(1 / 3)
    assert pickle.loads(pickle.dumps(point)).is_same_point(point)
    with pytest.raises(ValueError, match="read-only"):
        point.arrows["a"][0, 0] = 2


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: Representation(STEP, {}), "nothing for the arrow 'a'"),
        (lambda: Representation(STEP, {"a": 1}, {"x": 1}), "nothing for the vertex 'y'"),
        (lambda: Representation(STEP, {"a": [[1, 2]]}, {"x": 1, "y": np.eye(2)}), r"shape \(1, 2\), not \(2, 1\)"),
        (lambda: Representation(STEP, {"a": [1, 2]}), "must be a matrix"),
        (lambda: Representation(STEP, {"a": [[np.nan]]}), r"arrows\['a'\] has nan"),
        (lambda: Representation(STEP, {"a": 1}).change_basis({"x": 0}), "singular"),
        (lambda: Representation(STEP, {"a": 1}, {"x": 1, "y": [[0, 1]]}).coordinates, "outside the chart"),
        (lambda: Representation.random(STEP, 2, [2, 1]).kahler_metric(), "n = 1 and d = 2"),
        (lambda: Representation(STEP, {"a": 1}).forward([1, 2]), "last axis must have 1"),
        (lambda: Representation(STEP, {"a": 1}).forward({"y": [1]}), "sources"),
    ],
)
def test_bad_representations_are_refused(call, message):
    with pytest.raises(ValueError, match=message):
        call()


def test_an_argument_of_another_kind_is_named(point):
    with pytest.raises(TypeError, match="quiver is a dict"):
        Representation({"a": ("x", "y")}, {"a": 1})
    with pytest.raises(TypeError, match="other is a ndarray"):
        point.is_same_point(point.coordinates)
    for method in point.matrix, point.operator:
        with pytest.raises(TypeError, match=r"quiver\.path"):
            method("a")
