import numpy as np
import pytest
import safetensors.torch
import torch

from mottrack.errors import InputError
from mottrack_plugins.embedders.checkpoints import load_strictly, read_state

STATE = {"weight": torch.ones(2, 3), "bias": torch.zeros(2)}


class MakesAFile:
    def __init__(self, path):
        self.path = path

    def __reduce__(self):
        return open, (str(self.path), "w")


@pytest.mark.parametrize("zipped", [True, False])
def test_loading_runs_no_code(tmp_path, zipped):
    content = {"state_dict": STATE, "meta": MakesAFile(tmp_path / "made")}
    torch.save(content, tmp_path / "model.pth", _use_new_zipfile_serialization=zipped)
    with pytest.raises(InputError, match="Python objects"):
        read_state(tmp_path / "model.pth")
    assert not (tmp_path / "made").exists()


def test_a_checkpoint_from_numpy_1_loads(tmp_path):
    path = tmp_path / "model.pth.tar"
    torch.save({"state_dict": STATE, "rank1": np.float64(0.9)}, path, _use_new_zipfile_serialization=False)
    assert b"numpy._core" in path.read_bytes()
    path.write_bytes(path.read_bytes().replace(b"numpy._core", b"numpy.core"))
    assert read_state(path).keys() == STATE.keys()


@pytest.mark.parametrize("name", ["model.safetensors", "no-suffix"])
def test_safetensors_are_told_by_content(tmp_path, name):
    safetensors.torch.save_file(STATE, tmp_path / name)
    assert torch.equal(read_state(tmp_path / name)["weight"], STATE["weight"])


def test_files_that_hold_no_weights_are_named(tmp_path):
    path = tmp_path / "model.pth"
    torch.save([1, 2], path)
    whole = path.read_bytes()
    for content in (whole, whole[:200], b"", b"<!DOCTYPE html><p>Quota exceeded"):
        path.write_bytes(content)
        with pytest.raises(InputError, match=r"model\.pth"):
            read_state(path)


@pytest.mark.parametrize(
    ("state", "fault"),
    [
        ({"weight": STATE["weight"]}, "1 missing, such as 'bias'"),
        (STATE | {"scale": torch.ones(1)}, "1 unexpected"),
        (STATE | {"bias": torch.ones(5)}, "another shape"),
        (STATE | {"bias": torch.full((2,), torch.nan)}, "not finite"),
    ],
)
def test_every_weight_must_fit(tmp_path, state, fault):
    with pytest.raises(InputError, match=fault):
        load_strictly(torch.nn.Linear(3, 2), state, tmp_path)
