"""A `SitemapSpider` reads its sitemaps in each crawl, and fetches the pages whose `lastmod` has changed."""

import contextlib
from collections.abc import Iterable, Iterator
from typing import Any

from scrapy import Request, Spider
from scrapy.spiders import SitemapSpider
from w3lib.url import safe_url_string


class Sitemaps:
    def __init__(self, spider: Spider) -> None:
        self._lastmods: dict[str, str] = {}
        self._read: set[str] = set()
        self._callback: Any = None
        if isinstance(spider, SitemapSpider):
            self._callback, self._spiders_filter = spider._parse_sitemap, spider.sitemap_filter
            spider.sitemap_filter = self._noting  # type: ignore[method-assign]

    def is_unread(self, request: Request) -> bool:
        """Say whether it asks for a sitemap for the first time in this process.

        Indexes may name each other.
        """
        if not self._callback or request.callback != self._callback or request.url in self._read:
            return False
        self._read.add(request.url)
        return True

    def version_of(self, request: Request) -> str | None:
        """Return a key that is new for each `lastmod` of a page that a sitemap has just listed."""
        lastmod = self._lastmods.pop(request.url, None)
        return f"lastmod:{lastmod}:{request.url}" if lastmod and request.callback != self._callback else None

    def _noting(self, entries: Iterable[dict[str, Any]]) -> Iterator[dict[str, Any]]:
        for entry in self._spiders_filter(entries):
            for url in (entry["loc"], *entry.get("alternate", ())) if entry.get("lastmod") else ():
                with contextlib.suppress(ValueError):  # Scrapy will name a bad URL.
                    self._lastmods[safe_url_string(url)] = str(entry["lastmod"]).strip()[:100]
            yield entry
