import subprocess
import sys
import threading
from types import SimpleNamespace

import numpy as np
import pytest
import torch

from mottrack import devices
from mottrack.errors import InputError


def test_auto_agrees_with_torch():
    expected = "cuda" if torch.cuda.is_available() else "cpu"
    assert devices.numerics("auto") == expected
    assert devices.resolve_device("auto").startswith(expected)
    assert len(devices.list_devices("auto")) == max(1, torch.cuda.device_count())


def test_keys_and_lists_need_no_torch():
    devices._gpus.cache_clear()
    devices.numerics("auto")  # with a GPU, torch is asked once for its kernels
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


class Driver:
    """Answers as NVIDIA's driver does, through pointers."""

    def __init__(self, version, capabilities):
        self.version, self.capabilities = version, capabilities

    def cuInit(self, flags):
        return 0 if self.capabilities else 100

    def cuDriverGetVersion(self, answer):
        answer[0] = self.version

    def cuDeviceGetCount(self, answer):
        answer[0] = len(self.capabilities)

    def cuDeviceGet(self, answer, index):
        answer[0] = index

    def cuDeviceGetAttribute(self, answer, attribute, gpu):
        answer[0] = self.capabilities[gpu][attribute - 75]


CUDA_13 = {"__version__": "2.14.1+cu130", "cuda": "13.0", "hip": None}
V100, RTX_4090, H100 = (7, 0), (8, 9), (9, 0)


@pytest.fixture
def machine(monkeypatch):
    """Pretends that there are GPUs. None of this has run on one."""

    def pretend(version, capabilities, build=CUDA_13):
        driver = Driver(version, capabilities)
        library = SimpleNamespace(**vars(devices.ctypes) | {"CDLL": lambda name: driver})
        monkeypatch.setattr(devices, "ctypes", library)
        monkeypatch.setattr(devices, "_torch_build", lambda: build)
        monkeypatch.setattr(torch.cuda, "get_arch_list", lambda: ["sm_75", "sm_86", "sm_90", "compute_120"])
        monkeypatch.setattr(torch.cuda, "is_available", lambda: True)
        monkeypatch.setenv("MOTTRACK_GPU_NOTICE", "")
        devices._gpus.cache_clear()

    yield pretend
    devices._gpus.cache_clear()


@pytest.mark.parametrize(
    ("version", "gpu", "build", "reason"),
    [
        (12040, H100, CUDA_13, "driver is for CUDA 12, too old"),
        (13000, V100, CUDA_13, "no kernels for the GPU cuda:0"),
        (13000, (8, 0), CUDA_13, "no kernels"),
        (13000, (10, 0), CUDA_13, "no kernels"),
        (13000, H100, CUDA_13 | {"cuda": None}, "built without CUDA"),
        (13000, H100, None, "[torch]"),
    ],
)
def test_a_gpu_that_torch_cannot_use_is_passed_over_and_named_once(machine, caplog, version, gpu, build, reason):
    machine(version, [gpu], build)
    assert [devices.resolve_device("auto"), devices.resolve_device("auto"), devices.numerics("auto")] == ["cpu"] * 3
    assert [reason in message for message in caplog.messages] == [True]
    with pytest.raises(InputError) as refusal:
        devices.check_device("cuda")
    assert reason in str(refusal.value)


@pytest.mark.parametrize("gpu", [RTX_4090, H100, (13, 0)])
def test_a_gpu_with_kernels_is_taken_without_a_word(machine, caplog, gpu):
    machine(13010, [gpu])
    assert devices.resolve_device("auto") == "cuda:0"
    assert not caplog.messages


def test_of_several_gpus_the_usable_ones_are_taken(machine):
    machine(13000, [V100, H100, H100])
    assert devices.list_devices("auto") == ["cuda:1", "cuda:2"]
    assert devices.resolve_device("cuda") == "cuda:1"
    with pytest.raises(InputError, match="cpu or cuda:1 or cuda:2"):
        devices.resolve_device("cuda:0")


def test_torch_is_asked_for_its_kernels_once(machine, monkeypatch):
    machine(13000, [H100])
    devices.numerics("auto")
    machine(13000, [H100])
    monkeypatch.delattr(torch.cuda, "get_arch_list")
    assert devices.numerics("auto") == "cuda"


def test_auto_leaves_a_macs_gpu_alone(machine, monkeypatch):
    machine(0, [])
    monkeypatch.setattr(devices, "sys", SimpleNamespace(platform="darwin"))
    monkeypatch.setattr(torch.backends.mps, "is_available", lambda: True)
    assert (devices.resolve_device("auto"), devices.resolve_device("mps")) == ("cpu", "mps")


@pytest.mark.parametrize("device", ["cuda:0", "mps"])
def test_all_networks_of_a_gpu_share_one_thread(device):
    def network(batch):
        return threading.current_thread()

    def nested(batch):
        return devices.Batcher(1, device).run(network, batch)[0]

    def chunk(function):
        yield from devices.Batcher(1, device).run(function, range(2))

    threads = {thread for function in (network, nested, network) for thread in devices.prefetch(chunk(function))}
    assert threads == set(chunk(network))
    assert len(threads) == 1
    assert devices.Batcher(1).run(network, range(1)) == [threading.current_thread()]


def test_a_batch_that_must_not_change_stops_with_the_option_named():
    def too_large(batch):
        raise torch.OutOfMemoryError("CUDA out of memory.")

    with pytest.raises(InputError, match="batch_size=4"):
        devices.Batcher(8, "cuda", halves=False).run(too_large, range(8))


def test_full_precision_turns_tf32_off_and_back_on():
    with devices.full_precision(False):
        assert torch.backends.cudnn.conv.fp32_precision == "tf32"
    with devices.full_precision():
        assert torch.backends.cudnn.conv.fp32_precision != "tf32"
        assert not torch.backends.cudnn.allow_tf32
    assert torch.backends.cudnn.allow_tf32
