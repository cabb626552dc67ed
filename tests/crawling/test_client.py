"""Both clients against a real server: asking about URLs, and how calls travel."""

import asyncio
import json
import multiprocessing
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

import urlseen
from tests.support.clients import A, B, C, result, urls
from tests.support.redis_servers import free_port
from tests.support.sites import Answer
from urlseen import AsyncClient, Client
from urlseen.api.limits import MAX_BATCH, MAX_BODY_BYTES, MAX_URL_BYTES, RECEIPT_SECONDS


async def test_seen_check_and_forget(connect):
    client = connect()
    assert await result(client.check(A)) is False
    assert await result(client.seen(A)) is False
    assert await result(client.seen("HTTPS://example.org/a#top")) is True
    assert await result(client.seen_many(iter([A, B, B, "nonsense"]))) == [True, False, True, None]
    assert await result(client.seen_many(keys=["k", "k"])) == [False, True]
    assert await result(client.forget(A)) is True
    assert await result(client.forget_many([A, B])) == [False, True]
    assert await result(client.check_many([A, B])) == [False, False]
    assert await result(client.explain(["HTTPS://example.org/a#top", ""])) == [A, None]
    assert await result(client.seen_many([])) == []


async def test_filters(connect, name):
    client = connect(filter=name + "-2")
    with pytest.raises(urlseen.UnknownFilter):
        await result(client.seen(A))
    assert (await result(client.create(capacity=100, grow=False))).name == name + "-2"
    assert name + "-2" in [stats.name for stats in await result(client.filters())]
    with pytest.raises(urlseen.Conflict):
        await result(client.create(rules="aggressive"))
    with pytest.raises(urlseen.FilterFull):
        await result(client.seen_many(urls(5000)))
    await result(client.delete())
    with pytest.raises(urlseen.UnknownFilter):
        await result(client.stats())


async def test_a_filters_name_stays_a_name(connect, name):
    for trick in (f"{name}&filter={name}", f"../filters/{name}", f"{name}#", f"{name}\r\n", "..", ""):
        with pytest.raises(urlseen.UrlseenError):
            await result(connect(filter=trick).delete())
    assert await result(connect().seen(A)) is False


async def test_a_bad_url_fails_alone(connect):
    client = connect()
    too_long = A + "x" * MAX_URL_BYTES
    batch = [A, "\ud800", too_long, "x" * MAX_BODY_BYTES, B]
    assert await result(client.seen_many(batch)) == [False, None, None, None, False]
    with pytest.raises(urlseen.InvalidInput) as refusal:
        await result(client.seen("ftp://example.org/"))
    assert refusal.value.code == "invalid_url"
    with pytest.raises(urlseen.TooLarge):
        await result(client.seen(too_long))


async def test_misuse_is_named_and_records_nothing(connect):
    client = connect()
    for call, cause in [
        (lambda: client.seen_many(A), "must be a list"),
        (lambda: client.seen_many([A], keys=[A]), "either urls or keys"),
        (lambda: client.seen(None), "must be a str"),
        (lambda: client.enqueue([A, B], payloads=[1]), "equally long"),
        (lambda: client.enqueue([A], payloads=[object()]), "JSON"),
        (lambda: client.seen_many([A], idempotency_key="a\r\nX: y"), "one line"),
    ]:
        with pytest.raises(urlseen.InvalidInput, match=cause):
            await result(call())
    assert await result(client.check(A)) is False


@pytest.mark.parametrize(
    "options",
    [
        {"server": "127.0.0.1:8080"},
        {"server": "http://127.0.0.1:port"},
        {"server": "redis://127.0.0.1:6379"},
        {"server": "http://user:secret@127.0.0.1"},
        {"token": "secret\n"},
        {"retry_seconds": RECEIPT_SECONDS},
    ],
)
def test_bad_options_are_refused_at_once_without_showing_secrets(options):
    with pytest.raises(urlseen.InvalidInput) as refusal:
        Client(**options)
    assert "secret" not in str(refusal.value)


def test_batches_past_the_limits_are_split(client):
    client.create(capacity=200_000)
    many = urls(MAX_BATCH + 1)
    assert client.seen_many([*many, "bad", many[0]]) == [False] * len(many) + [None, True]
    large = [f"{number}{'x' * 60_000}" for number in range(MAX_BODY_BYTES // 60_000 + 1)]
    assert client.seen_many(keys=large) == [False] * len(large)


@pytest.mark.parametrize("lost", [1, 3])
async def test_a_lost_reply_does_not_turn_new_into_seen(connect, proxy, lost):
    client = connect(proxy.url)
    await result(client.queue.claim())
    proxy.requests, proxy.replies_to_lose = 0, lost
    assert await result(client.seen(A)) is False
    proxy.replies_to_lose = lost
    assert await result(client.enqueue([A, B], force=[True, False])) == [True, False]
    assert proxy.requests == 2 * (lost + 1)
    assert (await result(client.stats())).queue.pending == 2


async def test_a_call_that_gave_up_can_be_repeated_under_its_key(connect, proxy):
    client = connect(proxy.url, retry_seconds=0)
    proxy.replies_to_lose = 2
    with pytest.raises(urlseen.Unavailable):
        await result(client.seen_many([A], idempotency_key="mine"))
    assert await result(client.seen_many([A], idempotency_key="mine")) == [False]
    assert await result(client.seen_many([A])) == [True]


async def test_a_stale_connection_is_no_outage(connect, proxy):
    client = connect(proxy.url, retry_seconds=0)
    await result(client.seen(A))
    proxy.close_connections()
    assert await result(client.seen(B)) is False


async def test_errors_name_their_cause(connect, host):
    nobody = f"http://127.0.0.1:{free_port()}"
    with pytest.raises(urlseen.Unavailable, match=nobody):
        await result(connect(nobody, retry_seconds=0.1).stats())

    lost = Answer(503, '{"error": {"code": "data_lost", "message": "Restore it."}}')
    pages = {"html": Answer(body="<html>"), "lost": lost, "proxy": Answer(502, "Bad gateway")}
    pages["slow"] = lambda request: time.sleep(1) or Answer()
    site = host({f"/under/stats?filter={name}": answer for name, answer in pages.items()})
    for name, kind, cause in [
        ("html", urlseen.UrlseenError, "not as urlseen does"),
        ("lost", urlseen.DataLost, "Restore it."),
        ("proxy", urlseen.Unavailable, "502"),
        ("slow", urlseen.Unavailable, "timed out"),
    ]:
        with pytest.raises(kind, match=cause):
            await result(connect(site.url + "/under/", name, retry_seconds=0.3, timeout_seconds=0.5).stats())
    assert site.hits["/under/stats?filter=lost"] == 1
    assert site.hits["/under/stats?filter=proxy"] > 1


def test_a_call_outlasts_a_restart_and_sends_its_token(serve, tmp_path):
    server = serve("--store", tmp_path / "store", "--capacity", 1000, "--token", "the-right-one")
    with Client(server.url, token="the-right-one") as client, ThreadPoolExecutor() as threads:
        client.seen(A)
        server.kill()
        answers = threads.submit(client.seen_many, [A, B])
        server.start()
        assert answers.result() == [True, False]
    with Client(server.url) as stranger, pytest.raises(urlseen.UrlseenError, match="token"):
        stranger.seen(A)


async def test_concurrent_calls_share_a_request_and_keep_their_own_answers(client, proxy, name):
    client.create()
    async with AsyncClient(proxy.url, name) as shared:
        cancelled = asyncio.create_task(shared.seen(C))
        calls = asyncio.gather(*map(shared.seen, [*urls(500), "bad", *urls(500)]), return_exceptions=True)
        asyncio.get_running_loop().call_soon(cancelled.cancel)
        answers = await calls
    assert isinstance(answers.pop(500), urlseen.InvalidInput)
    assert answers == [False] * 500 + [True] * 500
    assert proxy.requests == 1
    assert client.check(C) is False


def test_threads_share_requests_and_each_url_is_new_once(client, proxy, name):
    client.create()
    proxy.delay_seconds = 0.01
    with Client(proxy.url, name) as shared, ThreadPoolExecutor(32) as threads:
        answers = list(threads.map(shared.seen, urls(200) * 2))
    assert [answers[number] + answers[200 + number] for number in range(200)] == [1] * 200
    assert proxy.requests < 200


@pytest.mark.filterwarnings("ignore:.*fork.*:DeprecationWarning")
def test_a_forked_child_uses_neither_its_parents_connection_nor_its_claims(client, proxy, name):
    client.create()
    with Client(proxy.url, name) as parent:
        parent.enqueue([A])
        parent.queue.claim()

        def child():
            assert parent.seen(B) is False
            parent.close()

        process = multiprocessing.get_context("fork").Process(target=child)
        process.start()
        process.join()
        assert process.exitcode == 0
        assert parent.seen(B) is True
        assert len(proxy.connections) == 2
        assert parent.stats().queue.claimed == 1


WITHOUT_THE_CORE = """
import asyncio, sys

sys.modules.update(dict.fromkeys(["fcntl", "numpy", "redis", "urlseen.core.engine", "urlseen_bloom.kernel"]))
from urlseen import AsyncClient, Client

with Client(*sys.argv[1:]) as client:
    client.create(capacity=100)
    client.enqueue(["https://example.org/"])
    print(client.stats().count, "aiohttp" in sys.modules)

async def main():
    async with AsyncClient(*sys.argv[1:]) as client, client.claims() as claims:
        print([claim.url async for claim in claims])

asyncio.run(main())

import urlseen.crawlee

names = (name.replace(".api.", ".") for name, x in sys.modules.items() if x and name.startswith("urlseen"))
ours = {".".join(name.split(".")[:2]) for name in names} - {"urlseen.api"}
print(*sorted(name.partition(".")[2] for name in ours if "." in name))
"""


def test_the_clients_need_nothing_of_the_core_or_of_unix(server, name):
    ran = subprocess.run([sys.executable, "-c", WITHOUT_THE_CORE, server.url, name], capture_output=True)
    assert ran.stdout.decode().splitlines() == [
        "1 False",
        "['https://example.org/']",
        "client crawlee errors host_errors limits matches messages operating waiting",
    ], ran.stderr.decode()


async def test_a_reply_that_trickles_in_times_out(connect, host):
    def trickle(request):
        request.wfile.write(b"HTTP/1.1 200 OK\r\nContent-Length: 40\r\n\r\n")
        for _ in range(38):
            time.sleep(0.05)
            request.wfile.write(b" ")
        request.wfile.write(b"{}")
        return Answer()

    def until_closed(request):
        request.wfile.write(b'HTTP/1.1 200 OK\r\nConnection: close\r\n\r\n{"seen":[false]}')
        raise ConnectionAbortedError

    site = host({"/check?filter=slow": trickle, "/check?filter=closing": until_closed})
    with pytest.raises(urlseen.Unavailable, match="timed out"):
        await result(connect(site.url, "slow", timeout_seconds=0.3, retry_seconds=0).check_many([A]))
    assert await result(connect(site.url, "closing").check_many([A])) == [False]


async def test_requests_shrink_to_a_proxys_limit(connect, host, server, name):
    def relay(request):
        if len(request.body) > 4000:
            return Answer(413, "<h1>Too large</h1>")
        status, answer, _ = server.request("POST", request.path, request.body, dict(request.headers))
        return Answer(status, json.dumps(answer))

    site = host({f"{route}?filter={name}": relay for route in ("/seen", "/exchange")})
    client = connect(site.url)
    assert await result(client.enqueue([*urls(500), "bad"], payloads=range(501))) == [False] * 500 + [None]
    assert await result(client.seen_many(urls(600))) == [True] * 500 + [False] * 100
    with pytest.raises(urlseen.TooLarge, match="client_max_body_size"):
        await result(client.enqueue([A], payloads=["x" * 5000]))
    queued = await result(connect().queue.entries())
    assert {entry.url: entry.payload for entry in queued} == dict(zip(urls(500), range(500), strict=True))
