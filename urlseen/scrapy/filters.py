"""Which filters a spider uses, as its settings say."""

import hashlib
import itertools
import logging
import re
import sys
from pathlib import Path
from typing import Any

from scrapy import Request
from scrapy.crawler import Crawler
from scrapy.utils.defer import deferred_from_coro

from urlseen.client import Client
from urlseen.client.clients import DEFAULT_SERVER
from urlseen.rules import UrlRules
from urlseen_bloom.errors import Unavailable, UrlseenError

logger = logging.getLogger("urlseen.scrapy")

LASTING = "urlseen_lasting"
MAX_NAME_LENGTH = 64
# Each component waits out an outage in a loop of its own, where it can notice that Scrapy is stopping.
RETRY_SECONDS = 3
TRIAL_COMMANDS = ("bench", "check", "fetch", "parse", "shell", "view")


class CrawlFilter:
    """One filter on the server, which is created when it is first needed."""

    def __init__(self, crawler: Crawler, name: str, settings: dict[str, Any]) -> None:
        self.name = _legal_name(name)
        self.client = Client(
            crawler.settings.get("URLSEEN_SERVER", DEFAULT_SERVER),
            self.name,
            token=crawler.settings.get("URLSEEN_TOKEN"),
            retry_seconds=RETRY_SECONDS,
        )
        self.rules = UrlRules()
        self.is_open = False
        self.was_finished = False
        self._settings = settings

    def open(self) -> Client:
        if not self.is_open:
            stats = self.client.create(**self._settings)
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

    def warn_of_failures(self) -> None:
        """Scrapy's "finished" would hide them, and nobody has logged those that used up their attempts."""
        if self.is_open and (failed := self.client.stats().queue.failed):
            logger.warning(
                "%d requests are parked as failed. `urlseen queue list --filter %s --state failed` shows "
                "why, and `urlseen queue retry` makes them pending.",
                failed,
                self.name,
            )


class CrawlFilters:
    """The filter of this run, and the lasting one that all runs of a spider share."""

    def __init__(self, crawler: Crawler) -> None:
        assert crawler.spider
        name = crawler.settings.get("URLSEEN_FILTER") or crawler.spider.name
        run = crawler.settings.get("URLSEEN_RUN")
        settings = crawler.settings.getdict("URLSEEN_FILTER_SETTINGS")
        self.run = CrawlFilter(crawler, name if run in (None, "") else f"{name}.run-{run}", settings)
        for_ever = {setting: value for setting, value in settings.items() if setting != "expire_after"}
        self.lasting = CrawlFilter(crawler, f"{name}.lasting", for_ever)

    def of(self, request: Request) -> CrawlFilter:
        return self.lasting if request.meta.get(LASTING) else self.run

    def close(self) -> None:
        self.run.client.close()
        self.lasting.client.close()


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


def stop_crawl(crawler: Crawler, error: UrlseenError) -> None:
    """Close the spider for an error that waiting will not mend."""
    logger.error("urlseen cannot go on: %s", error, extra={"spider": crawler.spider})
    deferred_from_coro(crawler.engine.close_spider_async(reason=f"urlseen_{error.code}"))
