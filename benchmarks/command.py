"""Time the command from start to exit, in new processes with a warm kernel cache.

Usage: python benchmarks/command.py
"""

import importlib.util
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
from PIL import Image
from scipy.spatial import KDTree
from scipy.special import softmax

REPEATS = 3
COMMANDS = {
    "--help": "--help",
    "refine --help": "refine --help",
    "512², 8 classes": "refine scores.npy -o labels.png",
    "with a guide": "refine scores.npy --guide photo.jpg -o labels.png",
    "with a guide and a preview": "refine scores.npy --guide photo.jpg -o labels.png --preview look.png",
    "10 such inputs with guides": "refine many --guide photo.jpg -o out --format png",
    "a table of 100,000 points": "refine points.csv -o labelled.csv",
}
# What a pydensecrf user runs for the same files, with the settings of its README.
DENSE_CRF = """
import numpy as np
from PIL import Image
from pydensecrf import densecrf, utils
scores, photo = np.load("scores.npy"), np.array(Image.open("photo.jpg"))
crf = densecrf.DenseCRF2D(512, 512, 8)
crf.setUnaryEnergy(np.ascontiguousarray(utils.unary_from_softmax(np.moveaxis(scores, -1, 0))))
crf.addPairwiseGaussian(sxy=3, compat=3)
crf.addPairwiseBilateral(sxy=80, srgb=13, rgbim=photo, compat=10)
Image.fromarray(np.argmax(crf.inference(10), 0).reshape(512, 512).astype("u1")).save("crf.png")
"""


def write_inputs(folder):
    rng = np.random.default_rng(0)
    regions, classes = KDTree(rng.uniform(0, 512, (60, 2))), rng.integers(8, size=60)

    def scores_at(points):
        truth = classes[regions.query(points)[1]]
        return truth, softmax(2 * np.eye(8)[truth] + rng.normal(size=(*truth.shape, 8)), -1).astype("f4")

    truth, scores = scores_at(np.moveaxis(np.mgrid[:512, :512], 0, -1))
    (folder / "many").mkdir()
    for name in "scores", *(f"many/{index}" for index in range(10)):
        np.save(folder / name, scores)
    photo = rng.uniform(50, 200, (8, 3))[truth] + rng.normal(0, 10, (512, 512, 3))
    Image.fromarray(photo.clip(0, 255).astype("u1")).save(folder / "photo.jpg")
    points = rng.uniform(0, 512, (100_000, 2))
    table = np.hstack([points, scores_at(points)[1]])
    np.savetxt(folder / "points.csv", table, "%.5f", ",", header="x,y,a,b,c,d,e,f,g,h", comments="")


def seconds(arguments, folder):
    """The median time, after one run that fills the caches."""
    times = []
    for _ in range(1 + REPEATS):
        start = time.perf_counter()
        subprocess.run([sys.executable, *arguments], cwd=folder, check=True, stdout=subprocess.DEVNULL)
        times.append(time.perf_counter() - start)
    return statistics.median(times[1:])


def main():
    runs = {name: ["-m", "quiverflow", *line.split()] for name, line in COMMANDS.items()}
    if importlib.util.find_spec("pydensecrf"):
        runs["a pydensecrf script, with the guide"] = ["-c", DENSE_CRF]
    with tempfile.TemporaryDirectory() as folder:
        write_inputs(Path(folder))
        print("| run | seconds |\n|---|---|")
        for name, arguments in runs.items():
            print(f"| {name} | {seconds(arguments, folder):.2f} |", flush=True)


if __name__ == "__main__":
    main()
