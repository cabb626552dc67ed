"""Clients and servers of different releases work together."""

import subprocess
import sys

import pytest

from tests.support.release import FIRST_RELEASE, environment_of
from urlseen import Client, UrlseenError

pytestmark = pytest.mark.peers

# Uses all that the first release's clients offer, and prints where they come from.
SESSION = """
import asyncio, sys
import urlseen
from urlseen import AsyncClient, Client

A, B, C, D = (f"https://example.org/{letter}" for letter in "abcd")
STORY = " ".join(f"word{n}" for n in range(200))

with Client(sys.argv[1], "blocking") as client:
    assert client.create(capacity=1000, removable=True).name in [x.name for x in client.filters()]
    assert (client.seen(A), client.check(A), client.forget(A)) == (False, True, True)
    assert client.seen_many([D, D, "bad"]) == [False, True, None]
    assert client.explain([A + "#top"]) == [A]
    assert client.enqueue([A, B, C], payloads=[{"n": 1}, None, 3], priority=[2, 1, 0]) == [False] * 3
    answer = client.queue.claim(2, wait_seconds=1, max_per_host=2)
    first, second = answer.claims
    assert (first.url, first.payload, first.attempt, answer.unfinished) == (A, {"n": 1}, 1, 3)
    assert client.queue.extend([first.id]) == client.queue.done([first.id]) == []
    assert client.queue.done([first.id]) == [first.id]
    assert client.queue.release([second.id], error="no", fail=True) == []
    assert [(x.url, x.error) for x in client.queue.entries(state="failed")] == [(B, "no")]
    assert client.stats().queue.failed == client.queue.retry() == 1
    assert client.queue.drop(prefix=B) == 1
    with client.claims() as claims:
        assert [claim.url for claim in claims] == [C]
    assert not client.pages.seen("one", STORY) and client.pages.seen("two", STORY).match.id == "one"
    assert not client.records.seen("one", {"name": "Harbour Books"})
    client.delete()

async def crawl():
    fetched = []

    async def work():
        async with client.claims(limit=1) as claims:
            async for claim in claims:
                fetched.append(claim.payload)
                children = [n for n in (0, 2 * claim.payload + 1, 2 * claim.payload + 2) if n < 100]
                await client.enqueue([f"{A}/{n}" for n in children], payloads=children)

    async with AsyncClient(sys.argv[1], "asyncio") as client:
        await client.create(capacity=1000)
        await client.enqueue([f"{A}/0"], payloads=[0])
        await asyncio.gather(*(work() for _ in range(8)))
    assert sorted(fetched) == list(range(100))

asyncio.run(crawl())
print(urlseen.__file__)
"""


@pytest.fixture(scope="module")
def old(tmp_path_factory):
    return environment_of(FIRST_RELEASE, tmp_path_factory.mktemp("release"))


def session(server, environment=None):
    command = [sys.executable, "-P", "-c", SESSION, server.url]
    ran = subprocess.run(command, env=environment, capture_output=True, text=True, timeout=90)
    assert ran.returncode == 0, ran.stderr
    return ran.stdout


def test_the_first_releases_clients_work_with_this_server(old, serve):
    assert "release" in session(serve("--store", "memory", "--capacity", 1000), old)


def test_these_clients_work_with_the_first_releases_server(old, serve):
    server = serve("--store", "memory", "--capacity", 1000, env=old)
    assert server.request("POST", "/exchange", {})[0] == 404
    session(server)
    with Client(server.url) as client:
        answer = client.exchange(enqueue={"urls": ["https://example.org/"]}, claim={"limit": 1})
        assert (answer.enqueue.seen, answer.claim.unfinished) == ([False], 1)
        # What it cannot do is refused, and never left out in silence.
        with pytest.raises(UrlseenError, match="older"):
            client.hosts.set("*", delay_seconds=1)
        with pytest.raises(UrlseenError, match="delay_seconds"):
            client.enqueue(["https://example.org/later"], delay_seconds=5)
        with pytest.raises(UrlseenError, match="again_seconds"):
            client.queue.done([answer.claim.claims[0].id], again_seconds=5)
        assert client.stats().count == client.stats().queue.claimed == 1
