"""Time every public feature at a small, a usual and a tenfold size, beside a peer or a stated baseline.

Usage: python benchmarks/survey.py [FEATURE ...]. It uses one core, needs Linux, and takes about five minutes.

The shapes are odd, and none was used for tuning. Peers run with the settings that were tuned for a like case in
benchmarks/quality. Memory is the growth of the resident set during our call.
"""

import subprocess
import sys
import tempfile
import warnings
from functools import partial
from pathlib import Path

from timing import figure, header, keep_to_cores, megabytes, random_costs, ratio, row, seconds

keep_to_cores(1)
sys.path.append(str(Path(__file__).parent / "quality"))

import cases  # noqa: E402
import numpy as np  # noqa: E402
import peers  # noqa: E402
import torch  # noqa: E402
from automata import random_machine  # noqa: E402
from baselines import literal_torch, tuned_jax  # noqa: E402
from gradients import STEP, STEPS, autograd_flow  # noqa: E402
from scipy.spatial import KDTree  # noqa: E402
from scipy.special import softmax  # noqa: E402
from skimage.restoration import denoise_nl_means  # noqa: E402
from skimage.segmentation import random_walker  # noqa: E402
from sklearn.neighbors import kneighbors_graph  # noqa: E402
from sklearn.neural_network import MLPClassifier  # noqa: E402

import quiverflow as qf  # noqa: E402

IMAGES = (31, 33), (211, 301), (667, 953)
SMALLER = (15, 17), (67, 93), (211, 295)
VOLUMES = (9, 11, 13), (31, 43, 47), (67, 93, 101)
CLOUDS = (1_000,), (100_000,), (1_000_000,)
RNG = np.random.default_rng(0)
FEATURES = {}


def feature(sizes, peer):
    """Register a function that takes a shape, and returns our call and the peer's."""
    return lambda function: FEATURES.setdefault(function.__name__, (function, sizes, peer))[0]


def regions_at(points):
    return KDTree(RNG.uniform(0, points.max((*range(points.ndim - 1),)), (200, points.shape[-1]))).query(points)[1]


def regions(shape):
    return regions_at(np.moveaxis(np.indices(shape), 0, -1))


def labelling(truth, classes, **more):
    truth = truth % classes
    logits = 2 * np.eye(classes, dtype="f4")[truth] + RNG.standard_normal((*truth.shape, classes), "f4")
    photo = RNG.uniform(0.2, 0.8, (classes, 3))[truth] + 0.06 * RNG.normal(size=(*truth.shape, 3))
    return cases.Labelling(softmax(logits, -1), truth, photo.astype("f4"), **more)


def guided(shape, classes, dtype="f4", **options):
    case = labelling(regions(shape), classes)
    ours = partial(qf.refine_labels, case.probabilities.astype(dtype), guide=case.guide, **options)
    return ours, partial(peers.dense_crf, case, 5, 50, 0.25)


@feature(IMAGES, "guided dense CRF")
def labels(shape):
    return guided(shape, 13)


@feature(IMAGES, "guided dense CRF")
def labels_high_effort(shape):
    return guided(shape, 13, effort="high")


@feature(SMALLER, "guided dense CRF")
def labels_150_classes(shape):
    return guided(shape, 150)


@feature(IMAGES, "guided dense CRF")
def labels_masked_float64(shape):
    return guided(shape, 5, "f8", mask=regions(shape) % 4 > 0)


@feature(IMAGES, "dense CRF")
def label_map(shape):
    case = labelling(regions(shape), 6)
    given = case.probabilities.argmax(-1).astype("u1")
    return partial(qf.refine_labels, given, kind="labels"), partial(peers.dense_crf, case, 80, 1.5)


@feature(VOLUMES, "dense CRF")
def volume(shape):
    case = labelling(regions(shape), 4, spacing=(2, 1, 1))
    return partial(qf.refine_labels, case.probabilities, spacing=case.spacing), partial(peers.dense_crf, case, 6, 1)


@feature(CLOUDS, "scikit-learn")
def knn_graph(shape):
    points = RNG.random((*shape, 3))
    return partial(qf.knn_graph, points), partial(kneighbors_graph, points, 7)


@feature(CLOUDS, "label spreading")
def labels_on_points(shape):
    points = RNG.random((*shape, 3))
    case = labelling(regions_at(points), 7, features=points)
    ours = lambda: qf.refine_labels(case.probabilities, graph=qf.knn_graph(points))  # noqa: E731
    return ours, partial(peers.label_spreading, case, 5, 0.99)


def noisy_vectors(shape, size, dtype="f4"):
    is_complex = np.dtype(dtype).kind == "c"
    table, noise = (RNG.normal(size=(*each, size, 2)) @ [1, 1j * is_complex] for each in ((200,), shape))
    vectors = table[regions(shape)] + 0.5 * noise
    return (vectors if is_complex else vectors.real).astype(dtype)


def total_variation(kind, values):
    case = cases.Field(kind, values, values)
    return partial(peers.peers_for(case)["tv"][0], case, 0.7, False)


@feature(IMAGES, "total variation")
def directions(shape):
    vectors = noisy_vectors(shape, 3)
    return partial(qf.smooth_directions, vectors), total_variation("directions", vectors)


@feature(IMAGES, "total variation")
def angles(shape):
    vectors = noisy_vectors(shape, 2)
    return partial(qf.smooth_angles, np.arctan2(*vectors.T).T), total_variation("directions", vectors)


@feature(SMALLER, "total variation")
def complex_axes(shape):
    vectors = noisy_vectors(shape, 5, "c8")
    return partial(qf.smooth_axes, vectors), total_variation("axes", vectors)


@feature(SMALLER, "total variation")
def tensors_float64(shape):
    vectors = noisy_vectors(shape, 3, "f8")
    tensors = vectors[..., None] * vectors[..., None, :]
    return partial(qf.principal_axes, tensors), total_variation("tensors", tensors.astype("f4"))


@feature(IMAGES, "random walker")
def scribbles(shape):
    case = labelling(regions(shape), 3)
    seeds = (case.truth + 1) * (RNG.random(shape) < 0.01)
    walker = partial(random_walker, case.guide, seeds, mode="cg_j", channel_axis=-1)
    return partial(qf.segment, case.guide, seeds=seeds), walker


@feature(IMAGES, "non-local means")
def patches(shape):
    image = labelling(regions(shape), 9).guide
    return partial(qf.smooth_patches, image), partial(denoise_nl_means, image, 5, 6, 0.05, channel_axis=-1)


def euler(shape, entries, peer, steps, **options):
    costs, graph = random_costs(shape, entries, **options), qf.grid_graph(shape)
    return lambda: qf.flow(costs, graph, time=steps / 10, method="euler").state, partial(peer, costs, steps, 0.1)


@feature(IMAGES, "tuned JAX")
def flow_13_labels(shape):
    return euler(shape, (13,), tuned_jax, 100)


@feature(SMALLER, "literal PyTorch")
def flow_complex128_5x5(shape):
    return euler(shape, (5, 5), literal_torch, 10, is_complex=True, dtype="f8")


@feature([(10,), (1000,), (10000,)], "literal PyTorch")
def calls_on_5x7_vertices(shape):
    return [lambda call=call: [call() for _ in range(*shape)] for call in euler((5, 7), (4,), literal_torch, 10)]


@feature(SMALLER, "autograd, eager")
def gradients(shape):
    costs = torch.from_numpy(random_costs((1, *shape), (11,))).requires_grad_()
    weights = torch.rand(1, 9, *shape).softmax(1).requires_grad_()
    ours = partial(qf.nn.flow, costs, qf.grid_graph(shape), weights, STEPS * STEP, method="euler", step=STEP)
    flows = ours, autograd_flow(costs, weights, compiled=False)
    return [lambda flow=flow: torch.autograd.grad(flow()[..., 0].sum(), (costs, weights)) for flow in flows]


@feature([(10,), (1000,), (10000,)], "a NumPy loop")
def automaton_words(shape):
    build, loop = random_machine("many", 11, "xyz", RNG)
    words = ["".join(RNG.choice(list("xyz"), size)) for size in RNG.integers(60, size=shape)]
    return partial(build().probabilities, words), lambda: [loop(word) for word in words]


@feature([(300,), (3000,), (30000,)], "scikit-learn's MLP")
def quiver_classifier(shape):
    features = RNG.standard_normal((*shape, 23), "f4")
    options = {"hidden_layer_sizes": (47, 47), "batch_size": 128, "max_iter": 20}
    models = qf.QuiverClassifier(**options), MLPClassifier(**options)
    return [partial(model.fit, features, features[:, :5].argmax(1)) for model in models]


CRF_SCRIPT = """
import numpy as np
from pydensecrf import densecrf, utils
scores, photo = np.load("scores.npy"), np.load("photo.npy")
crf = densecrf.DenseCRF2D(*photo.shape[1::-1], scores.shape[-1])
crf.setUnaryEnergy(np.ascontiguousarray(utils.unary_from_softmax(np.moveaxis(scores, -1, 0))))
crf.addPairwiseGaussian(sxy=3, compat=3)
crf.addPairwiseBilateral(sxy=80, srgb=13, rgbim=photo, compat=10)
np.save("crf.npy", np.argmax(crf.inference(10), 0))
"""


@feature(IMAGES, "a pydensecrf script")
def command(shape):
    case, folder = labelling(regions(shape), 13), Path(SCRATCH.name)
    np.save(folder / "scores.npy", case.probabilities)
    np.save(folder / "photo.npy", (255 * case.guide.clip(0, 1)).astype("u1"))
    lines = ["-m", "quiverflow", "refine", "scores.npy", "--guide", "photo.npy", "-o", "out.npy"], ["-c", CRF_SCRIPT]
    run = partial(subprocess.run, cwd=folder, check=True, stdout=subprocess.DEVNULL)
    return [partial(run, [sys.executable, *line]) for line in lines]


def measure(name):
    prepare, sizes, peer = FEATURES[name]
    cells = []
    for shape in sizes:
        ours, theirs = prepare(shape)
        memory = megabytes(ours)
        own, other = (seconds(call, 20, patience=1.0) for call in (ours, theirs))
        cells.append(f"{figure(1e3 * own)} ms, {ratio(other, own)}")
    largest = "×".join(f"{length:,}" for length in sizes[-1])
    row(name.replace("_", " "), peer, *cells, largest, "" if name == "command" else memory)


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    torch.set_num_threads(1)
    SCRATCH = tempfile.TemporaryDirectory()
    header("feature", "beside", "small", "usual", "tenfold", "its size", "its MB")
    for name in sys.argv[1:] or FEATURES:
        measure(name)
