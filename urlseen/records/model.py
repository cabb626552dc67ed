"""The odds that two rows are one thing: a sum over the columns, as in Fellegi and Sunter (1969).

What a level of agreement adds in a column comes from counts in the table itself, in a few rounds: each
counts with the odds of the round before. `constants.json` says how far each count is trusted, and what is
believed before anything has been counted. `benchmarks/records/fit.py` writes it.
"""

import dataclasses
import enum
import functools
import json
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import NDArray
from scipy.special import expit

from urlseen.records.columns import Columns
from urlseen.records.levels import Compared, Level
from urlseen.records.table import Floats, Ints

ROUNDS = 3
# Plain probabilities would all crowd at 0 and 1, and leave a threshold nothing to choose between.
_ODDS_SCALE = 3
# A little above even odds, since a wrong merge is worse than a missed one.
THRESHOLD = 0.53
LEVELS = len(Level)
# How often each level occurs before any is counted, and for how many pairs that belief stands.
_IN_COPIES = np.array([0, 0.68, 0.12, 0.01, 0.06, 0.03, 0.04, 0.02, 0.03, 0.01])
_BY_CHANCE = np.array([0, 0.0, 0.002, 0.002, 0.005, 0.01, 0.01, 0.05, 0.9, 0.02])
_BELIEF = 5
_DISAGREES = np.arange(LEVELS) >= Level.DIGIT
_VAGUE = [Level.SIMILAR, Level.FAINT, Level.DIFFERENT]
_UNLIKE = np.arange(LEVELS) >= Level.FAINT
_RESPELT = np.isin(np.arange(LEVELS), (Level.SLIP, Level.MOVED, Level.PART))
# The columns of a wide table repeat each other, so more than this many say no more than this many.
_INDEPENDENT_COLUMNS = 6
COSINE_BINS = 10

Features = Iterator[tuple[str, NDArray[Any]]]
Constants = dict[str, list[float]]


class Task(enum.IntEnum):
    """A rival match means little where a thing may have many rows, and much where it has one."""

    DEDUPE = 0
    LINK = 1
    LINK_MANY = 2
    ONLINE = 3


@functools.cache
def constants() -> list[Constants]:
    fitted: list[Constants] = json.loads(Path(__file__).with_name("constants.json").read_bytes())
    return fitted


class Judged(NamedTuple):
    """Natural logarithms of odds."""

    odds: Floats
    by_column: Floats


def as_scores(odds: Floats, compared: Compared) -> Floats:
    """Spread odds over 0 to 1, with even odds at a half. Only equal rows score 1."""
    scores = np.minimum(expit(odds / _ODDS_SCALE), 0.999)
    equal = (compared.levels <= Level.EQUAL).all(axis=1) & (compared.cosine > 0.9999)
    # Nothing could tell equal rows apart, and users expect them merged. Only mostly empty ones need the odds.
    is_filled = (compared.levels > 0).mean(axis=1) >= 0.5
    return np.where(equal & (is_filled | (scores >= THRESHOLD)), 1, scores).astype(np.float32)


class Leads(NamedTuple):
    """How far a pair is ahead of the best other pair of each of its rows."""

    first: Floats
    second: Floats


@dataclasses.dataclass
class Tally:
    """Expected counts, by the odds of one round."""

    # By column and level: among the matches; among the pairs that the other columns would match (copies, but
    # also households and sizes); and among those of them that are respelt elsewhere, as only copies are.
    levels: Floats
    cosines: Floats  # of each row's best pair, and of those that match
    rows: int

    @classmethod
    def empty(cls, columns: int, rows: int) -> Self:
        return cls(np.zeros((3, columns, LEVELS)), np.zeros((2, COSINE_BINS)), rows)

    def add(self, compared: Compared, judged: Judged, leads: Leads) -> None:
        levels = compared.levels
        matches = expit(judged.odds)
        near = expit(judged.odds[:, None] - judged.by_column)
        respelt = _RESPELT[levels]
        elsewhere = respelt.sum(axis=1, keepdims=True) > respelt
        best_of = (leads.first >= 0).astype(np.float32) + (leads.second >= 0)
        self.levels[0] += count_levels(levels, np.broadcast_to(matches[:, None], levels.shape))
        self.levels[1] += count_levels(levels, near)
        self.levels[2] += count_levels(levels, near * elsewhere * (best_of[:, None] / 2) ** 2)
        for counts, weights in zip(self.cosines, (best_of, best_of * matches), strict=True):
            counts += np.bincount(_cosine_bins(compared.cosine), weights, COSINE_BINS)


def count_levels(levels: Ints, weights: Floats | None = None) -> Floats:
    columns = levels.shape[1]
    places = (levels + np.arange(columns) * LEVELS).ravel()
    counts = np.bincount(places, None if weights is None else weights.ravel(), columns * LEVELS)
    present: Floats = counts.reshape(columns, LEVELS) * (np.arange(LEVELS) > 0).astype(float)
    return present


def _cosine_bins(cosine: Floats) -> Ints:
    return np.minimum(cosine * COSINE_BINS, COSINE_BINS - 1).astype(np.int64)


def _by_cell(table: Floats, levels: Ints) -> Floats:
    return table.astype(np.float32).take(levels + np.arange(len(table)) * LEVELS)


def _rates(counts: Floats, belief: Floats) -> Floats:
    rates: Floats = (counts + _BELIEF * belief + 1e-6) / (counts.sum(axis=1, keepdims=True) + _BELIEF)
    return rates


class Model:
    """One round's weights. `strangers` counts levels in random pairs; the first round has no tally."""

    def __init__(
        self, task: Task, columns: Columns, rows: int, strangers: Floats, tally: Tally | None
    ) -> None:
        self._task, self._columns, self._rows, self._tally = task, columns, rows, tally
        self._chance = _rates(strangers, _BY_CHANCE)
        self._in_matches = _rates(tally.levels[0] if tally else strangers * 0, _IN_COPIES)

    def judge(self, fitted: Constants, compared: Compared, by_cosine: Leads, by_odds: Leads) -> Judged:
        levels, surprise = compared.levels, self.surprise(compared)
        table = sum(value * np.array(fitted[name]) for name, value in self.of_levels())
        by_column = _by_cell(np.asarray(table), levels)
        for name, value in self.of_cells(compared, surprise):
            by_column += value * np.array(fitted[name], np.float32)[levels]
        # log(m/u) is at most -log u. So a difference never adds, and a likeness that is common adds little.
        by_column = np.minimum(by_column, surprise) * self.scale(compared)
        features = self.of_rows(compared, surprise, by_cosine, by_odds)
        of_rows = sum(value * fitted[name][self._task] for name, value in features)
        return Judged(by_column.sum(axis=1) + of_rows, by_column)

    def scale(self, compared: Compared) -> Floats:
        present = compared.levels > 0
        count = np.maximum(present.sum(axis=1, keepdims=True), _INDEPENDENT_COLUMNS)
        scale: Floats = present * self._columns.emphasis * (_INDEPENDENT_COLUMNS / count) ** 0.75
        return scale

    def of_levels(self) -> Features:
        """Yield what is known of each level in each column."""
        columns, tally, ones = self._columns, self._tally, np.ones_like(self._chance)
        yield "level", ones
        yield "label", ones * columns.is_label[:, None]
        yield "reading", ones * columns.is_reading[:, None]
        yield "share of columns", ones / len(ones)
        yield "variety", ones * np.log(self._chance[:, [Level.EQUAL]] + 0.01) / 2
        if tally is None:
            return
        _, near, witnesses = tally.levels
        witnessed = _rates(witnesses, _IN_COPIES)
        for name, rates in (
            ("matches", self._in_matches),
            ("near", _rates(near, _IN_COPIES)),
            ("witnesses", witnessed),
        ):
            yield f"rate in {name}", np.log(rates / (_IN_COPIES + 1e-6))
            yield (
                f"disagreement in {name}",
                ones * np.log(rates[:, _DISAGREES].sum(axis=1, keepdims=True) / _IN_COPIES[_DISAGREES].sum()),
            )
        # Look-alikes differ as strangers do, so those that differ plainly tell how many hide at each level.
        look_alikes = near[:, _UNLIKE].sum(axis=1) / self._chance[:, _UNLIKE].sum(axis=1)
        yield "look-alikes", np.log((look_alikes[:, None] * self._chance + 1) / (near + 1))
        copies = near[:, ~_DISAGREES].sum(axis=1, keepdims=True)
        yield "excess", np.log((near + 1) / (copies * witnessed + 1))

    def of_cells(self, compared: Compared, surprise: Floats) -> Features:
        levels = compared.levels
        yield "surprise", surprise / 4
        yield "similarity", compared.similarity
        yield "shared", np.log1p(compared.shared) / 2
        yield "unshared", np.log1p(compared.unshared) / 2
        respelt = _RESPELT[levels]
        yield "respelt elsewhere", respelt.sum(axis=1, keepdims=True) > respelt
        yield "only difference", (levels > Level.EQUAL).sum(axis=1, keepdims=True) == (levels > Level.EQUAL)

    def surprise(self, compared: Compared) -> Floats:
        """Return -log u: how seldom strangers agree as well as each cell does."""
        chance = self._chance.copy()
        chance[:, _VAGUE] = chance.cumsum(axis=1)[:, _VAGUE]
        chance[:, Level.EQUAL] = 0
        surprise: Floats = -np.log(_by_cell(chance, compared.levels) + compared.commonness)
        return surprise

    def _odds_if_independent(self, compared: Compared, surprise: Floats) -> Floats:
        """Return Fellegi and Sunter's own odds. They flatter a pair, so only low ones are believed."""
        # In free text, what two cells share may be far rarer than their level.
        surprise = np.where(
            compared.levels > Level.EQUAL, np.maximum(surprise, compared.shared / 4), surprise
        )
        terms = (surprise + _by_cell(np.log(self._in_matches), compared.levels)) * (compared.levels > 0)
        odds: Floats = terms.sum(axis=1) + np.log(self._share_with_a_match() / (self._rows + 30))
        return odds

    def _share_with_a_match(self) -> float:
        matched, rows = (self._tally.cosines[1].sum(), self._tally.rows) if self._tally else (0, 0)
        return float(matched + 3) / (rows + 30)

    def of_rows(self, compared: Compared, surprise: Floats, by_cosine: Leads, by_odds: Leads) -> Features:
        cosine, ones = compared.cosine, np.ones(len(compared.cosine))
        yield "pair", ones
        yield "rows", ones * np.log(self._rows + 30) / 4
        independent = self._odds_if_independent(compared, surprise)
        yield "likely by chance", np.clip(-independent, 0, 4)
        yield "possible by chance", np.clip(4 - independent, 0, 4)
        yield "cosine", cosine * 4
        yield "high cosine", np.maximum(cosine - 0.6, 0) * 4
        yield "shared in all", np.log1p(compared.shared_in_all)
        yield "cells in both", np.log1p((compared.levels > 0).sum(axis=1))
        yield "share in both", np.log((compared.levels > 0).mean(axis=1) + 0.1)
        yield "same code", compared.codes > 0
        yield "other codes", compared.codes < 0
        yield from _of_leads("cosine", by_cosine, 0.15)
        if self._tally is None:
            return
        yield from _of_leads("odds", by_odds, 4)
        best, matched = self._tally.cosines
        bins = _cosine_bins(cosine)
        yield "rows with a match", ones * np.log(self._share_with_a_match())
        yield "matches at this cosine", np.log((matched + 1) / (best - matched + 1))[bins] / 2
        yield "matches below this cosine", (np.cumsum(matched + 0.3) / (matched.sum() + 3))[bins]


def _of_leads(name: str, leads: Leads, unit: float) -> Features:
    for side, lead in ("lesser", np.minimum(*leads)), ("greater", np.maximum(*leads)):
        yield f"{side} lead in {name}", np.tanh(np.maximum(lead, 0) / unit)
        yield f"{side} lag in {name}", np.tanh(np.maximum(-lead, 0) / unit)


class Rivals:
    """Each row's two best values among its pairs."""

    def __init__(self, rows: int, first: Ints, second: Ints, values: Floats, least: float) -> None:
        other = first != second
        owners, both = np.concatenate((first, second[other])), np.concatenate((values, values[other]))
        self._best, self._next = np.full((2, rows), least, values.dtype)
        np.maximum.at(self._best, owners, both)
        is_best = both == self._best[owners]
        is_best &= np.bincount(owners[is_best], minlength=rows)[owners] == 1
        np.maximum.at(self._next, owners[~is_best], both[~is_best])

    def leads(self, first: Ints, second: Ints, values: Floats) -> Leads:
        return Leads(
            *(
                values - np.where(values == self._best[rows], self._next[rows], self._best[rows])
                for rows in (first, second)
            )
        )
