"""Comparing an automaton with a language, and with another automaton."""

from collections import deque
from collections.abc import Callable, Hashable, Iterator, Sequence
from dataclasses import dataclass
from itertools import chain, islice, product
from typing import Any, NamedTuple

import numpy as np

from quiverflow.automata import blocks
from quiverflow.automata.reading import ERROR_BUDGET, Reader
from quiverflow.automata.words import repeat
from quiverflow.checks import Array, as_count
from quiverflow.linalg import adjoint, outer

_MAX_WORDS, _MAX_SYMBOLS, _MAX_BASIS = 1 << 24, 1 << 29, 8193**2
_ROUNDING, _INDEPENDENT = 1e-12, 1e-9


@dataclass(frozen=True)
class Margin:
    """The words on which a machine comes nearest to being wrong. A word is `None` if there is none of its kind.

    Attributes:
        member: The member of the language that is least likely to be accepted.
        member_probability: Its probability, or 1.
        non_member: The non-member that is most likely to be accepted.
        non_member_probability: Its probability, or 0.
    """

    member: Any
    member_probability: float
    non_member: Any
    non_member_probability: float

    @property
    def error(self) -> float:
        """The largest probability of a wrong answer."""
        return max(1 - self.member_probability, self.non_member_probability)

    @property
    def cut_point(self) -> float:
        """The cut point midway between the two probabilities."""
        return (self.member_probability + self.non_member_probability) / 2

    @property
    def margin(self) -> float:
        """How far every word stays from `cut_point`. It is positive if that cut point recognises the language."""
        return (self.member_probability - self.non_member_probability) / 2


def margin(reader: Reader, language: Callable[[Any], Any] | None, max_length: int, cut_point: float) -> Margin:
    max_length = as_count(max_length, "max_length", minimum=0)
    worst: dict[bool, tuple[Any, float]] = {True: (None, 1.0), False: (None, 0.0)}
    words = _all_words(reader, max_length)
    while chunk := list(islice(words, max(1, (1 << 21) // (max_length + 1)))):
        chances = reader.probabilities(chunk)
        members = chances > cut_point if language is None else np.array([bool(language(word)) for word in chunk])
        for side, sign in (True, -1), (False, 1):
            if len(places := np.flatnonzero(members == side)):
                badness = sign * chances[places]
                # Of words that tie to within rounding, the shortest is the most use.
                place = places[np.argmax(badness >= badness.max() - _ROUNDING)]
                if worst[side][0] is None or badness.max() > sign * worst[side][1] + _ROUNDING:
                    worst[side] = chunk[place], float(chances[place])
    return Margin(*worst[True], *worst[False])


def _all_words(reader: Reader, max_length: int) -> Iterator[Any]:
    symbols, words, letters = reader.alphabet.symbols, 0, 0
    for size in range(max_length + 1):
        words, letters = words + len(symbols) ** size, letters + size * len(symbols) ** size
        if words > _MAX_WORDS or letters > _MAX_SYMBOLS:
            raise ValueError(f"max_length is {max_length}: too many words to list. It can be {size - 1} at most.")
    tuples: Any = chain.from_iterable(product(symbols, repeat=size) for size in range(max_length + 1))
    return map("".join, tuples) if isinstance(reader.alphabet.spell([]), str) else tuples


def check_alphabets(first: Sequence[Hashable], second: Sequence[Hashable]) -> None:
    if odd := [symbol for symbol in (*first, *second) if (symbol in first) != (symbol in second)]:
        raise ValueError(f"Only one of the machines reads {odd[0]!r}. They must have the same alphabet.")


class _Visit(NamedTuple):
    """A word, its run on both machines, and the direction that it adds to the span of those before it."""

    codes: tuple[int, ...]
    vectors: list[Array]
    lead: float
    error: float
    direction: Array


def counterexample(first: Reader, second: Reader) -> Any:
    """Search words in order of length, going on only from those that reach something new (Tzeng, 1992).

    The difference in probability is linear in both density matrices and the lead in acceptance so far, so there are
    finitely many. Symbols act on orthonormal directions, as in Arnoldi's method: the words' own states can be too
    nearly parallel to tell apart.
    """
    symbols = first.alphabet.symbols
    check_alphabets(symbols, second.alphabet.symbols)
    order = [second.alphabet.index[symbol] for symbol in symbols]
    pairs = list(zip(first.letters, second.letters[order], strict=True))
    errors = first.errors + second.errors[order]
    vectors, lead = [first.vector, second.vector], first.accepted - second.accepted
    direction = _pack([outer(vector) for vector in vectors], lead)
    # Markers and initial states that were typed with the matrices are about as far off as one symbol.
    pending = deque([_Visit((), vectors, lead, _ROUNDING + 2 * errors.max(), direction)])
    basis = _Basis(len(direction))
    while pending:
        visits = [pending.popleft() for _ in range(min(len(pending), 64))]
        for visit in visits:
            ends = [
                blocks.weight(one.last @ vector) for one, vector in zip((first, second), visit.vectors, strict=True)
            ]
            if abs(visit.lead + ends[0] - ends[1]) > visit.error:
                return first.alphabet.spell(visit.codes)
        for place, direction in basis.extend(np.array([visit.direction for visit in visits])):
            visit = visits[place]._replace(direction=direction)
            pending += [_step(visit, code, pair, errors[code]) for code, pair in enumerate(pairs)]
    return _slow_drift(first, second, float(errors.max()))


def _slow_drift(first: Reader, second: Reader, error: float) -> Any:
    """A power on which machines differ, where on short words the difference is too small to trust."""
    symbols = range(len(first.errors))
    bases = [first.alphabet.spell(codes) for codes in [*([code] for code in symbols), symbols]]
    for count, base in product((4**exponent for exponent in range(1, 16)), bases):
        if (bound := count * len(base) * (error + _ROUNDING)) <= ERROR_BUDGET:
            word = repeat(base, count)
            if abs(first.probability(word) - second.probability(word)) > 2 * bound:
                return base * count if count <= 1024 else word
    return None


def _step(visit: _Visit, code: int, pair: tuple[Array, Array], error: float) -> _Visit:
    vectors, densities, lead, direction_lead, start = [], [], visit.lead, visit.direction[-1], 0
    for sign, block, vector in zip((1, -1), pair, visit.vectors, strict=True):
        size = len(vector)
        square = visit.direction[start : start + size**2].reshape(size, size)
        density = (square + square.T) / 2 + 0.5j * (square - square.T)
        survive, accept = block[:size], block[size:]
        vectors.append(survive @ vector)
        densities.append(survive @ density @ adjoint(survive))
        lead += sign * float(blocks.weight(accept @ vector))
        direction_lead += sign * np.vdot(accept, accept @ density).real
        start += size**2
    return _Visit((*visit.codes, code), vectors, lead, visit.error + error, _pack(densities, direction_lead))


def _pack(densities: list[Array], lead: float) -> Array:
    """Real coordinates: a Hermitian matrix's real part is symmetric and its imaginary part is not, so they can add."""
    return np.concatenate([*((density.real + density.imag).ravel() for density in densities), [lead]])


class _Basis:
    """Orthonormal rows that grow by Gram-Schmidt, done twice for accuracy."""

    def __init__(self, size: int) -> None:
        # Rows that are never written take no memory.
        self.rows, self.count = np.empty((min(size, _MAX_BASIS // size), size)), 0

    def extend(self, vectors: Array) -> Iterator[tuple[int, Array]]:
        """Add each vector that is independent, and yield its place and its new direction."""
        before = self.count
        for place, vector in enumerate(_remainder(vectors, self.rows[:before])):
            vector = _remainder(vector, self.rows[before : self.count])
            if (size := np.linalg.norm(vector)) <= _INDEPENDENT or self.count == len(vector):
                continue
            if size < 1e-4:
                vector = _remainder(vector, self.rows[: self.count])
            if self.count == len(self.rows):
                raise ValueError(
                    f"These machines agree on {self.count:,} independent words, and are too large to compare further. "
                    "Two machines of up to 64 states always fit."
                )
            self.rows[self.count] = vector / np.linalg.norm(vector)
            self.count += 1
            yield place, self.rows[self.count - 1]


def _remainder(vectors: Array, rows: Array) -> Array:
    for _ in range(2):
        vectors = vectors - vectors @ rows.T @ rows
    return vectors
