"""Deciding against a store, which outlives the run. One process does that, in input order.

A page never matches its own id, and is stored as `ID<tab>ORIGIN`, with `#N` if the input repeats the id. So
the same input again gets the same answers, while a page that is unchanged in another input, or repeated in
this one, is a duplicate. ORIGIN is the real path at which the store first met the input.
"""

import functools
import posixpath
import re
from collections.abc import Iterator

import msgspec

from urlseen.api.matches import Page
from urlseen.corpus import progress
from urlseen.corpus.deciding import Outcome
from urlseen.corpus.formats.base import Shard, printable
from urlseen.corpus.formats.files import Files
from urlseen.corpus.places import Local, Place, locate
from urlseen.corpus.reading import Corpus, Listed, Sketched
from urlseen.corpus.work import Desk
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


def find_outcomes(corpus: Corpus, store: Index, settings: PageSettings) -> list[Place]:
    """Never taken from an earlier run, since the store may have changed."""
    pieces, names = Desk(corpus.work.folder, 0).pieces("outcomes"), _Names()
    with progress.stage("deciding") as show:
        for index, shard in enumerate(corpus.shards):
            if not (content := sum(part.key_sum for part in corpus.parts_of[index]) % 2**64):
                continue
            origin = _origin(store, shard, f"{content:016x}")
            for batch in _batches(corpus.pages(index)):
                entries = [names.entry(listed, origin) for _, listed in batch]
                with store.writing() as transaction:
                    transaction.prefetch((e.id for e in entries), (key for e in entries for key in e.keys))
                    for place, (number, _) in enumerate(batch):
                        file = shard.files[number - corpus.bases[index]] if isinstance(shard, Files) else None
                        entries[place] = _as_stored(transaction, entries[place], file and file.place)
                    found = decide(transaction, entries, settings, record=True)
                for (number, listed), entry, nearest in zip(batch, entries, found, strict=True):
                    names.remember(entry.id, number, listed)
                    if nearest:
                        outcome = Outcome(nearest.is_repeated, nearest.similarity, *names.shown(nearest.id))
                        pieces.add(number, msgspec.msgpack.encode(outcome))
                show(batch[-1][0] / corpus.records)
    return corpus.work.places(pieces.finish())


class _Names:
    def __init__(self) -> None:
        self._uses: dict[int, int] = {}
        self._numbers: dict[int, int] = {}
        self._lines: dict[int, str] = {}

    def entry(self, listed: Listed, origin: str) -> Entry:
        entry, id = msgspec.msgpack.decode(listed.note, type=Entry), listed.id
        if not listed.has_own_id:
            # Once a bad line is deleted, each later page would match itself under its old line number.
            id = f"{posixpath.basename(origin)}#{bucket_key(first_parts(entry.blob)) % 2**64:016x}"
        key = bucket_key(name := f"{id}\t{origin}")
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


def _origin(store: Index, shard: Shard, content: str) -> str:
    """Return the path that the store knows a shard by, and leave notes that lead there if it is moved."""
    path = f"-{content}" if shard.stream_digest else printable(shard.place.resolved().path)
    by_path, by_content = f"\tpath {path}", f"\tcontent {content}"
    with store.writing() as transaction:
        known, same = (note and note.blob.decode() for note in map(transaction.get, (by_path, by_content)))
        # A copy under another name, beside the original, is another input.
        is_moved = same and (shard.stream_digest or shard.place.name == locate(same).name or _is_gone(same))
        origin = known or (same if same and is_moved else path)
        if not known:
            transaction.put(Entry(by_path, origin.encode()))
        if not same:
            transaction.put(Entry(by_content, origin.encode()))
    return origin


def _is_gone(origin: str) -> bool:
    place = locate(origin)
    return isinstance(place, Local) and place.name not in place.parent.names()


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
