"""Which filters a spider uses, as its settings say."""

import functools
import hashlib
import itertools
import logging
import re
import sys
from pathlib import Path
from typing import Any

from scrapy import Request, signals
from scrapy.crawler import Crawler
from scrapy.exceptions import CloseSpider
from scrapy.utils.defer import deferred_from_coro

from urlseen.client import Client
from urlseen.client.clients import DEFAULT_SERVER
from urlseen.messages import Stats
from urlseen.rules import UrlRules
from urlseen_bloom.errors import InvalidInput, Unavailable, UrlseenError

logger = logging.getLogger("urlseen.scrapy")

LASTING = "urlseen_lasting"
MAX_NAME_LENGTH = 64
# Each component waits out an outage in a loop of its own, where it can notice that Scrapy is stopping.
RETRY_SECONDS = 3
TRIAL_COMMANDS = ("bench", "check", "fetch", "parse", "shell", "view")


class BadSetting(UrlseenError):
    code = "bad_setting"


class CrawlFilter:
    """One filter on the server, which is created when it is first needed."""

    def __init__(self, crawler: Crawler, name: str, *, may_expire: bool) -> None:
        self.name = _legal_name(name)
        self.rules = UrlRules()
        self.is_open = False
        self.was_finished = False
        self._settings = crawler.settings
        self._may_expire = may_expire

    @functools.cached_property
    def client(self) -> Client:
        # Made on first use, since Scrapy buries a constructor's error under tracebacks of its own.
        server = self._settings.get("URLSEEN_SERVER") or DEFAULT_SERVER
        token = self._settings.get("URLSEEN_TOKEN")
        try:
            return Client(server, self.name, token=token, retry_seconds=RETRY_SECONDS)
        except InvalidInput as error:
            raise BadSetting(f"Check URLSEEN_SERVER and URLSEEN_TOKEN. {error}") from error

    def open(self) -> Client:
        if not self.is_open:
            stats = self._create()
            self.rules = UrlRules(stats.rules, stats.drop_params)
            unfinished = stats.queue.pending + stats.queue.claimed
            self.was_finished = stats.count > 0 and unfinished == 0
            self.is_open = True
            logger.info(
                "The filter %r has seen %d requests; %d are unfinished and %d failed.",
                self.name,
                stats.count,
                unfinished,
                stats.queue.failed,
            )
        return self.client

    def _create(self) -> Stats:
        try:
            options: Any = self._settings.getdict("URLSEEN_FILTER_SETTINGS")
            if not self._may_expire:
                options.pop("expire_after", None)
            return self.client.create(**options)
        except (InvalidInput, ValueError, TypeError) as error:
            raise BadSetting(f"Check URLSEEN_FILTER_SETTINGS: {error}") from error

    def close(self) -> None:
        if self.is_open:
            self.client.close()

    def warn_of_failures(self) -> None:
        """Scrapy's "finished" would hide them, and nobody has logged those that used up their attempts."""
        if self.is_open and (failed := self.client.stats().queue.failed):
            logger.warning(
                "%d requests are parked as failed. On the server's store, `urlseen queue list --filter %s "
                "--state failed` shows why, and `urlseen queue retry` makes them pending.",
                failed,
                self.name,
            )


class CrawlFilters:
    """The filter of this run, and the lasting one that all runs of a spider share."""

    def __init__(self, crawler: Crawler) -> None:
        assert crawler.spider
        name = crawler.settings.get("URLSEEN_FILTER") or crawler.spider.name
        run = crawler.settings.get("URLSEEN_RUN")
        self.run = CrawlFilter(crawler, name if run in (None, "") else f"{name}.run-{run}", may_expire=True)
        self.lasting = CrawlFilter(crawler, f"{name}.lasting", may_expire=False)

    def of(self, request: Request) -> CrawlFilter:
        return self.lasting if request.meta.get(LASTING) else self.run

    def close(self) -> None:
        self.run.close()
        self.lasting.close()


def _legal_name(name: str) -> str:
    """Return `name` if a filter may have it, or else a legal one that no other name maps to."""
    legal = re.sub(r"[^A-Za-z0-9._-]+", "-", name).lstrip("._-")
    if legal == name and len(name) <= MAX_NAME_LENGTH:
        return name
    digest = hashlib.sha256(name.encode()).hexdigest()[:12]
    return f"{legal[: MAX_NAME_LENGTH - len(digest) - 1]}-{digest}".lstrip("-")


def is_trial() -> bool:
    """Say whether this is a command such as `scrapy parse`, which would use up pages and store none."""
    # Scrapy takes its command out of `sys.argv`.
    words = (word for word in sys.orig_argv if not word.startswith("-"))
    return any(
        Path(program).stem == "scrapy" and command in TRIAL_COMMANDS
        for program, command in itertools.pairwise(words)
    )


def note_outage(crawler: Crawler, error: Unavailable) -> None:
    crawler.stats.inc_value("urlseen/outage_waits")
    logger.warning("Waiting for urlseen; nothing is dropped. %s", error, extra={"spider": crawler.spider})


def refuse_to_start(crawler: Crawler, error: BadSetting) -> None:
    def refuse() -> None:
        logger.error("urlseen cannot start: %s", error, extra={"spider": crawler.spider})
        raise CloseSpider(f"urlseen_{error.code}")

    crawler.signals.connect(refuse, signals.spider_opened, weak=False)


def stop_crawl(crawler: Crawler, error: UrlseenError) -> None:
    """Close the spider for an error that waiting will not mend."""
    logger.error("urlseen cannot go on: %s", error, extra={"spider": crawler.spider})
    deferred_from_coro(crawler.engine.close_spider_async(reason=f"urlseen_{error.code}"))
