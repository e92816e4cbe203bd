import numpy as np
import pytest
from numpy.testing import assert_allclose

from quiverflow import geometry
from quiverflow.linalg import hermitian_part, outer

BELL = outer(np.array([1, 0, 0, 1j]) / np.sqrt(2))


def states(rng, *shape):
    shape = (*shape, shape[-1])
    return geometry.density.gamma(hermitian_part(rng.normal(size=shape) + 1j * rng.normal(size=shape)))


def test_born_rule_on_a_trine():
    trine = np.stack([np.ones(3), np.exp(2j * np.pi * np.arange(3) / 3)], -1) / np.sqrt(2)
    assert_allclose(geometry.povm_probabilities(outer(trine), 2 / 3 * outer(trine)), 1 / 6 + np.eye(3) / 2)


@pytest.mark.parametrize("trace", [1, 7])
def test_purity_and_entropy_of_known_states(trace):
    known = trace * np.array([BELL, np.eye(4) / 4, np.diag([0.5, 0.5, 0, 0])])
    assert_allclose(geometry.purity(known), [1, 1 / 4, 1 / 2])
    assert_allclose(geometry.entropy(known), np.log([1, 4, 2]), atol=1e-12)


def test_tensor_product_is_a_broadcast_kronecker_product(rng):
    first, second = states(rng, 4, 2), states(rng, 3)
    product = geometry.tensor_product(first, second)
    assert_allclose(product[1], np.kron(first[1], second))
    assert_allclose(geometry.entropy(product), geometry.entropy(first) + geometry.entropy(second))


def test_partial_trace_recovers_factors_in_any_order(rng):
    a, b, c = states(rng, 5, 2), states(rng, 5, 3), states(rng, 5, 4)
    product = geometry.tensor_product(geometry.tensor_product(a, b), c)
    assert_allclose(geometry.partial_trace(product, (2, 3, 4), keep=1), b)
    assert_allclose(geometry.partial_trace(product, (2, 3, 4), keep=(2, 0)), geometry.tensor_product(c, a))


def test_half_of_a_bell_pair_is_fully_mixed():
    assert_allclose(geometry.partial_trace(BELL, (2, 2), keep=0), np.eye(2) / 2)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: geometry.povm_probabilities(np.eye(2), [np.eye(2) / 2]), "0.5 away from the identity"),
        (lambda: geometry.povm_probabilities(np.eye(2), [np.diag([2, 1]), np.diag([-1, 0])]), "eigenvalue -1"),
        (lambda: geometry.povm_probabilities(np.eye(2), np.eye(2)), "one matrix for each outcome"),
        (lambda: geometry.partial_trace(BELL, (2, 3), keep=0), "6×6"),
        (lambda: geometry.partial_trace(BELL, (2, 2), keep=2), "from 0 to 1"),
        (lambda: geometry.purity(np.diag([1, -1])), "trace 0"),
    ],
)
def test_bad_arguments_are_named(call, message):
    with pytest.raises(ValueError, match=message):
        call()
