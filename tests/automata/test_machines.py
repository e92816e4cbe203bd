import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.stats import binom, unitary_group

from quiverflow.automata import Machine
from quiverflow.nearring import activation, framing, generator, total

e, e_star = framing()
a, b, measure = generator("a"), generator("b"), activation()
HADAMARD = np.array([[0.7071, 0.7071], [0.7071, -0.7071]])


@pytest.fixture
def machine(rng):
    first, second, frame = unitary_group.rvs(4, size=3, random_state=rng)
    return Machine({"a": first, "b": second}, frame[:, :3])


def test_an_outcome_has_the_squared_modulus_as_its_probability(machine):
    vector = machine.adjoint @ machine.generators["a"] @ machine.framing[:, 0]
    found = machine.distribution(measure @ e_star @ a @ e, 0)
    assert_array_equal(found.values, np.eye(3))
    assert_allclose(found.probabilities, abs(vector / np.linalg.norm(vector)) ** 2)


def test_measuring_destroys_interference():
    coin, step = Machine({"a": HADAMARD}, np.eye(2)), measure @ e_star @ a @ e
    assert_array_equal(coin.distribution(measure @ e_star @ a @ a @ e, 0).values, [[1, 0]])
    assert_allclose(coin.distribution(step @ step, 0).mean, [0.5, 0.5])


def test_a_thousand_measurements_in_a_row_are_a_markov_chain(machine):
    weights = abs(machine.adjoint @ machine.generators["a"] @ machine.framing) ** 2
    expected = np.linalg.matrix_power(weights / weights.sum(0), 1000)[:, 1]
    assert_allclose(machine.distribution((measure @ e_star @ a @ e) ** 1000, 1).mean, expected)


def test_a_sum_of_many_coins_is_binomial():
    coin = Machine({"a": HADAMARD}, np.eye(2))
    found = coin.distribution(total(activation(k) @ e_star @ a @ e for k in range(60)), 0)
    assert_allclose(found.probabilities, binom.pmf(found.values[:, 0], 60, 0.5))


def test_a_shared_measurement_has_one_outcome(machine):
    first, again = measure @ e_star @ a @ e, activation("again") @ e_star @ a @ e
    assert len(machine.distribution(first + e_star @ b @ e @ first, 0).values) == 3
    assert len(machine.distribution(first + e_star @ b @ e @ again, 0).values) == 9


def test_samples_follow_the_exact_distribution(machine):
    first = measure @ e_star @ a @ e
    second = measure @ (e_star @ b @ e @ first + 0.5 * e_star @ a @ e)
    tree = measure @ e_star @ (a @ e @ first + 1j * b @ e @ second) + 2 * first
    exact, runs = machine.distribution(tree, [0.6, 0.8j, 0]), machine.sample(tree, [0.6, 0.8j, 0], 20_000, seed=0)
    shares = (runs[:, None] == exact.values).all(-1).mean(0)
    assert shares.sum() == pytest.approx(1)
    assert_allclose(shares, exact.probabilities, atol=0.01)
    assert_array_equal(runs, machine.sample(tree, [0.6, 0.8j, 0], 20_000, seed=0))


def test_results_do_not_depend_on_the_basis(machine, rng):
    moved = machine.change_basis(change := rng.normal(size=(4, 4)) + 1j * rng.normal(size=(4, 4)))
    rebuilt = Machine(moved.generators, moved.framing, metric=moved.metric)
    tree, state = measure @ e_star @ b @ e @ measure @ e_star @ a, np.full(4, 0.5)
    assert_allclose(rebuilt.distribution(tree, change @ state).mean, machine.distribution(tree, state).mean)
    assert_allclose(rebuilt.adjoint @ rebuilt.framing, np.eye(3), atol=1e-12)


def test_nothing_to_measure_gives_zero():
    lossy = Machine({"a": HADAMARD, "b": np.diag([1, -1])}, [[1], [0]])
    tree = measure @ e_star @ a @ b @ a @ e
    assert_array_equal(lossy.distribution(tree, 0).values, [[0]])
    assert not lossy.sample(tree, 0, 10).any()


def test_an_automaton_is_a_machine(random_machine):
    automaton = random_machine("once")
    amplitudes = (e_star @ b @ a @ a).evaluate(automaton.to_machine(), automaton.start @ automaton.initial)
    assert np.linalg.norm(amplitudes) ** 2 == pytest.approx(automaton.probability("aab"))


def test_too_many_branches_are_refused(machine, monkeypatch):
    monkeypatch.setattr("quiverflow.automata.measurement._MAX_ENTRIES", 1000)
    with pytest.raises(ValueError, match="Use sample"):
        machine.distribution(total(3**k * activation(k) @ e_star @ a @ e for k in range(12)), 0)


def test_bad_machines_and_states_are_refused(machine):
    with pytest.raises(ValueError, match="Generator 'a' is not unitary for the metric"):
        Machine({"a": HADAMARD}, [[1], [0]], metric=np.diag([1, 2]))
    with pytest.raises(ValueError, match="framing is not an isometry"):
        Machine({"a": HADAMARD}, [[1], [1]])
    assert (e_star @ a @ e).evaluate(Machine({"a": [[3]]}, [[1]], unitary=False), [1]) == 3
    with pytest.raises(ValueError, match="state is not a unit vector"):
        machine.distribution(measure, [1, 1, 0])
    with pytest.raises(ValueError, match="too many generators in a row"):
        Machine({"a": HADAMARD}, np.eye(2)).sample(measure @ e_star @ a**500 @ e, 0)
    with pytest.raises(TypeError, match="degree 0"):
        machine.sample(e_star.d(), 0)
