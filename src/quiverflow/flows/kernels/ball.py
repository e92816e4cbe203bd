"""The Bloch ball: the point `a` stands for a·σ, and Γ is half the Bloch vector, tanh|a| a / 2|a|.

With anticommuting generators in place of the Pauli matrices, the same formula holds in any dimension.
"""

from numpy.polynomial import Polynomial

from quiverflow.flows.kernels.vertexwise import Output, count, emit
from quiverflow.native.compile import inline
from quiverflow.native.functions import horner
from quiverflow.native.lanes import Value, by_precision, splat, sqrt, where


def _half_tanh_ratio(depth: int) -> tuple[tuple[float, ...], tuple[float, ...]]:
    """tanh(r) / 2r as a ratio of polynomials in r², from Lambert's continued fraction 1 / (1 + r² / (3 + r² / ...))."""
    numerator, denominator = Polynomial([0.0]), Polynomial([1.0])
    for level in reversed(range(depth)):
        numerator, denominator = denominator, (2 * level + 1) * denominator + Polynomial([0.0, 1.0]) * numerator
    return tuple((numerator.coef / denominator.coef[0] / 2).tolist()), tuple(
        (denominator.coef / denominator.coef[0]).tolist()
    )


# Past the first number, which is an r², tanh(r) rounds to 1.
_SINGLE, _DOUBLE = (8.0**2, *_half_tanh_ratio(12)), (18.5**2, *_half_tanh_ratio(28))


@inline
def _shrinkage(point: Value, known: tuple[int, ...]) -> tuple[Value, Value]:
    """The squared length of `point`, and the factor that Γ applies to it."""
    square = splat(1e-30, point[0])
    for k in range(count(point, known)):
        square += point[k] * point[k]
    saturation, numerator, denominator = by_precision(square, _SINGLE, _DOUBLE)
    near = square < saturation
    return square, where(near, horner(square, numerator), 0.5) / where(near, horner(square, denominator), sqrt(square))


@inline
def gamma(point: Value, direction: Value, output: Output, scratch: Value, known: tuple[int, ...]) -> None:
    """Half the Bloch vector at `point`."""
    _, factor = _shrinkage(point, known)
    for k in range(count(point, known)):
        emit(output, k, point[k], factor)


@inline
def replicator(point: Value, direction: Value, output: Output, scratch: Value, known: tuple[int, ...]) -> None:
    """The derivative of Γ at `point` along `direction`."""
    square, across = _shrinkage(point, known)
    along, overlap = 0.5 - 2 * across * across * square, splat(0, square)
    for k in range(count(point, known)):
        overlap += point[k] * direction[k]
    radial = (along - across) * overlap / square
    for k in range(count(point, known)):
        emit(output, k, across * direction[k] + radial * point[k])
