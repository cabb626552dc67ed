import pytest

from tests.support.processes import run
from tests.support.urls import in_batches, urls
from urlseen import Conflict, Filter
from urlseen.core.transfer import frames
from urlseen.core.transfer.combine import combine
from urlseen.stores import locate
from urlseen_bloom.set_operations import intersection, union

RATE = 0.01
UNSEEN = urls(30_000, host="unseen.example")


def filled(added, store="memory", **settings):
    seen = Filter(store, **{"capacity": 2000, "error_rate": RATE, **settings})
    for batch in in_batches(added, 500):
        seen.seen_many(batch)
    return seen


def combined(operation, first, second, store):
    frames.write(combine(operation, first._engine, second._engine), *locate(store), replace=False)
    return Filter(store, create=False)


def error_rate(seen, probes=UNSEEN):
    return sum(seen.check_many(probes)) / len(probes)


@pytest.mark.parametrize("settings", [{}, {"removable": True}, {"expire_after": "30d"}])
@pytest.mark.parametrize(
    ("ours", "theirs", "shared"), [(500, 500, 100), (2000, 2000, 0), (30_000, 9000, 4000), (0, 0, 0)]
)
def test_a_union_holds_both_within_the_promise_and_grows_on(tmp_path, settings, ours, theirs, shared):
    first, second = urls(ours), urls(theirs, ours - shared)
    result = combined(union, filled(first, **settings), filled(second, **settings), tmp_path)
    # A URL that its own filter wrongly called seen was never added, and rests on bits that are kept.
    assert all(result.check_many(first + second))
    later = urls(60_000, host="later.example")
    for batch in in_batches(later, 1000):
        result.seen_many(batch)
    assert all(result.check_many(first + second + later))
    assert result.stats().estimated_error_rate <= RATE
    assert error_rate(result) <= RATE


def test_a_union_of_near_copies_is_no_larger_than_one(tmp_path):
    first, second = filled(urls(9000)), filled(urls(9300))
    result = combined(union, first, second, tmp_path).stats()
    assert result.size_bytes == second.stats().size_bytes
    assert result.count == pytest.approx(9300, rel=0.03)


def test_a_url_in_both_removable_filters_is_forgotten_at_once(tmp_path):
    result = combined(union, filled(urls(100), removable=True), filled(urls(100), removable=True), tmp_path)
    assert result.forget(urls(1)[0])
    assert result.check_many(urls(2)) == [False, True]


def test_a_union_past_the_promise_is_refused(tmp_path):
    result = filled(urls(20_000), capacity=20_000)
    with pytest.raises(Conflict, match=r"past the promised 0\.01"):
        for number in range(1, 6):
            result = combined(
                union, result, filled(urls(20_000, number * 20_000), capacity=20_000), tmp_path / str(number)
            )
            assert error_rate(result) <= RATE * 1.2


@pytest.mark.parametrize("removable", [False, True])
def test_an_intersection_finds_urls_that_grown_filters_put_in_different_layers(tmp_path, removable):
    shared, ours, theirs = urls(3000), urls(20_000, host="ours.example"), urls(70_000, host="theirs.example")
    first, second = filled(shared + ours, removable=removable), filled(theirs + shared, removable=removable)
    result = combined(intersection, first, second, tmp_path)
    assert all(result.check_many(shared))
    assert max(error_rate(result, ours), error_rate(result, theirs), error_rate(result)) <= RATE
    assert result.stats().count == pytest.approx(3000, rel=0.25)
    assert result.add("https://after.example/")


def test_the_commands_work_across_stores_and_name_what_is_incompatible(new_store):
    first, second, other, output = (new_store(kind) for kind in ("folder", "redis", "folder", "cluster"))
    with filled(urls(10), first) as ours, filled(urls(10, 5), second) as theirs:
        ours.enqueue(["https://a.example/"])
        theirs.enqueue(["https://b.example/"])
    assert "2 in the queue, error rate" in run("merge", first, second, "--output", output).stdout
    assert "--replace" in run("intersect", first, second, "--output", output).stderr
    assert run("intersect", first, second, "--output", output, "--to-filter", "both").returncode == 0
    with Filter(output, "both") as both:
        assert both.check_many(urls(15)) == [False] * 5 + [True] * 5 + [False] * 5
    filled([], other, rules="aggressive").close()
    assert (
        "rules standard and the second aggressive"
        in run("merge", first, other, "-o", new_store("folder")).stderr
    )
