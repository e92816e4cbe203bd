"""`refine` on a table of points."""

from collections.abc import Sequence
from typing import Any

import numpy as np

import quiverflow as qf

from ..checks import Array
from ..io.lists import vertex_key
from ..io.safety import FileError
from ..io.tables import as_text, canonical, is_number
from .choices import facts, method
from .clouds import Changes, Cloud
from .jobs import Job
from .options import Options
from .running import Report


def refine_table(job: Job, options: Options, kind: str | None, unknown: str | None) -> Report:
    cloud = Cloud(job, options)
    kind = kind or ("probabilities" if unknown is None else "labels")
    if kind == "labels":
        [column, *more] = cloud.columns("label", "class")
        if more:
            raise ValueError("--kind labels takes one column.")
        before, names = _coded(cloud.table.columns[column], unknown)
        if not names:
            raise FileError(job.input, f"its column {cloud.names([column])[0]!r} has no labels.")
        result = qf.refine_labels(before, kind=kind, unknown=-1, **cloud.read([])[1], **method(job, options))
        # A point that no label reaches stays as it was.
        cells = [
            names[k] if k >= 0 else cell for k, cell in zip(result.labels, cloud.table.columns[column], strict=True)
        ]
        changes: Changes = {column: cells}
        whole = all(vertex_key(canonical(name)).isdecimal() for name in names)
        labels = np.array(
            [int(vertex_key(canonical(cell))) if k >= 0 else -1 for k, cell in zip(result.labels, cells, strict=True)]
            if whole
            else cells
        )
    else:
        columns = cloud.columns() if options.columns or kind != "probabilities" else _probability_columns(cloud)
        scores, arguments = cloud.read(columns)
        names = cloud.names(columns)
        if kind == "probabilities":
            _check_sums(cloud, scores, names)
        if len(columns) == 1:
            scores = np.hstack([1 - scores if kind == "probabilities" else 0 * scores, scores])
            names.insert(0, f"not {names[0]}")
        before = scores.argmin(-1) if kind == "costs" else scores.argmax(-1)
        result = qf.refine_labels(scores, kind=kind, **arguments, **method(job, options))
        labels, safe = result.labels, list(map(as_text, names))
        changes = {cloud.new_name("label"): [safe[label] for label in labels.tolist()]}
    outputs = {job.output: (labels, changes)}
    if job.probabilities:
        soft = result.probabilities
        if kind == "labels":
            added = {
                cloud.new_name(f"p_{name}"): cloud.table.cells(row) for name, row in zip(names, soft.T, strict=True)
            }
            outputs[job.probabilities] = soft, {**changes, **added}
        else:
            outputs[job.probabilities] = soft, {**cloud.replaced(columns, soft[:, -len(columns) :]), **changes}
    cloud.save(outputs)
    if job.preview:
        from .previews import View

        view = View(cloud)
        view.save(job.preview, view.labels(before, legend=False), view.labels(result.labels, names=names), legend=1.2)
    changed = float((result.labels != before).mean())
    found: dict[str, Any] = {"kind": kind, "classes": len(names), "names": names, "changed": changed}
    listed = f" ({', '.join(names)})" if len(names) <= 8 else ""
    return Report(
        f"{len(before)} points, {len(names)} classes{listed}, {changed:.1%} changed",
        facts(result, before.shape) | found,
    )


def _coded(cells: Sequence[str], unknown: str | None) -> tuple[Array, list[str]]:
    """A number for each cell, with -1 for blank and unknown ones, and the first spelling of each class."""
    keys = {cell: vertex_key(canonical(cell)) for cell in dict.fromkeys(cells)}
    spellings = {key: cell for cell, key in reversed(keys.items()) if key not in ("", canonical(unknown or ""))}
    order = sorted(spellings, key=lambda key: (len(key) if key.isdecimal() else np.inf, key))
    numbers = {key: number for number, key in enumerate(order)}
    return np.array([numbers.get(keys[cell], -1) for cell in cells]), [spellings[key] for key in order]


def _probability_columns(cloud: Cloud) -> list[int]:
    """The columns that mostly hold numbers from 0 to 1, other than coordinates and names."""
    table = cloud.table

    def fits(column: int) -> bool:
        cells = table.columns[column][:100]
        numbers = [float(cell.replace(",", ".")) for cell in cells if is_number(cell)]
        return table.is_numeric(column) and 0 <= np.median(numbers) <= 1

    taken = {*cloud.features, *map(table.find, ("id", "label", "class", "x", "y", "z"))}
    if columns := [
        index for index, name in enumerate(table.header) if name.strip() and index not in taken and fits(index)
    ]:
        return columns
    raise FileError(
        table.path,
        f"none of its columns {table.header} holds probabilities. Say which to use with --columns and --kind.",
    )


def _check_sums(cloud: Cloud, scores: Array, names: list[str]) -> None:
    """Spreadsheets round to two decimals, so each class may add half a hundredth."""
    sums = scores.sum(-1)
    wrong = (scores < 0).any(-1) | (sums > 1 if len(names) == 1 else abs(sums - 1) > min(0.0051 * len(names), 0.1))
    if wrong.any():
        row = wrong.argmax()
        raise FileError(
            cloud.table.path,
            f"on line {cloud.table.lines[row]}, the columns {names} hold {scores[row].tolist()}, which are not "
            "probabilities that sum to 1. Choose the classes with --columns, or pass --kind logits for raw scores.",
        )
    if len(names) > 1:
        scores /= sums[:, None]
