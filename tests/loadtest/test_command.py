import gzip
import json
import os
import signal
import subprocess
import sys

import pytest
from click.testing import CliRunner

from tests.support import interrupting
from tests.support.processes import URLSEEN, Server, run, wait_until
from urlseen import Client
from urlseen_service.cli.main import main

SMALL = ("--count", "2000", "--probes", "20k")


@pytest.fixture(scope="module")
def server():
    with Server("--store", "memory", "--capacity", "10000", "--error-rate", "0.01", "--token", "t") as server:
        yield server


@pytest.fixture
def client(server):
    with Client(server.url, token="t") as client:
        yield client


@pytest.fixture
def loadtest(server, monkeypatch):
    monkeypatch.setattr(signal, "signal", lambda *_: None)  # This process is pytest's.
    return lambda *flags: CliRunner().invoke(
        main, ["loadtest", "--server", server.url, "--token", "t", *map(str, flags)]
    )


def counts(client):
    return {stats.name: stats.count for stats in client.filters()}


def test_its_own_server_leaves_nothing_behind_and_ignores_the_users_store(tmp_path):
    env = os.environ | {
        "TMPDIR": str(tmp_path),
        "URLSEEN_STORE": str(tmp_path / "real"),
        "URLSEEN_TOKEN": "t",
    }
    result = run("loadtest", *SMALL, "--error-rate", "0.01", env=env, cwd=tmp_path)
    assert (result.returncode, result.stderr) == (0, "")
    assert "kept" in result.stdout
    assert "false negatives  0" in result.stdout
    assert list(tmp_path.iterdir()) == []


def test_reports_on_a_scratch_filter_and_deletes_it(loadtest, client, tmp_path):
    before = counts(client)
    flags = ("--capacity", "500", "--error-rate", "0.05", "--batch", "100", "--hash", "murmur3")
    result = loadtest(*SMALL, *flags, "--json", "--plot", tmp_path / "rate.PNG")
    report = json.loads(result.stdout)
    assert (result.exit_code, report["verdict"], report["false_negatives"]) == (0, "kept", 0)
    assert (report["filter"]["hash"], report["filter"]["capacity"]) == ("murmur3", 500)
    assert report["filter"]["count"] + report["false_positives_while_filling"]["wrong"] == 2000
    assert report["false_positives"]["asked"] == 20_000
    seen = report["speed"]["/seen"]
    assert (seen["urls"], seen["requests"]) == (2000, 20)
    assert 0 < seen["p50_ms"] <= seen["p99_ms"] <= seen["max_ms"]
    assert len(report["curve"]) == 10
    assert (tmp_path / "rate.PNG").read_bytes().startswith(b"\x89PNG")
    assert counts(client) == before


def test_says_when_the_sample_is_too_small(loadtest):
    result = loadtest("--count", "3", "--probes", "100", "--error-rate", "1e-6", "--batch", "1")
    assert result.exit_code == 0
    assert "too small to tell; try --probes 5,298,315" in result.stdout


def test_writes_to_a_named_filter_only_when_told_to(loadtest, client):
    before = client.stats().count
    report = json.loads(loadtest("--filter", "default", "--probes", "5000", "--json").stdout)
    assert (list(report["speed"]), report["false_negatives"]) == (["/check"], None)
    assert "--write" in loadtest("--filter", "default", *SMALL).stderr
    assert client.stats().count == before
    assert loadtest("--filter", "default", "--write", *SMALL).exit_code == 0
    assert client.stats().count > before + 1900


def test_a_file_as_people_save_it_and_its_repeats_are_no_false_positives(loadtest, tmp_path):
    lines = ["url", "", "junk"] + [f"https://a.test/{n}{tail}" for tail in ("", "#top") for n in range(50)]
    path = tmp_path / "urls.gz"
    path.write_bytes(gzip.compress("\r\n".join(lines).encode("utf-8-sig")))
    result = loadtest(path, "--probes", "100", "--json")
    filling = json.loads(result.stdout)["false_positives_while_filling"]
    assert (filling["wrong"], filling["asked"]) == (0, 50)
    assert "1 invalid lines and 50 repeated" in result.stderr


@pytest.mark.parametrize(
    ("method", "answer", "complaint"),
    [("check_many", False, "forgot"), ("check_many", True, "above"), ("seen_many", True, "above")],
)
def test_a_broken_promise_is_status_3(loadtest, monkeypatch, method, answer, complaint):
    def faulty_client(*address, **options):
        client = Client(*address, **options)
        honest = getattr(client, method)
        setattr(client, method, lambda urls: [answer] * 20 + honest(urls)[20:])
        return client

    monkeypatch.setattr("urlseen_service.cli.commands.loadtest.Client", faulty_client)
    result = loadtest(*SMALL)
    assert result.exit_code == 3
    assert complaint in result.stdout.partition("BROKEN")[2]


@pytest.mark.parametrize(
    ("flags", "cause"),
    [
        (["--token", "wrong"], "token"),
        (["--filter", "missing"], "missing"),
        (["--filter", "default", "--capacity", "5"], "keeps its own"),
        (["--write"], "--filter"),
        (["--count", "0"], "at least 1"),
        (["--error-rate", "2"], "error_rate"),
        (["--plot", "rate.txt"], ".png"),
        (["--plot", "no/folder/rate.png"], "No such file"),
        (["empty.txt"], "no valid URL"),
    ],
)
def test_mistakes_are_named_and_change_nothing(loadtest, client, flags, cause, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "empty.txt").touch()
    before = counts(client)
    result = loadtest(*flags)
    assert result.exit_code in (1, 2)
    assert cause in result.stderr
    assert counts(client) == before


@pytest.mark.parametrize("stop", [signal.SIGINT, signal.SIGTERM])
def test_an_interrupted_run_deletes_its_filter(server, client, stop):
    flags = ["--server", server.url, "--token", "t", "--count", "1G", "--capacity", "1000"]
    with subprocess.Popen(
        [*URLSEEN, "loadtest", *flags],
        stderr=subprocess.PIPE,
        text=True,
        # A shell starts background jobs, such as a CI run, with SIGINT ignored.
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
    ) as process:
        try:
            wait_until(lambda: any(count for name, count in counts(client).items() if name != "default"))
            process.send_signal(stop)
            assert "Traceback" not in process.communicate(timeout=60)[1]
        finally:
            process.kill()
    assert list(counts(client)) == ["default"]


def test_ctrl_c_just_after_any_lock_is_taken_stops_it_and_cleans_up(server, client):
    flags = ["--server", server.url, "--token", "t", "--count", "20", "--probes", "20", "--batch", "1"]
    command = [sys.executable, "-P", interrupting.__file__, "25", "loadtest", *flags]
    result = subprocess.run(command, capture_output=True, text=True, timeout=120)
    assert (result.stdout, result.stderr) == ("1\n" * 25, "")
    assert list(counts(client)) == ["default"]
