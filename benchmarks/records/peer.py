"""splink with no labels, set up by one rule for every table."""

import contextlib
import itertools
import logging

import pandas as pd
from splink import DuckDBAPI, Linker, SettingsCreator, block_on, comparison_library

from benchmarks.records.tables import Labelled

MOST_COLUMNS = 10
PAIRS_A_ROW = 10
MATCH_PROBABILITY = 0.9


def splink_clusters(table: Labelled) -> list[int]:
    frame = pd.DataFrame(table.rows).add_prefix("c").map(lambda cell: cell.strip().lower() or None)
    columns = list(frame.nunique().nlargest(MOST_COLUMNS).index)
    frame = frame[columns].assign(unique_id=range(len(frame)))
    rules = [block_on(*key) for key in _blocking_keys(frame, columns)]
    settings = SettingsCreator(
        link_type="dedupe_only",
        comparisons=[comparison_library.JaroWinklerAtThresholds(name, [0.95, 0.88, 0.7]) for name in columns],
        blocking_rules_to_generate_predictions=rules,
        probability_two_random_records_match=1 / len(frame),
    )
    linker = Linker(DuckDBAPI().register(frame), settings, log_level=logging.ERROR)
    linker.training.estimate_u_using_random_sampling(seed=0)
    for rule in rules[:3]:
        # A round fails if a probability underflows, and the other rounds must then do.
        with contextlib.suppress(ValueError):
            linker.training.estimate_parameters_using_expectation_maximisation(rule)
    pairs = linker.inference.predict(threshold_match_probability=MATCH_PROBABILITY)
    clusters = linker.clustering.cluster_pairwise_predictions_at_threshold(pairs, MATCH_PROBABILITY)
    return clusters.as_duckdbpyrelation().df().sort_values("unique_id")["cluster_id"].tolist()


def _blocking_keys(frame: pd.DataFrame, columns: list[str]) -> list[tuple[str, ...]]:
    """Return each column that pairs few rows, and pairs of the others that do."""

    def is_narrow(key: tuple[str, ...]) -> bool:
        sizes = frame.groupby(list(key)).size()
        return 0 < (sizes * (sizes - 1) // 2).sum() <= PAIRS_A_ROW * len(frame)

    singles = [(name,) for name in columns if is_narrow((name,))]
    broad = [name for name in columns if (name,) not in singles]
    return singles + list(filter(is_narrow, itertools.combinations(broad, 2)))[:MOST_COLUMNS]
