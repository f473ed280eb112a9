import subprocess
import sys
import threading

import numpy as np
import pytest
import torch

from mottrack import devices
from mottrack.errors import InputError


def test_auto_agrees_with_torch():
    expected = "cuda" if torch.cuda.is_available() else "mps" if torch.backends.mps.is_available() else "cpu"
    assert devices.numerics("auto") == expected
    assert devices.resolve_device("auto").startswith(expected)
    assert len(devices.list_devices("auto")) == max(1, torch.cuda.device_count())


def test_keys_and_lists_need_no_torch():
    code = (
        "import sys; from mottrack.devices import *;"
        "numerics('auto'), list_devices('auto'), resolve_device('cpu');"
        "assert numerics('CUDA:1') == 'cuda' and list_devices('cuda:1') == ['cuda:1'];"
        "assert 'torch' not in sys.modules"
    )
    subprocess.run([sys.executable, "-c", code], check=True)


@pytest.mark.parametrize("name", ["gpu", "cuda:x", "0", "", "cuda:99"])
def test_a_missing_device_is_an_error(name):
    with pytest.raises(InputError, match="cpu"):
        devices.resolve_device(name)


def test_upload_takes_any_layout():
    picture = np.arange(24, dtype=np.uint8).reshape(2, 4, 3)[..., ::-1]
    picture.flags.writeable = False
    assert (devices.download(devices.upload(picture, "cpu")) == picture).all()


@pytest.mark.parametrize("error", [torch.OutOfMemoryError("CUDA out of memory."), MemoryError()])
def test_out_of_memory_halves_the_batch_and_loses_nothing(error):
    def at_most_five(batch):
        if len(batch) > 5:
            raise error
        return list(batch)

    batcher = devices.Batcher(64)
    assert np.concatenate(batcher.run(at_most_five, range(20))).tolist() == list(range(20))
    assert batcher.size == 5


@pytest.mark.parametrize(("error", "calls"), [(RuntimeError("wrong shape"), 1), (MemoryError(), 3)])
def test_errors_that_halving_cannot_cure_are_raised(error, calls):
    tried = []

    def fail(batch):
        tried.append(batch)
        raise error

    with pytest.raises(type(error)):
        devices.Batcher(4).run(fail, range(4))
    assert len(tried) == calls


def test_prefetch_works_ahead_within_its_bound_and_stops_when_closed():
    made, is_ahead = [], threading.Event()

    def endless():
        while True:
            made.append(len(made))
            if len(made) == 4:
                is_ahead.set()
            yield made[-1]

    items = devices.prefetch(endless(), ahead=3)
    assert next(items) == 0
    assert is_ahead.wait(60)
    items.close()
    assert len(made) == 4
