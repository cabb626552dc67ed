"""The Redis store beside scrapy-redis and scrapy-redis-bloomfilter. Writes docs/benchmarks/redis.md."""

import contextlib
import hashlib
import itertools
import random
import statistics
from collections import Counter
from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import redis
from scrapy import Request
from scrapy_redis.dupefilter import RFPDupeFilter as SetFilter
from scrapy_redis_bloomfilter import defaults as bloom_defaults
from scrapy_redis_bloomfilter.dupefilter import RFPDupeFilter as BloomFilter

from benchmarks.harness import publish, seconds, spread
from benchmarks.workload import BATCH, batches, cpu_seconds, ratio
from tests.support.processes import Server
from tests.support.redis_servers import Cluster, Redis
from urlseen import Client, Filter

ROUNDS = 5
URLS_A_ROUND = 60_000
REPEATS = 0.97
OURS = "urlseen through HTTP, new URLs"

Job = Callable[[], object]
"""Timed. It is prepared, untimed, from a round's batches."""


def peers(client: redis.Redis) -> dict[str, SetFilter]:
    bits, hashes = bloom_defaults.BLOOMFILTER_BIT, bloom_defaults.BLOOMFILTER_HASH_NUMBER
    return {
        "scrapy-redis": SetFilter(client, "set"),
        "scrapy-redis-bloomfilter": BloomFilter(client, "bloom", False, bits, hashes),
    }


def asking(ask: Callable[[list[str]], object]) -> Callable[[list[list[str]]], tuple[Job, int]]:
    return lambda lists: (lambda: list(map(ask, lists)), sum(map(len, lists)))


def asking_peer(peer: SetFilter) -> Callable[[list[list[str]]], tuple[Job, int]]:
    def prepare(lists: list[list[str]]) -> tuple[Job, int]:
        requests = [Request(url) for url in lists[0] + lists[1]]
        return lambda: list(map(peer.request_seen, requests)), len(requests)

    return prepare


def bare_bitfield(client: redis.Redis) -> Callable[[list[list[str]]], tuple[Job, int]]:
    """Ten bits a URL in one 4 KiB block, with the arguments ready: no hashing, URL rules or HTTP."""
    bits, generator = 2**28, np.random.default_rng(0)
    client.setbit("bare", bits - 1, 0)

    def send(commands: list[list[object]]) -> None:
        pipeline = client.pipeline(transaction=False)
        for arguments in commands:
            pipeline.execute_command("BITFIELD", "bare", *arguments)
        pipeline.execute()

    def prepare(lists: list[list[str]]) -> tuple[Job, int]:
        blocks = generator.integers(bits >> 15, size=(len(lists), BATCH, 1)) << 15
        offsets = blocks + generator.integers(1 << 15, size=(len(lists), BATCH, 10))
        ready = [
            [[x for o in url for x in (b"SET", b"u1", o, 1)] for url in some] for some in offsets.tolist()
        ]
        return lambda: list(map(send, ready)), len(lists) * BATCH

    return prepare


def with_repeats(client: Client) -> Callable[[list[list[str]]], tuple[Job, int]]:
    """Mix each round's first new URLs with repeats, drawn evenly from all that were recorded so far."""
    generator, fresh = random.Random(0), round(BATCH * (1 - REPEATS))
    known: list[str] = []

    def prepare(lists: list[list[str]]) -> tuple[Job, int]:
        new = [url for some in lists for url in some]
        kept = fresh * 3 * len(lists)
        known.extend(new[kept:])
        client.seen_many(new[kept:])
        mixed = [
            new[n : n + fresh] + generator.choices(known, k=BATCH - fresh) for n in range(0, kept, fresh)
        ]
        return asking(client.seen_many)(mixed)

    return prepare


def recorded_elsewhere(store: str, client: Client) -> Callable[[list[list[str]]], tuple[Job, int]]:
    def prepare(lists: list[list[str]]) -> tuple[Job, int]:
        with Filter(store) as other:
            other.seen_many(itertools.chain(*lists))
        return asking(client.seen_many)(lists)

    return prepare


def speed() -> None:
    with contextlib.ExitStack() as stack:
        one, cluster = stack.enter_context(Redis()), stack.enter_context(Cluster())

        def served(store: str) -> Client:
            return stack.enter_context(Client(stack.enter_context(Server("--store", store)).url))

        grown = served(f"{one.url}?prefix=grown")
        with Filter(f"{one.url}?prefix=grown") as filling:
            bloom = filling._engine.seen
            for _ in range(3):
                manifest, counts = bloom.state()
                bloom.bits.swap(manifest, manifest.grown(counts, 0, 0))
        contenders = {
            OURS: asking(served(one.url).seen_many),
            "the same, 97% repeats": with_repeats(served(f"{one.url}?prefix=repeats")),
            "the same, first repeats of another server's URLs": recorded_elsewhere(
                f"{one.url}?prefix=other", served(f"{one.url}?prefix=other")
            ),
            "the same, new URLs, four layers": asking(grown.seen_many),
            "the same, new URLs, Cluster of three": asking(served(cluster.url).seen_many),
            "the same, new URLs, a folder in place of Redis": asking(served("urlseen-data").seen_many),
            "bare pipelined `BITFIELD`": bare_bitfield(one.client),
            **{name: asking_peer(peer) for name, peer in peers(one.client).items()},
        }
        pids = [node.process.pid for node in (one, *cluster.primaries)]
        rates, costs = ({name: [] for name in contenders} for _ in range(2))
        for turn, (name, prepare) in itertools.product(range(ROUNDS), contenders.items()):
            job, count = prepare(list(batches(URLS_A_ROUND, turn * URLS_A_ROUND)))
            before = sum(map(cpu_seconds, pids))
            rates[name].append(count / seconds(job))
            costs[name].append((sum(map(cpu_seconds, pids)) - before) * 1e6 / count)
    rows = [
        [name, spread(rates[name]), f"{ratio(rates[name], rates[OURS]):.3g}×", spread(costs[name], ".1f")]
        for name in contenders
    ]
    publish("redis-speed", ["", "URLs a second", "over the first row", "Redis CPU, µs a URL"], rows)


def growth_of_memory(nodes: list[Redis], work: Job) -> int:
    def used() -> int:
        return sum(node.client.info("memory")["used_memory"] for node in nodes)

    for node in nodes:
        node.client.flushall()
    before = used()
    work()
    return used() - before


def memory(count: int = 1_000_000) -> None:
    def fill(store: str, capacity: int, urls: int) -> None:
        with Filter(store, capacity=capacity, error_rate=1e-6) as seen:
            for batch in batches(urls, size=10_000):
                seen.seen_many(batch)

    def fill_set() -> None:
        for batch in batches(count):  # Its members are SHA-1 digests in hex.
            one.client.sadd("set", *(hashlib.sha1(url.encode()).hexdigest() for url in batch))

    def fill_bloom() -> None:
        bloom = peers(one.client)["scrapy-redis-bloomfilter"]
        for url in next(batches(BATCH)):  # Enough to reach the end of its one string.
            bloom.request_seen(Request(url))

    with Redis() as one, Cluster() as cluster:
        large, nodes = 100 * count, cluster.primaries
        cases = [
            ("urlseen, filled", count, [one], lambda: fill(one.url, count, count)),
            ("urlseen, grown from a tenth of that", count, [one], lambda: fill(one.url, count // 10, count)),
            ("urlseen, allocated", large, [one], lambda: fill(one.url, large, 0)),
            ("urlseen on Cluster, allocated", large, nodes, lambda: fill(cluster.url, large, 0)),
            ("scrapy-redis, filled", count, [one], fill_set),
            ("scrapy-redis-bloomfilter, allocated", count, [one], fill_bloom),
        ]
        rows = []
        for name, urls, servers, work in cases:
            used = growth_of_memory(servers, work)
            rows.append([name, f"{urls:,}", f"{used / 1e6:,.1f}", f"{used / urls:.2f}"])
    publish("redis-memory", ["", "URLs", "MB", "bytes a URL"], rows)


def tally(answers: Iterable[list[bool | None]]) -> list[str]:
    """Count the URLs that no caller, one caller and several callers were told are new."""
    told = Counter(min(each.count(False), 2) for each in zip(*answers, strict=True))
    return [f"{number:,}" for number in (told.total(), told[1], told[2], told[0])]


def race(count: int = 100_000, racers: int = 4) -> None:
    keys = [f"key {number}" for number in range(count)]
    requests = [Request(f"https://example.org/{number}") for number in range(count // 50)]

    def through_a_server(server: Server) -> list[bool | None]:
        with Client(server.url) as client:
            return [x for n in range(0, count, BATCH) for x in client.seen_many(keys=keys[n : n + BATCH])]

    rows = []
    with Redis() as one, Cluster() as cluster, ThreadPoolExecutor(racers) as threads:
        for name, store in (("urlseen", one.url), ("urlseen on Cluster", cluster.url)):
            with contextlib.ExitStack() as stack:
                flags = ("--store", store, "--capacity", count // 10, "--error-rate", 1e-10)
                starting = [threads.submit(Server, *flags) for _ in range(racers)]
                servers = [stack.enter_context(server.result()) for server in starting]
                answers = tally(threads.map(through_a_server, servers))
                rows.append([name, servers[0].get("/stats")["layers"] - 1, *answers])
        for name, peer in peers(one.client).items():
            answers = threads.map(lambda each: list(map(each.request_seen, requests)), [peer] * racers)
            rows.append([name, "", *tally(answers)])
    publish("redis-race", ["", "growths", "URLs", "new once", "new more often", "never new"], rows)


def evenness(count: int = 200_000) -> None:
    with Cluster() as cluster, Filter(cluster.url) as seen:
        clients = [node.client for node in cluster.primaries]
        for client in clients:
            client.config_resetstat()
        for batch in batches(count):
            seen.seen_many(batch)
        stats = [client.info("stats") for client in clients]
        measures = {
            "shards": [len(client.keys("*:layers")) for client in clients],
            "bytes of bits": [sum(map(client.strlen, client.keys("*:bits:*"))) for client in clients],
            "commands": [each["total_commands_processed"] for each in stats],
            "bytes received": [each["total_net_input_bytes"] for each in stats],
        }
    rows = [
        [name, *(f"{x:,}" for x in each), f"{max(abs(x / statistics.mean(each) - 1) for x in each):.1%}"]
        for name, each in measures.items()
    ]
    publish("redis-cluster", ["", "primary 1", "primary 2", "primary 3", "furthest from the mean"], rows)
