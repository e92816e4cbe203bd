"""Arrays larger than memory: Zarr stores and memory-mapped files in, and Zarr stores out that survive interruption."""

import hashlib
import json
import math
import os
import shutil
import sys
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from itertools import product
from pathlib import Path
from typing import Any

import numpy as np

from ..checks import Array, require
from ..flows.tiling import FileArray, is_lazy, tile_bytes
from ..native.threads import thread_count
from .safety import FileError, blaming, memory_limit

FORMAT_VERSION = 1

_ATTRIBUTE = "quiverflow"
_CHUNK_BYTES = "32 MiB"
_MAPPED_BYTES = 64 << 20

Progress = Callable[[int, int], None]


def open_array(path: Path, key: str | None = None) -> Any:
    """A Zarr array as a Dask array. In a group, `key` names it, unless there is only one."""
    return require("dask.array", extra="scale").from_zarr(_open(path, key), name=f"zarr-{os.urandom(16).hex()}")


def dimension_names(path: Path, key: str | None = None) -> tuple[str, ...] | None:
    """The names that a Zarr array gives its axes, if it names them all."""
    array = _open(path, key)
    names = getattr(array.metadata, "dimension_names", None) or array.attrs.get("_ARRAY_DIMENSIONS")
    return tuple(names) if names and all(names) else None


def _open(path: Path, key: str | None) -> Any:
    with blaming(path, "it is not a Zarr store, or is damaged"):
        zarr = require("zarr", extra="scale")
        if not path.exists() and _partial(path).exists():
            raise FileError(path, "the run that writes it has not finished. Run that command again to go on.")
        node = zarr.open(path.resolve(strict=True), mode="r")
        if isinstance(node, zarr.Group):
            arrays = {name: each for name, each in node.members(max_depth=None) if isinstance(each, zarr.Array)}
            if key not in arrays and (key is not None or len(arrays) != 1):
                raise FileError(path, f"it holds the arrays {sorted(arrays)}. Choose one with --key.")
            node = arrays[next(iter(arrays)) if key is None else key]
    if _record(node).get("finished") is False:
        raise FileError(path, "the run that writes it has not finished. Run that command again to go on.")
    return node


def raw_tiles(path: Path, offset: int, shape: tuple[int, ...], dtype: Any, fortran: bool = False) -> Any:
    """The array that starts `offset` bytes into a file, as a Dask array. The file is never mapped whole."""
    dtype = np.dtype(dtype)
    if path.stat().st_size < offset + math.prod(shape) * dtype.itemsize:
        raise FileError(path, f"it is too short for an array of shape {shape}. Copy or write it again.")
    faster = [shape[:axis] if fortran else shape[axis + 1 :] for axis in range(len(shape))]
    strides = tuple(dtype.itemsize * math.prod(lengths) for lengths in faster)
    return _MappedFile(path.resolve(), offset, shape, strides, dtype).tiled()


@dataclass(frozen=True)
class _MappedFile(FileArray):
    """An array in a file. It is mapped a piece at a time, so neither its pages nor its addresses pile up."""

    path: Path
    offset: int
    shape: tuple[int, ...]
    strides: tuple[int, ...]
    dtype: np.dtype

    @property
    def ndim(self) -> int:
        return len(self.shape)

    def tiled(self) -> Any:
        da, meta = require("dask.array", extra="scale"), np.empty((0,) * self.ndim, self.dtype)
        return da.from_array(self, _CHUNK_BYTES, name=False, fancy=False, meta=meta)

    def __getitem__(self, window: tuple[slice | int, ...]) -> Array:
        sides = *window, *[slice(None)] * (self.ndim - len(window))
        picks = [range(length)[side] for length, side in zip(self.shape, sides, strict=True)]
        starts = [pick.start if isinstance(pick, range) else pick for pick in picks]
        kept = [(pick, stride) for pick, stride in zip(picks, self.strides, strict=True) if isinstance(pick, range)]
        out = np.empty([len(pick) for pick, _ in kept], self.dtype)
        if out.size:
            strides = np.array([pick.step * stride for pick, stride in kept], int)
            self._read(self.offset + int(np.dot(starts, self.strides)), strides, out)
        return out

    def _read(self, offset: int, strides: Array, out: Array) -> None:
        spans = strides * (np.array(out.shape, int) - 1)
        before, size = -int(spans[spans < 0].sum()), int(abs(spans).sum()) + out.itemsize
        if size <= _MAPPED_BYTES:
            piece = np.memmap(self.path, np.uint8, "r", offset - before, size)
            out[...] = np.ndarray(out.shape, self.dtype, piece, before, tuple(strides))
            return
        axis = int(abs(spans).argmax())
        first, second = np.array_split(out, 2, axis)
        self._read(offset, strides, first)
        self._read(offset + first.shape[axis] * int(strides[axis]), strides, second)


def stamp(path: Path) -> str:
    """A digest of the sizes and times of a file, or of all the files of a store, which changes when they do."""
    digest = hashlib.sha256()
    for file in sorted(path.rglob("*")) if path.is_dir() else [path]:
        status = file.stat()
        digest.update(repr((str(file.resolve()), status.st_size, status.st_mtime_ns)).encode())
    return digest.hexdigest()


@contextmanager
def cluster(address: str | None) -> Iterator[None]:
    """Within this block, compute on the `dask.distributed` scheduler at `address`, or else on this machine's cores."""
    dask = require("dask", extra="scale")
    if address is None:
        # Each thread holds a tile, and a third of the memory is left for everything else.
        fitting = min(thread_count(), 0.7 * memory_limit() / tile_bytes())
        with dask.config.set(scheduler="threads", num_workers=max(1, int(fitting))):
            yield
        return
    try:
        client = require("distributed", extra="scale").Client(address)
    except OSError as error:
        raise ValueError(f"No Dask scheduler answers at {address}. Start one with `dask scheduler`.") from error
    with client:
        yield


def save(arrays: Mapping[Path, Any], *, job: Any, progress: Progress | None = None) -> None:
    """Compute Dask or NumPy arrays together, on Dask's current scheduler, and write each to a Zarr store.

    A store is built beside its path, as `NAME.partial`, and renamed when whole. Saving again goes on from there.

    Args:
        arrays: The array for each path.
        job: JSON values that determine the arrays, such as the inputs' `stamp` and the options.
            What another job left behind is discarded.
        progress: Is told how many chunks are written, and how many there are.
    """
    da = require("dask.array", extra="scale")
    from dask.highlevelgraph import HighLevelGraph
    from dask.task_spec import Task, TaskRef

    from .. import __version__

    identity = hashlib.sha256(json.dumps([__version__, job], sort_keys=True, default=str).encode()).hexdigest()
    for path in arrays:
        _check_replaceable(path)
    name, total, stores, lazies = f"write-{os.urandom(16).hex()}", 0, {}, []
    writes: dict[Any, Any] = {}
    for path, given in arrays.items():
        lazy = given if is_lazy(given) else da.from_array(given, _CHUNK_BYTES, name=False)
        stores[path] = store = _begin(path, lazy, identity)
        lazies.append(lazy := lazy.rechunk(store.chunks))
        total += lazy.npartitions
        for index, window in zip(
            product(*map(range, lazy.numblocks)), da.core.slices_from_chunks(lazy.chunks), strict=True
        ):
            if not _is_written(_partial(path) / store.metadata.encode_chunk_key(index)):
                key = name, len(stores), *index
                writes[key] = Task(key, store.__setitem__, window, TaskRef((lazy.name, *index)))
    report = progress or (lambda done, total: None)
    report(total - len(writes), total)
    if writes:
        graph = HighLevelGraph.from_collections(name, writes, lazies).cull(writes)
        _execute(graph, list(writes), lambda done: report(total - len(writes) + done, total))
    for path, store in stores.items():
        _finish(path, store)


def _execute(graph: Any, keys: list[Any], report: Callable[[int], None]) -> None:
    """Run a graph for the effects of its `keys`, and report how many of them are done."""
    import dask.array as da
    from dask.base import get_scheduler
    from dask.callbacks import Callback

    get = get_scheduler(cls=da.Array)
    if "distributed" in sys.modules and isinstance(getattr(get, "__self__", None), sys.modules["distributed"].Client):
        for done, future in enumerate(sys.modules["distributed"].as_completed(get(graph, keys, sync=False)), 1):
            future.result()
            report(done)
        return
    pending = set(keys)

    def count(key: Any, *_: Any) -> None:
        if key in pending:
            pending.remove(key)
            report(len(keys) - len(pending))

    with Callback(posttask=count):
        get(graph, keys)


def _partial(path: Path) -> Path:
    target = path.resolve()
    return target.with_name(f"{target.name}.partial")


def _record(array: Any) -> dict[str, Any]:
    record = array.attrs.get(_ATTRIBUTE)
    return record if isinstance(record, dict) else {}


def _is_written(chunk: Path) -> bool:
    # Zarr renames a chunk into place once it is whole. After a power cut it can still be empty.
    return chunk.is_file() and chunk.stat().st_size > 0


def _array_at(path: Path) -> Any:
    """The Zarr array at `path`, or None if something else is there."""
    try:
        return require("zarr", extra="scale").open_array(path, mode="r")
    except (ValueError, OSError):
        return None


def _check_replaceable(path: Path) -> None:
    """Refuse to delete anything but an earlier array, or our own unfinished work."""

    def is_occupied(place: Path) -> bool:
        return place.exists() and (not place.is_dir() or any(place.iterdir()))

    if is_occupied(path) and _array_at(path) is None:
        raise FileError(path, "something other than a single Zarr array is already there. Choose another name.")
    partial = _partial(path)
    if is_occupied(partial) and ((array := _array_at(partial)) is None or not _record(array)):
        raise FileError(partial, "this name is needed while the result is written. Move or delete what is there.")


def _begin(path: Path, lazy: Any, identity: str) -> Any:
    """Open this job's partial store, or start one."""
    zarr, partial = require("zarr", extra="scale"), _partial(path)
    earlier = _array_at(partial) if partial.exists() else None
    # A chunk that is all zeros must be written too, as its file is the mark that it is done.
    with blaming(path, "it cannot be written"), zarr.config.set({"array.write_empty_chunks": True}):
        if earlier is not None and (_record(earlier).get("job"), earlier.shape) == (identity, lazy.shape):
            return zarr.open_array(partial, mode="r+")
        return zarr.create_array(
            partial,
            shape=lazy.shape,
            chunks=lazy.chunksize,
            dtype=lazy.dtype,
            attributes={_ATTRIBUTE: {"version": FORMAT_VERSION, "job": identity, "finished": False}},
            zarr_format=3,
            overwrite=True,
        )


def _finish(path: Path, store: Any) -> None:
    partial, target = _partial(path), path.resolve()
    with blaming(path, "it cannot be written"):
        written = (
            partial / store.metadata.encode_chunk_key(index) for index in product(*map(range, store.cdata_shape))
        )
        if not all(map(_is_written, written)):
            raise FileError(path, "some chunks never arrived. Every worker must see this folder, under the same name.")
        for abandoned in list(partial.rglob("*.partial")):
            abandoned.unlink()
        store.attrs[_ATTRIBUTE] = {**_record(store), "finished": True}
        # Half of an old store must never stand under the result's name.
        old = target.rename(target.with_name(f".{target.name}.{os.urandom(4).hex()}")) if target.exists() else None
        partial.rename(target)
        if old:
            shutil.rmtree(old)
