"""Directed graphs with labels, parallel arrows and loops."""

from collections import Counter, defaultdict
from collections.abc import Hashable, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
from matplotlib.axes import Axes
from matplotlib.patches import Circle, FancyArrowPatch
from matplotlib.path import Path

from quiverflow.plot.canvas import plain

_RADIUS = 0.17


class Vertex(NamedTuple):
    label: str
    color: Any = "white"
    double: bool = False


class Arrow(NamedTuple):
    """An arrow between two vertices or, if `entering`, from outside to `head`."""

    tail: Hashable
    head: Hashable
    label: str = ""
    width: float = 1.0
    color: Any = "black"
    entering: bool = False


def diagram(
    ax: Axes,
    nodes: Mapping[Any, Vertex],
    arrows: Sequence[Arrow],
    positions: Mapping[Any, tuple[float, float]] | None = None,
) -> None:
    """Draw vertices, on a circle unless `positions` has them about 1 apart, and the arrows between them."""
    if positions is None:
        radius = 0.6 / np.sin(np.pi / max(len(nodes), 2))
        places = {key: -radius * np.exp(-2j * np.pi * place / len(nodes)) for place, key in enumerate(nodes)}
    else:
        places = {key: complex(*positions[key]) for key in nodes}
    points = np.array(list(places.values()))
    size = float(np.clip(42 / (max(np.ptp(points.real) * 0.75, np.ptp(points.imag)) + 1.5), 4, 11))
    for key, vertex in nodes.items():
        centre = _pair(places[key])
        ax.add_patch(Circle(centre, _RADIUS, facecolor=vertex.color, edgecolor="black", zorder=2))
        if vertex.double:
            ax.add_patch(Circle(centre, 0.87 * _RADIUS, fill=False, edgecolor="black", zorder=2))
        fitted = size * min(1, 4.5 / max(len(vertex.label), 1))
        ax.text(*centre, plain(vertex.label), ha="center", va="center", fontsize=fitted, zorder=4)
    for arrow, curve in zip(arrows, _curves(arrows, places), strict=True):
        path = Path([_pair(point) for point in curve], [Path.MOVETO, *[Path.CURVE4] * 3])
        style = {"linewidth": arrow.width, "color": arrow.color, "mutation_scale": size}
        ax.add_patch(FancyArrowPatch(path=path, arrowstyle="-|>", **style))
        # Off the middle, so that the labels of arrows which cross there stay apart.
        t = 0.5 if arrow.tail == arrow.head else 0.4
        spot = curve[0] if arrow.entering else curve @ [(1 - t) ** 3, 3 * t * (1 - t) ** 2, 3 * t**2 * (1 - t), t**3]
        if arrow.label:
            box = {"facecolor": "white", "edgecolor": "none", "pad": 1}
            ax.text(*_pair(spot), plain(arrow.label), ha="center", va="center", fontsize=0.8 * size, bbox=box, zorder=3)
        ax.update_datalim([_pair(spot)])
    ax.margins(0.08)
    ax.autoscale_view()
    ax.set_aspect("equal")
    ax.set_axis_off()


def _curves(arrows: Sequence[Arrow], places: Mapping[Any, complex]) -> list[np.ndarray]:
    """The control points of each arrow, as complex numbers."""
    ends = [frozenset([arrow.tail, arrow.head]) for arrow in arrows]
    counts = Counter(pair for pair, arrow in zip(ends, arrows, strict=True) if not arrow.entering)
    drawn: dict[frozenset[Hashable], int] = defaultdict(int)
    order, centre, curves = list(places), sum(places.values()) / len(places), []
    for arrow, pair in zip(arrows, ends, strict=True):
        head = places[arrow.head]
        outward = (head - centre) / abs(head - centre) if abs(head - centre) > 1e-9 else 1j
        if arrow.entering:
            curves.append(head + outward * np.exp(1.2j) * np.linspace(0.55, _RADIUS, 4))
            continue
        rank, drawn[pair] = drawn[pair], drawn[pair] + 1
        if len(pair) == 1:
            reach = np.array([_RADIUS, 0.6 + 0.25 * rank, 0.6 + 0.25 * rank, _RADIUS])
            curves.append(head + outward * reach * np.exp([0.5j, 0.55j, -0.55j, -0.5j]))
            continue
        tail = places[arrow.tail]
        bend = 0.4 * (rank - (counts[pair] - 1) / 2)
        if any(abs(other - tail) + abs(other - head) < 1.01 * abs(head - tail) for other in _others(places, pair)):
            bend = 0.7 + 0.4 * rank
        side = 1j * (head - tail) / abs(head - tail) * (1 if order.index(arrow.tail) < order.index(arrow.head) else -1)
        first, second = (tail + (head - tail) * share + bend * side * 2 / 3 for share in (1 / 3, 2 / 3))
        start, stop = (end + _RADIUS * (to - end) / abs(to - end) for end, to in ((tail, first), (head, second)))
        curves.append(np.array([start, first, second, stop]))
    return curves


def _others(places: Mapping[Any, complex], pair: frozenset[Hashable]) -> list[complex]:
    return [place for key, place in places.items() if key not in pair]


def _pair(point: complex) -> tuple[float, float]:
    return point.real, point.imag
