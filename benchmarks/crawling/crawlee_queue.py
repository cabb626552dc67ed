"""Crawlee on its own queue and on urlseen's: wall time, and pages lost to `kill -9`."""

import contextlib
import functools
import os
import random
import subprocess
import sys
import tempfile
from pathlib import Path

from benchmarks.crawling.rig import kill
from benchmarks.harness import publish, seconds, spread, take_turns
from tests.support.crawls import ROOT
from tests.support.processes import Server, wait_until
from tests.support.sites import Site, links

PAGES = 400
LINKS = 30
ROUNDS = 3
OWN, URLSEEN = "Crawlee's own, in files", "urlseen, on a folder"


def pages():
    """A tree, whose pages also link to pages that came before them."""
    chance = random.Random(1)
    return {
        f"/{n}": links(
            *(f"/{child}" for child in range(3 * n + 1, min(3 * n + 4, PAGES))),
            *(f"/{chance.randint(0, n)}" for _ in range(LINKS - 3)),
        )
        for n in range(PAGES)
    }


class Crawl(contextlib.ExitStack):
    def __init__(self, queue):
        super().__init__()
        self._folder = Path(self.enter_context(tempfile.TemporaryDirectory()))
        self._output = self._folder / "pages"
        self.site = self.enter_context(Site(pages()))
        self._address = []
        if queue == URLSEEN:
            self._address = [self.enter_context(Server("--store", self._folder / "store")).url, "default"]

    def start(self):
        command = [sys.executable, "-m", "tests.support.crawlee_worker", self.site.url + "/0", self._output]
        # Crawlee would otherwise empty its own queue at each start.
        settings = {"PYTHONPATH": str(ROOT), "CRAWLEE_PURGE_ON_START": "0", "CRAWLEE_LOG_LEVEL": "ERROR"}
        process = subprocess.Popen(
            command + self._address, cwd=self._folder, env=os.environ | settings, start_new_session=True
        )
        self.callback(kill, process)
        return process

    def lost(self):
        return PAGES - len(set(self._output.read_text().split()))


def wall_time(queue):
    with Crawl(queue) as crawl:
        taken = seconds(lambda: crawl.start().wait())
        assert not crawl.lost()
    return taken


def killed(queue, fetches):
    """Return the pages lost, and the extra fetches."""
    with Crawl(queue) as crawl:
        process = crawl.start()
        wait_until(lambda: len(crawl.site.visits) >= fetches, 600)
        kill(process)
        crawl.start().wait(600)
        return crawl.lost(), crawl.site.hits.total() - len(crawl.site.hits)


def times():
    taken = take_turns({queue: functools.partial(wall_time, queue) for queue in (OWN, URLSEEN)}, ROUNDS)
    publish("crawlee-time", ["queue", "seconds"], [[queue, spread(x, ".1f")] for queue, x in taken.items()])


def kills():
    rows = []
    for queue in (OWN, URLSEEN):
        runs = [killed(queue, PAGES * quarter // 4) for quarter in (1, 2, 3)]
        rows.append([queue, *(", ".join(map(str, column)) for column in zip(*runs, strict=True))])
    publish("crawlee-kills", ["queue", f"pages lost, of {PAGES}", "extra fetches"], rows)


def main():
    times()
    kills()
