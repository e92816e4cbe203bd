import json

import numpy as np
import pytest
from numpy.testing import assert_array_equal

from quiverflow.automata import MeasureOnce, WordError, from_json, repeat

# Version 1, as written by hand. It must open in every release.
CYCLE = {
    "format": "quiverflow-automaton",
    "version": 1,
    "kind": "measure-once",
    "convention": "rows",
    "states": ["x", "y", "z"],
    "initial": "x",
    "accepting": ["y"],
    "transitions": {"a": [[0, [0, 1], 0], [0, 0, 1], [1, 0, 0]]},
}


@pytest.mark.parametrize("alphabet", ["aλ", [3, 1]])
def test_a_round_trip_is_exact(kind, alphabet, random_machine):
    machine = random_machine(kind, alphabet=alphabet)
    loaded = from_json(machine.to_json())
    assert (type(loaded), loaded.alphabet) == (type(machine), machine.alphabet)
    assert loaded.to_json() == machine.to_json()
    assert_array_equal(loaded.transitions[alphabet[0]], machine.transitions[alphabet[0]])


def test_a_round_trip_remembers_that_matrices_were_typed():
    loaded = from_json(MeasureOnce({"a": [[0.6235, -0.7818], [0.7818, 0.6235]]}).to_json())
    with pytest.raises(WordError, match="too long"):
        loaded.probability(repeat("a", 70_000))


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_the_convention_is_obeyed(encoding):
    for convention, expected in ("rows", [0, 1, 0]), ("columns", [0, 0, 1]):
        machine = from_json(json.dumps(CYCLE | {"convention": convention}).encode(encoding))
        assert machine.probabilities(["", "a", "aa"]).tolist() == expected


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"convention": None}, '"convention" is missing. Say "columns"'),
        ({"version": 2}, '"version" is 2'),
        ({"format": "other"}, "not an automaton"),
        ({"kind": "once"}, "kind is 'once'"),
        ({"acepting": []}, '"acepting" is unknown'),
        ({"rejecting": ["x"]}, 'no "rejecting" field'),
        ({"alphabet": ["b"]}, "must match the symbols"),
        ({"transitions": []}, '"transitions" must be a JSON object'),
        ({"transitions": {"a": [["1/2"]]}}, "Entry 0 of row 0 of the matrix of 'a' is \"1/2\""),
        ({"transitions": {"a": [[np.nan]]}}, "is NaN"),
        ({"transitions": {"a": [[1, 0], [1]]}}, "rows of unequal length"),
        ({"transitions": {"a": 1}}, "Expected a list of rows"),
        ({"initial": {}}, "initial must hold numbers"),
        ({"accepting": 1.5}, "accepting has 1.5, which is not a state"),
        ({"states": [[], 1, 2]}, '"states" must list strings or integers'),
    ],
)
def test_a_bad_field_is_named(changes, message):
    with pytest.raises(ValueError, match=message):
        from_json(json.dumps(CYCLE | changes))


@pytest.mark.parametrize(("text", "message"), [("{,}", "line 1 column 2"), ('{"a": 1, "a": 2}', '"a" appears twice')])
def test_bad_json_is_refused(text, message):
    with pytest.raises(ValueError, match=message):
        from_json(text)


def test_symbols_that_json_would_change_are_refused():
    with pytest.raises(ValueError, match=r"symbol \(0, 1\) cannot be written"):
        MeasureOnce({(0, 1): np.eye(2)}).to_json()
