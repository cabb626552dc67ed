"""Takes a redirect's cookies along to whichever process follows it."""

import uuid
from http.cookiejar import Cookie
from typing import Any
from urllib.parse import urlsplit

from scrapy import Request
from scrapy.crawler import Crawler
from scrapy.downloadermiddlewares.cookies import CookiesMiddleware
from scrapy.http.cookies import potential_domain_matches

from urlseen.scrapy.payloads import Trail


class Cookies:
    def __init__(self, crawler: Crawler) -> None:
        self.owner = uuid.uuid4().hex
        self._middleware = crawler.get_downloader_middleware(CookiesMiddleware)

    def pack(self, redirect: Request) -> list[dict[str, Any]]:
        """Return the cookies for every host of the chain, since it may lead back to any of them."""
        if (jar := self._jar(redirect)) is None:
            return []
        hosts = {urlsplit(url).hostname or "" for url in (*redirect.meta["redirect_urls"], redirect.url)}
        # The jar files a host without a dot under this suffix.
        names = hosts | {f"{host}.local" for host in hosts}
        domains = {domain for name in names for domain in potential_domain_matches(name)}
        return [
            {name.lstrip("_"): value for name, value in vars(cookie).items()}
            for domain in domains
            for by_name in jar._cookies.get(domain, {}).values()
            for cookie in by_name.values()
        ]

    def unpack(self, trail: Trail, request: Request) -> None:
        # This process's own jar is newer than any copy of it.
        if trail.cookies and trail.cookies_from != self.owner and (jar := self._jar(request)) is not None:
            for fields in trail.cookies:
                jar.set_cookie(Cookie(**fields))

    def _jar(self, request: Request) -> Any:
        if self._middleware and not request.meta.get("dont_merge_cookies"):
            return self._middleware.jars[request.meta.get("cookiejar")]
        return None
