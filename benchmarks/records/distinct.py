"""What the default removes: from real tables with no duplicates, and from the same with copies planted."""

import csv
import random
import statistics
import string
import time
from collections.abc import Hashable, Sequence

from benchmarks.harness import data_folder, publish
from benchmarks.records.accuracy import FITTED, online_clusters
from benchmarks.records.labelled import labelled
from benchmarks.records.tables import Labelled
from urlseen.records import dedupe

PLANTED = 0.01
SEEDS = range(3)


def distinct_tables() -> dict[str, Labelled]:
    tables = {}
    for path in sorted((data_folder() / "distinct").glob("*.csv")):
        with path.open(newline="") as file:
            names, *rows = csv.reader(file)
        tables[path.stem] = Labelled(names, rows, list(range(len(rows))))
    return tables


def _mistyped(cell: str, chance: random.Random) -> str:
    at = chance.choice([at for at, letter in enumerate(cell) if letter.isalpha()])
    other = chance.choice(string.ascii_lowercase)
    swapped = cell[at + 1 : at + 2] + cell[at] if cell[at + 1 : at + 2].isalpha() else None
    if swapped and chance.random() < 0.25:
        return cell[:at] + swapped + cell[at + 2 :]
    return cell[:at] + chance.choice(["", other, cell[at] * 2]) + cell[at + 1 :]


def _lightly_changed(row: Sequence[str], chance: random.Random) -> list[str]:
    """Return a copy with one or two of: a wrong letter, other case, other spacing, an empty cell."""
    copy = list(row)
    texts = [at for at, cell in enumerate(row) if sum(map(str.isalpha, cell)) > 3]
    for change in chance.sample(["letter", "case", "spacing", "empty"], chance.randint(1, 2)):
        at = chance.choice(texts if texts and change != "empty" else range(len(row)))
        if change == "letter" and any(map(str.isalpha, copy[at])):
            copy[at] = _mistyped(copy[at], chance)
        elif change == "case":
            copy[at] = chance.choice([str.upper, str.lower])(copy[at])
        elif change == "spacing":
            copy[at] = f" {copy[at].replace(',', '').replace(' ', '  ')}"
        elif change == "empty":
            copy[at] = ""
    return copy


def with_copies(table: Labelled, seed: int) -> Labelled:
    chance = random.Random(seed)
    rows = list(zip(table.rows, table.truth, strict=True))
    for row, thing in chance.sample(rows, max(round(PLANTED * len(rows)), 10)):
        rows.insert(chance.randrange(len(rows)), (_lightly_changed(row, chance), thing))
    return Labelled(table.names, *map(list, zip(*rows, strict=True)))


def removed(clusters: Sequence[Hashable], truth: Sequence[Hashable]) -> tuple[float, float]:
    """Return the share of things that are lost, and the share of duplicates that are removed."""
    parts, things = len(set(zip(clusters, truth, strict=True))), len(set(truth))
    return (parts - len(set(clusters))) / things, (len(truth) - parts) / max(len(truth) - things, 1)


def _percent(*shares: float, places: int = 0) -> list[str]:
    return [f"{share:.{places}%}" for share in shares]


def distinct_rows() -> None:
    rows, figures = [], []
    for name, table in distinct_tables().items():
        whole = dedupe(table.dicts())
        started = time.perf_counter()
        online = online_clusters(table)
        milliseconds = 1000 * (time.perf_counter() - started) / len(online)
        lost = [removed(x, table.truth)[0] for x in (whole.labels, online, whole.likely)]
        planted = [with_copies(table, seed) for seed in SEEDS]
        found = [
            statistics.mean(removed(clusters(copy), copy.truth)[1] for copy in planted)
            for clusters in (lambda copy: dedupe(copy.dicts()).labels, online_clusters)
        ]
        figures.append([*lost, *found])
        rows.append(
            [
                name,
                f"{len(table.rows):,}",
                *_percent(*lost, places=2),
                *_percent(*found),
                f"{milliseconds:.1f}",
            ]
        )
    means = list(map(statistics.mean, zip(*figures, strict=True)))
    rows.append(["mean", "", *_percent(*means[:3], places=2), *_percent(*means[3:]), ""])
    header = ["table", "rows", "wrongly removed", "one at a time", "with likely ones"]
    publish("records-distinct", [*header, "planted copies found", "one at a time", "ms a record"], rows)


def sure_duplicates() -> None:
    rows, figures = [], []
    for name in FITTED:
        table = labelled(name)
        found = dedupe(table.dicts())
        figures.append([*removed(found.sure, table.truth), *removed(found.likely, table.truth)])
        rows.append([name, *_percent(*figures[-1], places=1)])
    rows.append(["mean", *_percent(*map(statistics.mean, zip(*figures, strict=True)), places=1)])
    header = ["table", "sure: things lost", "duplicates removed", "likely: things lost", "duplicates removed"]
    publish("records-sure", header, rows)
