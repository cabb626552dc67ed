import re
from pathlib import Path

import pytest
from playwright.sync_api import expect

from tests.support.browser import chromium
from tests.support.nginx import nginx
from urlseen import Client

MANUAL = (Path(__file__).parent.parent.parent / "docs/serving.md").read_text()
DOCUMENTED = re.search(r"^```nginx\n(.*?)^```", MANUAL, re.MULTILINE | re.DOTALL)[1]
BARE = "location /crawl/ { proxy_pass http://127.0.0.1:8080/; }"


@pytest.mark.peers
@pytest.mark.parametrize(
    ("locations", "path"), [(DOCUMENTED, "/"), (BARE, "/crawl/")], ids=["documented", "bare"]
)
def test_the_client_and_the_status_page_work_through_tls(serve, tmp_path, monkeypatch, locations, path):
    server = serve("--capacity", 10_000, "--token", "secret")
    with nginx(tmp_path, locations.replace("http://127.0.0.1:8080", server.url)) as (origin, certificate):
        monkeypatch.setenv("SSL_CERT_FILE", str(certificate))
        long_urls = [f"https://a.example/{'long/' * 400}{n}" for n in range(1500)]
        with Client(origin + path, token="secret") as client:
            assert client.enqueue(long_urls) == [False] * 1500
        assert ("too large body" in (tmp_path / "error.log").read_text()) == (locations == BARE)
        with chromium() as browser:
            page = browser.new_page(ignore_https_errors=True)
            page.goto(origin + path)
            page.fill("#token", "secret")
            page.press("#token", "Enter")
            page.fill("#url", long_urls[0])
            page.press("#url", "Enter")
            expect(page.locator("#verdict")).to_have_text("Seen")
            server.kill()
            expect(page.locator("#banner")).to_contain_text("a proxy before it gives status 502")
