"""Map over a stream on several cores, in order and in bounded memory."""

import itertools
import multiprocessing
import os
import signal
import threading
from collections import deque
from collections.abc import Callable, Generator, Iterator
from concurrent.futures import Future, ProcessPoolExecutor
from concurrent.futures.process import BrokenProcessPool
from typing import TypeVar

from urlseen_bloom.errors import Unavailable

Label = TypeVar("Label")
Task = TypeVar("Task")
Result = TypeVar("Result")

# So many tasks take about as long as starting the workers would.
_TASKS_BEFORE_WORKERS = 2


def ordered_map(
    function: Callable[[Task], Result], tasks: Iterator[tuple[Label, Task]], workers: int
) -> Generator[tuple[Label, Task, Result], None, None]:
    """Yield each task with its label, which stays in this process, and its result."""
    for label, task in tasks if workers == 1 else itertools.islice(tasks, _TASKS_BEFORE_WORKERS):
        yield label, task, function(task)
    pending: deque[tuple[Label, Task, Future[Result]]] = deque()
    # Not forked: the caller has threads and an open database.
    pool = ProcessPoolExecutor(workers, multiprocessing.get_context("spawn"), _follow_parent)
    try:
        while True:
            for label, task in itertools.islice(tasks, 2 * workers + 1 - len(pending)):
                pending.append((label, task, pool.submit(function, task)))
            if not pending:
                return
            label, task, future = pending.popleft()
            yield label, task, future.result()
    except BrokenProcessPool as error:
        raise Unavailable("A worker process was killed, perhaps for memory: try fewer --workers.") from error
    finally:
        pool.shutdown(cancel_futures=True)


def _follow_parent() -> None:
    """Leave Ctrl-C to the parent, and end with it even if it is killed."""

    def watch() -> None:
        if parent := multiprocessing.parent_process():
            parent.join()
            os._exit(1)

    signal.signal(signal.SIGINT, signal.SIG_IGN)
    threading.Thread(target=watch, daemon=True).start()
