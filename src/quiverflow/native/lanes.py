"""SIMD values for Numba: one number for each of several neighbouring vertices.

Kernels are written as if for one vertex, on `Lanes`, which have the usual arithmetic and take the precision of the
array that they were loaded from: `x * 0.5` stays in float32. Saying so, rather than hoping that LLVM vectorises a
loop, is what lets `exp` and small matrix products run at full width. One lane wide, the same code serves a GPU thread.
"""

import operator
from collections.abc import Callable
from typing import Any

import numba
from llvmlite import binding, ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic, lower_builtin, models, register_model, type_callable

Value = Any
"""Lanes, or an array of them, inside compiled code."""

_FEATURES = numba.config.CPU_FEATURES or binding.get_host_cpu_features().flatten()
VECTOR_BYTES = 64 if "+avx512f" in _FEATURES else 32


class Lanes(types.Type):
    """The Numba type of `width` numbers, or truth values, held in one register."""

    def __init__(self, dtype: Any, width: int) -> None:
        self.dtype, self.width = dtype, width
        super().__init__(f"Lanes({dtype}, {width})")


@register_model(Lanes)
class _Model(models.PrimitiveModel):
    def __init__(self, manager: Any, lanes: Lanes) -> None:
        super().__init__(manager, lanes, _widened(manager.lookup(lanes.dtype).get_value_type(), lanes.width))


class NarrowArray(types.Array):
    """The Numba type of an array as a GPU thread sees it, from which lanes are one wide."""

    def __init__(self, dtype: Any, ndim: int, layout: str) -> None:
        super().__init__(dtype, ndim, layout, name=f"narrow({dtype}, {ndim}d, {layout})")

    def copy(self, dtype: Any = None, ndim: int | None = None, layout: str | None = None, **_: Any) -> "NarrowArray":
        return NarrowArray(dtype or self.dtype, self.ndim if ndim is None else ndim, layout or self.layout)


register_model(NarrowArray)(models.ArrayModel)


def lanes_of(array: Any) -> Lanes:
    """What one load takes from an array of this Numba type."""
    return Lanes(array.dtype, 1 if isinstance(array, NarrowArray) else VECTOR_BYTES * 8 // array.dtype.bitwidth)


def _widened(element: ir.Type, width: int) -> ir.Type:
    return element if width == 1 else ir.VectorType(element, width)


def as_lanes(context: Any, builder: ir.IRBuilder, value: ir.Value, given: Any, wanted: Lanes) -> ir.Value:
    """Emit code that repeats a plain number in every lane."""
    if isinstance(given, Lanes):
        return value
    value = context.cast(builder, value, given, wanted.dtype)
    if wanted.width == 1:
        return value
    vector = builder.insert_element(context.get_value_type(wanted)(ir.Undefined), value, ir.IntType(32)(0))
    return builder.shuffle_vector(vector, vector, ir.VectorType(ir.IntType(32), wanted.width)(None))


def _common(*given: Any) -> Lanes | None:
    found = {each for each in given if not isinstance(each, (types.Integer, types.Float))}
    return found.pop() if len(found) == 1 and isinstance(next(iter(found)), Lanes) else None


def _define(functions: tuple[Any, ...], emit: Callable[..., ir.Value], *, compares: bool = False) -> None:
    """Give lanes a binary operation, whose other operand may be a plain number."""

    def typer(left: Any, right: Any) -> Lanes | None:
        lanes = _common(left, right)
        return Lanes(types.boolean, lanes.width) if lanes and compares else lanes

    def lower(context: Any, builder: ir.IRBuilder, signature: Any, values: Any) -> ir.Value:
        lanes: Any = _common(*signature.args)
        operands = zip(values, signature.args, strict=True)
        return emit(builder, *(as_lanes(context, builder, value, given, lanes) for value, given in operands))

    for function in functions:
        type_callable(function)(lambda _: typer)
        for operands in (Lanes, Lanes), (Lanes, types.Number), (types.Number, Lanes):
            lower_builtin(function, *operands)(lower)


def maximum(left: Value, right: Value) -> Value:
    """The larger of two values, in each lane."""
    raise NotImplementedError("only compiled code has lanes")


def minimum(left: Value, right: Value) -> Value:
    """The smaller of two values, in each lane."""
    raise NotImplementedError("only compiled code has lanes")


_define((operator.add, operator.iadd), lambda builder, x, y: builder.fadd(x, y, flags=["contract"]))
_define((operator.sub, operator.isub), lambda builder, x, y: builder.fsub(x, y, flags=["contract"]))
_define((operator.mul, operator.imul), lambda builder, x, y: builder.fmul(x, y, flags=["contract"]))
_define((operator.truediv, operator.itruediv), lambda builder, x, y: builder.fdiv(x, y))
_define((operator.gt,), lambda builder, x, y: builder.fcmp_ordered(">", x, y), compares=True)
_define((operator.lt,), lambda builder, x, y: builder.fcmp_ordered("<", x, y), compares=True)
_define((maximum,), lambda builder, x, y: builder.select(builder.fcmp_ordered(">", x, y), x, y))
_define((minimum,), lambda builder, x, y: builder.select(builder.fcmp_ordered("<", x, y), x, y))


@intrinsic
def splat(_: Any, number: Any, like: Any) -> Any:
    """`number` in every lane, with the precision and width of `like`."""
    return like(number, like), lambda context, builder, _, values: as_lanes(context, builder, values[0], number, like)


@intrinsic
def where(_: Any, condition: Any, chosen: Any, otherwise: Any) -> Any:
    """Choose in each lane. One of the two choices may be a plain number."""
    lanes: Any = _common(chosen, otherwise)

    def emit(context: Any, builder: ir.IRBuilder, _: Any, values: Any) -> ir.Value:
        first = as_lanes(context, builder, values[1], chosen, lanes)
        return builder.select(values[0], first, as_lanes(context, builder, values[2], otherwise, lanes))

    return lanes(condition, chosen, otherwise), emit


@intrinsic
def any_lane(_: Any, condition: Any) -> Any:
    """Whether a comparison holds in at least one lane."""

    def emit(_context: Any, builder: ir.IRBuilder, _signature: Any, values: Any) -> ir.Value:
        bits = ir.IntType(condition.width)
        return builder.icmp_unsigned("!=", builder.bitcast(values[0], bits), bits(0))

    return types.boolean(condition), emit


@intrinsic
def sqrt(_: Any, x: Any) -> Any:
    """The square root."""

    def emit(_context: Any, builder: ir.IRBuilder, _signature: Any, values: Any) -> ir.Value:
        name = f"llvm.sqrt.{f'v{x.width}' if x.width > 1 else ''}f{x.dtype.bitwidth}"
        function = cgutils.get_or_insert_function(
            builder.module, ir.FunctionType(values[0].type, [values[0].type]), name
        )
        return builder.call(function, values)

    return x(x), emit


@intrinsic
def sum_lanes(_: Any, x: Any) -> Any:
    """The plain number that the lanes add up to."""

    def emit(_context: Any, builder: ir.IRBuilder, _signature: Any, values: Any) -> ir.Value:
        total, width = values[0], x.width
        while width := width // 2:
            upper = ir.VectorType(ir.IntType(32), x.width)([lane ^ width for lane in range(x.width)])
            total = builder.fadd(total, builder.shuffle_vector(total, total, upper))
        return builder.extract_element(total, ir.IntType(32)(0)) if x.width > 1 else total

    return x.dtype(x), emit


@intrinsic(prefer_literal=True)
def slide(_: Any, first: Any, second: Any, step: Any) -> Any:
    """The lanes of `first`, shifted by a literal `step` and filled from `second`, which follows it if `step` > 0."""
    if not isinstance(step, types.IntegerLiteral):
        return None

    def emit(_context: Any, builder: ir.IRBuilder, _signature: Any, values: Any) -> ir.Value:
        if first.width == 1:
            return values[1]
        order = [(lane + step.literal_value) % (2 * first.width) for lane in range(first.width)]
        return builder.shuffle_vector(values[0], values[1], ir.VectorType(ir.IntType(32), first.width)(order))

    return first(first, second, step), emit


@intrinsic
def lane_numbers(_: Any, like: Any) -> Any:
    """0, 1, 2 and so on, with the precision and width of `like`."""
    numbers = [float(lane) for lane in range(like.width)] if like.width > 1 else 0.0
    return like(like), lambda context, *_: context.get_value_type(like)(numbers)


@intrinsic
def by_precision(_: Any, like: Any, single: Any, double: Any) -> Any:
    """`single` if `like` is in float32, and otherwise `double`. They may differ in type."""
    index = 1 if like.dtype == types.float32 else 2
    return (single, double)[index - 1](like, single, double), lambda _context, _builder, _, values: values[index]


def _bit_layout(x: Lanes) -> tuple[ir.Type, int, int]:
    """The integer type of the same size, the length of the mantissa and the exponent's bias."""
    mantissa, bias = (23, 127) if x.dtype == types.float32 else (52, 1023)
    return _widened(ir.IntType(x.dtype.bitwidth), x.width), mantissa, bias


@intrinsic
def power_of_two(_: Any, n: Any) -> Any:
    """2ⁿ, for whole numbers within the range of normal exponents."""
    integers, mantissa, bias = _bit_layout(n)

    def emit(_context: Any, builder: ir.IRBuilder, _signature: Any, values: Any) -> ir.Value:
        in_low_bits = builder.fadd(values[0], values[0].type(float(2**mantissa + bias)))
        return builder.bitcast(builder.shl(builder.bitcast(in_low_bits, integers), integers(mantissa)), values[0].type)

    return n(n), emit


@intrinsic
def exponent(_: Any, x: Any) -> Any:
    """floor(log₂ x), for positive normal numbers."""
    integers, mantissa, bias = _bit_layout(x)

    def emit(_context: Any, builder: ir.IRBuilder, _signature: Any, values: Any) -> ir.Value:
        biased = builder.lshr(builder.bitcast(values[0], integers), integers(mantissa))
        return builder.sitofp(builder.sub(biased, integers(bias)), values[0].type)

    return x(x), emit
