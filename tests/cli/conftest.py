"""The commands run in this process, in a scratch folder."""

import json
import shlex

import numpy as np
import pytest
from typer.testing import CliRunner

from quiverflow.cli import app


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return tmp_path


@pytest.fixture
def invoke():
    return lambda line: CliRunner().invoke(app, shlex.split(line), catch_exceptions=False)


@pytest.fixture
def run(invoke):
    """Run a command that must succeed, and return its JSON summary."""

    def succeed(line):
        result = invoke(f"{line} --json")
        assert (result.exit_code, result.stderr) == (0, "")
        return json.loads(result.stdout)

    return succeed


@pytest.fixture
def refuse(invoke, folder):
    """Run a command that must fail with one line and change no file, and return that line."""

    def contents():
        return {path: path.stat().st_mtime_ns for path in folder.rglob("*") if path.is_file()}

    def fail(line):
        before = contents()
        result = invoke(line)
        assert (result.exit_code, result.stdout) == (1, "")
        assert contents() == before
        [message] = result.stderr.splitlines()
        return message

    return fail


@pytest.fixture
def truth():
    """Three classes, in a picture that no flip or turn leaves alone."""
    labels = np.zeros((36, 48), np.uint8)
    labels[:, 20:] = 1
    labels[22:, 8:34] = 2
    return labels


@pytest.fixture
def scores(truth, rng):
    weights = np.exp(1.5 * np.eye(3)[truth] + rng.normal(size=(*truth.shape, 3)))
    return (weights / weights.sum(-1, keepdims=True)).astype(np.float32)


@pytest.fixture
def photo(truth, rng):
    colors = np.array([[200, 60, 40], [40, 170, 70], [50, 70, 210]])
    return (colors[truth] + rng.normal(0, 8, (*truth.shape, 3))).clip(0, 255).astype(np.uint8)


@pytest.fixture
def volume(scores):
    """Probabilities with axes (z, y, x, c)."""
    return np.stack([np.roll(scores[::2, ::2], shift, axis=1) for shift in range(7)])
