"""A neural network whose weights are a point of a quiver's moduli space."""

import math
import os
import weakref
from collections.abc import Callable, Hashable, Mapping, Sequence
from contextlib import nullcontext
from typing import Any, Self

import numpy as np
import torch
from torch import nn

from quiverflow.checks import as_number, check_choice
from quiverflow.nn.quivers.folded import Layers, SplitActivation, plain_network
from quiverflow.nn.quivers.guard import Guard
from quiverflow.nn.quivers.point import Fold, Point, Space
from quiverflow.nn.storage import load_module, save_module
from quiverflow.quivers import Path, Quiver, Representation, chart
from quiverflow.quivers.alpha import read_alpha, read_path
from quiverflow.quivers.blocks import Layout

GEOMETRIES = {"compact": 1.0, "euclidean": 0.0, "hyperbolic": -1.0, "learned": None}
ACTIVATIONS = {
    "relu": nn.ReLU,
    "gelu": nn.GELU,
    "silu": nn.SiLU,
    "sigmoid": nn.Sigmoid,
    "tanh": nn.Tanh,
    "identity": nn.Identity,
}
DEFAULT_GAIN = 14.0

_FORMAT: dict[str, Any] = {"kind": "QuiverNetwork", "version": 1}

# Lets KahlerSGD take `model.parameters()` like any optimiser, and still find the networks that they belong to.
LIVE_NETWORKS: weakref.WeakSet["QuiverNetwork"] = weakref.WeakSet()


class QuiverNetwork(nn.Module):
    """The network `y_i = σ(gain H_i (Σ w_a y_t + b_i))` on an acyclic quiver, in the chart `ε = I`.

    Sources take the inputs, and sinks give the outputs, with no `σ`.

    Args:
        quiver: Any acyclic quiver.
        dimensions: The width of each vertex: one number, a mapping, or a sequence in the order of `quiver.vertices`.
        geometry: "compact" (α = 1), "euclidean" (α = 0, a plain network), "hyperbolic" (α = -1), or "learned": an α
            for each vertex, which starts at 0, and a positive weight λ for each arrow, which starts at 1.
        activation: "relu", "gelu", "silu", "sigmoid", "tanh", "identity", or a module or function of your own.
            In a complex network the named ones act on real and imaginary parts, as in `Representation.forward`.
        gain: The radius of curvature. A compact layer stretches no vector by more than `gain / 2`.
        bias: Whether each vertex but the sources has a bias, or the number `n - d` of biases at each vertex.
        generator: The source of the initial weights.
        device: Where the parameters live.
        dtype: Their type, real or complex.

    Attributes:
        blocks: The parameters: `gain (w_a ... b)` for each vertex that has arrows or biases, in `quiver.order`.
            With the gain included, learning rates mean what they do for a plain network.
        curvature: In the learned geometry, one more: the α of each block, and then log λ for each arrow.
    """

    def __init__(
        self,
        quiver: Quiver,
        dimensions: Any,
        *,
        geometry: str = "compact",
        activation: str | Callable[..., Any] = "relu",
        gain: float = DEFAULT_GAIN,
        bias: bool | Mapping[Any, int] = True,
        generator: torch.Generator | None = None,
        device: Any = None,
        dtype: torch.dtype | None = None,
    ) -> None:
        super().__init__()
        if not isinstance(quiver, Quiver) or not quiver.arrows:
            raise TypeError(f"quiver is {quiver!r}. Pass a Quiver with at least one arrow, such as Quiver.chain(2).")
        quiver.check_acyclic("A network")
        check_choice(geometry, GEOMETRIES, "geometry")
        if not callable(activation):
            check_choice(activation, ACTIVATIONS, "activation")
        self.quiver, self.geometry = quiver, geometry
        self.dimensions = quiver.dimension_vector(dimensions, minimum=1)
        self.activation = activation if callable(activation) else ACTIVATIONS[activation]()
        counts = (
            bias if isinstance(bias, Mapping) else [int(bool(bias and quiver.incoming[v])) for v in quiver.vertices]
        )
        layout = Layout(quiver, self.dimensions, quiver.dimension_vector(counts, "bias"))
        self._space = Space(layout, as_number(gain, "gain", positive=True), GEOMETRIES[geometry])
        self._activation_name = None if callable(activation) else activation
        self._last: Point | None = None
        self.blocks = nn.ParameterList(
            torch.empty(shape, device=device, dtype=dtype) for shape in layout.shapes.values()
        )
        if geometry == "learned":
            self.curvature = nn.Parameter(self.blocks[0].real.new_empty(len(self.blocks) + len(quiver.arrows)))
        self.reset_parameters(generator)
        LIVE_NETWORKS.add(self)

    @property
    def gain(self) -> float:
        """The factor at each vertex."""
        return self._space.gain

    @torch.no_grad()
    def reset_parameters(self, generator: torch.Generator | None = None) -> None:
        """Start each layer as √2 times a random semi-orthogonal matrix, with zero biases."""
        layout, device = self._space.layout, generator.device if generator else "cpu"
        # With a small gain, that would lie past the hyperbolic boundary, or overflow the sums of a deep network.
        size = math.sqrt(2) if self.geometry == "euclidean" else min(math.sqrt(2), self.gain / 2)
        for parameter in self.coordinates():
            parameter.zero_()
        for block, columns in zip(self.blocks, layout.bias_columns.values(), strict=True):
            weight = torch.empty(len(block), columns.start, device=device, dtype=torch.float64)
            block[:, : columns.start] = nn.init.orthogonal_(weight, size, generator)

    def forward(self, inputs: Any) -> Any:
        """Run the network.

        Args:
            inputs: A tensor with the sources' vectors side by side on its last axis, or a mapping from each source.

        Returns:
            The sinks' values: side by side for a tensor, and by vertex for a mapping.
        """
        layers = self._layers()
        activation = self._activation_for(layers)
        return self._space.layout.forward(inputs, lambda v, x: nn.functional.linear(x, *layers[v]), activation)

    def fold(self) -> nn.Module:
        """A copy in plain linear layers, with the same outputs: a `torch.nn.Sequential` if the quiver is a chain."""
        with torch.no_grad():
            layers = self._layers()
            return plain_network(self._space.layout, layers, self._activation_for(layers))

    def keep_space_like(self, optimizer: torch.optim.Optimizer) -> None:
        """Make any optimiser halve a step until it stays in the space-like region. `KahlerSGD` does so by itself."""
        guard = Guard(self)
        optimizer.register_step_pre_hook(lambda *_: guard.remember())
        optimizer.register_step_post_hook(lambda *_: guard.retreat())  # type: ignore[arg-type]

    @property
    def alpha(self) -> dict[Hashable, float] | float:
        """The weights of the paths, as `Representation` takes them: α by vertex and λ by arrow, if they are learned."""
        if self._space.alpha is not None:
            return self._space.alpha
        if shared := self.quiver.arrows.keys() & set(self.quiver.vertices):
            raise ValueError(f"{shared.pop()!r} names both a vertex and an arrow. Rename one of them.")
        values, count = self.curvature.real.tolist(), len(self.blocks)
        weights = [*values[:count], *map(math.exp, values[count:])]
        return dict(zip([*self._space.layout.shapes, *self.quiver.arrows], weights, strict=True))

    def path_weight(self, path: Path | Sequence[Hashable]) -> float:
        """The weight `α_head Π λ_a` of a path, or of a sequence of arrows in the order travelled."""
        return read_alpha(self.quiver, self.alpha).product(read_path(self.quiver, path))

    def representation(self) -> Representation:
        """The network's point of the moduli space, in NumPy. Run it with this `alpha` and `gain`."""
        layout = self._space.layout
        blocks = [block.numpy(force=True) / self.gain for block in self.blocks]
        arrows, biases = layout.unpack(dict(zip(layout.shapes, blocks, strict=True)))
        units = {vertex: np.eye(size, dtype=blocks[0].dtype) for vertex, size in self.dimensions.items()}
        return Representation(self.quiver, arrows, units | {v: np.hstack([units[v], b]) for v, b in biases.items()})

    @classmethod
    def from_representation(cls, point: Representation, *, gain: float = 1, **options: Any) -> Self:
        """The network that computes `point.forward` with this `gain`, whatever basis `point` is written in.

        Args:
            point: A representation whose every `ε` is invertible.
            gain: The factor at each vertex.
            **options: `geometry`, `activation` or `device`.
        """
        layout, blocks = chart.blocks(point.in_chart())
        options = {"dtype": getattr(torch, point.dtype.name), "generator": torch.Generator()} | options
        network = cls(point.quiver, point.dimensions, gain=gain, bias=layout.biases, **options)
        with torch.no_grad():
            for parameter, block in zip(network.blocks, blocks.values(), strict=True):
                parameter.copy_(torch.from_numpy(block * network.gain))
        return network

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the quiver, the settings and the weights to a safetensors file."""
        vertices = self.quiver.vertices
        config = {
            "vertices": [_storable(vertex) for vertex in vertices],
            "arrows": [_storable((name, *ends)) for name, ends in self.quiver.arrows.items()],
            "dimensions": [self.dimensions[vertex] for vertex in vertices],
            "biases": [self._space.layout.biases[vertex] for vertex in vertices],
            "geometry": self.geometry,
            "activation": self._activation_name,
            "gain": self.gain,
        }
        save_module(self, path, config=config, **_FORMAT)

    @classmethod
    def load(cls, path: str | os.PathLike[str], *, activation: Callable[..., Any] | None = None) -> Self:
        """Read a file that `save` wrote. Files hold no code, so pass `activation` again if it was your own."""

        def build(config: dict[str, Any]) -> Any:
            if (function := config["activation"] or activation) is None:
                raise ValueError(
                    "its activation was your own code, which is not stored. Pass it to load as activation=."
                )
            vertices = _restored(config["vertices"])
            quiver = Quiver({name: ends for name, *ends in _restored(config["arrows"])}, vertices)
            biases = dict(zip(vertices, config["biases"], strict=True))
            settings = {"geometry": config["geometry"], "gain": config["gain"], "activation": function, "bias": biases}
            return cls(quiver, config["dimensions"], **settings)

        return load_module(path, build, **_FORMAT)

    def coordinates(self) -> list[torch.Tensor]:
        """The parameters that the geometry depends on: `blocks` and, if it is learned, `curvature`."""
        # Iterating over the ParameterList itself would take a twentieth of a small network's step.
        blocks = self.blocks._parameters
        tensors: list[Any] = list(blocks.values() if len(blocks) == len(self._space.owners) else self.blocks)
        return [*tensors, self.curvature] if self._space.alpha is None else tensors

    def extra_repr(self) -> str:
        return f"dimensions={self.dimensions}, geometry={self.geometry!r}, gain={self.gain:g}"

    def __getstate__(self) -> dict[str, Any]:
        return super().__getstate__() | {"_last": None}

    def __setstate__(self, state: dict[str, Any]) -> None:
        super().__setstate__(state)
        LIVE_NETWORKS.add(self)

    def _point(self, parameters: Sequence[torch.Tensor]) -> Point:
        """The geometry here. The optimiser, the guard and the next forward pass share one computation."""
        arrays, point = self._space.arrays(parameters), self._last
        if point is None or not point.is_at(arrays):
            copies = [array.copy() if isinstance(array, np.ndarray) else array.clone() for array in arrays]
            point = vars(self)["_last"] = Point(self._space, copies)
        return point

    def _activation_for(self, layers: Layers) -> Callable[..., Any]:
        weight, _ = next(iter(layers.values()))
        return SplitActivation(self.activation) if self._activation_name and weight.is_complex() else self.activation

    def _layers(self) -> Layers:
        layout, parameters = self._space.layout, self.coordinates()
        if self.geometry == "euclidean":
            return {v: layout.layer(v, block) for v, block in zip(layout.shapes, parameters, strict=True)}
        device = parameters[0].device.type
        with torch.autocast(device, enabled=False) if torch.is_autocast_enabled(device) else nullcontext():
            if _is_traced(parameters):
                parts = Point(self._space, parameters).layers()
            else:
                parts = Fold.apply(self._point(parameters), *parameters)
        return dict(zip(layout.shapes, zip(parts[::2], parts[1::2], strict=True), strict=True))


def _is_traced(parameters: Sequence[torch.Tensor]) -> bool:
    """Whether a compiler or a `torch.func` transform is watching, and must see every operation."""
    if torch.compiler.is_compiling() or torch.jit.is_tracing() or torch._C._are_functorch_transforms_active():
        return True
    return any(type(parameter) is not nn.Parameter for parameter in parameters)


def _storable(name: Hashable) -> Any:
    if isinstance(name, tuple):
        return [_storable(part) for part in name]
    if not isinstance(name, str | int | np.integer):
        raise TypeError(
            f"Cannot save the name {name!r}. Name vertices and arrows by strings, integers or tuples of them."
        )
    return int(name) if isinstance(name, np.integer) else name


def _restored(stored: Any) -> Any:
    return tuple(map(_restored, stored)) if isinstance(stored, list) else stored
