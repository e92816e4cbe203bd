"""What every task shares: choose settings once from a sample, then run whole, in tiles, or lazily on Dask."""

import dataclasses
import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, ClassVar, Literal

import numpy as np

from quiverflow.checks import Array, as_floats, as_number, check_choice, check_finite
from quiverflow.flows.tiling import (
    Output,
    Tile,
    Window,
    extent,
    is_lazy,
    map_tiles,
    read_windows,
    tile_bytes,
    tile_shape,
    within,
)
from quiverflow.native.devices import CPU, Device, export, using
from quiverflow.tasks import automatic, models
from quiverflow.tasks.arguments import Domain
from quiverflow.tasks.automatic import Sample, Settings
from quiverflow.tasks.results import Chosen

WORKING_BYTES = 2 << 30
"""An array in memory is cut into tiles where running it whole would take more than this."""

_WEIGHT_BYTES = 450, 450, 1250  # of the automatic weights at one vertex, by the number of axes

LIMIT = 1e30
"""The largest input, which leaves float32 room for sums and differences."""


class Task(ABC):
    """How one kind of input enters the flow, and how its result is read. A task sees one window at a time."""

    kind: ClassVar[Literal["labels", "field"]]
    needs_sample: ClassVar[bool] = False  # for `fitted`, even when the settings are given
    dtype: np.dtype

    @property
    @abstractmethod
    def outputs(self) -> list[Output]:
        """What `decode` returns at one vertex."""

    @property
    @abstractmethod
    def planes(self) -> int:
        """How many numbers the flow carries at a vertex."""

    @abstractmethod
    def encode(self, values: Array, mask: Array | None) -> Array:
        """Check the values inside `mask`, and turn them into logits or a field's real coordinates."""

    @abstractmethod
    def decode(self, refined: Array, values: Array, mask: Array | None) -> Sequence[Array]:
        """Turn refined probabilities or coordinates into `outputs`."""

    def narrowed(self, values: Array, mask: Array | None) -> "Task":
        """The task for one window, which may need fewer planes."""
        return self

    def fitted(self, samples: Sequence[Sample], domain: Domain, *, choosing: bool) -> "Task":
        """The task for one item, after a look at its sample windows."""
        return self

    def is_settled(self) -> bool:
        """Whether this narrowed task needs no flow, because `decode` can tell its result from zeros."""
        return False

    def before_tiling(self, values: Array, mask: Array | None, halo: Sequence[int]) -> Array:
        """The values to cut into tiles, while all of them are still in view."""
        return values

    def run_model(self, flow: models.ModelFlow, encoded: Array) -> Array:
        """What the automatic procedure would return for `encoded`, but from a model's flow."""
        if self.kind == "field":
            return flow(-encoded, space="ball")
        return flow(-np.nan_to_num(encoded, neginf=models.LOWEST_LOGIT), space="simplex")


@dataclass(frozen=True)
class Options:
    """The arguments that say how hard to smooth, and where."""

    strength: float
    effort: Literal["default", "high"]
    settings: Any
    model: Any
    device: Device = CPU

    def __post_init__(self) -> None:
        object.__setattr__(self, "strength", as_number(self.strength, "strength"))
        check_choice(self.effort, ("default", "high"), "effort")
        if self.model is not None:
            models.check(self.model)
            if self.settings is not None or self.effort != "default":
                raise ValueError("A model gives its own weights, so settings and effort have no meaning. Drop them.")

    def export(self, array: Any) -> Any:
        """A result as the kind of array that the user gave: NumPy, CuPy or a CUDA tensor."""
        if self.device.library == "numpy" or is_lazy(array):
            return array
        with using(self.device):
            return export(array)

    def given(self, task: Task, item: int, count: int) -> Settings | None:
        """The settings that were passed back for one of `count` items."""
        settings = self.settings
        if isinstance(settings, (tuple, list)):
            if len(settings) != count:
                raise ValueError(f"There are {len(settings)} settings for {count} items. Pass one, or one for each.")
            settings = settings[item]
        if settings is None:
            return None
        settings = Settings(**settings) if isinstance(settings, Mapping) else settings
        if not isinstance(settings, Settings):
            raise TypeError(f"settings must be the .settings of an earlier result, not {type(settings).__name__}.")
        if settings.kind != task.kind:
            raise ValueError(f"These settings were chosen for {settings.kind!r}. Pass those of the same task, or none.")
        if self.effort not in ("default", settings.effort):
            raise ValueError(f"These settings were chosen for effort={settings.effort!r}. Drop one of the two.")
        return settings if self.strength == 1 else dataclasses.replace(settings, strength=self.strength)


@dataclass(frozen=True)
class _Job:
    """One item's computation, which can be sent to another process."""

    task: Task
    domain: Domain
    item: int
    settings: Settings | None
    options: Options
    memory: float = math.inf

    @property
    def halo(self) -> tuple[int, ...]:
        reach = models.reach(self.options.model) if self.settings is None else self.settings.reach
        return (reach,) * len(self.domain.shape)

    def vertex_bytes(self, task: Task) -> float:
        """The peak memory of one vertex, from input to result."""
        ndim = len(self.domain.shape)
        weights = models.vertex_bytes(self.options.model, ndim) if self.settings is None else _WEIGHT_BYTES[ndim - 1]
        return task.planes * (58 + 3 * task.dtype.itemsize) + weights

    def __call__(self, tile: Tile, *arrays: Any) -> Sequence[Array]:
        results = [np.empty((*extent(tile.core), *trailing), dtype) for trailing, dtype in self.task.outputs]
        given, pending = Sample(*arrays), [tile]
        while pending:
            part = pending.pop()
            sample = _select(given, within(part.window, tile.window))
            task = self.task.narrowed(sample.values, sample.mask)
            if halves := self._halves(part, task):
                pending += halves
                if part == tile and self.options.strength:
                    given = given._replace(values=task.before_tiling(given.values, given.mask, self.halo))
            elif part == tile:
                return self._solve(task, part, sample)
            else:
                for whole, values in zip(results, self._solve(task, part, sample), strict=True):
                    whole[within(part.core, tile.core)] = values
        return results

    def _halves(self, tile: Tile, task: Task) -> list[Tile]:
        """Two tiles in place of one that is too large. Each is judged anew, as it may hold fewer classes."""
        shape, limit = extent(tile.core), self.memory / self.vertex_bytes(task)
        if self.domain.graph is not None or math.prod(extent(tile.window)) <= limit:
            return []
        counts = [math.ceil(a / b) for a, b in zip(shape, tile_shape(tile, self.halo, limit), strict=True)]
        if max(counts) == 1:
            return []
        axis = int(np.argmax(counts))
        before, (side, *after) = tile.core[:axis], tile.core[axis:]
        cut = side.start + shape[axis] * (counts[axis] // 2) // counts[axis]
        return [
            tile.part((*before, half, *after), self.halo) for half in (slice(cut, side.stop), slice(side.start, cut))
        ]

    def _solve(self, task: Task, tile: Tile, sample: Sample) -> Sequence[Array]:
        core, domain = within(tile.core, tile.window), self.domain
        encoded = _encode(task, sample, domain, self.item, tile.window)
        mask = None if sample.mask is None else sample.mask[core]
        if (mask is not None and not mask.any()) or task.is_settled():
            refined = np.zeros(encoded.values.shape, task.dtype)
        elif self.settings is not None:
            with using(self.options.device._replace(resident=False)):
                refined = automatic.run(encoded, self.settings, spacing=domain.spacing, graph=domain.graph)
        else:
            options = self.options
            flow = models.ModelFlow(options.model, options.strength, options.device, domain, *encoded[1:])
            refined = task.run_model(flow, _zero_outside(encoded.values, encoded.mask))
        return task.decode(refined[core].astype(task.dtype, copy=False), sample.values[core], mask)


def solve(task: Task, domain: Domain, sample: Sample, options: Options) -> tuple[list[Any], Chosen]:
    """Run a task on arrays in our order of axes. Its outputs come back in the user's."""
    lazy = any(map(is_lazy, sample))
    if lazy and domain.graph is not None:
        raise TypeError("Only grids are tiled, so a graph needs arrays in memory. Call .compute() on the inputs.")
    count = domain.batch or 1
    items = [sample] if domain.batch is None else [_select(sample, item) for item in range(count)]
    jobs = [_plan(task, domain, each, item, options) for item, each in enumerate(items)]
    run: Callable[[_Job, Sample], Sequence[Any]] = _run_lazily if lazy else _run_in_memory
    results = [run(job, each) for job, each in zip(jobs, items, strict=True)]
    outputs = results[0] if domain.batch is None else [np.stack(parts) for parts in zip(*results, strict=True)]
    chosen = tuple(job.settings for job in jobs if job.settings is not None)
    settings = None if not chosen else chosen[0] if domain.batch is None else chosen
    return [domain.restore(output) for output in outputs], settings


def _run_in_memory(job: _Job, sample: Sample) -> Sequence[Array]:
    return dataclasses.replace(job, memory=WORKING_BYTES)(Tile.whole(job.domain.shape), *sample)


def _run_lazily(job: _Job, sample: Sample) -> Sequence[Any]:
    job = dataclasses.replace(job, memory=tile_bytes())
    return map_tiles(job, sample, halo=job.halo, vertex_bytes=job.vertex_bytes(job.task), outputs=job.task.outputs)


def _plan(task: Task, domain: Domain, sample: Sample, item: int, options: Options) -> _Job:
    """Look at the sample windows of one item, which are the same in memory and on Dask, and choose its settings."""
    settings = options.given(task, item, domain.batch or 1)
    choosing = settings is None and (options.model is None or options.strength == 0)
    if not (choosing or task.needs_sample):
        return _Job(task, domain, item, settings, options)
    windows = [Tile.whole(domain.shape).window] if domain.graph is not None else _windows(domain.shape, sample.mask)
    samples = [Sample(*arrays) for arrays in read_windows(sample, windows)]
    task = task.fitted(samples, domain, choosing=choosing)
    if choosing:
        encoded = [
            _encode(task.narrowed(each.values, each.mask), each, domain, item, window)
            for each, window in zip(samples, windows, strict=True)
        ]
        settings = automatic.choose(
            encoded,
            task.kind,
            spacing=domain.spacing,
            graph=domain.graph,
            effort=options.effort,
            strength=options.strength,
        )
    return _Job(task, domain, item, settings, options)


def _windows(shape: tuple[int, ...], mask: Any) -> list[Window]:
    """The sample windows, laid over the bounding box of the mask."""
    if mask is None:
        return automatic.sample_windows(shape)
    axes = range(len(shape))
    shadows = [mask.any(tuple(other for other in axes if other != axis)) for axis in axes]
    places = [np.flatnonzero(shadow) for shadow in read_windows(shadows, [(slice(None),)])[0]]
    box = [(int(found[0]), int(found[-1]) + 1) if len(found) else (0, 1) for found in places]
    return [
        tuple(slice(start + side.start, start + side.stop) for side, (start, _) in zip(window, box, strict=True))
        for window in automatic.sample_windows(tuple(stop - start for start, stop in box))
    ]


def _encode(task: Task, sample: Sample, domain: Domain, item: int, window: Window) -> Sample:
    values, guide, mask = sample
    with domain.locating(window, item):
        encoded = task.encode(values, mask)
        if guide is not None:
            check_finite(guide, "guide", mask, limit=LIMIT)
            guide = guide.astype(guide.dtype.newbyteorder("="), copy=False).reshape(*encoded.shape[:-1], -1)
    return Sample(encoded, guide, None if mask is None or mask.all() else mask)


def _select(sample: Sample, index: int | Window) -> Sample:
    return Sample._make(None if array is None else array[index] for array in sample)


def _zero_outside(values: Array, mask: Array | None) -> Array:
    return values if mask is None else np.where(mask[..., None], values, 0)


def float_dtype(dtype: np.dtype) -> np.dtype:
    """The real dtype of results for an input of `dtype`."""
    return as_floats(np.zeros(1, dtype), "", allow_complex=True).real.dtype
