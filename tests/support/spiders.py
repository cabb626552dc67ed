"""A Scrapy project for the tests: its settings, spiders and components."""

import asyncio
import dataclasses
import itertools
import json
import os
import signal
from pathlib import Path
from urllib.parse import urlsplit

import scrapy
from scrapy.exceptions import CloseSpider, DropItem, IgnoreRequest
from scrapy.linkextractors import LinkExtractor
from scrapy.spiders import CrawlSpider, Rule, SitemapSpider

SPIDER_MODULES = [__name__]
ITEM_PIPELINES = {f"{__name__}.Faults": 500}
DOWNLOADER_MIDDLEWARES = {f"{__name__}.Faults": 100}
TELNETCONSOLE_ENABLED = REMOTE_CONTROL_ENABLED = HTTPPROXY_ENABLED = False
LOG_LEVEL = "INFO"
URLSEEN_BACKOFF_SECONDS = 0.05

# Scrapy takes it and the URL rules do not. It is never sent: `Faults` answers it.
INVALID_URL = "http://no-host@/invalid"


@dataclasses.dataclass
class Product:
    name: str
    sizes: tuple = ()


class Offer(scrapy.Item):
    price = scrapy.Field()


def path_of(response):
    return urlsplit(response.url)._replace(scheme="", netloc="").geturl()


def misbehave(spider, place, path):
    """Act as `-a fault=PLACE:PATH:WHAT` says."""
    for fault in spider.fault.split():
        if fault.startswith(f"{place}:{path}:"):
            what = fault.rpartition(":")[2]
            if what == "kill":
                os.kill(os.getpid(), signal.SIGKILL)
            kinds = {"raise": RuntimeError, "close": CloseSpider, "drop": DropItem, "ignore": IgnoreRequest}
            raise kinds[what]("on purpose")


class Follow(scrapy.Spider):
    """Follows every link, and yields an item for each page."""

    name = "follow"
    allowed_domains = ("127.0.0.1",)
    fault = ""

    def __init__(self, site, paths="/", **arguments):
        super().__init__(site=site, start_urls=[site + path for path in paths.split()], **arguments)

    def parse(self, response):
        misbehave(self, "callback", path_of(response))
        notes = {name: response.meta.get(f"urlseen_{name}") for name in ("match", "payload", "visit")}
        yield {"path": path_of(response), **notes}
        for link in response.css("a::attr(href)").getall():
            yield self.request(response, link)

    def request(self, response, link):
        return response.follow(link)

    def closed(self, reason):
        stats = self.crawler.stats.get_stats() | {"finish_reason": reason}
        Path(self.settings["STATS_FILE"]).write_text(json.dumps(stats, default=str))


class Slow(Follow):
    """Its links come late, so there are many rounds in which the page could be called done too soon."""

    name = "slow"

    async def parse(self, response):
        for output in super().parse(response):
            await asyncio.sleep(0.3)
            misbehave(self, "late", path_of(response))
            yield output


class Faults:
    """Both an item pipeline and a downloader middleware."""

    def __init__(self, crawler):
        self.crawler = crawler

    @classmethod
    def from_crawler(cls, crawler):
        return cls(crawler)

    async def process_item(self, item):
        if "pipeline" in self.crawler.spider.fault:
            await asyncio.sleep(0.4)
            misbehave(self.crawler.spider, "pipeline", item["path"])
        return item

    def process_request(self, request):
        misbehave(self.crawler.spider, "request", path_of(request))
        return scrapy.http.TextResponse(request.url) if request.url == INVALID_URL else None

    def process_response(self, request, response):
        misbehave(self.crawler.spider, "middleware", path_of(response))
        return request.replace() if path_of(response) == "/again" else response


class Recovers(Follow):
    name = "recovers"

    def request(self, response, link):
        return response.follow(link, errback=self.recover)

    def recover(self, failure):
        yield scrapy.Request(self.site + "/mirror")


class CopiesMeta(Follow):
    name = "copies-meta"

    def request(self, response, link):
        return response.follow(link, meta=response.meta)


class WithMeta(Follow):
    name = "with-meta"

    def request(self, response, link):
        return response.follow(link, meta=json.loads(self.meta))


class Unstorable(Follow):
    name = "unstorable"

    def request(self, response, link):
        options = {
            "/lambda": {"callback": lambda response: None},
            "/object": {"meta": {"thing": object()}},
            "/huge": {"meta": {"text": "x" * 2_000_000}},
            "/long": {"url": "/" + "x" * 70_000},
        }
        return response.follow(**{"url": link, **options.get(link, {})})


class Lasting(Follow):
    name = "lasting"

    def request(self, response, link):
        return response.follow(link, meta={"urlseen_lasting": True} if link.startswith("/item") else {})


class Urgent(Follow):
    name = "urgent"

    def request(self, response, link):
        return response.follow(link, priority=int(link[1:]))


class Assorted(Follow):
    name = "assorted"

    def parse(self, response):
        for _ in range(2):
            yield scrapy.Request(self.site + "/always", self.note, dont_filter=True)
            yield scrapy.Request("data:,hello", self.note, meta={"allow_offsite": True})
            yield scrapy.Request(INVALID_URL, self.note, meta={"allow_offsite": True})
            for word in ("one", "two"):
                yield scrapy.Request(self.site + "/form", self.note, method="POST", body=word)
            yield scrapy.http.JsonRequest(
                self.site + "/api",
                callback=self.note,
                data={"page": 1},
                cb_kwargs={"product": Product("boot", (41, 42))},
                meta={"offer": Offer(price=9)},
            )

    def note(self, response, product=None):
        yield {
            "path": path_of(response),
            "text": response.text,
            "carried": repr((product, response.meta.get("offer"))),
        }


class OwnStart(Follow):
    name = "own-start"

    async def start(self):
        yield scrapy.Request(self.site + "/login", dont_filter=True)
        yield scrapy.Request(self.site + "/")


class Members(Follow):
    """Logs in with two requests. Its pages are of use only with the session's cookie."""

    name = "members"

    async def start(self):
        yield scrapy.Request(self.site + "/login", self.form, dont_filter=True)

    def form(self, response):
        yield scrapy.Request(self.site + "/session", self.logged_in, method="POST", dont_filter=True)

    def logged_in(self, response):
        yield scrapy.Request(self.site + "/")


class Items(Lasting):
    name = "items"

    def parse(self, response):
        if path_of(response) != "/waiting-room":
            yield from super().parse(response)


class Mapped(SitemapSpider, Follow):
    name = "mapped"

    def __init__(self, site):
        super().__init__(site=site, sitemap_urls=[site + "/index.xml"])


class Renamed(Follow):
    name = "renamed"

    def old_name(self, response):
        yield from self.parse(response)

    def request(self, response, link):
        return response.follow(link, self.old_name)


class Aliased(Follow):
    name = "aliased"
    old_name = Follow.parse


class Monitor(scrapy.Spider):
    """Revisits shops' listings and products. `release` stands for a deploy that changes the items."""

    name = "monitor"
    fault = ""

    async def start(self):
        for shop in self.site.split():
            yield scrapy.Request(shop + "/", meta={"urlseen_revisit": float(self.interval)})

    def parse(self, response):
        meta = {"urlseen_revisit": float(self.interval)}
        yield from response.follow_all(css="a", callback=self.product, meta=meta)

    def product(self, response):
        if response.text == "discontinued":
            response.meta["urlseen_revisit"] = None
        yield {"url": response.url, "price": response.text, "release": self.release}


class Endless(Follow):
    name = "endless"
    LEAD = 300

    async def start(self):
        from urlseen.scrapy import scheduler

        scheduler.MAX_START_LEAD = self.LEAD
        for number in itertools.count():
            self.crawler.stats.inc_value("yielded")
            yield scrapy.Request(f"{self.site}/{number}")


class Ruled(CrawlSpider, Follow):
    name = "ruled/with a name that no filter may have"
    rules = (Rule(LinkExtractor(), "note", follow=True),)

    def note(self, response):
        yield {"path": path_of(response), "text": response.meta["link_text"]}


class Shops(Follow):
    name = "shops"

    def parse(self, response):
        for shop in response.json():
            yield {"path": path_of(response), **shop}


class IgnoresQuery:
    def fingerprint(self, request):
        return urlsplit(request.url).path.encode()
