"""Tiles, in memory and on Dask, give what one run gives."""

import tracemalloc

import dask
import dask.array as da
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import quiverflow as qf
from quiverflow.linalg import outer
from quiverflow.native.threads import thread_count
from quiverflow.tasks import automatic, driver


@pytest.fixture
def strip(make_scene):
    """Long enough for several tiles, and with an axis that is shorter than the halo."""
    return make_scene((24, 1000), regions=40)


def assert_same_labels(lazy, eager):
    assert isinstance(lazy.labels, da.Array)
    assert lazy.labels.npartitions > 1
    assert lazy.settings == eager.settings
    labels, probabilities = dask.compute(lazy.labels, lazy.probabilities)
    assert (labels.dtype, probabilities.dtype) == (lazy.labels.dtype, lazy.probabilities.dtype)
    assert np.mean(labels == eager.labels) >= 0.9999
    assert abs(probabilities - eager.probabilities).mean() < 1e-4


@pytest.mark.parametrize("chunks", [(7, 130, 3), ((24,), (1, 600, 398, 1), (4,)), (24, 250, 4)])
def test_any_chunking_leaves_no_seam(strip, chunks):
    lazy = qf.refine_labels(da.from_array(strip.probabilities, chunks))
    assert_same_labels(lazy, qf.refine_labels(strip.probabilities))
    assert "lazy" in repr(lazy)


def test_tiles_meet_at_corners_with_a_guide_and_a_mask(make_scene):
    scene = make_scene((450, 460), regions=60)
    logits, photo, inside = scene.logits.transpose(2, 0, 1), scene.photo.transpose(2, 0, 1), scene.truth != 2
    options = {"kind": "logits", "channel_axis": 0, "guide": photo}
    lazy = qf.refine_labels(da.from_array(logits, 100), mask=da.from_array(inside, 77), **options)
    assert min(lazy.labels.numblocks) > 1
    assert_same_labels(lazy, qf.refine_labels(logits, mask=inside, **options))


def test_volumes_batches_masked_arrays_and_coarse_scores(strip, make_scene):
    volume = make_scene((10, 12, 400), regions=20).probabilities
    for scores, options in (
        (volume, {"spacing": (1, 1, 1)}),
        (np.stack([strip.probabilities, strip.probabilities[::-1]]), {"batch_axis": 0}),
        (np.ma.masked_greater(strip.probabilities, 0.95), {}),
        (strip.probabilities[::4, ::4], {"guide": strip.photo}),
        (strip.probabilities[::4, ::4], {"guide": strip.photo, "mask": strip.truth != 2}),
    ):
        lazy = qf.refine_labels(da.from_array(scores, 60, asarray=False), **options)
        assert_same_labels(lazy, qf.refine_labels(scores, **options))


def speckled(scene, rng):
    """A map whose labels each stay in one part of it."""
    given = (scene.labels + 4 * (np.arange(scene.labels.shape[-1]) // 100)).astype("u1")
    return np.where(rng.random(given.shape) < 0.05, 255, given)


def test_a_label_map_on_dask(strip, rng):
    given, options = speckled(strip, rng), {"kind": "labels", "unknown": 255}
    lazy = qf.refine_labels(da.from_array(given, 100), **options)
    assert_same_labels(lazy, qf.refine_labels(given, **options))
    assert_array_equal(lazy.classes, range(40))


def test_arrays_in_memory_are_tiled_with_only_their_own_classes(make_scene, rng, monkeypatch):
    given, options = speckled(make_scene((24, 3000), regions=100), rng), {"kind": "labels", "unknown": 255}
    whole = qf.refine_labels(given, **options)
    monkeypatch.setattr(driver, "WORKING_BYTES", 12 << 20)
    tracemalloc.start()
    tiled = qf.refine_labels(given, **options)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 14 << 20 < whole.probabilities.nbytes / 2
    assert np.mean(tiled.labels == whole.labels) >= 0.9999
    given[:] = 0
    assert abs(tiled.probabilities - whole.probabilities).mean() < 1e-5


def test_a_hole_wider_than_a_tile_is_filled_in_memory(monkeypatch):
    given = np.full((24, 3000), 255, "u1")
    given[:, :10], given[:, -10:] = 7, 0
    monkeypatch.setattr(driver, "WORKING_BYTES", 4 << 20)
    labels = qf.refine_labels(given, kind="labels", unknown=255).labels
    assert (labels[:, :1490] == 7).all()
    assert (labels[:, 1510:] == 0).all()


def test_fields_and_segmentation_on_dask(strip):
    for task, values, options, name in (
        (qf.smooth_directions, strip.vectors, {}, "vectors"),
        (qf.smooth_axes, strip.vectors.astype("c8"), {}, "vectors"),
        (qf.principal_axes, outer(strip.vectors), {}, "vectors"),
        (qf.smooth_angles, strip.vectors[..., 0], {}, "angles"),
        (qf.segment, strip.photo, {"n_classes": 4}, "labels"),
    ):
        lazy = getattr(task(da.from_array(values, 100), **options), name)
        assert lazy.npartitions > 1
        assert_allclose(lazy.compute(), getattr(task(values, **options), name), atol=1e-3, strict=True)


def test_only_the_sample_is_read_before_compute(scene):
    read = set()

    def block(block_id=None):
        read.add(block_id)
        return np.tile(scene.probabilities, (5, 4, 1))

    scores = da.map_blocks(block, chunks=((200,) * 40, (224,) * 40, (4,)), meta=np.empty((0, 0, 0), "f4"))
    result = qf.refine_labels(scores)
    assert len(read) < 200
    read.clear()
    assert qf.refine_labels(scores, settings=result.settings).labels.shape == (8000, 8960)
    assert not read


def test_a_nan_in_one_tile_is_reported_at_its_place_in_the_whole(strip):
    settings = qf.refine_labels(strip.probabilities).settings
    strip.probabilities[20, 871, 2] = np.nan
    scores = da.from_array(strip.probabilities.transpose(2, 0, 1), 100)
    with pytest.raises(ValueError, match=r"nan at \(2, 20, 871\)"):
        qf.refine_labels(scores, channel_axis=0, settings=settings).labels.compute()


def test_a_tile_keeps_to_the_thread_that_dask_gives_it(strip, monkeypatch):
    counts, run = [], automatic.run
    monkeypatch.setattr(automatic, "run", lambda *given, **named: counts.append(thread_count()) or run(*given, **named))
    qf.refine_labels(da.from_array(strip.probabilities, 100)).labels.compute()
    assert set(counts) == {1}


def test_a_graph_is_not_tiled(scene):
    with pytest.raises(TypeError, match="compute"):
        qf.refine_labels(da.from_array(scene.probabilities), graph=qf.grid_graph((40, 56)))
