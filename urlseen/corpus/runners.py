"""Where tasks run: in this process, or on this machine's cores."""

import contextlib
import os
import subprocess
import sys
import threading
import traceback
from collections.abc import Callable, Iterator, Sequence
from multiprocessing.connection import Connection, Pipe, wait
from typing import NamedTuple, Protocol

from urlseen import interrupts
from urlseen.corpus.progress import listening
from urlseen_bloom.errors import Unavailable

Task = Callable[[], bytes]
# Takes a task's index, and the share of it that is done.
Advance = Callable[[int, float], None]


class Runner(Protocol):
    @property
    def width(self) -> int:
        """How many tasks run at once."""

    def run(self, tasks: Sequence[Task], advance: Advance) -> Iterator[tuple[int, bytes]]:
        """Yield each task's index and result, in any order. A task may be run twice."""


class Here:
    width = 1

    def run(self, tasks: Sequence[Task], advance: Advance) -> Iterator[tuple[int, bytes]]:
        for index, task in enumerate(tasks):
            with listening(lambda share, index=index: advance(index, share)):  # type: ignore[misc]
                result = task()
            yield index, result


class _Worker(NamedTuple):
    process: "subprocess.Popen[bytes]"
    connection: Connection


class Processes:
    """Unlike a ProcessPoolExecutor's, these can be stopped in the middle of a task, and report progress."""

    def __init__(self, width: int) -> None:
        self.width = width
        self._workers: list[_Worker] = []

    def run(self, tasks: Sequence[Task], advance: Advance) -> Iterator[tuple[int, bytes]]:
        while len(self._workers) < min(self.width, len(tasks)):
            self._start()
        waiting = list(enumerate(tasks))[::-1]
        idle = [worker.connection for worker in self._workers]
        busy: dict[Connection, int] = {}
        while waiting or busy:
            with _losses():
                while waiting and idle:
                    connection = idle.pop()
                    busy[connection], task = waiting.pop()
                    connection.send(task)
                ready = wait(list(busy))
                messages = [(connection, connection.recv()) for connection in busy if connection in ready]
            for connection, message in messages:
                if isinstance(message, Exception):
                    raise message
                if isinstance(message, bytes):
                    idle.append(connection)
                    yield busy.pop(connection), message
                else:
                    advance(busy[connection], message)

    def close(self) -> None:
        with interrupts.deferred():
            for process, _ in self._workers:
                process.kill()
            for process, connection in self._workers:
                process.communicate()
                connection.close()
            self._workers.clear()

    def _start(self) -> None:
        with interrupts.deferred():
            ours, theirs = Pipe()
            command = [sys.executable, "-P", "-c", f"import {__name__} as r; r.serve({theirs.fileno()})"]
            with theirs:
                # In a group of its own, which Ctrl-C does not reach.
                process = subprocess.Popen(
                    command, stdin=subprocess.PIPE, pass_fds=[theirs.fileno()], process_group=0
                )
            self._workers.append(_Worker(process, ours))


def serve(descriptor: int) -> None:
    """Be a worker, until the parent ends in whatever way."""

    def follow_parent() -> None:
        os.read(sys.stdin.fileno(), 1)
        os._exit(1)

    threading.Thread(target=follow_parent, daemon=True).start()
    connection = Connection(descriptor)
    with contextlib.suppress(EOFError, ConnectionError), listening(connection.send):
        while True:
            connection.send(outcome_of(connection.recv()))


def outcome_of(task: Task) -> bytes | Exception:
    """Return a task's result, or its error in a form that another process can raise."""
    try:
        return task()
    except Exception as error:
        error.add_note(traceback.format_exc())
        return error


@contextlib.contextmanager
def _losses() -> Iterator[None]:
    try:
        yield
    except (EOFError, ConnectionError):
        raise Unavailable("A worker process was killed, perhaps for memory: try fewer --workers.") from None
