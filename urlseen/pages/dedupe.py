"""Deduplicate crawls on disk. All cores read and hash; one process decides, in input order."""

import contextlib
import dataclasses
import itertools
import logging
import tempfile
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from pathlib import Path
from typing import NamedTuple

import msgspec

from urlseen.index.base import Entry, Index, bucket_key
from urlseen.index.sqlite import SqliteIndex
from urlseen.pages.documents import Fields, decode_page, parse_line, row_id, row_page
from urlseen.pages.kept import KeptPages
from urlseen.pages.outputs import check_outputs, clusters_table, kept_pages
from urlseen.pages.settings import Changes, PageSettings
from urlseen.pages.sketch import prepare
from urlseen.pages.sources import DAMAGE, JSON_LINE, Item, Source, open_sources
from urlseen.pages.workers import ordered_map
from urlseen_bloom.errors import InvalidInput

_BATCH_ITEMS = 256
_BATCH_BYTES = 2 * 1024 * 1024
_MAX_WARNINGS = 100

# Takes the bytes read since the last call, and the size of all inputs.
Advance = Callable[[int, int], None]

log = logging.getLogger(__name__)


@dataclasses.dataclass
class Summary:
    kept: int = 0
    duplicates: int = 0
    not_compared: int = 0  # pages that were refused; kept too
    others: int = 0  # records and files that are not pages; kept too
    bad_lines: int = 0  # left out
    damaged_files: int = 0  # read up to the damage


class _Reading(NamedTuple):
    """What came of an item. It has no id if it is no page, and no entry if it is one that was refused."""

    id: str = ""
    entry: Entry | None = None
    problem: str = ""


def dedupe(
    paths: Sequence[Path],
    *,
    output: Path | None,
    clusters: Path | None,
    store: Index | None,
    changes: Changes,
    fields: Fields,
    workers: int,
    advance: Advance,
) -> Summary:
    check_outputs([output, clusters], paths)
    # A file that is named twice would match itself, under the same ids.
    sources = open_sources(list({path.resolve(): path for path in paths}.values()))
    summary = Summary()
    with contextlib.ExitStack() as stack:
        keep = stack.enter_context(kept_pages(output, sources)) if output else None
        add_row = stack.enter_context(clusters_table(clusters)) if clusters else None
        pages = KeptPages(store or stack.enter_context(_scratch_index()))
        settings = pages.configure(changes if store else changes | Changes(passages=False))
        read = partial(_read_batch, settings=settings, fields=fields)
        batches = ordered_map(read, _batches(sources, summary, advance), workers)
        stack.callback(batches.close)
        for source, item, reading, cluster in _outcomes(batches, pages, settings, _Names(store is not None)):
            is_kept = _count(summary, item, reading, is_duplicate=cluster is not None)
            if keep and is_kept:
                keep(source, item)
            if add_row and reading.id:
                add_row(reading.id, cluster or reading.id)
        if not summary.kept + summary.duplicates and (summary.bad_lines or summary.not_compared):
            raise InvalidInput("No page could be read, for the reasons above; nothing was written.")
    return summary


@contextlib.contextmanager
def _scratch_index() -> Iterator[Index]:
    # On disk, so that memory does not grow with the crawl.
    with (
        tempfile.TemporaryDirectory(prefix="urlseen-") as folder,
        contextlib.closing(SqliteIndex(Path(folder, "pages"))) as index,
    ):
        yield index


def _outcomes(
    batches: Iterator[tuple[Source, list[Item], list[_Reading]]],
    pages: KeptPages,
    settings: PageSettings,
    names: "_Names",
) -> Iterator[tuple[Source, Item, _Reading, str | None]]:
    """Yield each item, with the id of the page that it repeats if there is one."""
    for source, group in itertools.groupby(batches, key=lambda batch: batch[0]):
        with source.open_files:
            for _, items, readings in group:
                pairs = list(zip(items, readings, strict=True))
                entries = [names.stored(source, item, read.entry) for item, read in pairs if read.entry]
                verdicts = iter(pages.decide(entries, settings, record=True))
                for item, reading in pairs:
                    match = next(verdicts).match if reading.entry else None
                    yield source, item, reading, names.shown(match.id) if match else None


class _Names:
    """Ids as the store has them: with the input's path, and a count if the input repeats the id.

    A page never matches its own id. So the same input again gets the same answers, while a page that is
    unchanged in another input, or repeated in this one, is a duplicate.
    """

    def __init__(self, outlive_the_run: bool) -> None:
        self._outlive_the_run = outlive_the_run
        self._uses: dict[int, int] = {}
        self._lines: dict[str, str] = {}

    def stored(self, source: Source, item: Item, entry: Entry) -> Entry:
        id = entry.id
        if self._outlive_the_run and item.content_type == JSON_LINE and id == item.id:
            # Once a bad line is deleted, each later page would match itself under its old line number.
            id = f"{_printable(source.path.name)}#{bucket_key(entry.blob) % 2**64:016x}"
            self._lines.setdefault(id, entry.id)
        name = f"{id}\t{_printable(str(source.path.absolute()))}"
        key = bucket_key(name)
        uses = self._uses[key] = self._uses.get(key, 0) + 1
        return msgspec.structs.replace(entry, id=name if uses == 1 else f"{name}#{uses}")

    def shown(self, stored: str) -> str:
        id = stored.rpartition("\t")[0] or stored
        return self._lines.get(id, id)


def _batches(
    sources: list[Source], summary: Summary, advance: Advance
) -> Iterator[tuple[Source, list[Item]]]:
    total = sum(source.size for source in sources)
    for source in sources:
        batch: list[Item] = []
        size = reported = 0
        try:
            for item in source.items():
                batch.append(item)
                size += len(item.body)
                if len(batch) >= _BATCH_ITEMS or size >= _BATCH_BYTES:
                    yield source, batch
                    advance(source.bytes_read - reported, total)
                    batch, size, reported = [], 0, source.bytes_read
        except DAMAGE as error:
            summary.damaged_files += 1
            log.warning("%s is damaged, and was read only up to there: %.200s", source.path, error)
        yield source, batch
        advance(source.size - reported, total)


def _read_batch(items: list[Item], settings: PageSettings, fields: Fields) -> list[_Reading]:
    return [_read(item, settings, fields) for item in items]


def _read(item: Item, settings: PageSettings, fields: Fields) -> _Reading:
    # A line is a page only once it has parsed.
    id = "" if item.content_type in ("", JSON_LINE) else _printable(item.id)
    if item.problem or not item.content_type:
        return _Reading(id, problem=item.problem)
    try:
        if item.content_type == JSON_LINE:
            row = parse_line(item.body)
            id = _printable(row_id(row, fields) or item.id)
            page = row_page(id, row, fields)
        else:
            page = decode_page(id, item.body, item.content_type)
        return _Reading(id, prepare(page, settings))
    except InvalidInput as error:
        return _Reading(id, problem=str(error))


def _count(summary: Summary, item: Item, reading: _Reading, is_duplicate: bool) -> bool:
    """Count and report an item, and return whether it is kept."""
    if is_duplicate:
        summary.duplicates += 1
        return False
    if not reading.problem:
        summary.kept += bool(reading.id)
        summary.others += not reading.id
        return True
    summary.not_compared += bool(reading.id)
    summary.bad_lines += not reading.id
    if summary.not_compared + summary.bad_lines <= _MAX_WARNINGS:
        fate = "Kept without comparing." if reading.id else "Left out."
        log.warning("%s: %s %s", item.where, reading.problem, fate)
    return bool(reading.id)


def _printable(text: str) -> str:
    return text.encode(errors="backslashreplace").decode()
