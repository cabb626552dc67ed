"""Both clients against a real server: the queue, its hosts and the claims loop."""

import asyncio
import itertools
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

import urlseen
from tests.support.clients import A, B, C, result, urls
from tests.support.processes import wait_until
from urlseen import AsyncClient, Client


async def test_the_queue(connect):
    client = connect()
    queue = client.queue
    await result(
        client.enqueue([A, B, C], payloads=[{"n": 1}, None, 3], priority=[2, 1, 0], keys=[None, None, "c"])
    )
    answer = await result(queue.claim(2))
    first, second = answer.claims
    assert (first.url, first.payload, first.attempt, first.priority, answer.unfinished) == (
        A,
        {"n": 1},
        1,
        2,
        3,
    )
    assert await result(queue.extend([first.id], lease_seconds=100)) == []
    assert await result(queue.done([first.id])) == []
    assert await result(queue.done([first.id])) == [first.id]
    assert await result(queue.release([second.id], error="broken \ud800", fail=True)) == []
    (entry,) = await result(queue.entries(state="failed"))
    assert (entry.url, entry.error) == (B, r"broken \ud800")
    assert (await result(queue.claim(skip_hosts=["example.org"]))).claims == []
    assert await result(queue.retry(state="failed")) == 1
    assert await result(queue.drop(host="example.org")) == 2


async def test_leases_live_while_the_caller_is_busy_and_closing_releases_them(connect):
    worker, other = connect(), connect()
    await result(worker.enqueue([A]))
    await result(worker.queue.claim(lease_seconds=1))
    time.sleep(1.5)  # Blocks the event loop too.
    assert (await result(other.queue.claim())).claims == []
    await result(worker.close())
    assert [claim.attempt for claim in (await result(other.queue.claim())).claims] == [1]


def test_the_loop_runs_until_nobody_has_work(client, server, name):
    client.create()
    client.enqueue([A, B])
    visited = []

    def work():
        with client.claims() as claims:
            for claim in claims:
                visited.append(claim.url)

    with Client(server.url, name) as other, ThreadPoolExecutor() as threads:
        (held,) = other.queue.claim(1).claims
        loop = threads.submit(work)
        wait_until(lambda: visited)
        other.enqueue([C])
        other.queue.done([held.id])
        loop.result()
    assert visited == [B, C]
    assert client.queue.entries() == []


def left(client):
    return {entry.url: (entry.state, entry.attempts, entry.error) for entry in client.queue.entries()}


def test_an_exception_in_the_loop_releases_the_claim(client):
    client.create()
    client.enqueue([A, B, C])
    with pytest.raises(KeyError), client.claims() as claims:
        for claim in claims:
            {A: "fine"}[claim.url]
    assert left(client) == {B: ("pending", 1, f"KeyError: '{B}'"), C: ("pending", 0, None)}


async def test_the_asyncio_loop_leaves_alone_what_its_body_settled(client, server, name):
    client.create()
    client.enqueue([A, B, C])
    async with AsyncClient(server.url, name) as worker, worker.claims() as claims:
        async for claim in claims:
            if claim.url == B:
                await worker.queue.release([claim.id], error="no", fail=True)
            if claim.url == C:
                break
    assert left(client) == {B: ("failed", 1, "no"), C: ("pending", 0, None)}


async def test_hosts(connect):
    client = connect()
    await result(client.enqueue([A, B, C], hosts=[None, None, "group.example"]))
    assert (await result(client.hosts.set("*", delay_seconds=5))).max_claims == 1
    paused = await result(client.hosts.set("EXAMPLE.org", paused=True))
    assert (paused.host, paused.held, paused.delay_seconds, paused.own) == ("example.org", 2, 5, ["paused"])
    assert [x.host for x in await result(client.hosts.list(sort="pending", limit=1))] == ["group.example"]
    assert [x.host for x in await result(client.hosts.list(search=".org"))] == ["example.org"]
    assert (await result(client.hosts.clear("example.org"))).pending == 2
    for host, fields in [
        ("..", {}),
        ("a/../b c", {}),
        ("*", {"budget": -1}),
        ("*", {"paused": float("inf")}),
    ]:
        with pytest.raises(urlseen.InvalidInput):
            await result(client.hosts.set(host, **fields))


async def test_the_schedule_and_blocks(connect):
    client = connect()
    queue = client.queue
    await result(client.enqueue([A, B, C], keys=[None, None, "c"], delay_seconds=[0, 0, 100]))
    first, second = (await result(queue.claim())).claims
    await result(queue.done([first.id], again_seconds=0.2, payloads=["etag"]))
    await result(queue.done([second.id], changed=False))
    (again,) = (await result(queue.claim(wait_seconds=10))).claims
    assert (again.url, again.visit, again.attempt, again.payload) == (A, 2, 1, "etag")
    await result(queue.release([again.id], host_delay_seconds=50))
    assert 40 < (await result(queue.claim())).next_due_seconds <= 50
    found = await result(queue.find([B, C, C], keys=[None, None, "c"]))
    assert [entry and entry.state for entry in found] == ["scheduled", None, "pending"]

    assert await result(queue.drop(prefix=A, block=True)) == 1
    assert await result(queue.blocks()) == [urlseen.Block(prefix=A)]
    assert await result(client.enqueue([A + "/more"])) == [None]
    assert await result(queue.unblock(prefix=A)) == 1
    assert await result(client.enqueue([A + "/more"])) == [False]


async def test_concurrent_steps_share_an_exchange_and_a_bad_one_fails_alone(client, proxy, name):
    client.create()
    client.enqueue(urls(3))
    async with AsyncClient(proxy.url, name) as shared:
        one, two = await asyncio.gather(shared.queue.claim(1), shared.queue.claim(2))
        assert [[x.url for x in answer.claims] for answer in (one, two)] == [urls(3)[:1], urls(3)[1:]]
        answers = await asyncio.gather(
            shared.enqueue([A, "bad"], priority=3),
            shared.enqueue([A, B], payloads=[1, 2]),
            shared.queue.done([one.claims[0].id, "unknown"]),
            shared.queue.done([claim.id for claim in two.claims], again_seconds=100),
        )
        assert (answers, proxy.requests) == ([[False, None], [True, False], ["unknown"], []], 2)
        bad, good = await asyncio.gather(
            shared.enqueue([C + "/bad"], priority=2**40), shared.enqueue([C]), return_exceptions=True
        )
    assert isinstance(bad, urlseen.InvalidInput) and good == [False]
    pending = {x.url: (x.priority, x.payload) for x in client.queue.entries(state="pending")}
    assert pending == {A: (3, None), B: (0, 2), C: (0, None)}
    assert client.stats().queue.scheduled == 2


def test_loops_keep_a_hosts_delay_and_hold_no_idle_slot(client):
    client.create()
    client.hosts.set("*", delay_seconds=0.1)
    client.enqueue([f"https://{host}.example/{n}" for host in "ab" for n in range(4)])
    with client.claims() as claims:
        for _ in claims:
            assert client.stats().queue.claimed == 1
            break
    times = {"a.example": [], "b.example": []}

    def work(_):
        with client.claims() as claims:
            for claim in claims:
                times[claim.host].append(time.monotonic())

    with ThreadPoolExecutor(6) as threads:
        list(threads.map(work, range(6)))
    for fetches in times.values():
        assert len(fetches) == 4
        assert min(later - earlier for earlier, later in itertools.pairwise(fetches)) >= 0.1
