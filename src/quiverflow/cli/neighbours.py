"""Who is next to whom, for points: an edge list, or nearest neighbours."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import quiverflow as qf

from ..checks import Array
from ..io.formats import TABLES, open_raster, suffix
from ..io.lists import read_edges
from ..io.safety import FileError
from ..io.tables import Table, read_table
from .jobs import Job


def coordinate_columns(table: Table) -> list[int]:
    """The columns x, y and z, as far as they go. A lone z is a height, beside coordinates with other names."""
    found = {name: index for name in "xyz" if (index := table.find(name)) is not None}
    return list(found.values()) if "xyz".startswith("".join(found)) else []


def edge_graph(path: Path, count: int, names: Sequence[str] | None = None) -> Any:
    edges, weights = read_edges(path, count, names)
    return qf.Graph.from_edges(edges, weights, n_vertices=count)


def array_graph(job: Job, count: int) -> tuple[Any, Array | None]:
    """The graph over the rows of an array, and their coordinates if there are any."""
    points: Any = None
    if path := job.companion("points"):
        if suffix(path) in TABLES:
            table = read_table(path)
            points = table.numbers(coordinate_columns(table) or table.measurements())
        else:
            points = open_raster(path).load()
        if len(points) != count:
            raise FileError(path, f"it has {len(points)} points, but {job.input} has {count} rows.")
    edges = job.companion("graph")
    return edge_graph(edges, count) if edges else qf.knn_graph(points), points
