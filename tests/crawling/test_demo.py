"""The demo crawler, as real processes."""

import itertools
import json
import os
import re
import signal
import subprocess
import sys
import threading
import time

import pytest

from tests.support.crawls import ROOT
from tests.support.processes import wait_until
from tests.support.sites import Answer, cookie_gate, links, prose, redirect, tree


@pytest.fixture
def start():
    processes = []

    def start(*arguments, **environment):
        command = [sys.executable, "-m", "crawler_demo", *map(str, arguments)]
        options = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT, "text": True, "cwd": ROOT}
        processes.append(
            subprocess.Popen(command, env=os.environ | environment, start_new_session=True, **options)
        )
        return processes[-1]

    yield start
    for process in processes:
        if process.poll() is None:
            os.killpg(process.pid, signal.SIGKILL)
        process.wait()
        process.stdout.close()


@pytest.fixture
def crawl(start, server, name):
    return lambda site, *flags: start(site.url, "--server", server.url, "--filter", name, *flags)


def output_of(process, status=0):
    output = process.communicate(timeout=90)[0]
    assert process.returncode == status, output
    assert "Traceback" not in output
    return output


def counts(output):
    return {name: int(count) for name, count in re.findall(r"^  (\S.*?) +(\d+)$", output, re.MULTILINE)}


def slowed(pages, seconds):
    return {path: lambda request, page=page: time.sleep(seconds) or page for path, page in pages.items()}


def test_with_no_argument_it_crawls_the_sample_site(start):
    output = output_of(start())
    expected = {"pages fetched": 20, "near-duplicate pages": 4, "forbidden by robots.txt": 1, "failed": 0}
    assert counts(output).items() >= expected.items()
    assert "Other spellings of a URL" in output


def test_three_workers_fetch_each_page_once_within_the_host_limit(crawl, host):
    pages = tree(100)
    limit = threading.Semaphore(4)

    def page(request):
        if not limit.acquire(blocking=False):
            return Answer(429)
        time.sleep(0.02)
        limit.release()
        return pages[request.path]

    site = host(dict.fromkeys(pages, page))
    assert counts(output_of(crawl(site, "--per-host", 4)))["pages fetched"] == 100
    assert site.hits == dict.fromkeys(pages, 1)


def test_crawl_delay_and_retry_after_hold_for_all_workers(crawl, host):
    pages = tree(6) | {"/1": redirect(302, "/2?moved"), "/2?moved": links("/4", "/5")}
    answers = iter([Answer(429, headers=[("Retry-After", "1")])])
    times = []

    def page(request):
        times.append(time.monotonic())
        return next(answers, pages[request.path])

    site = host(dict.fromkeys(pages, page) | {"/robots.txt": Answer(body="User-agent: *\nCrawl-delay: 0.2")})
    output_of(crawl(site))
    pause, *gaps = (later - earlier for earlier, later in itertools.pairwise(times))
    assert site.hits.keys() == pages.keys()
    assert pause >= 1 and min(gaps) >= 0.2


def test_a_hard_site(crawl, host, client, tmp_path):
    client.create(rules="aggressive", max_attempts=2)
    flaky = iter([Answer(503), links()])
    pages = {
        "/a": redirect(301, "/a/"),
        "/old": redirect(301, "/flaky"),
        "/away": redirect(302, "http://localhost:1/"),
        "/loop": redirect(302, "/loop"),
        "/based": links("page", text='<base href="/deep/">'),
        "/latin": Answer(body='<meta charset="latin1"><a href="/café">'.encode("latin-1")),
        "/flaky": lambda request: next(flaky),
        "/slow": lambda request: time.sleep(3) or links(),
        "/large": Answer(body="x" * 20_000),
        "/image": Answer(body=b"\xff" * 20_000, headers=[("Content-Type", "image/png")]),
        "/secret.html": links(),
        "/story": links("/mirror", text=prose("story")),
    } | cookie_gate("/gated")
    robots = Answer(body="User-agent: *\nDisallow: /*.html$")
    home = links(*pages.keys() - {"/gate"}, "http://[", "javascript:go()")
    others = dict.fromkeys(["/a/", "/deep/page", "/caf%C3%A9"], links())
    site = host(pages | others | {"/": home, "/robots.txt": robots, "/mirror": links(text=prose("story"))})
    flags = ["--timeout-seconds", 1, "--max-bytes", 10_000, "--workers", 1, "--output", tmp_path / "pages"]
    output = output_of(crawl(site, *flags))

    visits = [json.loads(line) for line in (tmp_path / "pages").read_text().splitlines()]
    fetched = {visit["url"].removeprefix(site.url) for visit in visits if visit["status"] == 200}
    assert fetched == {"/", "/based", "/latin", "/flaky", "/image", "/story", "/mirror", "/gated", *others}
    assert {entry.url.removeprefix(site.url): entry.error for entry in client.queue.entries()} == {
        "/loop": "more than 10 redirects",
        "/slow": "no answer in 1 s",
        "/large": "larger than --max-bytes 10000",
    }
    assert "/secret.html" not in site.hits
    assert f"{site.url}/mirror  repeats  {site.url}/story" in output


def test_an_unreachable_robots_txt_forbids_everything(crawl, host, client):
    client.create(max_attempts=1)
    site = host({"/": links(), "/robots.txt": Answer(500)})
    assert "robots.txt has HTTP status 500" in output_of(crawl(site, "--workers", 1), status=1)
    assert not site.hits


def test_ctrl_c_and_kill_9_lose_no_page(crawl, host, client):
    site = host(slowed(tree(120), 0.05))
    flags = ["--lease-seconds", 1, "--workers", 2]
    stopped = crawl(site, *flags)
    wait_until(lambda: len(site.hits) > 20, 60)
    os.killpg(stopped.pid, signal.SIGINT)
    assert counts(output_of(stopped, status=1))["unfinished"] > 0
    assert client.stats().queue.claimed == 0

    killed = crawl(site, *flags)
    wait_until(lambda: len(site.hits) > 60, 60)
    os.killpg(killed.pid, signal.SIGKILL)
    output_of(crawl(site, *flags))
    assert site.hits.keys() == site.pages.keys()
    assert site.hits.total() <= 120 + 2 * 6


def test_bad_input_gets_one_line(start, server, tmp_path):
    assert "http://" in output_of(start("example"), status=1)
    assert "No such file" in output_of(start("--output", tmp_path / "none/pages"), status=1)
    assert "address" in output_of(start(URLSEEN_SERVER="nowhere"), status=1)
