"""Networks on the moduli space of a quiver, their optimiser, and estimators for scikit-learn."""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
