"""`demo`: the Indian Pines scene, from a classifier's noisy scores to a clean map. See data/README.md."""

from functools import partial
from importlib.resources import files
from pathlib import Path

import numpy as np

import quiverflow as qf

from ..checks import Array
from ..io.safety import check_destinations
from .jobs import check_figure
from .previews import draw
from .running import Report

CREDIT = "Scene and truth: Baumgardner, Biehl and Landgrebe, Purdue University, doi:10.4231/R7RX991C, CC BY 3.0."
NAMES = (
    "alfalfa",
    "corn, no till",
    "corn, minimum till",
    "corn",
    "pasture",
    "grass and trees",
    "mown pasture",
    "windrowed hay",
    "oats",
    "soybean, no till",
    "soybean, minimum till",
    "soybean, clean",
    "wheat",
    "woods",
    "buildings and drives",
    "stone and steel towers",
)


def load() -> tuple[Array, Array, Array, Array]:
    """The class probabilities, the guide, the truth, and where it is scored."""
    with (files(__package__) / "data" / "pines.npz").open("rb") as stream, np.load(stream) as stored:
        weights = np.exp(-stored["cost_step"] * np.moveaxis(stored["costs"], 0, -1))
        guide = np.moveaxis(stored["guide"], 0, -1).astype(np.float32)
        return weights / weights.sum(-1, keepdims=True), guide, stored["truth"], stored["scored"]


def demo(output: Path) -> Report:
    check_figure(output)
    check_destinations([output], [])
    probabilities, guide, truth, scored = load()
    maps = {"input": probabilities.argmax(-1), "result": qf.refine_labels(probabilities, guide=guide).labels}
    accuracy = {name: float((labels == truth)[scored].mean()) for name, labels in maps.items()}
    panels = {
        f"{name}: {accuracy[name]:.1%} right": partial(qf.plot.labels, labels, legend=False)
        for name, labels in maps.items()
    }
    draw(output, panels | {"truth (white: not surveyed)": partial(qf.plot.labels, truth, names=NAMES)}, legend=1.9)
    lines = [
        f"Indian Pines: {truth.shape[0]} x {truth.shape[1]} pixels in {len(NAMES)} kinds of land cover.",
        f"Accuracy before: {accuracy['input']:.1%}",
        f"Accuracy after:  {accuracy['result']:.1%}",
        f"Wrote {output}.",
        CREDIT,
    ]
    return Report("\n".join(lines), {"before": accuracy["input"], "after": accuracy["result"], "output": str(output)})
