"""What the workers tell the supervisor, and what it tells the user."""

import itertools
import time
from collections import Counter
from collections.abc import Iterable

import msgspec

from urlseen import Client

EXAMPLES = 8


class Visit(msgspec.Struct, omit_defaults=True):
    url: str
    # None if robots.txt forbids the URL.
    status: int | None
    redirect: str | None = None
    leaves_site: bool = False
    links: int = 0
    new_links: int = 0
    respellings: dict[str, str] = {}
    repeats: str | None = None
    similarity: float | None = None


class Report:
    def __init__(self) -> None:
        self.counts: Counter[str] = Counter()
        self._started = time.monotonic()
        self._respellings: dict[str, str] = {}
        self._repeats: list[Visit] = []
        self._exits: list[Visit] = []

    def add(self, visit: Visit) -> None:
        if visit.status is None:
            self.counts["forbidden by robots.txt"] += 1
        else:
            self.counts[{2: "pages fetched", 3: "redirects"}.get(visit.status // 100, "not found")] += 1
        self.counts["links found"] += visit.links
        self.counts["links already seen"] += visit.links - visit.new_links
        self.counts["near-duplicate pages"] += visit.repeats is not None
        if len(self._respellings) < EXAMPLES:
            self._respellings |= visit.respellings
        if visit.repeats and len(self._repeats) < EXAMPLES:
            self._repeats.append(visit)
        if visit.leaves_site and len(self._exits) < EXAMPLES:
            self._exits.append(visit)

    def summary(self, client: Client) -> str:
        queue = client.stats().queue
        names = ["pages fetched", "redirects", "not found", "forbidden by robots.txt"]
        names += ["links found", "links already seen", "near-duplicate pages"]
        counts = {name: self.counts[name] for name in names}
        counts |= {"failed": queue.failed, "unfinished": queue.pending + queue.claimed}
        lines = [f"Crawled for {time.monotonic() - self._started:.1f} s."]
        lines += [f"  {name:24}{count:9,}" for name, count in counts.items()]
        lines += _examples(
            "Other spellings of a URL", (f"{link}  is  {key}" for link, key in self._respellings.items())
        )
        lines += _examples(
            "Near-duplicate pages",
            (f"{visit.url}  repeats  {visit.repeats}  ({visit.similarity:.0%})" for visit in self._repeats),
        )
        lines += _examples(
            "Redirects to other sites, not followed",
            (f"{visit.url}  to  {visit.redirect}" for visit in self._exits),
        )
        failed = client.queue.entries(state="failed", limit=EXAMPLES)
        lines += _examples("Failed", (f"{entry.url}  {entry.error!r}" for entry in failed))
        return "\n".join(lines)


def _examples(title: str, lines: Iterable[str]) -> list[str]:
    shown = [f"  {line}" for line in itertools.islice(lines, EXAMPLES)]
    return ["", f"{title}:", *shown] if shown else []
