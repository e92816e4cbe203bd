"""The `quiverflow` command. Only `commands` and `options` load for `--help`, and they import nothing heavy."""

import atexit
import gc

from .commands import app


def main() -> None:
    # Importing Numba makes so many lasting objects that searching them for garbage takes a quarter of a short run.
    gc.set_threshold(200_000)
    atexit.register(gc.freeze)
    app(prog_name="quiverflow")
