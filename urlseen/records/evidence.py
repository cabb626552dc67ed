"""Why the default method merged some rows and not others, in the user's own row numbers."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from urlseen.records.default_method import Judge
from urlseen.records.merging import Pairs
from urlseen.records.selection import Chosen


class Reasons(NamedTuple):
    """A pair's score, and the terms whose sum is the logarithm of its odds."""

    first: int
    second: int
    score: float
    by_column: dict[str, float]
    prior: float  # from how common duplicates are, and from the rows' other possible matches


class Evidence:
    def __init__(self, judge: Judge, chosen: Chosen, missed: Pairs) -> None:
        """`missed` holds the candidates that were left apart."""
        self._judge, self._chosen, self.missed = judge, chosen, missed.strongest_first()

    def explain(self, first: Sequence[int], second: Sequence[int]) -> list[Reasons]:
        places, names = self._chosen.places, self._chosen.names
        scores, (odds, by_column) = self._judge.explain(places[list(first)], places[list(second)])
        columns = (dict(zip(names, terms, strict=True)) for terms in by_column.tolist())
        rest = odds - by_column.sum(axis=1)
        return list(map(Reasons, first, second, scores.tolist(), columns, rest.tolist()))

    def nearest_missed(self, count: int, below: float = np.inf) -> list[Reasons]:
        places, missed = self._chosen.places, self.missed.where(self.missed.scores < below)
        order = np.argsort(places, kind="stable")
        a, b = missed.first[:count], missed.second[:count]
        # A distinct row that is paired with itself stands for two equal ones.
        ends = order[np.searchsorted(places[order], a)], order[np.searchsorted(places[order], b) + (a == b)]
        return self.explain(np.minimum(*ends).tolist(), np.maximum(*ends).tolist())
