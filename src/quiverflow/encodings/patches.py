"""Images as grids of flattened patches, and graphs that join similar ones (section 5.3)."""

import math
from collections.abc import Sequence

import numpy as np
from numpy.typing import ArrayLike

from .. import checks, linalg
from ..checks import Array
from ..geometry.arguments import as_vectors
from ..graphs import Graph, knn_graph


def split_patches(image: ArrayLike, size: int) -> Array:
    """Cut an image, `(height, width)` or with channels last, into squares that do not overlap.

    Returns:
        Flattened patches, `(rows, columns, size * size * channels)`. The image is mirrored to fill the last ones.
    """
    image, size = checks.as_floats(image, "image"), checks.as_count(size, "size")
    if image.ndim not in (2, 3):
        raise ValueError(f"image has shape {image.shape}. Pass rows and columns, with or without channels last.")
    rows, columns = (-(-length // size) for length in image.shape[:2])
    padding = (0, -image.shape[0] % size), (0, -image.shape[1] % size), (0, 0)
    padded = np.pad(np.atleast_3d(image), padding, mode="symmetric")
    return padded.reshape(rows, size, columns, -1).swapaxes(1, 2).reshape(rows, columns, -1)


def join_patches(patches: ArrayLike, shape: Sequence[int]) -> Array:
    """Put patches together as an image of `shape`. It undoes `split_patches`."""
    patches, (height, width, *channels) = as_vectors(patches, "patches"), shape
    size = max(1, math.isqrt(patches.shape[-1] // math.prod(channels)))
    rows, columns = -(-height // size), -(-width // size)
    if patches.shape != (rows, columns, size * size * math.prod(channels)):
        raise ValueError(f"patches of shape {patches.shape} do not tile {tuple(shape)}. Pass the original's shape.")
    blocks = patches.reshape(rows, columns, size, -1).swapaxes(1, 2)
    return blocks.reshape(rows * size, columns * size, *channels)[:height, :width].copy()


def standardize_patches(patches: ArrayLike) -> Array:
    """Remove each flattened patch's mean, and scale it to length 1. A constant patch becomes zero."""
    return linalg.normalize(_centered(as_vectors(patches, "patches")))


def fit_patches(shapes: ArrayLike, patches: ArrayLike) -> Array:
    """Give `shapes` the mean and the contrast that bring them nearest to `patches`, undoing `standardize_patches`."""
    patches = as_vectors(patches, "patches")
    units = standardize_patches(as_vectors(shapes, "shapes", patches.shape[-1]))
    return patches.mean(-1, keepdims=True) + np.vecdot(units, _centered(patches))[..., None] * units


def patch_graph(patches: ArrayLike, neighbors: int | Graph = 8, *, tau: float = 1.0) -> Graph:
    """Join patches with the paper's weights exp(-τ ‖Pᵢ - Pₖ‖²), scaled to sum to 1 at each patch.

    Args:
        patches: Flattened patches, usually standardised. The leading axes become the graph's shape.
        neighbors: How many of the most similar patches in the whole collection each one listens to, beside itself.
            Or a graph, such as a grid, whose edges get the new weights.
        tau: How fast the weights fall. With 0 they are uniform.
    """
    from scipy import sparse

    patches, tau = as_vectors(patches, "patches"), checks.as_number(tau, "tau")
    shape, points = patches.shape[:-1], patches.reshape(-1, patches.shape[-1])
    if isinstance(neighbors, Graph):
        checks.check_shape(shape, neighbors.shape, "patches, on its leading axes,")
        candidates, count = neighbors, len(points)
    else:
        count = checks.as_count(neighbors, "neighbors")
        candidates = knn_graph(points, count, weights="uniform")
    sources, targets = candidates.edges[np.not_equal(*candidates.edges.T)].T
    distances = ((points[sources] - points[targets]) ** 2).sum(-1, dtype=float)
    # `knn_graph` joins both ways, and the paper only from a patch to its nearest.
    nearest = np.lexsort((distances, sources))[np.arange(len(sources)) - np.searchsorted(sources, sources) < count]
    weights = np.exp(-tau * distances[nearest]), (sources[nearest], targets[nearest])
    identity = sparse.eye_array(len(points))
    return Graph.from_scipy(sparse.coo_array(weights, shape=identity.shape) + identity, shape=shape)


def _centered(patches: Array) -> Array:
    # The mean of equal numbers can round away from them, and a difference cannot.
    differences = patches - patches[..., :1]
    return differences - differences.mean(-1, keepdims=True)
