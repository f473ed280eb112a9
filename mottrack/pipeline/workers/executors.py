"""Where the calls of a run are made: in this process, in worker processes, or (see `cluster`) on Dask."""

import logging
import os
import pickle
import threading
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from functools import cached_property
from queue import SimpleQueue
from typing import Any, Self

import cloudpickle
from rich.progress import TaskID

from mottrack.cores import default_workers
from mottrack.data.files import cache_folder
from mottrack.devices import list_devices
from mottrack.pipeline.workers.toolbox import Toolbox
from mottrack.pipeline.workers.worker import Failure, Worker, attempt
from mottrack.plugin.component import Choice
from mottrack.progress import progress_bars

_PRELOAD = ("mottrack.pipeline.comparison.jobs", "mottrack.engine.sequence")

Function = Callable[[Any], Any]


class Executor:
    """Makes the calls in this process, which suits a debugger but does not survive a crash.

    Attributes:
        slots: How many calls run at once.
    """

    slots = 1

    def __init__(self, toolbox: Toolbox) -> None:
        self.toolbox = toolbox
        self._progress = progress_bars()
        self._bars: dict[str, TaskID] = {}
        self._said: set[str] = set()
        self._lock = threading.Lock()

    def __enter__(self) -> Self:
        self._progress.start()
        return self

    def __exit__(self, *_: object) -> None:
        self._progress.stop()
        self.toolbox.close()

    def require(self, choices: Sequence[Choice]) -> None:
        """Refuse workers that would run other code than these components. Those on this machine cannot."""

    def rehearse(self, function: Function, item: Any) -> None:
        """Name a call that loads what later calls need. A new worker makes it before it takes any of them."""

    def map(
        self, function: Function, items: Sequence[Any], network: bool = False, title: str = ""
    ) -> Iterator[tuple[int, Any]]:
        """Yields (index, result) as each call ends. A call that raised or crashed gives a `Failure`.

        Every call gets its own copy of its item, so nothing that it does to it reaches another. Workers may start
        before the first result is asked for.

        Args:
            function: Defined at the top of a module.
            network: The calls may run networks, so each device takes one at a time.
            title: The name of a progress bar.
        """
        return self._follow(self._map(function, items, network), title, len(items)) if items else iter(())

    def _follow(self, results: Iterator[tuple[int, Any]], title: str, count: int) -> Iterator[tuple[int, Any]]:
        bar = self._progress.add_task(title, total=count, visible=bool(title))
        try:
            for index, result in results:
                if isinstance(result, Exception):
                    raise result
                self._progress.advance(bar)
                yield index, result
        finally:
            with self._lock:
                for task in (bar, *self._bars.values()):
                    self._progress.remove_task(task)
                self._bars.clear()

    def _map(self, function: Function, items: Sequence[Any], network: bool) -> Iterator[tuple[int, Any]]:
        for index, item in enumerate(items):
            yield index, attempt(unpack_and_call, self._pack(function, item), self._hear)

    def _pack(self, function: Function, item: Any) -> tuple[Toolbox, bytes]:
        # Unlike pickle, it also takes the lambdas and classes of a notebook, which a `Sequence` may hold.
        return self.toolbox, cloudpickle.dumps((function, item))

    def _hear(self, event: Any) -> None:
        if event is None:
            return
        with self._lock:
            if not isinstance(event, logging.LogRecord):
                name, done, total = event
                if name not in self._bars:
                    self._bars[name] = self._progress.add_task(f"  {name}", total=total, completed=done)
                self._progress.update(self._bars[name], completed=done, visible=done < total)
            elif event.msg not in self._said:  # every worker tends to say the same
                self._said.add(event.msg)
                if (logger := logging.getLogger(event.name)).isEnabledFor(event.levelno):
                    logger.handle(event)


class LocalExecutor(Executor):
    """Makes the calls in worker processes. With several GPUs, each worker sees one of them."""

    def __init__(self, toolbox: Toolbox, jobs: int | None = None) -> None:
        super().__init__(toolbox)
        self.slots = jobs or default_workers()
        self._workers: list[Worker] = []
        self._rehearsal: tuple[Toolbox, bytes] | None = None
        self._hire()  # it starts up while the parent opens the data

    def __exit__(self, *_: object) -> None:
        for worker in self._workers:
            worker.close()
        super().__exit__()

    def rehearse(self, function: Function, item: Any) -> None:
        self._rehearsal = self._pack(function, item)

    @cached_property
    def _devices(self) -> int:
        return len(list_devices(self.toolbox.device))

    def _hire(self) -> None:
        environment = worker_environment()
        if self._workers and self._devices > 1:  # the first worker takes the first GPU anyway
            visible = os.environ.get("CUDA_VISIBLE_DEVICES")
            gpus = visible.split(",") if visible else range(self._devices)
            environment["CUDA_VISIBLE_DEVICES"] = str(gpus[len(self._workers) % self._devices])
        self._workers.append(Worker(environment, _PRELOAD))

    def _map(self, function: Function, items: Sequence[Any], network: bool) -> Iterator[tuple[int, Any]]:
        waiting, results = deque(range(len(items))), SimpleQueue[tuple[int, Any]]()

        def work(worker: Worker, is_new: bool) -> None:
            with worker.turn:
                if is_new and self._rehearsal:
                    worker.call(unpack_and_call, self._rehearsal, self._hear)
                while not worker.closed:
                    try:
                        index = waiting.popleft()
                    except IndexError:
                        return
                    try:
                        result = worker.call(unpack_and_call, self._pack(function, items[index]), self._hear)
                    except Exception as error:
                        result = error
                    if network and isinstance(result, Failure):
                        worker.stop()  # a fault on a GPU spoils every later call in its process
                    results.put((index, result))

        for position in range(min(self.slots, len(items), self._devices if network else self.slots)):
            if is_new := position == len(self._workers):
                self._hire()
            threading.Thread(target=work, args=(self._workers[position], is_new), daemon=True).start()
        return (results.get() for _ in items)


def open_executor(toolbox: Toolbox, jobs: int | None = None, scheduler: str | None = None) -> Executor:
    if scheduler:
        from mottrack.pipeline.workers.cluster import DaskExecutor

        return DaskExecutor(toolbox, scheduler)
    return Executor(toolbox) if jobs == 0 else LocalExecutor(toolbox, jobs)


def worker_environment() -> dict[str, str]:
    # NumPy's matrices here are small, and its idle threads would spin on the cores of the other workers.
    return {"MOTTRACK_CACHE": str(cache_folder().absolute()), "OPENBLAS_NUM_THREADS": "1"}


def unpack_and_call(packed: tuple[Toolbox, bytes]) -> Any:
    toolbox, request = packed
    _ = toolbox.registry  # imports the plugin files, which may define classes that the request holds
    function, item = pickle.loads(request)
    return function(item)
