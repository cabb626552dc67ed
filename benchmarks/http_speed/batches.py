"""Batches of 1,000 from one Python client, beside RedisBloom through redis-py."""

import contextlib
import functools
import http.client
import json
import os
import secrets
import time
from collections.abc import Callable, Iterator
from typing import NamedTuple

import msgspec
import redis
from aiohttp import web

from benchmarks.harness import publish, spread
from benchmarks.http_speed.single import bare_server
from benchmarks.workload import batches, cpu_seconds, ratio
from tests.support.processes import Server
from urlseen import Client

CAPACITY = 10_000_000
ERROR_RATE = 1e-6
ROUNDS = 10
PEER = "RedisBloom, redis-py"


class Contender(NamedTuple):
    ask: Callable[[list[str]], list]
    server_seconds: Callable[[], float]


@contextlib.contextmanager
def redisbloom(address: str) -> Iterator[Contender]:
    name = f"urlseen-benchmark-{secrets.token_hex(6)}"
    with redis.Redis.from_url(address) as client:

        def server_seconds() -> float:
            cpu = client.info("cpu")
            return cpu["used_cpu_user"] + cpu["used_cpu_sys"]

        bloom = client.bf()
        bloom.reserve(name, ERROR_RATE, CAPACITY)
        try:
            yield Contender(lambda batch: bloom.madd(name, *batch), server_seconds)
        finally:
            client.delete(name)


def plain(server: Server, field: str, encode: Callable, decode: Callable) -> Callable[[list[str]], list]:
    connection = http.client.HTTPConnection("127.0.0.1", server.port)

    def ask(batch: list[str]) -> list:
        connection.request("POST", "/seen", encode({field: batch}))
        return decode(connection.getresponse().read())["seen"]

    return ask


MSGSPEC = (msgspec.json.encode, msgspec.json.decode)
CLIENTS = {
    "URLs, http.client and msgspec": lambda server: plain(server, "urls", *MSGSPEC),
    "URLs, http.client and json": lambda server: plain(
        server, "urls", lambda body: json.dumps(body).encode(), json.loads
    ),
    "URLs, `urlseen.Client`": lambda server: Client(server.url).seen_many,
    "keys, http.client and msgspec": lambda server: plain(server, "keys", *MSGSPEC),
    "keys, `urlseen.Client`": lambda server: functools.partial(
        lambda client, batch: client.seen_many(keys=batch), Client(server.url)
    ),
}


async def only_decode(request: web.Request) -> web.Response:
    urls = msgspec.json.decode(await request.read())["urls"]
    return web.Response(body=msgspec.json.encode({"seen": [False] * len(urls)}))


def nanoseconds_each(contender: Contender, first: int, count: int) -> tuple[float, float]:
    """Return the caller's time and the server's CPU time for each URL."""
    prepared = list(batches(count, first))
    cpu, start = contender.server_seconds(), time.perf_counter()
    answered = sum(len(contender.ask(batch)) for batch in prepared)
    spent = time.perf_counter() - start
    assert answered == count
    return spent * 1e9 / count, (contender.server_seconds() - cpu) * 1e9 / count


def main(count: int = CAPACITY) -> None:
    with contextlib.ExitStack() as stack:
        contenders = {}
        if address := os.environ.get("URLSEEN_BENCH_REDISBLOOM"):
            contenders[PEER] = stack.enter_context(redisbloom(address))
        else:
            print("Leaving out RedisBloom: set URLSEEN_BENCH_REDISBLOOM to a running one's redis:// address.")
        for name, connect in CLIENTS.items():
            server = stack.enter_context(Server("--capacity", CAPACITY, "--error-rate", ERROR_RATE))
            contenders[name] = Contender(connect(server), functools.partial(cpu_seconds, server.process.pid))
        bare = stack.enter_context(bare_server(only_decode, on_uvloop=True))
        contenders["aiohttp and msgspec, no filter"] = Contender(
            plain(bare, "urls", *MSGSPEC), functools.partial(cpu_seconds, bare.process.pid)
        )
        wall, cpu = ({name: [] for name in contenders} for _ in range(2))
        for first in range(0, count, count // ROUNDS):
            for name, contender in contenders.items():
                figures = nanoseconds_each(contender, first, count // ROUNDS)
                wall[name].append(figures[0])
                cpu[name].append(figures[1])

    def beside_peer(name: str) -> list[str]:
        return [f"{ratio(wall[PEER], wall[name]):.2f}×", f"{ratio(cpu[name], cpu[PEER]):.2f}×"]

    header = ["batches", "ns a URL", "server CPU, ns a URL"]
    rows = [[name, spread(wall[name]), spread(cpu[name])] for name in contenders]
    if PEER in contenders:
        header += ["speed over RedisBloom", "CPU over RedisBloom's"]
        rows = [row + beside_peer(row[0]) for row in rows]
    publish("http-batches", header, rows)
