"""Class scores and label maps on their way into the flow, and labels on their way out."""

import dataclasses
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from quiverflow.checks import Array, as_floats, check_finite, check_probabilities, first_place
from quiverflow.flows.tiling import Output
from quiverflow.tasks.arguments import Domain
from quiverflow.tasks.automatic import Sample
from quiverflow.tasks.driver import LIMIT, Task

MOST_CLASSES = 1000

_ADVICE = (
    'Pass kind="logits" for raw scores, or channel_axis=0 if the classes come first. '
    "Sigmoid scores, whose classes overlap, are refined one by one: pass channel_axis=None and batch_axis=-1."
)


@dataclass(frozen=True)
class Scores(Task):
    """Scores for each class.

    Attributes:
        form: "probabilities", "logits" or "costs".
        foreground: Whether there is one score and no axis for it, against the background as class 0.
        full_scale: What stands for a probability of 1.
    """

    kind = "labels"
    form: str
    classes: int
    foreground: bool
    dtype: np.dtype
    full_scale: float = 1

    @property
    def outputs(self) -> list[Output]:
        return [((), np.dtype(np.int16)), (() if self.foreground else (self.classes,), self.dtype)]

    @property
    def planes(self) -> int:
        return self.classes

    def checked(self, values: Array, mask: Array | None) -> Array:
        """Scores as floats, with probabilities scaled to 1."""
        scores = as_floats(values, self.form).astype(self.dtype, copy=False)
        check_finite(scores, self.form, mask, limit=LIMIT)
        if self.form != "probabilities":
            return scores
        # One-hot integers sum to 1, where quantised probabilities sum to the largest integer.
        total = self.full_scale
        if total > 1 and not self.foreground and (values if mask is None else values[mask]).max(initial=0) == 1:
            total = 1
        if not self.foreground:
            rounding = self.classes / total if total > 1 else 0
            with np.errstate(invalid="ignore", over="ignore"):
                check_probabilities(scores, self.form, mask, advice=_ADVICE, total=total, tolerance=1e-2 + rounding)
        elif (wrong := (abs(scores / total - 0.5) > 0.501) & (True if mask is None else mask)).any():
            place = first_place(wrong)
            raise ValueError(
                f"The foreground probability is {scores[place]:.3g} at {place}, outside 0 to {total:g}. "
                'Pass kind="logits" for raw scores, or kind="labels" for a label map.'
            )
        return scores if total == 1 else scores / total

    def encode(self, values: Array, mask: Array | None) -> Array:
        scores = self.checked(values, mask)
        if self.form != "probabilities":
            scores = np.stack([np.zeros_like(scores), scores], -1) if self.foreground else scores
            return -scores if self.form == "costs" else scores
        # Rounding can leave a probability just under 0. A NaN outside the mask does no harm.
        scores = np.maximum(np.stack([1 - scores, scores], -1) if self.foreground else scores, 0, order="C")
        with np.errstate(divide="ignore", invalid="ignore"):
            return np.log(scores, out=scores)

    def decode(self, refined: Array, values: Array, mask: Array | None) -> Sequence[Array]:
        labels = refined.argmax(-1).astype(np.int16)
        if mask is not None:
            labels[~mask] = -1
        return labels, np.ascontiguousarray(refined[..., 1] if self.foreground else refined)


@dataclass(frozen=True)
class LabelMap(Task):
    """A map of labels.

    Attributes:
        reported: The classes whose probabilities are returned, or None for the labels alone.
        carried: The classes that the flow carries: those of one window, unless they are `fixed`.
    """

    kind, needs_sample = "labels", True
    label_dtype: np.dtype
    unknown: Any
    reported: Array | None = None
    carried: Array = dataclasses.field(default_factory=lambda: np.zeros(0))
    fixed: bool = False
    dtype: np.dtype = dataclasses.field(default=np.dtype(np.float32))

    @property
    def outputs(self) -> list[Output]:
        soft = [] if self.reported is None else [((len(self.reported),), self.dtype)]
        return [((), self.label_dtype), *soft]

    @property
    def planes(self) -> int:
        return max(2, len(self.carried))

    def known(self, values: Array, mask: Array | None) -> Array | None:
        """The vertices that have a vote, or None for all."""
        if self.unknown is None:
            return mask
        known = ~np.isnan(values) if np.isnan(self.unknown) else values != self.unknown
        return known if mask is None else known & mask

    def classes_in(self, values: Array, mask: Array | None) -> Array:
        """The sorted labels that have a vote."""
        known = self.known(values, mask)
        votes = (values.ravel() if known is None else values[known]).astype(self.label_dtype, copy=False)
        if votes.dtype.kind == "u" and votes.itemsize <= 2:
            seen = np.zeros(1 << 8 * votes.itemsize, bool)
            seen[votes] = True
            return np.flatnonzero(seen).astype(votes.dtype)
        # Most of a map repeats its neighbour.
        return np.unique(np.append(votes[:1], votes[1:][votes[1:] != votes[:-1]]))

    def narrowed(self, values: Array, mask: Array | None) -> "LabelMap":
        return self if self.fixed else dataclasses.replace(self, carried=self.classes_in(values, mask))

    def fitted(self, samples: Sequence[Sample], domain: Domain, *, choosing: bool) -> "LabelMap":
        """Expect, of any tile, the classes of the busiest sample window."""
        return max((self.narrowed(sample.values, sample.mask) for sample in samples), key=lambda task: task.planes)

    def is_settled(self) -> bool:
        return not len(self.carried) or (len(self.carried) == 1 and self.unknown is None)

    def before_tiling(self, values: Array, mask: Array | None, halo: Sequence[int]) -> Array:
        """Give the middle of each wide hole its nearest label, which a tile there would not see."""
        if self.unknown is None or not (known := np.asarray(self.known(values, mask))).any():
            return values
        from scipy import ndimage

        far = ~ndimage.maximum_filter(known, [margin | 1 for margin in halo]) & (True if mask is None else mask)
        if not far.any():
            return values
        nearest = ndimage.distance_transform_edt(~known, return_distances=False, return_indices=True)
        return np.where(far, values[tuple(nearest)], values)

    def check(self, values: Array, known: Array | None, name: str) -> None:
        """Refuse votes that are not whole numbers."""
        if self.label_dtype.kind == "f":
            check_finite(values, name, known)
            if (wrong := (values != np.rint(values)) & (True if known is None else known)).any():
                raise ValueError(
                    f"{name} has {values[first_place(wrong)]:g} at {first_place(wrong)}, but labels are whole numbers. "
                    "Resize label maps with nearest neighbours, and pass a foreground score with channel_axis=None."
                )

    def encode(self, values: Array, mask: Array | None) -> Array:
        known, count = self.known(values, mask), len(self.carried)
        self.check(values, known, "labels")
        if count > MOST_CLASSES:
            raise ValueError(
                f"There are {count} different labels close together, and the limit is {MOST_CLASSES}. "
                "If this is an image rather than a label map, use qf.segment."
            )
        rows = np.full((count + 1, self.planes), -np.inf, self.dtype)
        rows[range(count), range(count)] = rows[count] = 0
        index = np.searchsorted(self.carried, values)
        return rows.take(index if known is None else np.where(known, index, count), axis=0)

    def decode(self, refined: Array, values: Array, mask: Array | None) -> Sequence[Array]:
        count = len(self.carried)
        labels = values.astype(self.label_dtype)
        decided = True if mask is None else mask
        if count:
            best = refined[..., :count].argmax(-1)
            if self.unknown is not None:
                # Equal probabilities mean that no vote arrived.
                decided = decided & ((best > 0) | (refined[..., 0] > refined.min(-1)))
            np.copyto(labels, self.carried[best], where=decided)
        if self.reported is None:
            return [labels]
        if count == len(self.reported) > 1:
            return labels, np.ascontiguousarray(refined)
        probabilities = np.zeros((*labels.shape, len(self.reported)), self.dtype)
        soft = refined[..., :count] if count != 1 else ((labels == self.carried) & decided)[..., None]
        probabilities[..., np.searchsorted(self.reported, self.carried)] = soft
        return labels, probabilities
