"""Print the tables of docs/accuracy.md: errors on seeds 1 to 3 beside the best tuned peer's, and log losses.

Usage: python benchmarks/quality/accuracy.py [CASE ...] [--street street.npz]
"""

from unittest import mock

import cases
import numpy as np
import suite
from scipy.stats import gmean

import quiverflow as qf
from quiverflow.tasks.automatic import finish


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
    """The errors of default, of high, and of high with a linear filter or nothing for the flow. Then log losses."""
    results = [suite.solve(case, effort) for effort in ("default", "high")]
    for substitute in linear_filter, lambda *_: None:
        with mock.patch.object(finish, "flow", substitute):
            results.append(suite.solve(case, "high"))
    errors = [case.error(suite.answer(result)) for result in results]
    if isinstance(case, cases.Field):
        return errors
    return errors + [suite.log_loss(case, each.probabilities) for each in (case, *results[:2])]


def print_table(header, rows):
    for row in header, ["---"] * len(header), *rows:
        print("|", " | ".join(row), "|")
    print()


def print_errors(figures):
    rows, ratios = [], []
    for name, errors in figures.items():
        peer, best, _ = suite.best_peer(name)
        ratios.append(errors[:4] / best)
        ours = [f"{error:.2f} ({error / best:.2f})" for error in errors[:4]]
        rows.append([name, f"{suite.peer_errors()[name]['input']['error']:.2f}", f"{best:.2f}, {peer}", *ours])
    for title, summary in ("geometric mean", gmean), ("worst", np.max):
        rows.append([f"**{title}**", "", "", *(f"**{ratio:.3f}**" for ratio in summary(ratios, axis=0))])
    print_table(["case", "input", "best tuned peer", "default", "high", "high, linear filter", "high, no flow"], rows)


def clean_movement(case, effort):
    return case.error(qf.smooth_directions(case.truth.astype("f4"), effort=effort).vectors)


def main():
    makers = suite.from_command_line(__doc__)
    figures = {name: np.mean([measure(make(seed)) for seed in (1, 2, 3)], axis=0) for name, make in makers.items()}
    for group in suite.MAIN, suite.FURTHER:
        if chosen := {name: errors for name, errors in figures.items() if name in group}:
            print_errors(chosen)
    losses = [[name, *(f"{loss:.3f}" for loss in row[4:])] for name, row in figures.items() if len(row) > 4]
    print_table(["log loss", "input", "default", "high"], losses)
    clean = {
        name: [makers[name](seed) for seed in (1, 2, 3)]
        for name in ("facets", "waves", "normals", "chroma", "stain")
        if name in makers
    }
    moves = [
        [name, *(f"{np.mean([clean_movement(case, effort) for case in found]):.2f}°" for effort in ("default", "high"))]
        for name, found in clean.items()
    ]
    print_table(["clean field moves by", "default", "high"], moves)


if __name__ == "__main__":
    main()
