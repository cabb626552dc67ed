"""Splits a table's likely clusters into the sure ones, in which every two rows say the same."""

import collections
import functools
import itertools
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from urlseen.files.sheet import Sheet
from urlseen.records.candidates import words_of_rows
from urlseen.records.merging import Pairs, in_order
from urlseen.records.selection import Chosen, wordings
from urlseen.records.sureness import Rule
from urlseen.records.table import Ints, Table, distinct_rows
from urlseen.records.trigrams import frequencies

# Rows that the model takes for equal may be worded in many ways. Further ones merge only with exact copies.
_WORDINGS_OF_A_ROW = 8
_PAIRS_ONE_BY_ONE = 50


class Confirmed(NamedTuple):
    labels: Ints
    obstacle: tuple[str, float] | None  # the column that blocks most pairs, and the share of them


def confirm(sheet: Sheet, chosen: Chosen, likely: Ints, pairs: Pairs) -> Confirmed:
    """`pairs` are the rows of `chosen.table` that reach the threshold."""
    labels = np.arange(len(likely))
    rows = np.flatnonzero(np.bincount(likely)[likely] > 1)
    if not len(rows):
        return Confirmed(labels, None)
    table = wordings(sheet, chosen.witnesses, rows.tolist())
    firsts, forms = distinct_rows(np.column_stack((chosen.places[rows], table.codes)))
    table.codes = table.codes[firsts]
    groups = _Groups(table, chosen)
    clusters = likely[rows[firsts]].tolist()
    candidates = _pairs_of_forms(pairs, chosen.places[rows[firsts]])
    groups.join([(a, b) for a, b in candidates if clusters[a] == clusters[b]])
    labels[rows] = len(likely) + np.array(groups.leaders)[forms]
    return Confirmed(in_order(labels), groups.obstacle())


def _pairs_of_forms(pairs: Pairs, places: Ints) -> Iterator[tuple[int, int]]:
    """Yield the pairs, strongest first. A form is one wording of the row at a place in the model's table."""
    forms: dict[int, list[int]] = collections.defaultdict(list)
    for form, place in enumerate(places.tolist()):
        if len(forms[place]) < _WORDINGS_OF_A_ROW:
            forms[place].append(form)
    for alike in forms.values():
        yield from itertools.combinations(alike, 2)
    for first, second, _ in pairs.where(pairs.first != pairs.second).strongest_first().tuples():
        yield from itertools.product(forms[first], forms[second])


class _Groups:
    def __init__(self, table: Table, chosen: Chosen) -> None:
        self._rows, self._chosen = table.values[table.codes].tolist(), chosen
        self.leaders = list(range(len(table)))
        self._members: dict[int, list[int]] = {}
        self._rule = Rule(chosen.witnesses, self._holders)
        self._blocked = 0
        self._obstacles: collections.Counter[int] = collections.Counter()
        self._sole_obstacles: collections.Counter[int] = collections.Counter()

    def join(self, pairs: list[tuple[int, int]]) -> None:
        for a, b in pairs:
            if not self._passes(a, b):
                continue
            kept, gone = sorted((self.leaders[a], self.leaders[b]), key=lambda x: -len(self._members_of(x)))
            if kept != gone and self._all_agree(kept, gone):
                self._members[kept] = self._members_of(kept) + self._members_of(gone)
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
        against = self._rule.obstacles(self._rows[first], self._rows[second])
        self._blocked += bool(against)
        self._obstacles.update(against)
        if len(against) == 1:
            self._sole_obstacles.update(against)
        return not against

    def _all_agree(self, first: int, second: int) -> bool:
        ours, theirs = ([self._rows[form] for form in self._members_of(x)] for x in (first, second))
        if len(ours) * len(theirs) <= _PAIRS_ONE_BY_ONE:
            return not any(itertools.starmap(self._rule.obstacles, itertools.product(ours, theirs)))
        # Many rows have few spellings of each cell.
        columns = zip(map(set, zip(*ours, strict=True)), map(set, zip(*theirs, strict=True)), strict=True)
        return all(
            self._rule.agree(a, b, column)
            for column, cells in enumerate(columns)
            for a, b in itertools.product(*cells)
        )

    def _holders(self, word: str) -> int:
        return self._common_words.get(word, 1)

    @functools.cached_property
    def _common_words(self) -> dict[str, int]:
        words, sets = words_of_rows(self._chosen.table)
        counts = zip(words, frequencies(sets).tolist(), strict=False)
        return {word: count for word, count in counts if count > 1}
