"""Numba compilation with a disk cache that is safe to keep.

Numba's cache watches only the file that defines a function, and numbers the signatures in an index that two
processes can write at once. So every combination of argument types gets a function of its own, named after those
types and a digest of every source file that it can reach.
"""

import hashlib
import sys
from collections.abc import Callable, Hashable
from functools import cache, wraps
from pathlib import Path
from types import FunctionType
from typing import Any, TypeVar, cast

import numba
import numpy as np

Function = TypeVar("Function", bound=Callable[..., Any])

# Full `fastmath` would delete tests for NaN, and reassociate the rounding tricks of `exp`.
OPTIONS = {"error_model": "numpy", "fastmath": {"contract"}}

_OWN_SOURCES = b"".join(
    hashlib.sha256(path.read_bytes()).digest() for path in sorted(Path(__file__).parent.glob("*.py"))
)


def inline(function: Function) -> Function:
    """Mark a helper that kernels call. It is compiled into each of them."""
    _source_hash(function.__module__)
    return cast(
        Function, numba.njit(forceinline=True, no_cpython_wrapper=True, no_cfunc_wrapper=True, **OPTIONS)(function)
    )


def kernel(function: Function) -> Function:
    """Compile `function` on first use, without the GIL, and cache it on disk. Arguments are positional."""
    _source_hash(function.__module__)
    compiled: dict[Hashable, Callable[..., Any]] = {}

    @wraps(function)
    def dispatch(*arguments: Any) -> Any:
        key = type_key(arguments)
        if key not in compiled:
            compiled[key] = cached(numba.njit, specialised(function, function, key), nogil=True)
        return compiled[key](*arguments)

    return cast(Function, dispatch)


def type_key(value: Any) -> Hashable:
    """What Numba's type of `value` depends on: quicker than `numba.typeof`, and the same in every process."""
    if isinstance(value, np.ndarray):
        flags = value.flags
        order = "C" if flags.c_contiguous else "F" if flags.f_contiguous else "A"
        return value.dtype.char, value.ndim, order, flags.writeable and flags.aligned
    if isinstance(value, tuple):
        return type(value).__name__, *["int" if type(item) is int else type_key(item) for item in value]
    return (value.dtype.char, value.ndim) if hasattr(value, "ndim") else type(value).__name__


def specialised(template: Any, source: Callable[..., Any], key: Hashable, **names: Any) -> FunctionType:
    """A copy of `template` that sees `names` as globals, with a cache entry of its own for `source` and `key`."""
    identity = _digest(source.__module__), source.__module__, key, numba.config.BOUNDSCHECK
    copy = FunctionType(template.__code__, template.__globals__ | names, template.__name__)
    copy.__qualname__ = f"{source.__name__}_{hashlib.sha256(repr(identity).encode()).hexdigest()[:16]}"
    return copy


def cached(compiler: Callable[..., Any], function: FunctionType, *signature: Any, **options: Any) -> Any:
    """Apply a Numba decorator with the disk cache, or without it where no folder can be written."""
    try:
        return compiler(*signature, cache=True, **OPTIONS, **options)(function)
    except RuntimeError as error:
        if "no locator available" not in str(error):
            raise
        return compiler(*signature, **OPTIONS, **options)(function)


@cache
def _digest(module: str) -> str:
    """Hash the sources of `module`, of this package, and of every module whose compiled helpers they reach."""
    reached, pending = set(), [module]
    while pending:
        if (name := pending.pop()) not in reached:
            reached.add(name)
            values = list(vars(sys.modules[name]).values())
            pending += [value.__module__ for value in values if numba.extending.is_jitted(value)]
    return hashlib.sha256(b"".join([_OWN_SOURCES, *map(_source_hash, sorted(reached))])).hexdigest()


@cache
def _source_hash(module: str) -> bytes:
    """First called while `module` is imported, so that it describes the running code even if the file then changes."""
    return hashlib.sha256(Path(sys.modules[module].__file__ or "").read_bytes()).digest()
