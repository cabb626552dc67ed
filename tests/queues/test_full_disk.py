"""A disk on which no file may grow."""

import resource
import sys

import pytest

from tests.support.urls import urls
from urlseen import Client, UrlseenError


@pytest.mark.skipif(sys.platform != "linux", reason="needs prlimit")
def test_the_queue_drains_and_takes_no_new_urls(serve, tmp_path):
    server = serve("--store", tmp_path, "--capacity", 10_000)
    with Client(server.url, retry_seconds=0) as client:
        client.enqueue(given := urls(3000))
        largest = max(path.stat().st_size for path in tmp_path.glob("*.sqlite*"))
        resource.prlimit(server.process.pid, resource.RLIMIT_FSIZE, (largest, largest))
        with pytest.raises(UrlseenError):
            client.enqueue(urls(3000, 3000))
        fetched = []
        while claims := client.queue.claim(50).claims:
            assert client.queue.done([claim.id for claim in claims]) == []
            fetched += [claim.url for claim in claims]
        assert fetched == given
        assert not any(client.check_many(urls(3000, 3000)))
