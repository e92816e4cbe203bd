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

_MISSING = ("NA", "N/A", "#N/A", "NAN", "NULL")  # as R, spreadsheets, NumPy and databases write it


def refine_table(job: Job, options: Options, kind: str, unknown: str | None) -> Report:
    cloud = Cloud(job, options)
    result, before, names = _from_labels(cloud, unknown) if kind == "labels" else _from_scores(cloud, kind)
    if job.preview:
        from .previews import View

        view = View(cloud)
        view.save(job.preview, view.labels(before, legend=False), view.labels(result.labels, names=names), legend=1.2)
    changed = float((result.labels != before).mean())
    found = facts(result, before.shape) | {"kind": kind, "classes": len(names), "names": names, "changed": changed}
    listed = f" ({', '.join(names)})" if len(names) <= 8 else ""
    return Report(f"{len(before)} points, {len(names)} classes{listed}, {changed:.1%} changed", found)


def _from_scores(cloud: Cloud, kind: Any) -> tuple[Any, Array, list[str]]:
    job, options = cloud.job, cloud.options
    columns = cloud.columns() if options.columns or kind != "probabilities" else _probability_columns(cloud)
    (scores, arguments), names = cloud.read(columns), cloud.names(columns)
    if kind == "probabilities":
        scores = _summing_to_one(cloud, scores, names)
    if len(columns) == 1:
        scores = np.hstack([1 - scores if kind == "probabilities" else 0 * scores, scores])
        names.insert(0, f"not {names[0]}")
    result = qf.refine_labels(scores, kind=kind, **arguments, **method(job, options))
    safe = list(map(as_text, names))
    changes: Changes = {cloud.new_name("label"): [safe[label] for label in result.labels.tolist()]}
    outputs = {job.output: (result.labels, changes)}
    if job.probabilities:
        soft = result.probabilities
        outputs[job.probabilities] = soft, cloud.replaced(columns, soft[:, -len(columns) :]) | changes
    cloud.save(outputs)
    return result, scores.argmin(-1) if kind == "costs" else scores.argmax(-1), names


def _from_labels(cloud: Cloud, unknown: str | None) -> tuple[Any, Array, list[str]]:
    job, table = cloud.job, cloud.table
    [column, *more] = cloud.columns("label", "class")
    if more:
        raise ValueError("--kind labels takes one column.")
    before, names = _coded(table.columns[column], unknown)
    if not names:
        raise FileError(job.input, f"its column {table.header[column]!r} has no labels.")
    if unknown is None and (missing := [name for name in names if canonical(name).upper() in _MISSING]):
        raise FileError(
            job.input,
            f"line {table.lines[table.columns[column].index(missing[0])]} has the label {missing[0]!r}. "
            f"Pass --unknown {missing[0]!r} to fill such cells in, or --unknown '' if it is a class.",
        )
    result = qf.refine_labels(before, kind="labels", unknown=-1, **cloud.read([])[1], **method(job, cloud.options))
    # A point that no label reaches stays as it was, and is -1 in an array.
    cells = [
        names[k] if k >= 0 else cell for k, cell in zip(result.labels.tolist(), table.columns[column], strict=True)
    ]
    keys = [vertex_key(canonical(name)) for name in names]
    whole = all(key.removeprefix("-").isdecimal() for key in keys)
    values = np.array([*map(int, keys), -1])[result.labels] if whole else np.array(cells)
    changes: Changes = {column: cells}
    outputs = {job.output: (values, changes)}
    if job.probabilities:
        soft = result.probabilities
        added: Changes = {cloud.new_name(f"p_{key}"): table.cells(row) for key, row in zip(keys, soft.T, strict=True)}
        outputs[job.probabilities] = soft, changes | added
    cloud.save(outputs)
    return result, before, names


def _coded(cells: Sequence[str], unknown: str | None) -> tuple[Array, list[str]]:
    """A number for each cell, with -1 for blank and unknown ones, and the first spelling of each class."""
    keys = {cell: vertex_key(canonical(cell)) for cell in dict.fromkeys(cells)}
    blanks = "", vertex_key(canonical(unknown or ""))
    spellings = {key: cell for cell, key in reversed(keys.items()) if key not in blanks}
    order = sorted(spellings, key=lambda key: (len(key) if key.isdecimal() else np.inf, key))
    numbers = {key: number for number, key in enumerate(order)}
    return np.array([numbers.get(keys[cell], -1) for cell in cells]), [spellings[key] for key in order]


def _probability_columns(cloud: Cloud) -> list[int]:
    """The columns that mostly hold numbers from 0 to 1, other than coordinates and names."""
    table = cloud.table

    def fits(column: int) -> bool:
        cells = table.columns[column][:100]
        numbers = [float(cell.replace(",", ".")) for cell in cells if is_number(cell)]
        return 0 <= float(np.median(numbers)) <= 1

    taken = {*cloud.features, *map(table.find, ("label", "class", "x", "y", "z"))}
    if columns := [index for index in table.measurements() if index not in taken and fits(index)]:
        return columns
    raise FileError(
        table.path,
        f"none of its columns {table.header} holds probabilities. Say which to use with --columns and --kind.",
    )


def _summing_to_one(cloud: Cloud, scores: Array, names: list[str]) -> Array:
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
    return scores / sums[:, None] if len(names) > 1 else scores
