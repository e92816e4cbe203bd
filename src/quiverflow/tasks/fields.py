"""Smoothing of directions, axes, angles and tensors."""

import math
from collections.abc import Sequence
from typing import Any, Literal

import numpy as np

from quiverflow.checks import as_number
from quiverflow.graphs import Graph
from quiverflow.native.devices import choose_device
from quiverflow.tasks.arguments import AxisOptions, Domain, check_channels_last, read_input, read_mask
from quiverflow.tasks.automatic import Sample
from quiverflow.tasks.driver import Options, Task, float_dtype, solve
from quiverflow.tasks.models import Model
from quiverflow.tasks.results import AngleResult, Chosen, FieldResult
from quiverflow.tasks.vectors import Angles, Axes, Directions

_LARGEST_MATRIX = 100


def smooth_directions(
    vectors: Any,
    *,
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
) -> FieldResult:
    """Smooth a field of signed directions, in any dimension, and keep its edges.

    Args:
        vectors: Real or complex vectors. A longer one counts for more, and a zero vector is filled in. A NumPy array,
            a `MaskedArray`, a CPU tensor, or a Dask array, which gives a lazy result.
        mask: Where to work. Other vertices have no vote, may hold NaN, and get a zero vector.
        channel_axis: The axis of components. None means one complex number at each vertex.
        batch_axis: An axis of separate fields, each with its own settings.
        spacing: The size of a voxel along each axis. It marks three spatial axes as a volume, and one as a sequence.
        graph: The neighbours of each vertex, in place of a grid.
        strength: The factor on the automatic amount of smoothing. 0 returns the input's directions.
        effort: "high" trades time for accuracy.
        settings: The `.settings` of an earlier result, or their `dataclasses.asdict`, to treat this input alike.
            A `strength` other than 1 replaces theirs.
        model: A trained module of `qf.nn`, or any other `qf.tasks.Model`, to give the weights.
        device: "cpu", "cuda" or a numbered GPU such as "cuda:1". By default, where the input is.

    Returns:
        A result with unit `.vectors` and `.settings`.

    Raises:
        ValueError: If the signs look random, as those of normals from PCA do. `smooth_axes` is for those.
    """
    options, depth = (
        Options(strength, effort, settings, model, choose_device(device, vectors)),
        int(channel_axis is not None),
    )
    axes = AxisOptions(channel_axis, batch_axis, spacing, graph)
    domain, values, visible = read_input(vectors, "vectors", axes, depth=depth)
    is_complex = values.dtype.kind == "c"
    if depth:
        check_channels_last(values, "vectors", domain, channel_axis)
    elif not is_complex:
        raise ValueError("With channel_axis=None, vectors must be complex numbers. For angles, use qf.smooth_angles.")
    task = Directions(values.shape[domain.ndim :], is_complex, float_dtype(values.dtype))
    return FieldResult(*_smooth(task, domain, values, visible, mask, options))


def smooth_axes(
    vectors: Any,
    *,
    mask: Any = None,
    channel_axis: int = -1,
    batch_axis: int | None = None,
    spacing: float | Sequence[float] | None = None,
    graph: Graph | None = None,
    strength: float = 1.0,
    effort: Literal["default", "high"] = "default",
    settings: Any = None,
    model: Model | None = None,
    device: str | None = None,
) -> FieldResult:
    """Smooth vectors whose sign or complex phase means nothing, such as normals, fibres or radar signatures.

    A vector v enters as the matrix v v*, so it counts with the square of its length. It has 2 to 100 components.
    The other arguments are those of `smooth_directions`.

    Returns:
        A result with `.settings` and unit `.vectors`, each with the sign or phase of its input.
    """
    options = Options(strength, effort, settings, model, choose_device(device, vectors))
    axes = AxisOptions(channel_axis, batch_axis, spacing, graph)
    domain, values, visible = read_input(vectors, "vectors", axes, depth=int(channel_axis is not None))
    if channel_axis is None or values.shape[-1] == 1:
        raise ValueError(
            "vectors has one channel, and nothing is left of it once its sign or phase is ignored. "
            "To smooth the phase of a complex image, use qf.smooth_angles(np.angle(image)) or qf.smooth_directions."
        )
    check_channels_last(values, "vectors", domain, channel_axis)
    return FieldResult(*_smooth(_axes_task(values, "vectors"), domain, values, visible, mask, options))


def principal_axes(
    tensors: Any,
    *,
    mask: Any = None,
    batch_axis: int | None = None,
    spacing: float | Sequence[float] | None = None,
    graph: Graph | None = None,
    strength: float = 1.0,
    effort: Literal["default", "high"] = "default",
    settings: Any = None,
    model: Model | None = None,
    device: str | None = None,
) -> FieldResult:
    """Find the smooth field of leading eigenvectors of noisy Hermitian matrices.

    The matrices lie on the last two axes, with a size from 2 to 100. They may be singular or indefinite, and in any
    unit. The other arguments are those of `smooth_directions`.

    Returns:
        A result with `.settings` and unit `.vectors`, each turned so that its largest component is positive.
    """
    options = Options(strength, effort, settings, model, choose_device(device, tensors))
    shape = tuple(np.shape(tensors))
    if len(shape) < 3 or shape[-1] != shape[-2] or shape[-1] == 1:
        raise ValueError(
            f"tensors has shape {shape}. Its last two axes must hold square matrices of size 2 or more. "
            "Arrange six components as 3×3 matrices, or use qf.smooth_axes for vectors."
        )
    axes = AxisOptions(-1, batch_axis, spacing, graph)
    domain, values, visible = read_input(tensors, "tensors", axes, depth=2)
    return FieldResult(*_smooth(_axes_task(values, "tensors"), domain, values, visible, mask, options))


def smooth_angles(
    angles: Any,
    *,
    period: float = 2 * math.pi,
    mask: Any = None,
    batch_axis: int | None = None,
    spacing: float | Sequence[float] | None = None,
    graph: Graph | None = None,
    strength: float = 1.0,
    effort: Literal["default", "high"] = "default",
    settings: Any = None,
    model: Model | None = None,
    device: str | None = None,
) -> AngleResult:
    """Smooth angles that wrap around, such as a phase, a wind direction or a hue.

    `period` is a full turn in the unit of `angles`: 360 for degrees, and π or 180 for orientations. The other
    arguments are those of `smooth_directions`.

    Returns:
        A result with `.settings` and `.angles`. They lie within half a period of 0 if the input has negative angles,
        and otherwise from 0 to `period`.
    """
    options, period = (
        Options(strength, effort, settings, model, choose_device(device, angles)),
        as_number(period, "period", positive=True),
    )
    axes = AxisOptions(None, batch_axis, spacing, graph)
    domain, values, visible = read_input(angles, "angles", axes, depth=0)
    if values.dtype.kind == "c":
        raise TypeError(
            f"angles must be real, not {values.dtype}. Pass np.angle(image), "
            "or weight each phase by its amplitude with qf.smooth_directions(image, channel_axis=None)."
        )
    return AngleResult(*_smooth(Angles(period, float_dtype(values.dtype)), domain, values, visible, mask, options))


def _axes_task(values: Any, name: str) -> Axes:
    if (size := values.shape[-1]) > _LARGEST_MATRIX:
        raise ValueError(
            f"{name} has {size} components, and the limit is {_LARGEST_MATRIX}. Check the order of its axes."
        )
    return Axes(name, size, values.dtype.kind == "c", float_dtype(values.dtype))


def _smooth(task: Task, domain: Domain, values: Any, visible: Any, mask: Any, options: Options) -> tuple[Any, Chosen]:
    (result,), chosen = solve(task, domain, Sample(values, None, read_mask(mask, domain, visible)), options)
    return options.export(result), chosen
