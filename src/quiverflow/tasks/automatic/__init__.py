"""The automatic procedure behind every task: `choose` settings from a sample, then `run` with them."""

from .procedure import Sample, choose, run, sample_windows
from .settings import Settings

__all__ = ["Sample", "Settings", "choose", "run", "sample_windows"]
