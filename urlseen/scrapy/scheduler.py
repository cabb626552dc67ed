"""A scheduler that keeps Scrapy's requests on the server's queue, where many spiders can share them."""

import asyncio
import contextlib
import heapq
import itertools
import time
from typing import Any

from scrapy import Request, Spider, signals
from scrapy.core.scheduler import BaseScheduler
from scrapy.core.scheduler import Scheduler as LocalScheduler
from scrapy.crawler import Crawler
from scrapy.dupefilters import RFPDupeFilter
from scrapy.utils.defer import deferred_from_coro
from twisted.internet.defer import Deferred

from urlseen.api.limits import MAX_CLAIMS
from urlseen.api.messages import Claim, Claims, ItemError, Seen
from urlseen.scrapy.command import exit_with_failure, is_trial
from urlseen.scrapy.cookies import Cookies
from urlseen.scrapy.endings import Done, Ending, UnstorableSequel, ending_of, needs_rest
from urlseen.scrapy.engine import Engine, Refusing
from urlseen.scrapy.exchange import calls_for
from urlseen.scrapy.filters import BadSetting, CrawlFilter, CrawlFilters, logger, note_outage, stop_crawl
from urlseen.scrapy.intake import Intake, Outgoing
from urlseen.scrapy.jobs import Job
from urlseen.scrapy.options import VISIT, Options
from urlseen.scrapy.payloads import Payloads, trail_of
from urlseen.scrapy.politeness import Politeness
from urlseen.scrapy.redirects import PROBE
from urlseen.scrapy.sessions import Opening
from urlseen_bloom.errors import Unavailable, UrlseenError

# How often to ask for work while the queue has none to give, unless it names an earlier time.
POLL_SECONDS = 0.25
WAITING_NOTE_SECONDS = 10
LASTING_CHECK_SECONDS = 5
# `Spider.start` waits while this many requests are unsent, or it is this far ahead of the fetching.
MAX_UNSENT = 1000
MAX_START_LEAD = 100_000


class Scheduler(BaseScheduler):
    """Scrapy's calls only touch buffers. A task empties and fills them, in rounds.

    A round enqueues new requests, then reports the jobs that had ended before it began, then claims, as a
    rule in one call. So a job is never done before the requests that it made are safe.
    """

    def __init__(self, crawler: Crawler) -> None:
        self._crawler = crawler
        self._options = Options(crawler)
        self._filters = CrawlFilters(crawler)
        self._duplicates = RFPDupeFilter(debug=crawler.settings.getbool("DUPEFILTER_DEBUG"))
        self._outbox: list[Outgoing] = []
        self._ready: list[tuple[int, int, Job]] = []
        self._arrivals = itertools.count()
        self._ended: list[Job] = []
        self._opening = Opening()
        # What the last claim counted on the server, and all that has been queued here since.
        self._unfinished = 0
        # The last claim found nothing unfinished, and nothing has been sent since.
        self._is_over = False
        self._may_have_more = True
        # The requests of `Spider.start` that are queued, less as many as have been handed to Scrapy.
        self._start_lead = 0
        self._has_work = asyncio.Event()
        self._round_ended = asyncio.Event()
        self._is_closing = False
        self._last_busy = time.monotonic()
        self._next_lasting_check = 0.0

    @classmethod
    def from_crawler(cls, crawler: Crawler) -> BaseScheduler:  # type: ignore[override]
        if is_trial():
            return LocalScheduler.from_crawler(crawler)
        try:
            return cls(crawler)
        except BadSetting as error:
            return Refusing(crawler, error)

    def open(self, spider: Spider) -> None:
        crawler, options, filters = self._crawler, self._options, self._filters
        self._spider = spider
        self._payloads = Payloads(spider, options.listed)
        self._cookies = Cookies(crawler)
        self._intake = Intake(crawler, options, filters, self._payloads, self._cookies)
        self._politeness = Politeness(crawler, options, filters)
        self._engine = Engine(crawler, self._politeness, self._job_ended, self._wait_for_room)
        self._rounds: asyncio.Task[None] | None = None
        # No sooner: a spider that is still opening cannot be closed.
        crawler.signals.connect(self._start_rounds, signals.engine_started)

    def _start_rounds(self) -> None:
        self._rounds = asyncio.ensure_future(self._run_rounds())

    def close(self, reason: str) -> Deferred[None]:
        return deferred_from_coro(self._close())

    def has_pending_requests(self) -> bool:
        is_buffered = bool(self._outbox or self._ready or self._ended)
        return is_buffered or self._options.runs_forever or not self._is_over

    def next_request(self) -> Request | None:
        if not self._ready:
            if self._may_have_more:
                self._has_work.set()
            return None
        self._count("scheduler/dequeued", "scheduler/dequeued/urlseen")
        self._start_lead = max(0, self._start_lead - 1)
        return self._engine.start(heapq.heappop(self._ready)[-1])

    def enqueue_request(self, request: Request) -> bool:
        parent = self._engine.current_job()
        try:
            outgoing = self._intake.accept(request, parent)
        # Scrapy would swallow whatever is raised here, such as a fingerprinter's bug.
        except Exception as error:
            self._refuse(request, parent, str(error))
            return False
        if outgoing:
            self._outbox.append(outgoing)
            self._unfinished += 1
            self._start_lead += not parent
            self._has_work.set()
        return True

    def _refuse(self, request: Request, parent: Job | None, cause: str) -> None:
        message = f"{request!r:.300} cannot be queued: {cause}"
        logger.error("%s. It stays unseen.", message, extra={"spider": self._spider})
        self._count("scheduler/unserializable")
        exit_with_failure()
        if parent:
            parent.fail(message)

    async def _wait_for_room(self) -> None:
        """Hold `Spider.start` back, which Scrapy would drain without ever letting a download run."""
        await asyncio.sleep(0)
        while len(self._outbox) >= MAX_UNSENT or min(self._start_lead, self._unfinished) >= MAX_START_LEAD:
            self._round_ended.clear()
            await self._round_ended.wait()

    def _job_ended(self, job: Job) -> None:
        if job.awaits_answer:
            return
        is_for_the_queue = job.backoff_seconds is not None and not job.is_local
        if job.sequel and not (job.error or job.is_given_back or is_for_the_queue or self._is_closing):
            self._go_on(job)
            return
        if not job.is_local:
            self._ended.append(job)
        elif outgoing := self._opening.end(job):
            self._outbox.append(outgoing)
        self._has_work.set()

    def _go_on(self, job: Job) -> None:
        """Fetch the job's sequel in this process, with its cookies."""
        self._count("scheduler/enqueued")
        seconds = max(job.backoff_seconds or 0, job.pause_seconds)
        job.go_on()
        asyncio.get_running_loop().call_later(seconds, self._make_ready, job)

    def _make_ready(self, job: Job) -> None:
        heapq.heappush(self._ready, (-job.request.priority, next(self._arrivals), job))
        if not self._is_closing:
            self._engine.wake()

    async def _run_rounds(self) -> None:
        while not self._is_closing:
            self._has_work.clear()
            pause_seconds = POLL_SECONDS
            try:
                pause_seconds = await self._round()
            except Unavailable as error:
                note_outage(self._crawler, error)
            except UrlseenError as error:
                return stop_crawl(self._crawler, error)
            except Exception as error:
                logger.exception("The scheduler failed.")
                return stop_crawl(self._crawler, UrlseenError(repr(error)))
            self._round_ended.set()
            self._engine.wake()
            with contextlib.suppress(TimeoutError):
                async with asyncio.timeout(pause_seconds):
                    await self._has_work.wait()
        return None

    async def _round(self) -> float:
        """Return how soon to look for work again. What fails to be sent stays buffered."""
        run, lasting = self._filters.run, self._filters.lasting
        if self._outbox or self._ended:
            self._is_over = False
        endings = await self._endings()
        # A job's requests may go to either filter, and all must be there before it is done.
        await self._exchange(lasting, [], may_claim=False)
        answers = [await self._exchange(run, endings, may_claim=True)]
        if lasting.is_open or await self._finds_lasting(answers[0]):
            answers.append(await self._exchange(lasting, endings, may_claim=True))
        if None in answers:
            return POLL_SECONDS
        queues = list(filter(None, answers))
        self._unfinished = len(self._outbox) + sum(queue.unfinished for queue in queues)
        self._is_over = not self._unfinished
        self._may_have_more = any(queue.claims and queue.next_due_seconds in (0, None) for queue in queues)
        self._note_waiting()
        return min([POLL_SECONDS, *(queue.next_due_seconds for queue in queues if queue.next_due_seconds)])

    async def _endings(self) -> list[Ending]:
        endings = []
        for job in self._ended[:]:
            rest_seconds = await self._politeness.delay_of(job) if needs_rest(job) else 0
            try:
                endings.append(ending_of(job, self._payloads, rest_seconds, self._options.least_interval))
            except UnstorableSequel:
                self._ended.remove(job)
                self._go_on(job)
        if endings:
            self._engine.flush_feeds()
        return endings

    async def _exchange(self, filter: CrawlFilter, endings: list[Ending], may_claim: bool) -> Claims | None:
        """Send the filter's part of the outbox and of `endings`, and claim if there is room."""
        endings = [ending for ending in endings if ending.job.filter is filter]
        if not filter.is_open and (may_claim or any(outgoing.filter is filter for outgoing in self._outbox)):
            await asyncio.to_thread(filter.open, self._politeness.suggest)
        batch = self._batch_for(filter)
        is_opening = filter.had_work and self._opening.holds_claims_back(self._engine.is_starting())
        claim = self._claim_terms() if may_claim and not is_opening else None
        versioned = [outgoing for outgoing in batch if outgoing.version]
        versions = [outgoing.version or "" for outgoing in versioned]
        if versions:
            known = await asyncio.to_thread(filter.client.check_many, keys=versions)
            for outgoing, is_known in zip(versioned, known, strict=True):
                outgoing.force |= not is_known
        claims = None
        for call in calls_for(batch, endings, claim):
            asked_at = time.monotonic()
            answer = await asyncio.to_thread(filter.client.exchange, **call)
            if answer.enqueue:
                self._take_answers(batch, answer.enqueue)
            claims = answer.claim
            for taken in claims.claims if claims else ():
                self._take_claim(filter, taken, asked_at)
        if versions:  # Only now, when their pages are queued.
            await asyncio.to_thread(filter.client.seen_many, keys=versions)
        settled = {ending.job for ending in endings}
        self._ended = [job for job in self._ended if job not in settled]
        for ending in endings:
            self._note_end(ending)
        return claims

    def _batch_for(self, filter: CrawlFilter) -> list[Outgoing]:
        batch = []
        for outgoing in [outgoing for outgoing in self._outbox if outgoing.filter is filter]:
            if not self._is_closing and (job := self._opening.take(outgoing)):
                self._outbox.remove(outgoing)
                self._count("scheduler/enqueued")
                self._make_ready(job)
            else:
                batch.append(outgoing)
        self._intake.complete(filter, batch)
        return batch

    def _claim_terms(self) -> dict[str, Any] | None:
        # No more than can be started now: a claim that waits here keeps its host from the other workers.
        room = self._engine.room() - len(self._ready)
        if room <= 0 or self._is_closing:
            self._may_have_more = True
            return None
        terms = {"limit": min(room, MAX_CLAIMS), "lease_seconds": self._options.lease_seconds}
        return terms | {"skip_hosts": self._engine.crowded_hosts()}

    async def _finds_lasting(self, run: Claims | None) -> bool:
        """Another worker, or an earlier run, may have left requests in a filter that we never wrote to."""
        if not run or run.claims:
            return False
        would_end = not (run.unfinished or self._options.runs_forever)
        if not would_end and time.monotonic() < self._next_lasting_check:
            return False
        self._next_lasting_check = time.monotonic() + LASTING_CHECK_SECONDS
        return await asyncio.to_thread(self._filters.lasting.exists)

    def _take_answers(self, batch: list[Outgoing], answer: Seen) -> None:
        assert isinstance(answer.seen, list)
        problems = {problem.index: problem for problem in answer.errors or ()}
        sent = set(batch)
        self._outbox = [outgoing for outgoing in self._outbox if outgoing not in sent]
        for index, (outgoing, seen) in enumerate(zip(batch, answer.seen, strict=True)):
            request, parent = outgoing.request, outgoing.parent
            if seen is False or (seen and outgoing.force):
                self._count("scheduler/enqueued", "scheduler/enqueued/urlseen")
            elif seen and outgoing.may_probe and parent:
                request.meta[PROBE] = True
                parent.sequel = request
            else:
                self._drop(outgoing, problems.get(index))
            if outgoing.may_probe and parent:
                parent.awaits_answer = False
                self._job_ended(parent)

    def _drop(self, outgoing: Outgoing, problem: ItemError | None) -> None:
        request = outgoing.request
        self._start_lead = max(0, self._start_lead - (not outgoing.parent))
        if not problem:
            self._duplicates.log(request, self._spider)
        elif problem.code == "blocked":
            self._count("urlseen/blocked")
        else:
            self._refuse(request, outgoing.parent, f"the server refused it: {problem.message.rstrip('.')}")
        self._crawler.signals.send_catch_log(signals.request_dropped, request=request, spider=self._spider)

    def _take_claim(self, filter: CrawlFilter, claim: Claim, asked_at: float) -> None:
        try:
            request, trail = self._payloads.read(claim), trail_of(claim)
            self._cookies.unpack(trail, request)
        # A payload can be anything at all.
        except Exception as error:
            cause = f"{claim.url:.300} cannot be made into a request: {error}"
            exit_with_failure()
            self._job_ended(Job(claim, filter, asked_at, Request("data:,"), error=cause))
            return
        if claim.visit > 1:
            request.meta[VISIT] = claim.visit
        origin = trail.origin or ("unfiltered" if request.dont_filter else "link")
        self._make_ready(Job(claim, filter, asked_at, request, trail, origin))

    def _note_end(self, ending: Ending) -> None:
        job = ending.job
        if isinstance(ending.terms, Done):
            self._count("urlseen/done")
        elif ending.terms.fail:
            self._count("urlseen/failed")
            is_revisited = ending.terms.again_seconds or job.claim.visit > 1
            message = "This visit of %s has failed: %s" if is_revisited else "Parked %s as failed: %s"
            logger.warning(message, job.request, job.error, extra={"spider": self._spider})
        else:
            self._count("urlseen/released" if job.is_given_back else "scheduler/enqueued")

    def _note_waiting(self) -> None:
        now = time.monotonic()
        if self._ready or self._crawler.engine.downloader.active or not self._unfinished:
            self._last_busy = now
        elif now > self._last_busy + WAITING_NOTE_SECONDS:
            self._last_busy = now
            logger.info("Waiting for %d requests that others have claimed or are not due.", self._unfinished)

    async def _close(self) -> None:
        self._is_closing = True
        self._has_work.set()
        if self._filters.run.was_finished and not self._filters.run.had_work:
            logger.warning("What an earlier crawl fetched was skipped. A new URLSEEN_RUN starts afresh.")
        if self._rounds:
            await self._rounds
        for *_, job in self._ready:
            if job.fetched_at and not job.is_local:
                job.is_given_back = True
                self._ended.append(job)
        try:
            # A round can end the jobs that waited for its answers.
            while self._outbox or self._ended:
                await self._round()
        except UrlseenError as error:
            if self._ended:
                logger.error("%d pages will be fetched again. %s", len(self._ended), error)
                if not isinstance(error, Unavailable):
                    await asyncio.to_thread(self._give_back_ended)
        else:
            await asyncio.to_thread(self._filters.warn_of_leftovers)
        # This releases every claim that was not reported, started or not.
        await asyncio.to_thread(self._filters.close)

    def _give_back_ended(self) -> None:
        for filter in (self._filters.run, self._filters.lasting):
            with contextlib.suppress(UrlseenError):
                ids = [job.claim.id for job in self._ended if job.filter is filter]
                filter.client.queue.release(ids, attempted=False)

    def _count(self, *names: str) -> None:
        for name in names:
            self._crawler.stats.inc_value(name)
