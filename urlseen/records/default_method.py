"""The default method on a whole table: candidates, their odds, and then clusters or links."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from urlseen.records.candidates import Nearest, orders
from urlseen.records.columns import Columns, count_distinct
from urlseen.records.levels import AGREES, Compared, Comparer, Level
from urlseen.records.merging import Pairs
from urlseen.records.model import (
    ROUNDS,
    Constants,
    Judged,
    Leads,
    Model,
    Rivals,
    Tally,
    Task,
    as_scores,
    constants,
    count_levels,
)
from urlseen.records.table import Flags, Floats, Ints, Table
from urlseen.records.trigrams import Trigrams

Progress = Callable[[str, float], None]
_RANDOM_PAIRS = 5000
LEAST_COSINE = 0.2
# A large table has many faint pairs and hardly a match among them, so it scores only the best of those.
_COSINE_ALWAYS_SCORED, _PAIRS_ALWAYS_SCORED = 0.35, 50_000
LEAST_ODDS = -8


class Candidates(NamedTuple):
    """All that the model learns from. A row is paired with itself if the table has it twice."""

    task: Task
    columns: Columns
    rows: int
    strangers: Floats
    first: Ints
    second: Ints
    compared: Compared


class Learning:
    """The rounds so far. Online, `tallies` come with what earlier records gave in each round."""

    def __init__(self, candidates: Candidates, tallies: Sequence[Tally] = ()) -> None:
        self.candidates = candidates
        self._tallies = tallies or [
            Tally.empty(len(candidates.strangers), candidates.rows) for _ in range(ROUNDS - 1)
        ]
        self._rounds: list[tuple[Model, Constants, Rivals]] = []
        cosine = candidates.compared.cosine
        self._cosines = self._rivals(cosine, LEAST_COSINE)
        self.by_odds = self.by_cosine = self._leads(
            self._cosines, candidates.first, candidates.second, cosine
        )
        self.model = Model(*candidates[:4], None)

    def advance(self, fitted: Constants) -> Judged:
        """Judge the candidates, and count them for the next round."""
        task, columns, rows, strangers, first, second, compared = self.candidates
        judged = self.model.judge(fitted, compared, self.by_cosine, self.by_odds)
        rivals = self._rivals(judged.odds, LEAST_ODDS)
        self._rounds.append((self.model, fitted, rivals))
        if len(self._rounds) < ROUNDS:
            self.by_odds = self._leads(rivals, first, second, judged.odds)
            tally = self._tallies[len(self._rounds) - 1]
            tally.add(compared, judged, self.by_odds)
            self.model = Model(task, columns, rows, strangers, tally)
        return judged

    def scores(self) -> Floats:
        """Run every round, and return the candidates' scores."""
        *_, last = map(self.advance, constants())
        return as_scores(last.odds, self.candidates.compared)

    def judge(self, first: Ints, second: Ints, compared: Compared) -> Judged:
        """Judge any pairs as the last round would have."""
        return self._last_round(first, second, compared)(compared)

    def explain(self, first: Ints, second: Ints, compared: Compared) -> Judged:
        """Like `judge`, but what whole rows gain by being alike is credited to the columns that agree."""
        judge = self._last_round(first, second, compared)
        odds, by_column = judge(compared)
        gain = odds - by_column.sum(axis=1) - judge(compared.blank()).odds
        agreement = (
            np.where(AGREES[compared.levels], 1, 1e-3) * (compared.shared + 1e-3) * (compared.levels > 0)
        )
        shares = agreement / np.maximum(agreement.sum(axis=1, keepdims=True), 1e-9)
        terms = by_column + gain[:, None] * shares
        # A common value that is equal says nothing against a pair. What it seems to take goes to the prior.
        return Judged(odds, np.where(compared.levels == Level.EQUAL, np.maximum(terms, 0), terms))

    def _last_round(self, first: Ints, second: Ints, compared: Compared) -> Callable[[Compared], Judged]:
        by_odds = by_cosine = self._leads(self._cosines, first, second, compared.cosine)
        *earlier, (last, constants, _) = self._rounds
        for model, fitted, rivals in earlier:
            odds = model.judge(fitted, compared, by_cosine, by_odds).odds
            by_odds = self._leads(rivals, first, second, odds)
        return lambda pairs: last.judge(constants, pairs, by_cosine, by_odds)

    def _rivals(self, values: Floats, least: float) -> Rivals:
        task, _, rows, _, first, second, _ = self.candidates
        return Rivals(rows, first, first if task is Task.ONLINE else second, values, least)

    def _leads(self, rivals: Rivals, first: Ints, second: Ints, values: Floats) -> Leads:
        return rivals.leads(first, first if self.candidates.task is Task.ONLINE else second, values)


class Comparison:
    """Finds and compares the likely pairs in a table whose rows are distinct and sorted."""

    def __init__(
        self, names: Sequence[str], table: Table, ranks: Sequence[Sequence[str]], progress: Progress
    ) -> None:
        progress("indexing", 0)
        self.table, self._progress = table, progress
        self.columns = Columns(names, count_distinct(table), ranks)
        self._trigrams = Trigrams(table, len(table))
        holders = np.bincount(table.codes.ravel(), minlength=len(table.values))
        self.compare = Comparer(table, self._trigrams, holders, len(table))

    def candidates(self, task: Task, repeated: Ints, sides: Flags | None = None) -> Candidates:
        first, second = (np.concatenate((rows, repeated)) for rows in self._nearest(sides))
        self._progress("scoring", 0)
        cosines = self._trigrams.cosines(first, second)
        affordable = np.sort(cosines)[-_PAIRS_ALWAYS_SCORED:].min(initial=_COSINE_ALWAYS_SCORED)
        close = cosines >= max(affordable, LEAST_COSINE)
        first, second = first[close], second[close]
        compared = self.compare(first, second)
        return Candidates(
            task, self.columns, len(self.table), self._strangers(sides), first, second, compared
        )

    def _nearest(self, sides: Flags | None) -> tuple[Ints, Ints]:
        self._progress("finding candidates", 0)
        sets, frequency = self._trigrams.of_rows, self._trigrams.frequency
        nearest = Nearest(sets, frequency, sides)
        by_weight = np.argsort(-self.columns.weights, kind="stable")
        for done, order in enumerate(orders(self.table, by_weight, sets, frequency), 1):
            nearest.scan(order)
            self._progress("finding candidates", done / (len(by_weight) + 2))
        return nearest.pairs()

    def _strangers(self, sides: Flags | None) -> Floats:
        """Count the levels in random pairs. A tiny table gives few, as its pairs may well be matches."""
        rows, chance = np.arange(len(self.table)), np.random.default_rng(0)
        count = min(len(rows) ** 2 // 20, _RANDOM_PAIRS)
        ends = (rows, rows) if sides is None else (rows[~sides], rows[sides])
        first, second = (chance.choice(end, count) for end in ends)
        return count_levels(self.compare(first[first != second], second[first != second]).levels)


class Judge:
    """Learns from a table's candidates, and can then judge any pair of its rows."""

    def __init__(self, comparison: Comparison, candidates: Candidates) -> None:
        self._compare, self._learning = comparison.compare, Learning(candidates)
        self.pairs = Pairs(candidates.first, candidates.second, self._learning.scores())

    def scores(self, first: Ints, second: Ints) -> Floats:
        compared = self._compare(first, second)
        return as_scores(self._learning.judge(first, second, compared).odds, compared)

    def explain(self, first: Ints, second: Ints) -> tuple[Floats, Judged]:
        compared = self._compare(first, second)
        judged = self._learning.explain(first, second, compared)
        return as_scores(judged.odds, compared), judged

    def weights(self) -> Floats:
        """Return each column's share in what sets a row's copy apart from a stranger."""
        rows = self._learning.candidates.rows
        own, strangers = np.random.default_rng(0).integers(rows, size=(2, 500))
        copy, stranger = (
            self._learning.judge(own, x, self._compare(own, x)).by_column for x in (own, strangers)
        )
        spans = (copy - stranger).mean(axis=0, dtype=float)
        weights: Floats = np.maximum(spans, 1e-3)
        return weights / float(weights.sum())
