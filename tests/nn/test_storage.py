import os

import pytest
import safetensors.torch
import torch

from quiverflow.nn.storage import load_module, save_module


def save(module, path, version=1, width=3):
    save_module(module, path, kind="Layer", version=version, config={"width": width})


def load(path, kind="Layer"):
    return load_module(path, lambda config: torch.nn.Linear(2, config["width"]), kind=kind, version=1)


@pytest.fixture
def path(tmp_path):
    save(torch.nn.Linear(2, 3), tmp_path / "layer.safetensors")
    return tmp_path / "layer.safetensors"


@pytest.mark.parametrize("dtype", [torch.bfloat16, torch.float32, torch.float64, torch.complex64])
def test_weights_come_back_exactly_and_can_be_trained(path, dtype):
    layer = torch.nn.Linear(2, 3, dtype=dtype)
    save(layer, path)
    stream = torch.get_rng_state()
    loaded = load(path)
    torch.testing.assert_close(loaded.state_dict(), layer.state_dict(), rtol=0, atol=0)
    assert loaded.weight.requires_grad
    assert torch.equal(torch.get_rng_state(), stream)


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (lambda content: content[:-5], "cut short"),
        (lambda content: b"", "cut short"),
        (lambda content: content[:-1] + bytes([content[-1] ^ 1]), "checksum"),
        (lambda content: content.replace(b'width\\": 3', b'width\\": 4'), "checksum"),
        (lambda content: safetensors.torch.save({"weight": torch.ones(1)}), "not saved by quiverflow"),
    ],
)
def test_a_damaged_file_is_refused(path, damage, message):
    path.write_bytes(damage(path.read_bytes()))
    with pytest.raises(ValueError, match=message):
        load(path)


def test_a_mismatched_file_is_refused(path):
    with pytest.raises(ValueError, match="kind 'Layer', not 'Other'"):
        load(path, kind="Other")
    save(torch.nn.Linear(2, 3), path, version=2)
    with pytest.raises(ValueError, match="format version 2"):
        load(path)
    save(torch.nn.Linear(2, 3), path, width=4)
    with pytest.raises(ValueError, match="does not describe a whole Layer"):
        load(path)


def test_a_failed_save_keeps_the_earlier_file(path, monkeypatch):
    def full_disk(descriptor):
        raise OSError("No space left on device")

    before = path.read_bytes()
    monkeypatch.setattr(os, "fsync", full_disk)
    with pytest.raises(OSError, match="No space"):
        save(torch.nn.Linear(2, 3), path)
    assert path.read_bytes() == before
    assert list(path.parent.iterdir()) == [path]


def test_a_private_file_stays_private(path):
    path.chmod(0o600)
    save(torch.nn.Linear(2, 3), path)
    assert path.stat().st_mode & 0o777 == 0o600
