"""The pages that were kept, and the questions asked of them."""

from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any, NamedTuple

import msgspec

from urlseen.api.matches import Match, Page, Passage, Verdict
from urlseen.pages.content import read_content
from urlseen.pages.settings import Changes, PageSettings, as_parameters, resolve
from urlseen.pages.sketch import decode_sketch, is_unchanged, likeness, prepare
from urlseen.pages.winnowing import Winnowed, check_passage_options
from urlseen.stores.index.base import Entry, Index, Transaction
from urlseen_bloom.errors import Conflict, InvalidInput

# These bound the work for one page, whatever the index holds.
MAX_CANDIDATES = 32
MAX_SOURCES = 100
# A fingerprint on more pages than this is boilerplate.
MAX_PAGES_PER_PASSAGE = 20
# Other writers wait for one transaction.
_TRANSACTION_PAGES = 256
_TRANSACTION_CHARACTERS = 2_000_000

_NEW = Verdict(seen=False)


class Nearest(NamedTuple):
    """The kept page that a page repeats, or else the most similar of those it was compared with."""

    is_repeated: bool
    similarity: float
    id: str


def _here(function: Callable[..., Any], *arguments: object) -> Any:
    return function(*arguments)


class KeptPages:
    """`run_parsing` calls a function that parses HTML, which holds the GIL for long."""

    def __init__(self, index: Index, run_parsing: Callable[..., Any] = _here) -> None:
        self._index = index
        self._run_parsing = run_parsing

    def settings(self) -> PageSettings:
        return resolve(self._index.parameters(), {})

    def configure(self, changes: Changes) -> PageSettings:
        with self._index.writing() as transaction:
            settings = resolve(transaction.parameters, changes)
            transaction.require(as_parameters(_as_stored(settings, transaction)))
            transaction.amend(as_parameters(settings))
        return settings

    def answers(self, pages: Iterable[Page], record: bool) -> list[Verdict | InvalidInput]:
        """Return each page's verdict, or the reason for refusing it. Keep the new ones if `record`."""
        stored = self._index.parameters()
        settings = self.configure({}) if record and stored is None else resolve(stored, {})
        answers: list[Verdict | InvalidInput] = []
        for batch in _batches(pages):
            run = self._run_parsing if any(page.html for page in batch) else _here
            prepared = run(_prepare_each, batch, settings)
            with self._index.writing() if record else self._index.reading() as transaction:
                found = decide(transaction, [e for e in prepared if isinstance(e, Entry)], settings, record)
            verdicts = map(_verdict, found)
            answers += [next(verdicts) if isinstance(entry, Entry) else entry for entry in prepared]
        return answers

    def forget(self, ids: Iterable[str]) -> int:
        return self._index.forget(ids)

    def passages(
        self, text: str | None, html: str | None, id: str | None, gap: int, min_length: int
    ) -> tuple[list[Passage], str]:
        """Return the shared passages, and the text that their offsets refer to."""
        check_passage_options(gap, min_length)
        settings = self.settings()
        if not settings.passages:
            raise Conflict("This index was built with passages=False: use another filter to find passages.")
        content = (self._run_parsing if html else _here)(read_content, text, html)
        page = Winnowed(content.text, settings.k, settings.window)
        passages = []
        for entry in self._sources(page):
            if entry.id != id:
                source = decode_sketch(entry.blob).text.decode(errors="surrogatepass")
                passages += page.passages(entry.id, Winnowed(source, page.k, page.window), gap, min_length)
        return sorted(passages, key=lambda passage: (passage.start, -passage.end, passage.id)), content.text

    def _sources(self, page: Winnowed) -> Iterator[Entry]:
        """Drop the page's boilerplate, and yield the kept pages with most of its other fingerprints."""
        with self._index.reading() as view:
            marked = view.marked(page.hashes.tobytes())
        page.ignore_boilerplate(
            [mark for mark, pages in marked.items() if len(pages) > MAX_PAGES_PER_PASSAGE]
        )
        hits = Counter(number for mark in page.hashes.tolist() for number in marked.get(mark, ()))
        for number, _ in hits.most_common(MAX_SOURCES):
            # One at a time, so that writers get their turn and one source is in memory.
            with self._index.reading() as view:
                entries = view.entries([number])
            yield from entries.values()


def decide(
    transaction: Transaction, entries: Sequence[Entry], settings: PageSettings, record: bool
) -> list[Nearest | None]:
    """Compare prepared pages with the kept ones, in order, and keep the new ones if `record`."""
    settings = _as_stored(settings, transaction)
    transaction.require(as_parameters(settings))
    transaction.prefetch((e.id for e in entries), (key for e in entries for key in e.keys))
    found: list[Nearest | None] = []
    for entry in entries:
        old = transaction.get(entry.id)
        if old and is_unchanged(old.blob, entry.blob):
            # Others may have been dropped in its favour, so it stays whatever has come since.
            found.append(None)
            continue
        nearest = _nearest(transaction, entry, settings)
        found.append(nearest)
        if record and entry.keys and not (nearest and nearest.is_repeated):
            transaction.put(entry)
        elif record and old:
            transaction.delete(entry.id)
    return found


def _as_stored(settings: PageSettings, transaction: Transaction) -> PageSettings:
    """No key or blob depends on `similarity_only`, so it may change at any time."""
    if transaction.parameters is None:
        return settings
    return msgspec.structs.replace(
        settings, similarity_only=resolve(transaction.parameters, {}).similarity_only
    )


def _batches(pages: Iterable[Page]) -> Iterator[list[Page]]:
    batch: list[Page] = []
    size = 0
    for page in pages:
        if not isinstance(page, Page):
            raise InvalidInput(f"A batch holds urlseen.Page objects, not {type(page).__name__}.")
        batch.append(page)
        size += sum(len(part) for part in (page.text, page.html) if isinstance(part, str))
        if len(batch) >= _TRANSACTION_PAGES or size >= _TRANSACTION_CHARACTERS:
            yield batch
            batch, size = [], 0
    if batch:
        yield batch


def _prepare_each(pages: list[Page], settings: PageSettings) -> list[Entry | InvalidInput]:
    prepared: list[Entry | InvalidInput] = []
    for page in pages:
        try:
            prepared.append(prepare(page, settings))
        except InvalidInput as error:
            prepared.append(error)
    return prepared


def _verdict(nearest: Nearest | None) -> Verdict:
    return Verdict(True, Match(nearest.id, nearest.similarity)) if nearest and nearest.is_repeated else _NEW


def _nearest(transaction: Transaction, entry: Entry, settings: PageSettings) -> Nearest | None:
    candidates = transaction.candidates(entry.keys, MAX_CANDIDATES)
    if not candidates:
        return None
    sketch = decode_sketch(entry.blob)
    compared = []
    for other in candidates:
        if other.id != entry.id:
            similarity, objection = likeness(sketch, decode_sketch(other.blob), settings)
            compared.append(Nearest(similarity >= settings.threshold and not objection, similarity, other.id))
    return max(compared, key=lambda nearest: nearest[:2], default=None)
