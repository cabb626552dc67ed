"""By default only a copy is removed, in a table and one record at a time."""

from pathlib import Path

import msgspec
import pytest

from benchmarks.records.tables import generate
from tests.records.tables import HEADER, SHOPS, clusters, delimited, dicts, load, save, variants
from urlseen import Filter, InvalidInput
from urlseen.records import RecordIndex, dedupe
from urlseen.records.sureness import Rule, wording
from urlseen.stores.index.base import Entry

HERON = dicts()[0]
ABBREVIATED = ["Blue Heron Café", "12 Harbour St", *SHOPS[0][2:]]


def is_sure(a, b, column="name", holders=1):
    return not Rule([column], lambda word: holders).obstacles([wording(a, column)], [wording(b, column)])


@pytest.mark.parametrize(
    ("a", "b"),
    [
        ("Blue Heron Café", "BLUE-HERON  cafe."),
        ("Okafor Hardware", "Hardware, Okafor"),
        ("Lindqvist Books", "Lindqvits Boks"),
        ("March 5, 2020", "2020-03-05"),
        ("555-201-3344", "(555) 2013344"),
        ("$10.50", "10.5"),
        ("Okafor", "n/a"),
    ],
)
def test_another_way_to_write_a_cell_is_sure(a, b):
    assert is_sure(a, b) and is_sure(b, a)


@pytest.mark.parametrize(
    ("a", "b"),
    [
        ("12 Mill Lane", "14 Mill Lane"),
        ("12 Mill Lane", "12 Mill Ln Rear"),
        ("Engineer", "Engineer II"),
        ("Henry VII", "Henry VIII"),
        ("Hoodie XL", "Hoodie XXL"),
        ("Vitamin A", "Vitamin D"),
        ("Jacket for men", "Jacket for women"),
        ("North Gate", "South Gate"),
        ("64GB", "64MB"),
        ("-5.5", "5.5"),
        ("<5", ">5"),
        (".5", "5"),
        ("$10", "€10"),
        ("10%", "$10"),
        ("C++ Developer", "C# Developer"),
        ("AB+", "AB-"),
        ("★★★", "★★"),
        ("Python 3.10", "Python 3.1"),
        ("2-1", "1-2"),
        ("1-12", "11-2"),
        ("Leeds to York", "York to Leeds"),
        ("北京到上海", "上海到北京"),
        ("红色连衣裙", "蓝色连衣裙"),
        ("bánh mì", "bành mì"),
        ("none", "nuts"),
    ],
)
def test_another_meaning_is_not(a, b):
    assert not is_sure(a, b) and not is_sure(b, a)


def test_a_slip_is_no_word_that_other_rows_have_nor_part_of_a_short_code():
    assert is_sure("Maria Okafor", "Mario Okafor") and not is_sure("Maria Okafor", "Mario Okafor", holders=2)
    assert not is_sure("GOOG", "GOOGL", column="symbol")


def test_names_may_change_places_and_the_ends_of_a_route_may_not():
    for columns, expected in (["first_name", "surname"], []), (["origin", "destination"], [0, 1]):
        assert Rule(columns, lambda word: 1).obstacles(["paris", "milton"], ["milton", "paris"]) == expected


def online(rows, **settings):
    with Filter(capacity=1) as filter:
        filter.records.configure(**settings)
        return [filter.records.seen(str(n), row) for n, row in enumerate(rows)]


def test_variants_are_kept_and_their_copies_are_not():
    rows = list(variants())
    copies = [row | {"name": row["name"].upper()} for row in rows[::20]]
    assert dedupe(rows + copies).labels == [*range(len(rows)), *range(0, len(rows), 20)]
    assert list(map(bool, online(rows + copies))) == [False] * len(rows) + [True] * len(copies)


def test_a_row_without_a_cell_does_not_join_two_that_differ_in_it():
    rows = [HERON | {"opened": opened} for opened in ("", "2019-03-25", "2020-03-25")]
    found = dedupe(rows + dicts(SHOPS[3:]), threshold=0.3)
    assert len(set(found.likely[:3])) == 1 and found.labels[1] != found.labels[2]
    assert list(map(bool, online(rows, threshold=0.3))) == [False, True, False]


def test_a_column_that_the_model_cannot_see_still_keeps_rows_apart():
    rows = [row | {"grade": grade} for row in dicts(SHOPS[3:]) for grade in ("A+", "A-")]
    assert len(dedupe(rows).keep) == len(rows) and not any(online(rows))
    codes = [row | {"zip": 10001 + n} for n, row in enumerate(generate("shops", 30, 0).dicts() * 2)]
    assert len(dedupe(codes).keep) == 60


def test_a_likely_match_is_named_and_merged_only_on_request():
    rows = dicts([*SHOPS, ABBREVIATED])
    found = dedupe(rows)
    assert found.labels == found.sure and found.labels[-1] == 5 and found.likely[-1] == 0
    assert dedupe(rows, merge="likely").labels == found.likely
    verdict = online(rows)[-1]
    assert not verdict and verdict.match is None and verdict.likely.id == "0"
    verdict = online(rows, merge="likely")[-1]
    assert verdict and verdict.match == verdict.likely
    with pytest.raises(InvalidInput, match="'sure' or 'likely'"):
        dedupe(rows, merge="all")


@pytest.mark.parametrize("merge", ["sure", "likely"])
@pytest.mark.parametrize("column", ["url", "shop"])
def test_rows_that_differ_in_a_distinct_column_are_never_the_same(merge, column):
    rows = [
        row | {column: f"https://{site}.example/{n}"}
        for site in "aba"
        for n, row in enumerate(dicts(SHOPS[3:]))
    ]
    assert dedupe(rows, merge=merge, distinct=[column]).labels == [*range(8), *range(4)]
    assert list(map(bool, online(rows, merge=merge, distinct=[column]))) == [False] * 8 + [True] * 4


def test_merge_can_be_changed_in_an_index_that_has_records(open_index):
    records, (likely,) = RecordIndex(open_index()), dicts([ABBREVIATED])
    records.seen("a", HERON)
    assert RecordIndex(open_index()).configure(merge="likely").merge == "likely" and records.check(
        "b", likely
    )
    assert records.configure().merge == "likely"
    assert records.configure(merge="sure").merge == "sure" and not records.check("b", likely)


def test_a_sibling_that_was_once_dropped_is_new_and_blocks_no_copy(open_index):
    records, (sibling,) = RecordIndex(open_index()), dicts([ABBREVIATED])
    records.configure(merge="likely")
    assert not records.seen("a", HERON) and records.seen("b", sibling)
    records.configure(merge="sure")
    assert records.check("c", HERON).match.id == "a" and not records.seen("b", sibling)


def test_a_record_stored_without_its_wordings_is_still_its_own_retry(open_index):
    records, priced = RecordIndex(open_index()), HERON | {"price": "$10"}
    records.seen("a", priced)
    with open_index().writing() as transaction:
        entry = transaction.get("ra")
        fields = {name: text for name, text in msgspec.msgpack.decode(entry.blob).items() if name[0] != " "}
        transaction.put(Entry(entry.id, msgspec.msgpack.encode(fields), entry.keys))
    assert not records.seen("a", priced) and records.seen("b", priced).match.id == "a"


def test_the_command_counts_likely_duplicates_and_names_what_blocks_them(command):
    rows = [[*row, f"2024-05-0{day} 10:00"] for day in (1, 2) for row in SHOPS[3:]]
    save("in.csv", rows, [*HEADER, "scraped_at"])
    told = command("dedupe in.csv --report report.html")
    assert (
        "8 kept" in told and "Likely duplicates that were kept: 4" in told and "--ignore 'scraped_at'" in told
    )
    assert "Likely duplicates, kept for review" in Path("report.html").read_text()
    assert "4 kept" in command("dedupe in.csv --ignore scraped_at")
    assert "Of those, only likely: 4" in command("dedupe in.csv --merge likely")


@pytest.mark.parametrize("format", ["csv", "xlsx", "jsonl"])
def test_lines_point_at_the_rows_beyond_an_empty_one(command, format):
    save(f"in.{format}", [SHOPS[0], [""] * 5, *SHOPS[1:]])
    if format == "jsonl":
        first, _, *rest = Path("in.jsonl").read_text().splitlines()
        Path("in.jsonl").write_text("\n".join(["", first, "", *rest]))
    assert "Skipped empty rows" in command(f"dedupe in.{format} --clusters clusters.csv")
    assert [row[2] for row in load("clusters.csv")[1:4]] == ["2", "4", "5"]
    command(f"link in.{format} in.{format} --output links.csv")
    assert [row[-2:] for row in load("links.csv")[:3:2]] == [["left_line", "right_line"], ["4", "4"]]


def test_output_is_written_from_a_corrected_clusters_file(command):
    save("in.csv")
    command("dedupe in.csv --clusters clusters.csv")
    header, *rows = load("clusters.csv")
    assert clusters()[2] == 0
    rows[2][1], rows[5][1], rows[6][1] = "", "Kettle", "kettle "
    Path("mine.csv").write_text("\ufeff" + delimited([[x.upper() for x in header], *rows[::-1]], ";", "\r\n"))
    assert "5 kept" in command("dedupe in.csv --from-clusters mine.csv --output out.csv")
    assert load("out.csv")[1:3] == [SHOPS[0], SHOPS[2]]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("row,cluster\n7,0\n", "no row '7'"),
        ("row,cluster\n1,0\n1,1\n", "two clusters"),
        ("row,cluster,line\n1,0,9\n", "Has the table changed?"),
        ("name,town\na,b\n", "needs the columns"),
    ],
)
def test_a_clusters_file_that_does_not_fit_is_refused(command, content, message):
    save("in.csv")
    Path("mine.csv").write_text(content)
    assert message in command("dedupe in.csv --from-clusters mine.csv --output out.csv", fails=True)
    assert not Path("out.csv").exists()
