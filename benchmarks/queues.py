"""The queue beside scrapy-redis's, with a long backlog, and through failovers."""

import contextlib
import itertools
import statistics
import tempfile
from collections.abc import Iterator
from pathlib import Path
from types import SimpleNamespace

from scrapy import Request, Spider
from scrapy_redis.dupefilter import RFPDupeFilter
from scrapy_redis.queue import PriorityQueue

from benchmarks.harness import publish, seconds, spread
from benchmarks.workload import BATCH, batches, megabytes, ratio
from tests.support.cluster_faults import enqueue_through_a_failover
from tests.support.processes import Server
from tests.support.redis_servers import Cluster, Redis
from urlseen import Client, Filter

ROUNDS = 5
URLS_A_ROUND = 20_000
BACKLOG, BACKLOG_ON_REDIS = 10_000_000, 2_000_000
PEER = "scrapy-redis's queue"
PAYLOAD = {"callback": "parse", "meta": {"depth": 2}}

Steps = tuple[float, float, float]
"""Microseconds a URL to enqueue, claim and finish."""


def cycle(client: Client | Filter, first: int) -> Steps:
    """Enqueue a round's URLs, then claim and finish as many."""
    lists, ids = list(batches(URLS_A_ROUND, first)), []

    def claim() -> None:
        ids.append([claim.id for claim in client.queue.claim(BATCH).claims])

    enqueueing = sum(seconds(lambda x=x: client.enqueue(x, payloads=[PAYLOAD] * BATCH)) for x in lists)
    claiming = finishing = 0.0
    for _ in lists:
        claiming += seconds(claim)
        finishing += seconds(lambda: client.queue.done(ids[-1]))
    count = sum(map(len, ids))
    return enqueueing * 1e6 / count, claiming * 1e6 / count, finishing * 1e6 / count


def peer_cycle(server: Redis, first: int, with_dupefilter: bool) -> Steps:
    queue = PriorityQueue(server.client, Spider("peer"), "requests")
    seen = RFPDupeFilter(server.client, "seen").request_seen if with_dupefilter else lambda request: False
    requests = [Request(url, meta={"depth": 2}) for some in batches(URLS_A_ROUND // 5, first) for url in some]
    pushing = seconds(lambda: [seen(request) or queue.push(request) for request in requests])
    count = len(queue)
    return pushing * 1e6 / count, seconds(lambda: [queue.pop() for _ in range(count)]) * 1e6 / count, 0.0


def rates(rounds: list[Steps]) -> list[float]:
    return [1e6 / sum(steps) for steps in rounds]


@contextlib.contextmanager
def served(store: object) -> Iterator[SimpleNamespace]:
    with Server("--store", store) as server, Client(server.url) as client:
        yield SimpleNamespace(client=client, pid=server.process.pid)


def speed() -> None:
    with contextlib.ExitStack() as stack:
        one, cluster = stack.enter_context(Redis()), stack.enter_context(Cluster())
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        stores = {"a folder": folder / "served", "Redis": one.url, "Cluster of three": cluster.url}
        ours = {f"{name}, through HTTP": stack.enter_context(served(x)).client for name, x in stores.items()}
        ours["a folder, in process"] = stack.enter_context(Filter(folder / "own"))
        ours["Redis, in process"] = stack.enter_context(Filter(one.url, "own"))
        contenders = {name: lambda first, x=client: cycle(x, first) for name, client in ours.items()}
        contenders[PEER] = lambda first: peer_cycle(one, first, False)
        contenders["the same, with its dupefilter"] = lambda first: peer_cycle(one, first, True)
        steps = {name: [] for name in contenders}
        for turn, (name, run) in itertools.product(range(ROUNDS), contenders.items()):
            steps[name].append(run(turn * URLS_A_ROUND))
    rows = [
        [
            name,
            *(f"{statistics.median(step):.1f}" if any(step) else "" for step in zip(*rounds, strict=True)),
            spread(rates(rounds)),
            f"{ratio(rates(rounds), rates(steps[PEER])):.1f}×",
        ]
        for name, rounds in steps.items()
    ]
    publish(
        "queue-speed",
        ["", "enqueue, µs", "claim, µs", "done, µs", "URLs a second", "over scrapy-redis"],
        rows,
    )


def fill(store: object, first: int, count: int) -> None:
    with Filter(store, capacity=2 * BACKLOG) as seen:
        for batch in batches(count, first, 100_000):
            seen.enqueue(batch, payloads=[PAYLOAD] * len(batch))


def compare_backlogs(folder: Path, one: Redis) -> None:
    """Time stores that `fill` has filled, each in turn with an empty one."""
    sizes = {
        "a folder": sum(path.stat().st_size for path in folder.glob("*.sqlite")),
        "Redis": one.client.info("memory")["used_memory"],
    }
    rows = []
    with tempfile.TemporaryDirectory() as empty_folder, Redis() as empty_redis:
        for name, stores in (("a folder", (empty_folder, folder)), ("Redis", (empty_redis.url, one.url))):
            fill(stores[0], 0, 0)
            with served(stores[0]) as empty, served(stores[1]) as full:
                pending, steps = full.client.stats().queue.pending, ([], [])
                for turn in range(ROUNDS):
                    for server, rounds in zip((empty, full), steps, strict=True):
                        rounds.append(cycle(server.client, BACKLOG + turn * URLS_A_ROUND))
                for server, rounds, waiting in zip((empty, full), steps, (0, pending), strict=True):
                    rows.append([
                        name,
                        f"{waiting:,}",
                        spread(rates(rounds)),
                        f"{ratio(rates(rounds), rates(steps[0])):.2f}×",
                        f"{megabytes(server.pid, 'RssAnon'):.0f}",
                        f"{sizes[name] / waiting:.0f}" if waiting else "",
                    ])  # fmt: skip
    header = ["", "pending", "URLs a second", "over empty", "the server's memory, MB", "stored bytes a URL"]
    publish("queue-backlog", header, rows)


def backlog() -> None:
    with tempfile.TemporaryDirectory() as folder, Redis() as one:
        fill(folder, 0, BACKLOG)
        fill(one.url, 0, BACKLOG_ON_REDIS)
        compare_backlogs(Path(folder), one)


def failovers(runs: int = 3) -> None:
    rows = []
    for name, holds_manifest in (("holds only shards", False), ("also holds the manifest", True)):
        fates = [enqueue_through_a_failover(holds_manifest) for _ in range(runs)]
        totals = [sum(counts) for counts in zip(*fates, strict=True)]
        rows.append([name, runs, *(f"{count:,}" for count in (sum(totals), *totals))])
    publish(
        "queue-failover", ["the killed primary", "runs", "URLs", "pending", "new again", "only seen"], rows
    )
