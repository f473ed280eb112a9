"""Makes a run's calls on a Dask cluster. mottrack only connects to the scheduler, and listens on no port.

A Dask worker passes each call on to a child process. A crashing plugin therefore takes no worker down, and each run
gets the code that is on disk now, not what a long-lived worker once imported.
"""

import asyncio
import logging
import threading
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, nullcontext, suppress
from dataclasses import dataclass, replace
from functools import cache, partial
from importlib.metadata import version
from itertools import islice
from typing import Any, Self

import distributed
from distributed.comm import CommClosedError

from mottrack.errors import MottrackError, RunError
from mottrack.pipeline.execute import Executor, worker_environment
from mottrack.pipeline.worker import Call, Failure, Worker
from mottrack.plugin.component import Choice
from mottrack.plugin.loader import Loader
from mottrack.plugin.sources import core_digest, source_digest

log = logging.getLogger(__name__)

GPU_RESOURCE = "GPU"
_CALLS_PER_THREAD = 3  # submitted at a time, so that the scheduler never holds the boxes of the whole grid

Requirements = tuple[tuple[str, str, str], ...]  # the kind, name and identity of each component


@dataclass(frozen=True)
class _Session:
    """What all calls of one run share."""

    loader: Loader
    environment: dict[str, str]
    timeout: float
    required: Requirements = ()


class DaskExecutor(Executor):
    """A call on a worker that dies is made again on another."""

    def __init__(self, loader: Loader, address: str, timeout: float) -> None:
        super().__init__(loader)
        self._session, self._address = _Session(loader, worker_environment(), timeout), address
        self._cleanup = ExitStack()

    def __enter__(self) -> Self:
        with ExitStack() as cleanup:
            # Dask logs a lost connection with tracebacks. The error that follows says the same in a line.
            for dask_log in map(logging.getLogger, ("distributed", "distributed.client", "tornado.application")):
                cleanup.callback(dask_log.setLevel, dask_log.level)
                dask_log.setLevel(logging.CRITICAL)
            try:
                self._client = distributed.Client(
                    self._address, timeout=10, set_as_default=False, direct_to_workers=False
                )
            except (OSError, ValueError) as error:
                raise RunError(f"No Dask scheduler answers at {self._address}: {error}") from error
            cleanup.callback(self._client.close)
            self._check_versions()
            self._cleanup = cleanup.pop_all()
        return super().__enter__()

    def __exit__(self, *_: object) -> None:
        super().__exit__()
        with self._cleanup, suppress(OSError):
            if self._client.status == "running":
                self._client.run(_close_children, self._session.loader.run, on_error="ignore")

    def _check_versions(self) -> None:
        if not self._workers():
            log.info("Waiting for a Dask worker to join.")
            self._client.wait_for_workers(1)
        # A function of the standard library, since a worker without mottrack could not even read ours.
        for name, found in self._on_each_worker(version, "mottrack").items():
            if found != (own := version("mottrack")):
                has = "no mottrack" if isinstance(found, Exception) else f"mottrack {found}"
                raise RunError(f"The Dask worker {name} is refused. It has {has}, and this is mottrack {own}.")

    def require(self, choices: Sequence[Choice]) -> None:
        """Every call checks again, for workers that join later."""
        names = [("package", "mottrack"), *((one.component.kind, one.component.entry.name) for one in choices)]
        loader = self._session.loader
        required = tuple((kind, name, _identity(loader, kind, name)) for kind, name in dict.fromkeys(names))
        self._session = replace(self._session, required=required)
        for name, refusal in self._on_each_worker(_check, self._session).items():
            if isinstance(refusal, RunError):
                raise refusal
            if refusal is not None:
                raise RunError(f"The Dask worker {name} failed: {refusal!r}")

    def _run(self, calls: Sequence[Call], network: bool) -> Iterator[tuple[int, Any]]:
        waiting, indices = iter(range(len(calls))), dict[Any, int]()
        running = distributed.as_completed(loop=self._client.loop)

        def top_up() -> None:
            workers = self._workers().values()
            has_gpus = any(worker["resources"].get(GPU_RESOURCE) for worker in workers)
            resources = {GPU_RESOURCE: 1} if network and has_gpus and self._session.loader.device != "cpu" else None
            room = _CALLS_PER_THREAD * (sum(worker["nthreads"] for worker in workers) or 1) - len(indices)
            for index in islice(waiting, max(0, room)):
                call = self._packed(calls[index])
                future = self._client.submit(_call, self._session, call, network, pure=False, resources=resources)
                indices[future] = index
                running.add(future)

        try:
            top_up()
            for future in running:
                index, result = indices.pop(future), self._fetch(future)
                top_up()
                yield index, result
        except Exception as error:
            raise RunError(f"The Dask cluster failed: {type(error).__name__}: {error}") from error

    def _fetch(self, future: Any) -> Any:
        try:
            result, records = future.result()
        except distributed.KilledWorker:
            return Failure("Every Dask worker that tried it died.")
        for record in records:
            self._hear(record)
        return result

    def _workers(self) -> dict[str, Any]:
        return self._client.scheduler_info(n_workers=-1)["workers"]

    def _on_each_worker(self, function: Any, *arguments: Any) -> dict[str, Any]:
        workers, answers = self._workers(), self._client.run(function, *arguments, on_error="return")
        return {
            _worker_name(workers.get(address, {}).get("name", address), address): answer
            for address, answer in answers.items()
            if not isinstance(answer, CommClosedError)  # it has just left
        }


def _worker_name(name: object, address: str) -> str:
    return address if name == address else f"{name} ({address})"


def _identity(loader: Loader, kind: str, name: str) -> str:
    """The version and the code of a component, or with the kind ``package`` of mottrack itself."""
    if kind == "package":
        return f"source {core_digest()[:8]}"
    component = loader.registry.find(kind, name)
    source = source_digest(component.factory, with_libraries=False)
    return f"version {component.entry.version}, source {source[:8]}, from {component.provider}"


# The rest runs on a Dask worker.

_idle: dict[tuple[str, bool], list[Worker]] = {}  # children, by their run and whether they run its networks
_idle_lock, _network_turn = threading.Lock(), threading.Lock()


def _call(session: _Session, call: Call, network: bool) -> tuple[Any, list[logging.LogRecord]]:
    """The pickled result, a `Failure` or a `RunError`; and what was logged."""
    events: list[Any] = []
    with _network_turn if network else nullcontext():  # so that one child alone ever loads onto the GPU
        refusal = _refusal(session, distributed.get_worker(), network)
        result = refusal or _in_child(session, call, network, events)
    return result, [event for event in events if isinstance(event, logging.LogRecord)]


async def _check(session: _Session, dask_worker: Any) -> RunError | None:
    """Dask runs this on the worker's event loop, which must not be kept waiting."""
    return await asyncio.to_thread(_refusal, session, dask_worker, False)


def _refusal(session: _Session, dask_worker: Any, network: bool) -> RunError | None:
    check = Call("the check of the plugins", partial(_find_fault, session.loader, session.required))
    if (fault := _in_child(session, check, network, [])) is None:
        return None
    reason = fault.message if isinstance(fault, Failure) else fault
    return RunError(f"The Dask worker {_worker_name(dask_worker.name, dask_worker.address)} is refused. {reason}")


def _in_child(session: _Session, call: Call, network: bool, events: list[Any]) -> Any:
    for run in {run for run, _ in list(_idle)} - {session.loader.run}:  # left by a client that was killed
        _close_children(run)
    key = session.loader.run, network
    with _idle_lock:
        child = _idle[key].pop() if _idle.get(key) else Worker(session.environment, timeout=session.timeout)
    result = child.call(call, events.append)
    if network and isinstance(result, Failure):
        child.stop()  # a fault on a GPU spoils every later call in its process
    with _idle_lock:
        _idle.setdefault(key, []).append(child)
    return result


def _close_children(run: str) -> None:
    with _idle_lock:
        for child in (*_idle.pop((run, False), ()), *_idle.pop((run, True), ())):
            child.close()


@cache
def _find_fault(loader: Loader, required: Requirements) -> str | None:
    for kind, name, expected in required:
        try:
            found = _identity(loader, kind, name)
        except MottrackError as error:
            return f"It lacks the {kind} {name!r}: {error}"
        if found != expected:
            return f"Its {kind} {name!r} is another version ({found}) than this machine's ({expected})."
    return None
