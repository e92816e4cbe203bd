"""`qf.segment` with no settings, beside scikit-image's random walker tuned on each case.

python benchmarks/segment.py [--picture FILE]

Scribbles are short simulated strokes. The walker's beta, and the width of a Gaussian blur before it, are tuned with the
truth on seed 0. Errors are means over seeds 1 to 3, and times are for seed 1 with the quicker of its two solvers.
"""

import argparse
import warnings
from itertools import product

import numpy as np
from scipy import ndimage
from scipy.optimize import linear_sum_assignment
from scipy.spatial import KDTree
from skimage import data
from skimage.segmentation import random_walker
from timing import seconds

import quiverflow as qf

SIZE = 160


def smooth_noise(rng, shape, width):
    noise = ndimage.gaussian_filter(rng.normal(size=shape), width, axes=(0, 1))
    return noise / noise.std()


def regions(rng, count):
    points = np.moveaxis(np.mgrid[:SIZE, :SIZE], 0, -1) + 2 * smooth_noise(rng, (SIZE, SIZE, 2), 6)
    return KDTree(rng.uniform(0, SIZE, (count, 2))).query(points)[1]


def scribble(rng, truth, parts, strokes=1):
    """A wandering stroke in each of `parts`, away from its border."""
    seeds = np.zeros(truth.shape, int)
    for part in np.unique(parts[parts >= 0]):
        depth = ndimage.distance_transform_edt(np.pad(parts == part, 1))[1:-1, 1:-1]
        inner = depth >= min(4, depth.max())
        for place in rng.choice(np.argwhere(inner), strokes):
            angles = rng.uniform(0, 2 * np.pi) + np.cumsum(0.1 * rng.normal(size=40))
            path = place + np.cumsum(np.c_[np.sin(angles), np.cos(angles)], 0).astype(int)
            for point in map(tuple, [place, *np.clip(path, 0, np.subtract(truth.shape, 1))]):
                if inner[point]:
                    seeds[point] = truth[point] + 1
    return seeds


def noisy_colours(rng):
    """Five colours in twenty regions, under strong noise. Every region has a stroke."""
    parts = regions(rng, 20)
    image = rng.uniform(0.2, 0.8, (5, 3))[parts % 5] + 0.25 * rng.normal(size=(SIZE, SIZE, 3))
    return image, parts % 5, scribble(rng, parts % 5, parts)


def few_strokes(rng):
    """The same, with one stroke for each class."""
    image, truth, _ = noisy_colours(rng)
    return image, truth, scribble(rng, truth, truth)


def shaded_cells(rng):
    """Twelve cells of one grey, parted by dark walls, under uneven light. Each is a class."""
    truth = regions(rng, 12)
    walls = ndimage.gaussian_filter((ndimage.morphological_gradient(truth, 3) > 0) * 1.0, 0.7)
    image = 0.7 - 0.4 * walls + 0.08 * smooth_noise(rng, truth.shape, 25) + 0.1 * rng.normal(size=truth.shape)
    return image[..., None], truth, scribble(rng, truth, truth)


def collage(rng):
    """One photo seen through a horse's silhouette, in front of another."""
    truth = ~data.horse()[::2, ::2]
    photos = [getattr(data, name)()[::2, ::2] for name in ("astronaut", "coffee", "rocket", "immunohistochemistry")]
    front, back = (photos[index][: truth.shape[0], : truth.shape[1]] / 255 for index in rng.permutation(4)[:2])
    return np.where(truth[..., None], front, back), truth * 1, scribble(rng, truth * 1, truth * 1, strokes=8)


def phantom(rng):
    """The Shepp-Logan head, with noise. Each tissue has two strokes."""
    clean = data.shepp_logan_phantom()[::2, ::2]
    truth = np.searchsorted([0.05, 0.25, 0.7], clean)
    return (clean + 0.08 * rng.normal(size=clean.shape))[..., None], truth, scribble(rng, truth, truth, strokes=2)


CASES = noisy_colours, few_strokes, shaded_cells, collage, phantom


def walker(image, seeds, beta, blur, mode="bf"):
    blurred = ndimage.gaussian_filter(image, blur, axes=(0, 1))
    with warnings.catch_warnings(action="ignore"):
        return random_walker(blurred, seeds, beta=beta, mode=mode, channel_axis=-1)


def error(labels, truth):
    return 100 * np.mean(labels != truth)


def matched_error(labels, truth):
    """The error after the best renaming of the classes."""
    counts = np.histogram2d(labels.ravel(), truth.ravel(), np.arange(truth.max() + 2))[0]
    return 100 * (1 - counts[linear_sum_assignment(counts, maximize=True)].sum() / truth.size)


def measure(make):
    (image, truth, seeds), *tests = (make(np.random.default_rng(seed)) for seed in range(4))
    grid = product((10, 40, 130, 400, 1300, 4000), (0, 0.7, 1.5, 2.5))
    best = min(grid, key=lambda settings: error(walker(image, seeds, *settings) - 1, truth))
    methods = (
        lambda image, seeds: qf.segment(image, seeds=seeds).labels,
        lambda image, seeds: walker(image, seeds, *best),
        lambda image, seeds: walker(image, seeds, 130, 0),
    )
    results = [[method(image, seeds) - 1 for image, _, seeds in tests] for method in methods]
    errors = [np.mean([error(labels, test[1]) for labels, test in zip(row, tests, strict=True)]) for row in results]
    image, truth, seeds = tests[0]
    ours = 1e3 * seconds(lambda: methods[0](image, seeds))
    theirs = min(1e3 * seconds(lambda mode=mode: walker(image, seeds, *best, mode)) for mode in ("bf", "cg_j"))
    print(f"| {make.__name__} |", *(f"{each:.2f}% |" for each in errors), f"{ours:.0f} ms | {theirs:.0f} ms |")
    return image, seeds, results[0][0], results[1][0], truth


def draw(rows, path):
    import matplotlib.pyplot as plt

    figure, axes = plt.subplots(4, len(rows), figsize=(1.7 * len(rows), 6.6), layout="constrained")
    colours = {"cmap": "Paired", "vmin": 0, "vmax": 12, "interpolation": "none"}
    for column, make, (image, seeds, *maps) in zip(axes.T, CASES, rows, strict=True):
        column[0].imshow(image.clip(0, 1), cmap="gray")
        column[0].imshow(np.ma.masked_less(ndimage.maximum_filter(seeds, 3) - 1, 0), **colours)
        column[0].set_title(make.__name__)
        for axis, labels in zip(column[1:], maps, strict=True):
            axis.imshow(labels, **colours)
    for axis, name in zip(axes[:, 0], ("input", "qf.segment", "tuned walker", "truth"), strict=True):
        axis.set_ylabel(name)
    plt.setp(axes, xticks=[], yticks=[])
    figure.savefig(path, dpi=80)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--picture")
    picture = parser.parse_args().picture
    print("| case | qf.segment | tuned walker | default walker | our time | walker's time |")
    rows = [measure(make) for make in CASES]
    errors = []
    for image, truth, _ in (noisy_colours(np.random.default_rng(seed)) for seed in range(1, 4)):
        colours = np.array([image[truth == k].mean(0) for k in range(5)])
        nearest, given = KDTree(colours).query(image)[1], qf.segment(image, prototypes=colours).labels
        found = qf.segment(image, n_classes=5).labels
        errors.append([error(nearest, truth), error(given, truth), matched_error(found, truth)])
    print("noisy_colours: nearest colour {:.2f}%, prototypes {:.2f}%, n_classes {:.2f}%".format(*np.mean(errors, 0)))
    if picture:
        draw(rows, picture)


if __name__ == "__main__":
    main()
