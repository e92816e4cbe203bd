from dataclasses import dataclass

import dask.array as da
import numpy as np
import pytest
from numpy.testing import assert_allclose

import quiverflow as qf
from quiverflow.linalg import normalize, outer


@dataclass
class Uniform:
    radius: int = 1
    time: float = 2.0
    steps: int = 4

    def edge_weights(self, graph, costs, guide):
        return graph.weights


def reference(costs, mask=None, time=2, **options):
    return qf.flow(costs, qf.grid_graph((40, 56), mask=mask), time=time, method="euler", step=time / 4, **options)


def test_a_task_with_a_model_is_that_flow(scene):
    result = qf.refine_labels(scene.probabilities, model=Uniform())
    assert_allclose(result.probabilities, reference(-scene.logits).state, atol=1e-5)
    assert result.settings is None
    assert "model" in repr(result)
    directions = qf.smooth_directions(scene.vectors, model=Uniform()).vectors
    assert_allclose(directions, reference(-scene.vectors, space="ball").vectors, atol=1e-4)
    axes = qf.principal_axes(outer(scene.vectors), model=Uniform()).vectors
    assert_allclose(abs(np.vecdot(axes, reference(-outer(scene.vectors)).vectors)), 1, atol=1e-4)


def test_a_model_runs_in_tiles(scene):
    lazy = qf.refine_labels(da.from_array(scene.logits, 9), kind="logits", model=Uniform()).probabilities
    assert lazy.npartitions > 4
    assert_allclose(lazy.compute(), reference(-scene.logits).state, atol=1e-5)


def test_strength_scales_the_time_and_zero_returns_the_input(scene):
    result = qf.refine_labels(scene.logits, kind="logits", model=Uniform(), strength=2)
    assert_allclose(result.probabilities, reference(-scene.logits, time=4).state, atol=1e-5)
    unchanged = qf.smooth_directions(scene.vectors, model=Uniform(), strength=0).vectors
    assert_allclose(unchanged, normalize(scene.vectors), atol=1e-6)


def test_weights_may_differ_at_each_step(scene):
    class Stopping(Uniform):
        def edge_weights(self, graph, costs, guide):
            assert_allclose(guide, scene.photo)
            return graph.weights * np.array([[1], [1], [1], [1], [0], [0]])

    result = qf.refine_labels(scene.logits, kind="logits", guide=scene.photo, model=Stopping(time=3, steps=6))
    assert_allclose(result.probabilities, reference(-scene.logits).state, atol=1e-5)


@pytest.mark.parametrize("graph", [None, qf.grid_graph((40, 56))])
def test_a_model_sees_no_masked_vertex(scene, graph):
    inside = scene.truth != 1
    logits = np.where(inside[..., None], scene.logits, np.nan)
    result = qf.refine_labels(logits, kind="logits", mask=inside, graph=graph, model=Uniform())
    assert_allclose(result.probabilities, reference(-logits, inside).state * inside[..., None], atol=1e-5)


def test_a_model_that_breaks_the_protocol_is_refused(scene):
    class Short(Uniform):
        def edge_weights(self, graph, costs, guide):
            return np.ones((3, len(graph.edges)))

    with pytest.raises(ValueError, match=r"returned shape \(3, "):
        qf.refine_labels(scene.probabilities, model=Short())
    model = Uniform()
    model.space = "simplex"
    with pytest.raises(ValueError, match="made for space='simplex'"):
        qf.smooth_directions(scene.vectors, model=model)
    with pytest.raises(TypeError, match="has no edge_weights"):
        qf.refine_labels(scene.probabilities, model="head.safetensors")
