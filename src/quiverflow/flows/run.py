"""`flow`: the assignment flow as the paper defines it."""

import math
import warnings
from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import replace
from itertools import islice
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from quiverflow.checks import (
    Array,
    as_floats,
    as_number,
    check_choice,
    check_finite,
    check_hermitian,
    check_shape,
    is_on_gpu,
    to_host,
)
from quiverflow.flows import driver, lazy
from quiverflow.flows.initial import logarithms
from quiverflow.flows.methods import choose_method
from quiverflow.flows.result import SHARES, FlowResult, Options
from quiverflow.flows.spaces import Matrices, Space, space_for
from quiverflow.graphs.base import Graph, Spares, check_visible
from quiverflow.graphs.cascade import Cascade
from quiverflow.graphs.sparse import SparseGraph
from quiverflow.native.devices import adopt, choose_device, export, using
from quiverflow.native.layout import Layout
from quiverflow.native.memory import allocate
from quiverflow.native.progress import progress

_DEFAULTS = Options(method="rk4", step=None, trace=1.0, variable="mu", stop="most", tolerance=1e-3)


class _Run(NamedTuple):
    """A flow at the time that it starts. `points` are the logarithms of μ and, if it is the variable, of ρ."""

    graph: Graph
    space: Space
    layout: Layout
    points: tuple[Array, ...]
    spares: Spares
    time: float = 0.0


class ConvergenceWarning(UserWarning):
    """A flow reached its cap on time before its states were pure."""


def flow(
    costs: ArrayLike | None = None,
    graph: Graph | None = None,
    *,
    initial: ArrayLike | FlowResult | None = None,
    time: float | None = None,
    method: str | None = None,
    step: float | None = None,
    save_at: Sequence[float] | Array | None = None,
    space: str | None = None,
    trace: float | None = None,
    variable: str | None = None,
    stop: str | None = None,
    tolerance: float | None = None,
    max_time: float = 1000.0,
    device: str | None = None,
) -> FlowResult:
    """Integrate the assignment flow `dA/dt = Ω Γ(A)` (Schwarz et al. 2023, eq. 60 and 109).

    Args:
        costs: D, of shape `(*graph.shape, c)` for labels or `(*graph.shape, c, c)` for Hermitian matrices. The flow
            starts at `A = -Ω D`, and moves toward the lowest cost or the lowest eigenvalue. It runs in their precision.
        graph: The weights Ω.
        initial: States to start from, in place of costs. Pure states could not move, so they are mixed with a tenth of
            the barycentre. An earlier result is resumed where it stopped, with its graph and options as the defaults.
        time: How long to run. By default, until the states are pure.
        method: "rk4", the default, of fourth order, or "euler", which is the paper's Algorithm 1.
        step: A constant step. By default Euler's is 0.1, and those of "rk4" grow from 2.1 to 6.5 as the flow slows.
        save_at: Times, from the start of this run, at which to keep the state in `result.states`.
        space: "ball" reads vectors as Bloch vectors, of any dimension, rather than as the costs of labels.
        trace: The trace τ of every state, 1 by default. It makes the flow τ times as fast.
        variable: "mu", the default, for the states of Algorithm 1, or "rho" for those of the original forms
            (eq. 55, 104 and 108), which start at the barycentre.
        stop: Without `time`, stop when 99% of the vertices are pure ("most", the default) or all are ("paper").
        tolerance: A vertex is pure when its purity is this close to 1. The default is 0.001.
        max_time: Without `time`, give up here, with a `ConvergenceWarning`. Ties never become pure.
        device: "cpu", "cuda" or a numbered GPU such as "cuda:1". By default, where the input is. On a GPU, CuPy arrays
            and CUDA tensors are used where they are and results stay there, while NumPy input comes back as NumPy.

    Returns:
        The final states, and why the run stopped.
    """
    if lazy.is_wanted(costs, initial):
        given = Options(method, step, trace, variable, stop, tolerance)._asdict()  # type: ignore[arg-type]
        return lazy.flow_in_tiles(
            flow, costs, graph, initial, time=time, save_at=save_at, space=space, device=device, **given
        )
    earlier = initial if isinstance(initial, FlowResult) else None
    graph = earlier.graph if earlier and graph is None else graph
    if not isinstance(graph, Graph):
        raise TypeError(f"graph is {type(graph).__name__}. Make one with qf.grid_graph, qf.knn_graph or qf.Graph.")
    if (costs is None) == (initial is None):
        raise TypeError("Pass either costs or initial, and not both.")
    options = _options(earlier, Options(method, step, trace, variable, stop, tolerance))  # type: ignore[arg-type]
    duration = as_number(max_time, "max_time") if time is None else as_number(time, "time")
    saves = _save_times(save_at, duration, "max_time" if time is None else "time")
    where = (
        earlier._device if earlier and device is None else choose_device(device, initial if costs is None else costs)
    )
    with using(where):
        run = _resume(earlier, graph, space) if earlier else _start(costs, initial, graph, space, options)
        now, reason, evaluations, saved = _integrate(run, options, duration, saves, until_pure=time is None)
        states, times = (None, None) if save_at is None else (export(saved), run.time + saves)
    result = FlowResult(
        now, reason, evaluations, states, times, graph, run.space, run.layout, options, where, run.points
    )
    if reason == "cap":
        warnings.warn(
            f"The flow was not pure at max_time={duration:g}. Ties and symmetric inputs never become pure: "
            "see result.purity, and pass time= to choose where to stop.",
            ConvergenceWarning,
            stacklevel=2,
        )
    return result


def _options(earlier: FlowResult | None, given: Options) -> Options:
    inherited = earlier._options if earlier else _DEFAULTS
    if given.method not in (None, inherited.method):
        inherited = inherited._replace(step=None)
    options = inherited._replace(**{name: value for name, value in given._asdict().items() if value is not None})
    check_choice(options.variable, ("mu", "rho"), "variable")
    check_choice(options.stop, SHARES, "stop")
    if earlier and options.variable != inherited.variable:
        raise ValueError(f'initial followed variable="{inherited.variable}", so it cannot resume as another.')
    trace, tolerance = (as_number(getattr(options, name), name, positive=True) for name in ("trace", "tolerance"))
    return options._replace(trace=trace, tolerance=tolerance)


def _save_times(save_at: Any, duration: float, limit: str) -> Array:
    times = np.array([as_number(time, "Each time in save_at") for time in np.ravel([] if save_at is None else save_at)])
    if (times > duration * (1 + 1e-9)).any():
        raise ValueError(f"save_at has {times.max():g}, which is after {limit}={duration:g}. Run for longer.")
    return np.minimum(times, duration)


def as_states(values: Any, name: str, leading: tuple[int, ...], kind: str | None) -> tuple[Array, Space]:
    """Convert costs or states whose first axes should be `leading`, and find their space."""
    array = as_floats(values, name, allow_complex=True, keep_gpu=True)
    if array.ndim - len(leading) not in (1, 2):
        raise ValueError(
            f"{name} has shape {array.shape}. Its first axes must be {leading}, as the graph's are, "
            "followed by one axis of classes or two of a matrix."
        )
    check_shape(array.shape[: len(leading)], leading, f"{name}, on its first axes,")
    return array, space_for(array.shape[len(leading) :], array.dtype.kind == "c", kind)


def _start(costs: Any, initial: Any, graph: Graph, kind: str | None, options: Options) -> _Run:
    name, given = ("initial", initial) if costs is None else ("costs", costs)
    values, space = as_states(adopt(given) if is_on_gpu(given) else given, name, graph.shape, kind)
    check_visible(given, name, graph.mask)
    check_finite(values, name, graph.mask, limit=space.largest_cost / max(graph.norm, 1))
    graph = _suited(graph, space)
    layout = graph.layout(space.planes, values.real.dtype)
    spares: Spares = defaultdict(layout.zeros)
    if costs is None:
        if options.variable == "rho":
            raise ValueError('variable="rho" starts at the barycentre and follows costs. Pass costs, not initial.')
        values = adopt(logarithms(space, to_host(values), graph.mask, options.trace)[0])
        return _Run(graph, space, layout, (layout.pack(space.entries(values), space.encoding, graph.mask),), spares)
    if isinstance(space, Matrices):
        check_hermitian(values, name, graph.mask)
    point = driver.start_from_costs(graph, space, layout, adopt(values), spares)
    return _Run(graph, space, layout, (point, layout.zeros()) if options.variable == "rho" else (point,), spares)


def _resume(earlier: FlowResult, graph: Graph, kind: str | None) -> _Run:
    if kind is not None and space_for(earlier._space.shape, earlier._space.is_complex, kind) != earlier._space:
        raise ValueError(f'initial did not run in space="{kind}", so it cannot resume there.')
    check_shape(earlier.graph.shape, graph.shape, "The graph of initial")
    graph = _suited(graph, earlier._space)
    layout = replace(earlier._layout, grid=graph.on_grid)
    points = tuple(layout.pack(adopt(earlier._layout.unpack(point)), mask=graph.mask) for point in earlier._points)
    return _Run(graph, earlier._space, layout, points, defaultdict(layout.zeros), earlier.time)


def _suited(graph: Graph, space: Space) -> Graph:
    """Beside Γ of large matrices averaging is cheap, so a grid with much padding is better off as a list of edges."""
    layout = graph.layout(1, float)
    heavy = isinstance(space, Matrices) and space.size >= 20 and not isinstance(graph, Cascade)
    if heavy and layout.rows * layout.width > 1.25 * (graph.size + 15):
        return SparseGraph.of(graph.to_scipy(), graph.shape, graph.mask)
    return graph


def _integrate(
    run: _Run, options: Options, duration: float, saves: Array, *, until_pure: bool
) -> tuple[float, str, int, Array]:
    """Advance `run`. Returns the time that it stopped at, why, its evaluations, and its states at `saves`."""
    graph, space, layout, points, spares, now = run
    method = choose_method(options.method, options.step, graph.norm * options.trace, duration)
    if (growth := duration * graph.norm * options.trace) > space.largest_cost and not until_pure:
        raise ValueError(
            f"By time {duration:g} the logarithms of the states would grow to {growth:.3g}, past the limit of "
            f"{space.largest_cost:g}. Pass a shorter time, or normalise the weights."
        )
    engine, end = driver.Driver(graph, space, layout, method, points[0], (*points, None)[1], spares), now + duration
    dtype = np.result_type(layout.dtype, 1j if space.is_complex else 1)
    saved = allocate((len(saves), *graph.shape, *space.shape), dtype)
    with progress("Flowing", None if until_pure else duration * options.trace) as report:

        def advance(steps: Iterable[tuple[float, float]]) -> None:
            engine.advance((length * options.trace for length, _ in steps), report)

        for index in np.argsort(saves).tolist():
            advance(method.steps(now, now := run.time + float(saves[index])))
            saved[index] = driver.states(space, layout, points[-1], options.trace)[0]
        steps = method.steps(now, end)
        if not until_pure:
            advance(steps)
            return end, "time", engine.evaluations, saved
        # A test costs as much as a step, so short steps share one, except under the paper's rule.
        between = 1 if options.stop == "paper" else math.ceil(1 / (method.first * options.trace))
        while not options.satisfied_by(driver.purities(space, layout, points[-1])[0], graph.mask):
            if not (batch := list(islice(steps, between))):
                return now, "cap", engine.evaluations, saved
            advance(batch)
            now = batch[-1][1]
    return now, "pure", engine.evaluations, saved
