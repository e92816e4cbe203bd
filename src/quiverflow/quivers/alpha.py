"""The weights α of section 4, as users give them."""

import math
from collections.abc import Hashable, Mapping, Sequence
from numbers import Real
from typing import Any, NamedTuple

from quiverflow.quivers.paths import Path
from quiverflow.quivers.quiver import Quiver


class Weights(NamedTuple):
    """A path has the weight `α_head Π λ_a`, unless `paths` gives it another."""

    vertices: dict[Hashable, float]
    arrows: dict[Hashable, float]
    paths: dict[Path, float]

    def product(self, path: Path) -> float:
        """The weight that the recursion gives a path."""
        return self.vertices[path.head] * math.prod(self.arrows[arrow] for arrow in path.arrows)


def read_alpha(quiver: Quiver, alpha: Any) -> Weights:
    """Read one number for every path, or a mapping from vertices, arrows and paths in which the rest are 1."""
    by_name = isinstance(alpha, Mapping)
    everywhere = 1.0 if by_name else _as_weight(alpha, "alpha")
    weights = Weights(dict.fromkeys(quiver.vertices, everywhere), dict.fromkeys(quiver.arrows, 1.0), {})
    for key, given in alpha.items() if by_name else ():
        value = _as_weight(given, f"alpha[{key!r}]")
        if key in weights.vertices and key in weights.arrows:
            raise ValueError(f"alpha names {key!r}, which is both a vertex and an arrow. Rename one of them.")
        if key in weights.vertices:
            weights.vertices[key] = value
        elif key in weights.arrows:
            weights.arrows[key] = value
        elif isinstance(key, Path | tuple):
            weights.paths[read_path(quiver, key)] = value
        else:
            raise ValueError(f"alpha names {key!r}, which is no vertex, arrow or path of the quiver.")
    return weights


def read_path(quiver: Quiver, path: Path | Sequence[Hashable]) -> Path:
    """Check a path against the quiver, or make one from the names of its arrows."""
    if not isinstance(path, Path):
        return quiver.path(*path)
    return quiver.path(*path.arrows) if path.arrows else quiver.trivial_path(path.tail)


def _as_weight(value: Any, name: str) -> float:
    value = value.item() if getattr(value, "ndim", None) == 0 else value
    if not isinstance(value, Real):
        raise TypeError(f"{name} must be a real number or a mapping from vertices, arrows or paths, not {value!r}.")
    if not math.isfinite(value):
        raise ValueError(f"{name} is {value}. It must be finite.")
    return float(value)
