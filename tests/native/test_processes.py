"""What needs a process of its own: the disk cache, imports, signals and terminals."""

import multiprocessing
import os
import signal
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import quiverflow as qf

LONG_RUN = """
import numpy as np, quiverflow as qf
costs, graph = np.zeros((900, 900, 8), "f4"), qf.grid_graph((900, 900))
qf.flow(costs, graph, time=1)
print("started", flush=True)
qf.flow(costs, graph, time=1e7)
"""


def run(code, folder=None, **variables):
    done = subprocess.run(
        [sys.executable, "-c", code], cwd=folder, env=os.environ | variables, capture_output=True, text=True
    )
    assert done.returncode == 0, done.stderr
    return done.stdout


@pytest.fixture
def kernel_folder(tmp_path):
    (tmp_path / "helper.py").write_text("from quiverflow.native.compile import inline\n@inline\ndef step(): return 1\n")
    (tmp_path / "caller.py").write_text(
        "from helper import step\nfrom quiverflow.native.compile import kernel\n"
        "@kernel\ndef add(x): return x + step()\n"
    )
    return tmp_path


def test_a_cached_kernel_does_not_outlive_a_change_to_a_helper(kernel_folder):
    program, options = "import caller; print(caller.add(1))", {"NUMBA_DEBUG_CACHE": "1", "PYTHONDONTWRITEBYTECODE": "1"}
    assert "data saved" in run(program, kernel_folder, **options)
    again = run(program, kernel_folder, **options)
    assert "data loaded" in again
    assert again.split()[-1] == "2"
    helper = kernel_folder / "helper.py"
    helper.write_text(helper.read_text().replace("return 1", "return 5"))
    assert run(program, kernel_folder, **options).split()[-1] == "6"


def test_kernels_run_where_no_cache_can_be_written(kernel_folder):
    # A file in the way stops even root from making these folders.
    blocked = kernel_folder / "__pycache__"
    blocked.touch()
    folders = dict.fromkeys(["HOME", "XDG_CACHE_HOME", "NUMBA_CACHE_DIR"], str(blocked))
    assert run("import caller; print(caller.add(1))", kernel_folder, **folders).strip() == "2"


def test_a_second_process_compiles_nothing():
    program = "import numpy as np, quiverflow as qf; qf.flow(np.ones((3, 2, 2)), qf.grid_graph(3), time=1).state"
    run(program)
    log = run(program, NUMBA_DEBUG_CACHE="1")
    assert "data loaded" in log
    assert "data saved" not in log


def test_importing_loads_nothing_heavy():
    modules = run("import sys, quiverflow; print(*sys.modules)").split()
    assert not {"numpy", "scipy", "numba", "torch", "matplotlib", "rich"} & set(modules)


@pytest.mark.skipif(sys.platform == "win32", reason="needs a pseudo-terminal")
def test_a_long_run_shows_progress_at_a_terminal_and_stops_on_ctrl_c():
    screen, terminal = os.openpty()
    with subprocess.Popen(
        [sys.executable, "-c", LONG_RUN],
        stdout=subprocess.PIPE,
        stderr=terminal,
        env=os.environ | {"TERM": "xterm"},
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
    ) as process:
        os.close(terminal)
        try:
            process.stdout.readline()
            shown = b""
            while b"Flowing" not in shown:
                shown += os.read(screen, 4096)
            process.send_signal(signal.SIGINT)
            deadline = time.monotonic() + 60
            while b"KeyboardInterrupt" not in shown and time.monotonic() < deadline:
                shown += os.read(screen, 4096)
            assert process.wait(60) == -signal.SIGINT
        finally:
            process.kill()
            os.close(screen)


def flow_once(_=None):
    costs = np.random.default_rng(0).normal(size=(400, 300, 8)).astype("f4")
    refined = qf.refine_labels(costs, kind="costs", guide=costs[..., :3])
    return np.stack([qf.flow(costs, SHARED_GRAPH, time=9).state, refined.probabilities])


SHARED_GRAPH = qf.grid_graph((400, 300))


def test_threads_give_the_same_results():
    expected = flow_once()
    with ThreadPoolExecutor(4) as pool:
        for state in pool.map(flow_once, range(8)):
            np.testing.assert_array_equal(state, expected)


@pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")
@pytest.mark.filterwarnings("ignore:.*fork")
def test_a_forked_process_gives_the_same_results():
    expected = flow_once()
    child = multiprocessing.get_context("fork").Process(
        target=lambda: sys.exit(not np.array_equal(flow_once(), expected))
    )
    child.start()
    child.join(120)
    child.kill()
    assert child.exitcode == 0
