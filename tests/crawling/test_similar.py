"""Near-duplicate pages and duplicate records, through the clients and through Scrapy."""

import json

import pytest

import urlseen
from tests.support.crawls import SCHEDULER
from tests.support.sites import Answer, links, prose
from urlseen import AsyncClient
from urlseen.api.matches import Page, Record

BAKERY = {"name": "Golden Crust Bakery", "street": "12 Harbour Road", "town": "Falmouth", "phone": "555 0101"}
MISSPELT = BAKERY | {"name": "Golden Crust Bakry"}
GARAGE = {"name": "Wheelwright Motors", "street": "870 Quarry Lane", "town": "Bodmin", "phone": "555 7732"}


def test_pages(client):
    client.create()
    assert client.pages.configure(threshold=0.7, passages=True)["threshold"] == 0.7
    assert not client.pages.seen("a", html=prose("oak"))
    assert client.pages.check("b", html=prose("oak") + " More.").match.id == "a"
    pages = [Page(str(number), html=prose(f"tree{number}")) for number in range(150)]
    verdicts = client.pages.seen_many([*pages, Page("neither"), Page("copy", html=prose("tree0"))])
    assert not any(verdicts[:150])
    assert verdicts[150] is None
    assert verdicts[151].match.id == "0"
    assert {passage.id for passage in client.pages.passages(html=prose("oak")[:300])} == {"a"}
    assert client.pages.forget(["a", "unknown"]) == 1
    assert client.pages.check_many([Page("b", html=prose("oak"))])[0].seen is False
    with pytest.raises(urlseen.InvalidInput):
        client.pages.seen("neither")


async def test_records(server, name):
    async with AsyncClient(server.url, name) as client:
        await client.create()
        assert not await client.records.seen("a", BAKERY)
        verdicts = await client.records.seen_many([Record("b", GARAGE), Record("c", MISSPELT)])
        assert [verdict.match and verdict.match.id for verdict in verdicts] == [None, "a"]
        assert await client.records.check("c", MISSPELT)
        assert await client.records.forget(["a"]) == 1
        assert not any(await client.records.check_many([Record("c", MISSPELT)]))


@pytest.mark.parametrize("drop", [False, True])
def test_scrapy_marks_or_drops_near_duplicate_pages(start_scrapy, host, client, drop):
    pages = {
        "/": links("/print", "/huge", text="<h1>Oak</h1>" + prose("oak")),
        "/print": links("/print", "/huge", "/other", text="<h1>Oak</h1>" + prose("oak")),
        "/huge": links("/other", text="word " * 1_100_000),
        "/other": links(text=prose("elm")),
    }
    site = host(pages)
    middlewares = {"urlseen.scrapy.NearDuplicatePages": 540}
    crawl = start_scrapy(
        site, **SCHEDULER, DOWNLOADER_MIDDLEWARES=middlewares, URLSEEN_DROP_PAGES=drop
    ).wait()
    matches = {item["path"]: item["match"] and item["match"]["id"] for item in crawl.items}
    assert matches == {"/": None, "/huge": None, "/other": None} | (
        {} if drop else {"/print": site.url + "/"}
    )
    assert (crawl.stats["urlseen/pages/seen"], crawl.stats["urlseen/pages/uncompared"]) == (1, 1)
    assert client.queue.entries() == []


def test_scrapy_drops_duplicate_items_but_not_one_that_it_meets_again(start_scrapy, host):
    shops = [
        BAKERY | {"url": "a"},
        GARAGE | {"url": "b"},
        MISSPELT | {"url": "c"},
        BAKERY,
        BAKERY | {"url": "a"},
    ]
    site = host({"/": Answer(body=json.dumps(shops), headers=[("Content-Type", "application/json")])})
    pipelines = {"urlseen.scrapy.DuplicateRecords": 300}
    crawl = start_scrapy(site, "shops", ITEM_PIPELINES=pipelines, CONCURRENT_ITEMS=1).wait()
    assert [item.get("url") for item in crawl.items] == ["a", "b", None, "a"]
    assert "URLSEEN_RECORD_ID" in crawl.log


@pytest.mark.parametrize(
    ("settings", "kept"),
    [
        ({}, ["a", "b"]),
        ({"URLSEEN_RECORD_MERGE": "likely"}, ["a"]),
        ({"URLSEEN_RECORD_MERGE": "likely", "URLSEEN_RECORD_DISTINCT": "url"}, ["a", "b"]),
    ],
)
def test_scrapy_drops_a_likely_duplicate_only_on_request(start_scrapy, host, settings, kept):
    shops = [BAKERY | {"url": "a"}, BAKERY | {"url": "b", "name": BAKERY["name"] + " Ltd"}]
    site = host({"/": Answer(body=json.dumps(shops), headers=[("Content-Type", "application/json")])})
    pipelines = {"urlseen.scrapy.DuplicateRecords": 300}
    crawl = start_scrapy(site, "shops", ITEM_PIPELINES=pipelines, CONCURRENT_ITEMS=1, **settings).wait()
    assert [item["url"] for item in crawl.items] == kept
