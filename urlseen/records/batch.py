"""Finds the duplicate rows of a table, or links the rows of two."""

import collections
import dataclasses
import itertools
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any, NamedTuple, Protocol

import numpy as np

from urlseen.api.matches import check_merge
from urlseen.files.sheet import Sheet
from urlseen.records import advice, published
from urlseen.records.columns import count_distinct, iwm_weights, rank_weights
from urlseen.records.confirming import confirm
from urlseen.records.default_method import Candidates, Comparison, Judge, Progress
from urlseen.records.evidence import Evidence
from urlseen.records.merging import Pairs, cluster, components, in_order, joins, link_scores, representatives
from urlseen.records.model import THRESHOLD, Task
from urlseen.records.selection import Chosen, choose, pair_columns
from urlseen.records.settings import METHODS, Ranks, check_threshold
from urlseen.records.table import Flags, Floats, Ints
from urlseen_bloom.errors import InvalidInput, TooLarge

BINS = 100
MAX_LINKS = 10_000_000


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
    notes: list[str]  # which columns were left out, and what to doubt in the result
    histogram: list[int] = dataclasses.field(repr=False)  # possible merges, by hundredths of score


@dataclasses.dataclass(frozen=True, kw_only=True)
class Clusters(Findings):
    """Rows and clusters are counted from 0; clusters in the order of their first rows."""

    labels: list[int] = dataclasses.field(repr=False)  # each row's cluster
    keep: list[int] = dataclasses.field(repr=False)  # the row that each cluster agrees with, in rising order
    scores: list[float] = dataclasses.field(repr=False)  # each cluster's weakest merge; 1 if it has one row
    sure: list[int] = dataclasses.field(repr=False)  # each row's cluster by the sure merges alone
    likely: list[int] = dataclasses.field(repr=False)  # and by the likely ones too; `labels` is either


class Explained(NamedTuple):
    found: Clusters
    evidence: Evidence | None  # for the default method
    places: Ints
    merged: Pairs  # of those places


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
    merge: str = "sure",
    distinct: Sequence[str] = (),
) -> Clusters:
    """Group the rows that describe the same thing. They may be dicts, or a pandas or Polars data frame.

    Only rows that are sure to be copies are grouped, unless `merge` is "likely". Rows that differ in a column
    of `distinct` never are. `rank` lists columns with the most telling first, or holds one such list for each
    user. `progress` is called with the name of a stage and the share of it that is done.
    """
    sheet = as_sheet(rows)
    return explained_clusters(sheet, columns, ignore, rank, threshold, method, progress, merge, distinct)[0]


def link(
    left: Rows,
    right: Rows,
    *,
    columns: Sequence[str] = (),
    ignore: Sequence[str] = (),
    rank: Ranks = (),
    threshold: float | None = None,
    progress: Progress = _quietly,
    many: bool = False,
    pair: Mapping[str, str] | None = None,
) -> Links:
    """Pair each row of `left` with at most one of `right` or, with `many`, with all that match it.

    Columns of the same name are compared. `pair` maps a left column's name to a right one's that differs.
    """
    left = as_sheet(left)
    right = pair_columns(left, as_sheet(right), pair or {})
    return explained_links(left, right, columns, ignore, rank, threshold, many, progress)[0]


def as_sheet(rows: Any) -> Sheet:
    if isinstance(rows, Sheet):
        return rows
    if hasattr(rows, "columns"):
        if len(set(rows.columns)) < len(rows.columns):
            raise InvalidInput("The data frame has two columns of one name: rename one.")
        cells = [rows[name].to_list() for name in rows.columns]
        return Sheet([str(name) for name in rows.columns], list(zip(*cells, strict=True)))
    return Sheet.from_dicts(rows)


def explained_clusters(
    sheet: Sheet,
    columns: Sequence[str],
    ignore: Sequence[str],
    rank: Ranks,
    threshold: float | None,
    method: str,
    progress: Progress,
    merge: str,
    distinct: Sequence[str],
) -> Explained:
    check_threshold(threshold)
    check_merge(merge)
    if method not in METHODS:
        raise InvalidInput(f"There is no method {method!r}: choose {', '.join(METHODS)}.")
    threshold = threshold or (THRESHOLD if method == "default" else published.THRESHOLD)
    if not sheet.rows:
        nothing: dict[str, Any] = {name: [] for name in ("labels", "keep", "scores", "sure", "likely")}
        found = Clusters(threshold=threshold, weights={}, notes=[], histogram=[], **nothing)
        return Explained(found, None, np.arange(0), Pairs(np.arange(0), np.arange(0), np.ones(0)))
    progress("normalising", 0)
    chosen = choose([sheet], columns, ignore, rank, distinct)
    rows, places, evidence = len(chosen.table), chosen.places, None
    if method == "default":
        judge = Judge(*find_candidates(Task.DEDUPE, chosen, progress))
        progress("merging", 0)
        pairs, weights = judge.pairs.of_one_kind(chosen.kinds), judge.weights()
        groups, merged = cluster(rows, pairs.where(pairs.first != pairs.second), threshold, judge.scores)
        # Even equal rows stay apart if they hold too little to be known by.
        is_known = np.bincount(groups)[groups] > 1
        is_known[pairs.first[(pairs.first == pairs.second) & (pairs.scores >= threshold)]] = True
        apart = ~is_known[places]
        missed = (groups[pairs.first] != groups[pairs.second]) | ~is_known[pairs.first]
        evidence = Evidence(judge, chosen, pairs.where(missed))
    else:
        pairs, weights = _as_published(method, chosen, threshold, progress)
        merged = pairs = pairs.of_one_kind(chosen.kinds)
        groups, apart = components(rows, pairs.first, pairs.second), places < 0

    progress("choosing rows", 0)
    likely = in_order(np.where(apart, rows + np.arange(len(places)), groups[places]))
    sure = confirm(sheet, chosen, likely, merged)
    labels = sure.labels if merge == "sure" else likely
    keep = representatives(sheet, chosen.table.codes[places], labels)
    weakest = np.ones(len(keep))
    np.minimum.at(weakest, labels, joins(labels, keep, places, merged).scores)
    notes = chosen.notes + (advice.on_doubts(sure, likely) if merge == "sure" else [])
    if evidence:
        vague = int((apart & (np.bincount(places)[places] > 1)).sum())
        notes += advice.on_clusters(labels, likely, vague, threshold, evidence)
    found = Clusters(
        threshold=threshold,
        weights=dict(zip(chosen.names, weights.tolist(), strict=True)),
        notes=notes,
        histogram=_histogram(link_scores(rows, pairs)),
        labels=labels.tolist(),
        keep=keep,
        scores=weakest.round(4).tolist(),
        sure=sure.labels.tolist(),
        likely=likely.tolist(),
    )
    return Explained(found, evidence, places, merged)


def explained_links(
    left: Sheet,
    right: Sheet,
    columns: Sequence[str],
    ignore: Sequence[str],
    rank: Ranks,
    threshold: float | None,
    many: bool,
    progress: Progress,
) -> tuple[Links, Evidence | None]:
    """Return what `link` does, and the reasons, in which the right rows are counted on from the left."""
    check_threshold(threshold)
    threshold = threshold or THRESHOLD
    if not left.rows or not right.rows:
        notes = [f"The {'right' if left.rows else 'left'} table has no rows."]
        return Links(threshold=threshold, weights={}, notes=notes, histogram=[], pairs=[]), None
    progress("normalising", 0)
    chosen = choose([left, right], columns, ignore, rank)
    judge = Judge(*find_candidates(Task.LINK_MANY if many else Task.LINK, chosen, progress))
    pairs = judge.pairs.strongest_first()
    matches = pairs.where(pairs.scores >= threshold)
    links = sorted(
        Link(min(ends), max(ends) - len(left.rows), round(score, 4))
        for ends, score in (_all_links if many else _single_links)(matches, chosen.places)
    )
    is_free = np.ones(len(chosen.table), np.bool_)
    is_free[chosen.places[[row for a, b, _ in links for row in (a, b + len(left.rows))]]] = False
    rest = pairs.where(pairs.scores < threshold if many else is_free[pairs.first] & is_free[pairs.second])
    evidence = Evidence(judge, chosen, rest)
    notes = advice.on_links(len(links), 0 if many else _unlinked(matches, is_free), threshold, evidence)
    found = Links(
        threshold=threshold,
        weights=dict(zip(chosen.names, judge.weights().tolist(), strict=True)),
        notes=chosen.notes + notes,
        histogram=_histogram(np.concatenate(([link.score for link in links], rest.scores))),
        pairs=links,
    )
    return found, evidence


def find_candidates(
    task: Task, chosen: Chosen, progress: Progress = _quietly
) -> tuple[Comparison, Candidates]:
    comparison = Comparison(chosen.names, chosen.table, chosen.ranks, progress)
    repeated = np.flatnonzero(np.bincount(chosen.places) > 1)
    if task is Task.DEDUPE:
        return comparison, comparison.candidates(task, repeated)
    return comparison, comparison.candidates(task, repeated[:0], chosen.is_right)


def _as_published(method: str, chosen: Chosen, threshold: float, progress: Progress) -> tuple[Pairs, Floats]:
    if method == "iwm":
        weights, find = (
            iwm_weights(chosen.names, count_distinct(chosen.table), chosen.ranks),
            published.iwm_pairs,
        )
    else:
        weights, find = rank_weights(chosen.names, chosen.ranks), published.rgm_pairs
    return find(published.Matcher(chosen.table, weights, threshold), progress), weights


def _copies(places: Ints) -> dict[int, list[int]]:
    """Return the rows that each distinct row stands for, the last first."""
    copies = collections.defaultdict(list)
    for row, place in reversed(list(enumerate(places.tolist()))):
        copies[place].append(row)
    return copies


def _single_links(matches: Pairs, places: Ints) -> Iterator[tuple[tuple[int, int], float]]:
    copies = _copies(places)
    for first, second, score in matches.tuples():
        while copies[first] and copies[second]:
            yield (copies[first].pop(), copies[second].pop()), score


def _all_links(matches: Pairs, places: Ints) -> Iterator[tuple[tuple[int, int], float]]:
    copies, counts = _copies(places), np.bincount(places)
    if (total := counts[matches.first] @ counts[matches.second]) > MAX_LINKS:
        raise TooLarge(f"There would be {total:,} links; the limit is {MAX_LINKS:,}. Dedupe a table first.")
    for first, second, score in matches.tuples():
        yield from ((ends, score) for ends in itertools.product(copies[first], copies[second]))


def _unlinked(matches: Pairs, is_free: Flags) -> int:
    return int(is_free[np.union1d(matches.first, matches.second)].sum())


def _histogram(scores: Floats) -> list[int]:
    counts: list[int] = np.bincount(
        np.minimum(scores * BINS + 1e-3, BINS - 1).astype(int), minlength=BINS
    ).tolist()
    return counts
