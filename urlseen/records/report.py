"""The HTML page on which a user judges a run: every match, the reasons for doubtful ones, and near misses."""

import math
import re
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import jinja2
from rapidfuzz.distance import Levenshtein

from urlseen.records.batch import Clusters, Findings, Links
from urlseen.records.evidence import Evidence, Reasons
from urlseen.records.sheet import Sheet, cell_text
from urlseen.records.text import IDEOGRAPHS
from urlseen_bloom.files import atomic_file

# The rest is plain text, of which a browser can hold far more than of tables.
_GROUPS_IN_TABLES = 200
_ROWS_IN_A_TABLE = 8
_NEAR_MISSES = 50
_CHARACTERS_SHOWN = 300
# Only a row's nearest few are scored, so the histogram is far from complete below this.
_LEAST_COUNTED = 0.1
_TOKEN = re.compile(rf"[{IDEOGRAPHS}]|[^\W{IDEOGRAPHS}]+|.", re.DOTALL)

# A piece of a cell, and whether the row that it is compared with lacks it.
Piece = tuple[str, bool]


class Line(NamedTuple):
    label: str
    cells: list[list[Piece]]
    reasons: Reasons | None  # of this row against the first


class Group(NamedTuple):
    score: float
    names: list[str]
    lines: list[Line]
    rest: list[str]  # the rows that are not in the table


class Layout:
    """Lays out groups of rows. A second sheet's rows are counted on from the first's."""

    def __init__(self, sheets: Mapping[str, Sheet], names: Sequence[str], evidence: Evidence | None) -> None:
        self._sheets, self._names, self._evidence = sheets, names, evidence

    def groups(self, ranked: Sequence[tuple[float, list[int]]], first: str = "") -> list[Group]:
        """`ranked` has each group's score and rows, the least certain group first."""
        tables = [self._table(score, rows, first) for score, rows in ranked[:_GROUPS_IN_TABLES]]
        plain = ranked[_GROUPS_IN_TABLES:]
        return tables + [Group(score, [], [], self._plain(rows, first)) for score, rows in plain]

    def near_misses(self) -> list[Group]:
        nearest = self._evidence.nearest_missed(_NEAR_MISSES) if self._evidence else []
        return self.groups([(pair.score, [pair.first, pair.second]) for pair in nearest])

    def _table(self, score: float, rows: list[int], first: str) -> Group:
        """Each row is marked against the first, and those least like it come before the others."""
        head, *others = rows
        reasons: Sequence[Reasons | None] = [None] * _ROWS_IN_A_TABLE
        if self._evidence:
            if len(others) > 1:
                scores = self._evidence.scores([head] * len(others), others)
                others = [others[place] for place in scores.argsort(kind="stable")]
            doubted = others[: _ROWS_IN_A_TABLE - 1]
            reasons = [None, *self._evidence.explain([head] * len(doubted), doubted)]
        labels, cells = zip(*map(self._row, [head, *others[: _ROWS_IN_A_TABLE - 1]]), strict=True)
        columns = {name: x for name, x in zip(self._names, zip(*cells, strict=True), strict=True) if any(x)}
        lines = [
            Line(
                label if place else label + first,
                [_marked(x[place], x[:1] if place else x[1:]) for x in columns.values()],
                reasons[place],
            )
            for place, label in enumerate(labels)
        ]
        return Group(score, list(columns), lines, self._plain(others[_ROWS_IN_A_TABLE - 1 :], ""))

    def _plain(self, rows: list[int], first: str) -> list[str]:
        return [
            f"{label}{'' if place else first}: {' | '.join(' '.join(cell.split()) for cell in cells)}"
            for place, (label, cells) in enumerate(map(self._row, rows))
        ]

    def _row(self, row: int) -> tuple[str, list[str]]:
        (side, sheet), *other = self._sheets.items()
        if row >= len(sheet.rows):
            row, (side, sheet) = row - len(sheet.rows), other[0]
        return f"{side}{row}", [_clip(sheet.rows[row][sheet.place(name)]) for name in self._names]


def write_clusters_report(
    path: Path, title: str, sheet: Sheet, found: Clusters, evidence: Evidence | None
) -> None:
    members = {found.labels[row]: [row] for row in found.keep}
    for row, label in enumerate(found.labels):
        if row != members[label][0]:
            members[label].append(row)
    ranked = sorted((found.scores[label], rows) for label, rows in members.items() if len(rows) > 1)
    figures = {
        "rows": len(found.labels),
        "kept": len(found.keep),
        "duplicates": len(found.labels) - len(found.keep),
        "clusters of two or more": len(ranked),
    }
    layout = Layout({"": sheet}, list(found.weights), evidence)
    # The published methods give up on a pair as soon as it cannot reach the threshold.
    least = _LEAST_COUNTED if evidence else found.threshold
    groups = layout.groups(ranked, first=" kept")
    _write(path, found, layout, least, title=title, figures=figures, noun="clusters", groups=groups)


def write_links_report(
    path: Path, title: str, left: Sheet, right: Sheet, found: Links, evidence: Evidence | None
) -> None:
    layout = Layout({"left ": left, "right ": right}, list(found.weights), evidence)
    groups = layout.groups(sorted((score, [a, len(left.rows) + b]) for a, b, score in found.pairs))
    figures = {"left rows": len(left.rows), "right rows": len(right.rows), "links": len(found.pairs)}
    _write(path, found, layout, _LEAST_COUNTED, title=title, figures=figures, noun="links", groups=groups)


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


def _write(path: Path, found: Findings, layout: Layout, least_counted: float, **parts: Any) -> None:
    least = min(least_counted, found.threshold)
    counts = {
        place: count for place, count in enumerate(found.histogram) if count and place + 1 > least * 100
    }
    tallest = math.log1p(max(counts.values(), default=1))
    template = jinja2.Template(
        Path(__file__).with_name("report.html").read_text("utf-8"),
        autoescape=True,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    pieces = template.generate(
        found=found,
        least=least,
        bars=[(place, count, math.log1p(count) / tallest) for place, count in counts.items()],
        ticks=[(10**n, math.log1p(10**n) / tallest) for n in range(8) if math.log1p(10**n) <= tallest],
        near_misses=layout.near_misses(),
        **parts,
    )
    with atomic_file(path) as file:
        file.writelines(piece.encode(errors="replace") for piece in pieces)
