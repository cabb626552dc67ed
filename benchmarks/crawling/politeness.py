"""What 30 sites see of three Scrapy processes, of which one is killed, and then the server."""

import itertools
import threading
import time

from benchmarks.crawling.rig import SCHEDULER, SCRAPY_REDIS, Rig, kill
from benchmarks.harness import publish
from tests.support.processes import wait_until
from tests.support.sites import links

HOSTS = 30
PATHS = ["/index.html", *(f"/{number}.html" for number in range(1, 90))]
PAGES = HOSTS * len(PATHS)
DELAY_SECONDS = 1
FETCH_SECONDS = 0.1
# Each with the seconds of its leases.
CONTENDERS = [(SCHEDULER, 30), (SCHEDULER, 10), (SCRAPY_REDIS, "–")]


def main():
    header = [
        "scheduler",
        "lease, s",
        "gaps under 1 s",
        "least gap, s",
        f"pages lost, of {PAGES:,}",
        "of the allowed rate, until the first host is finished",
        "until the last is",
    ]
    publish("crawl-politeness", header, [_crawl(*contender) for contender in CONTENDERS])


def _crawl(crawler, lease):
    settings = {"DOWNLOAD_DELAY": DELAY_SECONDS, "DOWNLOAD_DELAY_JITTER": 0, "URLSEEN_LEASE_SECONDS": lease}
    # scrapy-redis's default queue sorts equal priorities by URL, so all its slots would wait for one host.
    settings["SCHEDULER_QUEUE_CLASS"] = "scrapy_redis.queue.FifoQueue"
    victim_fetches = threading.Event()

    def page(request):
        if request.headers["User-Agent"] == "victim":
            victim_fetches.set()
        time.sleep(FETCH_SECONDS)
        at = PATHS.index(request.path)
        return links(PATHS[0], *PATHS[3 * at + 1 : 3 * at + 4])

    with Rig(dict.fromkeys(PATHS, page), crawler, hosts=HOSTS) as rig:

        def wait_for_fetches(count):
            wait_until(lambda: sum(len(site.visits) for site in rig.sites) >= count, 600)

        victim, *others = (rig.start(USER_AGENT=name, **settings) for name in ("victim", "second", "third"))
        wait_for_fetches(PAGES // 3)
        victim_fetches.clear()
        assert victim_fetches.wait(30), "the process that was to be killed takes no part"
        kill(victim)
        if rig.server:
            wait_for_fetches(PAGES * 2 // 3)
            rig.server.kill()
            rig.server.start()
        for process in others:
            process.wait()
        times = [sorted(at for at, _ in site.arrivals) for site in rig.sites]
        lost = PAGES - len(rig.stored_urls())

    gaps = [later - earlier for each in times for earlier, later in itertools.pairwise(each)]
    short = sum(gap < DELAY_SECONDS for gap in gaps)
    ends = [each[-1] for each in times]
    rates = [f"{_share_of_allowed_rate(times, end):.0%}" for end in (min(ends), max(ends))]
    return [crawler, lease, f"{short:,} of {len(gaps):,}", f"{min(gaps):.3f}", lost, *rates]


def _share_of_allowed_rate(times, end):
    start = min(each[0] for each in times)
    allowed = HOSTS * (1 + (end - start) / (DELAY_SECONDS + FETCH_SECONDS))
    return sum(at <= end for each in times for at in each) / allowed
