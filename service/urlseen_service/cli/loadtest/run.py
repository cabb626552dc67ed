"""The test itself: fill a filter in steps, ask for URLs that it never met, then for those that it did."""

import itertools
import math
import time
from collections.abc import Callable
from dataclasses import dataclass

from tqdm import tqdm

from urlseen import Client
from urlseen_service.cli.loadtest.rates import Rate
from urlseen_service.cli.loadtest.report import Point, Report
from urlseen_service.cli.loadtest.traffic import Traffic
from urlseen_service.cli.loadtest.workload import Distinct, Generated

STEPS = 10


@dataclass(frozen=True)
class Plan:
    urls: Generated | Distinct
    """To record: none, for a filter that may not be written."""
    probes: int
    batch: int
    connections: int


def run(client: Client, plan: Plan, after_each_request: Callable[[], None]) -> Report:
    step_size = math.ceil(len(plan.urls) / STEPS)
    steps = math.ceil(len(plan.urls) / step_size) if plan.urls else 1
    early_probes = math.ceil(plan.probes / STEPS)
    total = 2 * len(plan.urls) + (steps - 1) * early_probes + plan.probes
    before, start = client.stats(), time.monotonic()

    with tqdm(desc="load test", total=total, unit="URL", unit_scale=True, disable=None, leave=False) as bar:

        def advance(count: int) -> None:
            bar.update(count)
            after_each_request()

        recording = Traffic(client.seen_many, plan.batch, plan.connections, advance)
        checking = Traffic(client.check_many, plan.batch, plan.connections, advance)
        remaining = iter(plan.urls)
        called_seen: set[str] = set()
        curve = []
        for step in range(1, steps + 1):
            for batch, answers in recording.send(itertools.islice(remaining, step_size)):
                called_seen.update(itertools.compress(batch, answers))
            probes = Generated(plan.probes if step == steps else early_probes)
            wrong = sum(answers.count(True) for _, answers in checking.send(probes))
            stats = client.stats()
            curve.append(Point(stats.count, stats.estimated_error_rate, Rate.of(wrong, len(probes))))
        recorded = (url for url in plan.urls if url not in called_seen)
        forgotten = sum(answers.count(False) for _, answers in checking.send(recorded))

    may_have_expired = stats.expire_after is not None and time.monotonic() - start >= stats.expire_after
    # A filter that was in use may well have met the URLs of a file.
    all_were_new = isinstance(plan.urls, Generated) or before.count == 0
    return Report.of(
        stats,
        speed={"/seen": recording.speed(), "/check": checking.speed()}
        if plan.urls
        else {"/check": checking.speed()},
        curve=curve,
        while_filling=Rate.of(len(called_seen), len(plan.urls)) if plan.urls and all_were_new else None,
        false_negatives=forgotten if plan.urls and not may_have_expired else None,
    )
