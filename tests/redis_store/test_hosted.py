"""Redis as providers and operators run it: locked down, behind a name, watched by Sentinels, or old."""

import contextlib
import re
import signal
from pathlib import Path

import pytest

from tests.support import failovers
from tests.support.cluster_faults import cut_off_replica
from tests.support.processes import run, wait_until
from tests.support.prose import prose
from tests.support.proxy import Proxy
from tests.support.redis_servers import Cluster, Redis, Replicated, Sentinels, free_port
from tests.support.urls import urls
from urlseen import Filter, InvalidInput, Unavailable
from urlseen_bloom.redis.abilities import NEEDED
from urlseen_bloom.redis.wire import Wire

pytestmark = pytest.mark.usefixtures("needs_redis")

ROOT = Path(__file__).parent.parent.parent
OLD_REDIS = ROOT / ".tools/redis6/bin/redis-server"
DOCUMENTED_ACL = re.search(r"^ACL SETUSER .*", (ROOT / "docs/redis.md").read_text(), re.MULTILINE)[0]


def in_the_end(work):
    def attempt():
        with contextlib.suppress(Unavailable):
            return [work()]

    return wait_until(attempt)[0]


def add_user(node, *changes):
    node.client.execute_command(*DOCUMENTED_ACL.split(), *changes)


def as_user(url):
    return url.replace("://", "://urlseen:PASSWORD@")


def use_everything(address, folder):
    with Filter(address, capacity=20, removable=True) as seen:
        assert seen.enqueue(urls(60)) == [False] * 60
        assert seen.forget(urls(1)[0])
        first, second, third = seen.queue.claim(3).claims
        seen.hosts.set("*", delay_seconds=1, budget=99)
        assert [host.claimed for host in seen.hosts.list(sort="pending")] == [3]
        seen.queue.done([first.id], again_seconds=60)
        seen.queue.release([second.id], fail=True)
        seen.queue.extend([third.id])
        assert seen.queue.retry() == 1
        assert not seen.pages.seen("a", prose(1))
        assert seen.pages.seen("b", prose(1))
        assert not seen.records.seen("a", {"name": "Ada"})
        assert seen.stats().queue.scheduled == 1
    for command in ("snapshot", folder / "saved"), ("restore", folder / "saved", "--replace"):
        assert (result := run(*command, "--store", address)).returncode == 0, result.stderr
    with Filter(address) as seen:
        assert seen.queue.drop(host="example.org", block=True) == 60


def test_the_documented_acl_is_enough_for_one_redis(serve, tmp_path):
    with Redis("--appendonly", "yes") as redis:
        add_user(redis)
        use_everything(address := f"{as_user(redis.url)}?wait_aof=no", tmp_path)
        server = serve("--store", address)
        assert server.post("/seen", {"urls": urls(1, 99)}, {"Idempotency-Key": "k"}) == {"seen": [False]}
        server.call("DELETE", "/filters/default")
        assert "WARNING" not in server.log
        assert redis.client.acl_log() == []
        assert not redis.client.keys("*:data:*")


def test_the_documented_acl_is_enough_for_a_cluster(redis_cluster, tmp_path):
    for node in redis_cluster.primaries:
        add_user(node)
    use_everything(as_user(redis_cluster.url), tmp_path)
    for node in redis_cluster.primaries:
        add_user(node, "-cluster|slots")
    with pytest.raises(Unavailable, match=r"ACL.*cluster\|slots"):
        Filter(as_user(redis_cluster.url))


def test_the_list_of_needed_commands_has_all_that_the_source_names():
    source = "".join(
        path.read_text()
        for folder in ("bloom", "urlseen")
        for path in (ROOT / folder).rglob("*")
        if path.suffix in (".py", ".lua") and "redis" in path.read_text()
    )
    named = set(re.findall(r"""\b(?:command|call|call_with)\(\s*["']([A-Z_]+)["']""", source))
    assert len(named) > 20
    assert {name.lower() for name in named} <= NEEDED.keys()


@pytest.mark.parametrize(
    ("changes", "advice"),
    [
        (["-time"], "add +time to its ACL"),
        (["-bitfield", "-zadd"], "add +bitfield +zadd to its ACL"),
        (["-@scripting"], "add +eval +evalsha to its ACL"),
        (["-evalsha"], "add +evalsha to its ACL"),
        (["resetkeys", "~other:*"], "add ~urlseen:* "),
    ],
)
def test_what_an_acl_lacks_is_named_at_the_start_and_when_it_is_needed(changes, advice):
    with Redis() as redis:
        add_user(redis, *changes)
        assert advice in Wire(as_user(redis.url)).warnings()[0]
        with (
            pytest.raises(Unavailable, match=re.escape(advice)),
            Filter(as_user(redis.url), capacity=9) as seen,
        ):
            seen.enqueue(urls(2))
            seen.queue.claim()


@pytest.mark.parametrize("missing", [["CONFIG"], ["CONFIG", "INFO"]])
def test_a_redis_that_hides_its_settings_serves(missing, tmp_path):
    with Redis(config="".join(f'rename-command {name} ""\n' for name in missing)) as redis:
        warnings = Wire(redis.url).warnings()
        assert [
            ("wait_replicas=1" if "INFO" in missing else "set appendonly yes") in x for x in warnings
        ] == [True]
        with Filter(redis.url, capacity=9) as seen:
            assert seen.enqueue(urls(2)) == [False, False]


def test_a_short_info_gives_no_warning(redis_server, monkeypatch):
    wire = Wire(f"{redis_server.url}?wait_replicas=1")
    assert len(wire.warnings()) == 2
    monkeypatch.setattr(wire.client, "info", lambda: redis_server.client.info("cpu"))
    assert wire.warnings() == []


@pytest.mark.peers
@pytest.mark.skipif(
    not OLD_REDIS.exists(), reason="`make test-peers` installs Redis 6 if it finds micromamba"
)
def test_redis_6_is_refused_in_one_line_and_left_empty():
    with Redis(program=OLD_REDIS) as redis:
        result = run("serve", "--port", 0, "--store", redis.url)
        assert re.fullmatch(r"Error: .* is version 6\.2\.\d+, and urlseen needs Redis 7 .*\n", result.stderr)
        assert redis.client.keys() == []


def test_after_a_failover_behind_one_name_everything_writes_to_the_new_primary():
    with Replicated() as group, Proxy(group.primary.port) as name:
        old, new = group.primary, group.replicas[0]
        with contextlib.ExitStack() as stack:
            # One each, so that none finds connections that another has renewed.
            a, b, c = (
                stack.enter_context(Filter(f"redis://127.0.0.1:{name.port}", capacity=99)) for _ in "abc"
            )
            writes = [
                lambda n: a.enqueue(urls(1, n))[0],
                lambda n: bool(b.pages.seen(f"page {n}", prose(n))),
                lambda n: bool(c.records.seen(f"record {n}", {"name": prose(n, 5)})),
            ]
            assert not any(write(1) for write in writes)
            group.catch_up()
            new.client.replicaof("NO", "ONE")
            old.client.replicaof("127.0.0.1", new.port)
            name.upstream_port = new.port
            for write in writes:
                with contextlib.suppress(Unavailable):
                    write(2)
                assert not write(3)
        with Filter(new.url) as seen:
            assert seen.check(urls(1, 3)[0])
            assert seen.pages.check("copy", prose(3))


def test_the_documented_acl_is_enough_to_wait_for_a_replica():
    with Replicated() as group:
        add_user(group.primary)
        with Filter(f"{as_user(group.primary.url)}?wait_replicas=1", capacity=9) as seen:
            in_the_end(lambda: seen.enqueue(urls(1)))
        assert group.primary.client.acl_log() == []


def test_an_enqueue_waits_for_a_replica_even_if_its_url_is_seen():
    with Replicated() as group, Filter(f"{group.primary.url}?wait_replicas=1&socket_timeout=1") as seen:
        replica = group.replicas[0]
        in_the_end(lambda: seen.enqueue(urls(1)))
        cut_off_replica(group.primary, replica)
        for _ in range(2):
            with pytest.raises(Unavailable, match="on 0 replicas and wait_replicas is 1"):
                seen.enqueue(urls(1, 1))
        assert seen.seen_many(urls(1, 2)) == [False]
        replica.client.config_set("masterauth", "")
        in_the_end(lambda: seen.enqueue(urls(1, 1)))
        group.primary.process.send_signal(signal.SIGSTOP)
        replica.client.replicaof("NO", "ONE")
        with Filter(replica.url) as promoted:
            assert sorted(entry.url for entry in promoted.queue.entries()) == sorted(urls(2))


def test_an_enqueue_waits_for_the_append_only_file_or_says_why_it_cannot(redis_server, new_store):
    with (
        Filter(f"{new_store('redis')}&wait_aof=yes", capacity=9) as seen,
        pytest.raises(Unavailable, match=r"needs Redis 7\.2 and appendonly yes"),
    ):
        seen.enqueue(urls(1))
    version = tuple(map(int, redis_server.client.info()["redis_version"].split(".")))
    if version >= (7, 2):
        with Redis("--appendonly", "yes") as redis, Filter(f"{redis.url}?wait_aof=yes", capacity=9) as seen:
            in_the_end(lambda: seen.enqueue(urls(1)))
            redis.client.config_set("appendfsync", "no")
            with pytest.raises(Unavailable, match="has not synced"):
                seen.enqueue(urls(1, 1))


@pytest.mark.peers
@pytest.mark.parametrize("lost_by", [failovers.lost_by_sentinels, failovers.lost_by_a_cluster])
def test_by_default_a_failover_loses_no_acknowledged_url(lost_by):
    assert lost_by("db=0")[1] == 0


@pytest.mark.peers
def test_a_server_follows_the_sentinels_through_a_planned_and_a_forced_failover(serve):
    with Sentinels() as group:
        server = serve("--store", group.url, "--capacity", 1000)
        server.post("/seen", {"urls": urls(5), "enqueue": True})
        group.catch_up()
        group.sentinels.pop(0).kill()

        def primary():
            ports = {x.client.sentinel_masters()["main"]["port"] for x in group.sentinels}
            return next((node for node in group.replicas if {node.port} == ports), None)

        def stores_on(node, url):
            status = server.request("POST", "/seen", {"url": url, "enqueue": True})[0]
            with Filter(node.url) as seen:
                return status == 200 and seen.check(url)

        group.sentinels[0].client.sentinel_failover("main")
        second = wait_until(primary)
        wait_until(lambda: stores_on(second, "https://planned.example/"))
        group.primary.kill()
        group.replicas.remove(second)
        wait_until(lambda: group.replicas[0].client.keys() and second.client.info()["connected_slaves"])
        second.kill()
        third = wait_until(primary, 60)
        wait_until(lambda: stores_on(third, "https://forced.example/"))
        assert {claim["url"] for claim in server.post("/claim")["claims"]} > set(urls(5))
        wrong = run("stats", "--store", group.url.replace("watch", "watchX"))
        assert "sentinel_password" in wrong.stderr
        assert "watch" not in wrong.stderr + server.log + str(server.get("/stats"))


@pytest.mark.peers
def test_a_cluster_that_comes_back_at_other_addresses_is_found_by_its_name():
    with (
        Cluster("--appendonly", "yes", "--appendfsync", "always") as cluster,
        Proxy(cluster.primaries[0].port) as name,
        Filter(f"redis+cluster://127.0.0.1:{name.port}", capacity=1000) as seen,
    ):
        seen.enqueue(urls(50))
        for node in cluster.primaries:
            node.kill()
        for node in cluster.primaries:
            node.start(free_port())
        name.upstream_port = cluster.primaries[0].port
        assert in_the_end(lambda: seen.check_many(urls(51))) == [True] * 50 + [False]
        assert in_the_end(seen.stats).queue.pending == 50


@pytest.mark.parametrize(
    ("address", "advice"),
    [
        ("redis+sentinel://127.0.0.1:1", "/primary"),
        ("redis://127.0.0.1:1?sentinel_password=x", "need redis+sentinel://"),
        ("redis://127.0.0.1:1?wait_replicas=all", "wait_replicas is a number"),
        ("redis://127.0.0.1:1?wait_aof=", "wait_aof is yes or no"),
    ],
)
def test_a_bad_option_is_named(address, advice):
    with pytest.raises(InvalidInput, match=re.escape(advice)):
        Filter(address)
