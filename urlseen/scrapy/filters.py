"""Which filters a spider uses, as its settings say."""

import contextlib
import functools
import hashlib
import logging
import re
from collections.abc import Callable
from typing import Any

from scrapy import Request
from scrapy.crawler import Crawler
from scrapy.utils.defer import deferred_from_coro

from urlseen.api.client import Client
from urlseen.api.client.clients import DEFAULT_SERVER
from urlseen.api.operating import Stats
from urlseen.scrapy.command import exit_with_failure
from urlseen.urls.rules import UrlRules
from urlseen_bloom.errors import Conflict, InvalidInput, Unavailable, UnknownFilter, UrlseenError

logger = logging.getLogger("urlseen.scrapy")

LASTING = "urlseen_lasting"
MAX_NAME_LENGTH = 64
_RUN_SUFFIX, _LASTING_SUFFIX = ".run-", ".lasting"
_FIRST_CAPACITY = 100_000
# Each component waits out an outage in a loop of its own, where it can notice that Scrapy is stopping.
RETRY_SECONDS = 3


class BadSetting(UrlseenError):
    code = "bad_setting"


class CrawlFilter:
    """One filter on the server, which is created when it is first needed."""

    def __init__(self, crawler: Crawler, spiders_name: str, suffix: str = "") -> None:
        self.name, self._spiders_name = _legal_name(spiders_name + suffix), spiders_name
        self.rules = UrlRules()
        self.is_lasting = suffix == _LASTING_SUFFIX
        self.is_open = False
        # As it was opened: whether all that an earlier crawl left was revisits, and whether any request was
        # left.
        self.was_finished = self.had_work = False
        self._settings = crawler.settings

    @functools.cached_property
    def client(self) -> Client:
        # Made on first use, since Scrapy buries a constructor's error under tracebacks of its own.
        server = self._settings.get("URLSEEN_SERVER") or DEFAULT_SERVER
        token = self._settings.get("URLSEEN_TOKEN")
        try:
            return Client(server, self.name, token=token, retry_seconds=RETRY_SECONDS)
        except InvalidInput as error:
            raise BadSetting(f"Check URLSEEN_SERVER and URLSEEN_TOKEN. {error}") from error

    def open(self, prepare: "Callable[[CrawlFilter], None] | None" = None) -> Client:
        """`prepare` sets hosts up."""
        if not self.is_open:
            stats = self._create()
            self.rules = UrlRules(stats.rules, stats.drop_params)
            queue = stats.queue
            unfinished = queue.pending + queue.claimed
            self.had_work = bool(unfinished or queue.scheduled or queue.held)
            self.was_finished = stats.count > 0 and not (unfinished and self._has_first_visits())
            if prepare:
                prepare(self)
            self.is_open = True
            logger.info(
                "The filter %r has seen %d requests; %d are unfinished and %d failed.",
                self.name,
                stats.count,
                unfinished,
                queue.failed,
            )
        return self.client

    def _has_first_visits(self) -> bool:
        """Look at a sample. In doubt the start requests are fetched again, which costs little."""
        pages = (self.client.queue._page(state=state) for state in ("claimed", "pending"))
        return any(entry.visit == 1 for page in pages for entry in page.entries)

    def _create(self) -> Stats:
        try:
            options: Any = self._settings.getdict("URLSEEN_FILTER_SETTINGS")
            if not self.exists():
                options = self._first_options(options)
            return self._create_lasting(options) if self.is_lasting else self.client.create(**options)
        except (InvalidInput, ValueError, TypeError) as error:
            raise BadSetting(f"Check URLSEEN_FILTER_SETTINGS: {error}") from error
        except UrlseenError as error:
            if error.code != "forbidden":
                raise
        if not self.exists():
            advice = f"A worker token cannot create the filter {self.name!r}: do so with the server's own."
            raise UrlseenError(advice, "forbidden")
        return self.client.stats()

    def _first_options(self, options: dict[str, Any]) -> dict[str, Any]:
        """A new filter starts small, with the host rules of the spider's own filter and of the last run."""
        filters, own = self.client.filters(), _legal_name(self._spiders_name)
        prefix = _legal_start(self._spiders_name + _RUN_SUFFIX)
        runs = sorted(
            (x for x in filters if x.name.startswith(prefix) and not prefix.startswith(_RUN_SUFFIX[1:])),
            key=lambda x: (x.created or 0, x.name),
        )
        earlier = [x for x in filters if x.name == own] + (runs[-1:] if self.name != own else [])
        small = {} if options.keys() & {"capacity", "grow"} else {"capacity": _FIRST_CAPACITY, "grow": True}
        return small | {"rules_from": [x.name for x in earlier]} | options

    def _create_lasting(self, options: Any) -> Stats:
        # The filter may have been made with an expiry.
        with contextlib.suppress(Conflict):
            return self.client.create(**options | {"expire_after": "never"})
        stats = self.client.create(**options | {"expire_after": None})
        if stats.expire_after:
            logger.warning(
                "The filter %r forgets after %g s. To have one that lasts, delete it.",
                self.name,
                stats.expire_after,
            )
        return stats

    def exists(self) -> bool:
        try:
            self.client.stats()
        except UnknownFilter:
            return False
        return True

    def close(self) -> None:
        if self.is_open:
            self.client.close()

    def warn_of_leftovers(self) -> None:
        """Scrapy's "finished" would hide them, and nobody has logged those that used up their attempts."""
        queue = self.client.stats().queue
        if queue.failed:
            logger.warning(
                "%d requests are parked as failed. On the server's store, `urlseen queue list --filter %s "
                "--state failed` shows why, and `urlseen queue retry --filter %s` makes them pending.",
                queue.failed,
                self.name,
                self.name,
            )
        if queue.held:
            logger.warning(
                "%d requests are held, as their hosts are paused, down or over budget.", queue.held
            )
            if left := self.client.hosts._left_down():
                logger.warning("%s", left)
        if queue.scheduled:
            logger.info("%d requests are scheduled. With URLSEEN_FOREVER a spider waits.", queue.scheduled)


class CrawlFilters:
    """The filter of this run, and the lasting one that all runs of a spider share."""

    def __init__(self, crawler: Crawler) -> None:
        assert crawler.spider
        name = crawler.settings.get("URLSEEN_FILTER") or crawler.spider.name
        run = crawler.settings.get("URLSEEN_RUN")
        self.run = CrawlFilter(crawler, name, "" if run in (None, "") else f"{_RUN_SUFFIX}{run}")
        self.lasting = CrawlFilter(crawler, name, _LASTING_SUFFIX)

    def of(self, request: Request) -> CrawlFilter:
        return self.lasting if request.meta.get(LASTING) else self.run

    def warn_of_leftovers(self) -> None:
        for filter in (self.run, self.lasting):
            if filter.is_open:
                with contextlib.suppress(UrlseenError):
                    filter.warn_of_leftovers()

    def close(self) -> None:
        self.run.close()
        self.lasting.close()


def _legal_start(name: str) -> str:
    return re.sub(r"[^A-Za-z0-9._-]+", "-", name).lstrip("._-")


def _legal_name(name: str) -> str:
    """Return `name` if a filter may have it, or else a legal one that no other name maps to."""
    legal = _legal_start(name)
    if legal == name and len(name) <= MAX_NAME_LENGTH:
        return name
    digest = hashlib.sha256(name.encode()).hexdigest()[:12]
    return f"{legal[: MAX_NAME_LENGTH - len(digest) - 1]}-{digest}".lstrip("-")


def note_outage(crawler: Crawler, error: Unavailable) -> None:
    crawler.stats.inc_value("urlseen/outage_waits")
    logger.warning("Waiting for urlseen; nothing is dropped. %s", error, extra={"spider": crawler.spider})


def stop_crawl(crawler: Crawler, error: UrlseenError) -> None:
    """Close the spider for an error that waiting will not mend."""
    logger.error("urlseen cannot go on: %s", error, extra={"spider": crawler.spider})
    exit_with_failure()
    deferred_from_coro(crawler.engine.close_spider_async(reason=f"urlseen_{error.code}"))
