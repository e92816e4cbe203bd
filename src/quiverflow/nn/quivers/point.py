"""The geometry at one value of a network's parameters, and its derivative for autograd."""

from collections.abc import Sequence
from functools import cache, cached_property
from typing import Any

import numpy as np
import torch

from quiverflow.linalg import adjoint
from quiverflow.nn.quivers.inverse import invert
from quiverflow.quivers.blocks import Layout, Matrices, Matrix, namespace, side_by_side
from quiverflow.quivers.gram import Gram, bundle_metrics
from quiverflow.quivers.kahler import Kahler, inner
from quiverflow.quivers.sums import PathSums

# Up to this many multiplications in a product, NumPy's low overhead wins, and its BLAS starts no threads to fight
# with PyTorch's.
_SMALL_PRODUCT = 1 << 19

_ADVICE = "Train with KahlerSGD, or call network.keep_space_like(optimizer) before the first step."


class Space:
    """What stays fixed in training: the layout, the gain, and α unless it is learned.

    Parameters are each vertex's block times the gain and then, if α is learned, one vector with every α and log λ.
    """

    def __init__(self, layout: Layout, gain: float, alpha: float | None) -> None:
        self.layout, self.gain, self.alpha = layout, gain, alpha
        self.is_small = all(rows * width * rows <= _SMALL_PRODUCT for rows, width in layout.shapes.values())
        numbers = {name: number for number, name in enumerate(layout.quiver.arrows)}
        # The arrow of each column. Biases point one past the last arrow.
        self.owners = {
            vertex: np.repeat(
                [*(numbers[inlet.arrow] for inlet in inlets), len(numbers)],
                [*(layout.dimensions[inlet.tail] for inlet in inlets), layout.biases[vertex]],
            )
            for vertex, inlets in layout.inlets.items()
        }

    def arrays(self, tensors: Sequence[torch.Tensor]) -> list[Matrix]:
        """Views of the tensors outside autograd, in NumPy where that is quicker."""
        if self.is_small and tensors[0].is_cpu and tensors[0].dtype in (torch.float32, torch.float64):
            return [tensor.numpy(force=True) for tensor in tensors]
        return [tensor.detach() for tensor in tensors]


class Point:
    """The Gram matrices and bundle metrics at some parameters, which the caller must not change afterwards."""

    def __init__(self, space: Space, parameters: Sequence[Matrix]) -> None:
        self.space, self.parameters, self.layout = space, parameters, space.layout
        first, vertices = parameters[0], list(space.layout.shapes)
        if first.dtype.itemsize < 4:
            raise TypeError(f"The geometry cannot be computed in {first.dtype}. Use autocast, or convert fold().")
        self.xp = xp = namespace(first)
        self.weights = dict(zip(vertices, parameters, strict=False))
        # Each arrow is scaled by √λ, so that the recursions need not know of λ.
        self.scales: Matrices = dict.fromkeys(vertices, 1 / space.gain)
        self.alpha: Matrices = dict.fromkeys(vertices, space.alpha)
        if space.alpha is None:
            alpha, logarithms = parameters[-1].real[: len(vertices)], parameters[-1].real[len(vertices) :]
            roots = xp.exp(xp.concat([logarithms / 2, 0 * alpha[:1]])) / space.gain
            self.scales = {vertex: roots[owners] for vertex, owners in space.owners.items()}
            self.alpha = dict(zip(vertices, alpha, strict=True))
        units = {v: _unit(len(weight), first) for v, weight in self.weights.items()}
        with np.errstate(over="ignore", invalid="ignore"):
            sums = PathSums(self.layout, {v: weight * self.scales[v] for v, weight in self.weights.items()})
            self.gram = Gram(sums, units, self.alpha)
        self.metrics = bundle_metrics(self.gram.matrices, invert, _ADVICE)

    def is_at(self, parameters: Sequence[Matrix]) -> bool:
        """Whether these are its parameters. It compares values, since `.data` can change them without a trace."""
        mine, theirs = self.parameters[0], parameters[0]
        if type(mine) is not type(theirs) or (mine.dtype, mine.device) != (theirs.dtype, theirs.device):
            return False
        if self.xp is np:
            return all(a.tobytes() == b.tobytes() for a, b in zip(self.parameters, parameters, strict=True))
        return all(map(torch.equal, self.parameters, parameters))

    def condition(self, floor: float) -> float:
        """About how much the bundle metrics magnify rounding, or `floor` if that is more."""
        for vertex, metric in self.metrics.items():
            gram = self.gram.matrices[vertex].real
            if self.alpha[vertex] < 0:
                floor = max(floor, float(metric.real.max()))
            elif gram.max() > floor:
                floor = max(floor, float((metric.real.diagonal() * gram.diagonal()).max()))
        return floor

    @cached_property
    def folded(self) -> Matrices:
        """`gain H U`: the block of the plain layer that each vertex applies."""
        return {vertex: self.metrics[vertex] @ weight for vertex, weight in self.weights.items()}

    def pull_back(self, gradients: Matrices) -> list[Matrix]:
        """The gradient of each parameter, from those of `folded`. It is the Gram recursion's adjoint."""
        gram = self.gram
        direct = {vertex: self.metrics[vertex] @ gradient for vertex, gradient in gradients.items()}
        halves = {vertex: block @ adjoint(self.folded[vertex]) for vertex, block in direct.items()}
        _, pulled = gram.sums.pull({v: (half + adjoint(half)) * -self.alpha[v] for v, half in halves.items()})
        curved = {v: self.layout.spread(v, block, gram.totals, block) for v, block in pulled.items()}
        result = [block + curved[vertex] * self.scales[vertex] for vertex, block in direct.items()]
        if self.space.alpha is None:
            alpha = [inner(half, gram.squares[v] - gram.totals[v]) for v, half in halves.items()]
            (changes, _), (arrows, _) = self.layout.unpack(curved), self.layout.unpack(gram.sums.blocks)
            logarithms = [inner(changes[name], arrows[name]) / 2 for name in self.layout.quiver.arrows]
            result.append(np.array(alpha + logarithms) if self.xp is np else torch.stack(alpha + logarithms))
        return result

    def descent(self, gradients: Matrices, tolerance: float, limit: int) -> Matrices:
        """The Riemannian gradient in the metric `gain² g`, with the blocks that have no gradient held still."""
        xp, layout = self.xp, self.layout
        held = {vertex: xp.zeros_like(weight) for vertex, weight in self.weights.items() if vertex not in gradients}
        free = layout.join(held | {v: xp.ones_like(block) for v, block in gradients.items()}) if held else None
        with np.errstate(all="ignore"):
            gradient = layout.join(held | self._unscaled(gradients))
            solution, _ = Kahler(self.gram, self.metrics, invert).solve(gradient, tolerance, limit, free)
        return self._unscaled({vertex: block for vertex, block in layout.split(solution).items() if vertex not in held})

    def _unscaled(self, blocks: Matrices) -> Matrices:
        if self.space.alpha is not None:
            return blocks
        return {vertex: block / (self.scales[vertex] * self.space.gain) for vertex, block in blocks.items()}

    def layers(self) -> list[Matrix]:
        """The weight and then the bias of each vertex's plain layer."""
        return [part for vertex, block in self.folded.items() for part in self.layout.layer(vertex, block)]


def _unit(size: int, like: Matrix) -> Matrix:
    if isinstance(like, np.ndarray):
        return _numpy_unit(size, like.dtype)
    return torch.eye(size, dtype=like.dtype, device=like.device)


@cache
def _numpy_unit(size: int, dtype: np.dtype) -> Matrix:
    return np.eye(size, dtype=dtype)


class Fold(torch.autograd.Function):
    """Parameters to plain layers as one node of the graph, in place of a dozen for each vertex."""

    @staticmethod
    def forward(context: Any, point: Point, *parameters: torch.Tensor) -> tuple[torch.Tensor, ...]:
        context.point, context.parameters = point, parameters
        # Contiguous weights get contiguous gradients back.
        return tuple(torch.from_numpy(part.copy()) if point.xp is np else part.clone() for part in point.layers())

    @staticmethod
    def backward(context: Any, *gradients: torch.Tensor) -> tuple[torch.Tensor | None, ...]:
        point, parameters = context.point, context.parameters
        if torch.is_grad_enabled():
            # A second derivative needs this pass in the graph too.
            point, parts = Point(point.space, parameters), list(gradients)
        else:
            parts = point.space.arrays(gradients)
        blocks = {
            vertex: side_by_side([weight, *[bias[:, None]] * point.layout.biases[vertex]])
            for vertex, weight, bias in zip(point.weights, parts[::2], parts[1::2], strict=True)
        }
        return None, *map(torch.from_numpy if point.xp is np else torch.as_tensor, point.pull_back(blocks))
