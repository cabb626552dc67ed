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
from urlseen.receipts import Receipt

SAMPLES = Path(__file__).parent.parent / "samples"
SETTINGS = {
    "default": {},
    "other": {"hash": "murmur3", "rules": "aggressive", "removable": True, "expire_after": "3650d"},
}
SEEN, QUEUED = urls(3000), urls(4, 3000)
STORY = prose(1, 60)
SHOP = {"name": "Harbour Books", "address": "3 Quay Street", "phone": "020 7946 0458"}
# By a key's type: the command that reads it whole, and the one that writes it back.
COMMANDS = {
    "string": (["GET"], "SET"),
    "hash": (["HGETALL"], "HSET"),
    "set": (["SMEMBERS"], "SADD"),
    "zset": (["ZRANGE", 0, -1, "WITHSCORES"], "ZADD"),
}


def fill(store):
    """Put into a store what a sample holds."""
    for name, settings in SETTINGS.items():
        with Filter(store, name, capacity=100, **settings) as sample:
            for start in range(0, len(SEEN), 100):
                sample.seen_many(SEEN[start : start + 100])
    with Filter(store) as sample:
        sample.enqueue(QUEUED[:3], payloads=[{"n": n} for n in range(3)], priority=[3, 2, 1])
        failed, delayed, _ = sorted(sample.queue.claim(3, lease_seconds=1).claims, key=lambda x: x.url)
        sample.queue.release([failed.id], error="gone", fail=True)
        sample.queue.release([delayed.id], delay_seconds=1)
        sample.enqueue(QUEUED[3:], payloads=[{"n": 3}])
        sample._engine.add(sample._engine.batch(None, ["key"]), Receipt.of("id", b"body"))
        sample.pages.seen("story", STORY)
        sample.records.seen("shop", SHOP)


def assert_whole(store, names=SETTINGS):
    for name in names:
        with Filter(store, name, create=False, **SETTINGS[name]) as sample:
            assert sample.stats().layers > 1
            assert all(sample.check_many(SEEN))
            assert not any(sample.seen_many(urls(3000, 5000)))
    with Filter(store, create=False) as sample:
        assert all(sample.check_many(QUEUED)) and sample.check_many(keys=["key"]) == [True]
        assert [(x.url, x.error) for x in sample.queue.entries(state="failed")] == [(QUEUED[0], "gone")]
        claims = sorted((x.url, x.payload["n"], x.priority) for x in sample.queue.claim().claims)
        assert claims == [(QUEUED[1], 1, 2), (QUEUED[2], 2, 1), (QUEUED[3], 3, 0)]
        assert sample.pages.check("copy", STORY).match.id == "story"
        assert [passage.id for passage in sample.pages.passages(STORY)] == ["story"]
        assert sample.records.check("copy", SHOP).match.id == "shop"


def as_commands(nodes):
    """Return the commands that rebuild all keys. Unlike a dump, they load into any version of Redis."""
    commands = []
    for node in nodes:
        node.client.response_callbacks.clear()
        for key in node.client.keys("*"):
            (read, *arguments), write = COMMANDS[node.client.type(key).decode()]
            values = node.client.execute_command(read, key, *arguments)
            if write == "HSET":
                values = [x for pair in values.items() for x in pair]
            elif write == "ZADD":
                values = [x for member, score in values for x in (score, member)]
            commands.append([write, key, *([values] if write == "SET" else values)])
    return gzip.compress(msgspec.msgpack.encode(commands))


def test_a_folder_of_version_1_opens_whole(tmp_path):
    shutil.unpack_archive(SAMPLES / "folder-1.zip", tmp_path)
    assert_whole(tmp_path)


def test_a_snapshot_of_version_1_restores_whole(tmp_path):
    (tmp_path / "snapshot").write_bytes(gzip.decompress((SAMPLES / "default-1.snapshot.gz").read_bytes()))
    assert run("restore", tmp_path / "snapshot", "--store", tmp_path / "store").returncode == 0
    assert_whole(tmp_path / "store", ["default"])


@pytest.mark.parametrize("kind", ["redis", "cluster"])
def test_redis_keys_of_version_1_open_whole(request, kind):
    server = request.getfixturevalue("redis_server" if kind == "redis" else "redis_cluster")
    client = server.client if kind == "redis" else redis.RedisCluster.from_url(server.primaries[0].url)
    for command in msgspec.msgpack.decode(gzip.decompress((SAMPLES / f"{kind}-1.msgpack.gz").read_bytes())):
        client.execute_command(*command)
    assert_whole(f"{server.url}?prefix=sample")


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
