"""Makes Scrapy's delays hold for the whole fleet.

The queue spaces the claims on a host, so a claimed request skips the downloader's own delay. What is left
to do here is to tell the queue the delays, and to space the downloads that share one claim.
"""

import asyncio
import contextlib
import email.utils
import math
import time
from collections.abc import Iterable
from datetime import UTC
from typing import Any
from urllib.parse import urlsplit

from scrapy import Request
from scrapy.crawler import Crawler
from scrapy.downloadermiddlewares.robotstxt import RobotsTxtMiddleware
from scrapy.http import Response
from scrapy.utils.datatypes import LocalCache
from scrapy.utils.httpobj import urlparse_cached
from scrapy.utils.python import to_unicode

from urlseen.api.limits import MAX_CLAIMS
from urlseen.api.operating import Host
from urlseen.scrapy.filters import CrawlFilter, CrawlFilters
from urlseen.scrapy.jobs import Job
from urlseen.scrapy.options import Options, Slot
from urlseen.scrapy.slots import SLOT, host_for, is_on_claimed_host, own_host
from urlseen_bloom.errors import Unavailable

PAUSE_STATUSES = (429, 503)
MIN_PAUSE_SECONDS = 1
MAX_PAUSE_SECONDS = 3600
# For how long the server's word on a host is trusted: on a pause, and on a delay.
FRESH_SECONDS = 0.25
SETTINGS_SECONDS = 10
_HOSTS_REMEMBERED = 10_000


class Politeness:
    def __init__(self, crawler: Crawler, options: Options, filters: CrawlFilters) -> None:
        self._crawler = crawler
        self._options = options
        self._filters = filters
        self._robots = crawler.get_downloader_middleware(RobotsTxtMiddleware)
        self._keeps_own_delays = bool(
            crawler.settings.getbool("AUTOTHROTTLE_ENABLED")
            or crawler.settings.getint("CONCURRENT_REQUESTS_PER_IP")
        )
        # Where robots.txt could not be read, though Scrapy has parsed the error page.
        self._robots_unread: set[str] = set()
        self._lookups: LocalCache[Any, tuple[float, asyncio.Future[Host]]] = LocalCache(_HOSTS_REMEMBERED)
        # When each host asked for a pause, and until when.
        self._pauses: LocalCache[str, tuple[float, float]] = LocalCache(_HOSTS_REMEMBERED)
        # When a download that had no claim ended, such as one of robots.txt or of an image.
        self._unclaimed_at: LocalCache[Any, float] = LocalCache(_HOSTS_REMEMBERED)
        # Each host's Crawl-delay, and from when on the queue has known of it.
        self._crawl_delays: dict[tuple[CrawlFilter, str], tuple[float, asyncio.Future[float]]] = {}

    def suggest(self, filter: CrawlFilter) -> None:
        """Tell the queue this spider's settings, in place of those of any earlier spider. This blocks."""
        options = self._options
        filter.client.hosts.set(
            "*",
            delay_seconds=(options.shares_delays and options.delay) or None,
            budget=options.host_budget,
            revisit_seconds=options.revisit_seconds,
            suggested=True,
        )
        for name, slot in options.slots.items():
            slot = slot if options.shares_delays else Slot()
            # Each claim rests for itself, whereas Scrapy's delay spaces all of a slot's requests.
            claims = None if self._configured_delay(name) else min(slot.concurrency or 0, MAX_CLAIMS) or None
            filter.client.hosts.set(
                host_for(name), delay_seconds=slot.delay, max_claims=claims, suggested=True
            )

    def set_slot_delay(self, name: Any, slot: Any, jobs: Iterable[Job | None]) -> None:
        """Switch a slot's own delay off while the queue spaces all the `jobs` that are in it."""
        delay = self._configured_delay(name)
        if not delay:
            return
        # AutoThrottle and some spiders set delays of their own, and the queue knows nothing of addresses.
        if self._keeps_own_delays or slot.delay not in (0, delay) or not self._options.shares_delays:
            return
        # Two filters' queues ignore each other.
        if self._filters.lasting.is_open or not all(
            job and not job.is_local and is_on_claimed_host(job) for job in jobs
        ):
            slot.delay = delay
        else:
            slot.delay = 0
            slot.close()  # This only cancels its timer.

    async def admit(self, job: Job) -> bool:
        """Wait until the job's request may be sent. Return False if its claim must go back unused."""
        if not is_on_claimed_host(job):
            return True
        if job.is_local:
            return await self._take_turn(job)
        if self._options.shares_delays and job.claimed_at < await self._share_crawl_delay(job):
            job.pause_seconds = await self.delay_of(job)
            return False
        unclaimed_at = self._unclaimed_at.pop(job.request.meta.get(SLOT), 0)
        if last := max(job.fetched_at or 0, unclaimed_at if self._options.shares_delays else 0):
            await asyncio.sleep(last + await self.delay_of(job) - time.monotonic())
        if job.was_kept_waiting and time.monotonic() > job.claimed_at + FRESH_SECONDS:
            host = await self._look_up(job, FRESH_SECONDS)
            if host and host.paused:
                return False
        asked_at, until = self._pauses.get(job.claim.host, (-math.inf, 0))
        # The queue knew of the pause when it gave out any later claim, so an operator must have lifted it.
        return time.monotonic() >= until or job.claimed_at > asked_at + MIN_PAUSE_SECONDS

    def note_download(
        self, request: Request, job: Job | None, status: int | None, asks_for_seconds: float
    ) -> None:
        now = time.monotonic()
        if not job:
            self._unclaimed_at[request.meta.get(SLOT)] = now
            asked = urlsplit(request.meta.get("redirect_urls", [request.url])[0])
            if asked.path == "/robots.txt":
                is_unread = status is None or status >= 500 or status == 429  # RFC 9309, 2.3.1.4
                (self._robots_unread.add if is_unread else self._robots_unread.discard)(asked.netloc)
            return
        job.fetched_at = now
        if asks_for_seconds and is_on_claimed_host(job):
            job.pause_seconds = asks_for_seconds
            _, until = self._pauses.get(job.claim.host, (0, 0))
            self._pauses[job.claim.host] = now, max(now + asks_for_seconds, until)

    async def delay_of(self, job: Job) -> float:
        """Return the delay that holds for the job's host, whoever set it."""
        host = await self._look_up(job, SETTINGS_SECONDS)
        return host.delay_seconds if host else self._configured_delay(job.request.meta.get(SLOT))

    async def _take_turn(self, job: Job) -> bool:
        """A request without a claim pauses its host for the others, and waits out the delay itself."""
        host = await self._look_up(job, 0)
        if (
            host
            and host.paused is not True
            and (seconds := max(host.next_claim_seconds or 0, host.delay_seconds))
        ):
            with contextlib.suppress(Unavailable):
                set_host = job.filter.client.hosts.set
                await asyncio.to_thread(
                    set_host, host.host, paused=seconds + host.delay_seconds, suggested=True
                )
            await asyncio.sleep(seconds)
        return not host or host.paused is not True

    def _configured_delay(self, name: Any) -> float:
        slot = self._options.slots.get(name)
        return self._options.delay if slot is None or slot.delay is None else slot.delay

    async def _look_up(self, job: Job, max_age_seconds: float) -> Host | None:
        key, now = (job.filter, job.claim.host), time.monotonic()
        if key not in self._lookups or self._lookups[key][0] < now - max_age_seconds:
            lookup = asyncio.to_thread(job.filter.client.hosts.get, job.claim.host)
            self._lookups[key] = now, asyncio.ensure_future(lookup)
        try:
            return await asyncio.shield(self._lookups[key][1])
        except Unavailable:
            return None

    async def _share_crawl_delay(self, job: Job) -> float:
        """Return the time before which claims on this host were given out without its Crawl-delay."""
        if not self._robots:
            return 0
        key, delay = (job.filter, own_host(job)), self._crawl_delay(job.request)
        if delay is None:
            return 0
        if key not in self._crawl_delays or delay > self._crawl_delays[key][0]:
            self._crawl_delays[key] = delay, asyncio.ensure_future(self._send_crawl_delay(job, delay))
        try:
            return await asyncio.shield(self._crawl_delays[key][1])
        except Unavailable:
            self._crawl_delays.pop(key, None)
            return time.monotonic()

    async def _send_crawl_delay(self, job: Job, delay: float) -> float:
        name = job.request.meta.get(SLOT)
        configured = self._configured_delay(name)
        is_longer = delay > configured
        host = await self._look_up(job, SETTINGS_SECONDS)
        # A host that has dropped its Crawl-delay gets the spider's own delay back.
        if not host or host.delay_seconds != max(delay, configured):
            seconds = delay if is_longer else self._options.slots.get(name, Slot()).delay
            await asyncio.to_thread(
                job.filter.client.hosts.set, own_host(job), delay_seconds=seconds, suggested=True
            )
            self._lookups.pop((job.filter, job.claim.host), None)
        return time.monotonic() if is_longer else 0

    def _crawl_delay(self, request: Request) -> float | None:
        """Return what robots.txt asks for, up to the cap, or None if it has not been read."""
        assert self._robots
        netloc = urlparse_cached(request).netloc
        parser: Any = None if netloc in self._robots_unread else self._robots._parsers.get(netloc)
        settings = self._crawler.settings
        agent = (
            settings["ROBOTSTXT_USER_AGENT"] or request.headers.get("User-Agent") or settings["USER_AGENT"]
        )
        # Before Scrapy 2.18, only the library's parser inside Scrapy's has this method.
        source = parser if hasattr(parser, "crawl_delay") else getattr(parser, "rp", parser)
        if not hasattr(source, "crawl_delay"):
            return None
        delay = source.crawl_delay(to_unicode(agent or "*", "latin-1"))
        return min(float(delay), self._options.max_crawl_delay) if delay and delay > 0 else 0


def pause_asked_by(response: Response) -> float:
    """Return the seconds that `Retry-After` asks for (RFC 9110, 10.2.3), within bounds, or else 0."""
    if response.status not in PAUSE_STATUSES:
        return 0
    text = (response.headers.get("Retry-After") or b"").decode("latin-1").strip()
    if text.isascii() and text.replace(".", "", 1).isdigit():
        seconds = float(text)
    elif (until := _time_in(text)) is not None:
        # By the site's own clock, if it tells.
        seconds = until - (_time_in((response.headers.get("Date") or b"").decode("latin-1")) or time.time())
    else:
        return 0
    return max(MIN_PAUSE_SECONDS, min(seconds, MAX_PAUSE_SECONDS))


def _time_in(text: str) -> float | None:
    try:
        moment = email.utils.parsedate_to_datetime(text)
    except (ValueError, OverflowError):
        return None
    return moment.replace(tzinfo=moment.tzinfo or UTC).timestamp()
