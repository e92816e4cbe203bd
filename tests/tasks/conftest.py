from types import SimpleNamespace

import numpy as np
import pytest
from scipy.spatial import KDTree
from scipy.special import softmax


@pytest.fixture
def make_scene(rng):
    """Regions with a class, a colour and a direction each, and noisy observations of all three."""

    def make(shape=(40, 56), classes=4, regions=8):
        points = np.moveaxis(np.indices(shape), 0, -1)
        region = KDTree(rng.uniform(0, shape, (regions, len(shape)))).query(points)[1]
        truth = region % classes
        logits = (1.5 * np.eye(classes)[truth] + rng.normal(size=(*shape, classes))).astype("f4")
        directions = rng.normal(size=(regions, 3))
        directions = (directions / np.linalg.norm(directions, axis=1, keepdims=True))[region]
        colours = rng.permuted(np.tile(np.linspace(0.2, 0.8, classes), (3, 1)), axis=1).T
        return SimpleNamespace(
            truth=truth,
            logits=logits,
            probabilities=softmax(logits, -1),
            labels=logits.argmax(-1).astype("u1"),
            colours=colours,
            photo=(colours[truth] + 0.04 * rng.normal(size=(*shape, 3))).clip(0, 1).astype("f4"),
            directions=directions,
            vectors=(directions + 0.3 * rng.normal(size=directions.shape)).astype("f4"),
        )

    return make


@pytest.fixture
def scene(make_scene):
    return make_scene()
