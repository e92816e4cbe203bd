"""One thread pool for every kernel, as wide as the cores that this process may use."""

import os
import threading
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor, wait
from contextlib import contextmanager
from functools import cache
from typing import TypeVar

Item = TypeVar("Item")
Value = TypeVar("Value")

_local = threading.local()


def thread_count() -> int:
    """How many threads a kernel started from this thread may use."""
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    return max(1, min(cores, int(os.environ.get("NUMBA_NUM_THREADS", cores)), getattr(_local, "limit", cores)))


@contextmanager
def limit_threads(count: int) -> Iterator[None]:
    """Keep kernels started from this thread to `count` threads."""
    before = thread_count()
    _local.limit = count
    try:
        yield
    finally:
        _local.limit = before


def parallel_map(function: Callable[[Item], Value], items: Iterable[Item]) -> list[Value]:
    """Apply a function that releases the GIL to each item, on this thread and the pool's.

    Ctrl-C or an error takes effect when the items in progress are done, so keep each short.
    """
    queue = list(enumerate(items))[::-1]
    helpers = min(thread_count(), len(queue)) - 1
    if helpers < 1:
        return [function(item) for _, item in reversed(queue)]
    results: dict[int, Value] = {}

    def work() -> None:
        try:
            with limit_threads(1):
                while True:
                    try:
                        index, item = queue.pop()
                    except IndexError:
                        return
                    results[index] = function(item)
        finally:
            queue.clear()

    futures = [_pool().submit(work) for _ in range(helpers)]
    try:
        work()
    finally:
        started = [future for future in futures if not future.cancel()]
        wait(started)
    for future in started:
        future.result()
    return [results[index] for index in range(len(results))]


@cache
def _pool() -> ThreadPoolExecutor:
    return ThreadPoolExecutor(os.cpu_count(), thread_name_prefix="quiverflow")


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_pool.cache_clear)
