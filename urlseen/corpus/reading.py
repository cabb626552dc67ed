"""The stages that read shards: all pages for their keys, and later some of them again.

A record's *number* counts all records before it, in all shards.
"""

import bisect
import heapq
import itertools
import logging
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from typing import Any, NamedTuple

import msgspec
import numpy as np

from urlseen.api.matches import Page
from urlseen.corpus.formats.base import Damaged, Document, Shard, printable
from urlseen.corpus.places import Place
from urlseen.corpus.progress import counts
from urlseen.corpus.references import LinkWriter
from urlseen.corpus.runs import Keys, read_items, write_rows
from urlseen.corpus.work import PIECE_BYTES, Pieces, TaskFolder, Work
from urlseen.pages.documents import Fields, NoText
from urlseen_bloom.errors import InvalidInput, TooLarge

# `index` counts the records of one shard.
KEY = np.dtype([("key", "<u8"), ("index", "<u4")])
_MAX_WARNINGS = 100
# Workers that share a shard each decompress all of it, and take turns at its records.
_MAX_PARTS = 16
_MIN_PART_BYTES = 256 * 1024
_RECORDS_PER_TURN = 16

log = logging.getLogger(__name__)


class Sketched(NamedTuple):
    keys: bytes  # distinct 64-bit hashes; none if there is too little to compare
    size: int = 0  # about what a later stage will hold of the page
    note: bytes = b""


class Listed(msgspec.Struct, array_like=True):
    id: str
    has_own_id: bool
    note: bytes


class Part(msgspec.Struct):
    """What one task found in its share of a shard."""

    records: int = 0  # in the whole shard
    compared: int = 0
    own_ids: int = 0
    size: int = 0
    key_count: int = 0
    key_sum: int = 0
    # By cause: pages that are kept without comparing, and records that are no pages.
    refused: dict[str, int] = {}
    others: dict[str, int] = {}
    bad_lines: list[int] = []
    warnings: list[tuple[int, str]] = []
    damage: str = ""
    keys: list[str] = []
    pages: list[str] = []
    links: list[str] = []


class Span(NamedTuple):
    """Neighbouring records of a shard."""

    shard: Shard
    base: int  # the number of the shard's first record
    numbers: Keys


class Summary(NamedTuple):
    lines: Sequence[str]
    is_whole: bool  # whether all of the input could be read


class Corpus:
    """Shards that have been read once."""

    def __init__(
        self, work: Work, shards: Sequence[Shard], fields: Fields, sketch: Callable[[Page], Sketched]
    ) -> None:
        self.work, self.shards, self.fields = work, shards, fields
        fair = max(sum(shard.stamp.size for shard in shards) / work.width, _MIN_PART_BYTES)
        turns = [min(max(round(shard.stamp.size / fair), 1), _MAX_PARTS) for shard in shards]
        tasks = [
            partial(_read, shard, turn, count, fields, sketch)
            for shard, count in zip(shards, turns, strict=True)
            for turn in range(count)
        ]
        self.parts = work.stage("reading", tasks, Part)
        remaining = iter(self.parts)
        self.parts_of = [list(itertools.islice(remaining, count)) for count in turns]
        *self.bases, self.records = [0, *itertools.accumulate(parts[0].records for parts in self.parts_of)]
        self.compared = sum(part.compared for part in self.parts)
        self.refused = sum((Counter(part.refused) for part in self.parts), Counter[str]())
        self.others = sum((Counter(part.others) for part in self.parts), Counter[str]())
        self.bad_lines = sum(len(part.bad_lines) for part in self.parts)
        self.damaged = sum(bool(parts[0].damage) for parts in self.parts_of)
        self.is_whole = not self.damaged and not self.bad_lines
        self._warn()

    def numbers(self, shard: int) -> Keys:
        return self.bases[shard], self.bases[shard] + self.parts_of[shard][0].records - 1

    def runs(self, names: Callable[[Part], list[str]]) -> list[tuple[Place, int]]:
        """Return the runs of one kind, each with the base of its shard."""
        return [
            (place, base)
            for base, parts in zip(self.bases, self.parts_of, strict=True)
            for part in parts
            for place in self.work.places(names(part))
        ]

    def label(self, number: int) -> str:
        """Return the name of the input that holds a record."""
        return self.shards[bisect.bisect_right(self.bases, number) - 1].label

    def spans(self) -> list[Span]:
        """Divide all records among tasks, in order."""
        spans = []
        for shard, base, parts in zip(self.shards, self.bases, self.parts_of, strict=True):
            cuts = {base + parts[0].records * n // len(parts) for n in range(len(parts) + 1)}
            spans += [Span(shard, base, (first, end - 1)) for first, end in itertools.pairwise(sorted(cuts))]
        return spans

    def pages(self, shard: int) -> Iterator[tuple[int, Listed]]:
        """Yield the pages of a shard in order, with their numbers."""
        decode = msgspec.msgpack.Decoder(Listed).decode
        turns = (read_items(self.work.places(part.pages)) for part in self.parts_of[shard])
        return ((self.bases[shard] + index, decode(packed)) for index, packed in heapq.merge(*turns))

    def not_compared(self) -> dict[str, int]:
        causes = self.refused + self.others + Counter({"bad lines, which are left out": self.bad_lines})
        return dict(sorted(causes.items(), key=lambda cause: (-cause[1], cause[0])))

    def describe(self, totals: dict[str, int]) -> list[str]:
        """Return a line of these totals, and then what was not compared."""
        causes = self.not_compared()
        first = counts(totals | {"not compared": sum(causes.values())})
        return [first, *(f"  {cause}: {count:,}" for cause, count in causes.items())]

    def _warn(self) -> None:
        by_shard = (heapq.merge(*(part.warnings for part in parts)) for parts in self.parts_of)
        for _, warning in itertools.islice(itertools.chain.from_iterable(by_shard), _MAX_WARNINGS):
            log.warning("%s", warning)
        for shard, (part, *_) in zip(self.shards, self.parts_of, strict=True):
            if part.damage:
                log.warning("%s is damaged, %s", shard.label, part.damage)
        if not self.compared:
            causes = counts(self.not_compared())
            raise InvalidInput(f"No page could be compared ({causes or 'no records'}); nothing was written.")
        if self.fields.id != Fields().id and not any(part.own_ids for part in self.parts):
            raise InvalidInput(f"No row has the field {self.fields.id!r} of --id-field; nothing was written.")


def reread(span: Span, fields: Fields, numbers: Sequence[int]) -> Iterator[tuple[int, Page]]:
    """Yield the pages with these numbers, which are in order."""
    records = enumerate(span.shard.records(fields), span.base)
    try:
        for wanted in numbers:
            document = next(record for number, record in records if number == wanted).open()
            assert document.page
            yield wanted, _named(document.page())
    finally:
        # Whatever went wrong, this is the likely cause.
        span.shard.check_unchanged()


def _named(page: Page) -> Page:
    return page if page.id.isascii() else msgspec.structs.replace(page, id=printable(page.id))


def _read(
    shard: Shard,
    turn: int,
    turns: int,
    fields: Fields,
    sketch: Callable[[Page], Sketched],
    task_folder: TaskFolder,
) -> Part:
    part, pages = Part(), task_folder.pieces("pages")
    keys, links = _KeyWriter(task_folder.pieces("keys"), part), LinkWriter(task_folder.pieces("links"))
    try:
        for index, record in enumerate(shard.records(fields)):
            part.records += 1
            if index // _RECORDS_PER_TURN % turns != turn:
                continue
            if record.links:
                links.add(index, record.links())
            document = record.open()
            if sketched := _examine(document, index, sketch, part):
                listed = Listed(printable(document.id), document.id != document.where, sketched.note)
                part.own_ids += listed.has_own_id
                pages.add(index, msgspec.msgpack.encode(listed))
                keys.add(index, sketched.keys)
    except Damaged as error:
        fate = "what was read of it may be altered" if error.spoils_the_rest else "was read only up to there"
        part.damage = f"and {fate}: {printable(str(error)) or 'it ends too early'}"
    shard.check_unchanged()
    part.keys, part.pages, part.links = keys.finish(), pages.finish(), links.finish()
    return part


def _examine(
    document: Document, index: int, sketch: Callable[[Page], Sketched], part: Part
) -> Sketched | None:
    """Count a record, and sketch it if it is a page."""

    def warn(problem: object, fate: str) -> None:
        if len(part.warnings) < _MAX_WARNINGS:
            part.warnings.append((index, printable(f"{document.where}: {problem} {fate}")))

    def count(causes: dict[str, Any], cause: str) -> None:
        causes[cause] = causes.get(cause, 0) + 1

    if document.fault:
        part.bad_lines.append(index)
        warn(document.fault, "Left out.")
        return None
    if not document.page:
        count(part.others, document.other)
        return None
    try:
        sketched = sketch(_named(document.page()))
    except InvalidInput as error:
        causes = {NoText: "rows without a text field", TooLarge: "pages past a limit"}
        count(part.refused, causes.get(type(error), "pages that cannot be read as text"))
        warn(error, "Kept without comparing.")
        return Sketched(b"")
    if sketched.keys:
        part.compared += 1
        part.size += sketched.size
    else:
        count(part.refused, "pages with too little text")
    return sketched


class _KeyWriter:
    def __init__(self, pieces: Pieces, part: Part) -> None:
        self._pieces, self._part = pieces, part
        self._keys = bytearray()
        self._indices: list[int] = []
        self._counts: list[int] = []

    def add(self, index: int, keys: bytes) -> None:
        self._keys += keys
        self._indices.append(index)
        self._counts.append(len(keys) // KEY["key"].itemsize)
        if len(self._keys) >= PIECE_BYTES:
            self.finish()

    def finish(self) -> list[str]:
        if self._keys:
            rows = np.empty(sum(self._counts), KEY)
            rows["key"] = np.frombuffer(self._keys, np.uint64)
            rows["index"] = np.repeat(self._indices, self._counts)
            write_rows(self._pieces.next(), rows)
            self._part.key_count += len(rows)
            self._part.key_sum = (self._part.key_sum + int(rows["key"].sum())) % 2**64
            self._keys, self._indices, self._counts = bytearray(), [], []
        return self._pieces.finish()
