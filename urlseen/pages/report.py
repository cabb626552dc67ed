"""The evidence for a pair: as lines for a terminal, and side by side with every passage marked.

Both take their figures from one `Pair`, and spell them here, so they cannot disagree.
"""

import bisect
import itertools
import re
from collections import defaultdict
from collections.abc import Iterator
from typing import NamedTuple

from urlseen.pages.comparison import Pair
from urlseen.pages.search import Text
from urlseen.pages.winnowing import Range
from urlseen.reports import render

_EXCERPT_CHARACTERS = 60
_LINE_END = re.compile(r"\r\n?|\n")


class _Piece(NamedTuple):
    """A stretch of text in which no mark starts or ends."""

    text: str
    # The number of each passage that covers it, with that of the occurrence; both from 1, the shortest first.
    marks: list[tuple[int, int]]
    is_ignored: bool
    # The name of the file that starts here.
    heading: str


class _Side:
    """One text of a pair."""

    def __init__(self, pair: Pair, side: int) -> None:
        self._document: Text = pair.texts[side]
        self._winnowed = pair.winnowed[side]
        self.title, self.text = self._document.id, self._document.decoded()
        self.is_code = pair.search.is_code
        self.occurrences = [passage[side] for passage in pair.shared.passages]
        self._lines = [0, *(end.end() for end in _LINE_END.finditer(self.text))] if self.is_code else []
        self.share = f"{percent(pair.shared.shares[side])} in shared passages"
        unit, shortest = "tokens" if self.is_code else "letters", self._winnowed.shortest
        if not self.occurrences and any(one.counted < shortest for one in pair.winnowed):
            self.share = f"{self._winnowed.counted:,} {unit}, and a passage needs {shortest} on each side"

    def where(self, found: Range) -> str:
        """Name a range as its reader would look for it: by characters in prose, and by lines in code."""
        if not self.is_code:
            return f"{found[0]}-{found[1]}"
        files = self._document.files
        name, start = (
            files[bisect.bisect(files, found[0], key=lambda file: file[1]) - 1] if files else ("", 0)
        )
        top, first, last = (bisect.bisect(self._lines, at) - 1 for at in (start, found[0], found[1] - 1))
        lines = f"line {first - top + 1}" if first == last else f"lines {first - top + 1}-{last - top + 1}"
        return f"{name} {lines}".lstrip()

    def ignored(self) -> list[Range]:
        return [(start, end) for start, end in self._winnowed.ignored() if start < end]

    def pieces(self) -> Iterator[_Piece]:
        """Cut the text wherever a passage starts or ends, since passages can overlap and marks cannot."""
        edges = defaultdict[int, set[tuple[int, int, int]]](set)
        for number, ranges in enumerate([self.ignored(), *self.occurrences]):
            for occurrence, (start, end) in enumerate(ranges, 1):
                for edge in (start, end):
                    edges[edge].add((end - start, number, occurrence))
        headings = {start: name for name, start in self._document.files}
        covering: set[tuple[int, int, int]] = set()
        for start, end in itertools.pairwise(sorted({0, *edges, *headings, len(self.text)})):
            covering ^= edges[start]
            marks = [(number, occurrence) for _, number, occurrence in sorted(covering) if number]
            yield _Piece(self.text[start:end], marks, len(marks) < len(covering), headings.get(start, ""))


def excerpt(text: str, characters: int = _EXCERPT_CHARACTERS) -> str:
    text = " ".join(text.split())
    return text if len(text) <= characters else text[:characters] + "…"


def figure(similarity: float, threshold: float) -> str:
    """Spell a similarity with three decimals, or with more if rounding would carry it to the other side."""
    for decimals in range(3, 17):
        shown = round(similarity, decimals)
        if all((shown >= line) == (similarity >= line) for line in (threshold, 1)):
            break
    return f"{shown:.{decimals}f}"


def percent(share: float) -> str:
    """Spell a share so that only nothing is 0.0%, and only all is 100.0%."""
    return f"{min(max(round(share, 4), 0.001), 0.999) if 0 < share < 1 else share:.1%}"


def verdict(pair: Pair, similarity: float, reason: str) -> str:
    different = "different code" if pair.search.is_code else "different pages"
    outcome = f"{different}: {reason}" if reason else "near-duplicates"
    return f"{figure(similarity, pair.search.settings.threshold)} ({outcome})"


def describe(pair: Pair) -> Iterator[str]:
    a, b = _Side(pair, 0), _Side(pair, 1)
    yield f"passages: {len(a.occurrences)}"
    for ours, theirs in pair.shared.passages:
        where = f"A {', '.join(map(a.where, ours))} = B {', '.join(map(b.where, theirs))}"
        # As literals, so that control characters in a page or a file's name cannot drive the terminal.
        yield f"  {repr(where)[1:-1]}  {excerpt(a.text[slice(*ours[0])])!r}"
    yield f"A: {a.share}"
    yield f"B: {b.share}"


def side_by_side(headline: str, pair: Pair, fates: tuple[str, str] = ("", "")) -> bytes:
    """`fates` says what became of each text, such as "dropped"."""
    sides = _Side(pair, 0), _Side(pair, 1)
    excerpts = [excerpt(sides[0].text[slice(*ranges[0])]) for ranges in sides[0].occurrences]
    return b"".join(
        render("side_by_side.html", headline=headline, excerpts=excerpts, sides=sides, fates=fates)
    )
