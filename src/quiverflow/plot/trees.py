"""Activation trees and form-valued trees, as in Figure 2 of Jeffreys and Lau."""

from typing import NamedTuple

from matplotlib.axes import Axes

from quiverflow.nearring import Element
from quiverflow.nearring.nodes import Node
from quiverflow.nearring.printing import LATEX, write_activation, write_letter, write_scale, write_unit
from quiverflow.plot.canvas import axes_or_new

_MAX_NODES, _MAX_LETTERS = 120, 9


class _Spot(NamedTuple):
    """A drawn node, and the edge up to its parent."""

    label: str
    edge: str
    depth: int
    dashed: bool
    node: Node | None
    below: list[int]


def tree(element: Element, ax: Axes | None = None) -> Axes:
    """Draw an element or a form, with the root on top and the inputs as leaves.

    Edges carry the linear symbols, and each node adds up what reaches it. A derivative `Dσ` is taken at the subtree on
    its dashed edge, along the others. A tree of over 120 nodes is cut off at dots, furthest from the root first.

    Args:
        element: An element of the near-ring, of any degree.
        ax: Where to draw; by default a new figure.
    """
    spots = _unfold(element)
    across, leaves = _spread(spots)
    height = max(spot.depth for spot in spots)
    size = max(4, min(12, 70 / leaves, 70 / (height + 1)))
    ax = axes_or_new(ax)
    for place, spot in enumerate(spots):
        x, y = across[place], -spot.depth
        for child in spot.below:
            ax.plot([x, across[child]], [y, y - 1], "k--" if spots[child].dashed else "k-", linewidth=0.8, zorder=1)
            if spots[child].edge:
                box = {"facecolor": "white", "edgecolor": "none", "pad": 1}
                where = 0.4 * x + 0.6 * across[child], y - 0.6
                ax.text(*where, f"${spots[child].edge}$", ha="center", va="center", fontsize=size, bbox=box)
        color = "#deebf7" if spot.node and spot.node.kind == "activation" else "white"
        box = {"boxstyle": "round,pad=0.35", "facecolor": color, "linewidth": 0.8}
        ax.text(x, y, f"${spot.label}$", ha="center", va="center", fontsize=size, bbox=box)
    ax.set(xlim=(-0.6, leaves - 0.4), ylim=(-height - 0.3, 0.3))
    ax.set_axis_off()
    return ax


def _unfold(element: Element) -> list[_Spot]:
    """The nodes to draw, level by level."""
    terms = [(scale, term, False) for root in element.roots for scale, term in root.terms]
    spots = [_Spot("1" if terms else "0", "", 0, False, None, [])]
    for place, spot in enumerate(spots):
        terms = _terms_below(spot.node) if spot.node else terms
        if place and terms and len(spots) + len(terms) > _MAX_NODES:
            spots[place] = spot._replace(label=spot.label + r"\cdots")
            continue
        for scale, term, dashed in terms[:_MAX_NODES]:
            letters = []
            while term.kind == "letter":
                letters.append(write_letter(term.label, LATEX))
                term = term.children[0]
            if len(letters) > _MAX_LETTERS:
                letters[4:-4] = [r"\cdots "]
            spot.below.append(len(spots))
            edge = write_scale(scale, LATEX) + LATEX.space.join(letters)
            spots.append(_Spot(_label(term), edge, spot.depth + 1, dashed, term, []))
        if len(terms) > _MAX_NODES:
            spots[place] = spot._replace(label=spot.label + r"\cdots")
    return spots


def _terms_below(node: Node) -> list[tuple[complex, Node, bool]]:
    if node.kind != "activation":
        return [(scale, term, False) for scale, term in node.terms if node.kind == "sum"]
    if len(node.children) == 1 and not node.children[0].is_zero:
        return [(scale, term, False) for scale, term in node.children[0].terms]
    return [(1, child, place == 0 and len(node.children) > 1) for place, child in enumerate(node.children)]


def _label(node: Node) -> str:
    if node.kind == "input":
        return write_unit(node.target, LATEX)
    if node.kind == "sum":
        return "0" if node.is_zero else "{+}"
    name, order = write_activation(node, LATEX), len(node.children) - 1
    return f"D^{{({order})}}_{{{name}}}" if order else name


def _spread(spots: list[_Spot]) -> tuple[dict[int, float], int]:
    """Leaves go side by side, and each other node over the middle of its children."""
    across: dict[int, float] = {}
    pending = [0]
    while pending:
        place = pending.pop()
        pending += spots[place].below[::-1]
        if not spots[place].below:
            across[place] = len(across)
    leaves = len(across)
    for place, spot in reversed(list(enumerate(spots))):
        if spot.below:
            across[place] = (across[spot.below[0]] + across[spot.below[-1]]) / 2
    return across, leaves
