"""Classes that are told apart by colour: finding their prototypes, and scoring an image against them."""

import math
import warnings
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from quiverflow.checks import Array, as_floats, check_finite
from quiverflow.flows.tiling import Tile, read_windows
from quiverflow.tasks.arguments import Domain
from quiverflow.tasks.automatic import Sample
from quiverflow.tasks.driver import LIMIT
from quiverflow.tasks.scores import Scores

_BLOCKS = 4096


@dataclass(frozen=True)
class Prototypes(Scores):
    """An image, whose scores are its squared distances from the colour of each class."""

    colours: Array = field(default_factory=lambda: np.zeros((0, 0)))

    def fitted(self, samples: Sequence[Sample], domain: Domain, *, choosing: bool) -> "Prototypes":
        """Refuse bytes beside shares of 1, where every pixel would get the darkest or the brightest class."""
        seen = np.concatenate([(values if mask is None else values[mask]).ravel() for values, _, mask in samples])
        if seen.size and min(seen.min(), self.colours.min()) >= 0:
            if seen.dtype.kind == "f":
                apart = 0 < seen.max() <= 1 and self.colours.max() >= 32 and not (self.colours % 1).any()
            else:
                apart = self.colours.max() <= 1 and np.median(seen) > 2
            if apart:
                raise ValueError(
                    f"prototypes reach {self.colours.max():g}, and the image {seen.max():g}. Give both in one unit."
                )
        return self

    def encode(self, values: Array, mask: Array | None) -> Array:
        image = as_floats(values, "image")
        check_finite(image, "image", mask, limit=LIMIT)
        centre = self.colours.mean(0)
        unit = float(abs(self.colours - centre).max()) or 1.0
        colours = ((self.colours - centre) / unit).astype(self.dtype)
        with np.errstate(invalid="ignore"):
            return ((image - centre.astype(self.dtype)) / unit) @ colours.T - (colours**2).sum(1) / 2


def typical_colours(image: Any, mask: Any, domain: Domain) -> Array:
    """Colours from all over an image, with channels last: the means of small blocks that lie on no edge."""
    sides = [1] * (domain.ndim - len(domain.shape)) + [1 if domain.graph else min(3, n) for n in domain.shape]
    counts = [length // side for length, side in zip(image.shape, sides, strict=False)]
    inside = math.prod(image.shape[:-1]) if mask is None else int(mask.sum())
    wanted = _BLOCKS * math.prod(image.shape[:-1]) / max(inside, 1)
    for _ in range(1000):
        if math.prod(counts) > wanted:
            counts[np.argmax(counts)] = int(max(counts) * 0.9)
    for axis, (side, count) in enumerate(zip(sides, counts, strict=True)):
        places = (np.linspace(0, image.shape[axis] - side, count).astype(int)[:, None] + np.arange(side)).ravel()
        image, mask = (None if array is None else np.take(array, places, axis) for array in (image, mask))
    [[image, mask]] = read_windows([image, mask], [Tile.whole(image.shape[:-1]).window])
    usable = np.isfinite(image).all(-1, keepdims=True) & (True if mask is None else mask[..., None])
    shape = [length for pair in zip(counts, sides, strict=True) for length in pair]
    across = tuple(range(1, len(shape), 2))
    blocks = np.ma.MaskedArray(np.where(usable, image, 0).astype(float), ~np.broadcast_to(usable, image.shape))
    blocks = blocks.reshape(*shape, -1)
    means, variances = (
        np.ma.compress_rows(part.reshape(-1, image.shape[-1])) for part in (blocks.mean(across), blocks.var(across))
    )
    if not len(means):
        raise ValueError("image has no finite value inside the mask. Check the mask.")
    spread = variances.sum(1)
    return means[spread <= 2 * np.median(spread)]


def cluster(colours: Array, count: int, *, tries: int) -> Array:
    """The best of several seeded runs of k-means, from darkest to brightest. There are fewer if colours run out."""
    from scipy.cluster.vq import kmeans2, vq

    centres = np.unique(colours, axis=0)
    if len(centres) > count:
        rng = np.random.default_rng(0)
        with warnings.catch_warnings(action="ignore", category=UserWarning):  # An empty cluster only loses that run.
            runs = [kmeans2(colours, count, 15, minit="++", rng=rng, check_finite=False)[0] for _ in range(tries)]
        centres = min(runs, key=lambda run: (vq(colours, run)[1] ** 2).sum())
    return centres[np.argsort(centres.sum(1), kind="stable")]
