"""The Kähler metric as a SciPy operator."""

import numpy as np
from scipy.sparse.linalg import LinearOperator

from quiverflow.checks import Array
from quiverflow.quivers.kahler import Kahler

_MOST_STEPS = 2000


class KahlerForm(LinearOperator):
    """A Hermitian form on tangents, `g(u, v) = u† g v`, as an operator that never forms its matrix."""

    def __init__(self, kahler: Kahler, places: Array, scales: Array, dtype: np.dtype) -> None:
        """`places` has the coordinate of each entry of the joined blocks, and `scales` its `√λ`."""
        super().__init__(dtype, (len(places), len(places)))
        self._kahler, self._places, self._scales = kahler, places, scales

    def _matvec(self, vector: Array) -> Array:
        return self._scatter(self._scales * self._kahler.apply(self._scales * self._gather(vector)))

    def _adjoint(self) -> "KahlerForm":
        return self

    def _gather(self, vector: Array) -> Array:
        return np.asarray(vector).ravel()[self._places]

    def _scatter(self, joined: Array) -> Array:
        vector = np.empty_like(joined)
        vector[self._places] = joined
        return vector


class KahlerMetric(KahlerForm):
    """The Kähler metric on the coordinates of the chart `ε = I`: a `scipy.sparse.linalg.LinearOperator`."""

    @property
    def inverse(self) -> LinearOperator:
        """The inverse metric, as an operator. It turns a gradient into a Riemannian gradient."""
        return LinearOperator(self.shape, self._solve, self._solve, dtype=self.dtype)

    def _solve(self, vector: Array) -> Array:
        if not np.isfinite(vector).all():
            raise ValueError("The vector has NaN or infinity. Pass finite numbers.")
        tolerance = 100 * float(np.finfo(self.dtype).eps)
        solution, converged = self._kahler.solve(self._gather(vector) / self._scales, tolerance, _MOST_STEPS)
        if not converged:
            raise np.linalg.LinAlgError(
                f"The metric is too ill-conditioned here to invert in {_MOST_STEPS} steps. Use smaller weights."
            )
        return self._scatter(solution / self._scales)
