"""Ways to turn data into the costs or states of a flow, each with its decoder."""

from .bloch import bloch_states, bloch_vectors
from .frames import Frame
from .patches import fit_patches, join_patches, patch_graph, split_patches, standardize_patches
from .products import entanglement, product_states, reduced_states
from .projectors import Projectors
from .rank_one import rank_one_costs, rank_one_vectors

__all__ = [
    "Frame",
    "Projectors",
    "bloch_states",
    "bloch_vectors",
    "entanglement",
    "fit_patches",
    "join_patches",
    "patch_graph",
    "product_states",
    "rank_one_costs",
    "rank_one_vectors",
    "reduced_states",
    "split_patches",
    "standardize_patches",
]
