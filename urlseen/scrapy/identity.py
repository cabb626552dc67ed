"""When two requests are the same one, and which redirects are followed all the same."""

import contextlib

from scrapy import Request, Spider
from scrapy.crawler import Crawler
from scrapy.utils.request import RequestFingerprinter

from urlseen.rules import UrlRules
from urlseen_bloom.errors import InvalidInput

PERMANENT_REDIRECTS = (301, 308)
# Spiders copy `response.meta` into new requests, so redirect details alone do not prove a redirect.
_REDIRECTS_MET = "_urlseen_redirects"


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

    def must_follow(self, redirect: Request, rules: UrlRules) -> bool:
        """Say whether a redirect is temporary, or leads back into its own chain."""
        if is_temporary(redirect):
            return True
        chain = redirect.meta["redirect_urls"]
        return any(self.is_same(redirect, redirect.replace(url=url), rules) for url in chain)

    def full_key(self, request: Request, rules: UrlRules) -> str:
        with contextlib.suppress(InvalidInput):
            return self.key(request) or rules.key(request.url)
        return self.fingerprint(request)


class Seeds:
    """The requests that Scrapy makes of `start_urls`.

    It marks them all `dont_filter`, but a crawl wants each once, however many spiders join or restart.
    They have keys of their own, so that a link to one of these pages with another callback is still followed.
    """

    def __init__(self, spider: Spider, identity: Identity) -> None:
        self._identity = identity
        self._has_own_start = type(spider).start is not Spider.start
        self._same_callbacks = (None, spider.parse) if type(spider)._parse is Spider._parse else (None,)
        # Seeds come before the filter's own rules are known.
        self._rules = UrlRules()
        self._known: set[str] = set()

    def take(self, start_request: Request) -> bool:
        """Say whether a request from `Spider.start` is a seed, and if so remember it."""
        is_seed = not self._has_own_start and bool(start_request.meta.get("is_start_request"))
        if is_seed:
            self._known.add(self._identity.full_key(start_request, self._rules))
        return is_seed

    def key(self, request: Request) -> str | None:
        """Return the key of the seed that a request is, or would merely repeat."""
        if self._known and request.callback in self._same_callbacks:
            key = self._identity.full_key(request, self._rules)
            if key in self._known:
                return f"start:{key}"
        return None


def is_temporary(redirect: Request) -> bool:
    return redirect.meta["redirect_reasons"][-1] not in PERMANENT_REDIRECTS


def take_redirect(request: Request, mark: str = _REDIRECTS_MET) -> bool:
    """Say whether a redirect has just made this request. Under this `mark`, its copies will not count."""
    redirects = len(request.meta.get("redirect_reasons", ()))
    if not redirects or redirects == request.meta.get(mark):
        return False
    request.meta[mark] = redirects
    return True
