"""Integration methods and their steps.

A method is a Runge-Kutta scheme in Williamson's form. Each stage does `G = keep * G + Γ(A)` and then
`A += gain * step * Ω G`, so that a method of any order needs only the two arrays that Euler's does.
"""

import math
from collections.abc import Iterator
from typing import NamedTuple

from quiverflow.checks import as_number, check_choice

# The `(keep, gain)` of each stage. The second is the five-stage, fourth-order scheme of Carpenter and Kennedy (1994).
TABLEAUX = {
    "rk4": (
        (0.0, 1432997174477 / 9575080441755),
        (-567301805773 / 1357537059087, 5161836677717 / 13612068292357),
        (-2404267990393 / 2016746695238, 1720146321549 / 2090206949498),
        (-3550918686646 / 2091501179385, 3134564353537 / 4481467310338),
        (-1275806237668 / 842570457699, 2277821191437 / 14882151754819),
    ),
    "euler": ((0.0, 1.0),),
}
MOST_STEPS = 10**9

_EULER_STEP = 0.1
_FIRST_STEP, _GROWTH, _LONGEST_STEP = 2.1, 0.25, 6.5


class Method(NamedTuple):
    """A tableau, and steps that start at `first` and grow by `growth` for each unit of time, up to `longest`.

    They ignore the data, so a vertex's result depends only on its surroundings, and smoothly.
    """

    stages: tuple[tuple[float, float], ...]
    first: float
    growth: float
    longest: float

    def step_at(self, time: float) -> float:
        """The length of a step that starts at `time`."""
        return min(self.first + self.growth * time, self.longest)

    def steps(self, start: float, stop: float) -> Iterator[tuple[float, float]]:
        """Each step from `start` to `stop`, and the time after it. Only the last is fitted to `stop`."""
        time, count = start, 0
        while time < stop:
            step, count = self.step_at(time), count + 1
            if stop - time < step * 1.001:
                yield (step if math.isclose(stop - time, step, rel_tol=1e-9) else stop - time), stop
                return
            time = time + step if self.growth else start + count * step
            yield step, time


def choose_method(name: str, step: float | None, norm: float, duration: float) -> Method:
    """The named method with a constant `step` or, by default, steps that suit weights whose rows sum to `norm`."""
    check_choice(name, TABLEAUX, "method")
    if step is not None or name == "euler":
        step = _EULER_STEP if step is None else as_number(step, "step", positive=True)
        method = Method(TABLEAUX[name], step, 0.0, step)
    else:
        # In powers of two, so that a small change of the weights leaves the steps alone.
        speed = 2.0 ** round(math.log2(norm)) if norm > 0 else 1.0
        method = Method(TABLEAUX[name], _FIRST_STEP / max(speed, 1), _GROWTH, _LONGEST_STEP / max(speed, 1))
    if duration > MOST_STEPS * method.longest:
        raise ValueError(
            f"Reaching time {duration:g} in steps of {method.longest:g} takes over {MOST_STEPS:,} steps. "
            "Pass a shorter time or a longer step, or normalise the weights."
        )
    return method
