"""Splits a table's likely clusters into the sure ones, in which every two rows say the same."""

import collections
import functools
import itertools
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from urlseen.records.merging import Pairs, in_order
from urlseen.records.selection import Chosen, wordings
from urlseen.records.sheet import Sheet
from urlseen.records.sureness import say_the_same
from urlseen.records.table import Floats, Ints, Table, distinct_rows
from urlseen.records.trigrams import frequencies, sets_matrix, sets_of_rows

# Rows that the model takes for equal may be worded in many ways. Further ones merge only with exact copies.
_WORDINGS_OF_A_ROW = 8


class Confirmed(NamedTuple):
    labels: Ints
    weakest: Floats  # for each row, the score of its cluster's weakest merge
    obstacle: tuple[str, float] | None  # the column that blocks most pairs, and the share of them


def confirm(sheet: Sheet, chosen: Chosen, likely: Ints, pairs: Pairs) -> Confirmed:
    """`pairs` are the rows of `chosen.table` that reach the threshold."""
    labels, weakest = np.arange(len(likely)), np.ones(len(likely))
    rows = np.flatnonzero(np.bincount(likely)[likely] > 1)
    if not len(rows):
        return Confirmed(labels, weakest, None)
    table = wordings(sheet, chosen.witnesses, rows.tolist())
    firsts, forms = distinct_rows(np.column_stack((chosen.places[rows], table.codes)))
    table.codes = table.codes[firsts]
    groups = _Groups(table, chosen)
    clusters = likely[rows[firsts]].tolist()
    candidates = _pairs_of_forms(pairs, chosen.places[rows[firsts]])
    groups.join([(a, b, score) for a, b, score in candidates if clusters[a] == clusters[b]])
    leaders = np.array(groups.leaders)[forms]
    labels[rows], weakest[rows] = len(likely) + leaders, np.array(groups.weakest)[leaders]
    return Confirmed(in_order(labels), weakest, groups.obstacle())


def _pairs_of_forms(pairs: Pairs, places: Ints) -> Iterator[tuple[int, int, float]]:
    """Yield the pairs, strongest first. A form is one wording of the row at a place in the model's table."""
    forms: dict[int, list[int]] = collections.defaultdict(list)
    for form, place in enumerate(places.tolist()):
        if len(forms[place]) < _WORDINGS_OF_A_ROW:
            forms[place].append(form)
    for alike in forms.values():
        yield from ((a, b, 1.0) for a, b in itertools.combinations(alike, 2))
    for first, second, score in pairs.where(pairs.first != pairs.second).strongest_first().tuples():
        yield from ((a, b, score) for a in forms[first] for b in forms[second])


class _Groups:
    def __init__(self, table: Table, chosen: Chosen) -> None:
        self._values, self._rows, self._chosen = table.values.tolist(), table.codes.tolist(), chosen
        self.leaders, self.weakest = list(range(len(table))), [1.0] * len(table)
        self._members: dict[int, list[int]] = {}
        self._agree = functools.lru_cache(1 << 18)(self._say_the_same)
        self._blocked = 0
        self._obstacles: collections.Counter[int] = collections.Counter()
        self._sole_obstacles: collections.Counter[int] = collections.Counter()

    def join(self, pairs: list[tuple[int, int, float]]) -> None:
        agreeing = [pair for pair in pairs if self._passes(*pair[:2])]
        for a, b, score in agreeing:
            kept, gone = sorted((self.leaders[a], self.leaders[b]), key=lambda x: -len(self._members_of(x)))
            if kept != gone and self._all_agree(kept, gone):
                self._members[kept] = self._members_of(kept) + self._members_of(gone)
                self.weakest[kept] = min(self.weakest[kept], self.weakest[gone], score)
                for form in self._members.pop(gone, [gone]):
                    self.leaders[form] = kept

    def obstacle(self) -> tuple[str, float] | None:
        if not self._blocked:
            return None
        column = max(self._obstacles, key=lambda x: (self._obstacles[x], self._sole_obstacles[x]))
        return self._chosen.witnesses[column], self._obstacles[column] / self._blocked

    def _members_of(self, leader: int) -> list[int]:
        return self._members.get(leader) or [leader]

    def _passes(self, first: int, second: int) -> bool:
        cells = enumerate(zip(self._rows[first], self._rows[second], strict=True))
        against = [column for column, (a, b) in cells if a != b and a and b and not self._agree(a, b, column)]
        self._blocked += bool(against)
        self._obstacles.update(against)
        if len(against) == 1:
            self._sole_obstacles.update(against)
        return not against

    def _all_agree(self, first: int, second: int) -> bool:
        ours, theirs = (
            map(set, zip(*(self._rows[form] for form in self._members_of(leader)), strict=True))
            for leader in (first, second)
        )
        return all(
            a == b or self._agree(a, b, column)
            for column, cells in enumerate(zip(ours, theirs, strict=True))
            for a, b in itertools.product(*cells)
        )

    def _say_the_same(self, a: int, b: int, column: int) -> bool:
        return say_the_same(self._values[a], self._values[b], self._chosen.witnesses[column], self._is_rare)

    def _is_rare(self, word: str) -> bool:
        return word not in self._common_words

    @functools.cached_property
    def _common_words(self) -> set[str]:
        table = self._chosen.table
        numbers: dict[str, int] = collections.defaultdict(itertools.count().__next__)
        words = [[numbers[word] for word in value.split() if not word.isdigit()] for value in table.values]
        owners = np.repeat(np.arange(len(words)), list(map(len, words)))
        members = np.fromiter(itertools.chain.from_iterable(words), np.int64)
        of_values = sets_matrix(owners, members, (len(words), len(numbers)))
        return set(itertools.compress(numbers, frequencies(sets_of_rows(table, of_values)) > 1))
