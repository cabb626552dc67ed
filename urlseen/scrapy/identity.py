"""When two requests are the same one."""

import contextlib

from scrapy import Request, Spider
from scrapy.crawler import Crawler
from scrapy.utils.request import RequestFingerprinter

from urlseen.urls.rules import UrlRules
from urlseen_bloom.errors import InvalidInput

_BROWSERS = ("playwright", "pyppeteer", "splash", "selenium", "zyte_api", "zyte_api_automap")


def url_as_fetched(request: Request) -> str:
    """Return a request's URL without its fragment, which only a browser makes use of."""
    if (
        "#" not in request.url
        or any(map(request.meta.get, _BROWSERS))
        or "Selenium" in type(request).__name__
    ):
        return request.url
    return request.url.partition("#")[0]


class Identity:
    def __init__(self, crawler: Crawler) -> None:
        self._fingerprinter = crawler.request_fingerprinter
        self._is_customised = type(self._fingerprinter) is not RequestFingerprinter

    def key(self, request: Request) -> str | None:
        """Return the opaque key that decides a request, or None if its URL does."""
        is_plain = (
            request.method == "GET"
            and not request.body
            and request.url.startswith(("http://", "https://"))
            and not request.meta.get("verbatim_url")
        )
        return None if is_plain and not self._is_customised else self.fingerprint(request)

    def fingerprint(self, request: Request) -> str:
        return "scrapy:" + self._fingerprinter.fingerprint(request).hex()

    def is_same(self, one: Request, other: Request, rules: UrlRules) -> bool:
        return self.full_key(one, rules) == self.full_key(other, rules)

    def full_key(self, request: Request, rules: UrlRules) -> str:
        with contextlib.suppress(InvalidInput):
            return self.key(request) or rules.key(url_as_fetched(request))
        return self.fingerprint(request)


class Seeds:
    """The requests that Scrapy makes of `start_urls`, and their redirects.

    It marks them all `dont_filter`, but a crawl wants each once, however many spiders join or restart.
    They have keys of their own, so that a link to one of these pages with another callback is still followed.
    """

    def __init__(self, spider: Spider, identity: Identity) -> None:
        self._identity = identity
        # Scrapy 2.14 and 2.15 still call `start_requests`.
        starts = (name for name in ("start", "start_requests") if hasattr(Spider, name))
        self._has_own_start = any(getattr(type(spider), x) is not getattr(Spider, x) for x in starts)
        self._same_callbacks = (None, spider.parse) if type(spider)._parse is Spider._parse else (None,)
        # Seeds come before the filter's own rules are known.
        self._rules = UrlRules()
        self._known: set[str] = set()

    def is_seed(self, start_request: Request) -> bool:
        return not self._has_own_start and bool(start_request.meta.get("is_start_request"))

    def add(self, seed: Request) -> None:
        self._known.add(self._identity.full_key(seed, self._rules))

    def key(self, request: Request) -> str | None:
        """Return the key of the seed that a request is, or would merely repeat."""
        if self._known and request.callback in self._same_callbacks:
            key = self._identity.full_key(request, self._rules)
            if key in self._known:
                return f"start:{key}"
        return None
