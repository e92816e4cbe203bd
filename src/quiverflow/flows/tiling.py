"""Local computations on grids too large for memory, cut into tiles that overlap by a halo."""

import math
import re
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from itertools import product
from typing import Any, NamedTuple

import numpy as np

from quiverflow.checks import Array, require
from quiverflow.native.threads import limit_threads, thread_count

Window = tuple[slice, ...]
Output = tuple[tuple[int, ...], np.dtype]
"""The shape of what a computation gives at one vertex, and its dtype."""

_PLACE = re.compile(r"(?<= at )\([\d, ]+\)")
_DEFAULT_TILE_BYTES = "700 MiB"
_FEWEST_TILES = 8  # so that a modest array still keeps several workers busy


class Tile(NamedTuple):
    """The `core` that a tile answers for and the `window` that it reads, both as slices of the whole grid."""

    core: Window
    window: Window

    @classmethod
    def whole(cls, shape: Sequence[int]) -> "Tile":
        """The one tile that covers a grid."""
        window = tuple(slice(0, length) for length in shape)
        return cls(window, window)

    def part(self, core: Window, halo: Sequence[int]) -> "Tile":
        """The tile of a smaller core, with as much of its halo as lies in this tile's window."""
        sides = zip(core, halo, self.window, strict=True)
        return Tile(core, tuple(slice(max(c.start - h, w.start), min(c.stop + h, w.stop)) for c, h, w in sides))


def extent(window: Window) -> tuple[int, ...]:
    """The shape of a window."""
    return tuple(side.stop - side.start for side in window)


def within(inner: Window, outer: Window) -> Window:
    """`inner`, counted from the corner of `outer`."""
    return tuple(slice(a.start - b.start, a.stop - b.start) for a, b in zip(inner, outer, strict=True))


@contextmanager
def relocating(move: Callable[[tuple[int, ...]], tuple[int, ...]]) -> Iterator[None]:
    """Apply `move` to the place that a failed check names, as the check saw only one window."""
    try:
        yield
    except ValueError as error:
        if found := _PLACE.search(message := str(error)):
            place = move(tuple(map(int, re.findall(r"\d+", found[0]))))
            error.args = (f"{message[: found.start()]}{place}{message[found.end() :]}",)
        raise


def is_lazy(values: Any) -> bool:
    """Whether `values` is a Dask array, an xarray of one, or a Zarr array. Neither library is imported to tell."""
    if hasattr(values, "__dask_graph__"):
        return values.__dask_graph__() is not None
    return type(values).__module__.startswith("zarr.")


def as_lazy(values: Any, name: str) -> Any:
    """Return something that `is_lazy` as a non-empty, numeric Dask array of known shape."""
    da = require("dask.array", extra="scale")
    array = da.asanyarray(values) if hasattr(values, "__dask_graph__") else da.from_zarr(values)
    if array.dtype.kind not in "biufc":
        raise TypeError(f"{name} must hold numbers, not {array.dtype}.")
    if math.isnan(array.size):
        raise ValueError(f"{name} has chunks of unknown size. Call compute_chunk_sizes() on it first.")
    if array.size == 0:
        raise ValueError(f"{name} is empty, with shape {array.shape}. Pass at least one value along every axis.")
    return array


def tile_bytes() -> int:
    """The working memory of one Dask task, from the Dask setting `quiverflow.tile-bytes`."""
    dask = require("dask", extra="scale")
    return int(dask.utils.parse_bytes(dask.config.get("quiverflow.tile-bytes", _DEFAULT_TILE_BYTES)))


def map_tiles(
    function: Callable[..., Sequence[Array]],
    arrays: Sequence[Any],
    *,
    halo: Sequence[int],
    vertex_bytes: float,
    outputs: Sequence[Output],
) -> list[Any]:
    """Apply a local function to a grid lazily, with one Dask task for each tile.

    Args:
        function: Takes a `Tile` and each array's values on its window, and returns `outputs` on its core.
        arrays: Dask or NumPy arrays whose leading axes are the grid's, or None.
        halo: How far an output depends on the inputs, along each axis of the grid.
        vertex_bytes: The working memory that `function` needs for one vertex.
        outputs: What `function` returns at one vertex.
    """
    import dask.array as da
    from dask.base import tokenize
    from dask.highlevelgraph import HighLevelGraph
    from dask.task_spec import Task, TaskRef

    arrays = [None if array is None else da.asanyarray(array) for array in arrays]
    shape = arrays[0].shape[: len(halo)]
    chunk = min(math.prod(array.chunksize[: len(halo)]) for array in arrays if array is not None)
    whole, largest = Tile.whole(shape), max(chunk, math.prod(shape) / _FEWEST_TILES)
    chunks = da.core.normalize_chunks(tile_shape(whole, halo, tile_bytes() / vertex_bytes, largest), shape)
    places = zip(product(*(range(len(axis)) for axis in chunks)), da.core.slices_from_chunks(chunks), strict=True)
    tiles = {index: whole.part(core, halo) for index, core in places}
    sources = [
        array if array is None else _Stored.behind(array) or _overlapped(array, chunks, halo) for array in arrays
    ]

    def block(source: Any, index: tuple[int, ...]) -> Any:
        if isinstance(source, da.Array):
            return TaskRef((source.name, *index, *[0] * (source.ndim - len(index))))
        return source

    name = f"quiverflow-{tokenize(function, arrays, chunks, halo)}"
    layer: dict[Any, Any] = {
        (name, *index): Task(
            (name, *index), _Call(function, tile, len(tiles) == 1), *(block(s, index) for s in sources)
        )
        for index, tile in tiles.items()
    }
    needed: list[Any] = [source for source in sources if isinstance(source, da.Array)]
    graph = HighLevelGraph.from_collections(name, layer, needed)
    results = []
    for number, (trailing, dtype) in enumerate(outputs):
        part = f"output{number}-{name}"
        keys = {index: (part, *index, *[0] * len(trailing)) for index in tiles}
        picks: dict[Any, Any] = {key: Task(key, _pick, TaskRef((name, *index)), number) for index, key in keys.items()}
        picked = HighLevelGraph({**graph.layers, part: picks}, {**graph.dependencies, part: {name}})
        results.append(da.Array(picked, part, (*chunks, *((length,) for length in trailing)), dtype=dtype))
    return results


def tile_shape(whole: Tile, halo: Sequence[int], limit: float, largest: float = math.inf) -> tuple[int, ...]:
    """The size of the parts of `whole` whose windows have at most `limit` vertices, and cores about `largest`.

    Halos are computed twice, so parts are as large as is allowed. They are never much narrower than the halo.
    """
    shape, room = extent(whole.core), extent(whole.window)

    def too_large(side: int) -> bool:
        core = math.prod(min(length, side) for length in shape)
        window = math.prod(min(length, side + 2 * margin) for length, margin in zip(room, halo, strict=True))
        return window > limit or (core > largest and side > 2 * max(halo))

    side = max(*halo, 8)
    while side < max(shape) and not too_large(longer := side + max(1, side // 64)):
        side = longer
    sizes = [math.ceil(length / math.ceil(length / side)) for length in shape]
    return tuple(min(length, max(size, margin)) for length, size, margin in zip(shape, sizes, halo, strict=True))


def _overlapped(array: Any, chunks: tuple[tuple[int, ...], ...], halo: Sequence[int]) -> Any:
    """`array` with one block for the window of each tile."""
    from dask.array.overlap import overlap_internal

    # Unlike `overlap`, this leaves a short last chunk as it is, so that the tiles stay regular, as Zarr needs.
    depth = {axis: margin if len(chunks[axis]) > 1 else 0 for axis, margin in enumerate(halo)}
    array = array.rechunk((*chunks, *array.shape[len(chunks) :]))
    return overlap_internal(array, depth) if any(depth.values()) else array


class FileArray:
    """Base of arrays that any thread or process can slice without a lock."""


class _Stored:
    """The array on disk that a Dask array merely transposes.

    A tile reads its window straight from there. Dask's overlap would hold a whole row or plane of chunks in memory.
    """

    def __init__(self, source: Any, order: Sequence[int]) -> None:
        self.source, self.order = source, tuple(order)

    @classmethod
    def behind(cls, array: Any) -> "_Stored | None":
        layers, name, order = array.dask.layers, array.name, list(range(array.ndim))
        while name.startswith("transpose-") and hasattr(layer := layers.get(name), "output_indices"):
            name, indices = layer.indices[0]
            order = [indices.index(layer.output_indices[axis]) for axis in order]
        source = layers.get(f"original-{name}", {}).get(f"original-{name}")
        return cls(source, order) if isinstance(source, FileArray) or is_lazy(source) else None

    def __getitem__(self, window: Window) -> Array:
        sides = dict(zip(self.order, window, strict=False))
        index = tuple(sides.get(axis, slice(None)) for axis in range(len(self.order)))
        return np.asarray(self.source[index]).transpose(self.order)


def read_windows(arrays: Sequence[Any], windows: Sequence[Window]) -> list[list[Any]]:
    """For each window, the values there of each Dask or NumPy array, or None."""
    if not any(map(is_lazy, arrays)):
        return [[None if array is None else array[window] for array in arrays] for window in windows]
    import dask

    sources = [_Stored.behind(array) or array if is_lazy(array) else array for array in arrays]
    return list(dask.compute(*([None if s is None else s[window] for s in sources] for window in windows)))


class _Call:
    """The work of one tile. It keeps to one thread, as the scheduler runs a tile on every core."""

    def __init__(self, function: Callable[..., Sequence[Array]], tile: Tile, alone: bool) -> None:
        self.function, self.tile, self.alone = function, tile, alone

    def __call__(self, *blocks: Any) -> Sequence[Array]:
        values = [block[self.tile.window] if isinstance(block, _Stored) else block for block in blocks]
        with limit_threads(thread_count() if self.alone else 1):
            return self.function(self.tile, *values)


def _pick(results: Sequence[Array], number: int) -> Array:
    # A view would keep the whole window alive.
    return np.ascontiguousarray(results[number])
