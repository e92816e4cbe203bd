"""The JSON form of an automaton."""

import json
from numbers import Integral
from typing import Any

from quiverflow.checks import Array, check_choice

FORMAT, VERSION = "quiverflow-automaton", 1
_REQUIRED = ("format", "version", "kind", "convention", "initial", "accepting", "transitions")
_OPTIONAL = ("states", "alphabet", "rejecting", "start", "end", "uncertainty")


def write(machine: Any) -> str:
    """One field a line, and one row of a matrix a line."""
    for role, names in ("symbol", machine.alphabet), ("state", machine.states):
        if odd := [name for name in names if not isinstance(name, (str, Integral))]:
            raise ValueError(f"The {role} {odd[0]!r} cannot be written as JSON. Use strings or integers.")
    if len({str(symbol) for symbol in machine.alphabet}) < len(machine.alphabet):
        raise ValueError(f"Two of the symbols {machine.alphabet} would be written alike. Rename one.")
    fields = {
        "format": FORMAT,
        "version": VERSION,
        "kind": machine.kind,
        "convention": "columns",
        "states": machine.states,
        "alphabet": machine.alphabet,
        "initial": _entries(machine.initial),
        "accepting": machine.accepting,
        "rejecting": machine.rejecting if machine.kind == "measure-many" else None,
        "uncertainty": {str(symbol): error for symbol, error in machine.uncertainty.items()},
    }
    texts = {key: _dump(value) for key, value in fields.items() if value is not None}
    texts |= {key: _rows(getattr(machine, key), "  ") for key in ("start", "end") if getattr(machine, key) is not None}
    matrices = {str(symbol): _rows(matrix, "    ") for symbol, matrix in machine.transitions.items()}
    return _object(texts | {"transitions": _object(matrices, "  ")}, "") + "\n"


def read(text: str | bytes) -> tuple[str, dict[str, Any]]:
    """The kind of the automaton, and the arguments of its constructor."""
    fields = _parse(text)
    kind = fields["kind"]
    check_choice(kind, ("measure-once", "measure-many"), "kind")
    if kind == "measure-once" and "rejecting" in fields:
        raise ValueError('A measure-once automaton has no "rejecting" field. Remove it, or use "measure-many".')
    for key, wanted in {"transitions": dict, "uncertainty": dict, "states": list, "alphabet": list}.items():
        if not isinstance(fields.get(key, wanted()), wanted):
            raise ValueError(f'"{key}" must be a JSON {"object" if wanted is dict else "list"}.')
    for key in "states", "alphabet":
        if not all(isinstance(name, (str, int)) for name in fields.get(key, ())):
            raise ValueError(f'"{key}" must list strings or integers.')
    matrices, alphabet = fields["transitions"], fields.get("alphabet", list(fields["transitions"]))
    if sorted(map(str, alphabet)) != sorted(matrices) or not set(fields.get("uncertainty", ())) <= set(matrices):
        raise ValueError(f'"alphabet" and "uncertainty" must match the symbols in "transitions": {list(matrices)}.')
    arguments: dict[str, Any] = {
        key: fields[key] for key in ("convention", "states", "accepting", "rejecting") if key in fields
    }
    arguments |= {key: _matrix(fields[key], f'"{key}"') for key in ("start", "end") if key in fields}
    initial = fields["initial"]
    return kind, arguments | {
        "initial": _vector(initial, '"initial"') if isinstance(initial, list) else initial,
        "transitions": {symbol: _matrix(matrices[str(symbol)], f"the matrix of {symbol!r}") for symbol in alphabet},
        "uncertainty": {symbol: fields.get("uncertainty", {}).get(str(symbol), 0) for symbol in alphabet},
    }


def _parse(text: str | bytes) -> dict[str, Any]:
    try:
        fields = json.loads(text.removeprefix("\ufeff") if isinstance(text, str) else text, object_pairs_hook=_unique)
    except (json.JSONDecodeError, UnicodeDecodeError, RecursionError) as error:
        raise ValueError(f"The automaton is not valid JSON: {error}.") from None
    if not isinstance(fields, dict) or fields.get("format") != FORMAT:
        raise ValueError(f'This JSON is not an automaton: it lacks the field "format": "{FORMAT}".')
    if (version := fields.get("version", VERSION)) != VERSION:
        raise ValueError(f'"version" is {version!r}, and this release reads {VERSION}. A newer quiverflow may read it.')
    fields = {key: value for key, value in fields.items() if value is not None}
    if unknown := [key for key in fields if key not in _REQUIRED + _OPTIONAL]:
        raise ValueError(f'The field "{unknown[0]}" is unknown. The fields are {", ".join(_REQUIRED + _OPTIONAL)}.')
    if missing := [key for key in _REQUIRED if key not in fields]:
        advice = ' Say "columns" if a symbol maps v to U v, or "rows" if to v U.' * (missing[0] == "convention")
        raise ValueError(f'The field "{missing[0]}" is missing.{advice}')
    return fields


def _unique(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    fields: dict[str, Any] = {}
    for key, value in pairs:
        if key in fields:
            raise ValueError(f'The key "{key}" appears twice. Keep one.')
        fields[key] = value
    return fields


def _matrix(rows: Any, name: str) -> list[list[complex]]:
    if not isinstance(rows, list) or not all(isinstance(row, list) for row in rows):
        raise ValueError(f"Expected a list of rows for {name}, not {_dump(rows)[:40]}.")
    return [_vector(row, f"row {place} of {name}") for place, row in enumerate(rows)]


def _vector(entries: list[Any], name: str) -> list[complex]:
    pairs = [entry if isinstance(entry, list) else [entry, 0] for entry in entries]
    for place, pair in enumerate(pairs):
        if len(pair) != 2 or not all(type(part) in (int, float) and abs(part) < 1e100 for part in pair):
            found = _dump(entries[place])[:40]
            raise ValueError(f"Entry {place} of {name} is {found}. Write a finite number, or [real, imaginary].")
    return [complex(*pair) for pair in pairs]


def _entries(vector: Array) -> list[Any]:
    return [[entry.real, entry.imag] if entry.imag else entry.real for entry in vector.tolist()]


def _rows(matrix: Array, indent: str) -> str:
    return "[\n" + ",\n".join(f"{indent}  {_dump(_entries(row))}" for row in matrix) + f"\n{indent}]"


def _object(texts: dict[str, str], indent: str) -> str:
    return "{\n" + ",\n".join(f"{indent}  {_dump(key)}: {text}" for key, text in texts.items()) + f"\n{indent}}}"


def _dump(value: Any) -> str:
    return json.dumps(value, default=int)
