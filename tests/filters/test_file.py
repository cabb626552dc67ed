import logging
import os
import random
import resource
import shutil
import stat
import subprocess
import threading

import pytest

from tests.support.kills import BATCH, kill_a_writer
from tests.support.processes import run
from tests.support.urls import in_batches, urls
from urlseen import DataLost, Filter, FilterFull, UnknownFilter
from urlseen_bloom.file_header import PAGE, SIZE

pytestmark = pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")


@pytest.fixture
def path(tmp_path):
    with Filter(tmp_path, capacity=5000) as seen:
        seen.seen_many(urls(100))
    return tmp_path / "default.bloom"


def flip(data, *positions):
    changed = bytearray(data)
    for position in positions:
        changed[position] ^= 1
    return bytes(changed)


@pytest.mark.parametrize("enqueue", [False, True])
def test_kill_9_at_any_moment_loses_no_acknowledged_url(tmp_path, enqueue):
    moments = random.Random(2)
    for attempt in range(12):
        folder = tmp_path / str(attempt)
        acknowledged = kill_a_writer(folder, moments.uniform(0, 0.12), enqueue)
        with Filter(folder, capacity=100, error_rate=1e-9) as seen:
            assert all(seen.check_many(acknowledged))
            if enqueue:
                # The batch in flight is sent again, as a crawler would: then each URL is pending once.
                sent = urls(len(acknowledged) + 2 * BATCH)
                seen.enqueue(sent)
                assert sorted(entry.url for entry in seen.queue.entries()) == sorted(sent)


def test_forked_children_wait_for_each_other(tmp_path):
    with Filter(tmp_path, capacity=100, error_rate=1e-9) as seen:
        children = []
        for number in range(3):
            if not (child := os.fork()):
                new = sum(seen.seen_many(batch).count(False) for batch in in_batches(urls(30_000), 100))
                (tmp_path / f"{number}.count").write_text(str(new))
                os._exit(0)
            children.append(child)
        for child in children:
            os.waitpid(child, 0)
    assert sum(int(path.read_text()) for path in tmp_path.glob("*.count")) == 30_000


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (lambda data: data[:-1], "truncated"),
        (lambda data: data[:SIZE], "truncated"),
        (lambda data: data[:100], "truncated"),
        (lambda data: b"", "not a urlseen filter"),
        (lambda data: b"PK" + data, "not a urlseen filter"),
        (lambda data: data[:16] + b"\x02" + data[17:], "format version 2"),
        (lambda data: flip(data, PAGE + 20, 2 * PAGE + 20), "checksum"),
    ],
)
def test_a_damaged_file_is_refused_and_left_as_it_is(path, damage, message):
    path.write_bytes(damaged := damage(path.read_bytes()))
    with pytest.raises(DataLost, match=message):
        Filter(path)
    assert path.read_bytes() == damaged


@pytest.mark.parametrize("page", [1, 2])
def test_one_torn_copy_of_the_header_is_harmless(path, page):
    path.write_bytes(flip(path.read_bytes(), page * PAGE + 20))
    with Filter(path) as seen:
        assert all(seen.check_many(urls(100)))


def test_a_copy_whose_length_was_taken_before_growth_opens(path, caplog):
    length = path.stat().st_size
    with Filter(path) as seen:
        seen.seen_many(urls(6000, 100))
    os.truncate(path, length)
    with caplog.at_level(logging.WARNING), Filter(path) as seen:
        assert all(seen.check_many(urls(100)))
        assert not any(seen.seen_many(urls(6000, 100)))
    assert "lacks its newest layer" in caplog.text


def test_live_copies_hold_every_earlier_url(tmp_path):
    acknowledged, stop = [0], threading.Event()

    def write(seen):
        while not stop.is_set() and acknowledged[0] < 100_000:
            seen.seen_many(urls(100, acknowledged[0]))
            acknowledged[0] += 100

    with Filter(tmp_path / "live", capacity=100) as seen:
        writer = threading.Thread(target=write, args=(seen,))
        writer.start()
        copies = {}
        for number in range(20):
            copies[tmp_path / f"{number}.bloom"] = acknowledged[0]
            subprocess.run(["cp", tmp_path / "live/default.bloom", tmp_path / f"{number}.bloom"], check=True)
        stop.set()
        writer.join()
    for path, count in copies.items():
        with Filter(path, create=False) as copy:
            assert all(copy.check_many(urls(count)))


def test_a_disk_that_is_full_refuses_growth_and_keeps_the_data(path):
    before, limits = path.read_bytes(), resource.getrlimit(resource.RLIMIT_FSIZE)
    with Filter(path) as seen:
        resource.setrlimit(resource.RLIMIT_FSIZE, (len(before) + PAGE, limits[1]))
        try:
            with pytest.raises(FilterFull, match="free some disk space"):
                seen.seen_many(urls(6000, 100))
            with pytest.raises(FilterFull):
                Filter(path.parent, "second", capacity=10**6)
        finally:
            resource.setrlimit(resource.RLIMIT_FSIZE, limits)
        assert path.read_bytes()[PAGE:] == before[PAGE:]
        assert not any(seen.seen_many(urls(6000, 100)))
    assert sorted(file.name for file in path.parent.iterdir()) == ["default.bloom", "default.lock"]


@pytest.mark.parametrize("loss", ["missing", "older"])
def test_bits_that_outlived_their_queue_say_so_and_offer_a_way_on(tmp_path, loss):
    folder = tmp_path / "data"
    with Filter(folder, capacity=100) as seen:
        seen.enqueue(urls(3))
    (queue,) = folder.glob("*.queue.sqlite")
    shutil.copy(queue, tmp_path / "older")
    with Filter(folder) as seen:
        seen.enqueue(urls(3, 3))
    queue.unlink()
    if loss == "older":
        shutil.copy(tmp_path / "older", queue)
    with pytest.raises(DataLost, match=f"{loss}.*urlseen queue recover"):
        Filter(folder)
    assert run("queue", "recover", "--store", folder).returncode == 0
    with Filter(folder) as seen:
        assert seen.enqueue(urls(7)) == [True] * 6 + [False]
        assert seen.stats().queue.pending == (4 if loss == "older" else 1)


def test_data_is_private_to_its_owner(tmp_path):
    with Filter(tmp_path / "data", capacity=100) as seen:
        seen.enqueue(urls(1))
        modes = {stat.S_IMODE(path.stat().st_mode) for path in (tmp_path / "data").iterdir()}
    assert modes == {0o600}
    assert stat.S_IMODE((tmp_path / "data").stat().st_mode) == 0o700


@pytest.mark.parametrize("kind", ["memory", "folder"])
def test_a_closed_filter_says_so(new_store, kind):
    seen = Filter(new_store(kind), capacity=10)
    seen.close()
    seen.close()
    with pytest.raises(UnknownFilter, match="closed"):
        seen.add("https://example.org/")
