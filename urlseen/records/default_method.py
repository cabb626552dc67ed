"""The default method on a whole table: candidates, scores, a threshold, and then clusters or links."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from urlseen.records.candidates import Nearest, orders
from urlseen.records.columns import Model, profile_columns
from urlseen.records.merging import Pairs, cluster, link_scores
from urlseen.records.scoring import WITNESS_LIKENESS, Scorer
from urlseen.records.table import Flags, Floats, Ints, Table
from urlseen.records.threshold import LOWEST_READ, find_link_threshold, find_threshold, find_valley, histogram
from urlseen.records.trigrams import Cosine, frequencies, table_trigrams

Progress = Callable[[str, float], None]
_MOST_WITNESSES = 5000
_PAIRS_PER_STEP = 100_000


class Outcome(NamedTuple):
    """What a method makes of the distinct rows."""

    labels: Ints
    weakest: Floats  # by label
    sparse: Flags  # rows whose exact copies are not merged with them
    threshold: float
    weights: Floats
    histogram: Ints


class Comparison:
    """Finds and scores the likely pairs in a table whose rows are distinct and sorted."""

    def __init__(
        self, names: Sequence[str], table: Table, ranks: Sequence[Sequence[str]], progress: Progress
    ) -> None:
        self._table, self._ranks, self._progress = table, ranks, progress
        progress("indexing", 0)
        self._profiles = profile_columns(names, table)
        self._trigrams = table_trigrams(table)
        self._frequency = frequencies(self._trigrams)
        cosine = Cosine(self._trigrams, self._frequency, len(table))
        self.scorer = Scorer(table, cosine, Model(self._profiles, ranks))

    def likely_pairs(self, sides: Flags | None = None, across: bool = True) -> Pairs:
        """Return each row's nearest few, with their likeness."""
        self._progress("finding candidates", 0)
        nearest = Nearest(self._trigrams, self._frequency, sides, across)
        by_weight = np.argsort(-self.scorer.model.weights, kind="stable")
        for done, order in enumerate(orders(self._table, by_weight, self._trigrams, self._frequency), 1):
            nearest.scan(order)
            self._progress("finding candidates", done / (len(by_weight) + 2))
        first, second = nearest.pairs()
        del nearest
        likeness = np.empty(len(first), np.float32)
        for start in range(0, len(first), _PAIRS_PER_STEP):
            self._progress("scoring", start / len(first))
            some = slice(start, start + _PAIRS_PER_STEP)
            likeness[some] = self.scorer.likeness(first[some], second[some])
        return Pairs(first, second, likeness)

    def learn(self, pairs: Pairs) -> None:
        """Learn from the clearest duplicates which columns' numbers can be trusted."""
        clear = pairs.where(pairs.scores >= WITNESS_LIKENESS)
        best = _best_scores(len(self._table), clear)
        mutual = np.flatnonzero((clear.scores == best[clear.first]) & (clear.scores == best[clear.second]))
        witnesses = clear.where(mutual[:: len(mutual) // _MOST_WITNESSES + 1])
        self.scorer.witness(witnesses.first, witnesses.second, self._profiles)
        self.scorer.model = Model(self._profiles, self._ranks)

    def with_numbers_checked(self, pairs: Pairs, floor: float) -> Pairs:
        """Turn likeness into scores. Below `floor` nothing is merged, so the time is saved."""
        self._progress("checking numbers", 0)
        close = pairs.scores >= floor
        scores = pairs.scores.copy()
        scores[close] = self.scorer.scores(*pairs.where(close))
        return Pairs(pairs.first, pairs.second, scores)

    def score(self, first: Ints, second: Ints) -> Floats:
        return self.scorer.scores(first, second, self.scorer.likeness(first, second))


def find_clusters(comparison: Comparison, threshold: float | None) -> Outcome:
    scorer = comparison.scorer
    rows, sparse = len(scorer.table), scorer.is_sparse()
    pairs = comparison.likely_pairs()
    pairs = pairs.where(~sparse[pairs.first] & ~sparse[pairs.second])
    comparison.learn(pairs)
    pairs = comparison.with_numbers_checked(pairs, min(LOWEST_READ, threshold or 1))
    counts = histogram(link_scores(rows, pairs))
    threshold = threshold or find_threshold(counts, rows)
    labels, weakest = cluster(rows, pairs, threshold, comparison.score)
    return Outcome(labels, weakest, sparse, threshold, scorer.model.weights, counts)


def find_links(
    comparison: Comparison, sides: Flags, copies: Ints, threshold: float | None
) -> tuple[Pairs, float, Ints]:
    """Return the links, strongest first, with the threshold and the histogram.

    A distinct row stands for `copies` rows of its side, and may be linked that many times.
    """
    sparse = comparison.scorer.is_sparse()
    pairs = comparison.likely_pairs(sides)
    pairs = pairs.where(~sparse[pairs.first] & ~sparse[pairs.second])
    comparison.learn(pairs)
    links = _one_to_one(comparison.with_numbers_checked(pairs, 0), copies)
    counts = histogram(links.scores)
    if threshold is None:
        decoys = _best_scores(
            len(sides), comparison.with_numbers_checked(comparison.likely_pairs(sides, False), 0)
        )
        smaller = int(min(copies[sides].sum(), copies[~sides].sum()))
        # A table's own duplicates spoil the decoys, and then the valley is the better guide.
        threshold = min(find_link_threshold(links.scores, decoys, smaller), find_threshold(counts, smaller))
        threshold = max(threshold, find_valley(counts))
    return links.where(links.scores >= threshold), threshold, counts


def _best_scores(rows: int, pairs: Pairs) -> Floats:
    best = np.zeros(rows, np.float32)
    np.maximum.at(best, pairs.first, pairs.scores)
    np.maximum.at(best, pairs.second, pairs.scores)
    return best


def _one_to_one(pairs: Pairs, copies: Ints) -> Pairs:
    pairs = pairs.where(pairs.scores > 0).strongest_first()
    free = copies.tolist()
    taken = []
    for first, second in zip(pairs.first.tolist(), pairs.second.tolist(), strict=True):
        count = min(free[first], free[second])
        free[first] -= count
        free[second] -= count
        taken.append(count)
    return pairs.where(np.repeat(np.arange(len(taken)), np.array(taken, np.int64)))
