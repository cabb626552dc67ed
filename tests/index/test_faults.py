"""No fault may give a wrong "seen", or half a change."""

import os
import subprocess
import sys

import pytest

from tests.support.indexes import redis_index
from tests.support.processes import wait_until
from tests.support.prose import prose
from tests.support.proxy import LossyProxy
from tests.support.redis_servers import Redis
from urlseen import Conflict, DataLost, Unavailable
from urlseen.pages import PageIndex
from urlseen.stores.index.base import Entry
from urlseen.stores.sqlite.index import SqliteIndex

WRITER = """
import itertools, pathlib, sys
from tests.support.prose import prose
from urlseen.stores.sqlite.index import SqliteIndex
from urlseen.pages import PageIndex
pages = PageIndex(SqliteIndex(pathlib.Path(sys.argv[1])))
for n in itertools.count():
    if not pages.seen(f"{sys.argv[2]}/{n}", prose(n)):
        print(n, flush=True)
"""


@pytest.fixture
def prefix(tmp_path):
    return f"{tmp_path}:"


def test_racing_processes_that_are_killed_keep_each_acknowledged_page_once(tmp_path):
    commands = [[sys.executable, "-c", WRITER, tmp_path / "index", name] for name in "abc"]
    writers = [subprocess.Popen(command, stdout=subprocess.PIPE, text=True) for command in commands]
    try:
        pages = PageIndex(SqliteIndex(tmp_path / "index"))
        wait_until(lambda: pages.check("probe", prose(150)))
        assert [writer.poll() for writer in writers] == [None] * 3
    finally:
        for writer in writers:
            writer.kill()
    new = [int(n) for writer in writers for n in writer.communicate()[0].split()]
    assert len(new) == len(set(new)) >= 150
    assert all(pages.check("probe", prose(n)) and pages.passages(prose(n)) for n in new)
    assert {os.stat(path).st_mode & 0o777 for path in tmp_path.iterdir()} == {0o600}


def test_a_damaged_file_is_reported(tmp_path):
    (tmp_path / "index").write_bytes(b"not a database" * 1000)
    with pytest.raises(DataLost, match="restore a snapshot"):
        SqliteIndex(tmp_path / "index").parameters()


def test_a_later_format_is_refused(tmp_path):
    index = SqliteIndex(None)
    with index._open(write=True) as tables:
        tables.commit({"state": {0: b'{"version": 2}'}}, {}, {})
    with pytest.raises(Conflict, match="format 2"):
        index.parameters()


def test_a_writer_whose_lock_expired_writes_nothing(redis_server, prefix, monkeypatch):
    stalled, other = (redis_index(redis_server.url, prefix) for _ in range(2))
    monkeypatch.setattr("urlseen.stores.redis.index.LEASE_MILLISECONDS", 200)
    with pytest.raises(Unavailable, match="expired"), stalled.writing() as transaction:
        transaction.put(Entry("stalled", b"", [1]))
        monkeypatch.undo()
        with other.writing() as overtaking:
            overtaking.put(Entry("other", b"", [1]))
    with other.reading() as view:
        assert [entry.id for entry in view.candidates([1], 5)] == ["other"]


@pytest.mark.parametrize("lost", range(1, 9))
def test_a_retry_after_any_lost_reply_is_still_new(redis_server, prefix, lost):
    other = PageIndex(redis_index(redis_server.url, prefix))
    other.configure()
    with LossyProxy(redis_server.port) as proxy:
        lossy = redis_index(f"redis://127.0.0.1:{proxy.port}", prefix)
        lossy.count()  # It is connected from here on.
        proxy.lose_at = proxy.requests + lost
        with pytest.raises(Unavailable):
            for _ in range(2):
                assert not PageIndex(lossy).seen("a", prose(1))
        assert not PageIndex(lossy).seen("a", prose(1))
    assert other.seen("b", prose(1)).match.id == "a"


def test_whatever_redis_evicts_a_match_is_a_true_one(redis_server, prefix):
    pages = PageIndex(redis_index(redis_server.url, prefix))
    for turn in range(4):
        for n in range(20):
            match = pages.seen(f"{turn}/{n}", prose((n + turn) % 30, 40)).match
            assert not match or sum(map(int, match.id.split("/"))) % 30 == (n + turn) % 30
        redis_server.client.delete(*sorted(redis_server.client.keys(f"{prefix}*"))[turn % 2 :: 2])


def test_a_full_or_dead_redis_is_unavailable(needs_redis):
    with Redis() as server:
        pages = PageIndex(redis_index(server.url))
        pages.seen("a", prose(1))
        server.client.config_set("maxmemory", 1)
        with pytest.raises(Unavailable, match="memory"):
            pages.seen("b", prose(2))
        assert pages.check("b", prose(1))
        server.kill()
        with pytest.raises(Unavailable):
            pages.check("b", prose(1))
