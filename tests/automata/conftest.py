import numpy as np
import pytest
from scipy.stats import ortho_group, unitary_group

from quiverflow.automata import MeasureMany, MeasureOnce


@pytest.fixture(params=["once", "many"])
def kind(request):
    return request.param


@pytest.fixture
def random_machine(rng):
    """Make an automaton with both markers. A measure-many one halts slowly, so that late symbols still matter."""

    def make(kind, size=5, alphabet="ab", *, real=False, markers=True):
        group, alive = ortho_group if real else unitary_group, max(size - 2, 1)

        def matrix(leak):
            mixing = np.eye(size, dtype=float if real else complex)
            mixing[:alive, :alive] = group.rvs(alive, random_state=rng) if alive > 1 else 1
            return np.linalg.qr(mixing + leak * group.rvs(size, random_state=rng)).Q

        transitions = {symbol: matrix(2 if kind == "once" else 0.2) for symbol in alphabet}
        options = {"start": matrix(0.5), "end": matrix(2)} if markers else {}
        initial = group.rvs(size, random_state=rng)[0]
        if kind == "once":
            return MeasureOnce(transitions, initial, range(size // 2), **options)
        return MeasureMany(transitions, initial, [size - 1], range(alive, size - 1), **options)

    return make


@pytest.fixture
def by_definition():
    """The probability of a word, one product a symbol."""

    def probability(machine, word):
        steps = [machine.start, *(machine.transitions[symbol] for symbol in word), machine.end]
        steps = [step for step in steps if step is not None] or [np.eye(len(machine.states))]
        accepts, rejects = (np.isin(machine.states, names) for names in (machine.accepting, machine.rejecting))
        vector, accepted = machine.initial, 0
        for step in steps:
            vector = step @ vector
            if machine.kind == "measure-many":
                accepted += np.linalg.norm(vector[accepts]) ** 2
                vector = vector * ~(accepts | rejects)
        return accepted + np.linalg.norm(vector[accepts]) ** 2

    return probability


@pytest.fixture
def random_words(rng):
    def make(count=30, longest=12, alphabet="ab"):
        return ["", *("".join(rng.choice(list(alphabet), size)) for size in rng.integers(0, longest + 1, count - 1))]

    return make
