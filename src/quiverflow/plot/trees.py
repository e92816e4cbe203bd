"""Activation trees and form-valued trees, as in Figure 2 of Jeffreys and Lau."""

from collections import defaultdict
from dataclasses import dataclass, field

from matplotlib.axes import Axes

from quiverflow.nearring import Element
from quiverflow.nearring.nodes import Letter, Node
from quiverflow.nearring.printing import LATEX, write, write_activation, write_letter, write_scale, write_unit
from quiverflow.plot.canvas import axes_or_new

_MAX_NODES, _MAX_WORDS, _MAX_LETTERS, _MAX_LEGEND, _MAX_FORMULA = 120, 64, 9, 8, 250

# A coefficient, the linear symbols on an edge, and the node below it.
_Branch = tuple[complex, tuple[Letter, ...], Node]


@dataclass
class _Spot:
    """A drawn node, and the edge up to its parent."""

    label: str
    operands: tuple[Node, ...] = ()
    edge: str = ""
    depth: int = 0
    below: list[int] = field(default_factory=list)


def tree(element: Element, ax: Axes | None = None) -> Axes:
    """Draw an element or a form, with the root on top and the inputs as leaves.

    Edges carry the linear symbols, and each node adds up what reaches it. In a form, subtrees of degree 0 are named,
    and spelled out underneath. A tree of over 120 nodes is cut off at dots, furthest from the root first.

    Args:
        element: An element of the near-ring, of any degree.
        ax: Where to draw; by default a new figure.
    """
    names: dict[Node, str] | None = {} if element.degree else None
    spots = _unfold(element, names)
    across, leaves = _spread(spots)
    height = max(spot.depth for spot in spots)
    text = {"ha": "center", "va": "center", "fontsize": max(4, min(12, 60 / leaves, 70 / (height + 1)))}
    ax = axes_or_new(ax)
    for place, spot in enumerate(spots):
        x, y = across[place], -spot.depth
        for rank, child in enumerate(spot.below):
            ax.plot([x, across[child]], [y, y - 1], "k-", linewidth=0.8, zorder=1)
            if edge := spots[child].edge:
                box = {"facecolor": "white", "edgecolor": "none", "pad": 1}
                share = 0.7 if rank % 2 else 0.5  # Neighbours' labels would overlap at one height.
                ax.text(x + share * (across[child] - x), y - share, f"${edge}$", text, bbox=box)
        box = {"boxstyle": "round,pad=0.35", "facecolor": "#deebf7" if spot.operands else "white", "linewidth": 0.8}
        ax.text(x, y, f"${spot.label}$", text, bbox=box)
    ax.text((leaves - 1) / 2, -height - 0.3, _legend(names or {}), text, va="top")
    ax.set(xlim=(-0.6, leaves - 0.4), ylim=(-height - 0.3, 0.3))
    ax.set_axis_off()
    return ax


def _unfold(element: Element, names: dict[Node, str] | None) -> list[_Spot]:
    """The nodes to draw, level by level."""
    roots = tuple(root for root in element.roots if not root.is_zero)
    spots = [_Spot("1" if roots else "0", roots)]
    for place, spot in enumerate(spots):
        if place and len(spot.operands) > 1:
            # The directions of a higher derivative are separate arguments, so each keeps an edge to itself.
            groups = [(operand, _edges(operand)) for operand in spot.operands]
            edges = [found[0] if len(found) == 1 else ("", operand) for operand, found in groups]
        else:
            edges = [edge for operand in spot.operands for edge in _edges(operand)]
        if len(edges) > (room := max(0, _MAX_NODES - len(spots))):
            spot.label += r"\cdots"
        for edge, node in edges[:room]:
            spot.below.append(len(spots))
            spots.append(_Spot(*_describe(node, names), edge, spot.depth + 1))
    return spots


def _edges(node: Node) -> list[tuple[str, Node]]:
    """The label and the lower end of each edge under a node. The terms of `d(word)` share one edge."""
    groups: dict[_Branch, list[tuple[Letter, ...]]] = defaultdict(list)
    for scale, word, end in _branches(node):
        groups[scale, tuple(letter._replace(differential=False) for letter in word), end].append(word)
    edges = []
    for (scale, plain, end), words in groups.items():
        once = all(sum(letter.differential for letter in word) == 1 for word in words)
        whole = once and len(set(words)) == len(words) == len(plain) > 1
        labels = [LATEX.differential.format(f"({_word(plain)})")] if whole else map(_word, words)
        edges += [(write_scale(scale, LATEX) + label, end) for label in labels]
    return edges


def _branches(node: Node) -> list[_Branch]:
    """The words that lead down to an activation or an input or, where those are too many, to a sum."""
    found: list[_Branch] = []
    pending: list[_Branch] = [(scale, (), term) for scale, term in reversed(node.terms)] or [(1, (), node)]
    while pending:
        scale, word, end = pending.pop()
        if end.kind == "letter":
            pending.append((scale, (*word, end.label), end.children[0]))
        elif end.kind == "sum" and 0 < len(end.children) <= _MAX_WORDS - len(found) - len(pending):
            pending += [(scale * factor, word, term) for factor, term in reversed(end.terms)]
        else:
            found.append((scale, word, end))
    return found


def _word(word: tuple[Letter, ...]) -> str:
    letters = [write_letter(letter, LATEX) for letter in word]
    return LATEX.space.join(letters if len(letters) <= _MAX_LETTERS else [*letters[:4], r"\cdots ", *letters[-4:]])


def _describe(node: Node, names: dict[Node, str] | None) -> tuple[str, tuple[Node, ...]]:
    """A node's label, and what hangs below it."""
    if node.kind == "input":
        return write_unit(node.target, LATEX), ()
    if node.kind != "activation":
        return ("0", ()) if node.is_zero else ("{+}", (node,))
    if names is not None and node.degree == 0:
        return _name(node, "\\alpha", names), ()
    (point, *directions), name = node.children, write_activation(node, LATEX)
    if not directions:
        return name, (point,)
    if names is None:
        return f"D^{{({len(directions)})}}_{{{name}}}", node.children
    return LATEX.derivative.format(order=len(directions), name=name, point=_name(point, "z", names)), tuple(directions)


def _name(node: Node, letter: str, names: dict[Node, str]) -> str:
    number = 1 + sum(name.startswith(letter) for name in names.values())
    return names.setdefault(node, f"{letter}_{{{number}}}")


def _legend(names: dict[Node, str]) -> str:
    formulas = [(name, write([node], LATEX)) for node, name in list(names.items())[:_MAX_LEGEND]]
    lines = [f"${name} = {formula}$" for name, formula in formulas if len(formula) <= _MAX_FORMULA]
    return "\n".join(lines + ["…"] * (len(lines) < len(names)))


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
