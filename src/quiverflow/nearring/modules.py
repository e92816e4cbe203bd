"""Activation modules with one vertex (Definition 2.1)."""

import copy
from collections.abc import Callable, Hashable, Mapping
from typing import Any, Self, TypeVar

import numpy as np

from quiverflow.checks import Array, as_floats, check_finite, check_hermitian
from quiverflow.nearring.activations import Activation, as_activation
from quiverflow.nearring.evaluation import Matrices

Value = TypeVar("Value")

_STEP = 1e-4


class _OneVertex:
    """The matrices of a module with one vertex, or their derivatives."""

    def __init__(self, generators: dict[Hashable, Array], framing: Array, adjoint: Array) -> None:
        self.generators, self.framing, self.adjoint = generators, framing, adjoint

    def generator_matrix(self, name: Hashable) -> Array:
        """The matrix of a generator."""
        return _look_up(self.generators, name, "generator")

    def framing_matrix(self, vertex: Hashable = None) -> Array:
        """The framing `e`."""
        return _look_up({None: self.framing}, vertex, "vertex")

    def adjoint_matrix(self, vertex: Hashable = None) -> Array:
        """The adjoint `e* = e†H`."""
        return _look_up({None: self.adjoint}, vertex, "vertex")


class ActivationModule(_OneVertex):
    """A framed representation of a free algebra, with a metric and functions on its framing space.

    Args:
        generators: A square matrix for each generator's name. It acts on columns.
        framing: The matrix of `e`, of shape `(dim V, dim F)`.
        activations: For each name, anything that `as_activation` accepts; or one such, for every name.
        metric: The Hermitian, positive definite `H` in `h(v, w) = v†Hw`, by default the identity. Or a family of
            metrics: a function from `generators` and `framing` to `H`, which should be equivariant.
    """

    def __init__(
        self, generators: Mapping[Any, Any], framing: Any, activations: Any = "identity", *, metric: Any = None
    ) -> None:
        framing = _as_matrix(framing, "framing")
        square = (len(framing), len(framing))
        matrices = {name: _as_matrix(matrix, f"generator {name!r}", square) for name, matrix in generators.items()}
        self._family: Callable[..., Any] | None = metric if callable(metric) else None
        if self._family:
            metric = self._family(matrices, framing)
        self.metric = np.eye(*square, dtype=framing.real.dtype) if metric is None else _as_metric(metric, square)
        super().__init__(matrices, framing, framing.conj().T @ self.metric)
        self._activations = (
            {name: as_activation(function) for name, function in activations.items()}
            if isinstance(activations, Mapping)
            else as_activation(activations)
        )

    def activation(self, name: Hashable, vertex: Hashable = None) -> Activation:
        """The function that has this name."""
        if isinstance(self._activations, Activation):
            return self._activations
        return _look_up(self._activations, name, "activation")

    def change_basis(self, change: Any) -> Self:
        """The same module in the coordinates `change @ v`. Every element gives the same function on `F`."""
        change = _as_matrix(change, "change", self.metric.shape)
        if np.linalg.matrix_rank(change) < len(change):
            raise ValueError("change is singular. Pass an invertible matrix.")
        inverse, moved = np.linalg.inv(change), copy.copy(self)
        moved.generators = {name: change @ matrix @ inverse for name, matrix in self.generators.items()}
        moved.framing, moved.adjoint = change @ self.framing, self.adjoint @ inverse
        moved.metric = inverse.conj().T @ self.metric @ inverse
        return moved

    def tangent(self, generators: Mapping[Any, Any] | None = None, framing: Any = None, metric: Any = None) -> Matrices:
        """A direction in the space of modules, on which forms are evaluated.

        Args:
            generators: The change of each generator; zero for those left out.
            framing: The change of the framing; zero by default.
            metric: The change of the metric. By default zero or, for a family, found by central differences.
        """
        changes = {name: np.zeros_like(matrix) for name, matrix in self.generators.items()}
        for name, change in (generators or {}).items():
            changes[name] = _as_matrix(change, f"generator {name!r}", self.generator_matrix(name).shape)
        framing = np.zeros_like(self.framing) if framing is None else _as_matrix(framing, "framing", self.framing.shape)
        if metric is None:
            metric = self._metric_derivative(changes, framing)
        metric = _as_matrix(metric, "metric", self.metric.shape)
        return _OneVertex(changes, framing, framing.conj().T @ self.metric + self.framing.conj().T @ metric)

    def _metric_derivative(self, generators: dict[Hashable, Array], framing: Array) -> Array:
        pairs = [(self.framing, framing), *((self.generators[name], change) for name, change in generators.items())]
        speed = max(np.linalg.norm(change) / (np.linalg.norm(matrix) or 1) for matrix, change in pairs)
        if self._family is None or speed == 0:
            return np.zeros_like(self.metric)
        family, step = self._family, np.float64(_STEP / speed)

        def along(time: np.float64) -> Array:
            moved = {name: matrix + time * generators[name] for name, matrix in self.generators.items()}
            return np.asarray(family(moved, self.framing + time * framing))

        return (8 * (along(step) - along(-step)) - along(2 * step) + along(-2 * step)) / (12 * step)


def _as_matrix(values: Any, name: str, shape: tuple[int, ...] | None = None) -> Array:
    matrix = as_floats(values, name, allow_complex=True).copy()
    if matrix.ndim != 2 or matrix.shape != (shape or matrix.shape):
        wanted = f"have shape {shape}, to match the framing" if shape else "be a matrix"
        raise ValueError(f"{name} has shape {matrix.shape}. It must {wanted}.")
    check_finite(matrix, name)
    return matrix


def _as_metric(values: Any, shape: tuple[int, int]) -> Array:
    metric = _as_matrix(values, "metric", shape)
    check_hermitian(metric, "metric")
    metric = (metric + metric.conj().T) / 2
    if (lowest := np.linalg.eigvalsh(metric)[0]) <= 0:
        raise ValueError(f"metric has the eigenvalue {lowest:.3g}. It must be positive definite.")
    return metric


def _look_up(known: Mapping[Any, Value], name: Hashable, kind: str) -> Value:
    if name not in known:
        raise ValueError(f"This module has no {kind} {name!r}. It has {', '.join(map(repr, known)) or 'none'}.")
    return known[name]
