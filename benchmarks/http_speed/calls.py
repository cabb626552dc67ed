"""The calls that workers really make, through `urlseen.Client`, beside RedisBloom through redis-py."""

import contextlib
import functools
import os
import time
from collections.abc import Callable, Iterator

from benchmarks.harness import publish, spread, take_turns
from benchmarks.http_speed.batches import CAPACITY, ERROR_RATE, redisbloom
from benchmarks.workload import batches, ratio
from tests.support.processes import Server
from urlseen import Client

CALLS_A_ROUND = {1: 3000, 60: 1500, 1000: 200}
ROUNDS = 9


def microseconds_a_call(ask: Callable[[list[str]], object], some: Iterator[list[str]], calls: int) -> float:
    prepared = [next(some) for _ in range(calls)]
    start = time.perf_counter()
    for batch in prepared:
        ask(batch)
    return (time.perf_counter() - start) * 1e6 / calls


def main() -> None:
    address = os.environ.get("URLSEEN_BENCH_REDISBLOOM")
    if not address:
        print("Left out: set URLSEEN_BENCH_REDISBLOOM to a running RedisBloom's redis:// address.")
        return
    rows = []
    for size, calls in CALLS_A_ROUND.items():
        with contextlib.ExitStack() as stack:
            server = stack.enter_context(Server("--capacity", CAPACITY, "--error-rate", ERROR_RATE))
            client = stack.enter_context(Client(server.url))
            asks = {
                "ours": client.seen_many if size > 1 else lambda one, client=client: client.seen(one[0]),
                "peer": stack.enter_context(redisbloom(address)).ask,
            }
            contenders = {
                name: functools.partial(
                    microseconds_a_call, ask, batches(size * calls * ROUNDS, 0, size), calls
                )
                for name, ask in asks.items()
            }
            ours, peer = take_turns(contenders, ROUNDS).values()
        rows.append([f"{size:,}", spread(ours), spread(peer), f"{ratio(ours, peer):.2f}×"])
    publish("http-calls", ["URLs a call", "urlseen, µs", "RedisBloom, µs", "of its time"], rows)
