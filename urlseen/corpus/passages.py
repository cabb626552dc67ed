"""Which documents of a corpus share passages: the stages of deduplicating, with fingerprints for keys."""

import bisect
import heapq
import itertools
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from typing import Any, NamedTuple

import msgspec
import numpy as np
from numpy.typing import NDArray

from urlseen.api.matches import Page
from urlseen.corpus import outputs, progress, reports
from urlseen.corpus.inputs import list_shards
from urlseen.corpus.job import CorpusJob, Run
from urlseen.corpus.matching import Buckets, distinct_pairs, match
from urlseen.corpus.places import Place
from urlseen.corpus.reading import Corpus, Listed, Sketched, Span, Summary, reread
from urlseen.corpus.runs import Keys, find_items, read_items, read_rows
from urlseen.corpus.sources import list_sources
from urlseen.corpus.work import TaskFolder
from urlseen.pages import report
from urlseen.pages.comparison import Pair
from urlseen.pages.documents import Fields
from urlseen.pages.search import Search, Text
from urlseen.pages.sketch import sorted_set
from urlseen.pages.winnowing import Winnowed

# A document's number, and one that shares a fingerprint with it, or a fingerprint that is boilerplate.
_TIE = np.dtype([("key", "<u8"), ("to", "<u8"), ("is_boilerplate", "?")])
_BUCKETS_AT_ONCE = 10_000
# Pairs are stored under a key that starts with their rank: by how much of either document is shared.
_RANKS = 10_000
_LETTER_BITS = 32
_PAIRS_AT_ONCE = 200_000


class Scope(NamedTuple):
    """What counts as a document, and what as boilerplate."""

    # A fingerprint in more documents than this is boilerplate.
    max_documents: int
    # Whether a folder of code is one document.
    as_submissions: bool = False


class _Pair(msgspec.Struct, array_like=True, order=True):
    number: int
    source_number: int  # the lower one
    id: str
    source_id: str
    share: float
    source_share: float
    letters: int
    passages: int


class _Gathered(msgspec.Struct):
    runs: list[tuple[str, Keys]]
    with_boilerplate: int


class _Compared(msgspec.Struct):
    runs: list[str]
    pairs_by_rank: dict[int, int]


class Row(NamedTuple):
    id: str
    source_id: str
    share: float
    source_share: float
    letters: int
    passages: int
    file: str
    source_file: str


_Texts = list[tuple[Place, Keys]]
_ReadAgain = Callable[[list[int]], Iterator[tuple[int, Text]]]
_decode_text = msgspec.msgpack.Decoder(Text).decode


def list_pairs(
    job: CorpusJob, search: Search, scope: Scope, output: Place, page: Place | None, report_pairs: int
) -> Summary:
    outputs.check_table(output)
    if page:
        reports.check(page, job.inputs)
    outputs.check_apart([output, page], job.inputs)
    outputs.check_parents([output, page], None)
    shards = partial(list_sources, search.language, scope.as_submissions) if search.is_code else list_shards
    with Run(job, None, [output, page]).started(shards) as run:
        corpus = run.read("passages", (search, scope), partial(_sketch, search))
        work = corpus.work
        ties = match(corpus, partial(_tie, scope.max_documents))
        gathering = [partial(_gather, ties, span, again) for span, again in _ways_back(corpus, search)]
        gathered = work.stage("gathering", gathering, _Gathered)
        texts = [(work.folder / name, numbers) for some in gathered for name, numbers in some.runs]
        tasks = [partial(_compare, ties, texts, own, search) for own in range(len(texts))]
        compared = work.stage("comparing", tasks, _Compared)
        work.discard("matches")
        by_rank = sum((Counter(some.pairs_by_rank) for some in compared), Counter[int]())
        pairs = partial(_in_order, work.places([name for some in compared for name in some.runs]), by_rank)
        with outputs.table(output, Row._fields) as add_row:
            for pair in pairs():
                add_row(*_row(corpus, pair))
        totals = {"documents compared": corpus.compared, "pairs": by_rank.total()}
        if count := sum(some.with_boilerplate for some in gathered):
            totals[f"documents with text that over {scope.max_documents} have, which is ignored"] = count
        lines = [*corpus.describe({"read": corpus.records}), progress.counts(totals)]
        if page:
            shown = list(itertools.islice(pairs(), report_pairs))
            rows = list(_with_views(corpus, shown, texts, search, reports.Views(page)))
            unit = "tokens" if search.is_code else "letters"
            reports.write(page, "passages.html", summary=lines, rows=rows, total=by_rank.total(), unit=unit)
        return Summary(lines, corpus.is_whole)


def _sketch(search: Search, page: Page) -> Sketched:
    text = search.read(page)
    winnowed = search.winnowed(text)
    if winnowed.counted < winnowed.shortest:
        return Sketched(b"")
    # Lexing takes most of the time of a run, so it is not done again.
    return Sketched(sorted_set(winnowed.hashes), note=msgspec.msgpack.encode(text) if search.is_code else b"")


def _ways_back(corpus: Corpus, search: Search) -> Iterator[tuple[Span, _ReadAgain]]:
    """Yield each span with a function that gives the texts of some of its documents."""
    for span in corpus.spans():
        if search.is_code:
            parts = corpus.parts_of[bisect.bisect_right(corpus.bases, span.base) - 1]
            yield span, partial(_from_notes, span, corpus.work.places([n for p in parts for n in p.pages]))
        else:
            yield span, partial(_from_shard, span, corpus.fields, search)


def _from_shard(span: Span, fields: Fields, search: Search, numbers: list[int]) -> Iterator[tuple[int, Text]]:
    return ((number, search.read(page)) for number, page in reread(span, fields, numbers))


def _from_notes(span: Span, runs: list[Place], numbers: list[int]) -> Iterator[tuple[int, Text]]:
    wanted, indices = set(numbers), (span.numbers[0] - span.base, span.numbers[1] - span.base)
    # Each run is in order, but those of workers that took turns at a shard overlap.
    for index, packed in heapq.merge(*(read_items([run], indices) for run in runs)):
        if span.base + index in wanted:
            yield span.base + index, _decode_text(msgspec.msgpack.decode(packed, type=Listed).note)


def _tie(max_documents: int, buckets: Buckets) -> NDArray[Any]:
    is_common = np.repeat(buckets.sizes > max_documents, buckets.sizes)
    rows = [_ties(buckets.numbers[is_common], buckets.keys[is_common], is_boilerplate=True)]
    for size in np.unique(buckets.sizes[buckets.sizes <= max_documents]).tolist():
        starts, step = buckets.starts[buckets.sizes == size], max(_BUCKETS_AT_ONCE // size, 1)
        earlier, later = np.triu_indices(size, 1)
        for some in np.split(starts[:, None], range(step, len(starts), step)):
            pairs = distinct_pairs(
                buckets.numbers[some + later].ravel(), buckets.numbers[some + earlier].ravel()
            )
            rows.append(_ties(*pairs))
            # An earlier document needs only to know that some later one wants its text.
            sources = np.unique(pairs[1])
            rows.append(_ties(sources, sources))
    return np.concatenate(rows)


def _ties(numbers: NDArray[Any], targets: NDArray[Any], is_boilerplate: bool = False) -> NDArray[Any]:
    rows = np.empty(len(numbers), _TIE)
    rows["key"], rows["to"], rows["is_boilerplate"] = numbers, targets, is_boilerplate
    return rows


def _gather(ties: list[Place], span: Span, read_again: _ReadAgain, task_folder: TaskFolder) -> _Gathered:
    tied: set[int] = set()
    common = []
    for rows in read_rows(ties, _TIE, span.numbers):
        tied.update(rows["key"][~rows["is_boilerplate"]].tolist())
        common.append(rows[rows["is_boilerplate"]])
    rows = np.concatenate(common)
    order = np.argsort(rows["key"])
    holders, marks = rows["key"][order].astype(np.int64), rows["to"][order]
    pieces = task_folder.pieces("texts")
    for number, text in read_again(sorted(tied)):
        text.boilerplate = marks[slice(*holders.searchsorted([number, number + 1]))].tolist()
        pieces.add(number, msgspec.msgpack.encode(text))
    return _Gathered(list(zip(pieces.finish(), pieces.key_ranges, strict=True)), len(np.unique(holders)))


def _compare(
    ties: list[Place], texts: _Texts, own: int, search: Search, task_folder: TaskFolder
) -> _Compared:
    """Compare the documents of one run of texts with the earlier ones that they are tied to."""
    place, numbers = texts[own]
    wanted_by = defaultdict[int, set[int]](set)
    for rows in read_rows(ties, _TIE, numbers):
        for number, source, _ in rows[~rows["is_boilerplate"] & (rows["key"] != rows["to"])].tolist():
            wanted_by[source].add(number)
    documents = dict(_read_texts([(place, numbers)], sorted(set().union(*wanted_by.values())), search))
    pieces, by_rank = task_folder.pieces("pairs"), Counter[int]()
    for done, (source_number, (source_id, source)) in enumerate(
        _read_texts(texts, sorted(wanted_by), search)
    ):
        progress.reached(done / len(wanted_by))
        for number in wanted_by[source_number]:
            id, page = documents[number]
            passages, (letters, _), shares = search.shared(page, source)
            if passages:
                pair = _Pair(number, source_number, id, source_id, *shares, letters, len(passages))
                by_rank[rank := _RANKS - round(max(shares) * _RANKS)] += 1
                pieces.add((rank + 1 << _LETTER_BITS) - letters, msgspec.msgpack.encode(pair))
    return _Compared(pieces.finish(), by_rank)


def _read_texts(
    texts: _Texts, numbers: list[int], search: Search
) -> Iterator[tuple[int, tuple[str, Winnowed]]]:
    for number, packed in find_items(texts, numbers):
        text = _decode_text(packed)
        yield number, (text.id, search.winnowed(text))


def _in_order(runs: list[Place], by_rank: Counter[int]) -> Iterator[_Pair]:
    """Yield the pairs, most first, with only a few ranks in memory."""
    decode = msgspec.msgpack.Decoder(_Pair).decode
    first = count = 0
    for rank in range(_RANKS + 1):
        count += by_rank[rank]
        if count >= _PAIRS_AT_ONCE or rank == _RANKS:
            items = read_items(runs, (first << _LETTER_BITS, (rank + 1 << _LETTER_BITS) - 1))
            yield from (pair for _, pair in sorted((key, decode(packed)) for key, packed in items))
            first, count = rank + 1, 0


def _row(corpus: Corpus, pair: _Pair) -> Row:
    shares = (round(share, 4) for share in (pair.share, pair.source_share))
    files = corpus.label(pair.number), corpus.label(pair.source_number)
    return Row(pair.id, pair.source_id, next(shares), next(shares), pair.letters, pair.passages, *files)


def _with_views(
    corpus: Corpus, pairs: Sequence[_Pair], texts: _Texts, search: Search, views: reports.Views
) -> Iterator[tuple[Row, list[str], str]]:
    views.clear()
    with progress.stage("drawing") as show:
        for pair in progress.each(pairs, show):
            earlier, later = (
                _decode_text(t) for _, t in find_items(texts, [pair.source_number, pair.number])
            )
            view = report.side_by_side("Shared passages", Pair(later, earlier, search))
            shares = [report.percent(share) for share in (pair.share, pair.source_share)]
            yield _row(corpus, pair), shares, views.add(view)
