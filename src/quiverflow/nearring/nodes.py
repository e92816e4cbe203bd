"""The nodes of trees, and the constructors that keep them reduced.

A tree grows from its leaves, the inputs, to its root. Nodes are equal when their digests are, so a subtree that
occurs twice is one node to every traversal. Nothing here recurses, so depth is limited only by memory.
"""

from collections.abc import Callable, Hashable, Iterable, Sequence
from hashlib import blake2b
from itertools import combinations, pairwise
from typing import Any, Literal, NamedTuple, TypeVar

Value = TypeVar("Value")

# Like terms have cancelled when what is left of them is this small a share of what went in.
_ROUNDING = 1e-14


class Space(NamedTuple):
    """The framing space `F` or the state space `V` at a vertex. The vertex is `None` where there is only one."""

    kind: Literal["F", "V"]
    vertex: Hashable = None

    def __str__(self) -> str:
        return self.kind if self.vertex is None else f"{self.kind}[{self.vertex}]"


class Letter(NamedTuple):
    """A linear symbol, or its differential. A framing and its adjoint are named by their vertex."""

    kind: Literal["generator", "framing", "adjoint"]
    name: Hashable
    source: Space
    target: Space
    differential: bool = False


class Node:
    """One step of a tree, with values in the space `target`.

    | kind | label | children |
    |---|---|---|
    | input | | |
    | letter | a `Letter` | its operand |
    | sum | the coefficients | the terms; none for zero |
    | activation | the name | the point, then one direction for each derivative |
    """

    __slots__ = ("children", "degree", "digest", "kind", "label", "linear", "sources", "target")

    def __init__(self, kind: str, target: Space, label: Any = None, children: tuple["Node", ...] = ()) -> None:
        self.kind, self.target, self.label, self.children = kind, target, label, children
        self.linear: bool = kind != "activation" and all(child.linear for child in children)
        self.sources: frozenset[Space] = frozenset(
            [target] if kind == "input" else set().union(*(child.sources for child in children))
        )
        self.degree: int
        if kind == "sum":
            self.degree = children[0].degree if children else 0
            parts = sorted(child.digest + repr(scale).encode() for scale, child in zip(label, children, strict=True))
        else:
            self.degree = sum(child.degree for child in children) + (kind == "letter" and label.differential)
            parts = [repr(label).encode(), *(child.digest for child in children)]
        self.digest: bytes = blake2b(b"|".join([f"{kind}{target!r}".encode(), *parts]), digest_size=16).digest()

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Node) and self.digest == other.digest

    def __hash__(self) -> int:
        return hash(self.digest)

    @property
    def is_zero(self) -> bool:
        return self.kind == "sum" and not self.children

    @property
    def terms(self) -> list[tuple[complex, "Node"]]:
        """The node as a list of coefficients and terms."""
        return list(zip(self.label, self.children, strict=True)) if self.kind == "sum" else [(1.0, self)]


def zero(target: Space) -> Node:
    return Node("sum", target, ())


def combine(target: Space, terms: Iterable[tuple[complex, Node]]) -> Node:
    """A linear combination, flattened, with like terms collected."""
    collected: dict[bytes, tuple[complex, float, Node]] = {}
    for outer, node in terms:
        for inner, term in node.terms:
            scale, size, _ = collected.get(term.digest, (0.0, 0.0, term))
            collected[term.digest] = scale + outer * inner, size + abs(outer * inner), term
    kept = [(scale, term) for scale, size, term in collected.values() if not abs(scale) <= _ROUNDING * size < 1e308]
    if len(kept) == 1 and kept[0][0] == 1:
        return kept[0][1]
    scales = tuple(scale + 0 if scale.imag else scale.real for scale, _ in kept)
    return Node("sum", target, scales, tuple(term for _, term in kept))


def apply(letter: Letter, operand: Node) -> Node:
    """A letter after a tree. It is not multiplied into a sum, which could double the tree at every level."""
    if operand.kind != "sum" or len(operand.children) > 1:
        return Node("letter", letter.target, letter, (operand,))
    return combine(letter.target, [(scale, apply(letter, term)) for scale, term in operand.terms])


def activate(name: Hashable, point: Node, directions: Sequence[Node] = ()) -> Node:
    """An activation at `point`, differentiated along each direction. Swapping two odd directions changes the sign."""
    if not directions:
        return Node("activation", point.target, name, (point,))
    scale: complex = 1.0
    plain = []
    for direction in directions:
        if direction.is_zero:
            return direction
        factor, term = direction.terms[0] if len(direction.terms) == 1 else (1.0, direction)
        # An activation need only be differentiable over the reals, so a complex factor stays inside.
        scale *= 1.0 if factor.imag else factor
        plain.append(direction if factor.imag else term)
    odd = [direction.digest for direction in plain if direction.degree % 2]
    if any(first == second for first, second in pairwise(sorted(odd))):
        return zero(point.target)
    scale *= (-1) ** sum(first > second for first, second in combinations(odd, 2))
    node = Node("activation", point.target, name, (point, *sorted(plain, key=lambda direction: direction.digest)))
    return combine(point.target, [(scale, node)])


def rebuild(node: Node, children: Sequence[Node]) -> Node:
    """The same step on other children."""
    if node.kind == "letter":
        return apply(node.label, children[0])
    if node.kind == "activation":
        return activate(node.label, children[0], children[1:])
    return combine(node.target, zip(node.label, children, strict=True)) if node.kind == "sum" else node


def postorder(roots: Iterable[Node]) -> list[Node]:
    """Every distinct node, each after its children."""
    order, seen = [], set()
    stack = [(root, False) for root in roots][::-1]
    while stack:
        node, ready = stack.pop()
        if ready:
            order.append(node)
        elif node.digest not in seen:
            seen.add(node.digest)
            stack.append((node, True))
            stack += [(child, False) for child in reversed(node.children) if child.digest not in seen]
    return order


def fold(roots: Sequence[Node], step: Callable[[Node, list[Value]], Value]) -> list[Value]:
    """Compute `step(node, values of its children)` once for each node, and forget each value after its last use."""
    order = postorder(roots)
    last_use = {child.digest: node for node in order for child in node.children}
    for root in roots:
        last_use.pop(root.digest, None)
    values: dict[bytes, Value] = {}
    for node in order:
        values[node.digest] = step(node, [values[child.digest] for child in node.children])
        for child in node.children:
            if last_use.get(child.digest) is node:
                values.pop(child.digest, None)
    return [values[root.digest] for root in roots]
