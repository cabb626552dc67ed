"""Preparing a file's next batches on another core, while the command records the present one."""

import queue
import threading
from collections.abc import Iterator
from typing import TypeVar

Item = TypeVar("Item")

_ITEMS_AHEAD = 3


def read_ahead(items: Iterator[Item]) -> Iterator[Item]:
    """Yield the same items, and raise the same error, from a thread that stays a few items ahead.

    Unlike a thread pool, a daemon and SimpleQueue have no lock that Ctrl-C could leave held.
    """
    permits: queue.SimpleQueue[bool] = queue.SimpleQueue()
    made: queue.SimpleQueue[Item | BaseException] = queue.SimpleQueue()

    def make() -> None:
        try:
            while permits.get():
                made.put(next(items))
        except BaseException as error:
            made.put(error)

    for _ in range(_ITEMS_AHEAD):
        permits.put(True)
    threading.Thread(target=make, daemon=True).start()
    try:
        while not isinstance(item := made.get(), BaseException):
            permits.put(True)
            yield item
        if not isinstance(item, StopIteration):
            raise item
    finally:
        permits.put(False)
