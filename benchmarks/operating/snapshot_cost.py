"""What a snapshot of a 1 GB filter takes, and what it costs `/seen`."""

import http.client
import itertools
import os
import statistics
import subprocess
import tempfile
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import msgspec

from benchmarks.harness import publish, seconds, spread
from benchmarks.workload import batches, ratio
from tests.support.processes import URLSEEN, Server
from urlseen import Filter

CAPACITY = 205_000_000
FILLED = 3_000_000  # Enough to write every block.
ROUNDS = 5
BATCH = 100
PAUSE_SECONDS = 0.002
USUAL_SECONDS = 3


def beside(work: Callable[[], object], port: int, bodies: Iterator[bytes]) -> tuple[float, float]:
    """Return the seconds that `work` took, and the 99th percentile of `/seen` meanwhile in milliseconds."""
    connection, latencies = http.client.HTTPConnection("127.0.0.1", port), []
    with ThreadPoolExecutor(1) as thread:
        working = thread.submit(seconds, work)
        while not working.done():
            body, start = next(bodies), time.perf_counter()
            connection.request("POST", "/seen", body)
            reply = connection.getresponse()
            assert reply.read() and reply.status == 200
            latencies.append(1000 * (time.perf_counter() - start))
            time.sleep(PAUSE_SECONDS)
    return working.result(), statistics.quantiles(latencies, n=100)[98]


def main() -> None:
    bodies = (msgspec.json.encode({"urls": batch}) for batch in batches(10**9, FILLED, BATCH))
    with tempfile.TemporaryDirectory() as name:
        store, copies = Path(name, "store"), Path(name, "copies")
        copies.mkdir()
        with Filter(store, capacity=CAPACITY) as filled:
            for batch in batches(FILLED):
                filled.seen_many(keys=batch)
            size = filled.stats().size_bytes

        def shell(*command: object) -> None:
            subprocess.run(list(map(str, command)), check=True, stdout=subprocess.DEVNULL)

        def copy_and_sync() -> None:
            shell("cp", "--reflink=never", store / "default.bloom", copies)
            shell("sync", copies / "default.bloom")

        with Server("--store", store, "--snapshot-dir", copies) as server:
            works = {
                "nothing": lambda: time.sleep(USUAL_SECONDS),
                "`cp`, then `sync`": copy_and_sync,
                "`POST /snapshots`": lambda: server.post("/snapshots"),
                "`urlseen snapshot`": lambda: shell(*URLSEEN, "snapshot", copies, "--store", store),
            }
            figures = {name: [] for name in works}
            for _, (name, work) in itertools.product(range(ROUNDS), works.items()):
                figures[name].append(beside(work, server.port, bodies))
                for path in copies.iterdir():
                    path.unlink()
                os.sync()

    (_, usual), (plain, _), *_ = columns = [list(zip(*rounds, strict=True)) for rounds in figures.values()]
    rows = [
        [
            name,
            *((spread(times, ".2f"), f"{ratio(times, plain):.2f}×") if tails is not usual else ("", "")),
            spread(tails, ".2f"),
            f"{ratio(tails, usual):.1f}×",
        ]
        for name, (times, tails) in zip(figures, columns, strict=True)
    ]
    header = [
        f"on {size / 1e9:.2f} GB",
        "seconds",
        "over `cp`",
        "`/seen` 99th percentile, ms",
        "over its usual",
    ]
    publish("snapshot-cost", header, rows)
