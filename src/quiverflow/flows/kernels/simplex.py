"""Labels: a point has one coordinate for each class, and Γ is the softmax (Schwarz et al. 2023, eq. 79)."""

from quiverflow.flows.kernels.vertexwise import Output, emit
from quiverflow.native.compile import inline
from quiverflow.native.functions import exp
from quiverflow.native.lanes import Value, maximum, splat
from quiverflow.native.memory import workspace


@inline
def _exponentials(point: Value, scratch: Value) -> tuple[Value, Value]:
    """The probabilities up to a factor, and that factor."""
    top = point[0]
    for k in range(1, len(point)):
        top = maximum(top, point[k])
    powers, total = workspace(scratch, (len(point),), top), splat(0, top)
    for k in range(len(point)):
        power = exp(point[k] - top)
        powers[k] = power
        total += power
    return powers, 1 / total


@inline
def gamma(point: Value, direction: Value, output: Output, scratch: Value, parameters: None) -> None:
    """The probabilities at `point`."""
    powers, factor = _exponentials(point, scratch)
    for k in range(len(point)):
        emit(output, k, factor * powers[k])


@inline
def replicator(point: Value, direction: Value, output: Output, scratch: Value, parameters: None) -> None:
    """The derivative of Γ at `point` along `direction` (eq. 12)."""
    powers, factor = _exponentials(point, scratch)
    mean = splat(0, factor)
    for k in range(len(point)):
        mean += powers[k] * direction[k]
    mean *= factor
    for k in range(len(point)):
        emit(output, k, factor * powers[k] * (direction[k] - mean))
