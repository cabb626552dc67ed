"""How right the clusters are. Nothing here is timed."""

import statistics
from collections.abc import Hashable

import numpy as np

from benchmarks.harness import publish
from benchmarks.records.labelled import AIMS, labelled
from benchmarks.records.peer import splink_clusters
from benchmarks.records.tables import KINDS, Labelled, Quality, generate, quality, thin
from urlseen import Filter, Record
from urlseen.records import dedupe, link

SEEDS = range(5)
DBLP_VENUES = {"SIGMOD Conference", "SIGMOD Record", "VLDB", "VLDB J.", "ACM Trans. Database Syst."}


def judged(table: Labelled, **options) -> Quality:
    return quality(dedupe(table.dicts(), **options).labels, table.truth)


def online_clusters(table: Labelled) -> list[Hashable]:
    records = [Record(str(number), row) for number, row in enumerate(table.dicts())]
    with Filter() as seen:
        verdicts = zip(records, seen.records.seen_many(records), strict=True)
        return [verdict.match.id if verdict.seen else record.id for record, verdict in verdicts]


def whole_tables() -> None:
    rows, scores = [], []
    for name, aim in AIMS.items():
        table = labelled(name)
        found = dedupe(table.dicts())
        ours = quality(found.labels, table.truth)
        others = [quality(clusters(table), table.truth) for clusters in (online_clusters, splink_clusters)]
        scores.append([each.f1 for each in (ours, *others, judged(table, method="iwm"))])
        figures = (f"{x:.3f}" for x in (ours.precision, ours.recall, *scores[-1]))
        rows.append([name, f"{len(table.rows):,}", found.threshold, aim or "", *figures])
    means = (f"{statistics.mean(column):.3f}" for column in zip(*scores, strict=True))
    header = ["table", "rows", "threshold", "aim", "precision", "recall", "F1", "online", "splink", "IWM"]
    publish("records-f1", header, [*rows, ["mean", *[""] * 5, *means]])


def few_duplicates() -> None:
    rows = []
    for name in AIMS:
        clean = [thin(labelled(name), 0, seed) for seed in SEEDS]
        removed = statistics.mean(1 - len(dedupe(x.dicts()).keep) / len(x.rows) for x in clean)
        pairs = Quality(*np.sum([judged(thin(labelled(name), 0.01, seed)) for seed in SEEDS], axis=0))
        rows.append([name, f"{removed:.2%}", f"{pairs.precision:.2f}", f"{pairs.recall:.2f}"])
    header = ["table", "no duplicates: rows removed", "1% duplicates: precision", "recall"]
    publish("records-few", header, rows)


def generated() -> None:
    rows = []
    for kind in KINDS:
        found = [judged(generate(kind, 5000, share, seed=1)) for share in (0.01, 0.2)]
        rows.append([kind.replace("_", " "), *(f"{x:.3f}" for y in found for x in (y.precision, y.recall))])
    header = ["5,000 rows", "1% duplicates: precision", "recall", "20% duplicates: precision", "recall"]
    publish("records-generated", header, rows)


def _from_dblp(table: Labelled) -> set[int]:
    return {n for n, row in enumerate(table.dicts()) if row["venue"] in DBLP_VENUES}


def _from_abt(table: Labelled) -> set[int]:
    """The file does not name the shops. Abt's row is taken to be the longer one of each pair."""
    by_length = sorted(range(len(table.rows)), key=lambda n: len("".join(table.rows[n])))
    return set({table.truth[n]: n for n in by_length}.values())


def links() -> None:
    cases = [
        ("dblp_acm", _from_dblp, (), 0.95),
        ("abt_buy", _from_abt, ("name",), 0.55),
    ]
    rows = []
    for name, find_left, columns, aim in cases:
        table = labelled(name)
        dicts = table.dicts()
        left = find_left(table)
        sides = sorted(left), sorted(set(range(len(dicts))) - left)
        found = link(*([dicts[n] for n in side] for side in sides), columns=columns)
        clusters = list(range(len(dicts)))
        for pair in found.pairs:
            clusters[sides[1][pair.right]] = sides[0][pair.left]
        pairs = quality(clusters, table.truth)
        figures = (f"{x:.3f}" for x in (pairs.precision, pairs.recall, pairs.f1))
        sizes = " and ".join(f"{len(side):,}" for side in sides)
        rows.append([name, sizes, ", ".join(columns) or "all", found.threshold, aim, *figures])
    header = ["table", "rows", "columns", "threshold", "aim", "precision", "recall", "F1"]
    publish("records-links", header, rows)
