"""Probability vectors with the Fisher-Rao metric (section 2.1)."""

import numpy as np
from numpy.typing import ArrayLike

from .. import checks
from ..checks import Array
from .arguments import as_vectors, at
from .space import StateSpace


class Simplex(StateSpace):
    """Probability vectors on the last axis. Use the instance `simplex`."""

    ndim = 1

    def barycenter(self, size: int) -> Array:
        return np.full(checks.as_count(size, "size"), 1 / size)

    def inner(self, first: ArrayLike, second: ArrayLike) -> Array:
        first = as_vectors(first, "first")
        return np.vecdot(first, as_vectors(second, "second", first.shape[-1]))

    def project(self, direction: ArrayLike) -> Array:
        direction = as_vectors(direction, "direction")
        return direction - direction.mean(-1, keepdims=True)

    def metric(self, state: ArrayLike, first: ArrayLike, second: ArrayLike) -> Array:
        state = _interior(state)
        return self.inner(as_vectors(first, "first", state.shape[-1]) / state, second)

    def replicator(self, state: ArrayLike, direction: ArrayLike) -> Array:
        state = as_probabilities(state, "state")
        direction = as_vectors(direction, "direction", state.shape[-1])
        return state * (direction - np.vecdot(state, direction)[..., None])

    def gamma(self, log_state: ArrayLike) -> Array:
        log_state = as_vectors(log_state, "log_state")
        powers = np.exp(log_state - log_state.max(-1, keepdims=True))
        return powers / powers.sum(-1, keepdims=True)

    def log_partition(self, log_state: ArrayLike) -> Array:
        return np.logaddexp.reduce(as_vectors(log_state, "log_state"), axis=-1)

    def gamma_inverse(self, state: ArrayLike) -> Array:
        return self.project(np.log(_interior(state)))

    def gamma_derivative(self, log_state: ArrayLike, direction: ArrayLike) -> Array:
        return self.replicator(self.gamma(log_state), direction)

    def gamma_inverse_derivative(self, state: ArrayLike, tangent: ArrayLike) -> Array:
        state = _interior(state)
        return self.project(as_vectors(tangent, "tangent", state.shape[-1]) / state)


simplex = Simplex()
"""The probability vectors, as a `StateSpace`."""


def as_probabilities(values: ArrayLike, name: str, size: int | None = None) -> Array:
    """Return probability vectors on the last axis."""
    vectors = as_vectors(values, name, size)
    advice = "Divide them by their sum, or pass scores through simplex.gamma."
    checks.check_probabilities(vectors, f"the entries of {name}", advice=advice, tolerance=1e-4)
    return vectors


def _interior(state: ArrayLike) -> Array:
    state = as_probabilities(state, "state")
    if (wrong := state.min(-1) <= 0).any():
        raise ValueError(
            f"state has a zero{at(wrong)}, so its logarithm is infinite. Mix it with the barycenter, "
            "as in 0.999 * state + 0.001 * simplex.barycenter(size), or use a flow's log_state."
        )
    return state
