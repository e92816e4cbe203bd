"""`refine_labels`: noisy class scores or a speckled label map in, clean labels out."""

import dataclasses
import math
from collections.abc import Sequence
from functools import partial
from numbers import Real
from typing import Any, Literal

import numpy as np

from quiverflow.checks import Array, check_choice, check_shape
from quiverflow.flows.tiling import Tile, is_lazy, map_tiles
from quiverflow.graphs import Graph
from quiverflow.native.devices import choose_device
from quiverflow.tasks import driver, resampling
from quiverflow.tasks.arguments import AxisOptions, Domain, check_channels_last, read_guide, read_input, read_mask
from quiverflow.tasks.automatic import Sample
from quiverflow.tasks.driver import Options, float_dtype, solve
from quiverflow.tasks.models import Model
from quiverflow.tasks.results import LabelResult
from quiverflow.tasks.scores import MOST_CLASSES, LabelMap, Scores

_HINT = 'For a label map pass kind="labels", and for one foreground score, channel_axis=None.'


def refine_labels(
    scores: Any,
    *,
    kind: Literal["probabilities", "logits", "costs", "labels"] = "probabilities",
    guide: Any = None,
    unknown: float | None = None,
    mask: Any = None,
    channel_axis: int | None = -1,
    batch_axis: int | None = None,
    spacing: float | Sequence[float] | None = None,
    graph: Graph | None = None,
    strength: float = 1.0,
    effort: Literal["default", "high"] = "default",
    settings: Any = None,
    model: Model | None = None,
    device: str | None = None,
) -> LabelResult:
    """Clean up class scores or a label map, on an image, a volume, a sequence or a graph.

    Args:
        scores: The scores of each class at each vertex, or a label map. A NumPy array, a `MaskedArray`, a CPU tensor,
            or a Dask array, which gives a lazy result. Probabilities may be 8- or 16-bit integers.
        kind: What `scores` holds. A high logit and a low cost both favour a class.
        guide: An image whose edges the labels should follow, in any unit and with any number of channels. If it is
            finer than `scores` by one factor on every axis, they are interpolated to it.
        unknown: The value in a label map that marks places to fill in.
        mask: Where to work, on the grid of the result. Other vertices have no vote, and may hold NaN.
        channel_axis: The axis of classes, and of the guide's channels. None means one foreground score.
        batch_axis: An axis of separate images, each with its own settings.
        spacing: The size of a voxel along each axis. It marks three spatial axes as a volume, and one as a sequence.
        graph: The neighbours of each vertex, in place of a grid.
        strength: The factor on the automatic amount of smoothing. 0 returns the input.
        effort: "high" trades time for accuracy.
        settings: The `.settings` of an earlier result, or their `dataclasses.asdict`, to treat this input alike.
            A `strength` other than 1 replaces theirs.
        model: A trained `qf.nn.AssignmentFlow`, or any other `qf.tasks.Model`, to give the weights.
        device: "cpu", "cuda" or a numbered GPU such as "cuda:1". By default, where the input is.

    Returns:
        A result with `.labels`, `.probabilities`, `.classes` and `.settings`.
    """
    check_choice(kind, ("probabilities", "logits", "costs", "labels"), "kind")
    options = Options(strength, effort, settings, model, choose_device(device, scores))
    if unknown is not None and (kind != "labels" or not isinstance(unknown, Real)):
        raise ValueError(f'unknown is {unknown!r}. It must be a number, and is for a label map with kind="labels".')
    depth = int(kind != "labels" and channel_axis is not None)
    axes = AxisOptions(channel_axis, batch_axis, spacing, graph)
    coarse, values, visible = read_input(scores, kind, axes, depth=depth, hint=_HINT * depth)
    if values.dtype.kind == "c":
        raise TypeError(f"{kind} must be real, not {values.dtype}. Pass the real part or the modulus.")
    if depth and kind != "probabilities":
        check_channels_last(values, kind, coarse, channel_axis)
    guide, guide_visible = (None, None) if guide is None else read_guide(guide, coarse)
    domain = coarse if guide is None else _guide_domain(guide, coarse)
    sizes = guide.shape[: domain.ndim] if domain != coarse else ()
    mask = read_mask(mask, domain, None if visible is None else resampling.nearest(visible, sizes), guide_visible)
    if kind == "labels":
        task = LabelMap(values.dtype.newbyteorder("="), unknown)
        return _refine_map(task, domain, Sample(resampling.nearest(values, sizes), guide, mask), options)
    scoring = _scores_task(values, mask, kind, foreground=not depth)
    if sizes:
        values = _interpolate(scoring, coarse, values, visible, mask, sizes)
        scoring = dataclasses.replace(scoring, full_scale=1)
    (labels, probabilities), chosen = solve(scoring, domain, Sample(values, guide, mask), options)
    return LabelResult(options.export(labels), chosen, (np.arange(scoring.classes), options.export(probabilities)))


def _scores_task(values: Any, mask: Any, kind: str, *, foreground: bool) -> Scores:
    classes = 2 if foreground else values.shape[-1]
    if classes == 1:
        raise ValueError(f"{kind} has one class. For a foreground score, drop that axis and pass channel_axis=None.")
    if classes > MOST_CLASSES:
        raise ValueError(f"{kind} has {classes} classes, and the limit is {MOST_CLASSES}. Check channel_axis.")
    quantised = kind == "probabilities" and values.dtype.kind == "u" and values.dtype.itemsize <= 2
    if quantised and foreground:
        quantised = bool(((values > 1) & (True if mask is None else resampling.nearest(mask, values.shape))).any())
    return Scores(kind, classes, foreground, float_dtype(values.dtype), np.iinfo(values.dtype).max if quantised else 1)


def _guide_domain(guide: Any, domain: Domain) -> Domain:
    """The domain on the guide's grid, which may be finer."""
    first = domain.ndim - len(domain.shape)
    fine = dataclasses.replace(domain, shape=guide.shape[first : domain.ndim])
    target = fine if domain.graph is None and resampling.is_coarser(domain.shape, fine.shape) else domain
    found, expected = domain.restore(guide).shape, target.users_shape(guide.shape[domain.ndim :])
    if found != expected and sorted(found) != sorted(expected):
        raise ValueError(
            f"guide has shape {found}, but the scores have vertices {domain.users_shape()}. It must have those, or be "
            f"finer by one factor on every axis, with any channels on axis {domain.channel_axis}, like the scores."
        )
    check_shape(found, expected, "guide")
    return target


def _interpolate(task: Scores, coarse: Domain, values: Any, visible: Any, mask: Any, sizes: Sequence[int]) -> Any:
    """Check coarse scores where they will count, and interpolate them, leaving out any that are masked or NaN."""
    inside = None if mask is None else resampling.nearest(mask, values.shape[: coarse.ndim])
    check = partial(_checked, task, coarse)
    if is_lazy(values) or is_lazy(inside):
        output = (values.shape[coarse.ndim :], task.dtype)
        size = 4 * task.classes * task.dtype.itemsize
        [values] = map_tiles(check, [values, inside], halo=[0] * coarse.ndim, vertex_bytes=size, outputs=[output])
    else:
        [values] = check(Tile.whole(values.shape[: coarse.ndim]), values, inside)
    if mask is None:
        return resampling.linear(values, sizes)
    channels = () if task.foreground else (None,)
    finite = np.isfinite(values) if task.foreground else np.isfinite(values).all(-1)
    usable = (finite if visible is None else finite & visible)[(..., *channels)]
    weight = resampling.linear(usable.astype(task.dtype), sizes)
    return resampling.linear(np.where(usable, values, 0), sizes) / np.where(weight > 0, weight, np.nan)


def _checked(task: Scores, domain: Domain, tile: Tile, values: Array, inside: Array | None) -> list[Array]:
    with domain.locating(tile.window):
        return [task.checked(values, inside)]


def _refine_map(task: LabelMap, domain: Domain, sample: Sample, options: Options) -> LabelResult:
    """Refine a label map. Its probabilities wait until they are asked for, unless they are small."""
    lazy = any(map(is_lazy, sample))
    classes = None if lazy and options.model is None else _all_classes(task, sample)
    if classes is not None and options.model is not None:
        task = dataclasses.replace(task, carried=classes, fixed=True)
    if classes is not None and 4 * len(classes) * math.prod(sample.values.shape) < driver.WORKING_BYTES / 4:
        (labels, probabilities), chosen = solve(dataclasses.replace(task, reported=classes), domain, sample, options)
        return LabelResult(options.export(labels), chosen, (classes, options.export(probabilities)))
    (labels,), chosen = solve(task, domain, sample, options)
    kept = Sample._make(array.copy() if isinstance(array, np.ndarray) else array for array in sample)
    again = options if chosen is None else dataclasses.replace(options, settings=chosen, model=None)
    return LabelResult(options.export(labels), chosen, partial(_soft_map, task, domain, kept, again))


def _soft_map(task: LabelMap, domain: Domain, sample: Sample, options: Options) -> tuple[Array, Any]:
    classes = _all_classes(task, sample)
    (_, probabilities), _ = solve(dataclasses.replace(task, reported=classes), domain, sample, options)
    return classes, options.export(probabilities)


def _all_classes(task: LabelMap, sample: Sample) -> Array:
    values, _, mask = sample
    if not (is_lazy(values) or is_lazy(mask)):
        return task.classes_in(values, mask)
    import dask.array as da

    values = da.asarray(values)
    known = task.known(values, None if mask is None else da.asarray(mask))
    blocks = values if known is None else values[known]
    return da.unique(blocks).compute().astype(task.label_dtype)
