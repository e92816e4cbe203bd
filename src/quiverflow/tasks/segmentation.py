"""`segment`: label an image without a classifier."""

from collections.abc import Sequence
from numbers import Real
from typing import Any, Literal

import numpy as np

from quiverflow.checks import as_count, as_floats, check_finite
from quiverflow.flows.tiling import Tile, is_lazy
from quiverflow.graphs import Graph
from quiverflow.native.devices import choose_device
from quiverflow.tasks.arguments import AxisOptions, Domain, check_channels_last, read_input, read_mask, read_plane
from quiverflow.tasks.automatic import Sample
from quiverflow.tasks.colours import Prototypes, cluster, typical_colours
from quiverflow.tasks.driver import LIMIT, Options, float_dtype, solve
from quiverflow.tasks.models import Model
from quiverflow.tasks.results import LabelResult
from quiverflow.tasks.scores import MOST_CLASSES, LabelMap, Scores


def segment(
    image: Any,
    *,
    seeds: Any = None,
    unknown: float = 0,
    prototypes: Any = None,
    n_classes: int | None = None,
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
    """Label an image from scribbles, from the colour of each class, or from the number of classes.

    Pass one of `seeds`, `prototypes` and `n_classes`. The arguments not listed here are those of `refine_labels`.

    Args:
        image: Any number of channels, in any unit. Without `seeds` it may be a Dask array.
        seeds: A label map that is `unknown` except at the scribbles. The result keeps its values and dtype.
        unknown: The value of `seeds` where there is no scribble.
        prototypes: The colour of each class, in the image's unit, with shape `(classes, channels)`.
        n_classes: How many classes to find by k-means. They are numbered from darkest to brightest.
        channel_axis: The axis of channels, or None for a grey image. Two axes with no `graph`, `spacing` or
            `batch_axis` are always a grey image.

    Returns:
        A result with `.labels`, `.probabilities`, `.classes` and `.settings`. Without `seeds` it has `.prototypes`.
    """
    options = Options(strength, effort, settings, model, choose_device(device, image))
    if sum(given is not None for given in (seeds, prototypes, n_classes)) != 1:
        raise TypeError("Pass exactly one of seeds, prototypes and n_classes.")
    plain = graph is None and spacing is None and batch_axis is None
    depth = int(channel_axis is not None and not (plain and np.ndim(image) == 2))
    axes = AxisOptions(channel_axis, batch_axis, spacing, graph)
    domain, values, visible = read_input(
        image, "image", axes, depth=depth, hint="If it is grey, pass channel_axis=None." * depth
    )
    if values.dtype.kind == "c":
        raise TypeError(f"image must be real, not {values.dtype}. Pass its modulus, or its two parts as channels.")
    if depth:
        check_channels_last(values, "image", domain, channel_axis)
    sample = Sample(values if depth else values[..., None], None, read_mask(mask, domain, visible))
    if seeds is not None:
        return _from_seeds(domain, sample, seeds, unknown, options)
    colours = (
        _given_colours(prototypes, sample.values.shape[-1])
        if n_classes is None
        else _found_colours(domain, sample, n_classes)
    )
    task = Prototypes("logits", len(colours), False, float_dtype(values.dtype), colours=colours)
    (labels, probabilities), chosen = solve(task, domain, sample, options)
    return LabelResult(
        options.export(labels), chosen, (np.arange(len(colours)), options.export(probabilities)), colours
    )


def _given_colours(prototypes: Any, channels: int) -> Any:
    colours = as_floats(prototypes, "prototypes").astype(float)
    colours = colours[:, None] if colours.ndim == 1 and channels == 1 else colours
    if colours.ndim != 2 or colours.shape[1] != channels or not 2 <= len(colours) <= MOST_CLASSES:
        raise ValueError(
            f"prototypes has shape {colours.shape}, not (classes, {channels}). "
            f"Pass a row for each of 2 to {MOST_CLASSES} classes, with a value for each channel of the image."
        )
    check_finite(colours, "prototypes", limit=LIMIT)
    return colours


def _found_colours(domain: Domain, sample: Sample, n_classes: Any) -> Any:
    if (count := as_count(n_classes, "n_classes", minimum=2)) > MOST_CLASSES:
        raise ValueError(f"n_classes is {count}, and the limit is {MOST_CLASSES}. Ask for fewer.")
    colours = cluster(typical_colours(sample.values, sample.mask, domain), count, tries=5)
    return np.pad(colours, [(0, count - len(colours)), (0, 0)], "edge")


def _from_seeds(domain: Domain, sample: Sample, seeds: Any, unknown: Any, options: Options) -> LabelResult:
    from quiverflow.tasks.scribbles import scribble_logits

    image, _, mask = sample
    seeds, visible = read_plane(seeds, "seeds", domain)
    if any(map(is_lazy, (image, mask, seeds))):
        raise TypeError("A scribble reaches any distance, so seeds need the image in memory. Call .compute() on it.")
    if not isinstance(unknown, Real):
        raise TypeError(f"unknown must be a number, not {unknown!r}.")
    marks, usable = LabelMap(seeds.dtype, unknown), read_mask(None, domain, mask, visible)
    classes, known = marks.classes_in(seeds, usable), np.asarray(marks.known(seeds, usable))
    with domain.locating(Tile.whole(seeds.shape).window):
        check_finite(image, "image", mask, limit=LIMIT)
        marks.check(seeds, known, "seeds")
    if not 2 <= len(classes) <= MOST_CLASSES:
        raise ValueError(
            f"seeds has {len(classes)} labels other than unknown={unknown}, and needs 2 to {MOST_CLASSES}. "
            "Scribble on every class, the background too. If 0 is a class, pass another value as unknown."
        )
    numbers = np.where(known, np.searchsorted(classes, seeds), -1)
    items: list[Any] = [...] if domain.batch is None else list(range(domain.batch))
    logits = np.empty((*seeds.shape, len(classes)), float_dtype(image.dtype))
    for item in items:
        if not known[item].any():
            raise ValueError(f"Item {item} of the batch has no seeds. Scribble on it, or pass prototypes.")
        logits[item] = scribble_logits(
            image[item], numbers[item], len(classes), None if mask is None else mask[item], domain
        )
    task = Scores("logits", len(classes), False, logits.dtype)
    (found, probabilities), chosen = solve(task, domain, Sample(logits, image, mask), options)
    found = domain.arrange(found)
    domain.arrange(probabilities)[known] = np.eye(len(classes))[numbers[known]]
    labels = np.where(known | (found < 0), seeds, classes[found])
    return LabelResult(options.export(domain.restore(labels)), chosen, (classes, options.export(probabilities)))
