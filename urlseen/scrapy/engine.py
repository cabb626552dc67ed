"""What the scheduler must know of Scrapy's engine, and no signal tells. All use of its internals is here.

If a later Scrapy stops calling these hooks, no request is ever reported as finished: none is lost.
"""

import contextlib
from collections.abc import Callable
from contextvars import ContextVar
from dataclasses import dataclass
from typing import Any

from scrapy import Request, Spider, signals
from scrapy.core.scheduler import BaseScheduler
from scrapy.crawler import Crawler
from scrapy.exceptions import CloseSpider, IgnoreRequest
from scrapy.extensions.feedexport import FeedExporter
from scrapy.http import Response
from scrapy.spidermiddlewares.httperror import HttpError, HttpErrorMiddleware
from twisted.python.failure import Failure

from urlseen.scrapy.filters import CrawlFilter
from urlseen.scrapy.similar import DROPPED_PAGE
from urlseen_bloom.errors import UrlseenError

NO_SUCH_PAGE = (404, 410)
# Any other `IgnoreRequest`, such as a redirect loop or a middleware's ban detection, leaves a page unfetched.
NOT_WANTED = ("Forbidden by robots.txt", "Filtered offsite request", DROPPED_PAGE)


@dataclass(eq=False)
class Job:
    """A claim, from the moment that it is taken until all that follows from it is known."""

    claim_id: str
    filter: CrawlFilter
    request: Request
    error: str | None = None
    # It was cut short through no fault of its own, and should be fetched again.
    is_interrupted: bool = False
    # A downloader middleware answered with this request: a redirect, say, or a retry.
    replacement: Request | None = None
    # The replacement is fetched here, under the same claim.
    goes_on: bool = False
    is_being_processed: bool = False

    def fail(self, error: str) -> None:
        self.error = self.error or error


# Tasks inherit it, so callbacks, pipelines and the requests that they make can be traced to their job.
_job: ContextVar[Job | None] = ContextVar("urlseen_job", default=None)


class Engine:
    """Follows jobs through the engine, and calls `on_end` once a job's output has all been dealt with."""

    def __init__(self, crawler: Crawler, on_end: Callable[[Job], None]) -> None:
        self._crawler = crawler
        self._on_end = on_end
        self._downloading: dict[Request, Job] = {}
        self._retried_statuses = {int(code) for code in crawler.settings.getlist("RETRY_HTTP_CODES")}
        self._http_errors = crawler.get_spider_middleware(HttpErrorMiddleware)
        self._feeds = crawler.get_extension(FeedExporter)
        engine: Any = crawler.engine
        self.wake: Callable[[], None] = engine._slot.nextcall.schedule
        self._handle_output = engine._handle_downloader_output
        self._handle_spider_error = engine.scraper.handle_spider_error
        engine._handle_downloader_output = self._on_output
        engine.scraper.handle_spider_error = self._on_spider_error
        crawler.signals.connect(self._on_item_error, signals.item_error)
        if self._feeds:
            # Scrapy only logs an item that a feed cannot write.
            crawler.signals.disconnect(self._feeds.item_scraped, signals.item_scraped)
            crawler.signals.connect(self._export, signals.item_scraped)

    def start(self, job: Job) -> Request:
        self._downloading[job.request] = job
        return job.request

    def current_job(self) -> Job | None:
        """Return the job whose callback or pipeline is running this code, if any."""
        job = _job.get()
        return job if job and job.is_being_processed else None

    def crowded_hosts(self) -> list[str]:
        """Return the hosts for which more requests wait in the downloader than it may send at once."""
        slots = self._crawler.engine.downloader.slots
        return [
            host
            for host, slot in slots.items()
            if isinstance(host, str) and len(slot.queue) > slot.concurrency
        ]

    def flush_feeds(self) -> None:
        """Hand exported items to the operating system, so that they outlive this process."""
        for slot in getattr(self._feeds, "slots", ()):
            if slot.file:
                try:
                    # A feed that is being closed flushes itself.
                    with contextlib.suppress(ValueError):
                        slot.file.flush()
                except OSError as error:
                    raise UrlseenError(f"A feed cannot be written: {error}.", "feed_error") from error

    def _export(self, item: Any, spider: Spider) -> None:
        assert self._feeds
        try:
            self._feeds.item_scraped(item, spider)
        except Exception as error:
            if job := self.current_job():
                job.fail(f"A feed raised {_describe(error)}")
            raise

    def _on_output(self, result: Request | Response | Failure, request: Request) -> Any:
        job = self._downloading.pop(request, None)
        if job is None:
            return self._handle_output(result, request)
        job.is_being_processed = True
        job.replacement = result if isinstance(result, Request) else None
        job.error = self._download_error(result)
        outer = _job.set(job)
        try:
            return self._handle_output(result, request).addBoth(self._on_processed, job)
        finally:
            _job.reset(outer)

    def _on_processed(self, outcome: object, job: Job) -> object:
        if isinstance(outcome, Failure):
            job.fail(_describe(outcome.value))
        job.is_being_processed = False
        self._on_end(job)
        return outcome

    def _download_error(self, result: Request | Response | Failure) -> str | None:
        if isinstance(result, Failure):
            is_unwanted = isinstance(result.value, IgnoreRequest) and str(result.value).startswith(NOT_WANTED)
            return None if is_unwanted else _describe(result.value)
        if isinstance(result, Request):
            return None
        if result.status in self._retried_statuses or self._is_refused(result):
            return f"HTTP status {result.status}"
        return None

    def _is_refused(self, response: Response) -> bool:
        if self._http_errors and response.status not in NO_SUCH_PAGE:
            try:
                self._http_errors.process_spider_input(response)
            except HttpError:
                return True
        return False

    def _on_spider_error(self, failure: Failure, request: Request, response: Response | Failure) -> None:
        if job := self.current_job():
            if isinstance(failure.value, CloseSpider):
                job.is_interrupted = True
            else:
                job.fail(_describe(failure.value))
        self._handle_spider_error(failure, request, response)

    def _on_item_error(self, failure: Failure) -> None:
        if job := self.current_job():
            job.fail(f"An item pipeline raised {_describe(failure.value)}")


def _describe(error: BaseException | None) -> str:
    return f"{type(error).__name__}: {error}"


class Refusing(BaseScheduler):
    """Stands in while a crawl with a bad setting closes. Raising instead would show a traceback."""

    def has_pending_requests(self) -> bool:
        return False

    def enqueue_request(self, request: Request) -> bool:
        return False

    def next_request(self) -> None:
        return None
