"""Tables in files. Written in the format they were read from, rows keep every value exactly."""

import csv
import dataclasses
import decimal
import io
import re
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any, BinaryIO, Self

import msgspec

from urlseen.records import parquet, workbooks
from urlseen.records.delimited import (
    Dialect,
    Numbered,
    decode,
    find_header,
    is_filled,
    read_delimited,
    square,
)
from urlseen.records.sheet import Sheet, cell_text, to_json
from urlseen.records.text import as_string
from urlseen_bloom.errors import InvalidInput
from urlseen_bloom.files import atomic_file

FORMATS = {
    ".csv": "csv",
    ".tsv": "tsv",
    ".tab": "tsv",
    ".jsonl": "jsonl",
    ".ndjson": "jsonl",
    ".jl": "jsonl",
    ".json": "json",
    ".parquet": "parquet",
    ".xlsx": "xlsx",
}
_UNREADABLE = {".xls", ".xlsb", ".xlsm", ".ods", ".numbers", ".gz", ".zip", ".bz2", ".xz", ".zst", ".xml"}

# Python and pandas write these numbers, which JSON lacks. A string is matched so that it is passed over.
_IN_JSON = {"NaN": "null", "Infinity": "1e999"}
_STRING_OR_CONSTANT = re.compile(r'"(?:[^"\\\n]++|\\.)*+"?|NaN|Infinity')
# Decimals, as a float would round a long number.
_decode_object = msgspec.json.Decoder(dict[str, Any], float_hook=decimal.Decimal).decode


@dataclasses.dataclass(frozen=True)
class Reading:
    """How to read a file, where that cannot be found out."""

    encoding: str = "utf-8"
    delimiter: str | None = None
    header_line: int | None = None
    pad_rows: bool = False
    sheet: str | None = None

    @classmethod
    def take_from(cls, options: dict[str, Any]) -> Self:
        return cls(**{field.name: options.pop(field.name) for field in dataclasses.fields(cls)})


@dataclasses.dataclass
class TableFile:
    format: str
    sheet: Sheet
    notes: list[str] = dataclasses.field(default_factory=list)
    dialect: Dialect = dataclasses.field(default_factory=Dialect)
    # What the format's own writer needs for an exact copy: JSON texts, cell formats, or an Arrow table.
    original: Any = None
    lines: Sequence[int] = ()  # where each row starts, from 1; none in a format without lines

    def line(self, row: int) -> int | None:
        return self.lines[row] if self.lines else None


def format_of(path: Path, otherwise: str = "csv") -> str:
    if path.suffix.lower() in _UNREADABLE:
        raise InvalidInput(f"{path}: {path.suffix} is not supported. Use one of {', '.join(FORMATS)}.")
    format = FORMATS.get(path.suffix.lower(), otherwise)
    if format == "parquet":
        parquet.require_pyarrow()
    return format


def read_table(path: Path, reading: Reading) -> TableFile:
    format = format_of(path)
    content = path.read_bytes()
    try:
        if format == "parquet":
            sheet, original = parquet.read(content)
            return TableFile(format, sheet, original=original)
        if format in ("json", "jsonl"):
            return _read_json(format, content, reading.encoding)
        return _read_cells(format, content, reading)
    except InvalidInput as error:
        raise type(error)(f"{path}: {error}") from None


def _read_cells(format: str, content: bytes, reading: Reading) -> TableFile:
    dialect = Dialect()
    notes: list[str] = []
    cell_formats: dict[int, workbooks.Formats] = {}
    if format == "xlsx":
        rows, cell_formats, notes = workbooks.read(content, reading.sheet)
    else:
        delimiter = reading.delimiter or ("\t" if format == "tsv" and b"\t" in content else None)
        dialect, rows = read_delimited(content, reading.encoding, delimiter)
    empty: list[int] = []
    title, rows = find_header(_filled(rows, empty), reading.header_line)
    header, body, lines = square(rows, reading.pad_rows or format == "xlsx")
    if title:
        notes.append(f"Took line {lines[0]} for the header, under a title. --header-line names another.")
    original = [cell_formats.get(line, {}) for line in lines[1:]] if format == "xlsx" else None
    if empty := [line for line in empty if lines[0] < line < lines[-1]]:
        notes.append(_on_empty(empty))
    return TableFile(format, Sheet(list(map(cell_text, header)), body), notes, dialect, original, lines[1:])


def _filled(rows: Iterator[Numbered], empty: list[int]) -> Iterator[Numbered]:
    for line, cells in rows:
        if any(map(is_filled, cells)):
            yield line, cells
        else:
            empty.append(line)


def _on_empty(lines: Sequence[int]) -> str:
    return (
        f"Skipped empty rows: {len(lines):,}, the first on line {lines[0]}. Row numbers leave them out, and "
        "line numbers do not."
    )


def _read_json(format: str, content: bytes, encoding: str) -> TableFile:
    text = decode(content, encoding)
    if any(constant in text for constant in _IN_JSON):
        text = _STRING_OR_CONSTANT.sub(lambda found: _IN_JSON.get(found[0], found[0]), text)
    if format == "jsonl":
        numbered = [(f"Line {n}", line.strip().encode()) for n, line in enumerate(text.split("\n"), 1)]
    else:
        numbered = [(f"Item {n}", bytes(item)) for n, item in enumerate(_json_items(text))]
    records, originals = [], []
    for place, original in numbered:
        if original:
            try:
                records.append(_decode_object(original))
                for value in records[-1].values():
                    if isinstance(value, list | dict):
                        as_string(value)  # Refuses one that is too deep, while its line is known.
            except (msgspec.DecodeError, RecursionError) as error:
                raise InvalidInput(f"{place} is not a JSON object: {error}.") from None
            except InvalidInput as error:
                raise InvalidInput(f"{place}: {error}") from None
            originals.append(original)
    lines = [line for line, (_, original) in enumerate(numbered, 1) if original and format == "jsonl"]
    empty = sorted(set(range(1, max(lines, default=0))).difference(lines))
    notes = [_on_empty(empty)] if empty else []
    return TableFile(format, Sheet.from_dicts(records), notes, original=originals, lines=lines)


def _json_items(text: str) -> list[msgspec.Raw]:
    """Return the items of an array, which may be the only array in an object: {"items": [...]}."""
    try:
        whole = msgspec.json.decode(text.strip() or "[]", type=list[msgspec.Raw] | dict[str, msgspec.Raw])
    except (msgspec.DecodeError, RecursionError) as error:
        raise InvalidInput(f"{error}. If it has one object a line, name the file .jsonl.") from None
    if isinstance(whole, list):
        return list(whole)
    arrays = [value for value in whole.values() if bytes(value).startswith(b"[")]
    if len(arrays) != 1:
        raise InvalidInput("The file must be an array of objects, or an object that holds just one array.")
    return msgspec.json.decode(arrays[0], type=list[msgspec.Raw])


def write_rows(path: Path, source: TableFile, rows: Sequence[int]) -> None:
    """Write some rows of `source` in the format that `path` names, or else in its own."""
    format, sheet = format_of(path, source.format), source.sheet
    cells = (sheet.rows[row] for row in rows)
    if source.format == "xlsx" and format in ("csv", "tsv", "json", "jsonl"):
        cells = (workbooks.with_shown_zeros(sheet.rows[row], source.original[row]) for row in rows)
    with atomic_file(path) as file:
        if format == "parquet":
            parquet.write(file, sheet, rows, source.original if source.format == format else None)
        elif format == "xlsx":
            cell_formats: list[workbooks.Formats] = [
                source.original[row] if source.format == format else {} for row in rows
            ]
            workbooks.write(file, sheet.header, cells, cell_formats)
        elif format in ("json", "jsonl") and source.format in ("json", "jsonl"):
            _write_json(file, format, (source.original[row] for row in rows))
        elif format in ("json", "jsonl"):
            _write_json(file, format, (to_json(dict(zip(sheet.names, row, strict=True))) for row in cells))
        else:
            other = source.dialect._replace(delimiter="\t" if format == "tsv" else ",")
            write_csv(file, sheet.header, cells, source.dialect if source.format == format else other)


def _write_json(file: BinaryIO, format: str, objects: Iterable[bytes]) -> None:
    if format == "json":
        file.write(b"[\n" + b",\n".join(objects) + b"\n]\n")
    else:
        lines = (msgspec.json.format(text, indent=0) if b"\n" in text else text for text in objects)
        file.writelines(line + b"\n" for line in lines)


def write_csv(file: BinaryIO, header: Sequence[str], rows: Iterable[Sequence[Any]], dialect: Dialect) -> None:
    text = io.TextIOWrapper(file, dialect.encoding, newline="")
    writer = csv.writer(text, delimiter=dialect.delimiter, lineterminator=dialect.line_end)
    if header:
        writer.writerow(header)
    writer.writerows(map(cell_text, row) for row in rows)
    text.detach()
