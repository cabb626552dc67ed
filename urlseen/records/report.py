"""The HTML page on which a user judges a run: every match, the reasons for doubtful ones, and near misses."""

import collections
import math
import re
from collections.abc import Container, Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from rapidfuzz.distance import Levenshtein, Prefix

from urlseen.files.sheet import Sheet, cell_text
from urlseen.records.batch import Explained, Findings, Links
from urlseen.records.evidence import Evidence, Reasons
from urlseen.records.merging import joins
from urlseen.records.selection import holds_row_ids
from urlseen.records.text import IDEOGRAPHS
from urlseen.reports import render
from urlseen_bloom.files import atomic_file

# The rest is plain text, of which a browser can hold far more than of tables.
_GROUPS_IN_TABLES = 200
_ROWS_IN_A_TABLE = 8
_NEAR_MISSES = 50
_CHARACTERS_SHOWN, _CHARACTERS_BEFORE = 300, 60
_TOKENS_COMPARED = 2000
# Only a row's nearest few are scored, so the histogram is far from complete below this.
_LEAST_COUNTED = 0.1
_TOKEN = re.compile(rf"[{IDEOGRAPHS}]|[^\W{IDEOGRAPHS}]+|.", re.DOTALL)

# A piece of a cell, and whether the row that it is compared with lacks it.
Piece = tuple[str, bool]


class Member(NamedTuple):
    """A row of a group, and the row through which it joined. The group's first row names itself."""

    row: int
    through: int
    score: float


class Line(NamedTuple):
    label: str
    cells: list[list[Piece]]
    joined: str  # through which row, at which score
    reasons: Reasons | None


class Group(NamedTuple):
    score: float  # of its weakest merge
    names: list[str]
    lines: list[Line]
    rest: list[str]  # the rows that are not in the table


class Layout:
    """Lays out groups of rows. A second sheet's rows are counted on from the first's."""

    def __init__(self, sheets: Mapping[str, Sheet], found: Findings, evidence: Evidence | None) -> None:
        self._sheets, self._threshold, self._evidence = sheets, found.threshold, evidence
        others = [(x, name) for x in sheets.values() for name in x.names if name not in found.weights]
        ids = [name for sheet, name in others if holds_row_ids(name, sheet.column(name))]
        self._always = list(dict.fromkeys([*ids, *found.weights]))
        # Shown only where they differ.
        self._others = [name for name in dict.fromkeys(name for _, name in others) if name not in ids]
        self.kept: Container[int] = ()

    def groups(self, groups: Iterable[list[Member]]) -> list[Group]:
        """Put the least certain group first, and in each the weakest merges."""
        ordered = [[head, *sorted(others, key=lambda member: member.score)] for head, *others in groups]
        ordered.sort(key=lambda members: (members[1].score, members[0].row))
        plain = [Group(x[1].score, [], [], list(map(self._plain, x))) for x in ordered[_GROUPS_IN_TABLES:]]
        return [*map(self._table, ordered[:_GROUPS_IN_TABLES]), *plain]

    def near_misses(self) -> list[Group]:
        """Return the strongest pairs that were kept apart, on both sides of the threshold."""
        if not self._evidence:
            return []
        above = [x for x in self._evidence.nearest_missed(_NEAR_MISSES) if x.score >= self._threshold]
        below = self._evidence.nearest_missed(_NEAR_MISSES, below=self._threshold)
        above = above[: max(_NEAR_MISSES // 2, _NEAR_MISSES - len(below))]
        pairs = (above + below)[:_NEAR_MISSES]
        return [self._table(_pair(pair.first, pair.second, pair.score)) for pair in pairs]

    def _table(self, members: list[Member]) -> Group:
        shown = members[:_ROWS_IN_A_TABLE]
        rows, through, _ = zip(*shown, strict=True)
        reasons: Sequence[Reasons | None] = [None] * len(shown)
        if self._evidence:
            reasons = [None, *self._evidence.explain(through[1:], rows[1:])]
        cells = {name: {self._cell(row, name) for row in rows} for name in (*self._always, *self._others)}
        names = [name for name, x in cells.items() if any(x) and (name in self._always or len(x) > 1)]
        lines = []
        for member, reason in zip(shown, reasons, strict=True):
            against = rows[1:] if member is shown[0] else [member.through]
            marked = [
                _marked(self._cell(member.row, x), [self._cell(row, x) for row in against]) for x in names
            ]
            lines.append(Line(self._label(member.row), marked, self._joined(member), reason))
        return Group(members[1].score, names, lines, list(map(self._plain, members[_ROWS_IN_A_TABLE:])))

    def _plain(self, member: Member) -> str:
        cells = (" ".join(self._cell(member.row, name).split()) for name in self._always)
        clipped = (cell[:_CHARACTERS_SHOWN] + "…" * (len(cell) > _CHARACTERS_SHOWN) for cell in cells)
        joined = self._joined(member)
        return f"{self._label(member.row)}: {' | '.join(clipped)}{f'  ({joined})' if joined else ''}"

    def _joined(self, member: Member) -> str:
        if member.row == member.through:
            return ""
        side, _, row = self._find(member.through)
        return f"{member.score:.2f} with row {side}{row}"

    def _label(self, row: int) -> str:
        side, _, own = self._find(row)
        return f"{side}{own}{' kept' if row in self.kept else ''}"

    def _cell(self, row: int, name: str) -> str:
        _, sheet, row = self._find(row)
        return cell_text(sheet.rows[row][sheet.place(name)]).strip() if sheet.has(name) else ""

    def _find(self, row: int) -> tuple[str, Sheet, int]:
        (side, sheet), *other = self._sheets.items()
        return (side, sheet, row) if row < len(sheet.rows) else (*other[0], row - len(sheet.rows))


def write_clusters_report(path: Path, title: str, sheet: Sheet, run: Explained) -> None:
    found, layout = run.found, Layout({"": sheet}, run.found, run.evidence)
    layout.kept = set(found.keep)
    merged = _members(run, found.labels, found.keep)
    kept_rows = collections.defaultdict(list)
    for row in found.keep:
        kept_rows[found.likely[row]].append(row)
    likely = _members(run, found.likely, [rows[0] for rows in kept_rows.values() if len(rows) > 1])
    figures = {
        "rows": len(found.labels),
        "kept": len(found.keep),
        "duplicates": len(found.labels) - len(found.keep),
        "clusters of two or more": len(merged),
        "likely duplicates, kept": len(found.keep) - len(kept_rows),
    }
    # The published methods give up on a pair as soon as it cannot reach the threshold.
    least = _LEAST_COUNTED if run.evidence else found.threshold
    groups = {"groups": layout.groups(merged), "likely": layout.groups(likely)}
    _write(path, found, layout, least, title=title, figures=figures, noun="clusters", **groups)


def write_links_report(
    path: Path, title: str, left: Sheet, right: Sheet, found: Links, evidence: Evidence | None
) -> None:
    layout = Layout({"left ": left, "right ": right}, found, evidence)
    groups = layout.groups(_pair(a, len(left.rows) + b, score) for a, b, score in found.pairs)
    figures = {"left rows": len(left.rows), "right rows": len(right.rows), "links": len(found.pairs)}
    _write(path, found, layout, _LEAST_COUNTED, title=title, figures=figures, noun="links", groups=groups)


def _pair(first: int, second: int, score: float) -> list[Member]:
    return [Member(first, first, 1), Member(second, first, score)]


def _members(run: Explained, labels: list[int], roots: list[int]) -> list[list[Member]]:
    """Return the clusters of these roots that have two rows or more."""
    through, scores = joins(np.array(labels, np.int64), roots, run.places, run.merged)
    members = {labels[root]: [Member(root, root, 1)] for root in roots}
    for row, label in enumerate(labels):
        if through[row] != row:
            members[label].append(Member(row, through[row], scores[row]))
    return [group for group in members.values() if len(group) > 1]


def _marked(cell: str, others: Sequence[str]) -> list[Piece]:
    """Mark what the other cells lack. Of a long cell, show the part where it starts to differ."""
    differing = [other for other in others if other and other.casefold() != cell.casefold()]
    start = min((Prefix.similarity(cell.lower(), other.lower()) for other in differing), default=0)
    start = start - _CHARACTERS_BEFORE if start > _CHARACTERS_SHOWN - _CHARACTERS_BEFORE else 0
    tokens = _TOKEN.findall(cell[start:])[:_TOKENS_COMPARED]
    folded = [token.casefold() for token in tokens]
    marks = {
        edit.src_pos
        for other in differing
        for edit in Levenshtein.editops(folded, _TOKEN.findall(other[start:].casefold())[:_TOKENS_COMPARED])
        if edit.tag != "insert"
    }
    pieces, room = [("…", False)] * bool(start), _CHARACTERS_SHOWN
    for place, token in enumerate(tokens):
        pieces.append((token[:room], place in marks))
        if (room := room - len(token)) < 0:
            return [*pieces, ("…", False)]
    return pieces


def _write(path: Path, found: Findings, layout: Layout, least_counted: float, **parts: Any) -> None:
    least = min(least_counted, found.threshold)
    counts = {
        place: count for place, count in enumerate(found.histogram) if count and place + 1 > least * 100
    }
    tallest = math.log1p(max(counts.values(), default=1))
    pieces = render(
        "records.html",
        found=found,
        least=least,
        bars=[(place, count, math.log1p(count) / tallest) for place, count in counts.items()],
        ticks=[(10**n, math.log1p(10**n) / tallest) for n in range(8) if math.log1p(10**n) <= tallest],
        near_misses=layout.near_misses(),
        **parts,
    )
    with atomic_file(path) as file:
        file.writelines(pieces)
