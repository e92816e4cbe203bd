"""The laws that the simplex and the density matrices share, and the closed forms that the paper prints for each."""

import subprocess
import sys
from types import SimpleNamespace

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.linalg import expm, expm_frechet, logm

from quiverflow.geometry import density, simplex
from quiverflow.linalg import hermitian_part


@pytest.fixture(params=["simplex", "real", "complex"])
def case(request, rng):
    """A space, two states, two tangents and a direction that is no tangent, each in a batch of (2, 3)."""
    if request.param == "simplex":
        space, draws = simplex, rng.normal(size=(5, 2, 3, 4))
    else:
        real, imaginary = rng.normal(size=(2, 5, 2, 3, 4, 4)) / 2
        space, draws = density, hermitian_part(real + 1j * imaginary if request.param == "complex" else real)
    state, other = space.gamma(draws[:2])
    tangent, change = space.project(draws[2:4]) / 20
    return SimpleNamespace(space=space, state=state, other=other, tangent=tangent, change=change, direction=draws[4])


def derivative(function, point, change, step=1e-6):
    return (function(point + step * change) - function(point - step * change)) / (2 * step)


def close(found, expected):
    assert_allclose(found, expected, rtol=1e-6, atol=1e-8)


def test_projection_is_orthogonal(case):
    space = case.space
    close(space.inner(space.project(case.direction), space.barycenter(4)), 0)
    close(space.inner(space.project(case.direction), case.tangent), space.inner(case.direction, case.tangent))


def test_replicator_absorbs_the_projection(case):
    """Proposition 1 (13, 14) and Lemma 2."""
    space, velocity = case.space, case.space.replicator(case.state, case.direction)
    close(space.replicator(case.state, space.barycenter(4)), 0)
    close(space.project(velocity), velocity)
    close(space.replicator(case.state, space.project(case.direction)), velocity)


def test_replicator_gives_the_riemannian_gradient(case):
    """Propositions 1 (15) and 2, for f = ⟨state, state⟩ + ⟨state, direction⟩."""
    space = case.space
    gradient = space.replicator(case.state, 2 * case.state + case.direction)
    slope = derivative(lambda state: space.inner(state, state + case.direction), case.state, case.tangent)
    close(space.metric(case.state, gradient, case.tangent), slope)


def test_gamma_ignores_the_trace_and_has_an_inverse(case):
    """Lemma 3 and Proposition 3."""
    space = case.space
    close(space.gamma(case.direction + 1000 * space.barycenter(4)), space.gamma(case.direction))
    close(space.gamma_inverse(space.gamma(case.direction)), space.project(case.direction))
    close(space.gamma(space.gamma_inverse(case.state)), case.state)


def test_gamma_is_the_gradient_of_the_log_partition(case):
    """Equation A60."""
    slope = derivative(case.space.log_partition, case.direction, case.other)
    close(slope, case.space.inner(case.space.gamma(case.direction), case.other))


@pytest.mark.parametrize(
    ("name", "derivative_name", "arguments", "moved"),
    [
        ("gamma", "gamma_derivative", ["direction"], 0),
        ("gamma_inverse", "gamma_inverse_derivative", ["state"], 0),
        ("lift", "lift_derivative", ["state", "direction"], 1),
        ("lift", "lift_state_derivative", ["state", "direction"], 0),
        ("exponential", "exponential_derivative", ["state", "tangent"], 1),
        ("exponential_inverse", "exponential_inverse_derivative", ["state", "other"], 1),
    ],
)
def test_derivatives_match_finite_differences(case, name, derivative_name, arguments, moved):
    """Lemmas 1, 4 and 6."""
    values = [getattr(case, argument) for argument in arguments]

    def function(value):
        return getattr(case.space, name)(*values[:moved], value, *values[moved + 1 :])

    close(getattr(case.space, derivative_name)(*values, case.change), derivative(function, values[moved], case.change))


def test_derivative_of_lift_is_the_replicator_at_its_value(case):
    """Equations 46 and 78."""
    space, end = case.space, case.space.lift(case.state, case.direction)
    close(space.lift_derivative(case.state, case.direction, case.change), space.replicator(end, case.change))


def test_derivative_of_gamma_is_self_adjoint(case):
    inner, slope = case.space.inner, case.space.gamma_derivative
    close(
        inner(slope(case.direction, case.tangent), case.other), inner(case.tangent, slope(case.direction, case.other))
    )


def test_geodesic_starts_as_asked_and_is_straight_in_logarithms(case):
    """Proposition 4."""
    space = case.space
    start, middle, end = space.gamma_inverse(space.geodesic(case.state, case.tangent, [0, 0.5, 1]))
    close(space.gamma(start), case.state)
    close(space.gamma(end), space.exponential(case.state, case.tangent))
    close(middle, (start + end) / 2)
    close(derivative(lambda time: space.geodesic(case.state, case.tangent, time), 0, 1), case.tangent)


def test_inverses_undo_their_maps(case):
    """Corollary 2."""
    space = case.space
    close(space.exponential(case.state, space.exponential_inverse(case.state, case.other)), case.other)
    close(space.lift_inverse(case.state, space.lift(case.state, case.direction)), space.project(case.direction))


def test_lift_is_the_exponential_of_the_replicator(case):
    """Equation 44 and Lemma 5."""
    space = case.space
    velocity = space.replicator(case.state, case.direction)
    close(space.exponential(case.state, velocity), space.lift(case.state, case.direction))


@pytest.mark.parametrize("weights", [None, [3, 0, 1], [[1, 2, 3], [5, 1, 1]]])
def test_geodesics_from_the_geometric_mean_cancel(case, weights):
    """Equation 102."""
    mean = case.space.geometric_mean(case.state, weights)
    tangents = case.space.exponential_inverse(mean[:, None], case.state)
    close(np.einsum("bn,bn...->b...", np.broadcast_to(weights or 1, (2, 3)), tangents), 0)


def test_single_precision_stays_single_and_never_overflows(case):
    single = np.complex64 if np.iscomplexobj(case.state) else np.float32
    state, tangent = case.state.astype(single), case.tangent.astype(single)
    for name in ["replicator", "lift", "exponential", "likelihood", "gamma_derivative", "gamma_inverse_derivative"]:
        assert getattr(case.space, name)(state, tangent).dtype == single
    assert case.space.geodesic(state, tangent, [0.5]).dtype == single
    assert case.space.geometric_mean(state, [1, 2, 3]).dtype == single
    pure = case.space.gamma(1e20 * tangent)
    assert_allclose(case.space.inner(pure, pure), 1, atol=1e-5)
    assert np.isfinite(case.space.replicator(pure, tangent)).all()


def test_simplex_has_the_printed_closed_forms():
    """Equations 8, 12, 16, 43 and 47."""
    p, v, u = np.array([0.2, 0.3, 0.5]), np.array([0.1, -0.3, 0.2]), np.array([1.0, 0, -1])
    close(simplex.metric(p, u, v), 0.1 / 0.2 - 0.2 / 0.5)
    close(simplex.replicator(p, v), (np.diag(p) - np.outer(p, p)) @ v)
    close(simplex.exponential(p, v), p * np.exp(v / p) / (p @ np.exp(v / p)))
    close(simplex.likelihood(p, v), p * np.exp(-v) / (p @ np.exp(-v)))
    close(simplex.lift_state_derivative(p, v, u), simplex.replicator(simplex.lift(p, v), u / p))


def test_matrices_agree_with_scipy(rng):
    log_state = hermitian_part(rng.normal(size=(5, 5)) + 1j * rng.normal(size=(5, 5)))
    power = expm(log_state)
    close(density.gamma(log_state), power / np.trace(power))
    close(density.log_partition(log_state), np.log(np.trace(power)))
    close(density.gamma_inverse(power / np.trace(power)), density.project(logm(power)))


@pytest.mark.parametrize("values", [[0, 0, 0], [0, 1e-9, 1], [0, -60, -61], [0, -900, -900]])
def test_derivative_of_gamma_is_exact_at_ties_and_near_rank_one(values, rng):
    basis = np.linalg.qr(rng.normal(size=(3, 3)) + 1j * rng.normal(size=(3, 3))).Q
    log_state, change = basis * values @ basis.conj().T, hermitian_part(rng.normal(size=(3, 3)))
    power, slope = expm_frechet(log_state, change)
    close(density.gamma_derivative(log_state, change), (slope - power * slope.trace() / power.trace()) / power.trace())


def test_likelihood_of_commuting_matrices_is_that_of_their_eigenvalues(rng):
    """Lemma 7, which needs the conjugate transpose for a complex basis."""
    basis = np.linalg.qr(rng.normal(size=(3, 3)) + 1j * rng.normal(size=(3, 3))).Q
    shares, costs = np.array([0.2, 0.3, 0.5]), rng.normal(size=3)
    found = density.likelihood(basis * shares @ basis.conj().T, basis * costs @ basis.conj().T)
    close(found, basis * simplex.likelihood(shares, costs) @ basis.conj().T)
    assert not np.allclose(found, basis * simplex.likelihood(shares, costs) @ basis.T)


@pytest.mark.parametrize("values", [[0.1, 0.2, 0.3, 0.4], [0.1, 0.1, 0.4, 0.4], [0.25] * 4])
def test_tangents_split_into_commuting_and_unitary_parts(values, rng):
    """Equations 31 to 33."""
    basis = np.linalg.qr(rng.normal(size=(4, 4)) + 1j * rng.normal(size=(4, 4))).Q
    state, draw = basis * values @ basis.conj().T, rng.normal(size=(4, 4)) + 1j * rng.normal(size=(4, 4))
    generator = draw - draw.conj().T
    blocks = np.equal.outer(values, values) * hermitian_part(draw)
    commuting, unitary = density.project(basis @ blocks @ basis.conj().T), generator @ state - state @ generator
    found = density.split(state, commuting + unitary)
    close(found, [commuting, unitary])
    close(density.metric(state, *found), 0)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: density.gamma([[0, 1], [0, 0]]), "log_state is not Hermitian"),
        (lambda: density.gamma([1, 2, 3]), "square matrices"),
        (lambda: density.gamma([[np.nan, 0], [0, 0]]), r"nan at \(0, 0\)"),
        (lambda: density.gamma_inverse([np.eye(2) / 2, np.diag([1, 0])]), r"singular at \(1,\).*barycenter"),
        (lambda: density.gamma_inverse(np.diag([1.5, -0.5])), "eigenvalue -0.5"),
        (lambda: density.replicator(np.eye(2), np.eye(2)), "trace 2, not 1"),
        (lambda: density.replicator(np.eye(2) / 2, np.eye(3)), "2×2 matrices"),
        (lambda: simplex.gamma_inverse([1, 0]), "has a zero.*barycenter"),
        (lambda: simplex.replicator([1, 1], [0, 1]), "sum to 2"),
        (lambda: simplex.gamma(1), "must hold vectors"),
        (lambda: simplex.geometric_mean([0.5, 0.5]), "a single state"),
        (lambda: simplex.geometric_mean([[0.5, 0.5]], [0]), "positive weight"),
    ],
)
def test_bad_arguments_are_named(call, message):
    with pytest.raises(ValueError, match=message):
        call()


def test_geometry_loads_no_compiler():
    script = "import sys, quiverflow.geometry; sys.exit('numba' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", script]).returncode == 0


@pytest.mark.parametrize("space", [simplex, density])
@pytest.mark.parametrize("size", [1, 3])
@pytest.mark.parametrize("name", ["inner", "lift", "lift_inverse", "likelihood", "exponential", "replicator", "metric"])
def test_the_axes_of_a_state_never_broadcast(space, size, name):
    state = space.barycenter(2)
    with pytest.raises(ValueError, match="has shape"):
        getattr(space, name)(state, space.barycenter(size), *[state] * (name == "metric"))
