"""The tasks' predictor under autograd. The forward pass is the tasks' own code."""

from typing import Any

import numpy as np
import torch

from quiverflow.native.memory import vector_width
from quiverflow.native.passes import bind
from quiverflow.native.sweep import sweep
from quiverflow.native.threads import limit_threads
from quiverflow.tasks.automatic import predictor
from quiverflow.tasks.automatic.evidence import Evidence
from quiverflow.tasks.automatic.predictor import FLOW_STAGES, NO_STENCIL, SUMMARY_UNITS, Network, Prediction
from quiverflow.tasks.automatic.stage import block_size

from .predictor_adjoint import Gradients, blunt, retreat

_LEAD = 16


def predict(network: Network, datum: torch.Tensor, evidence: Evidence) -> Prediction:
    """The predictor's outputs, differentiable by the network's layers and gains and by the datum."""
    return Prediction(*_Predict.apply(network.first, network.second, network.log_gains, datum, network, evidence))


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
        d_second, d_log_gains, d_data = np.zeros_like(network.second), np.zeros_like(network.log_gains), np.zeros_like(data)
        flats = np.zeros((2, states[0].size + 2 * _LEAD), np.float32)
        d_states = [flat[_LEAD:-_LEAD].reshape(states[0].shape) for flat in flats]
        d_states[count % 2][:, : values.channels] = d_estimate
        for start in range(stages[0].memory, layout.planes, units):
            d_states[count % 2][:, start : start + SUMMARY_UNITS] = d_summary / rings
        for index in reversed(range(count)):
            stage, old, d_old = stages[index], states[index], d_states[index % 2]
            d_old[:] = 0
            d_stencil = d_stencils[index - count] if index >= count - FLOW_STAGES else NO_STENCIL
            layers = d_first[index, : len(stage.first)], d_second[index], d_log_gains[index, :4].reshape(2, 2)
            d = Gradients(d_states[1 - index % 2], d_stencil, flats[index % 2], _LEAD, d_data, *layers)
            scratch, sharpness = (2 * block_size(stage) + lanes) * lanes, float(np.exp(network.log_gains[index, 4]))
            with limit_threads(1):
                for step in (
                    bind(retreat, np.float32, stage, evidence.bounds, old, states[index + 1], data, d, scratch=scratch),
                    bind(blunt, np.float32, values, old, sharpness, int(evidence.labels), d_old, d_log_gains[index, 4:]),
                ):
                    sweep(layout, [step])
        d_datum = d_data[:, : values.channels] + d_states[0][:, : values.channels]
        return *map(torch.from_numpy, (d_first[..., :units], d_second, d_log_gains, d_datum)), None, None
