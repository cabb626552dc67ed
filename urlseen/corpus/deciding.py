"""Which pages repeat a kept one.

An index compares a page only with pages that share a key with it. So pages that no path of shared keys joins
cannot change each other's fate, and each *family* that such paths do join can be given to an index of its
own, in input order. That is the code which answers /pages/seen, and it answers as one index of all would.
"""

import contextlib
import itertools
from collections.abc import Iterator
from functools import partial
from typing import Any

import msgspec
import numpy as np
from numpy.typing import NDArray

from urlseen.api.matches import Page
from urlseen.corpus.matching import Buckets, distinct_pairs, match
from urlseen.corpus.places import Place
from urlseen.corpus.progress import reached
from urlseen.corpus.reading import Corpus, Sketched, Span, reread
from urlseen.corpus.runs import ALL_KEYS, Keys, read_items, read_rows, write_rows
from urlseen.corpus.work import PIECE_BYTES, TaskFolder
from urlseen.pages.documents import Fields
from urlseen.pages.kept import decide
from urlseen.pages.settings import PageSettings
from urlseen.pages.sketch import bands_of, blob_of, decode_sketch, keys_of
from urlseen.stores.index.base import Entry
from urlseen.stores.sqlite.index import ScratchIndex

# A page's number, and an earlier page that shares a key with it, or its group.
_TIE = np.dtype([("key", "<u8"), ("to", "<u8")])
_NUMBER_BITS = 40
_NUMBERS_AT_ONCE = 1_000_000
# What an index holds for an entry beside its blob.
_ENTRY_BYTES = 4096
# A group is the families of one task.
_GROUP_BYTES = 4 * PIECE_BYTES
_TRANSACTION_BYTES = 8 * PIECE_BYTES
_GROUPS_PER_WORKER = 4
# Each group looks into every run of sketches, so their number must not grow with the corpus for ever.
_MANY_GROUPS = 1024
_SCRAMBLE = np.uint64(0x9E3779B97F4A7C15)


class Outcome(msgspec.Struct, array_like=True):
    """How a page compares with the kept one that it repeats, or else with the nearest."""

    is_repeated: bool
    similarity: float
    kept_id: str
    kept_number: int | None  # None for one that only a store has
    stored_id: str = ""  # its id in the store, if there is one


def read_outcomes(runs: list[Place], numbers: Keys = ALL_KEYS) -> Iterator[tuple[int, Outcome]]:
    decode = msgspec.msgpack.Decoder(Outcome).decode
    return ((number, decode(packed)) for number, packed in read_items(runs, numbers))


class _Groups(msgspec.Struct):
    count: int
    runs: list[str]


def sketch_keys(settings: PageSettings, page: Page) -> Sketched:
    return Sketched(*bands_of(page, settings))


def find_outcomes(corpus: Corpus, settings: PageSettings) -> list[Place]:
    """Return runs of an Outcome for each page that was compared with a kept one, by its number."""
    work = corpus.work
    ties = match(corpus, _tie_to_first)
    (groups,) = work.stage("grouping", [partial(_group, corpus, ties)], _Groups, here=True)
    work.discard("matches")
    gather = partial(_gather, work.places(groups.runs), corpus.fields, settings)
    gathered = work.stage("gathering", [partial(gather, span) for span in corpus.spans()], list[str])
    sketches = work.places([*itertools.chain(*gathered)])
    tasks = [partial(_decide, sketches, group, settings) for group in range(groups.count)]
    outcomes = work.stage("deciding", tasks, list[str])
    work.discard("groups", "sketches")
    return work.places([*itertools.chain(*outcomes)])


def _tie_to_first(buckets: Buckets) -> NDArray[Any]:
    firsts = np.repeat(buckets.numbers[buckets.starts], buckets.sizes)
    later = buckets.numbers != firsts
    return _ties(*distinct_pairs(buckets.numbers[later], firsts[later]))


def _ties(numbers: NDArray[Any], targets: NDArray[Any]) -> NDArray[Any]:
    rows = np.empty(len(numbers), _TIE)
    rows["key"], rows["to"] = numbers, targets
    return rows


def _group(corpus: Corpus, ties: list[Place], task_folder: TaskFolder) -> _Groups:
    parents = np.arange(corpus.records, dtype=np.min_scalar_type(corpus.records))
    is_tied = np.zeros(corpus.records, np.bool_)
    for done, rows in enumerate(read_rows(ties, _TIE)):
        is_tied[rows["key"]] = is_tied[rows["to"]] = True
        _join(parents, rows["key"], rows["to"])
        reached(done / len(ties))
    tied, width = int(np.count_nonzero(is_tied)), corpus.work.width
    size = tied * (_ENTRY_BYTES + sum(part.size for part in corpus.parts) // corpus.compared)
    count = min(max(min(size // _GROUP_BYTES, _MANY_GROUPS), _GROUPS_PER_WORKER * width), tied)
    pieces = task_folder.pieces("groups")
    for start in range(0, corpus.records, _NUMBERS_AT_ONCE):
        if len(numbers := start + np.flatnonzero(is_tied[start : start + _NUMBERS_AT_ONCE])):
            scrambled = _roots(parents, numbers).astype(np.uint64) * _SCRAMBLE >> np.uint64(32)
            write_rows(pieces.next(), _ties(numbers, scrambled % np.uint64(count)))
    return _Groups(count, pieces.finish())


def _join(parents: NDArray[Any], first: NDArray[Any], second: NDArray[Any]) -> None:
    """Union-find, on many pairs at once."""
    while len(first):
        first, second = _roots(parents, first), _roots(parents, second)
        apart = first != second
        first, second = np.maximum(first, second)[apart], np.minimum(first, second)[apart]
        np.minimum.at(parents, first, second)


def _roots(parents: NDArray[Any], nodes: NDArray[Any]) -> NDArray[Any]:
    while True:
        above: NDArray[Any] = parents[nodes]
        higher = parents[above]
        if np.array_equal(above, higher):
            return above
        parents[nodes] = higher


def _gather(
    groups: list[Place], fields: Fields, settings: PageSettings, span: Span, task_folder: TaskFolder
) -> list[str]:
    group_of = {n: group for rows in read_rows(groups, _TIE, span.numbers) for n, group in rows.tolist()}
    pieces = task_folder.pieces("sketches")
    for number, page in reread(span, fields, list(group_of)):
        packed = msgspec.msgpack.encode((page.id, blob_of(page, settings)))
        pieces.add(group_of[number] << _NUMBER_BITS | number, packed)
    return pieces.finish()


def _decide(sketches: list[Place], group: int, settings: PageSettings, task_folder: TaskFolder) -> list[str]:
    pieces = task_folder.pieces("outcomes")
    with contextlib.closing(ScratchIndex()) as index:
        for entries, is_last in _batches(sketches, group, settings):
            # Nobody will ask about the last batch, which is mostly the only one, so it is never stored.
            with index.reading() if is_last else index.writing() as transaction:
                found = decide(transaction, entries, settings, record=True)
            for entry, nearest in zip(entries, found, strict=True):
                if nearest:
                    kept_number, _, kept_id = nearest.id.partition(" ")
                    outcome = Outcome(nearest.is_repeated, nearest.similarity, kept_id, int(kept_number))
                    pieces.add(int(entry.id.partition(" ")[0]), msgspec.msgpack.encode(outcome))
    return pieces.finish()


def _batches(sketches: list[Place], group: int, settings: PageSettings) -> Iterator[tuple[list[Entry], bool]]:
    first = group << _NUMBER_BITS
    entries: list[Entry] = []
    size = 0
    for key, packed in read_items(sketches, (first, first + 2**_NUMBER_BITS - 1)):
        if size >= _TRANSACTION_BYTES:
            yield entries, False
            entries, size = [], 0
        id, blob = msgspec.msgpack.decode(packed)
        keys = keys_of(decode_sketch(blob), settings)
        entries.append(Entry(f"{key - first} {id}", blob, keys))
        size += len(blob) + _ENTRY_BYTES
    yield entries, True
