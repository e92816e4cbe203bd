import numpy as np
import pytest
from matplotlib.figure import Figure
from scipy.stats import unitary_group

from quiverflow.automata import MeasureOnce, a_star_b_star
from quiverflow.plot import automaton


def labels(machine):
    ax = automaton(machine, ax=Figure().add_subplot())
    ax.figure.draw_without_rendering()
    return [text.get_text() for text in ax.texts]


def test_a_diagram_has_every_state_and_the_moves_of_those_that_go_on():
    states, moves = ["q0", "q1", "accept", "reject"], ["a: 0.32", "a: 0.47", "a: 0.47", "a: 0.68\nb", "a: -0.56"]
    assert sorted(labels(a_star_b_star())) == sorted([*states, *moves, "a: 0.83\nb\n\\$", "\\$", "0.56", "0.83"])


def test_names_stay_text():
    assert r"\$\oops\$" in labels(MeasureOnce({"$": 1j * np.eye(1)}, states=[r"$\oops$"]))


def test_a_tangle_is_refused():
    with pytest.raises(ValueError, match="30 states and"):
        labels(MeasureOnce({"a": unitary_group.rvs(30, random_state=0)}))
