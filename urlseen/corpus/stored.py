"""Deciding against a store, which outlives the run. One process does that, in input order.

A page never matches its own id, and is stored as `ID<tab>ORIGIN`, with `#N` if the input repeats the id. So
the same input again gets the same answers, while a page that is unchanged in another input, or repeated in
this one, is a duplicate. `origins` says which input a shard is.
"""

import functools
import posixpath
import re
from collections.abc import Iterator

import msgspec

from urlseen.api.matches import Page
from urlseen.corpus import progress
from urlseen.corpus.deciding import Outcome
from urlseen.corpus.formats.files import Files
from urlseen.corpus.handover import Handover
from urlseen.corpus.origins import Output, find_origins
from urlseen.corpus.places import Place, locate
from urlseen.corpus.reading import Corpus, Listed, Sketched
from urlseen.corpus.work import TaskFolder
from urlseen.pages.kept import MAX_CANDIDATES, decide
from urlseen.pages.settings import PageSettings
from urlseen.pages.sketch import first_parts, prepare
from urlseen.stores.index.base import Entry, Index, Transaction, bucket_key

# Other writers wait for one transaction.
_TRANSACTION_PAGES = 256
_TRANSACTION_BYTES = 4 * 1024 * 1024
_STORED_ID = re.compile(r"(.*)\t(.*?)(#\d+)?", re.DOTALL)


def sketch_entry(settings: PageSettings, page: Page) -> Sketched:
    entry = prepare(page, settings)
    # The last key stands for the whole text, so the sum of these tells one shard from another.
    whole = b"".join(key.to_bytes(8, "little", signed=True) for key in entry.keys[-1:])
    return Sketched(whole, note=msgspec.msgpack.encode(entry))


def find_outcomes(corpus: Corpus, store: Index, settings: PageSettings, output: Output) -> list[Place]:
    """Never taken from an earlier run, since the store may have changed."""
    pieces, names = TaskFolder(corpus.work.folder, 0).pieces("outcomes"), _Names()
    with progress.stage("deciding") as show:
        origins = find_origins(corpus, store, output, _stored_id)
        handover = Handover(corpus, store, settings, output, origins)
        for index, origin in origins.items():
            shard, kept = corpus.shards[index], 0
            origin.begin(store)
            for batch in _batches(corpus.pages(index)):
                entries = [names.entry(listed, origin.name) for _, listed in batch]
                with store.writing() as transaction:
                    transaction.prefetch((e.id for e in entries), (key for e in entries for key in e.keys))
                    for place, (number, _) in enumerate(batch):
                        file = shard.files[number - corpus.bases[index]] if isinstance(shard, Files) else None
                        entries[place] = _as_stored(transaction, entries[place], file and file.place)
                        handover.rename(transaction, number, entries[place].id)
                    found = decide(transaction, entries, settings, record=True)
                for (number, listed), entry, nearest in zip(batch, entries, found, strict=True):
                    names.remember(entry.id, number, listed)
                    kept += bool(entry.keys) and not (nearest and nearest.is_repeated)
                    if nearest:
                        shown = names.shown(nearest.id)
                        outcome = Outcome(nearest.is_repeated, nearest.similarity, *shown, nearest.id)
                        pieces.add(number, msgspec.msgpack.encode(outcome))
                show(batch[-1][0] / corpus.records)
            origin.finish(store, kept)
        handover.finish()
    return corpus.work.places(pieces.finish())


class _Names:
    def __init__(self) -> None:
        self._uses: dict[int, int] = {}
        self._numbers: dict[int, int] = {}
        self._lines: dict[int, str] = {}

    def entry(self, listed: Listed, origin: str) -> Entry:
        entry = msgspec.msgpack.decode(listed.note, type=Entry)
        key = bucket_key(name := _stored_id(listed, origin))
        uses = self._uses[key] = self._uses.get(key, 0) + 1
        return msgspec.structs.replace(entry, id=name if uses == 1 else f"{name}#{uses}")

    def remember(self, stored: str, number: int, listed: Listed) -> None:
        self._numbers[bucket_key(stored)] = number
        if not listed.has_own_id:
            self._lines[number] = listed.id

    def shown(self, stored: str) -> tuple[str, int | None]:
        number = self._numbers.get(bucket_key(stored))
        id = stored.rpartition("\t")[0] or stored
        return id if number is None else self._lines.get(number, id), number


def _stored_id(listed: Listed, origin: str) -> str:
    if listed.has_own_id:
        return f"{listed.id}\t{origin}"
    # Once a bad line is deleted, each later page would match itself under its old line number.
    content = bucket_key(first_parts(msgspec.msgpack.decode(listed.note, type=Entry).blob))
    return f"{posixpath.basename(origin)}#{content % 2**64:016x}\t{origin}"


def _as_stored(transaction: Transaction, entry: Entry, file: Place | None) -> Entry:
    """Give a page the id under which the store has it, if that spells its input in another way.

    urlseen 1.0 stored paths with their `..` and links, and a loose file's id starts at the folder named.
    """
    if transaction.get(entry.id):
        return entry
    for other in transaction.candidates(entry.keys, MAX_CANDIDATES):
        if not (theirs := _meaning(other.id)):
            continue
        id, origin, use = theirs
        if theirs == _meaning(entry.id) or (file and not use and _is_at(file, id, origin)):
            return msgspec.structs.replace(entry, id=other.id)
    return entry


def _meaning(stored: str) -> tuple[str, Place, str] | None:
    if not (parts := _STORED_ID.fullmatch(stored)):
        return None
    id, origin, use = parts.groups("")
    return id.removeprefix(posixpath.basename(origin) + "#"), _resolved(origin), use


def _is_at(file: Place, id: str, origin: Place) -> bool:
    """Return whether a loose file is the one that has this id in the input at `origin`."""
    real, folder = file.resolved(), origin
    # Ids start at the folder that all inputs of a run have in common.
    while folder.name and (folder / id).resolved() != real:
        folder = folder.parent
    return origin.holds(real) and (folder / id).resolved() == real


@functools.lru_cache(maxsize=4096)
def _resolved(origin: str) -> Place:
    # An id from elsewhere may hold anything after a tab.
    return locate(origin.replace("\0", "")).resolved()


def _batches(pages: Iterator[tuple[int, Listed]]) -> Iterator[list[tuple[int, Listed]]]:
    batch: list[tuple[int, Listed]] = []
    size = 0
    for number, listed in pages:
        if listed.note:
            batch.append((number, listed))
            size += len(listed.note)
        if len(batch) >= _TRANSACTION_PAGES or size >= _TRANSACTION_BYTES:
            yield batch
            batch, size = [], 0
    if batch:
        yield batch
