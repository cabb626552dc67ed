"""How long one Scrapy crawl takes, from the start of its process to its end."""

import functools
import statistics

from benchmarks.crawling.rig import BUILT_IN, JOBDIR, SCHEDULER, SCRAPY_REDIS, Rig, manual
from benchmarks.harness import publish, seconds, spread, take_turns

ROUNDS = 3
ADDED_SECONDS = 0.002


def on_loopback():
    crawl = _timer()
    contenders = {name: functools.partial(crawl, name) for name in (BUILT_IN, JOBDIR, SCRAPY_REDIS)}
    for store in ("folder", "Redis"):
        contenders[f"{SCHEDULER}, {store} store"] = functools.partial(crawl, SCHEDULER, store)
    _publish("crawl-time", take_turns(contenders, ROUNDS))


def with_latency():
    crawl = _timer()
    contenders = {
        BUILT_IN: lambda: crawl(BUILT_IN),
        f"{SCHEDULER}, folder store": lambda: crawl(SCHEDULER, delay_seconds=ADDED_SECONDS),
    }
    times = take_turns(contenders, ROUNDS)
    times[f"{SCRAPY_REDIS} (one run)"] = [crawl(SCRAPY_REDIS, delay_seconds=ADDED_SECONDS)]
    _publish("crawl-time-2ms", times)


def _timer():
    pages = manual()
    sizes = set()

    def crawl(*arguments, **options):
        with Rig(pages, *arguments, **options) as rig:
            took = seconds(lambda: rig.start().wait())
            sizes.add(len(rig.stored_paths()))
        assert len(sizes) == 1, f"the contenders stored different numbers of pages: {sizes}"
        return took

    return crawl


def _publish(table, times):
    base = statistics.median(times[BUILT_IN])
    rows = [
        [name, spread(each, ".1f"), f"{statistics.median(each) / base:.2f}×"] for name, each in times.items()
    ]
    publish(table, ["scheduler", "seconds", "against Scrapy's own"], rows)
