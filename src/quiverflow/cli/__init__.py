"""The `quiverflow` command. Only `commands` and `options` load for `--help`, and they import nothing heavy."""

from .commands import app


def main() -> None:
    app(prog_name="quiverflow")
