"""What the simplex and the density matrices share: every map that follows from Γ, its inverse and their derivatives."""

from abc import ABC, abstractmethod
from typing import Any, Protocol

import numpy as np
from numpy.typing import ArrayLike

from .. import checks
from ..checks import Array
from .arguments import as_vectors


class Averaging(Protocol):
    """A weighted graph, as far as the geometry needs one."""

    def average(self, values: Any) -> Array:
        """Apply the weights Ω (eq. 107)."""


class StateSpace(ABC):
    """A dually flat manifold of states. Where two equations are named, the first is that of the simplex.

    A `state` is a probability vector or a density matrix. A `tangent` is a velocity of states, with sum or trace 0.
    A `log_state` or `direction` is any real vector or Hermitian matrix, and adding a multiple of the barycenter to
    it changes nothing. Leading axes broadcast.

    Attributes:
        ndim: The number of trailing axes that one state takes.
    """

    ndim: int

    @abstractmethod
    def barycenter(self, size: int) -> Array:
        """The uniform state, at which the flows start."""

    @abstractmethod
    def inner(self, first: ArrayLike, second: ArrayLike) -> Array:
        """The Euclidean inner product: ⟨u, v⟩ or tr(XY)."""

    @abstractmethod
    def project(self, direction: ArrayLike) -> Array:
        """Project onto the tangent space, by removing the sum or the trace (eq. 11, 24)."""

    @abstractmethod
    def metric(self, state: ArrayLike, first: ArrayLike, second: ArrayLike) -> Array:
        """The Fisher-Rao or Bogoliubov-Kubo-Mori inner product of two tangents (eq. 8, 25)."""

    @abstractmethod
    def replicator(self, state: ArrayLike, direction: ArrayLike) -> Array:
        """Apply the inverse metric, which makes a Euclidean gradient a Riemannian one (eq. 12, 64)."""

    @abstractmethod
    def gamma(self, log_state: ArrayLike) -> Array:
        """Γ, the exponential divided by its sum or trace (eq. 79, 66). It never overflows."""

    @abstractmethod
    def log_partition(self, log_state: ArrayLike) -> Array:
        """ψ, the logarithm of what Γ divides by (eq. 67). Its gradient is Γ."""

    @abstractmethod
    def gamma_inverse(self, state: ArrayLike) -> Array:
        """Γ⁻¹, the logarithm without its sum or trace (eq. 80, 69). The state must have full rank."""

    @abstractmethod
    def gamma_derivative(self, log_state: ArrayLike, direction: ArrayLike) -> Array:
        """dΓ (eq. 70): the replicator at Γ(log_state), accurate at the barycenter and near pure states alike."""

    @abstractmethod
    def gamma_inverse_derivative(self, state: ArrayLike, tangent: ArrayLike) -> Array:
        """dΓ⁻¹ (eq. 71), which undoes the replicator."""

    def lift(self, state: ArrayLike, direction: ArrayLike) -> Array:
        """The paper's exp: move the logarithm of `state` by `direction` (eq. 44, 77)."""
        return self.gamma(self._moved(state, direction))

    def lift_inverse(self, state: ArrayLike, target: ArrayLike) -> Array:
        """The direction, with sum or trace 0, that lifts `state` to `target`."""
        return _sum(-self.gamma_inverse(state), self.gamma_inverse(target), "target")

    def lift_derivative(self, state: ArrayLike, direction: ArrayLike, change: ArrayLike) -> Array:
        """The derivative of `lift` as its direction moves along `change` (eq. 46, 78)."""
        return self.gamma_derivative(self._moved(state, direction), change)

    def lift_state_derivative(self, state: ArrayLike, direction: ArrayLike, change: ArrayLike) -> Array:
        """The derivative of `lift` as its state moves along the tangent `change` (eq. 47)."""
        return self.lift_derivative(state, direction, self.gamma_inverse_derivative(state, change))

    def exponential(self, state: ArrayLike, tangent: ArrayLike) -> Array:
        """The paper's Exp: the exponential map of the e-connection (eq. 16, 73)."""
        return self.lift(state, self.gamma_inverse_derivative(state, tangent))

    def exponential_inverse(self, state: ArrayLike, target: ArrayLike) -> Array:
        """The tangent whose e-geodesic leads from `state` to `target` in unit time (eq. 75)."""
        return self.replicator(state, self.lift_inverse(state, target))

    def exponential_derivative(self, state: ArrayLike, tangent: ArrayLike, change: ArrayLike) -> Array:
        """The derivative of `exponential` as its tangent moves along `change`."""
        return self.lift_state_derivative(state, self.gamma_inverse_derivative(state, tangent), change)

    def exponential_inverse_derivative(self, state: ArrayLike, target: ArrayLike, change: ArrayLike) -> Array:
        """The derivative of `exponential_inverse` as its target moves along the tangent `change`."""
        return self.replicator(state, self.gamma_inverse_derivative(target, change))

    def geodesic(self, state: ArrayLike, tangent: ArrayLike, times: ArrayLike) -> Array:
        """The e-geodesic that leaves `state` with velocity `tangent` (eq. 72). The axes of `times` come first."""
        direction = self.gamma_inverse_derivative(state, tangent)
        times = checks.as_floats(times, "times").astype(direction.real.dtype)
        return self.lift(state, np.multiply.outer(times, direction))

    def likelihood(self, state: ArrayLike, costs: ArrayLike) -> Array:
        """Tilt `state` towards low costs (eq. 43, 89)."""
        return self.lift(state, -self.project(costs))

    def similarity(self, states: ArrayLike, costs: ArrayLike, graph: Averaging) -> Array:
        """The geometric mean of the likelihoods around each vertex of `graph` (eq. 101).

        It equals eq. 56 and 100 if each vertex's weights sum to 1.
        """
        return self.gamma(graph.average(self._moved(states, -self.project(costs))))

    def geometric_mean(self, states: ArrayLike, weights: ArrayLike | None = None) -> Array:
        """The state from which the weighted e-geodesics to `states` cancel (eq. 102).

        Args:
            states: The last leading axis is averaged: `(..., n, c)` or `(..., n, c, c)`.
            weights: Non-negative, `(..., n)`, and scaled to sum to 1. Equal by default.
        """
        logarithms = self.gamma_inverse(states)
        axis = -1 - self.ndim
        if logarithms.ndim == self.ndim:
            raise ValueError(f"states has shape {logarithms.shape}, a single state. Stack several on a leading axis.")
        if weights is None:
            return self.gamma(logarithms.mean(axis))
        weights = as_vectors(weights, "weights", logarithms.shape[axis]).astype(logarithms.real.dtype)
        if weights.min() < 0 or not weights.sum(-1).all():
            raise ValueError("weights are negative, or all zero. Give at least one state a positive weight.")
        shares = np.expand_dims(weights / weights.sum(-1, keepdims=True), tuple(range(-self.ndim, 0)))
        return self.gamma((shares * logarithms).sum(axis))

    def _moved(self, state: ArrayLike, direction: ArrayLike) -> Array:
        return _sum(self.gamma_inverse(state), self.project(direction), "The direction or cost")


def _sum(log_state: Array, other: Array, name: str) -> Array:
    """Only leading axes broadcast."""
    if other.shape[-1] != log_state.shape[-1]:
        raise ValueError(f"{name} has shape {other.shape}. Its last axis must have the state's {log_state.shape[-1]}.")
    return log_state + other
