"""A scheduler that keeps Scrapy's requests on the server's queue, where many spiders can share them."""

import asyncio
import contextlib
import heapq
import itertools
import time

from scrapy import Request, Spider, signals
from scrapy.core.scheduler import BaseScheduler
from scrapy.core.scheduler import Scheduler as LocalScheduler
from scrapy.crawler import Crawler
from scrapy.dupefilters import RFPDupeFilter
from scrapy.settings import Settings
from scrapy.utils.asyncio import is_asyncio_available
from scrapy.utils.defer import deferred_from_coro
from scrapy.utils.misc import load_object
from twisted.internet.defer import Deferred

from urlseen.limits import MAX_CLAIMS, MAX_LEASE_SECONDS
from urlseen.messages import Claim
from urlseen.scrapy import exchange
from urlseen.scrapy.dupefilter import DupeFilter
from urlseen.scrapy.engine import Engine, Job, Refusing
from urlseen.scrapy.exchange import Claimed, Outgoing
from urlseen.scrapy.filters import (
    LASTING,
    BadSetting,
    CrawlFilter,
    CrawlFilters,
    is_trial,
    logger,
    note_outage,
    refuse_to_start,
    stop_crawl,
)
from urlseen.scrapy.identity import Identity, Seeds, take_redirect
from urlseen.scrapy.payloads import Payloads
from urlseen_bloom.errors import Unavailable, UrlseenError

DEFAULT_LEASE_SECONDS = 30
# How often to ask for work while the queue has none to give.
POLL_SECONDS = 0.25
# What to claim at a time when CONCURRENT_REQUESTS sets no limit.
UNLIMITED_PREFETCH = 100
WAITING_NOTE_SECONDS = 10


class Scheduler(BaseScheduler):
    """Scrapy's calls only touch buffers. A task empties and fills them, in rounds.

    A round first enqueues new requests, then reports the jobs that had ended before it began, then claims.
    So a job is never done before the requests that it made are safe.
    """

    def __init__(self, crawler: Crawler) -> None:
        settings = crawler.settings
        _check(settings)
        self._crawler = crawler
        self._filters = CrawlFilters(crawler)
        self._identity = Identity(crawler)
        self._duplicates = RFPDupeFilter(debug=settings.getbool("DUPEFILTER_DEBUG"))
        self._lease_seconds = _lease_seconds(settings)
        self._prefetch = min(settings.getint("CONCURRENT_REQUESTS") or UNLIMITED_PREFETCH, MAX_CLAIMS)
        self._outbox: list[Outgoing] = []
        self._ready: list[tuple[int, int, Job]] = []
        self._arrivals = itertools.count()
        self._ended: list[Job] = []
        # As of the last claim; None if anything has been sent since.
        self._unfinished: int | None = None
        self._has_work = asyncio.Event()
        self._is_closing = False
        self._last_busy = time.monotonic()

    @classmethod
    def from_crawler(cls, crawler: Crawler) -> BaseScheduler:  # type: ignore[override]
        if is_trial():
            return LocalScheduler.from_crawler(crawler)
        try:
            return cls(crawler)
        except BadSetting as error:
            refuse_to_start(crawler, error)
            return Refusing()

    def open(self, spider: Spider) -> None:
        self._spider = spider
        self._payloads = Payloads(spider)
        self._seeds = Seeds(spider, self._identity)
        self._engine = Engine(self._crawler, self._job_ended)
        self._rounds: asyncio.Task[None] | None = None
        # No sooner: a spider that is still opening cannot be closed.
        self._crawler.signals.connect(self._start_rounds, signals.engine_started)

    def _start_rounds(self) -> None:
        self._rounds = asyncio.ensure_future(self._run_rounds())

    def close(self, reason: str) -> Deferred[None]:
        return deferred_from_coro(self._close())

    def has_pending_requests(self) -> bool:
        return bool(self._outbox or self._ready or self._ended) or self._unfinished != 0

    def next_request(self) -> Request | None:
        if not self._ready:
            return None
        job = heapq.heappop(self._ready)[-1]
        self._count("scheduler/dequeued", "scheduler/dequeued/urlseen")
        if len(self._ready) <= self._prefetch // 2:
            self._has_work.set()
        return self._engine.start(job)

    def enqueue_request(self, request: Request) -> bool:
        parent = self._engine.current_job()
        try:
            self._accept(request, parent)
        # Scrapy would swallow whatever is raised here, such as a fingerprinter's bug.
        except Exception as error:
            self._refuse(request, parent, str(error))
            return False
        return True

    def _accept(self, request: Request, parent: Job | None) -> None:
        if parent and parent.filter is self._filters.lasting:
            # The parent is never fetched again, so its requests must not be abandoned with a run.
            request.meta.setdefault(LASTING, True)
        filter = self._filters.of(request)
        is_redirect = take_redirect(request)
        if parent and request is parent.replacement:
            if is_redirect and self._identity.must_follow(request, filter.rules):
                # Here and now, with this process's cookies.
                parent.goes_on = True
                return
            if not request.dont_filter and self._identity.is_same(request, parent.request, filter.rules):
                raise ValueError("a downloader middleware returned it again without dont_filter")
        is_seed = not parent and self._seeds.take(request)
        force = request.dont_filter and not is_seed
        if force:
            # As in Scrapy, a request that is not filtered does not make a later one a duplicate.
            key: str | None = "unfiltered:" + self._identity.fingerprint(request)
        else:
            key = self._seeds.key(request) or self._identity.key(request)
        payload = self._payloads.write(request)
        self._outbox.append(Outgoing(request, filter, key, payload, force, is_seed, parent))
        self._has_work.set()

    def _refuse(self, request: Request, parent: Job | None, cause: str) -> None:
        message = f"{request!r:.300} cannot be queued: {cause}"
        logger.error("%s. It stays unseen.", message, extra={"spider": self._spider})
        self._count("scheduler/unserializable")
        if parent:
            parent.fail(message)

    def _job_ended(self, job: Job) -> None:
        if job.goes_on and job.replacement:
            self._count("scheduler/enqueued")
            self._make_ready(Job(job.claim_id, job.filter, job.replacement))
        else:
            self._ended.append(job)
            self._has_work.set()

    def _make_ready(self, job: Job) -> None:
        heapq.heappush(self._ready, (-job.request.priority, next(self._arrivals), job))

    async def _run_rounds(self) -> None:
        while not self._is_closing:
            self._has_work.clear()
            try:
                await self._send()
                await self._claim()
            except Unavailable as error:
                note_outage(self._crawler, error)
            except UrlseenError as error:
                return stop_crawl(self._crawler, error)
            except Exception as error:
                logger.exception("The scheduler failed.")
                return stop_crawl(self._crawler, UrlseenError(repr(error)))
            self._engine.wake()
            with contextlib.suppress(TimeoutError):
                async with asyncio.timeout(POLL_SECONDS):
                    await self._has_work.wait()
        return None

    async def _send(self) -> None:
        """Send the outbox, and then the ends of the jobs that filled it. What fails stays buffered."""
        ended = self._ended[:]
        if self._outbox or ended:
            self._unfinished = None
        unsent = self._outbox[:]
        while unsent:
            batch = [outgoing for outgoing in unsent if outgoing.filter is unsent[0].filter]
            await asyncio.to_thread(exchange.enqueue, batch[0].filter, batch)
            answered = {outgoing for outgoing in batch if self._take_answer(outgoing)}
            unsent = [outgoing for outgoing in unsent if outgoing not in answered]
            self._outbox = [outgoing for outgoing in self._outbox if outgoing not in answered]
        if ended:
            self._engine.flush_feeds()
            await asyncio.to_thread(exchange.settle, ended)
            del self._ended[: len(ended)]
            for job in ended:
                self._note_end(job)

    def _take_answer(self, outgoing: Outgoing) -> bool:
        """Act on the server's answer. Return False if the request must be sent again."""
        request = outgoing.request
        if outgoing.seen is None and outgoing.key is None:
            # Scrapy takes some URLs that the URL rules do not.
            outgoing.key = self._identity.fingerprint(request)
            return False
        if outgoing.seen is False or (outgoing.seen and outgoing.force):
            self._count("scheduler/enqueued", "scheduler/enqueued/urlseen")
            return True
        if outgoing.seen:
            self._duplicates.log(request, self._spider)
        else:
            self._refuse(request, outgoing.parent, "the server refused its URL, which may be too long")
        self._crawler.signals.send_catch_log(signals.request_dropped, request=request, spider=self._spider)
        return True

    def _note_end(self, job: Job) -> None:
        if job.is_interrupted:
            self._count("urlseen/released")
        elif job.error:
            self._count("urlseen/failed")
            logger.warning("Parked %s as failed: %s", job.request, job.error, extra={"spider": self._spider})
        else:
            self._count("urlseen/done")

    async def _claim(self) -> None:
        if len(self._ready) > self._prefetch // 2 or self._is_closing:
            return
        claimed = Claimed()
        limit, crowded = self._prefetch - len(self._ready), self._engine.crowded_hosts()
        try:
            await asyncio.to_thread(
                exchange.claim, self._filters, limit, self._lease_seconds, crowded, claimed
            )
        finally:
            for filter, claim in claimed.claims:
                self._take_claim(filter, claim)
        self._unfinished = claimed.unfinished
        self._note_waiting()

    def _take_claim(self, filter: CrawlFilter, claim: Claim) -> None:
        try:
            request = self._payloads.read(claim)
        # A payload can be anything at all.
        except Exception as error:
            cause = f"{claim.url:.300} cannot be made into a request: {error}"
            self._job_ended(Job(claim.id, filter, Request("data:,"), error=cause))
        else:
            self._make_ready(Job(claim.id, filter, request))

    def _note_waiting(self) -> None:
        now = time.monotonic()
        if self._ready or self._crawler.engine.downloader.active or not self._unfinished:
            self._last_busy = now
        elif now > self._last_busy + WAITING_NOTE_SECONDS:
            self._last_busy = now
            logger.info("Waiting for %d claimed requests to finish or return.", self._unfinished)

    async def _close(self) -> None:
        self._is_closing = True
        self._has_work.set()
        if self._filters.run.was_finished:
            logger.warning("What an earlier crawl fetched was skipped. A new URLSEEN_RUN starts afresh.")
        if self._rounds:
            await self._rounds
        try:
            await self._send()
        except UrlseenError as error:
            if self._ended:
                logger.error("%d pages will be fetched again. %s", len(self._ended), error)
        else:
            with contextlib.suppress(UrlseenError):
                for filter in (self._filters.run, self._filters.lasting):
                    await asyncio.to_thread(filter.warn_of_failures)
        # This releases every claim that was not reported, started or not.
        await asyncio.to_thread(self._filters.close)

    def _count(self, *names: str) -> None:
        for name in names:
            self._crawler.stats.inc_value(name)


def _check(settings: Settings) -> None:
    if not is_asyncio_available():
        raise BadSetting("Its scheduler needs asyncio: leave TWISTED_REACTOR at its default.")
    if settings.getbool("URLSEEN_CONSULT_SCRAPY_REDIS"):
        raise BadSetting(
            "scrapy-redis's set also holds the requests on its queue, which this scheduler would skip. "
            "Finish that crawl with its scheduler and urlseen's dupefilter, or unset "
            "URLSEEN_CONSULT_SCRAPY_REDIS."
        )
    if load_object(settings["DUPEFILTER_CLASS"]) not in (RFPDupeFilter, DupeFilter):
        logger.warning(
            "urlseen's scheduler filters requests itself and ignores DUPEFILTER_CLASS. To change which "
            "requests are the same, set REQUEST_FINGERPRINTER_CLASS."
        )


def _lease_seconds(settings: Settings) -> float:
    with contextlib.suppress(ValueError, TypeError):
        seconds = settings.getfloat("URLSEEN_LEASE_SECONDS", DEFAULT_LEASE_SECONDS)
        if 0 < seconds <= MAX_LEASE_SECONDS:
            return seconds
    raise BadSetting(f"URLSEEN_LEASE_SECONDS must be a number above 0 and at most {MAX_LEASE_SECONDS}.")
