"""Twenty minutes of 500 connections, with snapshots throughout and restarts in the first third."""

import asyncio
import itertools
import random
import tempfile
import time
import uuid
from collections import Counter
from pathlib import Path

import aiohttp

from benchmarks.harness import publish
from benchmarks.workload import megabytes
from tests.support.processes import Server
from urlseen import Filter
from urlseen.core.transfer import snapshots

CONNECTIONS = 500
CLAIMERS = 10
FRESH = 10
ENQUEUEING = 0.1
TICKS = 20
RESTARTS = 6
SHOWN = (1, 4, 7, 10, 13, 16, 17, 18, 19, 20)


def urls_of(request: int) -> list[str]:
    return [f"https://host{request % 997}.example/{request}/{number}" for number in range(FRESH)]


class Traffic:
    def __init__(self, server: Server) -> None:
        self.server, self.is_ending = server, False
        self.numbers, self.counts = itertools.count(), Counter()
        self.enqueued, self.done = set(), set()

    async def post(self, session: aiohttp.ClientSession, path: str, body: dict) -> dict:
        headers = {"Idempotency-Key": uuid.uuid4().hex}
        while True:
            try:
                async with session.post(self.server.url + path, json=body, headers=headers) as reply:
                    assert reply.status == 200, await reply.text()
                    return await reply.json()
            except aiohttp.ClientError:
                self.counts["retries"] += 1
                await asyncio.sleep(0.3)

    async def report(self, seed: int) -> None:
        """Send fresh URLs and as many earlier ones about once a second, on a connection of its own."""
        choices, earlier = random.Random(seed), []
        async with aiohttp.ClientSession() as session:
            while not self.is_ending:
                await asyncio.sleep(choices.uniform(0.5, 1.5))
                fresh, enqueue = urls_of(next(self.numbers)), choices.random() < ENQUEUEING
                seen = (await self.post(session, "/seen", {"urls": fresh + earlier, "enqueue": enqueue}))[
                    "seen"
                ]
                self.counts.update(
                    requests=1, wrong_seen=seen[:FRESH].count(True), wrong_new=seen[FRESH:].count(False)
                )
                self.enqueued.update(fresh if enqueue else ())
                earlier = fresh

    async def claim(self, reporters: asyncio.Future) -> None:
        async with aiohttp.ClientSession() as session:
            while True:
                is_last = reporters.done()
                answer = await self.post(session, "/claim", {"limit": 100, "lease_seconds": 15})
                if claims := answer["claims"]:
                    self.done.update(claim["url"] for claim in claims)
                    await self.post(session, "/done", {"ids": [claim["id"] for claim in claims]})
                elif is_last and not answer["unfinished"]:
                    return
                await asyncio.sleep(0.5)


def sample(server: Server, store: Path) -> list[str]:
    parent = server.process.pid
    processes = [parent, *map(int, Path(f"/proc/{parent}/task/{parent}/children").read_text().split())]
    (queue,) = store.glob("*.queue.sqlite")
    figures = [
        server.get("/stats")["count"],
        sum(megabytes(pid, "RssAnon") for pid in processes),
        sum(len(list(Path(f"/proc/{pid}/fd").iterdir())) for pid in processes),
        sum(path.stat().st_size for path in store.glob("*.receipts")) / 1e6,
        queue.stat().st_size / 1e6,
    ]
    return [f"{figure:,.0f}" for figure in figures]


async def run(traffic: Traffic, store: Path, tick_seconds: float) -> list[list[object]]:
    server, rows, start = traffic.server, [], time.monotonic()
    reporters = asyncio.gather(*map(traffic.report, range(CONNECTIONS - CLAIMERS)))
    claimers = asyncio.gather(*(traffic.claim(reporters) for _ in range(CLAIMERS)))
    for tick in range(1, TICKS + 1):
        await asyncio.sleep(start + tick * tick_seconds - time.monotonic())
        row = [f"{tick * tick_seconds / 60:g}", *await asyncio.to_thread(sample, server, store)]
        print(*row, flush=True)
        rows += [row] if tick in SHOWN else []
        if tick <= RESTARTS:
            await asyncio.to_thread(server.kill if tick % 2 else server.stop)
            await asyncio.to_thread(server.start)
    traffic.is_ending = True
    await asyncio.gather(reporters, claimers)
    return rows


def main(minutes: float = 20) -> None:
    with tempfile.TemporaryDirectory() as name:
        store, saved = Path(name, "store"), Path(name, "snapshots")
        flags = ["--workers", 2, "--capacity", "500k", "--error-rate", 1e-10, "--snapshot-every", "30s"]
        with Server("--store", store, "--snapshot-dir", saved, *flags) as server:
            traffic = Traffic(server)
            rows = asyncio.run(run(traffic, store, minutes * 60 / TICKS))
            server.stop()
        sent = traffic.counts["requests"]
        with Filter(store, create=False) as after:
            missing = sum(after.check_many(urls_of(request)).count(False) for request in range(sent))
        whole = [snapshots.verify(path) for path in snapshots.saved_in(saved, "default")]
    publish("soak", ["minute", "URLs", "memory, MB", "descriptors", "receipts, MB", "queue file, MB"], rows)
    outcome = {
        "requests to `/seen`": sent,
        "attempts that met a restart, and were retried": traffic.counts["retries"],
        "fresh URLs called seen": traffic.counts["wrong_seen"],
        "earlier URLs called new": traffic.counts["wrong_new"],
        "URLs missing at the end": missing,
        "URLs enqueued": len(traffic.enqueued),
        "of those, never claimed": len(traffic.enqueued - traffic.done),
        "snapshots kept, all verified": len(whole),
    }
    publish("soak-outcome", ["over the whole run", "count"], [(k, f"{v:,}") for k, v in outcome.items()])
