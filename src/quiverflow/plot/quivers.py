"""Quivers, with the dimensions of a representation and the path weights that a network has learned."""

from collections import Counter
from collections.abc import Hashable, Mapping
from typing import Any

import numpy as np
from matplotlib import colormaps
from matplotlib.axes import Axes

from quiverflow.plot.canvas import axes_or_new
from quiverflow.plot.diagrams import Arrow, Vertex, diagram
from quiverflow.quivers import Quiver


def quiver(thing: Any, *, ax: Axes | None = None) -> Axes:
    """Draw a quiver, from left to right if it is acyclic.

    Under each vertex stands its dimension `d`, if it has one. In a learned geometry, so does its α, which colours it
    blue below 0 and red above, and each arrow is labelled with its weight λ and drawn wider the larger that is.

    Args:
        thing: A `Quiver`, a `Representation`, a `QuiverNetwork`, or a fitted quiver estimator.
        ax: Where to draw. By default a new figure.

    Returns:
        The axis.
    """
    thing = getattr(thing, "network_", thing)
    graph = getattr(thing, "quiver", thing)
    if not isinstance(graph, Quiver):
        raise TypeError(
            f"Cannot draw a {type(thing).__name__}. Pass a Quiver, a Representation, a QuiverNetwork or a fitted "
            "quiver estimator."
        )
    dimensions, alpha = getattr(thing, "dimensions", {}), getattr(thing, "alpha", None)
    weights = alpha if isinstance(alpha, Mapping) else {}
    vertices = {v: Vertex(str(v), _color(weights[v]) if v in weights else "white") for v in graph.vertices}
    arrows = [
        Arrow(*ends, f"{name}: {weights[name]:.2g}", float(np.clip(1.5 * weights[name], 0.3, 6)))
        if weights
        else Arrow(*ends, str(name))
        for name, ends in graph.arrows.items()
    ]
    ax = axes_or_new(ax)
    positions = _columns(graph) if graph.is_acyclic else _circle(graph)
    diagram(ax, vertices, arrows, positions)
    size = float(ax.texts[-1].get_fontsize())
    for vertex, dimension in dimensions.items():
        (x, y), curvature = positions[vertex], f"\nα = {weights[vertex]:.2g}" if vertex in weights else ""
        ax.text(x, y - 0.22, f"d = {dimension}{curvature}", ha="center", va="top", fontsize=size)
        ax.update_datalim([(x, y - 0.5)])
    ax.autoscale_view()
    return ax


def _color(alpha: float) -> Any:
    return colormaps["coolwarm"](0.5 + 0.3 * np.tanh(alpha))


def _circle(graph: Quiver) -> dict[Hashable, tuple[float, float]]:
    count = len(graph.vertices)
    radius, angles = 0.65 / np.sin(np.pi / max(count, 2)), 2 * np.pi * np.arange(count) / count
    return {
        v: (-radius * np.cos(angle), radius * np.sin(angle)) for v, angle in zip(graph.vertices, angles, strict=True)
    }


def _columns(graph: Quiver) -> dict[Hashable, tuple[float, float]]:
    """Each vertex in the column of the longest path into it, with every column centred."""
    heights, placed = Counter(graph.depths.values()), Counter[int]()
    positions = {}
    for vertex, depth in graph.depths.items():
        positions[vertex] = 1.3 * depth, (heights[depth] - 1) / 2 - placed[depth]
        placed[depth] += 1
    return positions
