"""The Gram matrices of a NumPy representation in its own basis, for any α, and their derivatives."""

from collections.abc import Hashable, Mapping
from functools import cached_property
from typing import TYPE_CHECKING

import numpy as np

from quiverflow.checks import Array
from quiverflow.linalg import adjoint, hermitian_part
from quiverflow.quivers.alpha import Weights
from quiverflow.quivers.blocks import Layout, Matrices
from quiverflow.quivers.gram import Gram, NotSpaceLikeError, bundle_metrics
from quiverflow.quivers.paths import Path
from quiverflow.quivers.stability import balance
from quiverflow.quivers.sums import path_sums

if TYPE_CHECKING:
    from quiverflow.quivers.representation import Representation


def invert(matrix: Array) -> Array | None:
    """The inverse of a Hermitian matrix, or None if it is not positive definite."""
    try:
        factor = np.linalg.inv(np.linalg.cholesky(matrix))
    except np.linalg.LinAlgError:
        return None
    return adjoint(factor) @ factor


class Bundles:
    """`G` and `H` at every vertex. The sums run in a balanced basis, where a small residual is a small error."""

    def __init__(self, point: "Representation", weights: Weights) -> None:
        if not any(weights.vertices.values()):
            # No path counts, so the sum converges whatever the arrows are.
            weights = weights._replace(arrows=dict.fromkeys(weights.arrows, 0.0))
        self.point, self.weights, self.sizes = point, weights, point.dimensions
        self.arrows, self.framings, self.scales = balance(point.quiver, point.arrows, point.framings)
        biases = {vertex: framing[:, self.sizes[vertex] :].shape[1] for vertex, framing in self.framings.items()}
        self.layout = Layout(point.quiver, self.sizes, biases)
        blocks, weighted = (self._pack(self.arrows, self.framings, factors) for factors in ({}, weights.arrows))
        sums = path_sums(self.layout, blocks, weighted)
        with np.errstate(over="ignore", invalid="ignore"):
            absolute = {name: abs(weight) for name, weight in weights.arrows.items()}
            sums.check_convergence(self._pack(self.arrows, self.framings, absolute))
            self.gram = Gram(sums, self._squares(self.framings), weights.vertices)
            grams = self.gram.squares | self.gram.matrices
            for path, excess in self._exceptions.items():
                columns, _ = self._along(path)
                grams[path.head] = grams[path.head] + excess * columns @ adjoint(columns)
            self.grams = self._restore(grams)
        for vertex, gram in self.grams.items():
            if not np.isfinite(gram).all():
                raise OverflowError(
                    f"The sum over paths into {vertex!r} overflows {gram.dtype}. Scale the arrows down."
                )

    @cached_property
    def metrics(self) -> Matrices:
        # Rounding can let the Cholesky factorisation of a singular matrix succeed.
        if not self.point.is_stable():
            raise NotSpaceLikeError(
                "The representation is unstable: its framings do not generate it, so G is singular."
            )
        return bundle_metrics(self.grams, invert, "Scale the arrows and biases down, or raise alpha.")

    def derivative(self, arrows: Mapping[Hashable, Array], framings: Mapping[Hashable, Array]) -> Matrices:
        """The change of `G` along a tangent, which is `A + A†` with `A = Σ α dρ ρ†`."""
        scales, gram = self.scales, self.gram
        ends = self.point.quiver.arrows
        arrows = {name: arrows[name] * scales[tail] / scales[head][:, None] for name, (tail, head) in ends.items()}
        framings = {vertex: framing / scales[vertex][:, None] for vertex, framing in framings.items()}
        steps, squares = self._pack(arrows, framings, {}), self._squares(framings)
        direct = {vertex: squares[vertex] + step @ adjoint(gram.products[vertex]) for vertex, step in steps.items()}
        totals, _ = gram.sums.push(squares | direct, {vertex: np.zeros_like(step) for vertex, step in steps.items()})
        halves = {v: square + self.weights.vertices[v] * (totals[v] - square) for v, square in squares.items()}
        for path, excess in self._exceptions.items():
            columns, change = self._along(path, arrows, framings)
            halves[path.head] = halves[path.head] + excess * change @ adjoint(columns)
        return self._restore({vertex: 2 * half for vertex, half in halves.items()})

    @cached_property
    def _exceptions(self) -> dict[Path, float]:
        return {path: weight - self.weights.product(path) for path, weight in self.weights.paths.items()}

    def _along(
        self, path: Path, arrows: Matrices | None = None, framings: Matrices | None = None
    ) -> tuple[Array, Array]:
        """A path's columns of ρ, and their change along a tangent. A trivial path weighs the biases alone."""
        start = 0 if path.arrows else self.sizes[path.tail]
        columns = self.framings[path.tail][:, start:]
        change = framings[path.tail][:, start:] if framings else columns
        for name in path.arrows:
            if arrows:
                change = self.arrows[name] @ change + arrows[name] @ columns
            columns = self.arrows[name] @ columns
        return columns, change

    def _pack(self, arrows: Matrices, framings: Matrices, factors: Mapping[Hashable, float]) -> Matrices:
        biases = {vertex: framing[:, self.sizes[vertex] :] for vertex, framing in framings.items()}
        return self.layout.pack({name: factors.get(name, 1) * matrix for name, matrix in arrows.items()}, biases)

    def _squares(self, left: Matrices) -> Matrices:
        """`ε ε†` at each vertex, with `left` in place of the first framing."""
        return {v: left[v][:, :size] @ adjoint(self.framings[v][:, :size]) for v, size in self.sizes.items()}

    def _restore(self, grams: Matrices) -> Matrices:
        return {v: hermitian_part(grams[v]) * scale * scale[:, None] for v, scale in self.scales.items()}
