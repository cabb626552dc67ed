"""No run overwrites output that its store counts on.

A store drops later copies of each page that it has kept. So a file with such pages may be replaced only by
one that has them too, and they then pass to the input from which that is written.
"""

import collections
import contextlib
from collections.abc import Iterator, Mapping
from dataclasses import replace

import msgspec

from urlseen.corpus.formats.base import Damaged, Shard, printable
from urlseen.corpus.formats.files import File, Files
from urlseen.corpus.origins import Origin, Output, exists, note
from urlseen.corpus.places import Place
from urlseen.corpus.reading import Corpus
from urlseen.corpus.work import digest
from urlseen.pages.kept import MAX_CANDIDATES
from urlseen.pages.settings import PageSettings
from urlseen.pages.sketch import is_unchanged, prepare
from urlseen.stores.index.base import Entry, Index, Transaction, bucket_key
from urlseen_bloom.errors import Conflict, InvalidInput


class Handover:
    def __init__(
        self,
        corpus: Corpus,
        store: Index,
        settings: PageSettings,
        output: Output,
        origins: Mapping[int, Origin],
    ) -> None:
        """Raise Conflict if the run would lose a page. Nothing has been written then."""
        self._corpus, self._store, self._settings = corpus, store, settings
        self._heirs: dict[int, str] = {}  # by a page's number, the id under which the store has it
        self._notes: list[Entry] = []
        sources = collections.defaultdict(list)
        for index, shard in enumerate(corpus.shards):
            if files := tuple(output.files(shard)):
                sources[files].append(index)
        for files, shards in sources.items():
            name = f"output {digest([file.resolved().path for file in files])}"
            made_of = digest([(origins[x].name, origins[x].run.content) for x in shards if x in origins])
            self._notes.append(Entry(f"\t{name}", made_of.encode()))
            with store.reading() as view:
                is_the_same = note(view, name) == made_of
            # One file of output has the format of the shards, and not of a README beside them.
            like = min((corpus.shards[x] for x in shards), key=lambda shard: isinstance(shard, Files))
            if not is_the_same and (written := self._written(like, files)):
                self._take_over(written, shards)

    def rename(self, transaction: Transaction, number: int, id: str) -> None:
        """If the page with this number is in a file that will be replaced, give its entry this id."""
        old = transaction.get(self._heirs[number]) if number in self._heirs else None
        if old and old.id != id:
            transaction.delete(old.id)
            transaction.put(msgspec.structs.replace(old, id=id))

    def finish(self) -> None:
        """Spare the same command the search, next time."""
        with self._store.writing() as transaction:
            for entry in self._notes:
                transaction.put(entry)

    def _written(self, shard: Shard, places: tuple[Place, ...]) -> Shard | None:
        """Return what stands where a shard's output goes."""
        if isinstance(shard, Files):
            pairs = zip(shard.files, places, strict=False)
            files = tuple(File(at, str(at), file.name, at.stamp()) for file, at in pairs if exists(at))
            return replace(shard, files=files) if files else None
        (place,) = places
        return replace(shard, place=place, label=str(place), stamp=place.stamp()) if exists(place) else None

    def _take_over(self, written: Shard, shards: list[int]) -> None:
        by_content: dict[int, int] = {}
        by_id: dict[int, int] = {}
        for number, listed in (page for shard in shards for page in self._corpus.pages(shard)):
            if listed.note:
                by_content.setdefault(
                    bucket_key(msgspec.msgpack.decode(listed.note, type=Entry).blob), number
                )
                by_id.setdefault(bucket_key(listed.id), number)
        for where, entry, stored_id in self._counted_on(written):
            heir = by_content.get(bucket_key(entry.blob), by_id.get(bucket_key(printable(entry.id))))
            if heir is None:
                raise Conflict(
                    f"The store counts on {printable(where)}, and this run would overwrite it with output "
                    "that lacks that page: write to another place."
                )
            self._heirs.setdefault(heir, stored_id)

    def _counted_on(self, written: Shard) -> Iterator[tuple[str, Entry, str]]:
        """Yield each written page that the store has: where it is, its sketch, and its id in the store."""
        with contextlib.suppress(Damaged):
            for record in written.records(self._corpus.fields):
                document = record.open()
                try:
                    entry = prepare(document.page(), self._settings) if document.page else None
                except InvalidInput:
                    continue
                if entry and entry.keys:
                    with self._store.reading() as view:
                        alike = view.candidates(entry.keys, MAX_CANDIDATES)
                    if kept := next((x for x in alike if is_unchanged(x.blob, entry.blob)), None):
                        yield document.where, entry, kept.id
