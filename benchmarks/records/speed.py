"""Time and memory on generated people, and the comparison that IWM's paper makes."""

import csv
import subprocess
import tempfile
import time
from pathlib import Path

from benchmarks.harness import publish, seconds, spread, take_turns
from benchmarks.records.accuracy import judged
from benchmarks.records.peer import splink_clusters
from benchmarks.records.tables import generate, quality
from benchmarks.workload import ratio
from tests.support.processes import URLSEEN
from urlseen.records import dedupe, published
from urlseen.records.columns import count_distinct, iwm_weights
from urlseen.records.table import Table

DUPLICATES = 0.01
RANK = ["surname", "first_name", "phone", "email", "address", "born", "city"]


def beside_splink() -> None:
    table, found = generate("people", 100_000, DUPLICATES), {}
    methods = {
        "urlseen": lambda: dedupe(table.dicts()).likely,
        "splink": lambda: splink_clusters(table, "people"),
    }
    contenders = {
        name: lambda name=name: seconds(lambda: found.update({name: methods[name]()})) for name in methods
    }
    times = take_turns(contenders, rounds=3)
    rows = []
    for name, each in times.items():
        pairs = quality(found[name], table.truth)
        figures = (f"{x:.3f}" for x in (pairs.precision, pairs.recall))
        rows.append([name, spread(each, ".1f"), f"{ratio(each, times['splink']):.2f}×", *figures])
    publish("records-speed", ["100,000 rows", "seconds", "over splink", "precision", "recall"], rows)


def scale() -> None:
    rows = []
    for count in (100_000, 500_000):
        table = generate("people", count, DUPLICATES)
        with tempfile.TemporaryDirectory() as folder:
            with Path(folder, "in.csv").open("w", newline="") as file:
                csv.writer(file).writerows([table.names, *table.rows])
            flags = ["--output", "out.csv", "--clusters", "clusters.csv"]
            command = [
                "time",
                "--format=%M",
                "--output=peak",
                *URLSEEN,
                "records",
                "dedupe",
                "in.csv",
                *flags,
            ]
            spent = seconds(lambda command=command: subprocess.run(command, cwd=folder, check=True))
            peak = int(Path(folder, "peak").read_text()) * 1024 / 1e9
            clusters = [line.split(",")[1] for line in Path(folder, "clusters.csv").read_text().split()[1:]]
        pairs = quality(clusters, table.truth)
        figures = f"{spent:.0f}", f"{spent * 1e6 / count:.0f}", f"{peak:.2f}"
        rows.append([f"{count:,}", *figures, f"{pairs.precision:.3f}", f"{pairs.recall:.3f}"])
    publish("records-scale", ["rows", "seconds", "µs a row", "peak memory, GB", "precision", "recall"], rows)


def as_published() -> None:
    rows = []
    for count in (500_000, 1_000_000, 1_500_000):
        table = generate("people", count, DUPLICATES)
        for method in ("iwm", "rgm"):
            start = time.perf_counter()
            pairs = judged(table, method=method, rank=RANK)
            figures = f"{time.perf_counter() - start:.0f}", f"{pairs.precision:.3f}", f"{pairs.recall:.3f}"
            rows.append([f"{count:,}", method.upper(), *figures])
    publish("records-paper", ["rows", "method", "seconds", "precision", "recall"], rows)


def length_filter() -> None:
    people = generate("people", 500_000, DUPLICATES)
    table = Table.from_columns([column] for column in zip(*people.rows, strict=True))
    weights, rows = iwm_weights(people.names, count_distinct(table), [RANK]), []
    for is_on in (True, False):
        matcher, start = published.Matcher(table, weights, published.THRESHOLD, is_on), time.perf_counter()
        pairs = published.iwm_pairs(matcher, lambda stage, done: None)
        figures = f"{time.perf_counter() - start:.0f}", f"{sum(matcher.distances_computed):,}"
        rows.append(["on" if is_on else "off", *figures, f"{len(pairs.first):,}"])
    publish("records-length-filter", ["length filter", "seconds", "edit distances", "pairs found"], rows)
