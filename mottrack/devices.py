"""Where networks run, and how data gets there. torch is imported only once a tensor is needed."""

import ctypes
import logging
import os
import platform
import re
import runpy
import sys
from collections import deque
from collections.abc import Callable, Generator, Iterable
from concurrent.futures import ThreadPoolExecutor
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass
from functools import cache
from importlib.util import find_spec
from pathlib import Path
from typing import Any, TypeVar

import numpy as np
from numpy.typing import NDArray

from mottrack.cores import usable_cores
from mottrack.errors import InputError

log = logging.getLogger(__name__)
T = TypeVar("T")


def resolve_device(name: str) -> str:
    """Turn ``auto``, ``cpu``, ``cuda[:N]`` or ``mps`` into a device that torch can use."""
    kind, _, index = _expand(name).partition(":")
    if kind == "cpu":
        return kind
    import torch

    if kind == "mps":
        if not torch.backends.mps.is_available():
            raise InputError("torch finds no Apple GPU (mps). Use --device cpu.")
        return kind
    count = torch.cuda.device_count() if torch.cuda.is_available() else 0
    if int(index or 0) >= count:
        raise InputError(f"There is no device cuda:{index or 0}: torch finds {count} usable GPUs. Use --device cpu.")
    return f"cuda:{index or 0}"


def numerics(name: str) -> str:
    """What a cache key must hold of the device: its kind, which decides the runtime and the precision."""
    return _expand(name).partition(":")[0]


def list_devices(name: str) -> list[str]:
    """Every device that `name` allows: all visible GPUs for ``auto`` and ``cuda``. Does not import torch."""
    device = _expand(name)
    return [f"cuda:{index}" for index in range(max(1, _cuda_devices()))] if device == "cuda" else [device]


def _expand(name: str) -> str:
    name = str(name).strip().lower()
    if not re.fullmatch(r"auto|cpu|mps|cuda(:(0|[1-9][0-9]*))?", name):
        raise InputError(f"There is no device {name!r}. Choose from: auto, cpu, cuda, cuda:N, mps.")
    return _best_device() if name == "auto" else name


def _best_device() -> str:
    if sys.platform == "darwin":
        return "mps" if platform.machine() == "arm64" else "cpu"
    return "cuda" if _cuda_devices() else "cpu"


@cache
def _cuda_devices() -> int:
    """Asks the driver, since importing torch takes longer than a whole cached comparison."""
    package = find_spec("torch")
    if package is None or package.origin is None:
        return 0
    build = runpy.run_path(str(Path(package.origin).with_name("version.py")))
    if build["hip"]:  # torch calls AMD's GPUs cuda too; only the first is counted
        return int(os.access("/dev/kfd", os.W_OK))
    try:
        driver = ctypes.CDLL("nvcuda.dll" if sys.platform == "win32" else "libcuda.so.1")
    except OSError:
        return 0
    version, count = ctypes.c_int(), ctypes.c_int()
    driver.cuDriverGetVersion(ctypes.byref(version))  # 1000 * major + 10 * minor
    if build["cuda"] and version.value // 1000 >= int(build["cuda"].split(".")[0]) and driver.cuInit(0) == 0:
        driver.cuDeviceGetCount(ctypes.byref(count))
    return count.value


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


@dataclass
class Batcher:
    """Runs a function over batches of at most `size`, which is halved for good whenever memory runs out."""

    size: int

    def run(self, function: Callable[[Any], T], items: Any) -> list[T]:
        """The result for each consecutive slice of `items`."""
        results: list[T] = []
        start = 0
        while batch_length := min(self.size, len(items) - start):
            try:
                results.append(function(items[start : start + batch_length]))
                start += batch_length
            except (MemoryError, RuntimeError) as error:
                if batch_length == 1 or not _is_out_of_memory(error):
                    raise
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
