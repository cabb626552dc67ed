"""A row as the set of its hashed character trigrams, from whichever column, and the TF-IDF cosine."""

from collections.abc import Sequence

import numpy as np
from scipy.sparse import csr_array, vstack

from urlseen.records.table import Floats, Ints, Table
from urlseen.records.text import spaced

HASH_BITS = 22
_ROWS_AT_ONCE = 8192
# Imagined rows that share nothing. Without them, whatever two rows of a tiny table share would seem common.
_PRIOR_ROWS = 100
_CELL_END = "\n"
_MULTIPLIER = np.uint64(0x9E3779B97F4A7C15)


def hash_trigrams(rows: Sequence[Sequence[str]]) -> csr_array:
    """Return a matrix with a 1 for each trigram of each row of normalised cells."""
    lines = [" " + f" {_CELL_END} ".join(map(spaced, filter(None, row))) + f" {_CELL_END}" for row in rows]
    characters = np.frombuffer("".join(lines).encode("utf-32-le"), "<u4").astype(np.uint64)
    # Three code points of 21 bits fill a word.
    packed = characters[:-2] << np.uint64(42) | characters[1:-1] << np.uint64(21) | characters[2:]
    hashes = (packed ^ packed >> np.uint64(29)) * _MULTIPLIER >> np.uint64(64 - HASH_BITS)
    inside = characters != ord(_CELL_END)
    whole = inside[:-2] & inside[1:-1] & inside[2:]
    owners = np.repeat(np.arange(len(lines)), [len(line) for line in lines])[:-2]
    return sets_matrix(owners[whole], hashes[whole].astype(np.int64), (len(lines), 1 << HASH_BITS))


def sets_matrix(rows: Ints, members: Ints, shape: tuple[int, int]) -> csr_array:
    """Return a matrix with a 1 at each (row, member), however often that is given."""
    cells = np.sort(rows.astype(np.int64) << 32 | members)
    cells = cells[np.diff(cells, prepend=-1) != 0]
    starts = np.searchsorted(cells, np.arange(shape[0] + 1) << 32).astype(np.int32)
    return csr_array((np.ones(len(cells), np.int8), cells.astype(np.int32), starts), shape)


def table_trigrams(table: Table) -> csr_array:
    starts = range(0, len(table), _ROWS_AT_ONCE)
    parts = [hash_trigrams(table.texts(slice(start, start + _ROWS_AT_ONCE))) for start in starts]
    return vstack(parts, format="csr")


def frequencies(sets: csr_array) -> Ints:
    """Return how many rows hold each member."""
    counts = np.zeros(sets.shape[1], np.int64)
    np.add.at(counts, sets.indices, 1)
    return counts


class Cosine:
    """The similarity of whole rows, in which a rare trigram counts for more than a common one."""

    def __init__(self, trigrams: csr_array, frequency: Ints, rows: int) -> None:
        self._trigrams = trigrams
        self._squared_weights = (
            np.log((rows + _PRIOR_ROWS) / np.maximum(frequency, 1)).astype(np.float32) ** 2
        )
        starts = range(0, trigrams.shape[0], _ROWS_AT_ONCE)
        squares = [trigrams[start : start + _ROWS_AT_ONCE] @ self._squared_weights for start in starts]
        self._lengths = np.maximum(np.sqrt(np.concatenate(squares)), np.float32(1e-9))

    def __call__(self, first: Ints, second: Ints) -> Floats:
        shared = self._trigrams[first].multiply(self._trigrams[second]) @ self._squared_weights
        cosines: Floats = shared / (self._lengths[first] * self._lengths[second])
        return cosines
