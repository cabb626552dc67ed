import random
import resource
import signal
import subprocess
import threading

import pytest

from tests.support.processes import URLSEEN, run, wait_until
from tests.support.urls import in_batches, urls
from urlseen import Conflict, DataLost, Filter
from urlseen.core.transfer import frames, snapshots
from urlseen.stores import locate

TEXT = " ".join(f"word{number}" for number in range(200))


def blocks(store):
    with Filter(store, create=False) as seen:
        return [data for kind, data in frames.read(seen._engine.data) if kind == frames.BITS]


def restore(path, store, replace=False):
    backend, name = locate(store)
    frames.write(snapshots.load(path), backend, name, replace)
    backend.close()


def succeed(*arguments, **options):
    result = run(*arguments, **options)
    assert result.returncode == 0, result.stderr
    return result.stdout


@pytest.fixture
def snapshot(tmp_path):
    with Filter(capacity=100) as seen:
        seen.enqueue(urls(10))
        snapshots.save(seen._engine.data, tmp_path / "small.snapshot")
    return tmp_path / "small.snapshot"


@pytest.mark.parametrize("removable", [False, True])
@pytest.mark.parametrize("kind", ["redis", "cluster"])
def test_a_file_goes_to_redis_and_back_bit_for_bit_with_all_that_belongs_to_it(new_store, kind, removable):
    first, shared, last = new_store("folder"), new_store(kind), new_store("folder")
    with Filter(first, capacity=1000, removable=removable) as seen:
        for batch in in_batches(urls(70_000 if removable else 5000), 1000):
            seen.seen_many(batch)
        seen.enqueue(urls(3, host="queued.example"), payloads=[1, 2, 3], priority=[3, 2, 1])
        failed, _ = seen.queue.claim(2).claims
        seen.queue.release([failed.id], fail=True, error="404")
        seen.pages.seen("page", text=TEXT)
    succeed("copy", first, shared)
    assert "3 in the queue" in succeed("copy", shared, last)
    assert blocks(first) == blocks(shared) == blocks(last)
    for store in (shared, last):
        with Filter(store, create=False) as seen:
            assert all(seen.check_many(urls(5000)))
            assert [(x.payload, x.attempt) for x in seen.queue.claim().claims] == [(2, 1), (3, 1)]
            assert [x.error for x in seen.queue.entries(state="failed")] == ["404"]
            assert seen.pages.check("copy", text=TEXT).match.id == "page"


@pytest.mark.parametrize("removable", [False, True])
@pytest.mark.parametrize("kind", ["redis", "cluster"])
def test_redis_sets_the_same_bits_as_a_file(new_store, kind, removable):
    stores = new_store("folder"), new_store(kind)
    for store in stores:
        with Filter(store, capacity=600_000, removable=removable) as seen:
            seen.seen_many(urls(2000))
            seen.enqueue(urls(200, 2000))
    assert blocks(stores[0]) == blocks(stores[1])


def test_a_snapshot_under_load_has_no_url_that_is_seen_yet_neither_done_nor_pending(store, tmp_path):
    done, stop, sent = set(), threading.Event(), [0]

    def crawl(seen):
        while not stop.is_set():
            seen.enqueue(urls(20, sent[0]))
            sent[0] += 20
            claims = seen.queue.claim(10).claims
            done.update(claim.url for claim in claims)
            seen.queue.done([claim.id for claim in claims])

    with Filter(store, capacity=100, error_rate=1e-9) as seen:
        crawler = threading.Thread(target=crawl, args=(seen,))
        crawler.start()
        try:
            wait_until(lambda: sent[0] > 300)
            earlier = urls(sent[0])
            snapshots.save(seen._engine.data, tmp_path / "live.snapshot")
            done_by_then = set(done)
        finally:
            stop.set()
            crawler.join()
        assert seen.stats().last_snapshot
    restore(tmp_path / "live.snapshot", tmp_path / "restored")
    with Filter(tmp_path / "restored") as restored:
        assert all(restored.check_many(earlier))
        unaccounted = set(urls(sent[0])) - done_by_then - {entry.url for entry in restored.queue.entries()}
        assert not any(restored.check_many(unaccounted))


def test_verify_finds_any_flipped_bit_and_any_cut(snapshot):
    whole, choices = snapshot.read_bytes(), random.Random(3)
    assert (snapshots.verify(snapshot).count, snapshots.verify(snapshot).queued) == (10, 10)
    places = [*range(40), *range(len(whole) - 40, len(whole)), *choices.sample(range(len(whole)), 200)]
    for place in places:
        flipped = whole[:place] + bytes([whole[place] ^ 1 << choices.randrange(8)]) + whole[place + 1 :]
        for damaged in (flipped, whole[:place], whole + b"\0"):
            snapshot.write_bytes(damaged)
            with pytest.raises(DataLost):
                snapshots.verify(snapshot)


@pytest.mark.parametrize("kind", ["folder", "redis", "cluster"])
def test_restore_replaces_only_when_told_and_a_running_server_follows(
    new_store, kind, snapshot, serve, tmp_path
):
    store = new_store(kind)
    server = serve("--store", store, "--capacity", 100)
    server.post("/seen", {"url": "https://old.example/", "enqueue": True})
    with pytest.raises(Conflict, match="--replace"):
        restore(snapshot, store)
    (tmp_path / "cut.snapshot").write_bytes(snapshot.read_bytes()[:-20])
    with pytest.raises(DataLost):
        restore(tmp_path / "cut.snapshot", store, replace=True)
    assert server.post("/check", {"url": "https://old.example/"})["seen"]
    assert "10 URLs, 10 in the queue" in succeed("restore", snapshot, "--store", store, "--replace")
    assert server.post("/check", {"urls": ["https://old.example/", *urls(1)]})["seen"] == [False, True]
    assert server.get("/stats")["queue"]["pending"] == 10


def test_the_command_keeps_the_newest_snapshots_of_its_own_filter(tmp_path):
    for name in ("a", "a-b"):
        Filter(tmp_path / "urlseen-data", name, capacity=10).close()
    other = succeed("snapshot", "--filter", "a-b", cwd=tmp_path).strip()
    made = [succeed("snapshot", "--filter", "a", "--keep", 2, cwd=tmp_path).strip() for _ in range(3)]
    assert set((tmp_path / "urlseen-snapshots").iterdir()) == {tmp_path / path for path in (other, *made[1:])}
    assert "is whole" in succeed("verify", made[-1], cwd=tmp_path)
    refused = run("snapshot", "urlseen-data/a.bloom", "--filter", "a", cwd=tmp_path)
    assert "must not be overwritten" in refused.stderr


@pytest.mark.parametrize("fault", ["kill", "full disk"])
@pytest.mark.parametrize("command", ["snapshot", "restore", "copy"])
def test_a_fault_midway_leaves_the_old_data_whole(tmp_path, snapshot, command, fault):
    with Filter(tmp_path / "large", capacity=8_000_000) as large:
        if command == "restore":
            snapshots.save(large._engine.data, tmp_path / "large.snapshot")
    target = tmp_path / "target"
    restore(snapshot, target)
    snapshot = snapshot.rename(target / "old.snapshot")
    before = {path: path.read_bytes() for path in target.iterdir()}
    arguments = {
        "snapshot": ["snapshot", snapshot, "--store", tmp_path / "large"],
        "restore": ["restore", tmp_path / "large.snapshot", "--store", target, "--replace"],
        "copy": ["copy", tmp_path / "large", target, "--replace"],
    }[command]
    if fault == "kill":
        process = subprocess.Popen([*URLSEEN, *arguments])
        while process.poll() is None and not any(x.stat().st_size for x in target.glob(".*.partial")):
            pass
        process.kill()
        assert process.wait() == -signal.SIGKILL
    else:
        result = run(*arguments, preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (2**20, 2**20)))
        assert (result.returncode, len(result.stderr.splitlines())) == (1, 1)
    assert {path: path.read_bytes() for path in target.glob("[!.]*")} == before
    succeed(*arguments)
    assert not list(target.glob(".*"))
