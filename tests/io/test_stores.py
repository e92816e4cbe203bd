import os
import signal

import dask
import dask.array as da
import numpy as np
import pytest
import zarr
from distributed import LocalCluster
from numpy.testing import assert_array_equal
from scipy.special import softmax

import quiverflow as qf
from quiverflow.io import stores

VALUES = np.arange(1200).reshape(30, 40) // 400


def counted(seen, fail_at=None):
    def block(values, block_id=None):
        if len(seen) == fail_at:
            raise KeyboardInterrupt
        seen.append(block_id)
        return values

    return da.from_array(VALUES, 10).map_blocks(block, meta=VALUES[:0])


@pytest.fixture
def interrupted(tmp_path):
    """The path of a run that stopped after five chunks of twelve."""
    with dask.config.set(scheduler="sync"), pytest.raises(KeyboardInterrupt):
        stores.save({tmp_path / "out.zarr": counted([], fail_at=5)}, job={"strength": 1})
    return tmp_path / "out.zarr"


def test_a_partial_store_is_never_taken_for_a_result(interrupted):
    assert not interrupted.exists()
    for path in interrupted, interrupted.with_name("out.zarr.partial"):
        with pytest.raises(ValueError, match="has not finished"):
            stores.open_array(path)


def test_an_interrupted_run_goes_on_where_it_stopped(interrupted):
    seen, reports = [], []
    stores.save({interrupted: counted(seen)}, job={"strength": 1}, progress=lambda *report: reports.append(report))
    assert len(seen) == 7
    assert reports == [(done, 12) for done in range(5, 13)]
    assert_array_equal(stores.open_array(interrupted), VALUES)
    assert os.listdir(interrupted.parent) == ["out.zarr"]


def test_another_job_starts_afresh_and_replaces_a_result_only_when_whole(interrupted):
    stores.save({interrupted: VALUES + 1}, job={"strength": 2})
    with dask.config.set(scheduler="sync"), pytest.raises(KeyboardInterrupt):
        stores.save({interrupted: counted([], fail_at=5)}, job={"strength": 3})
    assert_array_equal(zarr.open_array(interrupted), VALUES + 1)


def test_several_outputs_share_one_computation(tmp_path):
    lazy = counted(seen := [])
    stores.save({tmp_path / "a.zarr": lazy, tmp_path / "b.zarr": -lazy}, job=None)
    assert len(seen) == 12
    assert_array_equal(stores.open_array(tmp_path / "b.zarr"), -VALUES)


@pytest.mark.parametrize("name", ["out.zarr", "out.zarr.partial"])
def test_other_data_is_never_deleted(tmp_path, name):
    zarr.open_group(tmp_path / name).create_array("precious", data=VALUES)
    with pytest.raises(ValueError, match=name):
        stores.save({tmp_path / "out.zarr": VALUES}, job=None)
    assert_array_equal(stores.open_array(tmp_path / name), VALUES)


@pytest.mark.parametrize("version", [2, 3])
def test_an_array_of_a_group_is_chosen_by_key(tmp_path, version):
    group = zarr.open_group(tmp_path / "group", zarr_format=version)
    group.create_array("deep/scores", data=VALUES, attributes={"_ARRAY_DIMENSIONS": ["y", "x"]})
    group.create_array("other", data=-VALUES)
    assert_array_equal(stores.open_array(tmp_path / "group", "deep/scores"), VALUES)
    assert stores.dimension_names(tmp_path / "group", "deep/scores") == ("y", "x")
    with pytest.raises(ValueError, match=r"\['deep/scores', 'other'\].*--key"):
        stores.open_array(tmp_path / "group")


def test_a_stamp_changes_with_any_chunk(tmp_path):
    array = zarr.create_array(tmp_path / "in.zarr", data=VALUES + 1, chunks=(10, 10))
    before = stores.stamp(tmp_path / "in.zarr")
    assert stores.stamp(tmp_path / "in.zarr") == before
    array[29, 39] = 77
    assert stores.stamp(tmp_path / "in.zarr") != before


def test_any_view_of_a_mapped_file(tmp_path, rng, monkeypatch):
    monkeypatch.setattr(stores, "_MAPPED_BYTES", 1000)
    values = np.asfortranarray(rng.random((5, 30, 40)).astype(">f4"))
    np.save(tmp_path / "in.npy", values)
    raw = stores.raw_tiles(tmp_path / "in.npy", 128, values.shape, values.dtype, fortran=True)
    assert_array_equal(raw[1:, ::-1], values[1:, ::-1])
    assert_array_equal(raw[2, 3::4], values[2, 3::4])
    with pytest.raises(ValueError, match="too short"):
        stores.raw_tiles(tmp_path / "in.npy", 132, values.shape, values.dtype)


def test_a_cluster_that_loses_a_worker_gives_the_same_result(tmp_path, rng):
    scores = softmax(np.eye(4, dtype="f4")[np.arange(4000) // 50 % 4] + rng.normal(size=(24, 4000, 4)).astype("f4"), -1)
    zarr.create_array(tmp_path / "in.zarr", data=scores, chunks=(24, 200, 4))
    expected, ended = qf.refine_labels(scores).labels, []
    options = {"host": "127.0.0.1", "dashboard_address": None, "local_directory": tmp_path / "workers"}
    with (
        LocalCluster(n_workers=2, threads_per_worker=1, processes=True, **options) as cluster,
        dask.config.set({"quiverflow.tile-bytes": "4 MiB"}),
        stores.cluster(cluster.scheduler_address),
    ):
        worker = cluster.workers[0]

        def end_a_worker(done, total):
            if done == 1:
                worker.auto_restart = False
                os.kill(worker.pid, signal.SIGKILL)
                ended.append(total)

        labels = qf.refine_labels(stores.open_array(tmp_path / "in.zarr")).labels
        stores.save({tmp_path / "out.zarr": labels}, job=None, progress=end_a_worker)
    assert ended[0] >= 8
    assert np.mean(zarr.open_array(tmp_path / "out.zarr")[:] == expected) >= 0.9999
