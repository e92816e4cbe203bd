import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose

from quiverflow.nearring import (
    Activation,
    ActivationModule,
    activation,
    as_activation,
    derivative,
    framing,
    generator,
    total,
)

e, e_star = framing()
a, b, sigma = generator("a"), generator("b"), activation()
POINT, *DIRECTIONS = np.random.default_rng(0).normal(size=(4, 3, 8))
INPUT = np.array([0.3, -0.7])


def tangent(module, direction):
    return module.tangent({"a": direction[:, :3], "b": direction[:, 3:6]}, direction[:, 6:])


def draw_form(data, algorithms, degree):
    """A form that is not closed, with a derivative node whose directions have any degrees."""
    if degree == 0:
        return data.draw(algorithms)
    first = data.draw(st.integers(0, degree - 1))
    left = e_star @ a.d() @ e @ draw_form(data, algorithms, first)
    rest = draw_form(data, algorithms, degree - 1 - first)
    return (
        derivative(sigma, data.draw(algorithms), left, rest)
        + e_star @ b @ e @ draw_form(data, algorithms, degree - 1).d()
    )


@given(st.data(), st.integers(0, 2))
def test_d_squared_is_zero(algorithms, data, degree):
    form = 0.1 * draw_form(data, algorithms, degree) + 0.7 * draw_form(data, algorithms, degree)
    assert repr(form.d().d()) == "0"


@given(st.data(), st.integers(0, 2))
def test_evaluating_commutes_with_d(algorithms, module_at, data, degree):
    """Theorem 2.2, with the exterior derivative on the other side taken by central differences."""
    form, directions, step = draw_form(data, algorithms, degree), DIRECTIONS[: degree + 1], 1e-5

    def value(form, point, directions):
        module = module_at(point)
        return form.evaluate(module, INPUT, *(tangent(module, direction) for direction in directions))

    expected = 0
    for place, along in enumerate(directions):
        others = directions[:place] + directions[place + 1 :]
        ahead, behind = (value(form, POINT + sign * step * along, others) for sign in (1, -1))
        expected += (-1) ** place * (ahead - behind) / (2 * step)
    assert_allclose(value(form.d(), POINT, directions), expected, rtol=1e-4, atol=1e-5)


def test_forms_alternate_and_do_not_depend_on_the_basis(module_at):
    form = (e_star @ a @ e.d() @ sigma @ e_star @ b @ e).d()
    change = np.random.default_rng(1).normal(size=(3, 3))
    inverse = np.linalg.inv(change)

    def value(point, *directions):
        module = module_at(point)
        return form.evaluate(module, INPUT, *(tangent(module, direction) for direction in directions))

    def moved(x):
        return change @ np.hstack([x[:, :3] @ inverse, x[:, 3:6] @ inverse, x[:, 6:]])

    expected = value(POINT, *DIRECTIONS[:2])
    assert abs(expected).min() > 1e-3
    assert_allclose(value(POINT, DIRECTIONS[1], DIRECTIONS[0]), -expected)
    assert_allclose(value(*map(moved, [POINT, *DIRECTIONS[:2]])), expected, rtol=1e-6)


def test_the_one_form_is_backpropagation(module_at):
    network = e_star @ b @ e @ sigma @ (e_star @ a @ e @ sigma @ e_star @ b @ e + e_star @ a @ b @ e)
    point, x = torch.tensor(POINT, requires_grad=True), torch.tensor(INPUT)
    wa, wb, frame = point[:, :3], point[:, 3:6], point[:, 6:]
    paths = torch.hstack([frame, wa @ frame, wb @ frame])
    star = frame.T @ torch.linalg.inv(paths @ paths.T)
    output = (
        star
        @ wb
        @ frame
        @ torch.tanh(star @ wa @ frame @ torch.tanh(star @ wb @ frame @ x) + star @ wa @ wb @ frame @ x)
    )
    output.square().sum().backward()
    module, form = module_at(POINT), network.d()
    slopes = [form.evaluate(module, INPUT, tangent(module, unit)) for unit in np.eye(24).reshape(24, 3, 8)]
    assert_allclose(2 * np.array(slopes) @ network.evaluate(module, INPUT), point.grad.ravel(), atol=1e-9)


def test_example_3_4():
    def hat(name):
        return e_star @ generator(name) @ e

    z = {k: hat(f"a{k}1") + hat(f"a{k}2") for k in (1, 2)}
    network = total(hat(f"a{k}") @ activation(k) @ z[k] for k in z)
    backward = [
        hat(f"a{k}").d() @ activation(k) @ z[k] + hat(f"a{k}") @ derivative(activation(k), z[k], z[k].d()) for k in z
    ]
    assert network.d() == total(backward)


def test_the_graded_leibniz_rule_and_graded_symmetry():
    assert (a.d() @ b).d() == -a.d() @ b.d()
    x, y, point = (e_star @ a @ e).d(), (e_star @ b @ e).d(), e_star @ e
    assert derivative(sigma, point, x, y) == -derivative(sigma, point, y, x) != 0
    assert derivative(sigma, point, x, point) == derivative(sigma, point, point, x)
    assert derivative(sigma, point, x + y, x + y) == 0


@pytest.mark.parametrize("name", ["identity", "relu", "sigmoid", "tanh"])
@pytest.mark.parametrize("order", range(4))
def test_each_derivative_is_the_slope_of_the_last(name, order, rng):
    function, step = as_activation(name), 1e-6
    point, along, *others = rng.normal(size=(order + 2, 5, 2)) @ [1, 1j]
    ahead, behind = (function.derivative(point + sign * step * along, *others) for sign in (1, -1))
    assert_allclose(function.derivative(point, along, *others), (ahead - behind) / (2 * step), atol=1e-7)


def test_users_supply_their_own_derivatives():
    tree = sigma @ e_star @ a @ e
    module = ActivationModule({"a": [[2]]}, [[1]], Activation.elementwise(np.sin, np.cos))
    assert tree.d().evaluate(module, [3], module.tangent({"a": [[1]]})) == pytest.approx(3 * np.cos(6))
    with pytest.raises(ValueError, match="derivative 2 of an activation that has 1"):
        derivative(sigma, tree, tree, tree).evaluate(module, [3])
    with pytest.raises(ValueError, match="has none"):
        tree.d().evaluate(ActivationModule({"a": [[2]]}, [[1]], np.sin), [3], module.tangent())
