import asyncio
import gzip
import json
import socket
import time

import aiohttp
import pytest

from tests.support.processes import wait_until
from tests.support.urls import in_batches, urls
from urlseen import Filter
from urlseen.api import limits
from urlseen.core.recording import Recording
from urlseen.stores.receipts import Receipt

TEXT = {"Content-Type": "text/plain; charset=utf-8"}
GZIP = {"Content-Encoding": "gzip"}
UNRECORDED = "https://unrecorded.example/"


def test_one_url_a_batch_and_opaque_keys(server):
    assert server.post("/seen", {"url": "https://one.example"}) == {"seen": False}
    assert server.post("/seen", {"url": "https://ONE.example/#top"}) == {"seen": True}
    assert server.post("/seen", {"keys": ["k", "K", "k"]}) == {"seen": [False, False, True]}
    assert server.post("/seen", {"urls": []}) == {"seen": []}
    explained = server.post("/check", {"url": "https://one.example?", "explain": True})
    assert explained == {"seen": True, "key": "https://one.example/"}
    explained = server.post("/check", {"urls": ["x", "https://two.example"], "explain": True})
    assert (explained["seen"], explained["keys"]) == ([None, False], [None, "https://two.example/"])


def test_an_invalid_url_fails_alone(server):
    longest = "https://long.example/".ljust(limits.MAX_URL_BYTES, "a")
    answer = server.post(
        "/seen", {"urls": ["mailto:a@b", longest, "https://x.example/\ud800", longest + "a"]}
    )
    assert answer["seen"] == [None, False, None, None]
    assert [(x["index"], x["code"]) for x in answer["errors"]] == [
        (0, "invalid_url"),
        (2, "invalid_url"),
        (3, "too_large"),
    ]


def test_plain_text_as_people_save_it(server):
    saved = "\ufeffURL\r\n\r\nhttps://text.example/a\r\n  \r\nhttps://text.example/\u2028b\r\n".encode()
    assert server.post("/seen", saved, TEXT) == {"seen": [False, False]}
    assert server.post("/seen", gzip.compress(saved), TEXT | GZIP) == {"seen": [True, True]}
    assert server.post("/check", b"https://text.example/a\nhttps://text.example/\xff", TEXT)["seen"] == [
        True,
        None,
    ]
    assert server.post("/check", b'\xef\xbb\xbf{"url": "https://text.example/a"}') == {"seen": True}


@pytest.mark.parametrize(
    ("body", "headers", "status", "cause"),
    [
        pytest.param(b"", {}, 400, "give one of", id="empty"),
        pytest.param(b'{"url": ', {}, 400, "not JSON", id="cut"),
        pytest.param(b'{"url": "\xff"}', {}, 400, "not JSON", id="not utf-8"),
        pytest.param(b'{"url": NaN}', {}, 400, "not JSON", id="nan"),
        pytest.param(b"[]", {}, 400, "Expected `object`", id="array"),
        pytest.param({"url": 5}, {}, 400, "$.url", id="number"),
        pytest.param({"url": "ftp://a.example/"}, {}, 400, "ftp://a.example/", id="invalid"),
        pytest.param({"urls": [UNRECORDED, None]}, {}, 400, "$.urls[1]", id="null"),
        pytest.param({"url": UNRECORDED, "colour": 1}, {}, 400, "colour", id="unknown field"),
        pytest.param({"url": UNRECORDED, "\ud800": 1}, {}, 400, "", id="surrogate field"),
        pytest.param({"url": UNRECORDED, "urls": []}, {}, 400, "give one of", id="both"),
        pytest.param({"urls": [UNRECORDED], "keys": ["a"]}, {}, 400, "only to enqueue", id="keys"),
        pytest.param({"urls": [UNRECORDED], "priority": 1}, {}, 400, "enqueue", id="no enqueue"),
        pytest.param(
            {"urls": [UNRECORDED], "enqueue": True, "payloads": []}, {}, 400, "one for each", id="payloads"
        ),
        pytest.param(
            {"url": UNRECORDED, "enqueue": True, "payload": "\ud800"}, {}, 400, "payload", id="payload"
        ),
        pytest.param(b'{"payload":' + b"[" * 100_000, {}, 400, "nested", id="deep"),
        pytest.param({"url": UNRECORDED + "a" * limits.MAX_URL_BYTES}, {}, 413, "65,536", id="long"),
        pytest.param({"urls": [UNRECORDED] * (limits.MAX_BATCH + 1)}, {}, 413, "100,000", id="many"),
        pytest.param(b"", {"Content-Length": str(2**40)}, 413, "33,554,432", id="huge"),
        pytest.param(b"nonsense", GZIP, 400, "gzip", id="bad gzip"),
        pytest.param(gzip.compress(b" " * (limits.MAX_BODY_BYTES + 1), 1), GZIP, 413, "inflated", id="bomb"),
        pytest.param(b"{}", {"Content-Encoding": "br"}, 415, "gzip", id="encoding"),
        pytest.param({"url": UNRECORDED}, {"Idempotency-Key": "k" * 201}, 400, "Idempotency-Key", id="key"),
    ],
)
def test_bad_input_is_a_4xx_that_names_the_cause_and_records_nothing(server, body, headers, status, cause):
    answered, answer, _ = server.request("POST", "/seen", body, headers)
    assert answered == status
    assert cause in answer["error"]["message"]
    assert server.post("/check", {"url": UNRECORDED}) == {"seen": False}


@pytest.mark.parametrize(
    ("method", "path", "status"),
    [
        ("GET", "/seen", 405),
        ("GET", "/nowhere", 404),
        ("POST", "/seen?filtre=a", 400),
        ("POST", "/seen?filter=a", 404),
    ],
)
def test_a_wrong_route_or_filter_is_answered_in_our_form(server, method, path, status):
    answered, answer, _ = server.request(method, path, {"url": UNRECORDED})
    assert (answered, set(answer["error"])) == (status, {"code", "message"})


def test_the_largest_batch_is_taken(server):
    assert (
        server.post("/seen", {"urls": urls(limits.MAX_BATCH, host="large.example")})["seen"].count(True) <= 1
    )


def test_a_stalled_body_is_a_408_and_broken_http_stays_out_of_the_log(server):
    for request in (
        b"Content-Length: 50\r\n\r\n{",
        b"Transfer-Encoding: chunked\r\n\r\nzz\r\n",
        b"Bad Header\r\n\r\n",
    ):
        with socket.create_connection(("127.0.0.1", server.port)) as connection:
            connection.sendall(b"POST /seen HTTP/1.1\r\nHost: localhost\r\n" + request)
            assert connection.recv(4096).split()[1] == (b"408" if b"Length" in request else b"400")


@pytest.mark.parametrize("enqueue", [False, True])
def test_a_retry_hears_the_first_answer_even_after_a_crash(serve, store, enqueue):
    server = serve("--store", store, "--capacity", 100)
    server.post("/seen", {"urls": urls(1)})
    body = {"urls": urls(3)} | ({"enqueue": True, "force": [True, False, False]} if enqueue else {})
    first = {"Idempotency-Key": "first"}
    assert server.post("/seen", body, first) == {"seen": [True, False, False]}
    if store != "memory":
        server.kill()
        server.start()
    assert server.post("/seen", body, first) == {"seen": [True, False, False]}
    assert server.get("/stats")["queue"]["pending"] == 3 * enqueue
    assert server.post("/seen", {"urls": urls(3)}, {"Idempotency-Key": "second"}) == {"seen": [True] * 3}
    status, answer, _ = server.request("POST", "/seen", {"url": UNRECORDED}, first)
    assert (status, answer["error"]["code"]) == (409, "idempotency_key_reused")
    assert server.post("/check", {"url": UNRECORDED}) == {"seen": False}
    assert server.get("/stats")["count"] == 3


def test_receipts_expire(store, monkeypatch):
    monkeypatch.setattr(limits, "RECEIPT_SECONDS", 1)
    with Filter(store, capacity=10) as seen:
        engine, receipt = seen._engine, Receipt.of("key", b"body")
        recordings = [Recording(engine.batch(urls(1)), receipt)]
        assert engine.record(recordings) == engine.record(recordings) == [b"\1"]
        wait_until(lambda: engine.record(recordings) == [b"\0"])


async def test_workers_and_another_process_on_the_folder_say_new_once(serve, tmp_path):
    server = serve("--store", tmp_path, "--workers", 3, "--capacity", 200, "--error-rate", 1e-9)
    batches = in_batches(urls(6000), 100)

    async def over_http():
        async with aiohttp.ClientSession(
            server.url, connector=aiohttp.TCPConnector(force_close=True)
        ) as session:
            return [
                x
                for batch in batches
                for x in (await (await session.post("/seen", json={"urls": batch})).json())["seen"]
            ]

    def in_process():
        with Filter(tmp_path) as seen:
            return [x for batch in batches if not time.sleep(0.01) for x in seen.seen_many(batch)]

    callers = await asyncio.gather(*(over_http() for _ in range(5)), asyncio.to_thread(in_process))
    assert {answers.count(False) for answers in zip(*callers, strict=True)} == {1}
    counted = [line for line in server.get("/metrics").splitlines() if line.startswith("urlseen_urls_total")]
    assert sum(float(line.split()[-1]) for line in counted) == 5 * 6000


@pytest.mark.parametrize("workers", [1, 2])
def test_sigterm_lets_a_request_finish_and_syncs(serve, tmp_path, workers):
    server = serve("--store", tmp_path, "--capacity", 100, "--workers", workers)
    body = json.dumps({"url": "https://last.example/"}).encode()
    with socket.create_connection(("127.0.0.1", server.port)) as connection:
        head = b"POST /seen HTTP/1.1\r\nHost: localhost\r\nExpect: 100-continue\r\nContent-Length: %d\r\n\r\n"
        connection.sendall(head % len(body))
        assert b"100 Continue" in connection.recv(4096)
        told_at = time.time()
        server.process.terminate()
        time.sleep(0.3)
        connection.sendall(body)
        assert connection.recv(4096).endswith(b'{"seen":false}')
    assert server.process.wait(30) == 0
    with Filter(tmp_path) as seen:
        assert "https://last.example/" in seen
        assert seen.stats().last_sync > told_at
