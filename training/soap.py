"""SOAP (Vyas et al. 2024): Adam in the eigenbases of a matrix gradient's two covariances."""

import torch

_MOMENTUM, _MEMORY, _REFRESH = 0.93, 0.99, 40


class Soap:
    """Optimises one matrix or a stack of them, within the subspace that `tie` projects on."""

    def __init__(self, parameter, tie=None):
        self.parameter, self.tie, self.steps = parameter, tie or (lambda matrices: matrices), 0
        self.momentum = self.squares = self.left = self.right = 0

    @torch.no_grad()
    def step(self, rate):
        gradient = self.tie(self.parameter.grad)
        self.steps += 1
        self.left = _MEMORY * self.left + gradient @ gradient.mT
        self.right = _MEMORY * self.right + gradient.mT @ gradient
        self.momentum = _MOMENTUM * self.momentum + (1 - _MOMENTUM) * gradient
        if self.steps < 10 or self.steps % _REFRESH == 0:
            rows, columns = _eigenbasis(self.left), _eigenbasis(self.right)
            if self.steps > 1:
                self.squares = (rows.mT @ self.rows) ** 2 @ self.squares @ (self.columns.mT @ columns) ** 2
            self.rows, self.columns = rows, columns
        self.squares = _MEMORY * self.squares + (1 - _MEMORY) * (self.rows.mT @ gradient @ self.columns) ** 2
        size = (self.squares / (1 - _MEMORY**self.steps)).sqrt() + 1e-8
        self.parameter -= rate * self.tie(
            self.rows @ (self.rows.mT @ self.momentum @ self.columns / size) @ self.columns.mT
        )


def _eigenbasis(covariances):
    scaled = covariances.double() / (covariances.amax((-2, -1), keepdim=True) + 1e-30)
    return torch.linalg.eigh(scaled + 1e-9 * torch.eye(scaled.shape[-1]))[1].float()
