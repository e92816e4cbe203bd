"""State diagrams of quantum automata."""

from collections import defaultdict

import numpy as np
from matplotlib.axes import Axes

from quiverflow.automata import Automaton
from quiverflow.plot.canvas import axes_or_new
from quiverflow.plot.diagrams import Arrow, Vertex, diagram

_SMALLEST, _MAX_ARROWS, _MAX_STATES = 0.005, 400, 64


def automaton(machine: Automaton, ax: Axes | None = None) -> Axes:
    """Draw an automaton's states, and an arrow wherever a symbol moves amplitude.

    Accepting states are green with a double ring, and rejecting states that halt are red. An arrow lists each symbol
    with its amplitude, unless that is 1; `¢` and `$` are the markers. Amplitudes under 0.005, and moves out of states
    that have halted, are left out.

    Args:
        machine: An automaton of up to 64 states and 400 arrows.
        ax: Where to draw; by default a new figure.
    """
    halting = {*machine.accepting, *machine.rejecting} if machine.kind == "measure-many" else set()
    labels: dict[tuple[int, int], list[str]] = defaultdict(list)
    for symbol, matrix in ("¢", machine.start), *machine.transitions.items(), ("$", machine.end):
        if matrix is None:
            continue
        for head, tail in np.argwhere(abs(matrix) >= _SMALLEST).tolist():
            if machine.states[tail] not in halting or machine.initial[tail]:
                amplitude = _amplitude(matrix[head, tail])
                labels[tail, head].append(f"{symbol}: {amplitude}" if amplitude else str(symbol))
    if len(labels) > _MAX_ARROWS or len(machine.states) > _MAX_STATES:
        raise ValueError(
            f"This automaton has {len(machine.states)} states and {len(labels):,} arrows, and a diagram can show "
            f"{_MAX_STATES} and {_MAX_ARROWS}. Show a matrix instead, with imshow(abs(machine.transitions[symbol]))."
        )
    nodes = {}
    for place, state in enumerate(machine.states):
        accepts = state in machine.accepting
        nodes[place] = Vertex(str(state), "#c7e9c0" if accepts else "#fcbba1" if state in halting else "white", accepts)
    arrows = [Arrow(tail, head, "\n".join(lines)) for (tail, head), lines in labels.items()]
    for place in np.flatnonzero(abs(machine.initial) >= _SMALLEST).tolist():
        arrows.append(Arrow(place, place, _amplitude(machine.initial[place]), entering=True))
    ax = axes_or_new(ax)
    diagram(ax, nodes, arrows)
    return ax


def _amplitude(value: complex) -> str:
    real, imaginary = round(value.real, 2) + 0, round(value.imag, 2) + 0
    if imaginary:
        return f"{real:g}{imaginary:+g}i" if real else f"{imaginary:g}i"
    return "" if real == 1 else f"{real:g}"
