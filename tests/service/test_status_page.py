from playwright.sync_api import expect

from tests.support.browser import chromium
from tests.support.urls import urls

MARKUP = "<img src=x onerror=alert(1)>"


def test_the_page_shows_filters_traffic_and_keys_as_text(serve):
    server = serve("--capacity", 1000, "--rules", "none", "--token", "secret")
    token = {"Authorization": "Bearer secret"}
    server.post("/seen", {"urls": [MARKUP, *urls(249)], "enqueue": True}, token)
    with chromium() as browser:
        page = browser.new_page(http_credentials={"username": "", "password": "secret"})
        requested, complaints = [], []
        page.on("request", lambda request: requested.append(request.url))
        page.on("console", lambda message: complaints.append(message.text))
        page.on("pageerror", complaints.append)
        page.goto(server.url)
        expect(page.locator("[data-show=fill]")).to_have_text("250 URLs, 25%")
        expect(page.locator("[data-show=pending]")).to_have_text("250")
        expect(page.locator("[data-show=error]")).to_contain_text("1.0e-6 promised")
        expect(page.locator("#chart-top")).to_have_text("10")
        server.post("/seen", {"urls": urls(500)}, token)
        expect(page.locator("#chart-top")).not_to_have_text("10")
        for url, verdict in ((MARKUP, "Seen"), ("x" * 300, "New")):
            page.fill("#url", url)
            page.click("button")
            expect(page.locator("#answer")).to_have_text(f"{verdict} {url}")
            assert page.locator("img").count() == 0
        page.set_viewport_size({"width": 360, "height": 700})
        assert page.locator("html").evaluate("root => root.scrollWidth") == 360
    assert all(url.startswith(server.url) for url in requested)
    assert not complaints
