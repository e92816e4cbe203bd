"""Elementary functions on lanes, good to a few units in the last place. A call to libm would be scalar."""

import math

import numpy as np
from numpy.polynomial import Chebyshev, Polynomial

from quiverflow.native.compile import inline
from quiverflow.native.lanes import Value, by_precision, exponent, maximum, power_of_two, splat


def economised(series: list[float], degree: int, low: float, high: float) -> tuple[float, ...]:
    """Shorten a power series to the polynomial of `degree` that is nearly the best on [low, high]."""
    short = Polynomial(series).convert(kind=Chebyshev, domain=[low, high]).truncate(degree + 1)
    return tuple(np.asarray(short.convert(kind=Polynomial).coef).tolist())


_EXPM1_OVER_X = [math.log(2) ** (k + 1) / math.factorial(k + 1) for k in range(16)]
_EXP_SINGLE, _EXP_DOUBLE = (economised(_EXPM1_OVER_X, degree, -0.5, 0.5) for degree in (4, 11))
_ARTANH_SINGLE, _ARTANH_DOUBLE = (tuple(2 / (2 * k + 1) for k in range(terms)) for terms in (5, 11))
_LOG2_E, _LN_2, _SQRT_2 = 1 / math.log(2), math.log(2), math.sqrt(2)


@inline
def horner(x: Value, coefficients: tuple[float, ...]) -> Value:
    """A polynomial, given from its constant term up."""
    total = splat(coefficients[-1], x)
    for k in range(len(coefficients) - 2, -1, -1):
        total = total * x + coefficients[k]
    return total


@inline
def _split_exp(x: Value) -> tuple[Value, Value]:
    """A power of two p and a small f with exp(x) = p (1 + f)."""
    # The floor keeps products with weights clear of subnormal numbers, which are slow.
    octaves = maximum(x * _LOG2_E, by_precision(x, -90.0, -900.0))
    rounder = by_precision(x, 1.5 * 2.0**23, 1.5 * 2.0**52)
    whole = (octaves + rounder) - rounder
    rest = octaves - whole
    return power_of_two(whole), rest * horner(rest, by_precision(x, _EXP_SINGLE, _EXP_DOUBLE))


@inline
def exp(x: Value) -> Value:
    """exp(x) for x below 88. It is never under 8e-28 in float32, or 1e-271 in float64."""
    power, fraction = _split_exp(x)
    return power * fraction + power


@inline
def expm1(x: Value) -> Value:
    """exp(x) - 1, without cancellation near zero."""
    power, fraction = _split_exp(x)
    return power * fraction + (power - 1)


@inline
def log(x: Value) -> Value:
    """The natural logarithm of a positive normal number."""
    octaves = exponent(x * _SQRT_2)
    near_one = x * power_of_two(0 - octaves)
    ratio = (near_one - 1) / (near_one + 1)
    return octaves * _LN_2 + ratio * horner(ratio * ratio, by_precision(x, _ARTANH_SINGLE, _ARTANH_DOUBLE))
