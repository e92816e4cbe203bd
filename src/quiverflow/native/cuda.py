"""Run passes on a GPU. Each thread calls the CPU's own function, on one vertex, with lanes that are one wide."""

import weakref
from collections.abc import Callable, Hashable, Sequence
from typing import Any

import numba
import numpy as np
from numba import cuda, types
from numba.extending import intrinsic

from quiverflow.checks import Array, to_host
from quiverflow.native.compile import OPTIONS, cached, specialised, type_key
from quiverflow.native.devices import cupy, current
from quiverflow.native.lanes import NarrowArray
from quiverflow.native.layout import Layout
from quiverflow.native.memory import emit_array
from quiverflow.native.passes import Job, Pass, decode, encode

_THREADS = 128
_SYNCHRONISED = 64  # passes between two waits for the GPU, when progress is shown
_kernels: dict[Hashable, Any] = {}
_uploads: dict[tuple[int | None, int], Array] = {}

# `specialised` gives each copy of the two templates its own values of these.
_body: Any = None
_argument_types: Any = None
_scratch_size: Any = None


@intrinsic
def _as_scratch(_: Any, words: Any, number: Any) -> Any:
    """View 64-bit words, which are aligned for anything, as numbers like `number`."""

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        memory = context.make_array(words)(context, builder, values[0])
        size = builder.mul(memory.nitems, memory.nitems.type(64 // number.bitwidth))
        return emit_array(context, builder, signature.return_type, memory.data, [size])

    return NarrowArray(number, 1, "C")(words, number), emit


def _vertex(words: Any, row: int, column: int, width: int, keep: float, gain: float, scratch: Array) -> None:
    _body(Job(row, row + 1, 1, width, keep, gain, _as_scratch(scratch, keep), column), *decode(words, _argument_types))


def _kernel(words: Any, rows: int, width: int, keep: float, gain: float) -> None:
    scratch = cuda.local.array(_scratch_size, np.int64)
    thread = cuda.grid(1)
    if thread < rows * width:
        _body(words, thread // width, thread % width, width, keep, gain, scratch)


def kernel_for(step: Pass, dtype: np.dtype) -> Any:
    """The CUDA kernel of a pass, which takes its words, the rows, the width and its two coefficients."""
    size = 1 << ((step.scratch + 16) * dtype.itemsize // 8).bit_length()
    key = dtype.char, type_key(step.arguments), "cuda"
    if (step.function, key, size) not in _kernels:
        names = {"_body": step.function, "_argument_types": _type_of(step.arguments)}
        vertex = specialised(_vertex, step.function, key, **names)
        # The simulator runs the kernel in Python, and this part on the CPU.
        body = cached(numba.njit, vertex) if numba.config.ENABLE_CUDASIM else numba.njit(**OPTIONS)(vertex)
        names = {"_body": body, "_scratch_size": size}
        kernel = specialised(_kernel, step.function, (key, size), **names)
        _kernels[step.function, key, size] = cuda.jit(kernel)
    return _kernels[step.function, key, size]


def _type_of(value: Any) -> Any:
    if isinstance(value, tuple):
        return types.BaseTuple.from_types([_type_of(item) for item in value], type(value))
    return (
        NarrowArray(numba.from_dtype(value.dtype), value.ndim, "C")
        if getattr(value, "ndim", 0)
        else numba.typeof(value)
    )


def launch(layout: Layout, passes: Sequence[Pass], report: Callable[[float], None] | None, total: float) -> None:
    """Queue `passes` on the current stream. Arrays on the host are copied over and, unless they are tables, back."""
    mirrors = _Mirrors(keep=current().resident)
    rows, stream = layout.batch * layout.rows, cupy().cuda.get_current_stream()
    grid = (
        -(-rows * layout.width // _THREADS),
        min(rows * layout.width, _THREADS),
        cuda.external_stream(stream.ptr) if stream.ptr else 0,
    )

    prepared: dict[int, Callable[[float, float], None]] = {}

    def prepare(step: Pass) -> Callable[[float, float], None]:
        arguments = mirrors.of(step.arguments)
        if not numba.extending.is_jitted(step.function):
            return lambda keep, gain: step.function(keep, gain, *arguments)
        kernel, words, number = kernel_for(step, layout.dtype)[grid], tuple(encode(arguments)), layout.dtype.type
        return lambda keep, gain: kernel(words, rows, layout.width, number(keep), number(gain))

    with cuda.gpus[current().gpu]:
        for done, step in enumerate(passes, 1):
            if id(step.arguments) not in prepared:
                prepared[id(step.arguments)] = prepare(step)
            prepared[id(step.arguments)](step.keep, step.gain)
            if report and (done % _SYNCHRONISED == 0 or done == len(passes)):
                stream.synchronize()
                report(total * ((done - 1) % _SYNCHRONISED + 1) / len(passes))
    mirrors.copy_back()


class _Mirrors:
    """GPU copies of host arrays. Whole allocations are copied, since views share them and loads stray into margins.

    With `keep`, host arrays are taken for constant tables, and each copy lasts as long as its original.
    """

    def __init__(self, *, keep: bool) -> None:
        self._keep, self._copies = keep, _uploads if keep else {}
        self._originals: list[tuple[Array, Array]] = []

    def of(self, value: Any) -> Any:
        if isinstance(value, tuple):
            items = [self.of(item) for item in value]
            return type(value)(*items) if hasattr(value, "_fields") else tuple(items)
        if not isinstance(value, np.ndarray) or hasattr(value, "__cuda_array_interface__"):
            return value
        whole = value
        while isinstance(whole.base, np.ndarray) and whole.base.flags.forc:
            whole = whole.base
        key = current().gpu, id(whole)
        if key not in self._copies:
            memory = whole.ravel("K").view(np.uint8)
            self._copies[key] = cupy().asarray(memory)
            if self._keep:
                weakref.finalize(whole, _uploads.pop, key, None)
            elif memory.flags.writeable:
                self._originals.append((memory, self._copies[key]))
        start = value.ctypes.data - whole.ctypes.data
        return self._copies[key][start : start + value.nbytes].view(value.dtype).reshape(value.shape)

    def copy_back(self) -> None:
        for memory, copy in self._originals:
            memory[...] = to_host(copy)
