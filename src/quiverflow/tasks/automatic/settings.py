"""The global choices of the automatic procedure."""

from dataclasses import dataclass
from typing import Literal, NamedTuple

from quiverflow.checks import Array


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
        reach: No output depends on an input further away than this many pixels along any axis. It is 0 on a graph.
        scale: The unit of the input: the mean gap between the two best scores, or the mean length of a vector.
        spread: The mean range of the scores at a vertex, in that unit.
        noise: The size of the finest detail, in that unit.
        statistics: What the predictor knows of the whole input.
        guide_projection: The affine map that takes the guide to a few components, in units of their noise.
        version: The format of these settings.
    """

    kind: Literal["labels", "field"]
    effort: Literal["default", "high"] = "default"
    strength: float = 1.0
    reach: int = 0
    scale: float = 1.0
    spread: float = 1.0
    noise: float = 1.0
    statistics: tuple[float, ...] = ()
    guide_projection: tuple[tuple[float, ...], ...] = ()
    version: int = 1

    def __post_init__(self) -> None:
        object.__setattr__(self, "statistics", tuple(map(float, self.statistics)))
        object.__setattr__(self, "guide_projection", tuple(tuple(map(float, row)) for row in self.guide_projection))
