"""What the heads share: their weights, their steps, their files, and how a task uses them."""

import math
import os
from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import Any, Literal, Self

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from quiverflow.checks import Array, as_count, as_number, check_choice
from quiverflow.graphs import Graph
from quiverflow.graphs.stencil import neighbour_numbers
from quiverflow.nn.flows import flow
from quiverflow.nn.heads.grids import Grid, Offset, box_offsets
from quiverflow.nn.heads.predictor import REACH, Contrasts, Predictor
from quiverflow.nn.storage import load_module, save_module
from quiverflow.tasks.resampling import is_coarser

EMBEDDING = 4
"""The channels that many classes or features are mixed down to, before they are compared."""

_FORMAT: dict[str, Any] = {"kind": "FlowHead", "version": 1}
_MISSING = 1e30  # Taken from the logarithm of a weight, it leaves 0 and, unlike infinity, no NaN.


class FlowHead(nn.Module, ABC):
    """Euler steps of an assignment flow on a grid, with learned weights. See `AssignmentFlow` and `MatrixFlow`.

    Args:
        weights: "predicted" from the scores and the guide around each vertex, or one "stencil" for all vertices.
            Either is lowered across the edges of a guide.
        per_step: Learn other weights, and another length, for each step.
        guide_channels: The channels of a guide whose mix is to be learned, such as a network's features. With None, a
            guide is optional and its channels count alike.
        ndim: The number of spatial axes: 1, 2 or 3.
        radius: How far the box of neighbours extends.
        steps: The number of steps.
        time: Their total length, before training.
        cost_scale: The factor on the input, before training.
        hidden: The channels inside the network that predicts weights.
    """

    space: str

    def __init__(
        self,
        *,
        weights: Literal["predicted", "stencil"] = "predicted",
        per_step: bool = False,
        guide_channels: int | None = None,
        ndim: int = 2,
        radius: int = 1,
        steps: int = 8,
        time: float = 5.0,
        cost_scale: float = 0.25,
        hidden: int = 8,
    ) -> None:
        super().__init__()
        check_choice(weights, ("predicted", "stencil"), "weights")
        check_choice(ndim, (1, 2, 3), "ndim")
        self.ndim, self.radius, self.steps = int(ndim), as_count(radius, "radius"), as_count(steps, "steps")
        self.guide_channels = None if guide_channels is None else as_count(guide_channels, "guide_channels")
        self._settings: dict[str, Any] = {"weights": weights, "per_step": bool(per_step)}
        self._settings |= {name: getattr(self, name) for name in ("guide_channels", "ndim", "radius", "steps")}
        self._settings["hidden"] = hidden = as_count(hidden, "hidden")

        sets, neighbours = self.steps if per_step else 1, (2 * self.radius + 1) ** self.ndim
        step, scale = as_number(time, "time", positive=True) / steps, as_number(cost_scale, "cost_scale", positive=True)
        self.log_stencil = nn.Parameter(torch.zeros(sets, neighbours))
        self.log_step = nn.Parameter(torch.full((sets,), math.log(step)))
        self.log_scale = nn.Parameter(torch.tensor(math.log(scale)))
        self.log_sharpness = nn.Parameter(torch.zeros(sets))
        self.guide_mix = None if self.guide_channels is None else new_mix(self.guide_channels)
        self.predictor = Predictor(self.ndim, hidden, sets * neighbours) if weights == "predicted" else None

    @property
    def time(self) -> float:
        """How long the flow runs."""
        return self.steps * self.log_step.double().exp().mean().item()

    @property
    def cost_scale(self) -> float:
        """The factor on the input."""
        return self.log_scale.double().exp().item()

    @property
    def reach(self) -> int:
        """How many vertices away the inputs of one weight can lie."""
        return max(REACH, self.radius)

    @torch.no_grad()
    def edge_weights(self, graph: Graph, costs: Array, guide: Array | None = None) -> Array:
        """The weights for one input, as a task asks for them with `model=`. See `qf.tasks.Model`."""
        offsets, own = getattr(graph, "offsets", None), box_offsets(self.radius, self.ndim)
        if not offsets or any(getattr(graph, "periodic", ())) or not set(offsets) <= set(own):
            raise ValueError(
                f"This {type(self).__name__} has weights for a grid with {self.ndim} axes and radius {self.radius}, "
                f"not for {graph}. Pass no graph, or train a head with the ndim of your data."
            )
        scores = -self._widened(torch.tensor(np.ascontiguousarray(costs), device=self.log_step.device))[None]
        self._check(scores)
        image = None if guide is None else scores.real.new_tensor(np.ascontiguousarray(guide)).movedim(-1, 0)[None]
        self._check_guide(scores, image)
        with torch.autocast(scores.device.type, enabled=False):
            weights = self._weights(scores, image, Grid(scores, self.ndim, graph.mask), offsets)[0]
        weights = weights * (self.log_step.to(weights.dtype).softmax(0) * len(weights)).view(-1, *[1] * (self.ndim + 1))
        present = neighbour_numbers(graph.shape, offsets, graph.mask, (False,) * self.ndim) >= 0
        return np.stack([planes.reshape(len(offsets), -1).T[present] for planes in weights.numpy(force=True)])

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the settings and the weights to a safetensors file."""
        save_module(self, path, config=self._settings, **_FORMAT)

    @classmethod
    def load(cls, path: str | os.PathLike[str]) -> Self:
        """Read a file that `save` wrote. `FlowHead.load` reads that of either head."""
        from quiverflow.nn.heads.modules import AssignmentFlow, MatrixFlow

        def build(config: dict[str, Any]) -> FlowHead:
            del config["format_version"]
            return (AssignmentFlow if "n_classes" in config else MatrixFlow)(**config)

        head = load_module(path, build, **_FORMAT)
        if not isinstance(head, cls):
            found = type(head).__name__
            raise ValueError(f"{path} holds a head of class {found}, not {cls.__name__}. Use qf.nn.{found}.load.")
        return head

    def extra_repr(self) -> str:
        return ", ".join(f"{name}={value!r}" for name, value in self._settings.items())

    @abstractmethod
    def _check(self, scores: Tensor) -> None:
        """Refuse scores, given as `(batch, *shape, ...)`, that this head was not made for."""

    @abstractmethod
    def _planes(self, scores: Tensor) -> Tensor:
        """Real planes to predict weights from. Scores that give the same state must give the same planes."""

    def _run(self, scores: Tensor, guide: Tensor | None, given: dict[str, Tensor], *, log: bool) -> Tensor:
        """The last state, or its logarithm, for scores of shape `(batch, *shape, ...)`, made from those `given`."""
        self._check_guide(scores, guide)
        try:
            with torch.autocast(scores.device.type, enabled=False):
                return self._flow(self._widened(scores), guide, log)
        except ValueError:
            # The flow finds a NaN at no extra cost, but cannot say where it came from.
            for name, tensor in (given | {"guide": guide} | dict(self.named_parameters())).items():
                if tensor is not None and not tensor.isfinite().all():
                    place = tuple((~tensor.isfinite()).nonzero()[0].tolist())
                    raise ValueError(
                        f"{name} has {tensor[place].item()} at {place}. Replace it or, if training has diverged, "
                        "lower the learning rate."
                    ) from None
            raise

    def _flow(self, scores: Tensor, guide: Tensor | None, log: bool) -> Tensor:
        precision = scores.real.dtype
        if guide is not None:
            guide, scores = guide.to(precision), self._resized(scores, guide.shape[2:])
        grid = Grid(scores, self.ndim)
        graph, log_step = grid.graph(self.radius), self.log_step.to(precision)
        # Step lengths go into the weights, so that they get gradients while the number of steps stays fixed.
        weights = self._weights(scores, guide, grid, grid.offsets(self.radius))
        first, *later = (weights * log_step.exp().view(-1, *[1] * (self.ndim + 1))).unbind(1)
        costs = scores * -(self.log_scale.to(precision).exp() / log_step.exp().mean())
        options: dict[str, Any] = {"graph": graph, "method": "euler", "step": 1.0, "space": self.space}
        state = flow(costs, weights=first, time=1 if later else self.steps, log=log or bool(later), **options)
        for number, planes in enumerate(later, 1):
            state = flow(log_initial=state, weights=planes, time=1, log=log or number < len(later), **options)
        return state

    def _weights(self, scores: Tensor, guide: Tensor | None, grid: Grid, offsets: Sequence[Offset]) -> Tensor:
        """Weights that sum to 1 over `offsets`, of shape `(batch or 1, steps or 1, offsets, *shape)`."""
        precision, spread, own = scores.real.dtype, [1] * self.ndim, box_offsets(self.radius, self.ndim)
        # A short axis, or a coarse one, leaves some offsets out.
        kept = slice(None) if len(offsets) == len(own) else [own.index(offset) for offset in offsets]
        sharpness = self.log_sharpness.to(precision).exp()[:, None]
        # Distributed training fails on a parameter with no gradient, which the sharpness would be without a guide.
        stencil = self.log_stencil.to(precision)[:, kept] + 0 * sharpness
        logarithms = stencil.view(1, *stencil.shape, *spread) + (grid.present(offsets) - 1) * _MISSING
        contrasts = None
        if guide is not None:
            guide = guide.contiguous() if self.guide_mix is None else mixed(guide, self.guide_mix)
            contrasts = Contrasts.of_guide(guide, grid)
            logarithms = logarithms.addcmul(-sharpness.view(-1, 1, *spread), contrasts.penalties(offsets)[:, None])
        if self.predictor is not None:
            predicted = self.predictor(self._planes(scores) * self.log_scale.to(precision).exp(), contrasts, grid)
            logarithms = logarithms + predicted.unflatten(1, (-1, len(own)))[:, :, kept]
        return logarithms.softmax(2)

    def _check_guide(self, scores: Tensor, guide: Tensor | None) -> None:
        if guide is None:
            if self.guide_channels is not None:
                raise ValueError(f"This head was made with guide_channels={self.guide_channels}. Pass a guide.")
            return
        if not isinstance(guide, Tensor) or guide.is_complex():
            raise TypeError("guide must be a real tensor, with the batch first and then its channels.")
        coarse, fine = tuple(scores.shape[1 : self.ndim + 1]), tuple(guide.shape[2:])
        if len(fine) != self.ndim or len(guide) != len(scores) or (fine != coarse and not is_coarser(coarse, fine)):
            raise ValueError(
                f"guide has shape {tuple(guide.shape)}. Pass ({len(scores)}, channels, *{coarse}), "
                "or a guide that is finer by one factor on every axis."
            )
        if self.guide_channels not in (None, guide.shape[1]):
            raise ValueError(f"guide has {guide.shape[1]} channels, but this head was made for {self.guide_channels}.")

    def _resized(self, scores: Tensor, shape: torch.Size) -> Tensor:
        if scores.shape[1 : self.ndim + 1] == shape:
            return scores
        real = torch.view_as_real(scores.resolve_conj()) if scores.is_complex() else scores
        mode = ("linear", "bilinear", "trilinear")[self.ndim - 1]
        planes = functional.interpolate(real.flatten(self.ndim + 1).movedim(-1, 1), shape, mode=mode)
        fine = planes.movedim(1, -1).unflatten(-1, real.shape[self.ndim + 1 :])
        return torch.view_as_complex(fine.contiguous()) if scores.is_complex() else fine

    @staticmethod
    def _widened(scores: Tensor) -> Tensor:
        return scores.to(torch.promote_types(scores.dtype, torch.float32))


def new_mix(channels: int) -> nn.Parameter:
    """A random map from `channels` to `EMBEDDING` or fewer, which keeps distances on average."""
    rows = min(channels, EMBEDDING)
    return nn.Parameter(nn.init.orthogonal_(torch.empty(rows, channels), math.sqrt(channels / rows)))


def mixed(planes: Tensor, mix: Tensor) -> Tensor:
    """Apply a matrix to the channels."""
    return torch.bmm(mix.to(planes.dtype).expand(len(planes), -1, -1), planes.flatten(2)).unflatten(2, planes.shape[2:])
