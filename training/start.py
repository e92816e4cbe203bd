"""Where training starts: random predictors that act like plain edge-preserving filters, or a smaller trained one."""

import numpy as np
import torch
from symmetry import Tie

from quiverflow.tasks.automatic.networks import CHOICES, FEATURES, NetworkParameters
from quiverflow.tasks.automatic.predictor import SUMMARY_UNITS, Parameters
from quiverflow.tasks.automatic.stage import CONSTANT, FAR, GAIN, MEMORY, RAW, SHARPENED, spellings

CONTEXT = 32


def ties(units):
    """The symmetries of the two layers of a stage with so many hidden units."""
    (inputs, hidden, read, outputs), context = spellings(units, guided=True), "p" * (CONTEXT // 8)
    return Tie(inputs + context, hidden), Tie(read + context, outputs)


def biased(shape, *bias):
    """Zeros, but for the first row of each matrix."""
    matrices = torch.zeros(*shape, len(bias))
    matrices[..., 0, :] = torch.tensor(bias)
    return matrices


def on_grid(kind, dilations, units, statistics):
    stages, labels = len(dilations), kind == "labels"
    first, second = (size * tie.random(stages) for size, tie in zip((0.09, 0.03), ties(units), strict=True))
    first[:, -CONTEXT:] *= 0.4
    second[:, -CONTEXT:] = second[..., GAIN:] = 0
    second[:, units : units + 16, :8] -= torch.cat([2 * torch.eye(8), torch.eye(8)])
    second[:, units + CONSTANT, :8] = 1.5
    second[:, units + CONSTANT, [RAW, SHARPENED, FAR]] = torch.tensor([-2, -1.5, -1.5])
    gains = biased((stages, 1 + CONTEXT), *np.log([6, 2, 2, 1.5, 6] if labels else [6, 1.5, 1, 1, 3]))
    gains[0, 0, [0, 2]] -= 1
    readout = torch.zeros(SUMMARY_UNITS + 1 + CONTEXT, 3)
    readout[SUMMARY_UNITS, 2] = -0.7
    return Parameters(
        torch.tensor(dilations),
        torch.tensor(np.stack([statistics.mean(0), statistics.std(0) + 0.05]), dtype=torch.float32),
        torch.randn(1 + statistics.shape[1], CONTEXT) * 0.6 / statistics.shape[1] ** 0.5,
        first,
        second,
        gains,
        biased((1 + CONTEXT,), *np.log([2, 8, 0.7] if labels else [1, 2, 0.5])),
        readout,
    )


def grown(small, large, places):
    """`large`, changed to act almost as `small` does. Its stages at `places` are those of `small`; the rest idle."""
    old, new = small.first.shape[2], large.first.shape[2]
    for stage in range(len(large.first)):
        first, second, source = large.first[stage], large.second[stage], np.searchsorted(places, stage, "right") - 1
        large.gains[stage] = small.gains[min(source + (stage not in places), len(places) - 1)]
        if stage in places:
            first[:, :old] = second[:] = 0
            first[: MEMORY + old, :old], first[MEMORY + new :, :old] = small.first[source].tensor_split([MEMORY + old])
            second[:old], second[new:] = small.second[source].tensor_split([old])
        else:
            first[:, :old] *= 0.1
            first[MEMORY : MEMORY + old, :old] += torch.eye(old)
            second[new + CONSTANT, :GAIN] -= 3
    return small._replace(dilations=large.dilations, first=large.first, second=large.second, gains=large.gains)


def on_graph(kind, hops, statistics, units=24):
    stages, context, labels = len(hops), 1 + statistics.shape[1], kind == "labels"
    first = 0.15 * torch.randn(stages, context + 2 * (FEATURES + units), units)
    first[:, : -FEATURES - units] *= 0.4
    second = 0.03 * torch.randn(stages, 1 + units, CHOICES) + biased((stages, 1 + units), 0, 0, 0, 1, -2, -1.5, 0)
    gains = biased((stages, context), *np.log([6, 1.5] if labels else [3, 4]))
    gains[0, 0, 1] -= 1
    scalars = biased((context,), *np.log([3, 8, 1] if labels else [1, 2, 0.5]))
    return NetworkParameters(torch.tensor(hops), first, second, gains, scalars, biased((1 + units,), 0, 0, -0.7))
