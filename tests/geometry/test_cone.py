import numpy as np
import pytest
from numpy.linalg import inv
from numpy.testing import assert_allclose
from scipy.integrate import quad_vec
from scipy.linalg import expm, logm, solve_continuous_lyapunov, sqrtm

from quiverflow import geometry
from quiverflow.geometry import density
from quiverflow.linalg import hermitian_part


@pytest.fixture(params=[0, 1j], ids=["real", "complex"])
def triple(request, rng):
    """A state and two tangents."""
    draws = hermitian_part(rng.normal(size=(3, 3, 3)) + request.param * rng.normal(size=(3, 3, 3)))
    return density.gamma(draws[0] / 2), *density.project(draws[1:]) / 10


def test_log_derivative_and_the_metric_equal_their_integrals(triple):
    """Equations 25, 27 and 29."""
    state, x, y = triple
    integral, _ = quad_vec(lambda s: inv(state + s * np.eye(3)) @ x @ inv(state + s * np.eye(3)), 0, np.inf)
    assert_allclose(geometry.log_derivative(state, x), integral, atol=1e-8)
    assert_allclose(density.metric(state, x, y), np.trace(integral @ y))


def test_exp_derivative_equals_its_integral_and_inverts_log_derivative(triple):
    """Equations 28 and 30."""
    state, x, _ = triple
    logarithm = logm(state)
    integral, _ = quad_vec(lambda s: expm((1 - s) * logarithm) @ x @ expm(s * logarithm), 0, 1)
    assert_allclose(geometry.exp_derivative(state, x), integral, atol=1e-12)
    assert_allclose(geometry.log_derivative(state, integral), x, atol=1e-12)
    assert_allclose(np.trace(integral), density.inner(state, x))


def test_affine_invariant_geometry(triple, rng):
    """Equations 34 and 35, and invariance under every congruence."""
    state, x, y = triple
    value, root, change = geometry.affine_invariant_metric(state, x, y), sqrtm(state), rng.normal(size=(3, 3))
    assert_allclose(value, np.trace(inv(state) @ x @ inv(state) @ y))
    assert_allclose(geometry.affine_invariant_metric(*(change @ matrix @ change.T for matrix in triple)), value)
    assert_allclose(geometry.affine_invariant_exponential(state, x), root @ expm(inv(root) @ x @ inv(root)) @ root)


def test_log_euclidean_geometry(triple):
    """Equations 36 and 37."""
    state, x, y = triple
    lowered = geometry.log_derivative(state, [x, y])
    assert_allclose(geometry.log_euclidean_metric(state, x, y), np.trace(lowered[0] @ lowered[1]))
    assert_allclose(geometry.log_euclidean_exponential(state, x), expm(logm(state) + lowered[0]))


def test_e_geodesics_are_log_euclidean_ones_brought_back_to_trace_one(triple):
    """Equations 40 and 41."""
    state, x, _ = triple
    y = x - density.log_partition(logm(state) + geometry.log_derivative(state, x)) * state
    assert_allclose(geometry.log_euclidean_exponential(state, y), density.exponential(state, x))


def test_mean_kernel_metric_squares_moduli_and_covers_bures_wasserstein(triple):
    """Equation 39, which is printed for real matrices."""
    state, x, y = triple
    values, vectors = np.linalg.eigh(state)
    printed = abs(vectors.conj().T @ x @ vectors) ** 2 / geometry.logarithmic_mean(values[:, None], values)
    assert_allclose(density.metric(state, x, x), printed.sum())
    bures = np.trace(solve_continuous_lyapunov(state, x) @ y) / 2
    assert_allclose(geometry.mean_kernel_metric(state, x, y, lambda a, b: 2 * (a + b)), bures)


def test_logarithmic_mean_at_its_limits():
    found = geometry.logarithmic_mean([np.e, 2, 1 + 2e-12, 0, 0], [1, 2, 1, 3, 0])
    assert_allclose(found, [np.e - 1, 2, 1 + 1e-12, 0, 0], rtol=1e-14)
    with pytest.raises(ValueError, match="at least 0, not -1"):
        geometry.logarithmic_mean(1, -1)
