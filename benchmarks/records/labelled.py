"""The public tables whose duplicates are known."""

import csv
import functools

from benchmarks.harness import data_folder
from benchmarks.records.tables import Labelled

# The pairwise F1 that we aim at with no settings.
AIMS = {
    "febrl1": 0.995,
    "febrl2": 0.995,
    "fake_1000": 0.93,
    "restaurants": 0.92,
    "dblp_acm": 0.82,
    "chicago4": 0.90,
    "chicago": 0.81,
    "musicbrainz20k": 0.93,
    "abt_buy": None,
}

# The default method's constants are chosen on the first list. The second is only reported.
TUNED_ON = ["febrl1", "fake_1000", "restaurants", "dblp_acm", "chicago", "historical", "rldata10000"]
HELD_OUT = ["febrl2", "chicago4", "musicbrainz20k", "abt_buy"]
LINKS_TUNED_ON = ["abt_buy", "imdb_tmdb"]
LINKS_HELD_OUT = ["walmart_amazon"]


@functools.cache
def labelled(name: str) -> Labelled:
    def read(ending: str) -> list[list[str]]:
        with (data_folder() / "records" / f"{name}{ending}").open(newline="") as file:
            return list(csv.reader(file))

    names, *rows = read(".csv")
    return Labelled(names, rows, [cluster for _, cluster in read(".truth.csv")[1:]])
