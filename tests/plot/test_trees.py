import pytest
from matplotlib.figure import Figure

from quiverflow.nearring import activation, derivative, framing, generator
from quiverflow.plot import tree

e, e_star = framing()
a, b, sigma = (e_star @ generator("a") @ e), (e_star @ generator("b") @ e), activation()


def labels(element):
    ax = tree(element, ax=Figure().add_subplot())
    ax.figure.draw_without_rendering()
    return [text.get_text().replace(r"\,", "").replace(r"\mathrm{d}", "d").strip("$") for text in ax.texts]


def test_edges_carry_words_and_nodes_activations():
    expected = ["1", "e^{*}ae", r"\sigma", "e^{*}ae", "-2e^{*}be", "1_{F}", "1_{F}", ""]
    assert sorted(labels(a @ sigma @ (a - 2 * b))) == sorted(expected)


def test_a_one_form_is_drawn_as_backpropagation():
    *drawn, legend = labels((a @ sigma @ b).d())
    expected = ["1", "d(e^{*}ae)", r"\alpha_{1}", "e^{*}ae", r"D^{(1)}_{\sigma}|_{z_{1}}", "d(e^{*}be)", "1_{F}"]
    assert sorted(drawn) == sorted(expected)
    assert "z_{1} = e^{*}be" in legend


def test_a_deep_tree_is_cut_off():
    drawn = labels((sigma @ (a + b + sigma)) ** 1000)
    assert len(drawn) < 250
    assert r"\sigma\cdots" in drawn


@pytest.mark.parametrize("element", [a - a, sigma @ 0, derivative(sigma, a, a + b, b.d()), generator(r"$\oops{^~ é#")])
def test_odd_elements_and_names_are_drawn(element):
    assert ("0" if element == 0 else "1") in labels(element)
