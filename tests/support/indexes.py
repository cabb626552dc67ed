"""Indexes on every kind of store."""

import uuid

import pytest

from urlseen.stores.redis.index import RedisIndex
from urlseen.stores.sqlite.index import SqliteIndex
from urlseen_bloom.redis.wire import Wire

KINDS = ["memory", "file", "redis", "cluster"]


def redis_index(url, prefix="test:"):
    return RedisIndex(Wire(url), prefix)


@pytest.fixture(params=KINDS)
def open_index(request, tmp_path):
    """Return a function that opens one and the same index, as another server would."""
    prefix = uuid.uuid4().hex + ":"
    if request.param == "memory":
        index = SqliteIndex(None)
        return lambda: index
    if request.param == "file":
        return lambda: SqliteIndex(tmp_path / "index")
    url = request.getfixturevalue("redis_server" if request.param == "redis" else "redis_cluster").url
    return lambda: redis_index(url, prefix)
