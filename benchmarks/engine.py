"""Time `qf.flow` beside literal PyTorch, tuned JAX, SciPy and a pass over memory.

Usage: python benchmarks/engine.py [steps] [matrices] [default] [graphs] [cores]

Times are nanoseconds a vertex, in float32, for whole calls from NumPy to NumPy. All parts but `cores` use one core.
"""

import os
import sys
from functools import partial

import numpy as np
from timing import header, keep_to_cores, random_costs, ratio, row, seconds

import quiverflow as qf
from quiverflow.native.threads import limit_threads

STEPS = 100
REPEATS = 30  # Three short calls can all fall while the memory of the case before is being freed.


def name_of(shape, is_complex):
    return f"{shape[0]} labels" if len(shape) == 1 else f"{shape[0]}×{shape[0]} {'complex' if is_complex else 'real'}"


def ours(costs, graph, steps=STEPS):
    run = lambda count: qf.flow(costs, graph, time=count / 10, method="euler").state  # noqa: E731
    run(1)
    return seconds(partial(run, steps), REPEATS) * 1e9 / graph.size / steps


def literal(costs):
    """Its steps all cost the same, so a few are timed, and the call's fixed cost is taken off."""
    from baselines import literal_torch

    fixed, whole = (seconds(partial(literal_torch, costs, steps, 0.1), patience=0.5) for steps in (0, 2))
    return (whole - fixed) * 1e9 / np.prod(costs.shape[:2]) / 2


def tuned(costs, steps):
    from baselines import tuned_jax

    tuned_jax(costs, 0, 0.1)
    return seconds(partial(tuned_jax, costs, steps, 0.1), REPEATS) * 1e9 / np.prod(costs.shape[:2]) / steps


def compare(size, shape, is_complex, steps):
    costs = random_costs((size, size), shape, is_complex)
    own, torch, jax = ours(costs, qf.grid_graph((size, size)), steps), literal(costs), tuned(costs, steps)
    return f"{name_of(shape, is_complex)}, {size}²", own, ratio(torch, own), ratio(jax, own)


def steps():
    header("Euler step", "ns", "PyTorch", "JAX", "one pass over memory, ns")
    for size in 500, 2000:
        for shape, is_complex, planes in ((2, 2), True, 3), ((8,), False, 8), ((21,), False, 21):
            memory = np.ones(size * size * planes, "f4")
            one_pass = seconds(partial(np.add, memory, 1, out=memory), 10) * 1e9 / size**2
            row(*compare(size, shape, is_complex, STEPS if size * planes < 10000 else 30), one_pass)


def matrices():
    header("Euler step", "ns", "PyTorch", "JAX")
    for count, size in (3, 150), (4, 100), (5, 70), (8, 50), (16, 30), (33, 14), (64, 11), (100, 7):
        for is_complex in (False, True) if count in (3, 4, 16, 64) else (False,):
            row(*compare(size, (count, count), is_complex, 30 if count > 30 and is_complex else STEPS))


def default():
    header("to time 30", "ns", "PyTorch's 300 Euler steps", "mean error", "Euler's")
    for shape, is_complex, size in ((2, 2), True, 500), ((3, 3), False, 150), ((16, 16), False, 30), ((8,), False, 500):
        costs, graph = random_costs((size, size), shape, is_complex), qf.grid_graph((size, size))
        run = lambda costs=costs, graph=graph, **options: qf.flow(costs, graph, time=30, **options).state  # noqa: E731
        exact = run(step=0.5)
        errors = (f"{abs(state - exact).mean():.1e}" for state in (run(), run(method="euler")))
        own = seconds(run) * 1e9 / graph.size
        row(f"{name_of(shape, is_complex)}, {size}²", own, ratio(300 * literal(costs), own), *errors)


def graphs():
    header("8 labels, 250,000 vertices", "whole Euler step, ns", "SciPy's product alone")
    rng = np.random.default_rng(0)
    for name, graph in {
        "guided, radius 1": qf.grid_graph((500, 500), guide=rng.random((500, 500), "f4")),
        "guided, radius 3": qf.grid_graph((500, 500), 3, guide=rng.random((500, 500), "f4")),
        "uniform volume": qf.grid_graph((50, 50, 100)),
        "a grid as sparse rows": qf.Graph.from_scipy(qf.grid_graph((500, 500)).to_scipy()),
        "7 nearest of random points": qf.knn_graph(rng.random((250000, 3))),
    }.items():
        costs, matrix = random_costs(graph.shape, (8,)), graph.to_scipy().astype("f4")
        own = ours(costs, graph, 30)
        row(name, own, ratio(seconds(partial(matrix.dot, costs.reshape(-1, 8))) * 1e9 / graph.size, own))


def cores():
    header("Euler step", "one core, ns", f"{len(os.sched_getaffinity(0))} cores")
    for shape, is_complex, size in ((2, 2), True, 2000), ((8,), False, 2000), ((16, 16), False, 96):
        costs, graph = random_costs((size, size), shape, is_complex), qf.grid_graph((size, size))
        with limit_threads(1):
            alone = ours(costs, graph)
        row(f"{name_of(shape, is_complex)}, {size}²", alone, ratio(alone, ours(costs, graph)))


if __name__ == "__main__":
    parts = sys.argv[1:] or ["steps", "matrices", "default", "graphs", "cores"]
    if "cores" in parts:
        cores()
    keep_to_cores(1)
    for part in steps, matrices, default, graphs:
        if part.__name__ in parts:
            part()
