"""The states of a flow: their purity over time, and qubits on the Bloch sphere."""

import math
from typing import Any

import numpy as np
from matplotlib.axes import Axes

from ..checks import Array, as_floats
from ..encodings import bloch_vectors
from .canvas import axes_or_new
from .colors import vector_colors

_MOST_POINTS, _MOST_PATHS = 5000, 200
# A view from a little above the equator, with x toward the reader. The rows are right, up and nearer.
_TURN, _TILT = math.radians(25), math.radians(18)
_NEARER = np.array([math.cos(_TURN) * math.cos(_TILT), math.sin(_TURN) * math.cos(_TILT), math.sin(_TILT)])
_RIGHT = np.array([-math.sin(_TURN), math.cos(_TURN), 0])
_VIEW = np.array([_RIGHT, np.cross(_NEARER, _RIGHT), _NEARER])


def purity(result: Any, *, label: str | None = None, ax: Axes | None = None) -> Axes:
    """Draw the mean purity of a flow's saved states over time, with a band from the 5th to the 95th percentile.

    Args:
        result: What `qf.flow` returned, given `save_at`.
        label: The curve's name in a legend.
        ax: The axis to draw on.
    """
    if getattr(result, "states", None) is None:
        raise ValueError("result has no saved states. Pass save_at to qf.flow, such as save_at=range(1, 31).")
    graph = result.graph
    states = result.states.reshape(
        len(result.times), math.prod(graph.shape), *result.states.shape[1 + len(graph.shape) :]
    )
    states = states if graph.mask is None else states[:, graph.mask.ravel()]
    squares = (abs(states) ** 2).reshape(*states.shape[:2], -1).sum(-1)
    if states.ndim == 4:
        purities = squares / np.trace(states, axis1=-2, axis2=-1).real ** 2
    else:
        # Bloch vectors have no labels.
        purities = squares / states.sum(-1) ** 2 if hasattr(result, "labels") else (1 + squares) / 2
    ax = axes_or_new(ax)
    [line] = ax.plot(result.times, purities.mean(1), label=label)
    ax.fill_between(result.times, *np.percentile(purities, [5, 95], axis=1), color=line.get_color(), alpha=0.2, lw=0)
    ax.set(xlabel="time", ylabel="purity")
    return ax


def bloch(states: Any, *, ax: Axes | None = None) -> Axes:
    """Draw qubit states in the Bloch ball, on an ordinary two-dimensional axis. Those at the back are fainter.

    Args:
        states: Density matrices `(..., 2, 2)`, Bloch vectors `(..., 3)`, or a result of `qf.flow`, whose saved states
            become paths. Of more than 5,000 states or 200 paths, an even sample is drawn.
        ax: The axis to draw on.
    """
    vectors = _vectors(getattr(states, "state", states)).reshape(-1, 3)
    ax = axes_or_new(ax)
    _draw_sphere(ax)
    if getattr(states, "states", None) is not None:
        paths = _vectors(states.states).reshape(len(states.times), -1, 3)
        paths = paths[:, :: math.ceil(len(vectors) / _MOST_PATHS)] @ _VIEW.T
        ax.plot(paths[..., 0], paths[..., 1], color="0.4", linewidth=0.6, zorder=2)
    vectors = vectors[:: math.ceil(len(vectors) / _MOST_POINTS)]
    vectors = vectors[np.argsort(vectors @ _NEARER)]
    right, up, nearer = _VIEW @ vectors.T
    colors = vector_colors(vectors, signed=True)
    colors[:, 3] = (0.7 + 0.3 * nearer).clip(0, 1)
    ax.scatter(right, up, c=colors, s=np.clip(4000 / len(vectors), 4, 40), linewidths=0, zorder=3)
    return ax


def _vectors(states: Any) -> Array:
    array = as_floats(states, "states", allow_complex=True)
    if array.shape[-2:] == (2, 2):
        return bloch_vectors(array / np.trace(array, axis1=-2, axis2=-1).real[..., None, None])
    if array.shape[-1:] != (3,) or np.iscomplexobj(array):
        raise ValueError(f"states has shape {array.shape}. Pass matrices (..., 2, 2) or real vectors (..., 3).")
    return array


def _draw_sphere(ax: Axes) -> None:
    turns = np.linspace(0, 2 * np.pi, 181)
    ring = np.stack([np.cos(turns), np.sin(turns), 0 * turns])
    ax.plot(*ring[:2], color="0.5", linewidth=1)
    for shift in range(3):
        right, up, nearer = _VIEW @ np.roll(ring, shift, axis=0)
        ax.plot(right, up, color="0.8", linewidth=0.6, linestyle=":")
        ax.plot(right, np.where(nearer >= 0, up, np.nan), color="0.7", linewidth=0.8)
    for name, (right, up, _) in zip("xyz", _VIEW.T, strict=True):
        ax.plot([0, right], [0, up], color="0.6", linewidth=0.8)
        ax.text(1.15 * right, 1.15 * up, name, ha="center", va="center")
    ax.set(xlim=(-1.2, 1.2), ylim=(-1.2, 1.2), aspect="equal")
    ax.set_axis_off()
