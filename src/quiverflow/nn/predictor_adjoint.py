"""The adjoints of the predictor's two passes. They add to neighbouring rows, so they run on one thread.

A name that starts with `d_` is the gradient of the loss by the rest of that name.
"""

from typing import NamedTuple

import numpy as np

from quiverflow.checks import Array
from quiverflow.native.compile import inline
from quiverflow.native.lanes import Value, splat, sqrt, sum_lanes, where
from quiverflow.native.memory import block_at, lane_count, load, registers, store, transpose_tile, workspace
from quiverflow.native.passes import Job, piece
from quiverflow.tasks.automatic.grid import Bounds
from quiverflow.tasks.automatic.layers import EIGHT, apply, transposed
from quiverflow.tasks.automatic.stage import (
    DISTANCES,
    ESTIMATE,
    FACING,
    FACING_UNITS,
    FAR,
    GAIN,
    LARGEST_EXPONENT,
    MEMORY,
    OUTPUTS,
    PASSED,
    POOLED_FROM,
    POOLED_TO,
    PULL,
    RAW,
    RESIDUAL,
    SCALARS,
    SHARPENED,
    SKIPPED,
    SPREAD,
    STATE_GAIN,
    VECTORS,
    Block,
    Stage,
    Stream,
    carve,
    describe,
    pooling_share,
    products_start,
    weigh,
)


class Gradients(NamedTuple):
    """By the arrays of one stage. `old` is flat, with `lead` spare elements at each end.

    The rows of `first` are padded to whole registers, and `log_gains` is by the logarithms of the gains.
    """

    new: Array
    stencil: Array
    old: Array
    lead: int
    data: Array
    first: Array
    second: Array
    log_gains: Array


@inline
def _add(array: Array, at: Value, value: Value) -> None:
    store(array, at, load(array, at) + value)


@inline
def _average(
    block: Block,
    d_weights: Value,
    stream: Stream,
    old: Array,
    data: Array,
    d: Gradients,
    share: Value,
    row: int,
    x: int,
) -> None:
    """The neighbours' entries of `d_weights` still lack the gain."""
    flat, weights, width = block.state, block.outputs, old.shape[2]
    here, moved = d.lead + row * old.shape[1] * width + x, weights[RAW] + weights[SHARPENED] + weights[FAR]
    for k in range(8):
        moved += weights[k] * weights[GAIN]
    for c in range(stream.channels):
        plane = stream.estimate + c
        centre, d_new = load(old, (row, plane, x)), load(d.new, (row, plane, x)) * share
        for k in range(8):
            at = block.places[k] + plane * width
            d_weights[k] += d_new * (load(flat, at) - centre)
            _add(d.old, d.lead + at, d_new * weights[GAIN] * weights[k])
        d_weights[RAW] += d_new * (load(data, (row, stream.raw + c, x)) - centre)
        d_weights[SHARPENED] += d_new * (load(old, (row, stream.sharpened + c, x)) - centre)
        d_weights[FAR] += d_new * (load(data, (row, stream.alike + c, x)) - centre)
        _add(d.old, here + plane * width, d_new * (1 - moved))
        _add(d.old, here + (stream.sharpened + c) * width, d_new * weights[SHARPENED])
        _add(d.data, (row, stream.raw + c, x), d_new * weights[RAW])


@inline
def _weigh(weights: Value, d_outputs: Value, d_stencil: Array, share: Value, ring: int, row: int, x: int) -> None:
    """Turn the gradient by the weights, in place, into that by the network's outputs."""
    d_gain, mean = splat(0, share), splat(0, share)
    for k in range(8):
        d_gain += d_outputs[k] * weights[k]
        d_outputs[k] *= weights[GAIN]
        if len(d_stencil):
            d_outputs[k] += share * (load(d_stencil, (row, 1 + 8 * ring + k, x)) - load(d_stencil, (row, 0, x)))
    for o in range(GAIN):
        mean += d_outputs[o] * weights[o]
    for o in range(GAIN):
        d_outputs[o] = weights[o] * (d_outputs[o] - mean)
    slope = 1 - 0.25 * (weights[GAIN] - 1) * (weights[GAIN] - 1)
    d_outputs[GAIN] = d_gain * slope * sqrt(where(slope > 0, slope, 0))


@inline
def _layer(d_matrix: Array, sources: Array, d_targets: Array, turned: Array) -> None:
    """Add the outer products of a layer's sources and the gradient by its targets, both flat, over the lanes."""
    like, lanes, (inputs, padded) = load(turned, 0), lane_count(turned), d_matrix.shape
    columns = workspace(d_matrix, (inputs, padded // lanes), like)
    for part in range(padded // lanes):
        transpose_tile(d_targets, part * lanes * lanes, lanes, turned, 0, lanes)
        for first in range(0, inputs, 8):
            totals = registers(like, (EIGHT,))
            for lane in range(lanes):
                d_target = load(turned, lane * lanes)
                for i in range(8):
                    totals[i] += d_target * sources[np.uintp((first + i) * lanes + lane)]
            for i in range(8):
                columns[np.uintp(first + i), part] += totals[i]


@inline
def _recall(block: Block, d_inputs: Value, d: Gradients, here: int, first: int, units: int, width: int) -> None:
    share = pooling_share(block)
    for unit in range(POOLED_FROM, POOLED_TO):
        d_inputs[MEMORY + unit] *= share
    for k in range(8):
        at, present = d.lead + block.places[k] + first * width, block.present[k]
        _add(d.old, at, present * d_inputs[PASSED + k])
        _add(d.old, at + (FACING_UNITS + k) * width, present * d_inputs[FACING + k])
        for unit in range(POOLED_FROM, POOLED_TO):
            _add(d.old, at + unit * width, present * d_inputs[MEMORY + unit])
    for unit in range(units):
        _add(d.old, here + (first + unit) * width, d_inputs[MEMORY + unit])


@inline
def _compare(block: Block, d_block: Block, which: int, count: int, first: int, last: int, units: int) -> None:
    """Fill the gradient by one stream's vectors, which are the channels from `first` to `last`."""
    inputs, d_inputs, shrink, d_lengths = block.inputs, d_block.inputs, block.shrink[which], d_block.shrink[which]
    vectors, d_vectors = block.vectors[first:last], d_block.vectors[first:last]
    for v in range(VECTORS):
        at = DISTANCES + 8 * which + v if v < 8 else SCALARS + 4 * which + v - 8
        d_lengths[v] = 0.5 * SPREAD * d_inputs[at] * shrink[v] if v < count else splat(0, shrink[0])
    start = products_start(units, which)
    for probe in range(8, count):
        for k in range(8):
            at = start + 8 * (probe - 8) + k
            change = d_inputs[at] * inputs[at]
            d_lengths[k] -= change
            d_lengths[probe] -= change
            d_inputs[at] *= SPREAD * (shrink[probe] * shrink[k]) * (shrink[probe] * shrink[k])
    for v in range(count):
        d_lengths[v] *= (shrink[v] * shrink[v]) * (shrink[v] * shrink[v])
    for c in range(len(vectors)):
        d_differences = registers(shrink[0], (EIGHT,))
        for k in range(8):
            d_differences[k] = d_lengths[k] * vectors[c, k]
        d_vectors[c, ESTIMATE] = splat(0, shrink[0])
        for probe in range(8, count):
            d_probe = d_lengths[probe] * vectors[c, probe]
            for k in range(8):
                d_product = d_inputs[np.uintp(start + 8 * (probe - 8) + k)]
                d_differences[k] += d_product * vectors[c, probe]
                d_probe += d_product * vectors[c, k]
            d_vectors[c, probe] = d_probe
        for k in range(8):
            d_vectors[c, k] = d_differences[k] + 0.25 * d_vectors[c, PULL]


@inline
def _collect(block: Block, d_block: Block, stage: Stage, which: int, d: Gradients, here: int, row: int, x: int) -> None:
    stream, gains, width = stage.streams[which], stage.gains[which], d.data.shape[2]
    d_log_difference = d_log_residual = splat(0, block.present[0])
    for c in range(stream.channels):
        channel, plane = which * stage.streams[0].channels + c, (stream.sharpened + c) * width
        vectors, d_vectors, d_centre = block.vectors[channel], d_block.vectors[channel], splat(0, d_log_residual)
        for k in range(8):
            d_log_difference += d_vectors[k] * vectors[k]
            d_there = d_vectors[k] * (block.present[k] * gains[0])
            _add(d.old, d.lead + block.places[k] + plane, d_there)
            d_centre -= d_there
        d_log_residual += d_vectors[RESIDUAL] * vectors[RESIDUAL]
        d_raw = d_vectors[RESIDUAL] * gains[1]
        _add(d.old, here + plane, d_centre)
        _add(d.old, here + (stream.estimate + c) * width, d_vectors[ESTIMATE] * STATE_GAIN - d_raw)
        _add(d.data, (row, stream.raw + c, x), d_raw)
    d.log_gains[which, 0] += sum_lanes(d_log_difference)
    d.log_gains[which, 1] += sum_lanes(d_log_residual)


@inline
def retreat(job: Job, stage: Stage, bounds: Bounds, old: Array, new: Array, data: Array, d: Gradients) -> None:
    """The adjoint of `advance`. Its scratch holds two blocks and a square of lanes."""
    lanes, inputs, units, width = lane_count(old), len(d.first), stage.units, old.shape[2]
    half = (len(job.scratch) // lanes - lanes) // 2 * lanes
    forward, backward, turned = job.scratch[:half], job.scratch[half : 2 * half], job.scratch[2 * half :]
    block, d_block = carve(forward, stage, old), carve(backward, stage, old)
    d_signals, d_outputs = d_block.signals, d_block.outputs
    # The forward block's modes are free while the gradients go through the layers.
    d_read = workspace(block.modes, (units + SKIPPED,), block.present[0])
    for index in range(job.start, job.stop):
        row, left, right = piece(job, index)
        for x in range(left, right, lanes):
            share = load(bounds.inside, row * width + x) * (1 / len(stage.offsets))
            here = d.lead + row * old.shape[1] * width + x
            for ring in range(len(stage.offsets)):
                memory = stage.memory + ring * units
                describe(block, stage, bounds, old, data, ring, row, x)
                for unit in range(units):
                    block.signals[unit] = load(new, (row, memory + unit, x))
                weigh(block, stage, ring)
                for o in range(OUTPUTS):
                    d_outputs[o] = splat(0, share)
                for which in range(2):
                    _average(block, d_outputs, stage.streams[which], old, data, d, share, row, x)
                _weigh(block.outputs, d_outputs, d.stencil, share, ring, row, x)
                _layer(d.second, forward, backward[(units + inputs) * lanes :], turned)
                apply(transposed(stage.second), d_outputs, d_block.modes, d_read)
                for unit in range(units):
                    d_unit = d_read[unit] + load(d.new, (row, memory + unit, x))
                    d_signals[unit] = where(block.signals[unit] > 0, d_unit, 0)
                _layer(d.first, forward[units * lanes :], backward, turned)
                apply(transposed(stage.first), d_signals[:units], d_block.modes, d_block.inputs)
                for at in range(SKIPPED):
                    d_block.inputs[at] += d_read[units + at]
                _recall(block, d_block.inputs, d, here, memory, units, width)
                for which in range(1 + (stage.streams[1].channels > 0)):
                    stream, first = stage.streams[which], which * stage.streams[0].channels
                    _compare(block, d_block, which, stream.vectors, first, first + stream.channels, units)
                    _collect(block, d_block, stage, which, d, here, row, x)


@inline
def blunt(job: Job, stream: Stream, state: Array, sharpness: float, labels: int, d_state: Array, d_log: Array) -> None:
    """The adjoint of `sharpen`. It adds the gradient by the logarithm of the sharpness to `d_log[0]`."""
    for index in range(job.start, job.stop):
        row, left, right = piece(job, index)
        for x in range(left, right, lane_count(state)):
            planes, d_planes = block_at(state, row, x), block_at(d_state, row, x)
            along, total, d_sharpness = splat(0, planes[0]), splat(0, planes[0]), splat(0, planes[0])
            for c in range(stream.channels):
                sharp, scaled = planes[stream.sharpened + c], planes[stream.estimate + c] * sharpness
                along += sharp * d_planes[stream.sharpened + c]
                total += sharp if labels else scaled * scaled
            for c in range(stream.channels):
                sharp, d_sharp = planes[stream.sharpened + c], d_planes[stream.sharpened + c]
                if labels:
                    d_estimate = where(sharp > 0, (sharp + (1 - total)) * (d_sharp - along) * sharpness, 0)
                    d_estimate = where(planes[stream.estimate + c] * sharpness < LARGEST_EXPONENT, d_estimate, 0)
                else:
                    d_estimate = (d_sharp - along * sharp) * sharpness / sqrt(1 + total)
                d_planes[stream.estimate + c] += d_estimate
                d_sharpness += d_estimate * planes[stream.estimate + c]
            d_log[0] += sum_lanes(d_sharpness)
