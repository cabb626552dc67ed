"""One record at a time, on every store."""

from concurrent.futures import ThreadPoolExecutor

import pytest

from benchmarks.records.tables import KINDS, generate, quality
from tests.records.tables import dicts
from urlseen import Conflict, InvalidInput, Record, TooLarge
from urlseen.records import RecordIndex, RecordSettings, dedupe
from urlseen.stores.sqlite.index import SqliteIndex

HERON, OKAFOR, HERON_AGAIN, BOOKS, OKAFOR_AGAIN, *_ = dicts()


@pytest.fixture
def records(open_index):
    return RecordIndex(open_index())


def numbered(rows):
    return [Record(str(n), row) for n, row in enumerate(rows)]


def test_seen_check_and_forget(records, open_index):
    assert not records.check("z", HERON) and not records.check("y", HERON)
    assert not records.seen("a", HERON) and not records.seen("b", OKAFOR)
    verdict = RecordIndex(open_index()).seen("c", HERON_AGAIN)
    assert verdict.seen and verdict.match.id == "a" and 0.75 <= verdict.match.similarity < 1
    assert records.forget(["a", "c"]) == 1
    assert not records.check("c", HERON_AGAIN)


def test_only_records_answered_new_can_be_matched(records):
    records.seen_many(numbered([HERON, HERON_AGAIN]))
    assert records.check("x", HERON_AGAIN).match.id == "0" and records.forget(["1"]) == 0


def test_a_retry_gets_the_same_answers_and_teaches_nothing(open_index):
    records, batch = RecordIndex(open_index()), numbered(generate("shops", 60, 0.3).dicts())
    records.configure(merge="likely")
    first = records.seen_many(batch)
    stored = list(open_index().export())
    assert list(map(bool, records.seen_many(batch))) == list(map(bool, first))
    assert sum(map(bool, first)) >= 15 and list(open_index().export()) == stored


def test_a_retry_never_turns_new_into_seen_while_the_index_learns():
    records, batch = RecordIndex(SqliteIndex(None)), numbered(generate("shops", 200, 0.3).dicts())
    first, again = records.seen_many(batch), records.seen_many(batch)
    assert not any(now for before, now in zip(first, again, strict=True) if not before)


def test_an_id_with_new_content_is_judged_afresh(records):
    records.seen_many(numbered([HERON, OKAFOR]))
    assert not records.seen("0", BOOKS) and not records.check("x", HERON)
    assert records.seen("0", OKAFOR_AGAIN).match.id == "1"
    assert not records.check("x", BOOKS)


def test_of_racing_copies_exactly_one_is_new(open_index):
    rows = generate("people", 12, 0).dicts()

    def race(racer):
        records = RecordIndex(open_index())
        return [not records.seen(f"{racer}/{n}", row) for n, row in enumerate(rows)]

    with ThreadPoolExecutor(4) as pool:
        assert [sum(new) for new in zip(*pool.map(race, range(4)), strict=True)] == [1] * 12


def test_settings_are_stored_and_fixed(records, open_index):
    assert records.settings == RecordSettings()
    settings = records.configure(threshold=0.99, ignore=["Opened"], rank=["name"])
    assert (
        RecordIndex(open_index()).settings
        == RecordSettings(**settings)
        == RecordSettings(0.99, ["Opened"], [["name"]])
    )
    assert not records.seen("a", HERON) and not records.seen("b", HERON_AGAIN)
    assert records.seen("c", HERON | {"opened": "never", "url": "https://example.org/c"})
    with pytest.raises(Conflict, match=r"threshold=0\.99, not 0\.5"):
        records.configure(threshold=0.5)


def test_empty_and_mostly_empty_records_are_new(records):
    records.seen_many(numbered(dicts()))
    for record in ({}, {"name": None}, {"postcode": "01234"}):
        assert not records.seen("a", record) and not records.seen("b", record)


@pytest.mark.parametrize(
    ("id", "record", "error"),
    [
        ("", HERON, InvalidInput),
        ("a", ["a list"], InvalidInput),
        ("a", {"half \ud83d": "x"}, InvalidInput),
        ("a", {"text": "x" * 20_001}, TooLarge),
        ("a", {f"field {n}": n for n in range(257)}, TooLarge),
    ],
    ids=["no id", "no dict", "bad name", "long", "wide"],
)
def test_a_bad_record_is_refused_and_its_batch_goes_on(id, record, error):
    records = RecordIndex(SqliteIndex(None))
    with pytest.raises(error):
        records.seen(id, record)
    refused, answered = records.seen_many([Record(id, record), Record("b", HERON)])
    assert refused is None and not answered.seen


def test_a_batch_is_answered_as_its_records_would_be_one_by_one(records):
    batch, singly = numbered(generate("papers", 70, 0.4).dicts()), RecordIndex(SqliteIndex(None))
    expected = [singly.seen(record.id, record.record) for record in batch]
    assert records.seen_many(batch) == expected


@pytest.mark.parametrize("kind", KINDS)
def test_online_comes_close_to_the_whole_table(kind):
    table = generate(kind, 400, 0.3, seed=7)
    records = RecordIndex(SqliteIndex(None))
    records.configure(merge="likely")
    verdicts = records.seen_many(numbered(table.dicts()))
    online = quality([int(v.match.id) if v else n for n, v in enumerate(verdicts)], table.truth)
    # Look-alikes among the first records, and products with no size given, are judged on what is known then.
    assert online.precision >= 0.92
    assert online.f1 >= quality(dedupe(table.dicts()).likely, table.truth).f1 - 0.05
