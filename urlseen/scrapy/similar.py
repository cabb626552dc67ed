"""Components that find near-duplicate pages and duplicate items. In any doubt they let one pass as new."""

import asyncio
from collections.abc import Callable
from typing import Any, Self

import msgspec
from itemadapter import ItemAdapter
from scrapy import Request, signals
from scrapy.crawler import Crawler
from scrapy.exceptions import DropItem, IgnoreRequest, NotConfigured
from scrapy.http import HtmlResponse, Response, TextResponse
from scrapy.http.request import NO_CALLBACK
from scrapy.utils.asyncio import is_asyncio_available
from twisted.internet.threads import deferToThread

from urlseen.api.client import Client
from urlseen.api.matches import Match, Verdict, check_merge
from urlseen.scrapy.command import is_trial
from urlseen.scrapy.filters import CrawlFilter, CrawlFilters, logger, note_outage, stop_crawl
from urlseen.scrapy.identity import Identity
from urlseen.scrapy.redirects import PERMANENT_REDIRECTS, PROBE
from urlseen_bloom.errors import InvalidInput, Unavailable, UrlseenError

MATCH = "urlseen_match"
DROPPED_PAGE = "A near-duplicate of"
_PAGE_ID = "_urlseen_page"
_REDIRECTS_MET = "_urlseen_page_redirects"


class _Comparer:
    def __init__(self, crawler: Crawler) -> None:
        self._crawler = crawler
        self._filters = CrawlFilters(crawler)
        crawler.signals.connect(self._filters.close, signals.spider_closed)

    @classmethod
    def from_crawler(cls, crawler: Crawler) -> Self:
        if is_trial():
            raise NotConfigured
        return cls(crawler)

    async def _match(self, kind: str, filter: CrawlFilter, ask: Callable[[Client], Verdict]) -> Match | None:
        run_in_thread: Any = asyncio.to_thread if is_asyncio_available() else deferToThread
        while True:
            try:
                verdict: Verdict = await run_in_thread(lambda: ask(filter.open()))
            except Unavailable as error:
                if not self._crawler.engine.running:
                    return None
                note_outage(self._crawler, error)
                continue
            except InvalidInput as error:
                self._pass_uncompared(kind, str(error))
                return None
            except UrlseenError as error:
                stop_crawl(self._crawler, error)
                return None
            self._crawler.stats.inc_value(f"urlseen/{kind}/{'seen' if verdict else 'new'}")
            if verdict.likely:
                self._crawler.stats.inc_value(f"urlseen/{kind}/likely")
            return verdict.match

    def _pass_uncompared(self, kind: str, cause: str) -> None:
        counter = f"urlseen/{kind}/uncompared"
        if not self._crawler.stats.get_value(counter):
            logger.warning(
                "Some %s pass as new without being compared; %s counts them: %s", kind, counter, cause
            )
        self._crawler.stats.inc_value(counter)


class NearDuplicatePages(_Comparer):
    """A downloader middleware that marks or drops each page that nearly repeats an earlier one."""

    def __init__(self, crawler: Crawler) -> None:
        super().__init__(crawler)
        self._identity = Identity(crawler)
        self._drops = crawler.settings.getbool("URLSEEN_DROP_PAGES")

    def process_request(self, request: Request) -> None:
        # A temporary redirect may lead elsewhere next time, to a new session id say. Under that name,
        # a page that is fetched again after a crash would match itself and be lost.
        reasons = request.meta.get("redirect_reasons", [])
        # Spiders copy `response.meta` into new requests, so redirect details alone do not prove a redirect.
        is_redirect = reasons and len(reasons) != request.meta.get(_REDIRECTS_MET)
        if is_redirect:
            request.meta[_REDIRECTS_MET] = len(reasons)
        if not is_redirect or reasons[-1] in PERMANENT_REDIRECTS:
            request.meta[_PAGE_ID] = self._id_of(request)

    def _id_of(self, request: Request) -> str:
        key = self._identity.key(request)
        return f"{request.url} {key}" if key else request.url

    async def process_response(self, request: Request, response: Response) -> Response:
        request.meta[MATCH] = None
        # robots.txt and media files have no callback, and are no pages. A probe's page is not parsed.
        if (
            response.status != 200
            or request.callback is NO_CALLBACK
            or request.meta.get(PROBE)
            or not (content := _content_of(response))
        ):
            return response
        id = request.meta.get(_PAGE_ID) or self._id_of(request)
        filter = self._filters.of(request)
        if match := await self._match("pages", filter, lambda client: client.pages.seen(id, **content)):
            if self._drops:
                raise IgnoreRequest(f"{DROPPED_PAGE} {match.id}")
            request.meta[MATCH] = msgspec.structs.asdict(match)
        return response


def _content_of(response: Response) -> dict[str, str] | None:
    if isinstance(response, HtmlResponse):
        return {"html": response.text}
    if isinstance(response, TextResponse) and b"text/plain" in (response.headers.get("Content-Type") or b""):
        return {"text": response.text}
    return None


class DuplicateRecords(_Comparer):
    """An item pipeline that drops each item that describes the same thing as an earlier one."""

    def __init__(self, crawler: Crawler) -> None:
        super().__init__(crawler)
        self._id_fields = crawler.settings.getlist("URLSEEN_RECORD_ID", ["url"])
        self._fields = crawler.settings.getlist("URLSEEN_RECORD_FIELDS")
        self._distinct = crawler.settings.getlist("URLSEEN_RECORD_DISTINCT")
        self._unsent = {"merge": crawler.settings.get("URLSEEN_RECORD_MERGE"), "distinct": self._distinct}
        check_merge(self._unsent["merge"] or "sure")

    async def process_item(self, item: Any) -> Any:
        fields = ItemAdapter(item).asdict()
        id_parts = [fields.pop(name, None) for name in self._id_fields]
        # With a made-up id, an item whose page is fetched again after a crash would match itself and be lost.
        if not id_parts or any(part in (None, "") for part in id_parts):
            self._pass_uncompared("records", f"an item lacks {self._id_fields}; set URLSEEN_RECORD_ID.")
            return item
        id = " ".join(map(str, id_parts))
        record = {name: value for name, value in fields.items() if name in self._fields or not self._fields}
        record |= {name: ItemAdapter(item).get(name) for name in self._distinct}
        if match := await self._match(
            "records", self._filters.run, lambda client: self._ask(client, id, record)
        ):
            raise DropItem(f"A duplicate of {match.id} (similarity {match.similarity:.2f})", log_level="INFO")
        return item

    def _ask(self, client: Client, id: str, record: dict[str, Any]) -> Verdict:
        if any(self._unsent.values()):
            client.records.configure(**self._unsent)
            self._unsent = {}
        return client.records.seen(id, record)
