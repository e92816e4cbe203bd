"""Gram matrices and bundle metrics (Jeffreys and Lau, eq. 3.1 and section 4), for NumPy and PyTorch alike."""

from collections.abc import Callable, Hashable, Mapping
from typing import Any

from quiverflow.quivers.blocks import Matrices, Matrix
from quiverflow.quivers.sums import PathSums

Inverter = Callable[[Matrix], Matrix | None]


class NotSpaceLikeError(ValueError):
    """A Gram matrix is not positive definite, so there is no bundle metric at this point."""


class Gram:
    """`S_i = e_i e_i† + Σ λ w S_t w†` and `G_i = (1 - α_i) ε_i ε_i† + α_i S_i`, at each vertex that has a block.

    `squares` holds `ε ε†`. It may leave out a vertex with no block, if its `ε` is the identity.
    """

    def __init__(self, sums: PathSums, squares: Matrices, alpha: Mapping[Hashable, Any]) -> None:
        self.sums, self.squares, self.alpha = sums, squares, alpha
        self.totals, self.products = sums.push(squares, sums.weighted)
        self.matrices = {}
        for vertex in sums.blocks:
            total, square, weight = self.totals[vertex], squares[vertex], alpha[vertex]
            plain = isinstance(weight, float) and weight == 1
            self.matrices[vertex] = total if plain else square + weight * (total - square)


def bundle_metrics(grams: Matrices, invert: Inverter, advice: str) -> Matrices:
    """`H = G⁻¹` at each vertex."""
    metrics = {}
    for vertex, gram in grams.items():
        if (metric := invert(gram)) is None:
            raise NotSpaceLikeError(
                f"The Gram matrix at {vertex!r} is not positive definite, so the point is not space-like. {advice}"
            )
        metrics[vertex] = metric
    return metrics
