import signal

from playwright.sync_api import expect

from tests.support.status_page import MARKUP, assert_readable, submit
from tests.support.urls import urls

LONGEST_NAME = "w" * 64


def test_the_page_shows_filters_traffic_and_keys_as_text(serve, page):
    server = serve("--capacity", 1000, "--rules", "none")
    server.post("/seen", {"urls": [MARKUP, *urls(249)], "enqueue": True})
    requested = []
    page.on("request", lambda request: requested.append(request.url))
    page.goto(server.url)
    card = page.locator("#filters [data-key=default]")
    expect(card.locator("[data-show=fill]")).to_have_text("250 URLs, 25%")
    expect(card.locator("[data-show=pending]")).to_have_text("250")
    expect(card.locator("[data-show=error]")).to_contain_text("1.0e-6 promised")
    expect(page.locator("#chart-top")).to_have_text("1")

    card.locator("[data-show=settings]").select_text()
    server.post("/seen", {"urls": urls(500)})
    server.call("PUT", f"/filters/{LONGEST_NAME}", {"capacity": 100, "grow": False})
    server.post(f"/seen?filter={LONGEST_NAME}", {"urls": urls(95)})
    expect(page.locator("#chart-top")).not_to_have_text("1")
    expect(page.locator(f"#filters [data-key={LONGEST_NAME}]")).to_contain_text("Nearly full")
    assert page.evaluate("String(getSelection())") == "none rules · grows when full"

    for url, verdict in (("x" * 300, "New"), (MARKUP, "Seen")):
        page.fill("#url", url)
        expect(page.locator("#answer")).to_have_text("")
        page.press("#url", "Enter")
        expect(page.locator("#answer")).to_contain_text(f"{verdict} {url}")
        assert_readable(page)
    assert page.locator("img").count() == 0
    page.select_option("#filter", LONGEST_NAME)
    expect(page.locator("#answer")).to_have_text("")
    assert all(url.startswith(server.url) for url in requested)


def test_hosts_are_sorted_and_searched_and_a_trap_and_a_refusal_stand_out(serve, page):
    server = serve("--capacity", 10_000)
    server.post("/seen", {"urls": urls(6, host="walled.example"), "enqueue": True})
    ids = [claim["id"] for claim in server.post("/claim")["claims"]]
    server.post("/release", {"ids": ids, "error": f"429 {MARKUP}", "fail": True, "host_delay_seconds": 7200})
    usual = [url for n in range(30) for url in urls(10 + n, host=f"site{n:02}.example")]
    server.post("/seen", {"urls": usual + urls(2000, host="trap.example"), "enqueue": True})
    server.call("PUT", "/hosts/site00.example", {"budget": 0})
    page.goto(server.url)
    rows, suspects = page.locator("#hosts tr"), page.locator("#findings > div")
    expect(suspects).to_contain_text(["May be blocking uswalled.example", "May be a traptrap.example"])
    expect(suspects).to_have_count(2)
    expect(rows).to_have_count(25)
    expect(rows.first.locator("[data-show=pending]")).to_have_text("2,000")
    page.click("#more-hosts")
    expect(rows).to_have_count(32)

    page.click("[data-sort=failed]")
    expect(rows.first).to_contain_text("walled.example May be blocking us")
    expect(rows.first.locator("td")).to_have_text([*"00000", "6", "paused, resumes in 2 h"])
    expect(rows.first.locator("th")).to_contain_text(f"429 {MARKUP}")
    assert page.locator("img").count() == 0
    assert_readable(page)
    page.fill("#host-search", "SITE00")
    expect(rows.locator("td")).to_have_text([*"000", "10", *"00", "over budget"])
    expect(suspects).to_have_count(2)
    page.fill("#host-search", "nowhere")
    expect(page.locator("#hosts-note")).to_have_text("No host has that in its name.")

    server.call("PUT", "/filters/empty", {"capacity": 10})
    page.fill("#host-search", "")
    page.select_option("#filter", "empty")
    expect(page.locator("#hosts-note")).to_contain_text("No host yet")
    expect(suspects).to_have_count(0)


def test_the_page_asks_for_one_list_of_hosts_at_a_time(serve, page):
    server, unanswered = serve("--capacity", 10), []
    server.post("/seen", {"urls": urls(1), "enqueue": True})
    page.route("**/hosts?*", lambda route: unanswered.append(route))
    with page.expect_request("**/hosts?*"):
        page.goto(server.url)
    page.locator("#host-search").press_sequentially("org", delay=300)
    expect(page.locator("#hosts-note")).to_have_text("Reading the hosts…")
    assert len(unanswered) == 1
    with page.expect_request("**/hosts?*search=org"):
        unanswered[0].continue_()


def test_a_url_is_followed_through_the_queue_and_finished_pages_are_charted(serve, page):
    server = serve("--capacity", 100, "--no-grow", "--expire-after", "1h")
    [url] = urls(1)
    page.goto(server.url)
    card = page.locator("#filters [data-key=default]")
    expect(card).to_be_visible()

    def expect_standing(text):
        submit(page, "#url", url)
        expect(page.locator("#queued")).to_contain_text(text)

    expect_standing("Not on the queue.")
    server.post("/seen", {"urls": urls(5), "enqueue": True})
    expect_standing("On the queue: pending")
    expect(card.locator("[data-show=fill]")).to_have_text("5 URLs, 5%")
    ids = [claim["id"] for claim in server.post("/claim", {"lease_seconds": 7200})["claims"]]
    expect_standing("claimed · its lease ends in 2 h · 1 attempt")
    server.post("/done", {"ids": ids, "again_seconds": 2 * 86400})
    expect_standing("scheduled · due in 2 d · visit 2")
    expect(card.locator("dd")).to_have_text([*"005050", "–", "–"])
    expect(page.locator("#done-chart-top")).not_to_have_text("1")


def test_signing_in_with_a_wrong_a_right_and_a_changed_token(serve, page):
    server = serve("--capacity", 10, env={"URLSEEN_TOKEN": "sécret"})
    challenges = []
    page.on("response", lambda reply: challenges.append(reply.headers.get("www-authenticate")))
    page.goto(server.url)
    form, figures = page.locator("#sign-in"), page.locator("#figures")
    expect(form).to_be_visible()
    expect(form).not_to_contain_text("Wrong token")
    submit(page, "#token", "guess")
    expect(form).to_contain_text("Wrong token")
    assert_readable(page)
    submit(page, "#token", "sécret")
    expect(figures).to_be_visible()
    page.reload()
    expect(figures).to_be_visible()
    expect(form).to_be_hidden()

    server.kill()
    server.env |= {"URLSEEN_TOKEN": "other", "URLSEEN_WORKER_TOKEN": "worker"}
    server.start()
    expect(form).to_contain_text("Wrong token")
    expect(figures).to_be_hidden()
    submit(page, "#token", "worker")
    submit(page, "#url", "https://a.example/")
    expect(page.locator("#verdict")).to_have_text("New")
    assert set(challenges) == {None, "Bearer"}, "a browser prompts at any other challenge"


def test_a_server_that_hangs_or_ends_gets_a_banner_until_it_is_back(serve, page):
    server = serve("--capacity", 10)
    page.goto(server.url)
    banner = page.locator("#banner")
    expect(page.locator("#figures")).to_be_visible()
    server.process.send_signal(signal.SIGSTOP)
    expect(banner).to_contain_text("The server is not answering. The figures below are old")
    assert_readable(page)
    server.process.send_signal(signal.SIGCONT)
    expect(banner).to_be_empty()
    server.kill()
    expect(banner).to_contain_text("The server is not answering. The figures below are old")
