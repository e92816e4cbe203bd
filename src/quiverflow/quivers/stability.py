"""Stability and isomorphism. Both are read from the subspaces that the framings generate."""

from collections.abc import Hashable, Mapping
from typing import NamedTuple

import numpy as np
from scipy.linalg import block_diag

from quiverflow.checks import Array
from quiverflow.quivers.quiver import Quiver


class Balanced(NamedTuple):
    """A representation in a basis whose vectors have like sizes, and the factor that each was divided by."""

    arrows: dict[Hashable, Array]
    framings: dict[Hashable, Array]
    scales: dict[Hashable, Array]


def balance(quiver: Quiver, arrows: Mapping[Hashable, Array], framings: Mapping[Hashable, Array]) -> Balanced:
    """Undo any scaling of the basis vectors, so that ranks and residuals do not depend on it.

    A coordinate takes its size from its row of the framing or, where that is zero, from the arrows that feed it.
    """
    sizes = {vertex: abs(framing).max(1, initial=0) for vertex, framing in framings.items()}
    growing = True
    while growing:
        growing = False
        for vertex in quiver.order:
            if not sizes[vertex].all():
                fed = [
                    (abs(arrows[a]) * sizes[quiver.arrows[a].tail]).max(1, initial=0) for a in quiver.incoming[vertex]
                ]
                filled = np.where(sizes[vertex] > 0, sizes[vertex], np.max([sizes[vertex], *fed], axis=0))
                growing |= bool((filled != sizes[vertex]).any())
                sizes[vertex] = filled
    scales = {vertex: np.where(size > 0, size, 1) for vertex, size in sizes.items()}
    return Balanced(
        {name: arrows[name] * scales[tail] / scales[head][:, None] for name, (tail, head) in quiver.arrows.items()},
        {vertex: framing / scales[vertex][:, None] for vertex, framing in framings.items()},
        scales,
    )


def generated_dimensions(quiver: Quiver, point: Balanced, tolerance: float) -> dict[Hashable, int]:
    """The dimensions of the smallest subrepresentation that holds the image of every framing."""
    arrows = {name: matrix / max(1, abs(matrix).max(initial=0)) for name, matrix in point.arrows.items()}
    bases = {vertex: framing[:, :0] for vertex, framing in point.framings.items()}
    while True:
        before = sum(basis.shape[1] for basis in bases.values())
        for vertex in quiver.order:
            images = [arrows[name] @ bases[quiver.arrows[name].tail] for name in quiver.incoming[vertex]]
            spanning = np.concat([bases[vertex], point.framings[vertex], *images], axis=1)
            vectors, values, _ = np.linalg.svd(spanning, full_matrices=False)
            bases[vertex] = vectors[:, values > tolerance]
        ranks = {vertex: basis.shape[1] for vertex, basis in bases.items()}
        if quiver.is_acyclic or sum(ranks.values()) <= before:
            return ranks


def direct_sum(first: Balanced, second: Balanced) -> Balanced:
    """Both representations on one framing. It generates the graph of the isomorphism between them, if there is one."""
    return Balanced(
        {name: block_diag(matrix, second.arrows[name]) for name, matrix in first.arrows.items()},
        {vertex: np.concat([framing, second.framings[vertex]]) for vertex, framing in first.framings.items()},
        {},
    )
