"""Density matrices with the Bogoliubov-Kubo-Mori metric (sections 2.2 and 4.1)."""

import numpy as np
from numpy.typing import ArrayLike

from .. import linalg
from ..checks import Array
from . import cone
from .arguments import as_hermitian, as_unit_trace
from .categorical import simplex
from .space import StateSpace


class DensityMatrices(StateSpace):
    """Positive matrices of trace 1 on the last two axes, real or complex. Use the instance `density`."""

    ndim = 2

    def barycenter(self, size: int) -> Array:
        return np.diag(simplex.barycenter(size))

    def inner(self, first: ArrayLike, second: ArrayLike) -> Array:
        first = as_hermitian(first, "first")
        return linalg.inner(first, as_hermitian(second, "second", first.shape[-1]))

    def project(self, direction: ArrayLike) -> Array:
        direction = as_hermitian(direction, "direction")
        size = direction.shape[-1]
        return direction - linalg.trace(direction)[..., None, None] / size * np.eye(size, dtype=direction.dtype)

    def metric(self, state: ArrayLike, first: ArrayLike, second: ArrayLike) -> Array:
        return cone.mean_kernel_metric(state, first, second, cone.logarithmic_mean)

    def replicator(self, state: ArrayLike, direction: ArrayLike) -> Array:
        state = as_unit_trace(state, "state")
        return cone.exp_derivative(state, direction) - self.inner(state, direction)[..., None, None] * state

    def gamma(self, log_state: ArrayLike) -> Array:
        return linalg.matrix_function(simplex.gamma, as_hermitian(log_state, "log_state"))

    def log_partition(self, log_state: ArrayLike) -> Array:
        return simplex.log_partition(np.linalg.eigvalsh(as_hermitian(log_state, "log_state")))

    def gamma_inverse(self, state: ArrayLike) -> Array:
        return self.project(cone.logarithm(as_unit_trace(state, "state"), "state"))

    def gamma_derivative(self, log_state: ArrayLike, direction: ArrayLike) -> Array:
        # A nearly pure state has rounded away its small eigenvalues, whose logarithms still matter here.
        values, vectors = np.linalg.eigh(as_hermitian(log_state, "log_state"))
        shares = simplex.gamma(values)
        means = np.maximum(*cone.pairs(shares)) * cone.mean_decay(abs(np.subtract(*cone.pairs(values))))
        state = linalg.from_spectrum(shares, vectors)
        return cone.scale_in_basis(vectors, means, direction) - self.inner(state, direction)[..., None, None] * state

    def gamma_inverse_derivative(self, state: ArrayLike, tangent: ArrayLike) -> Array:
        return self.project(cone.log_derivative(as_unit_trace(state, "state"), tangent))

    def split(self, state: ArrayLike, tangent: ArrayLike) -> tuple[Array, Array]:
        """Split a tangent into a part that moves the eigenvalues and a part that turns the eigenvectors (eq. 33).

        Eigenvalues count as equal if rounding could explain their difference.

        Returns:
            The part that commutes with `state` (eq. 32), and the part of the form [Ω, state] with Ω* = -Ω (eq. 31).
            They are orthogonal, in the BKM metric too.
        """
        values, vectors = np.linalg.eigh(as_unit_trace(state, "state"))
        equal = abs(np.subtract(*cone.pairs(values))) <= 32 * np.finfo(values.dtype).eps
        return cone.scale_in_basis(vectors, equal, tangent), cone.scale_in_basis(vectors, ~equal, tangent)


density = DensityMatrices()
"""The density matrices, as a `StateSpace`."""
