"""The HTML page on which a user judges a run: the weights, the histogram, and the least certain merges."""

import collections
import heapq
import math
import re
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import jinja2
from rapidfuzz.distance import Levenshtein

from urlseen.records.batch import Clusters, Findings, Links
from urlseen.records.sheet import Sheet, cell_text
from urlseen.records.text import IDEOGRAPHS
from urlseen_bloom.files import atomic_file

_GROUPS_SHOWN = 50
_ROWS_SHOWN = 8
_CHARACTERS_SHOWN = 300
_TOKEN = re.compile(rf"[{IDEOGRAPHS}]|[^\W{IDEOGRAPHS}]+|.", re.DOTALL)

# A piece of a cell, and whether the row that it is compared with lacks it.
Piece = tuple[str, bool]


class Line(NamedTuple):
    label: str
    cells: list[list[Piece]]


class Group(NamedTuple):
    score: float
    names: list[str]
    lines: list[Line]
    more: int


def write_clusters_report(path: Path, title: str, sheet: Sheet, found: Clusters) -> None:
    members = collections.defaultdict(list)
    for row, label in enumerate(found.labels):
        members[label].append(row)
    merged = [label for label, rows in members.items() if len(rows) > 1]
    kept = {found.labels[row]: row for row in found.keep}
    groups = []
    for label in heapq.nsmallest(_GROUPS_SHOWN, merged, key=found.scores.__getitem__):
        others = [row for row in members[label] if row != kept[label]]
        rows = [(f"{kept[label]} kept", sheet, kept[label]), *((str(row), sheet, row) for row in others)]
        groups.append(_group(found.scores[label], list(found.weights), rows))
    figures = {
        "rows": len(found.labels),
        "kept": len(found.keep),
        "duplicates": len(found.labels) - len(found.keep),
        "clusters of two or more": len(merged),
    }
    _write(path, title, found, figures, "clusters", groups)


def write_links_report(path: Path, title: str, left: Sheet, right: Sheet, found: Links) -> None:
    groups = [
        _group(score, list(found.weights), [(f"left {a}", left, a), (f"right {b}", right, b)])
        for a, b, score in heapq.nsmallest(_GROUPS_SHOWN, found.pairs, key=lambda pair: pair.score)
    ]
    figures = {"left rows": len(left.rows), "right rows": len(right.rows), "links": len(found.pairs)}
    _write(path, title, found, figures, "links", groups)


def _group(score: float, names: Sequence[str], rows: Sequence[tuple[str, Sheet, int]]) -> Group:
    """Lay out rows, each marked against the first; the first is marked against all the others."""
    shown = rows[:_ROWS_SHOWN]
    columns = {name: [_clip(sheet.rows[row][sheet.place(name)]) for _, sheet, row in shown] for name in names}
    columns = {name: cells for name, cells in columns.items() if any(cells)}
    lines = [
        Line(label, [_marked(cells[place], cells[:1] if place else cells[1:]) for cells in columns.values()])
        for place, (label, _, _) in enumerate(shown)
    ]
    return Group(score, list(columns), lines, len(rows) - len(shown))


def _clip(value: object) -> str:
    text = cell_text(value).strip()
    return text if len(text) <= _CHARACTERS_SHOWN else text[:_CHARACTERS_SHOWN] + "…"


def _marked(cell: str, others: Sequence[str]) -> list[Piece]:
    tokens = _TOKEN.findall(cell)
    differing = {
        edit.src_pos
        for other in filter(None, others)
        for edit in Levenshtein.editops(
            [token.casefold() for token in tokens], _TOKEN.findall(other.casefold())
        )
        if edit.tag != "insert"
    }
    return [(token, place in differing) for place, token in enumerate(tokens)]


def _write(
    path: Path, title: str, found: Findings, figures: dict[str, int], noun: str, groups: list[Group]
) -> None:
    tallest = math.log1p(max(found.histogram, default=0)) or 1
    template = jinja2.Template(
        Path(__file__).with_name("report.html").read_text("utf-8"),
        autoescape=True,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    page = template.render(
        title=title,
        found=found,
        figures=figures,
        noun=noun,
        groups=groups,
        bars=[(count, math.log1p(count) / tallest) for count in found.histogram],
        ticks=[(10**n, math.log1p(10**n) / tallest) for n in range(8) if math.log1p(10**n) <= tallest],
    )
    with atomic_file(path) as file:
        file.write(page.encode(errors="replace"))
