"""Chooses the pairs worth scoring: each row's nearest few, from IWM's sorted passes and rare tokens."""

import collections
import itertools
from collections.abc import Iterator

import numpy as np
from scipy.sparse import csr_array

from urlseen.records.table import Flags, Ints, Table
from urlseen.records.trigrams import frequencies, sets_matrix, sets_of_rows

NEAREST = 6
_RARE_WORDS = 6
_RARE_TRIGRAMS = 3
# A small table can afford a wide window. A large one gets the narrowest, so time per row levels off.
_NARROWEST, _WIDEST = 4, 64
_WINDOW_BUDGET = 400_000
_MOST_PASSES = 12
_SKETCH_BITS = 512
_ROWS_AT_ONCE = 16384


class Nearest:
    """Each row's closest partners so far, judged by a bit sketch of their trigrams."""

    def __init__(self, trigrams: csr_array, frequency: Ints, sides: Flags | None) -> None:
        """With `sides`, partners come only from the other side."""
        rows = trigrams.shape[0]
        self._sides = sides
        self._sketches = _sketch(trigrams, frequency)
        self._window = int(np.clip(_WINDOW_BUDGET // rows, _NARROWEST, _WIDEST))
        self._partners = np.full((rows, NEAREST), -1, np.int32)
        self._closeness = np.full((rows, NEAREST), -1, np.float32)
        self._least = np.full(rows, -1, np.float32)

    def scan(self, order: Ints) -> None:
        """Offer each row in `order` to those just before and after it."""
        for start in range(0, len(order), _ROWS_AT_ONCE):
            rows = order[start : start + _ROWS_AT_ONCE + self._window]
            sketches = np.ascontiguousarray(self._sketches[rows].T)
            sizes = np.bitwise_count(sketches).sum(axis=0, dtype=np.float32) + 1
            for gap in range(1, min(self._window + 1, len(rows))):
                first, second = rows[:-gap], rows[gap:]
                shared = np.bitwise_count(sketches[:, :-gap] & sketches[:, gap:]).sum(axis=0, dtype=np.int16)
                product = sizes[:-gap] * sizes[gap:]
                closeness = (shared - product / _SKETCH_BITS) / np.sqrt(product)
                closeness[first == second] = -1
                if self._sides is not None:
                    closeness[self._sides[first] == self._sides[second]] = -1
                self._offer(first, second, closeness)
                self._offer(second, first, closeness)

    def pairs(self) -> tuple[Ints, Ints]:
        rows, slots = np.nonzero(self._partners >= 0)
        return unique_pairs(rows, self._partners[rows, slots])

    def _offer(self, rows: Ints, partners: Ints, closeness: np.ndarray) -> None:
        better = np.flatnonzero(closeness > self._least[rows])
        better = better[(self._partners[rows[better]] != partners[better, None]).all(axis=1)]
        rows = rows[better]
        slots = self._closeness[rows].argmin(axis=1)
        self._partners[rows, slots] = partners[better]
        self._closeness[rows, slots] = closeness[better]
        self._least[rows] = self._closeness[rows].min(axis=1)


def pair_keys(first: Ints, second: Ints) -> Ints:
    keys: Ints = np.minimum(first, second).astype(np.int64) << 32 | np.maximum(first, second)
    return keys


def unique_pairs(first: Ints, second: Ints) -> tuple[Ints, Ints]:
    """Return each pair once, sorted, with its lower row first."""
    keys = np.sort(pair_keys(first, second))
    keys = keys[np.diff(keys, prepend=-1) != 0]
    return (keys >> 32).astype(np.int32), keys.astype(np.int32)


def orders(table: Table, columns_by_weight: Ints, trigrams: csr_array, frequency: Ints) -> Iterator[Ints]:
    """Yield sequences of rows in which likely duplicates stand close together."""
    words = words_of_rows(table)[1]
    yield _by_rarest(words, frequencies(words), _RARE_WORDS)
    del words
    yield _by_rarest(trigrams, frequency, _RARE_TRIGRAMS)
    columns = columns_by_weight[:_MOST_PASSES]
    for column, following in zip(columns, np.roll(columns, -1), strict=True):
        # Rows that tie on a common value are ordered by the next column, which is a compound key for free.
        filled = np.flatnonzero(table.codes[:, column])
        keys = table.codes[filled, column].astype(np.int64) << 32 | table.codes[filled, following]
        yield filled[np.argsort(keys, kind="stable")]


def words_of_rows(table: Table) -> tuple[list[str], csr_array]:
    """Return the words, and a matrix with a 1 for each one of each row."""
    counts = [text.count(" ") + 1 if text else 0 for text in table.values]
    owners = np.repeat(np.arange(len(counts)), counts)
    numbers: dict[str, int] = collections.defaultdict(itertools.count().__next__)
    words = itertools.chain.from_iterable(map(str.split, table.values))
    members = np.fromiter(map(numbers.__getitem__, words), np.int64, len(owners))
    words_of_values = sets_matrix(owners, members, (len(table.values), len(numbers) + 1))
    return list(numbers), sets_of_rows(table, words_of_values)


def _by_rarest(sets: csr_array, frequency: Ints, count: int) -> Ints:
    """List each row under each of its `count` rarest members that another row has too."""
    ranks = np.empty(len(frequency), np.int64)
    shared = np.flatnonzero(frequency > 1)
    ranks[:] = unshared = len(shared)
    ranks[shared[np.argsort(frequency[shared], kind="stable")]] = np.arange(len(shared))
    listed = []
    for start in range(0, sets.shape[0], _ROWS_AT_ONCE):
        part = sets[start : start + _ROWS_AT_ONCE]
        sizes = np.diff(part.indptr)
        rows = np.repeat(np.arange(start, start + len(sizes)), sizes)
        rarest_first = np.sort(rows << 32 | ranks[part.indices]) & 0xFFFFFFFF
        chosen = (np.arange(len(rows)) - np.repeat(part.indptr[:-1], sizes) < count) & (
            rarest_first < unshared
        )
        listed.append(rarest_first[chosen] << 32 | rows[chosen])
    return np.sort(np.concatenate(listed)).astype(np.int32)


def _sketch(trigrams: csr_array, frequency: Ints) -> np.ndarray:
    """Return a bit for each telling trigram of each row: the rarer ones, thinned out where rows are long."""
    rows = trigrams.shape[0]
    telling = frequency <= max(rows // 20, 50)
    share = _SKETCH_BITS / 3 * rows / max(frequency[telling].sum(), 1)
    telling[int(min(share, 1) * len(telling)) :] = False
    sketches = np.empty((rows, _SKETCH_BITS // 64), np.uint64)
    for start in range(0, rows, _ROWS_AT_ONCE):
        part = trigrams[start : start + _ROWS_AT_ONCE]
        owners = np.repeat(np.arange(part.shape[0]), np.diff(part.indptr))
        bits = np.zeros(part.shape[0] * _SKETCH_BITS, np.bool_)
        bits[(owners * _SKETCH_BITS + part.indices % _SKETCH_BITS)[telling[part.indices]]] = True
        sketches[start : start + _ROWS_AT_ONCE] = np.packbits(bits).view(np.uint64).reshape(part.shape[0], -1)
    return sketches
