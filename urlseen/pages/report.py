"""A comparison as one HTML page: both texts side by side, with their shared passages marked."""

from collections.abc import Iterator
from importlib.resources import files

import jinja2

from urlseen.pages.comparison import Comparison


def render(comparison: Comparison, name: str, source_name: str) -> str:
    template = files(__package__).joinpath("report.html").read_text(encoding="utf-8")
    passages = comparison.passages
    sides = [
        ("a", "b", name, comparison.text, [(p.start, p.end) for p in passages]),
        ("b", "a", source_name, comparison.source_text, [(p.source_start, p.source_end) for p in passages]),
    ]
    columns = []
    for side, other, title, text, ranges in sides:
        pieces = list(_pieces(text, ranges))
        shared = sum(len(piece) for piece, number in pieces if number)
        share = shared / max(len(text), 1)
        columns.append({"side": side, "other": other, "title": title, "pieces": pieces, "share": share})
    environment = jinja2.Environment(autoescape=True)
    return environment.from_string(template).render(comparison=comparison, columns=columns)


def _pieces(text: str, ranges: list[tuple[int, int]]) -> Iterator[tuple[str, int]]:
    """Cut a text into pieces, each with the number of its passage (from 1), or 0.

    Passages can overlap, and marks cannot. Each passage gets one piece, if only an empty one to link to.
    """
    done = 0
    for number, (start, end) in sorted(enumerate(ranges, 1), key=lambda item: item[1]):
        start = max(start, done)
        yield text[done:start], 0
        yield text[start:end], number
        done = max(start, end)
    yield text[done:], 0
