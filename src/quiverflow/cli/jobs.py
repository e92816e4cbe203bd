"""From the paths on the command line to one job for each input, with every destination checked."""

from collections import defaultdict
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path

from ..io.formats import FORMATS, PICTURES, TABLES, format_of, split_key, stem, suffix
from ..io.safety import FileError, check_destinations
from .options import Options

FIGURES = (".png", ".jpg", ".jpeg", ".pdf", ".svg")


@dataclass(frozen=True)
class Job:
    input: Path
    output: Path
    probabilities: Path | None
    preview: Path | None
    companions: Mapping[str, list[Path]]  # every file that could be its guide, its mask and so on
    request: str  # the command and its own options

    def companion(self, role: str) -> Path | None:
        found = self.companions.get(role)
        if found is not None and len(found) != 1:
            names = " and ".join(map(str, found)) + " are" if found else "no file is"
            raise FileError(self.input, f"in the folder given to --{role}, {names} named like it. It needs just one.")
        return found[0] if found else None

    @property
    def reads(self) -> list[Path]:
        return [split_key(path)[0] for paths in ([self.input], *self.companions.values()) for path in paths]

    @property
    def writes(self) -> list[Path]:
        return [path for path in (self.output, self.probabilities, self.preview) if path]


def plan(
    options: Options, probabilities: Path | None, companions: Mapping[str, Path | None], request: str
) -> list[Job]:
    inputs = [file for path in options.inputs for file in (_contents(path) if _is_folder(path) else [path])]
    if not inputs:
        raise FileError(options.inputs[0], "this folder holds no file in a known format.")
    many = len(options.inputs) > 1 or _is_folder(options.inputs[0])
    places = [options.output, probabilities, options.preview]
    folders = [place for place in places if place and (many or _is_folder(place) or not place.suffix)]
    for folder in folders:
        if folder.is_file() or suffix(folder) in (*FORMATS, *TABLES, *FIGURES):
            raise FileError(folder, "several inputs need a folder for their results." if many else "this is no folder.")
    if options.format and options.output not in folders and suffix(options.output) != _ending(options.format):
        raise FileError(options.output, f"its ending contradicts --format {options.format}.")

    def destination(place: Path, source: Path, ending: str) -> Path:
        return place / f"{stem(split_key(source)[0])}{ending}" if place in folders else place

    shared = {role: getattr(options, role) for role in ("mask", "like", "graph", "points", "settings", "model")}
    given = {role: path for role, path in {**shared, **companions}.items() if path}
    listings = {role: _by_stem(path) for role, path in given.items() if _is_folder(path)}
    jobs = []
    for source in inputs:
        own, name = suffix(split_key(source)[0]), stem(split_key(source)[0])
        ending = _ending(options.format or (".png" if own in PICTURES else own))
        jobs.append(
            Job(
                source,
                destination(options.output, source, ending),
                probabilities and destination(probabilities, source, ".npy" if ending in PICTURES else ending),
                options.preview and destination(options.preview, source, ".png"),
                {role: listings[role][name] if role in listings else [path] for role, path in given.items()},
                request,
            )
        )
    _check(jobs, folders)
    return jobs


def _check(jobs: list[Job], folders: list[Path]) -> None:
    for job in jobs:
        for path in job.output, job.probabilities:
            # An input of no known format fails by itself, and the others go on.
            if path and suffix(path) not in TABLES and suffix(path) != suffix(job.input):
                format_of(path)
        check_figure(job.preview)
    for folder in folders:
        folder.mkdir(parents=True, exist_ok=True)
    check_destinations((path for job in jobs for path in job.writes), {path for job in jobs for path in job.reads})


def check_figure(path: Path | None) -> None:
    if path and suffix(path) not in FIGURES:
        raise FileError(path, f"a picture's name must end in one of {', '.join(FIGURES)}.")


def _ending(name: str) -> str:
    return "." + name.lower().lstrip(".")


def _is_folder(path: Path) -> bool:
    return path.is_dir() and suffix(path) != ".zarr"


def _contents(folder: Path, endings: tuple[str, ...] = (*FORMATS, *TABLES)) -> Iterator[Path]:
    return (path for path in sorted(folder.iterdir()) if suffix(path) in endings and not path.name.startswith("."))


def _by_stem(folder: Path) -> Mapping[str, list[Path]]:
    found = defaultdict(list)
    for path in _contents(folder, (*FORMATS, *TABLES, ".txt", ".json")):
        found[stem(path)].append(path)
    # nnU-Net names a case's first image after the case and its channel.
    first = {name.removesuffix("_0000"): paths for name, paths in found.items() if name.endswith("_0000")}
    return defaultdict(list, first | found)
