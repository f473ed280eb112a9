"""A child process that runs one call at a time, so that a crash in a plugin costs only that call.

The standard pools do not fit: one crash breaks all their calls, they import the user's script again, their workers
outlive a killed parent, and a Dask worker may not start them.
"""

import logging
import os
import pickle
import signal
import subprocess
import sys
import threading
import traceback
from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import dataclass
from importlib import import_module
from queue import SimpleQueue
from typing import IO, Any

from mottrack.errors import InputError, MottrackError, RunError
from mottrack.progress import Listener, listening


@dataclass(frozen=True)
class Failure:
    """Stands for the result of a call that raised, or whose process died.

    Attributes:
        bad_input: The call refused an option or a file of the user's.
    """

    message: str
    bad_input: bool = False


def attempt(function: Callable[[Any], Any], item: Any, listener: Listener) -> Any:
    """The result of the call in this process, or a `Failure`, or the `RunError` that it raised."""
    try:
        with listening(listener):
            return function(item)
    except RunError as error:
        return error
    except (Exception, SystemExit) as error:
        if os.environ.get("MOTTRACK_DEBUG"):
            traceback.print_exc()
        message = str(error) if isinstance(error, MottrackError) else f"{type(error).__name__}: {error}"
        return Failure(message, isinstance(error, InputError))


class Worker:
    """The parent's handle. The process starts at once, imports the modules `preload`, and restarts after a crash.

    Attributes:
        turn: Held by the thread that makes calls.
    """

    def __init__(self, environment: Mapping[str, str], preload: tuple[str, ...] = ()) -> None:
        self.turn, self.closed = threading.Lock(), False
        self._command = [sys.executable, "-P", "-c", f"from {__name__} import serve; serve()", *preload]
        self._environment = {**os.environ, "PYTHONPATH": os.pathsep.join(map(os.path.abspath, sys.path)), **environment}
        self._process = self._start()

    def _start(self) -> "subprocess.Popen[bytes]":
        # Its own session keeps Ctrl-C from it: the parent decides when it ends.
        pipe = subprocess.PIPE
        return subprocess.Popen(self._command, stdin=pipe, stdout=pipe, env=self._environment, start_new_session=True)

    def call(self, function: Callable[[Any], Any], item: Any, listener: Listener) -> Any:
        """Like `attempt`, in the child."""
        if self._process.poll() is not None and not self.closed:
            self.stop()
            self._process = self._start()
        assert self._process.stdin and self._process.stdout
        try:
            _send(self._process.stdin, pickle.dumps((function, item), pickle.HIGHEST_PROTOCOL))
            while True:
                finished, value = pickle.load(self._process.stdout)
                if finished:
                    return value
                listener(value)
        except (EOFError, OSError, ValueError, pickle.UnpicklingError):  # ValueError: `close` has shut the pipes
            code = self.stop()
            cause = signal.strsignal(-code) if code < 0 else f"exit code {code}"
            return Failure(f"The process that ran it crashed ({cause}).")

    def close(self) -> None:
        self.closed = True
        self.stop()

    def stop(self) -> int:
        """End the process, and return its exit code. The next call starts another."""
        self._process.kill()
        with suppress(BrokenPipeError), self._process:  # closes the pipes
            pass
        return self._process.wait()


def serve() -> None:
    """The child's loop. Requests come on stdin and answers leave on stdout, out of the reach of plugins."""
    requests, answers = os.fdopen(os.dup(0), "rb"), os.fdopen(os.dup(1), "wb")
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    os.dup2(2, 1)
    waiting: SimpleQueue[bytes] = SimpleQueue()
    one_at_a_time = threading.Lock()

    def receive() -> None:
        try:
            while True:
                waiting.put(pickle.load(requests))
        finally:
            os._exit(0)  # the parent has gone, perhaps in the middle of a call

    def answer(value: Any, finished: bool = False) -> None:
        with one_at_a_time:
            _send(answers, (finished, value))

    def run(request: bytes) -> Any:
        function, item = pickle.loads(request)
        return function(item)

    threading.Thread(target=receive, daemon=True).start()
    for logger in map(logging.getLogger, ("mottrack", "mottrack_plugins")):
        logger.addHandler(_Forward(answer))
        logger.setLevel(logging.INFO)
        logger.propagate = False
    for module in sys.argv[1:]:
        import_module(module)
    while True:
        result = attempt(run, waiting.get(), answer)
        sys.stdout.flush()
        answer(result, finished=True)


class _Forward(logging.Handler):
    def __init__(self, listener: Listener) -> None:
        super().__init__()
        self._listener = listener

    def emit(self, record: logging.LogRecord) -> None:
        fields = {"name": record.name, "levelno": record.levelno, "levelname": record.levelname}
        self._listener(logging.makeLogRecord({**fields, "msg": record.getMessage()}))


def _send(pipe: IO[bytes], value: Any) -> None:
    pipe.write(pickle.dumps(value, pickle.HIGHEST_PROTOCOL))
    pipe.flush()
