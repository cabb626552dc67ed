"""The default method on generated tables, in which look-alikes stand beside the duplicates."""

import json
import os
import random
import subprocess
import sys

import pandas
import pytest

from benchmarks.records.tables import KINDS, generate, quality
from tests.records.tables import ABBREVIATED, HEADER, KEPT, LABELS, SHOPS, dicts
from urlseen import InvalidInput
from urlseen.records import dedupe, link


@pytest.mark.parametrize("kind", KINDS)
def test_duplicates_are_found_with_no_settings(kind):
    table = generate(kind, 1500, 0.3, seed=7)
    found = quality(dedupe(table.dicts()).likely, table.truth)
    assert found.precision >= 0.97
    assert found.recall >= (0.6 if kind == "company_names" else 0.93)


@pytest.mark.parametrize("kind", KINDS)
def test_a_table_with_no_duplicates_keeps_its_rows(kind):
    assert len(dedupe(generate(kind, 2000, 0, seed=7).dicts(), merge="likely").keep) >= 1995


@pytest.mark.parametrize("kind", KINDS)
def test_rare_duplicates_are_not_drowned_in_false_merges(kind):
    table = generate(kind, 4000, 0.01, seed=7)
    found = quality(dedupe(table.dicts()).likely, table.truth)
    assert found.right and found.precision >= 0.9


@pytest.mark.parametrize("method", ["default", "iwm", "rgm"])
def test_the_order_of_the_rows_does_not_matter(method):
    rows = generate("products", 1200, 0.4).dicts()
    order = random.Random(1).sample(range(len(rows)), len(rows))
    shuffled = [rows[row] for row in order]
    before, after = dedupe(rows, method=method), dedupe(shuffled, method=method)
    assert quality(after.labels, [before.labels[row] for row in order]).f1 == 1
    assert (before.threshold, before.weights) == (after.threshold, after.weights)
    assert sorted(str(rows[row]) for row in before.keep) == sorted(str(shuffled[row]) for row in after.keep)


def test_neither_cores_nor_the_hash_seed_matter():
    code = """if True:
        import json, os, sys
        os.cpu_count = lambda: int(os.environ["OPENBLAS_NUM_THREADS"])
        from urlseen.records import dedupe
        rows = json.load(sys.stdin)
        print([vars(dedupe(rows, method=method)) for method in ("default", "iwm")])
    """
    rows = json.dumps(generate("people", 2000, 0.3).dicts())

    def result(cores):
        env = {**os.environ, "OPENBLAS_NUM_THREADS": cores, "PYTHONHASHSEED": cores}
        return subprocess.check_output([sys.executable, "-c", code], input=rows, text=True, env=env)

    assert result("1") == result("8")


def test_the_threshold_can_be_given():
    rows = generate("shops", 500, 0.3).dicts()
    loose, strict = dedupe(rows, threshold=0.6), dedupe(rows, threshold=0.95)
    assert (loose.threshold, strict.threshold) == (0.6, 0.95)
    assert len(loose.keep) < len(strict.keep) - 50
    assert min(strict.scores) >= 0.95


def test_dicts_and_data_frames_give_the_same():
    frame = pandas.DataFrame(SHOPS, columns=HEADER, index=range(70, 0, -10))
    typed = frame.assign(opened=pandas.to_datetime(frame.opened), postcode=frame.postcode.astype(float))
    for rows in (dicts(), iter(dicts()), frame, typed, typed.convert_dtypes()):
        found = dedupe(rows)
        assert (found.labels, found.keep) == (LABELS, KEPT)


def test_columns_are_chosen_ignored_and_ranked_in_any_letter_case():
    assert list(dedupe(dicts(), columns=["Phone", " name"]).weights) == ["phone", "name"]
    assert list(dedupe(dicts(), ignore=["OPENED", "postcode"]).weights) == ["name", "address", "phone"]
    weights = dedupe(dicts(ABBREVIATED), rank=["postcode", "name"]).weights
    assert max(weights, key=weights.get) == "postcode"


@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("id", lambda n: n),
        ("id", lambda n: n % 25),  # two files, one after the other
        ("Unnamed: 0", lambda n: n),
        ("rec_id", lambda n: f"rec-{n * 7919 % 1000}-org"),
        ("ref", lambda n: f"A{n + 500}"),
        ("from", lambda n: f"https://example.org/shop/{n}"),
    ],
)
def test_a_column_of_row_ids_is_left_out_with_a_note(name, value):
    rows = generate("shops", 40, 0.3).dicts()
    numbered = [{name: value(n), **row} for n, row in enumerate(rows)]
    found = dedupe(numbered)
    assert found.labels == dedupe(rows).labels
    assert name not in found.weights and "row ids" in found.notes[0]
    assert name in dedupe(numbered, columns=[name, "name"]).weights


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"columns": ["nmae"]}, "no column 'nmae'.*'name', 'address'"),
        ({"rank": "name"}, "list of names"),
        ({"ignore": HEADER}, "Every column is ignored"),
        ({"threshold": 80}, "at most 1"),
        ({"threshold": float("nan")}, "at most 1"),
        ({"method": "magic"}, "choose default, iwm, rgm"),
    ],
)
def test_a_bad_option_is_named(options, message):
    with pytest.raises(InvalidInput, match=message):
        dedupe(dicts(), **options)


def test_progress_is_reported():
    calls = []
    dedupe(dicts(), progress=lambda stage, done: calls.append((stage, done)))
    assert {"finding candidates", "scoring"} <= dict(calls).keys()
    assert all(0 <= done <= 1 for _, done in calls)


@pytest.mark.parametrize("kind", KINDS)
def test_two_tables_are_linked_one_to_one(kind):
    table = generate(kind, 1200, 0.3, seed=7)
    left, right = {}, {}
    for thing, row in zip(table.truth, table.dicts(), strict=True):
        (right if thing in left or thing % 3 == 0 else left)[thing] = row
    pairs = link(left.values(), right.values()).pairs
    assert len({pair.left for pair in pairs}) == len({pair.right for pair in pairs}) == len(pairs)
    right_ones = sum(list(left)[pair.left] == list(right)[pair.right] for pair in pairs)
    assert right_ones >= 0.9 * len(pairs) and right_ones >= 0.8 * len(left.keys() & right.keys())


def test_copies_are_linked_as_often_as_both_tables_have_them():
    shops = dicts()
    found = link([shops[0]] * 3 + [shops[3], shops[5]], [shops[6], shops[0], shops[0], shops[1]])
    assert found.pairs == [(0, 1, 1), (1, 2, 1)]
    assert link(shops, []).pairs == []
    with pytest.raises(InvalidInput, match="columns of the same name"):
        link(shops, [{"title": "Okafor Hardware"}])


def test_a_slope_of_look_alikes_with_no_valley_is_not_merged():
    table = generate("company_names", 5000, 0.2, seed=3)
    assert quality(dedupe(table.dicts()).likely, table.truth).precision >= 0.9
