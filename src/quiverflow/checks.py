"""Conversion and validation of what users pass in. Every error says what was found, where, and what to do."""

import importlib
import math
from collections.abc import Collection, Iterator
from numbers import Integral, Real
from types import ModuleType
from typing import Any

import numpy as np
from numpy.typing import NDArray

Array = NDArray[Any]

_CHUNK = 1 << 16


class MissingExtraError(ImportError):
    """An optional dependency is not installed."""


def require(module: str, *, extra: str) -> ModuleType:
    """Import an optional dependency, or say in one line which extra brings it."""
    try:
        return importlib.import_module(module)
    except ModuleNotFoundError as error:
        raise MissingExtraError(
            f'{error.name} is not installed. In a checkout of quiverflow, run: pip install ".[{extra}]"'
        ) from None


def is_on_gpu(values: Any) -> bool:
    """Whether `values` is a CuPy array or a CUDA tensor."""
    return bool(values.is_cuda) if hasattr(values, "is_cuda") else hasattr(values, "__cuda_array_interface__")


def to_host(values: Any) -> Any:
    """Copy an array on a GPU to main memory, and leave anything else as it is."""
    return values if not is_on_gpu(values) else values.cpu() if hasattr(values, "cpu") else values.get()


def as_array(values: Any, name: str, *, keep_gpu: bool = False) -> Array:
    """Return a non-empty numeric array in native byte order, without a copy where possible."""
    values = values if keep_gpu else to_host(values)
    if hasattr(values, "detach"):
        values = values.detach().resolve_conj()
        values = values.float() if values.is_floating_point() and values.element_size() < 4 else values
    try:
        array = values if is_on_gpu(values) else np.asarray(values)
    except ValueError:
        raise ValueError(f"{name} has rows of unequal length. Pass a rectangular array.") from None
    if array.dtype.kind not in "biufc":
        raise TypeError(f"{name} must hold numbers, not {array.dtype} ({type(values).__name__}).")
    if array.size == 0:
        raise ValueError(f"{name} is empty, with shape {array.shape}. Pass at least one value along every axis.")
    return array.astype(array.dtype.newbyteorder("="), copy=False)


def as_floats(values: Any, name: str, *, allow_complex: bool = False, keep_gpu: bool = False) -> Array:
    """Like `as_array`, in single precision for float32 and anything narrower, and otherwise in double."""
    array = as_array(values, name, keep_gpu=keep_gpu)
    if array.dtype.kind == "c":
        if not allow_complex:
            raise TypeError(f"{name} must be real, not {array.dtype}. Pass the real part or the modulus.")
        return array if array.dtype == np.complex64 else array.astype(np.complex128, copy=False)
    single = array.dtype == np.float32 or array.itemsize < 4
    return array.astype(np.float32 if single else np.float64, copy=False)


def as_mask(mask: Any, shape: tuple[int, ...], name: str = "mask") -> Array:
    """Return a boolean array of `shape`, true where `mask` is not zero."""
    array = as_array(mask, name)
    check_shape(array.shape, shape, name)
    check_finite(array, name)
    return array.astype(bool, copy=False)


def check_shape(found: tuple[int, ...], expected: tuple[int, ...], name: str) -> None:
    """Refuse a shape other than `expected`, and say so if only the order of the axes differs."""
    if found != expected:
        swapped = sorted(found) == sorted(expected)
        advice = "Its axes are in another order: transpose it." if swapped else "Crop or resize it to match."
        raise ValueError(f"{name} has shape {found}, not {expected}. {advice}")


def first_place(wrong: Any) -> tuple[int, ...]:
    """The index of the first true entry."""
    return tuple(int(i) for i in np.unravel_index(np.argmax(wrong), wrong.shape))


def check_finite(array: Array, name: str, mask: Array | None = None, *, limit: float = math.inf) -> None:
    """Refuse NaN, infinity and magnitudes past `limit`, except where `mask` (over the leading axes) is false."""
    if array.dtype.kind not in "fc" or array.size == 0:
        return
    if array.dtype.kind == "f":
        parts = [array]
    else:
        parts = [array.reshape(-1).view(array.real.dtype)] if array.flags.c_contiguous else [array.real, array.imag]
    if all(-limit < float(part.min()) and float(part.max()) < limit for part in parts):
        return
    array, bound = to_host(array), np.float64(limit)
    wrong = ~((abs(array.real) < bound) & (abs(array.imag) < bound))
    if mask is not None:
        wrong &= mask.reshape(mask.shape + (1,) * (array.ndim - mask.ndim))
    if wrong.any():
        place = first_place(wrong)
        if np.isfinite(array[place]):
            raise ValueError(f"{name} has {array[place]:.3g} at {place}, past the limit of {limit:g}. Scale it down.")
        raise ValueError(f"{name} has {array[place]} at {place}. Replace it, or leave that place out with a mask.")


def check_probabilities(
    array: Array, name: str, mask: Array | None = None, *, advice: str, total: float = 1, tolerance: float = 1e-2
) -> None:
    """Refuse negative entries, and sums over the last axis that are not `total`."""
    inside = True if mask is None else mask
    if not array.min() >= 0 and (wrong := (array < -1e-6 * total).any(-1) & inside).any():
        place = first_place(wrong)
        raise ValueError(f"{name} are negative ({array[place].min():.3g}) at {place}. {advice}")
    sums = np.einsum("...k->...", array)
    if (wrong := (abs(sums - total) > tolerance * total) & inside).any():
        place = first_place(wrong)
        raise ValueError(f"{name} sum to {sums[place]:.3g} at {place}, not {total:g}. {advice}")


def check_hermitian(matrices: Array, name: str, mask: Array | None = None, *, tolerance: float = 1e-4) -> None:
    """Refuse matrices, on the last two axes, that differ from their adjoint by `tolerance` of their largest entry."""
    if matrices.ndim < 2 or matrices.shape[-1] != matrices.shape[-2]:
        raise ValueError(f"{name} has shape {matrices.shape}. Its last two axes must hold square matrices.")
    if is_on_gpu(matrices):
        gaps = abs(matrices - matrices.swapaxes(-1, -2).conj()).max((-2, -1))
        if not (gaps > tolerance * abs(matrices).max((-2, -1))).any():
            return
        matrices = to_host(matrices)
    for start, chunk in _vertices_last(matrices):
        with np.errstate(invalid="ignore"):
            difference = chunk - chunk.swapaxes(0, 1).conj()
        if not difference.any():
            continue
        gaps = abs(difference).max((0, 1))
        wrong = gaps > tolerance * abs(chunk).max((0, 1))
        if mask is not None:
            wrong &= mask.flat[start : start + len(wrong)]
        if wrong.any():
            first = np.argmax(wrong)
            place = tuple(int(i) for i in np.unravel_index(start + first, matrices.shape[:-2]))
            raise ValueError(
                f"{name} is not Hermitian{f' at {place}' if place else ''}: an entry differs from its mirror image's "
                f"conjugate by {gaps[first]:.3g}. If that is noise, pass (M + M.conj().mT) / 2."
            )


def _vertices_last(matrices: Array) -> Iterator[tuple[int, Array]]:
    """Chunks that fit the cache, laid out so that NumPy's inner loops run over many small matrices."""
    size = matrices.shape[-1]
    flat = matrices.reshape(-1, size, size)
    count = max(1, _CHUNK // size**2)
    for start in range(0, len(flat), count):
        chunk = flat[start : start + count].transpose(1, 2, 0)
        yield start, np.ascontiguousarray(chunk) if size < 16 else chunk


def as_number(value: Any, name: str, *, positive: bool = False) -> float:
    """Return a finite float that is not negative or, if `positive`, above zero."""
    value = value.item() if getattr(value, "ndim", None) == 0 else value
    if not isinstance(value, Real):
        raise TypeError(f"{name} must be a number, not {value!r}.")
    number = float(value)
    if not math.isfinite(number) or number < 0 or (positive and number == 0):
        raise ValueError(f"{name} is {number:g}. It must be finite and {'above 0' if positive else 'at least 0'}.")
    return number


def as_count(value: Any, name: str, *, minimum: int = 1) -> int:
    """Return an integer of at least `minimum`."""
    if not isinstance(value, Integral):
        raise TypeError(f"{name} must be an integer, not {value!r}.")
    if int(value) < minimum:
        raise ValueError(f"{name} is {value}. It must be at least {minimum}.")
    return int(value)


def check_choice(value: Any, choices: Collection[Any], name: str) -> None:
    """Refuse a value that is not one of `choices`."""
    if value not in tuple(choices):
        raise ValueError(f"{name} is {value!r}. Choose from {', '.join(map(repr, choices))}.")
