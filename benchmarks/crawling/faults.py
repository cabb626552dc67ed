"""Pages lost and fetched twice, with `kill -9` and without. Nothing here is timed."""

import itertools
import os
import random
import signal
import time
from pathlib import Path

from benchmarks.crawling.rig import BUILT_IN, DEMO, JOBDIR, SCHEDULER, SCRAPY_REDIS, Rig, kill, manual
from benchmarks.harness import publish
from tests.support.processes import wait_until
from urlseen import Client

STORES = ("folder", "Redis")
MOMENTS = 2
PEER_MOMENTS = 4


def reachable(pages):
    with Rig(pages, BUILT_IN) as rig:
        rig.start().wait()
        return rig.stored_paths()


def three_workers():
    pages = manual()
    expected = reachable(pages)
    rows = []
    for crawler, store in [(SCRAPY_REDIS, "Redis"), *itertools.product((SCHEDULER, DEMO), STORES)]:
        with Rig(pages, crawler, store) as rig:
            # The demo starts three workers by itself.
            for process in [rig.start() for _ in range(1 if crawler == DEMO else 3)]:
                process.wait()
            hits = rig.site.hits
            rows.append([crawler, store, len(expected - rig.stored_paths()), hits.total() - len(hits)])
    publish(
        "crawl-workers", ["three workers", "store", f"pages lost, of {len(expected)}", "extra fetches"], rows
    )


def kills():
    pages = manual()
    expected = reachable(pages)
    chance = random.Random(4)
    ours = itertools.product((SCHEDULER, DEMO), STORES, ("a worker", "the server", "both"), [MOMENTS])
    peers = [(JOBDIR, "folder", "a worker", PEER_MOMENTS), (SCRAPY_REDIS, "Redis", "a worker", PEER_MOMENTS)]
    rows = []
    for crawler, store, victim, moments in [*ours, *peers]:
        runs = []
        for _ in range(moments):
            with Rig(pages, crawler, store) as rig:
                claimed = _crawl_with_a_kill(rig, crawler, victim, chance, len(expected))
                twice = {path for path, count in rig.site.hits.items() if count > 1}
                runs.append(
                    (
                        len(expected - rig.stored_paths()),
                        len(twice),
                        len(twice - claimed) if rig.server else "–",
                    )
                )
        rows.append(
            [crawler, store, victim, *(", ".join(map(str, column)) for column in zip(*runs, strict=True))]
        )
        print(rows[-1], flush=True)
    header = [
        "crawler",
        "store",
        "killed",
        f"pages lost, of {len(expected)}",
        "fetched twice",
        "of those, not claimed",
    ]
    publish("crawl-kills", header, rows)


def _crawl_with_a_kill(rig, crawler, victim, chance, size):
    """Return the paths that were claimed at the moment of the kill."""
    fetches = chance.randrange(size // 50, size * 9 // 10)
    process = rig.start()
    wait_until(lambda: len(rig.site.visits) >= fetches, 1200)
    time.sleep(chance.uniform(0, 0.05))
    if victim != "a worker":
        rig.server.kill()
    if victim == "a worker" and crawler == DEMO:
        os.kill(chance.choice(_workers_of(process)), signal.SIGKILL)
    elif victim != "the server":
        kill(process)

    # Survivors stand still while the queue is read.
    survives = process.poll() is None
    if survives:
        os.killpg(process.pid, signal.SIGSTOP)
    claimed = set()
    if rig.server:
        if victim != "a worker":
            rig.server.start()
        with Client(rig.server.url, "manual") as client:
            urls = (entry.url for entry in client.queue.entries() if entry.attempts)
            claimed = {url.removeprefix(rig.site.url).partition("#")[0] for url in urls}
    if survives:
        os.killpg(process.pid, signal.SIGCONT)
    (process if survives else rig.start()).wait()
    return claimed


def _workers_of(demo):
    children = Path(f"/proc/{demo.pid}/task/{demo.pid}/children").read_text().split()
    return [int(child) for child in children if "spawn_main" in Path(f"/proc/{child}/cmdline").read_text()]
