"""Probability vectors as density matrices that commute (section 4.5)."""

import numpy as np
from numpy.typing import ArrayLike

from .. import checks, linalg
from ..checks import Array
from ..geometry.arguments import as_hermitian, as_vectors, at
from ..geometry.categorical import as_probabilities
from ..geometry.quantum import as_povm, povm_probabilities


class Projectors:
    """Orthogonal projectors onto subspaces that are disjoint and together fill the space (eq. 119 to 122).

    Args:
        matrices: The projectors, `(l, c, c)`.

    Attributes:
        matrices: The projectors, `(l, c, c)`.
        ranks: The dimension of each subspace, `(l,)`.
    """

    def __init__(self, matrices: ArrayLike) -> None:
        self.matrices = as_povm(matrices, "matrices")
        self.ranks = linalg.trace(self.matrices).round().astype(int)
        # Projectors that sum to the identity are orthogonal to each other, so eq. 121 needs no check.
        if (wrong := (abs(self.matrices @ self.matrices - self.matrices).max((1, 2)) > 1e-4) | (self.ranks == 0)).any():
            raise ValueError(f"matrices holds no projector{at(wrong)}. Each must equal its square, and not be zero.")

    @classmethod
    def from_basis(cls, basis: ArrayLike, labels: ArrayLike | None = None) -> "Projectors":
        """The projectors onto the columns of a unitary matrix (eq. 124). Columns with the same label share one."""
        basis = as_vectors(basis, "basis", allow_complex=True)
        size = basis.shape[-1]
        if basis.shape != (size, size) or abs(basis @ linalg.adjoint(basis) - np.eye(size)).max() > 1e-4:
            raise ValueError(f"basis, of shape {basis.shape}, is not unitary. np.linalg.qr makes columns orthonormal.")
        labels = as_labels(labels, size)
        return cls(linalg.from_spectrum(np.arange(labels.max() + 1)[:, None] == labels, basis))

    def states(self, probabilities: ArrayLike) -> Array:
        """Encode probabilities `(..., l)` as the states Σ p π / tr π (eq. 123). This is an isometry (Lemma 9)."""
        probabilities = as_probabilities(probabilities, "probabilities", len(self.ranks))
        return self.costs(probabilities / self.ranks.astype(probabilities.dtype))

    def probabilities(self, states: ArrayLike) -> Array:
        """Decode states `(..., c, c)` as the probability of each subspace (eq. A121)."""
        return povm_probabilities(states, self.matrices)

    def costs(self, values: ArrayLike) -> Array:
        """The matrices Σ λ π, with the eigenvalues `values`, `(..., l)` (eq. 129)."""
        values = as_vectors(values, "values", len(self.ranks))
        return np.tensordot(values, linalg.as_precise_as(self.matrices, values), 1)

    def restrict(self, costs: ArrayLike) -> Array:
        """The mean of matrices `(..., c, c)` over each subspace. It undoes `costs`, and drops what does not commute."""
        costs = as_hermitian(costs, "costs", self.matrices.shape[-1])
        return (linalg.inner(costs[..., None, :, :], self.matrices) / self.ranks).astype(costs.real.dtype)


def as_labels(labels: ArrayLike | None, count: int) -> Array:
    """Return `count` labels that use every integer from 0 to their largest; by default all differ."""
    if labels is None:
        return np.arange(count)
    labels = checks.as_array(labels, "labels")
    distinct, indices = np.unique_inverse(labels)
    if labels.shape != (count,) or (distinct != np.arange(len(distinct))).any():
        raise ValueError(f"labels is {labels}. Pass {count} integers, from 0 up and without a gap.")
    return indices
