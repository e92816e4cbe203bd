"""The Bloch ball: the point `a` stands for a·σ, and Γ is half the Bloch vector, tanh|a| a / 2|a|.

With anticommuting generators in place of the Pauli matrices, the same formula holds in any dimension.
"""

from quiverflow.flows.kernels.vertexwise import Output, emit
from quiverflow.native.compile import inline
from quiverflow.native.functions import expm1
from quiverflow.native.lanes import Value, splat, sqrt


@inline
def _shrinkage(point: Value) -> tuple[Value, Value]:
    """The squared length of `point`, and the factor that Γ applies to it."""
    square = splat(1e-30, point[0])
    for k in range(len(point)):
        square += point[k] * point[k]
    exponent = -2 * sqrt(square)
    decay = expm1(exponent)
    return square, decay / ((2 + decay) * exponent)


@inline
def gamma(point: Value, direction: Value, output: Output, scratch: Value, parameters: None) -> None:
    """Half the Bloch vector at `point`."""
    _, factor = _shrinkage(point)
    for k in range(len(point)):
        emit(output, k, factor * point[k])


@inline
def replicator(point: Value, direction: Value, output: Output, scratch: Value, parameters: None) -> None:
    """The derivative of Γ at `point` along `direction`."""
    square, across = _shrinkage(point)
    along, overlap = 0.5 - 2 * across * across * square, splat(0, square)
    for k in range(len(point)):
        overlap += point[k] * direction[k]
    radial = (along - across) * overlap / square
    for k in range(len(point)):
        emit(output, k, across * direction[k] + radial * point[k])
