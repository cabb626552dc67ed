import pytest

from tests.support.processes import Server


@pytest.fixture(scope="module")
def server():
    with Server("--capacity", 1000) as running:
        yield running
        assert len(running.log.splitlines()) == 1, "the log has its start line and nothing else"
