"""The scheduler beside a browser, an earlier urlseen and an earlier Scrapy."""

import functools

import pytest

from tests.support.browser import launch_options
from tests.support.crawls import ROOT, SCHEDULER
from tests.support.release import FIRST_RELEASE, environment_of
from tests.support.sites import Answer, cookie_gate, links, tree

pytestmark = pytest.mark.peers

REFUSED_SCRAPY = ROOT / ".tools/scrapy-refused"


@pytest.fixture
def start(start_scrapy):
    return functools.partial(start_scrapy, **SCHEDULER)


@pytest.fixture(scope="module")
def old(tmp_path_factory):
    return environment_of(FIRST_RELEASE, tmp_path_factory.mktemp("release"))


def test_page_methods_run_in_chromium_in_another_process_than_made_them(start, host, client):
    app = Answer(body="<title>App</title><button onclick=\"this.textContent='clicked'\">press</button>")
    site = host({"/": links("/app"), "/app": app})
    options = {"SPIDER_MODULES": "tests.support.browsing", "PLAYWRIGHT_LAUNCH_OPTIONS": launch_options()}
    assert start(site, "browses", fault="request:/app:ignore", **options).wait().paths == ["/"]
    assert client.queue.retry() == 1
    crawl = start(site, "browses", **options).wait()
    assert crawl.items == [
        {"path": "/app", "text": "clicked", "results": [None, "App", 1], "is_intact": True}
    ], crawl.log


def test_a_crawl_that_the_first_release_began_is_finished(start, host, old, serve, tmp_path):
    flags = ("--store", tmp_path / "store", "--capacity", 1000)
    site = host(dict.fromkeys(["/", "/always", "/form", "/api"], Answer()))
    server = serve(*flags, env=old)
    options = {"URLSEEN_LEASE_SECONDS": 1, "CONCURRENT_REQUESTS": 1}
    kills = " ".join(f"request:{path}:kill" for path in ("/always", "/form", "/api"))
    begun = start(site, "assorted", env=old, fault=kills, URLSEEN_SERVER=server.url, **options).wait()
    server.kill()
    assert site.hits == {"/": 1}
    items = begun.items + start(site, "assorted", URLSEEN_SERVER=serve(*flags).url).wait().items
    assert site.hits.keys() == site.pages.keys()
    assert "(Product(name='boot', sizes=(41, 42)), {'price': 9})" in [item["carried"] for item in items]


def test_the_scheduler_works_with_the_first_releases_server(start, host, old, serve):
    server = serve("--store", "memory", "--capacity", 1000, env=old)
    flaky = iter([Answer(503, headers=(("Retry-After", "1"),)), Answer(500), links("/item")])
    site = host(tree(4) | cookie_gate("/1") | {"/2": lambda request: next(flaky), "/item": links()})
    crawl = start(site, "lasting", URLSEEN_SERVER=server.url, DOWNLOAD_DELAY=0.01).wait()
    assert crawl.paths == ["/", "/1", "/2", "/3", "/item"], crawl.log
    assert "delays hold for this process alone" in crawl.log


def test_a_scrapy_that_is_too_old_is_refused_in_one_line(start, host):
    if not REFUSED_SCRAPY.exists():
        pytest.skip("needs an old Scrapy, which `make test-peers` installs")
    crawl = start(host(tree(1)), env={"PYTHONPATH": str(REFUSED_SCRAPY)}, LOG_LEVEL="ERROR").wait()
    assert crawl.process.returncode == 1
    assert crawl.log.splitlines()[-1].startswith("urlseen needs Scrapy 2.14 or later, not 2.13")
    assert "Traceback" not in crawl.log
