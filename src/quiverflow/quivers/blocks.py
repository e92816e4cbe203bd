"""One matrix for each vertex, which holds all that enters it: the block `U = (w_a ... b)`.

Every recursion of this package runs on blocks, so it makes a few large products for each vertex, however many arrows
there are. The code here serves NumPy and PyTorch alike.
"""

from collections.abc import Callable, Hashable, Mapping
from itertools import accumulate
from typing import Any, NamedTuple

import numpy as np

from quiverflow.quivers.quiver import Quiver

# A NumPy array or a PyTorch tensor.
Matrix = Any
Matrices = dict[Hashable, Matrix]


class Inlet(NamedTuple):
    """An arrow into a vertex, and its columns in that vertex's block."""

    arrow: Hashable
    tail: Hashable
    columns: slice


class Layout:
    """Where each arrow and bias lies in its block. A source with no bias has no block."""

    def __init__(self, quiver: Quiver, dimensions: Mapping[Hashable, int], biases: Mapping[Hashable, int]) -> None:
        self.quiver, self.dimensions, self.biases = quiver, dimensions, biases
        self.inlets: dict[Hashable, list[Inlet]] = {}
        self.bias_columns: dict[Hashable, slice] = {}
        self.shapes: dict[Hashable, tuple[int, int]] = {}
        for vertex in quiver.order:
            if quiver.incoming[vertex] or biases[vertex]:
                inlets, width = [], 0
                for arrow in quiver.incoming[vertex]:
                    tail = quiver.arrows[arrow].tail
                    inlets.append(Inlet(arrow, tail, slice(width, width := width + dimensions[tail])))
                self.inlets[vertex] = inlets
                self.bias_columns[vertex] = slice(width, width + biases[vertex])
                self.shapes[vertex] = dimensions[vertex], width + biases[vertex]
        ends = list(accumulate((rows * columns for rows, columns in self.shapes.values()), initial=0))
        self.spans = dict(zip(self.shapes, map(slice, ends, ends[1:]), strict=False))
        self.size = ends[-1]

    def pack(self, arrows: Mapping[Hashable, Matrix], biases: Mapping[Hashable, Matrix]) -> Matrices:
        """The blocks of these arrows and biases."""
        return {
            vertex: side_by_side([*(arrows[inlet.arrow] for inlet in inlets), biases[vertex]])
            for vertex, inlets in self.inlets.items()
        }

    def unpack(self, blocks: Matrices) -> tuple[Matrices, Matrices]:
        """Views of the arrows, and of the biases of the vertices that have a block."""
        arrows = {
            inlet.arrow: block[:, inlet.columns] for vertex, block in blocks.items() for inlet in self.inlets[vertex]
        }
        return arrows, {vertex: block[:, self.bias_columns[vertex]] for vertex, block in blocks.items()}

    def join(self, blocks: Matrices) -> Matrix:
        """All blocks as one vector."""
        return side_by_side([blocks[vertex].reshape(-1) for vertex in self.shapes])

    def split(self, vector: Matrix) -> Matrices:
        """The inverse of `join`."""
        return {vertex: vector[span].reshape(self.shapes[vertex]) for vertex, span in self.spans.items()}

    def spread(self, vertex: Hashable, block: Matrix, values: Matrices, rest: Matrix) -> Matrix:
        """Multiply each arrow's columns by the value at its tail. All other columns are taken from `rest`."""
        inlets = self.inlets[vertex]
        if not any(inlet.tail in values for inlet in inlets):
            return rest
        parts = [
            block[:, columns] @ values[tail] if tail in values else rest[:, columns] for _, tail, columns in inlets
        ]
        return side_by_side([*parts, rest[:, self.bias_columns[vertex]]])

    def layer(self, vertex: Hashable, block: Matrix) -> tuple[Matrix, Matrix]:
        """A block as the weight and bias of an affine layer. Each bias column is fed the constant 1."""
        columns = self.bias_columns[vertex]
        bias = block[:, -1] if self.biases[vertex] == 1 else block[:, columns].sum(1)
        return block[:, : columns.start], bias

    def read_inputs(self, inputs: Any) -> Matrices:
        """The input of each source, from a mapping or from one array that has them side by side."""
        sizes = {source: self.dimensions[source] for source in self.quiver.sources}
        if not isinstance(inputs, Mapping):
            _check_width(inputs, sum(sizes.values()), "The input")
            if len(sizes) == 1:
                return dict.fromkeys(sizes, inputs)
            ends = accumulate(sizes.values())
            return {source: inputs[..., end - sizes[source] : end] for source, end in zip(sizes, ends, strict=True)}
        if inputs.keys() != sizes.keys():
            raise ValueError(f"The inputs are for {list(inputs)}. Pass one for each of the sources {list(sizes)}.")
        for source, size in sizes.items():
            _check_width(inputs[source], size, f"The input at {source!r}")
        return dict(inputs)

    def forward(
        self,
        inputs: Any,
        affine: Callable[[Hashable, Matrix], Matrix],
        activation: Callable[[Matrix], Matrix],
    ) -> Any:
        """The forward pass. `affine(vertex, x)` applies a vertex's layer to the values at its tails, side by side.

        Sinks have no activation. Their values come back by vertex for a mapping of inputs, and otherwise side by side.
        """
        values = self.read_inputs(inputs)
        for vertex, inlets in self.inlets.items():
            if inlets:
                value = affine(vertex, side_by_side([values[inlet.tail] for inlet in inlets]))
                values[vertex] = activation(value) if self.quiver.outgoing[vertex] else value
        outputs = {sink: values[sink] for sink in self.quiver.sinks}
        return outputs if isinstance(inputs, Mapping) else side_by_side(list(outputs.values()))


def namespace(array: Matrix) -> Any:
    """The array API of an array or a tensor. `array_namespace` would be slower, and `torch.compile` warns of it."""
    if isinstance(array, np.ndarray):
        return np
    import array_api_compat.torch

    return array_api_compat.torch


def side_by_side(arrays: list[Matrix]) -> Matrix:
    """Join arrays along their last axis. A lone array is not copied."""
    return arrays[0] if len(arrays) == 1 else namespace(arrays[0]).concat(arrays, axis=-1)


def _check_width(array: Matrix, size: int, name: str) -> None:
    if not hasattr(array, "shape"):
        raise TypeError(f"{name} is a {type(array).__name__}. Pass a tensor, or a mapping from the sources to tensors.")
    if array.shape[-1:] != (size,):
        raise ValueError(f"{name} has shape {tuple(array.shape)}. Its last axis must have {size} entries.")
