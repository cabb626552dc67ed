"""A removable filter that is filled, and then forgets half."""

import itertools
import tempfile

from benchmarks.harness import publish
from benchmarks.workload import batches
from tests.support.redis_servers import Redis
from urlseen import Filter

COUNT = 100_000


def row(name: str, store: str) -> list[object]:
    urls = list(itertools.chain.from_iterable(batches(COUNT)))
    kept, forgotten = urls[::2], urls[1::2]
    with Filter(store, capacity=COUNT, removable=True, rules="none") as removable:
        removable.seen_many(keys=urls)
        removable.forget_many(keys=forgotten)
        still_seen = removable.check_many(keys=kept).count(True)
        new_again = removable.check_many(keys=forgotten).count(False)
    return [name, f"{still_seen:,} of {len(kept):,}", f"{new_again:,} of {len(forgotten):,}"]


def main() -> None:
    with tempfile.TemporaryDirectory() as folder, Redis() as redis:
        rows = [row("memory", "memory"), row("folder", folder), row("Redis", redis.url)]
    publish("forgetting", ["store", "kept and still seen", "forgotten and new again"], rows)
