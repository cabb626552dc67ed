"""Indexes on every kind of store."""

import uuid

import pytest
import redis
from redis.backoff import NoBackoff
from redis.retry import Retry

from urlseen.index.redis import RedisIndex
from urlseen.index.sqlite import SqliteIndex

KINDS = ["memory", "file", "redis", "cluster"]


def redis_index(port, prefix="test:", client_class=redis.Redis):
    return RedisIndex(client_class(host="127.0.0.1", port=port, retry=Retry(NoBackoff(), 0)), prefix)


@pytest.fixture(params=KINDS)
def open_index(request, tmp_path):
    """Return a function that opens one and the same index, as another server would."""
    prefix = uuid.uuid4().hex + ":"
    if request.param == "memory":
        index = SqliteIndex(None)
        return lambda: index
    if request.param == "file":
        return lambda: SqliteIndex(tmp_path / "index")
    if request.param == "redis":
        port = request.getfixturevalue("redis_server").port
        return lambda: redis_index(port, prefix)
    port = request.getfixturevalue("redis_cluster").primaries[0].port
    return lambda: redis_index(port, prefix, redis.RedisCluster)
