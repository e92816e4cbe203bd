"""The probabilistic projection `σ^F`: sampled, and as an exact distribution."""

from collections import defaultdict
from dataclasses import dataclass

import numpy as np

from quiverflow.checks import Array
from quiverflow.nearring import Module
from quiverflow.nearring.evaluation import dimension, letter_matrix
from quiverflow.nearring.nodes import Node, postorder

# Amplitudes that should cancel leave rounding noise, which must not be normalised into an outcome.
_ZERO = 1e-12
_MAX_ENTRIES = 1 << 24


@dataclass(frozen=True, eq=False)
class Distribution:
    """The results of an algorithm that can occur.

    Attributes:
        values: A row for each distinct result.
        probabilities: The probability of each.
    """

    values: Array
    probabilities: Array

    @property
    def mean(self) -> Array:
        """The expected result. If the algorithm ends with a measurement, the probability of each outcome."""
        return self.probabilities @ self.values


def chances(vectors: Array) -> Array:
    """The probability of each outcome, and last of none."""
    sizes = abs(vectors).astype(float)
    largest = sizes.max(-1, keepdims=True)
    weights = np.where(sizes > _ZERO * np.maximum(largest, 1), sizes / np.maximum(largest, _ZERO), 0) ** 2
    weights = np.concatenate([weights, largest <= _ZERO], axis=-1)
    return weights / weights.sum(-1, keepdims=True)


def draw(vectors: Array, rng: np.random.Generator) -> Array:
    """Measure each vector."""
    bounds = chances(vectors).cumsum(-1)
    outcomes = (rng.random((*bounds.shape[:-1], 1)) * bounds[..., -1:] >= bounds).sum(-1, keepdims=True)
    return (outcomes == np.arange(vectors.shape[-1])).astype(float)


def distribution(root: Node, module: Module, vector: Array) -> Distribution:
    """Evaluate a tree on all branches at once, keeping only the values that later nodes still need."""
    order = postorder([root])
    sums: dict[Node, list[tuple[Node, complex]]] = defaultdict(list)
    last_use: dict[Node, Node] = {root: Node("input", root.target, "the result")}
    for node in order:
        for scale, child in node.terms if node.kind == "sum" else ():
            sums[child].append((node, scale))
        if node.kind != "sum":
            last_use |= dict.fromkeys(node.children, node)
    branches = _Branches()
    for node in order:
        value = branches.evaluate(node, module, vector)
        for child in node.children:
            if last_use.get(child) is node:
                branches.values.pop(child, None)
        if node in last_use:
            branches.values[node] = value
        # A term goes into its sums at once, so that branches with equal running totals can merge.
        for total, scale in sums[node]:
            branches.values[total] = branches.values.get(total, 0) + scale * value
    branches.merge()
    return Distribution(branches.values[root][::-1].copy(), branches.probabilities[::-1] / branches.probabilities.sum())


class _Branches:
    """Histories of outcomes: a probability for each, and a row in every value."""

    def __init__(self) -> None:
        self.probabilities = np.ones(1)
        self.values: dict[Node, Array] = {}

    def evaluate(self, node: Node, module: Module, vector: Array) -> Array:
        if node.kind == "input" or node.is_zero:
            constant = np.zeros(dimension(module, node.target)) if node.is_zero else vector
            return np.tile(constant, (len(self.probabilities), 1))
        if node.kind == "sum":
            return self.values.pop(node)
        if node.kind == "letter":
            return self.values[node.children[0]] @ letter_matrix(module, node.label).T
        if len(node.children) > 1:
            raise TypeError("A measurement has no derivative. Run this element on an activation module.")
        self.merge()
        argument = self.values[node.children[0]]
        table = chances(argument)
        rows, outcomes = np.nonzero(table)
        if len(rows) * sum(value.shape[1] for value in self.values.values()) > _MAX_ENTRIES:
            raise ValueError(
                f"This algorithm has {len(rows):,} distinct branches at once, too many to follow exactly. Use sample."
            )
        self._select(rows, self.probabilities[rows] * table[rows, outcomes])
        return (outcomes[:, None] == np.arange(argument.shape[1])).astype(float)

    def merge(self) -> None:
        scaled = [value / np.maximum(abs(value).max(), 1) for value in self.values.values()]
        keys = np.concatenate([part for value in scaled for part in (value.real, value.imag)], axis=1)
        _, rows, groups = np.unique(keys.round(12), axis=0, return_index=True, return_inverse=True)
        self._select(rows, np.bincount(groups.ravel(), self.probabilities))

    def _select(self, rows: Array, probabilities: Array) -> None:
        self.values = {node: value[rows] for node, value in self.values.items()}
        self.probabilities = probabilities
