"""From the flow's last point to probabilities or directions, without harm to what the input had right."""

import math

import numpy as np

from quiverflow.checks import Array
from quiverflow.native.compile import inline
from quiverflow.native.functions import exp
from quiverflow.native.lanes import Value, maximum, minimum, splat, where
from quiverflow.native.layout import Layout
from quiverflow.native.memory import block_at, lane_count, load
from quiverflow.native.passes import Job, bind, piece
from quiverflow.native.sweep import sweep

from .evidence import LOWEST
from .predictor import read_out
from .settings import Settings

_LEAST_KEPT = 0.02
_CLEAR_LEAD = 0.3  # of the best score, in units of the mean gap
# For a smooth input without a guide, and with one: the nats that overrule a clear lead, and the least share kept.
_CAUTION = (9.0, 0.9), (2.1, 0.45)


def directions(point: Array, values: Array, trust: Array, settings: Settings) -> Array:
    """Stored vectors along the result. Below a strength of 1, they move from the input in a straight line."""
    if (share := settings.strength) >= 1:
        return point
    return share * _unit(point) + (1 - share) * _unit(values) * (trust == 1)


def _unit(vectors: Array) -> Array:
    return vectors / np.sqrt(np.einsum("rcx,rcx->rx", vectors, vectors) + 1e-30)[:, None]


def probabilities(
    layout: Layout, point: Array, outputs: Array, values: Array, trust: Array, fixed: Array | bool, settings: Settings
) -> Array:
    """Turn the stored `point` into probabilities in place, using up `values`. `fixed` vertices keep their input."""
    _, factor, kept = read_out(outputs)
    # Neighbours of a smooth input share their errors, so averaging them is weak evidence against it.
    smoothness = math.exp(-((25 * max(settings.noise - 0.1, 0)) ** 2))
    burden, least = smoothness * np.array(_CAUTION[any(settings.guide_projection)]) / max(settings.strength, 1) ** 2
    softening = np.float32(1 / (1 + burden / 5))  # or the burden would count as evidence
    share = np.where(fixed, 0, np.full_like(factor, min(settings.strength, 1.0)))
    choices = np.concatenate([factor * softening, np.maximum(kept, _LEAST_KEPT), share, trust], axis=1)
    constants = map(np.float32, (min(settings.scale, 1e30), softening * burden / _CLEAR_LEAD, least, 0.98 * smoothness))
    sweep(layout, [bind(_mix, np.float32, point, values, choices, *constants, cost=0.5)])
    return point


@inline
def _power(x: Value) -> Value:
    return where(x > -60, exp(x), 0)


@inline
def _mix(
    job: Job, point: Array, values: Array, choices: Array, scale: float, prior: float, least: float, fullest: float
) -> None:
    """Keep some of the input, which bounds the harm to the log loss, but never enough to change the label.

    The share rises from `least` to `fullest` as the input is the surer of the result's label.
    """
    for index in range(job.start, job.stop):
        row, left, right = piece(job, index)
        for x in range(left, right, lane_count(point)):
            refined, given = block_at(point, row, x), block_at(values, row, x)
            factor, trust = load(choices, (row, 0, x)), load(choices, (row, 3, x))
            top, weight = splat(-1e30, trust), where(trust < 1, 0, splat(prior, trust))
            for c in range(len(refined)):
                refined[c] = refined[c] * factor + weight * maximum(given[c], -_CLEAR_LEAD)
                top = maximum(top, refined[c])
            refined_sum = given_sum = winner = splat(0, top)
            for c in range(len(refined)):
                given[c] = where(given[c] > LOWEST, _power(given[c] * scale), 0)
                winner = where(refined[c] < top, winner, maximum(winner, given[c]))
                refined[c] = _power(refined[c] - top)
                refined_sum, given_sum = refined_sum + refined[c], given_sum + given[c]
            refined_unit, given_unit, most = 1 / refined_sum, 1 / given_sum, splat(1, top)
            for c in range(len(refined)):
                lead, lag = (1 - refined[c]) * refined_unit, (given[c] - winner) * given_unit
                most = where(lag > 0, minimum(most, 0.9 * lead / (lead + maximum(lag, 1e-30))), most)
            doubt = 1 - refined_unit
            surer = doubt / (doubt + (1 - winner * given_unit) + 1e-3)
            kept = maximum(load(choices, (row, 1, x)), least + (fullest - least) * surer)
            moved = load(choices, (row, 2, x)) * (1 - where(trust < 1, 0, minimum(kept, most)))
            inside = where(trust > 0, splat(1, top), 0)
            for c in range(len(refined)):
                refined[c] = (refined[c] * (moved * refined_unit) + given[c] * ((1 - moved) * given_unit)) * inside
