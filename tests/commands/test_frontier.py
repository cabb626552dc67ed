"""`queue`, `hosts` and `filters`, on a store and through a server."""

import io
import json

import pytest
from click.testing import CliRunner

from tests.support.processes import Server, run
from tests.support.urls import urls
from urlseen import Client, Filter
from urlseen_service.cli.main import main

TOKEN = "a-token-for-the-tests"


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return tmp_path_factory.mktemp("store")


@pytest.fixture(scope="module")
def server(folder):
    with Server("--store", folder, "--capacity", 100, "--token", TOKEN) as server:
        yield server


@pytest.fixture
def client(server):
    with Client(server.url, "crawl", token=TOKEN) as client:
        client.create()
        yield client
        client.create()
        client.delete()


@pytest.fixture(params=["store", "server"])
def urlseen(request, folder, server, client):
    """Return a function that runs a command on the client's filter."""
    where = ["--store", str(folder)] if request.param == "store" else ["--server", server.url]

    def urlseen(*arguments, input="", status=0):
        name = [] if arguments[0] == "filters" or "--filter" in arguments else ["--filter", "crawl"]
        arguments = [*map(str, arguments), *where, *name]
        stdin = io.BufferedReader(io.BytesIO(input.encode()))
        ran = CliRunner().invoke(main, arguments, stdin, {"URLSEEN_TOKEN": TOKEN}, catch_exceptions=False)
        assert ran.exit_code == status, ran.output
        return ran.output

    return urlseen


def rows(output):
    return [json.loads(line) for line in output.splitlines()]


def test_seeds_are_queued_once_and_bad_lines_are_named(urlseen, client, tmp_path):
    seeds = tmp_path / "seeds.txt"
    seeds.write_bytes(
        b"\xef\xbb\xbfurl\r\nhttps://a.example/\r\n\r\njunk\r\nhttps://a.example/\xff\r\n https://A.example/#x\r\n"
    )
    junk, bytes, summary = urlseen("queue", "add", seeds, "--priority", 7).splitlines()
    assert junk.startswith(f"{seeds}:4: skipped: ")
    assert bytes == f"{seeds}:5: skipped: it is not text in this encoding; name another with --encoding"
    assert summary == "queued 1 URLs; 1 seen before; 2 invalid"
    table = "status;URL\n200;https://a.example/\n"
    assert (
        urlseen("queue", "add", "--column", "url", "--force", "--delay", "1h", input=table)
        == "queued 1 URLs\n"
    )
    assert urlseen("queue", "add", input="") == "queued 0 URLs\n"
    [later] = client.queue.entries()
    assert (later.url, later.priority) == ("https://a.example/", 7)
    assert 3500 < later.due_seconds <= 3600


def test_seeding_creates_a_filter_and_nothing_else_does(urlseen, client):
    client.delete()
    for command in (["hosts", "list"], ["hosts", "set", "*", "--delay", 1], ["queue", "list"], ["stats"]):
        assert "no filter 'crawl'" in urlseen(*command, status=1)
    urlseen("queue", "add", "--capacity", 100, input="https://a.example/")
    assert "aggressive" in urlseen("queue", "add", "--rules", "aggressive", input="", status=1)
    assert json.loads(urlseen("stats", "--json"))["queue"]["pending"] == 1


def test_a_trap_is_found_cut_and_kept_out(urlseen, client):
    client.enqueue([*urls(1200, host="trap.example"), "https://a.example/"])
    assert [x["host"] for x in rows(urlseen("hosts", "list", "--json"))] == ["trap.example", "a.example"]
    assert urlseen("queue", "list", "--by-host") == "1200\ttrap.example\n1\ta.example\n"
    assert urlseen("queue", "list", "--by-host", "--prefix", "https://a") == "1\ta.example\n"
    assert urlseen("queue", "list", "--by-host", "--host", "A.example") == "1\ta.example\n"
    assert urlseen("queue", "list", "--by-host", "--state", "failed") == ""
    assert len(rows(urlseen("queue", "list", "--json", "--limit", 0))) == 1201
    assert "first 1;" in urlseen("hosts", "list", "--limit", 1)

    assert urlseen("queue", "drop", "--host", "trap.example", "--block").startswith("dropped 1,200 URLs")
    assert rows(urlseen("queue", "blocks", "--json")) == [
        {"host": "trap.example", "prefix": None, "pattern": None}
    ]
    assert urlseen("queue", "add", input="https://trap.example/more") == "queued 0 URLs; 1 blocked\n"
    assert "--all" in urlseen("queue", "unblock", status=2)
    assert urlseen("queue", "unblock", "--host", "trap.example") == "lifted 1 blocks\n"
    assert urlseen("queue", "add", input="https://trap.example/more") == "queued 1 URLs\n"


def test_a_hosts_settings_change_one_by_one(urlseen, client):
    def changed(*flags):
        (host,) = rows(urlseen("hosts", "set", "BÜCHER.example", *flags, "--json"))
        assert host["host"] == "xn--bcher-kva.example"
        return [host[x] for x in ("delay_seconds", "max_claims", "budget", "paused", "revisit_seconds")]

    urlseen("hosts", "set", "*", "--delay", "2", "--revisit", "1m", "1h")
    assert changed() == [2, 1, None, False, [60, 3600]]
    assert changed("--delay", "0", "--budget", "10k", "--pause") == [0, None, 10_000, True, [60, 3600]]
    assert changed("--clear", "delay", "--max-claims", 3, "--resume") == [2, 3, 10_000, False, [60, 3600]]
    assert changed("--delay", "250ms")[0] == 0.25
    assert 590 < changed("--pause-for", "10m")[3] <= 600
    assert changed("--clear", "all", "--budget", 0) == [2, 1, 0, False, [60, 3600]]


def test_a_bad_host_or_setting_is_named_and_changes_nothing(urlseen, client):
    for flags, status, cause in [
        (["a b", "--delay", 1], 1, "a b"),
        (["a.example", "--delay", "soon"], 2, "soon"),
        (["a.example", "--delay", "400d"], 1, "delay_seconds"),
        (["a.example", "--delay", 1, "--max-claims", 0], 1, "max_claims"),
        (["a.example", "--revisit", "1d", "1h"], 1, "revisit_seconds"),
        (["a.example", "--pause", "--resume"], 2, "only one"),
    ]:
        assert cause in urlseen("hosts", "set", *flags, status=status)
    assert client.hosts.get("a.example").own == []


def test_a_sites_words_stay_text_in_the_table(urlseen, client):
    client.enqueue(["https://a.example/"])
    client.queue.release([client.queue.claim().claims[0].id], fail=True, error="403\n\x1b[2J")
    header, row = (line.split() for line in urlseen("hosts", "list").splitlines())
    cells = dict(zip(header, row, strict=True))
    assert (cells["failed"], cells["last-error"]) == ("1", r"403\n\x1b[2J")


def test_filters_are_listed_and_deleted(urlseen, client):
    client.enqueue(urls(3))
    assert {x["name"]: x["count"] for x in rows(urlseen("filters", "list", "--json"))} == {
        "crawl": 3,
        "default": 0,
    }
    assert urlseen("filters", "delete", "crawl") == "deleted the filter 'crawl'\n"
    assert "no filter 'crawl'" in urlseen("filters", "delete", "crawl", status=1)
    assert [line.split()[0] for line in urlseen("filters", "list").splitlines()] == ["filter", "default"]


def test_a_mistyped_store_is_not_listed_as_an_empty_table(tmp_path):
    listed = CliRunner().invoke(main, ["filters", "list", "--store", str(tmp_path / "typo")])
    assert (listed.stdout, "check --store" in listed.stderr) == ("", True)
    assert not (tmp_path / "typo").exists()


def test_a_broken_filter_is_named_and_can_be_deleted(urlseen, folder):
    Filter(folder, "broken", capacity=100).close()
    (folder / "broken.bloom").write_bytes(b"no filter")
    listed = urlseen("filters", "list", status=1)
    assert "crawl" in listed and "broken cannot be opened" in listed
    urlseen("filters", "delete", "broken")
    urlseen("filters", "list")


def test_a_lost_queue_is_recovered(urlseen, folder):
    with Filter(folder, "lost", capacity=100) as lost:
        lost.enqueue(urls(1))
    for file in folder.glob("lost.*.queue.sqlite*"):
        file.unlink()
    assert "recover" in urlseen("queue", "list", "--filter", "lost", status=1)
    urlseen("queue", "recover", "--filter", "lost")
    assert (
        urlseen("queue", "add", "--filter", "lost", input="\n".join(urls(2)))
        == "queued 1 URLs; 1 seen before\n"
    )
    urlseen("filters", "delete", "lost")


@pytest.mark.parametrize("lost", ["default.*.queue.sqlite*", "default.bloom"])
def test_a_server_that_lost_a_file_in_use_is_recovered_without_a_restart(serve, tmp_path, lost):
    server = serve("--store", tmp_path, "--capacity", 100)
    with Client(server.url) as client:
        client.enqueue(urls(1))
        for file in tmp_path.glob(lost):
            file.unlink()
        assert server.request("GET", "/readyz")[0] == 503
        run("queue", "recover", "--server", server.url, check=True)
        assert server.request("GET", "/readyz")[0] == 200
        assert client.enqueue(urls(2))[1] is False
        assert urls(2)[1] in {claim.url for claim in client.queue.claim().claims}


def test_the_server_is_named_outright_and_needs_its_token(server, tmp_path):
    def output(*arguments, **environment):
        return CliRunner().invoke(main, ["queue", "list", *arguments], env=environment).output

    assert "not both" in output("--server", server.url, "--store", str(tmp_path))
    assert "token" in output("--server", server.url)
    assert output("--server", server.url, "--token", TOKEN, URLSEEN_STORE=str(tmp_path)) == ""
    assert str(tmp_path) in output(URLSEEN_SERVER=server.url, URLSEEN_STORE=str(tmp_path))
