"""Framed representations of a quiver, in NumPy, real or complex."""

from collections.abc import Hashable, Mapping
from functools import cached_property
from typing import Any, Self

import numpy as np

from quiverflow.checks import Array, as_floats, as_number, check_finite, check_shape
from quiverflow.nearring import Activation, as_activation
from quiverflow.quivers import chart
from quiverflow.quivers.alpha import read_alpha, read_path
from quiverflow.quivers.arguments import as_invertible, as_matrices
from quiverflow.quivers.bundles import Bundles
from quiverflow.quivers.gram import NotSpaceLikeError
from quiverflow.quivers.module import QuiverModule
from quiverflow.quivers.operators import KahlerForm, KahlerMetric
from quiverflow.quivers.paths import PathCombination
from quiverflow.quivers.quiver import Quiver
from quiverflow.quivers.stability import balance, direct_sum, generated_dimensions

_PATH_ADVICE = "Make a path with quiver.path(*arrows)."


class Representation:
    """A matrix for each arrow of a quiver and a framing `e = (ε b)` at each vertex. It never changes.

    Methods take `alpha`, the weights of section 4, in two forms. One number is the weight of every path: 1 is the
    compact geometry, 0 the Euclidean and -1 the hyperbolic. In a mapping, a path's weight is the entry for the vertex
    where it ends times the entries for its arrows, and what is left out is 1. A `Path`, or a tuple of arrows, as a key
    sets that path's weight outright. The weight of a trivial path is that of the biases `b`.

    Args:
        quiver: The quiver.
        arrows: For each arrow, a matrix of shape `(d at the head, d at the tail)`.
        framings: For each vertex, a matrix of shape `(d, n)`. Its first `d` columns are `ε`. By default the identity.

    Attributes:
        dimensions: `d` at each vertex.
        framing_dimensions: `n` at each vertex.
    """

    def __init__(self, quiver: Quiver, arrows: Mapping[Any, Any], framings: Mapping[Any, Any] | None = None) -> None:
        _check_type(quiver, Quiver, "quiver", "Pass Quiver({name: (tail, head)}).")
        arrows, given = as_matrices(arrows, "arrows"), as_matrices({} if framings is None else framings, "framings")
        quiver.check_arrows(arrows, "arrows", complete=True)
        if framings is None:
            for name, (tail, head) in quiver.arrows.items():
                for vertex, size in zip((head, tail), arrows[name].shape, strict=True):
                    given.setdefault(vertex, np.eye(size, dtype=np.float32))
        quiver.check_vertices(given, "framings", complete=True)
        self.quiver, self.dtype = quiver, np.result_type(*{m.dtype for m in [*arrows.values(), *given.values()]})
        self.arrows: Mapping[Hashable, Array] = {name: self._frozen(arrows[name]) for name in quiver.arrows}
        self.framings: Mapping[Hashable, Array] = {vertex: self._frozen(given[vertex]) for vertex in quiver.vertices}
        self.dimensions = {vertex: framing.shape[0] for vertex, framing in self.framings.items()}
        self.framing_dimensions = {vertex: framing.shape[1] for vertex, framing in self.framings.items()}
        for name, (tail, head) in quiver.arrows.items():
            if (found := arrows[name].shape) != (shape := (self.dimensions[head], self.dimensions[tail])):
                raise ValueError(
                    f"arrows[{name!r}] has shape {found}, not {shape}. It needs a row for each dimension of its head "
                    f"{head!r}, and a column for each dimension of its tail {tail!r}."
                )

    @classmethod
    def random(
        cls,
        quiver: Quiver,
        dimensions: Any,
        framings: Any = None,
        *,
        scale: float = 1,
        dtype: Any = float,
        rng: Any = None,
    ) -> Self:
        """A point with `ε = I`, and normal arrows and biases whose blocks have a norm of about `scale`.

        Args:
            quiver: The quiver.
            dimensions: `d`: one number, a mapping, or a sequence in the order of the vertices.
            framings: `n`, likewise. By default `d + 1`, which gives each vertex one bias.
            scale: About the largest singular value of all that enters a vertex.
            dtype: A real or complex floating type.
            rng: A seed or a NumPy generator.
        """
        sizes, rng, scale = quiver.dimension_vector(dimensions), np.random.default_rng(rng), as_number(scale, "scale")
        widths = quiver.dimension_vector([d + 1 for d in sizes.values()] if framings is None else framings, "framings")
        arrows: dict[Hashable, Array] = {}
        frames, parts = {}, [1, 1j] if np.dtype(dtype).kind == "c" else [1]
        for vertex, size in sizes.items():
            columns = [sizes[quiver.arrows[name].tail] for name in quiver.incoming[vertex]]
            width = sum(columns) + max(widths[vertex] - size, 0)
            spread = scale / max(np.sqrt(size) + np.sqrt(width), 1) / np.sqrt(len(parts))
            block = (spread * rng.standard_normal((size, width, len(parts))) @ parts).astype(np.result_type(dtype, "f"))
            *matrices, bias = np.split(block, np.cumsum(columns, dtype=int), axis=1)
            arrows |= dict(zip(quiver.incoming[vertex], matrices, strict=True))
            frames[vertex] = np.concat([np.eye(size, min(size, widths[vertex]), dtype=block.dtype), bias], axis=1)
        return cls(quiver, arrows, frames)

    def matrix(self, element: PathCombination) -> Array:
        """The matrix of a path, or of a combination of paths that all have the same tail and head."""
        _check_type(element, PathCombination, "element", _PATH_ADVICE)
        if len({(path.tail, path.head) for path in element.terms}) != 1:
            raise ValueError(f"The paths of {element} do not share one tail and head. Use operator(element).")
        terms = []
        for path, coefficient in element.terms.items():
            product = coefficient * np.eye(self.dimensions[read_path(self.quiver, path).tail], dtype=self.dtype)
            for name in path.arrows:
                product = self.arrows[name] @ product
            terms.append(product)
        return np.sum(terms, axis=0)

    def operator(self, element: PathCombination) -> Array:
        """Any element of the path algebra, as a matrix on `V = ⊕ V_i` in the order of the vertices."""
        _check_type(element, PathCombination, "element", _PATH_ADVICE)
        sizes = self.dimensions
        blocks = {head: {tail: np.zeros((sizes[head], sizes[tail]), self.dtype) for tail in sizes} for head in sizes}
        for path, coefficient in element.terms.items():
            term = self.matrix(coefficient * path)
            blocks[path.head][path.tail] = blocks[path.head][path.tail] + term
        return np.block([list(row.values()) for row in blocks.values()])

    def change_basis(self, changes: Mapping[Any, Any]) -> Self:
        """The action of `g` in `∏ GL(V_i)`: `w ↦ g_h w g_t⁻¹` and `e ↦ g e`. A vertex left out keeps its basis."""
        changes = as_matrices(changes, "changes")
        self.quiver.check_vertices(changes, "changes")
        arrows, framings = dict(self.arrows), dict(self.framings)
        for vertex, change in changes.items():
            check_shape(change.shape, (self.dimensions[vertex],) * 2, name := f"changes[{vertex!r}]")
            inverse = np.linalg.inv(as_invertible(change, name, "Pass an invertible matrix."))
            framings[vertex] = change @ framings[vertex]
            arrows |= {arrow: change @ arrows[arrow] for arrow in self.quiver.incoming[vertex]}
            arrows |= {arrow: arrows[arrow] @ inverse for arrow in self.quiver.outgoing[vertex]}
        return type(self)(self.quiver, arrows, framings)

    def is_stable(self) -> bool:
        """Whether the framings generate the representation, which makes it a point of the moduli space."""
        return self._stable

    def is_same_point(self, other: "Representation", *, tolerance: float | None = None) -> bool:
        """Whether a change of basis turns this stable representation into `other`.

        Args:
            other: Another representation.
            tolerance: The relative difference that still counts as none. By default the root of the precision.
        """
        _check_type(other, Representation, "other", "Pass a Representation.")
        shape = self.quiver, self.dimensions, self.framing_dimensions
        if shape != (other.quiver, other.dimensions, other.framing_dimensions) or self._stable != other._stable:
            return False
        if not self._stable:
            raise ValueError("Both representations are unstable, so neither is a point of the moduli space.")
        precision = max(float(np.finfo(point.dtype).eps) for point in (self, other))
        tolerance = precision**0.5 if tolerance is None else as_number(tolerance, "tolerance", positive=True)
        both = direct_sum(*(balance(self.quiver, point.arrows, point.framings) for point in (self, other)))
        ranks = generated_dimensions(self.quiver, both, tolerance)
        return all(ranks[vertex] <= size for vertex, size in self.dimensions.items())

    @property
    def moduli_dimension(self) -> int:
        """The dimension of the moduli space for these `d` and `n`."""
        return self.quiver.moduli_dimension(self.dimensions, self.framing_dimensions)

    def in_chart(self) -> Self:
        """The same point in the basis where every `ε` is the identity."""
        return type(self)(self.quiver, *chart.normal_form(self))

    @cached_property
    def coordinates(self) -> Array:
        """The point in the chart `ε = I`, as a vector: each arrow and then each vertex's biases, row by row."""
        point = self.in_chart()
        biases = [framing[:, len(framing) :] for framing in point.framings.values()]
        return self._frozen(np.concat([matrix.ravel() for matrix in [*point.arrows.values(), *biases]]))

    def with_coordinates(self, coordinates: Any) -> Self:
        """The point of the same moduli space that has these `coordinates`."""
        return type(self)(self.quiver, *chart.from_coordinates(self, coordinates))

    def gram(self, alpha: Any = 1) -> dict[Hashable, Array]:
        """The Gram matrix `G = εε† + Σ α_γ (w_γ e)(w_γ e)†` at each vertex (eq. 3.1 and section 4)."""
        return Bundles(self, read_alpha(self.quiver, alpha)).grams

    def bundle_metric(self, alpha: Any = 1) -> dict[Hashable, Array]:
        """The metric `H = G⁻¹` on each `V_i` (Theorem 3.3). Raises `NotSpaceLikeError` where there is none."""
        return Bundles(self, read_alpha(self.quiver, alpha)).metrics

    def adjoint(self, alpha: Any = 1) -> dict[Hashable, Array]:
        """The adjoint `e* = e†H` of each framing."""
        module = self.module(alpha=alpha)
        return {vertex: module.adjoint_matrix(vertex) for vertex in self.quiver.vertices}

    def is_space_like(self, alpha: Any = 1) -> bool:
        """Whether every Gram matrix is positive definite."""
        try:
            self.bundle_metric(alpha)
        except NotSpaceLikeError:
            return False
        return True

    def kahler_potential(self, alpha: Any = 1) -> float:
        """`Σ (1/α_i) log det G_i` in the chart `ε = I`, or its limit where `α_i` is 0."""
        return chart.potential(self, alpha)

    def kahler_metric(self, alpha: Any = 1) -> KahlerMetric:
        """`∂∂̄` of the potential (eq. 3.2): a positive definite SciPy operator on `coordinates`, with an `.inverse`.

        `alpha` may differ by vertex, and by arrow if those weights are positive, but not by path.
        """
        return chart.metric(self, alpha)

    def kahler_form(self) -> KahlerForm:
        """The metric for α = 1 with no chart, for any `d` and `n` (Theorem 3.5).

        It acts on every entry: each arrow and then each whole framing, row by row. Its kernel is the changes of basis.
        """
        return chart.form(self)

    def forward(self, inputs: Any, activation: Any = "relu", *, alpha: Any = 1, gain: float = 1) -> Any:
        """Run the network `y_i = σ(gain ε_i† H_i (Σ w ε_t y_t + b_i))`, from the sources to the sinks, which skip `σ`.

        Args:
            inputs: A mapping from each source to vectors on the last axis, or one array with them side by side.
            activation: A function, or one of "identity", "relu", "sigmoid" and "tanh".
            alpha: The weights of the paths.
            gain: A factor at every vertex.

        Returns:
            The values at the sinks: by vertex for a mapping of inputs, and otherwise side by side.
        """
        self.quiver.check_acyclic("A forward pass")
        inputs = {k: _as_input(x) for k, x in inputs.items()} if isinstance(inputs, Mapping) else _as_input(inputs)
        point, gain = self.in_chart(), as_number(gain, "gain", positive=True)
        (layout, blocks), metrics = chart.blocks(point), point.bundle_metric(alpha)
        layers = {vertex: layout.layer(vertex, gain * metrics[vertex] @ block) for vertex, block in blocks.items()}
        return layout.forward(inputs, lambda v, x: x @ layers[v][0].T + layers[v][1], as_activation(activation))

    def module(self, activations: Any = "relu", *, alpha: Any = 1) -> QuiverModule:
        """The activation module with other activations or weights than the defaults that the point itself uses.

        Args:
            activations: The function `σ`, as for `forward`, or a mapping from names to such functions.
            alpha: The weights of the paths, which decide `e*`.
        """
        return QuiverModule(self, activations, alpha)

    def generator_matrix(self, name: Hashable) -> Array:
        """The matrix of an arrow, for the near-ring."""
        return self._module.generator_matrix(name)

    def framing_matrix(self, vertex: Hashable) -> Array:
        """The framing at a vertex, for the near-ring."""
        return self._module.framing_matrix(vertex)

    def adjoint_matrix(self, vertex: Hashable) -> Array:
        """The adjoint at a vertex for α = 1, for the near-ring."""
        return self._module.adjoint_matrix(vertex)

    def activation(self, name: Hashable, vertex: Hashable) -> Activation:
        """The activation of this name, for the near-ring. `σ` is ReLU."""
        return self._module.activation(name, vertex)

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (self.quiver, self.arrows, self.framings)

    def __repr__(self) -> str:
        return f"<Representation with d = {self.dimensions} and n = {self.framing_dimensions}, in {self.dtype}>"

    @cached_property
    def _module(self) -> QuiverModule:
        return self.module()

    @cached_property
    def _stable(self) -> bool:
        tolerance = 10 * (1 + max(self.dimensions.values())) * float(np.finfo(self.dtype).eps)
        balanced = balance(self.quiver, self.arrows, self.framings)
        return generated_dimensions(self.quiver, balanced, tolerance) == self.dimensions

    def _frozen(self, matrix: Array) -> Array:
        copy = matrix.astype(self.dtype)
        copy.flags.writeable = False
        return copy


def _check_type(value: Any, kind: type, name: str, advice: str) -> None:
    if not isinstance(value, kind):
        raise TypeError(f"{name} is a {type(value).__name__}. {advice}")


def _as_input(values: Any) -> Array:
    array = as_floats(values, "The input", allow_complex=True)
    check_finite(array, "The input")
    return array
