"""splink with no labels, set up for each table by the steps of its tutorial.

Each column gets the comparison that suits it, with term frequencies. The prior comes from strict rules, u
from random pairs, and m from two rounds of expectation maximisation that block on different columns.
"""

import logging
from typing import NamedTuple

import pandas as pd
from splink import DuckDBAPI, Linker, SettingsCreator, block_on
from splink import comparison_library as library

from benchmarks.records.tables import Labelled

MATCH_PROBABILITY = 0.9
RECALL_OF_STRICT_RULES = 0.7
_COMPARISONS = {
    "name": library.NameComparison,
    "date": lambda column: library.DateOfBirthComparison(column, input_is_string=True),
    "email": library.EmailComparison,
    "postcode": library.PostcodeComparison,
    "code": lambda column: library.DamerauLevenshteinAtThresholds(column, [1, 2]),
    "exact": lambda column: library.ExactMatch(column).configure(term_frequency_adjustments=True),
    "text": lambda column: library.JaroWinklerAtThresholds(column, [0.95, 0.88, 0.7]).configure(
        term_frequency_adjustments=True
    ),
}


class Setup(NamedTuple):
    """A rule is columns joined by +; `title/12` stands for a column's first 12 characters."""

    columns: str  # each with its comparison
    blocking: str
    strict: str
    training: str


_FEBRL = Setup(
    "given_name:name surname:name street_number:exact address_1:text suburb:text postcode:code state:exact "
    "date_of_birth:code soc_sec_id:code",
    "soc_sec_id date_of_birth surname postcode given_name+state address_1",
    "soc_sec_id given_name+surname+date_of_birth",
    "date_of_birth postcode",
)
_CHICAGO = Setup(
    "site_name:text address:text zip:exact phone:code",
    "phone address/8 site_name/10 zip",
    "phone+address/8 site_name+address/8",
    "phone address/8",
)
SETUPS = {
    "febrl1": _FEBRL,
    "febrl2": _FEBRL,
    "chicago": _CHICAGO,
    "chicago4": _CHICAGO,
    "fake_1000": Setup(
        "first_name:name surname:name dob:date city:exact email:email",
        "first_name surname dob email",
        "email first_name+surname+dob",
        "first_name+surname dob",
    ),
    "restaurants": Setup(
        "name:text addr:text city:exact phone:code type:exact",
        "phone name/5 addr/8",
        "name+phone",
        "phone name",
    ),
    "dblp_acm": Setup(
        "title:text authors:text venue:exact year:exact",
        "title/15 authors/12",
        "title+year",
        "title authors/12",
    ),
    "historical": Setup(
        "first_name:name surname:name dob:date birth_place:exact postcode_fake:postcode occupation:exact",
        "first_name+surname surname+dob first_name+dob postcode_fake dob+birth_place surname+birth_place",
        "first_name+surname+dob surname+postcode_fake",
        "first_name+surname dob",
    ),
    "rldata10000": Setup(
        "fname_c1:name lname_c1:name by:exact bm:exact bd:exact",
        "fname_c1+lname_c1 by+bm+bd fname_c1+by lname_c1+by",
        "fname_c1+lname_c1+by+bm lname_c1+by+bm+bd",
        "fname_c1+lname_c1 by+bm+bd",
    ),
    "musicbrainz20k": Setup(
        "title:text artist:text album:text number:exact year:exact",
        "title/10 artist album/12",
        "title/12+album/8 artist+album/8+number",
        "title/12 artist+number",
    ),
    "abt_buy": Setup("name:text description:text price:exact", "name/8", "name/30", "name/15 price"),
    # A household shares its address, city and phone. splink assumes independent columns, so it gets only one.
    "people": Setup(
        "first_name:name surname:name born:date phone:code email:email",
        "first_name+surname surname+born first_name+born phone email",
        "first_name+surname+born email+born",
        "first_name+surname born+phone",
    ),
}


def splink_clusters(table: Labelled, name: str) -> list[int]:
    setup = SETUPS[name]
    kinds = dict(column.split(":") for column in setup.columns.split())
    frame = pd.DataFrame(table.rows, columns=[name.lower().replace(" ", "_") for name in table.names])
    frame = pd.DataFrame({f"c_{column}": _cleaned(frame[column], kind) for column, kind in kinds.items()})
    settings = SettingsCreator(
        link_type="dedupe_only",
        comparisons=[_COMPARISONS[kind](f"c_{column}") for column, kind in kinds.items()],
        blocking_rules_to_generate_predictions=_rules(setup.blocking),
    )
    rows = DuckDBAPI().register(frame.assign(unique_id=range(len(frame))))
    linker = Linker(rows, settings, log_level=logging.ERROR)
    linker.training.estimate_probability_two_random_records_match(
        _rules(setup.strict), RECALL_OF_STRICT_RULES
    )
    linker.training.estimate_u_using_random_sampling(seed=0)
    for rule in _rules(setup.training):
        linker.training.estimate_parameters_using_expectation_maximisation(rule)
    pairs = linker.inference.predict(threshold_match_probability=MATCH_PROBABILITY)
    clusters = linker.clustering.cluster_pairwise_predictions_at_threshold(pairs, MATCH_PROBABILITY)
    return clusters.as_duckdbpyrelation().df().sort_values("unique_id")["cluster_id"].tolist()


def _cleaned(cells: pd.Series, kind: str) -> pd.Series:
    cells = cells.str.strip().str.upper() if kind == "postcode" else cells.str.strip().str.lower()
    if kind == "code":
        cells = cells.str.replace(r"\W", "", regex=True)
    return cells.mask(cells.isin(["", "null"]))


def _rules(rules: str) -> list:
    def expression(key: str) -> str:
        column, _, length = key.partition("/")
        return f"substr(c_{column}, 1, {length})" if length else f"c_{column}"

    return [block_on(*map(expression, rule.split("+"))) for rule in rules.split()]
