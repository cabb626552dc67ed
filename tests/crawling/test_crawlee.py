"""The request manager, by itself and under real Crawlee crawlers."""

import asyncio
import itertools
import json
import os
import subprocess
import sys
import time
from pathlib import Path

import pytest
from crawlee import Request
from crawlee.crawlers import HttpCrawler
from crawlee.storage_clients import MemoryStorageClient

from tests.support.crawlee_worker import CONCURRENCY
from tests.support.crawls import ROOT
from tests.support.processes import wait_until
from tests.support.sites import Answer, links, tree
from urlseen import Claim, InvalidInput
from urlseen.api.limits import MAX_PAYLOAD_BYTES, MAX_URL_BYTES
from urlseen.crawlee import RequestManager, payloads

A, B, C, D = (f"https://example.org/{letter}" for letter in "abcd")
SAMPLE = Path(__file__).parent.parent / "samples/crawlee-request-v1.json"


@pytest.fixture
async def manager(server, name, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    async with RequestManager(server.url, name) as manager:
        yield manager


def crawler_of(manager, **options):
    storage = MemoryStorageClient()
    return HttpCrawler(request_manager=manager, storage_client=storage, configure_logging=False, **options)


async def drain(manager):
    urls = []
    while request := await manager.fetch_next_request():
        urls.append(request.url)
        await manager.mark_request_as_handled(request)
    return urls


def laden_request():
    request = Request.from_url(
        A + "?q=É#part",
        method="POST",
        payload=b"\xff\x00binary",
        headers={"X-Token": "é"},
        label="detail",
        unique_key="mine",
        session_id="s1",
        max_retries=7,
        no_retry=True,
        user_data={"nested": {"list": [1, 2.5, None, "ü", False]}, "nothing": None, "big": 2**70},
    )
    request.crawl_depth, request.retry_count = 3, 2
    return request


def fields(request):
    return dict(request) | {"user_data": dict(request.user_data), "own": dict(request.crawlee_data)}


async def test_the_life_of_a_request(manager):
    async def state():
        counts = await manager.get_handled_count(), await manager.get_total_count()
        return await manager.is_empty(), await manager.is_finished(), *counts

    async def add():
        processed = await manager.add_request(A)
        return processed.was_already_present, processed.was_already_handled

    assert await state() == (True, True, 0, 0)
    assert [await add(), await add()] == [(False, False), (True, False)]
    assert await state() == (False, False, 0, 1)
    request = await manager.fetch_next_request()
    assert await state() == (True, False, 0, 1)
    assert await manager.fetch_next_request() is None
    await manager.reclaim_request(request)
    assert await state() == (False, False, 0, 1)
    request = await manager.fetch_next_request()
    assert (await manager.mark_request_as_handled(request)).was_already_handled
    assert await manager.mark_request_as_handled(request) is None
    await manager.purge()
    assert await state() == (True, True, 1, 1)
    assert await add() == (True, True)
    await manager.drop()
    assert await add() == (False, False)


async def test_all_that_a_request_carries_arrives(manager):
    await manager.add_request(laden_request())
    arrived = await manager.fetch_next_request()
    assert fields(arrived) == fields(laden_request())
    assert arrived.label == "detail"


def test_the_stored_sample_reads():
    claim = Claim("id", laden_request().url, json.loads(SAMPLE.read_text()), 1, 0)
    assert fields(payloads.decode(claim)) == fields(laden_request())


async def test_the_unique_key_decides(manager):
    twice = [Request.from_url(B, always_enqueue=True) for _ in range(2)]
    keyed = [Request.from_url(url, unique_key="one") for url in (C, D)]
    await manager.add_requests([A, A + "?utm_source=x", *twice, *keyed])
    await manager.add_requests([A + "#top", *keyed[::-1]])
    assert await drain(manager) == [A, B, B, C]


async def test_the_latest_at_the_forefront_goes_first_and_a_retry_last(manager):
    await manager.add_requests([A, B])
    await manager.add_request(C, forefront=True)
    await manager.add_requests([D], forefront=True)
    first = await manager.fetch_next_request()
    await manager.reclaim_request(first)
    second = await manager.fetch_next_request()
    await manager.reclaim_request(second, forefront=True)
    assert (first.url, second.url, await drain(manager)) == (D, C, [C, A, B, D])


async def test_links_go_in_one_request(proxy, name):
    async with RequestManager(proxy.url, name) as manager:
        await manager.add_request(A)
        proxy.requests = 0
        await manager.add_requests([f"{A}/{number}" for number in range(2500)])
        assert proxy.requests == 1
        assert await manager.get_total_count() == 2501


@pytest.mark.filterwarnings("ignore:Pydantic serializer")
async def test_what_the_queue_cannot_hold_fails_alone_and_loudly(manager, caplog):
    huge = Request.from_url(B, method="POST", payload=b"x" * MAX_PAYLOAD_BYTES)
    odd = Request.from_url(C)
    odd.user_data["object"] = object()
    await manager.add_requests([huge, A, D + "x" * MAX_URL_BYTES, odd, D])
    assert await manager.add_request(huge) is None
    assert await drain(manager) == [A, D]
    assert [record.levelname for record in caplog.records] == ["ERROR"] * 4


async def test_urls_of_other_programs_are_fetched_and_unreadable_ones_parked(manager, client):
    unreadable = [{"urlseen_crawlee": 2}, {"urlseen_crawlee": 1, "request": 5}]
    client.enqueue([A, B, C, D], payloads=[*unreadable, {"depth": 1}, None])
    third, fourth = await manager.fetch_next_request(), await manager.fetch_next_request()
    assert (third.url, third.user_data["urlseen_payload"], fourth.url) == (C, {"depth": 1}, D)
    newer, damaged = client.queue.entries(state="failed")
    assert "upgrade" in newer.error and "damaged" in damaged.error


async def test_closing_gives_requests_back(manager, server, name):
    async with RequestManager(server.url, name) as other:
        await other.add_request(A)
        await other.fetch_next_request()
        assert (await manager.is_empty(), await manager.is_finished()) == (True, False)
    assert await drain(manager) == [A]


def test_a_bad_lease_is_refused_at_once():
    with pytest.raises(InvalidInput, match="lease_seconds"):
        RequestManager(lease_seconds=0)


async def test_a_crawler_routes_posts_and_retries_past_the_filters_attempts(manager, client, host):
    flaky = iter([Answer(500)] * 7 + [Answer(body="at last")])
    site = host({"/flaky": lambda request: next(flaky), "/echo": lambda request: Answer(body=request.body)})
    crawler = crawler_of(manager, max_request_retries=7)
    got = {}

    @crawler.router.default_handler
    async def page(context):
        context.request.user_data["tries"] = context.request.retry_count
        post = Request.from_url(site.url + "/echo", method="POST", payload=b"\xff", label="echo")
        post.user_data.update(context.request.user_data)
        await context.add_requests([post])

    @crawler.router.handler("echo")
    async def echo(context):
        got.update(context.request.user_data, body=await context.http_response.read())

    await crawler.run([site.url + "/flaky"])
    assert got == {"tries": 7, "label": "echo", "body": b"\xff"}
    assert client.queue.entries() == []


async def test_a_request_that_crawlee_gives_up_on_can_be_retried_by_an_operator(manager, client, host):
    site = host({"/": Answer(500)})
    for hits in (2, 4):
        crawler = crawler_of(manager, max_request_retries=1, request_handler=asyncio.sleep)
        assert (await crawler.run([site.url])).requests_failed == 1
        assert site.hits["/"] == hits
        assert client.queue.retry() == 1


async def test_a_hosts_delay_holds_for_all_crawlers_without_polling(manager, client, host, proxy, name):
    times = []
    site = host({f"/{n}": lambda request: times.append(time.monotonic()) or links() for n in range(8)})
    client.hosts.set("*", delay_seconds=0.2)

    async def nothing(context):
        pass

    async with RequestManager(proxy.url, name) as other:
        seeds = [site.url + path for path in site.pages]
        await asyncio.gather(*(crawler_of(x, request_handler=nothing).run(seeds) for x in (manager, other)))
    assert len(times) == 8
    assert min(later - earlier for earlier, later in itertools.pairwise(times)) >= 0.2
    assert proxy.requests < 100


@pytest.mark.peers
def test_processes_share_a_crawl_and_kill_9_loses_no_page(serve, store, host, tmp_path):
    server = serve("--store", store, "--capacity", 1000)
    site = host({path: lambda _, page=page: time.sleep(0.1) or page for path, page in tree(200).items()})
    output = tmp_path / "pages"
    command = [sys.executable, "-m", "tests.support.crawlee_worker", site.url, output, server.url, "crawl"]
    environment = os.environ | {"PYTHONPATH": str(ROOT), "CRAWLEE_LOG_LEVEL": "WARNING"}
    workers = []

    def start():
        folder = tmp_path / str(len(workers))
        folder.mkdir()
        workers.append(subprocess.Popen(command, cwd=folder, env=environment, stderr=subprocess.PIPE))
        return workers[-1]

    try:
        killed = start()
        wait_until(lambda: len(site.hits) > 30, 60)
        killed.kill()
        for survivor in [start(), start()]:
            log = survivor.communicate(timeout=90)[1].decode()
            assert survivor.returncode == 0 and "Unclosed" not in log, log
    finally:
        for worker in workers:
            worker.kill()
            worker.communicate()
    assert {url.removeprefix(site.url) or "/" for url in output.read_text().split()} == site.pages.keys()
    assert site.hits.total() <= 200 + CONCURRENCY


async def test_statuses_reach_the_log_and_a_busy_host_is_left_alone(manager, host):
    answers = iter([Answer(503), links()])
    site = host({"/busy": lambda request: next(answers), "/": links()})
    crawler = HttpCrawler(
        request_manager=manager, storage_client=MemoryStorageClient(), configure_logging=False
    )
    crawler.router.default_handler(lambda context: asyncio.sleep(0))
    await crawler.run([site.url + path for path in ("/", "/busy", "/gone")])
    outcomes = {x.url.removeprefix(site.url): x.outcome for x in (await manager.client.log()).visits}
    assert (outcomes["/"], outcomes["/busy"]) == ("200", "200")
    assert outcomes["/gone"].startswith("failed HTTP status 404")
    first, second = (at for at, path in site.arrivals if path == "/busy")
    assert second - first >= 1
