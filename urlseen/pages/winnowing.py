"""Passages that two texts share (Schleimer, Wilkerson and Aiken, Winnowing, 2003)."""

from collections.abc import Collection
from itertools import compress
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from urlseen.api.matches import Passage
from urlseen.pages.characters import Units, fold, letters
from urlseen.pages.kernel import loops
from urlseen_bloom.errors import InvalidInput


class Span(NamedTuple):
    start: int
    end: int
    source_start: int
    source_end: int


def fingerprints(text: Units, k: int, window: int) -> tuple[NDArray[np.uint64], NDArray[np.uint32]]:
    """Return the hashes that winnowing keeps, and their positions."""
    hashes = np.frombuffer(loops.gram_hashes(text, k), np.uint64)
    positions = np.frombuffer(loops.winnow(hashes, window), np.uint32)
    return hashes.take(positions), positions


class Winnowed:
    """A text's letters and fingerprints, with the way back to its characters."""

    def __init__(self, text: str, k: int, window: int) -> None:
        self.k, self.window = k, window
        units, places = fold(text)
        self.letters, kept = letters(units)
        self.places = kept if places is None else places.take(kept)
        self.hashes, self.positions = fingerprints(self.letters, k, window)

    def ignore(self, boilerplate: Collection[int]) -> None:
        """Drop these fingerprints, and those near them, which hold some of the same letters."""
        if not boilerplate:
            return
        common = self.positions[np.isin(self.hashes, np.fromiter(boilerplate, np.uint64))].astype(np.intp)
        positions, reach = self.positions.astype(np.intp), self.k + self.window
        far = common.searchsorted(positions - reach) == common.searchsorted(positions + reach)
        self.hashes, self.positions = self.hashes[far], self.positions[far]

    def letters_in(self, ranges: Collection[tuple[int, int]]) -> int:
        """Return how many letters lie in these ranges of characters, which may overlap."""
        count = reached = 0
        for start, end in self.places.searchsorted(sorted(ranges)).tolist():
            count += max(end - max(start, reached), 0)
            reached = max(reached, end)
        return count

    def share(self, ranges: Collection[tuple[int, int]]) -> float:
        return self.letters_in(ranges) / max(len(self.letters), 1)

    def passages(self, id: str, source: "Winnowed", gap: int, min_length: int) -> list[Passage]:
        return [Passage(id, *span) for span in self.spans(source, gap, min_length)]

    def spans(self, source: "Winnowed", gap: int, min_length: int) -> list[Span]:
        spans = _join(self._runs(source), gap) if gap else self._runs(source)
        # A shorter match is found only by chance, and is mostly a stock phrase.
        ends = self.places.searchsorted([span.end for span in spans])
        certain = ends - self.places.searchsorted([span.start for span in spans]) >= self.k + self.window - 1
        return [span for span in compress(spans, certain) if span.end - span.start >= min_length]

    def _runs(self, source: "Winnowed") -> list[Span]:
        order = np.argsort(source.hashes, kind="stable")
        hashes = source.hashes.take(order)
        first, end = hashes.searchsorted(self.hashes), hashes.searchsorted(self.hashes, "right")
        seeds = np.column_stack([self.positions, first, end])[first < end].astype(np.uint32)
        occurrences = source.positions.take(order)
        packed = loops.shared_runs(self.letters, source.letters, seeds, occurrences, self.k, self.window)
        runs = np.frombuffer(packed, np.uint32).reshape(-1, 3).astype(np.intp)
        start, end, source_start = _outermost(runs).T
        columns = [
            self.places[start],
            self.places[end - 1] + 1,
            source.places[source_start],
            source.places[source_start + end - start - 1] + 1,
        ]
        return [Span(*row) for row in np.column_stack(columns).tolist()]


def shared_both_ways(page: Winnowed, source: Winnowed, gap: int, min_length: int) -> list[Span]:
    """Return spans for every occurrence in both texts. One way alone names only one in the source."""
    if not (spans := page.spans(source, gap, min_length)):
        return []
    starts, ends = np.array(sorted(span[2:] for span in spans)).T
    reached = np.maximum.accumulate(ends)
    for start, end, page_start, page_end in source.spans(page, gap, min_length):
        if not (before := starts.searchsorted(start, "right")) or reached[before - 1] < end:
            spans.append(Span(page_start, page_end, start, end))
    return sorted(spans)


def check_passage_options(gap: int, min_length: int) -> None:
    for name, value in (("gap", gap), ("min_length", min_length)):
        if not isinstance(value, int) or value < 0:
            raise InvalidInput(f"`{name}` must be a number of characters, 0 or more, not {value!r:.40}.")


def _outermost(runs: NDArray[np.intp]) -> NDArray[np.intp]:
    """Sort runs, and drop those inside another."""
    runs = runs[np.lexsort((-runs[:, 1], runs[:, 0]))]
    reached = np.maximum.accumulate(runs[:, 1])
    outermost: NDArray[np.intp] = runs[np.diff(reached, prepend=0) > 0]
    return outermost


def _join(spans: list[Span], gap: int) -> list[Span]:
    """Join spans that lie within `gap` characters of each other in both texts, in whatever order."""
    joined = []
    groups = [spans] if spans else []
    while groups:
        group = groups.pop()
        parts = _split([span[:2] for span in group], gap)
        if len(parts) == 1:
            parts = _split([span[2:] for span in group], gap)
        if len(parts) > 1:
            groups += [[group[index] for index in part] for part in parts]
        else:
            starts, ends, source_starts, source_ends = zip(*group, strict=True)
            joined.append(Span(min(starts), max(ends), min(source_starts), max(source_ends)))
    return sorted(joined)


def _split(ranges: list[tuple[int, int]], gap: int) -> list[list[int]]:
    """Group the indices of ranges that follow each other within `gap`."""
    parts: list[list[int]] = []
    reached = 0
    for index in sorted(range(len(ranges)), key=ranges.__getitem__):
        start, end = ranges[index]
        if not parts or start - reached > gap:
            parts.append([])
        parts[-1].append(index)
        reached = max(reached, end)
    return parts
