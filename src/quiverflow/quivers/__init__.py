"""Quivers, their framed representations, and the metrics on their moduli spaces (Jeffreys and Lau, sections 3, 4)."""

from quiverflow.quivers.gram import NotSpaceLikeError
from quiverflow.quivers.module import QuiverModule
from quiverflow.quivers.operators import KahlerMetric
from quiverflow.quivers.paths import Path, PathCombination
from quiverflow.quivers.quiver import Quiver
from quiverflow.quivers.representation import Representation

__all__ = [
    "KahlerMetric",
    "NotSpaceLikeError",
    "Path",
    "PathCombination",
    "Quiver",
    "QuiverModule",
    "Representation",
]
