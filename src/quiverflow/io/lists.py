"""Edge lists, and words one to a line."""

import re
from collections.abc import Collection, Hashable, Sequence
from pathlib import Path
from unicodedata import normalize

import numpy as np

from ..checks import Array
from .safety import FileError, blaming
from .tables import Table, as_table, canonical, is_number, read_rows

_ENDS = (("source", "target"), ("from", "to"), ("tail", "head"), ("u", "v"), ("i", "j"))
EMPTY_WORD = "ε"


def vertex_key(cell: str) -> str:
    """Spreadsheets write vertex 7 as 7.0."""
    return re.sub(r"^(-?\d+)[.,]0+$", r"\1", cell) if "." in cell or "," in cell else cell


def read_edges(path: Path, count: int, names: Sequence[str] | None = None) -> tuple[Array, Array | None]:
    """Pairs of vertex numbers, and their weights if given. Vertices go by their `names`, or by number from 0."""
    vertices = {vertex_key(canonical(name)): index for index, name in enumerate(names or map(str, range(count)))}
    comments = tuple(mark for mark in "#%" if not any(name.startswith(mark) for name in vertices))
    lines, rows, separator = read_rows(path, plain=True, comments=comments)
    first = rows[0] if rows else []
    if any(is_number(cell) or vertex_key(canonical(cell)) in vertices for cell in first[:2]):
        table = as_table(path, ["source", "target", "weight"][: max(len(first), 2)], lines, rows, separator)
    else:
        table = as_table(path, first, lines[1:], rows[1:], separator)
    ends, weight = _edge_columns(table)
    edges = np.empty((len(table.lines), 2), np.int64)
    for side, column in enumerate(ends):
        cells = table.columns[column]
        edges[:, side] = [vertices[c] if c in vertices else vertices.get(vertex_key(canonical(c)), -1) for c in cells]
    if (edges < 0).any():
        row, side = np.argwhere(edges < 0)[0]
        known = "in the table's id column" if names else f"a row number from 0 to {count - 1}"
        cell = table.columns[ends[side]][row]
        raise FileError(path, f"line {table.lines[row]} has the vertex {cell!r}, which is not {known}.")
    if weight is None:
        return edges, None
    weights = table.numbers([weight])[:, 0]
    if weights.min() < 0:
        raise FileError(
            path, f"line {table.lines[int(weights.argmin())]} has a negative weight. Weights are at least 0."
        )
    return edges, weights


def _edge_columns(table: Table) -> tuple[list[int], int | None]:
    filled = [index for index, cells in enumerate(table.columns) if any(cell.strip() for cell in cells)]
    weight = table.find("weight")
    weight = weight if weight in filled else None
    # A first column with no name is the index that pandas and R write.
    others = [index for index in filled if index != weight and (index or table.header[0].strip())]
    named = ([index for name in pair if (index := table.find(name)) is not None] for pair in _ENDS)
    ends = next((pair for pair in named if len(pair) == 2), others)
    unnamed_weight = weight is None and any(table.is_numeric(index) for index in others if index not in ends)
    if len(ends) != 2 or unnamed_weight:
        raise FileError(
            table.path,
            f"its first line names the columns {table.header}. Name them source, target and, if edges differ, weight.",
        )
    return ends, weight


def read_words(path: Path, alphabet: Collection[Hashable]) -> tuple[list[int], list[str], list[Sequence[Hashable]]]:
    """Each word's line number, its text and its symbols. Blank lines are skipped, and ε is the empty word."""
    symbols = {normalize("NFC", str(symbol)): symbol for symbol in alphabet}
    letters = all(len(name) == 1 for name in symbols)
    as_typed = letters and all(name == symbol for name, symbol in symbols.items())
    # Spaces separate symbols, unless they are symbols themselves.
    spaced = " " not in symbols
    with blaming(path):
        text = normalize("NFC", path.read_text(encoding="utf-8-sig"))
    lines = [line.strip() if spaced else line for line in text.split("\n")]
    numbers = [number for number, line in enumerate(lines, 1) if line]
    if not numbers:
        raise FileError(path, f"it has no words. Write one to a line, and {EMPTY_WORD} for the empty word.")

    def parse(line: str) -> Sequence[Hashable]:
        if line == EMPTY_WORD and EMPTY_WORD not in symbols:
            return ""
        parts = line.split() if spaced else [line]
        word = "".join(parts) if letters else parts
        return word if as_typed else [symbols.get(part, part) for part in word]

    typed = [line for line in lines if line]
    return numbers, typed, list(map(parse, typed))
