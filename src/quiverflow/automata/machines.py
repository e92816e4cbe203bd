"""Quantum computing machines (Definition 1.2): modules of the near-ring whose activation is a measurement."""

import copy
from collections.abc import Hashable, Mapping
from typing import Any

import numpy as np

from quiverflow.automata import measurement
from quiverflow.automata.measurement import Distribution
from quiverflow.automata.reading import ERROR_BUDGET
from quiverflow.automata.unitaries import as_unit_vectors, nearest_isometry
from quiverflow.checks import Array, as_count
from quiverflow.linalg import adjoint
from quiverflow.nearring import Activation, ActivationModule, Element, Space
from quiverflow.nearring.evaluation import dimension
from quiverflow.nearring.nodes import Node, fold


class Machine(ActivationModule):
    """A Hermitian space with an isometric framing and a representation. Every activation is a measurement.

    Measuring a vector `v` of the framing space gives the basis vector `ε_j` with probability `|v_j|² / |v|²`. A vector
    shorter than 1e-12 has no outcome, and gives zero. A measurement that occurs twice in a tree, with one name and one
    argument, is made once; to repeat it independently, give it another name.

    Args:
        generators: A matrix for each generator's name, acting on columns.
        framing: The isometric embedding `e`, of shape `(dim V, dim F)`.
        metric: The Hermitian, positive definite `H` in `h(v, w) = v†Hw`; by default the identity.
        unitary: Whether the generators must preserve the metric. False allows any algebra, as in item (4').
        seed: For the measurements that `element.evaluate(machine, ...)` makes.
    """

    def __init__(
        self, generators: Mapping[Any, Any], framing: Any, *, metric: Any = None, unitary: bool = True, seed: Any = None
    ) -> None:
        given = ActivationModule(generators, framing, metric=metric)
        metric = given.metric.astype(np.result_type(given.metric, float))
        # In the coordinates `root @ v` the metric is the standard one.
        root = adjoint(np.linalg.cholesky(metric))
        inverse = np.linalg.inv(root)
        matrices = dict(given.generators)
        self.uncertainty: dict[Hashable, float] = {}
        for name, matrix in given.generators.items() if unitary else ():
            nearest, error = nearest_isometry(root @ matrix @ inverse, f"Generator {name!r}", "unitary for the metric")
            matrices[name], self.uncertainty[name] = inverse @ nearest @ root, error
        framing = inverse @ nearest_isometry(root @ given.framing, "framing", "an isometry")[0]
        super().__init__(matrices, framing, metric=metric)
        self._rng = np.random.default_rng(seed)

    def activation(self, name: Hashable, vertex: Hashable = None) -> Activation:
        """The measurement `σ^F`, whatever the name."""
        return Activation(lambda vectors: measurement.draw(vectors, self._rng))

    def sample(self, element: Element, state: Any, shots: int = 1, *, seed: Any = None) -> Array:
        """Run an algorithm `shots` times, and return a row for each result.

        Args:
            element: An element of the near-ring that reads one space and lands in one.
            state: A unit vector in the space that it reads, or the index of a basis vector.
            shots: The number of runs.
            seed: A seed or a NumPy generator.
        """
        vector, rng = self._prepare(element, state), np.random.default_rng(seed)
        runner = copy.copy(self)
        runner._rng = rng
        return element.evaluate(runner, np.broadcast_to(vector, (as_count(shots, "shots"), len(vector))))

    def distribution(self, element: Element, state: Any) -> Distribution:
        """Every result of an algorithm, with its exact probability.

        Histories that can no longer be told apart are merged, so measurements in a row take linear time.

        Args:
            element: An element of the near-ring that reads one space and lands in one.
            state: A unit vector in the space that it reads, or the index of a basis vector.
        """
        vector = self._prepare(element, state)
        return measurement.distribution(element.roots[0], self, vector)

    def _drift(self, node: Node, below: list[tuple[float, float]]) -> tuple[float, float]:
        """The uncertainty that has added up since the last measurement, and the most that ever has."""
        since, most = (max((pair[side] for pair in below), default=0.0) for side in (0, 1))
        if node.kind == "letter" and node.label.kind == "generator":
            since += self.uncertainty.get(node.label.name, 0)
        return 0 if node.kind == "activation" else since, max(most, since)

    def _prepare(self, element: Element, state: Any) -> Array:
        if element.degree or len(element.sources) > 1 or len(element.targets) != 1:
            raise TypeError("A machine runs an element of degree 0 that reads one space and lands in one.")
        if (error := fold(element.roots, self._drift)[0][1]) > ERROR_BUDGET:
            raise ValueError(
                "This algorithm applies too many generators in a row for their precision: once rounding is corrected, "
                f"a probability could be off by {min(error, 1):.2g}. Give the matrices in double precision."
            )
        space = next(iter(element.sources), Space("F"))
        size = dimension(self, space)
        if np.ndim(state) == 0:
            if as_count(state, "state", minimum=0) >= size:
                raise ValueError(f"state is {state}, but {space} has only {size} basis vectors.")
            state = np.eye(size)[state]
        if np.shape(state) != (size,):
            raise ValueError(f"state has shape {np.shape(state)}. It must be one vector of {space}, of size {size}.")
        root = adjoint(np.linalg.cholesky(self.metric)) if space.kind == "V" else np.eye(size)
        return np.linalg.solve(root, as_unit_vectors(root @ state, "state", size))
