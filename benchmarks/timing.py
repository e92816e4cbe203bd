"""What the benchmarks share: clocks, memory, random costs and Markdown tables."""

import ctypes
import os
import re
import time
from pathlib import Path

import numpy as np


def keep_to_cores(count):
    """Call this before importing JAX or PyTorch, which count the cores once."""
    os.sched_setaffinity(0, sorted(os.sched_getaffinity(0))[:count])


def seconds(function, repeats=3, patience=2.0):
    """The shortest of a few calls. They end early once `patience` seconds are spent."""
    times = []
    while len(times) < repeats and sum(times) < patience:
        start = time.perf_counter()
        function()
        times.append(time.perf_counter() - start)
    return min(times)


def resident(name):
    """Megabytes of this process, on Linux: "VmRSS" now, or "VmHWM" at the peak."""
    return int(re.search(rf"{name}:\s*(\d+)", Path("/proc/self/status").read_text())[1]) / 1024


def megabytes(function):
    """How far the resident set grows during a call, on Linux."""
    ctypes.CDLL(None).malloc_trim(0)
    Path("/proc/self/clear_refs").write_text("5")
    before = resident("VmRSS")
    function()
    return resident("VmHWM") - before


def random_costs(leading, shape, is_complex=False, dtype="f4"):
    """Normal costs for labels, or the Hermitian part of normal matrices."""
    rng = np.random.default_rng(0)
    costs = rng.standard_normal((*leading, *shape), dtype)
    if is_complex:
        costs = costs + 1j * rng.standard_normal(costs.shape, dtype)
    return (costs + costs.conj().mT) / 2 if len(shape) == 2 else costs


def header(*names):
    print()
    row(*names)
    row(*["---"] * len(names))


def row(*cells):
    print("|", " | ".join(figure(cell) if isinstance(cell, float) else str(cell) for cell in cells), "|", flush=True)


def figure(number):
    """Three significant digits, or all before the point."""
    return f"{number:,.0f}" if number >= 100 else f"{number:.3g}"


def ratio(theirs, ours):
    return f"{figure(theirs / ours)}x"
