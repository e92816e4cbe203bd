"""Elements of the near-ring and forms on it, written with Python operators."""

import cmath
from collections.abc import Hashable, Iterable, Sequence
from functools import cached_property
from numbers import Complex
from typing import Any, Literal

import numpy as np

from quiverflow.checks import as_count
from quiverflow.nearring import evaluation, printing, rewriting
from quiverflow.nearring.evaluation import Matrices, Module
from quiverflow.nearring.nodes import Letter, Node, Space, activate, combine, postorder, zero

_MAX_EXPONENT = 100_000


class Element:
    """An immutable tree: an algorithm if its degree is 0, and otherwise a differential form.

    Build elements from `generator`, `framing` and `activation`, with these operators:

    | | |
    |---|---|
    | `x + y`, `x - y`, `2 * x`, `x / 2` | sums and multiples; a number always scales the output |
    | `x @ y` | `x` after `y`, refused unless `y` lands in a space that `x` reads |
    | `x * y` | the same product, but zero where the spaces do not meet, by the relations (1.1) |
    | `x ** n` | `x` after itself, `n` times |
    | `x == y` | equality under the laws of the near-ring |
    """

    __array_ufunc__ = None
    _factors: tuple["Element", ...]
    _ends: tuple[frozenset[Space], frozenset[Space], int, bool]

    def __init__(self, roots: Iterable[Node]) -> None:
        kept = tuple(roots)
        kept = tuple(root for root in kept if not root.is_zero) or kept
        sources = frozenset().union(*(root.sources for root in kept))
        degree, linear = max((root.degree for root in kept), default=0), all(root.linear for root in kept)
        ends = sources, frozenset(root.target for root in kept), degree, linear
        vars(self).update(roots=kept, _ends=ends)

    @cached_property
    def roots(self) -> tuple[Node, ...]:
        """The tree of each space that the element lands in."""
        # Grafting copies the outer tree. Putting it off, and then going from the inside out, copies each factor once.
        pending, roots = list(self._factors), None
        while pending:
            factor = pending.pop()
            if "roots" not in vars(factor):
                pending += factor._factors
            else:
                roots = factor.roots if roots is None else tuple(rewriting.substitute(factor.roots, roots))
        return roots or ()

    @property
    def sources(self) -> frozenset[Space]:
        """The spaces that the element reads."""
        return self._ends[0]

    @property
    def targets(self) -> frozenset[Space]:
        """The spaces that the element lands in."""
        return self._ends[1]

    @property
    def degree(self) -> int:
        """The degree as a differential form."""
        return self._ends[2]

    @property
    def is_linear(self) -> bool:
        """Whether the element is free of activations."""
        return self._ends[3]

    def d(self) -> "Element":
        """The differential, a form of one degree more."""
        return Element(rewriting.differentiate(self.roots))

    def expand(self) -> "Element":
        """The same element with every linear symbol multiplied into the sum after it."""
        return Element(rewriting.expand(self.roots))

    def evaluate(self, module: Module, inputs: Any = None, *tangents: Matrices) -> Any:
        """Run the element on a module. A subtree that occurs many times is evaluated once.

        Args:
            module: A machine, an activation module, or anything else that implements `Module`.
            inputs: Vectors along the last axis. If the element reads several spaces, a mapping from each vertex, or
                each `Space`, to its vectors.
            *tangents: As many tangents at `module` as the form's degree.

        Returns:
            Vectors along the last axis. If the element lands in several spaces, a dict of them: by vertex if all are
            framing spaces, and otherwise by `Space`.
        """
        if len(tangents) != self.degree and not self._is_zero:
            raise ValueError(f"A form of degree {self.degree} takes {self.degree} tangents, not {len(tangents)}.")
        if not hasattr(module, "framing_matrix"):
            raise TypeError(f"module is a {type(module).__name__}. Pass a machine, module or representation first.")
        if wrong := [tangent for tangent in tangents if not hasattr(tangent, "framing_matrix")]:
            raise TypeError(f"A tangent is a {type(wrong[0]).__name__}. Make it with module.tangent(...).")
        roots = self.roots
        values = evaluation.evaluate(roots, module, inputs, tangents)
        if len(roots) == 1:
            return values[0]
        by_vertex = all(root.target.kind == "F" for root in roots)
        keys = [root.target.vertex if by_vertex else root.target for root in roots]
        return dict(zip(keys, values, strict=True))

    def latex(self) -> str:
        """The element as LaTeX, without dollar signs."""
        return printing.write(self.roots, printing.LATEX)

    def __repr__(self) -> str:
        return printing.write(self.roots, printing.TEXT)

    def _repr_latex_(self) -> str:
        return f"${self.latex()}$"

    def __add__(self, other: Any) -> "Element":
        if isinstance(other, Element):
            return total([self, other])
        if isinstance(other, Complex) and other != 0:
            raise TypeError(f"Cannot add the number {other} to an element. Add a multiple of framing_unit().")
        return self if isinstance(other, Complex) else NotImplemented

    __radd__ = __add__

    def __neg__(self) -> "Element":
        return -1 * self

    def __sub__(self, other: Any) -> "Element":
        return self + -other

    def __rsub__(self, other: Any) -> "Element":
        return -self + other

    def __mul__(self, other: Any) -> "Element":
        return self._after(other, strict=False) if isinstance(other, Element) else self.__rmul__(other)

    def __rmul__(self, scale: Any) -> "Element":
        if not isinstance(scale, Complex):
            return NotImplemented
        if not cmath.isfinite(scale):
            raise ValueError(f"Cannot scale an element by {scale}. Pass a finite number.")
        return Element(combine(root.target, [(complex(scale), root)]) for root in self.roots)

    def __truediv__(self, scale: complex) -> "Element":
        return 1 / scale * self

    def __matmul__(self, other: Any) -> "Element":
        if isinstance(other, Element):
            return self._after(other, strict=True)
        return self * Element(map(zero, self.sources)) if isinstance(other, Complex) and other == 0 else NotImplemented

    def __pow__(self, count: int) -> "Element":
        power = Element(Node("input", space) for space in sorted(self.sources, key=str))
        if as_count(count, "The exponent", minimum=0) > _MAX_EXPONENT:
            raise ValueError(f"The exponent is {count:,}, past the limit of {_MAX_EXPONENT:,} levels for a tree.")
        for step in range(count):
            power = self @ power if step else self
        return power

    def __eq__(self, other: object) -> bool:
        if isinstance(other, Element):
            return set(self.roots) == set(other.roots) or self._normal_form == other._normal_form
        return not self._normal_form if isinstance(other, Complex) and other == 0 else NotImplemented

    def __hash__(self) -> int:
        return hash(self._normal_form or 0)

    def __setattr__(self, name: str, value: Any) -> None:
        raise AttributeError(f"Elements are immutable, so {name} cannot be set. Build another element.")

    def __reduce__(self) -> tuple[Any, ...]:
        # Listing children first keeps pickle and deepcopy from recursing down the tree.
        return _restore, (postorder(self.roots), self.roots)

    @property
    def _is_zero(self) -> bool:
        return all(root.is_zero for root in self.roots)

    @cached_property
    def _normal_form(self) -> frozenset[Node]:
        return frozenset(root for root in self.expand().roots if not root.is_zero)

    def _after(self, inner: "Element", *, strict: bool) -> "Element":
        if inner.degree and not self.is_linear:
            raise TypeError(
                f"Ill-typed composition: {_brief(self)} is not linear, so it cannot follow the form {_brief(inner)}. "
                "Use derivative(activation, point, form)."
            )
        if self.sources and not self.sources & inner.targets and (strict or not self.is_linear):
            raise TypeError(
                f"Ill-typed composition: {_brief(self)} reads {_spaces(self.sources)}, but {_brief(inner)} lands in "
                f"{_spaces(inner.targets)}. A framing e leads from F to V, e* leads back, and activations act on F."
            )
        if self.sources != inner.targets or len(self.sources) != 1 or len(self.targets) != 1 or not inner.sources:
            return Element(rewriting.substitute(self.roots, inner.roots))
        product = object.__new__(Element)
        ends = inner.sources, self.targets, self.degree + inner.degree, self.is_linear and inner.is_linear
        vars(product).update(_factors=(self, inner), _ends=ends)
        return product


def generator(name: Hashable, tail: Hashable = None, head: Hashable = None) -> Element:
    """A generator of the algebra `A`: a symbol of an alphabet or, with a tail and a head, an arrow of a quiver."""
    return _letter(Letter("generator", _plain(name), _space("V", tail), _space("V", head)))


def framing(vertex: Hashable = None) -> tuple[Element, Element]:
    """The framing `e`, from `F` to `V`, and its adjoint `e*`."""
    outer, inner, vertex = _space("F", vertex), _space("V", vertex), _plain(vertex)
    return _letter(Letter("framing", vertex, outer, inner)), _letter(Letter("adjoint", vertex, inner, outer))


def activation(name: Hashable = "σ", vertex: Hashable = None) -> Element:
    """A function on `F`, which each module supplies. On a machine it is a measurement."""
    return Element([activate(_plain(name), Node("input", _space("F", vertex)))])


def framing_unit(vertex: Hashable = None) -> Element:
    """The identity `1_F` of a framing space."""
    return Element([Node("input", _space("F", vertex))])


def state_unit(vertex: Hashable = None) -> Element:
    """The identity `1_A` of a state space: in a quiver, the trivial path at a vertex."""
    return Element([Node("input", _space("V", vertex))])


def total(elements: Iterable[Element]) -> Element:
    """Add many elements in one step."""
    terms: dict[Space, list[tuple[complex, Node]]] = {}
    for element in elements:
        for root in element.roots:
            terms.setdefault(root.target, []).append((1.0, root))
    degrees = sorted({root.degree for roots in terms.values() for _, root in roots if not root.is_zero})
    if len(degrees) > 1:
        raise TypeError(f"Cannot add forms of degrees {degrees[0]} and {degrees[1]}. Keep each degree apart.")
    return Element(combine(target, roots) for target, roots in terms.items())


def derivative(function: Element, point: Element, *directions: Element) -> Element:
    """The node `D^(p)σ|point` of a form-valued tree, applied to `p` directions.

    Args:
        function: An activation, as `activation` returns it.
        point: An element of degree 0 that lands in the activation's space.
        *directions: Elements or forms that land there too.
    """
    node = function.roots[0]
    if node.kind != "activation" or function != activation(node.label, node.target.vertex):
        raise TypeError(f"{_brief(function)} is not an activation. Pass the result of activation(name, vertex).")
    if point.degree:
        raise TypeError(f"The point {_brief(point)} has degree {point.degree}. It must have degree 0.")
    unit = framing_unit(node.target.vertex)
    point_root, *roots = ((unit @ element).roots[0] for element in (point, *directions))
    return Element([activate(node.label, point_root, roots)])


def _plain(name: Hashable) -> Hashable:
    """Nodes tell names apart by their text, in which NumPy's scalars differ from the Python values that they equal."""
    if type(name) is tuple:
        return tuple(map(_plain, name))
    if not isinstance(name, Hashable):
        raise TypeError(f"The name {name!r} is not hashable. Use a string, a number or a tuple.")
    return name.item() if isinstance(name, np.generic) else name


def _space(kind: Literal["F", "V"], vertex: Hashable) -> Space:
    return Space(kind, _plain(vertex))


def _letter(letter: Letter) -> Element:
    return Element([Node("letter", letter.target, letter, (Node("input", letter.source),))])


def _restore(_order: Sequence[Node], roots: Sequence[Node]) -> Element:
    return Element(roots)


def _brief(element: Element) -> str:
    text = repr(element)
    return f"`{text if len(text) <= 40 else text[:39] + '…'}`"


def _spaces(spaces: frozenset[Space]) -> str:
    return " and ".join(sorted(map(str, spaces))) or "nothing"
