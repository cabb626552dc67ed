"""Samples of the stored formats. `python -m tests.product.test_samples N` adds those of a new version N."""

import gzip
import shutil
import sys
import tempfile
from pathlib import Path

import msgspec
import pytest
import redis

from tests.support.processes import run
from tests.support.prose import prose
from tests.support.redis_servers import Cluster, Redis
from tests.support.urls import urls
from urlseen import Filter
from urlseen.core.recording import Recording
from urlseen.stores.receipts import Receipt

SAMPLES = Path(__file__).parent.parent / "samples"
SETTINGS = {
    "default": {},
    "other": {"hash": "murmur3", "rules": "aggressive", "removable": True, "expire_after": "3650d"},
}
SEEN, QUEUED = urls(3000), urls(4, 3000)
REVISITED, HELD = "https://daily.example/", "https://paused.example/"
BLOGS = [f"https://user{n}.blogs.example/" for n in range(80)]
STORY = prose(1, 60)
SHOP = {"name": "Harbour Books", "address": "3 Quay Street", "phone": "020 7946 0458"}
# By a key's type: the command that reads it whole, and the one that writes it back.
COMMANDS = {
    "string": (["GET"], "SET"),
    "hash": (["HGETALL"], "HSET"),
    "set": (["SMEMBERS"], "SADD"),
    "zset": (["ZRANGE", 0, -1, "WITHSCORES"], "ZADD"),
}
versions = pytest.mark.parametrize("version", [1, 2, 3])


def fill(store):
    """Put into a store what a sample holds."""
    for name, settings in SETTINGS.items():
        with Filter(store, name, capacity=100, **settings) as sample:
            for start in range(0, len(SEEN), 100):
                sample.seen_many(SEEN[start : start + 100])
    with Filter(store) as sample:
        sample.hosts.set("*", revisit_seconds=(60, 600))
        sample.hosts.set("daily.example", delay_seconds=2, suggested=True)
        sample.hosts.set("paused.example", paused=True)
        sample.queue.drop(host="trap.example", block=True)
        sample.enqueue([REVISITED, HELD])
        sample.queue.done([sample.queue.claim().claims[0].id], changed=True, payloads=["etag"])
        sample.enqueue(QUEUED[:3], payloads=[{"n": n} for n in range(3)], priority=[3, 2, 1])
        failed, delayed, _ = sorted(sample.queue.claim(3, lease_seconds=1).claims, key=lambda x: x.url)
        sample.queue.release([failed.id], error="gone", fail=True)
        sample.queue.release([delayed.id], delay_seconds=1)
        sample.enqueue(QUEUED[3:], payloads=[{"n": 3}])
        sample.hosts.set("*.blogs.example", paused=True)
        sample.enqueue(BLOGS, payloads=["x" * 20 * n for n in range(len(BLOGS))])
        sample.sync()
        sample.queue.drop(urls=BLOGS[:1])
        sample._engine.record([Recording(sample._engine.batch(None, ["key"]), Receipt.of("id", b"body"))])
        sample.pages.seen("story", STORY)
        sample.records.seen("shop", SHOP)


def assert_whole(store, version, names=SETTINGS):
    for name in names:
        with Filter(store, name, create=False, **SETTINGS[name]) as sample:
            assert sample.stats().layers > 1
            assert all(sample.check_many(SEEN))
            assert not any(sample.seen_many(urls(3000, 5000)))
    with Filter(store, create=False) as sample:
        assert all(sample.check_many(QUEUED)) and sample.check_many(keys=["key"]) == [True]
        assert [(x.url, x.error) for x in sample.queue.entries(state="failed")] == [(QUEUED[0], "gone")]
        if version >= 2:
            assert_hosts_and_schedule(sample)
        if version >= 3:
            assert_groups_and_log(sample)
        claims = sample.queue.claim(skip_hosts=["daily.example"], wait_seconds=5).claims
        claims = sorted((x.url, x.payload["n"], x.priority) for x in claims)
        assert claims == [(QUEUED[1], 1, 2), (QUEUED[2], 2, 1), (QUEUED[3], 3, 0)]
        assert sample.pages.check("copy", STORY).match.id == "story"
        assert [passage.id for passage in sample.pages.passages(STORY)] == ["story"]
        assert sample.records.check("copy", SHOP).match.id == "shop"


def assert_hosts_and_schedule(sample):
    daily, (revisited, held) = sample.hosts.get("daily.example"), sample.queue.find([REVISITED, HELD])
    assert (daily.delay_seconds, daily.revisit_seconds, daily.own, daily.done) == (2, (60, 600), [], 1)
    assert (revisited.visit, revisited.payload, held.state) == (2, "etag", "held")
    assert [block.host for block in sample.queue.blocks()] == ["trap.example"]


def assert_groups_and_log(sample):
    blogs = sample.queue.entries(host="*.blogs.example", state="held")
    assert sorted((x.url, x.host, len(x.payload)) for x in blogs) == sorted(
        (url, "*.blogs.example", 20 * n) for n, url in enumerate(BLOGS) if n
    )
    assert [(x.url, x.outcome) for x in sample.log().visits] == [
        (REVISITED, "done"),
        (QUEUED[0], "failed gone"),
        (BLOGS[0], "dropped"),
    ]


def as_commands(nodes):
    """Return the commands that rebuild all keys. Unlike a dump, they load into any version of Redis."""
    commands = []
    for node in nodes:
        node.client.response_callbacks.clear()
        for key in node.client.keys("*"):
            if node.client.type(key) == b"stream":
                commands += [
                    ["XADD", key, id, *fields]
                    for id, fields in node.client.execute_command("XRANGE", key, "-", "+")
                ]
                continue
            (read, *arguments), write = COMMANDS[node.client.type(key).decode()]
            values = node.client.execute_command(read, key, *arguments)
            if write == "HSET":
                values = [x for pair in values.items() for x in pair]
            elif write == "ZADD":
                values = [x for member, score in values for x in (score, member)]
            commands.append([write, key, *([values] if write == "SET" else values)])
    return gzip.compress(msgspec.msgpack.encode(commands))


@versions
def test_a_folder_opens_whole(tmp_path, version):
    shutil.unpack_archive(SAMPLES / f"folder-{version}.zip", tmp_path)
    assert_whole(tmp_path, version)


@versions
def test_a_snapshot_restores_whole(tmp_path, version):
    (tmp_path / "snapshot").write_bytes(
        gzip.decompress((SAMPLES / f"default-{version}.snapshot.gz").read_bytes())
    )
    assert run("restore", tmp_path / "snapshot", "--store", tmp_path / "store").returncode == 0
    assert_whole(tmp_path / "store", version, ["default"])


@pytest.mark.parametrize("kind", ["redis", "cluster"])
@versions
def test_redis_keys_open_whole(request, kind, version):
    server = request.getfixturevalue("redis_server" if kind == "redis" else "redis_cluster")
    client = server.client if kind == "redis" else redis.RedisCluster.from_url(server.primaries[0].url)
    for command in msgspec.msgpack.decode(
        gzip.decompress((SAMPLES / f"{kind}-{version}.msgpack.gz").read_bytes())
    ):
        client.execute_command(*command)
    try:
        assert_whole(f"{server.url}?prefix=sample", version)
    finally:
        for key in client.scan_iter("sample:*"):
            client.delete(key)


def write_samples(version):
    assert not (SAMPLES / f"folder-{version}.zip").exists(), "a released sample is never rewritten"
    with tempfile.TemporaryDirectory() as scratch:
        fill(folder := Path(scratch, "store"))
        run("snapshot", snapshot := Path(scratch, "a.snapshot"), "--store", folder, check=True)
        (SAMPLES / f"default-{version}.snapshot.gz").write_bytes(gzip.compress(snapshot.read_bytes()))
        shutil.make_archive(SAMPLES / f"folder-{version}", "zip", folder)
    with Redis() as one, Cluster() as cluster:
        for kind, server, nodes in (("redis", one, [one]), ("cluster", cluster, cluster.primaries)):
            fill(f"{server.url}?prefix=sample")
            (SAMPLES / f"{kind}-{version}.msgpack.gz").write_bytes(as_commands(nodes))


if __name__ == "__main__":
    write_samples(int(sys.argv[1]))
