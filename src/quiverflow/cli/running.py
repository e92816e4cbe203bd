"""Running jobs with good manners: one line for each result, one message for each failure, and no traceback."""

import errno
import io
import json
import re
import sys
import time
import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager, redirect_stderr
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import Any, NoReturn

import typer

from ..checks import MissingExtraError
from ..io.safety import FileError
from .jobs import Job, plan
from .options import Options

Advance = Callable[[int, int], None]

_ARGUMENT = re.compile(
    r"\b(kind|channel_axis|batch_axis|spacing|unknown|graph|mask|guide|period|strength|n_classes|size|noise|effort|device)="
    r"(?:[\"'](\w+)[\"']|\(([\d., ]+)\)|(-?\d+\b)|(?=\s))"
)


@dataclass(frozen=True)
class Report:
    text: str
    facts: dict[str, Any] = field(default_factory=dict)


def run_one(work: Callable[[], Report], subject: Path, *, as_json: bool) -> None:
    if not _attempt(work, subject, as_json):
        raise typer.Exit(1)


def run_all(
    work: partial[Report],
    options: Options,
    probabilities: Path | None = None,
    **companions: Path | None,
) -> None:
    """Call `work(job, options, advance)` for each input, going on past those that fail."""
    try:
        jobs = plan(options, probabilities, companions, f"{work.func.__name__} {work.keywords}")
    except (ValueError, OSError) as error:
        _stop(str(error))

    def perform(job: Job, advance: Advance) -> Report:
        report = work(job, options, advance)
        paths = {"input": job.input, "output": job.output, "probabilities": job.probabilities, "preview": job.preview}
        facts = {name: str(path) for name, path in paths.items() if path}
        return Report(f"{job.input} -> {job.output}: {report.text}", facts | report.facts)

    failures = 0
    for index, job in enumerate(jobs):
        failures += not _attempt(partial(_watched, perform, job, index, len(jobs)), job.input, options.json, job)
    if failures and len(jobs) > 1:
        _stop(f"{failures} of {len(jobs)} inputs failed.")
    if failures:
        raise typer.Exit(1)


def _watched(perform: Callable[[Job, Advance], Report], job: Job, index: int, count: int) -> Report:
    with _progress(job.input.name, index, count) as advance:
        return perform(job, advance)


@contextmanager
def _progress(name: str, index: int, count: int) -> Iterator[Advance]:
    """At a terminal, a bar over the inputs and, within one, over its tiles."""
    if not sys.stderr.isatty():
        yield lambda done, total: None
        return
    from rich import console, progress

    columns = progress.TextColumn("{task.description}", markup=False), progress.BarColumn()
    bar = progress.Progress(
        *columns,
        progress.TaskProgressColumn(),
        progress.TimeElapsedColumn(),
        console=console.Console(file=sys.stderr),
        transient=True,
        redirect_stdout=False,
    )
    # The engine would draw a bar of its own over this one, if it saw a terminal.
    with bar, redirect_stderr(io.StringIO()):
        task = bar.add_task(_printable(name), completed=index, total=count if count > 1 else None)
        yield lambda done, total: bar.update(task, completed=index + done / total, total=count)


def _attempt(work: Callable[[], Report], subject: Path, as_json: bool, job: Job | None = None) -> bool:
    start = time.perf_counter()
    try:
        with warnings.catch_warnings(record=True) as caught:
            report = work()
    except Exception as error:
        message = _explain(error, subject, job)
        _say(f"error: {message}", sys.stderr)
        if as_json:
            print(json.dumps({"input": str(subject), "error": message}), flush=True)
        return False
    for text in dict.fromkeys(str(warning.message) for warning in caught):
        _say(f"warning: {subject}: {_in_options(text)}", sys.stderr)
    if as_json:
        print(json.dumps(report.facts | {"seconds": round(time.perf_counter() - start, 3)}), flush=True)
    else:
        _say(report.text, sys.stdout)
    return True


def _explain(error: Exception, subject: Path, job: Job | None) -> str:
    text = " ".join(str(error).split("\n"))
    if isinstance(error, FileError):
        return text
    if isinstance(error, MemoryError) or getattr(error, "errno", None) == errno.ENOMEM:
        return f"{subject}: memory ran out. Pass --memory with what is free, in GiB, to work in tiles."
    if not isinstance(error, ValueError | TypeError | OSError | RuntimeError | MissingExtraError):
        text = f"{type(error).__name__}: {text}"
    # The functions start a message with the argument that is at fault.
    culprits = job.companions.get(text.partition(" ")[0]) if job else None
    return f"{culprits[0] if culprits else subject}: {_in_options(text)}"


def _in_options(text: str) -> str:
    """Respell advice for Python, such as kind="logits", for the command line."""

    def respell(match: re.Match[str]) -> str:
        name, *values = match.groups("")
        return f"--{name.replace('_', '-')} {''.join(values).replace(' ', '')}".strip()

    text = re.sub(r"\bqf\.(segment|smooth_\w+)", lambda match: f"quiverflow {match[1].replace('_', ' ')}", text)
    return _ARGUMENT.sub(respell, text.replace("channel_axis=None and ", ""))


def _printable(text: str) -> str:
    """Users' names and cells may hold codes that would steer the terminal."""
    return re.sub(r"[\x00-\x08\x0b-\x1f\x7f-\x9f]", lambda match: ascii(match[0])[1:-1], text)


def _say(text: str, stream: Any) -> None:
    encoding = stream.encoding or "utf-8"
    print(_printable(text).encode(encoding, "backslashreplace").decode(encoding), file=stream, flush=True)


def _stop(message: str) -> NoReturn:
    _say(f"error: {message}", sys.stderr)
    raise typer.Exit(1)
