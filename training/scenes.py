"""A pool of synthetic scenes, prepared as the tasks prepare their input, and renewed as training goes on."""

from typing import NamedTuple

import numpy as np
from clouds import draw_on_graph
from fields import field
from labellings import labelling
from scipy.special import softmax
from shapes import Canvas

from quiverflow.nn.predictor import TensorEdges
from quiverflow.tasks.automatic import Sample, Settings, choose, irregular
from quiverflow.tasks.automatic.evidence import Evidence, prepare
from quiverflow.tasks.automatic.grid import Grid

# Every last axis fills whole registers, so a crop of the stored planes is a stored crop.
CROPS = {1: [(1, 1, 1008)], 2: [(1, 64, 64), (1, 48, 64), (1, 48, 48), (1, 80, 48)], 3: [(12, 12, 16), (8, 16, 16)]}


class Scene(NamedTuple):
    """`truth` is stored as one plane of labels or as unit vectors. `given` is the input's probability of the truth."""

    settings: Settings
    evidence: Evidence
    truth: np.ndarray
    given: np.ndarray


def canvas_for(rng, kind):
    axes = rng.choice([1, 2, 3], p=[0.04, 0.83, 0.13] if kind == "labels" else [0.04, 0.88, 0.08])
    shapes = {1: [(2048,)], 2: [(96, 96), (96, 96), (128, 128), (48, 64)], 3: [(24, 24, 32), (16, 32, 32)]}[axes]
    spacing = np.ones(axes)
    if axes > 1 and rng.random() < (0.5 if axes == 3 else 0.03):
        spacing[0] = rng.choice([1.5, 2, 2, 3, 5])
    return Canvas(
        rng, shapes[rng.choice(len(shapes), p=[0.35, 0.35, 0.25, 0.05] if axes == 2 else None)], tuple(spacing.tolist())
    )


def draw(rng, kind):
    """A noisy sample, its truth, and its spacing."""
    canvas = canvas_for(rng, kind)
    values, truth, guide = (labelling if kind == "labels" else field)(canvas)
    values, guide = np.moveaxis(values, 0, -1).copy(), None if guide is None else np.moveaxis(guide, 0, -1)
    if canvas.chance(0.04):
        values[canvas.gaps()] = 0
    mask = ~canvas.gaps() if canvas.chance(0.04) else None
    return (
        Sample(values, guide, mask),
        truth[..., None] if kind == "labels" else np.moveaxis(truth, 0, -1),
        canvas.spacing,
    )


def given(sample, truth, kind):
    return np.take_along_axis(softmax(sample.values, -1), truth, -1) if kind == "labels" else truth[..., :1]


def new_scene(rng, kind):
    sample, truth, spacing = draw(rng, kind)
    grid, settings = Grid.of(truth.shape[:-1], spacing), choose([sample], kind, spacing=spacing)
    return Scene(settings, prepare(grid, sample, settings), grid.pack(truth), grid.pack(given(sample, truth, kind)))


def crop(rng, scene):
    """A random part of a scene, with the settings of the whole."""
    grid = scene.evidence.grid
    whole, axes = grid.layout(1).extent, len(grid.shape)
    extent = np.minimum(CROPS[axes][rng.integers(len(CROPS[axes]))], whole)
    z, y, x = (slice(start, start + size) for start, size in zip(rng.integers(whole - extent + 1), extent, strict=True))
    small = Grid.of(tuple(extent.tolist()[-axes:]), grid.steps)

    def cut(stored):
        part = small.layout(stored.shape[1]).zeros()
        part.reshape(*extent[:2], *part.shape[1:])[:] = stored.reshape(*whole[:2], *stored.shape[1:])[z, y, :, x]
        return part

    _, labels, bounds, *planes = scene.evidence
    bounds = small.bounds(cut(bounds.inside.reshape(len(scene.truth), 1, -1)))
    return Scene(scene.settings, Evidence(small, labels, bounds, *map(cut, planes)), cut(scene.truth), cut(scene.given))


class GraphScene(NamedTuple):
    """Like `Scene`, with the vertices in one row."""

    settings: Settings
    edges: TensorEdges
    values: np.ndarray
    trust: np.ndarray
    truth: np.ndarray
    given: np.ndarray


def new_graph_scene(rng, kind):
    sample, truth, graph = draw_on_graph(rng, kind)
    settings = choose([sample], kind, graph=graph)
    edges, values, trust = irregular.prepare(sample, graph, irregular.members(sample, graph), settings)
    return GraphScene(
        settings, TensorEdges(edges), values, trust, truth.T[None].copy(), given(sample, truth, kind).T[None]
    )


class Pool:
    """Hands out recent scenes, and draws a new one for every `reuse` of them."""

    def __init__(self, rng, new, size=1800, reuse=6):
        self.rng, self.new, self.size, self.reuse, self.served = rng, new, size, reuse, 0
        self.scenes = [new() for _ in range(size // 4)]

    def __next__(self):
        self.served += 1
        if self.served % self.reuse == 0:
            self.scenes = [*self.scenes[1 - self.size :], self.new()]
        return self.scenes[self.rng.integers(len(self.scenes))]
