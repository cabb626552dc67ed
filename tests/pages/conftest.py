import pytest

from tests.support.indexes import open_index  # noqa: F401
from urlseen.index.sqlite import SqliteIndex
from urlseen.pages import PageIndex


@pytest.fixture
def pages():
    return PageIndex(SqliteIndex(None))
