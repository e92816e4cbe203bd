"""Directions, angles and axes on their way into the flow, and unit vectors on their way out."""

import dataclasses
import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from quiverflow.checks import Array, as_floats, check_finite, check_hermitian
from quiverflow.flows.tiling import Output
from quiverflow.tasks import embedding, models
from quiverflow.tasks.arguments import Domain
from quiverflow.tasks.automatic import Sample
from quiverflow.tasks.driver import LIMIT, Task

_PAIRS = 4096  # of neighbours, enough to tell whether signs are random


@dataclass(frozen=True)
class Directions(Task):
    """Signed vectors, of shape `components` at each vertex."""

    kind = "field"
    components: tuple[int, ...]
    is_complex: bool
    dtype: np.dtype

    @property
    def outputs(self) -> list[Output]:
        return [(self.components, _vector_dtype(self.dtype, self.is_complex))]

    @property
    def planes(self) -> int:
        return math.prod(self.components) * (1 + self.is_complex)

    def fitted(self, samples: Sequence[Sample], domain: Domain, *, choosing: bool) -> "Directions":
        if choosing and self.planes > 1:
            ends = [np.concatenate(end) for end in zip(*_neighbours(samples, domain), strict=True)]
            if ends and len(ends[0]):
                _check_signs(*(self._as_real(as_floats(end, "vectors", allow_complex=True)) for end in ends))
        return self

    def encode(self, values: Array, mask: Array | None) -> Array:
        return self._as_real(_checked(values, "vectors", mask))

    def decode(self, refined: Array, values: Array, mask: Array | None) -> Sequence[Array]:
        return [embedding.unit_vectors(refined).view(self.outputs[0][1]).reshape(values.shape)]

    def _as_real(self, vectors: Array) -> Array:
        vectors = vectors if self.components else vectors[..., None]
        return np.ascontiguousarray(vectors).view(self.dtype) if self.is_complex else vectors


@dataclass(frozen=True)
class Angles(Task):
    """Angles, as directions in the plane. Results are `centred` on 0, or else positive."""

    kind, needs_sample = "field", True
    period: float
    dtype: np.dtype
    centred: bool = False

    @property
    def outputs(self) -> list[Output]:
        return [((), self.dtype)]

    @property
    def planes(self) -> int:
        return 2

    def fitted(self, samples: Sequence[Sample], domain: Domain, *, choosing: bool) -> "Angles":
        centred = any(np.any(values < 0, where=True if mask is None else mask) for values, _, mask in samples)
        return dataclasses.replace(self, centred=centred)

    def encode(self, values: Array, mask: Array | None) -> Array:
        radians = _checked(values, "angles", mask) * (2 * math.pi / self.period)
        with np.errstate(invalid="ignore"):
            return np.stack([np.cos(radians), np.sin(radians)], -1)

    def decode(self, refined: Array, values: Array, mask: Array | None) -> Sequence[Array]:
        # Adding 0 turns the -0 of a masked vertex, whose angle would be half a turn, into 0.
        angles = np.arctan2(refined[..., 1] + 0, refined[..., 0] + 0) * (self.period / (2 * math.pi))
        if not self.centred:
            angles += (angles < 0) * self.dtype.type(self.period)
            angles *= angles < self.period
        return [angles]


@dataclass(frozen=True)
class Axes(Task):
    """Hermitian matrices, given as "tensors", or as "vectors" v that stand for v v*."""

    kind = "field"
    name: str
    size: int
    is_complex: bool
    dtype: np.dtype

    @property
    def outputs(self) -> list[Output]:
        return [((self.size,), _vector_dtype(self.dtype, self.is_complex))]

    @property
    def planes(self) -> int:
        return embedding.count_coordinates(self.size, self.is_complex)

    def encode(self, values: Array, mask: Array | None) -> Array:
        if self.name == "vectors":
            vectors = _checked(values, self.name, mask, math.sqrt(LIMIT))
            if np.fmax.reduce(abs(vectors), None) < 1e-12:  # Their squares would be lost in single precision.
                vectors = vectors.astype(np.result_type(vectors, float))
            return embedding.embed(vectors[..., None, :])
        tensors = _checked(values, self.name, mask)
        check_hermitian(tensors, self.name, mask)
        return embedding.embed(tensors)

    def decode(self, refined: Array, values: Array, mask: Array | None) -> Sequence[Array]:
        references = as_floats(values, self.name, allow_complex=True) if self.name == "vectors" else None
        return [embedding.principal_vectors(refined, self.size, self.is_complex, references)]

    def run_model(self, flow: models.ModelFlow, encoded: Array) -> Array:
        return embedding.embed(flow(-embedding.to_matrices(encoded, self.size, self.is_complex), space="matrices"))


def _vector_dtype(real: np.dtype, is_complex: bool) -> np.dtype:
    return np.result_type(real, 1j) if is_complex else real


def _checked(values: Array, name: str, mask: Array | None, limit: float = LIMIT) -> Array:
    floats = as_floats(values, name, allow_complex=True)
    check_finite(floats, name, mask, limit=limit)
    return floats


def _neighbours(samples: Sequence[Sample], domain: Domain) -> Iterator[tuple[Array, Array]]:
    """The values at the two ends of some edges inside the mask."""
    for values, _, mask in samples:
        shape = values.shape[: len(domain.shape)]
        if domain.graph is None:
            axis, size = int(np.argmax(shape)), math.prod(shape)
            first = np.unravel_index(np.arange(0, size, size * len(samples) // _PAIRS | 1), shape)
            second = tuple(np.minimum(index + (k == axis), shape[k] - 1) for k, index in enumerate(first))
        else:
            edges = domain.graph.edges
            first, second = (np.unravel_index(end, shape) for end in edges[:: len(edges) // _PAIRS | 1].T)
        keep = np.not_equal(first, second).any(0) & (True if mask is None else mask[first] & mask[second])
        yield values[first][keep], values[second][keep]


def _check_signs(first: Array, second: Array) -> None:
    """Refuse neighbours that lie along one line, but point the same way no more often than by chance."""
    cosines = np.einsum("ij,ij->i", embedding.unit_vectors(first), embedding.unit_vectors(second))
    cosines = cosines[np.isfinite(cosines) & (cosines != 0)]
    if len(cosines) < 100:
        return
    dimension, chance = first.shape[1], 3 / math.sqrt(len(cosines))
    agreement, alignment = cosines.mean(), (dimension * (cosines**2).mean() - 1) / (dimension - 1)
    if alignment > 0.1 + chance and abs(agreement) < min(alignment / 2, chance + alignment / 10):
        raise ValueError(
            f"vectors have random signs: neighbours lie along one line, but {(cosines < 0).mean():.0%} of them point "
            "opposite ways, and would cancel. Use qf.smooth_axes, which ignores signs."
        )
