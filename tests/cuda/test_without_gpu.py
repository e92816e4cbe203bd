"""What can be checked of the GPU path on any machine."""

import os
import re
import subprocess
import sys
from pathlib import Path
from types import SimpleNamespace

import numba
import numpy as np
import pytest

import quiverflow as qf
from quiverflow.flows.layers import Layer, Setup
from quiverflow.native import devices
from quiverflow.native.passes import encode
from quiverflow.tasks import automatic


def test_the_simulator_agrees_with_the_cpu():
    command = [sys.executable, "-m", "pytest", "-q", "-p", "no:cacheprovider", Path(__file__).with_name("agreement.py")]
    done = subprocess.run(command, env=os.environ | {"NUMBA_ENABLE_CUDASIM": "1"}, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout


@pytest.fixture
def compiled(monkeypatch):
    """In place of launching each kernel, compile it to PTX."""
    from numba import cuda

    from quiverflow.native.cuda import kernel_for

    found = {}

    def compile_each(layout, passes, *_):
        for step in passes:
            if (kernel := kernel_for(step, layout.dtype)) not in found:
                example = tuple(encode(step.arguments)), 1, 1, layout.dtype.type(0), layout.dtype.type(0)
                types = tuple(map(numba.typeof, example))
                found[kernel] = step.function.__name__, cuda.compile_ptx(kernel.py_func, types, cc=(9, 0))[0]

    monkeypatch.setattr("numba.cuda.dispatcher.get_current_device", lambda: SimpleNamespace(compute_capability=(9, 0)))
    monkeypatch.setattr("quiverflow.native.cuda.launch", compile_each)
    monkeypatch.setattr(devices._local, "device", devices.Device(gpu=0), raising=False)
    return found


def test_every_float32_kernel_compiles_to_ptx_without_float64(compiled):
    grid = qf.grid_graph((3, 4))
    for graph, shape, dtype, weighted in [
        (grid, (5,), "f4", False),
        (grid, (2, 2), "c8", True),
        (grid.metropolis(), (3, 3), "f4", True),
        (grid, (6, 6), "c8", False),
    ]:
        costs, weights = np.zeros((1, 3, 4, *shape), dtype), [np.ones(70, "f4")] * weighted
        layer = Layer(Setup(graph, "costs", True, "euler", 1, None), costs, weights, 1)
        layer.forward(record=True)
        layer.backward(costs, weights=weighted, time=True)
    sample = automatic.Sample(np.arange(36, dtype="f4").reshape(3, 4, 3), np.eye(3, 4, dtype="f4")[..., None])
    automatic.run(sample, automatic.choose([sample], "labels"))
    names = {name for name, _ in compiled.values()}
    assert names >= {
        "box",
        "scale",
        "stencil",
        "sparse",
        "sparse_gradient",
        "all_replicator_at_state",
        "advance",
        "_mix",
    }
    for name, ptx in compiled.values():
        assert ".target sm_90" in ptx
        assert ".f32" in ptx
        assert not re.findall(r"^\s*[a-z].*\.f64.*", ptx, re.MULTILINE), name


def test_without_a_gpu_asking_for_one_gives_one_line(monkeypatch):
    monkeypatch.setattr("cupy.cuda.is_available", lambda: False)
    with pytest.raises(RuntimeError, match=r'^device="cuda" needs an NVIDIA GPU[^\n]*$'):
        qf.flow(np.zeros((3, 2)), qf.grid_graph(3), device="cuda")


def test_without_the_extra_the_message_names_it(monkeypatch):
    monkeypatch.setitem(sys.modules, "cupy", None)
    with pytest.raises(ImportError, match=r'pip install "\.\[cuda\]"'):
        qf.flow(np.zeros((3, 2)), qf.grid_graph(3), device="cuda")


def test_an_unknown_device_is_refused():
    with pytest.raises(ValueError, match="device is 'gpu'"):
        qf.flow(np.zeros((3, 2)), qf.grid_graph(3), device="gpu")
