"""More entries and hosts than a store takes on in one step, which generated crawls never reach."""

import pytest

from tests.model.points import Points
from urlseen import Filter
from urlseen.frontier.entries import SLICE

MANY = SLICE + SLICE // 10
ONE_EACH = [f"https://site{n}.example/" for n in range(MANY)]


@pytest.fixture
def clock():
    with Points() as points:
        yield points


@pytest.fixture(params=["memory", "redis"])
def seen(clock, request, new_store):
    with Filter(new_store(request.param), capacity=10_000) as seen:
        yield seen


def claim_all(seen):
    """Claim for as long as the answers say that more is ready."""
    claims = []
    while True:
        look = seen.queue.claim(10_000)
        claims += look.claims
        if look.next_due_seconds != 0:
            return claims


def test_new_defaults_reach_every_host(seen):
    seen.enqueue(ONE_EACH)
    for rule in ({"paused": True}, {"budget": 0}):
        seen.hosts.set("*", **rule)
        assert seen.stats().queue.held == MANY
        seen.hosts.clear("*")
        assert seen.stats().queue.held == 0
    assert len(seen.hosts.list(limit=None)) == len(seen.queue.claim(10_000).claims) == MANY


def test_every_rest_and_schedule_ends(seen, clock):
    seen.hosts.set("*", delay_seconds=30)
    seen.enqueue(ONE_EACH)
    assert seen.queue.done([claim.id for claim in claim_all(seen)], again_seconds=10) == []
    clock.now += 20
    assert claim_all(seen) == []
    clock.now += 20
    assert [claim.visit for claim in claim_all(seen)] == [2] * MANY


def test_every_lease_ends(seen, clock):
    seen.enqueue(ONE_EACH)
    claim_all(seen)
    clock.now += 100
    assert [claim.attempt for claim in claim_all(seen)] == [2] * MANY


def test_a_job_is_not_over_while_a_due_url_waits_behind_held_ones(seen, clock):
    seen.enqueue([f"https://paused.example/{n}" for n in range(MANY)])
    seen.queue.done([claim.id for claim in claim_all(seen)], again_seconds=10)
    seen.hosts.set("paused.example", paused=True)
    seen.enqueue(ONE_EACH[:1])
    seen.queue.done([claim.id for claim in claim_all(seen)], again_seconds=20)
    clock.now += 30
    while not (look := seen.queue.claim()).claims:
        assert look.unfinished
    assert [claim.url for claim in look.claims] == ONE_EACH[:1]


def test_an_operator_reaches_every_entry(seen):
    seen.enqueue(ONE_EACH, hosts="one.example", priority=[n % 3 for n in range(MANY)])
    seen.queue.release([claim.id for claim in claim_all(seen)], fail=True)
    assert seen.queue.retry() == MANY
    assert sorted(entry.url for entry in seen.queue.entries(host="one.example")) == sorted(ONE_EACH)
    assert seen.queue.drop(prefix="https://site") == MANY
    assert seen.hosts.list() == []
