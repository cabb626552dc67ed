"""The report of `pages dedupe`: which pairs it lists, and the evidence for the verdict on each."""

import bisect
import heapq
import itertools
from array import array
from collections.abc import Sequence
from functools import partial
from typing import NamedTuple

import msgspec
import numpy as np

from urlseen.corpus import progress, reports
from urlseen.corpus.deciding import Outcome, read_outcomes
from urlseen.corpus.places import Place
from urlseen.corpus.reading import Corpus, Span, reread
from urlseen.corpus.references import Flags
from urlseen.corpus.work import TaskFolder
from urlseen.pages import report
from urlseen.pages.comparison import Pair, objection
from urlseen.pages.documents import Fields
from urlseen.pages.search import Search, Text
from urlseen.pages.settings import PageSettings
from urlseen.pages.sketch import Sketch, blob_of, decode_sketch, likeness
from urlseen.stores.index.base import Index

# Where not all copies fit, there is room for this many in each listed cluster.
_MIN_COPIES_SHOWN = 5
_PAIRS_OF_A_KIND = 10
_EXCERPT_CHARACTERS = 200
_DROPPED, _BELOW, _SPARED, _NEEDED = _KINDS = (
    "Dropped, and nearest to the threshold",
    "Kept, just below the threshold",
    "Kept above the threshold, as look-alikes",
    "Kept, though duplicates, because a record refers to them",
)

# A page's number, and how it compares with the nearest kept one.
_Compared = tuple[int, Outcome]


class Verdicts(NamedTuple):
    corpus: Corpus
    outcomes: list[Place]
    gone: Flags
    settings: PageSettings
    store: Index | None


class _Quoted(NamedTuple):
    id: str
    file: str
    excerpt: str


class _Row(NamedTuple):
    page: _Quoted
    kept: _Quoted
    similarity: str
    objection: str
    link: str  # "" if the kept page's text is not known


def write(verdicts: Verdicts, summary: Sequence[str], place: Place, report_pairs: int) -> None:
    (clusters, cluster_count), examples = _largest_clusters(verdicts, report_pairs), _near_threshold(verdicts)
    shown = dict(itertools.chain(*(copies for _, copies in clusters), *examples.values()))
    pages = _fetch(verdicts, {*shown, *(o.kept_number for o in shown.values() if o.kept_number is not None)})
    views = reports.Views(place)
    views.clear()
    with progress.stage("drawing") as show:
        rows = {n: _row(verdicts, pages, n, shown[n], views) for n in progress.each(list(shown), show)}
    reports.write(
        place,
        "dedupe.html",
        summary=summary,
        threshold=verdicts.settings.threshold,
        clusters=[(size, [rows[number] for number, _ in copies]) for size, copies in clusters],
        cluster_count=cluster_count,
        examples={kind: [rows[number] for number, _ in some] for kind, some in examples.items() if some},
        links=[row.link for row in rows.values()],
    )


def _row(
    verdicts: Verdicts,
    pages: dict[int, tuple[str, bytes]],
    number: int,
    outcome: Outcome,
    views: reports.Views,
) -> _Row:
    corpus, _, gone, settings, store = verdicts
    id, page = pages[number][0], decode_sketch(pages[number][1])
    kept: Sketch | None
    if outcome.kept_number is None:
        assert store
        with store.reading() as view:
            entry = view.get(outcome.stored_id)
        kept, kept_file = decode_sketch(entry.blob) if entry else None, "in the store"
    else:
        kept, kept_file = decode_sketch(pages[outcome.kept_number][1]), corpus.label(outcome.kept_number)
    found = kept and likeness(page, kept, settings)
    texts = Text(id, page.text), Text(outcome.kept_id, kept.text if kept else b"")
    link = ""
    # A stored page may have been replaced since, and would then be the wrong evidence.
    if found and found.similarity == outcome.similarity and texts[1].utf8:
        pair = Pair(*texts, Search(settings))
        headline = f"Similarity {report.verdict(pair, found.similarity, objection(found, settings))}"
        link = views.add(report.side_by_side(headline, pair, ("dropped" if gone[number] else "kept", "kept")))
    ours, theirs = (report.excerpt(text.decoded(), _EXCERPT_CHARACTERS) for text in texts)
    return _Row(
        _Quoted(id, corpus.label(number), ours),
        _Quoted(outcome.kept_id, kept_file, theirs if link else ""),
        report.figure(outcome.similarity, settings.threshold),
        found.objection if found and not outcome.is_repeated else "",
        link,
    )


def _largest_clusters(verdicts: Verdicts, room: int) -> tuple[list[tuple[int, list[_Compared]]], int]:
    """Return clusters with at most `room` copies in all, and how many clusters there are.

    Each comes with the number of its copies, and with those that are least like the kept page.
    """

    def cluster_of(outcome: Outcome) -> int:
        return -abs(hash(outcome.stored_id)) - 1 if outcome.kept_number is None else outcome.kept_number

    of_copies, similarities = array("q"), array("d")
    for number, outcome in read_outcomes(verdicts.outcomes):
        if verdicts.gone[number]:
            of_copies.append(cluster_of(outcome))
            similarities.append(outcome.similarity)
    order = np.argsort(similarities, kind="stable")
    clusters, weakest, sizes = np.unique(np.take(of_copies, order), return_index=True, return_counts=True)
    # Of equally large clusters, the one with the most doubtful copy comes first.
    largest = np.lexsort(
        (np.where(clusters < 0, weakest, clusters), np.take(similarities, order[weakest]), -sizes)
    )
    fitting = np.cumsum(sizes[largest].clip(max=_MIN_COPIES_SHOWN)).searchsorted(room, "right")
    largest = largest[: max(fitting, 1)]
    each = bisect.bisect(range(1, room + 1), room, key=lambda most: sizes[largest].clip(max=most).sum())
    least: dict[int, list[tuple[float, int, Outcome]]] = {
        cluster: [] for cluster in clusters[largest].tolist()
    }
    for number, outcome in read_outcomes(verdicts.outcomes):
        if verdicts.gone[number] and (heap := least.get(cluster_of(outcome))) is not None:
            _keep_least(heap, each, outcome.similarity, number, outcome)
    return list(zip(sizes[largest].tolist(), map(_in_order, least.values()), strict=True)), len(clusters)


def _near_threshold(verdicts: Verdicts) -> dict[str, list[_Compared]]:
    threshold = verdicts.settings.threshold
    nearest: dict[str, list[tuple[float, int, Outcome]]] = {kind: [] for kind in _KINDS}
    for number, outcome in read_outcomes(verdicts.outcomes):
        if outcome.is_repeated:
            kind = _DROPPED if verdicts.gone[number] else _NEEDED
        else:
            kind = _BELOW if outcome.similarity < threshold else _SPARED
        _keep_least(nearest[kind], _PAIRS_OF_A_KIND, abs(outcome.similarity - threshold), number, outcome)
    return {kind: _in_order(heap) for kind, heap in nearest.items()}


def _keep_least(
    heap: list[tuple[float, int, Outcome]], size: int, key: float, number: int, outcome: Outcome
) -> None:
    (heapq.heappush if len(heap) < size else heapq.heappushpop)(heap, (-key, -number, outcome))


def _in_order(heap: list[tuple[float, int, Outcome]]) -> list[_Compared]:
    return [(-number, outcome) for _, number, outcome in sorted(heap, reverse=True)]


def _fetch(verdicts: Verdicts, numbers: set[int]) -> dict[int, tuple[str, bytes]]:
    """Return the id of each page, and its blob with the text, as a store would have it."""
    corpus, wanted = verdicts.corpus, sorted(numbers)
    settings = msgspec.structs.replace(verdicts.settings, passages=True)
    tasks = [
        partial(_quote, span, corpus.fields, settings, some)
        for span in corpus.spans()
        if (some := [number for number in wanted if span.numbers[0] <= number <= span.numbers[1]])
    ]
    found = corpus.work.stage("quoting", tasks, dict[int, tuple[str, bytes]], depends_on=wanted)
    return {number: page for some in found for number, page in some.items()}


def _quote(
    span: Span, fields: Fields, settings: PageSettings, numbers: list[int], task_folder: TaskFolder
) -> dict[int, tuple[str, bytes]]:
    return {number: (page.id, blob_of(page, settings)) for number, page in reread(span, fields, numbers)}
