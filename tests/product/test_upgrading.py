"""Stores that the first release wrote, upgraded while things go wrong."""

import itertools
import signal
import subprocess
import sys

import pytest

from tests.support.release import FIRST_RELEASE, environment_of
from tests.support.urls import urls
from urlseen import Filter

COUNT = 1500
FILLS = """
import sys, urlseen
with urlseen.Filter(sys.argv[1], capacity=10_000) as seen:
    urls = sys.stdin.read().split()
    seen.enqueue(urls, payloads=urls)
    ids = [x.id for x in seen.queue.claim(30, lease_seconds=3600).claims]
    failed, delayed, claimed = ids[:10], ids[10:20], ids[20:]
    seen.queue.release(failed, fail=True, error="gone")
    seen.queue.release(delayed, delay_seconds=3600)
    print(*claimed, flush=True)
"""
# Dies as `kill -9` would have it, just after the upgrade has stored some entries for the Nth time.
DIES_UPGRADING = """
import os, signal, sys, urlseen
from urlseen.stores.redis.interfaces import ClusterEntries, RedisEntries
from urlseen.stores.sqlite.step import Step
left = int(sys.argv[2])
def deadly(store):
    def stored(*arguments):
        global left
        store(*arguments)
        if not (left := left - 1):
            os.kill(os.getpid(), signal.SIGKILL)
    return stored
for owner, name in ((Step, "write"), (RedisEntries, "put"), (ClusterEntries, "put")):
    setattr(owner, name, deadly(getattr(owner, name)))
urlseen.Filter(sys.argv[1]).stats()
"""
GOES_ON = """
import sys, urlseen
seen = urlseen.Filter(sys.argv[1])
print(seen.stats().count, flush=True)
input()
reopen = lambda: urlseen.Filter(sys.argv[1]).stats()
for call in (lambda: seen.enqueue(["https://late.example/"]), seen.queue.claim, reopen):
    try:
        print("answered", call())
    except urlseen.UrlseenError as error:
        print("refused", error)
"""
kinds = pytest.mark.parametrize("kind", ["folder", "redis", "cluster"])


@pytest.fixture(scope="module")
def release(tmp_path_factory):
    environment = environment_of(FIRST_RELEASE, tmp_path_factory.mktemp("release"))

    def start(program, store):
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
        return subprocess.Popen([sys.executable, "-P", "-c", program, store], env=environment, **pipes)

    return start


def filled(release, store):
    """Return the ids of the claims that are held."""
    return release(FILLS, store).communicate("\n".join(urls(COUNT)))[0].split()


def assert_whole(store, claimed):
    with Filter(store, create=False) as seen:
        entries = list(seen.queue.entries())
        assert sorted(x.url for x in entries) == sorted(urls(COUNT)) and all(
            x.payload == x.url for x in entries
        )
        assert sum(x.error == "gone" and x.state == "failed" for x in entries) == 10
        assert sum(x.state == "pending" and (x.due_seconds or 0) > 3000 for x in entries) == 10
        assert len(claimed) == 10 and seen.queue.done(claimed) == []
        assert len(seen.queue.claim(COUNT).claims) == COUNT - 30
        assert seen.check_many(["https://late.example/", *urls(COUNT)]) == [False] + [True] * COUNT


@kinds
def test_an_upgrade_may_be_killed_again_and_again(release, new_store, kind):
    claimed = filled(release, store := new_store(kind))
    for deaths, times in enumerate(itertools.chain([1, 2], itertools.count(4, 40))):
        result = subprocess.run([sys.executable, "-c", DIES_UPGRADING, store, str(times)])
        if result.returncode != -signal.SIGKILL:
            assert result.returncode == 0 and deaths >= 2
            break
    assert_whole(store, claimed)


@kinds
def test_the_first_release_stops_at_an_upgraded_store_and_leaves_it_whole(release, new_store, kind):
    claimed = filled(release, store := new_store(kind))
    old = release(GOES_ON, store)
    assert int(old.stdout.readline()) == COUNT
    Filter(store).close()
    outcomes = old.communicate("\n")[0].splitlines()
    assert [line.split()[0] for line in outcomes] == ["refused"] * 3, outcomes
    assert "use a newer urlseen" in outcomes[-1]
    assert_whole(store, claimed)
