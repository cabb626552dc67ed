"""No fault between us and Redis turns "new" into "seen", and none is silent."""

import signal
from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.support.nginx import self_signed
from tests.support.processes import run, wait_until
from tests.support.proxy import LossyProxy
from tests.support.redis_servers import Redis, free_port
from tests.support.urls import in_batches, urls
from urlseen import DataLost, Filter, InvalidInput, Unavailable, UnknownFilter

pytestmark = pytest.mark.usefixtures("needs_redis")


@pytest.fixture
def redis():
    with Redis() as server:
        yield server


def failure(server, path="/seen", body=None):
    status, answer, headers = server.request("POST", path, body or {"urls": urls(50, 10**6)})
    assert (status, headers["Retry-After"]) == (503, "1")
    return answer["error"]


@pytest.mark.parametrize("removable", [False, True])
@pytest.mark.parametrize("enqueue", [False, True])
def test_whichever_reply_is_lost_no_url_is_only_seen(redis, enqueue, removable):
    with LossyProxy(redis.port) as proxy:
        for step in range(1, 16):
            address = f"redis://127.0.0.1:{proxy.port}?prefix=p{step}"
            with Filter(address, capacity=30, removable=removable) as seen:
                record = seen.enqueue if enqueue else seen.seen_many
                record(urls(20))
                batch = urls(20, 20)  # This one makes the filter grow.
                proxy.lose_at = proxy.requests + step
                try:
                    answers = record(batch)
                except Unavailable:
                    answers = record(batch)
                proxy.lose_at = None
                if enqueue:
                    assert sorted(entry.url for entry in seen.queue.entries()) == sorted(urls(40))
                else:
                    assert answers == [False] * 20
                assert all(seen.check_many(batch))


def test_four_servers_racing_through_growth_say_new_once(redis, serve):
    with ThreadPoolExecutor(4) as threads:
        flags = ("--store", redis.url, "--capacity", 500, "--error-rate", 1e-9)
        servers = list(threads.map(lambda _: serve(*flags), range(4)))

        def race(server):
            return [
                x
                for batch in in_batches(urls(8000), 200)
                for x in server.post("/seen", {"urls": batch})["seen"]
            ]

        assert {answers.count(False) for answers in zip(*threads.map(race, servers), strict=True)} == {1}
    assert servers[0].get("/stats")["layers"] >= 4
    retry = {"Idempotency-Key": "across"}
    for server in servers:
        assert server.post("/seen", {"url": "https://once.example/"}, retry) == {"seen": False}


@pytest.mark.parametrize("loss", ["flush", "restart", "evict bits"])
def test_a_running_server_notices_lost_data_and_says_how_to_go_on(redis, serve, loss):
    server = serve("--store", redis.url, "--capacity", 1000)
    server.post("/seen", {"urls": urls(10)})
    if loss == "flush":
        redis.client.flushall()
    elif loss == "restart":
        redis.kill()
        redis.start()
    else:
        redis.client.delete(*redis.client.keys("*:bits:*"))
    for body in (None, {"urls": urls(10)}):
        error = failure(server, body=body)
        assert error["code"] == "data_lost"
        assert "urlseen restore" in error["message"]
    assert server.request("GET", "/readyz")[0] == 503
    assert server.get("/healthz")
    server.call("DELETE", "/filters/default")
    server.call("PUT", "/filters/default")
    assert server.post("/seen", {"urls": urls(2)}) == {"seen": [False, False]}
    assert server.get("/readyz")


def test_after_an_empty_restart_deleting_the_filter_on_one_server_frees_them_all(redis, serve):
    first, second = (serve("--store", redis.url, "--capacity", 100) for _ in range(2))
    redis.kill()
    redis.start()
    assert failure(first)["code"] == "data_lost"
    second.call("DELETE", "/filters/default")
    assert first.get("/readyz")
    second.call("PUT", "/filters/default")
    assert first.post("/seen", {"urls": urls(2)}) == {"seen": [False, False]}


def test_an_evicted_queue_is_noticed_and_can_be_recovered(redis):
    with Filter(redis.url, capacity=100) as seen:
        seen.enqueue(urls(5))
        redis.client.delete(*redis.client.keys("*:inbox"), *redis.client.keys("*:values"))
        for attempt in (seen.queue.claim, lambda: seen.enqueue(urls(1, 5))):
            with pytest.raises(DataLost, match="urlseen queue recover"):
                attempt()
        assert not seen.check(urls(1, 5)[0])
        assert run("queue", "recover", "--store", redis.url).returncode == 0
        assert seen.enqueue(urls(1, 5)) == [False]
        assert [claim.url for claim in seen.queue.claim().claims] == urls(1, 5)


def test_going_back_to_an_older_dump_is_logged_and_empties_the_cache(redis, caplog):
    with Filter(redis.url, capacity=100) as seen:
        seen.seen_many(urls(2))
        redis.client.save()
        seen.seen_many(urls(4))
        redis.kill()
        redis.start()
        assert seen.check_many(urls(4)) == [True, True, False, False]
    assert "went back to older data" in caplog.text


@pytest.mark.parametrize("fault", ["down", "hung", "full"])
def test_an_outage_is_a_503_and_passes_unaided(serve, fault):
    with Redis("--appendonly", "yes", "--appendfsync", "always") as redis:
        server = serve("--store", f"{redis.url}?socket_timeout=1", "--capacity", 1000)
        assert "WARNING" not in server.log
        server.post("/seen", {"urls": urls(10)})
        begin, end = {
            "down": (redis.kill, redis.start),
            "hung": (
                lambda: redis.process.send_signal(signal.SIGSTOP),
                lambda: redis.process.send_signal(signal.SIGCONT),
            ),
            "full": (
                lambda: redis.client.config_set("maxmemory", 1),
                lambda: redis.client.config_set("maxmemory", 0),
            ),
        }[fault]
        begin()
        assert failure(server)["code"] == ("store_full" if fault == "full" else "unavailable")
        if fault == "full":
            assert server.post("/check", {"urls": urls(2, 9)})["seen"] == [True, False]
        end()
        wait_until(lambda: server.request("GET", "/readyz")[0] == 200)
        assert (
            server.post("/seen", {"urls": urls(10) + urls(50, 10**6)})["seen"] == [True] * 10 + [False] * 50
        )


def test_risky_settings_are_named_at_start(redis, serve):
    redis.client.config_set("maxmemory-policy", "allkeys-lru")
    log = serve("--store", redis.url, "--capacity", 10).log
    assert "allkeys-lru" in log
    assert "no persistence" in log


def test_repeats_do_not_reach_the_bits_and_a_deleted_filter_is_honoured_at_once(redis, serve):
    server = serve("--store", redis.url, "--capacity", 1000)
    with Filter(redis.url) as seen:
        seen.seen_many(urls(500))
        redis.client.config_resetstat()
        assert all(seen.seen_many(urls(500)))
        assert redis.client.info()["total_net_input_bytes"] < 2000
        server.call("DELETE", "/filters/default")
        with pytest.raises(UnknownFilter):
            seen.check(urls(1)[0])
    assert not redis.client.keys("*:data:*")


def test_an_acl_user_over_tls_works_and_its_password_is_never_shown(serve, tmp_path):
    (certificate, key), port = self_signed(tmp_path), free_port()
    tls = [
        "--tls-port",
        port,
        "--tls-cert-file",
        certificate,
        "--tls-key-file",
        key,
        "--tls-auth-clients",
        "no",
    ]
    user = ["--user", "crawler", "on", ">s3cret/@", "~team:*", "+@all", "-@dangerous"]
    with Redis(*tls, *user, "--requirepass", "other") as redis:
        address = f"rediss://crawler:s3cret%2F%40@127.0.0.1:{port}/1?prefix=team&ssl_ca_certs={certificate}"
        server = serve("--store", address, "--capacity", 100)
        assert server.post("/seen", {"url": "https://a.example/", "enqueue": True}) == {"seen": False}
        assert server.post("/claim")["unfinished"] == 1
        shown = [server.get("/stats"), server.get("/metrics")]
        wrong = run("stats", "--store", address.replace("s3cret", "s3cretX"))
        assert "refused the user name or password" in wrong.stderr
        redis.kill()
        shown += [
            failure(server),
            server.log,
            wrong.stderr,
            run("stats", "--store", "redis://:s3cret/x@h").stderr,
        ]
    assert "s3cret" not in str(shown)


@pytest.mark.parametrize(
    "address",
    [
        "redis://127.0.0.1:port",
        "redis://127.0.0.1?prefix={a}",
        "redis://127.0.0.1?retry=1",
        "http://127.0.0.1",
    ],
)
def test_a_bad_address_is_refused(address):
    with pytest.raises(InvalidInput):
        Filter(address)
