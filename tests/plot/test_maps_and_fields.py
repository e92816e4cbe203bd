import numpy as np
import pytest
from matplotlib.figure import Figure

import quiverflow as qf


@pytest.fixture
def ax():
    return Figure().add_subplot()


def legend(ax):
    return [text.get_text() for text in ax.get_legend().get_texts()]


def test_the_legend_has_the_colours_of_the_map_and_outside_is_clear(ax):
    assert qf.plot.labels([[0, 300], [-1, 7]], names={7: "road"}, colors={7: "red"}, ax=ax) is ax
    pixels = ax.images[0].get_array()
    assert legend(ax) == ["0", "road", "300"]
    patches = [patch.get_facecolor() for patch in ax.get_legend().legend_handles]
    np.testing.assert_allclose(patches, [pixels[0, 0], pixels[1, 1], pixels[0, 1]], atol=1e-6)
    assert (pixels[1, 0, 3], pixels[1, 1].tolist()) == (0, [1, 0, 0, 1])


def test_a_label_keeps_its_colour_whatever_else_is_there(ax):
    qf.plot.labels(np.arange(200)[None], ax=ax)
    qf.plot.labels([[5, 150]], ax=ax)
    many, few = (image.get_array()[0] for image in ax.images)
    np.testing.assert_array_equal(few, many[[5, 150]])
    assert len(np.unique(many, axis=0)) == 200


def test_an_image_shows_through_alike_in_any_units(ax, rng):
    image = rng.random((6, 7))
    for scale in 1, 4000:
        qf.plot.labels(np.zeros((6, 7), int), image=scale * image, ax=ax)
    first, second = (shown.get_array() for shown in ax.images)
    np.testing.assert_allclose(first, second, atol=1e-6)
    assert np.corrcoef(first[..., 0].ravel(), image.ravel())[0, 1] > 0.99


def test_names_stay_text(ax):
    qf.plot.labels([0, 1], points=[[0, 0], [1, 1]], names=[r"$\bad$", "_hidden"], ax=ax)
    ax.figure.draw_without_rendering()
    assert legend(ax) == [r"\$\bad\$", "_hidden"]


@pytest.mark.parametrize(("order", "expected"), [("ij", (0, 1)), ("xy", (1, 0))])
def test_arrows_follow_the_order_of_components(ax, order, expected):
    [arrows] = qf.plot.directions(np.tile([2.0, 0], (3, 90, 1)), order=order, ax=ax).collections
    assert set(zip(arrows.U, arrows.V, strict=True)) == {expected}


@pytest.mark.parametrize("size", [2, 3, 5])
def test_an_axis_has_the_colour_of_its_opposite_and_a_direction_does_not(ax, rng, size):
    vectors = rng.normal(size=(4, 5, size))
    for draw in qf.plot.axes, qf.plot.directions:
        draw(vectors, ax=ax)
        draw(-vectors, ax=ax)
    pictures = [image.get_array() for image in ax.images]
    np.testing.assert_allclose(pictures[0], pictures[1], atol=1e-9)
    assert abs(pictures[2] - pictures[3]).max() > 0.5


def test_angles_a_period_apart_look_alike(ax):
    [[zero, half, whole]] = qf.plot.angles([[10, 100, 190]], period=180, ax=ax).images[0].get_array()
    np.testing.assert_allclose(zero, whole, atol=1e-9)
    assert abs(zero - half).max() > 0.5


def test_slices_cross_at_the_voxel_and_are_to_scale(ax):
    volume = np.zeros((4, 6, 8), int)
    volume[1, 2, 3] = 1
    qf.plot.slices(volume, at=(1, 2, 3), spacing=(3, 1, 1), colors=["black", "white"], ax=ax)
    assert [np.argwhere(image.get_array()[..., 0]).tolist() for image in ax.images] == [[[2, 3]], [[1, 3]], [[1, 2]]]
    assert [image.get_extent()[2] for image in ax.images] == [6, 12, 12]


@pytest.mark.parametrize(("values", "message"), [(np.zeros((2, 3, 4), int), "slices"), ([[0.5]], "argmax")])
def test_what_is_no_label_map_is_refused(ax, values, message):
    with pytest.raises(ValueError, match=message):
        qf.plot.labels(values, ax=ax)


@pytest.mark.parametrize(("shape", "space"), [((3,), None), ((3,), "ball"), ((2, 2), None)])
def test_the_purity_curve_ends_at_the_result_s_purity(ax, rng, shape, space):
    costs = rng.normal(size=(8, 9, *shape)).astype("f4")
    costs = costs + costs.mT if len(shape) == 2 else costs
    result = qf.flow(costs, qf.grid_graph((8, 9)), space=space, time=3, save_at=[1, 2, 3], method="euler")
    times, means = qf.plot.purity(result, ax=ax).lines[0].get_data()
    assert list(times) == [1, 2, 3]
    assert means[-1] == pytest.approx(result.purity.mean(), abs=1e-5)


def test_the_zero_state_is_at_the_top_of_the_bloch_sphere(ax):
    qf.plot.bloch(np.diag([1.0, 0]), ax=ax)
    qf.plot.bloch([0, 0, 1], ax=ax)
    for dots in ax.collections:
        np.testing.assert_allclose(dots.get_offsets(), [[0, 0.95]], atol=0.01)
