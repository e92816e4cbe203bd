"""What a flow returns."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property, wraps
from typing import NamedTuple

import numpy as np

from quiverflow.checks import Array, to_host
from quiverflow.flows import driver
from quiverflow.flows.eigenvectors import top_eigenvectors
from quiverflow.flows.spaces import Ball, Matrices, Simplex, Space
from quiverflow.graphs import Graph
from quiverflow.linalg import normalize
from quiverflow.native.devices import Device, beside, export, using
from quiverflow.native.layout import Layout

SHARES = {"most": 0.99, "paper": 1.0}
"""The share of vertices that each stopping rule wants pure."""


class Options(NamedTuple):
    """The choices of a run that a later one takes over when it resumes."""

    method: str
    step: float | None
    trace: float
    variable: str
    stop: str
    tolerance: float

    def satisfied_by(self, purity: Array, mask: Array | None) -> bool:
        """Whether the stopping rule holds."""
        pure = purity >= 1 - self.tolerance
        pure = pure if mask is None else pure[beside(pure, mask)]
        return int(pure.sum()) >= SHARES[self.stop] * pure.size


def _result_array(compute: Callable[["FlowResult"], Array]) -> "cached_property[Array]":
    """A property that is computed once, where the flow ran, and comes as the kind of array that the flow was given."""

    @wraps(compute)
    def on_device(result: "FlowResult") -> Array:
        with using(result._device):
            return export(compute(result))

    return cached_property(on_device)


@dataclass(frozen=True, eq=False, repr=False)
class FlowResult:
    """The end of a flow. Its arrays are computed when first read, and have the graph's shape on their leading axes.

    Attributes:
        time: The time reached, counted from the start of the first run if this one resumed it.
        reason: Why it stopped: "time", "pure", or "cap" if it reached `max_time` first.
        evaluations: How often this run evaluated `Ω Γ(A)`.
        states: The states at `times`, along a new first axis, or None without `save_at`.
        times: The times in `save_at` that the run reached.
        graph: The graph that it ran on.
    """

    time: float
    reason: str
    evaluations: int
    states: Array | None
    times: Array | None
    graph: Graph
    _space: Space
    _layout: Layout
    _options: Options
    _device: Device
    _points: tuple[Array, ...]  # The logarithm of μ, and then that of ρ if it is the variable.

    @_result_array
    def state(self) -> Array:
        """The probabilities, density matrices or Bloch vectors. Outside a mask they are the barycentre."""
        return driver.states(self._space, self._layout, self._points[-1], self._options.trace)[0]

    @_result_array
    def log_state(self) -> Array:
        """The logarithm of `state`, exact where that has rounded to zero. In the ball, `artanh|d| d/|d|`."""
        point = self._point()
        if isinstance(self._space, Ball):
            return point
        is_matrix = isinstance(self._space, Matrices)
        values = np.linalg.eigvalsh(point) if is_matrix else point
        top = values.max(-1, keepdims=True)
        rest = np.log(np.exp(values - top).sum(-1, keepdims=True)) - math.log(self._options.trace)
        diagonal = point.reshape(*values.shape[:-1], -1)[..., :: self._space.size + 1] if is_matrix else point
        diagonal -= top
        diagonal -= rest
        return point

    @_result_array
    def labels(self) -> Array:
        """The most probable class at each vertex, or -1 outside a mask."""
        if not isinstance(self._space, Simplex):
            raise AttributeError("Only a flow on probabilities has labels. Read .vectors or .state.")
        labels = self._point().argmax(-1)
        return labels if self.graph.mask is None else np.where(beside(labels, self.graph.mask), labels, -1)

    @_result_array
    def vectors(self) -> Array:
        """The nearest pure state at each vertex, as a unit vector, or zero outside a mask.

        That is a matrix's top eigenvector, with its largest entry positive, or the direction of a Bloch vector.
        """
        if isinstance(self._space, Simplex):
            raise AttributeError("A flow on probabilities has no vectors. Read .labels or .state.")
        point = self._point()
        if isinstance(self._space, Ball):
            return normalize(point)
        vectors = top_eigenvectors(point)
        return vectors if self.graph.mask is None else vectors * beside(vectors, self.graph.mask)[..., None]

    @_result_array
    def purity(self) -> Array:
        """`tr μ² / trace²` at each vertex, which is 1 for a pure state."""
        return driver.purities(self._space, self._layout, self._points[-1])[0]

    @property
    def converged(self) -> bool:
        """Whether the states are pure by the stopping rule, whatever ended the run."""
        return self.reason == "pure" or self._options.satisfied_by(np.asarray(to_host(self.purity)), self.graph.mask)

    def _point(self) -> Array:
        return self._space.from_entries(self._layout.unpack(self._points[-1], self._space.log_decoding))[0]

    def __repr__(self) -> str:
        why = {"time": "as asked", "pure": "when pure", "cap": "at the cap, before it was pure"}[self.reason]
        return (
            f"<FlowResult: states of shape {self._space.shape} on {self.graph.shape}, stopped at time {self.time:.4g} "
            f"{why}, after {self.evaluations} evaluations>"
        )
