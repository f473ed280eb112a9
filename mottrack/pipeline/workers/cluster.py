"""Makes a run's calls on a Dask cluster. mottrack only connects to the scheduler, and listens on no port."""

import logging
import pickle
from collections.abc import Iterator, Sequence
from dataclasses import replace
from importlib.metadata import version
from itertools import islice
from typing import Any, Self

from mottrack.errors import MottrackError, RunError
from mottrack.pipeline.workers import cluster_worker
from mottrack.pipeline.workers.cluster_worker import Session, identity, worker_name
from mottrack.pipeline.workers.executors import Executor, Function, worker_environment
from mottrack.pipeline.workers.toolbox import Toolbox
from mottrack.pipeline.workers.worker import Failure
from mottrack.plugin.component import Choice

try:
    import distributed
    from distributed.comm import CommClosedError
except ImportError as error:
    raise MottrackError('--scheduler needs Dask. In a checkout of mottrack, run: pip install ".[dask]"') from error

log = logging.getLogger(__name__)

GPU_RESOURCE = "GPU"
_CALLS_PER_SLOT = 3  # submitted at a time, so that the scheduler never holds the boxes of the whole grid


class DaskExecutor(Executor):
    """A call on a worker that dies is made again on another."""

    def __init__(self, toolbox: Toolbox, address: str) -> None:
        super().__init__(toolbox)
        try:
            self._client = distributed.Client(address, timeout=10, set_as_default=False, direct_to_workers=False)
        except (OSError, ValueError) as error:
            raise RunError(f"No Dask scheduler answers at {address}: {error}") from error
        self._session = Session(toolbox.run, pickle.dumps(toolbox), worker_environment(), ())

    def __enter__(self) -> Self:
        try:
            if not self._workers():
                log.info("Waiting for a Dask worker to join.")
                self._client.wait_for_workers(1)
            self.slots = sum(worker["nthreads"] for worker in self._workers().values()) or 1
            # A function of the standard library, since a worker without mottrack could not even read ours.
            for name, found in self._on_each_worker(version, "mottrack").items():
                if found != (own := version("mottrack")):
                    has = "no mottrack" if isinstance(found, Exception) else f"mottrack {found}"
                    raise RunError(f"The Dask worker {name} is refused. It has {has}, and this is mottrack {own}.")
        except BaseException:
            self._client.close()
            raise
        return super().__enter__()

    def __exit__(self, *_: object) -> None:
        super().__exit__()
        try:
            if self._client.status == "running":
                self._client.run(cluster_worker.close_children, self.toolbox.run, on_error="ignore")
        finally:
            self._client.close()

    def require(self, choices: Sequence[Choice]) -> None:
        """Every call checks again, for workers that join later."""
        names = [("package", "mottrack"), *((one.component.kind, one.component.entry.name) for one in choices)]
        required = tuple((kind, name, identity(self.toolbox, kind, name)) for kind, name in dict.fromkeys(names))
        self._session = replace(self._session, required=required)
        for name, refusal in self._on_each_worker(cluster_worker.check, self._session).items():
            if refusal is not None:
                raise (
                    refusal
                    if isinstance(refusal, RunError)
                    else RunError(f"The Dask worker {name} failed: {refusal!r}")
                )

    def _map(self, function: Function, items: Sequence[Any], network: bool) -> Iterator[tuple[int, Any]]:
        has_gpus = any(worker["resources"].get(GPU_RESOURCE) for worker in self._workers().values())
        resources = {GPU_RESOURCE: 1} if network and has_gpus and self.toolbox.device != "cpu" else None
        waiting, indices = iter(range(len(items))), dict[Any, int]()
        running = distributed.as_completed(loop=self._client.loop)

        def top_up() -> None:
            self.slots = sum(self._client.nthreads().values()) or 1
            for index in islice(waiting, max(0, _CALLS_PER_SLOT * self.slots - len(indices))):
                _, request = self._pack(function, items[index])
                future = self._client.submit(
                    cluster_worker.call, self._session, request, pure=False, resources=resources
                )
                indices[future] = index
                running.add(future)

        top_up()
        for future in running:
            index, result = indices.pop(future), self._fetch(future)
            top_up()
            yield index, result

    def _fetch(self, future: Any) -> Any:
        try:
            result, records = future.result()
        except distributed.KilledWorker:
            return Failure("Every Dask worker that tried it died.")
        except Exception as error:
            raise RunError(f"The Dask cluster failed: {type(error).__name__}: {error}") from error
        for record in records:
            self._hear(record)
        return pickle.loads(result) if isinstance(result, bytes) else result

    def _workers(self) -> dict[str, Any]:
        return self._client.scheduler_info(n_workers=-1)["workers"]

    def _on_each_worker(self, function: Any, *arguments: Any) -> dict[str, Any]:
        workers, answers = self._workers(), self._client.run(function, *arguments, on_error="return")
        return {
            worker_name(workers.get(address, {}).get("name", address), address): answer
            for address, answer in answers.items()
            if not isinstance(answer, CommClosedError)  # it has just left
        }
