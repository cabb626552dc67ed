"""One polite, bounded fetch."""

import asyncio
import contextlib
from dataclasses import dataclass
from typing import Self

import aiohttp
from protego import Protego
from urllib3.exceptions import InvalidHeader
from urllib3.util import Retry
from w3lib.encoding import html_to_unicode
from yarl import URL

from crawler_demo.pace import Pace
from crawler_demo.settings import Settings
from crawler_demo.urls import host_of, resolve

USER_AGENT = "urlseen-demo"
REDIRECTS = (301, 302, 303, 307, 308)
TEMPORARY_REDIRECTS = (302, 303, 307)
NO_SUCH_PAGE = (404, 410)
BUSY = (429, 503)
HOST_ERRORS = (*BUSY, 502, 504)
MAX_PAUSE_SECONDS = 3600
HTML_TYPES = ("text/html", "application/xhtml+xml")
# RFC 9309, section 2.5.
MAX_ROBOTS_BYTES = 500 * 1024


class FetchFailed(Exception):
    def __init__(
        self, cause: str, *, may_pass: bool, host_error: bool = False, pause_seconds: float = 0
    ) -> None:
        super().__init__(cause)
        self.may_pass, self.host_error = may_pass, host_error
        self.pause_seconds = pause_seconds


@dataclass(frozen=True)
class Fetched:
    status: int
    redirect: str | None = None
    html: str | None = None


class Fetcher:
    def __init__(self, settings: Settings, pace: Pace) -> None:
        self._settings = settings
        self._pace = pace
        self._robots: dict[URL, asyncio.Task[Protego]] = {}
        self._session = aiohttp.ClientSession(
            headers={"User-Agent": USER_AGENT},
            timeout=aiohttp.ClientTimeout(total=settings.timeout_seconds),
            connector=aiohttp.TCPConnector(limit=0),
            # "Unsafe" only lets hosts that are IP addresses set cookies.
            cookie_jar=aiohttp.CookieJar(unsafe=True),
        )

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *exception: object) -> None:
        await self._session.close()

    async def fetch(self, url: str) -> Fetched | None:
        """Return None if robots.txt forbids the URL."""
        try:
            # `encoded` sends the URL as it is spelt; aiohttp would otherwise rewrite its escapes.
            target = URL(url, encoded=True)
            if not (await self._robots_of(target.origin())).can_fetch(url, USER_AGENT):
                return None
            async with self._session.get(target, allow_redirects=False) as response:
                return await self._read(url, response)
        except TimeoutError:
            raise FetchFailed(
                f"no answer in {self._settings.timeout_seconds:g} s", may_pass=True, host_error=True
            ) from None
        except (aiohttp.ClientError, ValueError) as error:
            cause, is_unreachable = (
                str(error) or type(error).__name__,
                isinstance(error, aiohttp.ClientConnectorError),
            )
            raise FetchFailed(cause, may_pass=True, host_error=is_unreachable) from error

    async def _read(self, url: str, response: aiohttp.ClientResponse) -> Fetched:
        status = response.status
        if status in REDIRECTS and "Location" in response.headers:
            return Fetched(status, redirect=resolve(url, response.headers["Location"]))
        if status >= 300 and status not in NO_SUCH_PAGE:
            raise FetchFailed(
                f"HTTP status {status}",
                may_pass=_may_pass(status),
                host_error=status in HOST_ERRORS,
                pause_seconds=_pause(response),
            )
        if status in NO_SUCH_PAGE or response.content_type not in HTML_TYPES:
            return Fetched(status)
        body = await _read_at_most(response, self._settings.max_bytes + 1)
        if len(body) > self._settings.max_bytes:
            raise FetchFailed(f"larger than --max-bytes {self._settings.max_bytes}", may_pass=False)
        return Fetched(status, html=html_to_unicode(response.headers["Content-Type"], body)[1])

    async def _robots_of(self, origin: URL) -> Protego:
        if origin not in self._robots:
            self._robots[origin] = asyncio.create_task(self._fetch_robots(origin))
        try:
            return await self._robots[origin]
        except Exception:
            self._robots.pop(origin, None)
            raise

    async def _fetch_robots(self, origin: URL) -> Protego:
        """A missing robots.txt allows everything, and an unreachable one nothing (RFC 9309, 2.3.1)."""
        async with self._session.get(origin / "robots.txt") as response:
            if _may_pass(response.status):
                raise FetchFailed(
                    f"robots.txt has HTTP status {response.status}",
                    may_pass=True,
                    host_error=response.status in HOST_ERRORS,
                )
            body = await _read_at_most(response, MAX_ROBOTS_BYTES) if response.ok else b""
        robots = Protego.parse(body.decode("utf-8-sig", errors="replace"))
        await self._pace.adopt(host_of(str(origin)), robots.crawl_delay(USER_AGENT))
        return robots


def _may_pass(status: int) -> bool:
    return status >= 500 or status in (408, 429)


def _pause(response: aiohttp.ClientResponse) -> float:
    """Return the seconds for which a busy site asks to be left alone."""
    if response.status in BUSY:
        with contextlib.suppress(InvalidHeader, ValueError, OverflowError):
            return min(Retry().parse_retry_after(response.headers.get("Retry-After", "")), MAX_PAUSE_SECONDS)
    return 0


async def _read_at_most(response: aiohttp.ClientResponse, size: int) -> bytes:
    try:
        return await response.content.readexactly(size)
    except asyncio.IncompleteReadError as whole:
        return whole.partial
