import numpy as np
import pytest
from numpy.testing import assert_allclose

from quiverflow import linalg


@pytest.mark.parametrize("unit", [0, 1j])
def test_a_vector_comes_back_from_its_outer_product(unit, rng):
    vectors = linalg.normalize(rng.normal(size=(2, 5, 3)) + unit * rng.normal(size=(2, 5, 3)))
    found = linalg.principal_vectors(linalg.outer(vectors) - 4 * np.eye(3))
    assert_allclose(linalg.align(found, vectors), vectors)


def test_align_keeps_a_vector_that_is_orthogonal_to_its_reference():
    assert_allclose(linalg.align(np.array([[0.0, -1], [0, -1]]), np.array([[1.0, 0], [0, 0]])), [[0, -1], [0, -1]])


def test_normalize_handles_the_whole_range_of_single_precision():
    vectors = np.array([[3e-30, 4e-30], [3e30, 4e30], [0, 0]], np.float32)
    assert linalg.normalize(vectors).dtype == np.float32
    assert_allclose(linalg.normalize(vectors), [[0.6, 0.8], [0.6, 0.8], [0, 0]], rtol=1e-6)
