"""Sites of many hosts, and prefixes and patterns."""

import itertools

import pytest

from tests.model.points import Crash
from urlseen import Filter, InvalidInput

GROUP = "*.blogs.example"
BLOGS = [f"https://user{n % 20}.blogs.example/{n}" for n in range(200)] + ["https://blogs.example/"]
OTHERS = ["https://otherblogs.example/"]


def hosts_of(seen):
    return {host.host: host.pending + host.held for host in seen.hosts.list(limit=None)}


def test_a_group_takes_over_what_is_queued_and_gives_it_back(timed):
    timed.enqueue(BLOGS[:150] + OTHERS, payloads=["x" * 2000] * 151)
    [early] = timed.queue.claim(1).claims
    timed.hosts.set("user3.blogs.example", delay_seconds=9, suggested=True)
    group = timed.hosts.set(GROUP, budget=2)
    assert (group.host, group.pending, group.delay_seconds) == (GROUP, 149, 9)
    timed.enqueue(BLOGS[150:])
    timed.queue.release([early.id])
    timed.sync()
    assert hosts_of(timed) == {GROUP: 201, "otherblogs.example": 1}
    assert timed.hosts.get("user5.blogs.example").host == GROUP
    assert len(timed.queue.entries(host="user5.blogs.example")) == 10
    assert timed.queue.find([BLOGS[7]])[0].payload == "x" * 2000
    claims = timed.queue.claim(100).claims
    assert sorted(claim.host for claim in claims) == [GROUP, "otherblogs.example"]
    timed.queue.release([claim.id for claim in claims])
    timed.hosts.clear(GROUP)
    assert len(hosts_of(timed)) == 22
    assert sorted(claim.url for claim in timed.queue.claim(1000).claims) == sorted(BLOGS + OTHERS)


@pytest.mark.parametrize("kind", ["folder", "redis"])
def test_a_move_that_dies_at_any_write_loses_and_doubles_nothing(clock, new_store, kind):
    for last in itertools.count():
        writes = itertools.count()

        def die(point, last=last, writes=writes):
            if point == "before records.write" and next(writes) >= last:
                raise Crash

        with Filter(address := new_store(kind), capacity=1000) as seen:
            seen.enqueue(BLOGS)
            try:
                with clock.listening(die):
                    seen.hosts.set(GROUP, max_claims=1000)
            except Crash:
                pass
            else:
                assert last > 5
                return
        with Filter(address) as seen:
            seen.hosts.set(GROUP, max_claims=1000)
            seen.sync()
            assert hosts_of(seen) == {GROUP: 201}
            assert sorted(claim.url for claim in seen.queue.claim(1000).claims) == sorted(BLOGS)


def test_a_filter_groups_by_registered_domain(store):
    names = [
        "a.shop.co.uk",
        "shop.co.uk",
        "other.co.uk",
        "x.github.io",
        "y.github.io",
        "10.0.0.1",
        "localhost",
    ]
    with Filter(store, capacity=100, group_by="domain") as seen:
        seen.enqueue([f"https://{name}/" for name in names])
        assert hosts_of(seen) == {"*.shop.co.uk": 2} | dict.fromkeys(
            [*(f"*.{x}" for x in names[2:5]), *names[5:]], 1
        )
        assert seen.hosts.set("www.shop.co.uk", paused=True).held == 2


def test_a_domain_is_dropped_and_blocked_without_being_a_group(timed):
    timed.enqueue(BLOGS + OTHERS)
    assert timed.queue.drop(host=GROUP, block=True) == 201
    assert timed.enqueue(["https://new.deep.blogs.example/", OTHERS[0] + "2"]) == [None, False]
    assert timed.queue.blocked([BLOGS[0], OTHERS[0], "junk"]) == [True, False, None]


@pytest.mark.parametrize(
    ("block", "url", "is_blocked"),
    [
        ({"prefix": "https://shop.example/café/"}, "https://SHOP.example:443/x/../caf%c3%a9/4", True),
        ({"prefix": "HTTPS://Shop.Example:443/%61/"}, "https://shop.example/a/1", True),
        ({"prefix": "https://shop.example/s?b=1&a="}, "https://shop.example/s?a=2", False),
        ({"prefix": "https://shop.example/s?b=1&a="}, "https://shop.example/s?b=1&a=2", True),
        ({"prefix": "https://shop.example/a/."}, "https://shop.example/a/b", False),
        ({"prefix": "https://bücher.example"}, "https://xn--bcher-kva.example/a", True),
        ({"host": "shop.example"}, "ht\ntps:/\t/shop.example/", True),
        ({"pattern": "*/café/20[0-9][0-9]/*"}, "https://a.example/caf%C3%A9/2031/5", True),
        ({"pattern": "*/café/20[0-9][0-9]/*"}, "https://a.example/caf%C3%A9/today/5", False),
        ({"pattern": "https://SHOP.example/*.pdf"}, "https://shop.example/a/b.pdf#top", True),
        ({"pattern": "*a*a*a*a*a*a*a*a*b"}, "https://a.example/" + "a" * 50_000, False),
    ],
    ids=lambda value: str(value)[:40],
)
def test_a_block_meets_every_spelling(block, url, is_blocked):
    with Filter(capacity=100) as seen:
        seen.enqueue([url])
        assert seen.queue.drop(**block, block=True) == is_blocked
        assert seen.enqueue([url]) == [None if is_blocked else True]
        assert seen.queue.unblock(**block) == 1


@pytest.mark.parametrize(
    "block",
    [{"prefix": "shop.example/"}, {"pattern": "/calendar/*"}, {"pattern": "shop"}, {"host": "*.1.2.3.4"}],
)
def test_what_can_match_no_url_is_refused(block):
    with Filter(capacity=100) as seen, pytest.raises(InvalidInput):
        seen.queue.drop(**block, block=True)


def test_starting_over_keeps_the_rules_and_nothing_else(timed):
    timed.hosts.set("*", delay_seconds=3)
    timed.hosts.set(GROUP, paused=True)
    timed.queue.drop(pattern="*/trap/*", block=True)
    timed.enqueue(BLOGS + OTHERS)
    timed.queue.done([claim.id for claim in timed.queue.claim().claims])
    stats = timed.reset()
    assert (stats.count, stats.capacity, stats.queue.held, stats.queue.done, timed.log().visits) == (
        0,
        10_000,
        0,
        0,
        [],
    )
    assert timed.enqueue([BLOGS[0], *OTHERS, OTHERS[0] + "trap/1"]) == [False, False, None]
    assert [(x.host, x.state, x.delay_seconds) for x in timed.hosts.list()] == [
        (GROUP, "paused", 3),
        ("otherblogs.example", "ready", 3),
    ]
