"""`agreement.py` runs on a GPU if there is one, and under NUMBA_ENABLE_CUDASIM=1 on an imitation of CuPy."""

import os
import runpy
import sys
from pathlib import Path
from types import SimpleNamespace

import pytest


@pytest.fixture
def cupy(monkeypatch):
    if os.environ.get("NUMBA_ENABLE_CUDASIM") == "1":
        imitation = SimpleNamespace(**runpy.run_path(str(Path(__file__).with_name("imitation.py"))))
        monkeypatch.setitem(sys.modules, "cupy", imitation)
        return imitation
    import cupy

    assert cupy.cuda.is_available(), "These tests need a GPU, or NUMBA_ENABLE_CUDASIM=1."
    return cupy
