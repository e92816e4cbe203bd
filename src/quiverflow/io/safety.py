"""Keeping users' files safe: errors that name the file, checked destinations, atomic writes and the memory limit."""

import logging
import math
import os
import sys
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from tempfile import TemporaryDirectory

from ..checks import MissingExtraError


class FileError(ValueError):
    """A problem whose message starts with the file that has it."""

    def __init__(self, path: Path | str, cause: str) -> None:
        super().__init__(f"{path}: {cause}")


@contextmanager
def blaming(path: Path, failure: str = "it cannot be read, and may be damaged or in another format") -> Iterator[None]:
    """Name `path` in whatever goes wrong: decoders raise errors of every kind on a damaged file."""
    try:
        yield
    except (FileError, MemoryError):
        raise
    except MissingExtraError as error:
        raise FileError(path, str(error)) from error
    except UnicodeDecodeError as error:
        raise FileError(path, "its text is not in UTF-8. Save it as UTF-8 ('CSV UTF-8' in Excel).") from error
    except Exception as error:
        raise FileError(path, f"{getattr(error, 'strerror', None) or f'{failure}: {error}'.rstrip('.')}.") from error


@contextmanager
def heeding(logger: str) -> Iterator[None]:
    """Keep a library's log off the terminal, and stop at damage that it would only log before going on with a part."""

    def inspect(record: logging.LogRecord) -> bool:
        if record.levelno >= logging.ERROR or "corrupt" in record.getMessage():
            complaints.append(record.getMessage())
        return False

    complaints: list[str] = []
    logging.getLogger(logger).addFilter(inspect)
    try:
        yield
    finally:
        logging.getLogger(logger).removeFilter(inspect)
        if complaints:
            raise ValueError(complaints[0])


def check_destinations(outputs: Iterable[Path], inputs: Iterable[Path]) -> None:
    """Refuse outputs that would replace an input or each other, or that cannot be written."""
    sources = {_identity(path): path for path in inputs if path.exists()}
    around = {_identity(folder): path for path in sources.values() for folder in path.resolve().parents}
    seen = set()
    for output in outputs:
        target = output.resolve()
        for path in filter(Path.exists, (target, *target.parents)):
            if source := sources.get(_identity(path)) or (path == target and around.get(_identity(path))):
                raise FileError(output, f"this would overwrite the input {source}. Choose another name.")
        if target in seen:
            raise FileError(output, "two results would have this name. Rename one, or write them to two folders.")
        seen.add(target)
        if target.is_dir() and target.suffix.lower() != ".zarr":
            raise FileError(output, "this is a folder. Give the name of a file.")
        if not target.parent.is_dir():
            raise FileError(output, f"there is no folder {output.parent}. Create it first.")
        if not os.access(target.parent, os.W_OK) or (target.exists() and not os.access(target, os.W_OK)):
            raise FileError(output, "you may not write there. Choose another place.")


def _identity(path: Path) -> tuple[int, int]:
    status = path.stat()
    return status.st_dev, status.st_ino


@contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """Yield a scratch path that takes the place of `path` only if the block succeeds."""
    target = path.resolve()
    with blaming(path, "it cannot be written"), TemporaryDirectory(prefix=".quiverflow-", dir=target.parent) as folder:
        scratch = Path(folder, path.name)
        yield scratch
        if target.exists():
            scratch.chmod(target.stat().st_mode)
        scratch.replace(target)


def memory_limit() -> float:
    """The bytes that this process may use: the least of the machine's, its container's and its own limits."""
    if sys.platform == "win32":
        return math.inf
    import resource

    limits = [os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")]
    # Libraries and threads reserve about a gibibyte of addresses that they never fill.
    addresses = resource.getrlimit(resource.RLIMIT_AS)[0]
    limits += [max(addresses - 2**30, addresses // 4), resource.getrlimit(resource.RLIMIT_DATA)[0]]
    for name in ("memory.max", "memory/memory.limit_in_bytes"):
        with suppress(OSError, ValueError):
            limits.append(int(Path("/sys/fs/cgroup", name).read_text()))
    return min(limit for limit in limits if limit > 0)
