"""One stage of the predictor: describe each vertex's ring of neighbours, weigh them with a small network, and average.

The network sees only lengths and inner products, so it serves any number of classes or channels, in any basis.
"""

from typing import NamedTuple

import numpy as np

from quiverflow.checks import Array
from quiverflow.native.compile import inline
from quiverflow.native.functions import exp, expm1
from quiverflow.native.lanes import Value, maximum, minimum, splat, sqrt
from quiverflow.native.memory import block_at, lane_count, load, registers, store, workspace
from quiverflow.native.passes import Job, piece

from .grid import Bounds, neighbour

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
LARGEST_EXPONENT = 40.0
_EIGHT = (0,) * 8


class Stream(NamedTuple):
    """The planes of the scores or field, or of the guide: `estimate` and `sharpened` in the state, the rest in the data."""

    channels: int
    estimate: int
    sharpened: int
    raw: int
    alike: int
    vectors: int


class Stage(NamedTuple):
    """A stage's network and geometry.

    Attributes:
        first: The hidden layer, as (inputs, units).
        second: The output layer, as (units + SKIPPED, OUTPUTS).
        gains: For each stream, the factors on differences and on the residual.
        offsets: A ring in each plane of the grid, as (planes, 8, 3).
        closeness: A fixed factor on each neighbour's weight.
        streams: The values and the guide. Without a guide the second has no channels.
        memory: The first plane of hidden units in the state.
    """

    first: Array
    second: Array
    gains: Array
    offsets: Array
    closeness: Array
    streams: tuple[Stream, Stream]
    memory: int


class Block(NamedTuple):
    """Working memory for one register of vertices. `signals` holds the new units and then the inputs.

    `places` says where the neighbours are in `state`. That and the two layers are flat, since a reshape is slow.
    """

    signals: Value
    outputs: Value
    present: Value
    shrink: Value
    vectors: Value
    places: Array
    state: Array
    first: Array
    second: Array


def block_size(stage: Stage) -> int:
    """The registers that a `Block` takes."""
    channels = stage.streams[0].channels + stage.streams[1].channels
    return sum(stage.first.shape) + OUTPUTS + 8 + VECTORS * (2 + channels) + 2


@inline
def carve(scratch: Array, stage: Stage, state: Array) -> Block:
    """Lay a block over `scratch`."""
    like, lanes = load(scratch, 0), lane_count(scratch)
    signals, channels = (
        stage.first.shape[0] + stage.first.shape[1],
        stage.streams[0].channels + stage.streams[1].channels,
    )
    return Block(
        workspace(scratch, (signals,), like),
        workspace(scratch[signals * lanes :], (OUTPUTS,), like),
        workspace(scratch[(signals + OUTPUTS) * lanes :], (8,), like),
        workspace(scratch[(signals + OUTPUTS + 8) * lanes :], (2, VECTORS), like),
        workspace(scratch[(signals + OUTPUTS + 8 + 2 * VECTORS) * lanes :], (channels, VECTORS), like),
        scratch[len(scratch) - 16 :].view(np.int64),
        state.reshape(-1),
        stage.first.reshape(-1),
        stage.second.reshape(-1),
    )


@inline
def multiply(target: Value, factors: Array, source_step: int, target_step: int, sources: Value) -> None:
    """Add `factors[i * source_step + o * target_step] * sources[i]` to each `target[o]`, eight at a time."""
    for first in range(0, len(target), 8):
        totals = registers(sources[0], (_EIGHT,))
        for o in range(8):
            totals[o] = target[np.uintp(first + o)]
        for i in range(len(sources)):
            source, at = sources[i], i * source_step + first * target_step
            for o in range(8):
                totals[o] += source * factors[np.uintp(at + o * target_step)]
        for o in range(8):
            target[np.uintp(first + o)] = totals[o]


@inline
def products_start(units: int, which: int) -> int:
    """Where the inner products of stream `which` start among the signals."""
    return 2 * units + MEMORY + which * 8 * (VECTORS - 8)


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
    signals, shrink, like = block.signals, block.shrink[which], block.present[0]
    squares = registers(like, (_EIGHT + (0,) * 4,))
    for c in range(len(vectors)):
        for v in range(VECTORS):
            squares[v] += vectors[c, v] * vectors[c, v]
    for v in range(count):
        shrink[v] = 1 / sqrt(sqrt(1 + squares[v]))
    for k in range(8):
        signals[units + DISTANCES + 8 * which + k] = SPREAD - SPREAD * shrink[k] * block.present[k]
    for probe in range(8, count):
        signals[units + SCALARS + 4 * which + probe - 8] = SPREAD - SPREAD * shrink[probe]
        products = registers(like, (_EIGHT,))
        for c in range(len(vectors)):
            for k in range(8):
                products[k] += vectors[c, probe] * vectors[c, k]
        start, factor = products_start(units, which) + 8 * (probe - 8), SPREAD * shrink[probe] * shrink[probe]
        for k in range(8):
            signals[start + k] = products[k] * factor * (shrink[k] * shrink[k])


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
    flat, width, inputs, share = block.state, old.shape[2], block.signals[units:], pooling_share(block)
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
    units, (z, y) = stage.first.shape[1], divmod(row, bounds.height)
    for k in range(8):
        far_row, column, block.present[k] = neighbour(bounds, z, y, x, stage.offsets[ring, k])
        block.places[k] = far_row * old.shape[1] * old.shape[2] + column
    for index in range(units + DISTANCES + 8, units + CONSTANT):
        block.signals[index] = splat(0, block.present[0])
    block.signals[units + CONSTANT] = splat(1, block.present[0])
    for which in range(1 + (stage.streams[1].channels > 0)):
        stream, first = stage.streams[which], which * stage.streams[0].channels
        vectors = block.vectors[first : first + stream.channels]
        _collect(block, stream, stage.gains[which], vectors, old, data, row, x)
        _compare(block, which, stream.vectors, vectors, units)
    _recall(block, old, stage.memory + ring * units, units, row, x)


@inline
def weigh(block: Block, stage: Stage, ring: int) -> None:
    """Turn the units into weights by a softmax, in which the vertex itself scores 0, and a gain from -1 to 3."""
    outputs, total = block.outputs, splat(1, block.present[0])
    for o in range(OUTPUTS):
        outputs[o] = splat(0, total)
    multiply(outputs, block.second, OUTPUTS, 1, block.signals[: len(stage.second)])
    for o in range(GAIN):
        outputs[o] = exp(minimum(outputs[o], LARGEST_EXPONENT))
    for k in range(8):
        outputs[k] *= block.present[k] * stage.closeness[ring, k]
    outputs[FAR] *= min(stage.streams[1].channels, 1)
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
def advance(job: Job, stage: Stage, bounds: Bounds, old: Array, new: Array, data: Array, stencil: Array) -> None:
    """Write the next state. If `stencil` has rows, write the neighbours' weights there, after the vertex's own."""
    block, units, rings = carve(job.scratch, stage, old), stage.first.shape[1], len(stage.offsets)
    hidden = block.signals[:units]
    for index in range(job.start, job.stop):
        row, left, right = piece(job, index)
        for x in range(left, right, lane_count(old)):
            inside = load(bounds.inside, row * old.shape[2] + x)
            share, own = inside * (1 / rings), inside
            for ring in range(rings):
                describe(block, stage, bounds, old, data, ring, row, x)
                for unit in range(units):
                    hidden[unit] = splat(0, inside)
                multiply(hidden, block.first, units, 1, block.signals[units:])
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


@inline
def sharpen(job: Job, stream: Stream, state: Array, sharpness: float, labels: int) -> None:
    """Push the estimate towards one class or unit length. A class with no support stays at zero and changes no other."""
    for index in range(job.start, job.stop):
        row, left, right = piece(job, index)
        for x in range(left, right, lane_count(state)):
            planes = block_at(state, row, x)
            total = splat(1, planes[0])
            for c in range(stream.channels):
                value = planes[stream.estimate + c] * sharpness
                if labels:
                    value = expm1(minimum(maximum(value, 0), 2 * LARGEST_EXPONENT - 5))
                total += value if labels else value * value
                planes[stream.sharpened + c] = value
            factor = 1 / (total if labels else sqrt(total))
            for c in range(stream.channels):
                planes[stream.sharpened + c] *= factor
