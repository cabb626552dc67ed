"""Real Scrapy with our dupefilter, under its own scheduler and under scrapy-redis's."""

import functools
import signal

import pytest

from tests.support.crawls import DUPEFILTER, SCHEDULER
from tests.support.processes import wait_until
from tests.support.sites import Answer, cookie_gate, links, redirect


@pytest.fixture
def start(start_scrapy):
    return functools.partial(start_scrapy, **DUPEFILTER)


@pytest.fixture
def scrapy_redis(redis_server, name):
    return {
        "SCHEDULER": "scrapy_redis.scheduler.Scheduler",
        "REDIS_URL": redis_server.url,
        "SCHEDULER_QUEUE_KEY": f"{name}:requests",
        "SCHEDULER_DUPEFILTER_KEY": f"{name}:dupefilter",
    }


def test_it_filters_spellings_and_follows_the_redirects_that_it_must(start, host):
    pages = {"/": links("/a", "/a?utm_source=x", "/gated", "/x"), "/a": redirect(301, "/a/"), "/a/": links()}
    site = host(
        pages | {"/x": redirect(302, "/y"), "/y": links("/z"), "/z": links("/z")} | cookie_gate("/gated")
    )
    # It needs no asyncio.
    reactor = {"TWISTED_REACTOR": "twisted.internet.selectreactor.SelectReactor"}
    crawl = start(site, "copies-meta", URLSEEN_FILTER_SETTINGS={"rules": "aggressive"}, **reactor).wait()
    assert crawl.paths == ["/", "/a/", "/gated", "/y", "/z"]
    assert crawl.stats["dupefilter/filtered"] == 2


def test_other_requests_go_by_fingerprint(start, host):
    site = host(dict.fromkeys(["/", "/always", "/form", "/api"], Answer()))
    crawl = start(site, "assorted").wait()
    assert site.hits == {"/": 1, "/always": 2, "/form": 2, "/api": 1}
    assert crawl.stats["dupefilter/filtered"] == 5


def test_it_waits_out_an_outage_and_can_be_stopped_meanwhile(start, host, serve):
    server = serve("--store", "memory", "--capacity", 1000)
    server.kill()
    site = host({"/": links("/1"), "/1": links()})
    patient, stopped = (start(site, URLSEEN_SERVER=server.url) for _ in range(2))
    wait_until(lambda: "Trying again" in stopped.log and "Trying again" in patient.log, 60)
    stopped.process.send_signal(signal.SIGINT)
    assert stopped.wait().stats["finish_reason"] == "shutdown"
    server.start()
    assert patient.wait().paths == ["/", "/1"]


def test_a_link_that_was_recorded_by_a_call_that_failed_is_still_fetched(start, host, proxy, client):
    def lose_all_replies(request):
        proxy.replies_to_lose = 10**6
        return links("/2")

    site = host({"/": links("/1"), "/1": lose_all_replies, "/2": links()})
    crawl = start(site, URLSEEN_SERVER=proxy.url)
    wait_until(lambda: "Waiting for urlseen" in crawl.log, 60)
    assert client.check(site.url + "/2")
    proxy.replies_to_lose = 0
    assert crawl.wait().paths == ["/", "/1", "/2"]


def test_temporary_redirects_to_one_page_have_it_parsed_once(start, host):
    gone = {f"/gone/{n}": redirect(302, "/home") for n in range(3)}
    assert start(host(gone | {"/": links("/home", *gone), "/home": links()})).wait().paths == ["/", "/home"]


def test_scrapy_redis_clears_the_filter_only_if_allowed(start, host, client, scrapy_redis):
    site = host({"/": links("/1", "/1"), "/1": links()})
    kept = start(site, **scrapy_redis).wait()
    assert kept.paths == ["/", "/1"]
    assert "URLSEEN_ALLOW_CLEAR" in kept.log
    assert client.check(site.url + "/1")
    cleared = start(site, **scrapy_redis, URLSEEN_ALLOW_CLEAR=True, SCHEDULER_FLUSH_ON_START=True).wait()
    assert cleared.paths == ["/", "/1"]


def test_a_half_finished_scrapy_redis_crawl_moves_over(start, host, scrapy_redis):
    pages = {f"/{n}": links(*(f"/{other}" for other in range(n + 3))) for n in range(30)}
    site = host(pages | {"/": links("/0")})
    options = {**scrapy_redis, "SCHEDULER_PERSIST": True, "CONCURRENT_REQUESTS": 1}
    old = {"DUPEFILTER_CLASS": "scrapy_redis.dupefilter.RFPDupeFilter", "CLOSESPIDER_PAGECOUNT": 10}
    start(site, **options, **old).wait()
    assert 10 <= len(site.hits) < 20

    start(site, **options, URLSEEN_CONSULT_SCRAPY_REDIS=True).wait()
    assert {site.hits[path] for path in pages} == {1}

    refused = start(site, **options | SCHEDULER, URLSEEN_CONSULT_SCRAPY_REDIS=True).wait()
    assert "Finish that crawl with its scheduler" in refused.log and "Traceback" not in refused.log
