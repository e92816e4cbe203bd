"""Pairs of neighbouring states as tensor products, on the line graph (Figure 5)."""

import math

import numpy as np
from numpy.typing import ArrayLike

from ..checks import Array, check_shape
from ..geometry import entropy, partial_trace, tensor_product
from ..geometry.arguments import as_hermitian
from ..graphs import Graph


def product_states(states: ArrayLike, graph: Graph) -> Array:
    """Encode states `(*graph.shape, c, c)` as ρᵢ ⊗ ρₖ for each of `graph.pairs`, the vertices of `graph.line_graph()`.

    Their negatives are the costs of Figure 5.
    """
    states = as_hermitian(states, "states")
    check_shape(states.shape[:-2], graph.shape, "states, apart from its matrices,")
    return tensor_product(*states.reshape(-1, *states.shape[-2:])[graph.pairs.T])


def reduced_states(states: ArrayLike) -> Array:
    """Decode states of pairs, `(..., c², c²)`, as the state of each end, `(..., 2, c, c)`."""
    states = as_hermitian(states, "states")
    size = math.isqrt(states.shape[-1])
    if size**2 != states.shape[-1]:
        raise ValueError(f"states has {states.shape[-1]} rows, not a square. For unequal ends, use partial_trace.")
    return np.stack([partial_trace(states, (size, size), keep=end) for end in (0, 1)], axis=-3)


def entanglement(states: ArrayLike) -> Array:
    """The entanglement of pure states of pairs, in nats: the entropy of either end, from 0 to log c.

    For a mixed state it is half the mutual information of the ends, which counts classical correlation too.
    """
    return (entropy(reduced_states(states)).sum(-1) - entropy(states)).clip(0) / 2
