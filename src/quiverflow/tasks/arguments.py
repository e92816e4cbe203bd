"""Arrays as users hold them: which axis is which, what is masked, and how to hand results back the same way."""

from collections.abc import Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass
from numbers import Integral
from typing import Any, NamedTuple

import numpy as np

from quiverflow.checks import as_array, as_mask, as_number, check_shape
from quiverflow.flows.tiling import Window, as_lazy, is_lazy, relocating
from quiverflow.graphs import Graph

_MANY_CHANNELS = 24


class AxisOptions(NamedTuple):
    """The arguments that say what the axes mean, as the user gave them."""

    channel_axis: Any
    batch_axis: Any
    spacing: Any
    graph: Any


@dataclass(frozen=True)
class Domain:
    """The vertices of one call. Inside the tasks a batch comes first and channels last.

    Attributes:
        shape: The grid, or the graph's shape.
        batch: The number of items, or None without a batch axis.
        batch_axis: Where the batch lies in the user's arrays that have no channels.
        channel_axis: Where the channels lie in the user's arrays that have one axis of them.
    """

    shape: tuple[int, ...]
    batch: int | None
    batch_axis: int
    channel_axis: int
    spacing: tuple[float, ...] | None
    graph: Graph | None

    @property
    def ndim(self) -> int:
        """The axes of an array with one number at each vertex."""
        return len(self.shape) + (self.batch is not None)

    def _order(self, ndim: int) -> list[int]:
        """The user's axes in our order."""
        axes = list(range(ndim))
        if ndim == self.ndim + 1:
            axes.append(axes.pop(self.channel_axis))
        if self.batch is not None:
            axes.insert(0, axes.pop(self.batch_axis))
        return axes

    def arrange(self, array: Any) -> Any:
        """A view in our order of axes."""
        order = self._order(array.ndim)
        return array if order == sorted(order) else array.transpose(order)

    def restore(self, array: Any) -> Any:
        """A view in the user's order of axes."""
        order = self._order(array.ndim)
        return array if order == sorted(order) else array.transpose([order.index(axis) for axis in sorted(order)])

    def users_shape(self, trailing: Sequence[int] = ()) -> tuple[int, ...]:
        """The shape, in the user's order, of an array with `trailing` at each vertex."""
        return self._as_users((*([] if self.batch is None else [self.batch]), *self.shape, *trailing))

    def _as_users(self, numbers: Sequence[int]) -> tuple[int, ...]:
        return tuple(number for _, number in sorted(zip(self._order(len(numbers)), numbers, strict=True)))

    def locating(self, window: Window, item: int | None = None) -> AbstractContextManager[None]:
        """Report bad values in a window, of one item or of the batch, at their place in the user's whole array."""
        before = [] if self.batch is None or item is None else [item]

        def move(place: tuple[int, ...]) -> tuple[int, ...]:
            moved = [index + side.start for index, side in zip(place, window, strict=False)]
            return self._as_users([*before, *moved, *place[len(window) :]])

        return relocating(move)


def read_input(given: Any, name: str, axes: AxisOptions, *, depth: int, hint: str = "") -> tuple[Domain, Any, Any]:
    """Work out the domain from a task's main input, which has `depth` axes at each vertex.

    Returns:
        The domain, the values in our order of axes, and where they are not masked (None if everywhere).
    """
    channel_axis, batch_axis, spacing, graph = axes
    values, hidden = _unmasked(given, name)
    ndim = values.ndim - depth
    if ndim < 1 + (batch_axis is not None):
        raise ValueError(f"{name} has shape {values.shape}, which leaves no axis for the vertices. {hint}".strip())
    channels = _as_axis(-1 if channel_axis is None else channel_axis, ndim + 1, "channel_axis")
    vertex_axes = [axis for axis in range(values.ndim) if axis != channels] if depth == 1 else list(range(ndim))
    batch, position = None, 0
    if batch_axis is not None:
        axis = _as_axis(batch_axis, values.ndim, "batch_axis")
        if axis not in vertex_axes:
            raise ValueError(f"batch_axis is {batch_axis}, but that axis of {name} holds channels. Choose another.")
        batch, position = values.shape[axis], vertex_axes.index(axis)
        vertex_axes.remove(axis)
    shape = tuple(values.shape[axis] for axis in vertex_axes)
    _check_meaning(shape, f"{name} has shape {values.shape}", spacing, graph, hint)
    domain = Domain(shape, batch, position, channels, _as_spacing(spacing, len(shape)), graph)
    return domain, domain.arrange(values), _visible(hidden, domain)


def check_channels_last(values: Any, name: str, domain: Domain, channel_axis: Any) -> None:
    """Refuse what looks like channels first under the default `channel_axis`, as nothing else would notice."""
    first, *others, last = *domain.shape, values.shape[-1]
    if channel_axis == -1 and others and last >= _MANY_CHANNELS and 4 <= 2 * first <= min(*others, last):
        axis = int(domain.batch is not None and domain.batch_axis == 0)
        raise ValueError(
            f"{name} has shape {domain.restore(values).shape}, which looks like {first} channels first. "
            f"Pass channel_axis={axis} if so, or channel_axis={values.ndim - 1} to confirm {last} channels last."
        )


def read_guide(given: Any, domain: Domain) -> tuple[Any, Any]:
    """A guide in our order of axes, with or without channels and of any size, and where it is not masked."""
    guide, hidden = _unmasked(given, "guide")
    if guide.dtype.kind == "c":
        raise TypeError(f"guide must be real, not {guide.dtype}. Pass its modulus, or its two parts as channels.")
    if guide.ndim not in (domain.ndim, domain.ndim + 1):
        raise ValueError(
            f"guide has shape {guide.shape}, not {domain.users_shape()} with or without an axis of channels. "
            "Pass a guide value for every vertex."
        )
    return domain.arrange(guide), _visible(hidden, domain)


def read_plane(given: Any, name: str, domain: Domain) -> tuple[Any, Any]:
    """An array with one number at each vertex, in our order of axes, and where it is not masked."""
    values, hidden = _unmasked(given, name)
    check_shape(values.shape, domain.users_shape(), name)
    return domain.arrange(values), _visible(hidden, domain)


def read_mask(mask: Any, domain: Domain, *visible: Any) -> Any:
    """The vertices that are inside `mask` and in each of `visible`, or None for all. One mask may serve a batch."""
    parts = [part for part in visible if part is not None]
    if mask is not None:
        mask = as_lazy(mask, "mask") if is_lazy(mask) else as_array(_filled(mask), "mask")
        shared = domain.batch is not None and mask.ndim == len(domain.shape)
        expected = domain.shape if shared else domain.users_shape()
        check_shape(mask.shape, expected, "mask")
        mask = mask.astype(bool) if is_lazy(mask) else as_mask(mask, expected)
        parts.append(np.broadcast_to(mask, (domain.batch or 1, *expected)) if shared else domain.arrange(mask))
    while len(parts) > 1:
        parts.append(parts.pop() & parts.pop())
    return parts[0] if parts else None


def _filled(mask: Any) -> Any:
    return mask.filled(0) if np.ma.isMaskedArray(mask) else mask


def _unmasked(given: Any, name: str) -> tuple[Any, Any]:
    """The plain values of any array, and the entries that a `MaskedArray` hides."""
    if not is_lazy(given):
        return as_array(given, name), np.ma.getmaskarray(given) if np.ma.is_masked(given) else None
    from dask.array import ma
    from dask.array.utils import meta_from_array

    array = as_lazy(given, name)
    return (ma.getdata(array), ma.getmaskarray(array)) if np.ma.isMA(meta_from_array(array)) else (array, None)


def _visible(hidden: Any, domain: Domain) -> Any:
    return None if hidden is None else ~domain.arrange(hidden).any(tuple(range(domain.ndim, hidden.ndim)))


def _as_axis(axis: Any, ndim: int, name: str) -> int:
    if not isinstance(axis, Integral):
        raise TypeError(f"{name} must be an integer, not {axis!r}.")
    if not -ndim <= int(axis) < ndim:
        raise ValueError(f"{name} is {axis}, but there are only {ndim} axes. Pass a value from {-ndim} to {ndim - 1}.")
    return int(axis) % ndim


def _as_spacing(spacing: Any, ndim: int) -> tuple[float, ...] | None:
    if spacing is None:
        return None
    steps = [spacing] * ndim if np.ndim(spacing) == 0 else list(spacing)
    if len(steps) != ndim:
        raise ValueError(f"spacing has {len(steps)} values for {ndim} spatial axes. Pass one for each.")
    return tuple(as_number(step, "spacing", positive=True) for step in steps)


def _check_meaning(shape: tuple[int, ...], found: str, spacing: Any, graph: Any, hint: str) -> None:
    """Refuse axes that could mean more than one thing."""
    if graph is not None:
        if not isinstance(graph, Graph):
            raise TypeError(
                f"graph must be a qf.Graph, not {type(graph).__name__}. "
                "Make one with qf.Graph.from_scipy, from_edges, from_networkx or from_mesh."
            )
        if spacing is not None:
            raise ValueError("spacing has no meaning beside a graph. Pass only one of them.")
        if shape != graph.shape:
            raise ValueError(
                f"{found}, with vertices {shape}, but the graph's are {graph.shape}. Pass a value for each."
            )
    elif len(shape) > 3:
        raise ValueError(
            f"{found}, with {len(shape)} spatial axes; a grid has at most 3. Pass batch_axis. {hint}".strip()
        )
    elif spacing is None and len(shape) != 2:
        meaning = {
            1: "one spatial axis. Pass graph= for points, or spacing=1 for a sequence.",
            3: "three spatial axes. Pass spacing=(1, 1, 1) for a volume, or batch_axis=0 for a batch of images.",
        }
        raise ValueError(f"{found}, with {meaning[len(shape)]} {hint}".strip())
