"""Signals as costs in a finite frame, and states as filters of their coefficients (section 5.3)."""

from collections.abc import Sequence
from functools import reduce

import numpy as np
from numpy.typing import ArrayLike

from .. import checks, linalg
from ..checks import Array
from ..geometry.arguments import as_hermitian, as_vectors
from .projectors import as_labels


class Frame:
    """Vectors that span a space of signals, perhaps with redundancy.

    `costs` and `decode` serve the flow of matrices. If the vectors are orthonormal those matrices commute, and
    `label_costs` and `decode_labels` let the much cheaper flow on the simplex do the work (Corollary 3).

    Args:
        vectors: One real or complex vector in each row, `(n, c)`.
        labels: For each vector a label from 0 up. Vectors with the same label are chosen together by the flow on
            the simplex. By default each has its own.

    Attributes:
        vectors: The frame, `(n, c)`.
        labels: The label of each vector, `(n,)`.
    """

    def __init__(self, vectors: ArrayLike, labels: ArrayLike | None = None) -> None:
        self.vectors = as_vectors(vectors, "vectors", allow_complex=True).copy()
        if self.vectors.ndim != 2:
            raise ValueError(f"vectors has shape {self.vectors.shape}, not (n, c). Pass one vector in each row.")
        count, self._size = self.vectors.shape
        if (rank := np.linalg.matrix_rank(self.vectors)) < self._size:
            raise ValueError(f"vectors span {rank} of {self._size} dimensions, so they are no frame. Add more.")
        self.labels = as_labels(labels, count)
        self._dual = linalg.adjoint(np.linalg.pinv(self.vectors))
        self._members = self.labels[:, None] == np.arange(self.labels.max() + 1)

    @classmethod
    def fourier(cls, shape: int | Sequence[int]) -> "Frame":
        """The orthonormal Fourier frame of flattened patches of this shape.

        The frequencies k and -k share a label: in a real patch they tie, and the flow could never choose.
        """
        sizes = [checks.as_count(size, "each size in shape") for size in np.atleast_1d(shape)]
        waves: Array = reduce(np.kron, [np.fft.ifft(np.eye(size), norm="ortho") for size in sizes])
        opposites = np.ravel_multi_index(tuple(-np.indices(sizes)), sizes, mode="wrap").ravel()
        return cls(waves, np.unique_inverse(np.minimum(np.arange(len(waves)), opposites)).inverse_indices)

    def analyze(self, signals: ArrayLike) -> Array:
        """The coefficients ⟨f, p⟩ of signals `(..., c)`, of shape `(..., n)`."""
        signals = as_vectors(signals, "signals", self._size, allow_complex=True)
        return signals @ linalg.adjoint(linalg.as_precise_as(self.vectors, signals))

    def synthesize(self, coefficients: ArrayLike) -> Array:
        """The signals whose coefficients are nearest to these, through the dual frame. It undoes `analyze`."""
        coefficients = as_vectors(coefficients, "coefficients", len(self.vectors), allow_complex=True)
        return coefficients @ linalg.as_precise_as(self._dual, coefficients)

    def costs(self, signals: ArrayLike) -> Array:
        """Encode signals `(..., c)` as the matrices -Σ |⟨f, p⟩|² f f*, of shape `(..., c, c)`."""
        energies = abs(self.analyze(signals)) ** 2
        return linalg.from_spectrum(-energies, linalg.as_precise_as(self.vectors, energies).T)

    def decode(self, states: ArrayLike, signals: ArrayLike) -> Array:
        """Filter `signals` by states `(..., c, c)`: scale each coefficient by √⟨f, μ f⟩, and keep its phase.

        For a pure state the factors are the moduli of its eigenvector's coefficients. Real signals stay real.
        """
        states = as_hermitian(states, "states", self._size)
        vectors = linalg.as_precise_as(self.vectors, states)
        return self._filter(signals, np.vecdot(vectors, vectors @ states.mT).real)

    def label_costs(self, signals: ArrayLike) -> Array:
        """Encode signals `(..., c)` as one cost for each label: minus the energy of its coefficients."""
        return -(abs(self.analyze(signals)) ** 2) @ self._members

    def decode_labels(self, probabilities: ArrayLike, signals: ArrayLike) -> Array:
        """Like `decode`, with the square root of its label's probability as the factor of each coefficient."""
        probabilities = as_vectors(probabilities, "probabilities", self._members.shape[1])
        return self._filter(signals, probabilities[..., self.labels])

    def _filter(self, signals: ArrayLike, powers: Array) -> Array:
        filtered = self.synthesize(np.sqrt(powers.clip(0)) * self.analyze(signals))
        return filtered if np.iscomplexobj(signals) else filtered.real
