"""What a quiver network costs beside a plain one, and how the cost grows with the quiver.

    taskset -c 0 python benchmarks/quivers_speed.py [--width 64] [--threads 1]

Steps are timed in the course of training on the 8×8 digits, after 200 steps, because a trained point is more curved
than the first one. Every model takes its turn in each round, and the ratio is the median over the rounds.
"""

import argparse
from itertools import pairwise
from timeit import timeit

import numpy as np
import torch
from sklearn.datasets import load_digits
from timing import seconds
from torch import nn

import quiverflow as qf
from quiverflow.quivers import Quiver, Representation

GEOMETRIES = ["compact", "euclidean", "hyperbolic", "learned"]


def compare(functions, rounds=9, repeats=15):
    times = np.array(
        [[timeit(function, number=repeats) / repeats for function in functions.values()] for _ in range(rounds)]
    )
    for name, time_taken, ratio in zip(functions, np.median(times, 0), np.median(times / times[:, :1], 0), strict=True):
        print(f"  {name:24} {1e6 * time_taken:8.0f} µs {ratio:6.2f}x")


def stepper(model, optimizer, inputs, labels):
    def step():
        batch = torch.randint(len(inputs), (128,))
        optimizer.zero_grad()
        nn.functional.cross_entropy(model(inputs[batch]), labels[batch]).backward()
        optimizer.step()

    for _ in range(200):
        step()
    return step


def training(depth, width):
    features, labels = load_digits(return_X_y=True)
    data = torch.tensor(features / 8 - 1, dtype=torch.float32), torch.tensor(labels)
    sizes = [64, *[width] * depth, 10]
    plain = nn.Sequential(*[module for ends in pairwise(sizes) for module in (nn.Linear(*ends), nn.ReLU())][:-1])
    steps = {"plain, Adam": stepper(plain, torch.optim.Adam(plain.parameters(), 3e-3), *data)}
    for solver in ["Adam", "KahlerSGD"]:
        for geometry in GEOMETRIES:
            network = qf.nn.QuiverNetwork(Quiver.chain(depth + 1), sizes, geometry=geometry)
            if solver == "Adam":
                network.keep_space_like(optimizer := torch.optim.Adam(network.parameters(), 3e-3))
            else:
                optimizer = qf.nn.KahlerSGD(network.parameters())
            steps[f"{geometry}, {solver}"] = stepper(network, optimizer, *data)
    print(f"A training step, {depth} hidden layers of {width}, batch 128")
    compare(steps)
    print("Inference")
    batch, folded = data[0][:128], network.fold()
    with torch.no_grad():
        compare({"plain": lambda: plain(batch), "folded": lambda: folded(batch), "not folded": lambda: network(batch)})


def doubled_chain(length):
    quiver = Quiver({f"{side}{head}": (head - 1, head) for head in range(1, length + 1) for side in "ab"})
    point = Representation.random(quiver, 8, scale=0.5, rng=0)
    network, inputs = qf.nn.QuiverNetwork(quiver, 8), torch.randn(128, 8)
    step = stepper(network, qf.nn.KahlerSGD(network, lr=1e-3), inputs, torch.randint(8, (128,)))
    metric, vector = point.kahler_metric(), point.coordinates
    tasks = {"gram": point.gram, "g v": lambda: metric @ vector, "g⁻¹ v": lambda: metric.inverse @ vector, "step": step}
    cells = [f"{name} {1e3 * seconds(task, 5):.1f} ms" for name, task in tasks.items()]
    print(f"  2^{length} paths, {len(quiver.arrows)} arrows: {', '.join(cells)}")


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--width", type=int, default=64)
    parser.add_argument("--threads", type=int, default=1)
    options = parser.parse_args()
    torch.set_num_threads(options.threads)
    torch.manual_seed(0)
    for depth in (1, 6):
        training(depth, options.width)
    print("Chains of doubled arrows, 8 dimensions at each vertex")
    for length in (10, 40, 160):
        doubled_chain(length)


if __name__ == "__main__":
    main()
