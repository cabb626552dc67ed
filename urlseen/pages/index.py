"""The pages that were kept, and the questions asked of them."""

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from typing import Unpack

from urlseen.index.base import Entry, Index, Transaction
from urlseen.matches import Match, Page, Passage, Verdict
from urlseen.pages.content import read_content
from urlseen.pages.settings import Changes, PageSettings, resolve
from urlseen.pages.sketch import decode_sketch, likeness, prepare
from urlseen.pages.winnowing import Winnowed, check_passage_options
from urlseen_bloom.errors import Conflict, InvalidInput

# These bound the work for one page, whatever the index holds.
MAX_CANDIDATES = 32
MAX_SOURCES = 100
# A fingerprint on more pages than this is boilerplate.
MAX_PAGES_PER_PASSAGE = 20
# Other writers wait for one transaction.
_TRANSACTION_PAGES = 256
_TRANSACTION_BYTES = 2 * 1024 * 1024

_NEW = Verdict(seen=False)


class PageIndex:
    """Near-duplicate pages and copied passages. Safe across threads, processes and servers."""

    def __init__(self, index: Index) -> None:
        self._index = index

    @property
    def settings(self) -> PageSettings:
        """The stored settings, or the defaults if there are none yet."""
        return resolve(self._index.parameters(), {})

    def configure(self, **settings: Unpack[Changes]) -> PageSettings:
        """Fix the settings, before the first page. Raise Conflict if others are stored already."""
        with self._index.writing() as transaction:
            resolved = resolve(transaction.parameters, settings)
            transaction.require(resolved.parameters)
        return resolved

    def seen(self, id: str, text: str | None = None, *, html: str | None = None) -> Verdict:
        """Return whether a kept page is nearly the same as this one. If none is, keep this one."""
        return self._one(Page(id, text, html), record=True)

    def check(self, id: str, text: str | None = None, *, html: str | None = None) -> Verdict:
        """Return what `seen` would, and record nothing."""
        return self._one(Page(id, text, html), record=False)

    def seen_many(self, pages: Iterable[Page]) -> list[Verdict | None]:
        """Return `seen` for each page in order, or None for one that it would refuse."""
        return [answer if isinstance(answer, Verdict) else None for answer in self.answers(pages, True)]

    def check_many(self, pages: Iterable[Page]) -> list[Verdict | None]:
        """Return `check` for each page, or None for one that it would refuse."""
        return [answer if isinstance(answer, Verdict) else None for answer in self.answers(pages, False)]

    def answers(self, pages: Iterable[Page], record: bool) -> list[Verdict | InvalidInput]:
        """Like `seen_many` if `record`, else `check_many`, but with the reason for each refusal."""
        stored = self._index.parameters()
        settings = self.configure() if record and stored is None else resolve(stored, {})
        answers: list[Verdict | InvalidInput] = []
        for batch in _prepared(pages, settings):
            verdicts = iter(self.decide([e for e in batch if isinstance(e, Entry)], settings, record))
            answers += [next(verdicts) if isinstance(entry, Entry) else entry for entry in batch]
        return answers

    def decide(self, entries: Sequence[Entry], settings: PageSettings, record: bool) -> list[Verdict]:
        """Answer, in one transaction, for pages that were prepared elsewhere. Not public."""
        verdicts = []
        with self._index.writing() if record else self._index.reading() as transaction:
            transaction.require(settings.parameters)
            transaction.prefetch((e.id for e in entries), (key for e in entries for key in e.keys))
            for entry in entries:
                old = transaction.get(entry.id)
                if old and old.blob == entry.blob:
                    # Others may have been dropped in its favour, so it stays whatever has come since.
                    verdicts.append(_NEW)
                    continue
                match = _best_match(transaction, entry, settings)
                verdicts.append(Verdict(True, match) if match else _NEW)
                if record and entry.keys and not match:
                    transaction.put(entry)
                elif record and old:
                    transaction.delete(entry.id)
        return verdicts

    def forget(self, ids: Iterable[str]) -> int:
        """Delete pages, and return how many of them were kept."""
        return self._index.forget([ids] if isinstance(ids, str) else ids)

    def passages(
        self,
        text: str | None = None,
        *,
        html: str | None = None,
        id: str | None = None,
        gap: int = 0,
        min_length: int = 0,
    ) -> list[Passage]:
        """Return the passages that a page shares with kept pages other than `id`, in its order.

        Passages within `gap` characters of each other are joined; those under `min_length` are then dropped.
        """
        check_passage_options(gap, min_length)
        settings = self.settings
        if not settings.passages:
            raise Conflict("This index was built with passages=False: use another filter to find passages.")
        page = Winnowed(read_content(text, html).text, settings.k, settings.window)
        with self._index.reading() as view:
            marked = view.marked(page.hashes.tobytes())
        page.ignore([mark for mark, numbers in marked.items() if len(numbers) > MAX_PAGES_PER_PASSAGE])
        hits = Counter(number for mark in page.hashes.tolist() for number in marked.get(mark, ()))
        passages = []
        for number, _ in hits.most_common(MAX_SOURCES):
            # One at a time, so that writers get their turn and one source is in memory.
            with self._index.reading() as view:
                entry = view.entries([number]).get(number)
            if entry and entry.id != id:
                source = decode_sketch(entry.blob).text.decode(errors="surrogatepass")
                passages += page.passages(entry.id, Winnowed(source, page.k, page.window), gap, min_length)
        return sorted(passages, key=lambda passage: (passage.start, -passage.end, passage.id))

    def _one(self, page: Page, record: bool) -> Verdict:
        (answer,) = self.answers([page], record)
        if isinstance(answer, InvalidInput):
            raise answer
        return answer


def _prepared(pages: Iterable[Page], settings: PageSettings) -> Iterator[list[Entry | InvalidInput]]:
    batch: list[Entry | InvalidInput] = []
    size = 0
    for page in pages:
        if not isinstance(page, Page):
            raise InvalidInput(f"A batch holds urlseen.Page objects, not {type(page).__name__}.")
        try:
            entry = prepare(page, settings)
        except InvalidInput as error:
            batch.append(error)
        else:
            batch.append(entry)
            size += len(entry.blob)
        if len(batch) >= _TRANSACTION_PAGES or size >= _TRANSACTION_BYTES:
            yield batch
            batch, size = [], 0
    if batch:
        yield batch


def _best_match(transaction: Transaction, entry: Entry, settings: PageSettings) -> Match | None:
    candidates = [
        other for other in transaction.candidates(entry.keys, MAX_CANDIDATES) if other.id != entry.id
    ]
    if not candidates:
        return None
    sketch = decode_sketch(entry.blob)
    matches = []
    for other in candidates:
        similarity, objection = likeness(sketch, decode_sketch(other.blob), settings)
        if similarity >= settings.threshold and not objection:
            matches.append(Match(other.id, similarity))
    return max(matches, key=lambda match: match.similarity, default=None)
