"""Keeps an optimiser's steps inside the space-like region."""

from typing import TYPE_CHECKING

import torch

from quiverflow.quivers import NotSpaceLikeError

if TYPE_CHECKING:
    from quiverflow.nn.quivers.network import QuiverNetwork

_HALVINGS = 30
# The most relative error that a step may leave in a bundle metric. It keeps a margin that rounding cannot cross.
_MOST_ERROR = 1e-3


class Guard:
    """Call `remember` before a step and `retreat` after it."""

    def __init__(self, network: "QuiverNetwork") -> None:
        self.network = network

    def remember(self) -> None:
        if self.network.geometry != "euclidean":
            self.parameters = self.network.coordinates()
            self.start = self.network._point(self.parameters)

    def retreat(self) -> float:
        """Halve the step until every Gram matrix is positive definite, and return the share of it that is left."""
        if self.network.geometry == "euclidean":
            return 1
        limit = _MOST_ERROR / torch.finfo(self.parameters[0].dtype).eps
        for halvings in range(_HALVINGS):
            try:
                condition = self.network._point(self.parameters).condition(limit)
                if condition <= limit or condition <= self.start.condition(limit):
                    return 0.5**halvings
            except NotSpaceLikeError:
                pass
            for parameter, start in zip(self.parameters, self.start.parameters, strict=True):
                parameter.detach().add_(torch.as_tensor(start)).div_(2)
        finite = all(parameter.isfinite().all() for parameter in self.parameters)
        for parameter, start in zip(self.parameters, self.start.parameters, strict=True):
            parameter.detach().copy_(torch.as_tensor(start))
        if not finite:
            raise FloatingPointError(
                "The step has NaN or infinity, so the weights were left as they were. Check the data and the loss, "
                "or lower the learning rate."
            )
        return 0
