"""A process for each thread that asks, so that parsing HTML never holds a server's GIL."""

import contextlib
import multiprocessing
import signal
import threading
from collections.abc import Callable
from multiprocessing.connection import Connection
from typing import Any

from urlseen_bloom.errors import InvalidInput, Unavailable

_own = threading.local()


def run(function: Callable[..., Any], *arguments: object) -> Any:
    """Call a function in this thread's process, which starts on first use and ends with the thread."""
    # An idle process sends nothing, so anything to read means that it has ended.
    if not hasattr(_own, "connection") or _own.connection.poll():
        # Not forked: the caller has threads, locks and sockets.
        context = multiprocessing.get_context("spawn")
        _own.connection, theirs = context.Pipe()
        context.Process(target=_serve, args=(theirs,), daemon=True).start()
        theirs.close()
    try:
        _own.connection.send((function, arguments))
        result = _own.connection.recv()
    except (EOFError, OSError) as error:
        raise Unavailable("The process that parses HTML ended, perhaps for memory: try again.") from error
    if isinstance(result, InvalidInput):
        raise result
    return result


def _serve(connection: Connection) -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    with contextlib.suppress(EOFError, ConnectionError):
        while True:
            function, arguments = connection.recv()
            try:
                connection.send(function(*arguments))
            except InvalidInput as error:
                connection.send(error)
