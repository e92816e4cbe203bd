"""The engine: assignment flows on probabilities, Bloch vectors and density matrices."""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
