import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from quiverflow.quivers import Quiver, Representation

TRIANGLE = Quiver({"a": ("x", "h"), "b": ("h", "y"), "c": ("h", "y"), "s": ("x", "y")})
LOOP = Quiver({"a": ("v", "v")})


def quivers(acyclic):
    ends = st.tuples(st.integers(0, 3), st.integers(0, 3))
    ends = ends.filter(lambda pair: pair[0] > pair[1]) if acyclic else ends
    return st.lists(ends, max_size=6).map(lambda pairs: Quiver({f"a{k}": p for k, p in enumerate(pairs)}, range(4)))


@given(quivers(acyclic=True))
def test_paths_are_counted_by_powers_of_the_adjacency_matrix(quiver):
    adjacency = np.zeros((4, 4))
    for tail, head in quiver.arrows.values():
        adjacency[tail, head] += 1
    counts = np.linalg.inv(np.eye(4) - adjacency).round()
    assert len(set(quiver.paths())) == quiver.count_paths() == counts.sum()
    for (tail, head), count in np.ndenumerate(counts):
        assert len(list(quiver.paths(tail=tail, head=head))) == quiver.count_paths(tail=tail, head=head) == count


def test_paths_on_a_cycle_need_a_length():
    assert [path.arrows for path in LOOP.paths(max_length=2)] == [(), ("a",), ("a", "a")]
    with pytest.raises(ValueError, match=r"max_length.*v → v"):
        LOOP.paths()


def test_laws_of_the_path_algebra():
    a, b, c, s = map(TRIANGLE.path, "abcs")
    unit = sum(map(TRIANGLE.trivial_path, TRIANGLE.vertices))
    element = 2 * b - 1j * c + a
    assert b @ a == b * a == TRIANGLE.path("a", "b")
    assert {b @ a: 1}[TRIANGLE.path("a", "b")]
    assert a @ b == 0
    assert unit @ element == element @ unit == element
    assert element @ (a + s) == 2 * (b @ a) - 1j * (c @ a)
    assert element - element == 0
    assert repr(b @ a + 2 * s) == "b·a + 2 s"


def test_a_representation_is_a_homomorphism_of_the_path_algebra(rng):
    point = Representation.random(TRIANGLE, [2, 3, 1], rng=0)
    first, second = (sum(complex(*rng.normal(size=2)) * path for path in TRIANGLE.paths()) for _ in range(2))
    np.testing.assert_allclose(point.operator(first @ second), point.operator(first) @ point.operator(second))
    np.testing.assert_allclose(point.matrix(TRIANGLE.path("a", "b")), point.arrows["b"] @ point.arrows["a"])
    with pytest.raises(ValueError, match="one tail and head"):
        point.matrix(first)


def test_dimensions_of_known_moduli_spaces():
    assert Quiver({}, ["v"]).moduli_dimension(2, 5) == 6  # The Grassmannian of planes in 5 dimensions.
    assert Quiver.chain(2).moduli_dimension([3, 2, 1], [4, 0, 0]) == 6  # Full flags in 4 dimensions.
    assert LOOP.moduli_dimension(7, 1) == 7  # Monic polynomials of degree 7.


@given(quivers(acyclic=False), *[st.lists(st.integers(0, 2), min_size=4, max_size=4)] * 2)
def test_the_moduli_space_is_empty_exactly_when_a_random_point_is_unstable(quiver, dimensions, framings):
    if Representation.random(quiver, dimensions, framings, rng=0).is_stable():
        assert quiver.moduli_dimension(dimensions, framings) >= 0
    else:
        with pytest.raises(ValueError, match="empty"):
            quiver.moduli_dimension(dimensions, framings)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: Quiver([("x", "y")]), "dict of name"),
        (lambda: Quiver({"a": "xy"}), "pair"),
        (lambda: Quiver({}), "empty"),
        (lambda: Quiver({"a": ("x", "y")}, ["x"]), "'y'.*no such vertex"),
        (lambda: TRIANGLE.path("b", "a"), "'b' ends at 'y', but 'a' starts at 'x'"),
        (lambda: TRIANGLE.path("q"), "no such arrow"),
        (lambda: TRIANGLE.moduli_dimension([1, 2], 1), "each of 3 vertices"),
        (lambda: TRIANGLE.moduli_dimension({"x": 1, "h": 1}, 1), "nothing for the vertex 'y'"),
        (lambda: LOOP.network(), "acyclic"),
    ],
)
def test_bad_quivers_and_paths_are_refused(call, message):
    with pytest.raises((TypeError, ValueError), match=message):
        call()
