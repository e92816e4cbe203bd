"""The tasks' predictor under autograd. The forward pass is the tasks' own code."""

from collections import defaultdict
from typing import Any

import numpy as np
import torch

from quiverflow.flows.adjoint import Tape
from quiverflow.graphs.base import Spares
from quiverflow.graphs.pullback import Pullback
from quiverflow.native.memory import vector_width
from quiverflow.native.passes import bind
from quiverflow.native.sweep import sweep
from quiverflow.native.threads import limit_threads
from quiverflow.tasks.automatic import finish, predictor
from quiverflow.tasks.automatic.evidence import Evidence
from quiverflow.tasks.automatic.networks import FLOW_STEPS, Edges
from quiverflow.tasks.automatic.predictor import FLOW_STAGES, NO_STENCIL, SUMMARY_UNITS, Network, Prediction
from quiverflow.tasks.automatic.stage import block_size

from . import flows
from .predictor_adjoint import Gradients, blunt, retreat

_LEAD = 16


def predict(network: Network, datum: torch.Tensor, evidence: Evidence) -> Prediction:
    """The predictor's outputs, differentiable by the network's layers and gains and by the datum."""
    return Prediction(*_Predict.apply(network.first, network.second, network.log_gains, datum, network, evidence))


def flow(network: Network, prediction: Prediction, evidence: Evidence, count: int) -> torch.Tensor:
    """The point that `count` steps of the flow reach."""
    # Ω is linear in its first stencil, which so carries the step and its gradient.
    stencils = torch.cat([network.step * prediction.stencils[:1], prediction.stencils[1:]])
    return _Flow.apply(network.scale * prediction.estimate, stencils, network, evidence, count)


class _Flow(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, start: torch.Tensor, stencils: torch.Tensor, *rest: Any) -> torch.Tensor:
        network, evidence, count = rest
        graph = finish.cascade(network, evidence.grid, stencils.detach().numpy())
        space, layout, method = finish.engine_parts(graph, start.shape[1], evidence.labels)
        point = layout.zeros()
        point[:] = start.detach().numpy()
        ctx.tape = Tape(graph, space, layout, method, [1.0] * count, point, defaultdict(layout.zeros))
        return torch.from_numpy(point.copy())

    @staticmethod
    def backward(ctx: Any, *gradients: torch.Tensor) -> tuple[torch.Tensor | None, ...]:
        layout = ctx.tape.layout
        spares: Spares = defaultdict(layout.zeros)
        cotangent = layout.zeros()
        cotangent[:] = gradients[0].numpy()
        pullback = Pullback(ctx.tape.graph, layout, spares, gradients=True)
        ctx.tape.reverse(cotangent, pullback, spares, rate=False)
        return torch.from_numpy(cotangent), torch.from_numpy(np.stack(pullback.gradients)), None, None, None


class _Predict(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, *inputs: Any) -> tuple[torch.Tensor, ...]:
        *tensors, network, ctx.evidence = inputs
        first, second, log_gains, datum = (tensor.detach().contiguous().numpy() for tensor in tensors)
        ctx.network = network._replace(first=first, second=second, log_gains=log_gains)
        prediction, ctx.trace = predictor.predict(ctx.network, datum, ctx.evidence, keep=True)
        return tuple(map(torch.from_numpy, prediction))

    @staticmethod
    def backward(ctx: Any, *gradients: torch.Tensor) -> tuple[torch.Tensor | None, ...]:
        d_estimate, d_stencils, d_summary = (gradient.contiguous().numpy() for gradient in gradients)
        (stages, states, data), network, evidence = ctx.trace, ctx.network, ctx.evidence
        (count, inputs, units), lanes, values = network.first.shape, vector_width(np.float32), stages[0].streams[0]
        layout, rings = evidence.grid.layout(states[0].shape[1]), len(stages[0].offsets)
        d_first = np.zeros((count, inputs, -(-units // lanes) * lanes), np.float32)
        d_second, d_log_gains, d_data = (
            np.zeros_like(network.second),
            np.zeros_like(network.log_gains),
            np.zeros_like(data),
        )
        flats = np.zeros((2, states[0].size + 2 * _LEAD), np.float32)
        d_states = [flat[_LEAD:-_LEAD].reshape(states[0].shape) for flat in flats]
        d_states[count % 2][:, : values.channels] = d_estimate
        for start in range(stages[0].memory, layout.planes, units):
            d_states[count % 2][:, start : start + SUMMARY_UNITS] = d_summary / rings
        for index in reversed(range(count)):
            stage, old, d_old = stages[index], states[index], d_states[index % 2]
            d_old[:] = 0
            d_stencil = d_stencils[index - count] if index >= count - FLOW_STAGES else NO_STENCIL
            layers = (
                d_first[index, : len(stage.first.factors) // units],
                d_second[index],
                d_log_gains[index, :4].reshape(2, 2),
            )
            d = Gradients(d_states[1 - index % 2], d_stencil, flats[index % 2], _LEAD, d_data, *layers)
            scratch, sharpness = (2 * block_size(stage) + lanes) * lanes, float(np.exp(network.log_gains[index, 4]))
            with limit_threads(1):
                for step in (
                    bind(retreat, np.float32, stage, evidence.bounds, old, states[index + 1], data, d, scratch=scratch),
                    bind(
                        blunt, np.float32, values, old, sharpness, int(evidence.labels), d_old, d_log_gains[index, 4:]
                    ),
                ):
                    sweep(layout, [step])
        d_datum = d_data[:, : values.channels] + d_states[0][:, : values.channels]
        return *map(torch.from_numpy, (d_first[..., :units], d_second, d_log_gains, d_datum)), None, None


class TensorEdges(Edges):
    """`Edges` for tensors."""

    def __init__(self, edges: Edges) -> None:
        self.graph, self.weights = edges.graph, torch.from_numpy(edges.weights)
        self.tails, self.ends = (
            torch.from_numpy(edges.at_tails(np.arange(edges.graph.size))),
            torch.from_numpy(edges.heads),
        )

    def at_tails(self, values: Any) -> Any:
        return values.index_select(0, self.tails)

    def at_heads(self, values: Any) -> Any:
        return values.index_select(0, self.ends)

    def row_sums(self, weights: Any) -> Any:
        return weights.new_zeros(self.graph.size).index_add(0, self.tails, weights)

    def distances(self, values: Any) -> Any:
        return (
            (values.gather(1, self.tails.expand(len(values), -1)) - values.gather(1, self.ends.expand(len(values), -1)))
            .square()
            .sum(0)
        )

    def average(self, weights: Any, values: Any, hops: int) -> Any:
        return _Power.apply(weights, values, self.graph.pattern.matrix(weights.detach().numpy(), self.graph.size), hops)

    def flow(self, weights: Any, start: Any, labels: bool, step: Any) -> Any:
        options: dict[str, Any] = {"method": "euler", "step": 1.0, "space": None if labels else "ball", "log": True}
        return flows.flow(None, self.graph, step * weights, float(FLOW_STEPS), log_initial=start.T[None], **options)[
            0
        ].T


class _Power(torch.autograd.Function):
    """A power of a small sparse matrix. SciPy is done before the engine has set up a pass for every hop."""

    @staticmethod
    def forward(ctx: Any, weights: torch.Tensor, values: torch.Tensor, matrix: Any, hops: int) -> torch.Tensor:
        ctx.matrix, ctx.sources = matrix, [values.detach().numpy().T]
        for _ in range(hops):
            ctx.sources.append(matrix @ ctx.sources[-1])
        return torch.from_numpy(ctx.sources.pop().T.copy())

    @staticmethod
    def backward(ctx: Any, *gradients: torch.Tensor) -> tuple[torch.Tensor | None, ...]:
        transposed, cotangents = ctx.matrix.T, [gradients[0].numpy().T]
        for _ in ctx.sources:
            cotangents.append(transposed @ cotangents[-1])
        d_values = torch.from_numpy(cotangents.pop().T.copy())
        tails, heads = ctx.matrix.tocoo().coords
        d_weights = np.vecdot(np.hstack(cotangents[::-1])[tails], np.hstack(ctx.sources)[heads])
        return torch.from_numpy(d_weights), d_values, None, None
