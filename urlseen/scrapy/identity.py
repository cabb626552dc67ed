"""When two requests are the same one, and which redirects are followed all the same."""

import contextlib

from scrapy import Request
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
        return self._full_key(one, rules) == self._full_key(other, rules)

    def must_follow(self, redirect: Request, rules: UrlRules) -> bool:
        """Say whether a redirect is temporary, or leads back into its own chain."""
        if redirect.meta["redirect_reasons"][-1] not in PERMANENT_REDIRECTS:
            return True
        chain = redirect.meta["redirect_urls"]
        return any(self.is_same(redirect, redirect.replace(url=url), rules) for url in chain)

    def _full_key(self, request: Request, rules: UrlRules) -> str:
        with contextlib.suppress(InvalidInput):
            return self.key(request) or rules.key(request.url)
        return self.fingerprint(request)


def take_redirect(request: Request) -> bool:
    """Say whether a redirect has just made this request. Copies of it will no longer count as such."""
    redirects = len(request.meta.get("redirect_reasons", ()))
    if not redirects or redirects == request.meta.get(_REDIRECTS_MET):
        return False
    request.meta[_REDIRECTS_MET] = redirects
    return True
