"""Two texts as one HTML page: side by side, with every occurrence of their shared passages marked."""

from collections.abc import Iterator
from typing import NamedTuple

from urlseen.pages.characters import fold, letters
from urlseen.pages.comparison import Comparison
from urlseen.pages.settings import PageSettings
from urlseen.pages.winnowing import Span, Winnowed, shared_both_ways
from urlseen.reports import render

_EXCERPT_CHARACTERS = 60
_SIDES = "ab"

Range = tuple[int, int]


class Side(NamedTuple):
    title: str
    text: str


class _Passage(NamedTuple):
    excerpt: str
    # Where it occurs on each side.
    ranges: tuple[list[Range], list[Range]]


def excerpt(text: str, characters: int = _EXCERPT_CHARACTERS) -> str:
    text = " ".join(text.split())
    return text if len(text) <= characters else text[:characters] + "…"


def verdict(comparison: Comparison) -> str:
    return "near-duplicates" if comparison.duplicate else f"different pages: {comparison.reason}"


def of_comparison(
    comparison: Comparison, titles: tuple[str, str], settings: PageSettings, gap: int = 0, min_length: int = 0
) -> bytes:
    sides = Side(titles[0], comparison.text), Side(titles[1], comparison.source_text)
    page, source = (Winnowed(side.text, settings.k, settings.window) for side in sides)
    headline = f"Similarity {comparison.similarity:.3f} ({verdict(comparison)})"
    return side_by_side(headline, sides, (page, source), shared_both_ways(page, source, gap, min_length))


def side_by_side(
    headline: str, sides: tuple[Side, Side], winnowed: tuple[Winnowed, Winnowed], spans: list[Span]
) -> bytes:
    passages = _passages(sides[0].text, spans)
    columns = [
        {
            "title": side.title,
            "pieces": _pieces(side.text, _SIDES[n], [passage.ranges[n] for passage in passages]),
            "share": winnowed[n].share([found for passage in passages for found in passage.ranges[n]]),
        }
        for n, side in enumerate(sides)
    ]
    return b"".join(render("side_by_side.html", headline=headline, passages=passages, columns=columns))


def _passages(text: str, spans: list[Span]) -> list[_Passage]:
    """Gather the spans that have the same letters."""
    alike: dict[bytes, list[Span]] = {}
    for span in spans:
        alike.setdefault(letters(fold(text[span.start : span.end])[0])[0].tobytes(), []).append(span)
    return [
        _Passage(
            excerpt(text[same[0].start : same[0].end]),
            (sorted({span[:2] for span in same}), sorted({span[2:] for span in same})),
        )
        for same in alike.values()
    ]


def _pieces(text: str, side: str, passages: list[list[Range]]) -> Iterator[tuple[str, int, str]]:
    """Cut a text into pieces, each with the number of its passage (from 1) and its anchor, or with 0.

    Passages can overlap, and marks cannot. Each occurrence gets one piece, if only an empty one to link to.
    """
    marks = [
        (start, end, number, f"{side}{number}-{occurrence}")
        for number, ranges in enumerate(passages, 1)
        for occurrence, (start, end) in enumerate(ranges, 1)
    ]
    done = 0
    for start, end, number, anchor in sorted(marks):
        start = max(start, done)
        yield text[done:start], 0, ""
        yield text[start:end], number, anchor
        done = max(start, end)
    yield text[done:], 0, ""
