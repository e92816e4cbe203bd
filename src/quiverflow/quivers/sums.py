"""Sums over all paths that never list a path: one sweep on an acyclic quiver, and a Stein equation on any other."""

from typing import Any

import numpy as np

from quiverflow.linalg import adjoint
from quiverflow.quivers.blocks import Layout, Matrices
from quiverflow.quivers.stein import Stein


class PathSums:
    """The operator that carries matrices along every path, `X ↦ w X w†` at each arrow, and its adjoint.

    `weighted` is `blocks` with each arrow times its weight λ.
    """

    def __init__(self, layout: Layout, blocks: Matrices, weighted: Matrices | None = None) -> None:
        self.layout, self.blocks, self.weighted = layout, blocks, weighted or blocks
        self.adjoints = {vertex: adjoint(block) for vertex, block in blocks.items()}

    def check_convergence(self, absolute: Matrices) -> None:
        """Refuse a sum that diverges, as no finite one does. `absolute` is `blocks` with each arrow times `|λ|`."""

    def push(self, terms: Matrices, rest: Matrices) -> tuple[Matrices, Matrices]:
        """Solve `X_h = terms_h + Z_h U_h†`, where `Z_h` has `λ w X_t` for each arrow. Return `X` and `Z`.

        `rest` gives the columns of `Z` for biases, and for arrows whose tails have no term.
        """
        values, products = dict(terms), {}
        for vertex, block in self.weighted.items():
            product = products[vertex] = self.layout.spread(vertex, block, values, rest[vertex])
            values[vertex] = terms[vertex] + product @ self.adjoints[vertex]
        return values, products

    def pull(self, terms: Matrices) -> tuple[Matrices, Matrices]:
        """Solve `Y_t = terms_t + Σ λ w† Y_h w`, over the arrows out of `t`. Return `Y` and `Y U`."""
        values, products = dict(terms), {}
        for vertex, block in reversed(self.weighted.items()):
            products[vertex] = values[vertex] @ block
            self.add_to_tails(vertex, products[vertex], values)
        return values, products

    def add_to_tails(self, vertex: Any, block: Any, values: Matrices) -> None:
        """For each arrow into `vertex`, add `w†` times its columns of `block` to the value at its tail."""
        for _, tail, columns in self.layout.inlets[vertex]:
            if tail in values:
                values[tail] = values[tail] + self.adjoints[vertex][columns] @ block[:, columns]


class CyclicSums(PathSums):
    """The same sums on a quiver with cycles, in NumPy."""

    def __init__(self, layout: Layout, blocks: Matrices, weighted: Matrices | None = None) -> None:
        super().__init__(layout, blocks, weighted)
        self._zeros = {vertex: np.zeros_like(block) for vertex, block in blocks.items()}
        self._forward, self._backward = Stein(self._push_once, layout), Stein(self._pull_once, layout)

    def check_convergence(self, absolute: Matrices) -> None:
        CyclicSums(self.layout, self.blocks, absolute)._forward.check_radius()

    def push(self, terms: Matrices, rest: Matrices) -> tuple[Matrices, Matrices]:
        fixed = self._push_once(terms | {vertex: np.zeros_like(terms[vertex]) for vertex in self.blocks}, rest)
        values = terms | self._forward.solve({vertex: terms[vertex] + fixed[vertex] for vertex in fixed})
        return values, self._spread(values, rest)

    def pull(self, terms: Matrices) -> tuple[Matrices, Matrices]:
        values = self._backward.solve(terms)
        return values, {vertex: values[vertex] @ block for vertex, block in self.weighted.items()}

    def _spread(self, values: Matrices, rest: Matrices) -> Matrices:
        return {v: self.layout.spread(v, block, values, rest[v]) for v, block in self.weighted.items()}

    def _push_once(self, values: Matrices, rest: Matrices | None = None) -> Matrices:
        return {v: product @ self.adjoints[v] for v, product in self._spread(values, rest or self._zeros).items()}

    def _pull_once(self, values: Matrices) -> Matrices:
        moved = {vertex: np.zeros_like(value) for vertex, value in values.items()}
        for vertex, block in self.weighted.items():
            self.add_to_tails(vertex, values[vertex] @ block, moved)
        return moved


def path_sums(layout: Layout, blocks: Matrices, weighted: Matrices | None = None) -> PathSums:
    """The sums that suit the layout's quiver."""
    return (PathSums if layout.quiver.is_acyclic else CyclicSums)(layout, blocks, weighted)
