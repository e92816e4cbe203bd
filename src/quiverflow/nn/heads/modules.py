"""The heads for class scores and for fields."""

from typing import Any, Literal

import torch
from torch import Tensor

from quiverflow.checks import as_count, check_choice
from quiverflow.nn.heads.base import FlowHead, mixed, new_mix


class AssignmentFlow(FlowHead):
    """A head for a segmentation network: logits in, cleaner logits out. Untrained, it is an edge-aware smoother.

    Args:
        n_classes: The number of logits at each pixel, or 1 for a foreground logit.
        **options: Those of `FlowHead`.
    """

    space = "simplex"

    def __init__(self, n_classes: int, **options: Any) -> None:
        super().__init__(**options)
        self.n_classes = as_count(n_classes, "n_classes")
        self._settings = {"n_classes": self.n_classes, **self._settings}
        self.class_mix = None if self.predictor is None else new_mix(max(2, self.n_classes))

    def forward(self, logits: Tensor, guide: Tensor | None = None) -> Tensor:
        """Refine a batch of logits.

        Args:
            logits: With shape `(batch, n_classes, *shape)`.
            guide: An image or features, `(batch, channels, *shape)`, in any unit. If it is finer than the logits, they
                are interpolated to it.

        Returns:
            Log probabilities, which serve as logits, on the guide's grid. With one class, the foreground's logit.
        """
        if not isinstance(logits, Tensor) or not logits.is_floating_point():
            raise TypeError("logits must be a tensor of real floats. For NumPy arrays, use qf.refine_labels(model=).")
        if logits.ndim != self.ndim + 2 or logits.shape[1] != self.n_classes:
            raise ValueError(
                f"logits has shape {tuple(logits.shape)}. Pass the batch, then {self.n_classes} classes, then "
                f"{self.ndim} spatial axes, or make the head with another n_classes or ndim."
            )
        scores = logits if self.n_classes > 1 else torch.cat([torch.zeros_like(logits), logits], 1)
        result = self._run(scores.movedim(1, -1), guide, {"logits": logits}, log=True).movedim(-1, 1)
        result = result if self.n_classes > 1 else result[:, 1:] - result[:, :1]
        result = result.contiguous() if logits.is_contiguous() else result
        return result if torch.is_autocast_enabled(logits.device.type) else result.to(logits.dtype)

    def _check(self, scores: Tensor) -> None:
        if scores.shape[self.ndim + 1 :] != (max(2, self.n_classes),) or scores.is_complex():
            raise ValueError(
                f"Each vertex has shape {tuple(scores.shape[self.ndim + 1 :])}, but this AssignmentFlow was made for "
                f"{self.n_classes} class scores. Pass a score for each of them, or a head that suits the input."
            )

    def _planes(self, scores: Tensor) -> Tensor:
        assert self.class_mix is not None
        mix = self.class_mix.to(scores.dtype)
        return mixed(scores.movedim(-1, 1), mix - mix.mean(1, keepdim=True))


class MatrixFlow(FlowHead):
    """A head for fields: noisy Hermitian matrices in, density matrices out. It commutes with a change of basis.

    Args:
        size: The rows of a matrix, or the components of a vector.
        space: "matrices", real or complex, or "ball" for signed real vectors.
        **options: Those of `FlowHead`.
    """

    def __init__(self, size: int, *, space: Literal["matrices", "ball"] = "matrices", **options: Any) -> None:
        super().__init__(**options)
        check_choice(space, ("matrices", "ball"), "space")
        self.size, self.space = as_count(size, "size", minimum=1 if space == "ball" else 2), space
        self._settings = {"size": self.size, "space": space, **self._settings}

    def forward(self, scores: Tensor, guide: Tensor | None = None) -> Tensor:
        """Smooth a batch of fields.

        Args:
            scores: Matrices, `(batch, *shape, size, size)`, whose top eigenvector is favoured: tensors, `v v*` for an
                axis v, or minus the costs of `qf.flow`. In the ball, vectors of shape `(batch, *shape, size)`.
            guide: As for `AssignmentFlow`, with its channels after the batch.

        Returns:
            Density matrices, or Bloch vectors, on the guide's grid.
        """
        if not isinstance(scores, Tensor):
            raise TypeError("scores must be a tensor. For NumPy arrays, pass this head to a task as model=.")
        self._check(scores)
        return self._run(scores, guide, {"scores": scores}, log=False)

    def _check(self, scores: Tensor) -> None:
        state = (self.size,) if self.space == "ball" else (self.size, self.size)
        if scores.shape[self.ndim + 1 :] != state or (self.space == "ball" and scores.is_complex()):
            raise ValueError(
                f"The input has shape {tuple(scores.shape)}, with the batch first. This MatrixFlow was made for "
                f"{self.ndim} spatial axes, and then {'real vectors' if self.space == 'ball' else 'matrices'} of shape "
                f"{state}. Pass those, or make a head with another size, space or ndim."
            )

    def _planes(self, scores: Tensor) -> Tensor:
        if self.space == "ball":
            return scores.movedim(-1, 1).contiguous()
        entries, size = scores.movedim((-2, -1), (1, 2)), self.size
        diagonal = entries.real.diagonal(0, 1, 2).movedim(-1, 1).contiguous()
        rows, columns = torch.triu_indices(size, size, 1)
        above = (entries[:, rows, columns] + entries[:, columns, rows].conj()) * 0.5**0.5
        parts = [above.real, above.imag] if above.is_complex() else [above]
        return torch.cat([diagonal - diagonal.mean(1, keepdim=True), *parts], 1)
