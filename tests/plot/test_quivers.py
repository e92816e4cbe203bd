import pytest
from matplotlib.figure import Figure
from matplotlib.patches import FancyArrowPatch

import quiverflow as qf
from quiverflow.quivers import Quiver, Representation


def draw(thing):
    ax = qf.plot.quiver(thing, ax=Figure().add_subplot())
    ax.figure.draw_without_rendering()
    return {text.get_text() for text in ax.texts}, [p for p in ax.patches if isinstance(p, FancyArrowPatch)]


def test_names_stay_text_and_dimensions_are_shown():
    quiver = Quiver({"$\\oops$": ("p", "q"), "back": ("q", "p"), "loop": ("q", "q")})
    labels, arrows = draw(Representation.random(quiver, [2, 3], rng=0))
    assert labels == {"p", "q", "\\$\\oops\\$", "back", "loop", "d = 2", "d = 3"}
    assert len(arrows) == 3


def test_learned_weights_are_written_and_set_the_widths():
    network = qf.nn.QuiverNetwork(Quiver({"a": ("x", "y"), "b": ("x", "y")}), 2, geometry="learned")
    network.curvature.data += network.curvature.new_tensor([-0.5, 1, 0])
    labels, (first, second) = draw(network)
    assert {"a: 2.7", "b: 1", "d = 2\nα = -0.5"} <= labels
    assert first.get_linewidth() > 2 * second.get_linewidth()


def test_an_estimator_is_drawn_once_it_is_fitted():
    model = qf.QuiverClassifier(5, max_iter=1)
    with pytest.raises(TypeError, match="fitted"):
        draw(model)
    assert "d = 5" in draw(model.fit([[0], [1]], [0, 1]))[0]
