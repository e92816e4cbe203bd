"""One stage of the predictor: describe each vertex's ring of neighbours, weigh them with a small network, and average.

The network sees only lengths and inner products, so it serves any number of classes or channels, in any basis.
"""

from typing import Any, NamedTuple

import numpy as np

from quiverflow.checks import Array
from quiverflow.native.compile import inline
from quiverflow.native.functions import exp, expm1
from quiverflow.native.lanes import Value, maximum, minimum, splat, sqrt
from quiverflow.native.memory import block_at, flattened, lane_count, load, prefetch, registers, store, workspace
from quiverflow.native.passes import Job, piece

from .grid import Bounds, neighbour
from .layers import EIGHT, Layer, apply

# Vectors that a stage compares: the differences to eight neighbours come first.
RESIDUAL, PULL, ESTIMATE, ALIKE, VECTORS = 8, 9, 10, 11, 12
# The network's inputs, in groups of eight. The last stage's units follow, and then the inner products.
DISTANCES, SCALARS, CONSTANT, PASSED, FACING, MEMORY = 0, 16, 23, 24, 32, 40
SKIPPED = 24  # the inputs that the output layer reads too
# The network's outputs: the eight neighbours come first.
RAW, SHARPENED, FAR, GAIN, OUTPUTS = 8, 9, 10, 11, 16
# Units that hear from the neighbours: one as it is, one group along its own direction, and a range as a mean.
FACING_UNITS, POOLED_FROM, POOLED_TO = 16, 4, 16

SPREAD, STATE_GAIN = 3.0, 1.5
LARGEST_EXPONENT = 75.0


class Stream(NamedTuple):
    """The planes of the values or of the guide: `estimate` and `sharpened` in the state, the rest in the data."""

    channels: int
    estimate: int
    sharpened: int
    raw: int
    alike: int
    vectors: int


class Stage(NamedTuple):
    """A stage's network and geometry.

    Attributes:
        first: The hidden layer, from the inputs to the units.
        second: The output layer, from the units and the first `SKIPPED` inputs.
        units: How many hidden units there are.
        gains: For each stream, the factors on differences and on the residual.
        offsets: A ring in each plane of the grid, as (planes, 8, 3).
        closeness: A fixed factor on each neighbour's weight.
        streams: The values and the guide. Without a guide the second has no channels.
        memory: The first plane of hidden units in the state.
        labels: Whether the values are scores, as a number.
        sharpness: That of the next stage.
    """

    first: Layer
    second: Layer
    units: int
    gains: Array
    offsets: Array
    closeness: Array
    streams: tuple[Stream, Stream]
    memory: int
    labels: int
    sharpness: Any


class Block(NamedTuple):
    """Working memory for one register of vertices. `signals` holds the new units and then the `inputs`.

    `places` says where the neighbours are in the flat `state`.
    """

    signals: Value
    inputs: Value
    outputs: Value
    modes: Value
    present: Value
    shrink: Value
    vectors: Value
    places: Array
    state: Array


def spellings(units: int, guided: bool) -> tuple[str, str, str, str]:
    """The directed and plain groups of the inputs, the units, what the output layer reads, and the outputs."""
    hidden = ("pddd" * units)[: units // 8]
    return "ddpdd" + hidden + "ddd" * (1 + guided), hidden, hidden + "ddp", "dp"


def block_size(stage: Stage) -> int:
    """The registers that a `Block` takes."""
    inputs, channels = len(stage.first.factors) // stage.units, stage.streams[0].channels + stage.streams[1].channels
    return stage.units + 2 * inputs + OUTPUTS + 8 + VECTORS * (2 + channels)


@inline
def carve(scratch: Array, stage: Stage, state: Array) -> Block:
    """Lay a block over `scratch`."""
    like, lanes, units = load(scratch, 0), lane_count(scratch), stage.units
    inputs, channels = len(stage.first.factors) // units, stage.streams[0].channels + stage.streams[1].channels
    rest = scratch[(units + inputs + OUTPUTS) * lanes :]
    return Block(
        workspace(scratch, (units + inputs,), like),
        workspace(scratch[units * lanes :], (inputs,), like),
        workspace(scratch[(units + inputs) * lanes :], (OUTPUTS,), like),
        workspace(rest[(8 + VECTORS * (2 + channels)) * lanes :], (inputs // 8, 8), like),
        workspace(rest, (8,), like),
        workspace(rest[8 * lanes :], (2, VECTORS), like),
        workspace(rest[(8 + 2 * VECTORS) * lanes :], (channels, VECTORS), like),
        registers(units, (EIGHT,)),
        flattened(state),
    )


@inline
def products_start(units: int, which: int) -> int:
    """Where the inner products of stream `which` start among the inputs."""
    return units + MEMORY + which * 8 * (VECTORS - 8)


@inline
def _collect(
    block: Block, stream: Stream, gains: Array, vectors: Value, old: Array, data: Array, row: int, x: int
) -> None:
    """Fill `vectors` for one stream."""
    flat, width = block.state, old.shape[2]
    for c in range(stream.channels):
        centre, estimate = load(old, (row, stream.sharpened + c, x)), load(old, (row, stream.estimate + c, x))
        pull = splat(0, centre)
        for k in range(8):
            there = load(flat, block.places[k] + (stream.sharpened + c) * width)
            vectors[c, k] = difference = (there - centre) * (block.present[k] * gains[0])
            pull += difference
        vectors[c, RESIDUAL] = (load(data, (row, stream.raw + c, x)) - estimate) * gains[1]
        vectors[c, PULL] = pull * 0.25
        vectors[c, ESTIMATE] = estimate * STATE_GAIN
        vectors[c, ALIKE] = load(data, (row, stream.alike + c, x)) * STATE_GAIN


@inline
def _compare(block: Block, which: int, count: int, vectors: Value, units: int) -> None:
    """Turn one stream's vectors into inputs: their squashed lengths, and each probe's products with the differences."""
    inputs, shrink, like = block.inputs, block.shrink[which], block.present[0]
    squares = registers(like, (EIGHT + (0,) * 4,))
    for c in range(len(vectors)):
        for v in range(VECTORS):
            squares[v] += vectors[c, v] * vectors[c, v]
    for v in range(count):
        shrink[v] = 1 / sqrt(sqrt(1 + squares[v]))
    for k in range(8):
        inputs[DISTANCES + 8 * which + k] = SPREAD - SPREAD * shrink[k] * block.present[k]
    for probe in range(8, count):
        inputs[np.uintp(SCALARS + 4 * which + probe - 8)] = SPREAD - SPREAD * shrink[probe]
        products = registers(like, (EIGHT,))
        for c in range(len(vectors)):
            for k in range(8):
                products[k] += vectors[c, probe] * vectors[c, k]
        start, factor = products_start(units, which) + 8 * (probe - 8), SPREAD * shrink[probe] * shrink[probe]
        for k in range(8):
            inputs[np.uintp(start + k)] = products[k] * factor * (shrink[k] * shrink[k])


@inline
def pooling_share(block: Block) -> Value:
    """One over the number of vertices in the ring and its centre."""
    count = splat(1, block.present[0])
    for k in range(8):
        count += block.present[k]
    return 1 / count


@inline
def _recall(block: Block, old: Array, first: int, units: int, row: int, x: int) -> None:
    """Read the last stage's units, from plane `first` on, here and at the neighbours."""
    flat, width, inputs, share = block.state, old.shape[2], block.inputs, pooling_share(block)
    for unit in range(units):
        inputs[MEMORY + unit] = load(old, (row, first + unit, x))
    for k in range(8):
        at = block.places[k] + first * width
        inputs[PASSED + k] = block.present[k] * load(flat, at)
        inputs[FACING + k] = block.present[k] * load(flat, at + (FACING_UNITS + k) * width)
    for unit in range(POOLED_FROM, POOLED_TO):
        total = inputs[MEMORY + unit]
        for k in range(8):
            total += block.present[k] * load(flat, block.places[k] + (first + unit) * width)
        inputs[MEMORY + unit] = total * share


@inline
def describe(block: Block, stage: Stage, bounds: Bounds, old: Array, data: Array, ring: int, row: int, x: int) -> None:
    """Fill the network's inputs for one ring."""
    units, (z, y) = stage.units, divmod(row, bounds.height)
    for k in range(8):
        far_row, column, block.present[k] = neighbour(bounds, z, y, x, stage.offsets[ring, k])
        block.places[k] = far_row * old.shape[1] * old.shape[2] + column
    for index in range(DISTANCES + 8, CONSTANT):
        block.inputs[index] = splat(0, block.present[0])
    block.inputs[CONSTANT] = splat(1, block.present[0])
    for which in range(1 + (stage.streams[1].channels > 0)):
        stream, first = stage.streams[which], which * stage.streams[0].channels
        vectors = block.vectors[first : first + stream.channels]
        _collect(block, stream, stage.gains[which], vectors, old, data, row, x)
        _compare(block, which, stream.vectors, vectors, units)
    _recall(block, old, stage.memory + ring * units, units, row, x)


@inline
def weigh(block: Block, stage: Stage, ring: int) -> None:
    """Turn the units into weights by a softmax, in which the vertex itself scores 0, and a gain from -1 to 3."""
    outputs, guided, top = block.outputs, min(stage.streams[1].channels, 1), splat(0, block.present[0])
    apply(stage.second, block.signals[: stage.units + SKIPPED], block.modes, outputs)
    for k in range(8):
        outputs[k] *= block.present[k]
    outputs[FAR] *= guided
    for o in range(GAIN):
        top = maximum(top, outputs[o])
    total = exp(0 - top)
    for o in range(GAIN):
        outputs[o] = exp(outputs[o] - top)
    for k in range(8):
        outputs[k] *= block.present[k] * stage.closeness[ring, k]
    outputs[FAR] *= guided
    for o in range(GAIN):
        total += outputs[o]
    share = 1 / total
    for o in range(GAIN):
        outputs[o] *= share
    outputs[GAIN] = 1 + outputs[GAIN] / sqrt(1 + 0.25 * outputs[GAIN] * outputs[GAIN])


@inline
def _average(
    block: Block, stream: Stream, old: Array, new: Array, data: Array, share: Value, ring: int, row: int, x: int
) -> None:
    """Add one ring's share of the next estimate."""
    flat, weights = block.state, block.outputs
    for c in range(stream.channels):
        at = row, stream.estimate + c, x
        centre = load(old, at)
        change = splat(0, centre)
        for k in range(8):
            change += weights[k] * (load(flat, block.places[k] + (stream.estimate + c) * old.shape[2]) - centre)
        change = change * weights[GAIN] + weights[RAW] * (load(data, (row, stream.raw + c, x)) - centre)
        change += weights[SHARPENED] * (load(old, (row, stream.sharpened + c, x)) - centre)
        change += weights[FAR] * (load(data, (row, stream.alike + c, x)) - centre)
        store(new, at, (load(new, at) if ring else centre) + share * change)


@inline
def _fetch_ahead(block: Block, new: Array, row: int, x: int) -> None:
    """Ask for a share of the rows that the next row reaches first. Its many short runs are hard to foresee."""
    _, planes, width = new.shape
    lanes, target, ahead = lane_count(new), flattened(new), planes * (width + x)
    for plane in range(planes):
        prefetch(target, row * planes * width + ahead + plane * lanes)
        prefetch(block.state, block.places[6] - x + ahead + plane * lanes)


@inline
def advance(job: Job, stage: Stage, bounds: Bounds, old: Array, new: Array, data: Array, stencil: Array) -> None:
    """Write the next state. If `stencil` has rows, write the neighbours' weights there, after the vertex's own."""
    block, units, rings = carve(job.scratch, stage, old), stage.units, len(stage.offsets)
    hidden = block.signals[:units]
    for index in range(job.start, job.stop):
        row, left, right = piece(job, index)
        for x in range(left, right, lane_count(old)):
            inside = load(bounds.inside, row * old.shape[2] + x)
            share, own = inside / rings, inside
            for ring in range(rings):
                describe(block, stage, bounds, old, data, ring, row, x)
                _fetch_ahead(block, new, row, x)
                apply(stage.first, block.inputs, block.modes, hidden)
                for unit in range(units):
                    hidden[unit] = maximum(hidden[unit], 0) * inside
                    store(new, (row, stage.memory + ring * units + unit, x), hidden[unit])
                weigh(block, stage, ring)
                for which in range(2):
                    _average(block, stage.streams[which], old, new, data, share, ring, row, x)
                if len(stencil):
                    for k in range(8):
                        store(stencil, (row, 1 + 8 * ring + k, x), share * block.outputs[k])
                        own -= share * block.outputs[k]
            if len(stencil):
                store(stencil, (row, 0, x), maximum(own, 0))
            _sharpen(block_at(new, row, x), stage.streams[0], stage.sharpness, stage.labels)


@inline
def sharpen(job: Job, stream: Stream, state: Array, sharpness: float, labels: int) -> None:
    """Prepare the first state, as `advance` does the later ones."""
    for index in range(job.start, job.stop):
        row, left, right = piece(job, index)
        for x in range(left, right, lane_count(state)):
            _sharpen(block_at(state, row, x), stream, sharpness, labels)


@inline
def _sharpen(planes: Value, stream: Stream, sharpness: float, labels: int) -> None:
    """Push the estimate towards one class or unit length. A class with no support stays zero and changes no other."""
    total = splat(1, planes[0])
    for c in range(stream.channels):
        value = planes[np.uintp(stream.estimate + c)] * sharpness
        if labels:
            value = expm1(minimum(maximum(value, 0), LARGEST_EXPONENT))
        total += value if labels else value * value
        planes[np.uintp(stream.sharpened + c)] = value
    factor = 1 / (total if labels else sqrt(total))
    for c in range(stream.channels):
        planes[np.uintp(stream.sharpened + c)] *= factor
