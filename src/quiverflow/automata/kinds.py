"""The two kinds of automaton, and the ways to combine them."""

from collections.abc import Hashable, Iterable, Mapping, Sequence
from typing import Any

import numpy as np
from scipy.linalg import block_diag

from quiverflow.automata import storage
from quiverflow.automata.automaton import Automaton, check_automaton
from quiverflow.automata.comparison import check_alphabets
from quiverflow.automata.machines import Machine
from quiverflow.checks import Array, as_floats, check_finite, check_probabilities, check_shape

_MAX_STATES = 4096


class MeasureOnce(Automaton):
    """An automaton that is measured once, after the whole word (Jeffreys and Lau, Definition 1.1).

    Matrices that are unitary to four decimals are made exactly unitary.

    Args:
        transitions: A unitary matrix for each symbol.
        initial: A state, or a unit vector of amplitudes.
        accepting: The accepting states.
        start: A unitary matrix for the start marker, applied before the word.
        end: One for the end marker, applied after it.
        states: A name for each state. States are then given by name or by index.
        convention: With "columns" a symbol maps `v` to `U @ v`. With "rows", as in the paper, to `v @ U`.
        uncertainty: For any symbol, how far in norm its matrix may be off, if that is more than its entries show.
    """

    kind = "measure-once"

    def __init__(
        self,
        transitions: Mapping[Any, Any],
        initial: Any = 0,
        accepting: Any = (0,),
        *,
        start: Any = None,
        end: Any = None,
        states: Iterable[Hashable] | None = None,
        convention: str = "columns",
        uncertainty: Mapping[Any, float] | None = None,
    ) -> None:
        super().__init__(transitions, initial, accepting, (), start, end, states, convention, uncertainty)

    def complement(self) -> "MeasureOnce":
        """A machine that accepts with one minus this one's probability. Also written `~machine`."""
        return MeasureOnce(self.transitions, self.initial, self.rejecting, **_options(self))

    def product(self, other: "MeasureOnce") -> "MeasureOnce":
        """A machine that accepts when both do, so that probabilities multiply. Also written `first & second`."""
        check_automaton(other, "other")
        if not isinstance(other, MeasureOnce):
            raise TypeError(_NO_PRODUCT)
        check_alphabets(self.alphabet, other.alphabet)
        if (size := len(self.states) * len(other.states)) > _MAX_STATES:
            raise ValueError(f"The product would have {size:,} states, past the limit of {_MAX_STATES:,}.")
        start, end = (_join_markers([self, other], marker, np.kron) for marker in ("start", "end"))
        return MeasureOnce(
            {symbol: np.kron(matrix, other.transitions[symbol]) for symbol, matrix in self.transitions.items()},
            np.kron(self.initial, other.initial),
            np.flatnonzero(np.kron(self._accepts, other._accepts)),
            start=start,
            end=end,
            states=_distinct(f"({first},{second})" for first in self.states for second in other.states),
            uncertainty={symbol: error + other.uncertainty[symbol] for symbol, error in self.uncertainty.items()},
        )

    def union(self, other: "MeasureOnce") -> "MeasureOnce":
        """A machine that accepts when either does. Also written `first | second`."""
        return ~(~self & ~other)

    def to_measure_many(self) -> "MeasureMany":
        """An equivalent machine, which halts only at the end marker."""
        return _accepting_at_end(self, [], [], self._accepts)

    def to_machine(self) -> Machine:
        """The machine of Definition 1.2, whose generators are the symbols and whose `e*` measures at the end."""
        end = np.eye(len(self.states)) if self.end is None else self.end
        machine = Machine(self.transitions, end[self._accepts].conj().T)
        machine.uncertainty.update(self.uncertainty)
        return machine

    __invert__, __and__, __or__ = complement, product, union


class MeasureMany(Automaton):
    """An automaton that is measured after every step, and halts in an accepting or a rejecting state.

    Markers count as steps. Whatever has not halted after the end marker rejects.

    Args:
        transitions: A unitary matrix for each symbol.
        initial: A state, or a unit vector of amplitudes.
        accepting: The states that halt and accept.
        rejecting: The states that halt and reject.
        start: A unitary matrix for the start marker, applied before the word.
        end: One for the end marker, applied after it.
        states: A name for each state. States are then given by name or by index.
        convention: With "columns" a symbol maps `v` to `U @ v`. With "rows", to `v @ U`.
        uncertainty: For any symbol, how far in norm its matrix may be off, if that is more than its entries show.
    """

    kind = "measure-many"

    def __init__(
        self,
        transitions: Mapping[Any, Any],
        initial: Any = 0,
        accepting: Any = (),
        rejecting: Any = (),
        *,
        start: Any = None,
        end: Any = None,
        states: Iterable[Hashable] | None = None,
        convention: str = "columns",
        uncertainty: Mapping[Any, float] | None = None,
    ) -> None:
        super().__init__(transitions, initial, accepting, rejecting, start, end, states, convention, uncertainty)

    def complement(self) -> "MeasureMany":
        """A machine that accepts with one minus this one's probability. Also written `~machine`.

        It has new accepting states for whatever can outlast the end marker.
        """
        end = np.eye(len(self.states)) if self.end is None else self.end
        outlasts = ~self._halts & end[:, ~self._halts | (self.initial != 0)].any(axis=1)
        if not outlasts.any():
            return MeasureMany(self.transitions, self.initial, self.rejecting, self.accepting, **_options(self))
        return _accepting_at_end(self, np.flatnonzero(self._rejects), np.flatnonzero(self._accepts), outlasts)

    def __and__(self, other: Any) -> Any:
        raise TypeError(_NO_PRODUCT)

    __invert__, __or__ = complement, __and__


_NO_PRODUCT = (
    "Products are for measure-once automata: the languages of measure-many ones are not closed under intersection "
    "or union. A mixture works for both kinds."
)


def mixture(machines: Sequence[Automaton], weights: Any = None) -> Automaton:
    """A machine whose probability is the weighted mean of the others'. It is measure-once if they all are.

    Args:
        machines: Automata with one alphabet.
        weights: A probability for each; equal by default.
    """
    if not (parts := list(machines)):
        raise ValueError("machines is empty. Pass at least one automaton.")
    weights = as_floats(np.full(len(parts), 1 / len(parts)) if weights is None else weights, "weights").astype(float)
    check_shape(weights.shape, (len(parts),), "weights")
    check_finite(weights, "weights")
    check_probabilities(weights, "weights", advice="Pass a probability for each machine.", tolerance=1e-3)
    for place, machine in enumerate(parts):
        check_automaton(machine, f"machines[{place}]")
        check_alphabets(parts[0].alphabet, machine.alphabet)
    if any(part._starts_halting for part in parts) and any(part.start is not None for part in parts):
        raise ValueError("A machine that begins on a halting state has no start marker, and another has. Give it one.")
    once = all(isinstance(machine, MeasureOnce) for machine in parts)
    parts = [part.to_measure_many() if isinstance(part, MeasureOnce) and not once else part for part in parts]
    alphabet, amplitudes = parts[0].alphabet, np.sqrt(weights.clip(0) / weights.sum())
    arguments = (
        {symbol: block_diag(*(part.transitions[symbol] for part in parts)) for symbol in alphabet},
        np.concatenate([amplitude * part.initial for amplitude, part in zip(amplitudes, parts, strict=True)]),
        np.flatnonzero(np.concatenate([part._accepts for part in parts])),
    )
    options: dict[str, Any] = {marker: _join_markers(parts, marker, block_diag) for marker in ("start", "end")} | {
        "states": _distinct(f"{place}:{state}" for place, part in enumerate(parts) for state in part.states),
        "uncertainty": {symbol: max(part.uncertainty[symbol] for part in parts) for symbol in alphabet},
    }
    if once:
        return MeasureOnce(*arguments, **options)
    return MeasureMany(*arguments, np.flatnonzero(np.concatenate([part._rejects for part in parts])), **options)


def from_json(text: str | bytes) -> Automaton:
    """Read an automaton from the JSON that `to_json` writes, or that was written by hand."""
    kind, arguments = storage.read(text)
    try:
        return (MeasureOnce if kind == MeasureOnce.kind else MeasureMany)(**arguments)
    except TypeError as error:
        raise ValueError(str(error)) from None


def _options(machine: Automaton) -> dict[str, Any]:
    return {"start": machine.start, "end": machine.end, "states": machine.states, "uncertainty": machine.uncertainty}


def _join_markers(machines: Sequence[Automaton], marker: str, join: Any) -> Array | None:
    if all(getattr(machine, marker) is None for machine in machines):
        return None
    return join(*(np.eye(len(m.states)) if getattr(m, marker) is None else getattr(m, marker) for m in machines))


def _accepting_at_end(machine: Automaton, accepting: Any, rejecting: Any, moved: Array) -> MeasureMany:
    """Add an accepting state for each of `moved`, to which the end marker sends what it would have left there."""
    size, old = len(machine.states), np.flatnonzero(moved)
    new = size + np.arange(len(old))

    def padded(matrix: Array | None) -> Array:
        return block_diag(np.eye(size) if matrix is None else matrix, np.eye(len(new)))

    end = padded(machine.end)
    end[[*old, *new]] = end[[*new, *old]]
    return MeasureMany(
        {symbol: padded(matrix) for symbol, matrix in machine.transitions.items()},
        np.pad(machine.initial, (0, len(new))),
        [*accepting, *new],
        rejecting,
        start=None if machine.start is None else padded(machine.start),
        end=end,
        states=_distinct([*map(str, machine.states), *(f"{machine.states[place]}'" for place in old)]),
        uncertainty=machine.uncertainty,
    )


def _distinct(names: Iterable[str]) -> list[str]:
    """The names, with primes added to any that is taken."""
    taken: dict[str, None] = {}
    for name in names:
        while name in taken:
            name += "'"
        taken[name] = None
    return list(taken)
