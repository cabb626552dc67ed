"""The public tables whose duplicates are known."""

import csv
import functools

from benchmarks.harness import data_folder
from benchmarks.records.tables import Labelled, Sides

# The model's constants are fitted on these.
TUNED_ON = [
    "febrl1",
    "fake_1000",
    "restaurants",
    "dblp_acm",
    "chicago",
    "chicago4",
    "historical",
    "rldata10000",
]
LINKS_TUNED_ON = ["abt_buy", "imdb_tmdb"]
# They are not fitted on these, though the results were in view while the model was designed.
NOT_FITTED = ["febrl2", "musicbrainz20k"]
LINKS_NOT_FITTED = ["walmart_amazon"]


def _read(name: str) -> list[list[str]]:
    with (data_folder() / "records" / f"{name}.csv").open(newline="") as file:
        return list(csv.reader(file))


@functools.cache
def labelled(name: str) -> Labelled:
    names, *rows = _read(name)
    return Labelled(names, rows, [cluster for _, cluster in _read(f"{name}.truth")[1:]])


@functools.cache
def two_sides(name: str) -> Sides:
    files = _read(f"{name}.left"), _read(f"{name}.right")
    left, right = (Labelled(names, rows, []).dicts() for names, *rows in files)
    return Sides(left, right, {(int(a), int(b)) for a, b in _read(f"{name}.links")[1:]})
