"""Whether the threshold's constants hold on a table that had no say in choosing them."""

import functools
import itertools
import statistics

import numpy as np

from benchmarks.harness import publish
from benchmarks.records.accuracy import judged
from benchmarks.records.labelled import AIMS, labelled
from urlseen.records import dedupe
from urlseen.records.threshold import DEFAULTS, Constants, find_threshold

GRID = {
    "clear": (0.7, 0.75, 0.8),
    "decay": (0.03, 0.06, 0.09),
    "highest_valley": (0.75, 0.83, 0.9),
    "smoothing": (0.015, 0.025, 0.04),
    "crowding": (5, 7.5, 12),
}
FIXED = [x / 100 for x in range(50, 91, 5)]


@functools.cache
def histogram(name: str) -> np.ndarray:
    return np.array(dedupe(labelled(name).dicts()).histogram)


@functools.cache
def distinct_rows(name: str) -> int:
    return len(set(map(tuple, labelled(name).rows)))


@functools.cache
def f1_at(name: str, threshold: float) -> float:
    return judged(labelled(name), threshold=threshold).f1


def f1_with(name: str, constants: Constants) -> float:
    return f1_at(name, find_threshold(histogram(name), distinct_rows(name), constants))


def main() -> None:
    grid = [Constants(**dict(zip(GRID, values, strict=True))) for values in itertools.product(*GRID.values())]
    scores = {}
    for name in AIMS:
        others = [other for other in AIMS if other != name]
        chosen = max(grid, key=lambda constants: sum(f1_with(other, constants) for other in others))
        fixed = max(FIXED, key=lambda threshold: sum(f1_at(other, threshold) for other in others))
        best = max(f1_at(name, threshold) for threshold in FIXED)
        scores[name] = [f1_with(name, DEFAULTS), f1_with(name, chosen), f1_at(name, fixed), best]
    scores["mean"] = [statistics.mean(column) for column in zip(*scores.values(), strict=True)]
    header = [
        "F1",
        "as shipped",
        "constants from the other tables",
        "one threshold from the other tables",
        "its own best threshold",
    ]
    publish("records-held-out", header, [[name, *(f"{x:.3f}" for x in row)] for name, row in scores.items()])
