"""Each script in examples/ shows what the paper's caption says."""

import runpy
from pathlib import Path
from types import SimpleNamespace

import matplotlib.pyplot as plt
import numpy as np
import pytest
from matplotlib.figure import Figure

EXAMPLES = Path(__file__).parents[1] / "examples"


@pytest.fixture
def run(monkeypatch):
    monkeypatch.syspath_prepend(EXAMPLES)
    monkeypatch.setattr(Figure, "savefig", lambda *_, **__: None)
    yield lambda name: SimpleNamespace(**runpy.run_path(str(EXAMPLES / f"{name}.py")))
    plt.close("all")


def test_figure_1_labels_better_on_the_whole_sphere(run):
    shares = run("figure_1").shares
    assert 0.8 < shares["orthant"] < 0.93 < shares["icosahedron"]


def test_figure_2_forms_regions_that_keep_their_stripes(run):
    figure = run("figure_2")
    assert figure.after < figure.before / 4
    assert figure.nearest > 0.88


def test_figure_3_recovers_the_common_orientation(run):
    figure = run("figure_3")
    assert figure.after < 4 < 20 < figure.before


def test_figure_4_is_closer_with_smaller_patches(run):
    image, *decoded = run("figure_4").panels.values()
    large, small = -10 * np.log10(np.mean((decoded - image) ** 2, axis=(1, 2)))
    assert 22 < large < small - 3


def test_figure_5_entangles_separable_states(run):
    figure = run("figure_5")
    np.testing.assert_allclose(figure.before, 1)
    assert 0.3 < (figure.after < 0.95).mean() < 0.5 < 0.7 < (figure.after < 0.99).mean()


def test_photograph_gains_nine_decibels(run):
    assert run("denoise_photo").psnr > 30.1
