"""Scrapy crawls that run again and again, and lose no page."""

import pytest

from tests.support.crawls import SCHEDULER
from tests.support.price_monitor import simulate
from tests.support.sites import Answer, links, redirect
from urlseen import Client

XML = (("Content-Type", "application/xml"),)


@pytest.fixture
def crawl(start_scrapy):
    return lambda site, spider="follow", **options: start_scrapy(site, spider, **SCHEDULER | options).wait()


def sitemap(kind, item, *entries):
    items = "".join(f"<{item}><loc>{url}</loc><lastmod>{day}</lastmod></{item}>" for url, day in entries)
    return Answer(200, f'<{kind} xmlns="http://www.sitemaps.org/schemas/sitemap/0.9">{items}</{kind}>', XML)


def test_each_request_ends_with_its_status_or_a_reason(crawl, host, client):
    robots = Answer(body="User-agent: *\nDisallow: /private")
    pages = {
        "/": links("/gone", "/old", "/private", "/secret", "/#a=1"),
        "/old": redirect(301, "/new"),
        "/new": links(),
    }
    crawl(site := host(pages | {"/robots.txt": robots, "/secret": Answer(403)}), ROBOTSTXT_OBEY=True)
    assert sorted((x.url.removeprefix(site.url), x.outcome) for x in client.log().visits) == [
        ("/", "200"),
        ("/gone", "404"),
        ("/new", "200"),
        ("/old", f"301 {site.url}/new"),
        ("/private", "Forbidden by robots.txt"),
        ("/secret", "failed HTTP status 403"),
    ]


def test_a_bare_429_slows_the_host_down_and_parks_nothing(crawl, host, client):
    def page(request):
        return Answer(429) if len(site.visits) <= 10 else links()

    paths = [f"/{n}" for n in range(20)]
    site = host({"/": links(*paths)} | dict.fromkeys(paths, page))
    assert len(crawl(site, RETRY_TIMES=0, CONCURRENT_REQUESTS=8).paths) == 21
    assert client.stats().queue.failed == 0
    assert site.arrivals[10][0] - site.arrivals[1][0] >= 3


def test_a_sitemap_spider_fetches_what_is_new_or_has_changed(crawl, host):
    site = host({path: links() for path in ("/a", "/b", "/c")})
    site.pages["/index.xml"] = sitemap(
        "sitemapindex", "sitemap", *((site.url + x, "2030") for x in ("/map.xml", "/index.xml"))
    )

    def run(**days):
        site.pages["/map.xml"] = sitemap(
            "urlset", "url", *((f"{site.url}/{x}", day) for x, day in days.items())
        )
        return crawl(site, "mapped").paths

    assert run(a="2030-01-01", b="2030-01-01") == ["/a", "/b"]
    assert run(a="2030-01-01", b="2030-01-02", c="2030-01-02") == ["/b", "/c"]


def test_a_resumed_spider_logs_in_before_it_takes_a_page(crawl, host):
    def page(request):
        return links() if request.headers.get("Cookie") else Answer(403)

    paths = [f"/{n}" for n in range(12)]
    session = {"/login": links(), "/session": Answer(headers=(("Set-Cookie", "id=1"),))}
    site = host({"/": links(*paths)} | dict.fromkeys(paths, page) | session)
    first = crawl(site, "members", CLOSESPIDER_ITEMCOUNT=3, CONCURRENT_REQUESTS=1)
    assert len(first.paths) < 13
    assert sorted(first.paths + crawl(site, "members").paths) == sorted(["/", *paths])


def test_a_lasting_item_that_is_turned_away_is_kept(crawl, host, server, name):
    items = ["/item/1", "/item/2"]
    site = host(
        {"/": links(*items), "/waiting-room": links()} | dict.fromkeys(items, redirect(302, "/waiting-room"))
    )
    crawl(site, "items", URLSEEN_RUN="monday")
    site.pages |= dict.fromkeys(items, links())
    with Client(server.url, f"{name}.lasting") as lasting:
        assert lasting.queue.retry() == 2
    assert crawl(site, "items", URLSEEN_RUN="tuesday").paths == ["/", *items]


def test_a_new_run_is_small_and_keeps_the_operators_rules(crawl, host, server, name):
    site = host({"/": links("/trap/1"), "/trap/1": links()})
    crawl(site, URLSEEN_RUN="z")
    with Client(server.url, f"{name}.run-z") as first, Client(server.url, f"{name}.run-a") as second:
        first.queue.drop(pattern="*/trap/*", block=True)
        assert crawl(site, URLSEEN_RUN="a").paths == ["/"]
        assert second.stats().size_bytes < 1_000_000
        second.hosts.set("127.0.0.1", paused=True)
    assert crawl(site, URLSEEN_RUN="m").paths == []


def test_the_advice_mends_a_renamed_callback(crawl, host, client):
    site = host({"/": links("/1", "/2", "/3"), "/1": links(), "/2": links(), "/3": links()})
    crawl(site, "renamed", URLSEEN_HOST_BUDGET=1)
    result = crawl(site)
    assert "add `old_name = NEW_NAME` to the spider's class" in result.log
    assert f"`urlseen queue retry --filter {client.stats().name}`" in result.log
    assert client.queue.retry() == 3
    assert crawl(site, "aliased").paths == ["/1", "/2", "/3"]


def test_a_jobdir_is_refused(crawl, host, tmp_path):
    result = crawl(site := host({"/": links()}), JOBDIR=tmp_path / "job")
    assert (result.process.returncode, site.visits) == (1, [])
    assert "unset JOBDIR" in result.log


def test_an_unreadable_robots_txt_keeps_the_crawl_delay(crawl, host, client):
    client.create()
    client.hosts.set("127.0.0.1", delay_seconds=0.2, suggested=True)
    crawl(host({"/": links(), "/robots.txt": Answer(503)}), ROBOTSTXT_OBEY=True)
    assert client.hosts.get("127.0.0.1").delay_seconds == 0.2


def test_a_page_that_is_not_downloaded_costs_its_host_no_rest(crawl, host, client):
    site = host({"/robots.txt": Answer(body="User-agent: *\nDisallow: /")})
    crawl(site, paths="/1 /2 /3", ROBOTSTXT_OBEY=True, DOWNLOAD_DELAY=600)
    assert (client.stats().queue.done, client.hosts.get("127.0.0.1").state) == (3, "ready")


def test_a_few_days_of_a_price_monitor(tmp_path):
    """The longest gap depends on the machine's speed, so only the benchmark holds it to its bound."""
    month = simulate(tmp_path, shops=3, days=4, day_seconds=3)
    assert (month.only_in_log, month.early_calls, month.forgotten) == (0, 0, 0)
    assert month.only_at_shops <= month.could_be_cut_off
