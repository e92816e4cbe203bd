"""Measure an image's noise in the high frequencies of its smoothest patches.

The idea is that of Ponomarenko et al.: noise is independent between frequencies, so choosing patches by their low
frequencies does not bias what their high ones say.
"""

import math
from typing import NamedTuple

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from quiverflow.checks import Array
from quiverflow.tasks.patch_filter import cosine_basis, noise_spectrum

_SIDE = 8
_MOST_PATCHES, _FEWEST_PATCHES = 2500, 24
_QUIET_SHARE = 0.15
_BINS, _BIN_PATCHES = 8, 150
_BLURS = np.linspace(0, 0.9, 46)
_SPECTRA = np.array([noise_spectrum(_SIDE, blur).ravel()[1:] for blur in _BLURS])


class Noise(NamedTuple):
    """Noise of standard deviation `level` in long waves, whose short ones are damped as `noise_spectrum` says."""

    level: float
    blur: float = 0.0

    @property
    def deviation(self) -> float:
        """The standard deviation in a pixel."""
        return self.level * (1 - self.blur + 3 / 8 * self.blur**2)


class Stabilizer(NamedTuple):
    """A rising, piecewise linear map from `values` to `mapped`, after which noise no longer depends on brightness.

    Attributes:
        expected: The mean of the map over the noise around each value. Going back from there has no bias.
    """

    values: Array
    mapped: Array
    expected: Array

    @staticmethod
    def of(brightness: Array, variances: Array, least: float, most: float) -> "Stabilizer":
        """The map for noise with these variances, and constant beyond them, on values from `least` to `most`."""
        typical, reach = math.sqrt(np.median(variances)), 3 * math.sqrt(variances.max())
        knots = [brightness[0] - reach, *brightness, brightness[-1] + reach]
        inner = np.interp(np.arange(8 * len(knots) - 7) / 8, np.arange(len(knots)), knots)
        values = np.array([least - 2 * reach, *inner, most + 2 * reach])
        levels = np.sqrt(np.interp(values, brightness, variances))
        rises = np.diff(values) * 2 * typical / (levels[1:] + levels[:-1])
        # Counted from the first knot, so that an outlier far below it costs no precision.
        mapped = np.array([-rises[0], 0, *rises[1:].cumsum()])
        nodes, weights = np.polynomial.hermite_e.hermegauss(9)
        expected = np.interp(inner[:, None] + levels[1:-1, None] * nodes, values, mapped) @ weights / weights.sum()
        return Stabilizer(values, mapped, np.maximum.accumulate([mapped[0], *expected, mapped[-1]]))


class PatchSample:
    """Cosine coefficients of patches from all over an image `(channels, height, width)`, wholly inside `mask`."""

    def __init__(self, image: Array, mask: Array | None) -> None:
        self._shape = height, width = min(_SIDE, image.shape[1]), min(_SIDE, image.shape[2])
        whole = np.ones((image.shape[1] - height + 1, image.shape[2] - width + 1), bool)
        if mask is not None:
            whole &= sliding_window_view(sliding_window_view(mask, height, axis=0).all(-1), width, axis=1).all(-1)
        if not whole.any():
            raise ValueError(f"mask holds no whole {height}×{width} patch to measure the noise in. Pass noise=.")
        stride = max(2, math.ceil(math.sqrt(np.count_nonzero(whole) / _MOST_PATCHES)))
        stride = stride if whole[::stride, ::stride].sum() >= _FEWEST_PATCHES else 1
        rows, columns = np.nonzero(whole[::stride, ::stride])
        patches = sliding_window_view(image, self._shape, axis=(1, 2))[:, rows * stride, columns * stride]
        pixels = patches.reshape(len(image), len(rows), -1).astype(np.float64)
        self.means = pixels.mean(-1)
        self._coefficients = (pixels - pixels[..., :1]) @ np.kron(cosine_basis(height), cosine_basis(width))[1:].T
        frequencies = np.add.outer(np.arange(height) / height, np.arange(width) / width).ravel()
        self._high, self._low = frequencies[1:] >= frequencies[-1] / 2, frequencies[1:] < frequencies[-1] / 4

    def principal_axes(self, mixing: Array) -> Array:
        """The rotation that decorrelates the detail in `mixing` times the channels, with an axis in each row."""
        details = mixing @ self._coefficients.reshape(len(self._coefficients), -1)
        return np.linalg.eigh(details @ details.T).eigenvectors.T

    def noise(self, mixing: Array | None = None, *, white: bool = False) -> list[Noise]:
        """The noise in each channel, or in each row of `mixing` times the channels. If `white`, it has no blur."""
        channels = self._coefficients if mixing is None else np.tensordot(mixing, self._coefficients, 1)
        return [(not white and self._blurred_noise(each)) or self._white_noise(each) for each in channels]

    def drop_extremes(self, channels: list[int]) -> None:
        """Forget the patches that are darkest or brightest in these channels, where no bin measured the noise."""
        ranks = self.means[channels].argsort().argsort().mean(0)
        kept = np.argsort(ranks)[len(ranks) // _BINS : len(ranks) - len(ranks) // (2 * _BINS)]
        self.means, self._coefficients = self.means[:, kept], self._coefficients[:, kept]

    def stabilizer(self, channel: int, least: float, most: float) -> Stabilizer | None:
        """A map of the values from `least` to `most` that evens out the noise, or None if that is even already."""
        means, coefficients = self.means[channel], self._coefficients[channel]
        order = np.argsort(means)
        order = order[coefficients.any(-1)[order]]
        if (count := min(_BINS, len(order) // _BIN_PATCHES)) < 2:
            return None
        lows = coefficients**2 @ ~self._high
        bins = [each[np.argsort(lows[each])[: _quiet_count(each)]] for each in np.array_split(order, count)]
        brightness, low = (np.array([np.median(values[each]) for each in bins]) for values in (means, lows))
        high = np.array([_white_variance(coefficients[each][:, self._high]) for each in bins])
        if not high.all():
            return None
        # Where even the smoothest patches have a steeper spectrum than elsewhere, texture adds to the noise.
        smooth = low / high <= 2 * (low / high).min()
        variances = np.minimum(high, np.interp(brightness, brightness[smooth], high[smooth]))
        if variances.max() <= 1.55 * variances.min() or not np.ptp(brightness):
            return None
        if count > 3 and np.corrcoef(brightness, variances)[0, 1] > 0.8:
            # Photon noise goes on rising in highlights that are too few to fill a bin.
            extra = np.polyfit(brightness - brightness[0], variances, 1)[0] * (means.max() - brightness[-1])
            brightness, variances = np.append(brightness, means.max()), np.append(variances, variances[-1] + extra)
        return Stabilizer.of(brightness, variances.clip(np.median(variances) / 100), least, most)

    def _white_noise(self, coefficients: Array) -> Noise:
        varied = coefficients[coefficients.any(-1)]
        if not len(varied):
            return Noise(0.0)
        quiet = varied[np.argsort(varied**2 @ ~self._high)[: _quiet_count(varied)]]
        variance = _white_variance(quiet[:, self._high])
        # In a drawing, all that is not flat is an edge.
        is_drawing = len(varied) < len(coefficients) and np.median((quiet**2).mean(-1)) > 4 * variance
        return Noise(0.0 if is_drawing else math.sqrt(variance))

    def _blurred_noise(self, coefficients: Array) -> Noise | None:
        """Noise that neighbouring pixels share, as after resampling. None unless it can be told from texture."""
        varied = coefficients[coefficients.any(-1)]
        if len(varied) < 2 * _BIN_PATCHES or self._shape != (_SIDE, _SIDE):
            return None
        order, count = np.argsort(varied**2 @ self._low), _quiet_count(varied)
        middle = (varied**2 @ (~self._low & ~self._high))[order]
        # Texture comes in all strengths, whereas noise makes a floor that many patches lie on.
        if np.median(middle[count : 3 * count]) > 1.3 * np.median(middle[:count]):
            return None
        spectrum = (_without_outliers(varied[order[:count]][:, ~self._low]) ** 2).mean(0)
        ratios = np.log(spectrum.clip(1e-300) / _SPECTRA[:, ~self._low])
        best = ratios.std(-1).argmin()
        # A slight slope is as likely to be a fine, even texture, such as fur.
        if _BLURS[best] < 0.3 or ratios[best].std() > 0.6 * ratios[0].std():
            return None
        return Noise(math.exp(ratios[best].mean() / 2), float(_BLURS[best]))


def _quiet_count(patches: Array) -> int:
    return max(_FEWEST_PATCHES, int(_QUIET_SHARE * len(patches)))


def _white_variance(coefficients: Array) -> float:
    """A regular texture leaks into every frequency, but it fills few principal axes, so the median one is noise."""
    kept = _without_outliers(coefficients)
    fewer, more = sorted(kept.shape)
    return float(np.median(np.linalg.svdvals(kept) ** 2)) / (more - fewer / 3)  # Marchenko and Pastur's median


def _without_outliers(coefficients: Array) -> Array:
    totals = np.vecdot(coefficients, coefficients)
    return coefficients[totals <= 3 * np.median(totals)]
