"""Real Scrapy with our scheduler: every way in which a page could get lost."""

import functools
import re
import signal
import threading
import time

import pytest

from tests.support.crawls import DUPEFILTER, SCHEDULER
from tests.support.processes import wait_until
from tests.support.sites import Answer, cookie_gate, links, redirect, tree
from tests.support.spiders import Endless
from urlseen import Client

# Twisted itself takes fcntl wherever it is not on Windows.
WITHOUT_THE_CORE = """
import sys, scrapy.cmdline, twisted.internet.posixbase
sys.modules.update(dict.fromkeys(["fcntl", "numpy", "redis", "urlseen.core.engine"]))
scrapy.cmdline.execute()
"""


@pytest.fixture
def start(start_scrapy):
    return functools.partial(start_scrapy, **SCHEDULER)


@pytest.fixture
def crawl(start):
    return lambda *arguments, **options: start(*arguments, **options).wait()


def failed(client, site):
    return {entry.url.removeprefix(site.url): entry.error for entry in client.queue.entries(state="failed")}


def held_back(answer, until):
    return lambda request: until.wait(60) and answer


def test_three_spiders_share_a_crawl_and_fetch_each_page_once(start, host, client):
    all_started = threading.Event()
    pages = tree(150)
    # Each spider fetches one page at a time, so it takes all three to get past these.
    together = threading.Barrier(3)
    shared = {x: lambda request, x=x: (together.wait(60), pages[x])[1] for x in ("/1", "/2", "/3")}
    site = host(pages | shared | {"/": held_back(pages["/"], all_started)})
    crawls = [start(site, CONCURRENT_REQUESTS=1) for _ in range(3)]
    wait_until(lambda: all("has seen" in crawl.log for crawl in crawls), 60)
    all_started.set()
    stats = [crawl.wait().stats for crawl in crawls]

    assert site.hits == dict.fromkeys(pages, 1)
    assert all(crawl.items for crawl in crawls)
    assert {each["finish_reason"] for each in stats} == {"finished"}
    for counted in ("scheduler/enqueued", "scheduler/dequeued", "urlseen/done"):
        assert sum(each.get(counted, 0) for each in stats) == 150
    assert sum(each["dupefilter/filtered"] for each in stats) == 150 + 2
    assert client.queue.entries() == []
    assert {crawl.process.returncode for crawl in crawls} == {0}


def test_a_finished_crawl_run_again_finds_new_links_and_a_new_run_starts_afresh(crawl, host):
    site = host(tree(4))
    crawl(site)
    site.pages |= {"/": links("/1", "/new"), "/new": links()}
    again = crawl(site)
    assert again.paths == ["/", "/new"]
    assert "URLSEEN_RUN" in again.log
    assert crawl(site, URLSEEN_RUN="2026-12-25T10:00").paths == ["/", "/1", "/new"]


@pytest.mark.parametrize(
    ("spider", "fault"),
    [("slow", "late:/1:kill"), ("follow", "pipeline:/1:kill")],
    ids=["callback", "pipeline"],
)
def test_a_page_whose_output_is_in_flight_at_a_kill_is_fetched_again(crawl, host, spider, fault):
    site = host({"/": links("/1"), "/1": links("/2"), "/2": links()})
    # Longer than a restart takes, so the next spider must wait for the dead one's lease.
    killed = crawl(site, spider, fault=fault, URLSEEN_LEASE_SECONDS=2)
    assert killed.process.returncode == -signal.SIGKILL
    # The item of a page that is done was not left in the feed's buffer.
    assert killed.paths == ["/"]
    assert crawl(site).paths == ["/1", "/2"]


def test_a_slow_page_keeps_its_lease(crawl, host):
    site = host({"/": lambda request: time.sleep(2) or links()})
    crawl(site, URLSEEN_LEASE_SECONDS=1)
    assert site.hits == {"/": 1}


def test_failures_are_parked_with_their_cause_and_can_be_retried(crawl, host, client):
    flaky = iter([Answer(503), links()])
    pages = {
        "/callback": links("/behind"),
        "/pipeline": links(),
        "/dropped": links(),
        "/ignored": links(),
        "/again": links(),
        "/busy": Answer(503),
        "/flaky": lambda request: next(flaky),
        "/banned": Answer(403),
        "/gone": Answer(410),
        "/cut": lambda request: request.connection.close(),
        "/loop": redirect(302, "/loop"),
        "/private": links(),
        "/away": redirect(301, "http://localhost:1/"),
    }
    robots = Answer(body="User-agent: *\nDisallow: /private")
    site = host(pages | {"/": links(*pages), "/robots.txt": robots, "/behind": links()})
    faults = (
        "callback:/callback:raise pipeline:/pipeline:raise pipeline:/dropped:drop middleware:/ignored:ignore"
    )
    first = crawl(site, fault=faults, ROBOTSTXT_OBEY=True)

    causes = failed(client, site)
    assert re.search("Download|ResponseNeverReceived", causes.pop("/cut"))  # Scrapy 2.14 has the second.
    assert "without dont_filter" in causes.pop("/again")
    assert causes == {
        "/callback": "RuntimeError: on purpose",
        "/pipeline": "An item pipeline raised RuntimeError: on purpose",
        "/ignored": "IgnoreRequest: on purpose",
        "/busy": "HTTP status 503",
        "/banned": "HTTP status 403",
        "/loop": "IgnoreRequest: max redirections reached",
    }
    assert first.paths == ["/", "/flaky"]
    assert first.stats["urlseen/failed"] == 8
    assert first.stats["offsite/filtered"] == 1
    assert (site.hits["/busy"], site.hits["/private"]) == (3, 0)

    site.pages |= {path: links() for path in ("/busy", "/banned", "/cut", "/loop")}
    assert client.queue.retry(state="failed") == 8
    assert crawl(site).paths == sorted([*causes, "/cut", "/behind"])


def test_requests_from_an_errback_are_queued(crawl, host, client):
    site = host({"/": links("/down"), "/down": Answer(500), "/mirror": links()})
    assert crawl(site, "recovers", RETRY_ENABLED=False).paths == ["/", "/mirror"]
    assert failed(client, site) == {"/down": "HTTP status 500"}


def test_a_request_that_cannot_be_stored_stays_unseen_and_its_page_is_parked(crawl, host, client):
    paths = ["/lambda", "/object", "/huge", "/long", "/fine"]
    site = host({"/": links(*paths)} | dict.fromkeys(paths, links()))
    result = crawl(site, "unstorable", URLLENGTH_LIMIT=0)
    assert result.paths == ["/", "/fine"]
    assert result.stats["scheduler/unserializable"] == result.stats["log_count/ERROR"] == 4
    assert client.check_many([site.url + path for path in paths]) == [False] * 4 + [True]
    assert "is not a method of the spider's class" in failed(client, site)["/"]
    assert result.process.returncode == 1


def test_close_spider_in_a_callback_gives_its_page_back(crawl, host, client):
    site = host(tree(40))
    first = crawl(site, fault="callback:/2:close")
    assert first.stats["finish_reason"] == "on purpose"
    assert client.stats().queue.claimed == 0
    assert sorted(first.paths + crawl(site).paths) == sorted(site.pages)
    assert site.hits == dict.fromkeys(site.pages, 1) | {"/2": 2}


def test_ctrl_c_finishes_what_was_started_and_gives_back_the_rest(start, crawl, host, client):
    site = host(tree(60))
    first = start(site, DOWNLOAD_DELAY=0.05, CONCURRENT_REQUESTS=4)
    wait_until(lambda: len(site.hits) > 8, 60)
    first.process.send_signal(signal.SIGINT)
    assert first.wait().stats["finish_reason"] == "shutdown"
    assert client.stats().queue.claimed == 0
    assert {entry.attempts for entry in client.queue.entries()} == {0}
    assert sorted(first.paths + crawl(site).paths) == sorted(site.pages)
    assert site.hits == dict.fromkeys(site.pages, 1)


def test_an_outage_is_waited_out(start, host, serve, tmp_path):
    server = serve("--store", tmp_path / "store", "--capacity", 1000)
    site = host(tree(60))
    crawl = start(site, URLSEEN_SERVER=server.url, DOWNLOAD_DELAY=0.02, URLSEEN_LEASE_SECONDS=3)
    wait_until(lambda: len(site.hits) > 8, 60)
    server.kill()
    wait_until(lambda: "Waiting for urlseen" in crawl.log)
    server.start()
    assert set(crawl.wait().paths) == set(site.pages)
    assert crawl.stats["finish_reason"] == "finished"


def test_a_full_filter_stops_the_crawl_and_leaves_the_page_pending(crawl, host, client):
    site = host({"/": links(*(f"/{number}" for number in range(3000)))})
    result = crawl(site, URLSEEN_FILTER_SETTINGS={"capacity": 100, "grow": False})
    assert result.stats["finish_reason"] == "urlseen_filter_full"
    assert "Traceback" not in result.log
    assert site.url + "/" in [entry.url for entry in client.queue.entries(state="pending", limit=1000)]


def test_a_wrong_token_is_named(crawl, host, serve):
    server = serve("--store", "memory", "--capacity", 1000, "--token", "the-right-one")
    site = host(tree(2))
    refused = crawl(site, URLSEEN_SERVER=server.url, URLSEEN_TOKEN="another")
    assert refused.stats["finish_reason"].startswith("urlseen_")
    assert "token" in refused.log.partition("cannot go on")[2].splitlines()[0]
    assert crawl(site, URLSEEN_SERVER=server.url, URLSEEN_TOKEN="the-right-one").paths == ["/", "/1"]


def test_redirects(crawl, host):
    pages = {
        "/": links("/a", "/old", "/older", "/new", "/gated", "/x", "/y"),
        # The same key under the aggressive rules.
        "/a": redirect(301, "/a/"),
        "/a/": links("/"),
        "/old": redirect(301, "/new"),
        "/older": redirect(308, "/new"),
        "/new": links(),
        "/x": redirect(302, "/shared"),
        "/y": redirect(307, "/shared"),
        # Its links carry a copy of the redirect's details, and must be filtered all the same.
        "/shared": links("/", "/new"),
    }
    site = host(pages | cookie_gate("/gated"))
    result = crawl(site, "copies-meta", URLSEEN_FILTER_SETTINGS={"rules": "aggressive"})
    assert result.paths == ["/", "/a/", "/gated", "/new", "/shared"]


def test_a_page_is_parsed_once_through_any_mix_of_retries_and_redirects(crawl, host, client):
    def after_a_failure(answer):
        answers = iter([Answer(500)])
        return lambda request: next(answers, answer)

    gone = {f"/gone/{n}": redirect(302, "/home") for n in range(5)}
    pages = gone | {
        "/home": after_a_failure(links()),
        "/flaky-moved": after_a_failure(redirect(301, "/home")),
        "/flaky-away": after_a_failure(redirect(302, "/home")),
        "/twice": redirect(302, "/flaky-moved"),
        "/refresh": Answer(body='<meta http-equiv="refresh" content="0; url=/home">'),
        "/one": redirect(302, "/unlinked"),
        "/other": after_a_failure(redirect(303, "/unlinked")),
    }
    site = host(pages | {"/": links(*pages), "/unlinked": after_a_failure(links())})
    assert crawl(site).paths == ["/", "/home", "/unlinked"]
    assert client.queue.entries() == []


def test_a_cookie_gate_that_is_seen_already_is_still_passed(crawl, host, client):
    site = host({"/": links("/gated")} | cookie_gate("/gated"))
    client.create()
    client.seen(site.url + "/gate")
    assert crawl(site).paths == ["/", "/gated"]


def test_a_redirects_cookies_reach_the_process_that_follows_it(crawl, host):
    def inside(request):
        return links() if "pass=1" in request.headers.get("Cookie", "") else Answer(403)

    site = host({"/": redirect(302, "/inside", ("Set-Cookie", "pass=1")), "/inside": inside})
    assert crawl(site, fault="request:/inside:kill", URLSEEN_LEASE_SECONDS=1).paths == []
    assert crawl(site).paths == ["/inside"]


def test_whole_requests_travel_and_only_plain_gets_go_by_url(crawl, host, client):
    def echo(request):
        return Answer(body=request.body)

    site = host({"/": links(), "/always": links(), "/form": echo, "/api": echo})
    result = crawl(site, "assorted")
    assert sorted((item["path"], item["text"]) for item in result.items) == [
        (",hello", "hello"),
        ("/always", ""),
        ("/always", ""),
        ("/api", '{"page": 1}'),
        ("/form", "one"),
        ("/form", "two"),
        ("/invalid", ""),
    ]
    assert "(Product(name='boot', sizes=(41, 42)), {'price': 9})" in [
        item["carried"] for item in result.items
    ]
    assert client.check_many([site.url + "/always", site.url + "/form"]) == [False, False]


def test_a_projects_fingerprinter_decides_every_request(crawl, host):
    site = host({"/": links("/a?1", "/a?2"), "/a?1": links(), "/a?2": links()})
    assert len(crawl(site, REQUEST_FINGERPRINTER_CLASS="tests.support.spiders.IgnoresQuery").items) == 2


def test_higher_priorities_go_first(crawl, host):
    paths = [f"/{number}" for number in (3, -5, 10**12, 0, 7)]
    site = host({"/": links(*paths)} | dict.fromkeys(paths, links()))
    crawl(site, "urgent", CONCURRENT_REQUESTS=1)
    assert site.visits == ["/", f"/{10**12}", "/7", "/3", "/0", "/-5"]


def test_dont_filter_in_a_spiders_own_start_holds_on_a_restart(crawl, host, client):
    site = host({"/": links(), "/login": links(), "/left": links()})
    client.create()
    client.seen_many([site.url + "/", site.url + "/login"])
    client.enqueue([site.url + "/left"])
    assert crawl(site, "own-start").paths == ["/left", "/login"]


def test_a_crawl_spider_gets_a_filter_of_its_own_name_without_a_reactor(crawl, host, serve):
    server = serve("--store", "memory", "--capacity", 1000)
    spider = "ruled/with a name that no filter may have"
    options = {"URLSEEN_SERVER": server.url, "URLSEEN_FILTER": "", "TWISTED_REACTOR_ENABLED": False}
    result = crawl(host(tree(5)), spider, **options)
    # The start page reaches the rule's callback through a link, as it does with Scrapy's own scheduler.
    assert result.paths == ["/", "/1", "/2", "/3", "/4"]
    assert {item["text"] for item in result.items} == {"link"}
    counts = {stats["name"]: stats["count"] for stats in server.get("/filters")["filters"]}
    assert counts == {"default": 0, "ruled-with-a-name-that-no-filter-may-have-29d6ac6ea839": 6}


def test_trying_a_spider_out_leaves_its_crawl_untouched(crawl, host, client):
    site = host(tree(5))
    client.create()
    client.enqueue([site.url + "/4"])
    crawl(site, command=["parse", site.url + "/", "--depth", "2", "--spider"], **DUPEFILTER)
    assert site.hits.keys() == {"/", "/1", "/2", "/3"}
    assert (client.stats().count, client.stats().queue.pending) == (1, 1)


def test_a_foreign_payload_is_a_get_and_one_that_cannot_be_trusted_is_parked(crawl, host, client):
    site = host(dict.fromkeys(["/", "/bare", "/foreign"], links()))
    client.create()
    payloads = [{"scrapy": 1, "callback": "close"}, {"depth": 0}, None]
    client.enqueue([site.url + path for path in ("/close", "/foreign", "/bare")], payloads=payloads)
    result = crawl(site)
    assert {item["path"]: item.get("payload") for item in result.items} == {
        "/": None,
        "/bare": None,
        "/foreign": {"depth": 0},
    }
    assert list(failed(client, site)) == ["/close"]
    assert result.process.returncode == 1


def test_a_daily_run_revisits_listings_and_fetches_each_item_once_ever(crawl, host, server, name):
    site = host({"/": links("/page2", "/item1"), "/page2": links(), "/item1": links("/reviews")})
    site.pages |= {"/reviews": links(), "/item2": links()}
    # Monday's run stops with the item done and its reviews unfetched.
    monday = crawl(site, "lasting", URLSEEN_RUN="monday", fault="callback:/reviews:close")
    assert "/item1" in monday.paths

    site.pages["/"] = links("/page2")
    assert crawl(site, "lasting", URLSEEN_RUN="tuesday").paths == ["/", "/page2", "/reviews"]
    site.pages["/page2"] = links("/item1", "/item2")
    assert crawl(site, "lasting", URLSEEN_RUN="wednesday").paths == ["/", "/item2", "/page2"]
    with Client(server.url, f"{name}.lasting") as lasting:
        assert lasting.stats().count == 3


def test_a_start_without_end_neither_stops_the_fetching_nor_runs_away(crawl, host):
    site = host({f"/{n}": links() for n in range(2000)})
    result = crawl(site, "endless", CLOSESPIDER_ITEMCOUNT=100)
    assert result.stats["finish_reason"] == "closespider_itemcount"
    assert result.stats["yielded"] <= result.stats["scheduler/dequeued"] + Endless.LEAD < 2000


@pytest.mark.parametrize(
    "setting",
    [{"URLSEEN_HOST_BUDGET": "lots"}, {"URLSEEN_CLASSES": "no.such.Class"}],
    ids=lambda setting: next(iter(setting)),
)
def test_a_bad_setting_is_named_and_fails_the_command(crawl, host, setting):
    site = host(tree(1))
    result = crawl(site, **setting)
    assert f"Check {next(iter(setting))}" in result.log and "Traceback" not in result.log
    assert (result.process.returncode, site.visits) == (1, [])


def test_the_components_need_nothing_of_the_core_or_of_unix(crawl, host):
    components = {
        "DOWNLOADER_MIDDLEWARES": {"urlseen.scrapy.NearDuplicatePages": 540},
        "ITEM_PIPELINES": {"urlseen.scrapy.DuplicateRecords": 700},
    }
    result = crawl(host(tree(3)), program=WITHOUT_THE_CORE, env={"URLSEEN_KERNEL": "python"}, **components)
    assert result.paths == ["/", "/1", "/2"], result.log
