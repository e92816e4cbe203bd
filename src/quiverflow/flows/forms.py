"""The paper's other forms of the flow, and its potential. Every flow here runs on the one driver."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from quiverflow.checks import Array, as_floats, check_choice, check_finite
from quiverflow.encodings import Projectors
from quiverflow.flows.result import FlowResult
from quiverflow.flows.run import as_states, flow
from quiverflow.geometry import StateSpace, density, simplex
from quiverflow.graphs import Graph
from quiverflow.graphs.base import check_visible

_SPACES = {"simplex": simplex, "matrices": density}


def single_vertex_flow(costs: ArrayLike, *, space: str | None = None, **options: Any) -> FlowResult:
    """Flow from the barycentre to the lowest cost or eigenvalue, without neighbours (eq. 45, 90).

    Args:
        costs: A vector or a Hermitian matrix. Leading axes hold independent flows.
        space: "simplex" or "matrices". It is needed if the last two axes are equally long, and so could be either.
        **options: As for `flow`. With `variable="mu"` the states are the likelihoods, q in eq. 49.
    """
    costs = as_floats(costs, "costs", allow_complex=True)
    if space is None and costs.ndim > 1 and costs.shape[-1] == costs.shape[-2]:
        raise ValueError(
            f'costs has shape {costs.shape}. Pass space="matrices" if it holds matrices, or "simplex" if vectors.'
        )
    space = "simplex" if space is None else space
    check_choice(space, _SPACES, "space")
    shape = costs.shape[: -_SPACES[space].ndim]
    from scipy.sparse import eye_array

    return flow(costs, Graph.from_scipy(eye_array(math.prod(shape)), shape=shape), **{"variable": "rho", **options})


@dataclass(frozen=True, eq=False)
class CommutingResult:
    """The end of a flow among matrices that commute.

    Attributes:
        spectrum: The flow on the simplex of the c eigenvalues, with its time and the reason why it stopped.
        projectors: The eigenspaces.
    """

    spectrum: FlowResult
    projectors: Projectors

    @property
    def probabilities(self) -> Array:
        """The share of each subspace, `(*graph.shape, l)`."""
        return np.add.reduceat(self.spectrum.state, self._starts, axis=-1)

    @property
    def state(self) -> Array:
        """The density matrices, `(*graph.shape, c, c)`."""
        return self.projectors.costs(self.spectrum.state[..., self._starts])

    @property
    def states(self) -> Array | None:
        """The density matrices at the times in `save_at`, along a new first axis, or None without it."""
        saved = self.spectrum.states
        return None if saved is None else self.projectors.costs(saved[..., self._starts])

    @property
    def _starts(self) -> Array:
        return self.projectors.ranks.cumsum() - self.projectors.ranks


def commuting_flow(costs: ArrayLike, graph: Graph, projectors: Projectors, **options: Any) -> CommutingResult:
    """The flow of matrices, restricted to those that `projectors` diagonalise (section 4.5). It runs on the simplex.

    Each subspace enters once for each of its dimensions (Lemma 9c). That is exact for any ranks, whereas the flow of
    the l probabilities (eq. 128) needs rank 1.

    Args:
        costs: One eigenvalue for each projector, `(*graph.shape, l)`, or matrices, `(*graph.shape, c, c)`, which
            `projectors.restrict` reduces to those.
        graph: The weights Ω.
        projectors: The eigenspaces.
        **options: As for `flow`. `time` is needed if a rank is above 1, since such a state never becomes pure.
    """
    values, space = as_states(costs, "costs", graph.shape, None)
    check_visible(costs, "costs", graph.mask)
    if len(space.shape) == 2:
        check_finite(values, "costs", graph.mask)
        values = projectors.restrict(values if graph.mask is None else np.where(graph.mask[..., None, None], values, 0))
    if values.shape[-1] != len(projectors.ranks):
        raise ValueError(f"costs has {values.shape[-1]} values at a vertex. Pass one for each of the projectors.")
    if options.get("time") is None and projectors.ranks.max() > 1:
        raise ValueError(f"A projector has rank {projectors.ranks.max()}, so its state is never pure. Pass time=.")
    return CommutingResult(flow(values.repeat(projectors.ranks, axis=-1), graph, **options), projectors)


def velocity(states: ArrayLike, graph: Graph) -> Array:
    """The flow's vector field ℜ[Ω μ] (eq. 62, 109). For symmetric weights it is -grad `potential` (eq. 114)."""
    states, space = _on_graph(states, graph)
    return space.replicator(states, graph.average(states))


def potential(states: ArrayLike, graph: Graph) -> float:
    """J = -⟨μ, Ω μ⟩ / 2 (eq. 115), for probabilities or density matrices.

    It never rises along a flow whose weights are symmetric, as those of `graph.metropolis()` are.
    """
    states, space = _on_graph(states, graph)
    return -float(space.inner(states, graph.average(states)).sum(dtype=float)) / 2


def laplacian(states: ArrayLike, graph: Graph) -> Array:
    """μ - Ω μ (eq. 116)."""
    states, _ = _on_graph(states, graph)
    return states - graph.average(states)


def disagreement(states: ArrayLike, graph: Graph) -> float:
    """Σ ω ‖μᵢ - μₖ‖² / 4 over all edges, the smoothing term of eq. 118.

    If the rows and the columns of the weights sum to 1, then `potential` is this minus half the sum of the purities.
    """
    states, space = _on_graph(states, graph)
    squares = space.inner(states, states).astype(float)
    terms = squares * graph.average(np.ones(graph.shape)) + graph.average(squares)
    return float(terms.sum()) / 4 + potential(states, graph)


def _on_graph(states: ArrayLike, graph: Graph) -> tuple[Array, StateSpace]:
    array, space = as_states(states, "states", graph.shape, None)
    return array, simplex if len(space.shape) == 1 else density
