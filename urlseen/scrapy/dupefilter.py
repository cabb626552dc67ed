"""A dupefilter for Scrapy's own scheduler and for scrapy-redis's."""

import signal
from typing import Any, Self

from scrapy import Request, Spider, signals
from scrapy.crawler import Crawler
from scrapy.dupefilters import RFPDupeFilter
from twisted.internet.defer import succeed

from urlseen.scrapy import redirects
from urlseen.scrapy.command import is_trial
from urlseen.scrapy.filters import CrawlFilter, CrawlFilters, logger, note_outage, stop_crawl
from urlseen.scrapy.identity import Identity, url_as_fetched
from urlseen_bloom.errors import Unavailable, UrlseenError


class DupeFilter(RFPDupeFilter):
    """Asks the server about each request, blocking, as Scrapy's interface demands."""

    def __init__(self, crawler: Crawler) -> None:
        debug = crawler.settings.getbool("DUPEFILTER_DEBUG")
        super().__init__(debug=debug, fingerprinter=crawler.request_fingerprinter)
        self._crawler = crawler
        self._filters = CrawlFilters(crawler)
        self._identity = Identity(crawler)
        self._old_set = _scrapy_redis_set(crawler)
        self._on_interrupt = signal.getsignal(signal.SIGINT)
        self._is_trial = is_trial()
        self._has_given_up = False
        # The redirect that is being scheduled, and the request that led to it.
        self._hop: tuple[Request, Request] | None = None
        # scrapy-redis calls neither `open` nor `close`.
        crawler.signals.connect(self._started, signals.engine_started)
        crawler.signals.connect(self._filters.close, signals.spider_closed)

    @classmethod
    def from_crawler(cls, crawler: Crawler) -> Self:
        return cls(crawler)

    @classmethod
    def from_spider(cls, spider: Spider) -> Self:
        return cls(spider.crawler)

    def _started(self) -> None:
        self._on_interrupt = signal.getsignal(signal.SIGINT)
        engine: Any = self._crawler.engine
        self._handle_output = engine._handle_downloader_output
        engine._handle_downloader_output = self._on_output

    def _on_output(self, result: object, request: Request) -> Any:
        is_probe = request.meta.get(redirects.PROBE)
        if not isinstance(result, Request):
            if is_probe:
                self.log(request, self._crawler.spider)  # type: ignore[arg-type]
                return succeed(None)
        elif redirects.is_redirect(result, request):
            self._hop = result, request
            # Only a retry can have set this on a probe.
            result.dont_filter = result.dont_filter and not is_probe
        return self._handle_output(result, request)

    def request_seen(self, request: Request) -> bool:
        if self._is_trial:
            return super().request_seen(request)
        in_doubt = False
        while not self._has_given_up:
            try:
                # A call that failed may have recorded the request, so "seen" after one proves nothing.
                return self._ask(request, in_doubt) and not in_doubt
            except Unavailable as error:
                in_doubt = True
                note_outage(self._crawler, error)
                # While this blocks, the only trace of Ctrl-C is that Scrapy swaps its signal handler.
                self._has_given_up = signal.getsignal(signal.SIGINT) != self._on_interrupt
            except UrlseenError as error:
                self._has_given_up = True
                stop_crawl(self._crawler, error)
        return False

    def _ask(self, request: Request, in_doubt: bool) -> bool:
        filter = self._filters.of(request)
        filter.open()
        if not (self._hop and self._hop[0] is request):
            redirects.start_chain(request)
            return self._record(request, filter)
        if redirects.extend_chain(*self._hop, self._identity, filter.rules):
            return False
        seen = self._record(request, filter)
        if seen and redirects.is_temporary(request) and not in_doubt:
            request.meta[redirects.PROBE] = True
            return False
        return seen

    def _record(self, request: Request, filter: CrawlFilter) -> bool:
        client = filter.client
        old = self._old_set
        was_seen = old is not None and old.server.sismember(old.key, old.request_fingerprint(request))
        key = self._identity.key(request)
        seen = None if key else client.seen_many([url_as_fetched(request)])[0]
        if seen is None:
            seen = client.seen_many(keys=[key or self._identity.fingerprint(request)])[0]
        return bool(seen or was_seen)

    def clear(self) -> None:
        """Erase the run's filter, if the user has allowed it. scrapy-redis calls this with every flush."""
        run = self._filters.run
        if self._crawler.settings.getbool("URLSEEN_ALLOW_CLEAR") and not self._is_trial:
            run.open().delete()
            run.is_open = False
        else:
            logger.warning(
                "scrapy-redis emptied its queue, but urlseen keeps the filter %r: requests that were still "
                "queued stay seen. Set SCHEDULER_PERSIST to keep both, or URLSEEN_ALLOW_CLEAR to erase both.",
                run.name,
            )


def _scrapy_redis_set(crawler: Crawler) -> Any:
    if not crawler.settings.getbool("URLSEEN_CONSULT_SCRAPY_REDIS"):
        return None
    # Its own code finds the set and makes the fingerprints, which differ from Scrapy's and between versions.
    from scrapy_redis.dupefilter import RFPDupeFilter as RedisDupeFilter  # type: ignore[import-untyped]

    old = RedisDupeFilter.from_spider(crawler.spider)
    if not old.server.exists(old.key):
        logger.warning("URLSEEN_CONSULT_SCRAPY_REDIS is set, but Redis has no set named %r.", old.key)
    return old
