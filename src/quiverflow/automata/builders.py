"""Well-known automata."""

from collections.abc import Hashable, Mapping, Sequence
from typing import Any

import numpy as np
from scipy.linalg import block_diag

from quiverflow.automata.kinds import MeasureMany, MeasureOnce
from quiverflow.automata.unitaries import complete_unitary
from quiverflow.checks import Array, as_count, as_number

_MAX_MODULUS, _MAX_ROTATIONS = 1_000_003, 512


def mod_p(
    modulus: int, error: float = 0.1, *, symbol: Hashable = "a", multipliers: Sequence[int] | None = None
) -> MeasureOnce:
    """Recognise the words whose length `modulus` divides, with about `log(modulus) / error` states.

    This is the automaton of Ambainis and Freivalds (1998): planes that turn by `2πk / modulus` for several `k`. Members
    are always accepted. The multipliers `k` are searched for, and checked against every remainder.

    Args:
        modulus: From 2 to 1,000,003. It need not be prime.
        error: The largest probability with which any other word may be accepted.
        symbol: The only symbol.
        multipliers: Use these `k` instead, whatever their error.
    """
    modulus = as_count(modulus, "modulus", minimum=2)
    if multipliers is None:
        multipliers = _search(modulus, as_number(error, "error"))
    angles = [2 * np.pi * (as_count(k, "A multiplier", minimum=0) % modulus) / modulus for k in multipliers]
    as_count(len(angles), "The number of multipliers")
    turn = block_diag(*([[np.cos(angle), -np.sin(angle)], [np.sin(angle), np.cos(angle)]] for angle in angles))
    initial = np.tile([len(angles) ** -0.5, 0], len(angles))
    return MeasureOnce({symbol: turn}, initial, [0], end=complete_unitary({0: initial}).T)


def _search(modulus: int, error: float) -> list[int]:
    """Add, one at a time, the multiplier that most lowers the large values of `|Σ cos(2πkj / modulus)|`."""
    if modulus > _MAX_MODULUS:
        raise ValueError(f"modulus is {modulus:,}, past the limit of {_MAX_MODULUS:,}. Pass multipliers of your own.")
    half, rng = modulus // 2, np.random.default_rng(0)
    cosines, remainders = np.cos(2 * np.pi * np.arange(modulus) / modulus), np.arange(1, half + 1)
    chosen: list[int] = []
    sums = np.zeros(half)

    def scores(totals: Array) -> Array:
        squares = totals * totals
        return np.vecdot(squares * squares, squares * squares)

    # Planes that cannot cancel each other leave a mean square of 1 / (2 · rotations), so stop before starting.
    hopeless = modulus > 4 * _MAX_ROTATIONS and error * 4 * _MAX_ROTATIONS < 1
    while len(chosen) < min(modulus - 1, _MAX_ROTATIONS) and not hopeless:
        candidates = rng.choice(half + 1, min(half + 1, max(4, (1 << 19) // half)), replace=False)
        totals = sums + cosines[np.outer(candidates, remainders) % modulus]
        best = scores(totals).argmin()
        chosen.append(int(candidates[best]))
        sums = totals[best]
        if (abs(sums).max() / len(chosen)) ** 2 <= error:
            return sorted(chosen)
    if modulus <= _MAX_ROTATIONS:
        return list(range(modulus))
    raise ValueError(f"error={error:g} needs over {2 * _MAX_ROTATIONS:,} states at this modulus. Allow a larger one.")


def permutation_automaton(transitions: Mapping[Any, Any], initial: Hashable, accepting: Any) -> MeasureOnce:
    """A deterministic automaton in which every symbol permutes the states. Each probability is exactly 0 or 1.

    Args:
        transitions: For each symbol, a mapping from each state to the next, or a list of the next state of 0, 1, ….
        initial: The initial state.
        accepting: The accepting states.
    """
    moves = {
        symbol: dict(move) if isinstance(move, Mapping) else dict(enumerate(move))
        for symbol, move in transitions.items()
    }
    states = list(dict.fromkeys(state for move in moves.values() for state in (*move, *move.values())))
    places = {state: place for place, state in enumerate(states)}
    for symbol, move in moves.items():
        for verb, listed in ("from", move), ("to", set(move.values())):
            if missing := [state for state in states if state not in listed]:
                raise ValueError(f"Symbol {symbol!r} is not a permutation: it has no move {verb} state {missing[0]!r}.")
    identity = np.eye(len(states))
    matrices = {symbol: identity[:, [places[move[state]] for state in states]] for symbol, move in moves.items()}
    return MeasureOnce(matrices, initial, accepting, states=states)


def a_star_b_star() -> MeasureMany:
    """Recognise `a*b*` with probability `p = 0.68…`, the root of `p³ + p = 1` (Ambainis and Freivalds, 1998)."""
    p = float(np.cbrt(0.5 + np.sqrt(31 / 108)) + np.cbrt(0.5 - np.sqrt(31 / 108)))
    low, high = np.sqrt(1 - p), np.sqrt(p)
    _, second, accept, reject = np.eye(4)
    initial = np.array([low, high, 0, 0])
    return MeasureMany(
        {
            "a": complete_unitary({0: low * initial + high * reject, 1: high * initial - low * reject}),
            "b": complete_unitary({0: reject, 1: second}),
        },
        initial,
        ["accept"],
        ["reject"],
        end=complete_unitary({0: reject, 1: accept}),
        states=["q0", "q1", "accept", "reject"],
    )
