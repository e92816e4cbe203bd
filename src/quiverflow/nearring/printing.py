"""Trees as text and as LaTeX."""

import re
import unicodedata
from collections import Counter
from collections.abc import Callable, Hashable, Sequence
from typing import NamedTuple

from quiverflow.nearring.nodes import Letter, Node, Space, fold, postorder

# A subtree that occurs twice is written once, under a name, if it has more symbols than this.
_REPEAT_LIMIT = 16
_GREEK = {letter: unicodedata.name(letter).split()[-1].lower() for letter in "αβγδεζηθικμνξπρστυφχψω"} | {"λ": "lambda"}
_ESCAPES = {"\\": r"\backslash ", "^": r"\wedge ", "~": r"\sim ", " ": r"\ "} | {c: "\\" + c for c in "#$%&_{}"}


class Style(NamedTuple):
    """How to write a name, and a format for each piece of notation."""

    name: Callable[[Hashable], str]
    indexed: str
    adjoint: str
    differential: str
    derivative: str
    space: str
    shared: str
    where: str


def _latex_name(name: Hashable) -> str:
    """A letter with its trailing digits lowered, or an upright word. No character of a name acts as markup."""
    text = str(name)
    if match := re.fullmatch(f"([A-Za-z{''.join(_GREEK)}])([0-9]*)", text):
        letter, digits = match.groups()
        letter = "\\" + _GREEK[letter] if letter in _GREEK else letter
        return f"{{{letter}_{{{digits}}}}}" if digits else letter
    return r"\mathrm{" + "".join(_ESCAPES.get(character, character) for character in text) + "}"


TEXT = Style(str, "{}[{}]", "e*", "d{}", "D{order}{name}|({point})", " ", "#{}", "\n  where {} = {}")
LATEX = Style(
    _latex_name,
    "{}_{{{}}}",
    "e^{*}",
    r"\mathrm{{d}}{}",
    "D^{{({order})}}_{{{name}}}|_{{{point}}}",
    r"\,",
    r"\alpha_{{{}}}",
    r",\quad {} = {}",
)


def write_letter(letter: Letter, style: Style) -> str:
    if letter.kind == "generator":
        text = style.name(letter.name)
    else:
        text = _indexed("e" if letter.kind == "framing" else style.adjoint, letter.name, style)
    return style.differential.format(text) if letter.differential else text


def write_activation(node: Node, style: Style) -> str:
    return _indexed(style.name(node.label), node.target.vertex, style)


def write_scale(scale: complex, style: Style) -> str:
    """A coefficient, ready to stand before its term."""
    if scale in (1, -1):
        return "" if scale == 1 else "-"
    text = f"({scale:g})".replace("j", "i") if scale.imag else f"{scale:g}"
    return (re.sub(r"e\+?(-?)0*(\d+)", r"\\cdot 10^{\1\2}", text) if style is LATEX else text) + style.space


def write_unit(space: Space, style: Style) -> str:
    return "1_" + _indexed("F" if space.kind == "F" else "A", space.vertex, style).join(
        "{}" if style is LATEX else ["", ""]
    )


def write(roots: Sequence[Node], style: Style) -> str:
    """The sum of `roots`, followed by the large subtrees that occur more than once."""
    uses = Counter(child.digest for node in postorder(roots) for child in node.children)
    definitions: list[str] = []

    def step(node: Node, children: list[_Written]) -> _Written:
        text, size = _write_node(node, children, style), 1 + sum(child.size for child in children)
        if uses[node.digest] < 2 or size <= _REPEAT_LIMIT:
            return _Written(text, size, node.kind == "sum" and len(children) > 1)
        name = style.shared.format(len(definitions) + 1)
        definitions.append(style.where.format(name, text))
        return _Written(name, 1, False)

    return _join([written.text for written in fold(roots, step)]) + "".join(definitions)


class _Written(NamedTuple):
    text: str
    size: int
    needs_brackets: bool


def _write_node(node: Node, children: list[_Written], style: Style) -> str:
    if node.kind == "input":
        return write_unit(node.target, style)
    if node.kind == "sum":
        return _join(
            [write_scale(scale, style) + child.text for scale, child in zip(node.label, children, strict=True)]
        )
    first, bare = children[0], node.children[0].kind == "input"
    if node.kind == "letter":
        operand = f"({first.text})" if first.needs_brackets else first.text
        return write_letter(node.label, style) + ("" if bare else style.space + operand)
    name, order = write_activation(node, style), len(children) - 1
    if order == 0:
        return name if bare else f"{name}({first.text})"
    head = style.derivative.format(order="" if order == 1 and style is TEXT else order, name=name, point=first.text)
    return f"{head}({', '.join(child.text for child in children[1:])})"


def _join(terms: list[str]) -> str:
    if not terms:
        return "0"
    return terms[0] + "".join(f" - {term[1:]}" if term.startswith("-") else f" + {term}" for term in terms[1:])


def _indexed(text: str, vertex: Hashable, style: Style) -> str:
    return text if vertex is None else style.indexed.format(text, style.name(vertex))
