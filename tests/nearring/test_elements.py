import copy
import functools
import operator
import pickle

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose

from quiverflow.nearring import (
    ActivationModule,
    Space,
    activation,
    derivative,
    framing,
    framing_unit,
    generator,
    state_unit,
)

e, e_star = framing()
a, b, sigma, one_f, one_a = generator("a"), generator("b"), activation(), framing_unit(), state_unit()
POINT, INPUTS = np.random.default_rng(0).normal(size=(3, 8)), np.random.default_rng(1).normal(size=(4, 2))


def test_the_relations_1_1():
    assert (one_f * one_f, one_f * e_star, e * one_f, one_a * e, e_star * one_a) == (one_f, e_star, e, e, e_star)
    for zero in e * e, e_star * e_star, one_f * e, one_f * a, e * one_a, e_star * one_f, one_a * e_star, a * one_f:
        assert zero == 0
    assert e_star * e != one_f
    everything = a + e + e_star + sigma
    assert (one_a + one_f) * everything == everything == everything * (one_a + one_f)


@given(st.data())
def test_the_laws_of_a_near_ring(algorithms, data):
    x, y, z = (data.draw(algorithms) for _ in range(3))
    assert (x + y) @ z == x @ z + y @ z
    assert (x @ y) @ z == x @ (y @ z)
    assert hash(x + y) == hash(y + x)
    assert x + y - x == y
    assert x**2 == x @ x


def test_only_linear_elements_distribute_on_the_left(module_at):
    x, y, module = e_star @ a @ e, e_star @ b @ e, module_at(POINT)
    assert x @ (y + sigma) == x @ y + x @ sigma
    assert sigma @ (x + y) != sigma @ x + sigma @ y
    assert sigma @ (2 * x) != 2 * sigma @ x
    assert abs((sigma @ (x + y) - sigma @ x - sigma @ y).evaluate(module, INPUTS)).max() > 1e-3


@given(st.data())
def test_evaluating_respects_the_operations(algorithms, module_at, data):
    x, y, module = data.draw(algorithms), data.draw(algorithms), module_at(POINT)
    inner = y.evaluate(module, INPUTS)
    assert_allclose((x @ y).evaluate(module, INPUTS), x.evaluate(module, inner), atol=1e-12)
    assert_allclose(
        (x + np.float64(3) * y).evaluate(module, INPUTS), x.evaluate(module, INPUTS) + 3 * inner, atol=1e-12
    )
    assert_allclose(y.expand().evaluate(module, INPUTS), inner, atol=1e-12)


@given(st.data())
def test_results_do_not_depend_on_the_basis(algorithms, module_at, data):
    element, module = data.draw(algorithms), module_at(POINT)
    change = np.random.default_rng(2).normal(size=(3, 3, 2)) @ [1, 1j]
    moved = module.change_basis(change)
    rebuilt = module_at(np.hstack([*moved.generators.values(), moved.framing]))
    for other in moved, rebuilt:
        assert_allclose(element.evaluate(other, INPUTS), element.evaluate(module, INPUTS), atol=1e-9)


@pytest.mark.parametrize(("states", "framed"), [(1, 1), (2, 5), (6, 3)])
def test_one_element_runs_in_any_dimension(states, framed, rng):
    w, frame, x = rng.normal(size=(states, states)), rng.normal(size=(states, framed)), rng.normal(size=framed)
    found = (sigma @ e_star @ a @ e).evaluate(ActivationModule({"a": w}, frame, np.sin), x)
    assert_allclose(found, np.sin(frame.T @ w @ frame @ x))


def test_several_spaces_come_and_go_as_mappings(module_at):
    module, state = module_at(POINT), np.ones(3)
    found = (a + e_star + e).evaluate(module, {Space("V"): state, Space("F"): INPUTS[0]})
    assert_allclose(found[Space("V")], POINT[:, :3] @ state + POINT[:, 6:] @ INPUTS[0])
    assert_allclose(found[Space("F")], module.adjoint @ state)
    assert_allclose((activation("τ") @ 0).evaluate(module, INPUTS), np.full((4, 2), 0.5))


def test_shared_subtrees_are_evaluated_once_at_depth_1000():
    calls = []
    module = ActivationModule({"a": [[0.25]], "b": [[0.75]]}, [[1]], lambda x: calls.append(x) or x + 1)
    tree = one_f
    for _ in range(1000):
        tree = sigma @ e_star @ (a @ e @ tree + b @ e @ tree)
    assert tree.evaluate(module, [0.0]) == 1000
    assert len(calls) == 1000
    assert len(repr(tree)) < 100_000
    assert pickle.loads(pickle.dumps(tree)) == tree == copy.deepcopy(tree)


def test_depth_1000_from_either_side_and_without_activations():
    layer, module = sigma @ e_star @ a @ e, ActivationModule({"a": [[1]], "b": [[1e-3]]}, [[1]], "identity")
    deep = functools.reduce(operator.matmul, [layer] * 1000)
    assert deep == layer**1000
    assert deep.d().evaluate(module, [1], module.tangent({"a": [[1]]})) == 1000
    assert ((a - b) ** 1000).evaluate(module, [1]) == pytest.approx(0.999**1000)


def test_multiplying_out_has_a_limit(monkeypatch):
    monkeypatch.setattr("quiverflow.nearring.rewriting.MAX_TERMS", 100)
    with pytest.raises(ValueError, match="over 100 terms"):
        ((a + b) ** 50).expand()


@pytest.mark.parametrize(
    ("build", "message"),
    [
        (lambda: e @ e, "`e` reads F, but `e` lands in V"),
        (lambda: sigma @ a, "`σ` reads F, but `a` lands in V"),
        (lambda: sigma * a, "`σ` reads F"),
        (lambda: generator("p", "x", "y") @ generator("q", "x", "y"), r"`p` reads V\[x\], but `q` lands in V\[y\]"),
        (lambda: sigma @ e_star.d(), "cannot follow the form"),
        (lambda: a + a.d(), "degrees 0 and 1"),
        (lambda: a + 1, "framing_unit"),
        (lambda: derivative(a, sigma, sigma), "`a` is not an activation"),
        (lambda: derivative(sigma, a, sigma), "Ill-typed composition"),
    ],
)
def test_ill_typed_elements_are_refused_by_name(build, message):
    with pytest.raises(TypeError, match=message):
        build()


def test_bad_modules_and_inputs_are_refused(module_at):
    module = module_at(POINT)
    with pytest.raises(ValueError, match=r"no generator 'c'\. It has 'a', 'b'"):
        generator("c").evaluate(module, np.ones(3))
    with pytest.raises(ValueError, match=r"input in F has shape \(3,\)"):
        e.evaluate(module, np.ones(3))
    with pytest.raises(ValueError, match="takes 1 tangents, not 0"):
        e.d().evaluate(module, np.ones(2))
    with pytest.raises(ValueError, match="positive definite"):
        ActivationModule({}, [[1]], metric=[[-1]])
    with pytest.raises(AttributeError, match="immutable"):
        a.roots = ()


def test_text_and_latex():
    tree = e_star @ generator("a1") @ e @ sigma @ (e_star @ a @ e - 2e-7 * one_f)
    assert str(tree) == "e* a1 e σ(e* a e - 2e-07 1_F)"
    assert tree.latex() == r"e^{*}\,{a_{1}}\,e\,\sigma(e^{*}\,a\,e - 2\cdot 10^{-7}\,1_{F})"
    assert str((sigma @ e_star).d()) == "Dσ|(e*)(de*)"
    assert str(framing("x")[1] @ (generator("p", "y", "x") + 1j * generator("q", "y", "x"))) == "e*[x] (p + (0+1i) q)"
    assert generator(r"\input{50%_$}").latex() == r"\mathrm{\backslash input\{50\%\_\$\}}"


@pytest.mark.parametrize(("name", "twin"), [(1, np.int64(1)), ("a", np.str_("a")), ((0, 1), tuple(np.arange(2)))])
def test_numpy_scalars_name_the_same_symbols(name, twin):
    def symbols(label):
        units = framing_unit(label), state_unit(label)
        return [generator(label, label, label), *framing(label), activation(label, label), *units]

    assert symbols(name) == symbols(twin)


def test_plain_matrices_are_no_module_or_tangent():
    module = ActivationModule({"a": np.eye(2)}, np.eye(2))
    with pytest.raises(TypeError, match="module is a dict"):
        generator("a").evaluate({"a": np.eye(2)}, [1, 0])
    with pytest.raises(TypeError, match=r"module\.tangent"):
        generator("a").d().evaluate(module, [1, 0], {"a": np.eye(2)})
