"""Time the tasks, their choice of settings included, beside the peers with their tuned settings.

Usage, on one core: taskset -c 0 python benchmarks/quality/speed.py [SIDE ...]
"""

import sys
import timeit
from dataclasses import fields, replace
from functools import partial

import cases
import numpy as np
import peers
import suite

CASES = {"coarse_network": "guided crf", "facets": "tv", "stripes": "tv", "fibres": "tv"}


def tiled(case, side):
    """The case, mirrored or cropped to a square."""

    def resized(array):
        grown = [(0, max(0, side - length)) for length in array.shape[:2]] + [(0, 0)] * (array.ndim - 2)
        return np.pad(array[:side, :side], grown, "symmetric")

    arrays = {field.name: getattr(case, field.name) for field in fields(case)}
    return replace(case, **{name: resized(array) for name, array in arrays.items() if isinstance(array, np.ndarray)})


def milliseconds(function, repeats):
    return 1e3 * min(timeit.repeat(function, number=1, repeat=repeats))


def main(sides):
    print("| case | size | peer | default | high |\n| --- | --- | --- | --- | --- |")
    for side in sides:
        repeats = max(1, min(30, 200_000 // side**2))
        for name, peer in CASES.items():
            case = tiled(getattr(cases, name)(1), side)
            run, settings = peers.peers_for(case)[peer][0], suite.peer_errors()[name][peer]["settings"]
            theirs = milliseconds(partial(run, case, *settings), repeats)
            ours = [milliseconds(partial(suite.solve, case, effort), repeats + 1) for effort in ("default", "high")]
            cells = " | ".join(
                f"{time:.3g} ms ({theirs / time:.1f}x)" if time < 1e3 else f"{time:.0f} ms ({theirs / time:.1f}x)"
                for time in ours
            )
            print(f"| {name} | {side}² | {theirs:.0f} ms, {peer} | {cells} |", flush=True)


if __name__ == "__main__":
    main([int(side) for side in sys.argv[1:]] or [32, 192, 1024])
