import pickle
import string

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.stats import unitary_group

from quiverflow.automata import MeasureMany, MeasureOnce, WordError, a_star_b_star, mod_p, repeat
from quiverflow.native.threads import limit_threads


@pytest.mark.parametrize(("size", "real"), [(2, False), (3, True), (5, False), (13, True), (26, False)])
@pytest.mark.parametrize("alphabet", ["a", "ab", "aéλ😀\0"])
def test_every_path_follows_the_definition(kind, size, real, alphabet, random_machine, rng, by_definition):
    machine = random_machine(kind, size, alphabet, real=real, markers=size != 3)
    words = [
        "".join(alphabet[i] for i in rng.integers(len(alphabet), size=n)) for n in [0, *rng.integers(40, size=300)]
    ]
    expected = [by_definition(machine, word) for word in words[:20]]
    assert_allclose(machine.probabilities(words)[:20], expected, atol=1e-12)
    assert_allclose([machine.probability(word) for word in words[:20]], expected, atol=1e-12)
    assert_allclose([machine.trace(word).accepted[-1] for word in words[:5]], expected[:5], atol=1e-12)


def test_a_long_word_is_read_in_pieces(kind, random_machine, rng, by_definition, monkeypatch):
    monkeypatch.setattr("quiverflow.automata.kernels._PIECE", 1000)
    machine, word = random_machine(kind), "".join(rng.choice(["a", "b"], 3000))
    assert machine.probability(word) == pytest.approx(by_definition(machine, word), abs=1e-11)


def test_a_word_that_has_surely_halted_keeps_its_probability():
    half = np.array([[1, 1], [1, -1]]) / np.sqrt(2)
    assert MeasureMany({"a": half}, 0, [1]).probability("a" * 100_000) == pytest.approx(1)


def test_results_do_not_depend_on_the_thread_count(kind, random_machine, random_words, monkeypatch):
    monkeypatch.setattr("quiverflow.automata.kernels._PIECE", 10_000)
    machine, words = random_machine(kind), random_words(200, 50)
    with limit_threads(1):
        alone = machine.probabilities(words)
    assert_array_equal(machine.probabilities(words), alone)


def test_all_spellings_of_a_batch_agree(kind, random_machine, random_words):
    machine, words = random_machine(kind, alphabet="ba"), random_words()
    expected, indices = machine.probabilities(words), [np.array(["ba".index(s) for s in w], np.int8) for w in words]
    padded = np.array([np.pad(row, (0, 12 - len(row)), constant_values=-1) for row in indices])
    mixed = [
        [word, list(word), row, repeat(word, 1)][i % 4]
        for i, (word, row) in enumerate(zip(words, indices, strict=True))
    ]
    for batch in map(list, words), tuple(words), np.array(words), indices, mixed, mixed[:3]:
        found = machine.probabilities(batch)
        assert_allclose(found, expected[: len(found)], atol=1e-12)
    assert_allclose(machine.probabilities(padded, lengths=list(map(len, words))), expected, atol=1e-12)
    assert_allclose([machine.probability(word) for word in mixed], expected, atol=1e-12)
    assert machine.probabilities([]).shape == (0,)


@pytest.mark.parametrize("alphabet", [["up", "down"], [(0, 1), None], [7, -3], [10**12, 1], list(range(300, 0, -1))])
def test_symbols_can_be_anything_hashable(alphabet, random_machine, rng, by_definition):
    machine = random_machine("once", 3, alphabet)
    words = [[alphabet[i] for i in rng.integers(len(alphabet), size=6)] for _ in range(5)]
    expected = [by_definition(machine, word) for word in words]
    assert_allclose(machine.probabilities(words), expected, atol=1e-12)
    assert machine.probability(words[0]) == pytest.approx(expected[0])
    if isinstance(alphabet[0], int):
        assert_allclose(machine.probabilities(np.array(words)), expected, atol=1e-12)
        assert machine.probability(np.array(words[0])) == pytest.approx(expected[0])


def test_powers_equal_the_words_that_they_stand_for(kind, random_machine, by_definition):
    machine = random_machine(kind)
    power = "b" + repeat("a" + repeat("ab", 3), 5) + repeat("b", 0) + repeat("", 9) + ["a", "b"]
    spelled = "b" + "aababab" * 5 + "ab"
    assert power.length == len(spelled)
    assert machine.probability(power) == pytest.approx(by_definition(machine, spelled), abs=1e-12)
    assert_allclose(machine.trace(power).amplitudes, machine.trace(spelled).amplitudes)


def test_a_billion_symbols():
    machine, billion = mod_p(7, multipliers=[1, 2, 3]), 10**9
    assert machine.probability(repeat("a", 7 * billion)) == pytest.approx(1, abs=1e-9)
    assert machine.probability(repeat("a", billion)) == pytest.approx(1 / 36, abs=1e-6)
    words = [repeat("a", billion) + repeat("b", billion), repeat("b", billion) + "a"]
    assert_allclose(a_star_b_star().probabilities(words), [0.6823278, 1 - 0.6823278], atol=1e-6)


def test_a_slow_leak_adds_up_over_a_huge_power():
    angle = 1e-5
    turn = [[np.cos(angle), -np.sin(angle)], [np.sin(angle), np.cos(angle)]]
    assert MeasureMany({"a": turn}, 0, [1]).probability(repeat("a", 10**10)) == pytest.approx(1 - np.exp(-1), abs=1e-5)


@pytest.mark.parametrize(
    "word", ["abxa", "abλa", ["a", "b", "x"], ["a", "b", []], np.array([0, 1, 2]), np.array([0, 1, -1])]
)
def test_an_unknown_symbol_is_named_with_its_word_and_position(word, random_machine):
    machine = random_machine("once")
    for first in "", np.array([0]):
        with pytest.raises(WordError, match=r"Word 2: Unknown symbol .* at position 2 of") as caught:
            machine.probabilities([first, first, word])
        assert (caught.value.word, caught.value.position) == (2, 2)
    assert str(pickle.loads(pickle.dumps(caught.value))) == str(caught.value)
    with pytest.raises(WordError, match=r"^Unknown symbol .* at position 2"):
        machine.probability(word)


def test_an_unknown_symbol_in_a_power_has_its_place_in_the_whole_word(random_machine):
    with pytest.raises(WordError, match="position 1000000001"):
        random_machine("once").probability(repeat("a", 10**9) + repeat("bx", 5))


def test_what_is_not_a_batch_is_refused(random_machine):
    machine = random_machine("once", alphabet=string.ascii_lowercase)
    with pytest.raises(TypeError, match="not one word"):
        machine.probabilities("abba")
    with pytest.raises(ValueError, match="a row for each word"):
        machine.probabilities(np.array([0, 1]))
    with pytest.raises(WordError, match="Word 1: None is not a word"):
        machine.probabilities(["a", None])
    with pytest.raises(ValueError, match="lengths must hold 1 integers from 0 to 2"):
        machine.probabilities(np.array([[0, 1]]), lengths=[3])


def typed_rotation(angle):
    return np.round([[np.cos(angle), -np.sin(angle)], [np.sin(angle), np.cos(angle)]], 4)


def test_four_decimals_are_repaired_and_then_limit_the_length():
    machine = MeasureOnce({"a": typed_rotation(2 * np.pi / 7), "b": np.eye(2)})
    assert_allclose(machine.transitions["a"].T @ machine.transitions["a"], np.eye(2), atol=1e-15)
    assert machine.probability("a" * 70 + "b" * 70_000) == pytest.approx(1, abs=1e-4)
    for ask in machine.probability, machine.trace, (~machine).probability, (machine & machine).probability:
        with pytest.raises(WordError, match=r"70,000 symbols is too long.*'a' is known only to within"):
            ask(repeat("a", 70_000))
    with pytest.raises(WordError, match=r"Word 1: .* too long"):
        machine.probabilities(["a", "a" * 70_000])


def test_no_word_that_is_answered_is_off_by_a_hundredth(rng):
    for angle in rng.uniform(0, np.pi, 200):
        machine = MeasureOnce({"a": typed_rotation(angle)})
        longest = int(0.009 / machine.uncertainty["a"])
        assert longest >= 70
        repaired = np.arctan2(*machine.transitions["a"][::-1, 0])
        assert abs(repaired - angle) * longest < 0.01


def test_a_typed_machine_that_has_halted_reads_any_length():
    machine = MeasureMany({"a": typed_rotation(1)}, 0, [1])
    assert machine.probability(repeat("a", 10**30)) == pytest.approx(1)


def test_double_precision_has_its_limit_too():
    with pytest.raises(WordError, match="too long"):
        mod_p(7).probability(repeat("a", 10**18))
    assert MeasureOnce({"a": [[0, 1], [1, 0]]}).probability(repeat("a", 10**400)) == 1


@pytest.mark.parametrize(("alive", "accepting"), [(0, 9), (1, 9), (2, 5), (3, 20)])
def test_most_states_may_accept(alive, accepting, rng, by_definition):
    size = alive + accepting + 1
    matrices = {symbol: unitary_group.rvs(size, random_state=rng) for symbol in "ab"}
    machine = MeasureMany(matrices, 0, range(alive, size - 1), [size - 1])
    words = ["".join(rng.choice(list("ab"), length)) for length in rng.integers(300, size=100)]
    expected = [by_definition(machine, word) for word in words[:10]]
    assert_allclose(machine.probabilities(words)[:10], expected, atol=1e-12)
    assert_allclose([machine.probability(word) for word in words[:10]], expected, atol=1e-12)


@pytest.mark.filterwarnings("error")
def test_a_machine_that_only_rejects_may_fade_away():
    machine = MeasureMany({"a": np.array([[1, 1j], [1j, 1]]) / 2**0.5}, rejecting=[1])
    assert machine.probability(repeat("a", 2100)) == 0
