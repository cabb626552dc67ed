"""The record routes of a real server."""

import pytest

from tests.records.tables import dicts
from tests.support.processes import Server, run
from urlseen import Filter

NEW = {"seen": False, "match": None}
HERON, OKAFOR, HERON_AGAIN, *_ = dicts()


@pytest.fixture(scope="module")
def server():
    with Server("--store", "memory", "--capacity", 1000) as server:
        yield server


def test_seen_check_and_forget(server):
    assert server.post("/records/check", {"id": "z", "record": HERON}) == NEW
    for _ in range(2):
        assert server.post("/records/seen", {"id": "a", "record": HERON}) == NEW
        assert server.post("/records/seen", {"id": "b", "record": HERON_AGAIN})["match"]["id"] == "a"
    assert server.post("/records/forget", {"ids": ["a", "b"]}) == {"forgotten": 1}
    assert server.post("/records/check", {"id": "b", "record": HERON}) == NEW


def test_a_refused_record_is_null_in_its_batch(server):
    batch = [{"id": "long", "record": {"text": "x" * 30_000}}, {"id": "c", "record": OKAFOR}]
    answer = server.post("/records/seen", {"records": batch})
    assert answer["results"] == [None, NEW]
    assert [(error["index"], error["code"]) for error in answer["errors"]] == [(0, "too_large")]


@pytest.mark.parametrize(
    ("body", "status"),
    [
        ({"record": {}}, 400),
        ({"id": "a", "record": "text"}, 400),
        ({"id": "a", "record": {}, "records": []}, 400),
        ({"id": "a", "record": {"text": "x" * 30_000}}, 413),
    ],
    ids=["no id", "no object", "both forms", "long"],
)
def test_a_bad_request_is_refused(server, body, status):
    assert server.request("POST", "/records/seen", body)[0] == status


def test_each_filter_has_its_own_settings(server):
    server.call("PUT", "/filters/strict")
    settings = server.call("PUT", "/records/settings?filter=strict", {"threshold": 0.99})
    assert settings == server.get("/records/settings?filter=strict") != server.get("/records/settings")
    assert server.request("PUT", "/records/settings?filter=strict", {"threshold": 0.5})[0] == 409
    assert server.request("PUT", "/records/settings?filter=strict", {"threshold": 5})[0] == 400


@pytest.mark.parametrize("kind", ["folder", "redis"])
def test_a_filter_deleted_or_replaced_elsewhere_matches_nothing(serve, new_store, kind):
    store = new_store(kind)
    first, second = (serve("--store", store, "--capacity", 1000) for _ in range(2))

    def seen(id):
        return second.request("POST", "/records/seen?filter=crawl", {"id": id, "record": HERON})[:2]

    for id in "ab":
        first.call("PUT", "/filters/crawl")
        assert seen(id) == (200, NEW)
        first.call("DELETE", "/filters/crawl")
    assert seen("c")[0] == 404


@pytest.mark.parametrize(("source", "target"), [("folder", "redis"), ("redis", "folder")])
def test_records_survive_a_kill_and_travel_in_a_snapshot(serve, new_store, tmp_path, source, target):
    source, target, snapshot = new_store(source), new_store(target), tmp_path / "saved.snapshot"
    server = serve("--store", source, "--capacity", 1000)
    server.call("PUT", "/records/settings", {"ignore": ["opened"]})
    server.post("/records/seen", {"records": [{"id": str(n), "record": x} for n, x in enumerate(dicts())]})
    expected = server.post("/records/check", {"id": "x", "record": HERON_AGAIN})["match"]
    server.kill()
    run("snapshot", snapshot, "--store", source, check=True)
    run("restore", snapshot, "--store", target, check=True)
    with Filter(target) as restored:
        match = restored.records.check("x", HERON_AGAIN).match
        assert {"id": match.id, "similarity": match.similarity} == expected
        assert restored.records.settings.ignore == ["opened"]
