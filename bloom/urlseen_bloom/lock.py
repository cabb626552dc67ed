"""One lock for the threads of this process and, given a file, for other processes too."""

import fcntl
import os
import threading
import weakref
from pathlib import Path

from urlseen_bloom.files import open_private


class Lock:
    """Re-entrant. The system releases it when its holder dies."""

    def __init__(self, path: Path | None = None) -> None:
        self._path = path
        self._descriptor: int | None = None
        self._reset()
        _locks.add(self)

    def acquire(self, blocking: bool = True) -> bool:
        if not self._threads.acquire(blocking):
            return False
        if self._path and not self._depth:
            try:
                if self._descriptor is None:
                    self._descriptor = open_private(self._path)
                fcntl.flock(self._descriptor, fcntl.LOCK_EX if blocking else fcntl.LOCK_EX | fcntl.LOCK_NB)
            except BaseException as error:
                self._threads.release()
                if isinstance(error, BlockingIOError):
                    return False
                raise
        self._depth += 1
        return True

    def release(self, *exception: object) -> None:
        self._depth -= 1
        if not self._depth and self._descriptor is not None:
            fcntl.flock(self._descriptor, fcntl.LOCK_UN)
        self._threads.release()

    __enter__ = acquire
    __exit__ = release

    def _reset(self) -> None:
        self.__del__()
        self._threads = threading.RLock()
        self._depth = 0

    def __del__(self) -> None:
        if self._descriptor is not None:
            os.close(self._descriptor)
            self._descriptor = None


_locks: weakref.WeakSet[Lock] = weakref.WeakSet()


def _after_fork() -> None:
    # A child that kept its parent's descriptor would share the lock instead of waiting for it.
    for lock in _locks:
        lock._reset()


os.register_at_fork(after_in_child=_after_fork)
