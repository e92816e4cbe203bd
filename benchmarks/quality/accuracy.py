"""Print the tables of docs/accuracy.md: errors on seeds 1 to 3 beside the best tuned peer's, and log losses.

Usage: python benchmarks/quality/accuracy.py [CASE ...] [--street street.npz]
"""

from dataclasses import replace
from unittest import mock

import cases
import numpy as np
import suite
from scipy.stats import gmean

import quiverflow as qf
from quiverflow.tasks.automatic import finish

EFFORTS, SEEDS = ("default", "high"), (1, 2, 3)


def linear_filter(graph, point, labels, step, count):
    """The flow's steps on the flow's graph, with Γ replaced by the multiple of the identity that has its size."""
    layout = graph.layout(point.shape[1], point.dtype)
    values = layout.unpack(point)[0]
    values[values == finish.EXCLUDED] = 0
    gain = 1 / np.ptp(values, axis=-1).mean() if labels else 0.5 / np.linalg.norm(values, axis=-1).mean()
    for _ in range(count):
        values += step * gain * graph.average(values)
    point[:] = layout.pack(values)


def measure(case):
    """The errors of default, of high, and of high with a linear filter or nothing for the flow."""
    results = [suite.solve(case, effort) for effort in EFFORTS]
    for substitute in linear_filter, lambda *_: None:
        with mock.patch.object(finish, "flow", substitute):
            results.append(suite.solve(case, "high"))
    return [case.error(suite.answer(result)) for result in results]


def harm(case):
    """The error, and then the log loss, of the input and of each effort."""
    found = [case.probabilities, *(suite.solve(case, effort).probabilities for effort in EFFORTS)]
    return [case.error(each.argmax(-1)) for each in found] + [suite.log_loss(case, each) for each in found]


def print_table(header, rows):
    for row in header, ["---"] * len(header), *rows:
        print("|", " | ".join(row), "|")
    print()


def print_errors(figures):
    rows, ratios = [], []
    for name, errors in figures.items():
        peer, best, _ = suite.best_peer(name)
        ratios.append(errors / best)
        ours = [f"{error:.2f} ({error / best:.2f})" for error in errors]
        rows.append([name, f"{suite.peer_errors()[name]['input']['error']:.2f}", f"{best:.2f}, {peer}", *ours])
    for title, summary in ("geometric mean", gmean), ("worst", np.max):
        rows.append([f"**{title}**", "", "", *(f"**{ratio:.3f}**" for ratio in summary(ratios, axis=0))])
    print_table(["case", "input", "best tuned peer", "default", "high", "high, linear filter", "high, no flow"], rows)


def clean_movement(fields, effort):
    return np.mean(
        [case.error(qf.smooth_directions(case.truth.astype("f4"), effort=effort).vectors) for case in fields]
    )


def main():
    makers = suite.from_command_line(__doc__)
    figures = {name: np.mean([measure(make(seed)) for seed in SEEDS], axis=0) for name, make in makers.items()}
    for group in suite.MAIN, suite.FURTHER:
        if chosen := {name: errors for name, errors in figures.items() if name in group}:
            print_errors(chosen)
    found = {name: [make(seed) for seed in SEEDS] for name, make in makers.items()}
    labellings = {name: each for name, each in found.items() if isinstance(each[0], cases.Labelling)}
    for name in [name for name, each in labellings.items() if each[0].guide is not None]:
        labellings[f"{name}, no guide"] = [replace(case, guide=None) for case in found[name]]
    means = {name: np.mean([harm(case) for case in each], axis=0) for name, each in labellings.items()}
    rows = [[name, *(f"{x:.2f}" for x in row[:3]), *(f"{x:.3f}" for x in row[3:])] for name, row in means.items()]
    print_table(["case", "input's error", *EFFORTS, "input's log loss", *EFFORTS], rows)
    clean = {name: each for name, each in found.items() if getattr(each[0], "kind", None) == "directions"}
    rows = [[name, *(f"{clean_movement(each, effort):.2f}°" for effort in EFFORTS)] for name, each in clean.items()]
    print_table(["a clean field moves by", *EFFORTS], rows)


if __name__ == "__main__":
    main()
