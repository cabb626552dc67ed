"""A crawl as workers really send it, beside the Redis script that one would write by hand.

`python -m benchmarks.crawl folder redis` measures only those variants, and leaves the docs alone.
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
from tests.support.redis_servers import Redis
from urlseen import AsyncClient, Client

TASKS = 32
LINKS, NEW_LINKS = 60, 3
HOSTS, MANY_HOSTS = 1_000, 100_000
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

Pages = Iterator[list[str]]


class Site:
    """Starts with one URL on each host. A page links to a few new URLs, and to many that are known."""

    def __init__(self, hosts: int) -> None:
        self._random, self._hosts = random.Random(hosts), hosts
        self._known = [self._url(number, number) for number in range(hosts)]
        self.seeds = self._known.copy()

    def _url(self, number: int, host: int) -> str:
        real = urls()[number * 7919 % len(urls())]
        return f"https://www.site{host}.example/{number}/{real.split('/', 3)[-1]}"

    def pages(self, count: int) -> list[list[str]]:
        pages = []
        for _ in range(count):
            numbers = range(len(self._known), len(self._known) + NEW_LINKS)
            new = [self._url(number, self._random.randrange(self._hosts)) for number in numbers]
            links = new + self._random.choices(self._known, k=LINKS - NEW_LINKS)
            self._random.shuffle(links)
            self._known += new
            pages.append("\n".join(links).split("\n"))  # New strings, as a parser gives.
        return pages


class Contender(NamedTuple):
    site: Site
    crawl: Callable[[Pages], Awaitable[None]]
    server_pids: list[int]


async def in_tasks(work: Callable[[], Awaitable[None]]) -> None:
    await asyncio.gather(*(work() for _ in range(TASKS)))


async def by_script(address: str, pages: Pages) -> None:
    async def work() -> None:
        for links in pages:
            assert await client.bzpopmin("queue", timeout=5)
            await enqueue(keys=["seen", "queue"], args=links)

    async with redis.asyncio.Redis.from_url(address) as client:
        enqueue = client.register_script(ENQUEUE)
        await in_tasks(work)


async def by_client(address: str, pages: Pages) -> None:
    async def work() -> None:
        async with client.claims() as claims:
            async for _ in claims:
                if not (links := next(pages, None)):
                    break
                await client.enqueue(links)

    async with AsyncClient(address) as client:
        await in_tasks(work)


async def by_exchanges(address: str, pages: Pages) -> None:
    async def exchange(**steps: object) -> dict:
        async with session.post("/exchange", data=msgspec.json.encode(steps)) as reply:
            assert reply.status == 200, await reply.text()
            return msgspec.json.decode(await reply.read())

    async def work() -> None:
        answer = await exchange(claim={"limit": 1})
        for links in pages:
            done = {"ids": [answer["claim"]["claims"][0]["id"]]}
            answer = await exchange(enqueue={"urls": links}, done=done, claim={"limit": 1})
        await exchange(release={"ids": [answer["claim"]["claims"][0]["id"]], "attempted": False})

    async with aiohttp.ClientSession(address) as session:
        await in_tasks(work)


def script(stack: contextlib.ExitStack) -> Contender:
    server, site = stack.enter_context(Redis("--appendonly", "yes")), Site(HOSTS)
    server.client.eval(ENQUEUE, 2, "seen", "queue", *site.seeds)
    return Contender(site, functools.partial(by_script, server.url), [server.process.pid])


def urlseen(
    stack: contextlib.ExitStack,
    crawl: Callable[[str, Pages], Awaitable[None]] = by_client,
    on_redis: bool = False,
    hosts: int = HOSTS,
    delay_seconds: float = 0,
) -> Contender:
    stores = [stack.enter_context(Redis("--appendonly", "yes"))] if on_redis else []
    server, site = stack.enter_context(Server(*(f"--store={x.url}" for x in stores))), Site(hosts)
    if delay_seconds:
        server.call("PUT", "/hosts/*", {"delay_seconds": delay_seconds})
    with Client(server.url) as client:
        client.enqueue(site.seeds)
    return Contender(site, functools.partial(crawl, server.url), [x.process.pid for x in (server, *stores)])


VARIANTS = {
    "script": ("the Redis script, through redis-py", script),
    "folder": ("urlseen on a folder", urlseen),
    "redis": ("urlseen on Redis, both servers", functools.partial(urlseen, on_redis=True)),
    "exchange": ("a folder, one `/exchange` a page", functools.partial(urlseen, crawl=by_exchanges)),
    "hosts": ("a folder, 100,000 hosts", functools.partial(urlseen, hosts=MANY_HOSTS)),
    "delays": (
        "a folder, 100,000 hosts with a delay",
        functools.partial(urlseen, hosts=MANY_HOSTS, delay_seconds=DELAY_SECONDS),
    ),
}


def measure(contender: Contender, count: int) -> tuple[float, float, float]:
    """Return the servers' and the client's microseconds of CPU for each page, and the pages a second."""

    def clocks() -> tuple[float, float, float]:
        return sum(map(cpu_seconds, contender.server_pids)), time.process_time(), time.perf_counter()

    pages = contender.site.pages(count)
    before = clocks()
    asyncio.run(contender.crawl(iter(pages)))
    server, client, wall = (end - start for start, end in zip(before, clocks(), strict=True))
    return server * 1e6 / count, client * 1e6 / count, count / wall


def main(only: tuple[str, ...] = (), count: int = 4_000) -> None:
    with contextlib.ExitStack() as stack:
        contenders = {
            name: VARIANTS[name][1](stack) for name in dict.fromkeys(("script", *(only or VARIANTS)))
        }
        rounds = take_turns({x: functools.partial(measure, contenders[x], count) for x in contenders}, ROUNDS)
    figures = {name: list(zip(*rounds[name], strict=True)) for name in rounds}
    script_cpu, _, script_rate = figures["script"]
    header = ["for each page", "server CPU, µs", "client CPU, µs", "pages a second"]
    header += ["server CPU over the script's", "speed over the script's"]
    rows = [
        [
            VARIANTS[name][0],
            *map(spread, (server, client, rate)),
            *(f"{x:.2f}×" for x in itertools.starmap(ratio, [(server, script_cpu), (rate, script_rate)])),
        ]
        for name, (server, client, rate) in figures.items()
    ]
    publish("crawl-in-part" if only else "crawl", header, rows)


if __name__ == "__main__":
    main(tuple(sys.argv[1:]))
