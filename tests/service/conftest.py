import pytest

from tests.support.browser import chromium
from tests.support.processes import Server


@pytest.fixture(scope="module")
def server():
    with Server("--capacity", 1000) as running:
        yield running
        assert len(running.log.splitlines()) == 1, "the log has its start line and nothing else"


@pytest.fixture
def page():
    with chromium() as browser:
        page, errors = browser.new_page(), []
        page.on("pageerror", lambda error: errors.append(error))
        yield page
        assert not errors
