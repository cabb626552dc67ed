"""One lock for the threads of this process and, given a file, for other processes too."""

import contextlib
import fcntl
import os
import re
import threading
import time
import weakref
from pathlib import Path

from urlseen_bloom.errors import Unavailable
from urlseen_bloom.files import open_private

# Once a wait has run out, the callers in line behind it are refused quickly.
_STUCK_SECONDS, _PATIENCE_WHEN_STUCK = 2.0, 0.02
_SHORTEST_PAUSE, _LONGEST_PAUSE = 0.00005, 0.002


class Lock:
    """Re-entrant. The system releases it when its holder dies, but not when that is stopped.

    With `patience`, waiting for another process raises `Unavailable` after so many seconds.
    """

    def __init__(self, path: Path | None = None, patience: float | None = None) -> None:
        self._path, self._patience = path, patience
        self._descriptor: int | None = None
        self._stuck_until = 0.0
        self._reset()
        _locks.add(self)

    def acquire(self, blocking: bool = True) -> bool:
        if not self.threads.acquire(blocking):
            return False
        try:
            if self._path and not self._depth and not self._lock_file(self._path, blocking):
                self.threads.release()
                return False
        except BaseException:
            self.threads.release()
            raise
        self._depth += 1
        return True

    def release(self, *exception: object) -> None:
        self._depth -= 1
        if not self._depth and self._descriptor is not None:
            fcntl.flock(self._descriptor, fcntl.LOCK_UN)
        self.threads.release()

    __enter__ = acquire
    __exit__ = release

    def _lock_file(self, path: Path, blocking: bool) -> bool:
        if self._descriptor is None:
            self._descriptor = open_private(path)
        if blocking and self._patience is None:
            fcntl.flock(self._descriptor, fcntl.LOCK_EX)
            return True
        started = None
        while True:
            try:
                fcntl.flock(self._descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
                return True
            except BlockingIOError:
                if not blocking or self._patience is None:
                    return False
            now = time.monotonic()
            started = started or now
            if now - started > (_PATIENCE_WHEN_STUCK if started < self._stuck_until else self._patience):
                self._stuck_until = now + _STUCK_SECONDS
                raise Unavailable(
                    f"{_holder(self._descriptor)} has held {path} for over {self._patience:g} s; "
                    "if it is stopped, resume or end it",
                    code="locked",
                )
            time.sleep(min(_SHORTEST_PAUSE + (now - started) / 20, _LONGEST_PAUSE))

    def _reset(self) -> None:
        self.__del__()
        self.threads = threading.RLock()
        """Keeps out this process's other threads alone."""
        self._depth = 0

    def __del__(self) -> None:
        if self._descriptor is not None:
            os.close(self._descriptor)
            self._descriptor = None


class NoLock(Lock):
    """For bits whose store settles races itself."""

    def acquire(self, blocking: bool = True) -> bool:
        return True

    def release(self, *exception: object) -> None:
        pass

    __enter__ = acquire
    __exit__ = release


def _holder(descriptor: int) -> str:
    with contextlib.suppress(OSError):
        pattern = rf"^\d+: FLOCK +\w+ +WRITE +(\d+) \w+:\w+:{os.fstat(descriptor).st_ino} "
        if match := re.search(pattern, Path("/proc/locks").read_text(), re.MULTILINE):
            return f"process {match[1]}"
    return "another process, which `lsof` can name,"


_locks: weakref.WeakSet[Lock] = weakref.WeakSet()


def _after_fork() -> None:
    # A child that kept its parent's descriptor would share the lock instead of waiting for it.
    for lock in _locks:
        lock._reset()


os.register_at_fork(after_in_child=_after_fork)
