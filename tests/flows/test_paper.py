"""What Schwarz et al. (2023) prove about the flows, and where their text needs a correction.

The results that need no flow are tested in tests/geometry and tests/encodings.
"""

from types import SimpleNamespace

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.integrate import simpson, solve_ivp
from scipy.linalg import expm
from scipy.stats import unitary_group

import quiverflow as qf
from quiverflow import encodings
from quiverflow.flows import ConvergenceWarning, forms
from quiverflow.geometry import density, purity, simplex
from quiverflow.linalg import hermitian_part, normalize, outer

SHAPE = (3, 4)
GRID = qf.grid_graph(SHAPE)
PERIODIC = qf.grid_graph(SHAPE, periodic=True)


def hermitian(rng, *shape, unit=1j):
    shape = (*shape, shape[-1])
    return hermitian_part(rng.normal(size=shape) + unit * rng.normal(size=shape))


@pytest.fixture(params=["simplex", "qubit", "real", "complex"])
def case(request, rng):
    """A space, with costs and mixed states on the grid."""
    size, unit = 2 if request.param == "qubit" else 4, 0 if request.param == "real" else 1j
    if request.param == "simplex":
        space, (costs, draws) = simplex, rng.normal(size=(2, *SHAPE, size))
    else:
        space, (costs, draws) = density, hermitian(rng, 2, *SHAPE, size, unit=unit) / 2
    start = space.barycenter(size) + 0 * costs
    return SimpleNamespace(space=space, costs=costs, states=space.gamma(draws), start=start)


def integrate(field, start, times):
    """SciPy's solution in the paper's own coordinates, where the engine works with logarithms."""

    def flat(_, values):
        return field(values.reshape(start.shape)).ravel()

    solution = solve_ivp(flat, (0, times[-1]), start.ravel(), "DOP853", times, rtol=1e-8, atol=1e-10, max_step=0.5)
    return solution.y.T.reshape(len(times), *start.shape)


def tangent_mean(space, bases, targets, weights):
    """Σₖ ωᵢₖ Exp⁻¹(targetₖ) at each base, as eq. 56, 100 and 102 print it."""
    flat = (-1, *bases.shape[2:])
    tangents = space.exponential_inverse(bases.reshape(flat)[:, None], targets.reshape(flat))
    return np.einsum("ik,ik...->i...", weights, tangents).reshape(bases.shape)


def printed_similarity(space, states, costs, graph):
    likelihoods = space.likelihood(states, costs)
    return space.exponential(states, tangent_mean(space, states, likelihoods, graph.to_scipy().toarray()))


def test_similarity_has_its_short_form_only_if_rows_sum_to_one(case):
    """Lemma 8."""
    arguments = case.states, case.costs, GRID
    assert_allclose(case.space.similarity(*arguments), printed_similarity(case.space, *arguments), atol=1e-10)
    arguments = case.states, case.costs, qf.Graph.from_scipy(GRID.to_scipy() / 2, normalize=False, shape=SHAPE)
    assert abs(case.space.similarity(*arguments) - printed_similarity(case.space, *arguments)).max() > 0.05


def test_similarity_is_the_geometric_mean_of_the_likelihoods(case):
    """Proposition 6."""
    space, weights = case.space, GRID.to_scipy().toarray()
    means, likelihoods = space.similarity(case.states, case.costs, GRID), space.likelihood(case.states, case.costs)
    assert_allclose(tangent_mean(space, means, likelihoods, weights), 0, atol=1e-12)
    assert_allclose(space.geometric_mean(likelihoods.reshape(-1, *means.shape[2:]), weights[6]), means[1, 2])


def test_engine_solves_the_original_form_and_its_reparameterisation(case):
    """Equations 55 and 104, the pairs 59-60 and 108-109, and Proposition 7. ρ and μ are different trajectories."""
    space, times = case.space, [1, 3]
    rho = integrate(lambda at: space.replicator(at, printed_similarity(space, at, case.costs, GRID)), case.start, times)
    mu = integrate(lambda at: forms.velocity(at, GRID), space.similarity(case.start, case.costs, GRID), times)
    options = {"time": 3, "step": 0.1, "save_at": times}
    assert_allclose(qf.flow(case.costs, GRID, variable="rho", **options).states, rho, atol=1e-6)
    assert_allclose(qf.flow(case.costs, GRID, **options).states, mu, atol=1e-6)
    assert_allclose(space.similarity(rho[-1], case.costs, GRID), mu[-1], atol=1e-6)
    assert abs(rho - mu).max() > 0.02


def test_single_vertex_flow_solves_its_equation(case):
    """Equations 45 and 90, and Theorem 1 (48 to 50), which holds for matrices too."""
    space, times = case.space, np.linspace(0, 3, 31)
    options = {"space": "simplex" if space is simplex else "matrices", "time": 3, "save_at": times}
    p = forms.single_vertex_flow(case.costs, **options).states
    q = forms.single_vertex_flow(case.costs, variable="mu", **options).states
    expected = integrate(lambda at: space.replicator(at, space.likelihood(at, case.costs)), case.start, times)
    assert_allclose(p, expected, atol=1e-6)
    assert_allclose(q, space.likelihood(p, case.costs), atol=1e-10)
    assert_allclose(p[-1], space.lift(case.start, simpson(q, x=times, axis=0)), atol=1e-6)


def test_single_vertex_flow_ends_at_the_lowest_costs():
    """Corollary 1. A tie is shared, so it is never pure and the run ends at its cap."""
    assert forms.single_vertex_flow([0.3, 0.1, 0.2]).labels == 1
    with pytest.warns(ConvergenceWarning):
        tied = forms.single_vertex_flow([0.1, 0.5, 0.1], max_time=100)
    assert_allclose(tied.state, [0.5, 0, 0.5], atol=1e-12)


def test_single_vertex_flow_ends_at_the_smallest_eigenvalue(rng):
    """Proposition 5, with the conjugate that complex matrices need."""
    costs = hermitian(rng, 4)
    result = forms.single_vertex_flow(costs, space="matrices", time=60)
    assert_allclose(result.state, outer(np.linalg.eigh(costs).eigenvectors[:, 0]), atol=1e-9)
    with pytest.raises(ValueError, match='Pass space="matrices"'):
        forms.single_vertex_flow(costs.real)


def test_euler_is_algorithm_one_and_steps_along_e_geodesics(case):
    """Equations 133 to 140."""
    space = case.space
    log_state = -GRID.average(case.costs)
    state = space.gamma(log_state)
    for _ in range(5):
        log_state = log_state + 0.1 * space.project(GRID.average(space.gamma(log_state)))
        state = space.exponential(state, 0.1 * forms.velocity(state, GRID))
    assert_allclose(qf.flow(case.costs, GRID, time=0.5, method="euler", step=0.1).state, state, atol=1e-10)
    assert_allclose(space.gamma(log_state), state, atol=1e-10)


@pytest.mark.parametrize(("graph", "symmetric"), [(GRID.metropolis(), True), (PERIODIC, True), (GRID, False)])
def test_potential_needs_symmetric_weights_which_uniform_ones_are_not(case, graph, symmetric):
    """Equations 112 to 118: Propositions 8 and 9."""
    space, states, tangent = case.space, case.states, case.space.project(case.costs)
    other, potential, squares = space.gamma(tangent), forms.potential(states, graph), space.inner(states, states).sum()
    slope = (forms.potential(states + tangent, graph) - forms.potential(states - tangent, graph)) / 2
    identities = [
        (space.inner(states, graph.average(other)).sum(), space.inner(graph.average(states), other).sum()),
        (space.metric(states, forms.velocity(states, graph), tangent).sum(), -slope),
        (forms.disagreement(states, graph) - squares / 2, potential),
    ]
    assert [bool(np.isclose(*pair, rtol=1e-9)) for pair in identities] == [symmetric] * 3
    assert_allclose((space.inner(states, forms.laplacian(states, graph)).sum() - squares) / 2, potential)
    differences = np.subtract(*states.reshape(graph.size, -1)[graph.edges.T])
    assert_allclose(forms.disagreement(states, graph), graph.weights @ (abs(differences) ** 2).sum(-1) / 4)


def test_potential_never_rises(case):
    graph = GRID.metropolis()
    states = qf.flow(case.costs, graph, time=40, save_at=np.arange(41)).states
    changes = np.diff([forms.potential(state, graph) for state in states])
    assert changes.max() < 1e-12
    assert changes.sum() < -1


def test_commuting_costs_follow_the_classical_flow(rng):
    """Proposition 10 (128) and Corollary 3."""
    projectors = encodings.Projectors.from_basis(unitary_group.rvs(4, random_state=rng))
    values = rng.normal(size=(*SHAPE, 4))
    classical, quantum = (qf.flow(costs, GRID, time=5).state for costs in (values, projectors.costs(values)))
    assert_allclose(quantum, projectors.states(classical), atol=1e-10)
    assert_allclose(forms.velocity(quantum, GRID), projectors.costs(forms.velocity(classical, GRID)), atol=1e-10)
    assert_allclose(forms.commuting_flow(values, GRID, projectors, time=5).state, quantum, atol=1e-10)


def test_unequal_ranks_stay_commuting_but_leave_the_classical_flow(rng):
    """Proposition 10 (i) holds for any ranks, and eq. 128 does not."""
    projectors = encodings.Projectors.from_basis(unitary_group.rvs(4, random_state=rng), [0, 1, 1, 2])
    values = rng.normal(size=(*SHAPE, 3))
    full = qf.flow(projectors.costs(values), GRID, time=5, save_at=[0, 5]).states
    for costs in values, projectors.costs(values):
        restricted = forms.commuting_flow(costs, GRID, projectors, time=5, save_at=[0, 5])
        assert_allclose(restricted.states, full, atol=1e-10)
        assert_allclose(restricted.state, full[-1], atol=1e-10)
        assert_allclose(restricted.probabilities, projectors.probabilities(full[-1]), atol=1e-10)
    classical = qf.flow(initial=projectors.probabilities(full[0]), graph=GRID, time=5)
    assert abs(classical.state - restricted.probabilities).max() > 0.1
    with pytest.raises(ValueError, match=r"rank 2.*Pass time"):
        forms.commuting_flow(values, GRID, projectors)


def test_gamma_of_a_matrix_that_is_not_hermitian_is_no_state():
    """Lemma 3 claims every complex matrix."""
    nilpotent = np.array([[0.0, 1], [0, 0]])
    assert not np.allclose(expm(nilpotent), expm(nilpotent).T)
    with pytest.raises(ValueError, match="not Hermitian"):
        qf.flow(np.broadcast_to(nilpotent, (*SHAPE, 2, 2)), GRID)


def test_a_patch_enters_with_a_minus_sign(rng):
    patch = normalize(rng.normal(size=4))
    costs = encodings.rank_one_costs(np.broadcast_to(patch, (*SHAPE, 4)))
    assert_allclose(abs(qf.flow(costs, GRID).vectors @ patch), 1)
    assert_allclose(qf.flow(-costs, GRID, time=40).state @ patch, 0, atol=1e-5)


def anticommuting_generators():
    """Five of them, on two qubits."""
    x, y, z = 2 * encodings.bloch_states(np.eye(3)) - np.eye(2)
    return np.array([np.kron(x, x), np.kron(x, y), np.kron(x, z), np.kron(y, np.eye(2)), np.kron(z, np.eye(2))])


@pytest.mark.parametrize("generators", [2 * encodings.bloch_states(np.eye(3)) - np.eye(2), anticommuting_generators()])
def test_bloch_vectors_of_any_dimension_follow_a_closed_form(generators, rng):
    """With A = a·σ, the vector is d = tanh|a| a/|a|, and a step adds ε Ω d over the size of the matrices."""
    costs, size = rng.normal(size=(*SHAPE, len(generators))), generators.shape[-1]
    point = -GRID.average(costs)
    for _ in range(11):
        vectors = np.tanh(np.linalg.norm(point, axis=-1, keepdims=True)) * normalize(point)
        point = point + 0.1 / 2 * GRID.average(vectors)
    options = {"time": 1, "method": "euler", "step": 0.1}
    assert_allclose(qf.flow(costs, GRID, space="ball", **options).state, vectors, atol=1e-10)
    states = qf.flow(np.tensordot(costs, generators, 1), GRID, trace=size / 2, **options).state
    assert_allclose(states, (np.eye(size) + np.tensordot(vectors, generators, 1)) / 2, atol=1e-10)


def test_a_trace_only_rescales_time(case):
    scaled = qf.flow(case.costs, GRID, time=1, method="euler", step=0.1, trace=3)
    plain = qf.flow(case.costs, GRID, time=3, method="euler", step=0.3)
    assert_allclose(scaled.state, 3 * plain.state, atol=1e-10)
    assert_allclose(scaled.purity, plain.purity)


def test_the_printed_stopping_test_holds_only_for_trace_one(rng):
    result = qf.flow(hermitian(rng, *SHAPE, 4), GRID, trace=3, stop="paper")
    assert purity(result.state).min() >= 0.999
    assert abs(3 - density.inner(result.state, result.state)).min() > 5


def test_the_rule_of_the_paper_waits_for_the_last_vertex(rng):
    costs, graph = rng.normal(size=(32, 32, 3)), qf.grid_graph((32, 32))
    most, every = (qf.flow(costs, graph, space="ball", stop=stop) for stop in ("most", "paper"))
    assert most.time < every.time
    assert most.purity.min() < 0.999 <= min(every.purity.min(), np.quantile(most.purity, 0.011))


def test_pure_states_are_mixed_so_that_they_can_move(rng):
    pure = encodings.bloch_states(normalize(rng.normal(size=(*SHAPE, 3))))
    assert_allclose(forms.velocity(outer(np.eye(2)[rng.integers(2, size=SHAPE)]), GRID), 0)
    result = qf.flow(initial=pure, graph=GRID)
    assert result.converged
    assert abs(result.state - pure).max() > 0.3


def test_directions_drift_on_after_they_are_pure(rng):
    pure = qf.flow(rng.normal(size=(*SHAPE, 3)), GRID, space="ball", stop="paper")
    later = qf.flow(initial=pure, time=pure.time)
    assert np.vecdot(pure.vectors, later.vectors).min() < np.cos(np.radians(2))


def test_single_precision_agrees_with_double_and_never_overflows(rng):
    costs = hermitian(rng, *SHAPE, 4, unit=0)
    single, double = (qf.flow(costs.astype(dtype), GRID, time=30).vectors for dtype in (np.float32, np.float64))
    assert np.degrees(np.linalg.norm(outer(single) - outer(double), axis=(-2, -1))).max() < 0.01
    late = qf.flow(costs.astype(np.float32), GRID, time=300, method="euler", step=0.1).state
    assert_allclose(np.linalg.eigvalsh(late), np.broadcast_to([0, 0, 0, 1], (*SHAPE, 4)), atol=1e-4)


def test_a_step_reaches_one_ring_further_so_a_nan_is_refused(rng):
    costs, graph = rng.normal(size=(11, 3)), qf.grid_graph(11)
    changed = costs.copy()
    changed[5, 0] += 1
    before, after = (qf.flow(each, graph, time=0.2, method="euler", step=0.1).state for each in (costs, changed))
    assert_array_equal(np.flatnonzero((before != after).any(-1)), np.arange(2, 9))
    changed[5, 0] = np.nan
    with pytest.raises(ValueError, match=r"nan at \(5, 0\)"):
        qf.flow(changed, graph)


@pytest.mark.parametrize("scale", [0.1, 3])
def test_default_method_beats_euler_with_far_fewer_evaluations(scale, rng):
    costs, graph = scale * rng.normal(size=(24, 24, 4)), qf.grid_graph((24, 24))
    exact, default = qf.flow(costs, graph, time=30, step=0.1), qf.flow(costs, graph, time=30)
    euler = qf.flow(costs, graph, time=30, method="euler", step=0.1)
    assert abs(default.state - exact.state).mean() < abs(euler.state - exact.state).mean()
    assert default.evaluations <= euler.evaluations / 6


def test_late_states_are_overconfident(rng):
    truth = (np.indices((48, 48)) // 6).sum(0) % 4
    costs = rng.normal(size=(48, 48, 4)) - np.eye(4)[truth]
    states = qf.flow(costs, qf.grid_graph((48, 48)), time=30, save_at=[10, 30]).states
    early, late = -np.log(states[:, np.eye(4, dtype=bool)[truth]]).mean(-1)
    assert late > 2 * early
    assert states[1].max(-1)[states[1].argmax(-1) != truth].mean() > 0.9


def test_opposite_frequencies_stall_at_half_purity_unless_merged(rng):
    frame, patches = encodings.Frame.fourier(3), encodings.standardize_patches(rng.normal(size=(*SHAPE, 3)))
    assert_allclose(qf.flow(frame.costs(patches), GRID, time=30).purity, 0.5, atol=1e-3)
    assert qf.flow(frame.label_costs(patches), GRID).converged
