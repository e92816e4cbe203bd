"""The automatic procedure behind every task: `choose` settings from a sample, then `run` with them."""

from .procedure import choose, run
from .settings import Sample, Settings
from .survey import sample_windows

__all__ = ["Sample", "Settings", "choose", "run", "sample_windows"]
