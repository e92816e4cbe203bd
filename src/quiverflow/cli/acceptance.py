"""`automaton`: how likely a quantum automaton is to accept each word of a list."""

import csv
from functools import partial
from pathlib import Path

import quiverflow as qf

from ..io.formats import TABLES, suffix
from ..io.lists import read_words
from ..io.safety import FileError, blaming, check_destinations, replacing
from ..io.tables import as_text
from .jobs import check_figure
from .running import Report


def run(machine_path: Path, words_path: Path, cut_point: float, output: Path | None, preview: Path | None) -> Report:
    if output and suffix(output) not in TABLES:
        raise FileError(output, "the result is a table. Write .csv or .tsv.")
    check_figure(preview)
    check_destinations(filter(None, (output, preview)), (machine_path, words_path))
    with blaming(machine_path, "it is no automaton"):
        machine = qf.automata.from_json(machine_path.read_bytes())
    lines, typed, words = read_words(words_path, machine.alphabet)
    try:
        probabilities = machine.probabilities(words).tolist()
    except qf.automata.WordError as error:
        raise FileError(words_path, f"line {lines[error.word or 0]}: {error.reason}") from None
    accepted = [probability > cut_point for probability in probabilities]
    answers = ["accept" if answer else "reject" for answer in accepted]
    found = {"words": typed, "probabilities": probabilities, "accepted": accepted, "cut_point": cut_point}
    if preview:
        from .previews import draw

        draw(preview, {"": partial(qf.plot.automaton, machine)}, 1.3)
    if not output:
        return Report("\n".join(map("{}\t{:.6f}\t{}".format, typed, probabilities, answers)), found)
    with replacing(output) as scratch, scratch.open("w", newline="", encoding="utf-8") as stream:
        writer = csv.writer(stream, delimiter="\t" if suffix(output) == ".tsv" else ",")
        writer.writerow(["word", "probability", "answer"])
        writer.writerows(zip(map(as_text, typed), probabilities, answers, strict=True))
    return Report(f"{words_path} -> {output}: {sum(accepted)} of {len(words)} words accepted", found)
