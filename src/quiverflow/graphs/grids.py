"""Graphs on sequences, images and volumes."""

import math
from collections.abc import Sequence
from functools import reduce
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from quiverflow.checks import Array, as_count, as_floats, as_mask, as_number, check_finite, check_shape
from quiverflow.graphs.base import Graph, as_shape
from quiverflow.graphs.box import UniformGrid
from quiverflow.graphs.sparse import SparseGraph, check_edge_count
from quiverflow.graphs.stencil import Stencil, overlap, stencil_matrix
from quiverflow.native.memory import MARGIN


def grid_graph(
    shape: int | Sequence[int],
    radius: int | Sequence[int] = 1,
    *,
    guide: ArrayLike | None = None,
    mask: ArrayLike | None = None,
    spacing: float | Sequence[float] | None = None,
    periodic: bool | Sequence[bool] = False,
    contrast: float | None = None,
) -> Graph:
    """A grid in 1 to 3 dimensions, on which each vertex averages over the box around it.

    Args:
        shape: The length of each axis.
        radius: How far the box extends, up to 256. One number serves every axis.
        guide: An image of `shape`, with or without a last axis of channels. Neighbours whose values differ by d get
            the weight `exp(-d² / 2 contrast²)`. A vertex that a `MaskedArray` hides takes no part.
        mask: Which vertices take part. The others have no edges, and their values are never read.
        spacing: The size of a cell. On a coarser axis the box is shorter, and its ends count less, so that averaging
            spreads equally far in every direction.
        periodic: Whether the axes wrap around.
        contrast: In the guide's units. The default is the root mean square difference between adjacent vertices.

    Returns:
        A graph whose rows sum to 1. Without a guide it stores nothing per edge.
    """
    lengths = as_shape(shape)
    if not 1 <= len(lengths) <= 3:
        raise ValueError(f"shape {lengths} has {len(lengths)} axes. A grid has 1 to 3; leave out classes and channels.")
    radii = [as_count(each, "radius", minimum=0) for each in _per_axis(radius, lengths, "radius")]
    if max(radii) > MARGIN:
        raise ValueError(f"radius is {max(radii)}, past the limit of {MARGIN}. Run the flow for longer instead.")
    sizes = _per_axis(1 if spacing is None else spacing, lengths, "spacing")
    sizes = [as_number(size, "spacing", positive=True) for size in sizes]
    wraps = tuple(map(bool, _per_axis(periodic, lengths, "periodic")))
    taps = tuple(
        _taps(reach, size / min(sizes), reach if wrap else length - 1)
        for reach, size, wrap, length in zip(radii, sizes, wraps, lengths, strict=True)
    )
    mask = np.ma.filled(mask, 0) if isinstance(mask, np.ma.MaskedArray) else mask
    inside = None if mask is None else as_mask(mask, lengths).copy()
    if guide is None:
        return UniformGrid(lengths, taps, wraps, inside)
    image = as_floats(guide, "guide")
    image = image[..., None] if image.ndim == len(lengths) else image
    check_shape(image.shape[:-1], lengths, "guide, apart from its channels,")
    if isinstance(guide, np.ma.MaskedArray) and np.ma.is_masked(guide):
        visible = np.asarray(~np.ma.getmaskarray(guide).reshape(image.shape).any(-1))
        inside = visible if inside is None else inside & visible
    return _guided(UniformGrid(lengths, taps, wraps, inside), image, contrast)


def _per_axis(value: Any, shape: tuple[int, ...], name: str) -> list[Any]:
    values = np.asarray(value).tolist()
    if not isinstance(values, list):
        return [values] * len(shape)
    if len(values) != len(shape):
        raise ValueError(f"{name} has {len(values)} entries for a grid of shape {shape}. Pass one for each axis.")
    return values


def _taps(radius: int, coarseness: float, longest: int) -> Array:
    """A box with lighter ends, whose variance in space is that of `radius` cells on the finest axis."""
    variance = radius * (radius + 1) / 3 / coarseness**2
    whole = math.floor((math.sqrt(1 + 12 * variance) - 1) / 2 + 1e-6)
    end = (2 * whole + 1) * (variance - whole * (whole + 1) / 3) / (2 * ((whole + 1) ** 2 - variance))
    if end < 1e-6 or whole >= longest:
        return np.ones(2 * min(whole, longest) + 1)
    return np.array([end, *[1.0] * (2 * whole + 1), end])


def _guided(grid: UniformGrid, image: Array, contrast: float | None) -> Graph:
    shape, mask = grid.shape, grid.mask
    check_finite(image, "guide", mask)
    offsets = grid.offsets
    check_edge_count(grid.size * len(offsets))
    channels = np.moveaxis(image, -1, 0).copy() if mask is None else np.where(mask, np.moveaxis(image, -1, 0), 0)
    unit = float(max(channels.max(), -channels.min())) or 1.0
    channels /= unit

    def differences(offset: Sequence[int]) -> Array:
        """The squared distance in the guide to the neighbour at `offset`, or infinity where there is none."""
        here, there = overlap([0 if wrap else step for step, wrap in zip(offset, grid.periodic, strict=True)], shape)
        around = [(-step, axis - len(shape)) for axis, step in enumerate(offset) if grid.periodic[axis]]

        def neighbours(values: Any) -> Array:
            return reduce(lambda rolled, shift: np.roll(rolled, *shift), around, values)[..., *there]

        change, squares = neighbours(channels) - channels[:, *here], np.full(shape, np.inf, image.dtype)
        squares[here] = np.einsum("c...,c...->...", change, change)
        if mask is not None:
            squares[here][~(mask[here] & neighbours(mask))] = np.inf
        return squares

    if contrast is None:
        adjacent = np.concatenate([d[d < np.inf] for d in map(differences, np.eye(len(shape), dtype=int).tolist())])
        variance = float(adjacent.sum(dtype=float)) / max(len(adjacent), 1)
    else:
        variance = min(as_number(contrast, "contrast", positive=True) / unit, 1e15) ** 2
    weights = np.empty((len(offsets), *shape), image.dtype)
    for plane, offset, tap in zip(weights, offsets, reduce(np.multiply.outer, grid.taps).ravel().tolist(), strict=True):
        exponents = differences(offset) * (-0.5 / min(max(variance, 1e-30), 1e30))
        # Weights that would be subnormal, and so slow, are zero.
        plane[...] = tap * np.exp(np.where(exponents > -30, exponents, -np.inf))
    weights /= np.maximum(weights.sum(0), 1)
    if any(grid.periodic):
        return SparseGraph.of(stencil_matrix(offsets, np.moveaxis(weights, 0, -1), mask, grid.periodic), shape, mask)
    return Stencil.from_weights(offsets, np.moveaxis(weights, 0, -1), mask=mask)
