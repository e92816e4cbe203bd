"""The commands as users see them. Each imports its work only when it runs."""

from enum import StrEnum
from functools import partial
from pathlib import Path
from typing import Annotated

import typer

from .. import __version__
from .options import OUTPUT, Json, Options, option, with_options


def examples(*lines: str) -> str:
    return "\n".join(["[bold]Examples[/bold]", *(f"quiverflow {line}" for line in lines)])


app = typer.Typer(
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode="rich",
    context_settings={"help_option_names": ["--help", "-h"]},
    epilog=examples(
        "demo",
        "refine scores.npy --guide photo.jpg -o labels.png",
        "segment photo.jpg --seeds scribbles.png -o labels.png",
        "smooth axes normals.npy -o clean.npy --preview look.png",
    ),
)
smooth = typer.Typer(
    no_args_is_help=True,
    help="Remove noise from directions, axes, angles, tensors or an image.",
    epilog=examples("smooth directions wind.npy -o clean.npy", "smooth tensors dti.nii.gz --order fsl -o v1.nii.gz"),
)
app.add_typer(smooth, name="smooth")

Probabilities = Annotated[Path | None, option("Save the soft result too.", OUTPUT, "PATH")]
NormalMap = Annotated[
    bool | None,
    option("Whether unsigned integers stand for -1 to 1.", None, None, "--normal-map/--no-normal-map"),
]


class Kind(StrEnum):
    probabilities = "probabilities"
    logits = "logits"
    costs = "costs"
    labels = "labels"


def _print_version(wanted: bool) -> None:
    if wanted:
        print(f"quiverflow {__version__}")
        raise typer.Exit


@app.callback()
def root(
    version: Annotated[bool, typer.Option("--version", callback=_print_version, help="Print the version.")] = False,
) -> None:
    """Clean up segmentations and vector fields with assignment flows."""


@app.command(epilog=examples("demo -o pines.png"))
def demo(
    output: Annotated[Path, typer.Option("--output", "-o", help="The picture.")] = Path("quiverflow-demo.png"),
    json: Json = False,
) -> None:
    """Clean up a real land-cover map, and draw input, result and truth."""
    from . import pines, running

    running.run_one(partial(pines.demo, output), output, as_json=json)


@app.command(
    epilog=examples(
        "refine scores.npy --guide photo.jpg -o out.png --preview look.png",
        "refine mask.png --kind labels --unknown 255 -o clean.png",
        "refine case.npz --axes czyx --like case.nii.gz -o labels.nii.gz",
        "refine points.csv -o labelled.csv",
        "refine scores/ --guide photos/ -o labels/ --format png",
    )
)
@with_options()
def refine(
    options: Options,
    *,
    kind: Annotated[Kind | None, option("probabilities, logits, costs or labels.", None, "KIND")] = None,
    guide: Annotated[Path | None, option("An image whose edges the labels should follow.", None, "FILE")] = None,
    unknown: Annotated[str | None, option("The label to fill in: a value, #rrggbb or a name.", None, "LABEL")] = None,
    probabilities: Probabilities = None,
) -> None:
    """Turn noisy class scores, or a speckled label map, into clean labels."""
    from . import labelling, running

    work = partial(labelling.refine, kind=kind and kind.value, unknown=unknown)
    running.run_all(work, options, probabilities=probabilities, guide=guide)


@app.command(
    epilog=examples(
        "segment photo.jpg --seeds scribbles.png -o labels.png",
        "segment scan.nii.gz --n-classes 3 -o tissues.nii.gz",
        'segment photo.jpg --prototypes "40,90,200;30,120,40" -o labels.png',
    )
)
@with_options("columns", "features")
def segment(
    options: Options,
    *,
    seeds: Annotated[Path | None, option("Scribbles, with a value or colour for each class.", None, "FILE")] = None,
    unknown: Annotated[str | None, option("What is no scribble; by default 0, black or clear.", None, "LABEL")] = None,
    prototypes: Annotated[
        str | None, option("A colour for each class, or a file of them.", None, "R,G,B;R,G,B")
    ] = None,
    n_classes: Annotated[int | None, option("Find this many classes.", None, "N", "--n-classes", "--classes")] = None,
    probabilities: Probabilities = None,
) -> None:
    """Label an image from scribbles, prototypes or a number of classes."""
    from . import labelling, running

    if [seeds, prototypes, n_classes].count(None) != 2:
        raise typer.BadParameter("Give exactly one of --seeds, --prototypes and --n-classes.")
    stored = Path(prototypes) if prototypes and prototypes[-1].isalpha() else None
    work = partial(labelling.segment, unknown=unknown, prototypes=prototypes, n_classes=n_classes)
    running.run_all(work, options, probabilities=probabilities, seeds=seeds, prototypes=stored)


@smooth.command(
    epilog=examples("smooth directions wind.npy -o clean.npy", "smooth directions bumps.png --normal-map -o clean.png")
)
@with_options()
def directions(options: Options, *, normal_map: NormalMap = None) -> None:
    """Smooth vectors whose sign matters. A longer vector counts for more."""
    from . import running, smoothing

    running.run_all(partial(smoothing.vectors, signed=True, normal_map=normal_map), options)


@smooth.command(epilog=examples("smooth axes v1.nii.gz -o clean.nii.gz", "smooth axes cloud.csv -o clean.csv"))
@with_options()
def axes(options: Options, *, normal_map: NormalMap = None) -> None:
    """Smooth vectors that are known up to their sign, or their complex phase."""
    from . import running, smoothing

    running.run_all(partial(smoothing.vectors, signed=False, normal_map=normal_map), options)


@smooth.command(
    epilog=examples("smooth angles phase.tif -o clean.tif", "smooth angles dip.npy --period 180 -o out.npy")
)
@with_options("channel_axis")
def angles(
    options: Options,
    *,
    period: Annotated[float | None, option("The angle that equals 0; by default 2π.", None, "NUMBER")] = None,
) -> None:
    """Smooth angles or phases that wrap around."""
    from . import running, smoothing

    running.run_all(partial(smoothing.angles, period=period), options)


@smooth.command(epilog=examples("smooth tensors dti.nii.gz --order fsl --mask brain.nii.gz -o v1.nii.gz"))
@with_options()
def tensors(
    options: Options,
    *,
    order: Annotated[str | None, option("fsl, mrtrix, dipy, or a list such as xx,xy,yy.", None, "ORDER")] = None,
) -> None:
    """Find the smooth principal axes of noisy symmetric or Hermitian matrices."""
    from . import running, smoothing

    running.run_all(partial(smoothing.tensors, order=order), options)


@smooth.command(epilog=examples("smooth patches noisy.png -o clean.png"))
@with_options("effort", "settings", "model", "device", "spacing", "columns", "features", "points", "graph", "scheduler")
def patches(
    options: Options,
    *,
    size: Annotated[int, typer.Option(help="The side of a patch.", metavar="N")] = 8,
    noise: Annotated[float | None, option("The noise's standard deviation, if known.", None, "NUMBER")] = None,
) -> None:
    """Remove noise from an image, keeping its texture."""
    from . import running, smoothing

    running.run_all(partial(smoothing.patches, size=size, noise=noise), options)


@app.command(epilog=examples("automaton machine.json words.txt", "automaton machine.json words.txt -o accepted.csv"))
def automaton(
    machine: Annotated[Path, typer.Argument(help="An automaton in JSON.")],
    words: Annotated[Path, typer.Argument(help="One word to a line; ε is the empty word.")],
    cut_point: Annotated[float, typer.Option(min=0, max=1, help="Accept above this probability.")] = 0.5,
    output: Annotated[
        Path | None, option("Write a table instead of printing.", OUTPUT, "CSV", "--output", "-o")
    ] = None,
    preview: Annotated[Path | None, option("A picture of the automaton.", OUTPUT, "PNG")] = None,
    json: Json = False,
) -> None:
    """Print the probability that a quantum automaton accepts each word."""
    from . import acceptance, running

    running.run_one(partial(acceptance.run, machine, words, cut_point, output, preview), words, as_json=json)
