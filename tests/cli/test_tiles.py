from pathlib import Path

import numpy as np
import pytest
import tifffile
import zarr
from distributed import LocalCluster

import quiverflow as qf
from quiverflow.io import stores

TIGHT = "--memory 0.00002"


@pytest.fixture
def expected(scores):
    return qf.refine_labels(scores)


def test_zarr_goes_in_and_out(run, scores, expected):
    zarr.create_array("scores.zarr", data=np.moveaxis(scores, -1, 0), chunks=(1, 16, 16))
    run("refine scores.zarr -o labels.zarr --probabilities soft.zarr --preview look.png")
    np.testing.assert_array_equal(zarr.open_array("labels.zarr")[:], expected.labels)
    np.testing.assert_allclose(zarr.open_array("soft.zarr")[:], np.moveaxis(expected.probabilities, -1, 0), atol=1e-3)


@pytest.mark.parametrize("name", ["scores.npy", "plain.tif", "packed.tif"])
def test_an_input_past_the_memory_limit_is_tiled_and_leaves_no_scratch(run, scores, expected, name):
    np.save("scores.npy", np.asfortranarray(scores))
    pages = np.moveaxis(scores, -1, 0)
    tifffile.imwrite("plain.tif", pages, byteorder=">", imagej=True, metadata={"axes": "ZYX"})
    tifffile.imwrite("packed.tif", scores, photometric="rgb", compression="zlib", tile=(16, 16))
    assert run(f"refine {name} {TIGHT} -o labels.npy")["tiled"]
    np.testing.assert_array_equal(np.load("labels.npy"), expected.labels)
    assert len(list(Path().iterdir())) == 4


def test_a_result_too_large_to_gather_must_be_a_store(refuse, scores):
    np.save("scores.npy", scores)
    assert "Write .zarr" in refuse("refine scores.npy --memory 0.000001 -o labels.npy")


def test_tiles_run_on_a_cluster(run, scores, expected):
    tifffile.imwrite("scores.tif", scores, photometric="rgb", compression="zlib")
    with LocalCluster(1, host="127.0.0.1", protocol="tcp://", processes=False, dashboard_address=None) as cluster:
        run(f"refine scores.tif --scheduler {cluster.scheduler_address} -o labels.zarr")
        assert cluster.workers[0].state.executed_count > 0
    np.testing.assert_array_equal(zarr.open_array("labels.zarr")[:], expected.labels)


@pytest.mark.parametrize(("period", "resumes"), [(360, True), (180, False)])
def test_an_interrupted_run_goes_on_only_if_it_is_the_same_job(invoke, run, monkeypatch, rng, period, resumes):
    np.save("angles.npy", rng.uniform(0, 180, (36, 48)).astype("f4"))
    left = []

    def interrupt(path, store):
        raise KeyboardInterrupt

    with monkeypatch.context() as patch:
        patch.setattr(stores, "_finish", interrupt)
        assert invoke("smooth angles angles.npy --period 360 -o out.zarr").exit_code == 130
    assert not Path("out.zarr").exists()
    save = stores.save
    monkeypatch.setattr(
        stores,
        "save",
        lambda arrays, job, progress: save(arrays, job=job, progress=lambda done, total: left.append(total - done)),
    )
    run(f"smooth angles angles.npy --period {period} -o out.zarr")
    assert (left[0] == 0) == resumes
