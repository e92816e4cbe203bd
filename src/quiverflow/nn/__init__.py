"""PyTorch layers, optimisers and estimators. They need the `learn` extra."""

import lazy_loader

from quiverflow.checks import require

require("torch", extra="learn")

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
