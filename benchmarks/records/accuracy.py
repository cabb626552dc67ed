"""How right the clusters and links are. Nothing here is timed."""

import statistics
from collections.abc import Callable, Hashable

import numpy as np

from benchmarks.harness import publish
from benchmarks.records import more_kinds, tables, unseen
from benchmarks.records.baseline import baseline_links
from benchmarks.records.labelled import (
    LINKS_NOT_FITTED,
    LINKS_TUNED_ON,
    NOT_FITTED,
    TUNED_ON,
    labelled,
    two_sides,
)
from benchmarks.records.peer import splink_clusters
from benchmarks.records.tables import Labelled, Quality, Sides, quality, thin
from benchmarks.records.tuning import in_two, some_clusters
from urlseen import Filter, Record
from urlseen.records import dedupe, link

SEEDS = range(5)
ONLINE_ROWS = 2000
# Whether the constants were fitted on each table.
FITTED = dict.fromkeys(TUNED_ON, "yes") | dict.fromkeys(NOT_FITTED, "no") | {"abt_buy": "yes"}


def judged(table: Labelled, **options) -> Quality:
    return quality(dedupe(table.dicts(), **options).likely, table.truth)


def online_clusters(table: Labelled, merge: str = "sure") -> list[Hashable]:
    records = [Record(str(number), row) for number, row in enumerate(table.dicts())]
    with Filter() as seen:
        seen.records.configure(merge=merge)
        verdicts = [(record, seen.records.seen(record.id, record.record)) for record in records]
        return [verdict.match.id if verdict.seen else record.id for record, verdict in verdicts]


def _link_quality(sides: Sides) -> tuple[Quality, Quality]:
    """Return ours, and the baseline's."""
    found = (
        {pair[:2] for pair in link(sides.left, sides.right).pairs},
        baseline_links(sides.left, sides.right),
    )
    return tuple(Quality(len(pairs & sides.links), len(pairs), len(sides.links)) for pairs in found)


def _figures(*figures: float) -> list[str]:
    return [f"{figure:.3f}" for figure in figures]


def whole_tables() -> None:
    rows, scores = [], []
    for name, fitted in FITTED.items():
        table = labelled(name)
        ours, splink = judged(table), quality(splink_clusters(table, name), table.truth)
        scores.append([ours.f1, splink.f1, judged(table, method="iwm").f1])
        rows.append(
            [name, f"{len(table.rows):,}", fitted, *_figures(ours.precision, ours.recall, *scores[-1])]
        )
    means = _figures(*map(statistics.mean, zip(*scores, strict=True)))
    header = ["table", "rows", "fitted on", "precision", "recall", "F1", "splink", "IWM"]
    publish("records-f1", header, [*rows, ["mean", *[""] * 4, *means]])


def one_at_a_time() -> None:
    rows = []
    for name in FITTED:
        table = some_clusters(labelled(name), ONLINE_ROWS)
        found = quality(online_clusters(table, "likely"), table.truth)
        behind = f"{found.f1 - judged(table).f1:+.3f}"
        rows.append([name, *_figures(found.precision, found.recall, found.f1), behind])
    publish("records-online", ["table", "precision", "recall", "F1", "F1 less the whole table's"], rows)


def few_duplicates() -> None:
    rows = []
    for name in FITTED:
        clean = [thin(labelled(name), 0, seed) for seed in SEEDS]
        removed = statistics.mean(
            1 - len(dedupe(x.dicts(), merge="likely").keep) / len(x.rows) for x in clean
        )
        pairs = Quality(*np.sum([judged(thin(labelled(name), 0.01, seed)) for seed in SEEDS], axis=0))
        rows.append([name, f"{removed:.2%}", f"{pairs.precision:.2f}", f"{pairs.recall:.2f}"])
    header = ["table", "no duplicates: rows removed", "1% duplicates: precision", "recall"]
    publish("records-few", header, rows)


_AT_TWO_SHARES = ["1% duplicates: precision", "recall", "20% duplicates: precision", "recall"]


def _at_two_shares(generate: Callable[..., Labelled], kind: str) -> list[str]:
    found = [judged(generate(kind, 5000, share, seed=1)) for share in (0.01, 0.2)]
    return _figures(*(figure for each in found for figure in (each.precision, each.recall)))


def generated() -> None:
    groups = (
        (tables.KINDS, "yes", tables.generate),
        (more_kinds.TUNED_ON, "yes", more_kinds.generate),
        (more_kinds.NOT_FITTED, "no", more_kinds.generate),
    )
    rows = [
        [kind.replace("_", " "), fitted, *_at_two_shares(generate, kind)]
        for kinds, fitted, generate in groups
        for kind in kinds
    ]
    publish("records-generated", ["5,000 rows", "fitted on", *_AT_TWO_SHARES], rows)


def held_out() -> None:
    rows = []
    for kind in unseen.KINDS:
        table = unseen.generate(kind, ONLINE_ROWS, 0.2, seed=1)
        others = (
            judged(table),
            quality(online_clusters(table, "likely"), table.truth),
            *_link_quality(in_two(table, 0)),
        )
        rows.append([kind, *_at_two_shares(unseen.generate, kind), *_figures(*(each.f1 for each in others))])
    header = [
        "5,000 rows",
        *_AT_TWO_SHARES,
        "2,000 rows: F1",
        "F1 one at a time",
        "F1 of links",
        "of the baseline's",
    ]
    publish("records-held-out", header, rows)


def links() -> None:
    rows = []
    for name in (*LINKS_TUNED_ON, *LINKS_NOT_FITTED):
        sides = two_sides(name)
        ours, baseline = _link_quality(sides)
        sizes, fitted = (
            f"{len(sides.left):,} and {len(sides.right):,}",
            "yes" if name in LINKS_TUNED_ON else "no",
        )
        rows.append([name, sizes, fitted, *_figures(ours.precision, ours.recall, ours.f1, baseline.f1)])
    publish("records-links", ["tables", "rows", "fitted on", "precision", "recall", "F1", "baseline"], rows)
