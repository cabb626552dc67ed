"""IWM as Zhou and Zhou published it (Journal of Computer Applications, 2013), and RGM, its baseline."""

import collections
import functools
import os
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor

import numpy as np
from rapidfuzz.distance import Levenshtein, Prefix
from rapidfuzz.process import cpdist

from urlseen import interrupts
from urlseen.records.candidates import unique_pairs
from urlseen.records.default_method import Progress
from urlseen.records.merging import Pairs
from urlseen.records.table import Floats, Ints, Table

THRESHOLD = 0.8
QUEUE_LENGTH = 10
_PREFIX_LENGTH = 3
_LARGEST_GROUP = 100
_PAIRS_AT_ONCE = 50_000
_ROUNDING = 1e-9


class Matcher:
    """The weighted mean, over the fields, of 1 − edit distance / longer length."""

    def __init__(self, table: Table, weights: Floats, threshold: float, length_filter: bool = True) -> None:
        self.table, self.weights = table, weights
        self._least, self._length_filter = threshold - _ROUNDING, length_filter
        self._lengths = np.fromiter(map(len, table.values), np.int32, len(table.values))
        self.distances_computed: list[int] = []  # a list, as threads may append at once

    def matches(self, first: Ints, second: Ints) -> Pairs:
        """Return the pairs that reach the threshold."""
        scores = np.empty(len(first))
        for start in range(0, len(first), _PAIRS_AT_ONCE):
            some = slice(start, start + _PAIRS_AT_ONCE)
            scores[some] = self._scores(self.table.codes[first[some]], self.table.codes[second[some]])
        return Pairs(first, second, scores).where(scores >= self._least)

    def _scores(self, a: Ints, b: Ints) -> Floats:
        """Return each score or, once the threshold is out of reach, a bound on it."""
        lengths_a, lengths_b = self._lengths[a], self._lengths[b]
        longer = np.maximum(np.maximum(lengths_a, lengths_b), 1)
        # A distance is at least the difference in length.
        least_losses = np.abs(lengths_a - lengths_b) / longer * self.weights
        best: Floats = 1 - least_losses.sum(axis=1)
        for column in np.argsort(-self.weights, kind="stable"):
            in_reach = best >= self._least if self._length_filter else True
            open = np.flatnonzero(in_reach & (a[:, column] != b[:, column]))
            texts_a, texts_b = (self.table.values[codes[open, column]].tolist() for codes in (a, b))
            losses = cpdist(texts_a, texts_b, scorer=Levenshtein.distance) / longer[open, column]
            best[open] -= losses * self.weights[column] - least_losses[open, column]
            self.distances_computed.append(len(open))
        return best


def iwm_pairs(matcher: Matcher, progress: Progress) -> Pairs:
    """Run one sorted pass for each field, in parallel, and return the matches of them all."""
    columns = range(matcher.table.codes.shape[1])
    passes = []
    with interrupts.deferred() as stop_if_asked, ThreadPoolExecutor(os.cpu_count()) as threads:
        for found in threads.map(functools.partial(_sorted_pass, matcher), columns):
            stop_if_asked()
            passes.append(found)
            progress("sorted passes", len(passes) / len(columns))
    return matcher.matches(*unique_pairs(*np.concatenate(passes).T))


def _sorted_pass(matcher: Matcher, column: int) -> Ints:
    """Return the pairs of rows that one pass joins.

    The queue nearly always holds the rows just before, so those are compared beforehand, in bulk. The scan
    takes an older representative for no match and notes it; if one does match, the scan is run again.
    """
    order = np.argsort(matcher.table.codes[:, column], kind="stable")
    places = np.argsort(order)
    matching: dict[int, set[int]] = collections.defaultdict(set)

    def compare(earlier: Ints, later: Ints) -> int:
        found = matcher.matches(order[earlier], order[later])
        for first, second in zip(places[found.first].tolist(), places[found.second].tolist(), strict=True):
            matching[second].add(first)
        return len(found.first)

    for gap in range(1, QUEUE_LENGTH + 1):
        compare(np.arange(len(order) - gap), np.arange(gap, len(order)))
    compared: set[tuple[int, int]] = set()
    while True:
        joins, older = _scan(len(order), matching)
        if not compare(*np.array(list(older - compared), np.int64).reshape(-1, 2).T):
            return order[np.array(joins, np.int64).reshape(-1, 2)]
        compared |= older


def _scan(rows: int, matching: dict[int, set[int]]) -> tuple[list[tuple[int, int]], set[tuple[int, int]]]:
    queue: collections.deque[int] = collections.deque(maxlen=QUEUE_LENGTH)
    joins, older = [], set()
    for place in range(rows):
        if queue and (place in matching or place - queue[-1] > QUEUE_LENGTH):
            for representative in queue:
                if representative in matching.get(place, ()):
                    joins.append((representative, place))
                    queue.remove(representative)
                    break
                if place - representative > QUEUE_LENGTH:
                    older.add((representative, place))
        queue.appendleft(place)
    return joins, older


def rgm_pairs(matcher: Matcher, progress: Progress) -> Pairs:
    """Compare all pairs within groups that share a prefix of the key: the fields in order of rank."""
    table = matcher.table
    by_rank = table.codes[:, np.argsort(-matcher.weights, kind="stable")]
    order = np.lexsort(by_rank.T[::-1])
    keys = ["\n".join(texts) for texts in table.values[by_rank[order]]]
    groups = _prefix_groups(cpdist(keys[:-1], keys[1:], scorer=Prefix.similarity))
    found = [matcher.matches(order[first], order[second]) for first, second in _within(groups, progress)]
    return Pairs.joined(found)


def _prefix_groups(common_lengths: Ints) -> Ints:
    """Number the groups of sorted keys. One that is too large to compare is split by a longer prefix."""
    length = _PREFIX_LENGTH
    starts_group = np.concatenate(([True], common_lengths < length))
    while True:
        groups = np.cumsum(starts_group)
        inside_large = (np.bincount(groups)[groups] > _LARGEST_GROUP) & ~starts_group
        if not inside_large.any():
            return groups
        length = int(common_lengths[inside_large[1:]].min()) + 1
        starts_group[1:] |= inside_large[1:] & (common_lengths < length)


def _within(groups: Ints, progress: Progress) -> Iterator[tuple[Ints, Ints]]:
    for gap in range(1, _LARGEST_GROUP):
        progress("comparing groups", gap / _LARGEST_GROUP)
        first = np.flatnonzero(groups[:-gap] == groups[gap:])
        yield first, first + gap
