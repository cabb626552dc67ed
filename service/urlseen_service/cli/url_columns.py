"""One column of a table, as a list of URLs with a blank for each line that holds none."""

import collections
import csv
import itertools
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any

import msgspec

from urlseen import InvalidInput
from urlseen.api import limits

_DELIMITERS = ",\t;|"
_HEADER_WITHIN_LINES = 50
_BATCH_ROWS = 10_000


def must_be_read_whole(path: str) -> bool:
    return Path(path).suffix.lower() in (".xlsx", ".parquet", ".json")


def from_whole_table(path: str, column: str) -> Iterator[list[str]]:
    from urlseen.records.files import Reading, read_table

    sheet = read_table(Path(path), Reading()).sheet
    if sheet.rows and not sheet.has(column):
        raise _no_column(path, column, sheet.names)
    cells = sheet.column(column) if sheet.rows else []
    for start in range(0, len(cells), _BATCH_ROWS):
        yield [url for cell in cells[start : start + _BATCH_ROWS] for url in _urls(cell)]


def from_text(runs: Iterable[str], name: str, column: str) -> Iterator[list[str]]:
    """Read CSV or JSON Lines from runs of whole lines, and yield a batch before waiting for the next run."""
    waiting: collections.deque[str] = collections.deque()

    def lines() -> Iterator[str]:
        for run in runs:
            waiting.extend(run.split("\n"))
            while waiting:
                yield waiting.popleft() + "\n"

    batch: list[str] = []
    try:
        for urls in _rows(lines(), name, column):
            batch += urls
            if not waiting or len(batch) >= _BATCH_ROWS:
                yield batch
                batch = []
    except InvalidInput:
        yield batch  # so that what is printed does not depend on where a run ended
        raise
    yield batch


def _rows(lines: Iterator[str], name: str, column: str) -> Iterator[list[str]]:
    csv.field_size_limit(max(csv.field_size_limit(), limits.MAX_BODY_BYTES))
    widest: list[str] = []
    for number, line in enumerate(itertools.islice(lines, _HEADER_WITHIN_LINES), 1):
        if line.lstrip().startswith("{") and not widest:
            yield from _json_rows(enumerate(itertools.chain([line], lines), number), name, column)
            return
        yield [""]
        readings = [(next(_reader([line], mark)), mark) for mark in _DELIMITERS if line.strip()]
        for header, delimiter in sorted(readings, key=lambda reading: -len(reading[0])):
            if _key(column) in (keys := list(map(_key, header))):
                if keys.count(_key(column)) > 1:
                    raise InvalidInput(f"{name} has several columns named {column!r}; rename all but one")
                # With one column there is no separator, and a comma belongs to the URL.
                reader = _reader(lines, delimiter if len(header) > 1 else "\0", strict=True)
                yield from _csv_rows(reader, name, number, keys.index(_key(column)), len(header))
                return
            widest = max(widest, header, key=len)
    if widest:
        raise _no_column(name, column, widest)


def _reader(lines: Iterable[str], delimiter: str, strict: bool = False) -> Any:
    return csv.reader(lines, delimiter=delimiter, skipinitialspace=True, strict=strict)


def _csv_rows(reader: Any, name: str, header_line: int, place: int, width: int) -> Iterator[list[str]]:
    done = 0
    try:
        for cells in reader:
            if "".join(cells[width:]).strip():
                raise csv.Error(f"{len(cells)} cells under a header of {width}")
            urls = _urls(cells[place] if place < len(cells) else None)
            yield urls + [""] * (reader.line_num - done - len(urls))
            done = reader.line_num
    except csv.Error as error:
        line = header_line + done + 1
        raise InvalidInput(f"{name}:{line}: the row cannot be read ({error}); mend its quotes") from None


def _json_rows(lines: Iterable[tuple[int, str]], name: str, column: str) -> Iterator[list[str]]:
    decode = msgspec.json.Decoder(dict[str, Any]).decode
    names: dict[str, None] = {}
    is_found = False
    for number, line in lines:
        try:
            record = decode(line) if line.strip() else {}
        except (msgspec.DecodeError, UnicodeError, RecursionError) as error:
            raise InvalidInput(f"{name}:{number}: not a JSON object: {error}") from None
        key = column if column in record else next((k for k in record if _key(k) == _key(column)), None)
        if not (is_found := is_found or key is not None):
            names |= dict.fromkeys(record)
        yield _urls(None if key is None else record[key])
    if not is_found:
        raise _no_column(name, column, list(names))


def _urls(cell: object) -> list[str]:
    """Return the lines of a cell, since a printed URL must be one line."""
    return [""] if cell is None else str(cell).strip().split("\n")


def _key(name: str) -> str:
    return name.strip().casefold()


def _no_column(name: str, column: str, names: Sequence[str]) -> InvalidInput:
    listed = ", ".join(repr(other.strip()[:60]) for other in names[:40])
    return InvalidInput(f"{name} has no column {column!r}; its columns are {listed}")
