"""The adaptive interval beside a fixed one, on simulated pages and the real queue with a simulated clock."""

import math
import random
from types import SimpleNamespace
from unittest import mock

from benchmarks.harness import publish
from urlseen import Filter

PAGES, DAYS, SEED = 300, 120, 1
MINUTE, HOUR, DAY = 60, 3600, 86400
TICK = 10 * MINUTE
SPREAD = 1000


def crawl(rates: list[float], fixed_seconds: float | None) -> tuple[int, int]:
    """Return how many revisits were made, and how many of them found the page changed."""
    chance, clock = random.Random(SEED), SimpleNamespace(time=lambda: now)
    start, fetched_at, fetches, noticed = 1e9, {}, 0, 0
    now = start
    with mock.patch("urlseen.stores.sqlite.step.time", clock), Filter(capacity=PAGES) as seen:
        seen.enqueue([f"https://example.org/{n}" for n in range(PAGES)], payloads=rates)
        while now < start + DAYS * DAY:
            if claims := seen.queue.claim(PAGES).claims:
                waits = [now - fetched_at.get(claim.url, now) for claim in claims]
                changed = [
                    chance.random() > math.exp(-claim.payload * wait)
                    for claim, wait in zip(claims, waits, strict=True)
                ]
                fetched_at |= {claim.url: now for claim in claims}
                fetches, noticed = fetches + sum(map(bool, waits)), noticed + sum(changed)
                when = {"again_seconds": fixed_seconds} if fixed_seconds else {"changed": changed}
                seen.queue.done([claim.id for claim in claims], **when)
            now += TICK
    return fetches, noticed


def main() -> None:
    rows, pages = [], range(PAGES)
    for name, quickest, places in (
        ("evenly, from an hour to 42 days", HOUR, [n / (PAGES - 1) for n in pages]),
        ("evenly, from 6 hours to 250 days", 6 * HOUR, [n / (PAGES - 1) for n in pages]),
        ("a tenth hourly, the rest every 42 days", HOUR, [float(n % 10 > 0) for n in pages]),
    ):
        rates = [1 / (quickest * SPREAD**place) for place in places]
        fetches, noticed = crawl(rates, None)
        # Rounded so that the fixed interval never has fewer fetches.
        fixed_fetches, fixed_noticed = crawl(rates, DAYS * DAY / (fetches / PAGES + 1) // TICK * TICK)
        counts = (f"{count:,}" for count in (fetches, noticed, fixed_fetches, fixed_noticed))
        rows.append([name, *counts, f"{noticed / fixed_noticed:.2f}×"])
    header = ["time between changes", "adaptive: fetches", "noticed", "fixed: fetches", "noticed", "ratio"]
    publish("hosts-revisits", header, rows)
