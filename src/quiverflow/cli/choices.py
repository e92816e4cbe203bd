"""The method's options on their way in, and its settings on their way out."""

import json
from dataclasses import asdict
from pathlib import Path
from typing import Any

from ..checks import as_number, require
from ..io.safety import FileError, blaming, memory_limit
from .jobs import Job
from .options import Options

GIB = 2**30


def memory(options: Options) -> float:
    """The bytes that a job may take."""
    return memory_limit() if options.memory is None else GIB * as_number(options.memory, "--memory", positive=True)


def method(job: Job, options: Options) -> dict[str, Any]:
    arguments: dict[str, Any] = {"strength": options.strength, "effort": options.effort.value}
    if options.device:
        arguments["device"] = options.device
    if path := job.companion("settings"):
        with blaming(path, "it is not one line of --json output"):
            saved = json.loads(path.read_bytes())
        if not isinstance(saved, dict) or "settings" not in saved:
            raise FileError(path, "it has no settings. Save them by adding --json > FILE to an earlier command.")
        arguments["settings"] = saved["settings"]
    if path := job.companion("model"):
        arguments["model"] = _load_model(path)
    return arguments


def _load_model(path: Path) -> Any:
    with blaming(path, "it is no saved model"):
        require("torch", extra="learn")
        from ..nn.heads import FlowHead

        return FlowHead.load(path)


def facts(result: Any, shape: tuple[int, ...], *, tiled: bool = False) -> dict[str, Any]:
    chosen = result.settings
    settings = list(map(asdict, chosen)) if isinstance(chosen, tuple) else chosen and asdict(chosen)
    return {"shape": shape, "tiled": tiled, "settings": settings}


def extent(shape: tuple[int, ...]) -> str:
    return " x ".join(map(str, shape))
