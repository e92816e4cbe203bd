"""Moving lanes to and from arrays. Under `NUMBA_BOUNDSCHECK=1` every access is checked."""

import ctypes
import math
from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic
from numba.np.arrayobj import populate_array

from quiverflow.checks import is_on_gpu
from quiverflow.native.devices import cupy, current
from quiverflow.native.lanes import VECTOR_BYTES, as_lanes, lanes_of

MARGIN = 256
"""How many elements `load` may stray past either end of an array from `allocate`. They are zero."""


def allocate(shape: tuple[int, ...], dtype: Any, like: Any = None) -> np.ndarray:
    """Zeros that start on a cache line, with a margin on each side, beside `like` or else on the current device."""
    count, itemsize = math.prod(shape), np.dtype(dtype).itemsize
    on_gpu = current().resident if like is None else is_on_gpu(like)
    whole = (cupy() if on_gpu else np).zeros(count + 2 * MARGIN + 64 // itemsize, dtype)
    start = MARGIN + -address(whole) % 64 // itemsize
    return whole[start : start + count].reshape(shape)


def address(array: Any) -> int:
    """Where an array starts in memory."""
    if not isinstance(array, np.ndarray):
        return array.data.ptr
    try:
        # Three times as quick as `array.ctypes`, but only for arrays that are writable and not empty.
        return ctypes.addressof(ctypes.c_char.from_buffer(array))  # type: ignore[arg-type]
    except (TypeError, ValueError):
        return array.ctypes.data


def vector_width(dtype: Any) -> int:
    """How many lanes of `dtype` a register of the CPU has."""
    return VECTOR_BYTES // np.dtype(dtype).itemsize


def job_lanes(dtype: Any) -> int:
    """How many lanes of `dtype` a pass has on the current device."""
    return vector_width(dtype) if current().gpu is None else 1


@intrinsic
def lane_count(_: Any, array: Any) -> Any:
    """How many elements of `array` one `load` takes, as a constant."""
    return types.intp(array), lambda context, *_: context.get_constant(types.intp, lanes_of(array).width)


def _alignment(array: Any) -> int:
    return array.dtype.bitwidth // 8


def _lane_array(lanes: Any, ndim: int, layout: str) -> Any:
    """The type of an array of lanes. A register's worth may start at any element."""
    return types.Array(lanes, ndim, layout, aligned=lanes.width == 1)


def _address(context: Any, builder: ir.IRBuilder, kinds: Any, values: Any, margin: int = 0) -> ir.Value:
    """The address of `array[index]`, as a pointer to lanes. Negative indices do not wrap around."""
    (array_type, index_type), (array, index) = kinds[:2], values[:2]
    assert array_type.layout == "C", "lanes are neighbours in memory"
    several = isinstance(index_type, types.BaseTuple)
    pairs = zip(cgutils.unpack_tuple(builder, index), index_type, strict=True) if several else [(index, index_type)]
    indices = [context.cast(builder, value, kind, types.intp) for value, kind in pairs]
    array, lanes = context.make_array(array_type)(context, builder, array), lanes_of(array_type)
    if context.enable_boundscheck:
        *leading, last = cgutils.unpack_tuple(builder, array.shape)
        for axis, length in enumerate(leading):
            cgutils.do_boundscheck(context, builder, indices[axis], length, axis)
        room = builder.add(last, last.type(2 * margin - lanes.width + 1))
        cgutils.do_boundscheck(context, builder, builder.add(indices[-1], last.type(margin)), room, len(leading))
    pointer = cgutils.get_item_pointer(context, builder, array_type, array, indices)
    return builder.bitcast(pointer, context.get_value_type(lanes).as_pointer())


@intrinsic
def load(_: Any, array: Any, index: Any) -> Any:
    """The lanes that start at `array[index]`, in a C-ordered array. They may run on past the last axis."""

    def emit(context: Any, builder: ir.IRBuilder, signature: Any, values: Any) -> ir.Value:
        return builder.load(_address(context, builder, signature.args, values, MARGIN), align=_alignment(array))

    return lanes_of(array)(array, index), emit


@intrinsic
def store(_: Any, array: Any, index: Any, value: Any) -> Any:
    """Write lanes, or one number in each, from `array[index]` on."""

    def emit(context: Any, builder: ir.IRBuilder, signature: Any, values: Any) -> None:
        lanes = as_lanes(context, builder, values[2], value, lanes_of(array))
        builder.store(lanes, _address(context, builder, signature.args, values), align=_alignment(array))

    return types.none(array, index, value), emit


@intrinsic
def prefetch(_: Any, array: Any, index: Any) -> Any:
    """Ask for the cache line of `array[index]`, in a flat array. An index past its end does no harm."""

    def emit(context: Any, builder: ir.IRBuilder, _: Any, values: Any) -> None:
        if lanes_of(array).width > 1:
            number, start = ir.IntType(32), context.make_array(array)(context, builder, values[0]).data
            kind = ir.FunctionType(ir.VoidType(), [cgutils.voidptr_t, number, number, number])
            pointer = builder.bitcast(builder.gep(start, [values[1]]), cgutils.voidptr_t)
            function = cgutils.get_or_insert_function(builder.module, kind, "llvm.prefetch.p0")
            builder.call(function, [pointer, number(0), number(3), number(1)])

    return types.none(array, types.intp), emit


@intrinsic
def transpose_tile(_: Any, source: Any, start: Any, stride: Any, target: Any, place: Any, pitch: Any) -> Any:
    """Transpose a square of lanes, in registers, between two flat arrays.

    Its rows are read at `start + i * stride`, and its columns written, in order, at `place + i * pitch`.
    """
    width = lanes_of(source).width
    zipped = [lane // 2 + lane % 2 * width for lane in range(width)]
    halves = [ir.VectorType(ir.IntType(32), width)([lane + half for lane in zipped]) for half in (0, width // 2)]

    def emit(context: Any, builder: ir.IRBuilder, _: Any, values: Any) -> None:
        def row(array: Any, which: int, i: int, margin: int) -> ir.Value:
            index = builder.add(values[which + 1], builder.mul(values[which + 2], values[which + 2].type(i)))
            return _address(context, builder, (array, types.intp), (values[which], index), margin)

        rows = [builder.load(row(source, 0, i, MARGIN), align=_alignment(source)) for i in range(width)]
        for _round in range(width.bit_length() - 1):
            pairs = zip(rows[: width // 2], rows[width // 2 :], strict=True)
            rows = [builder.shuffle_vector(first, second, half) for first, second in pairs for half in halves]
        for i, lanes in enumerate(rows):
            builder.store(lanes, row(target, 3, i, 0), align=_alignment(source))

    return types.none(source, types.intp, types.intp, target, types.intp, types.intp), emit


def emit_array(context: Any, builder: ir.IRBuilder, kind: Any, data: Any, shape: Any, strides: Any = None) -> ir.Value:
    """Emit an array over memory that something else owns, in C order unless `strides` are given."""
    array = context.make_array(kind)(context, builder)
    itemsize = context.get_constant(types.intp, context.get_abi_sizeof(context.get_data_type(kind.dtype)))
    if strides is None:
        strides = [itemsize]
        for length in shape[:0:-1]:
            strides.insert(0, builder.mul(strides[0], length))
    populate_array(array, builder.bitcast(data, array.data.type), shape, strides, itemsize, None)
    return array._getvalue()


@intrinsic
def flattened(_: Any, array: Any) -> Any:
    """A C-ordered array along one axis. Unlike `reshape` it checks nothing, so it costs nothing."""

    def emit(context: Any, builder: ir.IRBuilder, signature: Any, values: Any) -> ir.Value:
        whole = context.make_array(array)(context, builder, values[0])
        return emit_array(context, builder, signature.return_type, whole.data, [whole.nitems])

    return (array.copy(ndim=1)(array), emit) if array.layout == "C" else None


def _column(context: Any, builder: ir.IRBuilder, signature: Any, values: Any) -> ir.Value:
    array = context.make_array(signature.args[0])(context, builder, values[0])
    indices = [values[1], values[1].type(0), values[2]]
    first = cgutils.get_item_pointer(
        context, builder, signature.args[0], array, indices, boundscheck=context.enable_boundscheck
    )
    shape, strides = [builder.extract_value(array.shape, 1)], [builder.extract_value(array.strides, 1)]
    return emit_array(context, builder, signature.return_type, first, shape, strides)


@intrinsic
def block_at(_: Any, array: Any, row: Any, x: Any) -> Any:
    """`array[row, :, x]` as an array of lanes: the coordinates of the vertices from `x` on."""
    return _lane_array(lanes_of(array), 1, "A")(array, types.intp, types.intp), _column


@intrinsic
def workspace(_: Any, scratch: Any, shape: Any, like: Any) -> Any:
    """The start of a flat array of numbers, as an array of `shape` that holds lanes like `like`."""
    kind = _lane_array(like, len(shape), "C")

    def emit(context: Any, builder: ir.IRBuilder, _: Any, values: Any) -> ir.Value:
        memory = context.make_array(scratch)(context, builder, values[0])
        lengths = cgutils.unpack_tuple(builder, values[1])
        if context.enable_boundscheck:
            needed = lengths[0].type(like.width)
            for length in lengths:
                needed = builder.mul(needed, length)
            cgutils.do_boundscheck(context, builder, builder.sub(needed, needed.type(1)), memory.nitems)
        return emit_array(context, builder, kind, memory.data, lengths)

    return kind(scratch, types.UniTuple(types.intp, len(shape)), like), emit


@intrinsic
def registers(_: Any, like: Any, axes: Any) -> Any:
    """A small array of zero lanes, as long on each axis as the tuples in `axes`.

    LLVM keeps it in registers if the loops over it have constant bounds.
    """
    shape = [len(axis) for axis in axes]
    kind = types.Array(like, len(shape), "C")

    def emit(context: Any, builder: ir.IRBuilder, *_: Any) -> ir.Value:
        block = ir.ArrayType(context.get_value_type(like), math.prod(shape))
        memory = cgutils.alloca_once_value(builder, block(None))
        return emit_array(context, builder, kind, memory, [context.get_constant(types.intp, n) for n in shape])

    return kind(like, axes), emit
