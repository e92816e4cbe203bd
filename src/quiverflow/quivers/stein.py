"""The Stein equation `X = terms + Φ(X)`, which sums over the paths of a quiver with cycles."""

from collections.abc import Callable
from functools import cached_property

import numpy as np
from scipy.sparse.linalg import LinearOperator, gmres

from quiverflow.checks import Array
from quiverflow.quivers.blocks import Layout, Matrices

_SMALL = 300
_ROUNDS = 200


class Stein:
    """A solver by GMRES, in double precision. `step` is Φ, on a square matrix for each vertex that has a block."""

    def __init__(self, step: Callable[[Matrices], Matrices], layout: Layout) -> None:
        self.step, self.layout = step, layout
        self.sizes = {vertex: rows for vertex, (rows, _) in layout.shapes.items()}
        self._ends = np.cumsum([size**2 for size in self.sizes.values()])[:-1]

    def check_radius(self) -> None:
        """Refuse a positive Φ of spectral radius 1 or more: just then, positive definite terms have no such sum."""
        scales = self._split(self._scales)
        values = self.solve({vertex: np.diag(scale.diagonal()) for vertex, scale in scales.items()})
        if any(np.linalg.eigvalsh(values[vertex] / scale).min(initial=1) < 0.5 for vertex, scale in scales.items()):
            raise self._divergence()

    def solve(self, terms: Matrices) -> Matrices:
        """`X`, in the precision of `terms` and Φ."""
        dtype = np.result_type(*terms.values(), *self.step(terms).values())
        scales = self._scales
        right = (self._join(terms) / scales).astype(np.result_type(dtype, np.float64))
        operator = LinearOperator(
            (len(right),) * 2, lambda x: x - self._join(self.step(self._split(x * scales))) / scales, dtype=right.dtype
        )
        # A small system is solved outright. In a large one, orthogonalising a long basis costs more than it saves.
        restart = _SMALL if len(right) <= _SMALL else 20
        solution, size = np.zeros_like(right), np.linalg.norm(right)
        error = size
        for _ in range(_ROUNDS):
            solution, _ = gmres(operator, right, solution, rtol=1e-14, restart=restart, maxiter=_SMALL // restart)
            error, before = np.linalg.norm(right - operator @ solution), error
            # Near radius 1 the solution dwarfs the terms, and its own rounding sets the floor of the residual.
            if error <= min(1e-14 * (np.linalg.norm(solution) + size), 1e-6 * size):
                return self._split((solution * scales).astype(dtype))
            if not error < 0.9 * before:
                break
        raise self._divergence()

    @cached_property
    def _scales(self) -> Array:
        """The size to expect of each entry, from the first terms of the series. Powers may grow before they decay."""
        term = {vertex: np.eye(size) for vertex, size in self.sizes.items()}
        squares = {vertex: np.ones(size) for vertex, size in self.sizes.items()}
        with np.errstate(over="ignore", invalid="ignore"):
            for _ in range(10 + sum(self.sizes.values())):
                term = self.step({vertex: value.astype(np.complex128) for vertex, value in term.items()})
                squares = {vertex: square + abs(term[vertex].diagonal()) for vertex, square in squares.items()}
            scales = self._join({vertex: np.sqrt(np.outer(square, square)) for vertex, square in squares.items()})
        if not np.isfinite(scales).all():
            raise self._divergence()
        return scales

    def _join(self, values: Matrices) -> Array:
        return np.concat([values[vertex].ravel() for vertex in self.sizes])

    def _split(self, vector: Array) -> Matrices:
        parts = zip(self.sizes.items(), np.split(vector, self._ends), strict=True)
        return {vertex: part.reshape(size, size) for (vertex, size), part in parts}

    def _divergence(self) -> ValueError:
        cycle = " → ".join(map(str, self.layout.quiver.cycle))
        return ValueError(
            "The sum over paths does not converge: the spectral radius of X ↦ Σ w X w† is 1 or more, or too near 1 "
            f"to tell. Scale down the arrows on cycles, such as {cycle}, or give them weights below 1 in alpha."
        )
