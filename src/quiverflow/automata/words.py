"""Words, their huge powers, and batches of them as flat arrays of indices."""

import copy
from collections.abc import Hashable, Iterable, Sequence
from dataclasses import dataclass
from itertools import chain
from numbers import Integral
from typing import Any, NamedTuple

import numpy as np

from quiverflow.checks import Array, as_array, as_count


class WordError(ValueError):
    """A word that an automaton cannot read.

    Attributes:
        reason: What is wrong, without the word's index.
        word: The word's index in its batch, or `None`.
        position: The index of the offending symbol, or `None`.
    """

    def __init__(self, reason: str, word: int | None = None, position: int | None = None) -> None:
        super().__init__(reason, word, position)
        self.reason, self.word, self.position = reason, word, position

    def __str__(self) -> str:
        return self.reason if self.word is None else f"Word {self.word}: {self.reason}"


@dataclass(frozen=True)
class Repeat:
    """A word written with powers, which is never spelled out. Make one with `repeat`, and join words with `+`."""

    parts: tuple[tuple[Any, int], ...]
    __array_ufunc__ = None

    @property
    def length(self) -> int:
        """The number of symbols."""
        return sum(length(word) * count for word, count in self.parts)

    def __add__(self, other: Any) -> "Repeat":
        return Repeat(self.parts + (other if isinstance(other, Repeat) else repeat(other, 1)).parts)

    def __radd__(self, other: Any) -> "Repeat":
        return repeat(other, 1) + self


def repeat(word: Any, count: int) -> Repeat:
    """`word`, `count` times over, as in `"b" + repeat("a", 10**9)`. The work grows with the logarithm of `count`."""
    count = as_count(count, "count", minimum=0)
    word = copy.copy(as_word(word))
    return Repeat(((word, count),) if count and length(word) else ())


def as_word(word: Any) -> Any:
    """One word as a string, a `Repeat`, an array of integers or a tuple."""
    if isinstance(word, (str, Repeat)):
        return word
    return _as_integers(word) if _is_integer_array(word) else _as_tuple(word)


def length(word: Any) -> int:
    return word.length if isinstance(word, Repeat) else len(word)


class Batch(NamedTuple):
    """Words as indices into an alphabet: word `i` is `codes[offsets[i] : offsets[i + 1]]`."""

    codes: Array
    offsets: Array


class Alphabet:
    """Turns words into indices."""

    def __init__(self, symbols: Iterable[Hashable]) -> None:
        self.symbols = tuple(symbol.item() if isinstance(symbol, np.generic) else symbol for symbol in symbols)
        self.index = {symbol: code for code, symbol in enumerate(self.symbols)}
        if not self.symbols or len(self.index) < len(self.symbols):
            raise ValueError(f"The alphabet is {self.symbols}. It needs at least one symbol, and each only once.")
        self._unknown = len(self.symbols)
        self._dtype = np.uint8 if self._unknown < 256 else np.uint32
        self._characters = {ord(s): code for s, code in self.index.items() if isinstance(s, str) and len(s) == 1}
        named = {s: code for s, code in self.index.items() if isinstance(s, Integral)}
        # An array holds the symbols themselves if any is an integer, and otherwise their indices.
        self.integers: dict[Any, int] = named or {code: code for code in range(self._unknown)}
        self._bytes = bytes(self._characters.get(byte, self._unknown) % 256 for byte in range(256))

    def spell(self, codes: Iterable[int]) -> Any:
        """The word with these indices: a string if every symbol is one character, and otherwise a tuple."""
        symbols: Any = tuple([self.symbols[code] for code in codes])
        return "".join(symbols) if len(self._characters) == len(self.symbols) else symbols

    def prefix(self, word: Any, size: int) -> Array:
        """The indices of the first `size` symbols of any word."""
        if not isinstance(word, Repeat):
            return self.encode_one(word[:size])
        codes = np.empty(0, self._dtype)
        for part, count in word.parts:
            room = size - len(codes)
            codes = np.append(codes, np.resize(self.prefix(part, room), min(room, count * length(part))))
        return codes

    def check_power(self, word: Repeat, offset: int = 0) -> None:
        """Refuse an unknown symbol, with its position in the whole word."""
        for part, count in word.parts:
            if isinstance(part, Repeat):
                self.check_power(part, offset)
            else:
                self.encode_one(part, offset)
            offset += count * length(part)

    def encode_one(self, word: Any, offset: int = 0) -> Array:
        try:
            return self.encode([word]).codes
        except WordError as error:
            if not offset or error.position is None:
                raise WordError(error.reason, None, error.position) from None
            position = offset + error.position
            raise WordError(f"{error.reason} It is at position {position} of the whole word.", None, position) from None

    def encode(self, words: Any, lengths: Any = None) -> Batch:
        """Read a sequence of words, or the rows of an integer array up to their `lengths`."""
        if _is_integer_array(words):
            flat, sizes = _unpad(_as_integers(words, ndim=2), lengths)
        elif lengths is not None:
            raise TypeError("lengths is for a padded array of integers. Other words have lengths of their own.")
        else:
            flat, sizes = self._flatten(words)
        offsets = np.zeros(len(sizes) + 1, np.int64)
        np.cumsum(sizes, out=offsets[1:])
        codes = self._look_up(flat)
        if len(codes) and codes.max() == self._unknown:
            place = int(codes.argmax())
            word = int(np.searchsorted(offsets, place, side="right")) - 1
            raise self._unknown_symbol(flat[offsets[word] : offsets[word + 1]], word, place - int(offsets[word]))
        return Batch(codes, offsets)

    def _flatten(self, words: Sequence[Any]) -> tuple[Any, Array]:
        flat: Any
        try:
            flat = "".join(words)
        except TypeError:
            if all(map(_is_integer_array, words)):
                flat = np.concatenate([_as_integers(word) for word in words], dtype=np.int64, casting="unsafe")
            else:
                words = [self._symbols_of(word, place) for place, word in enumerate(words)]
                flat = list(chain.from_iterable(words))
        return flat, np.fromiter(map(len, words), np.int64, len(words))

    def _symbols_of(self, word: Any, place: int) -> Sequence[Any]:
        if isinstance(word, (list, tuple, str)):
            return word
        if not _is_integer_array(word):
            return _as_tuple(word, place)
        try:
            return self.spell(self.encode_one(word))
        except WordError as error:
            raise WordError(error.reason, place, error.position) from None

    def _look_up(self, flat: Any) -> Array:
        if isinstance(flat, str):
            if flat.isascii() and self._dtype == np.uint8:
                return np.frombuffer(bytearray(flat, "ascii").translate(self._bytes), np.uint8)
            return self._translate(np.array(flat)[None].view(np.uint32)[: len(flat)], self._characters)
        if isinstance(flat, np.ndarray):
            return self._translate(flat, self.integers)
        try:
            return np.fromiter(map(self.index.__getitem__, flat), self._dtype, len(flat))
        except (KeyError, TypeError):
            return np.array([self._code(symbol) for symbol in flat], self._dtype)

    def _code(self, symbol: Any) -> int:
        try:
            return self.index.get(symbol, self._unknown)
        except TypeError:
            return self._unknown

    def _translate(self, values: Array, codes: dict[Any, int]) -> Array:
        if len(values) and values.min() >= 0 and (largest := int(values.max())) < max(len(values), 256):
            table = np.full(largest + 1, self._unknown, self._dtype)
            for value, code in codes.items():
                if 0 <= value <= largest:
                    table[value] = code
            return table.take(values)
        distinct, places = np.unique(values, return_inverse=True)
        return np.array([codes.get(value, self._unknown) for value in distinct.tolist()], self._dtype)[places]

    def _unknown_symbol(self, word: Any, index: int, position: int) -> WordError:
        start = max(0, position - 15)
        shown, advice = word[start : start + 30], ""
        if isinstance(word, np.ndarray):
            shown = shown.tolist()
            if not any(isinstance(symbol, Integral) for symbol in self.symbols):
                advice = f" An array holds indices into it, from 0 to {self._unknown - 1}."
        elif isinstance(word, str) and len(self._characters) < len(self.symbols):
            advice = " A string is read one character at a time: pass a list of symbols."
        excerpt = f"{'…' * (start > 0)}{shown!r}{'…' * (start + 30 < len(word))}"
        known = ", ".join(map(repr, self.symbols[:30])) + ", …" * (len(self.symbols) > 30)
        reason = f"Unknown symbol {shown[position - start]!r} at position {position} of {excerpt}."
        return WordError(f"{reason} The alphabet is {known}.{advice}", index, position)


def as_words(words: Any) -> Any:
    """A batch as a list, or as an array of integers."""
    if isinstance(words, (str, Repeat)):
        raise TypeError("words must be a batch of words, not one word. Put it in a list.")
    if isinstance(words, list) or _is_integer_array(words):
        return words
    return words.tolist() if isinstance(words, np.ndarray) and words.dtype.kind == "U" else list(words)


def _is_integer_array(value: Any) -> bool:
    return hasattr(value, "__array__") and np.asarray(value).dtype.kind in "iub"


def _as_integers(values: Any, ndim: int = 1) -> Array:
    array = np.asarray(values)
    if array.ndim != ndim:
        wanted = "A word has one axis" if ndim == 1 else "A batch has a row for each word"
        raise ValueError(f"An array of symbols has shape {array.shape}. {wanted}.")
    return array.view(np.uint8) if array.dtype == bool else array


def _as_tuple(word: Any, place: int | None = None) -> tuple[Any, ...]:
    if isinstance(word, (Repeat, set, frozenset)) or not isinstance(word, Iterable):
        found = "A power cannot be spelled out here" if isinstance(word, Repeat) else f"{word!r} is not a word"
        raise WordError(f"{found}. Pass a string, a sequence of symbols or an array of integers.", place)
    return tuple(word.tolist() if isinstance(word, np.ndarray) else word)


def _unpad(rows: Array, lengths: Any) -> tuple[Array, Array]:
    count, width = rows.shape
    if lengths is None or not count:
        return rows.reshape(-1), np.full(count, width)
    sizes = as_array(lengths, "lengths")
    if sizes.dtype.kind not in "iu" or sizes.shape != (count,) or sizes.min() < 0 or sizes.max() > width:
        raise ValueError(f"lengths must hold {count} integers from 0 to {width}, one for each row.")
    return rows[np.arange(width) < sizes[:, None]], sizes.astype(np.int64)
