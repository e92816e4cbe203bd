"""The shipped predictor under autograd: the tasks' own forward pass, and a hand-written adjoint."""

import numpy as np
import pytest
import torch

from quiverflow.nn import predictor as differentiable
from quiverflow.tasks.automatic import Sample, choose, predictor
from quiverflow.tasks.automatic.evidence import datum, prepare
from quiverflow.tasks.automatic.grid import Grid


@pytest.mark.parametrize(
    ("kind", "shape", "guided"), [("labels", (13, 21), True), ("labels", (5, 6, 7), False), ("field", (13, 21), False)]
)
@pytest.mark.parametrize("name", ["context", "first", "second", "gains", "scalars"])
def test_the_gradient_is_the_slope_of_the_result(kind, shape, guided, name):
    rng = np.random.default_rng(0)
    regions = np.indices(shape).sum(0) // 6 % 3
    values = np.eye(3)[regions] + 0.6 * rng.normal(size=(*shape, 3))
    sample = Sample(values, regions[..., None] + rng.normal(size=(*shape, 2)) if guided else None)
    settings = choose([sample], kind)
    evidence = prepare(Grid.of(shape), sample, settings)
    parameters = predictor.Parameters(*map(torch.tensor, predictor.shipped(kind, "default")))
    values, trust = torch.from_numpy(evidence.values), torch.from_numpy(evidence.trust)
    weights = trust * torch.from_numpy(rng.normal(size=values.shape))

    def score(value):
        network = predictor.condition(parameters._replace(**{name: value}), settings)
        raw = datum(values, trust, network.temperature, settings.spread) if kind == "labels" else values * trust
        prediction = differentiable.predict(network, raw, evidence)
        return (differentiable.flow(network, prediction, evidence, 2) * weights).sum()

    start = getattr(parameters, name).requires_grad_()
    [gradient] = torch.autograd.grad(score(start), start)
    # Only changes that keep a layer symmetric are defined, so entries that are equal move together.
    _, orbits = np.unique(start.detach(), return_inverse=True)
    direction = torch.tensor(np.bincount(orbits.ravel(), gradient.ravel())[orbits], dtype=torch.float32) * (start != 0)
    direction /= direction.norm()
    with torch.no_grad():
        slope = (score(start + 1e-3 * direction) - score(start - 1e-3 * direction)) / 2e-3
    assert float((gradient * direction).sum()) == pytest.approx(float(slope), rel=0.06)
