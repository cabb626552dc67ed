"""The options of `link`, the row that is kept, and what a run says of a doubtful result."""

import re

import pytest

from benchmarks.records import catalogues, more_kinds
from benchmarks.records.tables import generate, quality
from tests.records.tables import HEADER, SHOPS, dicts, load, save
from urlseen import InvalidInput, TooLarge
from urlseen.records import dedupe, link

OURS, THEIRS = [SHOPS[n] for n in (0, 1, 3)], [SHOPS[n] for n in (2, 4, 5, 0)]


def linked(name="links.csv"):
    return [(int(left), int(right)) for left, right, *_ in load(name)[1:]]


def test_a_row_has_several_links_only_if_asked(command):
    save("a.csv", OURS)
    save("b.csv", THEIRS)
    assert "--many" in command("link a.csv b.csv --output links.csv")
    assert linked() == [(0, 3), (1, 1)]
    command("link a.csv b.csv --output links.csv --many")
    assert linked() == [(0, 0), (0, 3), (1, 1)]


def test_too_many_links_are_refused():
    with pytest.raises(TooLarge, match="Dedupe a table first"):
        link(dicts()[:1] * 4000, dicts()[:1] * 4000, many=True)


@pytest.mark.parametrize("flags", ["--pair NAME=shop --pair address=name", "--pair name=shop,address=name"])
def test_columns_of_different_names_are_paired(command, flags):
    save("a.csv", OURS)
    save("b.csv", THEIRS[:3], ["shop", "name", "zip", "tel", "since"])
    command(f"link a.csv b.csv --output links.csv --report report.html {flags}")
    assert linked() == [(0, 0), (1, 1)]
    assert load("links.csv")[0][8:10] == ["right_shop", "right_name"]


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ("", "--pair LEFT=RIGHT"),
        ("--pair name", "such as title=name"),
        ("--pair name=a --pair name=b", "only once"),
        ("--pair name=a --pair phone=a", "paired twice"),
        ("--pair a=name", "no column 'a' (named in pair, for the left table)"),
    ],
)
def test_a_bad_pairing_is_named(command, flags, message):
    save("a.csv")
    save("b.csv", SHOPS, list("abcde"))
    assert message in command(f"link a.csv b.csv {flags}", fails=True)


def test_pair_is_a_dict():
    with pytest.raises(InvalidInput, match="as a dict"):
        link(dicts(), dicts(), pair=["name=name"])


def test_catalogues_that_word_their_own_titles_are_linked():
    sides = catalogues.generate(400, 900, 250, seed=7)
    pairs = {pair[:2] for pair in link(sides.left, sides.right).pairs}
    assert len(pairs & sides.links) >= max(0.9 * len(pairs), 0.8 * len(sides.links))


@pytest.mark.parametrize("kind", ["households", "branches", "garments", "plain_shops"])
def test_rows_that_share_much_and_are_different_things_stay_apart(kind):
    assert len(dedupe(more_kinds.generate(kind, 1500, 0, seed=7).dicts(), merge="likely").keep) >= 1495
    table = more_kinds.generate(kind, 1500, 0.2, seed=7)
    found = quality(dedupe(table.dicts()).likely, table.truth)
    assert found.precision >= 0.95 and found.recall >= 0.8


def test_a_slip_in_a_number_does_not_split_a_cluster():
    copies = [SHOPS[0]] * 3 + [SHOPS[2], [*SHOPS[0][:2], "01284", *SHOPS[0][3:]]]
    copies[-1][0] = "Blue Herron Cafe"
    assert set(dedupe(dicts(copies + SHOPS[3:])).likely[:5]) == {0}


def test_the_row_that_its_cluster_agrees_with_is_kept():
    wordy = ["Blue Heron Café (closed Mondays)", *SHOPS[0][1:]]
    slip = [SHOPS[0][0], "12 Harbourr Street", *SHOPS[0][2:]]
    found = dedupe(dicts([wordy, slip, SHOPS[0], *SHOPS[3:]]), merge="likely")
    assert found.labels[:3] == [0, 0, 0] and found.keep[0] == 2


def test_finding_nothing_names_the_cause_and_a_remedy_that_works():
    boots = dicts([["Trailhead Walking Boot", "Fellside", size] for size in "89"], ["name", "maker", "size"])
    (note,) = dedupe(boots).notes
    assert "No duplicates" in note and "--ignore 'size'" in note
    assert dedupe(boots, ignore=["size"]).labels == [0, 0]
    assert dedupe(boots, threshold=float(re.search(r"--threshold (0\.\d+)", note)[1])).likely == [0, 0]
    assert "No links: no two rows have much text in common" in link(dicts()[:1], dicts()[3:4]).notes[-1]


def test_merging_much_is_pointed_out():
    rows = generate("shops", 100, 0).dicts()
    assert re.search(
        "81 rows were merged with row 0.*raise --threshold", dedupe(rows + rows[:1] * 80).notes[-1]
    )
    assert "67% of the rows are duplicates" in dedupe(rows * 3).notes[-1]


def test_equal_rows_that_hold_too_little_stay_apart_with_a_note():
    stub = dict.fromkeys(HEADER, "") | {"postcode": "01234"}
    found = dedupe([*dicts(), stub, stub])
    assert found.labels[-2:] == [5, 6] and "hold too little to be known by: 2" in found.notes[-1]
