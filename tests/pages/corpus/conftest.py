import os

import pytest

from tests.support.shards import Crawl


@pytest.fixture(scope="session")
def crawl(tmp_path_factory):
    return Crawl(tmp_path_factory.mktemp("crawl"), shards=12, pages_each=250)


@pytest.fixture
def never_ending(tmp_path):
    """Flags that make a run wait at its end, for a reader of its clusters that never comes."""
    os.mkfifo(tmp_path / "pipe")
    return "--clusters", tmp_path / "pipe"
