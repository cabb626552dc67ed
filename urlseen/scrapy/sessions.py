"""A spider that joins or resumes a crawl logs in before it takes any of the queue's requests."""

import time

import msgspec

from urlseen.api.messages import Claim
from urlseen.scrapy.intake import Outgoing
from urlseen.scrapy.jobs import Job
from urlseen.urls.rules.hosts import host_of

_MOST_REQUESTS = 20
# So long may `Spider.start` take to yield them.
_START_SECONDS = 2


class Opening:
    """The first unfiltered requests of `Spider.start`, and the unfiltered ones that they lead to.

    On the queue they would wait behind its pages, or go to another process. So this one fetches them itself.
    """

    def __init__(self) -> None:
        self._taken = 0
        self._under_way: dict[Job, Outgoing] = {}
        self._deadline: float | None = None

    def take(self, outgoing: Outgoing) -> Job | None:
        """Return a job for the request, unless it belongs on the queue."""
        is_ours = (not outgoing.parent or outgoing.parent.is_local) and not outgoing.is_for_the_queue
        is_unfiltered = outgoing.origin == "unfiltered" and outgoing.force and not outgoing.delay_seconds
        if not (is_ours and is_unfiltered and outgoing.filter.had_work and self._taken < _MOST_REQUESTS):
            return None
        url, self._taken = outgoing.request.url, self._taken + 1
        claim = Claim(
            "",
            url,
            msgspec.json.decode(outgoing.payload),
            1,
            outgoing.priority,
            1,
            outgoing.host or host_of(url),
        )
        job = Job(claim, outgoing.filter, time.monotonic(), outgoing.request, origin="unfiltered")
        self._under_way[job] = outgoing
        return job

    def end(self, job: Job) -> Outgoing | None:
        """Return the request if it has not been dealt with, and so goes to the queue after all."""
        outgoing = self._under_way.pop(job)
        outgoing.is_for_the_queue = True
        return outgoing if job.error or job.is_given_back else None

    def holds_claims_back(self, is_starting: bool) -> bool:
        return bool(self._under_way) or (is_starting and self._taken < _MOST_REQUESTS and self._may_start())

    def _may_start(self) -> bool:
        self._deadline = self._deadline or time.monotonic() + _START_SECONDS
        return time.monotonic() < self._deadline
