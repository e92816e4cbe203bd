"""Where passes run, and where their arrays live. GPU memory is CuPy's."""

import re
import sys
import threading
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from types import ModuleType
from typing import Any, NamedTuple

from quiverflow.checks import Array, is_on_gpu, require, to_host


class DeviceError(RuntimeError):
    """A GPU was asked for, and there is none."""


class Device(NamedTuple):
    """A processor, and whose arrays it is given.

    Attributes:
        gpu: The number of the GPU, or None for the CPU.
        library: What the caller's arrays are, and its results will be: "numpy", "cupy" or "torch".
        resident: Whether stored arrays stay on the GPU. If not, each sweep copies them there and back.
    """

    gpu: int | None = None
    library: str = "numpy"
    resident: bool = False


CPU = Device()

_local = threading.local()


def current() -> Device:
    """The device of passes bound on this thread."""
    return getattr(_local, "device", CPU)


def cupy() -> ModuleType:
    """CuPy, or one line that names the extra."""
    return require("cupy", extra="cuda")


def choose_device(name: Any, values: Any = None) -> Device:
    """The device called "cpu", "cuda" or "cuda:1" or, with no name, the one that holds `values`."""
    is_tensor = hasattr(values, "is_cuda")
    held = (values.device.index if is_tensor else values.device.id) if is_on_gpu(values) else None
    if not (match := re.fullmatch(r"cpu|cuda(?::(\d+))?", str(name or ("cpu" if held is None else "cuda")))):
        raise ValueError(f"device is {name!r}. Choose from 'cpu', 'cuda', or a numbered GPU such as 'cuda:1'.")
    if match[0] == "cpu":
        return CPU
    require("numba_cuda", extra="cuda")
    if not cupy().cuda.is_available():
        raise DeviceError(f'device="{match[0]}" needs an NVIDIA GPU and its driver, and none was found.')
    number = int(match[1]) if match[1] else cupy().cuda.Device().id if held is None else held
    if number >= cupy().cuda.runtime.getDeviceCount():
        raise DeviceError(f'device="{match[0]}" does not exist: GPUs are numbered from 0.')
    if held not in (None, number):
        raise ValueError(f'The input is on cuda:{held}, but device="{match[0]}". Move it, or leave out device.')
    return Device(number, "numpy" if held is None else "torch" if is_tensor else "cupy", True)


@contextmanager
def using(device: Device) -> Iterator[None]:
    """Run this thread's passes on `device`, in the current stream of its library."""
    before = current()
    with ExitStack() as stack:
        if device.gpu is not None:
            stack.enter_context(cupy().cuda.Device(device.gpu))
        if device.library == "torch":
            stack.enter_context(cupy().cuda.Stream.from_external(sys.modules["torch"].cuda.current_stream(device.gpu)))
        _local.device = device
        try:
            yield
        finally:
            _local.device = before


def adopt(values: Any) -> Any:
    """Users' values, where the current device keeps its arrays. Those already on its GPU are not copied."""
    if current().library == "torch" and hasattr(values, "is_cuda") and values.is_cuda:
        tensor = values.detach().resolve_conj()
        return cupy().from_dlpack(
            tensor.float() if tensor.is_floating_point() and tensor.element_size() < 4 else tensor
        )
    return cupy().asarray(values) if current().resident else to_host(values)


def export(array: Array) -> Any:
    """A result, as the kind of array that the current device was given."""
    library = current().library
    if library == "numpy":
        return to_host(array)
    return cupy().asarray(array) if library == "cupy" else sys.modules["torch"].from_dlpack(cupy().asarray(array))


def beside(other: Array, array: Array) -> Array:
    """`array`, copied to the GPU if `other` is there."""
    return cupy().asarray(array) if is_on_gpu(other) else array


def contiguous(array: Array) -> Array:
    """`array` in C order, wherever it lives."""
    return array if array.flags.c_contiguous else array.copy(order="C")
