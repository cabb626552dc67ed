"""What hosts at rest, a long schedule, failed URLs and waiting workers cost the calls beside them."""

import asyncio
import contextlib
import itertools
import statistics
import tempfile
import time
from collections.abc import Callable, Iterator, Sequence

import aiohttp

from benchmarks.harness import publish, seconds, take_turns
from benchmarks.workload import megabytes, ratio
from tests.support.processes import Server
from tests.support.redis_servers import Redis
from urlseen import Client, Filter
from urlseen.core.queue import admitting
from urlseen.frontier.entries import FAILED, SCHEDULED, SLICE, Arrival, Entry, key_of
from urlseen.frontier.hosts import HostSettings, SavedHost

HOSTS, SCHEDULED_A_HOST = 1_000_000, 10
FAILED_URLS = 1_000_000
WAITERS = 500
DROPPED_HOSTS = 10_000
CALLS = 200
DAY = 86400
Pair = tuple[Server, Server]
"""A server without what is being measured, and one with it."""

_numbers = itertools.count()


def put(seen: Filter, entries: Sequence[tuple[str, Entry]]) -> None:
    """Store entries as a restore does, which is quicker than crawling them."""
    digests = seen._engine.batch([entry.url for _, entry in entries]).digests
    for index, (_, entry) in enumerate(entries):
        entry.key = key_of(digests, index)
    admitting.admit(seen._engine.queue, list(itertools.starmap(Arrival, entries)))


def put_to_rest(store: str, numbers: range) -> None:
    """Each host gets a resting slot, a URL that waits for it, and URLs that are scheduled."""
    now = time.time()
    with Filter(store) as seen:
        for start in range(0, len(numbers), 100):
            names = [f"h{n}.example.org" for n in numbers[start : start + 100]]
            saved = [
                SavedHost(name, HostSettings({"delay_seconds": DAY}), rests=[now + DAY]) for name in names
            ]
            admitting.adopt_hosts(seen._engine.queue, saved)
            entries = [(name, Entry(b"", f"https://{name}/", since=now)) for name in names]
            for name, page in itertools.product(names, range(SCHEDULED_A_HOST)):
                due = now + DAY * (page + 1)
                url = f"https://{name}/articles/{page}"
                entries.append((name, Entry(b"", url, since=due, state=SCHEDULED, is_counted=True, visit=2)))
            put(seen, entries)


def median_seconds(call: Callable[[], object]) -> float:
    return statistics.median(seconds(call) for _ in range(CALLS))


def claiming(server: Server, limit: int) -> float:
    """Return the median time of a claim, for URLs on hosts that lie among the resting ones."""
    with Client(server.url) as client:
        numbers = itertools.islice(_numbers, CALLS * limit)
        client.enqueue([f"https://h{n * 7919 % HOSTS}.example.com/{n}" for n in numbers])
        ids = []
        median = median_seconds(lambda: ids.extend(claim.id for claim in client.queue.claim(limit).claims))
        assert len(ids) == CALLS * limit and not client.queue.done(ids)
    return median


def compared(pair: Pair, measure: Callable[[Server], float]) -> list[str]:
    without, within = take_turns({str(n): lambda x=x: measure(x) for n, x in enumerate(pair)}).values()
    times = (f"{statistics.median(rounds) * 1e3:.2f}" for rounds in (without, within))
    return [*times, f"{ratio(within, without):.2f}×"]


@contextlib.contextmanager
def stores() -> Iterator[dict[str, str]]:
    with tempfile.TemporaryDirectory() as folder, Redis() as redis:
        yield {"a folder": folder, "Redis": redis.url}


def pairs(filled: dict[str, str]) -> Iterator[tuple[str, Pair]]:
    with stores() as empty:
        for name, store in filled.items():
            with Server("--store", empty[name]) as without, Server("--store", store) as within:
                yield name, (without, within)


def compare_at_rest(filled: dict[str, str]) -> None:
    rows = []
    for name, pair in pairs(filled):
        assert pair[1].get("/stats")["queue"]["scheduled"] == HOSTS * SCHEDULED_A_HOST
        for limit in (1, 20):
            times = compared(pair, lambda server, limit=limit: claiming(server, limit))
            memory = (f"{megabytes(server.process.pid, 'RssAnon'):.0f}" for server in pair)
            rows.append([name, limit, *times, *memory])
    header = ["", "URLs a claim", "without, ms", "with, ms", "ratio", "server without, MB", "with, MB"]
    publish("hosts-at-rest", header, rows)


def at_rest() -> None:
    with stores() as filled:
        for store in filled.values():
            put_to_rest(store, range(HOSTS))
        compare_at_rest(filled)


def put_failed(store: str) -> None:
    with Filter(store) as seen:
        for start in range(0, FAILED_URLS, SLICE):
            urls = (f"https://example.org/{n}" for n in range(start, start + SLICE))
            put(seen, [("example.org", Entry(b"", url, since=1, state=FAILED, error="404")) for url in urls])


def recording(server: Server) -> float:
    with Client(server.url) as client:
        return median_seconds(lambda: client.seen(f"https://example.org/new/{next(_numbers)}"))


async def beside_waiters(pair: Pair) -> list[str]:
    async with aiohttp.ClientSession(connector=aiohttp.TCPConnector(limit=0)) as session:
        url, body = f"{pair[1].url}/claim", {"wait_seconds": 60}
        waits = [asyncio.ensure_future(session.post(url, json=body)) for _ in range(WAITERS)]
        await asyncio.sleep(3)
        times = await asyncio.to_thread(compared, pair, recording)
        assert not any(wait.done() for wait in waits)
        for wait in waits:
            wait.cancel()
    return times


def first_claim(server: Server, after_a_drop: bool) -> float:
    with Client(server.url) as client:
        if after_a_drop:
            client.enqueue([f"http://h{next(_numbers)}.example.net/" for _ in range(DROPPED_HOSTS)])
            assert client.queue.drop(prefix="http://") == DROPPED_HOSTS
        client.enqueue([f"https://example.net/{next(_numbers)}"])
        start, [claim] = time.perf_counter(), client.queue.claim(1).claims
        taken = time.perf_counter() - start
        client.queue.done([claim.id])
    return taken


def bystanders() -> None:
    rows = []
    with stores() as filled:
        for name, pair in pairs(filled):
            times = compared(pair, lambda server, pair=pair: first_claim(server, server is pair[1]))
            rows.append([name, "a claim", f"{DROPPED_HOSTS:,} hosts just dropped", *times])
            rows.append(
                [name, "one `/seen`", f"{WAITERS} waiting claims", *asyncio.run(beside_waiters(pair))]
            )
            put_failed(filled[name])
            times = compared(pair, lambda server: median_seconds(lambda: server.get("/stats")))
            rows.append([name, "`/stats`", f"{FAILED_URLS:,} failed URLs", *times])
    publish("hosts-bystanders", ["", "the call", "beside", "without, ms", "with, ms", "ratio"], rows)
