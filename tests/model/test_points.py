"""Chosen calls, stopped at each of their points in turn."""

import contextlib
import itertools

import pytest

from tests.model.calls import Check, Claim, Done, Drop, Forget, Grow, Maintain, Record, Release, SetHost
from tests.model.crawl import At, Crawl, Worker
from tests.model.points import SENDING, Crash, Cut, Points
from tests.model.test_sequences import POINTS, ROUNDS, STEP_POINTS
from tests.support.urls import urls
from urlseen import Filter, Unavailable
from urlseen.core.transfer import frames
from urlseen.stores import locate

PAGE, ONE, TWO, THREE = (f"https://{host}.example/{n}" for n, host in enumerate("aabc"))
NO_RELAY = "before queue.admit"


def record(crawl, *links, force=False, **fields):
    return Record([crawl.link(url, force=force) for url in links], **fields)


def claim_ids(crawl, **fields):
    return [claim.id for claim in crawl.call(Claim(**fields))[1].claims]


def finish_page(crawl, ids, link):
    """Have the other worker enqueue a link, which on Redis stays in the inbox, and call its page done."""

    def die(point):
        if point == NO_RELAY and crawl.workers[1].engine.data.inbox:
            raise Crash

    with contextlib.suppress(Crash), crawl.points.listening(die):
        record(crawl, link).run(crawl.workers[1])
    Done(ids).run(crawl.workers[1])


def an_enqueue_dies_as_the_filter_grows(crawl, at):
    crawl.call(record(crawl, PAGE, f"{PAGE}a", f"{PAGE}b"))
    crawl.crash(call := record(crawl, ONE, TWO, PAGE, request="r"), at)
    crawl.call(Claim())
    assert crawl.call(crawl.retry_of(call)) == [False, False, True]
    assert len(crawl.model.entries) == 5


def a_forced_enqueue_dies(crawl, at):
    crawl.call(record(crawl, ONE, enqueue=False))
    crawl.crash(call := record(crawl, ONE, TWO, force=True, request="r"), at)
    call.run(crawl.workers[0])
    assert sorted(x.url for x in crawl.workers[0].queue.entries()) == [ONE, TWO]


def a_retry_overtakes_its_request(crawl, at):
    call = record(crawl, ONE, TWO, request="r")
    crawl.overtake(call, at, [crawl.retry_of(call)])


def growth_overtakes_a_record(crawl, at):
    crawl.call(record(crawl, PAGE))
    crawl.overtake(record(crawl, ONE, TWO), at, [Grow("filler"), record(crawl, TWO, THREE)])


def two_records_both_make_the_filter_grow(crawl, at):
    crawl.call(record(crawl, PAGE, f"{PAGE}a", f"{PAGE}b", enqueue=False))
    crawl.overtake(record(crawl, ONE, TWO, enqueue=False), at, [record(crawl, TWO, THREE, enqueue=False)])


def a_worker_finishes_a_page_during_a_claim(crawl, at):
    crawl.call(record(crawl, PAGE))
    crawl.overtake(Claim(), at, [record(crawl, ONE, TWO), Done(claim_ids(crawl))])


def another_claim_finds_what_a_dead_enqueue_left(crawl, at):
    crawl.crash(record(crawl, ONE), At(NO_RELAY))
    crawl.overtake(Claim(), at, [Claim()])


def an_enqueue_loses_its_connection(crawl, at):
    crawl.cut(call := record(crawl, ONE, TWO, request="r"), at)
    assert crawl.call(crawl.retry_of(call)) == [False, False]
    # On a Cluster one entry alone may be left in the inbox, for the first claim that finds nothing else.
    assert len(claim_ids(crawl) + claim_ids(crawl)) == 2


def a_page_is_finished_with_its_links_in_their_shards_during_a_claim(crawl, at):
    crawl.call(record(crawl, PAGE))
    ids = claim_ids(crawl)
    crawl.call(SetHost("c.example", {"paused": True}))
    crawl.crash(record(crawl, THREE), At(NO_RELAY))  # So that the claim learns something, and asks again.
    with crawl.meanwhile(at, lambda: finish_page(crawl, ids, ONE)):
        assert Claim().run(crawl.workers[0])[1].unfinished


def a_page_is_crawled_during_a_snapshot(crawl, at):
    crawl.call(record(crawl, PAGE))
    ids = claim_ids(crawl)
    with crawl.meanwhile(at, lambda: finish_page(crawl, ids, ONE)):
        saved = list(frames.read(crawl.workers[0].engine.data))
    frames.write(saved, store := locate("memory")[0], "default", replace=False)
    copy = Worker(store, {})
    queued = {entry.url for entry in copy.queue.entries()}
    assert queued & {PAGE, ONE}
    assert ONE in queued or Check([ONE]).run(copy) == [False]


def a_trap_grows_while_it_is_blocked(crawl, at):
    crawl.call(record(crawl, PAGE))
    with crawl.meanwhile(at, lambda: record(crawl, ONE).run(crawl.workers[1])):
        Drop(host="a.example", block=True).run(crawl.workers[0])
    assert list(crawl.workers[0].queue.entries()) == []


SCENES = [
    a_page_is_finished_with_its_links_in_their_shards_during_a_claim,
    an_enqueue_loses_its_connection,
    a_page_is_crawled_during_a_snapshot,
    a_trap_grows_while_it_is_blocked,
    an_enqueue_dies_as_the_filter_grows,
    a_forced_enqueue_dies,
    a_retry_overtakes_its_request,
    growth_overtakes_a_record,
    two_records_both_make_the_filter_grow,
    a_worker_finishes_a_page_during_a_claim,
    another_claim_finds_what_a_dead_enqueue_left,
]


@pytest.mark.parametrize("kind", ["folder", "redis", "cluster"])
@pytest.mark.parametrize("scene", SCENES)
def test_at_each_point(scene, kind, new_store):
    is_sampled = kind == "cluster" and ROUNDS == 1 and "claim" not in scene.__name__
    for later in itertools.count(step=12 if is_sampled else 1):
        with Crawl(new_store(kind)) as crawl:
            at = At(later=later, once_a_trip=True)
            try:
                scene(crawl, at)
            except BaseException as error:
                error.add_note(str(at))
                raise
        if not at.reached:
            assert (
                later or kind == "folder"
            )  # It has no connection, and its lock lets nobody overtake a record.
            return


def test_the_named_points_exist(new_store):
    reached = set()
    with Crawl(new_store("redis"), removable=True) as crawl, crawl.points.listening(reached.add):
        crawl.call(record(crawl, *(f"{ONE}{n}" for n in range(5)), request="r"))
        for call in (Forget([ONE]), Claim(), SetHost("*"), Drop(host="a.example", block=True)):
            crawl.call(call)
    assert reached >= {*STEP_POINTS, *itertools.chain(*POINTS.values()), SENDING}


def test_a_finished_url_of_a_dead_enqueue_expires_in_time(store):
    with Crawl(store, expire_after=100) as crawl:
        crawl.crash(record(crawl, ONE), At("after bits.insert"))
        crawl.call(Done(claim_ids(crawl)))
        crawl.wait(200)
        crawl.call(Maintain())
        assert crawl.call(record(crawl, ONE)) == [False]


def test_a_snapshot_keeps_the_last_error_of_a_host_that_has_only_failed(store):
    with Crawl(store) as crawl:
        crawl.call(record(crawl, ONE))
        crawl.call(Release(claim_ids(crawl), error="no such host", fail=True))
        crawl.snapshot()
        crawl.restore()
        assert crawl.workers[0].hosts.get("a.example").last_error == "no such host"
        crawl.call(Drop(state="failed"))
        assert crawl.workers[0].hosts.list() == []


def test_what_a_dead_enqueue_left_cannot_undo_forgetting(store):
    with Crawl(store, removable=True) as crawl:
        crawl.crash(record(crawl, ONE), At("before bits.insert"))
        crawl.call(Forget([ONE]))
        assert crawl.call(record(crawl, ONE)) == [False]


def test_a_claim_that_has_passed_to_another_worker_is_lost(store):
    with Crawl(store) as crawl:
        crawl.call(record(crawl, ONE))
        lapsed = claim_ids(crawl, lease_seconds=2)
        crawl.wait(3)
        assert claim_ids(crawl)
        assert crawl.call(Done(lapsed)) == lapsed


def test_a_host_rests_after_a_lease_that_ran_out(store):
    with Crawl(store) as crawl:
        crawl.call(SetHost("a.example", {"delay_seconds": 30}))
        crawl.call(record(crawl, ONE))
        claim_ids(crawl, lease_seconds=2)
        crawl.wait(31)
        assert not claim_ids(crawl)
        crawl.wait(2)
        assert claim_ids(crawl)


def test_a_short_pause_does_not_end_a_long_one(store):
    with Crawl(store) as crawl:
        crawl.call(record(crawl, PAGE, ONE))
        for id, seconds in zip(claim_ids(crawl), (50, 5), strict=True):
            crawl.call(Release([id], host_delay_seconds=seconds))
        crawl.wait(8)
        assert not claim_ids(crawl)


def test_an_enqueue_that_fails_gives_its_room_back(store):
    def fail(point):
        if point == "before receipts.keep":
            raise Unavailable("The disk is full.")

    with Points() as points, Filter(store, capacity=10, grow=False) as seen:
        with points.listening(fail), pytest.raises(Unavailable):
            seen.enqueue(urls(10))
        assert seen.enqueue(urls(10)) == [False] * 10


def test_a_connection_that_breaks_once_the_bits_are_set_is_no_error(new_store):
    reached = []

    def grow_then_cut(point):
        reached.append(point)
        if point == "before bits.insert" and reached.count(point) == 1:
            Grow("filler").run(crawl.workers[1])
        if point == SENDING and "after bits.insert" in reached:
            raise Cut

    with Crawl(new_store("redis")) as crawl, crawl.points.listening(grow_then_cut):
        assert record(crawl, ONE, enqueue=False).run(crawl.workers[0]) == [False]
        assert SENDING in reached[reached.index("after bits.insert") :]


def test_shards_that_go_back_do_not_revive_what_is_done(new_store, redis_cluster):
    address = new_store("cluster")
    pattern = f"{address.rpartition('=')[2]}:*:inbox"
    with Filter(address, capacity=1000) as seen:
        seen.enqueue(urls(40))
        logs = [(x.client, key) for x in redis_cluster.primaries for key in x.client.keys(pattern)]
        older = [client.dump(key) for client, key in logs]
        seen.enqueue(urls(40, 40))
        assert seen.queue.done([claim.id for claim in seen.queue.claim(80).claims]) == []
        assert older != [client.dump(key) for client, key in logs]
        for (client, key), dump in zip(logs, older, strict=True):
            client.restore(key, 0, dump, replace=True)
        assert seen.queue.claim().unfinished == 0
