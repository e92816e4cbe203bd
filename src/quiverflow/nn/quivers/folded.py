"""The plain network that a quiver network folds into."""

from collections.abc import Callable, Hashable, Mapping
from copy import deepcopy
from typing import Any

import torch
from torch import nn

from quiverflow.quivers.blocks import Layout

Layers = Mapping[Hashable, tuple[torch.Tensor, torch.Tensor]]


class SplitActivation(nn.Module):
    """A real function f on complex numbers, as `f(x) + i(f(y) - f(0))`, which is how `qf.nearring` extends it."""

    def __init__(self, function: Callable[..., Any]) -> None:
        super().__init__()
        self.function = function

    def forward(self, values: torch.Tensor) -> torch.Tensor:
        """Apply the function to real and imaginary parts."""
        offset = self.function(values.real.new_zeros(()))
        return torch.complex(self.function(values.real), self.function(values.imag) - offset)


class FoldedNetwork(nn.Module):
    """A linear layer at each vertex that arrows enter, which reads the values at their tails side by side."""

    def __init__(self, layout: Layout, layers: Mapping[Hashable, nn.Linear], activation: Callable[..., Any]) -> None:
        super().__init__()
        self.layout, self.activation = layout, activation
        self.layers = nn.ModuleList(layers.values())
        self._numbers = {vertex: number for number, vertex in enumerate(layers)}

    def forward(self, inputs: Any) -> Any:
        """The same as `QuiverNetwork.forward`."""
        layers = list(self.layers)
        return self.layout.forward(inputs, lambda vertex, x: layers[self._numbers[vertex]](x), self.activation)


def plain_network(layout: Layout, layers: Layers, activation: Callable[..., Any]) -> nn.Module:
    """A `Sequential` if the quiver is a chain, and otherwise a `FoldedNetwork`."""
    quiver, activation = layout.quiver, deepcopy(activation)
    linear = {v: _linear(*layer, biased=layout.biases[v] > 0) for v, layer in layers.items() if quiver.incoming[v]}
    chain = len(quiver.sources) == len(quiver.sinks) == 1 and len(quiver.arrows) == len(linear)
    if chain and isinstance(activation, nn.Module):
        return nn.Sequential(*[module for layer in linear.values() for module in (layer, activation)][:-1])
    return FoldedNetwork(layout, linear, activation)


def _linear(weight: torch.Tensor, bias: torch.Tensor, *, biased: bool) -> nn.Linear:
    layer = nn.Linear(weight.shape[1], weight.shape[0], bias=biased, device="meta")
    layer.weight = nn.Parameter(weight.detach().clone(memory_format=torch.contiguous_format))
    if biased:
        layer.bias = nn.Parameter(bias.detach().clone())
    return layer
