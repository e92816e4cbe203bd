"""Trees made from trees: composition, the differential and the expanded form."""

from collections.abc import Sequence
from itertools import product

from quiverflow.nearring.nodes import Node, activate, apply, combine, fold, rebuild, zero

MAX_TERMS = 200_000


def substitute(outer: Sequence[Node], inner: Sequence[Node]) -> list[Node]:
    """Graft `inner` on the leaves of `outer`. A leaf that nothing lands in gets zero: these are the relations (1.1)."""
    landing = {root.target: root for root in inner}

    def step(node: Node, children: list[Node]) -> Node:
        if node.kind == "input":
            return landing.get(node.target) or zero(node.target)
        return rebuild(node, children)

    return fold(outer, step)


def differentiate(roots: Sequence[Node]) -> list[Node]:
    """The graded Leibniz rule for letters, and the chain rule for activations."""

    def step(node: Node, differentials: list[Node]) -> Node:
        if node.kind == "input":
            return zero(node.target)
        if node.kind == "sum":
            return rebuild(node, differentials)
        if node.kind == "letter":
            letter, inner = node.label, apply(node.label, differentials[0])
            if letter.differential:
                return combine(node.target, [(-1, inner)])
            return combine(node.target, [(1, apply(letter._replace(differential=True), node.children[0])), (1, inner)])
        point, *directions = node.children
        terms, sign = [(1, activate(node.label, point, [differentials[0], *directions]))], 1
        for place, direction in enumerate(directions):
            changed = [*directions[:place], differentials[place + 1], *directions[place + 1 :]]
            terms.append((sign, activate(node.label, point, changed)))
            sign *= (-1) ** direction.degree
        return combine(node.target, terms)

    return fold(roots, step)


def expand(roots: Sequence[Node]) -> list[Node]:
    """Multiply letters, and the directions of derivatives, into sums. Equal elements then have the same tree."""
    added = 0

    def step(node: Node, children: list[Node]) -> Node:
        nonlocal added
        if node.kind in ("input", "sum"):
            return rebuild(node, children)
        fixed = children[:1] if node.kind == "activation" else []
        terms = []
        for choice in product(*(child.terms for child in children[len(fixed) :])):
            scaled = [combine(term.target, [(scale, term)]) for scale, term in choice]
            terms.append((1, rebuild(node, fixed + scaled)))
            added += len(terms) > 1
            if added > MAX_TERMS:
                raise ValueError(
                    f"Multiplying this element out takes over {MAX_TERMS:,} terms. Compare its values on a module."
                )
        return combine(node.target, terms)

    return fold(roots, step)
