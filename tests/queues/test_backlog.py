"""Hosts with more entries than they keep at hand, which generated crawls never reach."""

import random
from concurrent.futures import ThreadPoolExecutor

import pytest
from msgspec import msgpack

from tests.support.urls import urls
from urlseen import Filter
from urlseen.api import limits
from urlseen.api.messages import ToClaim, ToExchange
from urlseen.core.dispatch.calls import LaneCall, apply
from urlseen.core.transfer import frames
from urlseen.stores import locate
from urlseen.stores.receipts import Receipt


def ids(answer):
    return [claim.id for claim in answer.claims]


def test_random_priorities_come_out_in_order_whatever_arrives_meanwhile(timed, clock):
    chance, waiting, sent = random.Random(1), {}, 0
    for _ in range(60):
        batch = urls(chance.choice([1, 3, 30, 200]), sent)
        priorities, sent = [chance.randrange(-3, 40) for _ in batch], sent + len(batch)
        timed.enqueue(batch, priority=priorities)
        waiting |= {url: (-priority, clock.now) for url, priority in zip(batch, priorities, strict=True)}
        clock.now += 1
        answer = timed.queue.claim(chance.choice([1, 1, 7, 90]))
        assert [claim.url for claim in answer.claims] == sorted(waiting, key=waiting.get)[
            : len(answer.claims)
        ]
        timed.queue.done(ids(answer))
        for claim in answer.claims:
            del waiting[claim.url]
        if waiting:
            assert (
                timed.stats().queue.oldest_seconds >= clock.now - min(x[1] for x in waiting.values()) - 0.001
            )
    assert sorted(entry.url for entry in timed.queue.entries()) == sorted(waiting)
    assert [claim.url for claim in timed.queue.claim(10_000).claims] == sorted(waiting, key=waiting.get)


def test_an_entry_in_a_chunk_is_found_forced_retried_and_dropped(timed):
    timed.enqueue(given := urls(500), payloads=["x" * 3000 * (n % 2) for n in range(500)])
    assert [x and x.payload for x in timed.queue.find([given[300], given[301], "https://no.example/"])] == [
        "",
        "x" * 3000,
        None,
    ]
    timed.enqueue([given[301]], force=True, priority=9)
    timed.enqueue([given[201]], force=True, priority=8, payloads=["x" * 3000])
    assert (
        timed.queue.retry(urls=[given[400]], priority=7)
        == timed.queue.drop(urls=[given[0], given[100]]) - 1
        == 1
    )
    claims = timed.queue.claim(1000).claims
    assert [claim.url for claim in claims[:4]] == [given[301], given[201], given[400], given[1]]
    assert len(claims) == 498 and claims[0].payload == "x" * 3000


def test_a_late_worker_settles_an_entry_that_has_gone_into_a_chunk(timed, clock):
    timed.enqueue(urls(300))
    late = ids(timed.queue.claim(300, lease_seconds=1))
    clock.now += 2
    assert timed.stats().queue.pending == 300
    assert timed.queue.done(late[200:]) == timed.queue.extend(late[100:101]) == []
    assert timed.queue.done(late[200:]) == late[200:]
    assert (timed.stats().queue.pending, timed.stats().queue.claimed) == (199, 1)


def test_a_schedule_in_chunks_comes_due_in_order(timed, clock):
    timed.enqueue(given := urls(400), delay_seconds=[n * 7 % 400 + 1 for n in range(400)])
    clock.now += 100.5
    assert {claim.url for claim in timed.queue.claim(400).claims} == {
        x for n, x in enumerate(given) if n * 7 % 400 < 100
    }
    assert timed.queue.claim().next_due_seconds == pytest.approx(0.5)


def test_a_snapshot_misses_no_entry_that_moves_between_chunks(store):
    with Filter(store, capacity=10_000) as seen:
        chance = random.Random(2)
        seen.enqueue(given := urls(4000), priority=[chance.randrange(1000) for _ in given])
        saved = []
        for frame in frames.read(seen._engine.data):
            saved.append(frame)
            seen.queue.release(
                ids(seen.queue.claim(300)), delay_seconds=chance.choice([0, 60]), attempted=False
            )
        frames.write(saved, copy := locate("memory")[0], "default", replace=False)
    arrivals = [x for x in frames.read(copy.open("default")) if x.kind == b"A"]
    assert sorted(x[1][1] for frame in arrivals for x in msgpack.decode(frame.data)) == sorted(given)


@pytest.mark.parametrize("kind", ["redis", "cluster"])
@pytest.mark.parametrize("hosts", [1, 50])
def test_several_servers_crawl_each_url_once(new_store, kind, hosts):
    address, given = new_store(kind), [f"https://site{n % hosts}.example/{n}" for n in range(600)]

    def crawl(share):
        with Filter(address, capacity=10_000) as seen:
            fetched = []
            for start in range(0, len(share), 10):
                answer = seen.exchange(enqueue={"urls": share[start : start + 10]}, claim={"limit": 8}).claim
                assert seen.queue.done(ids(answer)) == []
                fetched += answer.claims
            while (answer := seen.queue.claim()).unfinished:
                assert seen.queue.done(ids(answer)) == []
                fetched += answer.claims
            return [claim.url for claim in fetched]

    Filter(address, capacity=10_000).close()
    with ThreadPoolExecutor(4) as pool:
        fetched = pool.map(crawl, [given[n::2] for n in (0, 1, 0, 1)])
    assert sorted(url for some in fetched for url in some) == sorted(given)


def test_claims_that_are_served_together_share_a_bound(new_store):
    with Filter(new_store("memory"), capacity=1000) as seen:
        seen.enqueue(urls(80), payloads=["x" * 1_000_000] * 80)
        apply(jobs := [LaneCall(ToExchange(claim=ToClaim(20))) for _ in range(8)], seen._engine)
        counts = [len(job.answer.claim.claims) for job in jobs]
        assert min(counts) == 1 and sum(counts) * 1_000_000 < 4 * limits.MAX_ANSWER_BYTES
        assert seen.stats().queue.claimed == sum(counts)


def test_a_claim_whose_answer_was_lost_uses_no_attempt(timed, clock):
    timed.enqueue(urls(1))
    for try_number in (1, 2):
        apply([LaneCall(ToExchange(claim=ToClaim(1, 5)), Receipt.of("key", b"", try_number))], timed._engine)
    clock.now += 6
    assert [claim.attempt for claim in timed.queue.claim().claims] == [1]


def test_the_highest_priority_goes_first_across_hosts(timed):
    timed.enqueue(urls(3, host="low.example"))
    timed.enqueue(urls(3, host="a.example") + urls(3, host="b.example"), priority=1)
    assert "".join(timed.queue.claim(1).claims[0].host[0] for _ in range(9)) == "ababablll"
