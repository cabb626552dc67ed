"""What every store promises."""

import math
import random
from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.support.urls import in_batches, urls
from urlseen import Conflict, Filter, FilterFull, InvalidInput, UnknownFilter


def test_a_url_is_new_once_under_any_spelling(store):
    with Filter(store, capacity=100) as seen:
        assert not seen.check("https://example.org/a?x=1&y=2")
        assert seen.add("https://example.org/a?x=1&y=2")
        assert seen.seen("HTTPS://Example.org:443/a?y=2&x=1#top")
        assert "https://example.org/a?y=2&x=1" in seen
        assert "https://example.org/b" not in seen
        assert seen.stats().count == 1


def test_a_repeat_in_a_batch_is_seen_and_an_invalid_url_fails_alone(store):
    batch = ["https://a.example/", "not a url", "https://a.example", "https://b.example/"]
    with Filter(store, capacity=100) as seen:
        assert seen.check_many(batch) == [False, None, False, False]
        assert seen.seen_many(batch) == [False, None, True, False]
        assert seen.seen_many(batch) == [True, None, True, True]
        assert seen.seen_many([]) == seen.check_many([]) == []
        assert seen.seen_many(keys=["A", "a", "", "A"]) == [False, False, None, True]
        with pytest.raises(InvalidInput):
            seen.seen("not a url")
        with pytest.raises(InvalidInput):
            seen.seen_many("https://one.example/")


@pytest.mark.parametrize("scheme", ["md5-sha1", "murmur3"])
def test_growth_keeps_every_url_and_the_error_rate(store, scheme):
    added, probes, rate = urls(15_000), urls(20_000, host="other.example"), 0.01
    with Filter(store, capacity=500, error_rate=rate, hash=scheme) as seen:
        for batch in in_batches(added, 700):
            seen.seen_many(batch)
        stats = seen.stats()
        assert stats.layers >= 4
        assert stats.estimated_error_rate <= rate
        assert all(seen.check_many(added))
        assert sum(seen.check_many(probes)) <= rate * len(probes)


def test_the_estimated_error_rate_is_the_measured_one():
    with Filter(capacity=100_000, error_rate=0.01) as seen:
        seen.seen_many(urls(100_000))
        expected = seen.stats().estimated_error_rate * 300_000
        assert abs(sum(seen.check_many(urls(300_000, 100_000))) - expected) < 5 * math.sqrt(expected)


def test_a_full_filter_that_may_not_grow_refuses_new_urls_only(store):
    with Filter(store, capacity=100, grow=False) as seen:
        assert not any(seen.seen_many(urls(90)))
        with pytest.raises(FilterFull, match="90 of its 100"):
            seen.seen_many(urls(11, 90))
        assert not any(seen.seen_many(urls(10, 90)))
        with pytest.raises(FilterFull):
            seen.enqueue(urls(1, 100))
        assert all(seen.seen_many(urls(100)))
        assert not seen.check(urls(1, 100)[0])
        assert seen.stats().queue.pending == 0


@pytest.mark.parametrize("removable", [False, True])
def test_of_racing_callers_exactly_one_hears_new_through_growth(store, removable):
    wanted = urls(3000)
    settings = {"capacity": 100, "error_rate": 1e-9, "removable": removable}
    shared = Filter(store, **settings) if store == "memory" else None

    def race(seed):
        seen = shared or Filter(store, **settings)  # They race to create it, too.
        batches = in_batches(wanted, 40 + seed)
        new = [
            url for batch in batches for url, old in zip(batch, seen.seen_many(batch), strict=True) if not old
        ]
        if not shared:
            seen.close()
        return new

    with ThreadPoolExecutor(4) as threads:
        assert sorted(url for new in threads.map(race, range(4)) for url in new) == sorted(wanted)


def test_forgetting_half_leaves_the_other_half_seen(store):
    added = urls(4000)
    random.Random(1).shuffle(added)
    with Filter(store, capacity=1000, removable=True) as seen:
        for batch in in_batches(added, 500):
            seen.seen_many(batch + batch)
        assert not any(seen.forget_many(urls(500, host="never.example")))
        assert all(seen.forget_many(added[::2]))
        assert not any(seen.check_many(added[::2]))
        assert all(seen.check_many(added[1::2]))
        assert seen.stats().count == 2000
        assert seen.forget_many([]) == []
        assert not seen.forget(added[0])
        assert seen.add(added[0])


def test_other_filters_say_how_to_get_one_that_forgets():
    with Filter(capacity=10) as seen, pytest.raises(Conflict, match="--removable"):
        seen.forget("https://example.org/")


@pytest.mark.parametrize("kind", ["folder", "redis", "cluster"])
def test_a_filter_reopens_without_settings_and_refuses_others(new_store, kind):
    store = new_store(kind)
    with Filter(store, capacity=50, rules="aggressive", drop_params="sid", expire_after="30d") as seen:
        seen.add("http://www.example.org/a/?sid=1")
    with Filter(store, max_attempts=2) as seen:
        assert seen.check("https://example.org/a")
    with Filter(store, expire_after=30 * 86400) as seen:
        assert seen.stats().max_attempts == 2
    with pytest.raises(Conflict, match="capacity 50, not 60"):
        Filter(store, capacity=60)
    with pytest.raises(Conflict, match="expire_after 30d, not 12h"):
        Filter(store, expire_after="12h")
    with pytest.raises(UnknownFilter):
        Filter(store, "other", create=False)


@pytest.mark.parametrize(
    "settings",
    [
        {"capacity": 0},
        {"capacity": 1.5},
        {"error_rate": 1},
        {"error_rate": float("nan")},
        {"hash": "crc"},
        {"expire_after": "soon"},
        {"expire_after": "1M"},
        {"rules": "none", "drop_params": "a"},
        {"colour": "red"},
        {"name": "../escape"},
    ],
)
def test_a_bad_setting_is_refused_before_anything_is_made(tmp_path, settings):
    with pytest.raises(InvalidInput):
        Filter(tmp_path / "data", **settings)
    assert not list(tmp_path.iterdir())


def test_42_bits_a_url_suffice_at_one_in_a_million(tmp_path):
    Filter(tmp_path, capacity=97_301, error_rate=1e-6).close()
    assert (tmp_path / "default.bloom").stat().st_size * 8 / 97_301 <= 42
