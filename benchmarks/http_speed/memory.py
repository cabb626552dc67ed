"""The server's memory while it takes ten million URLs with receipts."""

from benchmarks.harness import publish
from benchmarks.workload import batches, megabytes
from tests.support.processes import Server
from urlseen import Client

STEPS = 5


def main(count: int = 10_000_000) -> None:
    rows = []
    with Server() as server, Client(server.url) as client:
        share = count // STEPS
        for first in range(0, count, share):
            for batch in batches(share, first):
                client.seen_many(batch)
            filter_size = client.stats().size_bytes / 1e6
            now, peak = (megabytes(server.process.pid, field) for field in ("VmRSS", "VmHWM"))
            rows.append(
                [
                    f"{first + share:,}",
                    *(f"{x:.1f}" for x in (filter_size, now - filter_size, peak - filter_size)),
                ]
            )
    publish(
        "http-memory", ["URLs sent", "the filter, MB", "resident beyond it, MB", "its peak so far, MB"], rows
    )
