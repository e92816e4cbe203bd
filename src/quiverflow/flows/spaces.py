"""State spaces: how users' arrays become real coordinates, and which kernels apply Γ and the replicator to them."""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass
from functools import cache, cached_property
from typing import Any

import numpy as np

from quiverflow.checks import Array, check_choice
from quiverflow.flows.kernels import ball, batched, matrices, simplex
from quiverflow.flows.kernels.vertexwise import vertexwise
from quiverflow.native.devices import contiguous, current
from quiverflow.native.layout import Layout
from quiverflow.native.memory import job_lanes
from quiverflow.native.packing import Mixing
from quiverflow.native.passes import Pass, bind

MOST_CLASSES, LARGEST_MATRIX = 65536, 256
_LARGEST_IN_A_THREAD = 8


@dataclass(frozen=True)
class Space(ABC):
    """The states at one vertex, which are vectors of `size` numbers or matrices with that many rows.

    Its coordinates are orthonormal up to a common factor, so the replicator is its own adjoint in them.
    """

    size: int
    is_complex: bool = False

    largest_cost = 1e15  # Its square, times the entries of a matrix, must fit float32.

    @property
    def shape(self) -> tuple[int, ...]:
        """The shape of one state."""
        return (self.size,)

    @property
    def planes(self) -> int:
        """The number of coordinates."""
        return len(self.encoding.offsets)

    @cached_property
    def encoding(self) -> Mixing:
        """From the real and imaginary parts of a cost's entries to coordinates."""
        return Mixing.identity(self.size)

    @cached_property
    def decoding(self) -> Mixing:
        """From the coordinates that Γ gives to the entries of a state."""
        return self.encoding

    @cached_property
    def log_decoding(self) -> Mixing:
        """From the coordinates of A to its entries."""
        return self.decoding._replace(offsets=0 * self.decoding.offsets) if len(self.shape) == 2 else self.encoding

    @cached_property
    def diagonal(self) -> Array:
        """The coordinates to which adding one number changes no state."""
        return np.empty(0, np.int64)

    def purity(self, square: Array) -> Array:
        """tr μ², from the squared length of the coordinates that Γ gives."""
        return square

    @abstractmethod
    def _kernel(self, derivative: bool) -> tuple[Callable[..., None], Any, float, int]:
        """Γ or the replicator, with its parameters, its cost, and how many lanes of scratch it needs."""

    def _pass(self, derivative: bool, layout: Layout, *arrays: Any) -> Pass:
        function, parameters, cost, scratch = self._kernel(derivative)
        return vertexwise(function, layout, arrays, parameters, cost=cost, scratch=scratch * job_lanes(layout.dtype))

    def gamma(self, layout: Layout, point: Array, base: Array, target: Array) -> Pass:
        """The pass `target = keep * base + gain * Γ(point)`."""
        return self._pass(False, layout, point, point, base, target)

    def replicator(self, layout: Layout, point: Array, direction: Array, base: Array, target: Array) -> Pass:
        """The pass `target = keep * base + gain * dΓ(point)[direction]`."""
        return self._pass(True, layout, point, direction, base, target)

    def entries(self, values: Array) -> Array:
        """View states or costs as real numbers along one last axis."""
        flat = values.reshape(*values.shape[: values.ndim - len(self.shape)], -1)
        return contiguous(flat).view(flat.real.dtype) if self.is_complex else flat

    def from_entries(self, entries: Array) -> Array:
        """The inverse of `entries`."""
        flat = entries.view(np.result_type(entries.dtype, np.complex64)) if self.is_complex else entries
        return flat.reshape(*flat.shape[:-1], *self.shape)


class Simplex(Space):
    """Probabilities of `size` classes."""

    largest_cost = 1e32

    @cached_property
    def diagonal(self) -> Array:
        return np.arange(self.size)

    def replicator_at_state(self, layout: Layout, state: Array, direction: Array, base: Array, target: Array) -> Pass:
        """Like `replicator`, given Γ(point). Other spaces can't recover a point from a state that is nearly pure."""
        arrays = state, direction, base, target
        return vertexwise(simplex.replicator_at_state, layout, arrays, _known(self.planes), cost=0.08)

    def _kernel(self, derivative: bool) -> tuple[Callable[..., None], Any, float, int]:
        return simplex.replicator if derivative else simplex.gamma, _known(self.planes), 0.15, self.size


class Ball(Space):
    """Bloch vectors in `size` dimensions."""

    @cached_property
    def decoding(self) -> Mixing:
        return self.encoding.times(2)

    def purity(self, square: Array) -> Array:
        return 0.5 + 2 * square

    def _kernel(self, derivative: bool) -> tuple[Callable[..., None], Any, float, int]:
        return ball.replicator if derivative else ball.gamma, _known(self.planes), 0.15, 0


@dataclass(frozen=True)
class Matrices(Space):
    """Density matrices with `size` rows. With `limit`, Γ is sharpened to the projector on the top eigenvectors."""

    limit: bool = False

    @property
    def shape(self) -> tuple[int, ...]:
        return self.size, self.size

    def _entry(self, row: int, column: int, part: int) -> int:
        return (row * self.size + column) * (1 + self.is_complex) + part

    def _off_diagonal(self, row: int, column: int, factor: float) -> list[tuple[int, int, float, float]]:
        """The coordinates of the Hermitian part at one place below the diagonal."""
        signs = enumerate((1, -1)[: 1 + self.is_complex])
        return [(self._entry(row, column, p), self._entry(column, row, p), factor, sign * factor) for p, sign in signs]

    @cached_property
    def encoding(self) -> Mixing:
        terms = []
        for row in range(self.size):
            for column in range(row):
                terms += self._off_diagonal(row, column, math.sqrt(0.5))
            terms.append((self._entry(row, row, 0), self._entry(row, row, 0), 1, 0))
        return _mixing(terms)

    @cached_property
    def decoding(self) -> Mixing:
        return self.encoding.transposed(self._entry(self.size, 0, 0))

    @cached_property
    def diagonal(self) -> Array:
        rows = np.arange(self.size)
        return (1 + self.is_complex) * rows * (rows + 1) // 2 + rows

    def _pass(self, derivative: bool, layout: Layout, *arrays: Any) -> Pass:
        if current().gpu is None or self.size <= _LARGEST_IN_A_THREAD:
            return super()._pass(derivative, layout, *arrays)
        return bind(batched.gamma_or_replicator, layout.dtype, arrays[: 1 + derivative], *arrays[2:], self)

    def _tiled_cost(self, tile: int) -> float:
        """The loads and multiplications of a product in square tiles, with those wasted on edges and the diagonal."""
        count = -(-self.size // tile)
        return count * (count + 1) * tile * (tile + 2)

    def _kernel(self, derivative: bool) -> tuple[Callable[..., None], Any, float, int]:
        parts, orders = 1 + self.is_complex, 1 + derivative
        # The tile's sums, and a row and column of its factors, must fit the registers.
        whole = self.size <= 4
        tile = self.size if whole else 3 if self.is_complex else min((3, 4, 5), key=self._tiled_cost)
        plan = matrices.Plan(self.size, self.limit, (0,) * tile, (0,) * whole, (0,) * parts, (0,) * orders)
        cost = (0.8 + 0.08 * self.size * parts) * (1 + 2 * derivative)
        return matrices.gamma_or_replicator, plan, cost, matrices.SLOTS * orders * self.size * (self.size | 1) * parts


class Qubits(Matrices):
    """Density matrices with two rows, held as their Bloch vectors."""

    purity, _kernel = Ball.purity, Ball._kernel

    @cached_property
    def encoding(self) -> Mixing:
        return _mixing([*self._off_diagonal(1, 0, 0.5), (self._entry(0, 0, 0), self._entry(1, 1, 0), 0.5, -0.5)])

    @cached_property
    def decoding(self) -> Mixing:
        half_identity = self.entries(np.eye(2, dtype=complex if self.is_complex else float) / 2)
        return self.encoding.times(2).transposed(len(half_identity))._replace(offsets=half_identity)

    @cached_property
    def diagonal(self) -> Array:
        return np.empty(0, np.int64)


def _known(planes: int) -> tuple[int, ...]:
    """Up to this many planes, the loops over them cost enough to be worth a kernel for each number."""
    return (0,) * planes if planes <= 4 else ()


def _mixing(terms: list[tuple[int, int, float, float]]) -> Mixing:
    table = np.array(terms, float)
    return Mixing(table[:, :2].astype(np.int64), table[:, 2:].copy(), np.zeros(len(table)))


@cache
def space_for(state_shape: tuple[int, ...], is_complex: bool, kind: str | None = None) -> Space:
    """The space of states with this shape. Vectors are probabilities unless `kind` is "ball"."""
    check_choice(kind, (None, "simplex", "ball", "matrices"), "space")
    size = state_shape[-1]
    if len(state_shape) == 2:
        if kind not in (None, "matrices"):
            raise ValueError(f'space="{kind}" takes a vector at each vertex, not a matrix of shape {state_shape}.')
        if state_shape[0] != size or not 2 <= size <= LARGEST_MATRIX:
            raise ValueError(
                f"Each vertex has shape {state_shape}. Pass square matrices of 2 to {LARGEST_MATRIX} rows."
            )
        return (Qubits if size == 2 else Matrices)(size, is_complex)
    if kind == "matrices":
        raise ValueError(f'space="matrices" takes a matrix at each vertex, not a vector of length {size}.')
    if is_complex:
        raise TypeError("Each vertex has a complex vector. Pass real costs, or a Hermitian matrix at each vertex.")
    if not 2 - (kind == "ball") <= size <= MOST_CLASSES:
        raise ValueError(f"The last axis has length {size}. It must hold 2 to {MOST_CLASSES:,} classes.")
    return Ball(size) if kind == "ball" else Simplex(size)
