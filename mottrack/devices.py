"""Where networks run, and how data gets there. torch is imported only once a tensor is needed."""

import ctypes
import logging
import os
import re
import runpy
import sys
import threading
from collections import deque
from collections.abc import Callable, Generator, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import AbstractContextManager, contextmanager, nullcontext
from dataclasses import dataclass
from functools import cache
from importlib.util import find_spec
from pathlib import Path
from typing import Any, NamedTuple, TypeVar

import numpy as np
from numpy.typing import NDArray

from mottrack.cores import usable_cores
from mottrack.data.files import cache_folder, write_atomically
from mottrack.errors import InputError
from mottrack.extras import install_command, require

log = logging.getLogger(__name__)
T = TypeVar("T")

_GET_TORCH = "https://pytorch.org/get-started/locally/ names the build to install"
_SAID = "MOTTRACK_GPU_NOTICE"  # in the environment, so that worker processes do not repeat it
_CAPABILITY_MAJOR, _CAPABILITY_MINOR = 75, 76  # CUdevice_attribute in cuda.h

# cuDNN keeps its plans for each thread and never frees them, and mps must not be used by two threads at once.
_GPU_THREAD = ThreadPoolExecutor(1, "mottrack-gpu")


class _Gpus(NamedTuple):
    """The indices of the CUDA devices that torch can use, and why it cannot use the others."""

    usable: tuple[int, ...] = ()
    obstacle: str = ""


def resolve_device(name: str) -> str:
    """Turn ``auto``, ``cpu``, ``cuda[:N]`` or ``mps`` into a device that torch can use."""
    check_device(name)
    device = list_devices(name)[0]
    if device != "cpu":
        import torch

        if not (torch.backends.mps if device == "mps" else torch.cuda).is_available():
            raise InputError(f"torch cannot use the device {device}. Use --device cpu.")
    return device


def check_device(name: str) -> None:
    """Refuse a GPU that cannot be used, and say once why ``auto`` passes one over."""
    asked = _parse(name)
    if asked == "mps":
        require("torch", "The device mps")
    elif asked == "auto":
        if _gpus().obstacle:
            _warn_once(f"Networks run on {', '.join(list_devices(asked))}. {_gpus().obstacle}")
    elif asked != "cpu":
        usable = [f"cuda:{index}" for index in _gpus().usable]
        if list_devices(asked)[0] not in usable:
            choices = " or ".join(["cpu", *usable])
            raise InputError(f"There is no usable device {asked}. Use --device {choices}. {_gpus().obstacle}".strip())


def numerics(name: str) -> str:
    """What a cache key must hold of the device: its kind, which decides the runtime and the precision."""
    asked = _parse(name)
    return (list_devices(asked)[0] if asked == "auto" else asked).partition(":")[0]


def list_devices(name: str) -> list[str]:
    """Every device that `name` allows: all usable GPUs for ``auto`` and ``cuda``.

    ``auto`` never takes mps, which lacks operations that some of the networks need.
    """
    asked = _parse(name)
    if asked not in ("auto", "cuda"):
        return [asked]
    return [f"cuda:{index}" for index in _gpus().usable] or ["cpu" if asked == "auto" else "cuda:0"]


def _parse(name: str) -> str:
    name = str(name).strip().lower()
    if not re.fullmatch(r"auto|cpu|mps|cuda(:(0|[1-9][0-9]*))?", name):
        raise InputError(f"There is no device {name!r}. Choose from: auto, cpu, cuda, cuda:N, mps.")
    return name


def _warn_once(message: str) -> None:
    if os.environ.get(_SAID) != message:
        os.environ[_SAID] = message
        log.warning("%s", message)


@cache
def _gpus() -> _Gpus:
    """Asks the driver, since importing torch takes longer than a whole cached comparison."""
    build = _torch_build()
    if build and build["hip"]:  # torch calls AMD's GPUs cuda too; only the first is counted
        return _Gpus((0,) if os.access("/dev/kfd", os.W_OK) else ())
    driver_version, capabilities = _ask_driver()
    if not capabilities:
        return _Gpus()
    if build is None:
        return _Gpus((), f"The GPU needs torch. Run: {install_command('torch')}")
    torch = f"torch {build['__version__']}"
    if not build["cuda"]:
        return _Gpus((), f"{torch} is built without CUDA; {_GET_TORCH}.")
    if driver_version < int(build["cuda"].partition(".")[0]):
        return _Gpus((), f"The GPU's driver is for CUDA {driver_version}, too old for {torch}; {_GET_TORCH}.")
    kernels = _torch_kernels(build["__version__"])
    usable = tuple(index for index, capability in enumerate(capabilities) if _can_run(capability, kernels))
    if others := [f"cuda:{index}" for index in range(len(capabilities)) if index not in usable]:
        return _Gpus(usable, f"{torch} has no kernels for the GPU {', '.join(others)}; {_GET_TORCH}.")
    return _Gpus(usable)


def _torch_build() -> dict[str, Any] | None:
    """The contents of `torch.version`, or None without torch."""
    package = find_spec("torch")
    return runpy.run_path(str(Path(package.origin).with_name("version.py"))) if package and package.origin else None


def _ask_driver() -> tuple[int, list[int]]:
    """The major CUDA version of NVIDIA's driver, and each visible GPU's compute capability: 86 for 8.6."""
    try:
        driver = ctypes.CDLL("nvcuda.dll" if sys.platform == "win32" else "libcuda.so.1")
    except OSError:
        return 0, []

    def ask(function: Any, *arguments: int) -> int:
        answer = ctypes.c_int()
        function(ctypes.pointer(answer), *arguments)
        return answer.value

    count = ask(driver.cuDeviceGetCount) if driver.cuInit(0) == 0 else 0
    gpus = [ask(driver.cuDeviceGet, index) for index in range(count)]
    read = driver.cuDeviceGetAttribute
    capabilities = [10 * ask(read, _CAPABILITY_MAJOR, gpu) + ask(read, _CAPABILITY_MINOR, gpu) for gpu in gpus]
    return ask(driver.cuDriverGetVersion) // 1000, capabilities


def _torch_kernels(version: str) -> str:
    """What this torch is compiled for, such as "sm_86 compute_90". Only torch knows, so its answer is cached."""
    kept = cache_folder() / "networks" / f"torch-{version}.txt"
    if kept.is_file():
        return kept.read_text()
    import torch

    kernels = " ".join(torch.cuda.get_arch_list())
    if kernels:
        with write_atomically(kept) as temporary:
            temporary.write_text(kernels)
    return kernels


def _can_run(capability: int, kernels: str) -> bool:
    """Machine code (sm) runs on later GPUs of the same major version, and PTX (compute) on all later ones."""
    return any(
        int(built) <= capability and (kind == "compute" or int(built) // 10 == capability // 10)
        for kind, built in re.findall(r"(sm|compute)_(\d+)", kernels)
    )


def cpu_threads() -> int:
    """How many threads a network may use: ``OMP_NUM_THREADS``, torch's setting, or the cores this process has."""
    asked = os.environ.get("OMP_NUM_THREADS", "")
    if asked.isdecimal() and int(asked) > 0:
        return int(asked)
    if "torch" in sys.modules:
        return int(sys.modules["torch"].get_num_threads())
    return usable_cores()


def upload(values: Any, device: str) -> Any:
    """An array or tensor as a tensor on `device`. A copy to CUDA goes through pinned memory and does not block."""
    import torch

    if isinstance(values, torch.Tensor):
        return values.to(device)
    pinned = device.startswith("cuda")
    # Staging also accepts the read-only and reversed arrays that torch.from_numpy does not.
    staged = torch.empty(values.shape, dtype=getattr(torch, values.dtype.name), pin_memory=pinned)
    staged.numpy()[...] = values
    return staged.to(device, non_blocking=pinned)


def download(values: Any) -> NDArray[Any]:
    """A tensor on any device, or anything array-like, as an array."""
    return values.detach().cpu().numpy() if hasattr(values, "detach") else np.asarray(values)


def half_precision(device: str, enabled: bool = True) -> AbstractContextManager[Any]:
    """Convolutions and matrix products in float16 on CUDA, where autocast keeps norms and sums in float32."""
    import torch

    return torch.autocast("cuda", torch.float16) if enabled and device.startswith("cuda") else nullcontext()


@contextmanager
def full_precision(enabled: bool = True) -> Iterator[None]:
    """True float32. Left to itself, cuDNN rounds to TF32, which has no more digits than float16."""
    import torch

    allowed = torch.backends.cudnn.allow_tf32
    torch.backends.cudnn.allow_tf32 = allowed and not enabled
    try:
        yield
    finally:
        torch.backends.cudnn.allow_tf32 = allowed


@dataclass
class Batcher:
    """Runs a function over batches of at most `size`. For a GPU it does so in the process's one GPU thread.

    Attributes:
        halves: Whether `size` is halved for good when memory runs out. A GPU rounds differently at each batch size,
            so where results must be the same in every run, running out is an error.
    """

    size: int
    device: str = "cpu"
    halves: bool = True

    def run(self, function: Callable[[Any], T], items: Any) -> list[T]:
        """The result for each consecutive slice of `items`."""
        # A plugin that runs another network is in the GPU thread already.
        if numerics(self.device) == "cpu" or threading.current_thread().name.startswith("mottrack-gpu"):
            return self._run(function, items)
        return _GPU_THREAD.submit(self._run, function, items).result()

    def _run(self, function: Callable[[Any], T], items: Any) -> list[T]:
        results: list[T] = []
        start = 0
        while batch_length := min(self.size, len(items) - start):
            try:
                results.append(function(items[start : start + batch_length]))
                start += batch_length
            except (MemoryError, RuntimeError) as error:
                if batch_length == 1 or not _is_out_of_memory(error):
                    raise
                if not self.halves:
                    raise InputError(
                        f"The GPU has too little memory for {batch_length} frames at a time. "
                        f"Give the detector the option batch_size={batch_length // 2}."
                    ) from error
                self.size = batch_length // 2
                log.info("Out of memory; going on with batches of %d.", self.size)
        return results


def _is_out_of_memory(error: Exception) -> bool:
    # torch has an exception class for CUDA's allocator only; MPS and the CPU raise a plain RuntimeError.
    return isinstance(error, MemoryError) or bool(re.search("out of memory|can't allocate memory", str(error)))


def prefetch(items: Iterable[T], ahead: int = 8) -> Generator[T, None, None]:
    """Iterate in a background thread, at most `ahead` items early. An error arrives in its turn."""
    iterator = iter(items)
    end: Any = object()
    pool = ThreadPoolExecutor(1, "mottrack-prefetch")
    try:
        pending = deque(pool.submit(next, iterator, end) for _ in range(ahead))
        while (item := pending.popleft().result()) is not end:
            pending.append(pool.submit(next, iterator, end))
            yield item
    finally:
        pool.shutdown(cancel_futures=True)
