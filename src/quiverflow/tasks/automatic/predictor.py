"""The predictor: a few stages whose networks are conditioned on the statistics of the whole input.

`condition` and `datum` take NumPy arrays here and PyTorch tensors in training, and both run `predict`.
"""

from functools import cache
from importlib import resources
from typing import Any, NamedTuple

import numpy as np
from array_api_compat import array_namespace

from quiverflow.checks import Array
from quiverflow.native.memory import allocate, job_lanes
from quiverflow.native.passes import bind
from quiverflow.native.sweep import sweep

from .evidence import Evidence
from .grid import Grid
from .layers import in_modes
from .settings import Settings
from .stage import CONSTANT, VECTORS, Stage, Stream, advance, block_size, sharpen, spellings

FLOW_STAGES = 3
"""The weights of this many last stages make the flow's graph."""

SUMMARY_UNITS = 8
NO_STENCIL = np.empty((0, 1, 1), np.float32)
_WIDEST_IN_VOLUMES = 4


class Parameters(NamedTuple):
    """A trained predictor. The context, a layer on the statistics, feeds the last rows of the other matrices.

    Attributes:
        dilations: The distance to each stage's neighbours.
        standard: The mean and spread of each statistic in training.
        context: (1 + statistics, context), the bias first.
        first: (stages, inputs + context, units).
        second: (stages, units + SKIPPED + context, OUTPUTS).
        gains: (stages, 1 + context, 5): the logarithms of `Stage.gains` and of the sharpness.
        scalars: (1 + context, 3): the logarithms of the datum's temperature, the flow's first scale, and its step.
        readout: (SUMMARY_UNITS + 1 + context, 3): how far to trust the result at each vertex.
    """

    dilations: Any
    standard: Any
    context: Any
    first: Any
    second: Any
    gains: Any
    scalars: Any
    readout: Any


class Network(NamedTuple):
    """A predictor for one input, with the context folded into its biases."""

    dilations: Any
    first: Any
    second: Any
    log_gains: Any
    temperature: Any
    scale: Any
    step: Any
    readout: Any
    readout_bias: Any


class Prediction(NamedTuple):
    """The last estimate, the weights of the last stages, and the last scalar units, all stored as planes."""

    estimate: Any
    stencils: Any
    summary: Any


class Trace(NamedTuple):
    """What the adjoint needs of a prediction."""

    stages: list[Stage]
    states: list[Array]
    data: Array


def load_weights(name: str) -> dict[str, Array]:
    """The arrays of one of the predictors that come with the package."""
    with (resources.files(__package__) / "weights" / f"{name}.npz").open("rb") as file:
        return dict(np.load(file))


@cache
def shipped(kind: str, effort: str) -> Parameters:
    """The parameters that come with the package."""
    return Parameters(**load_weights(f"{kind}_{effort}"))


def condition(parameters: Parameters, settings: Settings) -> Network:
    """Specialise a predictor to the input that `settings` describe."""
    xp = array_namespace(parameters.first)

    def constant(values: Any) -> Any:
        return xp.asarray(np.asarray(values, np.float32))

    def affine(matrix: Any, inputs: Any) -> Any:
        return matrix[..., 0, :] + inputs @ matrix[..., 1:, :]

    def folded(matrices: Any, row: int) -> Any:
        count = matrices.shape[1] - len(context)
        return (
            matrices[:, :count] + constant(np.arange(count) == row)[:, None] * (context @ matrices[:, count:])[:, None]
        )

    mean, spread = parameters.standard
    context = xp.tanh(affine(parameters.context, ((constant(settings.statistics) - mean) / spread).clip(-4, 4)))
    noise = -np.log(settings.noise * max(settings.strength, 1))
    units = [0, noise, 0, 0, 0] if settings.kind == "labels" else [noise, noise, 0, 0, 0]
    temperature, scale, step = xp.exp(affine(parameters.scalars, context))
    return Network(
        parameters.dilations,
        folded(parameters.first, CONSTANT),
        folded(parameters.second, parameters.first.shape[2] + CONSTANT),
        affine(parameters.gains, context) + constant(units),
        temperature,
        scale,
        step,
        parameters.readout[:SUMMARY_UNITS].T,
        affine(parameters.readout[SUMMARY_UNITS:], context)[:, None],
    )


def dilations(network: Network, grid: Grid) -> list[int]:
    """The distance to each stage's neighbours. A volume has enough of them nearby, and its tiles can't afford more."""
    return [min(each, _WIDEST_IN_VOLUMES) if len(grid.shape) == 3 else each for each in network.dilations.tolist()]


def predict(network: Network, datum: Array, evidence: Evidence, *, keep: bool = False) -> tuple[Prediction, Trace]:
    """Run every stage. With `keep`, no state is overwritten."""
    grid, bounds, channels, units = evidence.grid, evidence.bounds, datum.shape[1], network.first.shape[2]
    data = np.concatenate([datum, evidence.guide, evidence.alike], axis=1)
    guides, rings = evidence.guide.shape[1], len(grid.rings(1)[0])
    both = channels + guides
    streams = (
        Stream(channels, 0, both, 0, both if guides else 0, VECTORS if guides else VECTORS - 1),
        Stream(guides, channels, channels, channels, channels, VECTORS - 2),
    )
    layout, count = grid.layout(both + channels + rings * units), len(network.first)
    # One allocation for all, which the C library keeps for the next call where it would return several small ones.
    buffers = allocate((count + 1 if keep else 2, layout.rows, layout.planes, layout.width), np.float32)
    states = [buffers[index % len(buffers)] for index in range(count + 1)]
    states[0][:, :both] = data[:, :both]
    stencils = allocate((FLOW_STAGES, layout.rows, 1 + 8 * rings, layout.width), np.float32)
    gains, labels, spelled = np.exp(network.log_gains), int(evidence.labels), spellings(units, guides > 0)
    layers = zip(in_modes(network.first, *spelled[:2]), in_modes(network.second, *spelled[2:]), strict=True)
    stages, passes = [], [bind(sharpen, np.float32, streams[0], states[0], gains[0, 4], labels, cost=0.05)]
    for index, (dilation, (first, second)) in enumerate(zip(dilations(network, grid), layers, strict=True)):
        factors, sharpness = gains[index, :4].reshape(2, 2), gains[min(index + 1, count - 1), 4]
        stage = Stage(first, second, units, factors, *grid.rings(dilation), streams, both + channels, labels, sharpness)
        stencil = stencils[index - count] if index >= count - FLOW_STAGES else NO_STENCIL
        arguments = stage, bounds, states[index], states[index + 1], data, stencil
        scratch = block_size(stage) * job_lanes(np.float32)
        stages.append(stage)
        passes.append(bind(advance, np.float32, *arguments, reach=grid.reach(stage.offsets), cost=1.2, scratch=scratch))
    sweep(layout, passes)
    last = states[-1]
    summary = (
        sum(last[:, start : start + SUMMARY_UNITS] for start in range(both + channels, layout.planes, units)) / rings
    )
    return Prediction(last[:, :channels], stencils, summary), Trace(stages, states, data)


def read_out(outputs: Any) -> tuple[Any, Any, Any]:
    """From three planes: the factors on the logits for deciding and for calibrating, and the input's share."""
    xp = array_namespace(outputs)
    bounded = xp.tanh(outputs / 3)
    return xp.exp(3 * bounded[:, :1]), xp.exp(3 * bounded[:, 1:2]), 1 / (1 + xp.exp(-9 * bounded[:, 2:]))
