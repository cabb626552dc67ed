"""Says in which way two cells agree. What each way is worth is for the model to learn."""

import enum
import functools
import operator
from collections.abc import Callable, Iterable
from typing import Any, NamedTuple, Self

import numpy as np
from rapidfuzz.distance import OSA, LCSseq
from rapidfuzz.process import cpdist

from urlseen.records.numbers import is_numeric, model_code, numbers_differ, read_numbers
from urlseen.records.table import Flags, Floats, Ints, Table
from urlseen.records.trigrams import PRIOR_ROWS, Trigrams


class Level(enum.IntEnum):
    MISSING = 0
    EQUAL = 1
    SLIP = 2  # a typing slip, a short form, or the words in another order
    MOVED = 3  # the value stands in another column of the other row
    PART = 4  # one cell has the other's words, and more
    DIGIT = 5  # numbers that are one slip apart
    SIMILAR = 6
    FAINT = 7
    DIFFERENT = 8
    NUMBER = 9  # like texts that name other numbers (12 and 14 Main St), or other marks (S and M)


AGREES = np.isin(list(Level), (Level.EQUAL, Level.SLIP, Level.MOVED, Level.PART, Level.SIMILAR))
_OVERLAPS = {Level.FAINT: 0.25, Level.SIMILAR: 0.55}
# Edit distance takes quadratic time.
_LONGEST_EDIT = 300
_SHORTEST_SLIP = 4
# A shorter cell has few trigrams, and two slips may spoil them all.
_SHORT = 12
_CELLS_AT_ONCE = 1 << 18


class Compared(NamedTuple):
    """Pairs of rows. The first five have a column for each of the table's."""

    levels: Ints
    commonness: Floats  # how often strangers share as much, because the value is common or short
    similarity: Floats
    shared: Floats  # the surprise in the trigrams that both cells have
    unshared: Floats  # and in those that the other lacks, of the cell that has fewer such
    shared_in_all: Floats
    cosine: Floats  # of the whole rows
    codes: Floats  # 1 if they share a rare model code, -1 if each has only codes that the other lacks

    @classmethod
    def joined(cls, parts: Iterable[Self]) -> Self:
        return cls(*map(np.concatenate, zip(*parts, strict=True)))

    def where(self, chosen: Flags | Ints) -> Self:
        return self._each(lambda part: part[chosen])

    def blank(self) -> Self:
        """Return as many pairs, with no cell in both rows."""
        return self._each(np.zeros_like)._replace(commonness=np.ones_like(self.commonness))

    def _each(self, change: Callable[[Any], Any]) -> Self:
        return type(self)(*map(change, self))


class Comparer:
    def __init__(self, table: Table, trigrams: Trigrams, holders: Ints, rows: int) -> None:
        """`holders` counts, for each value, how many of all `rows` have it."""
        self._table, self._trigrams, self._holders, self._rows = table, trigrams, holders, rows
        self._texts = np.array([text[:_LONGEST_EDIT] for text in table.values], dtype=object)
        self._unspaced = np.array([text.replace(" ", "") for text in self._texts], dtype=object)
        self._lengths = np.fromiter(map(len, self._unspaced), np.int32, len(self._texts))
        self._is_numeric = np.fromiter(map(is_numeric, self._texts), np.bool_, len(self._texts))

    def __call__(self, first: Ints, second: Ints) -> Compared:
        step = _CELLS_AT_ONCE // max(self._table.codes.shape[1], 8) + 1
        starts = range(0, len(first) or 1, step)
        return Compared.joined(self._pairs(first[at : at + step], second[at : at + step]) for at in starts)

    def _pairs(self, first: Ints, second: Ints) -> Compared:
        a, b = self._table.codes[first], self._table.codes[second]
        both = (a > 0) & (b > 0)
        levels, similarity = both.astype(np.uint8), both.astype(np.float32)
        shared = self._trigrams.mass[a]
        differ = both & (a != b)
        pairs, columns = np.nonzero(differ)
        found = self._cells(a[differ], b[differ], first[pairs], second[pairs], columns)
        levels[differ], similarity[differ], shared[differ] = found
        unshared = np.maximum(np.minimum(self._trigrams.mass[a], self._trigrams.mass[b]) - shared, 0)

        in_both = self._trigrams.in_both(first, second)
        moved = (a != b) & (~both | (levels == Level.FAINT) | (levels == Level.DIFFERENT))
        for codes in (a, b):
            moved &= (codes == 0) | (self._lengths[codes] >= _SHORTEST_SLIP)
        for codes in (a, b):
            if (asked := moved & (codes > 0)).any():
                moved[asked] = self._trigrams.are_within(codes[asked], in_both, np.nonzero(asked)[0])
        levels[moved], similarity[moved] = Level.MOVED, 1
        shared[moved] = self._trigrams.mass[np.maximum(a, b)[moved]]

        # The two rows are no evidence that their own value is common.
        holders = np.maximum(self._holders[a], self._holders[b]) - 1 - (a == b)
        others = np.maximum(holders, 0) * (levels <= Level.DIGIT)
        rows = self._rows + PRIOR_ROWS
        # A character is in three trigrams, so a third of their surprise is the text's.
        commonness = others / rows + np.clip(np.exp(-shared / 3), 1e-3 / rows, 1 / rows)
        cosine = self._trigrams.cosine(first, second, in_both)
        return Compared(
            levels,
            commonness.astype(np.float32),
            similarity,
            shared,
            unshared,
            self._trigrams.surprise_of(in_both),
            cosine,
            self._codes(first, second),
        )

    def _cells(
        self, a: Ints, b: Ints, first: Ints, second: Ints, columns: Ints
    ) -> tuple[Ints, Floats, Floats]:
        """Return the level, the similarity and the shared surprise of cells that differ."""
        edits = cpdist(self._unspaced[a].tolist(), self._unspaced[b].tolist(), scorer=OSA.distance)
        longer = np.maximum(self._lengths[a], self._lengths[b])
        shared = self._trigrams.shared(a, b)
        masses = self._trigrams.mass[a] + 1e-9, self._trigrams.mass[b] + 1e-9
        overlap = np.maximum(
            shared / np.sqrt(masses[0] * masses[1]), (1 - 1.3 * edits / longer) * (longer <= _SHORT)
        )
        levels = np.full(len(a), Level.DIFFERENT, np.uint8)
        for level, least in _OVERLAPS.items():
            levels[overlap >= least] = level
        levels[(edits <= 1) & (longer >= _SHORTEST_SLIP)] = Level.SLIP
        numeric = self._is_numeric[a] & self._is_numeric[b]
        levels[numeric] = np.where(
            edits <= 1, Level.DIGIT, np.where(edits * 4 <= longer, Level.FAINT, Level.DIFFERENT)
        )[numeric]

        levels[edits == 0] = Level.SLIP

        # Reading words is slow, so it is kept for cells that have something in common, or hardly could.
        contained, shorter = shared / np.minimum(*masses), np.minimum(self._lengths[a], self._lengths[b])
        in_words = (np.maximum(contained, overlap) >= 0.3) | (shorter <= 2)
        in_digits = (shorter < longer) & ((contained >= 0.6) | (longer == 4))
        read = np.flatnonzero(np.where(numeric, in_digits & (edits > 0), in_words))
        rows_a, rows_b = (self._texts[self._table.codes[rows[read]]].tolist() for rows in (first, second))
        levels[read] = list(
            map(_read, rows_a, rows_b, columns[read].tolist(), levels[read].tolist(), numeric[read].tolist())
        )
        levels[(longer < _SHORTEST_SLIP) & (levels >= Level.FAINT)] = Level.NUMBER
        return levels, np.maximum(overlap, 1 - np.maximum(edits, 1) / longer), shared

    def _codes(self, first: Ints, second: Ints) -> Floats:
        cells = self._table.codes[np.stack((first, second))]
        values, places = np.unique(cells, return_inverse=True)
        codes = np.array(list(map(model_code, self._texts[values])), object)[places]
        has_code = codes.astype(np.bool_)
        is_coded: Flags = np.count_nonzero(has_code, axis=2) > 0
        is_shared = np.zeros(len(first), np.bool_)
        for side, other in (0, 1), (1, 0):
            pairs = np.flatnonzero(is_coded[side])
            foremost = codes[side, pairs, has_code[side, pairs].argmax(axis=1)]
            rows = map("|".join, self._unspaced[cells[other, pairs]])
            is_shared[pairs] |= np.fromiter(map(operator.contains, rows, foremost), np.bool_)
        return np.where(is_shared, 1, -1 * is_coded.all(axis=0)).astype(np.float32)


def _read(first: list[str], second: list[str], column: int, level: int, numeric: bool) -> int:
    if not numeric and level != Level.DIFFERENT and numbers_differ(first, second, column):
        return Level.NUMBER if level != Level.FAINT else level
    return level if level == Level.SLIP else _by_words(first[column], second[column]) or level


@functools.lru_cache(maxsize=1 << 16)
def _by_words(a: str, b: str) -> Level | None:
    """Return SLIP if every word has its counterpart in the other cell, or PART if one cell's words have."""
    words_a, words_b = (read_numbers(text).words or text.split() for text in (a, b))
    own_a, own_b = set(words_a).difference(words_b), set(words_b).difference(words_a)
    found = _are_found(own_a, own_b, "".join(words_b)) + _are_found(own_b, own_a, "".join(words_a))
    return (None, Level.PART, Level.SLIP)[found]


def _are_found(words: set[str], others: set[str], other_text: str) -> bool:
    return all(
        (len(word) > 2 and word in other_text)
        or any(_is_respelt(word, other) for other in others)
        # It may be several of the other cell's words, written as one.
        or not functools.reduce(lambda rest, other: rest.replace(other, "", 1), sorted(others), word)
        for word in words
    )


def _is_respelt(a: str, b: str) -> bool:
    short, long = (a, b) if len(a) <= len(b) else (b, a)
    if short.isdigit() and long.isdigit():
        # A telephone number without its area code, or a year without its century.
        return (
            long.endswith(short) if len(short) > 6 else long in ("19" + short.zfill(2), "20" + short.zfill(2))
        )
    if (
        short[0] == long[0]
        and short.isalpha()
        and (long.startswith(short) or 4 >= len(short) == LCSseq.similarity(short, long))
    ):
        return True
    return OSA.distance(short, long) <= min(len(long) // _SHORTEST_SLIP, 2)
