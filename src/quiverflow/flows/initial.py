"""From the states that users start with to their logarithms, which the flow moves."""

import numpy as np

from quiverflow.checks import Array, check_hermitian, check_probabilities, first_place
from quiverflow.flows.spaces import Ball, Matrices, Space
from quiverflow.linalg import from_spectrum

PURE_SHARE = 0.9
"""What is left of a pure state once it is mixed with the barycentre."""


def logarithms(space: Space, states: Array, mask: Array | None, trace: float) -> Array:
    """Check `states`, and return Γ⁻¹ of them. Pure states, whose logarithm is infinite, are mixed first."""
    rounding = 8 * np.finfo(states.dtype).eps
    if mask is not None:
        states = np.where(mask.reshape(mask.shape + (1,) * len(space.shape)), states, 0)
    if isinstance(space, Ball):
        lengths = np.linalg.norm(states, axis=-1, keepdims=True) / trace
        if (wrong := lengths[..., 0] > 1.001).any():
            place = first_place(wrong)
            raise ValueError(
                f"initial has length {lengths[place][0]:.3g} at {place}. Bloch vectors are at most 1 long."
            )
        angles = np.arctanh(np.where(lengths > 1 - max(rounding, 1e-6), PURE_SHARE, lengths))
        return states * (angles / np.where(lengths > 0, lengths * trace, 1))
    if isinstance(space, Matrices):
        check_hermitian(states, "initial")
        values, vectors = np.linalg.eigh(states)
        values[(values < 0) & (values > -1e-3 * trace)] = 0
        advice = "Pass density matrices, or pass these as costs."
        check_probabilities(values, "The eigenvalues of initial", mask, advice=advice, total=trace)
        return from_spectrum(_logarithms(values / trace, max(rounding, 1e-12), rounding / 64), vectors)
    advice = "Normalise them, or pass minus the logits as costs."
    check_probabilities(states, "The probabilities in initial", mask, advice=advice, total=trace)
    return _logarithms(states / trace, 0, np.finfo(states.dtype).tiny)


def _logarithms(values: Array, zero: float, floor: float) -> Array:
    pure = (values.min(-1, keepdims=True) <= zero) & (
        values.max(-1, keepdims=True) > (1 - 1e-4) * values.sum(-1)[..., None]
    )
    return np.log(np.where(pure, PURE_SHARE * values + (1 - PURE_SHARE) / values.shape[-1], np.maximum(values, floor)))
