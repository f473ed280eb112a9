"""The side of a run that lives in a Dask worker. It imports little, since the scheduler has to read it too.

Calls go on to a child process as bytes. A crashing plugin therefore takes no worker down, and each run gets the code
that is on disk now, not what a long-lived worker once imported.
"""

import asyncio
import logging
import pickle
import threading
from dataclasses import dataclass
from functools import cache
from typing import Any

from mottrack.errors import MottrackError, RunError
from mottrack.pipeline.workers.worker import Failure, Worker

# The kind, name and identity of each component that a worker must have.
Requirements = tuple[tuple[str, str, str], ...]

_idle: list[tuple[str, Worker]] = []  # children, with the run that each belongs to
_lock = threading.Lock()


@dataclass(frozen=True)
class Session:
    """What all calls of one run share. `toolbox` is pickled."""

    run: str
    toolbox: bytes
    environment: dict[str, str]
    required: Requirements


def call(session: Session, request: bytes) -> tuple[Any, list[logging.LogRecord]]:
    """The pickled result, a `Failure` or a `RunError`; and what was logged."""
    from distributed import get_worker

    events: list[Any] = []
    result = refusal(session, get_worker()) or _in_child(session, _answer, (session.toolbox, request), events)
    return result, [event for event in events if isinstance(event, logging.LogRecord)]


async def check(session: Session, dask_worker: Any) -> RunError | None:
    """Dask runs this on the worker's event loop, which must not be kept waiting."""
    return await asyncio.to_thread(refusal, session, dask_worker)


def refusal(session: Session, dask_worker: Any) -> RunError | None:
    fault = _in_child(session, _find_fault, (session.toolbox, session.required), [])
    if fault is None:
        return None
    reason = fault.message if isinstance(fault, Failure) else fault
    return RunError(f"The Dask worker {worker_name(dask_worker.name, dask_worker.address)} is refused. {reason}")


def worker_name(name: object, address: str) -> str:
    return address if name == address else f"{name} ({address})"


def close_children(run: str) -> None:
    with _lock:
        _close([entry for entry in _idle if entry[0] == run])


def identity(toolbox: Any, kind: str, name: str) -> str:
    """The version and the code of a component, or with the kind ``package`` of mottrack itself."""
    from mottrack.plugin.sources import core_digest, source_digest

    if kind == "package":
        return f"source {core_digest()[:8]}"
    component = toolbox.registry.find(kind, name)
    source = source_digest(component.factory, with_libraries=False)
    return f"version {component.entry.version}, source {source[:8]}, from {component.provider}"


def _in_child(session: Session, function: Any, item: Any, events: list[Any]) -> Any:
    with _lock:
        _close([entry for entry in _idle if entry[0] != session.run])  # left by a client that was killed
        child = _idle.pop()[1] if _idle else Worker(session.environment)
    try:
        return child.call(function, item, events.append)
    finally:
        with _lock:
            _idle.append((session.run, child))


def _close(entries: list[tuple[str, Worker]]) -> None:
    for entry in entries:
        _idle.remove(entry)
        entry[1].close()


@cache
def _find_fault(question: tuple[bytes, Requirements]) -> str | None:
    toolbox = pickle.loads(question[0])
    for kind, name, expected in question[1]:
        try:
            found = identity(toolbox, kind, name)
        except MottrackError as error:
            return f"It lacks the {kind} {name!r}: {error}"
        if found != expected:
            return f"Its {kind} {name!r} is another version ({found}) than this machine's ({expected})."
    return None


def _answer(packed: tuple[bytes, bytes]) -> bytes:
    from mottrack.pipeline.workers.executors import unpack_and_call

    return pickle.dumps(unpack_and_call((pickle.loads(packed[0]), packed[1])), pickle.HIGHEST_PROTOCOL)
