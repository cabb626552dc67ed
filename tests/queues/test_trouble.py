"""Hosts that fail, and schedules that outlast failures."""

import logging

import pytest

from tests.support.urls import urls

HOST = "example.org"


def fail_next(seen, clock, **how):
    """Wait for the next claim and release it. Return it, with the seconds waited."""
    waited = 0
    while not (answer := seen.queue.claim(10)).claims:
        waited, clock.now = waited + answer.next_due_seconds, clock.now + answer.next_due_seconds
    seen.queue.release([claim.id for claim in answer.claims], error="503", **how)
    return answer.claims, waited


def test_a_host_backs_off_goes_down_and_comes_back(timed, clock, caplog):
    timed.enqueue(urls(30))
    failures = [fail_next(timed, clock, host_error=True) for _ in range(10)]
    assert [len(claims) for claims, _ in failures] == [10] + [1] * 9
    assert [waited for _, waited in failures] == [0, 1, 2, 4, 8, 16, 32, 64, 128, 256]
    [host] = timed.hosts.list(state="down")
    assert (host.held, host.pending, host.reason) == (30, 0, "10 errors in a row: 503")
    with caplog.at_level(logging.WARNING), timed.claims() as claims:
        assert list(claims) == []
    assert "30 URLs are left on hosts that are down: example.org (30)." in caplog.text
    assert [fail_next(timed, clock, host_error=True)[1] for _ in range(5)] == [512, 1024, 2048, 3600, 3600]
    clock.now += 3600
    timed.queue.done([timed.queue.claim().claims[0].id])
    assert timed.hosts.get(HOST).state == "ready"
    assert len(timed.queue.claim(100).claims) == 29


def test_one_url_that_always_fails_leaves_its_host_up(timed, clock):
    timed.create(max_attempts=1000)
    timed.enqueue(urls(1), priority=9)
    for _ in range(12):
        fail_next(timed, clock, host_error=True)
    timed.enqueue(urls(1, 1))
    clock.now += 1
    assert timed.stats().queue.held == 0
    assert [claim.url for claim in timed.queue.claim().claims] == urls(1, 1)


@pytest.mark.parametrize(
    ("error", "state"),
    [(TimeoutError, "backing_off"), (ConnectionResetError, "backing_off"), (KeyError, "ready")],
)
def test_the_loop_blames_the_host_for_a_failure_of_the_network(timed, error, state):
    timed.enqueue(urls(1))
    with pytest.raises(error), timed.claims() as claims:
        for _ in claims:
            raise error
    assert timed.hosts.get(HOST).state == state


def test_failed_visits_come_later_each_time_until_one_succeeds(timed, clock):
    timed.hosts.set("*", revisit_seconds=(10, 500))
    timed.enqueue(urls(1))
    fail_next(timed, clock, fail=True, again_seconds=100)
    assert [fail_next(timed, clock, fail=True)[1] for _ in range(5)] == [95, 200, 400, 500, 500]
    clock.now += 500
    timed.queue.done([timed.queue.claim().claims[0].id], again_seconds=100, outcome="200")
    assert timed.queue.claim().next_due_seconds == 100
    assert [visit.outcome for visit in timed.log().visits] == ["failed 503"] * 6 + ["200"]


def test_a_job_that_starts_once_an_interval_finds_every_page_due(timed, clock):
    timed.enqueue(urls(3))
    start = clock.now
    for day, jitter in enumerate([0, -20, 30, -20, 0]):
        clock.now = start + day * 86400 + jitter
        claims = timed.queue.claim(lease_seconds=9000).claims
        clock.now += 7200
        assert timed.queue.done([claim.id for claim in claims], again_seconds=86400) == []
        assert len(claims) == 3


def test_a_url_that_is_forced_during_its_visit_is_fetched_again_and_keeps_one_schedule(timed):
    timed.enqueue(urls(1))
    for _ in range(3):
        [claim] = timed.queue.claim().claims
        timed.enqueue(urls(1), force=True)
        timed.queue.done([claim.id], again_seconds=100)
    timed.queue.done([timed.queue.claim().claims[0].id], again_seconds=100)
    assert [entry.state for entry in timed.queue.entries()] == ["scheduled"]


def test_a_clock_that_is_set_back_makes_no_rest_longer(timed, clock):
    timed.hosts.set(HOST, delay_seconds=2)
    timed.enqueue(urls(2))
    timed.queue.done([timed.queue.claim().claims[0].id])
    clock.now -= 3600
    assert not timed.queue.claim().claims and not timed.queue.claim().claims
    clock.now += 2
    assert timed.queue.claim().claims


def test_a_suggestion_never_asks_for_less_care(timed):
    timed.hosts.set("*", delay_seconds=5, budget=2, paused=True, revisit_seconds=(60, 600))
    host = timed.hosts.set(
        HOST, delay_seconds=1, max_claims=9, budget=9, paused=False, revisit_seconds=(1, 900), suggested=True
    )
    assert (host.delay_seconds, host.max_claims, host.budget, host.paused, host.revisit_seconds) == (
        5,
        1,
        2,
        True,
        (60, 900),
    )
