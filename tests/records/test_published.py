"""IWM and RGM against the paper's description, written out plainly."""

import itertools

import numpy as np
import pytest
from rapidfuzz.distance import Levenshtein

from benchmarks.records.tables import KINDS, generate, quality
from urlseen.records import dedupe, published
from urlseen.records.table import Table
from urlseen.records.text import normalise


def similarity(a, b, weights):
    return sum(w * Levenshtein.normalized_similarity(x, y) for x, y, w in zip(a, b, weights, strict=True))


def united(rows, pairs):
    cluster = {row: frozenset([row]) for row in rows}
    for a, b in pairs:
        cluster |= dict.fromkeys(both := cluster[a] | cluster[b], both)
    return [cluster[row] for row in rows]


def plain_iwm(rows, weights, threshold):
    for column in range(len(weights)):
        queue = []
        for row in sorted(sorted(set(rows)), key=lambda row: row[column]):
            for representative in queue:
                if similarity(row, representative, weights) >= threshold - 1e-9:
                    yield row, representative
                    queue.remove(representative)
                    break
            queue = [row, *queue][:10]


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("threshold", [0.6, 0.8])
def test_iwm_is_the_published_scan(kind, threshold):
    table = generate(kind, 400, 0.6)
    found = dedupe(table.dicts(), merge="likely", method="iwm", threshold=threshold)
    rows = [tuple(map(normalise, row)) for row in table.rows]
    expected = united(rows, plain_iwm(rows, list(found.weights.values()), threshold))
    assert len(set(expected)) < 350
    assert quality(found.labels, expected).f1 == 1


def test_rgm_compares_all_pairs_that_share_a_prefix_of_the_first_ranked_column():
    table = generate("people", 300, 0.5)
    found = dedupe(table.dicts(), merge="likely", method="rgm", rank=["surname"])
    rows, weights = [tuple(map(normalise, row)) for row in table.rows], list(found.weights.values())
    pairs = [
        (a, b)
        for a, b in itertools.combinations(rows, 2)
        if f"{a[1]}\n{a[0]}"[:3] == f"{b[1]}\n{b[0]}"[:3] and similarity(a, b, weights) >= 0.8 - 1e-9
    ]
    assert len(pairs) > 100
    assert quality(found.labels, united(rows, pairs)).f1 == 1


def test_weights_are_half_ranks_and_half_distinct_values():
    rows = [{"a": "wxyz"[n % 4] * 3, "b": "pq"[n % 2], "c": "rs"[n // 4]} for n in range(8)]
    ranks = [["b", "a", "c"], ["b", "c", "a"]]
    assert dedupe(rows, method="rgm", rank=ranks).weights == pytest.approx({"a": 0.25, "b": 0.5, "c": 0.25})
    assert dedupe(rows, method="iwm", rank=ranks).weights == {"a": 0.375, "b": 0.375, "c": 0.25}
    assert dedupe(rows, method="iwm").weights["a"] == pytest.approx((1 / 3 + 1 / 2) / 2)


@pytest.mark.parametrize("threshold", [0.3, 0.8, 1])
def test_the_length_filter_saves_work_and_changes_nothing(threshold):
    table = Table.from_columns([cells] for cells in zip(*generate("shops", 200, 0.5).rows, strict=True))
    pairs = np.triu_indices(200, 1)
    on, off = (published.Matcher(table, np.full(5, 0.2), threshold, filter) for filter in (True, False))
    found = on.matches(*pairs)
    assert len(found.first)
    np.testing.assert_array_equal(found, off.matches(*pairs))
    assert sum(on.distances_computed) < sum(off.distances_computed)
