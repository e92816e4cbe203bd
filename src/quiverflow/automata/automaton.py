"""What measure-once and measure-many automata have in common."""

from collections.abc import Hashable, Iterable, Mapping
from dataclasses import dataclass
from numbers import Integral
from types import MappingProxyType
from typing import Any, ClassVar

import numpy as np

from quiverflow.automata import blocks, circuits, comparison, storage
from quiverflow.automata.comparison import Margin
from quiverflow.automata.reading import Reader
from quiverflow.automata.unitaries import as_unit_vectors, as_unitary
from quiverflow.automata.words import Alphabet, Repeat, WordError, length
from quiverflow.checks import Array, as_count, as_number, check_choice

_MAX_SPELLED = 1 << 27
_TIE = 1e-12


@dataclass(frozen=True, eq=False)
class Trace:
    """A run, with a row for the initial state and one after each marker and symbol.

    Attributes:
        steps: What each row follows: "initial", "start", a symbol or "end".
        amplitudes: The state, of shape `(rows, states)`. In a measure-many automaton, the part that has not halted.
        accepted: The probability that the machine has accepted by then. For measure-once, that of measuring then.
        rejected: The same for rejecting. What has not halted after the last row is counted there.
    """

    steps: tuple[Hashable, ...]
    amplitudes: Array
    accepted: Array
    rejected: Array


class Automaton:
    """What both kinds of automaton do. Make a `MeasureOnce` or a `MeasureMany`.

    A word is a string (one symbol a character), a sequence of any symbols, an array of integers, or a power from
    `repeat`. An array holds the symbols themselves if any is an integer, and otherwise indices into `alphabet`.

    Attributes:
        states: The states' names; by default their indices.
        alphabet: The symbols.
        initial: The initial unit vector.
        accepting: The names of the accepting states.
        rejecting: The names of the rejecting states. For measure-once, all the others.
        start: The start marker's matrix, or `None`.
        end: The end marker's matrix, or `None`.
        uncertainty: How far, in norm, each symbol's matrix may lie from the one that was meant.
    """

    kind: ClassVar[str]

    def __init__(
        self,
        transitions: Mapping[Any, Any],
        initial: Any,
        accepting: Any,
        rejecting: Any,
        start: Any,
        end: Any,
        states: Iterable[Hashable] | None,
        convention: str,
        uncertainty: Mapping[Any, float] | None,
    ) -> None:
        check_choice(convention, ("columns", "rows"), "convention")
        if not isinstance(transitions, Mapping):
            raise TypeError(f"transitions must map each symbol to its matrix, not be a {type(transitions).__name__}.")
        alphabet, names = Alphabet(transitions), None if states is None else tuple(states)
        size = len(names) if names else None
        if unknown := [symbol for symbol in uncertainty or () if symbol not in alphabet.index]:
            raise ValueError(f"uncertainty has {unknown[0]!r}, which is not a symbol. Use the keys of transitions.")

        def read(values: Any, name: str) -> tuple[Array, float]:
            matrix, error = as_unitary(values, name, size)
            return _frozen(matrix.T if convention == "rows" else matrix), error

        matrices, self.uncertainty = {}, {}
        for symbol, values in zip(alphabet.symbols, transitions.values(), strict=True):
            matrices[symbol], error = read(values, f"The matrix of {symbol!r}")
            self.uncertainty[symbol] = max(error, as_number((uncertainty or {}).get(symbol, 0), "uncertainty"))
            size = len(matrices[symbol])
        self.alphabet, self._transitions = alphabet.symbols, matrices
        self.start = None if start is None else read(start, "The start marker's matrix")[0]
        self.end = None if end is None else read(end, "The end marker's matrix")[0]
        self.states: tuple[Hashable, ...] = names or tuple(range(size or 0))
        if len(set(self.states)) < len(self.states):
            twice = next(name for place, name in enumerate(self.states) if name in self.states[:place])
            raise ValueError(f"states names {twice!r} twice. Give each state its own name.")
        self.initial = _frozen(self._read_initial(initial))
        self._accepts = self._read_states(accepting, "accepting")
        self._rejects = ~self._accepts if self.kind == "measure-once" else self._read_states(rejecting, "rejecting")
        if both := self._names(self._accepts & self._rejects):
            raise ValueError(f"State {both[0]!r} is both accepting and rejecting. Leave it out of one set.")
        self.accepting, self.rejecting = self._names(self._accepts), self._names(self._rejects)
        self._halts = (self._accepts | self._rejects) & (self.kind == "measure-many")
        self._reader = self._reduce(alphabet)

    @property
    def transitions(self) -> Mapping[Any, Array]:
        """The unitary matrix of each symbol. It maps a state `v` to `U @ v`."""
        return MappingProxyType(self._transitions)

    def probability(self, word: Any) -> float:
        """The probability of accepting one word."""
        return self._reader.probability(word)

    def probabilities(self, words: Any, lengths: Any = None) -> Array:
        """The probability of accepting each word of a batch.

        Args:
            words: Words of any lengths, or an integer array with a row for each word.
            lengths: For an array whose rows are padded, how many symbols of each count.
        """
        return self._reader.probabilities(words, lengths)

    def accepts(self, words: Any, cut_point: float = 0.5) -> Any:
        """Whether the probability is above `cut_point`, for a batch, or for one string or power.

        A probability within 1e-12 of the cut point counts as equal to it, so that rounding does not decide a tie.
        """
        return self._one_or_many(words) > _as_cut_point(cut_point) + _TIE

    def sample(self, words: Any, shots: int = 1, *, seed: Any = None) -> Array:
        """Whether each of `shots` runs accepts: shape `(len(words), shots)`, or `(shots,)` for one string or power."""
        chances = np.asarray(self._one_or_many(words))
        return np.random.default_rng(seed).random((*chances.shape, as_count(shots, "shots"))) < chances[..., None]

    def trace(self, word: Any) -> Trace:
        """The state after every step of a word."""
        steps = self._steps(word)
        amplitudes = np.empty((len(steps) + 1, len(self.states)), complex)
        amplitudes[0] = vector = self.initial
        for row, (_, matrix) in enumerate(steps, 1):
            amplitudes[row] = matrix @ vector
            vector = amplitudes[row] * ~self._halts
        accepted, rejected = (blocks.weight(amplitudes[:, mask]) for mask in (self._accepts, self._rejects))
        if self.kind == "measure-many":
            measured = np.arange(len(amplitudes)) >= min(len(steps), 1)
            accepted, rejected = np.cumsum(accepted * measured), np.cumsum(rejected * measured)
            amplitudes[np.ix_(measured, self._halts)] = 0
            rejected[-1] += blocks.weight(amplitudes[-1])
        return Trace(("initial", *(label for label, _ in steps)), amplitudes, accepted, rejected)

    def margin(self, language: Any, max_length: int, *, cut_point: float = 0.5) -> Margin:
        """How well the machine recognises a language, over all words of up to `max_length` symbols.

        Args:
            language: A function that says whether a word belongs, such as `re.compile("a*b*").fullmatch`. It gets a
                string if every symbol is one character, and otherwise a tuple. With `None`, the members are the
                words accepted at `cut_point`, so the result shows how isolated the cut point is.
            max_length: The length of the longest words.
            cut_point: Used only if `language` is `None`.
        """
        if language is not None and not callable(language):
            raise TypeError(
                f"language is a {type(language).__name__}. Pass a function of a word, such as "
                "re.compile(pattern).fullmatch or members.__contains__."
            )
        return comparison.margin(self._reader, language, max_length, _as_cut_point(cut_point) + _TIE)

    def counterexample(self, other: "Automaton") -> Any:
        """A shortest word that the two machines accept with different probabilities, or `None` if there is none.

        The machines may be of different kinds. A difference that rounding or `uncertainty` explains does not count.
        If that hides it on all short words, the result is a long word that shows it, possibly a `Repeat`.
        """
        check_automaton(other, "other")
        return comparison.counterexample(self._reader, other._reader)

    def is_equivalent(self, other: "Automaton") -> bool:
        """Whether the two machines accept every word with the same probability."""
        return self.counterexample(other) is None

    def to_json(self) -> str:
        """The machine as JSON, which `from_json` reads back exactly."""
        return storage.write(self)

    def to_qiskit(self, word: Any, *, measure: bool = True) -> Any:
        """A Qiskit circuit that runs a word. It needs the `qiskit` extra.

        The register "state" holds a state's index, padded to a power of two. A run accepts if the index that is
        measured is in `circuit.metadata["accepting"]`. A measure-many automaton uses one more qubit.

        Args:
            word: The word.
            measure: Whether to end with the measurement.
        """
        accepting = np.flatnonzero(self._accepts).tolist()
        return circuits.circuit(self.initial, self._steps(word), self._halts, accepting, measure)

    def __setattr__(self, name: str, value: Any) -> None:
        if hasattr(self, "_reader"):
            raise AttributeError(f"An automaton is immutable, so {name} cannot be set. Build another one.")
        super().__setattr__(name, value)

    def __repr__(self) -> str:
        return f"<{type(self).__name__}: {len(self.states)} states, alphabet {self.alphabet}>"

    def _one_or_many(self, words: Any) -> Any:
        return self.probability(words) if isinstance(words, (str, Repeat)) else self.probabilities(words)

    def _steps(self, word: Any) -> list[tuple[Hashable, Array]]:
        """The markers and symbols of a run, with their matrices."""
        word = self._reader.checked(word)
        if (size := length(word)) * (len(self.states) + 8) > _MAX_SPELLED:
            raise WordError(f"A word of {size:,} symbols is too long to list step by step. Ask for its probability.")
        letters = list(self.transitions.items())
        steps = [("start", self.start), *(letters[code] for code in self._reader.alphabet.prefix(word, size))]
        return [(label, matrix) for label, matrix in [*steps, ("end", self.end)] if matrix is not None]

    def _reduce(self, alphabet: Alphabet) -> Reader:
        alive, accepts = np.flatnonzero(~self._halts), np.flatnonzero(self._accepts & self._halts)
        first = self.initial if self.start is None else self.start @ self.initial
        identity = np.eye(len(first))
        entries, exits = identity[:, alive], identity[[*alive, *accepts]]
        vector, accepted = first[alive], float(blocks.weight(first[accepts]))
        if self._starts_halting or not len(alive):
            # What has not been measured yet gets a coordinate of its own, to which nothing leads back.
            entries, exits = np.column_stack([first, entries]), np.vstack([np.zeros(len(first)), exits])
            vector = np.pad([float(self._starts_halting)], (0, len(alive)))
            accepted *= not self._starts_halting
        letters = blocks.shortened(exits @ np.stack(list(self.transitions.values())) @ entries)
        last = (identity if self.end is None else self.end)[self._accepts] @ entries
        return Reader(alphabet, vector, accepted, letters, last, np.array(list(self.uncertainty.values())))

    @property
    def _starts_halting(self) -> bool:
        """Whether the first symbol meets amplitude on a halting state."""
        return self.start is None and bool(self.initial[self._halts].any())

    def _read_initial(self, initial: Any) -> Array:
        if isinstance(initial, (str, Integral)) or self._is_name(initial):
            return self._read_states([initial], "initial").astype(float)
        vector = as_unit_vectors(initial, "initial", len(self.states))
        if vector.ndim != 1:
            raise ValueError(f"initial has shape {vector.shape}. Pass a state, or one vector of amplitudes.")
        return vector

    def _read_states(self, given: Any, name: str) -> Array:
        """Which states are listed, by name or, unless some name is an integer, by index."""
        places = {state: place for place, state in enumerate(self.states)}
        if not any(isinstance(state, Integral) for state in self.states):
            places |= {place: place for place in range(len(self.states))}
        chosen = np.zeros(len(self.states), bool)
        for state in given if isinstance(given, Iterable) and not isinstance(given, str) else [given]:
            if isinstance(state, (bool, np.bool_)) or not isinstance(state, Hashable) or state not in places:
                known = ", ".join(map(repr, self.states[:30])) + ", …" * (len(self.states) > 30)
                raise ValueError(f"{name} has {state!r}, which is not a state. The states are {known}.")
            chosen[places[state]] = True
        return chosen

    def _is_name(self, value: Any) -> bool:
        return isinstance(value, Hashable) and value in self.states

    def _names(self, mask: Array) -> tuple[Hashable, ...]:
        return tuple(state for state, chosen in zip(self.states, mask, strict=True) if chosen)


def check_automaton(value: Any, name: str) -> None:
    if not isinstance(value, Automaton):
        raise TypeError(f"{name} is a {type(value).__name__}. Pass a MeasureOnce or a MeasureMany.")


def _as_cut_point(value: Any) -> float:
    if (number := as_number(value, "cut_point")) > 1:
        raise ValueError(f"cut_point is {number:g}. It must be a probability, from 0 to 1.")
    return number


def _frozen(array: Array) -> Array:
    array = np.ascontiguousarray(array)
    array.flags.writeable = False
    return array
