"""One round of the scheduler's talk with the server. It runs in a thread, and touches nothing of Scrapy's."""

from collections import defaultdict
from dataclasses import dataclass, field

import msgspec
from scrapy import Request

from urlseen.limits import MAX_PRIORITY
from urlseen.messages import Claim
from urlseen.scrapy.engine import Job
from urlseen.scrapy.filters import CrawlFilter, CrawlFilters
from urlseen_bloom.errors import UnknownFilter


@dataclass(slots=True, eq=False)
class Outgoing:
    """A request on its way to the queue."""

    request: Request
    filter: CrawlFilter
    key: str | None
    payload: msgspec.Raw
    force: bool
    is_seed: bool
    parent: Job | None
    # The server's answer: None if it refused the request.
    seen: bool | None = None


def enqueue(filter: CrawlFilter, batch: list[Outgoing]) -> None:
    client = filter.open()
    for outgoing in batch:
        # Run again, a finished crawl looks for new links. Joined or resumed, it has its seeds already.
        outgoing.force |= outgoing.is_seed and filter.was_finished
    answers = client.enqueue(
        [outgoing.request.url for outgoing in batch],
        keys=[outgoing.key for outgoing in batch],
        payloads=[outgoing.payload for outgoing in batch],
        priority=[max(-MAX_PRIORITY, min(outgoing.request.priority, MAX_PRIORITY)) for outgoing in batch],
        force=[outgoing.force for outgoing in batch],
    )
    for outgoing, seen in zip(batch, answers, strict=True):
        outgoing.seen = seen


def settle(jobs: list[Job]) -> None:
    """Tell the server how jobs ended. It is safe to repeat."""
    groups: dict[tuple[CrawlFilter, str | None, bool], list[str]] = defaultdict(list)
    for job in jobs:
        groups[job.filter, job.error, job.is_interrupted].append(job.claim_id)
    for (filter, error, is_interrupted), ids in groups.items():
        if is_interrupted:
            filter.client.queue.release(ids, attempted=False)
        elif error:
            filter.client.queue.release(ids, error=error, fail=True)
        else:
            filter.client.queue.done(ids)


@dataclass
class Claimed:
    claims: list[tuple[CrawlFilter, Claim]] = field(default_factory=list)
    unfinished: int = 0


def claim(
    filters: CrawlFilters, limit: int, lease_seconds: float, skip_hosts: list[str], into: Claimed
) -> None:
    """Claim from both filters. What the first gave stays `into` the caller's hands if the second fails."""

    def take(filter: CrawlFilter) -> None:
        answer = filter.open().queue.claim(limit, lease_seconds=lease_seconds, skip_hosts=skip_hosts)
        into.claims += [(filter, claim) for claim in answer.claims]
        into.unfinished += answer.unfinished

    take(filters.run)
    # Another worker, or an earlier run, may have left requests in a lasting filter that we never wrote to.
    if filters.lasting.is_open or (not into.claims and _exists(filters.lasting)):
        take(filters.lasting)


def _exists(filter: CrawlFilter) -> bool:
    try:
        filter.client.stats()
    except UnknownFilter:
        return False
    return True
