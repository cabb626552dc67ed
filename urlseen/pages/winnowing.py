"""Passages that two texts share (Schleimer, Wilkerson and Aiken, Winnowing, 2003).

A *letter* is what is compared: a folded letter or digit of prose, or a token of source code.
"""

import bisect
import functools
import itertools
import re
import struct
from collections.abc import Collection, Iterable
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from urlseen.api.matches import Passage
from urlseen.pages.characters import Places, Units, fold, letters
from urlseen.pages.kernel import loops
from urlseen_bloom.errors import InvalidInput

Range = tuple[int, int]
# A start and an end in the page, and a start in the source, counted in letters.
_Run = tuple[int, int, int]
_RUN = struct.Struct("=3I")
_ONES = re.compile(b"\1+")


class Span(NamedTuple):
    start: int
    end: int
    source_start: int
    source_end: int


class Tokens(NamedTuple):
    """A symbol for each token of a text, and the characters that it stands for."""

    symbols: Units
    starts: Places
    ends: Places


def gram_hashes(text: Units, k: int) -> NDArray[np.uint64]:
    return np.frombuffer(loops.gram_hashes(text, k), np.uint64)


def fingerprints(text: Units, k: int, window: int) -> tuple[NDArray[np.uint64], NDArray[np.uint32]]:
    """Return the hashes that winnowing keeps, and their positions."""
    hashes = gram_hashes(text, k)
    positions = np.frombuffer(loops.winnow(hashes, window), np.uint32)
    return hashes.take(positions), positions


class Winnowed:
    """A text's letters and fingerprints, with the way back to its characters.

    Letters can be *ignored*. They are then in no passage, and count toward neither side of a share.
    """

    def __init__(self, text: str | Tokens, k: int, window: int) -> None:
        self.k, self.window = k, window
        # A shorter match is found only by chance, and is mostly a stock phrase.
        self.shortest = k + window - 1
        self._ends: Places | None = None
        if isinstance(text, str):
            units, places = fold(text)
            self.letters, kept = letters(units)
            self._starts = kept if places is None else places.take(kept)
        else:
            self.letters, self._starts, self._ends = text
        self.hashes, self.positions = fingerprints(self.letters, k, window)
        self._counts = b"\1" * len(self.letters)  # 0 for an ignored letter
        self.counted = len(self.letters)

    def ignore(self, starts: NDArray[np.integer], length: int) -> None:
        """Ignore `length` letters from each of these positions."""
        if not len(starts):
            return
        size, starts = len(self.letters), starts.astype(np.intp)
        opened, closed = (
            np.bincount(at.clip(0, size), minlength=size + 1) for at in (starts, starts + length)
        )
        counts = np.frombuffer(self._counts, np.bool_) & (np.cumsum(opened - closed)[:size] == 0)
        before = np.concatenate([[0], np.cumsum(counts)])
        is_whole = before[self.positions + self.k] - before[self.positions] == self.k
        self.hashes, self.positions = self.hashes[is_whole], self.positions[is_whole]
        self._counts, self.counted = counts.tobytes(), int(before[-1])
        vars(self).pop("_by_hash", None)

    def ignore_boilerplate(self, marks: Collection[int]) -> None:
        """Ignore these fingerprints with their windows, in which the boilerplate may go on unmarked."""
        if marks:
            common = self.positions[np.isin(self.hashes, np.fromiter(marks, np.uint64))].astype(np.intp)
            self.ignore(common - (self.window - 1), self.k + 2 * (self.window - 1))

    def ignored(self) -> list[Range]:
        """Return the ranges of characters that are ignored."""
        edges = np.flatnonzero(np.diff(np.frombuffer(self._counts, np.bool_), prepend=True, append=True))
        return [self._characters(start, end) for start, end in edges.reshape(-1, 2).tolist()]

    def in_letters(self, ranges: Iterable[Range]) -> list[Range]:
        """Return the letters that lie in each of these ranges of characters."""
        edges = self._starts.searchsorted([*itertools.chain(*ranges)]).tolist()
        return list(zip(edges[::2], edges[1::2], strict=True))

    def letters_in(self, ranges: Iterable[Range]) -> int:
        """Return how many letters count in these ranges of characters, which may overlap."""
        count = reached = 0
        for start, end in self.in_letters(sorted(ranges)):
            count += self._counts.count(1, max(start, reached), end)
            reached = max(reached, end)
        return count

    def passages(self, id: str, source: "Winnowed", gap: int, min_length: int) -> list[Passage]:
        return [Passage(id, *span) for span in self.spans(source, gap, min_length)]

    def spans(self, source: "Winnowed", gap: int, min_length: int) -> list[Span]:
        if 0 < len(self.letters) < self.shortest and np.array_equal(self.letters, source.letters):
            # No stock phrase, however short: it is all that both texts have.
            runs, shortest = [(0, len(self.letters), 0)], 0
        else:
            runs, shortest = self._runs(source), self.shortest
        spans = []
        for run in runs:
            pieces = self._cut(source, run)
            if gap or sum(end - start for start, end, _ in pieces) >= shortest:
                spans += [
                    Span(*self._characters(start, end), *source._characters(at, at + end - start))
                    for start, end, at in pieces
                ]
        if gap:
            spans = [span for span in _join(spans, gap) if self.letters_in([span[:2]]) >= shortest]
        return sorted(span for span in spans if span.end - span.start >= min_length)

    @functools.cached_property
    def _by_hash(self) -> tuple[NDArray[np.uint64], NDArray[np.uint32]]:
        order = np.argsort(self.hashes, kind="stable")
        return self.hashes.take(order), self.positions.take(order)

    def _runs(self, source: "Winnowed") -> list[_Run]:
        """Return the runs of equal letters in order, without those that lie inside another."""
        hashes, occurrences = source._by_hash
        seeds = np.empty((len(self.hashes), 3), np.uint32)
        seeds[:, 0] = self.positions
        seeds[:, 1] = first = hashes.searchsorted(self.hashes)
        seeds[:, 2] = end = hashes.searchsorted(self.hashes, "right")
        seeds = seeds.compress(first < end, axis=0)
        packed = loops.shared_runs(self.letters, source.letters, seeds, occurrences, self.k, self.window)
        runs: list[_Run] = []
        for run in sorted(_RUN.iter_unpack(packed), key=lambda run: (run[0], -run[1])):
            if not runs or run[1] > runs[-1][1]:
                runs.append(run)
        return runs

    def _cut(self, source: "Winnowed", run: _Run) -> list[_Run]:
        """Return the pieces of a run that neither text ignores."""
        start, end, source_start = run
        ours, theirs = self._counts[start:end], source._counts[source_start : source_start + end - start]
        if 0 not in ours and 0 not in theirs:
            return [run]
        both = (int.from_bytes(ours) & int.from_bytes(theirs)).to_bytes(len(ours))
        return [(start + m.start(), start + m.end(), source_start + m.start()) for m in _ONES.finditer(both)]

    def _characters(self, start: int, end: int) -> Range:
        last = self._starts.item(end - 1) + 1 if self._ends is None else self._ends.item(end - 1)
        return self._starts.item(start), last


class Shared(NamedTuple):
    """The figures of a pair, as every table, view and terminal gives them. The page's come first."""

    # For each distinct passage, where it occurs in each text.
    passages: list[tuple[list[Range], list[Range]]]
    letters: tuple[int, int]
    shares: tuple[float, float]


def shared_both_ways(page: Winnowed, source: Winnowed, gap: int, min_length: int) -> Shared:
    """Find every occurrence in both texts. One way alone names only one in the source."""
    if not (spans := page.spans(source, gap, min_length)):
        return Shared([], (0, 0), (0, 0))
    starts, ends = zip(*sorted(span[2:] for span in spans), strict=True)
    reached = list(itertools.accumulate(ends, max))
    for start, end, page_start, page_end in source.spans(page, gap, min_length):
        if not (before := bisect.bisect_right(starts, start)) or reached[before - 1] < end:
            spans.append(Span(page_start, page_end, start, end))
    spans.sort()
    alike: dict[bytes, list[Span]] = {}
    for span, (start, end) in zip(spans, page.in_letters(span[:2] for span in spans), strict=True):
        alike.setdefault(page.letters[start:end].tobytes(), []).append(span)
    ours, theirs = page.letters_in(s[:2] for s in spans), source.letters_in(s[2:] for s in spans)
    return Shared(
        [(sorted({s[:2] for s in same}), sorted({s[2:] for s in same})) for same in alike.values()],
        (ours, theirs),
        (ours / page.counted, theirs / source.counted),
    )


def check_passage_options(gap: int, min_length: int) -> None:
    for name, value in (("gap", gap), ("min_length", min_length)):
        if not isinstance(value, int) or value < 0:
            raise InvalidInput(f"`{name}` must be a number of characters, 0 or more, not {value!r:.40}.")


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
