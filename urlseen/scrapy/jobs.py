"""A claim, from the moment that it is taken until the server knows how it ended."""

from dataclasses import dataclass

from scrapy import Request

from urlseen.api.messages import Claim
from urlseen.scrapy.filters import CrawlFilter
from urlseen.scrapy.payloads import NO_TRAIL, Origin, Trail


@dataclass(eq=False)
class Job:
    claim: Claim
    filter: CrawlFilter
    # When the claim was asked for, and when its last download ended, by `time.monotonic`.
    claimed_at: float
    request: Request
    trail: Trail = NO_TRAIL
    origin: Origin = "link"
    fetched_at: float | None = None
    # It had to queue for its download slot, so its host may have been paused since it was claimed.
    was_kept_waiting: bool = False
    is_being_processed: bool = False
    # Of the page's body, if its interval adapts.
    digest: str | None = None

    # What the log is told if it ends well: a status, or why it was not fetched.
    outcome: str | None = None
    # Its callback has made an item or a request.
    has_output: bool = False
    error: str | None = None
    # Its last download failed through the fault of its host.
    is_host_error: bool = False
    # How its last download went wrong, even if that is not final.
    setback: str | None = None
    # It was cut short through no fault of its own, and goes back to the queue.
    is_given_back: bool = False
    # How long its host has asked to be left alone.
    pause_seconds: float = 0
    # Its own response asked for that, and it goes back for no other reason.
    was_put_off: bool = False
    # What a downloader middleware returned in place of a response.
    replacement: Request | None = None
    # The request that follows under the same claim: a redirect, or a retry after `backoff_seconds`.
    sequel: Request | None = None
    backoff_seconds: float | None = None
    # Its redirect may become its sequel, depending on what the server says.
    awaits_answer: bool = False
    # A middleware has put another request in its place, which takes over any revisits.
    has_moved: bool = False

    @property
    def is_local(self) -> bool:
        """Whether this process fetches it for itself, without a claim."""
        return not self.claim.id

    def fail(self, error: str) -> None:
        self.error = self.error or error

    def go_on(self) -> None:
        assert self.sequel
        self.request = self.sequel
        self.sequel = self.replacement = self.backoff_seconds = self.setback = None
        self.pause_seconds, self.is_host_error = 0, False
