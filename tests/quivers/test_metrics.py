"""The recursions against the paper's sums over listed paths."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

from quiverflow.quivers import NotSpaceLikeError, Quiver, Representation

TANGLE = Quiver({"d": ("g", "y"), "a": ("x", "h"), "b": ("x", "h"), "c": ("h", "g"), "s": ("x", "y"), "t": ("h", "z")})
SIZES = {"x": 2, "h": 3, "g": 1, "y": 2, "z": 2}
WIDTHS = {"x": 2, "h": 4, "g": 3, "y": 3, "z": 2}
RING = Quiver({"in": ("x", "p"), "there": ("p", "q"), "back": ("q", "p"), "loop": ("q", "q")})
BY_VERTEX = {"h": -0.5, "g": 0.0, "y": 2.0}
BY_ARROW = {"a": 0.3, "c": 2.0, "y": -1.0}
ALPHAS = [1, -1, 0, BY_VERTEX, BY_ARROW]


@pytest.fixture(params=[float, complex])
def point(request):
    return Representation.random(TANGLE, SIZES, WIDTHS, scale=0.6, dtype=request.param, rng=1)


def weight(path, alpha):
    if not isinstance(alpha, dict):
        return alpha
    usual = alpha.get(path.head, 1) * np.prod([alpha.get(arrow, 1) for arrow in path.arrows])
    return alpha.get(path, alpha.get(path.arrows, usual))


def columns(point, vertex, alpha, max_length=None):
    """ρ at a vertex, and the weight of each of its columns."""
    paths = list(point.quiver.paths(head=vertex, max_length=max_length))
    parts = [point.matrix(path) @ point.framings[path.tail] for path in paths]
    weights = [np.full(part.shape[1], float(weight(path, alpha))) for path, part in zip(paths, parts, strict=True)]
    weights[paths.index(point.quiver.trivial_path(vertex))][: point.dimensions[vertex]] = 1
    return np.hstack(parts), np.concat(weights)


def listed_gram(point, vertex, alpha, max_length=None):
    rho, weights = columns(point, vertex, alpha, max_length)
    return rho * weights @ rho.conj().T


def random_basis(point, rng):
    shapes = {vertex: (size, size) for vertex, size in point.dimensions.items()}
    return {vertex: rng.normal(size=shape) + 1j * rng.normal(size=shape) for vertex, shape in shapes.items()}


def levi_form(point, alpha, direction, step=1e-3):
    """∂∂̄ of the potential along a complex line: a quarter of its Laplacian there."""
    moved = [point.with_coordinates(point.coordinates + step * turn * direction) for turn in (1, -1, 1j, -1j)]
    return (sum(p.kahler_potential(alpha) for p in moved) - 4 * point.kahler_potential(alpha)) / (4 * step**2)


@pytest.mark.parametrize(
    "alpha", [*ALPHAS, {"a": -1, "c": -2}, {("a", "c"): 5, TANGLE.path("s"): -1, TANGLE.trivial_path("g"): 3, "c": 0.5}]
)
def test_gram_is_the_sum_over_listed_paths(point, alpha, rng):
    point = point.change_basis(random_basis(point, rng))
    for vertex, gram in point.gram(alpha).items():
        assert_allclose(gram, listed_gram(point, vertex, alpha), atol=1e-11)


@pytest.mark.parametrize("alpha", ALPHAS)
def test_bundle_metric_and_adjoint_are_equivariant(point, alpha, rng):
    basis = random_basis(point, rng)
    moved = point.change_basis(basis)
    for vertex, change in basis.items():
        metric = point.bundle_metric(alpha)[vertex]
        assert_allclose(metric @ point.gram(alpha)[vertex], np.eye(len(metric)), atol=1e-12)
        assert_allclose(change.conj().T @ moved.bundle_metric(alpha)[vertex] @ change, metric, atol=1e-10)
        assert_allclose(moved.adjoint(alpha)[vertex] @ change, point.framings[vertex].conj().T @ metric, atol=1e-10)


@pytest.mark.parametrize("alpha", ALPHAS)
def test_potential_is_the_log_determinant_in_the_chart(point, alpha, rng):
    nudged = {vertex: weight(TANGLE.trivial_path(vertex), alpha) + 1e-7 for vertex in SIZES}
    grams = point.gram((alpha if isinstance(alpha, dict) else {}) | nudged)
    expected = sum(np.linalg.slogdet(grams[vertex])[1] / nudged[vertex] for vertex in SIZES)
    assert point.change_basis(random_basis(point, rng)).kahler_potential(alpha) == pytest.approx(expected, rel=1e-5)


@pytest.mark.parametrize("alpha", ALPHAS)
def test_metric_is_the_complex_hessian_of_the_potential(point, alpha, rng):
    metric = point.kahler_metric(alpha)
    dense = metric @ np.eye(point.moduli_dimension)
    assert dense.dtype == point.dtype
    assert_allclose(dense, dense.conj().T, atol=1e-12)
    assert np.linalg.eigvalsh(dense)[0] > 0
    assert_allclose(metric.inverse @ dense[:, :4], np.eye(len(dense))[:, :4], atol=1e-11)
    for direction in rng.normal(size=(2, len(dense), 2)) @ [1, 1j] / 5:
        assert np.vdot(direction, metric @ direction) == pytest.approx(levi_form(point, alpha, direction), rel=1e-4)


def test_the_form_without_a_chart_is_the_metric_and_ignores_changes_of_basis(point, rng):
    def entries(p):
        return np.concat([matrix.ravel() for matrix in [*p.arrows.values(), *p.framings.values()]])

    direction, basis, step = rng.normal(size=point.moduli_dimension), random_basis(point, rng), 1e-6
    drift = {vertex: change + step * rng.normal(size=change.shape) for vertex, change in basis.items()}
    start = point.change_basis(basis)
    end = point.with_coordinates(point.coordinates + step * direction).change_basis(drift)
    tangent = (entries(end) - entries(start)) / step
    expected = direction @ (point.kahler_metric() @ direction)
    assert np.vdot(tangent, start.kahler_form() @ tangent) == pytest.approx(expected, rel=1e-4)


def test_the_form_has_the_rank_of_the_moduli_space_where_there_is_no_chart():
    point = Representation.random(Quiver({"a": ("x", "y"), "b": ("x", "y")}), [2, 3], [3, 0], rng=0)
    form = point.kahler_form()
    assert np.linalg.matrix_rank(form @ np.eye(form.shape[0]), tol=1e-9) == point.moduli_dimension == 5


def test_example_3_6():
    arrows = {"x11": ("in1", 1), "x21": ("in2", 1), "x12": ("in1", 2), "x22": ("in2", 2)}
    quiver = Quiver(arrows | {"w1": (1, "out"), "w2": (2, "out")})
    ones = Representation(quiver, dict.fromkeys(quiver.arrows, 1))
    assert_allclose(ones.gram()["out"], [[7]])
    assert_allclose(ones.kahler_metric() @ np.eye(6)[0], np.array([152, -58, -9, -9, 36, -27]) / 441)
    assert_allclose(ones.with_coordinates(np.zeros(6)).kahler_metric() @ np.eye(6), np.eye(6))


@pytest.mark.parametrize("alpha", [1, -1])
def test_one_arrow_gives_the_sphere_and_the_poincare_disc(alpha):
    point = Representation(Quiver.chain(1), {"w1": 0.3 + 0.4j})
    assert_allclose(point.kahler_metric(alpha) @ [1], [1 / (1 + alpha * 0.25) ** 2])


def test_the_hyperbolic_region_ends_at_the_unit_circle():
    inside, outside = (Representation(Quiver.chain(1), {"w1": w}) for w in (0.999, 1.001))
    assert inside.is_space_like(-1)
    assert outside.is_space_like(1)
    assert not outside.is_space_like(-1)
    for method in (outside.bundle_metric, outside.kahler_metric, outside.kahler_potential, outside.adjoint):
        with pytest.raises(NotSpaceLikeError, match="at 1 is not positive definite"):
            method(-1)


def test_a_quiver_with_2_to_the_40_paths():
    quiver = Quiver({f"{side}{head}": (head - 1, head) for head in range(1, 41) for side in "ab"})
    point = Representation(quiver, dict.fromkeys(quiver.arrows, 1.0))
    assert quiver.count_paths(tail=0, head=40) == 2**40
    assert point.gram()[40].item() == quiver.count_paths(head=40) == 2**41 - 1
    point = Representation.random(quiver, 3, rng=0)
    metric = point.kahler_metric()
    assert_allclose(metric @ (metric.inverse @ point.coordinates), point.coordinates, atol=1e-11)


def test_an_overflowing_sum_is_refused():
    quiver = Quiver.chain(20)
    with pytest.raises(OverflowError, match="overflows float32"):
        Representation(quiver, dict.fromkeys(quiver.arrows, np.float32(100))).gram()


@pytest.mark.parametrize("alpha", [1, -1, {"loop": -0.5, "p": 2}])
def test_gram_on_cycles_is_the_limit_of_the_sum(alpha, rng):
    point = Representation.random(RING, [1, 2, 3], scale=0.3, dtype=complex, rng=0)
    scales = {"p": np.diag([1e6, 1e-6]), "q": np.diag([1, 1e-8, 1e4])}
    for p in (point, point.change_basis(scales)):
        for vertex, gram in p.gram(alpha).items():
            assert_allclose(gram, listed_gram(p, vertex, alpha, max_length=9), rtol=1e-8)


@pytest.mark.parametrize("alpha", [1, -1])
def test_metric_on_cycles_is_the_complex_hessian(alpha, rng):
    point = Representation.random(RING, [1, 2, 2], scale=0.6, dtype=complex, rng=0)
    metric, direction = point.kahler_metric(alpha), rng.normal(size=point.moduli_dimension) / 5
    assert direction @ (metric @ direction) == pytest.approx(levi_form(point, alpha, direction), rel=1e-4)
    assert_allclose(metric.inverse @ (metric @ direction), direction, atol=1e-10)


@pytest.mark.parametrize("radius", [0.5, 0.999, 0.999999, 1, 1.000001, 2])
def test_a_loop_converges_exactly_below_radius_one(radius, rng):
    rotation = np.linalg.qr(rng.normal(size=(6, 6))).Q
    point = Representation(Quiver({"a": ("v", "v")}), {"a": radius * rotation})
    if radius < 1:
        assert_allclose(point.gram()["v"] * (1 - radius**2), np.eye(6), atol=1e-7)
    else:
        with pytest.raises(ValueError, match=r"does not converge.*v → v"):
            point.gram()
        with pytest.raises(ValueError, match="does not converge"):
            point.kahler_metric(0)
        assert_allclose(point.gram(0)["v"], np.eye(6))


@pytest.mark.parametrize("loop", [[[0.9, 1e4], [0, 0.9]], 10 * np.eye(8, k=1)])
def test_a_loop_converges_even_if_its_powers_grow_at_first(loop):
    powers = [np.linalg.matrix_power(loop, count) for count in range(300)]
    gram = Representation(Quiver({"a": ("v", "v")}), {"a": loop}).gram()["v"]
    assert_allclose(gram, sum(power @ power.T for power in powers), rtol=1e-10)


@pytest.mark.parametrize(
    ("alpha", "message"),
    [({"nowhere": 1}, "no vertex, arrow or path"), (np.nan, "finite"), (1j, "real number"), ({("c", "a"): 1}, "order")],
)
def test_bad_weights_are_refused(point, alpha, message):
    with pytest.raises((TypeError, ValueError), match=message):
        point.gram(alpha)


@pytest.mark.parametrize(("alpha", "message"), [({("a", "c"): 2}, "by vertex and by arrow"), ({"a": -1}, "positive")])
def test_weights_with_no_kahler_metric_are_refused(point, alpha, message):
    with pytest.raises(ValueError, match=message):
        point.kahler_metric(alpha)
