import json
import os
import subprocess
import sys
from pathlib import Path

import nibabel
import numpy as np
import pytest
import tifffile
from PIL import Image

import quiverflow as qf

COMMANDS = ["", "demo", "refine", "segment", "automaton", "smooth", "smooth axes", "smooth tensors", "smooth patches"]


@pytest.mark.parametrize("command", COMMANDS)
def test_help_has_examples(invoke, command):
    assert "Examples" in invoke(f"{command} --help").stdout


def test_help_loads_nothing_heavy():
    command = [sys.executable, "-X", "importtime", "-m", "quiverflow", "refine", "--help"]
    imports = subprocess.run(command, capture_output=True, text=True, check=True).stderr
    assert "typer" in imports
    assert "numpy" not in imports


def test_the_demo_improves_a_real_map(run):
    summary = run("demo")
    assert summary["before"] == pytest.approx(0.608, abs=0.001)
    assert summary["after"] > 0.72
    with Image.open("quiverflow-demo.png") as picture:
        assert picture.width > 3 * picture.height


def test_a_pipe_gets_one_line_and_no_bar(invoke, scores):
    np.save("a.npy", scores)
    result = invoke("refine a.npy --strength 0 -o b.npy")
    assert result.stdout == "a.npy -> b.npy: 36 x 48 labels from probabilities, 3 classes, 0.0% changed\n"
    assert result.stderr == ""


@pytest.mark.skipif(sys.platform == "win32", reason="needs a pseudo-terminal")
def test_a_terminal_gets_a_bar():
    Path("[red]a.npy").touch()
    reader, terminal = os.openpty()
    command = [sys.executable, "-m", "quiverflow", "refine", "[red]a.npy", "-o", "b.npy"]
    subprocess.run(command, stderr=terminal, env={**os.environ, "TERM": "xterm", "LANG": "C.UTF-8"}, check=False)
    os.close(terminal)
    with open(reader, "rb", buffering=0) as screen:
        shown = screen.read(4096).decode()
    assert "[red]a.npy " in shown
    assert "━" in shown


def test_many_inputs_go_on_past_bad_ones_and_find_their_own_masks(invoke, scores, truth):
    for name in "scores", "masks":
        Path(name).mkdir()
    for label, name in enumerate("abcd"):
        np.save(f"scores/{name}.npy", scores)
        if name != "c":
            Image.fromarray(truth != label).save(f"masks/{name}.png")
    Path("scores/b.npy").write_text("not an array")
    result = invoke("refine scores --mask masks --strength 0 -o out --format tif --json")
    assert result.exit_code == 1
    assert ["error" in json.loads(line) for line in result.stdout.splitlines()] == [False, True, True, False]
    assert result.stderr.splitlines()[-1] == "error: 2 of 4 inputs failed."
    assert sorted(os.listdir("out")) == ["a.tif", "d.tif"]
    np.testing.assert_array_equal(tifffile.imread("out/a.tif") < 0, truth == 0)


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("a.npy -o a.npy", "overwrite the input"),
        ("a.npy b.npy -o .", "overwrite the input"),
        ("a.npy --guide b.npy -o c.npy --probabilities b.npy", "overwrite the input"),
        ("a.npy -o c.png --preview c.png", "two results"),
        ("a.npy a.npz -o out --format png", "two results"),
        ("a.npy b.npy -o c.npy", "need a folder"),
        ("a.npy -o missing/c.npy", "no folder missing"),
        ("a.npy -o c.xyz", "must end in"),
        ("a.npy -o c.jpg", "JPEG"),
        ("a.npy -o c.npy --probabilities p.png", "cannot hold"),
        ("a.npy -o c.npy --preview p.txt", "must end in"),
        ("a.npy -o c.npy --spacing 1,0", "--spacing"),
        ("a.npy -o c.npy --axes yxx", "--axes"),
        ("a.npy -o c.npy --channel-axis 3", "--channel-axis"),
        ("missing.npy -o c.npy", "missing.npy: No such file"),
    ],
)
def test_a_mistake_is_refused_before_any_work(refuse, scores, monkeypatch, line, message):
    monkeypatch.setattr(qf, "refine_labels", None)
    np.save("a.npy", scores)
    np.save("b.npy", scores)
    np.savez("a.npz", scores)
    assert message in refuse(f"refine {line}")


@pytest.mark.parametrize("kept", [0, 20, 0.6])
@pytest.mark.parametrize("name", ["a.npy", "a.npz", "a.png", "a.tif", "a.nii.gz", "a.mgz"])
def test_a_damaged_file_gets_one_message_that_names_it(refuse, scores, name, kept):
    np.save("a.npy", scores)
    np.savez("a.npz", scores)
    Image.fromarray((255 * scores).astype("u1")).save("a.png")
    tifffile.imwrite("a.tif", scores, photometric="rgb", compression="lzw")
    for scan in "a.nii.gz", "a.mgz":
        nibabel.save(nibabel.Nifti1Image(scores[:, :, None], np.eye(4)), scan)
    data = Path(name).read_bytes()
    Path(name).write_bytes(data[: int(kept * len(data)) if kept < 1 else kept])
    assert refuse(f"refine {name} -o out.npy").startswith(f"error: {name}: ")


def test_pickles_are_never_loaded(refuse):
    np.save("a.npy", np.array([{}, {}]))
    assert "never loaded" in refuse("refine a.npy -o b.npy")


def test_a_function_s_advice_is_spelled_as_options_and_places_are_the_file_s(refuse, scores):
    np.save("raw.npy", 5 * scores)
    assert "--kind logits" in refuse("refine raw.npy -o b.npy")
    scores[12, 40, 1] = np.nan
    np.save("holed.npy", np.moveaxis(scores, -1, 0))
    assert "nan at (1, 12, 40)" in refuse("refine holed.npy --axes cyx -o b.npy")


def test_a_job_too_large_for_memory_is_refused_from_its_header(refuse):
    header = nibabel.Nifti1Header()
    header.set_data_shape((30000, 30000, 30000, 5))
    Path("huge.nii").write_bytes(header.binaryblock + bytes(4))
    assert "GiB of memory" in refuse("refine huge.nii -o out.nii")


def test_a_missing_extra_is_named(refuse, scores, monkeypatch):
    monkeypatch.setitem(sys.modules, "tifffile", None)
    np.save("a.npy", scores)
    assert "[formats]" in refuse("refine a.npy -o b.tif")


def test_an_automaton_answers_for_each_word(invoke, run, refuse):
    half = 0.5**0.5
    machine = qf.automata.MeasureOnce({"+": [[half, -half], [half, half]]}, initial=0, accepting=[0])
    Path("machine.json").write_text(machine.to_json())
    Path("words.txt").write_text("ε\n++\n\n++++\n")
    printed = invoke("automaton machine.json words.txt").stdout
    assert printed == "ε\t1.000000\taccept\n++\t0.000000\treject\n++++\t1.000000\taccept\n"
    summary = run("automaton machine.json words.txt -o out.csv --preview look.png")
    assert summary["probabilities"] == pytest.approx([1, 0, 1], abs=1e-12)
    assert Path("out.csv").read_text(encoding="utf-8").splitlines()[2].startswith("'++,")
    Path("words.txt").write_text("+\n\n+b\n")
    assert "words.txt: line 3" in refuse("automaton machine.json words.txt")
    assert "words.txt: it is no automaton" in refuse("automaton words.txt machine.json")


def test_an_unknown_device_is_refused(refuse, scores):
    np.save("a.npy", scores)
    assert "'abacus'" in refuse("refine a.npy --device abacus -o b.npy")
