"""A representation as an activation module (Definition 2.1), on which elements of the near-ring run."""

from collections.abc import Hashable, Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np

from quiverflow.checks import Array, check_shape
from quiverflow.linalg import adjoint
from quiverflow.nearring import Activation, as_activation
from quiverflow.quivers.alpha import read_alpha
from quiverflow.quivers.arguments import as_matrices
from quiverflow.quivers.bundles import Bundles
from quiverflow.quivers.quiver import Quiver

if TYPE_CHECKING:
    from quiverflow.quivers.representation import Representation


class _Matrices:
    """The matrices of `w`, `e` and `e*`, or their derivatives."""

    def __init__(self, quiver: Quiver, *tables: Mapping[Hashable, Array]) -> None:
        self._quiver = quiver
        self._arrows, self._framings, self._adjoints = tables

    def generator_matrix(self, name: Hashable) -> Array:
        """The matrix of an arrow."""
        self._quiver.check_arrows([name], "The element")
        return self._arrows[name]

    def framing_matrix(self, vertex: Hashable) -> Array:
        """The framing `e` at a vertex."""
        self._quiver.check_vertices([vertex], "The element")
        return self._framings[vertex]

    def adjoint_matrix(self, vertex: Hashable) -> Array:
        """The adjoint `e* = e†H` at a vertex."""
        self._quiver.check_vertices([vertex], "The element")
        return self._adjoints[vertex]


class QuiverModule(_Matrices):
    """A representation with its bundle metrics and activations. `Representation.module` makes one.

    Beside the activations given, it knows two that `Quiver.network` uses. On `F = (ε part, bias part)`, "cut" sets
    the bias part to zero, and "bias" is the constant `(0, 1)`.
    """

    def __init__(self, point: "Representation", activations: Any, alpha: Any) -> None:
        self._point, self._bundles = point, Bundles(point, read_alpha(point.quiver, alpha))
        adjoints = {
            vertex: adjoint(point.framings[vertex]) @ metric for vertex, metric in self._bundles.metrics.items()
        }
        super().__init__(point.quiver, point.arrows, point.framings, adjoints)
        named = activations if isinstance(activations, Mapping) else {"σ": activations}
        self._activations = {name: as_activation(function) for name, function in named.items()}

    def activation(self, name: Hashable, vertex: Hashable) -> Activation:
        """The function that has this name: one given, "cut", "bias", or any that `as_activation` knows."""
        if name in self._activations:
            return self._activations[name]
        if name not in ("cut", "bias"):
            return as_activation(name)
        size, width = self.framing_matrix(vertex).shape
        kept = np.arange(width) < size
        affine = _Affine(kept, np.zeros_like(kept)) if name == "cut" else _Affine(np.zeros_like(kept), ~kept)
        return Activation(affine, affine)

    def tangent(self, arrows: Mapping[Any, Any] | None = None, framings: Mapping[Any, Any] | None = None) -> _Matrices:
        """A direction in the space of representations, on which forms are evaluated. What is left out is zero."""
        point, metrics = self._point, self._bundles.metrics
        point.quiver.check_arrows(arrows or {}, "arrows")
        point.quiver.check_vertices(framings or {}, "framings")
        arrows, framings = _changes(arrows, point.arrows, "arrows"), _changes(framings, point.framings, "framings")
        adjoints = {
            vertex: (adjoint(framings[vertex]) - self._adjoints[vertex] @ change) @ metrics[vertex]
            for vertex, change in self._bundles.derivative(arrows, framings).items()
        }
        return _Matrices(point.quiver, arrows, framings, adjoints)


@dataclass
class _Affine:
    """`x ↦ slope x + offset`, entry by entry, and its derivatives."""

    slope: Array
    offset: Array

    def __call__(self, point: Array, *directions: Array) -> Array:
        if not directions:
            return point * self.slope + self.offset
        return directions[0] * (self.slope & (len(directions) == 1))


def _changes(given: Mapping[Any, Any] | None, matrices: Mapping[Hashable, Array], name: str) -> dict[Hashable, Array]:
    changes = {key: np.zeros_like(matrix) for key, matrix in matrices.items()} | as_matrices(given or {}, name)
    for key, change in changes.items():
        check_shape(change.shape, matrices[key].shape, f"{name}[{key!r}]")
    return changes
