"""On an NVIDIA GPU: run the agreement tests, then time Euler steps beside JAX, PyTorch and a copy of the same array.

Usage: python benchmarks/gpu.py

A step's time is the difference between runs of two lengths, so no copy to the host is counted. The last column is the
time of one copy of the state on the device, which is the least traffic that a step can have, over that of our step.
"""

import os
import subprocess
import sys
from functools import partial
from pathlib import Path

from engine import name_of
from timing import header, random_costs, ratio, row, seconds

import quiverflow as qf

CASES = [
    ((8,), False, 4096, 8),
    ((21,), False, 4096, 21),
    ((2, 2), True, 4096, 3),
    ((3, 3), False, 1024, 6),
    ((4, 4), True, 1024, 16),
    ((8, 8), False, 1024, 36),
]


def step_time(run, steps):
    run(1)
    return (seconds(partial(run, 1 + steps)) - seconds(partial(run, 1))) / steps


def compare(shape, is_complex, size, planes):
    import cupy
    import jax
    import torch
    from baselines import literal_torch, tuned_jax

    costs, graph = random_costs((size, size), shape, is_complex), qf.grid_graph((size, size))
    on_device, memory = cupy.asarray(costs), cupy.ones(size * size * planes, "f4")

    def ours(steps):
        qf.flow(on_device, graph, time=steps / 10, method="euler")
        cupy.cuda.Device().synchronize()

    def copies(count):
        for _ in range(count):
            memory.copy()
        cupy.cuda.Device().synchronize()

    own, copy = step_time(ours, 200), step_time(copies, 200)
    tuned = step_time(partial(tuned_jax, jax.device_put(costs, jax.devices("gpu")[0]), step=0.1), 200)
    literal = step_time(partial(literal_torch, torch.from_numpy(costs).cuda(), step=0.1), 3)
    row(
        f"{name_of(shape, is_complex)}, {size}²", own * 1e3, ratio(tuned, own), ratio(literal, own), f"{copy / own:.0%}"
    )


if __name__ == "__main__":
    os.environ["XLA_PYTHON_CLIENT_PREALLOCATE"] = "false"
    tests = Path(__file__).parents[1] / "tests" / "cuda" / "agreement.py"
    if status := subprocess.run([sys.executable, "-m", "pytest", "-q", "-x", tests]).returncode:
        sys.exit(status)
    header("Euler step", "ms", "tuned JAX", "literal PyTorch", "of a copy's bandwidth")
    for case in CASES:
        compare(*case)
