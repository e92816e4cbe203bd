"""`flow` on Dask arrays: for a fixed time it is local, so tiles with a halo give the answer of one run."""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Any

import numpy as np

from quiverflow.checks import Array, check_shape
from quiverflow.flows.result import SHARES, FlowResult
from quiverflow.flows.tiling import Tile, as_lazy, extent, is_lazy, map_tiles, relocating, within
from quiverflow.graphs import grid_graph
from quiverflow.graphs.box import UniformGrid
from quiverflow.graphs.stencil import Stencil

_FADED = 1e-6


@dataclass(frozen=True, eq=False, repr=False)
class LazyFlowResult:
    """What `flow` returns for a Dask array: the attributes of a `FlowResult`, with Dask arrays for its arrays.

    Each array runs the flow for itself when it is computed.
    """

    graph: UniformGrid | Stencil
    _flow: Callable[..., FlowResult]
    _name: str
    _values: Any
    _legs: tuple[dict[str, Any], ...]  # The options of the first run, and of each that resumed it.
    _probes: tuple[FlowResult, ...]  # The same runs on a single vertex.

    def __getattr__(self, name: str) -> Any:
        if name in ("time", "reason", "evaluations", "times"):
            return getattr(self._probes[-1], name)
        if name not in ("state", "log_state", "labels", "vectors", "purity", "states"):
            raise AttributeError(f"A lazy flow has no attribute {name!r}.")
        vars(self)[name] = None if getattr(self._probes[-1], name) is None else self._array(name)
        return vars(self)[name]

    @cached_property
    def halo(self) -> tuple[int, ...]:
        """How far the tiles overlap along each axis."""
        last, evaluations = self._probes[-1], sum(probe.evaluations for probe in self._probes)
        growth = self.graph.norm * max(probe._options.trace for probe in self._probes) * last.time / 2
        return tuple(faded_halo(taps, growth, evaluations) for taps in _spreads(self.graph))

    @property
    def converged(self) -> bool:
        """Whether the states are pure by the stopping rule. Reading it runs the flow."""
        options, mask = self._probes[-1]._options, self.graph.mask
        pure = (self.purity >= 1 - options.tolerance) & (True if mask is None else mask)
        return bool(pure.sum() >= SHARES[options.stop] * (self.graph.size if mask is None else mask.sum()))

    def _array(self, name: str) -> Any:
        graph, ndim, probe = self.graph, len(self.graph.shape), _vertices_first(self._probes[-1], name)
        if isinstance(graph, Stencil):
            weights = graph.layout(graph.stored.shape[1], graph.stored.dtype).unpack(graph.stored)[0]
            arrays, wrapped = [self._values, graph.mask, weights], [0] * ndim
        else:
            arrays, wrapped = [self._values, graph.mask, None], np.multiply(self.halo, graph.periodic).tolist()
        template = graph.offsets if isinstance(graph, Stencil) else graph.taps
        for axis, (length, margin) in enumerate(zip(graph.shape, wrapped, strict=True)):
            if margin:
                places = np.arange(-margin, length + margin) % length
                arrays = [None if array is None else np.take(array, places, axis) for array in arrays]
        place = partial(_unwrapped, graph.shape, wrapped)
        run = partial(_run_tile, self._flow, self._name, self._legs, name, template, place)
        size = 5 * self._probes[-1].state.nbytes + 2 * probe.nbytes
        output = probe.shape[ndim:], probe.dtype
        [result] = map_tiles(run, arrays, halo=self.halo, vertex_bytes=size, outputs=[output])
        result = result[tuple(map(slice, wrapped, np.add(wrapped, graph.shape)))]
        return np.moveaxis(result, ndim, 0) if name == "states" else result

    def __repr__(self) -> str:
        return f"<LazyFlowResult: a flow on {self.graph.shape} to time {self.time:.4g}, in tiles with halo {self.halo}>"


def is_wanted(costs: Any, initial: Any) -> bool:
    """Whether `flow` should hand its arguments to `flow_in_tiles`."""
    return is_lazy(costs) or is_lazy(initial) or isinstance(initial, LazyFlowResult)


def flow_in_tiles(flow: Callable[..., FlowResult], costs: Any, graph: Any, initial: Any, **options: Any) -> Any:
    """Run `flow` lazily, on one tile of a grid at a time."""
    if options.get("time") is None:
        raise ValueError("A flow on a Dask array needs time=, as each tile would become pure at another moment.")
    if isinstance(initial, LazyFlowResult):
        if graph not in (None, initial.graph):
            raise ValueError(
                "A lazy flow resumes only on its own graph. Leave out graph, or pass initial=result.state."
            )
        probe = flow(initial=initial._probes[-1], **options)
        return replace(initial, _legs=(*initial._legs, options), _probes=(*initial._probes, probe))
    if not isinstance(graph, (UniformGrid, Stencil)):
        raise TypeError(
            "Only a grid can be tiled, and a periodic one only without a guide. "
            "Pass a graph from qf.grid_graph, or call .compute() on the input."
        )
    name, ndim = "initial" if costs is None else "costs", len(graph.shape)
    values = as_lazy(initial if costs is None else costs, name)
    check_shape(values.shape[:ndim], graph.shape, f"{name}, on its first axes,")
    probe = flow(np.zeros((1,) * ndim + values.shape[ndim:], values.dtype), grid_graph((1,) * ndim), **options)
    return LazyFlowResult(graph, flow, name, values, (options,), (probe,))


def faded_halo(taps: Array, growth: float, evaluations: int) -> int:
    """The distance at which a change of the input has faded to a millionth, on an axis with these weights.

    Γ has slope at most 1/2, so a change grows no faster than `exp(growth Ω)`, where `growth` is half the time.
    Chernoff's bound on that sum of random walks leaves `exp(growth M(θ) - θ m)` beyond distance m, for every θ,
    where M is the weights' moment generating function. No change moves more than a radius in one evaluation.
    """
    radius = len(taps) // 2
    rates = np.linspace(0.05, 10, 200) / max(radius, 1)
    moments = np.exp(rates[:, None] * np.arange(-radius, radius + 1)) @ taps / taps.sum()
    bound = ((growth * moments - math.log(_FADED)) / rates).min()
    return radius + min(radius * evaluations, math.ceil(bound))


def _spreads(graph: UniformGrid | Stencil) -> list[Array]:
    """The weights along each axis. Where they vary from place to place, all of it is put on the farthest neighbour."""
    if isinstance(graph, UniformGrid) and graph.mask is None:
        return list(graph.taps)
    radii = abs(np.array(graph.offsets)).max(0) if isinstance(graph, Stencil) else [len(t) // 2 for t in graph.taps]
    return [np.eye(2 * radius + 1)[-1] for radius in radii]


def _vertices_first(result: FlowResult, name: str) -> Array:
    array = getattr(result, name)
    return np.moveaxis(array, 0, len(result.graph.shape)) if name == "states" else array


def _unwrapped(shape: tuple[int, ...], margins: list[int], tile: Tile, place: tuple[int, ...]) -> tuple[int, ...]:
    """The place in the whole array of a place in a tile's window."""
    axes = zip(place, tile.window, margins, shape, strict=False)
    return *((index + side.start - margin) % length for index, side, margin, length in axes), *place[len(shape) :]


def _run_tile(
    flow: Callable[..., FlowResult],
    name: str,
    legs: tuple[dict[str, Any], ...],
    output: str,
    template: Any,
    place: Callable[..., tuple[int, ...]],
    tile: Tile,
    values: Array,
    mask: Array | None,
    weights: Array | None,
) -> list[Array]:
    shape = extent(tile.window)
    uniform = UniformGrid(shape, template, (False,) * len(shape), mask)
    graph = uniform if weights is None else Stencil.from_weights(template, weights, mask=mask)
    with relocating(partial(place, tile)):
        result = flow(graph=graph, **{name: values}, **legs[0])
    for options in legs[1:]:
        result = flow(initial=result, **options)
    return [_vertices_first(result, output)[within(tile.core, tile.window)]]
