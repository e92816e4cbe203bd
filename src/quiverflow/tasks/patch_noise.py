"""Measure an image's noise in the high frequencies of its smoothest patches.

The idea is that of Ponomarenko et al.: white noise is independent between frequencies, so choosing patches by their
low frequencies does not bias what their high ones say.
"""

import math

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from quiverflow.checks import Array
from quiverflow.tasks.patch_filter import cosine_basis

_SIDE = 8
_MOST_PATCHES = 2500
_FEWEST_PATCHES = 24
_QUIET_SHARE = 0.15
_STRUCTURE = 8  # the ratio of low to high energy past which patches hold structure, not noise


class PatchSample:
    """Cosine coefficients of patches from all over an image `(channels, height, width)`, wholly inside `mask`."""

    def __init__(self, image: Array, mask: Array | None) -> None:
        height, width = (min(_SIDE, length) for length in image.shape[1:])
        whole = np.ones((image.shape[1] - height + 1, image.shape[2] - width + 1), bool)
        if mask is not None:
            whole = sliding_window_view(sliding_window_view(mask, height, axis=0).all(-1), width, axis=1).all(-1)
        stride = max(1, math.ceil(math.sqrt(np.count_nonzero(whole) / _MOST_PATCHES)))
        rows, columns = np.nonzero(whole[::stride, ::stride])
        if not len(rows):
            raise ValueError(f"mask holds too few whole {height}×{width} patches to measure the noise. Pass noise=.")
        patches = sliding_window_view(image, (height, width), axis=(1, 2))[:, rows * stride, columns * stride]
        pixels = patches.reshape(len(image), len(rows), -1).astype(np.float64)
        self.center = np.median(pixels[..., 0], axis=1)[:, None, None]
        extreme = (pixels == pixels.min((1, 2), keepdims=True)) | (pixels == pixels.max((1, 2), keepdims=True))
        self._clipped = extreme.sum(-1)
        basis = np.kron(cosine_basis(height), cosine_basis(width))[1:]
        self._coefficients = (pixels - pixels[..., :1]) @ basis.T
        frequencies = np.add.outer(np.arange(height) / height, np.arange(width) / width).ravel()
        self._high = frequencies[1:] >= max(frequencies) / 2

    def noise(self, mixing: Array | None = None) -> Array:
        """The standard deviation of the noise in each channel, or in each row of `mixing` times the channels."""
        if mixing is None:
            return np.array([self._measure(*pair) for pair in zip(self._coefficients, self._clipped, strict=True)])
        clipped = self._clipped[mixing.any(0)].sum(0)
        return np.array([self._measure(mixed, clipped) for mixed in np.tensordot(mixing, self._coefficients, 1)])

    def principal_axes(self, mixing: Array) -> Array:
        """The rotation that decorrelates the detail in `mixing` times the channels, with an axis in each row."""
        details = mixing @ self._coefficients.reshape(len(self._coefficients), -1)
        return np.linalg.eigh(details @ details.T).eigenvectors.T

    def _measure(self, coefficients: Array, clipped: Array) -> float:
        usable = coefficients.any(-1)
        if not usable.any():
            return 0.0
        has_flat_parts = not usable.all()
        # Clipping at the ends of the range hides noise, and would make those patches the quietest.
        usable &= clipped <= max(1, np.quantile(clipped[usable], 0.1))
        energies = coefficients[usable] ** 2
        low = energies[:, ~self._high].sum(-1) / max(1, np.count_nonzero(~self._high))
        quiet = np.argsort(low)[: max(_FEWEST_PATCHES, int(_QUIET_SHARE * len(low)))]
        high = np.median(energies[quiet][:, self._high].mean(-1))
        if has_flat_parts and np.median(low[quiet]) > _STRUCTURE * high:
            return 0.0  # A drawing: all that is not flat is an edge.
        # Wilson and Hilferty's median of a mean of squared normal variables.
        return math.sqrt(high / (1 - 2 / (9 * np.count_nonzero(self._high))) ** 3)
