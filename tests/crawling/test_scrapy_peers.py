"""The scheduler beside a browser."""

import functools

import pytest

from tests.support.browser import launch_options
from tests.support.crawls import SCHEDULER
from tests.support.sites import Answer, links

pytestmark = pytest.mark.peers


@pytest.fixture
def start(start_scrapy):
    return functools.partial(start_scrapy, **SCHEDULER)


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
