"""Time the tasks, their choice of settings included, beside the peers with their tuned settings.

Usage: python benchmarks/quality/speed.py [SIDE ...]. It uses one core.
"""

import sys
from dataclasses import fields, replace
from functools import partial
from itertools import product
from pathlib import Path

import cases
import numpy as np
import peers
import suite

sys.path.append(str(Path(__file__).parents[1]))
from timing import figure, header, keep_to_cores, ratio, row, seconds

CASES = {"coarse_network": "guided crf", "facets": "tv", "stripes": "tv", "fibres": "tv"}


def tiled(case, side):
    """The case, mirrored or cropped to a square."""

    def resized(array):
        grown = [(0, max(0, side - length)) for length in array.shape[:2]] + [(0, 0)] * (array.ndim - 2)
        return np.pad(array[:side, :side], grown, "symmetric")

    arrays = {field.name: getattr(case, field.name) for field in fields(case)}
    return replace(case, **{name: resized(array) for name, array in arrays.items() if isinstance(array, np.ndarray)})


def main(sides):
    keep_to_cores(1)
    header("case", "size", "peer", "default", "high")
    for side, (name, peer) in product(sides, CASES.items()):
        case = tiled(getattr(cases, name)(1), side)
        run, settings = peers.peers_for(case)[peer][0], suite.peer_errors()[name][peer]["settings"]
        theirs = seconds(partial(run, case, *settings), 30)
        ours = [seconds(partial(suite.solve, case, effort), 30, patience=4) for effort in ("default", "high")]
        cells = [f"{figure(1e3 * time)} ms, {ratio(theirs, time)}" for time in ours]
        row(name, f"{side}²", f"{figure(1e3 * theirs)} ms, {peer}", *cells)


if __name__ == "__main__":
    main([int(side) for side in sys.argv[1:]] or [32, 192, 1024])
