"""Input past a stated limit is refused before memory is spent on it, and no kernel reads past an array."""

import os
import subprocess
import sys
from pathlib import Path

import pytest

CAPPED = """
import resource, sys
import numpy as np
import quiverflow as qf

def huge(*shape, dtype="f4"):
    return np.broadcast_to(np.zeros((), dtype), shape)

resource.setrlimit(resource.RLIMIT_DATA, (2**30, 2**30))
for call in sys.argv[1:]:
    try:
        exec(call)
        print("accepted")
    except (ValueError, MemoryError) as error:
        print(type(error).__name__, error)
"""
REFUSALS = {
    "qf.flow(huge(300, 300, 70_000), qf.grid_graph((300, 300)))": "65,536",
    "qf.flow(huge(300, 300, 257, 257), qf.grid_graph((300, 300)))": "256",
    "qf.grid_graph((9000, 9000), radius=257)": "256",
    "qf.grid_graph((9000, 9000), radius=3, guide=huge(9000, 9000))": "2,147,483,647",
    "qf.knn_graph(huge(200_000, 3), k=20_000)": "2,147,483,647",
    "qf.Graph.from_edges([(0, 2**40)])": "2,147,483,647",
    "qf.flow(np.zeros((3, 2)), qf.grid_graph(3), time=1e12, method='euler')": "steps",
    "qf.refine_labels(huge(3000, 3000, 1001), kind='logits')": "limit is 1000",
    "qf.smooth_axes(huge(3000, 3000, 101))": "limit is 100",
    "qf.segment(huge(3000, 3000, 3), n_classes=1001)": "limit is 1000",
}


@pytest.mark.skipif(sys.platform != "linux", reason="needs a cap on memory")
def test_refusals_fit_in_a_gibibyte():
    variables = os.environ | {"OPENBLAS_NUM_THREADS": "1"}
    done = subprocess.run([sys.executable, "-c", CAPPED, *REFUSALS], env=variables, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    for (call, limit), line in zip(REFUSALS.items(), done.stdout.splitlines(), strict=True):
        assert line.startswith("ValueError"), (call, line)
        assert limit in line, call


def test_the_property_tests_pass_with_bounds_checks():
    folders = [Path(__file__).parent / name for name in ("flows", "graphs", "tasks")]
    command = [sys.executable, "-m", "pytest", "-q", "-p", "no:cacheprovider", "-m", "hypothesis", *folders]
    done = subprocess.run(command, env=os.environ | {"NUMBA_BOUNDSCHECK": "1"}, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout
