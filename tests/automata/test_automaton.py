import itertools
import pickle
import re

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.linalg import block_diag
from scipy.stats import unitary_group

from quiverflow.automata import (
    MeasureMany,
    MeasureOnce,
    a_star_b_star,
    complete_unitary,
    mixture,
    mod_p,
    permutation_automaton,
)

SWAP = [[0, 1], [1, 0]]


def test_the_example_of_ambainis_and_freivalds():
    root = 0.7071
    a = complete_unitary({0: [0.5, 0.5, 0, root], 1: [0.5, 0.5, 0, -root]})
    end = complete_unitary({0: [0, 0, 0, 1], 1: [0, 0, 1, 0]})
    machine = MeasureMany({"a": a}, "q0", ["yes"], ["no"], end=end, states=["q0", "q1", "yes", "no"])
    assert machine.probability("aa") == pytest.approx(1 / 4, abs=1e-4)
    trace = machine.trace("aa")
    assert trace.steps == ("initial", "a", "a", "end")
    assert_allclose(trace.rejected, [0, 0.5, 0.5, 0.75], atol=1e-4)
    assert_allclose(trace.amplitudes[1], [0.5, 0.5, 0, 0], atol=1e-4)


def test_rows_are_the_convention_of_definition_1_1(rng):
    a, b, initial = unitary_group.rvs(3, size=3, random_state=rng)
    machine = MeasureOnce({"a": a, "b": b}, initial[0], [0, 2], convention="rows")
    assert machine.probability("aab") == pytest.approx(np.linalg.norm((initial[0] @ a @ a @ b)[[0, 2]]) ** 2)


def test_mod_7_has_the_known_probabilities():
    projecting, words = mod_p(7, multipliers=[1, 2, 3]), ["a" * count for count in range(8)]
    assert_allclose(projecting.probabilities(words), [1, *[1 / 36] * 6, 1])
    plain = MeasureOnce(projecting.transitions, projecting.initial, [0, 2, 4])
    assert_allclose(plain.probabilities(words), [1, *[5 / 12] * 6, 1])


@pytest.mark.parametrize(("modulus", "error"), [(2, 0.1), (5, 0), (12, 0.2), (31, 0.01), (211, 0.125)])
def test_mod_p_keeps_its_error_with_few_states(modulus, error):
    machine = mod_p(modulus, error)
    assert machine.margin(lambda word: len(word) % modulus == 0, 2 * modulus).error <= error + 1e-12
    assert len(machine.states) <= (2 * np.log(2 * modulus) / error if error else 2 * modulus)


def test_a_star_b_star_is_right_with_the_root_of_the_cubic():
    margin = a_star_b_star().margin(re.compile("a*b*").fullmatch, 9)
    assert (margin.member, margin.non_member) == ("", "ba")
    assert (1 - margin.error, margin.cut_point, margin.margin) == pytest.approx((0.6823278, 0.5, 0.1823278))
    assert a_star_b_star().margin(None, 9) == margin


def test_margin_finds_the_worst_words(kind, random_machine):
    machine = random_machine(kind, alphabet=["up", "down"])
    words = [word for size in range(5) for word in itertools.product(machine.alphabet, repeat=size)]
    margin = machine.margin(lambda word: len(word) % 2, 4)
    assert margin.member == min((word for word in words if len(word) % 2), key=machine.probability)
    assert margin.non_member == max((word for word in words if not len(word) % 2), key=machine.probability)
    with pytest.raises(ValueError, match="23 at most"):
        machine.margin(None, 10**9)


def test_a_permutation_automaton_is_deterministic(random_words):
    moves = {"a": {"x": "y", "y": "z", "z": "x"}, "b": {"x": "x", "y": "y", "z": "z"}}
    words = random_words()
    assert_array_equal(
        permutation_automaton(moves, "x", ["y"]).probabilities(words), [w.count("a") % 3 == 1 for w in words]
    )
    with pytest.raises(ValueError, match="'a' is not a permutation: it has no move to state 0"):
        permutation_automaton({"a": [1, 1]}, 0, [0])


def test_sampling_is_seeded_and_unbiased():
    machine = a_star_b_star()
    runs = machine.sample(["ab", "ba"], 20_000, seed=1)
    assert_array_equal(runs, machine.sample(["ab", "ba"], 20_000, seed=1))
    assert_allclose(runs.mean(1), [0.682, 0.318], atol=0.01)
    assert machine.sample("ab", 3).shape == (3,)


def test_acceptance_is_strictly_above_the_cut_point():
    machine = MeasureOnce({"a": np.array([[1, 1], [1, -1]]) * 0.5**0.5})
    assert machine.accepts(["", "a"]).tolist() == [True, False]
    assert machine.accepts("a", cut_point=0.49)


@pytest.mark.parametrize("markers", [True, False])
def test_the_complement_accepts_what_is_left(kind, markers, random_machine, random_words):
    machine, words = random_machine(kind, markers=markers), random_words()
    assert_allclose((~machine).probabilities(words), 1 - machine.probabilities(words), atol=1e-12)
    assert (~~machine).is_equivalent(machine)
    assert len((~~machine).states) == len((~machine).states)
    trace = machine.trace("abb")
    assert trace.accepted[-1] + trace.rejected[-1] == pytest.approx(1)


def test_a_machine_whose_states_all_halt(by_definition):
    for start in None, SWAP:
        machine = MeasureMany({"a": [[0.6, 0.8], [-0.8, 0.6]]}, 0, [1], [0], start=start)
        assert_allclose(machine.probabilities(["", "a", "aa"]), [by_definition(machine, w) for w in ["", "a", "aa"]])


def test_products_multiply_probabilities(random_machine, random_words):
    first, second, words = random_machine("once", 3), random_machine("once", 4, "ba", markers=False), random_words()
    p, q = first.probabilities(words), second.probabilities(words)
    assert_allclose((first & second).probabilities(words), p * q, atol=1e-12)
    assert_allclose((first | second).probabilities(words), p + q - p * q, atol=1e-12)
    for combine in lambda: first & a_star_b_star(), lambda: a_star_b_star() & first, lambda: first | a_star_b_star():
        with pytest.raises(TypeError, match="not closed under intersection"):
            combine()


def test_mixtures_average_probabilities(kind, random_machine, random_words):
    parts, words = [random_machine("once", markers=False), random_machine(kind, 4, "ba")], random_words()
    expected = 0.3 * parts[0].probabilities(words) + 0.7 * parts[1].probabilities(words)
    assert_allclose(mixture(parts, [0.3, 0.7]).probabilities(words), expected, atol=1e-12)
    with pytest.raises(ValueError, match="weights sum to 3"):
        mixture(parts, [1, 2])
    with pytest.raises(ValueError, match="Only one of the machines reads 'b'"):
        mixture([*parts, mod_p(3)])


@pytest.mark.parametrize("size", [4, 12])
def test_a_change_of_basis_is_an_equivalence(kind, size, random_machine, rng):
    machine = random_machine(kind, size)
    change = block_diag(unitary_group.rvs(size // 2, random_state=rng), np.eye(size // 2))
    moved = type(machine)(
        {symbol: change @ machine.transitions[symbol] @ change.conj().T for symbol in "ba"},
        machine.initial,
        *[machine.accepting, machine.rejecting][: 1 + (kind == "many")],
        start=change @ machine.start,
        end=machine.end @ change.conj().T,
    )
    assert machine.is_equivalent(moved)
    assert machine.is_equivalent(mixture([machine, moved]))
    assert not machine.is_equivalent(mixture([machine, random_machine(kind)], [1 - 1e-6, 1e-6]))


def test_equivalence_crosses_kinds_and_allows_for_typing(random_machine):
    machine = random_machine("once", 3, markers=False)
    assert machine.to_measure_many().is_equivalent(machine)
    typed = {symbol: matrix.round(4) for symbol, matrix in machine.transitions.items()}
    assert MeasureOnce(typed, machine.initial.round(4), machine.accepting).is_equivalent(machine)


def test_a_counterexample_is_shortest(rng):
    words = ["".join(word) for size in range(11) for word in itertools.product("ab", repeat=size)]
    for _ in range(30):
        first, second = (permutation_automaton({s: rng.permutation(5) for s in "ab"}, 0, [1]) for _ in range(2))
        differ = np.flatnonzero(first.probabilities(words) != second.probabilities(words))
        assert first.counterexample(second) == (words[differ[0]] if len(differ) else None)


def test_a_counterexample_can_be_long():
    first, second = (permutation_automaton({"a": np.roll(range(n), -1)}, 0, [0]) for n in (40, 41))
    assert first.counterexample(second) == "a" * 40
    assert first.to_measure_many().counterexample(second) == "a" * 40


@pytest.mark.parametrize(("angle", "decimals"), [(1e-7, 16), (0.005, 4)])
def test_a_slow_drift_is_not_an_equivalence(angle, decimals):
    turn = np.round([[np.cos(angle), -np.sin(angle)], [np.sin(angle), np.cos(angle)]], decimals)
    drifting, still = MeasureOnce({"a": turn}), MeasureOnce({"a": np.eye(2)})
    assert drifting.probability(drifting.counterexample(still)) < 1


def test_a_machine_keeps_its_own_matrices(random_machine):
    matrix = np.eye(2)
    machine = MeasureOnce({"a": matrix})
    matrix[:] = SWAP
    assert machine.probability("a") == 1
    with pytest.raises(ValueError, match="read-only"):
        machine.transitions["a"][0, 0] = 0
    with pytest.raises(AttributeError, match="immutable"):
        machine.accepting = [1]
    used = random_machine("many")
    expected = used.probabilities(["abba"])
    assert pickle.loads(pickle.dumps(used)).probabilities(["abba"]) == expected


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"transitions": {"a": [[1, 0], [0, 0.99]]}}, "matrix of 'a' is not unitary: column 1 has length 0.99"),
        ({"transitions": {"a": [[1, 1], [0, 0]]}}, "columns 0 and 1 have an inner product of size 1"),
        ({"transitions": {"a": [[1, 0], [0, np.nan]]}}, r"matrix of 'a' has nan at \(1, 1\)"),
        ({"transitions": {"a": SWAP, "b": np.eye(3)}}, r"matrix of 'b' has shape \(3, 3\). It must be 2 by 2"),
        ({"transitions": {}}, "at least one symbol"),
        ({"end": [[2, 0], [0, 1]]}, "end marker's matrix is not unitary"),
        ({"initial": [1, 1]}, "initial is not a unit vector: its length is 1.414"),
        ({"initial": [1, 0, 0]}, "must have 2 amplitudes"),
        ({"initial": 2}, "initial has 2, which is not a state"),
        ({"accepting": [-1]}, "accepting has -1, which is not a state"),
        ({"accepting": [False, True]}, "accepting has False, which is not a state"),
        ({"rejecting": [1]}, "State 1 is both accepting and rejecting"),
        ({"states": ["p", "p"]}, "names 'p' twice"),
        ({"convention": "row"}, "Choose from 'columns', 'rows'"),
    ],
)
def test_bad_definitions_are_refused_by_name(changes, message):
    with pytest.raises(ValueError, match=message):
        MeasureMany(**{"transitions": {"a": SWAP}, "initial": 0, "accepting": [1]} | changes)


@pytest.mark.parametrize("size", [2, 3, 8, 64])
def test_any_unitary_typed_to_four_decimals_is_accepted(size, rng):
    for exact in unitary_group.rvs(size, size=5, random_state=rng):
        machine = MeasureOnce({"a": exact.round(4)}, exact[0].round(4))
        assert abs(machine.transitions["a"] - exact).max() < 2e-4


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda machine: machine.is_equivalent("aa"), "other is a str"),
        (lambda machine: machine & "aa", "other is a str"),
        (lambda machine: mixture([machine, 0.5]), r"machines\[1\] is a float"),
        (lambda machine: machine.margin("a*", 3), "language is a str"),
        (lambda machine: MeasureOnce(machine.transitions, uncertainty={"b": 0.1}), "uncertainty has 'b'"),
    ],
)
def test_an_argument_of_another_kind_is_named(call, message):
    with pytest.raises((TypeError, ValueError), match=message):
        call(mod_p(3))
