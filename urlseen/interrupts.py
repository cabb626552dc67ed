"""Keeping Ctrl-C out of code that it would break.

Python raises it between any two instructions. Inside a thread pool that can leave a lock held, on which the
pool's shutdown then waits for ever; between making a thing and its `try`, it skips the clean-up.
"""

import contextlib
import signal
import threading
from collections.abc import Callable, Iterator
from typing import Any

_STOPS = [getattr(signal, name) for name in ("SIGINT", "SIGTERM", "SIGHUP") if hasattr(signal, name)]


@contextlib.contextmanager
def deferred() -> Iterator[Callable[[], None]]:
    """Hold back the handlers of signals that stop us, until the block ends or calls what this yields."""
    handlers: dict[int, Any] = {}
    arrived: list[int] = []
    is_holding = True

    def hold(number: int, _: object) -> None:
        arrived.append(number)
        if not is_holding:
            deliver()

    def deliver() -> None:
        if arrived:
            number = arrived[0]
            arrived.clear()
            handlers[number](number, None)

    try:
        # Handlers run in the main thread only, and only those written in Python raise anything.
        for number in _STOPS if threading.current_thread() is threading.main_thread() else ():
            if callable(handler := signal.getsignal(number)):
                handlers[number] = handler
                signal.signal(number, hold)
        yield deliver
    finally:
        is_holding = False
        for number, handler in handlers.items():
            signal.signal(number, handler)
        deliver()
