"""A price monitor under Scrapy, on short days, with all that goes wrong in a month."""

import contextlib
import itertools
import random
import time
from collections import Counter
from typing import NamedTuple

from tests.support.crawls import SCHEDULER, Crawl
from tests.support.processes import Server, wait_until
from tests.support.sites import Answer, Site, links, redirect
from urlseen import Client

PRODUCTS, SPIDERS = 6, 2
DELAY_SECONDS = 0.05


class Month(NamedTuple):
    calls: int
    only_in_log: int
    """Pages that the log has as fetched more often than their shop served them."""
    only_at_shops: int
    could_be_cut_off: int
    """One page for each shop and each kill, which may have been served and never reported."""
    early_calls: int
    longest_gap: float
    """In days, for which a live product of a shop that was well had no visit."""
    forgotten: int
    """Live products that have no schedule at the end."""


class Shop(Site):
    def __init__(self, number):
        super().__init__({"/": self._listing}, f"127.0.1.{number + 1}")
        self.status, self.served, self.live, self.troubles = 200, [], {}, []
        self._numbers = itertools.count()
        for _ in range(PRODUCTS):
            self.add_product()

    def add_product(self):
        path = f"/{next(self._numbers)}"
        self.pages[path] = self._serving(path, Answer(body="9.99"))
        self.live[path] = time.monotonic()

    def take_off(self, path, answer):
        self.pages[path] = self._serving(path, answer)
        del self.live[path]

    def move(self, path):
        new = f"{path}-new"
        self.pages[new], self.live[new] = self._serving(new, Answer(body="9.99")), time.monotonic()
        self.take_off(path, redirect(301, new))

    def _listing(self, request):
        return self._serving("/", links(*list(self.live)))(request)

    def _serving(self, path, answer):
        def serve(request):
            if self.status != 200:
                return Answer(self.status)
            self.served.append((time.monotonic(), path, answer.status))
            return answer

        return serve

    def longest_gap(self, start, end):
        """A gap counts from the end of the last trouble in it."""
        gaps = [0]
        for path, since in self.live.items():
            times = [max(since, start), *(at for at, served, _ in self.served if served == path), end]
            for earlier, later in itertools.pairwise(times):
                gaps.append(later - max([earlier, *(x for x in self.troubles if x < later)]))
        return max(gaps)


def simulate(folder, shops, days, day_seconds):
    chance, kills = random.Random(days), 0
    with contextlib.ExitStack() as stack:
        sites = [stack.enter_context(Shop(number)) for number in range(shops)]
        server = stack.enter_context(Server("--store", folder / "data"))
        client = stack.enter_context(Client(server.url, "monitor"))
        settings = SCHEDULER | {
            "URLSEEN_SERVER": server.url,
            "URLSEEN_FOREVER": True,
            "DOWNLOAD_DELAY": DELAY_SECONDS,
        }
        settings |= {
            "URLSEEN_LEASE_SECONDS": day_seconds / 4,
            "site": " ".join(x.url for x in sites),
            "interval": day_seconds,
        }

        def spider(release):
            stack.callback((crawl := Crawl(folder, "monitor", release=release, **settings)).kill)
            return crawl

        spiders = [spider(1) for _ in range(SPIDERS)]
        wait_until(lambda: all(site.served for site in sites), 60)
        start = time.monotonic()
        for day in range(days):
            troubled = chance.sample(sites, max(shops // 10, 1))
            for site in troubled:
                site.status = chance.choice([429, 503])
            site = chance.choice(sites)
            site.add_product()
            site.take_off(
                chance.choice(list(site.live)), chance.choice([Answer(404), Answer(body="discontinued")])
            )
            (site := chance.choice(sites)).move(chance.choice(list(site.live)))
            if day % 4 == 1:
                spiders.pop(0).kill()
                spiders, kills = [*spiders, spider(1 + (day > days // 2))], kills + 1
            if day % 8 == 2:
                server.kill()
                server.start()
                kills += 1
            time.sleep(day_seconds / 2)
            for site in troubled:
                site.status = 200
                site.troubles.append(time.monotonic())
            time.sleep(max(start + (day + 1) * day_seconds - time.monotonic(), 0))

        def forgotten():
            queued = {entry.url for entry in client.queue.entries() if entry.state != "failed"}
            return sum(site.url + path not in queued for site in sites for path in site.live)

        with contextlib.suppress(AssertionError):
            wait_until(lambda: not forgotten(), 60)
        end = time.monotonic()
        for crawl in spiders:
            crawl.process.terminate()
        for crawl in spiders:
            crawl.wait()
        logged, page = Counter(), None
        while not page or page.more:
            page = client.log(after=page and page.next, limit=1000)
            logged.update((x.url, int(x.outcome[:3])) for x in page.visits if x.outcome[:3].isdigit())
        served = Counter((site.url + path, status) for site in sites for _, path, status in site.served)
        gaps = [y[0] - x[0] for site in sites for x, y in itertools.pairwise(site.arrivals)]
        return Month(
            sum(len(site.visits) for site in sites),
            (logged - served).total(),
            (served - logged).total(),
            kills * shops,
            sum(gap < DELAY_SECONDS for gap in gaps),
            max(site.longest_gap(start, end) for site in sites) / day_seconds,
            forgotten(),
        )
