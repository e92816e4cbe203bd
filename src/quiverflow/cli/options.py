"""The options that the commands share, declared once."""

import inspect
from collections.abc import Callable
from dataclasses import dataclass
from enum import StrEnum
from functools import wraps
from pathlib import Path
from typing import Annotated, Any

import typer

AXES, POINTS, METHOD, OUTPUT, LARGE = "Axes and geometry", "Points and graphs", "Method", "Output", "Large inputs"


class Effort(StrEnum):
    default = "default"
    high = "high"


def option(text: str, panel: str | None = None, metavar: str | None = None, *names: str) -> Any:
    return typer.Option(*names, help=text, rich_help_panel=panel, metavar=metavar, show_default=False)


Json = Annotated[bool, option("Print one JSON object for each input.", OUTPUT, None, "--json")]


@dataclass(frozen=True, kw_only=True)
class Options:
    """What every command on arrays takes. A file that goes with the input may be a folder of files named alike."""

    inputs: Annotated[list[Path], typer.Argument(help="Files, or folders of them.", metavar="INPUT")]
    output: Annotated[Path, option("The result, or a folder for many.", OUTPUT, "PATH", "--output", "-o")]
    preview: Annotated[Path | None, option("A picture of input and result.", OUTPUT, "PNG")] = None
    format: Annotated[str | None, option("The ending of results in a folder, such as png.", OUTPUT, "ENDING")] = None
    json: Json = False

    mask: Annotated[Path | None, option("Work only where this is not zero.", METHOD, "FILE")] = None
    strength: Annotated[float, option("1 is automatic, 2 smooths more and 0 not at all.", METHOD, "NUMBER")] = 1.0
    effort: Annotated[Effort, option("default, or high for more accuracy.", METHOD, "LEVEL")] = Effort.default
    settings: Annotated[Path | None, option("Reuse the choices in a saved --json line.", METHOD, "FILE")] = None
    model: Annotated[Path | None, option("Take the weights from a trained qf.nn module.", METHOD, "FILE")] = None
    device: Annotated[str | None, option("cpu, or cuda for an NVIDIA GPU.", METHOD, "NAME")] = None

    key: Annotated[str | None, option("The array to read from an NPZ file or Zarr group.", AXES, "NAME")] = None
    axes: Annotated[str | None, option("A letter for each axis: x y z, c channel, b batch.", AXES, "czyx")] = None
    channel_axis: Annotated[int | None, option("The axis of classes or components.", AXES, "N")] = None
    batch_axis: Annotated[int | None, option("An axis of separate images.", AXES, "N")] = None
    spacing: Annotated[str | None, option("Voxel size, in the input's order of axes.", AXES, "2,1,1")] = None
    like: Annotated[Path | None, option("Take spacing, affine and map tags from this.", AXES, "FILE")] = None

    columns: Annotated[str | None, option("The table's columns to clean up.", POINTS, "A,B")] = None
    features: Annotated[str | None, option("The columns that say who is near whom.", POINTS, "x,y,z")] = None
    points: Annotated[Path | None, option("Coordinates for the rows of an array.", POINTS, "FILE")] = None
    graph: Annotated[Path | None, option("An edge list: source, target and weight.", POINTS, "FILE")] = None

    memory: Annotated[float | None, option("Tile, or refuse, what needs more than this.", LARGE, "GiB")] = None
    scheduler: Annotated[str | None, option("Run the tiles on this Dask cluster.", LARGE, "ADDRESS")] = None

    def refuse(self, reason: str, *names: str) -> None:
        """Stop at an option that would have no effect."""
        for name in names:
            if getattr(self, name) is not None:
                raise ValueError(f"--{name.replace('_', '-')} does not apply to {reason}.")


def with_options(*omitted: str) -> Callable[[Callable[..., None]], Callable[..., None]]:
    """Show Typer the fields of `Options` in place of a command's first parameter."""
    shared = {name: field for name, field in inspect.signature(Options).parameters.items() if name not in omitted}

    def decorate(command: Callable[..., None]) -> Callable[..., None]:
        @wraps(command)
        def run(**values: Any) -> None:
            command(Options(**{name: values.pop(name) for name in shared}), **values)

        parameters = [*list(inspect.signature(command).parameters.values())[1:], *shared.values()]
        run.__signature__ = inspect.Signature(parameters)  # type: ignore[attr-defined]
        run.__annotations__ = {parameter.name: parameter.annotation for parameter in parameters}
        return run

    return decorate
