"""Labelling arrays larger than memory, from Zarr to Zarr. Linux or macOS; it needs about 10 GiB of disk.

python benchmarks/scale.py [image] [volume] [workers] [labels] [seams] [--folder DIR] [--gib 8]

Each measurement runs in a process of its own, whose peak resident memory is reported.
"""

import argparse
import math
import multiprocessing
import resource
import shutil
import sys
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from itertools import product
from pathlib import Path

import dask
import dask.array as da
import numpy as np
import zarr
from scipy import ndimage
from scipy.spatial import KDTree
from scipy.special import softmax
from timing import header, row, seconds

import quiverflow as qf
from quiverflow.io import stores
from quiverflow.native.threads import limit_threads

CLASSES, GIB = 8, 2**30
CHUNKS = {2: 512, 3: 64}


def block(ndim):
    """One chunk of noisy probabilities, whose regions wrap around so that copies of it join up."""
    rng, shape = np.random.default_rng(0), (CHUNKS[ndim],) * ndim
    truth = ndimage.gaussian_filter(rng.normal(size=(*shape, CLASSES)), 8, mode="wrap", axes=range(ndim)).argmax(-1)
    return softmax(np.eye(CLASSES, dtype="f4")[truth] + rng.standard_normal((*shape, CLASSES), "f4"), -1)


def write_input(path, ndim, gib):
    """An uncompressed store of at least `gib`, with a file of its own for every chunk."""
    values = block(ndim)
    counts = [max(1, round((gib * GIB / values.nbytes) ** (1 / ndim)))] * (ndim - 1)
    counts = [int(np.ceil(gib * GIB / values.nbytes / np.prod(counts))), *counts, 1]
    shape = np.multiply(counts, values.shape).tolist()
    store = zarr.create_array(path, shape=shape, chunks=values.shape, dtype="f4", compressors=None, overwrite=True)
    for index in np.ndindex(*counts):
        store.blocks[index] = values


def refine(scores):
    return qf.refine_labels(scores, spacing=1).labels


def peak_gib():
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * (1 if sys.platform == "darwin" else 1024) / GIB


def isolated(function, *arguments):
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        return pool.submit(function, *arguments).result()


def in_memory(ndim):
    """Nanoseconds for a vertex on one core, for a NumPy array."""
    scores = np.tile(block(ndim), (*[{2: 3, 3: 2}[ndim]] * ndim, 1))
    with limit_threads(1):
        return seconds(partial(refine, scores), patience=30) / math.prod(scores.shape[:-1]) * 1e9


def tiled(source, threads):
    """The vertices, the nanoseconds of CPU time for each, with reading and writing, and the peak memory."""
    scores = stores.open_array(source)
    refine(block(scores.ndim - 1))
    start = time.process_time()
    with dask.config.set(scheduler="threads", num_workers=threads):
        stores.save({source.with_name("labels.zarr"): (labels := refine(scores))}, job=time.time())
    return labels.size, (time.process_time() - start) / labels.size * 1e9, peak_gib()


def larger_than_memory(folder, ndim, sizes):
    whole = isolated(in_memory, ndim)
    print(f"{ndim}-D in memory: {whole:.0f} ns a vertex")
    for gib in sizes:
        write_input(folder / "scores.zarr", ndim, gib)
        vertices, nanoseconds, peak = isolated(tiled, folder / "scores.zarr", 2)
        print(
            f"{ndim}-D, {vertices * CLASSES * 4 / GIB:.2f} GiB: {nanoseconds:.0f} ns a vertex, "
            f"{whole / nanoseconds:.0%} of the in-memory rate, peak {peak:.2f} GiB",
            flush=True,
        )
        shutil.rmtree(folder / "scores.zarr")


def workers(folder):
    from distributed import Client, LocalCluster

    write_input(folder / "scores.zarr", 2, 0.5)
    times = []
    for count in 1, 2:
        options = {"host": "127.0.0.1", "dashboard_address": None, "local_directory": folder, "threads_per_worker": 1}
        with LocalCluster(n_workers=count, **options) as cluster, Client(cluster) as client:
            client.run(refine, block(2))
            refine(block(2))
            start = time.perf_counter()
            stores.save({folder / "labels.zarr": refine(stores.open_array(folder / "scores.zarr"))}, job=count)
            times.append(time.perf_counter() - start)
    print(f"one worker {times[0]:.1f} s, two {times[1]:.1f} s: {times[0] / times[1]:.2f}x")


def label_volume():
    """A 256³ map of 110 regions, with a tenth of its voxels taken from nearby regions."""
    rng = np.random.default_rng(0)
    coarse = KDTree(rng.uniform(0, 64, (110, 3))).query(np.moveaxis(np.indices((64,) * 3), 0, -1))[1]
    truth = np.kron(coarse.astype("u1"), np.ones((4, 4, 4), "u1"))
    wrong = np.roll(truth, (6, -6, 6), (0, 1, 2))
    given = np.where(rng.random(truth.shape, "f4") < 0.1, wrong, truth)
    start = time.process_time()
    labels = qf.refine_labels(given, kind="labels", spacing=1).labels
    return (
        f"256³, 110 labels: peak {peak_gib():.2f} GiB, "
        f"{time.process_time() - start:.0f} s of CPU, "
        f"wrong {np.mean(given != truth):.2%} -> {np.mean(labels != truth):.2%}"
    )


def seams():
    """How far tiles are from one run, under strong noise, where the smoothing reaches furthest."""
    rng = np.random.default_rng(1)
    header("axes", "effort", "labels agree", "halo", "with a guide", "halo", "vectors differ by", "halo")
    for shape, effort in product([(20000,), (700, 700), (150, 80, 80)], ["default", "high"]):
        points = np.moveaxis(np.indices(shape), 0, -1)
        truth = KDTree(rng.uniform(0, shape, (60, len(shape)))).query(points)[1] % 4
        values, guide = (np.eye(4, dtype="f4")[truth] + s * rng.standard_normal((*shape, 4), "f4") for s in (1, 0.4))
        cells = []
        for task in partial(qf.refine_labels, kind="logits"), partial(qf.refine_labels, kind="logits", guide=guide):
            whole, tiles = (task(each, spacing=1, effort=effort) for each in (values, da.from_array(values, 32)))
            cells += f"{np.mean(whole.labels == tiles.labels.compute()):.4%}", whole.settings.reach
        whole, tiles = (qf.smooth_directions(x, spacing=1, effort=effort) for x in (values, da.from_array(values, 32)))
        row(
            len(shape),
            effort,
            *cells,
            f"{abs(whole.vectors - tiles.vectors.compute()).max():.0e}",
            whole.settings.reach,
        )


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", default=["image", "volume", "workers", "labels", "seams"])
    parser.add_argument("--folder", help="where to write the stores")
    parser.add_argument("--gib", type=float, default=8, help="the size of the largest image")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory(dir=options.folder) as name:
        parts = {
            "image": lambda: larger_than_memory(Path(name), 2, [options.gib / 10, options.gib]),
            "volume": lambda: larger_than_memory(Path(name), 3, [options.gib / 10]),
            "workers": lambda: workers(Path(name)),
            "labels": lambda: print(isolated(label_volume), flush=True),
            "seams": seams,
        }
        for part in options.parts:
            parts[part]()


if __name__ == "__main__":
    main()
