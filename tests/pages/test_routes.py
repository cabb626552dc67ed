"""The page routes of a real server."""

import os
from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.support.processes import Server
from tests.support.prose import edited, jaccard, prose
from urlseen import Unavailable
from urlseen.pages import parser_process

NEW = {"seen": False, "match": None}


@pytest.fixture(scope="module")
def server():
    with Server("--store", "memory", "--capacity", 1000) as server:
        yield server


def test_seen_check_passages_and_forget(server):
    text, copy = prose(1), edited(prose(1), 2)
    assert server.post("/pages/check", {"id": "z", "text": text}) == NEW
    assert server.post("/pages/seen", {"id": "a", "text": text}) == NEW
    match = {"id": "a", "similarity": jaccard(text, copy)}
    assert server.post("/pages/seen", {"id": "b", "html": f"<p>{copy}"}) == {"seen": True, "match": match}
    passage = {"id": "a", "start": 0, "end": len(text), "source_start": 0, "source_end": len(text)}
    assert server.post("/pages/passages", {"text": text}) == {"passages": [passage]}
    assert server.post("/pages/passages", {"html": f"<p>{text}"}) == {"passages": [passage], "text": text}
    assert server.post("/pages/passages", {"html": "<p>half \ud83d"})["passages"] == []
    assert server.post("/pages/forget", {"ids": ["a", "b"]}) == {"forgotten": 1}
    assert server.post("/pages/check", {"id": "b", "text": copy}) == NEW


def test_a_refused_page_is_null_in_its_batch(server):
    pages = [
        {"id": "deep", "html": "<div>" * 5000},
        {"id": "\ud83d", "text": ""},
        {"id": "c", "text": prose(2)},
    ]
    answer = server.post("/pages/seen", {"pages": pages})
    assert answer["results"] == [None, None, NEW]
    assert [(e["index"], e["code"]) for e in answer["errors"]] == [(0, "too_large"), (1, "invalid_input")]
    assert server.post("/pages/check", {"pages": []}) == {"results": []}


@pytest.mark.parametrize(
    ("route", "body", "status"),
    [
        ("seen", {"text": "no id"}, 400),
        ("seen", {"id": "a"}, 400),
        ("seen", {"id": "a", "text": "", "pages": []}, 400),
        ("seen", {"id": "a", "text": "", "title": ""}, 400),
        ("seen", {"id": "a", "html": "<div>" * 5000}, 413),
        ("passages", {}, 400),
        ("passages", {"text": "", "gap": -1}, 400),
        ("forget", {"ids": [""]}, 400),
    ],
    ids=lambda value: str(value)[:40],
)
def test_a_bad_request_is_refused(server, route, body, status):
    assert server.request("POST", f"/pages/{route}", body)[0] == status


def test_each_filter_has_its_own_settings_and_pages(server):
    server.call("PUT", "/filters/loose")
    settings = server.call("PUT", "/pages/settings?filter=loose", {"threshold": 0.3, "k": 10})
    assert settings == server.get("/pages/settings") | {"threshold": 0.3, "k": 10}
    assert server.get("/pages/settings?filter=loose") == settings
    status, answer, _ = server.request("PUT", "/pages/settings?filter=loose", {"k": 11})
    assert status == 409 and "k=10, not 11" in answer["error"]["message"]
    server.post("/pages/seen?filter=loose", {"id": "a", "text": prose(3)})
    assert server.post("/pages/check?filter=loose", {"id": "b", "text": edited(prose(3), 25)})["seen"]
    assert server.post("/pages/check", {"id": "b", "text": prose(3)}) == NEW


@pytest.mark.parametrize("kind", ["folder", "cluster"])
def test_of_copies_racing_on_two_servers_one_is_new_and_survives_a_kill(serve, new_store, kind):
    store = new_store(kind)
    servers = [serve("--store", store, "--capacity", 1000) for _ in range(2)]

    def race(racer):
        pages = ({"id": f"{racer}/{n}", "text": edited(prose(n), 1, racer)} for n in range(20))
        return [not servers[racer % 2].post("/pages/seen", page)["seen"] for page in pages]

    with ThreadPoolExecutor(4) as pool:
        assert [sum(new) for new in zip(*pool.map(race, range(4)), strict=True)] == [1] * 20
    for server in servers:
        server.kill()
    servers[0].start()
    assert servers[0].post("/pages/check", {"id": "later", "text": prose(19)})["seen"]


def test_a_filter_deleted_on_one_server_has_no_pages_on_another(serve, new_store):
    store = new_store("folder")
    first, second = (serve("--store", store, "--capacity", 1000) for _ in range(2))
    first.call("PUT", "/filters/crawl")
    assert second.post("/pages/seen?filter=crawl", {"id": "a", "text": prose(1)}) == NEW
    first.call("DELETE", "/filters/crawl")
    assert second.request("POST", "/pages/seen?filter=crawl", {"id": "b", "text": prose(1)})[0] == 404
    first.call("PUT", "/filters/crawl")
    assert second.post("/pages/seen?filter=crawl", {"id": "b", "text": prose(1)}) == NEW
    assert first.post("/pages/seen?filter=crawl", {"id": "c", "text": prose(1)})["match"]["id"] == "b"


def test_a_server_whose_workers_parsed_html_stops_cleanly(serve):
    server = serve("--workers", 2, "--capacity", 1000)
    assert server.post("/pages/seen", {"id": "a", "html": f"<p>{prose(1)}"}) == NEW
    assert server.stop() == 0
    assert len(server.log.splitlines()) == 1


def test_a_parser_process_that_dies_is_replaced():
    def thread():
        first = parser_process.run(os.getpid)
        with pytest.raises(Unavailable):
            parser_process.run(os._exit, 1)
        assert parser_process.run(os.getpid) not in (first, os.getpid())

    with ThreadPoolExecutor(1) as pool:
        pool.submit(thread).result()
