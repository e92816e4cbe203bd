"""Weights on disk: safetensors, with the kind of model, a format version, a JSON config and a checksum."""

import json
import os
import uuid
import zlib
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any, TypeVar

import torch

from quiverflow.checks import require

Module = TypeVar("Module", bound=torch.nn.Module)


def save_module(
    module: torch.nn.Module, path: str | os.PathLike[str], *, kind: str, version: int, config: Mapping[str, Any]
) -> None:
    """Write the state of `module` and the `config` that rebuilds it. A failure leaves any earlier file whole."""
    tensors = {
        name: tensor.detach().to("cpu", memory_format=torch.contiguous_format, copy=True)
        for name, tensor in module.state_dict().items()
    }
    text = json.dumps(config, allow_nan=False)
    metadata = {"kind": kind, "format_version": str(version), "config": text, "crc32": _checksum(tensors, text)}
    content = require("safetensors.torch", extra="learn").save(tensors, metadata)
    target = Path(path).resolve()
    if not target.parent.is_dir():
        raise FileNotFoundError(f"The folder {target.parent} does not exist. Make it, or save somewhere else.")
    draft = target.with_name(f".{uuid.uuid4().hex}.part")
    try:
        with draft.open("xb") as file:
            if target.is_file():
                draft.chmod(target.stat().st_mode)
            file.write(content)
            file.flush()
            os.fsync(file.fileno())
        draft.replace(target)
    finally:
        draft.unlink(missing_ok=True)


def load_module(
    path: str | os.PathLike[str], build: Callable[[dict[str, Any]], Module], *, kind: str, version: int
) -> Module:
    """Return `build(config)` with the file's tensors, in the dtype that they were saved in, on the CPU.

    `version` is the newest format that the caller reads. `build` finds the file's own under "format_version".
    """
    tensors, config = _read(Path(path), kind, version)
    try:
        # Building draws initial weights, which must not move the caller's random stream.
        with torch.random.fork_rng(devices=[]):
            module = build(config)
        module.load_state_dict(tensors, assign=True)
    except (KeyError, TypeError, ValueError, RuntimeError) as error:
        raise ValueError(f"{path} does not describe a whole {kind}: {error}") from error
    return module


def _read(path: Path, kind: str, version: int) -> tuple[dict[str, torch.Tensor], dict[str, Any]]:
    safetensors = require("safetensors", extra="learn")
    if not path.is_file():
        raise FileNotFoundError(f"There is no file at {path}.")
    try:
        with safetensors.safe_open(path, framework="pt") as file:
            metadata = file.metadata() or {}
            _check_header(path, metadata, kind, version)
            names = file.keys()
            # Copies, since the originals map a file that may be overwritten later.
            tensors = {name: file.get_tensor(name).clone() for name in names}
    except safetensors.SafetensorError as error:
        raise ValueError(
            f"{path} is cut short, damaged or not a safetensors file ({error}). Copy or save it again."
        ) from None
    if _checksum(tensors, metadata.get("config", "")) != metadata.get("crc32"):
        raise ValueError(f"{path} is damaged: its checksum does not match. Copy or save it again.")
    return tensors, {**json.loads(metadata["config"]), "format_version": int(metadata["format_version"])}


def _check_header(path: Path, metadata: Mapping[str, str], kind: str, version: int) -> None:
    found = metadata.get("format_version", "")
    if "kind" not in metadata or not found.isdecimal():
        raise ValueError(f"{path} was not saved by quiverflow. Pass a file that {kind}.save wrote.")
    if metadata["kind"] != kind:
        raise ValueError(
            f"{path} holds a model of kind {metadata['kind']!r}, not {kind!r}. Load it with its own class."
        )
    if int(found) > version:
        raise ValueError(
            f"{path} has format version {found}, and this release reads up to {version}. Upgrade quiverflow."
        )


def _checksum(tensors: Mapping[str, torch.Tensor], config: str) -> str:
    value = zlib.crc32(config.encode())
    for name in sorted(tensors):
        value = zlib.crc32(tensors[name].reshape(-1).view(torch.uint8).numpy().data, value)
    return f"{value:08x}"
