"""Labels: a point has one coordinate for each class, and Γ is the softmax (Schwarz et al. 2023, eq. 79)."""

from quiverflow.flows.kernels.vertexwise import Output, count, emit
from quiverflow.native.compile import inline
from quiverflow.native.functions import exp
from quiverflow.native.lanes import Value, maximum, splat
from quiverflow.native.memory import workspace


@inline
def _exponentials(point: Value, scratch: Value, known: tuple[int, ...]) -> tuple[Value, Value]:
    """The probabilities up to a factor, and that factor."""
    top = point[0]
    for k in range(1, count(point, known)):
        top = maximum(top, point[k])
    powers, total = workspace(scratch, (count(point, known),), top), splat(0, top)
    for k in range(count(point, known)):
        power = exp(point[k] - top)
        powers[k] = power
        total += power
    return powers, 1 / total


@inline
def gamma(point: Value, direction: Value, output: Output, scratch: Value, known: tuple[int, ...]) -> None:
    """The probabilities at `point`."""
    powers, factor = _exponentials(point, scratch, known)
    for k in range(count(point, known)):
        emit(output, k, powers[k], factor)


@inline
def replicator(point: Value, direction: Value, output: Output, scratch: Value, known: tuple[int, ...]) -> None:
    """The derivative of Γ at `point` along `direction` (eq. 12)."""
    powers, factor = _exponentials(point, scratch, known)
    mean = splat(0, factor)
    for k in range(count(point, known)):
        mean += powers[k] * direction[k]
    mean *= factor
    for k in range(count(point, known)):
        emit(output, k, powers[k] * (direction[k] - mean), factor)


@inline
def replicator_at_state(state: Value, direction: Value, output: Output, scratch: Value, known: tuple[int, ...]) -> None:
    """The same, given the probabilities in place of their logarithm."""
    mean = splat(0, state[0])
    for k in range(count(state, known)):
        mean += state[k] * direction[k]
    for k in range(count(state, known)):
        emit(output, k, state[k] * (direction[k] - mean))
