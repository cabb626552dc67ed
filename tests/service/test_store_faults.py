"""What a server does when its folder is locked, lost, damaged or full."""

import contextlib
import os
import resource
import sqlite3
import subprocess
import sys

import pytest

from tests.support.processes import URLSEEN, run, wait_until
from tests.support.prose import prose
from tests.support.redis_servers import Redis
from tests.support.urls import urls
from urlseen import DataLost, Filter
from urlseen.api import limits

PAGE = 4096
STOPS_WITH_THE_LOCK = """
import os, signal, sys, urlseen
with urlseen.Filter(sys.argv[1])._engine.data.recording(enqueues=True):
    os.kill(os.getpid(), signal.SIGSTOP)
"""


def code_of(reply):
    status, answer, _ = reply
    return status, answer["error"]["code"]


def enqueuing(server, some):
    return server.request("POST", "/seen", {"urls": some, "enqueue": True})


def file_of(folder, kind):
    [path] = folder.glob(f"default.*.{kind}.sqlite")
    return path


def assert_refused(folder, *words):
    result = run("serve", "--port", 0, "--store", folder)
    assert result.returncode and len(result.stderr.splitlines()) == 1, result.stderr
    assert all(word in result.stderr for word in words), result.stderr


@pytest.fixture
def folder(tmp_path):
    with Filter(tmp_path, capacity=10_000) as seen:
        seen.enqueue(urls(2000))
        seen.pages.seen("story", prose(1, 60))
    return tmp_path


def test_a_stopped_writer_holds_up_only_writes_to_its_filter(serve, folder):
    server = serve("--store", folder)
    server.call("PUT", "/filters/other", {"capacity": 100})
    with subprocess.Popen([sys.executable, "-c", STOPS_WITH_THE_LOCK, folder]) as holder:
        try:
            os.waitpid(holder.pid, os.WUNTRACED)
            assert server.post("/check", {"urls": urls(1)})["seen"] == [True]
            assert server.post("/seen?filter=other", {"urls": urls(1)})["seen"] == [False]
            assert server.get("/stats")["queue"]["pending"] == 2000
            reply = enqueuing(server, urls(1, 5000))
            assert (
                code_of(reply) == (503, "locked") and f"process {holder.pid}" in reply[1]["error"]["message"]
            )
            assert server.request("GET", "/readyz")[0] == 503 and str(holder.pid) in server.log
            server.stop()
        finally:
            holder.kill()
    with Filter(folder) as seen:
        assert seen.enqueue(urls(1, 5000)) == [False]


def test_a_command_whose_reader_has_paused_holds_no_lock(serve, folder):
    server = serve("--store", folder)
    (listed := folder / "urls.txt").write_text("\n".join(urls(50_000, 10_000)))
    with subprocess.Popen([*URLSEEN, "new", listed, "--store", folder], stdout=subprocess.PIPE) as command:
        try:
            command.stdout.readline()  # The pipe is far smaller than its first batch.
            assert enqueuing(server, urls(1, 5000))[:2] == (200, {"seen": [False]})
        finally:
            command.kill()


def test_a_queue_deleted_under_a_running_server_is_noticed(serve, folder):
    server = serve("--store", folder)
    file_of(folder, "queue").unlink()
    for _ in range(3):
        assert code_of(enqueuing(server, urls(1, 5000))) == (503, "data_lost")
    assert server.post("/check", {"urls": urls(1, 5000)})["seen"] == [False]
    assert server.request("GET", "/readyz")[0] == 503
    assert server.log.count("was removed or replaced") == 1


@pytest.mark.parametrize("damage", ["cut", "zeroed"])
def test_a_damaged_queue_is_refused_untouched(folder, damage):
    path = file_of(folder, "queue")
    whole = path.read_bytes()
    with contextlib.closing(sqlite3.connect(f"file:{path}?immutable=1", uri=True)) as database:
        query = (
            "SELECT (rootpage - 1) * page_size FROM sqlite_schema, pragma_page_size WHERE name = 'records'"
        )
        [(start,)] = database.execute(query)
    damaged = whole[:-1000] if damage == "cut" else whole[:start] + bytes(PAGE) + whole[start + PAGE :]
    path.write_bytes(damaged)
    assert_refused(folder, path.name, "damaged", "snapshot")
    assert path.read_bytes() == damaged


def test_damaged_pages_are_refused_or_logged_once_and_fail_readiness(serve, folder):
    with file_of(folder, "pages").open("r+b") as file:
        file.seek(PAGE)
        file.write(bytes(PAGE))
    assert_refused(folder, "pages.sqlite", "damaged")
    for path in folder.glob("default.*"):
        path.rename(folder / path.name.replace("default", "other"))
    server, pages = serve("--store", folder, "--capacity", 100), [{"id": "a", "text": prose(2, 60)}]
    for _ in range(3):
        assert code_of(server.request("POST", "/pages/seen?filter=other", {"pages": pages})) == (
            503,
            "data_lost",
        )
    assert server.request("GET", "/readyz")[0] == 503
    assert server.log.count("is damaged") == 1 and "Traceback" not in server.log


def test_a_damaged_payload_is_not_handed_out(serve, tmp_path):
    with Filter(tmp_path, capacity=100) as seen:
        seen.enqueue(urls(1), payloads=["x" * 3 * PAGE])
    path = file_of(tmp_path, "queue")
    path.write_bytes(path.read_bytes().replace(b"x" * 100, bytes(100), 1))
    server = serve("--store", tmp_path)
    assert code_of(server.request("POST", "/claim", {})) == (503, "data_lost")
    assert server.request("GET", "/readyz")[0] == 503 and server.log.count("is damaged") == 1


def test_a_queue_without_its_filter_is_not_passed_over(folder):
    (folder / "default.bloom").unlink()
    assert_refused(folder, "default.bloom", "urlseen queue recover", "urlseen filters delete default")
    run("queue", "recover", "--store", folder, check=True)
    with Filter(folder, create=False) as seen:
        assert seen.stats().queue.pending == 2000


def test_a_write_that_finds_no_room_is_logged(serve, tmp_path):
    server = serve("--store", tmp_path, "--capacity", 1000)
    resource.prlimit(server.process.pid, resource.RLIMIT_FSIZE, (64 * 1024, 64 * 1024))
    status, answer, _ = server.request("POST", "/seen", {"urls": urls(50_000)})
    assert status == 200 and not any(answer["seen"]), "part was recorded, so an error would lose that part"
    wait_until(lambda: len(server.log.splitlines()) == 2)
    assert "default.bloom" in server.log.splitlines()[1]


def test_a_full_redis_is_logged_and_can_be_drained(serve, needs_redis):
    with Redis() as redis:
        server = serve("--store", redis.url, "--capacity", 1000)
        enqueuing(server, urls(3))
        redis.client.config_set("maxmemory", 1)
        for _ in range(3):
            assert code_of(enqueuing(server, urls(1, 5000))) == (503, "store_full")
        assert server.request("GET", "/readyz")[0] == 503 and server.log.count("filter 'default':") == 1
        claims = server.post("/claim", {})["claims"]
        assert server.post("/done", {"ids": [x["id"] for x in claims]})["done"] == 3


def test_a_setting_from_a_later_version_says_to_upgrade(tmp_path):
    with Filter(tmp_path, capacity=100) as seen:
        seen._engine.seen.relabel(rules="later")
    with pytest.raises(DataLost, match="pgrade"):
        Filter(tmp_path)


def test_an_answer_stops_at_its_limit_and_uses_no_attempt_of_the_rest(store):
    size = limits.MAX_PAYLOAD_BYTES - 10
    room = limits.MAX_ANSWER_BYTES // limits.MAX_PAYLOAD_BYTES - 1
    with Filter(store, capacity=100) as seen:
        seen.enqueue(urls(room + 3), payloads=["x" * size] * (room + 3))
        first, second = seen.queue.claim(100), seen.queue.claim(100)
        assert (len(first.claims), first.next_due_seconds, len(second.claims)) == (room, 0, 3)
        assert {x.attempt for x in first.claims + second.claims} == {1}
