"""What becomes of a request that Scrapy schedules: an entry of its own, or the sequel of its parent."""

import secrets
from dataclasses import dataclass

import msgspec
from scrapy import Request, Spider
from scrapy.crawler import Crawler

from urlseen.api.limits import MAX_PRIORITY
from urlseen.scrapy import redirects
from urlseen.scrapy.cookies import Cookies
from urlseen.scrapy.filters import LASTING, CrawlFilter, CrawlFilters
from urlseen.scrapy.identity import Identity, Seeds, url_as_fetched
from urlseen.scrapy.jobs import Job
from urlseen.scrapy.options import REVISIT, Options, delay_of, revisit_of
from urlseen.scrapy.payloads import NO_TRAIL, Origin, Payloads, Trail
from urlseen.scrapy.sitemaps import Sitemaps
from urlseen.scrapy.slots import group_of
from urlseen.urls.rules import OPAQUE
from urlseen_bloom.errors import InvalidInput

MAX_BACKOFF_SECONDS = 60
_REDIRECT_KEYS = ("redirect_", "urlseen_", "_urlseen_")


@dataclass(slots=True, eq=False)
class Outgoing:
    """A request on its way to the queue."""

    request: Request
    parent: Job | None
    filter: CrawlFilter
    origin: Origin
    key: str | None
    payload: msgspec.Raw
    host: str | None
    force: bool
    delay_seconds: float = 0
    # It is a temporary redirect, which its parent follows as a probe if it is seen.
    may_probe: bool = False
    is_sitemap: bool = False
    is_for_the_queue: bool = False
    # If this key is new, the page has changed since it was fetched.
    version: str | None = None

    @property
    def priority(self) -> int:
        return max(-MAX_PRIORITY, min(self.request.priority, MAX_PRIORITY))


class Intake:
    def __init__(
        self, crawler: Crawler, options: Options, filters: CrawlFilters, payloads: Payloads, cookies: Cookies
    ) -> None:
        spider: Spider | None = crawler.spider
        assert spider
        self._options = options
        self._filters = filters
        self._payloads = payloads
        self._cookies = cookies
        self._identity = Identity(crawler)
        self._seeds = Seeds(spider, self._identity)
        self._sitemaps = Sitemaps(spider)

    def accept(self, request: Request, parent: Job | None) -> Outgoing | None:
        """Return the entry to send, or None if the parent goes on. Raise if the request cannot be queued."""
        if parent:
            if parent.filter is self._filters.lasting:
                # The parent is never fetched again, so its requests must not be abandoned with a run.
                request.meta.setdefault(LASTING, True)
            is_replacement = request is parent.replacement
            if is_replacement and redirects.is_redirect(request, parent.request):
                return self._redirect(request, parent)
            if self._takes_as_retry(request, parent):
                return None
            parent.has_moved |= is_replacement
        redirects.start_chain(request)
        is_seed = not parent and self._seeds.is_seed(request)
        origin: Origin = "seed" if is_seed else "unfiltered" if request.dont_filter else "link"
        payload = self._payloads.write(request, Trail(origin) if is_seed else NO_TRAIL)
        outgoing = self._outgoing(request, parent, origin, payload)
        outgoing.delay_seconds, outgoing.version = delay_of(request), self._sitemaps.version_of(request)
        outgoing.is_sitemap = self._sitemaps.is_unread(request)
        # Whoever reads an index reads what it lists, in this crawl or in one that resumes it.
        outgoing.force |= outgoing.is_sitemap and parent is not None
        return outgoing

    def complete(self, filter: CrawlFilter, batch: list[Outgoing]) -> None:
        """Settle what depends on the filter, which is open by now."""
        by_url = [outgoing for outgoing in batch if outgoing.key is None]
        # Scrapy takes some URLs that the URL rules do not.
        for index in filter.rules.keys([outgoing.request.url for outgoing in by_url])[1]:
            by_url[index].key = self._identity.fingerprint(by_url[index].request)
        for outgoing in by_url:
            if outgoing.key is None and (url := url_as_fetched(outgoing.request)) != outgoing.request.url:
                outgoing.key = filter.rules.key(url)
        for outgoing in batch if filter.was_finished else ():
            # Run again, a finished crawl looks for new links. Joined or resumed, it has its seeds already.
            if outgoing.origin == "seed" and not outgoing.parent:
                outgoing.force, outgoing.payload = True, self._payloads.write(outgoing.request)
            outgoing.force |= outgoing.is_sitemap

    def _takes_as_retry(self, request: Request, parent: Job) -> bool:
        retries = request.meta.get("retry_times", 0)
        is_counted = request.dont_filter and retries > parent.request.meta.get("retry_times", 0)
        if parent.sequel or not (is_counted or request is parent.replacement):
            return False
        if not self._identity.is_same(request, parent.request, parent.filter.rules):
            return False
        if not request.dont_filter:
            raise ValueError("a downloader middleware returned it again without dont_filter")
        # An errback may ask for a retry, and then the download's failure is not final.
        parent.sequel, parent.error = request, None
        if is_counted:
            first = self._options.backoff_seconds
            parent.backoff_seconds = min(first * 2 ** min(retries - 1, 30), max(first, MAX_BACKOFF_SECONDS))
        return True

    def _redirect(self, redirect: Request, parent: Job) -> Outgoing | None:
        leads_back = redirects.extend_chain(redirect, parent.request, self._identity, parent.filter.rules)
        is_temporary = redirects.is_temporary(redirect)
        is_unfiltered = parent.origin == "unfiltered" or parent.claim.visit > 1
        # A lasting page is never asked for again, so it is not done until what it leads to has been parsed.
        if not (
            leads_back or parent.is_local or (is_temporary and (is_unfiltered or parent.filter.is_lasting))
        ):
            try:
                return self._hand_over(redirect, parent, is_temporary)
            except ValueError:
                pass  # A middleware has added something that cannot be stored, but can be fetched here.
        parent.sequel = redirect
        return None

    def _hand_over(self, redirect: Request, parent: Job, is_temporary: bool) -> Outgoing:
        queued = self._payloads.copy(redirect)
        trail = Trail(parent.origin)
        if is_temporary:
            # It is the parent that is visited again, since it may lead elsewhere next time.
            queued.meta.pop(REVISIT, None)
            if cookies := self._cookies.pack(redirect):
                trail = Trail(parent.origin, cookies=cookies, cookies_from=self._cookies.owner)
        original = self._payloads.write(self._as_if_unsent(queued, parent), Trail(parent.origin))
        payload = self._payloads.write(queued, msgspec.structs.replace(trail, original=original))
        outgoing = self._outgoing(redirect, parent, parent.origin, payload)
        outgoing.may_probe = parent.awaits_answer = is_temporary
        return outgoing

    def _as_if_unsent(self, redirect: Request, parent: Job) -> Request:
        """Leave out what the downloader added on the way here, such as its user agent and retry count."""
        first, fresh = self._payloads.read_original(parent.claim), self._payloads.copy(redirect)
        for header in fresh.headers.keys() - first.headers.keys():
            del fresh.headers[header]
        for key in fresh.meta.keys() - first.meta.keys():
            if not str(key).startswith(_REDIRECT_KEYS):
                del fresh.meta[key]
        return fresh

    def _outgoing(
        self, request: Request, parent: Job | None, origin: Origin, payload: msgspec.Raw
    ) -> Outgoing:
        is_revisited = revisit_of(request) is not None
        if origin == "seed":
            self._seeds.add(request)
        key: str | None
        if origin == "unfiltered":
            # As in Scrapy, a request that is not filtered does not make a later one a duplicate.
            # Nor may it stand for an equal one that waits, as a forced URL does.
            kind = "revisit" if is_revisited else f"unfiltered:{secrets.token_hex(8)}"
            key = f"{kind}:{self._identity.fingerprint(request)}"
        else:
            key = self._seeds.key(request) or self._identity.key(request)
        # Checked here, because the parent is reported done in the same call that sends this.
        try:
            OPAQUE.key(request.url)
        except InvalidInput as error:
            raise ValueError(str(error).rstrip(".")) from None
        # A request that is revisited stays on the queue, where each process's start would add another.
        force = origin == "unfiltered" and not is_revisited
        filter = self._filters.of(request)
        return Outgoing(request, parent, filter, origin, key, payload, group_of(request, parent), force)
