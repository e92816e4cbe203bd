import itertools

import numpy as np
import pytest
import torch
from numpy.testing import assert_allclose

from quiverflow.nn import UnitaryAutomaton, fit_automaton


def test_the_module_agrees_with_its_automaton(rng):
    model = UnitaryAutomaton("abc", 3, accepting=[0, 2])
    words = ["", *("".join(rng.choice(list("abc"), size)) for size in rng.integers(20, size=30)), ""]
    assert_allclose(model(words).detach(), model.to_automaton().probabilities(words), atol=1e-12)


def test_gradients_match_finite_differences():
    model = UnitaryAutomaton("ab", 2)

    def forward(generators):
        return torch.func.functional_call(model, {"generators": generators}, (["", "abbab", "ba"],))

    assert torch.autograd.gradcheck(forward, model.generators)


@pytest.mark.parametrize("modulus", [5, 7])
def test_mod_p_is_learned_and_holds_on_longer_words(modulus):
    state = torch.get_rng_state()
    machine = fit_automaton(["a" * n for n in range(21)], [n % modulus == 0 for n in range(21)], seed=modulus)
    assert machine.margin(lambda word: len(word) % modulus == 0, 200).error < 0.2
    assert torch.equal(torch.get_rng_state(), state)


def test_a_symbol_that_does_nothing_is_learned(rng):
    words = [word for size in range(7) for word in itertools.product([0, 1], repeat=size)]
    machine, longer = fit_automaton(words, [sum(word) % 3 != 0 for word in words]), rng.integers(2, size=(100, 60))
    assert (machine.accepts(longer) == (longer.sum(1) % 3 != 0)).all()


def test_probabilities_can_be_fitted():
    machine = fit_automaton(["a" * n for n in range(8)], np.cos(0.4 * np.arange(8)) ** 2, n_states=2)
    assert machine.probability("a" * 30) == pytest.approx(np.cos(12) ** 2, abs=0.01)


def test_failure_and_bad_labels_are_reported():
    with pytest.warns(UserWarning, match="gets [12] of 3 words wrong"):
        fit_automaton(["a", "a", "a"], [1, 1, 0], n_states=2, restarts=1)
    with pytest.raises(ValueError, match="between 0 and 1"):
        fit_automaton(["a", "aa"], [-1, 1])
