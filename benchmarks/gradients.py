"""Time `qf.nn.flow` with its backward pass, beside PyTorch's autograd on the same 50 Euler steps, on one core.

Usage: python benchmarks/gradients.py [--alone]

Autograd is run eagerly and with each step compiled, and the faster counts. `--alone` leaves it out. Memory is the
growth of the resident set, on Linux.
"""

import sys
from functools import partial
from math import factorial

from timing import header, keep_to_cores, megabytes, random_costs, ratio, row, seconds

keep_to_cores(1)

import torch  # noqa: E402
from torch.nn.functional import pad  # noqa: E402

import quiverflow as qf  # noqa: E402

STEPS, STEP = 50, 0.1


def average(planes, weights):
    height, width = planes.shape[-2:]
    padded = pad(planes, (1, 1, 1, 1))
    return sum(weights[k] * padded[..., k // 3 : k // 3 + height, k % 3 : k % 3 + width] for k in range(9))


def matrix_gamma(point):
    """Scaling and squaring with vertices last, which beats `eigh` and `matrix_exp` and has finite gradients."""
    identity = torch.eye(3)[..., None, None]
    product = lambda x, y: sum(x[:, k, None] * y[None, k] for k in range(3))  # noqa: E731
    trace = lambda x: x[0, 0] + x[1, 1] + x[2, 2]  # noqa: E731
    first = (point - trace(point) / 3 * identity) / 4
    second = product(first, first)
    third = product(second, first)
    terms = [identity / factorial(k) + first / factorial(k + 1) + second / factorial(k + 2) for k in (0, 3, 6)]
    power = terms[0] + product(third, terms[1] + product(third, terms[2] + third / factorial(9)))
    for _ in range(2):
        power = product(power, power)
    return power / trace(power)


def autograd_flow(costs, weights, compiled):
    gamma = partial(torch.softmax, dim=0) if costs.ndim == 4 else matrix_gamma
    step = lambda point, weights: point + STEP * average(gamma(point), weights)  # noqa: E731
    step = torch.compile(step, dynamic=False) if compiled else step

    def run():
        point = -average(costs[0].movedim((0, 1), (-2, -1)).contiguous(), weights[0])
        for _ in range(STEPS):
            point = step(point, weights[0])
        return gamma(point).movedim((-2, -1), (0, 1))[None]

    return run


def measure(flow, inputs):
    """Seconds and megabytes for a forward and a backward pass."""
    gradient = torch.ones_like(inputs[0]).cumsum(-1)
    both = lambda: torch.autograd.grad(flow(), inputs, gradient)  # noqa: E731
    both()
    return seconds(both, 5), megabytes(both)


if __name__ == "__main__":
    torch.set_num_threads(1)
    header("case", "forward, ms", "with backward", "MB", "autograd's time", "its memory")
    for name, shape, size in ("8 labels", (8,), 256), ("21 labels", (21,), 192), ("3×3 real", (3, 3), 128):
        graph = qf.grid_graph((size, size))
        costs = torch.from_numpy(random_costs((1, size, size), shape)).requires_grad_()
        weights = torch.rand(1, 9, size, size).softmax(1).requires_grad_()
        flow = partial(qf.nn.flow, costs, graph, weights, STEPS * STEP, method="euler", step=STEP)
        time, memory = measure(flow, (costs, weights))
        with torch.no_grad():
            forward = seconds(flow, 5)
        theirs = []
        if "--alone" not in sys.argv:
            peers = [autograd_flow(costs, weights, compiled) for compiled in (False, True)]
            torch.testing.assert_close(peers[0](), flow(), atol=1e-3, rtol=0)
            fastest = min(measure(peer, (costs, weights)) for peer in peers)
            theirs = ratio(fastest[0], time), ratio(fastest[1], memory)
        row(f"{name}, {size}²", forward * 1e3, ratio(time, forward), memory, *theirs)
