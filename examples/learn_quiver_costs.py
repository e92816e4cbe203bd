"""Join the two models: a quiver network makes cost matrices, a flow assigns states, and both train together.

The job is to find the direction of stripes under heavy noise. The network maps the 5×5 patch around each pixel to a
2×2 cost matrix. `KahlerSGD` moves the network in the Kähler metric of its moduli space, and the flow's parameters in
the flat metric of their logarithms. Run: python examples/learn_quiver_costs.py [--seeds 3] [--steps 400]
"""

import argparse
import copy

import numpy as np
import torch
from torch import nn
from torch.nn import functional

import quiverflow as qf

SIZE, PATCH, BATCH, RATE = 32, 5, 4, 0.3


def stripes(count, seed):
    """The patches of noisy images in which each of three cells has its own stripes, and the normal to those."""
    rng = np.random.default_rng(seed)
    places = np.indices((SIZE, SIZE)).transpose(1, 2, 0)
    cells = np.linalg.norm(places[:, :, None] - rng.uniform(0, SIZE, (count, 1, 1, 3, 2)), axis=-1).argmin(-1)
    waves = rng.uniform((0, 0.9, 0), (np.pi, 1.5, 2 * np.pi), (count, 3, 3))[np.arange(count)[:, None, None], cells]
    angles, frequencies, phases = np.moveaxis(waves, -1, 0)
    normals = np.stack([np.cos(angles), np.sin(angles)], -1)
    images = np.sin(frequencies * (normals * places).sum(-1) + phases) + rng.normal(size=angles.shape)
    patches = functional.unfold(torch.tensor(images[:, None]).float(), PATCH, padding=PATCH // 2)
    return patches.mT.reshape(count, SIZE, SIZE, -1), torch.tensor(normals).float()


class Model(nn.Module):
    """Patches in, density matrices out. Without a head, each pixel keeps the state of its own costs."""

    def __init__(self):
        super().__init__()
        self.network = qf.nn.QuiverNetwork(qf.quivers.Quiver.chain(2), (PATCH**2, 32, 4))
        self.head = None

    def forward(self, patches):
        entries = self.network(patches).unflatten(-1, (2, 2))
        costs = (entries + entries.mT) / 2
        if self.head is None:
            return qf.nn.flow(log_initial=-costs, graph=qf.grid_graph((SIZE, SIZE)), time=0)
        return self.head(-costs)


def train(model, optimizer, steps, patches, normals):
    """Lower the mean distance from each state to the pure state of the true normal."""
    schedule = torch.optim.lr_scheduler.CosineAnnealingLR(optimizer, steps)
    for batch in torch.randint(len(patches), (steps, BATCH)):
        model.zero_grad()
        pure = normals[batch, ..., :, None] * normals[batch, ..., None, :]
        torch.linalg.matrix_norm(model(patches[batch]) - pure).mean().backward()
        optimizer.step()
        schedule.step()


@torch.no_grad()
def degrees(model, patches, normals):
    axes = torch.linalg.eigh(model(patches)).eigenvectors[..., -1]
    return (axes * normals).sum(-1).abs().clamp(max=1).arccos().rad2deg().mean().item()


def run(seed, steps, training, held_out):
    """Train the network alone. From there, train either a flow behind it, or the two together."""
    torch.manual_seed(seed)
    apart = Model()
    train(apart, qf.nn.KahlerSGD(apart, lr=RATE), steps, *training)
    alone = degrees(apart, *held_out)
    apart.head = qf.nn.MatrixFlow(2, radius=2, weights="stencil")
    joint = copy.deepcopy(apart)
    train(apart, torch.optim.SGD(apart.head.parameters(), lr=RATE, momentum=0.9), steps, *training)
    train(joint, qf.nn.KahlerSGD(joint, lr=RATE), steps, *training)
    return alone, degrees(apart, *held_out), degrees(joint, *held_out)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seeds", type=int, default=3)
    parser.add_argument("--steps", type=int, default=400)
    options = parser.parse_args()
    torch.set_num_threads(1)  # The batches are too small to share out.
    training, held_out = stripes(400, seed=0), stripes(60, seed=1)
    errors = np.array([run(seed, options.steps, training, held_out) for seed in range(options.seeds)])
    print("mean angle to the truth, on held-out images")
    for name, column in zip(("network alone", "network, then flow", "both together"), errors.T, strict=True):
        print(f"{name:20}{column.mean():6.2f}° ± {column.std():.2f}")


if __name__ == "__main__":
    main()
