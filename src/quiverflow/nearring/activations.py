"""Functions on a framing space, with their derivatives of every order."""

import math
from collections.abc import Callable
from functools import cache
from typing import Any

import numpy as np
from numpy.polynomial import Polynomial

from quiverflow.checks import Array, check_choice


class Activation:
    """A function from a framing space to itself, applied along the last axis of an array.

    Args:
        function: Maps an array of vectors to an array of the same shape.
        derivative: `derivative(point, *directions)` is the derivative at `point`, of the order given by the number
            of directions, applied to them. Only differential forms need it.
    """

    def __init__(self, function: Callable[[Array], Array], derivative: Callable[..., Array] | None = None) -> None:
        self._function, self._derivative = function, derivative

    @classmethod
    def elementwise(cls, function: Callable[[Array], Array], *derivatives: Callable[[Array], Array]) -> "Activation":
        """Apply a real or holomorphic function to each entry, given its first, second and further derivatives."""

        def derivative(point: Array, *directions: Array) -> Array:
            if len(directions) > len(derivatives):
                raise ValueError(
                    f"This form needs derivative {len(directions)} of an activation that has {len(derivatives)}. "
                    "Pass more to Activation.elementwise."
                )
            return math.prod(directions, start=derivatives[len(directions) - 1](point))

        return cls(function, derivative)

    def __call__(self, point: Array) -> Array:
        """The value at `point`."""
        value = np.asarray(self._function(point))
        if value.shape != np.shape(point):
            raise ValueError(
                f"An activation turned shape {np.shape(point)} into {value.shape}. It must keep the shape."
            )
        return value

    def derivative(self, point: Array, *directions: Array) -> Array:
        """The symmetric differential `D^(p)σ` at `point`, applied to `p` directions."""
        if not directions:
            return self(point)
        if self._derivative is None:
            raise ValueError(
                "This form needs the derivative of an activation that has none. A measurement cannot be "
                "differentiated; for your own function, pass Activation(function, derivative)."
            )
        return self._derivative(point, *directions)


def as_activation(function: Any) -> Activation:
    """Accept an `Activation`, a plain function, or one of "identity", "relu", "sigmoid" and "tanh".

    The named ones have derivatives of every order, and map `x + iy` to `f(x) + i(f(y) - f(0))`.
    """
    if isinstance(function, Activation):
        return function
    if callable(function):
        return Activation(function)
    check_choice(function, _NAMED, "activation")
    split = _Split(_NAMED[function])
    return Activation(split, split)


class _Split:
    """A real function, given with all its derivatives, on real and imaginary parts."""

    def __init__(self, derivatives: Callable[[Array, int], Array]) -> None:
        self.derivatives = derivatives

    def __call__(self, point: Array, *directions: Array) -> Array:
        arrays = point, *directions
        if any(map(np.iscomplexobj, arrays)):
            # Subtracting the value at zero keeps a real number's image real, whatever its dtype.
            offset = 0 if directions else self(np.zeros_like(point.real, shape=()))
            return self(*map(np.real, arrays)) + 1j * (self(*map(np.imag, arrays)) - offset)
        return math.prod(directions, start=self.derivatives(point, len(directions)))


def _identity(point: Array, order: int) -> Array:
    return point if order == 0 else np.full_like(point, order == 1)


def _relu(point: Array, order: int) -> Array:
    return _identity(point, order) * (point > 0)


def _tanh(point: Array, order: int) -> Array:
    value = np.tanh(point)
    return _tanh_polynomial(order)(value).astype(value.dtype) if order else value


def _sigmoid(point: Array, order: int) -> Array:
    return (_tanh(point / 2, order) + (order == 0)) / 2 ** (order + 1)


@cache
def _tanh_polynomial(order: int) -> Polynomial:
    """A derivative of tanh as a polynomial in tanh."""
    return _tanh_polynomial(order - 1).deriv() * Polynomial([1, 0, -1]) if order else Polynomial([0, 1])


_NAMED = {"identity": _identity, "relu": _relu, "sigmoid": _sigmoid, "tanh": _tanh}
