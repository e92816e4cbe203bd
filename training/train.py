"""Train the predictors that ship with quiverflow, on synthetic scenes alone.

Usage: python training/train.py [NAME ...] [--folder FOLDER]. With no names it trains them all, in order.
"""

import argparse
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

import numpy as np
import start
import torch
from scenes import Pool, crop, new_graph_scene, new_scene
from soap import Soap

from quiverflow.native.threads import limit_threads
from quiverflow.nn import predictor as differentiable
from quiverflow.tasks.automatic import networks, predictor
from quiverflow.tasks.automatic.evidence import datum
from quiverflow.tasks.automatic.finish import FLOW_STEPS


class Recipe(NamedTuple):
    """`reaches` are dilations on a grid and hops on a graph. A stage in `inherited` starts as one of the default's."""

    steps: int
    rate: float
    reaches: tuple[int, ...]
    units: int = 0
    inherited: tuple[int, ...] = ()


RECIPES = {
    "labels_default": Recipe(14000, 0.005, (1, 2, 4, 8, 4, 2, 1), 32),
    "field_default": Recipe(17000, 0.006, (1, 2, 4, 8, 3, 1), 24),
    "labels_graph": Recipe(1800, 0.005, (1, 1, 2, 4, 8, 16, 16, 4, 1)),
    "field_graph": Recipe(900, 0.006, (1, 1, 2, 4, 6, 2, 1)),
    "labels_high": Recipe(16000, 0.003, (1, 1, 2, 4, 8, 16, 4, 2, 1, 5, 2, 1), 40, (0, 2, 3, 4, 6, 7, 8)),
    "field_high": Recipe(16000, 0.003, (1, 1, 2, 4, 8, 12, 3, 1, 5, 2, 1), 40, (0, 2, 3, 4, 6, 7)),
}
BATCH = 3
FLOW_FROM = 0.8  # The share of the steps that go without the flow, and so faster.
JITTER = 0.12  # On the statistics, so that no scene can be recognised by them.


def loss(point, outputs, scene, weights):
    """The logarithm of the mean error, since what counts is its ratio to that of other methods."""
    truth, weights = torch.from_numpy(scene.truth), weights / weights.sum().clamp_min(1)
    if scene.settings.kind == "field":
        directions = point * (point.square().sum(1, keepdim=True) + 1e-10).rsqrt()
        return ((((directions - truth).square().sum(1, keepdim=True) + 1e-7).sqrt() * weights).sum() + 0.01).log()
    deciding, calibrating, kept = predictor.read_out(outputs)
    decided, calibrated = (
        each.log_softmax(1).gather(1, truth.long()) for each in (point * deciding, point.detach() * calibrating)
    )
    error = ((1 - (decided / 2).exp()) * weights).sum()
    surprise = -(((1 - kept) * calibrated.exp() + kept * torch.from_numpy(scene.given) + 1e-6).log() * weights).sum()
    return (error + 0.015).log() + 0.1 * (surprise + 0.05).log()


def grid_loss(parameters, scene, rng, with_flow):
    settings, evidence, *_ = scene = crop(rng, scene)
    jitter = JITTER * parameters.standard[1].numpy() * rng.normal(size=len(settings.statistics))
    network = predictor.condition(parameters, replace(settings, statistics=settings.statistics + jitter))
    values, trust = torch.from_numpy(evidence.values), torch.from_numpy(evidence.trust)
    values = datum(values, trust, network.temperature, settings.spread) if evidence.labels else values * trust
    prediction = differentiable.predict(network, values, evidence)
    point = network.scale * prediction.estimate
    if with_flow:
        point = differentiable.flow(network, prediction, evidence, FLOW_STEPS[settings.kind])
    return loss(point, network.readout @ prediction.summary + network.readout_bias, scene, (trust > 0).float())


def graph_loss(parameters, scene, rng, with_flow):
    values, trust = torch.from_numpy(scene.values), torch.from_numpy(scene.trust)
    point, outputs = networks.predict(parameters, scene.settings, scene.edges, values, trust)
    return loss(point[None], outputs[None], scene, torch.ones_like(trust))


def train(name, recipe, folder):
    kind, variant = name.split("_")
    rng = np.random.default_rng(list(name.encode()))
    torch.manual_seed(0)
    new, measure = (new_graph_scene, graph_loss) if variant == "graph" else (new_scene, grid_loss)
    pool = Pool(rng, lambda: new(rng, kind), reuse=3 if variant == "graph" else 9)
    statistics = np.array([scene.settings.statistics for scene in pool.scenes])
    if variant == "graph":
        parameters, ties = start.on_graph(kind, recipe.reaches, statistics), {}
    else:
        parameters = start.on_grid(kind, recipe.reaches, recipe.units, statistics)
        ties = dict(zip(("first", "second"), start.ties(recipe.units), strict=True))
    if recipe.inherited:
        small = {key: torch.from_numpy(value) for key, value in np.load(folder / f"{kind}_default.npz").items()}
        parameters = start.grown(predictor.Parameters(**small), parameters, recipe.inherited)
    trained = {
        key: value.requires_grad_()
        for key, value in parameters._asdict().items()
        if key not in ("dilations", "hops", "standard")
    }
    optimisers, losses = [Soap(value, ties.get(key)) for key, value in trained.items()], []
    for step in range(recipe.steps):
        for value in trained.values():
            value.grad = torch.zeros_like(value)
        for _ in range(BATCH):
            value = measure(parameters, next(pool), rng, step >= FLOW_FROM * recipe.steps)
            (value / BATCH).backward()
            losses.append(value.item())
        if torch.nn.utils.clip_grad_norm_(trained.values(), 0.5).isfinite():
            for optimiser in optimisers:
                optimiser.step(recipe.rate * min((step + 1) / 100, 1, (1 - step / recipe.steps) / 0.8 + 0.003))
        if (step + 1) % 500 == 0 or step + 1 == recipe.steps:
            print(
                f"{name}: step {step + 1} of {recipe.steps}, loss {np.nanmean(losses[-500 * BATCH :]):.3f}", flush=True
            )
            np.savez_compressed(
                folder / f"{name}.npz", **{key: value.detach().numpy() for key, value in parameters._asdict().items()}
            )


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", default=list(RECIPES), help=", ".join(RECIPES))
    parser.add_argument("--folder", type=Path, default=Path(predictor.__file__).parent / "weights")
    arguments = parser.parse_args()
    arguments.folder.mkdir(parents=True, exist_ok=True)
    torch.set_num_threads(1)
    with limit_threads(1):
        for name in arguments.names:
            train(name, RECIPES[name], arguments.folder)


if __name__ == "__main__":
    main()
