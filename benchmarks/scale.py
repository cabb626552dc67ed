"""Filter files of ten million to a billion URLs: filling, errors, syncing, starting, and a cold cache."""

import contextlib
import itertools
import os
import shutil
import statistics
import tempfile
import threading
import time
from collections.abc import Callable, Iterator
from pathlib import Path

from benchmarks.harness import publish, seconds
from benchmarks.workload import BATCH, batches
from tests.support.processes import Server
from urlseen import Filter
from urlseen_service.cli.loadtest.rates import Rate
from urlseen_service.http.upkeep import SYNC_SECONDS

SIZES = (10**7, 10**8, 10**9)
MOST_ON_DISK = 20_000_000
STRANGERS = 20_000_000
MARK = "://#."


def numbered(count: int, first: int = 0) -> Iterator[list[str]]:
    """Yield real URLs, each batch under a subdomain of its own. Quicker than `batches`, and as distinct."""
    texts = ["\n".join(x.replace("://", MARK, 1) for x in batch) for batch in batches(300_000)]
    for number in range(first // BATCH, (first + count) // BATCH):
        yield texts[number % len(texts)].replace(MARK, f"://n{number}.").split("\n")


def asked(ask: Callable[[list[str]], list], lists: Iterator[list[str]]) -> tuple[float, int, int]:
    """Return the nanoseconds a URL, and how many were seen and new."""
    spent = count = seen = new = 0
    for batch in lists:
        start = time.perf_counter_ns()
        answers = ask(batch)
        spent += time.perf_counter_ns() - start
        count, seen, new = count + len(batch), seen + answers.count(True), new + answers.count(False)
    return spent / count, seen, new


@contextlib.contextmanager
def synced_as_by_a_server(urls: Filter) -> Iterator[list[float]]:
    times, stop = [], threading.Event()

    def keep_synced() -> None:
        while not stop.wait(SYNC_SECONDS):
            times.append(seconds(urls.sync))

    (thread := threading.Thread(target=keep_synced)).start()
    try:
        yield times
    finally:
        stop.set()
        thread.join()
    times.append(seconds(urls.sync))


def drop_from_cache(path: Path) -> None:
    with path.open("rb") as file:
        os.posix_fadvise(file.fileno(), 0, 0, os.POSIX_FADV_DONTNEED)


def measure(folder: Path, size: int) -> dict[str, str]:
    on_disk = min(size // 2, MOST_ON_DISK)
    with tempfile.TemporaryDirectory(dir="/dev/shm") as in_memory:
        with Filter(in_memory, capacity=size) as urls:
            filling, _, _ = asked(urls.seen_many, numbered(size - on_disk))
        shutil.copy(Path(in_memory, "default.bloom"), folder)
    with Filter(folder) as urls:
        urls.sync()
        with synced_as_by_a_server(urls) as syncs:
            recording, _, _ = asked(urls.seen_many, numbered(on_disk, size - on_disk))
        stats = urls.stats()
        sample = itertools.chain(*(numbered(100_000, first) for first in range(0, size, size // 100)))
        checking, _, missing = asked(urls.check_many, sample)
        _, wrong, right = asked(urls.check_many, numbered(STRANGERS, size))
    drop_from_cache(folder / "default.bloom")
    start = time.perf_counter()
    with Server("--store", folder) as server:
        starting = time.perf_counter() - start
        server.stop()
    drop_from_cache(folder / "default.bloom")
    with Filter(folder) as urls:
        first, _, _ = asked(urls.check_many, numbered(BATCH))
        later, _, _ = asked(urls.check_many, numbered(200_000, BATCH))
    errors = Rate.of(wrong, wrong + right)
    rate, low, high = (1e6 * x for x in (errors.rate, errors.low, errors.high))
    return {
        "the file, MB": f"{stats.size_bytes / 1e6:,.0f}",
        "layers": str(stats.layers),
        "recording on tmpfs, ns a URL": f"{filling:,.0f}",
        "recording on disk, ns a URL": f"{recording:,.0f}",
        "checking, ns a URL": f"{checking:,.0f}",
        "recorded URLs missing, of 10 million": f"{missing:,}",
        "false positives a million (99% interval)": f"{rate:.2f} ({low:.2f}–{high:.2f})",
        "a sync, seconds": f"{statistics.median(syncs):.2f}",
        "starting the server, cold, seconds": f"{starting:.2f}",
        "cold: the first 1,000 checks, ns a URL": f"{first:,.0f}",
        "cold: the next 200,000": f"{later:,.0f}",
    }


def main(sizes: tuple[int, ...] = SIZES) -> None:
    columns = []
    for size in sizes:
        with tempfile.TemporaryDirectory() as folder:
            columns.append(measure(Path(folder), size))
    rows = [[name, *(column[name] for column in columns)] for name in columns[0]]
    publish("scale", ["URLs", *(f"{size:,}" for size in sizes)], rows)
