"""The same stages on a real Ray cluster."""

import os
import signal

import pytest

from tests.support.processes import run, wait_until
from tests.support.ray_cluster import ON_LOOPBACK, RayCluster
from tests.support.redis_servers import free_port
from tests.support.shards import clusters, finished_tasks, running_in_session, start

pytestmark = pytest.mark.peers


@pytest.fixture(autouse=True)
def on_loopback(monkeypatch):
    for name, value in ON_LOOPBACK.items():
        monkeypatch.setenv(name, value)


@pytest.fixture(scope="module")
def ray():
    with RayCluster() as cluster:
        yield cluster


def test_the_loss_of_a_node_changes_nothing(ray, crawl, tmp_path):
    out = tmp_path / "out"
    flags = ["--output-dir", out, "--clusters", tmp_path / "c", "--ray", ray.address]
    with start("dedupe", crawl.folder, *flags) as process:
        try:
            wait_until(lambda: finished_tasks(out / ".urlseen-work", "reading"), 90)
            # So that it cannot finish before the node is gone.
            process.send_signal(signal.SIGSTOP)
            assert not crawl.written(out)
            ray.replace_node()
            process.send_signal(signal.SIGCONT)
            said = process.communicate(timeout=120)[1]
        finally:
            process.kill()
    assert process.returncode == 0, said
    assert clusters(tmp_path / "c") == crawl.clusters and crawl.written(out) == crawl.kept


def test_after_kill_9_the_same_command_goes_on(ray, crawl, tmp_path, never_ending):
    arguments = ["dedupe", crawl.folder, "--output-dir", tmp_path / "out", "--ray", ray.address]
    with start(*arguments, *never_ending) as process:
        try:
            wait_until(lambda: finished_tasks(tmp_path / "out/.urlseen-work", "gathering"), 90)
        finally:
            process.kill()
    assert "(12 of 12 tasks were done before)" in run("pages", *arguments).stderr
    assert crawl.written(tmp_path / "out") == crawl.kept


def test_passages_are_the_same_as_without_ray(ray, crawl):
    shards = sorted(crawl.folder.iterdir())[:3]
    pairs = run("pages", "passages", *shards, "--ray", ray.address).stdout
    assert pairs == run("pages", "passages", *shards).stdout and pairs.count("\n") > 10


def test_a_local_cluster_ends_with_ctrl_c_and_with_its_work(crawl, tmp_path, never_ending):
    arguments = ["dedupe", crawl.folder, "--output-dir", tmp_path / "out", "--ray", "local"]
    with start(*arguments, *never_ending) as process:
        try:
            wait_until(lambda: finished_tasks(tmp_path / "out/.urlseen-work", "reading"), 90)
        finally:
            os.killpg(process.pid, signal.SIGINT)
        said = process.communicate(timeout=60)[1]
    assert process.returncode == 1 and "Traceback" not in said, said
    wait_until(lambda: not running_in_session(process))
    with start(*arguments) as process:
        assert "were done before" in process.communicate(timeout=120)[1]
    wait_until(lambda: not running_in_session(process))
    assert crawl.written(tmp_path / "out") == crawl.kept


def test_a_wrong_address_is_refused_at_once(command, crawl):
    closed = f"127.0.0.1:{free_port()}"
    assert "cannot be reached" in command("dedupe", str(crawl.folder), "--ray", closed, status=1)
    assert "takes HOST:PORT" in command("dedupe", str(crawl.folder), "--ray", "head", status=1)
