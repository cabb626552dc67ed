"""Large queues of version 2, made by repeating an entry of the samples, are upgraded under `kill -9`."""

import gzip
import shutil
import sqlite3
import struct
from concurrent.futures import ThreadPoolExecutor

import pytest
from msgspec import msgpack

from tests.product.test_samples import SAMPLES
from tests.support.processes import Server, wait_until
from tests.support.redis_servers import Redis
from urlseen import Client, Filter

COUNT = 60_000
ROWS = [
    (n, f"{n:016x}" * 2, f"https://many{n % 500}.example/{n}", f"many{n % 500}.example")
    for n in range(100, 100 + COUNT)
]


@pytest.fixture
def folder(tmp_path):
    shutil.unpack_archive(SAMPLES / "folder-2.zip", tmp_path)
    [path] = tmp_path.glob("default.*.queue.sqlite")
    with sqlite3.connect(path) as connection:
        connection.executemany(
            "INSERT INTO queue VALUES (?, ?, ?, ?, 0, 1, 0, 0, '', '', 0, 1, 0, '', 0)", ROWS
        )
    connection.close()
    return tmp_path


@pytest.fixture
def redis(needs_redis):
    with Redis() as server:
        for command in msgpack.decode(gzip.decompress((SAMPLES / "redis-2.msgpack.gz").read_bytes())):
            server.client.execute_command(*command)
        uid = server.client.hget("sample:filter:default", "uid").decode()
        [home] = server.client.keys(f"sample:data:{uid}:*:queue")
        members = (
            b"e" + struct.pack(">d", n) + msgpack.encode([*texts, "", 0, 1, 0, 0, "", n])
            for n, *texts in ROWS
        )
        server.client.zadd(home, dict.fromkeys(members, 0))
        yield f"{server.url}?prefix=sample"


@pytest.mark.parametrize("kind", ["folder", "redis"])
def test_an_upgrade_survives_kills_and_holds_up_nothing_else(request, kind):
    store = request.getfixturevalue(kind)
    with Server("--store", store) as server:
        for _ in range(3):
            assert server.request("GET", "/healthz")[0] == 200
            assert server.post("/check?filter=other", {"url": "https://new.example/"}) == {"seen": False}
            wait_until(lambda: "upgrad" in server.log or server.request("GET", "/stats")[0] == 200)
            server.kill()
            server.start()
        with Client(server.url, retry_seconds=300) as client, ThreadPoolExecutor(20) as pool:
            assert len({x.queue.pending for x in pool.map(lambda _: client.stats(), range(20))}) == 1
    with Filter(store) as seen:
        urls = [entry.url for entry in seen.queue.entries(prefix="https://many")]
        assert sorted(urls) == sorted(row[2] for row in ROWS)
