"""Finds the duplicate rows of a table, or links the rows of two."""

import collections
import dataclasses
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, NamedTuple, Protocol

import numpy as np

from urlseen.records import published
from urlseen.records.columns import FEW_VALUES, iwm_weights, profile_columns, rank_weights
from urlseen.records.default_method import Comparison, Outcome, Progress, find_clusters, find_links
from urlseen.records.merging import components, link_scores
from urlseen.records.selection import find_columns, holds_row_ids
from urlseen.records.settings import METHODS, Ranks, check_threshold, read_ranks
from urlseen.records.sheet import Sheet, name_key
from urlseen.records.table import Ints, Table, distinct_rows
from urlseen.records.text import as_string, is_missing
from urlseen.records.threshold import DEFAULTS, histogram
from urlseen_bloom.errors import InvalidInput


class DataFrame(Protocol):
    """A frame of pandas or Polars."""

    @property
    def columns(self) -> Any: ...

    def __getitem__(self, name: Any, /) -> Any: ...


Rows = Iterable[Mapping[str, Any]] | DataFrame | Sheet


@dataclasses.dataclass(frozen=True, kw_only=True)
class Findings:
    threshold: float
    weights: dict[str, float]  # of the columns that were compared
    notes: list[str]  # why columns were left out
    histogram: list[int] = dataclasses.field(repr=False)  # possible merges, by hundredths of score


@dataclasses.dataclass(frozen=True, kw_only=True)
class Clusters(Findings):
    """Rows and clusters are counted from 0; clusters in the order of their first rows."""

    labels: list[int] = dataclasses.field(repr=False)  # each row's cluster
    keep: list[int] = dataclasses.field(repr=False)  # the most complete row of each cluster, in rising order
    scores: list[float] = dataclasses.field(repr=False)  # each cluster's weakest merge; 1 if it has one row


class Link(NamedTuple):
    left: int
    right: int
    score: float


@dataclasses.dataclass(frozen=True, kw_only=True)
class Links(Findings):
    pairs: list[Link] = dataclasses.field(repr=False)  # in the order of the left rows


def _quietly(stage: str, done: float) -> None:
    pass


def dedupe(
    rows: Rows,
    *,
    columns: Sequence[str] = (),
    ignore: Sequence[str] = (),
    rank: Ranks = (),
    threshold: float | None = None,
    method: str = "default",
    progress: Progress = _quietly,
) -> Clusters:
    """Group the rows that describe the same thing. They may be dicts, or a pandas or Polars data frame.

    `rank` lists columns with the most telling first, or holds one such list for each user. `progress` is
    called with the name of a stage and the share of it that is done.
    """
    check_threshold(threshold)
    if method not in METHODS:
        raise InvalidInput(f"There is no method {method!r}: choose {', '.join(METHODS)}.")
    sheet = _as_sheet(rows)
    if not sheet.rows:
        threshold = threshold or DEFAULTS.clear
        return Clusters(
            threshold=threshold, weights={}, notes=[], histogram=[], labels=[], keep=[], scores=[]
        )
    progress("normalising", 0)
    chosen = _choose([sheet], columns, ignore, rank)
    firsts, places = distinct_rows(chosen.table.codes)
    chosen.table.codes = chosen.table.codes[firsts]
    if method == "default":
        outcome = find_clusters(Comparison(chosen.names, chosen.table, chosen.ranks, progress), threshold)
    else:
        outcome = _as_published(method, chosen, threshold or published.THRESHOLD, progress)

    progress("choosing rows", 0)
    own_labels = len(firsts) + np.arange(len(places))
    found = np.where(outcome.sparse[places], own_labels, outcome.labels[places])
    _, first_rows, by_value = np.unique(found, return_index=True, return_inverse=True)
    labels = np.argsort(np.argsort(first_rows))[by_value]
    scores = outcome.weakest[outcome.labels[places[np.sort(first_rows)]]]
    return Clusters(
        threshold=outcome.threshold,
        weights=dict(zip(chosen.names, outcome.weights.tolist(), strict=True)),
        notes=chosen.notes,
        histogram=outcome.histogram.tolist(),
        labels=labels.tolist(),
        keep=_most_complete(sheet, labels),
        scores=scores.astype(float).round(4).tolist(),
    )


def link(
    left: Rows,
    right: Rows,
    *,
    columns: Sequence[str] = (),
    ignore: Sequence[str] = (),
    rank: Ranks = (),
    threshold: float | None = None,
    progress: Progress = _quietly,
) -> Links:
    """Pair each row of `left` with at most one of `right`, by the columns that both have."""
    check_threshold(threshold)
    sheets = _as_sheet(left), _as_sheet(right)
    if not sheets[0].rows or not sheets[1].rows:
        return Links(threshold=threshold or DEFAULTS.clear, weights={}, notes=[], histogram=[], pairs=[])
    progress("normalising", 0)
    chosen = _choose(sheets, columns, ignore, rank)
    left_rows = len(sheets[0].rows)
    is_right = np.arange(len(chosen.table)) >= left_rows
    firsts, places = distinct_rows(np.column_stack((chosen.table.codes, is_right)))
    chosen.table.codes = chosen.table.codes[firsts]
    comparison = Comparison(chosen.names, chosen.table, chosen.ranks, progress)
    links, threshold, counts = find_links(comparison, is_right[firsts], np.bincount(places), threshold)

    copies: dict[int, collections.deque[int]] = collections.defaultdict(collections.deque)
    for row, place in enumerate(places.tolist()):
        copies[place].append(row)
    pairs = []
    for first, second, score in zip(*(part.tolist() for part in links), strict=True):
        left_row, right_row = sorted((copies[first].popleft(), copies[second].popleft()))
        pairs.append(Link(left_row, right_row - left_rows, round(score, 4)))
    return Links(
        threshold=threshold,
        weights=dict(zip(chosen.names, comparison.scorer.model.weights.tolist(), strict=True)),
        notes=chosen.notes,
        histogram=counts.tolist(),
        pairs=sorted(pairs),
    )


def _as_sheet(rows: Any) -> Sheet:
    if isinstance(rows, Sheet):
        return rows
    if hasattr(rows, "columns"):
        if len(set(rows.columns)) < len(rows.columns):
            raise InvalidInput("The data frame has two columns of one name: rename one.")
        cells = [rows[name].to_list() for name in rows.columns]
        return Sheet([str(name) for name in rows.columns], list(zip(*cells, strict=True)))
    return Sheet.from_dicts(rows)


class _Chosen(NamedTuple):
    names: list[str]
    table: Table
    ranks: list[list[str]]
    notes: list[str]


def _choose(sheets: Sequence[Sheet], columns: Sequence[str], ignore: Sequence[str], rank: Ranks) -> _Chosen:
    """Return the columns to compare, normalised, with the sheets' rows one after another."""
    every_name = list(dict.fromkeys(name for sheet in sheets for name in sheet.names))
    ignored = {name_key(name) for name in find_columns(every_name, ignore, "ignore")}
    names = [name for name in sheets[0].names if all(sheet.has(name) for sheet in sheets)]
    if not names:
        raise InvalidInput("There is no column to compare: two tables need columns of the same name.")
    ranked = [find_columns(names, ranks, "rank") for ranks in read_ranks(rank)]
    notes = [
        f"Left out {name!r}: only one table has it."
        for name in every_name
        if not columns and not all(sheet.has(name) for sheet in sheets)
    ]
    names = list(dict.fromkeys(find_columns(names, columns, "columns"))) or names
    names = [name for name in names if name_key(name) not in ignored]
    if not names:
        raise InvalidInput("Every column is ignored: leave one to compare.")

    if not columns:
        ids = [name for name in names if all(holds_row_ids(name, sheet.column(name)) for sheet in sheets)]
        if len(ids) < len(names):
            notes += [
                f"Left out {name!r}: it holds row ids. To compare it, name it in columns." for name in ids
            ]
            names = [name for name in names if name not in ids]

    table = Table.from_columns([sheet.column(name) for sheet in sheets] for name in names)
    highest = table.codes.max(axis=0)
    varied = ((table.codes > 0) & (table.codes < highest)).any(axis=0)
    several_things = any(len(np.unique(codes[codes > 0])) > FEW_VALUES for codes in table.codes.T)
    useful = varied if several_things else highest > 0
    if useful.any():
        notes += [
            f"Left out {name!r}: it has no two different values."
            for name in np.array(names)[~useful].tolist()
        ]
        names = [name for name, use in zip(names, useful, strict=True) if use]
        table.codes = table.codes[:, useful]
    return _Chosen(names, table, [[name for name in ranks if name in names] for ranks in ranked], notes)


def _as_published(method: str, chosen: _Chosen, threshold: float, progress: Progress) -> Outcome:
    names, table, ranks, _ = chosen
    if method == "iwm":
        distinct = np.array([profile.distinct for profile in profile_columns(names, table)])
        weights, find_pairs = iwm_weights(names, distinct, ranks), published.iwm_pairs
    else:
        weights, find_pairs = rank_weights(names, ranks), published.rgm_pairs
    pairs = find_pairs(published.Matcher(table, weights, threshold), progress)
    labels = components(len(table), pairs.first, pairs.second)
    weakest = np.ones(len(table))
    np.minimum.at(weakest, labels[pairs.first], pairs.scores)
    counts = histogram(link_scores(len(table), pairs))
    return Outcome(labels, weakest, np.zeros(len(table), np.bool_), threshold, weights, counts)


def _most_complete(sheet: Sheet, labels: Ints) -> list[int]:
    merged = np.bincount(labels)[labels] > 1
    best: dict[int, tuple[tuple[int, int, list[str]], int]] = {}
    for row, label in zip(np.flatnonzero(merged).tolist(), labels[merged].tolist(), strict=True):
        cells = [cell for cell in map(as_string, sheet.rows[row]) if not is_missing(cell)]
        # The text itself breaks a tie, so that the order of the rows does not.
        merit = len(cells), sum(map(len, cells)), cells
        if label not in best or merit > best[label][0]:
            best[label] = merit, row
    return sorted(np.flatnonzero(~merged).tolist() + [row for _, row in best.values()])
