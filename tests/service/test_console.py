"""The status page as a console, in a real browser, on a crawl of 200 hosts."""

import http.server
import re
import signal
import threading
import time

import pytest
from playwright.sync_api import expect

from tests.support.status_page import MARKUP, assert_readable, submit
from tests.support.urls import urls
from urlseen import Client

SITES = [f"site{n:03}.example" for n in range(200)]
CALENDAR = [f"https://trap.example/calendar?day={n}" for n in range(3000)]
LONG_ERROR = f"{MARKUP} " + "while fetching the page, " * 20 + "the cause"


@pytest.fixture
def server(serve):
    return serve("--capacity", 100_000, env={"URLSEEN_TOKEN": "boss", "URLSEEN_WORKER_TOKEN": "worker"})


@pytest.fixture
def crawl(server):
    with Client(server.url, token="boss") as client:
        client.enqueue([url for n, site in enumerate(SITES) for url in urls(10 + n // 5, host=site)])
        yield client


def sign_in(page, server, token="boss"):
    page.goto(server.url)
    submit(page, "#token", token)
    expect(page.locator("#hosts tr").first).to_be_visible()


def claim_from(crawl, host, count=1):
    others = [x.host for x in crawl.hosts.list(limit=None) if x.host != host]
    return [claim.id for claim in crawl.queue.claim(count, skip_hosts=others).claims]


def finding(page, cause):
    return page.locator(f"#findings > [data-key={cause}]")


@pytest.mark.parametrize("terms", [{"host_delay_seconds": 600}, {"host_error": True}, {}])
def test_a_host_that_starts_to_answer_429_heads_the_list_and_dead_ones_have_their_cause(
    server, crawl, page, terms
):
    crawl.queue.done(claim_from(crawl, SITES[77], 10), outcome="200")
    crawl.queue.release(claim_from(crawl, SITES[77]), error="HTTP 429", **terms)
    for site in SITES[:7]:
        crawl.queue.release(claim_from(crawl, site), error="DNS lookup failed", host_error=True)
    for site in SITES[7:10]:
        crawl.queue.done(claim_from(crawl, site, 6), outcome="404")
    for site in SITES[10:12]:
        crawl.queue.release(claim_from(crawl, site, 6), error=f"404 at https://{site}/429", fail=True)
    sign_in(page, server)
    expect(page.locator("#findings [data-cause]")).to_have_text(
        ["May be blocking us", "Cannot be reached", "Its pages are gone"]
    )
    expect(finding(page, "refusing").locator("button")).to_have_text([SITES[77]])
    expect(finding(page, "unreachable")).to_contain_text("and 2 more")
    expect(finding(page, "missing").locator("button")).to_have_count(5)
    expect(page.locator("#outcomes")).to_have_text("Of the last 40: 18 × 404 · 12 × failed · 10 × 200")
    expect(page.locator("#filters [data-show=left]")).to_have_text(re.compile(r"\d"), timeout=60_000)


def test_a_trap_is_opened_paused_cut_and_its_block_lifted(server, crawl, page):
    crawl.enqueue([*CALENDAR, "https://trap.example/calendars"])
    sign_in(page, server)
    finding(page, "trap").get_by_role("button", name="trap.example").click()
    page.click("#host-pause")
    expect(finding(page, "trap")).to_contain_text("paused · 3,001 waiting")
    expect(page.locator("#host-facts")).to_contain_text("paused until further notice")
    page.fill("#host-delay", "2.5")
    submit(page, "#host-budget", "40")
    expect(page.locator("#host-facts")).to_contain_text("delay 2.5 s · budget 40")
    assert_readable(page)

    line = page.locator("#host-prefixes li", has_text="3,000 https://trap.example/calendar?")
    for answer, result in (("no", "Nothing was dropped."), ("yes", "Dropped 3,000 URLs")):
        line.get_by_role("button").click()
        expect(page.locator("#question")).to_contain_text("Drop 3,000 URLs that start with")
        assert crawl.hosts.get("trap.example").held == 3001
        page.click(f"#confirm [value={answer}]")
        expect(page.locator("#host-result")).to_contain_text(result)
    page.click("#host-resume")
    expect(page.locator("#host-facts")).to_contain_text("1 pending")
    page.click("#host-close")
    assert crawl.queue.blocked(CALENDAR[:1]) == [True]
    submit(page, "#url", CALENDAR[0])
    expect(page.locator("#queued")).to_contain_text("Blocked")
    page.locator("#blocks").get_by_role("button", name="Lift").click()
    expect(page.locator("#blocks li")).to_have_count(0)
    assert crawl.queue.blocks() == []


def test_a_trap_over_subdomains_is_named_by_its_domain(server, crawl, page):
    crawl.enqueue([f"https://user{n}.blogs.example/" for n in range(1500)])
    sign_in(page, server)
    expect(finding(page, "trap")).to_contain_text("1,500 subdomains")
    finding(page, "trap").get_by_role("button", name="*.blogs.example").click()
    expect(page.locator("#host-facts")).to_contain_text("1,500 URLs on its subdomains")
    page.click("#host-pause")
    expect(finding(page, "trap").locator("li > *")).to_contain_text(
        ["*.blogs.example", "paused · 1,500 waiting"]
    )


def test_a_long_error_is_whole_beside_its_host_and_what_failed_is_retried(server, crawl, page):
    crawl.queue.release(claim_from(crawl, SITES[-1]), error=LONG_ERROR, fail=True)
    page.set_viewport_size({"width": 390, "height": 800})
    sign_in(page, server)
    page.fill("#host-search", f"https://{SITES[-1].upper()}/some/page")
    expect(page.locator("#hosts tr")).to_have_count(1)
    cell = page.locator("#hosts th")
    page.locator(".scrolls").evaluate("box => { box.scrollIntoView(); box.scrollLeft = 1000; }")
    expect(cell).to_contain_text(LONG_ERROR)
    expect(cell).to_be_in_viewport(ratio=0.95)
    expect(page.locator("#filters [data-show=failed]")).not_to_have_class("bad")
    cell.get_by_role("button").click()
    for part in ("#host-facts", "#host-failed"):
        expect(page.locator(part)).to_contain_text(LONG_ERROR)
    expect(page.locator("#host-visits")).to_contain_text(f"failed {MARKUP}")
    assert page.locator("img").count() == 0
    page.click("#host-retry")
    expect(page.locator("#host-result")).to_have_text("1 URL pending again.")
    expect(page.locator("#host-failed li")).to_have_count(0)


def test_the_worker_token_sees_and_cannot_act(server, crawl, page):
    sign_in(page, server, "worker")
    page.locator("#hosts button").first.click()
    expect(page.locator("#host-prefixes li").first).to_be_visible()
    expect(page.locator("#host .acts:enabled")).to_have_count(0)
    page.locator("#host-pause").evaluate("button => { button.disabled = false; button.click(); }")
    expect(page.locator("#host-result")).to_contain_text("the worker token may not")
    assert crawl.hosts.list(state="paused") == []


def test_no_other_site_can_act_or_frame_the_page(serve, page):
    server = serve("--capacity", 100)
    server.post("/seen", {"urls": urls(3), "enqueue": True})

    class OtherSite(http.server.BaseHTTPRequestHandler):
        def do_GET(self):
            self.send_response(200)
            self.send_header("Content-Type", "text/html")
            self.end_headers()
            self.wfile.write(f'<iframe src="{server.url}"></iframe>'.encode())

    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), OtherSite) as other:
        threading.Thread(target=other.serve_forever, daemon=True).start()
        page.goto(f"http://127.0.0.1:{other.server_port}/")
        page.evaluate(
            "([url, body]) => fetch(url, {method: 'POST', mode: 'no-cors', body}).catch(() => 0)",
            [f"{server.url}/queue/drop", '{"state": "pending"}'],
        )
        assert page.frames[1].locator("#figures").count() == 0
        other.shutdown()
    assert server.get("/stats")["queue"]["pending"] == 3


def test_after_a_stop_the_table_is_fresh_and_the_chart_has_a_gap(server, crawl, page):
    sign_in(page, server)
    line = page.locator("#line-new")
    expect(line).to_have_attribute("d", re.compile("L"))
    server.process.send_signal(signal.SIGSTOP)
    expect(page.locator("#banner")).to_contain_text("old")
    time.sleep(5)
    server.process.send_signal(signal.SIGCONT)
    crawl.enqueue(urls(100, host="late.example"))
    expect(page.locator("#hosts tr").first).to_contain_text("late.example")
    expect(line).to_have_attribute("d", re.compile("L[^M]*M"))


def test_the_marks_follow_the_alerts(serve, page):
    server = serve("--capacity", 100)
    server.post("/seen", {"urls": urls(5000), "enqueue": True})
    server.call("PUT", "/filters/expiring", {"capacity": 4000, "expire_after": "30d"})
    server.post("/seen?filter=expiring", {"urls": urls(1000)})

    def three_days_later(route):
        found = route.fetch().json()
        found["filters"][0]["queue"]["oldest_seconds"] += 3 * 86400
        route.fulfill(json=found)

    page.goto(server.url)
    alerts = page.locator("#filters [data-key=default] [data-show=alerts]")
    expect(alerts).to_have_text("Far past its capacity")
    expect(page.locator("#filters [data-key=expiring] [data-show=fill]")).to_have_text("1,000 URLs, 25%")
    page.route("**/filters?*", three_days_later)
    expect(alerts).to_contain_text("URLs are overdue")
    page.unroute_all(behavior="wait")
    ids = [claim["id"] for claim in server.post("/claim", {"limit": 101})["claims"]]
    server.post("/release", {"ids": ids, "fail": True})
    expect(alerts).to_contain_text("Many URLs are failing")


def test_a_name_is_found_as_typed_the_filter_is_kept_and_a_url_says_when_it_is_fetched(serve, page):
    server = serve("--capacity", 100)
    with Client(server.url, "books") as books:
        books.create()
        books.enqueue(["https://bücher.example/a", "https://other.example/"])
        books.hosts.set("bücher.example", paused=7200)
    page.goto(server.url)
    page.select_option("#filter", "books")
    page.reload()
    expect(page.locator("#filter")).to_have_value("books")
    page.fill("#host-search", "bücher")
    expect(page.locator("#hosts button")).to_have_text(["xn--bcher-kva.example"])
    submit(page, "#url", "https://bücher.example/a")
    expect(page.locator("#queued")).to_contain_text("its host is paused, and can be fetched in 2 h")
