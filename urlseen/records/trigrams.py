"""A row as the set of its hashed character trigrams, from whichever column, and the TF-IDF cosine."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from scipy.sparse import csr_array, vstack

from urlseen.records.table import Flags, Floats, Ints, Table
from urlseen.records.text import spaced

HASH_BITS = 22
_ROWS_AT_ONCE = 32768
# A long description would drown the rest of its row.
LONGEST_CELL = 150
# Imagined rows that share nothing. Without them, whatever two rows of a tiny table share would seem common.
PRIOR_ROWS = 100
# For a few rows, plain arrays of this many flags are quicker than sparse ones.
_MOST_DENSE = 1 << 21
_CELL_END = "\n"
_MULTIPLIER = np.uint64(0x9E3779B97F4A7C15)

Sets = Any  # a row of flags for each set, sparse or not


def hash_trigrams(texts: Sequence[str]) -> csr_array:
    """Return a matrix with a 1 for each trigram of each normalised text."""
    lines = [f" {spaced(text)} {_CELL_END}" for text in texts]
    characters = np.frombuffer("".join(lines).encode("utf-32-le"), "<u4").astype(np.uint64)
    # Three code points of 21 bits fill a word.
    packed = characters[:-2] << np.uint64(42) | characters[1:-1] << np.uint64(21) | characters[2:]
    hashes = (packed ^ packed >> np.uint64(29)) * _MULTIPLIER >> np.uint64(64 - HASH_BITS)
    inside = characters != ord(_CELL_END)
    whole = inside[:-2] & inside[1:-1] & inside[2:]
    owners = np.repeat(np.arange(len(lines)), np.fromiter(map(len, lines), np.int64))[:-2]
    return sets_matrix(owners[whole], hashes[whole].astype(np.int64), (len(lines), 1 << HASH_BITS))


def sets_matrix(rows: Ints, members: Ints, shape: tuple[int, int]) -> csr_array:
    """Return a matrix with a 1 at each (row, member), however often that is given."""
    cells = np.sort(rows.astype(np.int64) << 32 | members)
    cells = cells[np.diff(cells, prepend=-1) != 0]
    starts = np.searchsorted(cells, np.arange(shape[0] + 1) << 32).astype(np.int32)
    return csr_array((np.ones(len(cells), np.int8), cells.astype(np.int32), starts), shape)


def frequencies(sets: csr_array) -> Ints:
    """Return how many rows hold each member."""
    return np.bincount(sets.indices, minlength=sets.shape[1])


def sets_of_rows(table: Table, of_values: csr_array) -> csr_array:
    """Return for each row the union of its cells' sets."""
    rows, columns = table.codes.shape
    starts = np.arange(rows + 1) * columns
    cells = csr_array(
        (np.ones(rows * columns, np.bool_), table.codes.ravel(), starts), (rows, len(table.values))
    )
    union = cells @ of_values.astype(np.bool_)
    union.sort_indices()
    return union


def _numbered(hashes: Ints) -> tuple[Ints, Ints]:
    """Return the distinct hashes, and each one's place among them. A table of all pays only for many."""
    if len(hashes) < _ROWS_AT_ONCE:
        distinct, places = np.unique(hashes, return_inverse=True)
        return distinct, places.astype(np.int32)
    distinct, place_of_hash = np.unique(hashes), np.empty(1 << HASH_BITS, np.int32)
    place_of_hash[distinct] = np.arange(len(distinct))
    return distinct, place_of_hash[hashes]


class Trigrams:
    """The trigrams of a table's values and rows. A rare one holds more surprise than a common one."""

    def __init__(
        self, table: Table, rows: int, count: Callable[[Ints, csr_array], Ints] | None = None
    ) -> None:
        """Where the table is a few of all `rows`, `count` says how many besides its first hold each hash.

        It is also told which of them each value has.
        """
        texts = [text[:LONGEST_CELL] for text in table.values]
        parts = [
            hash_trigrams(texts[start : start + _ROWS_AT_ONCE])
            for start in range(0, len(texts), _ROWS_AT_ONCE)
        ]
        hashed = vstack(parts, format="csr") if len(parts) > 1 else parts[0]
        hashes, members = _numbered(hashed.indices)
        of_values = csr_array((hashed.data, members, hashed.indptr), (len(texts), len(hashes)))
        self._of_values: Sets = of_values
        if count and table.codes.size * len(hashes) <= _MOST_DENSE:
            self._of_values = of_values.toarray().astype(np.bool_)
            self.of_rows: Sets = self._of_values[table.codes].any(axis=1)
        else:
            self.of_rows = sets_of_rows(table, of_values)
        self.frequency = (
            count(hashes, of_values) + self.of_rows[[0]].sum(axis=0) if count else frequencies(self.of_rows)
        )
        self._surprise = np.log((rows + PRIOR_ROWS) / np.clip(self.frequency, 1, rows)).astype(np.float32)
        self.mass: Floats = self._of_values @ self._surprise
        self._lengths = np.maximum(np.sqrt(self.of_rows @ self._surprise**2), np.float32(1e-9))

    def shared(self, a: Ints, b: Ints) -> Floats:
        """Return the surprise that pairs of values share."""
        shared: Floats = (self._of_values[a] * self._of_values[b]) @ self._surprise
        return shared

    def in_both(self, first: Ints, second: Ints) -> Sets:
        return self.of_rows[first] * self.of_rows[second]

    def surprise_of(self, sets: Sets) -> Floats:
        surprise: Floats = sets @ self._surprise
        return surprise

    def are_within(self, values: Ints, sets: Sets, places: Ints) -> Flags:
        within: Flags = (self._of_values[values] * sets[places]) @ self._surprise >= 0.8 * self.mass[values]
        return within

    def cosines(self, first: Ints, second: Ints) -> Floats:
        """Return `cosine` for any number of pairs, in bounded memory."""
        count = len(first) // _ROWS_AT_ONCE + 1
        parts = zip(np.array_split(first, count), np.array_split(second, count), strict=True)
        return np.concatenate([self.cosine(a, b, self.in_both(a, b)) for a, b in parts])

    def cosine(self, first: Ints, second: Ints, in_both: Sets) -> Floats:
        """Return the TF-IDF cosine of whole rows."""
        cosines: Floats = in_both @ self._surprise**2 / (self._lengths[first] * self._lengths[second])
        return cosines
