"""A child process that runs one call at a time, so that a plugin that crashes or hangs costs only that call.

The standard pools do not fit: one crash breaks all their calls, they import the user's script again, their workers
outlive a killed parent, and a Dask worker may not start them.
"""

import logging
import multiprocessing
import os
import pickle
import signal
import subprocess
import sys
import threading
import traceback
from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import dataclass, replace
from importlib import import_module
from queue import SimpleQueue
from typing import IO, Any, NamedTuple

from mottrack.errors import InputError, MottrackError, RunError
from mottrack.progress import Listener, listening

TIMEOUT_SECONDS = 600.0
_NOTICE_SECONDS = 30.0
_TICK_SECONDS = 0.2


class Call(NamedTuple):
    """A piece of work. `name` tells the user which, as in "the row sort on demo-1"."""

    name: str
    run: Callable[[], Any]


@dataclass(frozen=True)
class Failure:
    """Stands for the result of a call that raised, hung, or whose process died.

    Attributes:
        kind: The class of mottrack's error, if it was one.
        saved: What it had reported as `Saved` before its process ended.
    """

    message: str
    kind: type[MottrackError] = MottrackError
    saved: Any = None

    @classmethod
    def of(cls, error: BaseException) -> "Failure":
        if os.environ.get("MOTTRACK_DEBUG"):
            traceback.print_exception(error)
        if isinstance(error, MottrackError):
            return cls(str(error), type(error))
        return cls(f"{type(error).__name__}: {error}")

    @property
    def bad_input(self) -> bool:
        """Whether the call refused an option or a file of the user's."""
        return issubclass(self.kind, InputError)

    def as_error(self) -> MottrackError:
        return self.kind(self.message)


class Saved(NamedTuple):
    """A call reports this to put what it has so far out of the reach of a crash."""

    value: Any


def attempt(run: Callable[[], Any], listener: Listener) -> Any:
    """The result of `run` in this process, or a `Failure`, or the `RunError` that it raised."""
    try:
        with listening(listener):
            return run()
    except RunError as error:
        return error
    except (Exception, SystemExit) as error:
        return Failure.of(error)


class Worker:
    """The parent's handle. The process starts at once, imports the modules `preload`, and restarts after a crash.

    Args:
        timeout: A call that shows no progress for so many seconds is stopped.
        fork: Start as a copy of this process, which is instant. Safe only on Linux, before any thread or network runs.

    Attributes:
        turn: Held by the thread that makes calls.
    """

    def __init__(
        self,
        environment: Mapping[str, str],
        preload: tuple[str, ...] = (),
        timeout: float = TIMEOUT_SECONDS,
        fork: bool = False,
    ) -> None:
        self.turn, self.closed, self._timeout = threading.Lock(), False, timeout
        self._command = [sys.executable, "-P", "-c", f"from {__name__} import serve; serve({preload})"]
        self._environment = {**os.environ, "PYTHONPATH": os.pathsep.join(map(os.path.abspath, sys.path)), **environment}
        self._process: Any = _Fork() if fork else self._start()
        self._silence = 0.0

    def _start(self) -> "subprocess.Popen[bytes]":
        # Its own session keeps Ctrl-C from it, and lets the parent end it with all that it has started.
        pipe = subprocess.PIPE
        return subprocess.Popen(self._command, stdin=pipe, stdout=pipe, env=self._environment, start_new_session=True)

    def call(self, call: Call, listener: Listener) -> Any:
        """Like `attempt`, in the child."""
        if self._process.poll() is not None and not self.closed:
            self.stop()
            self._process = self._start()
        self._silence, saved, ended = 0.0, None, threading.Event()
        threading.Thread(target=self._watch, args=(call.name, ended, listener), daemon=True).start()
        try:
            _send(self._process.stdin, pickle.dumps(call.run, pickle.HIGHEST_PROTOCOL))
            while True:
                finished, value = pickle.load(self._process.stdout)
                self._silence = 0.0
                if finished:
                    return value
                if isinstance(value, Saved):
                    saved = value.value
                else:
                    listener(value)
        except (EOFError, OSError, ValueError, pickle.UnpicklingError):  # ValueError: `close` has shut the pipes
            return replace(self._cause_of_death(), saved=saved)
        finally:
            ended.set()

    def _watch(self, name: str, ended: threading.Event, listener: Listener) -> None:
        """Names a call that is stuck, and ends the wait for one that cannot answer."""
        process, notice = self._process, _NOTICE_SECONDS
        while not ended.wait(_TICK_SECONDS):
            self._silence += _TICK_SECONDS  # not by the clock, which runs on while the user has suspended the run
            # The helpers of a dead process would keep its pipe open.
            if self._silence > self._timeout or process.poll() is not None:
                _kill_group(process)
            elif self._silence > notice:
                message = f"Waiting for {name}, which has shown no progress for {notice:.0f} seconds."
                listener(_record(__name__, logging.WARNING, message))
                notice *= 4

    def _cause_of_death(self) -> Failure:
        hung, code = self._silence > self._timeout, self.stop()
        if hung:
            return Failure(f"It showed no progress for {self._timeout:g} seconds, and was stopped. See --timeout.")
        cause = signal.strsignal(-code) if code < 0 else f"exit code {code}"
        return Failure(f"The process that ran it crashed ({cause}).")

    def close(self) -> None:
        self.closed = True
        self.stop()

    def stop(self) -> int:
        """End the process and its helpers, and return its exit code. The next call starts another."""
        if not self._process.stdout.closed:
            _kill_group(self._process)
        for pipe in (self._process.stdin, self._process.stdout):
            with suppress(BrokenPipeError):
                pipe.close()
        return int(self._process.wait())


class _Fork:
    """A copy of this process that serves calls, with the part of `Popen`'s interface that `Worker` uses."""

    def __init__(self) -> None:
        (requests, stdin), (stdout, answers) = os.pipe(), os.pipe()

        def run() -> None:
            os.setsid()
            os.dup2(requests, 0)
            os.dup2(answers, 1)
            os.close(stdin)
            serve()

        self._child = multiprocessing.get_context("fork").Process(target=run)
        self._child.start()
        os.close(requests)
        os.close(answers)
        self.pid, self.kill = self._child.pid, self._child.kill
        self.stdin, self.stdout = os.fdopen(stdin, "wb"), os.fdopen(stdout, "rb")

    def poll(self) -> int | None:
        return self._child.exitcode

    def wait(self) -> int:
        self._child.join()
        return self._child.exitcode or 0


def _kill_group(process: Any) -> None:
    if hasattr(os, "killpg"):
        with suppress(ProcessLookupError, PermissionError):
            os.killpg(process.pid, signal.SIGKILL)
    process.kill()


def serve(preload: tuple[str, ...] = ()) -> None:
    """The child's loop. Requests come on stdin and answers leave on stdout, out of the reach of plugins."""
    requests, answers = os.fdopen(os.dup(0), "rb"), os.fdopen(os.dup(1), "wb")
    nowhere = os.open(os.devnull, os.O_RDWR)
    os.dup2(nowhere, 0)
    os.dup2(2, 1)
    if hasattr(os, "register_at_fork"):  # a plugin's own processes must neither answer nor hold the pipe open
        os.register_at_fork(after_in_child=lambda: os.dup2(nowhere, answers.fileno()))
    waiting: SimpleQueue[bytes] = SimpleQueue()
    one_at_a_time = threading.Lock()

    def receive() -> None:
        try:
            while True:
                waiting.put(pickle.load(requests))
        finally:  # the parent has gone, perhaps in the middle of a call
            if hasattr(os, "killpg"):
                os.killpg(0, signal.SIGKILL)
            os._exit(0)

    def answer(value: Any, finished: bool = False) -> None:
        with one_at_a_time:
            _send(answers, (finished, value))

    threading.Thread(target=receive, daemon=True).start()
    for logger in map(logging.getLogger, ("mottrack", "mottrack_plugins")):
        logger.handlers, logger.propagate = [_Forward(answer)], False
        logger.setLevel(logging.INFO)
    for module in preload:
        import_module(module)
    while True:
        result = attempt(lambda: pickle.loads(waiting.get())(), answer)
        sys.stdout.flush()
        answer(result, finished=True)


class _Forward(logging.Handler):
    def __init__(self, listener: Listener) -> None:
        super().__init__()
        self._listener = listener

    def emit(self, record: logging.LogRecord) -> None:
        self._listener(_record(record.name, record.levelno, record.getMessage()))


def _record(logger: str, level: int, message: str) -> logging.LogRecord:
    return logging.LogRecord(logger, level, "", 0, message, None, None)


def _send(pipe: IO[bytes], value: Any) -> None:
    pipe.write(pickle.dumps(value, pickle.HIGHEST_PROTOCOL))
    pipe.flush()
