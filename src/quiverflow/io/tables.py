"""CSV tables of points, as spreadsheets save them. Cells that are not results are written back as they came."""

import csv
import re
import unicodedata
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from itertools import zip_longest
from pathlib import Path

import numpy as np

from ..checks import Array
from .safety import FileError, blaming

_NUMBER = re.compile(r"[-+]?(\d+[.,]?\d*|[.,]\d+)([eE][-+]?\d+)?")
_THOUSANDS = re.compile(r"[-+]?[1-9]\d{0,2},\d{3}")


def is_number(cell: str) -> bool:
    return _NUMBER.fullmatch(cell.strip()) is not None


def canonical(text: str) -> str:
    """Text without the differences that nobody sees: the kind and number of spaces, and how accents are coded."""
    return unicodedata.normalize("NFC", " ".join(text.split()))


def _loosely(name: str) -> str:
    """NumPy starts a table's first line with #, and CloudCompare with //."""
    return name.lstrip("#/ ").casefold()


def as_text(cell: str) -> str:
    """Keep a spreadsheet from running a cell as a formula."""
    return f"'{cell}" if cell.lstrip().startswith(("=", "+", "-", "@")) and not is_number(cell) else cell


@dataclass
class Table:
    path: Path
    header: list[str]
    columns: list[Sequence[str]]
    lines: Sequence[int]  # where each row is in the file
    separator: str = ","
    decimal: str = "."

    def find(self, name: str) -> int | None:
        """The column of that name. Letter case matters only where two columns differ in nothing else."""
        for fold in (str, _loosely):
            found = [
                index for index, title in enumerate(self.header) if fold(canonical(title)) == fold(canonical(name))
            ]
            if len(found) > 1:
                raise FileError(self.path, f"{len(found)} columns are named {name!r}. Give each its own name.")
            if found:
                return found[0]
        return None

    def select(self, names: str) -> list[int]:
        """The columns in a list with commas."""
        found = {name: self.find(name) for name in names.split(",")}
        if missing := [name for name, index in found.items() if index is None]:
            raise FileError(self.path, f"it has no column {missing[0]!r}. Its first line names {self.header}.")
        return [index for index in found.values() if index is not None]

    def is_numeric(self, column: int) -> bool:
        """Whether a column is meant to hold numbers, though a few of its cells may not."""
        cells = self.columns[column][:100]
        return 2 * sum(map(is_number, cells)) >= len(cells)

    def measurements(self) -> list[int]:
        """The columns of numbers, other than ids and the unnamed index that pandas and R write."""
        named = [index for index, name in enumerate(self.header) if name.strip() and index != self.find("id")]
        if columns := list(filter(self.is_numeric, named)):
            return columns
        raise FileError(self.path, f"none of its columns {self.header} holds numbers. Check its first line.")

    def numbers(self, columns: Sequence[int]) -> Array:
        """Finite numbers, with one row a point."""
        self._settle_decimal_mark(columns)
        return np.column_stack([self._parse(column) for column in columns])

    def _settle_decimal_mark(self, columns: Sequence[int]) -> None:
        joined = {column: "".join(self.columns[column]) for column in columns}
        if not (with_commas := [column for column in columns if "," in joined[column]]):
            return
        cells = [(cell, row, c) for c in with_commas for row, cell in enumerate(self.columns[c]) if "," in cell]
        if pointed := [column for column in columns if "." in joined[column]]:
            line, cell = next(pair for pair in zip(self.lines, self.columns[pointed[0]], strict=True) if "." in pair[1])
            cause = f"with a comma, and line {line} has {cell!r}. Use one decimal mark, and no thousands separators"
        elif self.decimal != "," and all(_THOUSANDS.fullmatch(cell.strip()) for cell, _, _ in cells):
            cause = "whose comma could mark decimals or thousands. Use decimal points, and no thousands separators"
        else:
            self.decimal = ","
            return
        raise self._complaint(*cells[0][1:], cause)

    def _parse(self, column: int) -> Array:
        cells = self.columns[column]
        cells = [cell.replace(",", ".") for cell in cells] if self.decimal == "," else cells
        with suppress(ValueError):
            values = np.fromiter(map(float, cells), float, len(cells))
            if np.isfinite(values).all():
                return values
        row = next(row for row, cell in enumerate(cells) if not (is_number(cell) and np.isfinite(float(cell))))
        raise self._complaint(row, column, "which is not a finite number. Correct it, or delete the row")

    def _complaint(self, row: int, column: int, cause: str) -> FileError:
        cell, title = self.columns[column][row], self.header[column].strip()
        return FileError(self.path, f"line {self.lines[row]} has {cell!r} in column {title!r}, {cause}.")

    def cells(self, values: Array) -> list[str]:
        """Numbers as this table spells them."""
        return [f"{value:.7g}".replace(".", self.decimal) for value in values.tolist()]

    def write(self, path: Path, changes: Mapping[int | str, Sequence[str]]) -> None:
        """Write the table with some columns replaced, by index, and others added, by name."""
        header = self.header + [name for name in changes if isinstance(name, str)]
        columns = [changes.get(index, cells) for index, cells in enumerate(self.columns)]
        columns += [cells for name, cells in changes.items() if isinstance(name, str)]
        # Excel needs the byte-order mark to read UTF-8, so a table that came with one keeps it.
        with self.path.open("rb") as source:
            encoding = "utf-8-sig" if source.read(3) == b"\xef\xbb\xbf" else "utf-8"
        separator = self.separator
        if (ending := path.suffix.lower()) != self.path.suffix.lower():
            separator = "\t" if ending == ".tsv" else ";" if self.decimal == "," else ","
        with path.open("w", newline="", encoding=encoding) as stream:
            writer = csv.writer(stream, delimiter=separator)
            writer.writerow(header)
            writer.writerows(zip(*columns, strict=True))


def read_rows(
    path: Path, *, plain: bool = False, comments: tuple[str, ...] = ()
) -> tuple[list[int], list[list[str]], str]:
    """The line numbers and cells of the rows that are not blank, and their separator.

    In a `plain` file, spaces may separate the cells, and lines that start with one of `comments` are skipped.
    """
    with blaming(path), path.open(newline="", encoding="utf-8-sig") as stream:
        text = stream.readlines()
    if plain:
        text = ["" if line.lstrip().startswith(comments) else line for line in text]
    start = next((index for index, line in enumerate(text) if line.strip()), None)
    if start is None:
        raise FileError(path, "the file is empty. Save it again.")
    first = re.sub('".*?"', "", text[start].strip() if plain else text[start])
    # A comma beside another separator is part of a name or a number.
    separator = next((mark for mark in "\t;," if mark in first), " " if plain else ",")
    if re.fullmatch(r"sep=.\s*", first):
        separator, text[start] = first[4], ""
    if separator == " ":
        text = [line.strip().replace("\t", " ") for line in text]
    reader = csv.reader(text, delimiter=separator, skipinitialspace=True, strict=True)
    lines, rows = [], []
    try:
        for row in reader:
            if "".join(row).strip():
                lines.append(reader.line_num)
                rows.append(row)
    except csv.Error as error:
        line = lines[-1] + 1 if lines else 1
        raise FileError(path, f"a quotation mark on or after line {line} is out of place ({error}).") from None
    return lines, rows, separator


def as_table(path: Path, header: list[str], lines: list[int], rows: list[list[str]], separator: str) -> Table:
    """Refuse rows that have more cells than the header has names."""
    if not rows:
        raise FileError(path, "it has no rows of data.")
    if 2 * sum(map(bool, header)) < max(sum(map(bool, row)) for row in rows[:5]):
        raise FileError(
            path, f"it starts with {header}, which names too few columns. Delete any title above the names."
        )
    for line, row in zip(lines, rows, strict=True):
        if len(row) > len(header) and "".join(row[len(header) :]).strip():
            raise FileError(
                path,
                f"line {line} has {len(row)} cells, but the first line has {len(header)}. Delete any title above "
                "the column names, and quote cells that hold the separator, such as numbers with decimal commas.",
            )
    columns: list[Sequence[str]] = [cells[1:] for cells in zip_longest(header, *rows, fillvalue="")]
    return Table(path, header, columns[: len(header)], lines, separator)


def read_table(path: Path) -> Table:
    """Read a table whose first row names its columns."""
    lines, rows, separator = read_rows(path)
    header = rows[0] if rows else []
    if header and all(map(is_number, header)) and (len(set(header)) < len(header) or not "".join(header).isdigit()):
        raise FileError(path, f"line {lines[0]} holds numbers. Add a first line that names the columns.")
    return as_table(path, header, lines[1:], rows[1:], separator)
