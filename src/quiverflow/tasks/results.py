"""What the tasks return. With a Dask input, each array in a result is a lazy Dask array."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from quiverflow.checks import Array
from quiverflow.flows.tiling import is_lazy
from quiverflow.tasks.automatic import Settings

Chosen = Settings | tuple[Settings, ...] | None
_Soft = tuple[Array, Any]  # The classes and their probabilities.


class LabelResult:
    """Refined labels.

    Attributes:
        labels: The class at each vertex, and -1 outside the mask. A label map keeps its own values and dtype.
        settings: The automatic choices: a tuple of them for a batch, and None with a `model`.
        prototypes: The colour of each class, if `segment` was given them or found them.
    """

    def __init__(
        self, labels: Any, settings: Chosen, soft: _Soft | Callable[[], _Soft], prototypes: Any = None
    ) -> None:
        self.labels, self.settings, self.prototypes, self._source = labels, settings, prototypes, soft

    @cached_property
    def _soft(self) -> _Soft:
        self._source = self._source() if callable(self._source) else self._source
        return self._source

    @property
    def classes(self) -> Array:
        """The label that each channel of `probabilities` stands for."""
        return self._soft[0]

    @property
    def probabilities(self) -> Any:
        """The probability of each class, in the layout of the input, and zero outside the mask.

        For a large label map they can be far larger than the labels, so they are computed when first asked for.
        """
        return self._soft[1]

    def __repr__(self) -> str:
        classes = "" if callable(self._source) else f", {len(self.classes)} classes"
        return f"LabelResult(labels {_describe(self.labels)}{classes}, {_choices(self.settings)})"


@dataclass(frozen=True, repr=False, eq=False)
class FieldResult:
    """A smoothed field.

    Attributes:
        vectors: Unit vectors in the layout of the input. They are zero outside the mask, and where no vote reached.
        settings: The automatic choices: a tuple of them for a batch, and None with a `model`.
    """

    vectors: Any
    settings: Chosen

    def __repr__(self) -> str:
        return f"FieldResult(vectors {_describe(self.vectors)}, {_choices(self.settings)})"


@dataclass(frozen=True, repr=False, eq=False)
class AngleResult:
    """Smoothed angles.

    Attributes:
        angles: Angles in the unit of the input, and zero outside the mask.
        settings: The automatic choices: a tuple of them for a batch, and None with a `model`.
    """

    angles: Any
    settings: Chosen

    def __repr__(self) -> str:
        return f"AngleResult(angles {_describe(self.angles)}, {_choices(self.settings)})"


def _describe(array: Any) -> str:
    return f"{array.shape} {array.dtype}{' lazy' if is_lazy(array) else ''}"


def _choices(settings: Chosen) -> str:
    if settings is None:
        return "weights from a model"
    first = settings[0] if isinstance(settings, tuple) else settings
    return f"strength {first.strength:g}, effort {first.effort!r}"
