"""The protocol of modules, and the map (2.1) that runs a tree on one."""

from collections.abc import Hashable, Iterator, Mapping, Sequence
from functools import cache
from itertools import combinations
from operator import getitem
from typing import Any, Protocol

import numpy as np

from quiverflow.checks import Array, as_floats, check_finite
from quiverflow.nearring.activations import Activation
from quiverflow.nearring.nodes import Letter, Node, Space, fold

# A form of degree k has one value for each choice of k tangents, keyed by their places in increasing order.
Form = dict[tuple[int, ...], Array]


class Matrices(Protocol):
    """A matrix for each linear symbol. A tangent to the space of modules is this too: the derivative of each."""

    def generator_matrix(self, name: Hashable) -> Array:
        """The matrix of a generator, from `V` at its tail to `V` at its head."""

    def framing_matrix(self, vertex: Hashable) -> Array:
        """The framing `e` at a vertex, of shape `(dim V, dim F)`."""

    def adjoint_matrix(self, vertex: Hashable) -> Array:
        """The adjoint `e* = e†H` at a vertex, of shape `(dim F, dim V)`."""


class Module(Matrices, Protocol):
    """What an element runs on: matrices, and functions on the framing spaces (Definition 2.1)."""

    def activation(self, name: Hashable, vertex: Hashable) -> Activation:
        """The function on `F` at a vertex."""


def letter_matrix(matrices: Matrices, letter: Letter) -> Array:
    return getattr(matrices, f"{letter.kind}_matrix")(letter.name)


def dimension(module: Module, space: Space) -> int:
    return module.framing_matrix(space.vertex).shape[space.kind == "F"]


def read_inputs(module: Module, roots: Sequence[Node], inputs: Any) -> dict[Space, Array]:
    """One checked array for each space that is read, from an array or from a mapping by space or by vertex."""
    sources = frozenset().union(*(root.sources for root in roots))
    if not isinstance(inputs, Mapping):
        if len(sources) > 1:
            names = ", ".join(sorted(map(str, sources)))
            raise ValueError(f"This element reads {names}. Pass a mapping from each vertex, or Space, to its input.")
        inputs = dict.fromkeys(sources, inputs)
    arrays = {}
    for space in sources:
        name = f"The input in {space}"
        if (given := inputs.get(space, inputs.get(space.vertex))) is None:
            raise ValueError(f"{name} is missing. Pass a vector, or a batch of them.")
        array = arrays[space] = as_floats(given, name, allow_complex=True)
        if array.shape[-1:] != (size := dimension(module, space),):
            raise ValueError(f"{name} has shape {array.shape}. Its last axis must have the space's {size} entries.")
        check_finite(array, name)
    return arrays


def evaluate(roots: Sequence[Node], module: Module, given: Any, tangents: Sequence[Matrices]) -> list[Array]:
    """The value of each root on all the tangents. Vectors lie along the last axis."""
    inputs = read_inputs(module, roots, given)
    # Inputs that nothing reads still count here, so that a constant has a value for each vector passed in.
    batch = np.broadcast_shapes(
        *(np.shape(x)[:-1] for x in (given.values() if isinstance(given, Mapping) else [given]))
    )
    dtype = np.result_type(np.float32, *inputs.values())
    places = tuple(range(len(tangents)))

    @cache
    def transposed(letter: Letter, place: int | None = None) -> Array:
        return letter_matrix(module if place is None else tangents[place], letter).T

    def value(node: Node, forms: list[Form], chosen: tuple[int, ...]) -> Array:
        if node.kind == "input":
            return np.broadcast_to(inputs[node.target], (*batch, inputs[node.target].shape[-1]))
        if node.is_zero:
            return np.zeros((*batch, dimension(module, node.target)), dtype)
        if node.kind == "sum":
            scaled = zip(node.label, forms, strict=True)
            return _add([form[chosen] if scale == 1 else scale * form[chosen] for scale, form in scaled])
        if node.kind == "letter":
            if not node.label.differential:
                return forms[0][chosen] @ transposed(node.label)
            splits = _shuffles(chosen, (1, node.degree - 1))
            return _add([sign * (forms[0][rest] @ transposed(node.label, first[0])) for sign, (first, rest) in splits])
        function, point = module.activation(node.label, node.target.vertex), forms[0][()]
        if len(forms) == 1:
            return function(point)
        splits = _shuffles(chosen, tuple(child.degree for child in node.children[1:]))
        return _add([sign * function.derivative(point, *map(getitem, forms[1:], parts)) for sign, parts in splits])

    def step(node: Node, forms: list[Form]) -> Form:
        return {chosen: value(node, forms, chosen) for chosen in combinations(places, node.degree)}

    results = zip(roots, fold(roots, step), strict=True)
    return [np.array(form[() if root.is_zero else places]) for root, form in results]


def _add(arrays: list[Array]) -> Array:
    return sum(arrays[1:], arrays[0])


def _shuffles(chosen: tuple[int, ...], sizes: tuple[int, ...]) -> Iterator[tuple[int, tuple[tuple[int, ...], ...]]]:
    """Every way to deal `chosen` into increasing parts of the given sizes, with the sign of the permutation."""
    if not sizes:
        yield 1, ()
        return
    for first in combinations(chosen, sizes[0]):
        rest = tuple(place for place in chosen if place not in first)
        crossings = sum(early > late for early in first for late in rest)
        for sign, parts in _shuffles(rest, sizes[1:]):
            yield sign * (-1) ** crossings, (first, *parts)
