"""A pass is a compiled function bound to its arrays, which a sweep can call on any range of rows.

Passes share one C signature, so each is compiled once, alone, and any sequence of them runs without the GIL.
"""

import itertools
import sys
from collections.abc import Callable, Hashable
from typing import Any, NamedTuple

import numba
import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

from quiverflow.native.compile import cached, inline, specialised, type_key
from quiverflow.native.devices import current
from quiverflow.native.memory import address, emit_array

_WORD = ir.IntType(64)
_SIGNATURE = types.int64(*[types.int64] * 7, types.float64, types.float64)
_entries: dict[Hashable, Any] = {}

# `specialised` gives each copy of `_entry` its own values of these.
_body: Any = None
_argument_types: Any = None
_scratch_type: Any = None


class Job(NamedTuple):
    """The first argument of a pass's function: what to do on this call.

    By convention the function sets `target = keep * base + gain * result` for each piece from `start` to `stop`.
    On a GPU that is one row, of which the thread has just the `column`.
    """

    start: int
    stop: int
    segments: int
    width: int
    keep: float
    gain: float
    scratch: np.ndarray
    column: int


class Pass(NamedTuple):
    """One step of a sweep. Make it with `bind`.

    Attributes:
        reach: How many pieces away from the one that it writes it may read.
        cost: A rough time for one element of the target, in nanoseconds.
        scratch: The elements of working memory that it needs.
    """

    function: Callable[..., None]
    arguments: tuple[Any, ...]
    reach: int
    cost: float
    scratch: int
    entry: int
    words: np.ndarray
    words_address: int
    keep: float = 0.0
    gain: float = 1.0

    def scaled(self, keep: float, gain: float) -> "Pass":
        """The same pass with other coefficients."""
        return Pass(*self[:-2], keep, gain)


@inline
def piece(job: Job, index: int) -> tuple[int, int, int]:
    """The row of a piece and its range of columns. Pieces are whole rows, unless rows are very long."""
    if job.column >= 0:
        return index, job.column, job.column + 1
    if job.segments == 1:
        return index, 0, job.width
    row, segment = divmod(index, job.segments)
    length = -(-job.width // (16 * job.segments)) * 16
    return row, min(segment * length, job.width), min(segment * length + length, job.width)


def bind(
    function: Callable[..., None], dtype: Any, *arguments: Any, reach: int = 0, cost: float = 0.3, scratch: int = 0
) -> Pass:
    """Bind an `inline` function of `(job, *arguments)`, compiling it if need be.

    Arguments are C-ordered arrays, integers, floats, None, and tuples or named tuples of these. The length of a
    tuple is a constant to the compiler. `dtype` is that of `job.scratch`.
    """
    if current().gpu is not None:
        return Pass(function, arguments, reach, cost, scratch, 0, np.empty(0), 0)
    key = np.dtype(dtype).char, type_key(arguments)
    if (function, key) not in _entries:
        kinds = {"_argument_types": numba.typeof(arguments), "_scratch_type": numba.from_dtype(np.dtype(dtype))[::1]}
        entry = specialised(_entry, function, key, _body=function, **kinds)
        _entries[function, key] = cached(numba.cfunc, entry, _SIGNATURE)
    words = np.array(encode(arguments), np.int64)
    return Pass(function, arguments, reach, cost, scratch, _entries[function, key].address, words, address(words))


def encode(values: tuple[Any, ...]) -> list[int]:
    """Arguments as 64-bit words. Floats are their bits, and arrays their address and shape."""
    words: list[int] = []
    for value in values:
        if type(value) is int:
            words.append(value)
        elif isinstance(value, tuple):
            words += encode(value)
        elif getattr(value, "ndim", 0):
            assert value.flags.c_contiguous, "a pass takes arrays in C order"
            words += address(value), *value.shape
        elif isinstance(value, (float, np.floating)):
            words.append(int.from_bytes(np.asarray(value).tobytes(), sys.byteorder, signed=True))
        elif value is not None:
            words.append(int(value))
    return words


def _emit_decoded(context: Any, builder: ir.IRBuilder, kind: Any, next_word: Callable[[], ir.Value]) -> ir.Value:
    if isinstance(kind, types.Array):
        data = builder.inttoptr(next_word(), cgutils.voidptr_t)
        return emit_array(context, builder, kind, data, [next_word() for _ in range(kind.ndim)])
    if isinstance(kind, types.BaseTuple):
        return context.make_tuple(builder, kind, [_emit_decoded(context, builder, item, next_word) for item in kind])
    if kind == types.none:
        return context.get_dummy_value()
    if isinstance(kind, types.Float):
        return builder.bitcast(builder.trunc(next_word(), ir.IntType(kind.bitwidth)), context.get_value_type(kind))
    return context.cast(builder, next_word(), types.int64, kind)


@intrinsic
def decode(_: Any, words: Any, reference: Any) -> Any:
    """Rebuild arguments of the type `reference` from what `encode` gave, as a tuple or at an address."""

    def emit(context: Any, builder: ir.IRBuilder, signature: Any, values: Any) -> ir.Value:
        if isinstance(words, types.BaseTuple):
            stream = iter(cgutils.unpack_tuple(builder, values[0]))
        else:
            first = builder.inttoptr(values[0], _WORD.as_pointer())
            stream = (builder.load(builder.gep(first, [_WORD(number)])) for number in itertools.count())
        return _emit_decoded(context, builder, signature.return_type, stream.__next__)

    return reference.instance_type(words, reference), emit


@intrinsic
def _flat_array(_: Any, start: Any, size: Any, reference: Any) -> Any:
    def emit(context: Any, builder: ir.IRBuilder, signature: Any, values: Any) -> ir.Value:
        return _emit_decoded(context, builder, signature.return_type, iter(values).__next__)

    return reference.instance_type(start, size, reference), emit


def _entry(
    words: int, start: int, stop: int, segments: int, width: int, scratch: int, size: int, keep: float, gain: float
) -> int:
    job = Job(start, stop, segments, width, keep, gain, _flat_array(scratch, size, _scratch_type), -1)
    _body(job, *decode(words, _argument_types))
    return 1  # A C callback that raises returns 0.


@intrinsic
def call_entry(_: Any, entry: Any, arguments: Any) -> Any:
    """Call a pass's entry point, by its address, with a tuple of `_entry`'s arguments."""

    def emit(context: Any, builder: ir.IRBuilder, _: Any, values: Any) -> ir.Value:
        kind = ir.FunctionType(_WORD, [context.get_value_type(each) for each in _SIGNATURE.args])
        return builder.call(builder.inttoptr(values[0], kind.as_pointer()), cgutils.unpack_tuple(builder, values[1]))

    return types.int64(types.int64, types.Tuple(_SIGNATURE.args)), emit
