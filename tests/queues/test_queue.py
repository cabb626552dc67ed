"""The queue, on every store."""

import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.support.urls import in_batches, urls
from urlseen import Filter, InvalidInput, TooLarge

BRIEF = 0.01


@pytest.fixture
def seen(store):
    with Filter(store, capacity=200, error_rate=1e-9, max_attempts=2) as opened:
        yield opened


def ids(answer):
    return [claim.id for claim in answer.claims]


def counts(seen):
    queue = seen.stats().queue
    return queue.pending, queue.claimed, queue.failed


def let_leases_run_out():
    time.sleep(3 * BRIEF)


def test_a_url_comes_back_as_given_with_its_payload(seen):
    payload = {"depth": 2, "text": "é\0\U0001f600", "big": 2**70, "none": None}
    given = ["HTTP://Example.org/a#x", "nonsense", "http://example.org/a"]
    assert seen.enqueue(given, payloads=[payload, 1, 2], priority=[-7, 0, 0]) == [False, None, True]
    answer = seen.queue.claim()
    assert [(x.url, x.payload, x.attempt, x.priority) for x in answer.claims] == [(given[0], payload, 1, -7)]
    assert (answer.unfinished, counts(seen)) == (1, (0, 1, 0))
    assert seen.queue.done([*ids(answer), "nonsense", "0.#round.1"]) == ["nonsense", "0.#round.1"]
    assert seen.queue.done(ids(answer)) == ids(answer)
    assert seen.enqueue(given[:1]) == [True]
    assert seen.queue.claim().unfinished == 0


def test_keys_decide_and_force_queues_what_is_seen(seen):
    url = "https://example.org/search"
    assert seen.enqueue([url, url, url, "s3://bucket/a"], keys=["a", "b", None, "c"]) == [False] * 4
    assert seen.enqueue([url, url, url + "2"], force=[True, False, True]) == [True, True, False]
    assert counts(seen) == (5, 0, 0)


def test_a_lease_that_runs_out_returns_until_the_attempts_are_spent(seen):
    seen.enqueue(urls(1))
    first = seen.queue.claim(lease_seconds=BRIEF)
    let_leases_run_out()
    second = seen.queue.claim(lease_seconds=BRIEF)
    assert second.claims[0].attempt == 2
    assert seen.queue.done(ids(first)) == ids(first)
    let_leases_run_out()
    assert seen.queue.claim().unfinished == 0
    assert [(x.state, x.error) for x in seen.queue.entries()] == [("failed", "the lease ran out")]
    assert seen.queue.retry() == 1
    assert seen.queue.claim().claims[0].attempt == 1


def test_a_late_worker_may_finish_what_nobody_has_claimed_since(seen):
    seen.enqueue(urls(2))
    late, kept = ids(seen.queue.claim(lease_seconds=BRIEF))
    let_leases_run_out()
    assert counts(seen) == (2, 0, 0)
    assert seen.queue.done([late]) == seen.queue.extend([kept]) == []
    assert (seen.queue.claim().claims, counts(seen)) == ([], (0, 1, 0))


def test_release_delays_gives_back_attempts_and_parks(seen):
    seen.enqueue(urls(1))
    for _ in range(3):
        seen.queue.release(ids(seen.queue.claim()), attempted=False)
    seen.queue.release(ids(seen.queue.claim()), delay_seconds=BRIEF, error="503")
    let_leases_run_out()
    answer = seen.queue.claim()
    assert answer.claims[0].attempt == 2
    seen.queue.release(ids(answer))
    assert [(x.state, x.attempts, x.error) for x in seen.queue.entries()] == [("failed", 2, "503")]
    seen.enqueue(urls(2, 1))
    delayed, parked = ids(seen.queue.claim())
    seen.queue.release([delayed], delay_seconds=600)
    seen.queue.release([parked], fail=True)
    assert (seen.queue.claim().claims, counts(seen)) == ([], (1, 0, 2))


def test_higher_priorities_come_first(seen):
    given = [f"https://{host}.example/{priority}" for host, priority in zip("abca", "1592", strict=True)]
    seen.enqueue(given, priority=[1, 5, 9, 2])
    assert [seen.queue.claim(1).claims[0].priority for _ in given] == [9, 5, 2, 1]


def test_one_large_host_does_not_starve_the_others(seen):
    seen.enqueue(urls(3000, host="trap.example"))
    seen.queue.claim(5)
    seen.enqueue([f"https://small{number}.example/" for number in range(5)])
    claimed = [claim.url for _ in range(20) for claim in seen.queue.claim(20).claims]
    assert len(claimed) == 400
    assert sum("small" in url for url in claimed) == 5


def test_a_stream_of_new_hosts_does_not_starve_an_old_one(new_store):
    for kind in ("memory", "redis"):
        with Filter(new_store(kind), capacity=200) as seen:
            seen.enqueue(urls(3, host="old.example"))
            claimed = []
            for number in range(12):
                seen.enqueue([f"https://new{number}.example/"])
                claimed += [claim.url for claim in seen.queue.claim(1).claims]
            assert sum("old" in url for url in claimed) == 3


def test_a_claim_limits_and_skips_hosts(seen):
    seen.enqueue([url for host in "abc" for url in urls(30, host=f"{host}.example:8000")])
    answer = seen.queue.claim(50, max_per_host=4, skip_hosts=["B.example"])
    assert Counter(claim.url[8] for claim in answer.claims) == {"a": 4, "c": 4}
    assert len(seen.queue.claim(1000).claims) == 82


def test_an_operator_sees_and_cuts_a_trap(seen):
    seen.enqueue(urls(1200, host="trap.example") + urls(5))
    assert len(list(seen.queue.entries(host="trap.example", state="pending"))) == 1200
    with pytest.raises(InvalidInput, match="say what to drop"):
        seen.queue.drop()
    assert seen.queue.drop(prefix="https://trap.example/page/1") == 311
    assert seen.queue.drop(host="trap.example") == 889
    assert sorted(claim.url for claim in seen.queue.claim().claims) == urls(5)
    assert all(seen.check_many(urls(1200, host="trap.example")))


def test_racing_workers_queue_and_claim_each_url_once(seen):
    def work(size):
        claimed = []
        for batch in in_batches(urls(1500), size):
            seen.enqueue(batch)
            claimed += seen.queue.claim(30).claims
        while more := seen.queue.claim(100).claims:
            claimed += more
        return [claim.url for claim in claimed]

    with ThreadPoolExecutor(3) as threads:
        assert sorted(url for some in threads.map(work, (50, 60, 70)) for url in some) == sorted(urls(1500))


def test_a_batch_that_cannot_be_queued_stays_unseen():
    deep = []
    for _ in range(150):
        deep = [deep]
    with Filter(capacity=10) as seen:
        for bad in ({"payloads": [object()]}, {"payloads": [deep]}, {"payloads": []}, {"priority": 2**31}):
            with pytest.raises(InvalidInput):
                seen.enqueue(urls(1), **bad)
        with pytest.raises(TooLarge):
            seen.enqueue(urls(1), payloads=["x" * 2**20])
        assert seen.stats().count == 0


def test_finished_urls_take_no_room(tmp_path):
    with Filter(tmp_path, capacity=20_000) as seen:
        seen.enqueue(urls(10_000), payloads=["x" * 500] * 10_000)
        seen.queue.done(ids(seen.queue.claim(10_000)))
        seen.sync()
    assert sum(path.stat().st_size for path in tmp_path.glob("*.sqlite*")) < 1_500_000
