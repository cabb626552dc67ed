"""What every index promises, on memory, a file, Redis and Cluster."""

import random
import struct
from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.support.indexes import redis_index
from urlseen import Conflict, DataLost, InvalidInput
from urlseen.stores.index.base import CHUNK_BYTES, Entry, bucket_key
from urlseen.stores.index.transaction import BUCKET_MEMBERS, MARK_MEMBERS
from urlseen.stores.sqlite.index import SqliteIndex


def marks(*values):
    return struct.pack(f"<{len(values)}Q", *values)


def put(index, *entries):
    with index.writing() as transaction:
        transaction.require({"size": 5})
        for entry in entries:
            transaction.put(entry)


def candidates(index, keys, limit=1000):
    with index.reading() as view:
        return [entry.id for entry in view.candidates(keys, limit)]


def test_an_entry_is_found_by_id_key_and_mark(open_index):
    entry = Entry("a\0é{x}", b"\0blob", [-(2**63), 2**63 - 1], marks(0, 2**64 - 1))
    put(open_index(), entry)
    with open_index().reading() as view:
        assert view.get(entry.id) == entry
        assert view.get("a") is None
        assert view.candidates([2**63 - 1, 7], 10) == [entry]
        assert view.marked(marks(2**64 - 1, 5)) == {2**64 - 1: [1]}
        assert view.marked(b"") == {}
        assert view.count == 1


def test_candidates_with_many_and_rare_keys_come_first(open_index):
    index = open_index()
    put(index, Entry("both", b"", [1, 2]), Entry("rare", b"", [2]), *(Entry(id, b"", [1]) for id in "xyz"))
    assert candidates(index, [1, 2], limit=3) == ["both", "rare", "z"]


def test_a_crowded_bucket_counts_all_and_names_the_newest(open_index):
    index = open_index()
    put(index, *(Entry(str(n), b"", [1], marks(9)) for n in range(200)))
    assert candidates(index, [1]) == [str(199 - n) for n in range(BUCKET_MEMBERS)]
    assert index.forget(["199", "100", "absent"]) == 2
    with index.reading() as view:
        assert view.sizes([1, 2]) == [198, 0]
        assert view.marked(marks(9)) == {9: list(range(1, MARK_MEMBERS + 1))}


def test_replacing_and_forgetting_leave_nothing_behind(open_index):
    index = open_index()
    put(index, Entry("a", b"old", [1, 2], marks(1, 2)))
    put(index, Entry("a", b"between", [4], marks(4)), Entry("a", b"new", [2, 3], marks(2, 3)))
    with index.reading() as view:
        assert (view.count, view.get("a").blob, view.sizes([1, 2, 3, 4])) == (1, b"new", [0, 1, 1, 0])
        assert view.marked(marks(1, 2, 3, 4)) == {2: [1], 3: [1]}
    assert index.forget(["a", "a"]) == 1
    with index.reading() as view:
        assert (view.count, view.sizes([2, 3]), view.marked(marks(2, 3))) == (0, [0, 0], {})


@pytest.mark.parametrize("id", ["", 5, "\ud800", "x" * 70_000], ids=["empty", "number", "surrogate", "long"])
def test_a_bad_id_is_refused(id):
    with pytest.raises(InvalidInput):
        SqliteIndex(None).forget([id])


def test_a_reader_sees_its_own_changes_and_keeps_none(open_index):
    with open_index().reading() as view:
        view.require({"size": 1})
        view.put(Entry("a", b"", [1]))
        assert len(view.candidates([1], 5)) == 1
    assert open_index().parameters() is None
    assert candidates(open_index(), [1]) == []


def test_an_error_keeps_nothing_and_frees_the_lock(open_index):
    with pytest.raises(KeyError), open_index().writing() as transaction:
        transaction.put(Entry("a", b"", [1]))
        raise KeyError
    put(open_index(), Entry("b", b"", [1]))
    assert candidates(open_index(), [1]) == ["b"]


def test_other_parameters_are_refused_with_both_values(open_index):
    put(open_index())
    assert open_index().parameters() == {"size": 5}
    with pytest.raises(Conflict, match="size=5, not 6"), open_index().writing() as transaction:
        transaction.require({"size": 6})


def test_of_racing_writers_exactly_one_adds_each_key(open_index):
    def race(racer):
        index, won = open_index(), []
        for key in range(30):
            with index.writing() as transaction:
                if not transaction.candidates([key], 1):
                    transaction.put(Entry(f"{racer}/{key}", b"", [key]))
                    won.append(key)
        return won

    with ThreadPoolExecutor(4) as pool:
        assert sorted(key for won in pool.map(race, range(4)) for key in won) == list(range(30))


def test_export_and_load_carry_everything_between_stores(open_index):
    assert list(open_index().export()) == []
    entries = [Entry(str(n), bytes(20_000), [bucket_key(str(n)), 1], marks(n)) for n in range(130)]
    source, target, back = SqliteIndex(None), open_index(), SqliteIndex(None)
    put(source, *entries)
    chunks = list(source.export())
    assert len(chunks) == 3 and max(map(len, chunks)) < CHUNK_BYTES + 100
    for chunk in chunks:
        target.load(chunk)
    assert list(target.export()) == chunks
    for chunk in target.export():
        put(target, entries[-1], Entry("late", b""))
        back.load(chunk)
    with back.reading() as view:
        assert [view.get(entry.id) for entry in entries] == entries
        assert (view.sizes([1]), view.marked(marks(7))) == ([130], {7: [8]})


def test_a_damaged_chunk_is_refused():
    with pytest.raises(DataLost):
        SqliteIndex(None).load(b"\x93junk")


def test_many_marks_agree_with_a_dictionary(open_index):
    generator, index, held = random.Random(1), open_index(), {}
    shared = [generator.getrandbits(64) for _ in range(3000)]
    for _ in range(12):
        with index.writing() as transaction:
            for id in map(str, generator.sample(range(60), 6)):
                held[id] = generator.sample(shared, 100) + [generator.getrandbits(64) for _ in range(200)]
                transaction.put(Entry(id, b"", [], marks(*held[id])))
        index.forget([held.popitem()[0]])
    with index.reading() as view:
        ids = {number: entry.id for number, entry in view.entries(range(1, 100)).items()}
        found = view.marked(marks(*shared))
    expected = {(mark, id) for id, values in held.items() for mark in values[:100]}
    assert {(mark, ids[number]) for mark in found for number in found[mark]} == expected


def test_the_count_follows_the_entries_that_can_be_matched(open_index):
    index = open_index()
    assert index.count() == 0
    put(index, Entry("a", b"", [1]), Entry("b", b"", [1]), Entry("note", b"1"), Entry("other note", b""))
    put(index, Entry("a", b"again", [2]), Entry("note", b"2"))
    assert open_index().count() == 2
    index.forget(["b", "other note"])
    assert index.count() == 1


def test_counting_an_unused_index_creates_nothing(tmp_path, redis_server):
    assert SqliteIndex(tmp_path / "index").count() == redis_index(redis_server.url, "unused:").count() == 0
    assert not list(tmp_path.iterdir()) and not redis_server.client.keys("unused:*")
