"""A progress bar that appears only at a terminal, and only once a run has proved long."""

import sys
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager

_PATIENCE = 1.5  # seconds


@contextmanager
def progress(description: str, total: float | None) -> Iterator[Callable[[float], None] | None]:
    """Give a function that takes the work just done, out of `total`, or None if nobody is watching."""
    if not (sys.stderr and sys.stderr.isatty()) or threading.current_thread() is not threading.main_thread():
        yield None
        return
    started, done, bar = time.monotonic(), 0.0, None
    with ExitStack() as stack:

        def report(amount: float) -> None:
            nonlocal done, bar
            done += amount
            if bar is None and time.monotonic() - started > _PATIENCE:
                from rich.console import Console
                from rich.progress import Progress

                bar = stack.enter_context(Progress(console=Console(stderr=True), transient=True, redirect_stdout=False))
                bar.add_task(description, total=total)
            if bar is not None:
                bar.update(bar.task_ids[0], completed=done)

        yield report
