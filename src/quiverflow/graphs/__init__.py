"""Weighted graphs. Each is a linear operator Ω, which averages values over every vertex's neighbourhood."""

from quiverflow.graphs.base import Graph
from quiverflow.graphs.cascade import Cascade
from quiverflow.graphs.grids import grid_graph
from quiverflow.graphs.points import knn_graph
from quiverflow.graphs.stencil import Stencil

__all__ = ["Cascade", "Graph", "Stencil", "grid_graph", "knn_graph"]
