"""Stochastic gradient descent in the Kähler metric of the moduli space."""

from collections.abc import Callable, Iterable
from typing import Any

import torch
from torch import nn

from quiverflow.checks import as_count, as_number
from quiverflow.nn.quivers.guard import Guard
from quiverflow.nn.quivers.network import LIVE_NETWORKS, QuiverNetwork


class KahlerSGD(torch.optim.Optimizer):
    """Descent with momentum along `g⁻¹∇`, where `g` is the Kähler metric. It never leaves the space-like region.

    In the Euclidean geometry `g = I`, and this is `torch.optim.SGD`. So it is for parameters that are not a quiver
    network's arrows or biases, learned path weights among them. A block with no gradient is held still.

    Args:
        params: A module that is or contains a `QuiverNetwork`, or its parameters, or groups of them.
        lr: The learning rate, on the scale of a plain network's.
        momentum: The share of the earlier gradients that is kept.
        weight_decay: The weight of an L2 penalty on the parameters.
        tolerance: The residual, relative to the gradient, at which conjugate gradients stop.
        max_iterations: The most steps that they take. Wherever they stop, the direction is downhill.
    """

    def __init__(
        self,
        params: nn.Module | Iterable[Any],
        lr: float = 0.03,
        momentum: float = 0.9,
        weight_decay: float = 0,
        *,
        tolerance: float = 1e-2,
        max_iterations: int = 20,
    ) -> None:
        if as_number(momentum, "momentum") >= 1:
            raise ValueError(f"momentum is {momentum:g}. It must be below 1.")
        self.tolerance = as_number(tolerance, "tolerance", positive=True)
        self.max_iterations = as_count(max_iterations, "max_iterations")
        self._networks: list[QuiverNetwork] = []
        defaults = {
            "lr": as_number(lr, "lr"),
            "momentum": momentum,
            "weight_decay": as_number(weight_decay, "weight_decay"),
        }
        super().__init__(params.parameters() if isinstance(params, nn.Module) else params, defaults)
        if not self._networks:
            raise ValueError("None of the parameters belongs to a QuiverNetwork. Use torch.optim.SGD for them.")

    def add_param_group(self, param_group: dict[str, Any]) -> None:
        """Add parameters, as for any optimiser."""
        super().add_param_group(param_group)
        added = set(param_group["params"])
        # A copy of the references, since another thread may be building a network.
        live = [network for reference in LIVE_NETWORKS.data.copy() if (network := reference()) is not None]  # type: ignore[attr-defined]
        self._networks += [n for n in live if n not in self._networks and not added.isdisjoint(n.coordinates())]

    def step(self, closure: Callable[[], Any] | None = None) -> Any:
        """Take one step. `closure`, if given, recomputes the loss and its gradients first, and the loss is returned."""
        with torch.enable_grad():
            loss = None if closure is None else closure()
        with torch.no_grad():
            guards = [Guard(network) for network in self._networks if network.geometry != "euclidean"]
            for guard in guards:
                guard.remember()
            directions = self._gradients()
            for guard in guards:
                self._raise_indices(guard, directions)
            for group in self.param_groups:
                for parameter in group["params"]:
                    if parameter in directions:
                        parameter.add_(directions[parameter], alpha=-group["lr"])
            for guard in guards:
                self._slow_down(guard, guard.retreat())
        return loss

    def __getstate__(self) -> dict[str, Any]:
        return super().__getstate__() | {
            name: vars(self)[name] for name in ("tolerance", "max_iterations", "_networks")
        }

    def _gradients(self) -> dict[torch.Tensor, torch.Tensor]:
        """Each gradient with its decay and momentum. Summing covectors lets today's metric bound the whole step."""
        gradients = {}
        for group in self.param_groups:
            for parameter in group["params"]:
                if (gradient := parameter.grad) is None:
                    continue
                if group["weight_decay"]:
                    gradient = gradient.add(parameter, alpha=group["weight_decay"])
                if group["momentum"]:
                    state = self.state[parameter]
                    before = state.get("momentum_buffer")
                    gradient = gradient.clone() if before is None else gradient.add(before, alpha=group["momentum"])
                    state["momentum_buffer"] = gradient
                gradients[parameter] = gradient
        return gradients

    def _raise_indices(self, guard: Guard, directions: dict[torch.Tensor, torch.Tensor]) -> None:
        point = guard.start
        moving = {v: block for v, block in zip(point.weights, guard.parameters, strict=False) if block in directions}
        if moving:
            gradients = dict(
                zip(moving, point.space.arrays([directions[block] for block in moving.values()]), strict=True)
            )
            for vertex, direction in point.descent(gradients, self.tolerance, self.max_iterations).items():
                directions[moving[vertex]] = torch.as_tensor(direction)

    def _slow_down(self, guard: Guard, share: float) -> None:
        for parameter in guard.parameters if share < 1 else ():
            if "momentum_buffer" in self.state.get(parameter, {}):
                self.state[parameter]["momentum_buffer"] *= share
