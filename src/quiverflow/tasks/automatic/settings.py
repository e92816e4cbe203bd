"""The global choices of the automatic procedure."""

import math
from dataclasses import dataclass
from typing import Literal, NamedTuple

from quiverflow.checks import Array

# By the number of axes, and then by effort. For sequences, and fields on images, nothing further away is read.
# The others are shorter than that, at a distance where the influence had faded too far to change a label.
_REACH = {
    "labels": {1: (36, 63), 2: (36, 48), 3: (16, 20)},
    "guided": {1: (80, 107), 2: (48, 56), 3: (18, 20)},
    "field": {1: (33, 50), 2: (33, 50), 3: (22, 28)},
}
_WIDEST_BLUR = 32


class Sample(NamedTuple):
    """Values and guide, both (*shape, channels) and finite inside the boolean mask of `shape`."""

    values: Array
    guide: Array | None = None
    mask: Array | None = None


@dataclass(frozen=True)
class Settings:
    """What a task measured on its whole input. Pass it back to treat the frames of a series alike.

    `dataclasses.asdict` gives plain JSON values, and `Settings(**values)` reads them.

    Attributes:
        kind: Whether these settings are for class scores or for a field.
        effort: Which predictor chooses the weights.
        strength: The factor on the automatic amount of smoothing.
        axes: How many spatial axes are longer than one pixel, or 0 on a graph.
        scale: The unit of the input: the mean gap between the two best scores, or the mean length of a vector.
        spread: The mean range of the scores at a vertex, in that unit.
        noise: The size of the finest detail, in that unit.
        statistics: What the predictor knows of the whole input.
        tidy: Whether the input is a label map with few small regions and no guide. Only specks then change.
        guide_projection: The affine map that takes the guide to a few components, in units of their noise.
        version: The format of these settings.
    """

    kind: Literal["labels", "field"]
    effort: Literal["default", "high"] = "default"
    strength: float = 1.0
    axes: int = 2
    scale: float = 1.0
    spread: float = 1.0
    noise: float = 1.0
    statistics: tuple[float, ...] = ()
    tidy: bool = False
    guide_projection: tuple[tuple[float, ...], ...] = ()
    version: int = 1

    def __post_init__(self) -> None:
        object.__setattr__(self, "statistics", tuple(map(float, self.statistics)))
        object.__setattr__(self, "guide_projection", tuple(tuple(map(float, row)) for row in self.guide_projection))

    @property
    def reach(self) -> int:
        """The halo, in pixels, with which tiles reproduce the whole. It is 0 on a graph."""
        if self.axes == 0 or self.strength == 0:
            return 0
        guided = any(self.guide_projection)
        return _REACH["guided" if guided else self.kind][self.axes][self.effort == "high"] + sum(self.blur)

    @property
    def blur(self) -> tuple[int, ...]:
        """The radii of the boxes that blur labels at a strength above 1, which trained weights would hardly heed."""
        if self.kind != "labels" or self.strength <= 1:
            return ()
        radius = round(math.sqrt(self.excess / 1.5) - 0.5)
        return (min(max(radius, 1), _WIDEST_BLUR),) * min(math.ceil(self.excess), 3)

    @property
    def excess(self) -> float:
        """How many plain averages over neighbours a strength above 1 stands for."""
        return min(self.strength, 1e3) ** 2 - 1
