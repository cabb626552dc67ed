"""The log of visits."""

import json

import pytest

from tests.support.processes import run
from urlseen import Filter, InvalidInput


def visit(seen, numbers, **how):
    seen.enqueue(given := [f"https://site{n % 7}.example/{n}" for n in numbers])
    seen.queue.done([claim.id for claim in seen.queue.claim(10_000).claims], **how)
    return given


def follow(seen, after=None, **selection):
    pages = [seen.log(after=after, limit=300, **selection)]
    while pages[-1].more:
        pages.append(seen.log(after=pages[-1].next, limit=300, **selection))
    return [x for page in pages for x in page.visits], pages[-1].next, any(page.missed for page in pages)


def test_a_reader_gets_each_visit_once_while_the_log_is_packed(timed, clock):
    after = None
    for start, count in ((0, 5), (5, 2500), (2505, 1), (2506, 0), (2506, 900)):
        given = visit(timed, range(start, start + count), outcome="200")
        clock.now += 1
        if count != 5:
            timed.sync()
        visits, after, missed = follow(timed, after)
        assert (sorted(x.url for x in visits), missed) == (sorted(given), False)
    times = [x.time for x in follow(timed)[0]]
    assert len(times) == 3406 and times == sorted(times)


def test_visits_are_selected(timed, clock):
    visit(timed, range(14), outcome="200")
    clock.now += 1
    visit(timed, [14], outcome="301 https://elsewhere.example/")
    assert len(follow(timed, host="SITE0.example")[0]) == 3 and len(follow(timed, host="*.example")[0]) == 15
    [moved] = follow(timed, outcome="3")[0]
    assert (moved.url, moved.host, moved.attempts, moved.visit, moved.time) == (
        "https://site0.example/14",
        "site0.example",
        1,
        1,
        clock.now,
    )
    assert follow(timed, url="https://SITE0.example/14#top")[0] == [moved]
    latest = timed.log(latest=True, limit=2, host="site0.example")
    assert latest.visits[1] == moved and len(latest.visits) == 2 and follow(timed, latest.next)[0] == []
    for bad in (lambda: timed.log(after="zz"), lambda: timed.queue.done(["x"], outcome="x" * 201)):
        with pytest.raises(InvalidInput):
            bad()


def test_the_oldest_visits_go_first_and_a_reader_is_told(timed, clock):
    timed.create(log_bytes=20_000)
    after = follow(timed)[1]
    for start in range(0, 5000, 500):
        newest = visit(timed, range(start, start + 500))
        clock.now += 1
    timed.sync()
    visits, _, missed = follow(timed, after)
    assert missed and 0 < len(visits) < 5000 and visits[-1].url in newest
    assert timed._engine.data.records.survey().counts.log_bytes <= 20_000 == timed.stats().log_bytes
    timed.create(log_bytes=0)
    visit(timed, [-1])
    assert follow(timed)[0] == [] and timed._engine.data.records.survey().counts.log_bytes == 0


def test_a_copy_has_the_log_and_the_command_prints_it(new_store):
    with Filter(source := new_store("redis"), capacity=100) as seen:
        given = visit(seen, range(3), outcome="200\x1b[2J")
        assert seen.stats().log_bytes == 64_000_000
    run("copy", source, copy := new_store("folder"), check=True)
    lines = run("log", "--store", copy).stdout.splitlines()
    assert [line.split("\t")[1:] for line in lines] == [["200\\x1b[2J", "1", "1", url] for url in given]
    assert json.loads(run("log", "--store", copy, "--last", 1, "--json").stdout)["url"] == given[-1]


def test_the_stats_give_the_recent_rate_and_the_time_left(timed, clock):
    timed.enqueue([f"https://example.org/{n}" for n in range(300)])
    assert timed.stats().queue.seconds_left is None
    for _ in range(10):
        claims = timed.queue.claim(20).claims
        clock.now += 10
        timed.queue.done([claim.id for claim in claims])
    assert (timed.stats().queue.done_per_second, timed.stats().queue.seconds_left) == (2, 50)
