"""Where the calls of a run are made: in this process, in worker processes, or (see `cluster`) on Dask."""

import logging
import os
import pickle
import threading
from collections import deque
from collections.abc import Iterator, Sequence
from functools import cached_property, partial
from queue import SimpleQueue
from typing import TYPE_CHECKING, Any, Self

import cloudpickle

from mottrack.cores import default_workers
from mottrack.data.files import cache_folder
from mottrack.devices import list_devices
from mottrack.pipeline.worker import TIMEOUT_SECONDS, Call, Failure, Worker, attempt
from mottrack.plugin.component import Choice
from mottrack.progress import Step, progress_bars

if TYPE_CHECKING:  # `score` needs no loader, and starts sooner without its imports
    from mottrack.plugin.loader import Loader

_PRELOAD = ("mottrack.pipeline.job", "mottrack.engine.sequence")


class Executor:
    """Makes the calls in this process, which suits a debugger but survives no crash."""

    def __init__(self, loader: "Loader | None" = None) -> None:
        self.loader = loader
        self._progress = progress_bars()
        self._bars: dict[str, Any] = {}
        self._said: set[str] = set()
        self._lock = threading.Lock()

    def __enter__(self) -> Self:
        self._progress.start()
        return self

    def __exit__(self, *_: object) -> None:
        self._progress.stop()
        if self.loader:
            self.loader.close()

    def require(self, choices: Sequence[Choice]) -> None:
        """Refuse workers that would run other code than these components. Those on this machine cannot."""

    def run(self, calls: Sequence[Call], title: str = "", network: bool = False) -> Iterator[tuple[int, Any]]:
        """Yields (index, result) as each call ends. A call that raised, hung or crashed gives a `Failure`.

        Every call works on a copy of its arguments, so nothing that it does to them reaches another. Workers may
        start before the first result is asked for.

        Args:
            title: The name of a progress bar.
            network: The calls may run networks, so each device takes one at a time.
        """
        return self._follow(self._run(calls, network), title, len(calls)) if calls else iter(())

    def run_in_order(self, calls: Sequence[Call], title: str = "", network: bool = False) -> list[Any]:
        results = dict(self.run(calls, title, network))
        return [results[index] for index in range(len(calls))]

    def _follow(self, results: Iterator[tuple[int, Any]], title: str, count: int) -> Iterator[tuple[int, Any]]:
        bar = self._progress.add_task(title, total=count, visible=bool(title))
        try:
            for index, result in results:
                if isinstance(result, Exception):
                    raise result
                self._progress.advance(bar)
                yield index, result if isinstance(result, Failure) else pickle.loads(result)
        finally:
            with self._lock:
                for task in (bar, *self._bars.values()):
                    self._progress.remove_task(task)
                self._bars.clear()

    def _run(self, calls: Sequence[Call], network: bool) -> Iterator[tuple[int, Any]]:
        for index, call in enumerate(calls):
            yield index, attempt(self._packed(call).run, self._hear)

    def _packed(self, call: Call) -> Call:
        """The same call, which any process can read without importing a plugin. Its result is pickled."""
        # Unlike pickle, cloudpickle takes the lambdas and classes of a notebook, which a `Sequence` may hold.
        return Call(call.name, partial(_unpack_and_run, self.loader, cloudpickle.dumps(call.run)))

    def _hear(self, event: Any) -> None:
        with self._lock:
            if isinstance(event, Step):
                if event.bar not in self._bars:
                    self._bars[event.bar] = self._progress.add_task(f"  {event.bar}", total=event.total)
                self._progress.update(self._bars[event.bar], completed=event.done, visible=event.done < event.total)
            elif isinstance(event, logging.LogRecord) and event.msg not in self._said:  # workers tend to say the same
                self._said.add(event.msg)
                if (logger := logging.getLogger(event.name)).isEnabledFor(event.levelno):
                    logger.handle(event)


class LocalExecutor(Executor):
    """Makes the calls in worker processes. With several GPUs, each of the first workers sees one of them."""

    def __init__(
        self, loader: "Loader | None", jobs: int | None = None, timeout: float = TIMEOUT_SECONDS, fork: bool = False
    ) -> None:
        super().__init__(loader)
        self._jobs, self._timeout = jobs or default_workers(), timeout
        self._workers = [Worker({}, timeout=timeout, fork=True) for _ in range(self._jobs if fork else 0)]
        if not fork:
            self._hire()  # it starts up while the parent opens the data

    def __exit__(self, *_: object) -> None:
        for worker in self._workers:
            worker.close()
        super().__exit__()

    @cached_property
    def _devices(self) -> list[str]:
        return list_devices(self.loader.device if self.loader else "cpu")

    def _hire(self) -> None:
        environment = worker_environment()
        if self._workers and len(self._devices) > 1:  # the first worker takes the first GPU anyway
            index = int(self._devices[len(self._workers) % len(self._devices)].partition(":")[2])
            visible = os.environ.get("CUDA_VISIBLE_DEVICES")
            environment["CUDA_VISIBLE_DEVICES"] = visible.split(",")[index] if visible else str(index)
        self._workers.append(Worker(environment, _PRELOAD, self._timeout))

    def _run(self, calls: Sequence[Call], network: bool) -> Iterator[tuple[int, Any]]:
        waiting, results = deque(range(len(calls))), SimpleQueue[tuple[int, Any]]()

        def work(worker: Worker, is_new: bool) -> None:
            with worker.turn:
                if is_new:  # the others may finish all calls before this one has started up
                    worker.call(Call("a new worker", os.getpid), self._hear)
                while not worker.closed:
                    try:
                        index = waiting.popleft()
                    except IndexError:
                        return
                    try:
                        result = worker.call(self._packed(calls[index]), self._hear)
                    except Exception as error:
                        result = error
                    if network and isinstance(result, Failure):
                        worker.stop()  # a fault on a GPU spoils every later call in its process
                    results.put((index, result))

        for position in range(min(self._jobs, len(calls), len(self._devices) if network else self._jobs)):
            if is_new := position == len(self._workers):
                self._hire()
            threading.Thread(target=work, args=(self._workers[position], is_new), daemon=True).start()
        return (results.get() for _ in calls)


def worker_environment() -> dict[str, str]:
    # NumPy's matrices here are small, and its idle threads would spin on the cores of the other workers.
    return {"MOTTRACK_CACHE": str(cache_folder().absolute()), "OPENBLAS_NUM_THREADS": "1"}


def _unpack_and_run(loader: "Loader | None", request: bytes) -> bytes:
    if loader:
        _ = loader.registry  # imports the plugin files, which may define classes that the request holds
    return bytes(cloudpickle.dumps(pickle.loads(request)()))
