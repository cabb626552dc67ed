"""What the clients add to a call, and what gathering single calls saves."""

import asyncio
import itertools
import statistics
import tempfile
import time

import aiohttp

from benchmarks.harness import publish, spread, take_turns
from tests.support.processes import Server
from urlseen import AsyncClient, Client

CALLS = 1000
_numbers = itertools.count()


def fresh_urls():
    """About as long as real ones: 83 bytes."""
    prefix = "https://www.example.org/news/2026/an-article-with-a-title-of-ordinary-length-"
    return [f"{prefix}{next(_numbers):06}" for _ in range(CALLS)]


def single_calls():
    with (
        tempfile.TemporaryDirectory() as folder,
        Server("--store", folder) as server,
        asyncio.Runner() as loop,
    ):
        client = AsyncClient(server.url)
        session = loop.run(_session(server.url))

        async def one_request(url):
            async with session.post("/seen", json={"url": url}) as response:
                return (await response.json())["seen"]

        async def milliseconds(ask):
            urls, start = fresh_urls(), time.perf_counter()
            assert not any(await asyncio.gather(*map(ask, urls)))
            return 1000 * (time.perf_counter() - start)

        contenders = {
            "one aiohttp request each, with no `Idempotency-Key`": lambda: loop.run(
                milliseconds(one_request)
            ),
            "`AsyncClient.seen`": lambda: loop.run(milliseconds(client.seen)),
        }
        take_turns(contenders, rounds=1)
        times = take_turns(contenders, rounds=9)
        loop.run(client.close())
        loop.run(session.close())
    base = statistics.median(next(iter(times.values())))
    rows = [
        [name, spread(each, ".1f"), f"{base / statistics.median(each):.1f}×"] for name, each in times.items()
    ]
    publish("client-calls", ["1,000 concurrent calls", "milliseconds", "speed"], rows)


async def _session(url):
    return aiohttp.ClientSession(url)


def processor_time():
    with Server("--store", "memory") as server, Client(server.url) as client:

        def microseconds(ask):
            batches = [fresh_urls() for _ in range(100)]
            start = time.process_time()
            for batch in batches:
                ask(batch)
            return 1e6 * (time.process_time() - start) / len(batches)

        contenders = {
            "`Client.seen_many`, 1,000 URLs": lambda: microseconds(client.seen_many),
            "`Client.seen`, one URL": lambda: microseconds(lambda batch: client.seen(batch[0])),
            "`http.client` and `json`, 1,000 URLs": lambda: microseconds(
                lambda batch: server.post("/seen", {"urls": batch})
            ),
        }
        times = take_turns(contenders)
    publish(
        "client-cpu",
        ["call", "µs of the caller's processor time"],
        [[name, spread(each)] for name, each in times.items()],
    )
