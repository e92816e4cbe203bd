"""Acceptance probabilities of short words, long words, powers and batches, for both kinds of automaton."""

from collections.abc import Hashable, Iterable
from functools import cached_property, reduce
from itertools import product
from typing import Any

import numpy as np

from quiverflow.automata import blocks
from quiverflow.automata.words import Alphabet, Batch, Repeat, WordError, as_word, as_words, length
from quiverflow.checks import Array
from quiverflow.linalg import normalize

# The share of 0.01 that is left for symbols after the markers and the initial state have had theirs.
ERROR_BUDGET = 0.009
_SHORT_WORD, _SHORT_TABLE, _SLAB = 256, 1 << 20, 1 << 22


class Reader:
    """An automaton reduced to the states that do not halt.

    Args:
        alphabet: The symbols.
        vector: The amplitude that survives the start marker.
        accepted: The probability that the start marker accepts.
        letters: The block of each symbol.
        last: The rows that give the amplitude which the end marker accepts.
        errors: How far, in norm, each symbol's matrix may lie from the one that was meant.
    """

    def __init__(
        self, alphabet: Alphabet, vector: Array, accepted: float, letters: Array, last: Array, errors: Array
    ) -> None:
        dtype = np.result_type(vector, letters, last)
        self.alphabet, self.accepted, self.errors = alphabet, accepted, errors
        self.vector, self.letters, self.last = (np.ascontiguousarray(array, dtype) for array in (vector, letters, last))
        self.halts = letters.shape[1] > letters.shape[2]
        self._safe_length = ERROR_BUDGET / float(errors.max()) if errors.any() else np.inf
        self._short_length = min(_SHORT_WORD, self._safe_length)
        self._tables: dict[int, Any] = {}

    def probability(self, word: Any) -> float:
        if isinstance(word, (str, tuple, list)) and len(word) <= self._short_length:
            try:
                return self._short_probability(word if isinstance(word, str) else tuple(word))
            except (KeyError, TypeError):
                pass  # The general path says which symbol is wrong.
        elif isinstance(word, np.ndarray) and word.ndim == 1 and len(word) <= self._short_length:
            known = self.alphabet.integers if word.dtype.kind in "iu" else {}
            if -1 not in (codes := [known.get(value, -1) for value in word.tolist()]):
                return self._short_probability(self.alphabet.spell(codes))
        vector, accepted = self._advance(self.checked(word), self.vector)
        # Over a huge power, rounding would show in the length of a vector that should keep it.
        # With no accepting state, a block shows no halting, although amplitude may be rejected.
        keeps_length = not self.halts and len(self.last)
        return float(self._finish(normalize(vector) if keeps_length else vector, accepted))

    def probabilities(self, words: Any, lengths: Any = None) -> Array:
        words = as_words(words)
        try:
            batch = self.alphabet.encode(words, lengths)
        except WordError:
            if not any(isinstance(word, Repeat) for word in words):
                raise
            return np.array([self._numbered_probability(word, place) for place, word in enumerate(words)])
        for place in np.flatnonzero(np.diff(batch.offsets) > self._safe_length).tolist():
            self._check_length(self.alphabet.spell(batch.codes[slice(*batch.offsets[place : place + 2])]), place)
        step = max(1, _SLAB // self.letters.shape[1])
        slabs = (Batch(batch.codes, batch.offsets[low : low + step + 1]) for low in range(0, len(words), step))
        return np.concatenate([np.empty(0), *(self._finish(*self._walk(slab, self.vector)) for slab in slabs)])

    def checked(self, word: Any) -> Any:
        """The word in a standard form, if the matrices are precise enough for it."""
        if isinstance(word := as_word(word), Repeat):
            self.alphabet.check_power(word)
        if length(word) > self._safe_length:
            self._check_length(word)
        return word

    def error(self, word: Any) -> float:
        """How far the probability of a word may lie from that of the matrices which were meant."""
        if isinstance(word, Repeat):
            parts = ((self.error(part), count) for part, count in word.parts)
            return sum(error * min(count, 1e300) for error, count in parts)
        return float(np.bincount(self.alphabet.encode_one(word), minlength=len(self.errors)) @ self.errors)

    def _check_length(self, word: Any, place: int | None = None) -> None:
        if (error := self.error(word)) <= ERROR_BUDGET:
            return
        # Symbols that come after the machine has almost surely halted cannot matter.
        prefix = self.alphabet.spell(self.alphabet.prefix(word, int(min(self._safe_length / 2, 100_000))))
        if blocks.weight(self._advance(prefix, self.vector)[0]) < ERROR_BUDGET / 3:
            return
        worst = int(self.errors.argmax())
        raise WordError(
            f"A word of {length(word):,} symbols is too long for the precision of these matrices. That of "
            f"{self.alphabet.symbols[worst]!r} is known only to within {self.errors[worst]:.1e} once rounding is "
            f"corrected, and errors add up, so the probability could be off by {min(error, 1):.2g}. Words of up to "
            f"{int(self._safe_length):,} symbols are safe."
            + " For longer ones, give the matrices in double precision."
            * (self._safe_length < 1e10),
            place,
        )

    def _numbered_probability(self, word: Any, place: int) -> float:
        try:
            return self.probability(word)
        except WordError as error:
            raise WordError(error.reason, place, error.position) from None

    @cached_property
    def _short_words(self) -> tuple[int, dict[Hashable, Array], dict[Hashable, tuple[Array, float, float]]]:
        """A depth and, for each word up to it, its block and its run: survivor, acceptance so far and in the end."""
        depth = blocks.depth_within(len(self.letters), min(64, _SHORT_TABLE / self.letters[0].nbytes))
        found: dict[Hashable, Array] = {}
        runs: dict[Hashable, tuple[Array, float, float]] = {}
        for size, level in enumerate([np.eye(len(self.vector))[None], *blocks.levels(self.letters, depth)]):
            for symbols, block in zip(product(self.alphabet.symbols, repeat=size), level, strict=True):
                vector, accepted = _apply([block], self.vector)
                characters = all(isinstance(symbol, str) and len(symbol) == 1 for symbol in symbols)
                run = vector, self.accepted + accepted, float(self._finish(vector, accepted))
                for key in (symbols, "".join(map(str, symbols))) if characters else (symbols,):
                    found[key], runs[key] = block, run
        return depth, found, runs

    def _short_probability(self, word: str | tuple[Any, ...]) -> float:
        """A few NumPy calls cost less than one call of the kernel, and need no compiler."""
        depth, found, runs = self._short_words
        vector, accepted, probability = runs[word[:depth]]
        if len(word) <= depth:
            return probability
        size = len(vector)
        for start in range(depth, len(word), depth):
            vector = found[word[start : start + depth]].dot(vector)
            if self.halts:
                vector, halted = vector[:size], vector[size:]
                accepted += np.vdot(halted, halted).real
        final = self.last.dot(vector)
        return min(float(accepted + np.vdot(final, final).real), 1.0)

    def _advance(self, word: Any, vector: Array) -> tuple[Array, float]:
        """The amplitude that survives a word, and the probability accepted on the way."""
        accepted = 0.0
        for part, count in word.parts if isinstance(word, Repeat) else [(word, 1)]:
            if count > 1:
                vector, more = _apply([self._block(part, count)], vector)
            elif isinstance(part, Repeat):
                vector, more = self._advance(part, vector)
            elif len(codes := self.alphabet.encode_one(part)) <= _SHORT_WORD:
                vector, more = _apply((self.letters[code] for code in codes), vector)
            else:
                (vector,), (more,) = self._walk(Batch(codes, np.array([0, len(codes)])), vector)
            accepted += more
        return vector, accepted

    def _block(self, word: Any, count: int) -> Array:
        if isinstance(word, Repeat):
            factors = (self._block(*part) for part in word.parts)
        else:
            factors = (self.letters[code] for code in self.alphabet.encode_one(word))
        return blocks.power(reduce(blocks.compose, factors), count)

    def _walk(self, batch: Batch, vector: Array) -> tuple[Array, Array]:
        from quiverflow.automata import kernels

        if (depth := kernels.best_depth(self.letters, batch)) not in self._tables:
            self._tables[depth] = kernels.Table(self.letters, depth)
        return self._tables[depth].walk(batch, vector)

    def _finish(self, vectors: Array, accepted: Any) -> Array:
        return np.minimum(self.accepted + accepted + blocks.weight(vectors @ self.last.T), 1)


def _apply(steps: Iterable[Array], vector: Array) -> tuple[Array, float]:
    accepted = 0.0
    for block in steps:
        both = block @ vector
        vector, accepted = both[: len(vector)], accepted + float(blocks.weight(both[len(vector) :]))
    return vector, accepted
