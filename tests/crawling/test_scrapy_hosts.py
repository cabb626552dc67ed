"""Scrapy's delays, pauses and revisits, as a site sees them from several processes."""

import functools
import itertools
import threading
import time

import pytest
from scrapy.http import Response

from tests.support.crawls import SCHEDULER
from tests.support.processes import wait_until
from tests.support.sites import Answer, cookie_gate, links, redirect
from urlseen import Client
from urlseen.scrapy.politeness import MAX_PAUSE_SECONDS, pause_asked_by

DELAY = 0.3


@pytest.fixture
def start(start_scrapy):
    return functools.partial(start_scrapy, **SCHEDULER)


@pytest.fixture
def fleet(start):
    """Return a function that has two spiders crawl a site, whose first page waits for both."""

    def crawl(site, *arguments, **options):
        all_started, first = threading.Event(), site.pages["/"]
        site.pages["/"] = lambda request: all_started.wait(60) and first
        crawls = [start(site, *arguments, **options) for _ in range(2)]
        wait_until(lambda: all("has seen" in crawl.log for crawl in crawls), 60)
        all_started.set()
        return sorted(path for crawl in crawls for path in crawl.wait().paths)

    return crawl


def flat(size):
    pages = {f"/{number}": links() for number in range(size)}
    return pages | {"/": links(*pages)}


def in_turn(*answers):
    """The last answer repeats."""
    remaining = iter(answers)
    return lambda request: next(remaining, answers[-1])


def gaps(site, wanted=lambda path: True):
    times = [at for at, path in sorted(site.arrivals) if wanted(path)]
    return [later - earlier for earlier, later in itertools.pairwise(times)]


@pytest.mark.parametrize(
    "settings",
    [{"DOWNLOAD_DELAY": DELAY}, {"DOWNLOAD_SLOTS": {"127.0.0.1": {"delay": DELAY, "concurrency": 4}}}],
    ids=lambda settings: next(iter(settings)),
)
def test_a_delay_holds_for_the_fleet_through_retries_redirects_and_robots_txt(fleet, host, settings):
    pages = cookie_gate("/0") | {"/1": in_turn(Answer(500), links()), "/2": redirect(302, "/3")}
    site = host(flat(5) | pages)
    assert fleet(site, ROBOTSTXT_OBEY=True, **settings) == ["/", "/0", "/1", "/3", "/4"]
    assert min(gaps(site)) >= DELAY


def test_crawl_delay_holds_for_the_fleet_up_to_its_cap(fleet, host, client):
    site = host(flat(5) | {"/robots.txt": Answer(body="User-agent: *\nCrawl-delay: 86400")})
    assert len(fleet(site, ROBOTSTXT_OBEY=True, URLSEEN_MAX_CRAWL_DELAY=DELAY)) == 6
    assert min(gaps(site, lambda path: path != "/robots.txt")) >= DELAY
    assert client.hosts.get("127.0.0.1").delay_seconds == DELAY


def test_an_operators_delay_wins_and_scrapy_does_not_wait_as_well(start, host, client):
    site = host(flat(3))
    client.create()
    client.hosts.set("127.0.0.1", delay_seconds=DELAY)
    assert len(start(site, DOWNLOAD_DELAY=1000).wait().paths) == 4
    assert min(gaps(site)) >= DELAY


def test_delays_can_be_left_to_each_process(start, host, client):
    site = host(flat(3) | {"/robots.txt": Answer(body="User-agent: *\nCrawl-delay: 50")})
    start(site, DOWNLOAD_DELAY=DELAY, ROBOTSTXT_OBEY=True, URLSEEN_SHARE_DELAYS=False).wait()
    assert client.hosts.get("127.0.0.1").delay_seconds == 0
    assert sum(gaps(site)) > DELAY


def test_a_slot_that_the_spider_names_spans_hosts(start, host, client):
    site = host(flat(4))
    elsewhere = site.url.replace("127.0.0.1", "localhost")
    site.pages["/"] = links("/0", "/1", f"{elsewhere}/2", f"{elsewhere}/3")
    options = {"meta": {"download_slot": "My Proxy"}, "DOWNLOAD_SLOTS": {"My Proxy": {"delay": DELAY}}}
    assert len(start(site, "with-meta", allowed_domains="", **options).wait().paths) == 5
    assert min(gaps(site, lambda path: path != "/")) >= DELAY
    assert sorted(each.done for each in client.hosts.list() if each.done) == [1, 4]


@pytest.mark.parametrize("status", [429, 503])
def test_retry_after_pauses_the_host_for_everyone_and_uses_no_retry(fleet, host, status):
    busy = Answer(status, headers=(("Retry-After", "1"),))
    site = host(flat(4) | {"/0": in_turn(busy, busy, links())})
    assert len(fleet(site, DOWNLOAD_DELAY=0.01, RETRY_TIMES=0)) == 5
    refusals = [index for index, path in enumerate(site.visits) if path == "/0"][:2]
    assert min(gaps(site)[index] for index in refusals) >= 1


@pytest.mark.parametrize(
    ("status", "headers", "seconds"),
    [
        (429, {"Retry-After": " 120 "}, 120),
        (503, {"Retry-After": "Fri, 01 Jan 2021 00:01:30 GMT", "Date": "Fri, 01 Jan 2021 00:00:00 GMT"}, 90),
        (503, {"Retry-After": "Fri, 01 Jan 2021 00:01:30 GMT"}, 1),
        (429, {"Retry-After": "9" * 400}, MAX_PAUSE_SECONDS),
        (429, {"Retry-After": "soon"}, 0),
        (429, {"Retry-After": "-5"}, 0),
        (429, {}, 0),
        (200, {"Retry-After": "120"}, 0),
    ],
)
def test_retry_after_is_read_within_bounds(status, headers, seconds):
    assert pause_asked_by(Response("https://example.org/", status=status, headers=headers)) == seconds


def test_retries_back_off_and_a_parked_request_starts_afresh(start, host, client):
    agents = []
    site = host({"/": lambda request: agents.append(request.headers["User-Agent"]) or Answer(500)})
    start(site, USER_AGENT="old", URLSEEN_BACKOFF_SECONDS=DELAY).wait()
    first, second = gaps(site)
    assert first >= DELAY and second >= 2 * DELAY
    assert client.queue.retry() == 1
    start(site, USER_AGENT="new").wait()
    assert agents == ["old"] * 3 + ["new"] * 3


def test_a_request_can_be_delayed(start, host):
    site = host(flat(1))
    assert start(site, "with-meta", meta={"urlseen_delay": 1}).wait().paths == ["/", "/0"]
    assert gaps(site)[0] >= 1


def test_a_bad_time_in_meta_is_named(start, host):
    crawl = start(host(flat(1)), "with-meta", meta={"urlseen_revisit": "daily"}).wait()
    assert "meta['urlseen_revisit'] must be" in crawl.log
    assert (crawl.paths, crawl.process.returncode) == (["/"], 1)


def test_a_revisit_waits_on_the_queue_for_a_spider_that_runs_for_ever(start, host, client):
    site = host(flat(1) | {"/0": in_turn(links(), Answer(500), links())})
    once = start(site, "with-meta", meta={"urlseen_revisit": 1}).wait()
    assert (once.paths, once.stats["finish_reason"]) == (["/", "/0"], "finished")
    again = start(site, URLSEEN_FOREVER=True, CLOSESPIDER_ITEMCOUNT=3).wait()
    assert [item["visit"] for item in again.items if item["path"] == "/0"] == [2, 3]
    assert gaps(site)[-1] >= 0.5
    assert len(client.queue.entries()) == 1


def test_an_adaptive_interval_returns_sooner_to_a_page_that_changes(start, host):
    site = host(flat(2) | {"/0": lambda request: links(text=str(time.monotonic()))})
    options = {"URLSEEN_FOREVER": True, "URLSEEN_REVISIT_SECONDS": "0.1,1000", "CLOSESPIDER_ITEMCOUNT": 30}
    start(site, "with-meta", meta={"urlseen_revisit": "adaptive"}, **options).wait()
    assert site.hits["/0"] > site.hits["/1"] + 4 > 6


def test_a_budget_holds_pages_until_it_is_raised(start, host, client):
    site = host(flat(9))
    first = start(site, URLSEEN_HOST_BUDGET=4).wait()
    assert (len(first.paths), client.stats().queue.held) == (4, 6)
    assert "6 requests are held" in first.log
    assert sorted(first.paths + start(site).wait().paths) == sorted(["/", *site.pages])


def test_a_blocked_link_is_left_out_and_fails_nothing(start, host, client):
    site = host(flat(2))
    client.create()
    client.queue.drop(prefix=site.url + "/1", block=True)
    crawl = start(site).wait()
    assert (crawl.paths, crawl.stats["urlseen/blocked"], crawl.process.returncode) == (["/", "/0"], 1, 0)


def test_the_worker_token_is_enough_once_the_filter_exists(start, host, serve, name):
    server = serve("--store", "memory", "--capacity", 1000, "--token", "all", "--worker-token", "crawl")
    site = host(flat(1))
    options = {"URLSEEN_SERVER": server.url, "URLSEEN_TOKEN": "crawl", "DOWNLOAD_DELAY": 0.01}
    assert f"cannot create the filter '{name}'" in start(site, **options).wait().log
    with Client(server.url, name, token="all") as operator:
        operator.create()
    assert start(site, **options).wait().paths == ["/", "/0"]


def test_the_lasting_filter_does_not_take_the_servers_expiry(start, host, serve, name):
    server = serve("--store", "memory", "--capacity", 1000, "--expire-after", "1h")
    start(host({"/": links("/item"), "/item": links()}), "lasting", URLSEEN_SERVER=server.url).wait()
    expiries = {stats["name"]: stats["expire_after"] for stats in server.get("/filters")["filters"]}
    assert (expiries[name], expiries[f"{name}.lasting"]) == (3600, None)
