import asyncio
import base64
import re
import socket
from pathlib import Path

import pytest

from tests.support.processes import run, wait_until
from tests.support.urls import urls
from urlseen import Client, Filter, UrlseenError
from urlseen_service.cli.commands.serve import serve as serve_command


def test_named_filters_have_their_own_settings_and_queue(serve, store):
    server = serve("--store", store, "--capacity", 100)
    settings = {"rules": "aggressive", "removable": True, "expire_after": "30d"}
    assert [server.request("PUT", "/filters/news", settings)[0] for _ in range(2)] == [201, 200]
    status, answer, _ = server.request("PUT", "/filters/news", {"rules": "standard"})
    assert status == 409
    assert "rules aggressive, not standard" in answer["error"]["message"]
    assert server.post("/seen?filter=news", {"url": "http://www.a.example/", "enqueue": True}) == {
        "seen": False
    }
    assert server.post("/check", {"url": "http://www.a.example/"}) == {"seen": False}
    assert server.post("/forget?filter=news", {"urls": ["https://a.example", "https://b.example"]}) == {
        "forgotten": [True, False]
    }
    listed = {x["name"]: (x["capacity"], x["queue"]["pending"]) for x in server.get("/filters")["filters"]}
    assert listed == {"default": (100, 0), "news": (100, 1)}
    assert server.call("DELETE", "/filters/news") == {"deleted": "news"}
    for method, path in (
        ("GET", "/stats?filter=news"),
        ("GET", "/filters/news"),
        ("DELETE", "/filters/news"),
    ):
        assert server.request(method, path)[0] == 404
    assert server.call("PUT", "/filters/news")["queue"]["pending"] == 0


@pytest.mark.parametrize(
    "name", ["..%2Fescape", "%2E%2E", ".hidden", "a%00", "a%0A", "%7Ba%7D", "a*", "n" * 65]
)
def test_a_name_cannot_leave_the_store(server, name):
    assert server.request("PUT", f"/filters/{name}")[0] in (400, 404)
    assert server.request("GET", f"/stats?filter={name}")[0] == 400
    assert [x["name"] for x in server.get("/filters")["filters"]] == ["default"]


def test_filters_are_capped_in_number_and_size(serve):
    server = serve("--capacity", 100, "--max-filters", 2, "--max-total-size", "1MB")
    assert "--max-total-size" in server.request("PUT", "/filters/a", {"capacity": 1e6})[1]["error"]["message"]
    server.call("PUT", "/filters/a")
    assert "--max-filters" in server.request("PUT", "/filters/b")[1]["error"]["message"]


async def test_the_queue_over_http(serve, store):
    server = serve("--store", store, "--capacity", 100)
    waiting = asyncio.create_task(asyncio.to_thread(server.post, "/claim", {"limit": 1, "wait_seconds": 30}))
    await asyncio.sleep(0.1)
    server.post("/seen", {"url": "https://a.example/", "enqueue": True, "payload": {"depth": 1}})
    (claim,) = (await waiting)["claims"]
    assert (claim["url"], claim["payload"], claim["attempt"]) == ("https://a.example/", {"depth": 1}, 1)
    held = {"ids": [claim["id"], "unknown"]}
    assert server.post("/extend", held) == {"extended": 1, "lost": ["unknown"]}
    assert server.post("/release", held | {"error": "404", "fail": True}) == {
        "released": 1,
        "lost": ["unknown"],
    }
    assert server.post("/done", held) == {"done": 0, "lost": held["ids"]}
    assert server.get("/queue?state=failed")["entries"][0]["error"] == "404"
    assert server.post("/queue/retry", {"host": "a.example"}) == {"retried": 1}
    server.post("/seen", {"urls": urls(25), "enqueue": True})
    listed, after = [], ""
    while after is not None:
        page = server.get(f"/queue?host=example.org&limit=10&after={after}")
        listed += [entry["url"] for entry in page["entries"]]
        after = page["next"]
    assert sorted(listed) == sorted(urls(25))
    assert server.post("/queue/drop", {"prefix": "https://example.org/"}) == {"dropped": 25}


def test_snapshots_on_request_and_on_a_schedule(serve, store, tmp_path):
    folder = tmp_path / "snapshots"
    server = serve(
        "--store",
        store,
        "--capacity",
        100,
        "--snapshot-dir",
        folder,
        "--snapshot-every",
        "0.2s",
        "--snapshot-keep",
        2,
    )
    server.post("/seen", {"urls": urls(3), "enqueue": True})
    assert server.request("POST", "/snapshots", {"path": "../elsewhere"})[0] == 400
    saved = server.post("/snapshots")
    assert (Path(saved["path"]).parent, saved["count"], saved["queued"]) == (folder, 3, 3)
    wait_until(lambda: not Path(saved["path"]).exists())
    assert server.stop() == 0
    assert len(list(folder.iterdir())) == 2


def test_a_token_guards_everything_but_health(serve):
    server = serve("--capacity", 10, env={"URLSEEN_TOKEN": "sécret"})
    bearer = {"Authorization": "Bearer sécret".encode()}
    for path, methods in server.call("GET", "/openapi.json", headers=bearer)["paths"].items():
        for method in methods:
            for headers in ({}, {"Authorization": "Bearer wrong"}, {"Authorization": "Basic ?"}):
                status = server.request(method.upper(), re.sub("{.*}", "default", path), headers=headers)[0]
                assert status == (200 if path in ("/healthz", "/readyz") else 401)
    basic = {"Authorization": b"Basic " + base64.b64encode("anyone:sécret".encode())}
    assert server.request("GET", "/", headers=basic)[0] == 200


def test_the_worker_token_crawls_and_reads_and_does_nothing_else(serve):
    server = serve("--capacity", 10, "--removable", "--token", "all", "--worker-token", "some\n")
    worker = {"Authorization": "Bearer some"}
    refused = {
        f"{method.upper()} {path}"
        for path, methods in server.call("GET", "/openapi.json", headers=worker)["paths"].items()
        for method in methods
        if server.request(method.upper(), re.sub("{.*}", "default", path), headers=worker)[0] in (401, 403)
    }
    assert refused == {
        *("PUT /filters/{name}", "DELETE /filters/{name}", "POST /snapshots", "POST /sync", "POST /reset"),
        *("POST /forget", "POST /pages/forget", "POST /records/forget"),
        *("PUT /pages/settings", "PUT /records/settings", "POST /queue/drop", "POST /queue/retry"),
        *("DELETE /queue/blocks", "PUT /hosts/{host}", "DELETE /hosts/{host}", "POST /queue/recover"),
    }
    with Client(server.url, token="some") as client:
        assert client.enqueue(urls(1)) == [False]
        with pytest.raises(UrlseenError, match="the worker token may not use DELETE /filters"):
            client.delete()
        assert client.stats().queue.pending == 1


def test_the_port_that_kubernetes_sets_is_passed_over(monkeypatch):
    for value, port in (("tcp://127.0.0.1:80", 8080), ("81", 81)):
        monkeypatch.setenv("URLSEEN_PORT", value)
        assert serve_command.make_context("serve", []).params["port"] == port


@pytest.mark.parametrize(
    ("headers", "status"),
    [
        ({"Origin": "https://elsewhere.example"}, 403),
        ({"Origin": "null"}, 403),
        ({"Origin": "https://sibling.example", "Sec-Fetch-Site": "same-site"}, 403),
        ({"Origin": "https://proxy.example", "Sec-Fetch-Site": "same-origin"}, 200),
        ({"Host": "rebound.example", "Sec-Fetch-Site": "same-origin"}, 403),
        ({"Origin": "http://127.0.0.1:1"}, 403),
        ({"Host": "rebound.example", "Origin": "http://rebound.example"}, 403),
        ({"Host": "localhost:8080", "Origin": "http://localhost:8080"}, 200),
        ({"Host": "[::1]:8080"}, 200),
    ],
)
def test_a_web_page_from_elsewhere_cannot_drive_the_server(server, headers, status):
    assert server.request("POST", "/check", {"keys": []}, headers)[0] == status


def test_a_server_that_cannot_start_says_why_in_one_line_and_leaves_the_data(tmp_path):
    Filter(tmp_path / "old", capacity=100).close()
    before = (tmp_path / "old/default.bloom").read_bytes()
    with socket.create_server(("127.0.0.1", 0)) as taken:
        for flags, cause in [
            (["--port", taken.getsockname()[1]], "address already in use"),
            (["--host", "0.0.0.0"], "--token"),
            (["--worker-token", "w"], "unless --token is set"),
            (["--worker-token", "w", "--token", "w"], "to another secret"),
            (["--token", " "], "blank"),
            (["--store", "memory", "--workers", 2], "cannot share"),
            (["--store", "old", "--hash", "murmur3"], "hash md5-sha1, not murmur3"),
            (["--error-rate", 2], "error_rate"),
        ]:
            result = run("serve", "--port", 0, *flags, cwd=tmp_path)
            assert (result.returncode, len(result.stderr.splitlines())) == (1, 1)
            assert cause in result.stderr
    assert [path.name for path in tmp_path.iterdir()] == ["old"]
    assert (tmp_path / "old/default.bloom").read_bytes() == before
