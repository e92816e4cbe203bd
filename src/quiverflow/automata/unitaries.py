"""Unitary matrices and unit vectors as people type them."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from quiverflow.checks import Array, as_count, as_floats, check_finite, first_place
from quiverflow.linalg import adjoint

# Rounding to four decimals moves no entry of the nearest unitary by over 2e-4. This leaves room for truncation.
TOLERANCE = 3e-4
_EPSILON = float(np.finfo(np.float64).eps)


def as_double(values: Any, name: str) -> Array:
    """A finite copy in double precision, real if it can be."""
    array = as_floats(values, name, allow_complex=True)
    check_finite(array, name, limit=1e100)
    return array.astype(np.complex128, order="C") if array.imag.any() else array.real.astype(np.float64, order="C")


def as_unitary(values: Any, name: str, size: int | None = None) -> tuple[Array, float]:
    """The nearest unitary matrix, and how far in norm it may lie from the one that was meant."""
    matrix = as_double(values, name)
    if matrix.ndim != 2 or matrix.shape != (size or len(matrix),) * 2:
        wanted = f"{size} by {size}, a row and a column for each state" if size else "a square matrix"
        raise ValueError(f"{name} has shape {matrix.shape}. It must be {wanted}.")
    return nearest_isometry(matrix, name, "unitary")


def nearest_isometry(matrix: Array, name: str, quality: str) -> tuple[Array, float]:
    """Make the columns exactly orthonormal, or refuse them if rounding cannot explain the difference."""
    defect = adjoint(matrix) @ matrix - np.eye(matrix.shape[1])
    if abs(defect).max() <= 16 * _EPSILON * len(matrix) ** 0.5:
        exact = np.isin(matrix, (0, 1, -1, 1j, -1j)).all()
        return matrix, 0.0 if exact else _EPSILON + float(np.linalg.norm(defect))
    left, stretches, right = np.linalg.svd(matrix, full_matrices=False)
    nearest = left @ right
    if len(stretches) < matrix.shape[1] or abs(nearest - matrix).max() > TOLERANCE:
        i, j = first_place(abs(defect) == abs(defect).max())
        found = (
            f"column {i} has length {np.linalg.norm(matrix[:, i]):.5g}, not 1"
            if i == j
            else f"columns {i} and {j} have an inner product of size {abs(defect[i, j]):.3g}, not 0"
        )
        raise ValueError(f"{name} is not {quality}: {found}. Check its entries, and give at least four decimals.")
    # Only the part of a rounding error that stretches shows. The part that rotates is about as large.
    correction = float(abs(stretches - 1).max())
    # 0.866 is most likely 0.8660, so three places are assumed only where four cannot explain the correction.
    fewest = 3 if correction > 1e-4 else 4
    places = next((places for places in range(fewest, 15) if np.array_equal(matrix.round(places), matrix)), None)
    if places is None:
        return nearest, 2 * correction
    # Rounding a cosine and a sine by half a unit each can turn a plane by √2 times that, with no stretch at all.
    half_unit = 0.5 * 10.0**-places
    return nearest, max(correction + half_unit, 2**0.5 * half_unit)


def as_unit_vectors(values: Any, name: str, size: int) -> Array:
    """Vectors along the last axis, scaled to length exactly 1 if rounding explains the difference."""
    vectors = as_double(values, name)
    if vectors.shape[-1:] != (size,):
        raise ValueError(f"{name} has shape {vectors.shape}. It must have {size} amplitudes.")
    lengths = np.linalg.norm(vectors, axis=-1, keepdims=True)
    if (wrong := abs(lengths - 1) > TOLERANCE * abs(vectors).sum(-1, keepdims=True).clip(max=size**0.5)).any():
        raise ValueError(f"{name} is not a unit vector: its length is {lengths[wrong][0]:.5g}. Divide it by that.")
    return vectors / np.where(abs(lengths - 1) > 4 * _EPSILON, lengths, 1)


def complete_unitary(columns: Mapping[int, Any]) -> Array:
    """A unitary matrix with the given columns, for papers that say only where some states go.

    Args:
        columns: The image of each state, by index. They must be orthonormal, to four decimals.
    """
    if not columns:
        raise ValueError("columns is empty. Give the image of at least one state.")
    given = as_double(list(columns.values()), "columns")
    places = [as_count(place, "A column's index", minimum=0) for place in columns]
    if given.ndim != 2 or max(places) >= given.shape[1]:
        raise ValueError(f"columns has index {max(places)} and shape {given.shape[1:]}. Give every state's amplitude.")
    size = given.shape[1]
    nearest_isometry(given.T, "columns", "orthonormal")
    matrix = np.linalg.qr(given.T, mode="complete").Q
    matrix[:, : len(places)] = given.T
    return matrix[:, np.argsort(places + [place for place in range(size) if place not in places])]
