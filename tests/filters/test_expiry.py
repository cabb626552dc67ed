import time

import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.support.urls import urls
from urlseen import Filter, FilterFull
from urlseen.core.settings import Settings

DAY = 86400
URL = "https://example.org/"


class Clock:
    def __init__(self, seen):
        self.start = self.now = time.time()
        seen._engine.seen.clock = lambda: self.now

    def day(self, number):
        self.now = self.start + number * DAY


@pytest.mark.parametrize("recorded_on", [0, 4.9, 9.9])
def test_a_url_lives_from_one_period_to_a_quarter_more_however_often_it_is_met(store, recorded_on):
    with Filter(store, capacity=100, expire_after="40d") as seen:
        clock = Clock(seen)
        clock.day(recorded_on)
        assert seen.add(URL)
        for age in (1, 15, 30, 39.99):
            clock.day(recorded_on + age)
            assert seen.seen(URL)
            seen.seen_many(urls(50, int(age) * 100))
        clock.day(recorded_on + 50)
        assert seen.add(URL)


def test_a_year_of_traffic_keeps_the_error_rate_and_reuses_the_room(tmp_path):
    with Filter(tmp_path, capacity=20_000, error_rate=0.01, expire_after="28d") as seen:
        clock, sizes, recorded = Clock(seen), [], []
        for week in range(52):
            clock.day(week * 7.01)
            batch = urls(5000, week * 5000)
            recorded.append([url for url, old in zip(batch, seen.seen_many(batch), strict=True) if not old])
            assert seen.stats().estimated_error_rate <= 0.01
            sizes.append((tmp_path / "default.bloom").stat().st_size)
        assert all(seen.check_many(url for week in recorded[-4:] for url in week))
        assert sum(seen.check_many(urls(50_000))) <= 500
        assert max(sizes) == max(sizes[:20])
        clock.day(1000)
        assert seen.stats().size_bytes == 0
        assert (tmp_path / "default.bloom").stat().st_blocks * 512 < 20_000
        assert seen.add(URL)


def test_expired_layers_leave_redis(redis_server, new_store):
    store = new_store("redis")
    with Filter(store, capacity=100, expire_after="4d") as seen:
        seen.add(URL)
        pattern = store.partition("prefix=")[2] + "*bits*"
        assert redis_server.client.keys(pattern)
        Clock(seen).day(6)
        assert not seen.check(URL)
        assert not redis_server.client.keys(pattern)


def test_a_clock_set_back_and_put_right_loses_nothing(store):
    with Filter(store, capacity=100, expire_after="40d") as seen:
        clock = Clock(seen)
        seen.add(URL)
        clock.day(-400)
        assert seen.check(URL)
        assert seen.add(URL + "later")
        clock.day(39)
        assert seen.check_many([URL, URL + "later"]) == [True, True]
        clock.day(51)
        assert seen.check_many([URL, URL + "later"]) == [False, False]


def test_urls_recorded_while_the_clock_ran_years_ahead_still_expire():
    with Filter(capacity=100, expire_after="40d") as seen:
        clock = Clock(seen)
        clock.day(9000)
        seen.add(URL)
        clock.day(1)
        assert seen.check(URL)
        clock.day(40)
        assert seen.check(URL)
        clock.day(52)
        assert not seen.check(URL)


def test_expiry_makes_room_in_a_filter_that_may_not_grow():
    with Filter(capacity=100, grow=False, expire_after="4d") as seen:
        clock = Clock(seen)
        seen.seen_many(urls(100))
        clock.day(2)
        with pytest.raises(FilterFull):
            seen.add(URL)
        clock.day(5.1)
        assert seen.add(URL)


@given(st.booleans(), st.lists(st.tuples(st.floats(0, 3), st.integers(1, 10**6)), max_size=25))
def test_the_layers_never_plan_to_spend_more_than_half_the_error_rate(expires, steps):
    manifest, now = Settings(capacity=1000, expire_after=4 if expires else None).new_manifest(0), 0.0
    for seconds, wanted in steps:
        now += seconds
        manifest = manifest.aged(now)
        manifest = manifest.grown({layer.id: 0 for layer in manifest.layers}, wanted, now)
        assert manifest.layers[-1].capacity >= wanted
        assert manifest.error_rate({layer.id: layer.capacity for layer in manifest.layers}) <= 0.5e-6
