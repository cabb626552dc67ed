"""Turns scored pairs into clusters, strongest first, without letting chains snowball."""

import collections
import heapq
from collections.abc import Callable, Iterable, Iterator
from typing import NamedTuple, Self

import numpy as np
from scipy.sparse import csr_array
from scipy.sparse.csgraph import connected_components, minimum_spanning_tree

from urlseen.files.sheet import Sheet, as_string
from urlseen.records.candidates import pair_keys, unique_pairs
from urlseen.records.table import Flags, Floats, Ints
from urlseen.records.text import is_missing

# Every pair in a group of this many rows is scored. In a larger one, each row meets a few spread over it.
_WHOLE_GROUP = 40
_SAMPLED_PARTNERS = 4
_ROUNDS = 4


class Pairs(NamedTuple):
    first: Ints
    second: Ints
    scores: Floats

    @classmethod
    def joined(cls, parts: Iterable[Self]) -> Self:
        return cls(*map(np.concatenate, zip(*parts, strict=True)))

    def where(self, chosen: Flags | Ints) -> Self:
        return type(self)(self.first[chosen], self.second[chosen], self.scores[chosen])

    def of_one_kind(self, kinds: Ints) -> Self:
        return self.where(kinds[self.first] == kinds[self.second])

    def tuples(self) -> Iterator[tuple[int, int, float]]:
        return zip(self.first.tolist(), self.second.tolist(), self.scores.tolist(), strict=True)

    def strongest_first(self) -> Self:
        return self.where(np.argsort(-self.scores, kind="stable"))


def components(rows: int, first: Ints, second: Ints) -> Ints:
    graph = csr_array((np.ones(len(first), np.bool_), (first, second)), (rows, rows))
    labels: Ints = connected_components(graph, directed=False)[1]
    return labels


def in_order(labels: Ints) -> Ints:
    """Number the clusters from 0, in the order of their first rows."""
    _, first_rows, by_value = np.unique(labels, return_index=True, return_inverse=True)
    ordered: Ints = np.argsort(np.argsort(first_rows))[by_value]
    return ordered


def link_scores(rows: int, pairs: Pairs) -> Floats:
    """Return the score at which each row would be merged away as a threshold fell: the spanning forest's."""
    pairs = pairs.where(pairs.scores > 0)
    ends = pairs.first.astype(np.int32), pairs.second.astype(np.int32)  # Older SciPy takes no wider ones.
    distances = csr_array((2 - pairs.scores.astype(np.float64), ends), (rows, rows))
    scores: Floats = 2 - minimum_spanning_tree(distances, overwrite=True).data
    return scores


def cluster(
    rows: int, pairs: Pairs, threshold: float, score: Callable[[Ints, Ints], Floats]
) -> tuple[Ints, Pairs]:
    """Return each row's cluster, and the scored pairs that reach the threshold.

    Candidates are near neighbours, so a chain's far ends were never compared. Each round therefore
    scores more pairs inside the groups so far, and clusters again.
    """
    pairs = pairs.where(pairs.scores >= threshold)
    labels = components(rows, pairs.first, pairs.second)
    for round in range(_ROUNDS):
        first, second = _pairs_within(labels)
        unscored = ~np.isin(
            pair_keys(first, second), pair_keys(pairs.first, pairs.second), assume_unique=True
        )
        if round and not unscored.any():
            break
        added = Pairs(first[unscored], second[unscored], score(first[unscored], second[unscored]))
        pairs = Pairs.joined([pairs, added])
        before = labels
        labels = _merge(rows, pairs, threshold)
        if labels.max() == before.max():
            break
    return labels, pairs.where(pairs.scores >= threshold)


def _pairs_within(labels: Ints) -> tuple[Ints, Ints]:
    sizes = np.bincount(labels)
    members = np.argsort(labels, kind="stable")
    members = members[sizes[labels[members]] > 1]
    groups = labels[members]
    size, start = sizes[groups], np.searchsorted(groups, groups)
    place = np.arange(len(members)) - start
    counts = np.where(size <= _WHOLE_GROUP, size // 2, _SAMPLED_PARTNERS)
    owners = np.repeat(np.arange(len(members)), counts)
    turns = np.arange(len(owners)) - np.repeat(np.cumsum(counts) - counts, counts)
    size = size[owners]
    steps = np.where(size <= _WHOLE_GROUP, turns + 1, np.random.default_rng(0).integers(1, size))
    return unique_pairs(members[owners], members[start[owners] + (place[owners] + steps) % size])


def _merge(rows: int, pairs: Pairs, threshold: float) -> Ints:
    """Join the two clusters whose scored cross pairs have the best mean, while that reaches the threshold."""
    between: dict[int, dict[int, tuple[float, int]]] = {}
    queue = []
    for a, b, score in pairs.tuples():
        between.setdefault(a, {})[b] = between.setdefault(b, {})[a] = (score, 1)
        if score >= threshold:
            queue.append((-score, a, b))
    heapq.heapify(queue)

    merges = []
    while queue:
        negated, kept, gone = heapq.heappop(queue)
        total, count = between[kept].get(gone, (-np.inf, 1))
        if total / count != -negated:
            continue  # one of the two has changed since this was queued
        if len(between[kept]) < len(between[gone]):
            kept, gone = gone, kept
        merges.append((kept, gone))
        del between[kept][gone], between[gone][kept]
        for other, (total, count) in between[gone].items():
            known_total, known_count = between[kept].get(other, (0, 0))
            total, count = total + known_total, count + known_count
            between[kept][other] = between[other][kept] = (total, count)
            del between[other][gone]
            if total / count >= threshold:
                heapq.heappush(queue, (-total / count, kept, other))
        between[gone] = {}

    return components(rows, *np.array(merges, np.int64).reshape(-1, 2).T)


class Joins(NamedTuple):
    """The row through which each row joined its cluster, and their score. A root has itself, and 1."""

    through: list[int]
    scores: list[float]


def joins(labels: Ints, roots: Iterable[int], places: Ints, pairs: Pairs) -> Joins:
    """Grow each cluster from its root along the strongest pairs. `pairs` are of the rows' `places`."""
    found = Joins(list(range(len(labels))), [1.0] * len(labels))
    is_merged = np.bincount(labels)[labels] > 1
    waiting: dict[tuple[int, int], list[int]] = collections.defaultdict(list)
    for row, label, place in np.column_stack((np.arange(len(labels)), labels, places))[is_merged].tolist():
        waiting[label, place].append(row)
    neighbours = collections.defaultdict(list)
    for a, b, score in pairs.tuples():
        neighbours[a].append((-score, b))
        neighbours[b].append((-score, a))
    for root in filter(is_merged.__getitem__, roots):
        label, queue = int(labels[root]), [(-1.0, int(places[root]), root)]
        while queue:
            negated, place, through = heapq.heappop(queue)
            if rows := waiting.pop((label, place), None):
                first = through if through in rows else rows[0]
                for row in rows:
                    found.through[row], found.scores[row] = (
                        (through, -negated) if row == first else (first, 1)
                    )
                for negated, other in neighbours[place]:
                    heapq.heappush(queue, (negated, other, first))
    return found


def representatives(sheet: Sheet, codes: Ints, labels: Ints) -> list[int]:
    """Return of each cluster the row whose values most of the others share, in rising order."""
    merged = np.bincount(labels)[labels] > 1
    rows = np.flatnonzero(merged)
    votes, usual = np.zeros((2, len(rows)), np.int64)
    for column in codes.T:
        _, value, counts = np.unique(
            pair_keys(labels[rows], column[rows] + len(labels)), return_inverse=True, return_counts=True
        )
        votes += (counts[value] - 1) * (column[rows] > 0)
        # Between two spellings, one that other things have too is less likely to be the slip.
        usual += (np.bincount(column)[column[rows]] > counts[value]) & (column[rows] > 0)
    best: dict[int, tuple[tuple[int, int, int, int, list[str]], int]] = {}
    for row, label, agreed, known in np.column_stack((rows, labels[rows], votes, usual)).tolist():
        cells = [cell for cell in map(as_string, sheet.rows[row]) if not is_missing(cell)]
        # The text itself breaks the last tie, so that the order of the rows does not.
        merit = agreed, len(cells), known, sum(map(len, cells)), cells
        if label not in best or merit > best[label][0]:
            best[label] = merit, row
    return sorted(np.flatnonzero(~merged).tolist() + [row for _, row in best.values()])
