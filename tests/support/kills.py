"""`kill -9` of a process that is writing a growing filter file."""

import os
import signal
import struct
import time

from tests.support.urls import urls
from urlseen import Filter

BATCH = 50
_COUNT = struct.Struct("Q")


def kill_a_writer(folder, after_seconds, enqueue=False):
    """Return the URLs that the writer had been answered about when it was killed."""
    reading, writing = os.pipe()
    if not (child := os.fork()):
        try:
            seen = Filter(folder, capacity=100, error_rate=1e-9)
            for start in range(0, 8000 * BATCH, BATCH):
                (seen.enqueue if enqueue else seen.seen_many)(urls(BATCH, start))
                os.write(writing, _COUNT.pack(start + BATCH))
        finally:
            os._exit(1)
    os.close(writing)
    time.sleep(after_seconds)
    os.kill(child, signal.SIGKILL)
    os.waitpid(child, 0)
    with open(reading, "rb") as pipe:
        counts = pipe.read()
    return urls(_COUNT.unpack(counts[-_COUNT.size :])[0] if counts else 0)
