"""A crawl as workers really send it, beside the Redis script that one would write by hand.

`python -m benchmarks.crawl folder redis-broad` measures only those variants, and leaves the docs alone.
"""

import asyncio
import contextlib
import functools
import itertools
import random
import sys
import time
from collections.abc import Awaitable, Callable, Iterator
from typing import NamedTuple

import aiohttp
import msgspec
import redis.asyncio

from benchmarks.harness import publish, spread, take_turns
from benchmarks.workload import cpu_seconds, ratio, urls
from tests.support.processes import Server
from tests.support.redis_servers import Cluster, Redis
from urlseen import AsyncClient, Client

TASKS = 32
LINKS = 60
DELAY_SECONDS = 1
ROUNDS = 5

ENQUEUE = """
local new = {}
for i, url in ipairs(ARGV) do
  new[i] = redis.call('SADD', KEYS[1], url)
  if new[i] == 1 then redis.call('ZADD', KEYS[2], 0, url) end
end
return new
"""


class Workload(NamedTuple):
    hosts: int
    new_on_own_host: int
    new_on_any_host: int


FEW_SITES, BROAD, ONE_SITE = Workload(1_000, 0, 3), Workload(100_000, 5, 2), Workload(1, 3, 0)


class Site:
    """A page links to a few new URLs, and to many that were sent before."""

    def __init__(self, workload: Workload) -> None:
        self._random, self._workload, self._numbers = (
            random.Random(workload.hosts),
            workload,
            itertools.count(),
        )
        self._sent = [self._url(f"www.site{n % workload.hosts}.example") for n in range(1_000)]
        self.seeds = self._sent.copy()

    def _url(self, host: str) -> str:
        real = urls()[(number := next(self._numbers)) * 7919 % len(urls())]
        return f"https://{host}/{number}/{real.split('/', 3)[-1]}"

    def links_of(self, page: str) -> list[str]:
        hosts, own, others = self._workload
        names = [page.split("/", 3)[2]] * own + [
            f"www.site{self._random.randrange(hosts)}.example" for _ in range(others)
        ]
        new = list(map(self._url, names))
        links = new + self._random.choices(self._sent, k=LINKS - len(new))
        self._sent += new
        return "\n".join(links).split("\n")  # New strings, as a parser gives.


class Contender(NamedTuple):
    site: Site
    crawl: Callable[[Site, Iterator[int]], Awaitable[None]]
    server_pids: list[int]
    redis_pids: list[int]


async def in_tasks(work: Callable[[], Awaitable[None]]) -> None:
    await asyncio.gather(*(work() for _ in range(TASKS)))


async def by_script(address: str, site: Site, pages: Iterator[int]) -> None:
    async def work() -> None:
        for _ in pages:
            _, page, _ = await client.bzpopmin("queue", timeout=5)
            await enqueue(keys=["seen", "queue"], args=site.links_of(page.decode()))

    async with redis.asyncio.Redis.from_url(address) as client:
        enqueue = client.register_script(ENQUEUE)
        await in_tasks(work)


async def by_clients(addresses: list[str], site: Site, pages: Iterator[int]) -> None:
    async def work(address: str) -> None:
        async def loop() -> None:
            async with client.claims() as claims:
                async for claim in claims:
                    if next(pages, None) is None:
                        break
                    await client.enqueue(site.links_of(claim.url))

        async with AsyncClient(address) as client:
            await in_tasks(loop)

    await asyncio.gather(*map(work, addresses))


async def by_exchanges(addresses: list[str], site: Site, pages: Iterator[int]) -> None:
    async def exchange(**steps: object) -> dict:
        async with session.post("/exchange", data=msgspec.json.encode(steps)) as reply:
            assert reply.status == 200, await reply.text()
            return msgspec.json.decode(await reply.read())["claim"]["claims"][0] if "claim" in steps else {}

    async def work() -> None:
        claim = await exchange(claim={"limit": 1})
        for _ in pages:
            links = {"urls": site.links_of(claim["url"])}
            claim = await exchange(enqueue=links, done={"ids": [claim["id"]]}, claim={"limit": 1})
        await exchange(release={"ids": [claim["id"]], "attempted": False})

    async with aiohttp.ClientSession(addresses[0]) as session:
        await in_tasks(work)


def script(stack: contextlib.ExitStack, workload: Workload) -> Contender:
    server, site = stack.enter_context(Redis("--appendonly", "yes")), Site(workload)
    server.client.eval(ENQUEUE, 2, "seen", "queue", *site.seeds)
    return Contender(site, functools.partial(by_script, server.url), [], [server.process.pid])


def urlseen(
    stack: contextlib.ExitStack,
    workload: Workload,
    crawl: Callable[..., Awaitable[None]] = by_clients,
    on_redis: bool = False,
    servers: int = 1,
    delay_seconds: float = 0,
) -> Contender:
    stores = [stack.enter_context(Redis("--appendonly", "yes"))] if on_redis else []
    started = [stack.enter_context(Server(*(f"--store={x.url}" for x in stores))) for _ in range(servers)]
    return seeded(started, stores, workload, crawl, delay_seconds)


def seeded(
    servers: list[Server],
    stores: list[Redis],
    workload: Workload,
    crawl: Callable[..., Awaitable[None]] = by_clients,
    delay_seconds: float = 0,
) -> Contender:
    with Client(servers[0].url) as client:
        if delay_seconds:
            client.hosts.set("*", delay_seconds=delay_seconds)
        client.enqueue((site := Site(workload)).seeds)
    pids = ([each.process.pid for each in some] for some in (servers, stores))
    return Contender(site, functools.partial(crawl, [server.url for server in servers]), *pids)


WORKLOADS = {FEW_SITES: "few sites", BROAD: "broad", ONE_SITE: "one site"}
# Each has its workload, its label and its set-up. A script stands before those that are compared with it.
VARIANTS = {
    "script": (FEW_SITES, "the Redis script", script),
    "folder": (FEW_SITES, "a folder", urlseen),
    "redis": (FEW_SITES, "Redis", functools.partial(urlseen, on_redis=True)),
    "exchange": (
        FEW_SITES,
        "a folder, one `/exchange` a page",
        functools.partial(urlseen, crawl=by_exchanges),
    ),
    "script-broad": (BROAD, "the Redis script", script),
    "folder-broad": (BROAD, "a folder", urlseen),
    "redis-broad": (BROAD, "Redis", functools.partial(urlseen, on_redis=True)),
    "delays": (BROAD, "a folder, with a delay", functools.partial(urlseen, delay_seconds=DELAY_SECONDS)),
    "four": (BROAD, "four servers on Redis", functools.partial(urlseen, on_redis=True, servers=4)),
    "script-one": (ONE_SITE, "the Redis script", script),
    "four-one": (ONE_SITE, "four servers on Redis", functools.partial(urlseen, on_redis=True, servers=4)),
}


def measure(contender: Contender, count: int) -> tuple[float, ...]:
    """Return the µs of CPU a page in all servers, in Redis and in the client, and the pages a second."""

    def clocks() -> tuple[float, ...]:
        ours, in_redis = (
            sum(map(cpu_seconds, pids)) for pids in (contender.server_pids, contender.redis_pids)
        )
        return ours + in_redis, in_redis, time.process_time(), time.perf_counter()

    before = clocks()
    asyncio.run(contender.crawl(contender.site, iter(range(count))))
    *cpu, wall = (end - start for start, end in zip(before, clocks(), strict=True))
    return *(seconds * 1e6 / count for seconds in cpu), count / wall


def main(only: tuple[str, ...] = (), count: int = 4_000) -> None:
    scripts = {workload: name for name, (workload, _, start) in VARIANTS.items() if start is script}
    names = dict.fromkeys(x for name in only or VARIANTS for x in (scripts[VARIANTS[name][0]], name))
    with contextlib.ExitStack() as stack:
        contenders = {name: VARIANTS[name][2](stack, VARIANTS[name][0]) for name in names}
        rounds = take_turns({x: functools.partial(measure, contenders[x], count) for x in contenders}, ROUNDS)
    figures = {name: list(zip(*rounds[name], strict=True)) for name in rounds}
    header = ["workload", "on", "server CPU, µs", "over the script's", "Redis alone, over the script's"]
    rows = []
    for name, (servers, in_redis, client, rate) in figures.items():
        workload, label, _ = VARIANTS[name]
        peer = figures[scripts[workload]][0]
        shares = (f"{ratio(cpu, peer):.2f}×" if any(cpu) else "" for cpu in (servers, in_redis))
        rows.append([WORKLOADS[workload], label, spread(servers), *shares, spread(client), spread(rate)])
    publish("crawl-in-part" if only else "crawl", [*header, "client CPU, µs", "pages a second"], rows)


def on_a_cluster(count: int = 12_000) -> None:
    with Cluster("--appendonly", "yes") as cluster, contextlib.ExitStack() as stack:
        nodes = cluster.primaries

        def used() -> list[tuple[float, int]]:
            return [(cpu_seconds(x.process.pid), x.client.info("memory")["used_memory"]) for x in nodes]

        servers = [stack.enter_context(Server(f"--store={cluster.url}")) for _ in range(2)]
        contender, before = seeded(servers, nodes, BROAD), used()
        both, in_redis, _, _ = measure(contender, count)
        spent = [
            (after[0] - first[0], after[1] - first[1]) for first, after in zip(before, used(), strict=True)
        ]
    header = [
        "µs a page in urlseen",
        "in all nodes",
        "the busiest node's share of the CPU",
        "of the new memory",
    ]
    shares = (f"{max(each) / sum(each):.0%}" for each in zip(*spent, strict=True))
    publish("crawl-cluster", header, [[f"{both - in_redis:.0f}", f"{in_redis:.0f}", *shares]])


if __name__ == "__main__":
    main(tuple(sys.argv[1:]))
