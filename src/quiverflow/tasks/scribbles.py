"""Scores for every vertex from a few scribbles, by colour and by distance along paths that cross few edges."""

import numpy as np
from scipy import sparse
from scipy.sparse.csgraph import dijkstra

from quiverflow.checks import Array
from quiverflow.tasks.arguments import Domain
from quiverflow.tasks.colours import cluster
from quiverflow.tasks.fields import smooth_directions

_SHADES = 8  # that stand for the colours of one class
_FLAT = 0.05  # A step through a flat region is as long as this change of colour.
_POWER = 1.5  # on changes of colour, so that a sharp edge counts for more than a slope


def scribble_logits(image: Array, seeds: Array, count: int, mask: Array | None, domain: Domain) -> Array:
    """Logits for `count` classes, given an image with channels last and each vertex's seed, or -1."""
    colours = _denoised(image, mask, domain).reshape(-1, image.shape[-1])
    paths = _path_lengths(colours, mask, domain)
    members = [np.flatnonzero(seeds == number) for number in range(count)]
    misfits, distances = np.full((2, count, len(colours)), np.inf, np.float32)
    for number, own in enumerate(members):
        if len(own):
            some = colours[own[:: 1 + len(own) // 512]].astype(float)
            shades = cluster(some, _SHADES, tries=1).astype(np.float32)
            misfits[number] = ((shades**2).sum(1)[:, None] - 2 * shades @ colours.T).min(0)
            distances[number] = dijkstra(paths, directed=True, indices=own, min_only=True)
    misfits = np.maximum(misfits + np.einsum("ij,ij->i", colours, colours), 0)
    variance = np.mean(np.concatenate([misfits[number, own] for number, own in enumerate(members)])) + 0.01
    # Colour counts for less where the scribbles of different classes look alike.
    rivals = np.concatenate([np.delete(misfits[:, own], number, 0).min(0) for number, own in enumerate(members)])
    apart = np.sqrt(np.minimum(rivals, 1)).mean()
    logits = -3.5 * apart / (apart + 0.12) * np.log1p(misfits / variance)
    logits -= 3 * np.log(np.minimum(distances, 1e12) + 1e-3 * paths.data.mean())
    return np.maximum(logits, -1e3).T.reshape(*seeds.shape, count)


def _denoised(image: Array, mask: Array | None, domain: Domain) -> Array:
    """The image with little noise and sharp edges, with mean 0 and variance 1."""
    inside = image.reshape(-1, image.shape[-1]) if mask is None else image[mask]
    inside = inside[:: 1 + len(inside) // 10_000].astype(float)
    standard = ((image - inside.mean(0)) / (np.sqrt(inside.var(0).sum()) or 1)).astype(np.float32)
    # Seen from far enough away, colours are directions.
    height = np.full((*image.shape[:-1], 1), 4, np.float32)
    seen = np.concatenate([standard, height], -1)
    vectors = smooth_directions(
        seen, mask=mask, channel_axis=seen.ndim - 1, spacing=domain.spacing, graph=domain.graph
    ).vectors
    return vectors[..., :-1] * (height / np.maximum(vectors[..., -1:], 1e-3))


def _path_lengths(colours: Array, mask: Array | None, domain: Domain) -> sparse.csr_array:
    """The length of each edge, which is mostly the change of colour along it."""
    if domain.graph is not None:
        (first, second), steps = domain.graph.pairs.T, np.ones(1)
    else:
        numbers, spacing = np.arange(len(colours), dtype=np.int32).reshape(domain.shape), domain.spacing or (1, 1)
        ends = [
            (np.delete(numbers, -1, axis).ravel(), np.delete(numbers, 0, axis).ravel()) for axis in range(numbers.ndim)
        ]
        first, second = map(np.concatenate, zip(*ends, strict=True))
        steps = np.repeat(np.divide(spacing, min(spacing)), [len(end) for end, _ in ends])
    change = colours.take(first, 0) - colours.take(second, 0)
    change = np.sqrt(np.einsum("ij,ij->i", change, change))
    lengths = change**_POWER + steps * _FLAT**_POWER
    if mask is not None:
        keep = mask.ravel()[first] & mask.ravel()[second]
        first, second, lengths = first[keep], second[keep], lengths[keep]
    return sparse.csr_array(
        (np.tile(lengths, 2), (np.r_[first, second], np.r_[second, first])), shape=(len(colours),) * 2
    )
