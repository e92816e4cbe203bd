"""Automata against a loop of one NumPy product a symbol, and how reliably they are learned.

python benchmarks/automata.py [batches] [short] [learning]
"""

import argparse
import string
import time
import warnings

import numpy as np
from scipy.stats import unitary_group
from timing import seconds

import quiverflow as qf


def random_machine(kind, states, alphabet, rng):
    """A constructor of a random automaton, and the plain loop that reads a word with the same matrices."""
    matrices = {symbol: unitary_group.rvs(states, random_state=rng) for symbol in alphabet}
    end, initial = unitary_group.rvs(states, random_state=rng), np.eye(states, dtype=complex)[0]
    # The accepting states come last. With two states, there is no room for a rejecting one.
    accept = states - max(1, states // 8)
    halt = max(1, 2 * accept - states)

    def once(word):
        vector = initial
        for symbol in word:
            vector = matrices[symbol] @ vector
        return np.vdot(vector[accept:], vector[accept:]).real

    def many(word):
        vector, accepted = initial, 0.0
        for matrix in [*map(matrices.get, word), end]:
            vector = matrix @ vector
            halted = vector[accept:]
            accepted += np.vdot(halted, halted).real
            vector[halt:] = 0
        return accepted

    if kind == "once":
        return lambda: qf.automata.MeasureOnce(matrices, 0, range(accept, states)), once
    return lambda: qf.automata.MeasureMany(matrices, 0, range(accept, states), range(halt, accept), end=end), many


def compare_batch(kind, states, alphabet, rng):
    build, loop = random_machine(kind, states, alphabet, rng)
    words = ["".join(rng.choice(list(alphabet), size)) for size in rng.integers(80, 121, 2000)]
    machine, symbols = build(), sum(map(len, words))
    np.testing.assert_allclose(machine.probabilities(words)[:50], [loop(word) for word in words[:50]], atol=1e-10)
    # The loop's time is linear in the number of symbols, so a tenth of the words is enough.
    plain = seconds(lambda: [loop(word) for word in words[:200]]) * symbols / sum(map(len, words[:200]))
    fresh = [build() for _ in range(3)]
    first = seconds(lambda: fresh.pop().probabilities(words))
    later = seconds(lambda: machine.probabilities(words), 5)
    rates = f"{symbols / plain:9.1e} {symbols / later:10.1e}"
    print(f"{kind:5} {states:6} {len(alphabet):8} {rates} {plain / later:7.1f}x {plain / first:10.1f}x")


def batches(rng):
    print("2,000 strings of 80 to 120 symbols; symbols a second")
    print("kind  states alphabet      loop quiverflow    ratio  first call")
    for alphabet in "ab", "acgt", string.ascii_lowercase:
        for kind in "once", "many":
            for states in 2, 8, 64:
                compare_batch(kind, states, alphabet, rng)


def compare_word(kind, states, word, rng):
    build, loop = random_machine(kind, states, "ab", rng)
    machine = build()
    plain, ours = seconds(lambda: loop(word), 1000), seconds(lambda: machine.probability(word), 1000)
    print(f"{kind:5} {states:6} {len(word):7} {1e6 * plain:7.1f} {1e6 * ours:10.1f} {plain / ours:6.1f}x")


def short(rng):
    print("One word; microseconds\nkind  states symbols    loop quiverflow   ratio")
    for kind in "once", "many":
        for states in 2, 8, 64:
            for word in "a", "abba", "abbab" * 4:
                compare_word(kind, states, word, rng)


def learning(rng):
    print("Four states, 20 seeds; a success is right on every test word, up to ten times longer")
    warnings.filterwarnings("ignore", "The fitted automaton gets")
    for modulus, alphabet in (5, "a"), (7, "a"), (7, "ab"):

        def draw(longest, alphabet=alphabet):
            return ["".join(rng.choice(list(alphabet), size)) for size in range(longest + 1) for _ in alphabet * 4]

        train, test = sorted(set(draw(30))), draw(300)
        labels, truth = ([word.count("a") % modulus == 0 for word in words] for words in (train, test))
        started = time.process_time()
        machines = [qf.nn.fit_automaton(train, labels, n_states=4, seed=seed) for seed in range(20)]
        successes = sum((machine.accepts(test) == truth).all() for machine in machines)
        each = (time.process_time() - started) / 20
        print(f"a modulo {modulus} over {alphabet!r}, {len(train)} words: {successes} successes, {each:.1f} s a fit")


if __name__ == "__main__":
    parts = {function.__name__: function for function in (batches, short, learning)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", default=list(parts), help="which to run; by default all")
    for name in parser.parse_args().parts:
        parts[name](np.random.default_rng(0))
