"""What the scheduler must know of Scrapy's engine, and no signal tells. All use of its internals is here.

If a later Scrapy stops calling these hooks, no request is ever reported as finished: none is lost.
"""

import contextlib
import hashlib
from collections.abc import Awaitable, Callable
from contextvars import ContextVar
from http import HTTPStatus
from typing import Any

from scrapy import Request, Spider, signals
from scrapy.core.scheduler import BaseScheduler
from scrapy.crawler import Crawler
from scrapy.exceptions import CloseSpider, IgnoreRequest
from scrapy.extensions.feedexport import FeedExporter
from scrapy.http import Response
from scrapy.spidermiddlewares.httperror import HttpError, HttpErrorMiddleware
from twisted.internet.defer import succeed
from twisted.python.failure import Failure

from urlseen.api import host_errors
from urlseen.scrapy.filters import BadSetting, stop_crawl
from urlseen.scrapy.jobs import Job
from urlseen.scrapy.options import ADAPTIVE, REVISIT
from urlseen.scrapy.outcomes import NO_SUCH_PAGE, describe, is_unwanted, outcome_of
from urlseen.scrapy.politeness import Politeness, pause_asked_by
from urlseen.scrapy.redirects import PROBE, is_temporary
from urlseen.scrapy.slots import SLOT, host_for, is_on_claimed_host
from urlseen_bloom.errors import UrlseenError

# After so many, a 429 or a `Retry-After` uses a retry, or one page could keep its host paused for good.
MAX_PAUSES = 20
# What to claim at a time when CONCURRENT_REQUESTS sets no limit.
UNLIMITED_ROOM = 100


class GivenBack(IgnoreRequest):
    """The request was not sent, and waits on the queue for its host."""


# Tasks inherit it, so callbacks, pipelines and the requests that they make can be traced to their job.
_job: ContextVar[Job | None] = ContextVar("urlseen_job", default=None)


class Engine:
    """Follows jobs through the engine, and calls `on_end` once a job's output has all been dealt with."""

    def __init__(
        self,
        crawler: Crawler,
        politeness: Politeness,
        on_end: Callable[[Job], None],
        before_start_request: Callable[[], Awaitable[None]],
    ) -> None:
        self._crawler = crawler
        self._politeness = politeness
        self._on_end = on_end
        self._before_start_request = before_start_request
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
        self._start_next, engine._process_start_next = engine._process_start_next, self._on_start_next
        self._downloader = engine.downloader
        handlers = self._downloader.handlers
        self._download, handlers.download_request_async = handlers.download_request_async, self._on_download
        crawler.signals.connect(self._on_reached_slot, signals.request_reached_downloader)
        for signal in (signals.item_scraped, signals.item_dropped, signals.request_scheduled):
            crawler.signals.connect(self._on_spider_output, signal)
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

    def is_starting(self) -> bool:
        """Say whether `Spider.start` may yield more."""
        return self._crawler.engine._start is not None

    def room(self) -> int:
        """Return how many more requests the downloader would take now."""
        limit: int = self._downloader.total_concurrency
        return limit - len(self._downloader.active) if limit else UNLIMITED_ROOM

    def crowded_hosts(self) -> list[str]:
        """Return the hosts for which more requests wait in the downloader than it may send at once."""
        slots = self._downloader.slots.items()
        return [host_for(name) for name, slot in slots if len(slot.queue) > slot.concurrency]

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
                job.fail(f"A feed raised {describe(error)}")
            raise

    async def _on_start_next(self) -> None:
        await self._before_start_request()
        await self._start_next()

    def _on_reached_slot(self, request: Request) -> None:
        name = request.meta[SLOT]
        slot = self._downloader.slots[name]
        if job := self._downloading.get(request):
            job.was_kept_waiting = len(slot.active) > slot.concurrency
        self._politeness.set_slot_delay(name, slot, map(self._downloading.get, slot.active))

    async def _on_download(self, request: Request) -> Response:
        """This runs at the last moment before a request is sent, and is the first to see its response."""
        job = self._downloading.get(request)
        if job and not await self._politeness.admit(job):
            job.is_given_back = True
            raise GivenBack
        status, pause_seconds = None, 0.0
        try:
            response: Response = await self._download(request)
            status = response.status
            # The spider may see to such a status itself.
            is_busy = status in host_errors.STATUSES and self._is_error(response.replace(request=request))
            pause_seconds = pause_asked_by(response) if is_busy else 0
        except Exception as error:
            if job:
                job.setback = describe(error)
                job.is_host_error = host_errors.is_host_error(error) and is_on_claimed_host(job)
            raise
        finally:
            self._politeness.note_download(request, job, status, pause_seconds)
        if job:
            job.setback = f"HTTP status {status}" if status >= 400 else None
            job.is_host_error = is_busy and is_on_claimed_host(job)
            is_put_off = job.pause_seconds or (job.is_host_error and status == HTTPStatus.TOO_MANY_REQUESTS)
            if is_put_off and job.trail.pauses < MAX_PAUSES and not request.meta.get("dont_retry"):
                # The queue keeps the request as it was claimed, so this changes only the copy at hand.
                job.is_given_back = job.was_put_off = request.meta["dont_retry"] = True
                self._crawler.stats.inc_value("urlseen/paused")
        return response

    def _on_output(self, result: Request | Response | Failure, request: Request) -> Any:
        job = self._downloading.pop(request, None)
        if job is None:
            return self._handle_output(result, request)
        job.replacement = result if isinstance(result, Request) else None
        job.error = self._download_error(result)
        ends_probe = request.meta.get(PROBE) and not job.replacement
        job.outcome = job.outcome if ends_probe else outcome_of(result, request)
        if job.is_given_back or ends_probe:
            if not job.is_given_back:
                self._crawler.stats.inc_value("dupefilter/filtered")
            self._on_end(job)
            return succeed(None)
        job.is_being_processed = True
        outer = _job.set(job)
        try:
            return self._handle_output(result, request).addBoth(self._on_processed, job, result)
        finally:
            _job.reset(outer)

    def _on_processed(self, outcome: object, job: Job, result: object) -> object:
        if isinstance(outcome, Failure):
            job.fail(describe(outcome.value))
        if isinstance(result, Response) and job.request.meta.get(REVISIT) == ADAPTIVE:
            is_unchanged = result.status == HTTPStatus.NOT_MODIFIED
            job.digest = job.trail.digest if is_unchanged else hashlib.sha256(result.body).hexdigest()[:16]
        if isinstance(result, Response) and job.filter.is_lasting and not job.has_output:
            request = job.request
            if request.url != job.claim.url and "redirect_reasons" in request.meta and is_temporary(request):
                job.fail(f"it was sent to {request.url:.300} for now, where its callback found nothing")
        job.is_being_processed = False
        self._on_end(job)
        return outcome

    def _download_error(self, result: Request | Response | Failure) -> str | None:
        if isinstance(result, Failure):
            return None if is_unwanted(result.value) else describe(result.value)
        if isinstance(result, Request):
            return None
        return f"HTTP status {result.status}" if self._is_error(result) else None

    def _is_error(self, response: Response) -> bool:
        if response.status in self._retried_statuses:
            return True
        if self._http_errors and response.status not in NO_SUCH_PAGE:
            try:
                self._http_errors.process_spider_input(response)
            except HttpError:
                return True
        return False

    def _on_spider_error(self, failure: Failure, request: Request, response: Response | Failure) -> None:
        if job := self.current_job():
            if isinstance(failure.value, CloseSpider):
                job.is_given_back = True
            else:
                job.fail(describe(failure.value))
        self._handle_spider_error(failure, request, response)

    def _on_spider_output(self, request: Request | None = None) -> None:
        if (job := self.current_job()) and not (request and request is job.replacement):
            job.has_output = True

    def _on_item_error(self, failure: Failure) -> None:
        if job := self.current_job():
            job.fail(f"An item pipeline raised {describe(failure.value)}")


class Refusing(BaseScheduler):
    """Stands in while a crawl with a bad setting closes. Raising instead would show a traceback."""

    def __init__(self, crawler: Crawler, error: BadSetting) -> None:
        # No sooner: a spider that is still opening cannot be closed.
        crawler.signals.connect(lambda: stop_crawl(crawler, error), signals.engine_started, weak=False)

    def has_pending_requests(self) -> bool:
        return True

    def enqueue_request(self, request: Request) -> bool:
        return False

    def next_request(self) -> None:
        return None
