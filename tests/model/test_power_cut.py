"""Real processes on a folder, which is then opened as a power cut would have left it at each moment."""

import fcntl
import os
import sqlite3
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from tests.model.disk import Disk
from tests.support.processes import run
from urlseen import Filter
from urlseen.core.transfer import snapshots

URLS = [f"https://site{n % 3}.example/{n}" for n in range(48)]


@pytest.fixture(scope="module")
def library(tmp_path_factory):
    if sys.platform != "linux":
        pytest.skip("syncs are watched through LD_PRELOAD and /proc")
    path = tmp_path_factory.mktemp("syncs") / "report_syncs.so"
    source = Path(__file__).with_name("report_syncs.c")
    subprocess.run(["cc", "-shared", "-fPIC", "-o", path, source], check=True)
    return path


@pytest.fixture
def disk(tmp_path, library):
    with Disk(tmp_path / "disk", library) as disk:
        yield disk


def program(disk, code):
    """Run code with an open filter, and end without closing that."""
    code = f"""
import os, time, urlseen
URLS, seen = {URLS}, urlseen.Filter({str(disk.folder)!r}, capacity=10)
{code}
os._exit(0)"""
    return subprocess.run([sys.executable, "-c", code], env=os.environ | disk.env).returncode


def left_by(cut, tmp_path, with_bits=False):
    folder = cut.leave(tmp_path / f"{cut.before}, {with_bits}", with_bits)
    return Filter(folder, create=not cut.bits)


def assert_no_page_is_lost(disk, tmp_path, finished=()):
    for cut in [*disk.cuts, disk.cut()]:
        for with_bits in (False, True):
            with left_by(cut, tmp_path, with_bits) as left:
                seen = {url for url in URLS if url in left}
                queued = {entry.url for entry in left.queue.entries()}
                assert (cut.promised | seen) - set(finished) <= queued, cut.before


@pytest.mark.parametrize("workers", [1, 2])
def test_an_entry_is_on_disk_before_its_bits_and_its_answer(disk, serve, tmp_path, workers):
    server = serve("--store", disk.folder, "--capacity", 10, "--workers", workers, env=disk.env)

    def enqueue(urls, key=None):
        server.post("/seen", {"urls": urls, "enqueue": True}, key and {"Idempotency-Key": key})
        disk.promised.update(urls)

    enqueue(URLS[:2])
    ids = [claim["id"] for claim in server.post("/claim")["claims"]]  # A commit that needs no sync.
    server.post("/seen", {"url": "https://plain.example/"}, {"Idempotency-Key": "plain"})
    enqueue(URLS[2:16], "grows")
    server.post("/exchange", {"enqueue": {"urls": URLS[16:20]}, "done": {"ids": ids}, "claim": {}})
    disk.promised.update(URLS[16:20])
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(enqueue, [URLS[n : n + 3] for n in range(20, len(URLS), 2)]))
    server.kill()
    assert disk.promised == set(URLS)
    assert_no_page_is_lost(disk, tmp_path, finished=URLS[:2])


def test_a_forced_entry_is_on_disk_before_its_answer(disk, tmp_path):
    assert program(disk, "seen.seen_many(URLS); seen.enqueue(URLS[:1], force=True)") == 0
    with left_by(disk.cut(), tmp_path) as left:
        assert [entry.url for entry in left.queue.entries()] == URLS[:1]


def test_entries_that_a_killed_process_did_not_sync_are_synced_before_they_count(disk, serve, tmp_path):
    server = serve("--store", disk.folder, "--capacity", 100, env=disk.env)
    server.post("/seen", {"urls": URLS[:4], "enqueue": True})
    disk.kills_at = "-wal"
    with pytest.raises(ConnectionError):
        server.post("/seen", {"urls": URLS[4:8], "enqueue": True})
    server.process.wait()
    server.start()
    server.post("/seen", {"urls": URLS[4:8], "enqueue": True})
    disk.promised.update(URLS[:8])
    server.kill()
    assert_no_page_is_lost(disk, tmp_path)


@pytest.mark.parametrize("ending", ["seen.sync()", "seen.close()"])
def test_sync_and_close_keep_the_bits(disk, tmp_path, ending):
    assert program(disk, f"seen.seen_many(URLS[:5]); seen.seen_many(URLS); {ending}") == 0
    with left_by(disk.cut(), tmp_path) as left:
        assert all(left.check_many(URLS))


@pytest.mark.parametrize(
    "change", ["seen.hosts.set('a.example', paused=True)", "seen.queue.drop(host='a.example', block=True)"]
)
def test_what_an_operator_stops_stays_stopped(disk, tmp_path, change):
    assert program(disk, change) == 0
    with left_by(disk.cut(), tmp_path) as left:
        left.enqueue(["https://a.example/"])
        assert left.queue.claim().claims == []


def test_a_new_layer_cannot_inherit_the_bits_of_an_expired_one(disk, tmp_path):
    code = f"""
seen = urlseen.Filter({str(disk.folder)!r}, "brief", capacity=1000, expire_after=100)
seen.seen_many(URLS)
seen.sync()
seen._engine.seen.clock = lambda: time.time() + 200
seen.seen("https://later.example/")"""
    assert program(disk, code) == 0
    cut, header = disk.cut(), 3 * 4096
    torn = cut.bits["brief.bloom"][:header] + cut.synced["brief.bloom"][header:]
    (tmp_path / "brief.bloom").write_bytes(torn)
    with Filter(tmp_path / "brief.bloom") as left:
        assert not any(left.check_many(URLS))


def test_a_snapshot_and_a_restore_appear_whole_or_not_at_all(disk, tmp_path):
    with Filter(tmp_path / "source", capacity=10) as source:
        source.enqueue(URLS)
    path, env = disk.folder / "a.snapshot", os.environ | disk.env
    assert program(disk, "seen.enqueue(URLS[:3])") == 0
    disk.promised.update(URLS[:3])
    assert run("snapshot", path, "--store", tmp_path / "source", env=env).returncode == 0
    assert snapshots.verify(disk.cut("restoring").leave(tmp_path / "saved", False) / path.name).queued == 48
    assert run("restore", path, "--store", disk.folder, "--replace", env=env).returncode == 0
    disk.promised.update(URLS)
    assert_no_page_is_lost(disk, tmp_path)


def test_macos_is_asked_to_empty_the_drives_cache(tmp_path, monkeypatch):
    full_syncs, connections, connect = [], [], sqlite3.connect

    def connecting(path, *arguments, **keywords):
        connection = connect(path, *arguments, **keywords)
        if path != ":memory:":
            connections.append(connection)
        return connection

    monkeypatch.setattr(sqlite3, "connect", connecting)
    monkeypatch.setattr(fcntl, "F_FULLFSYNC", 51, raising=False)
    monkeypatch.setattr(fcntl, "fcntl", lambda file, what: full_syncs.append((os.fstat(file).st_ino, what)))
    with Filter(tmp_path, capacity=10) as seen:
        seen.enqueue(URLS)
        seen.pages.seen("a", text=" ".join(URLS))
        assert [x.execute("PRAGMA fullfsync").fetchone() for x in connections] == [(1,), (1,)]
    assert set(full_syncs) >= {(path.stat().st_ino, 51) for path in (tmp_path, tmp_path / "default.bloom")}
