"""The predictor: a few stages whose networks are conditioned on the statistics of the whole input.

`condition` and `datum` take NumPy arrays here and PyTorch tensors in training, and both run `predict`.
"""

from functools import cache
from importlib import resources
from typing import Any, NamedTuple

import numpy as np
from array_api_compat import array_namespace

from quiverflow.checks import Array
from quiverflow.native.memory import allocate, vector_width
from quiverflow.native.passes import bind
from quiverflow.native.sweep import sweep

from .evidence import Evidence
from .grid import Grid
from .settings import Settings
from .stage import CONSTANT, MEMORY, SKIPPED, VECTORS, Stage, Stream, advance, block_size, sharpen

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


def input_count(units: int, guided: bool) -> int:
    """How many inputs the hidden layer has."""
    return MEMORY + units + (48 if guided else 24)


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
    buffers = [layout.zeros() for _ in range(count + 1 if keep else 2)]
    states = [buffers[index % len(buffers)] for index in range(count + 1)]
    states[0][:, :both] = data[:, :both]
    stencils = allocate((FLOW_STAGES, layout.rows, 1 + 8 * rings, layout.width), np.float32)
    stages, passes, gains = [], [], np.exp(network.log_gains)
    for index, dilation in enumerate(dilations(network, grid)):
        first, factors = network.first[index, : input_count(units, guides > 0)], gains[index, :4].reshape(2, 2)
        stage = Stage(
            first, network.second[index, : units + SKIPPED], factors, *grid.rings(dilation), streams, both + channels
        )
        stencil = stencils[index - count] if index >= count - FLOW_STAGES else NO_STENCIL
        old, new, scratch = states[index], states[index + 1], block_size(stage) * vector_width(np.float32)
        stages.append(stage)
        passes += [
            bind(sharpen, np.float32, streams[0], old, float(gains[index, 4]), int(evidence.labels), cost=0.05),
            bind(
                advance,
                np.float32,
                stage,
                bounds,
                old,
                new,
                data,
                stencil,
                reach=grid.reach(stage.offsets),
                cost=1.2,
                scratch=scratch,
            ),
        ]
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
