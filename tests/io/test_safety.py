import pytest

from quiverflow.io.safety import FileError, check_destinations, replacing


def test_a_failed_write_leaves_the_old_file_and_nothing_else(tmp_path):
    path = tmp_path / "labels.npy"
    path.write_text("old")
    with pytest.raises(FileError, match="No space"), replacing(path) as scratch:  # noqa: PT012
        scratch.write_text("half")
        raise OSError(28, "No space left on device")
    assert [(file, file.read_text()) for file in tmp_path.iterdir()] == [(path, "old")]


def test_a_private_file_stays_private_when_replaced(tmp_path):
    path = tmp_path / "labels.npy"
    path.touch(0o600)
    with replacing(path) as scratch:
        scratch.write_text("new")
    assert (path.read_text(), path.stat().st_mode & 0o777) == ("new", 0o600)


@pytest.mark.parametrize("output", ["in.npy", "sub/../in.npy", "soft.npy", "hard.npy", "a.zarr", "a.zarr/in/out.zarr"])
def test_no_name_for_an_input_is_overwritten(tmp_path, output):
    source, store = tmp_path / "in.npy", tmp_path / "a.zarr" / "in"
    source.touch()
    store.mkdir(parents=True)
    (tmp_path / "sub").mkdir()
    (tmp_path / "soft.npy").symlink_to(source)
    (tmp_path / "hard.npy").hardlink_to(source)
    check_destinations([tmp_path / "other.npy"], [source, store])
    with pytest.raises(FileError, match="overwrite the input"):
        check_destinations([tmp_path / output], [source, store])
