"""One table of points as arguments for a task, and the table again with its results."""

from collections.abc import Mapping, Sequence
from contextlib import ExitStack
from pathlib import Path
from typing import Any

import numpy as np

import quiverflow as qf

from ..checks import Array
from ..io.formats import TABLES, format_of, suffix
from ..io.rasters import Notes
from ..io.safety import FileError, blaming, replacing
from ..io.tables import canonical, read_table
from .choices import GIB, memory
from .jobs import Job
from .neighbours import coordinate_columns, edge_graph
from .options import Options

# Each cell becomes a Python string, and each row a vertex with its neighbours.
_MEMORY_PER_BYTE = 30

Changes = dict[int | str, Sequence[str]]


class Cloud:
    def __init__(self, job: Job, options: Options) -> None:
        options.refuse("a table", "mask", "key", "axes", "channel_axis", "batch_axis", "like", "points", "scheduler")
        if "guide" in job.companions:
            raise ValueError("--guide does not apply to a table. Add the guide's columns to --features.")
        for path in filter(None, (job.output, job.probabilities)):
            if suffix(path) not in (*TABLES, ".npy", ".npz"):
                raise FileError(path, "a table's result is a table or an array. Write .csv or .npy.")
        limit = memory(options)
        with blaming(job.input):
            needed = job.input.stat().st_size * _MEMORY_PER_BYTE
        if needed > limit:
            raise FileError(
                job.input, f"it needs about {needed / GIB:.3g} GiB of memory, and the limit is {limit / GIB:.3g} GiB."
            )
        self.job, self.options, self.table = job, options, read_table(job.input)
        self.features = self.table.select(options.features) if options.features else coordinate_columns(self.table)
        if not (self.features or options.graph or options.spacing):
            raise FileError(
                job.input,
                f"its first line names {self.table.header}, and not x and y. Pass --features with the columns of "
                "coordinates, --graph with an edge list, or --spacing 1 for a sequence.",
            )
        self.points: Array | None = None

    def columns(self, *usual: str) -> list[int]:
        """The columns that the user chose, or else the first `usual` list that the table has."""
        if self.options.columns:
            return self.table.select(self.options.columns)
        for names in usual:
            if all(self.table.find(name) is not None for name in names.split(",")):
                return self.table.select(names)
        raise FileError(self.job.input, f"its columns are {self.table.header}. Pass --columns with those to clean up.")

    def names(self, columns: Sequence[int]) -> list[str]:
        return [self.table.header[column].strip() for column in columns]

    def read(self, columns: Sequence[int]) -> tuple[Array, dict[str, Any]]:
        """The numbers in `columns`, and what a task needs to know of the points."""
        count = len(self.table.lines)
        numbers = self.table.numbers([*columns, *self.features]) if columns or self.features else np.empty((count, 0))
        values, points = np.hsplit(numbers, [len(columns)])
        self.points = points if self.features else None
        if edges := self.job.companion("graph"):
            return values, {"graph": edge_graph(edges, count, self._ids())}
        return values, {"spacing": (1,)} if self.options.spacing else {"graph": qf.knn_graph(points)}

    def _ids(self) -> list[str] | None:
        if (column := self.table.find("id")) is None:
            return None
        lines: dict[str, int] = {}
        for line, cell in zip(self.table.lines, self.table.columns[column], strict=True):
            if (first := lines.setdefault(canonical(cell), line)) != line:
                raise FileError(self.job.input, f"lines {first} and {line} have the same id, {cell!r}.")
        return list(lines)

    def replaced(self, columns: Sequence[int], values: Array) -> Changes:
        rows = values.reshape(len(values), -1).T
        return {column: self.table.cells(row) for column, row in zip(columns, rows, strict=True)}

    def new_name(self, name: str) -> str:
        taken = {canonical(title).casefold() for title in self.table.header}
        while name in taken:
            name = f"refined_{name}"
        return name

    def save(self, outputs: Mapping[Path, tuple[Array, Changes]]) -> None:
        """Write each result as an array or as changes to the table, as its name asks."""
        with ExitStack() as stack:
            for path, (values, changes) in outputs.items():
                scratch = stack.enter_context(replacing(path))
                if suffix(path) in TABLES:
                    self.table.write(scratch, changes)
                elif write := format_of(path).write:
                    write(scratch, values, "", Notes())
