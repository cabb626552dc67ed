"""Kills, Ctrl-C and changes between runs."""

import os
import re
import signal
import subprocess
import sys

import pytest

from tests.support import interrupting
from tests.support.processes import run, wait_until
from tests.support.prose import prose
from tests.support.shards import contents, finished_tasks, line, running_in_session, start


@pytest.mark.parametrize("stage", ["reading", "matching", "deciding", "writing"])
def test_after_kill_9_the_same_command_goes_on(crawl, tmp_path, never_ending, stage):
    out = tmp_path / "out"
    with start("dedupe", crawl.folder, "--output-dir", out, "--workers", 2, *never_ending) as process:
        try:
            wait_until(lambda: finished_tasks(out / ".urlseen-work", stage))
        finally:
            process.kill()
    wait_until(lambda: not running_in_session(process))
    assert crawl.written(out).items() <= crawl.kept.items()
    ran = run("pages", "dedupe", crawl.folder, "--output-dir", out, "--workers", 1)
    assert re.search(rf"{stage}: done .* tasks were done before", ran.stderr), ran.stderr
    assert crawl.written(out) == crawl.kept
    assert {path.name for path in out.iterdir()} == crawl.kept.keys()


@pytest.mark.parametrize(
    ("stop", "stage", "status"), [(signal.SIGINT, "reading", 1), (signal.SIGTERM, "writing", 143)]
)
def test_a_stop_leaves_no_worker_and_nothing_unfinished(crawl, tmp_path, never_ending, stop, stage, status):
    out = tmp_path / "out"
    with start("dedupe", crawl.folder, "--output-dir", out, "--workers", 2, *never_ending) as process:
        try:
            wait_until(lambda: finished_tasks(out / ".urlseen-work", stage))
            assert "Another run is using" in run("pages", "dedupe", crawl.folder, "--output-dir", out).stderr
        finally:
            os.killpg(process.pid, stop)
        said = process.communicate(timeout=30)[1]
    assert process.returncode == status and "goes on from there" in said and "Traceback" not in said
    assert not running_in_session(process) and not list(out.rglob("*partial"))


@pytest.mark.parametrize("arguments", [["dedupe", "--output", "o.jsonl"], ["passages", "--output", "o.csv"]])
def test_ctrl_c_just_after_any_lock_is_taken_stops_it_and_cleans_up(tmp_path, arguments):
    (tmp_path / "in").write_bytes(line(1, prose(1)) * 2)
    command = [sys.executable, "-P", interrupting.__file__, "25", "pages", *arguments, "in"]
    ran = subprocess.run(command, capture_output=True, text=True, timeout=120, cwd=tmp_path)
    assert (ran.stdout, ran.stderr) == ("1\n" * 25, "")
    assert {path.name for path in tmp_path.iterdir()} == {"in", arguments[-1]}


def test_a_killed_worker_is_reported_and_its_task_is_done_next_time(crawl, tmp_path):
    with start("dedupe", crawl.folder, "--output-dir", tmp_path, "--workers", 2) as process:
        os.kill(wait_until(lambda: set(running_in_session(process)) - {process.pid}).pop(), signal.SIGKILL)
        assert "A worker process was killed" in process.communicate(timeout=30)[1]
    assert run("pages", "dedupe", crawl.folder, "--output-dir", tmp_path).returncode == 0
    assert crawl.written(tmp_path) == crawl.kept


def test_changed_inputs_settings_and_outputs_are_noticed(command, tmp_path):
    def kept(*flags, says):
        assert says in command("dedupe", "in.jsonl", "--output-dir", "out", "--work-dir", "work", *flags)
        return contents(tmp_path / "out")["in.jsonl"]

    first, copy, shard = line(1, f"a {prose(1)}"), line(2, f"a {prose(1)}"), tmp_path / "in.jsonl"
    shard.write_bytes(first + copy)
    assert kept(says="reading: done") == first
    (tmp_path / "out/in.jsonl").write_bytes(b"spoilt")
    assert kept(says="were done before") == first
    # The same size and time, as `cp -p` can leave.
    before, similar = shard.stat(), line(2, f"b {prose(1)}")
    shard.write_bytes(first + similar)
    os.utime(shard, ns=(before.st_atime_ns, before.st_mtime_ns))
    assert kept(says="starting over") == first
    assert kept("--threshold", "1", says="starting over") == first + similar
    assert len(list((tmp_path / "work").iterdir())) == 1
