"""What the quality scripts share: the cases by name, the peers' errors, and quiverflow's call for a case."""

import argparse
import json
from functools import partial
from pathlib import Path

import cases
import more_cases
import numpy as np

import quiverflow as qf

PEER_ERRORS = Path(__file__).parent / "peer_errors.json"
MAIN, FURTHER = (
    {make.__name__: make for make in group} for group in (cases.LABELLINGS + cases.FIELDS, more_cases.CASES)
)


def from_command_line(description):
    """The cases that were asked for, each a function of a seed."""
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("names", nargs="*", default=[*MAIN, *FURTHER], help=", ".join(MAIN | FURTHER))
    parser.add_argument("--street", type=Path, help="street.npz, without which that case is left out")
    arguments = parser.parse_args()
    known = MAIN | FURTHER | {"street": partial(cases.street, path=arguments.street)}
    return {name: known[name] for name in arguments.names if name != "street" or arguments.street}


def peer_errors():
    return json.loads(PEER_ERRORS.read_text())


def best_peer(name):
    """The name, error and settings of the tuned peer with the least error on a case."""
    rows = [(peer, row["error"], row["settings"]) for peer, row in peer_errors()[name].items() if peer != "input"]
    return min(rows, key=lambda row: row[1])


def solve(case, effort="default"):
    """quiverflow's result, with no settings."""
    if isinstance(case, cases.Field):
        task = {"directions": qf.smooth_directions, "axes": qf.smooth_axes, "tensors": qf.principal_axes}[case.kind]
        return task(case.values, effort=effort)
    graph = None if case.features is None else qf.knn_graph(case.features)
    return qf.refine_labels(case.probabilities, guide=case.guide, spacing=case.spacing, graph=graph, effort=effort)


def answer(result):
    return result.labels if hasattr(result, "labels") else result.vectors


def log_loss(case, probabilities):
    chosen = np.take_along_axis(probabilities, case.truth[..., None], -1)[case.truth >= 0]
    return -np.log(np.maximum(chosen, 1e-6)).mean()
