"""The Kähler metric `g = ∂∂̄ Σ (1/α_i) log det G_i` (Jeffreys and Lau, eq. 3.2), without forming its matrix.

The code serves NumPy and PyTorch alike. Vectors are joined blocks, and every arrow has weight λ = 1: a caller with
other weights passes `√λ w` for `w`.
"""

import math
from functools import cached_property
from typing import Any

from quiverflow.linalg import adjoint
from quiverflow.quivers.blocks import Matrices, Matrix
from quiverflow.quivers.gram import Gram, Inverter, bundle_metrics


class Kahler:
    """The metric at one point, as a product and a solve. Each costs a few matrix products for each vertex."""

    def __init__(self, gram: Gram, metrics: Matrices, invert: Inverter) -> None:
        self.gram, self.metrics, self.invert = gram, metrics, invert
        self.layout = gram.sums.layout
        # Λ_i = H_i + Σ w† Λ_h w: how much a change at i counts, in its own bundle and in all those after it.
        self.reach, _ = gram.sums.pull(metrics)
        self.zeros = {vertex: 0 * block for vertex, block in gram.sums.blocks.items()}

    def apply(self, vector: Matrix) -> Matrix:
        """`g v`: a sweep forward for `A = dρ ρ†`, and one backward for the curvature terms `M`."""
        layout, gram, sums = self.layout, self.gram, self.gram.sums
        steps = layout.split(vector)
        direct = {vertex: step @ adjoint(gram.products[vertex]) for vertex, step in steps.items()}
        changes, carried = sums.push(direct, self.zeros)
        terms = {v: (self.metrics[v] @ changes[v] @ self.metrics[v]) * -gram.alpha[v] for v in steps}
        weighted = {vertex: self.reach[vertex] @ step for vertex, step in steps.items()}
        for vertex, block in weighted.items():
            sums.add_to_tails(vertex, block, terms)
        _, curved = sums.pull(terms)
        result = {}
        for vertex in steps:
            block = weighted[vertex] + curved[vertex]
            result[vertex] = layout.spread(vertex, block, gram.totals, block)
            if carried[vertex] is not self.zeros[vertex]:
                result[vertex] = result[vertex] + self.reach[vertex] @ carried[vertex]
        return layout.join(result)

    def precondition(self, vector: Matrix) -> Matrix:
        """The inverse of each vertex's own term on its own block, which is all of the metric at a sink."""
        layout, gram, sums = self.layout, self.gram, self.gram.sums
        result = {}
        for vertex, block in layout.split(vector).items():
            radial = (block @ sums.adjoints[vertex]) * gram.alpha[vertex] @ sums.blocks[vertex]
            result[vertex] = gram.matrices[vertex] @ (layout.spread(vertex, block, self._inverses, block) + radial)
        return layout.join(result)

    def solve(self, vector: Matrix, tolerance: float, limit: int, free: Matrix | None = None) -> tuple[Matrix, bool]:
        """`g⁻¹ v` by conjugate gradients, and whether the residual fell to `tolerance` of `v` within `limit` steps.

        Coordinates where `free` is 0 are held still. Every iterate has a positive inner product with `v`.
        """

        def restrict(values: Matrix) -> Matrix:
            return values if free is None else values * free

        # Squares of a vanishing gradient would underflow in single precision.
        scale = float(abs(vector).max())
        if scale == 0:
            return vector, True
        residual = restrict(vector / scale)
        goal, solution, direction, before = tolerance**2 * inner(residual, residual), 0.0, 0.0, 1.0
        for count in range(limit):
            guess = restrict(self.precondition(residual))
            overlap = inner(residual, guess)
            direction = guess + overlap / before * direction
            image = restrict(self.apply(direction))
            length = overlap / inner(direction, image)
            if not 0 < length < math.inf:
                # Rounding or overflow has hidden the curvature.
                return scale * (solution if count else guess), False
            solution, residual, before = solution + length * direction, residual - length * image, overlap
            if converged := bool(inner(residual, residual) <= goal):
                break
        return solution * scale, converged

    @cached_property
    def _inverses(self) -> Matrices:
        """`S⁻¹` at each tail. It is `H` where α is 1."""
        gram = self.gram
        tails = {vertex: gram.totals[vertex] for vertex in gram.matrices if self.layout.quiver.outgoing[vertex]}
        others = {vertex: total for vertex, total in tails.items() if total is not gram.matrices[vertex]}
        return self.metrics | bundle_metrics(others, self.invert, "Use double precision or smaller weights.")


def inner(first: Matrix, second: Matrix) -> Any:
    """The real part of the inner product of two arrays of one shape."""
    return first.ravel().conj().dot(second.ravel()).real
