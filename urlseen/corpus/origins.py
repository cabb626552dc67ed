"""Which input a shard is to a store: one that it has met, though moved or mended, or another.

The pages of an input that was met before are kept again. Those of another are duplicates of them.
"""

import re
from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import msgspec

from urlseen.corpus.formats.base import Shard, printable
from urlseen.corpus.places import Local, Place, locate
from urlseen.corpus.reading import Corpus, Listed
from urlseen.stores.index.base import Entry, Index, Transaction

# A shard that still has this share of its pages was edited, and not replaced.
_SHARE_AFTER_AN_EDIT = 0.9
_SUCCESSOR = re.compile(r" \([0-9a-f]{16}\)$")


class Output(NamedTuple):
    place: Place | None
    is_folder: bool

    def files(self, shard: Shard) -> list[Place]:
        if not self.place or self.place.is_stream():
            return []
        return [self.place / name for name in shard.outputs()] if self.is_folder else [self.place]


class _LastRun(msgspec.Struct):
    content: str
    output: str
    is_whole: bool
    kept: int = 0


class Origin(NamedTuple):
    name: str  # the real path at which the store first met it, with its content's hash if that was taken
    path: str
    run: _LastRun

    def begin(self, store: Index) -> None:
        """Leave notes that lead here, also once the shard is moved."""
        with store.writing() as transaction:
            transaction.put(Entry(f"\tpath {self.path}", self.name.encode()))
            if not note(transaction, f"content {self.run.content}"):
                transaction.put(Entry(f"\tcontent {self.run.content}", self.name.encode()))

    def finish(self, store: Index, kept: int) -> None:
        run = msgspec.json.encode(msgspec.structs.replace(self.run, kept=kept))
        with store.writing() as transaction:
            transaction.put(Entry(f"\trun {self.name}", run))


def note(transaction: Transaction, name: str) -> str:
    entry = transaction.get(f"\t{name}")
    return entry.blob.decode() if entry else ""


def exists(place: Place) -> bool:
    try:
        place.stamp()
    except (FileNotFoundError, NotADirectoryError):
        return False
    return True


def find_origins(
    corpus: Corpus, store: Index, output: Output, stored_id: Callable[[Listed, str], str]
) -> dict[int, Origin]:
    """Return the origin of each shard that has pages. Nothing is written."""

    def pages_known(index: int, origin: str) -> int:
        with store.reading() as view:
            ids = {stored_id(page, origin) for _, page in corpus.pages(index) if page.note}
            return sum(view.get(id) is not None for id in ids)

    origins = {}
    for index, (shard, parts) in enumerate(zip(corpus.shards, corpus.parts_of, strict=True)):
        if not (key_sum := sum(part.key_sum for part in parts) % 2**64):
            continue
        content = f"{key_sum:016x}"
        path = f"-{content}" if shard.stream_digest else printable(shard.place.resolved().path)
        target = next((printable(file.resolved().path) for file in output.files(shard)), "")
        run = _LastRun(content, target, not any(part.damage or part.bad_lines for part in parts))
        with store.reading() as view:
            known, same = note(view, f"path {path}"), note(view, f"content {content}")
            last = note(view, f"run {known}")
        before = msgspec.json.decode(last, type=_LastRun) if last else None
        if known and (not before or before.content == content):
            name = known
        elif same and _is_moved(shard, same):
            name = same
        elif before and _is_replaced(before, run, partial(pages_known, index, known)):
            name = f"{path} ({content})"
        else:
            name = known or path
        origins[index] = Origin(name, path, run)
    return origins


def _is_moved(shard: Shard, origin: str) -> bool:
    """A copy under another name, beside the original, is another input."""
    first = locate(_SUCCESSOR.sub("", origin))
    is_gone = isinstance(first, Local) and not exists(first)
    return bool(shard.stream_digest) or shard.place.name == first.name or is_gone


def _is_replaced(before: _LastRun, now: _LastRun, pages_known: Callable[[], int]) -> bool:
    """Tell whether new content at a known path is the next crawl. In doubt, no: that keeps its pages."""
    if not before.is_whole:
        return False
    if before.output and before.output != now.output and exists(locate(before.output)):
        return True
    return pages_known() < _SHARE_AFTER_AN_EDIT * before.kept
