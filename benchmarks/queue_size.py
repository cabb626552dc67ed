"""The bytes of a pending URL and of a logged visit, and the cost of one host's random priorities."""

import contextlib
import random
import tempfile
from collections import Counter
from collections.abc import Callable, Iterator
from pathlib import Path

from scrapy import Request, Spider

from benchmarks.harness import publish, seconds, spread, take_turns
from benchmarks.workload import BATCH, ratio, urls
from tests.support.redis_servers import Redis
from urlseen import Filter
from urlseen.scrapy.payloads import Payloads
from urlseen.urls.rules.hosts import host_of

LARGE_HOST = 100
BACKLOG, URLS_A_ROUND = 1_000_000, 40_000


class Shop(Spider):
    name = "shop"

    def product(self, response: object) -> None:
        pass


def scrapy_payloads(some: list[str]) -> list[object]:
    """Each is a link with its callback, its depth, and another page of its host as the referrer."""
    payloads, pages = Payloads(spider := Shop()), {}
    requests = (
        Request(
            url, spider.product, meta={"depth": 2}, headers={"Referer": pages.setdefault(host_of(url), url)}
        )
        for url in some
    )
    return list(map(payloads.write, requests))


@contextlib.contextmanager
def sized(kind: str) -> Iterator[tuple[str, Callable[[], int]]]:
    """Yield a store, and what gives the bytes of all but its bits."""
    if kind == "a folder":
        with tempfile.TemporaryDirectory() as folder:
            yield folder, lambda: sum(path.stat().st_size for path in Path(folder).glob("*.sqlite*"))
    else:
        with Redis() as redis:
            keys = lambda: redis.client.keys("*:values") + redis.client.keys("*:marks")  # noqa: E731
            yield redis.url, lambda: sum(redis.client.memory_usage(key, samples=0) for key in keys())


def bytes_of(kind: str, given: list[str], with_payloads: bool) -> tuple[float, float]:
    """Return the bytes of a pending URL, and of a visit once all are done."""
    with sized(kind) as (store, size):
        with Filter(store, capacity=10**6) as seen:
            for start in range(0, len(given), BATCH):
                batch = given[start : start + BATCH]
                seen.enqueue(batch, payloads=scrapy_payloads(batch) if with_payloads else None)
            count = seen.stats().queue.pending
        pending = size() / count
        with Filter(store) as seen:
            while claims := seen.queue.claim(BATCH).claims:
                seen.queue.done([claim.id for claim in claims], outcome="200")
            seen.sync()
            return pending, seen._engine.data.records.survey().counts.log_bytes / count


def sizes() -> None:
    counts = Counter(map(host_of, urls()))
    large = [url for url in urls() if counts[host_of(url)] >= LARGE_HOST]
    rows = []
    for name, given, with_payloads in (
        (f"hosts of {LARGE_HOST} URLs or more", large, False),
        ("the same, with Scrapy's payload", large, True),
        ("all hosts", urls(), False),
    ):
        (in_folder, visit), (in_redis, _) = (bytes_of(x, given, with_payloads) for x in ("a folder", "Redis"))
        rows.append([name, f"{len(given):,}", *(f"{x:.0f}" for x in (in_folder, in_redis, visit))])
    publish("queue-size", ["", "URLs", "bytes in a folder", "in Redis", "a visit in the log"], rows)


def one_host() -> None:
    chance, numbers = random.Random(1), iter(range(10**9))

    def enqueue(seen: Filter, is_random: bool) -> None:
        batch = [
            f"https://shop.example/{n}/{urls()[n % len(urls())][8:]}"
            for _, n in zip(range(BATCH), numbers, strict=False)
        ]
        seen.enqueue(batch, priority=[chance.randrange(10**9) for _ in batch] if is_random else 0)

    def cycle(seen: Filter, is_random: bool) -> None:
        for _ in range(URLS_A_ROUND // BATCH):
            enqueue(seen, is_random)
            seen.queue.done([claim.id for claim in seen.queue.claim(BATCH).claims])

    with contextlib.ExitStack() as stack:
        contenders = {}
        for name, is_random in (("one priority", False), ("random priorities", True)):
            seen = stack.enter_context(Filter(stack.enter_context(tempfile.TemporaryDirectory())))
            for _ in range(BACKLOG // BATCH):
                enqueue(seen, is_random)
            contenders[name] = lambda x=seen, y=is_random: seconds(lambda: cycle(x, y)) * 1e6 / URLS_A_ROUND
        figures = take_turns(contenders)
    rows = [[name, spread(x), f"{ratio(x, figures['one priority']):.2f}×"] for name, x in figures.items()]
    publish("queue-one-host", ["a million pending", "µs a URL", "over one priority"], rows)
