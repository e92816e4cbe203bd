"""Sums over all paths that never list a path: one sweep on an acyclic quiver, and a Stein equation on any other."""

from collections.abc import Callable
from typing import Any

import numpy as np
from scipy.sparse.linalg import LinearOperator, gmres

from quiverflow.linalg import adjoint
from quiverflow.quivers.blocks import Layout, Matrices

_KRYLOV_SIZE = 300
_RESTARTS = 20


class PathSums:
    """The operator that carries matrices along every path, `X ↦ w X w†` at each arrow, and its adjoint.

    `weighted` is `blocks` with each arrow times its weight λ.
    """

    def __init__(self, layout: Layout, blocks: Matrices, weighted: Matrices | None = None) -> None:
        self.layout, self.blocks, self.weighted = layout, blocks, weighted or blocks
        self.adjoints = {vertex: adjoint(block) for vertex, block in blocks.items()}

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
    """The same sums on a quiver with cycles, in NumPy, by GMRES."""

    def check_convergence(self, absolute: Matrices) -> None:
        """Refuse a spectral radius of 1 or more. `absolute` is `blocks` with each arrow times `|λ|`.

        The radius of a positive map Φ is below 1 exactly when `X = I + Φ(X)` has a positive definite solution.
        """
        units = {vertex: np.eye(len(block), dtype=block.dtype) for vertex, block in self.blocks.items()}
        zeros = {vertex: np.zeros_like(block) for vertex, block in self.blocks.items()}
        values, _ = CyclicSums(self.layout, self.blocks, absolute).push(units, zeros)
        if any(np.linalg.eigvalsh(value).min(initial=1) < 0.5 for value in values.values()):
            raise self._divergence()

    def push(self, terms: Matrices, rest: Matrices) -> tuple[Matrices, Matrices]:
        def spread(values: Matrices, rest: Matrices) -> Matrices:
            return {v: self.layout.spread(v, block, values, rest[v]) for v, block in self.weighted.items()}

        def step(values: Matrices, rest: Matrices) -> Matrices:
            return {vertex: product @ self.adjoints[vertex] for vertex, product in spread(values, rest).items()}

        zeros = {vertex: np.zeros_like(block) for vertex, block in self.blocks.items()}
        fixed = step(terms | {vertex: np.zeros_like(terms[vertex]) for vertex in self.blocks}, rest)
        values = terms | self._solve(lambda values: step(values, zeros), {v: terms[v] + fixed[v] for v in fixed})
        return values, spread(values, rest)

    def pull(self, terms: Matrices) -> tuple[Matrices, Matrices]:
        def step(values: Matrices) -> Matrices:
            moved = {vertex: np.zeros_like(value) for vertex, value in values.items()}
            for vertex, block in self.weighted.items():
                self.add_to_tails(vertex, values[vertex] @ block, moved)
            return moved

        values = self._solve(step, terms)
        return values, {vertex: values[vertex] @ block for vertex, block in self.weighted.items()}

    def _solve(self, step: Callable[[Matrices], Matrices], terms: Matrices) -> Matrices:
        """Solve `X = terms + step(X)`, in double precision."""
        ends = np.cumsum([term.size for term in terms.values()])[:-1]

        def split(vector: Any) -> Matrices:
            parts = zip(terms.items(), np.split(vector, ends), strict=True)
            return {vertex: part.reshape(term.shape) for (vertex, term), part in parts}

        def join(values: Matrices) -> Any:
            return np.concat([values[vertex].ravel() for vertex in terms])

        dtype = np.result_type(*terms.values(), *self.blocks.values())
        right = join(terms).astype(np.result_type(dtype, np.float64))
        operator = LinearOperator((len(right),) * 2, lambda x: x - join(step(split(x))), dtype=right.dtype)
        solution = np.zeros_like(right)
        size = error = np.linalg.norm(right)
        for _ in range(_RESTARTS):
            solution, _ = gmres(operator, right, solution, rtol=1e-14, restart=_KRYLOV_SIZE, maxiter=1)
            error, before = np.linalg.norm(right - operator @ solution), error
            # Near radius 1 the solution dwarfs the terms, and its own rounding sets the floor of the residual.
            if error <= min(1e-14 * (np.linalg.norm(solution) + size), 1e-6 * size):
                return split(solution.astype(dtype))
            if not error < 0.9 * before:
                break
        raise self._divergence()

    def _divergence(self) -> ValueError:
        cycle = " → ".join(map(str, self.layout.quiver.cycle))
        return ValueError(
            "The sum over paths does not converge: the spectral radius of X ↦ Σ w X w† is 1 or more, or too near 1 "
            f"to tell. Scale down the arrows on cycles, such as {cycle}, or give them weights below 1 in alpha."
        )


def path_sums(layout: Layout, blocks: Matrices, weighted: Matrices | None = None) -> PathSums:
    """The sums that suit the layout's quiver."""
    return (PathSums if layout.quiver.is_acyclic else CyclicSums)(layout, blocks, weighted)
