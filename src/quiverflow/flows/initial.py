"""From the states that users start with to their logarithms, which the flow moves."""

from collections.abc import Callable

import numpy as np

from quiverflow.checks import Array, check_hermitian, check_probabilities, first_place
from quiverflow.flows.spaces import Ball, Matrices, Space
from quiverflow.linalg import adjoint, from_spectrum, hermitian_part

Derivative = Callable[[Array], Array]

_PURE_SHARE = 0.9  # what is left of a pure state once it is mixed with the barycentre


def logarithms(space: Space, states: Array, mask: Array | None, trace: float = 1.0) -> tuple[Array, Derivative]:
    """Check `states`, and return Γ⁻¹ of them and its self-adjoint derivative.

    Pure states, whose logarithm is infinite, are mixed with the barycentre first.
    """
    if mask is not None:
        states = np.where(mask.reshape(mask.shape + (1,) * len(space.shape)), states, 0)
    states = states / trace
    if isinstance(space, Ball):
        return _of_bloch_vectors(states)
    if isinstance(space, Matrices):
        return _of_matrices(states, mask)
    advice = "Normalise them, or pass minus the logits as costs."
    check_probabilities(states, "The probabilities in initial, over the trace,", mask, advice=advice)
    mixed, slopes = _mixed(states, 0, np.finfo(states.dtype).tiny)
    return np.log(mixed), lambda change: change * slopes / mixed


def _mixed(values: Array, zero: float, floor: float) -> tuple[Array, Array]:
    """Probabilities made positive, and the derivative of each by the given one."""
    pure = (values.min(-1) <= zero) & (values.max(-1) > (1 - 1e-4) * values.sum(-1))
    share = np.where(pure, _PURE_SHARE, 1).astype(values.dtype)[..., None]
    mixed = share * values + (1 - share) / values.shape[-1]
    return np.maximum(mixed, floor), share * (mixed > floor)


def _of_matrices(states: Array, mask: Array | None) -> tuple[Array, Derivative]:
    check_hermitian(states, "initial")
    values, vectors = np.linalg.eigh(hermitian_part(states))
    values[(values < 0) & (values > -1e-3)] = 0
    advice = "Pass density matrices, or pass these as costs."
    check_probabilities(values, "The eigenvalues of initial, over the trace,", mask, advice=advice)
    rounding = float(np.finfo(values.dtype).eps)
    mixed, slopes = _mixed(values, max(4 * rounding, 1e-12), rounding / 8)

    def derivative(change: Array) -> Array:
        low, high = (pick(mixed[..., :, None], mixed[..., None, :]) for pick in (np.minimum, np.maximum))
        excess = np.maximum((high - low) / low, rounding)
        differences = np.log1p(excess) / (excess * low) * np.maximum(slopes[..., :, None], slopes[..., None, :])
        return vectors @ (differences * (adjoint(vectors) @ change @ vectors)) @ adjoint(vectors)

    return from_spectrum(np.log(mixed), vectors), derivative


def _of_bloch_vectors(states: Array) -> tuple[Array, Derivative]:
    lengths = np.maximum(np.linalg.norm(states, axis=-1, keepdims=True), 1e-15)
    if (wrong := lengths[..., 0] > 1.001).any():
        place = first_place(wrong)
        raise ValueError(f"initial has length {lengths[place][0]:.3g} at {place}. Bloch vectors are at most 1 long.")
    share = np.where(lengths > 1 - 1e-6, _PURE_SHARE, 1).astype(states.dtype)
    across, units = np.arctanh(share * lengths) / lengths, states / lengths

    def derivative(change: Array) -> Array:
        along = share / (1 - (share * lengths) ** 2)
        return across * change + (along - across) * (units * change).sum(-1, keepdims=True) * units

    return across * states, derivative
