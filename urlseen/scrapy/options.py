"""The scheduler's settings and the keys that it reads in `meta`, checked."""

import inspect
from typing import Annotated, Any

import msgspec
from scrapy import Request
from scrapy.crawler import Crawler
from scrapy.dupefilters import RFPDupeFilter
from scrapy.utils.asyncio import is_asyncio_available
from scrapy.utils.misc import load_object

from urlseen.api.limits import MAX_BUDGET, MAX_DELAY_SECONDS
from urlseen.api.messages import Delay, Interval, Lease
from urlseen.scrapy.dupefilter import DupeFilter
from urlseen.scrapy.filters import BadSetting, logger

DELAY = "urlseen_delay"
REVISIT = "urlseen_revisit"
CHANGED = "urlseen_changed"
VISIT = "urlseen_visit"
ADAPTIVE = "adaptive"


class Slot(msgspec.Struct):
    delay: Delay | None = None
    concurrency: Annotated[int, msgspec.Meta(ge=0)] | None = None


class Options:
    def __init__(self, crawler: Crawler) -> None:
        self._settings = settings = crawler.settings
        self._check_company()
        self.lease_seconds: float = self._get("URLSEEN_LEASE_SECONDS", Lease, 30)
        self.runs_forever: bool = self._get("URLSEEN_FOREVER", bool, False)
        self.shares_delays: bool = self._get("URLSEEN_SHARE_DELAYS", bool, True)
        self.max_crawl_delay: float = self._get("URLSEEN_MAX_CRAWL_DELAY", Delay, 60)
        self.backoff_seconds: float = self._get("URLSEEN_BACKOFF_SECONDS", Delay, 1)
        self.host_budget = self._get("URLSEEN_HOST_BUDGET", Annotated[int, msgspec.Meta(ge=0, le=MAX_BUDGET)])
        bounds = tuple[Interval, Interval]
        self.revisit_seconds = self._get("URLSEEN_REVISIT_SECONDS", bounds, read=settings.getlist)
        if self.revisit_seconds and self.revisit_seconds[0] > self.revisit_seconds[1]:
            raise BadSetting("URLSEEN_REVISIT_SECONDS takes the least interval first, and then the most.")
        self.least_interval: float = self.revisit_seconds[0] if self.revisit_seconds else 3600
        self.slots: dict[Any, Slot] = self._get("DOWNLOAD_SLOTS", dict[Any, Slot], {}, settings.getdict)
        self.delay: float = getattr(crawler.spider, "download_delay", settings.getfloat("DOWNLOAD_DELAY"))
        self.listed = [_listed(entry) for entry in settings.getlist("URLSEEN_CLASSES")]

    def _get(self, name: str, kind: Any, default: Any = None, read: Any = None) -> Any:
        if self._settings.get(name) in (None, ""):
            return default
        try:
            return msgspec.convert((read or self._settings.get)(name), kind, strict=False)
        except (ValueError, TypeError) as error:
            raise BadSetting(f"Check {name}: {error}.") from None

    def _check_company(self) -> None:
        if not is_asyncio_available():
            raise BadSetting("Its scheduler needs asyncio: leave TWISTED_REACTOR at its default.")
        if self._settings.getbool("URLSEEN_CONSULT_SCRAPY_REDIS"):
            raise BadSetting(
                "scrapy-redis's set also holds the requests on its queue, which this scheduler would skip. "
                "Finish that crawl with its scheduler and urlseen's dupefilter, or unset "
                "URLSEEN_CONSULT_SCRAPY_REDIS."
            )
        if self._settings.get("JOBDIR"):
            raise BadSetting(
                "Its scheduler would ignore the requests in JOBDIR. Finish that crawl with Scrapy's own "
                "scheduler, or unset JOBDIR to crawl afresh: urlseen resumes a crawl without it."
            )
        if load_object(self._settings["DUPEFILTER_CLASS"]) not in (RFPDupeFilter, DupeFilter):
            logger.warning(
                "urlseen's scheduler filters requests itself and ignores DUPEFILTER_CLASS. To change which "
                "requests are the same, set REQUEST_FINGERPRINTER_CLASS."
            )


def _listed(entry: Any) -> Any:
    try:
        found = load_object(entry.strip() if isinstance(entry, str) else entry)
    except (ImportError, NameError, ValueError, TypeError) as error:
        raise BadSetting(f"Check URLSEEN_CLASSES: {error}.") from None
    if not (isinstance(found, type) or inspect.isfunction(found)):
        raise BadSetting(f"Check URLSEEN_CLASSES: {entry!r} is neither a class nor a function.")
    return found


def delay_of(request: Request) -> float:
    return _seconds(request, DELAY) or 0


def revisit_of(request: Request) -> float | str | None:
    """Return the seconds between visits, `ADAPTIVE`, or None for a single visit."""
    return ADAPTIVE if request.meta.get(REVISIT) == ADAPTIVE else _seconds(request, REVISIT)


def _seconds(request: Request, key: str) -> float | None:
    value = request.meta.get(key)
    if value is None or (type(value) in (int, float) and 0 <= value <= MAX_DELAY_SECONDS):
        return value
    other = f", or {ADAPTIVE!r}" if key == REVISIT else ""
    raise ValueError(f"meta[{key!r}] must be 0 to {MAX_DELAY_SECONDS:,} seconds{other}, not {value!r:.40}")
