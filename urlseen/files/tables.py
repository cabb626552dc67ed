"""Tables in files. Written in the format they were read from, rows keep every value exactly."""

import dataclasses
import decimal
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import IO, Any

import msgspec

from urlseen.files import json_rows, parquet, workbooks
from urlseen.files.compression import packing
from urlseen.files.delimited import (
    Dialect,
    Numbered,
    find_header,
    is_filled,
    read_delimited,
    square,
    write_csv,
)
from urlseen.files.opening import FORMATS, OTHER_SPREADSHEETS, Reading, as_text, ending_of, opened, read_whole
from urlseen.files.sheet import Sheet, as_string, cell_text, to_json
from urlseen_bloom.errors import InvalidInput
from urlseen_bloom.files import atomic_file

# Decimals, as a float would round a long number.
_decode_object = msgspec.json.Decoder(dict[str, Any], float_hook=decimal.Decimal).decode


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
    if (ending := ending_of(path.name)) in (*OTHER_SPREADSHEETS, ".xml"):
        raise InvalidInput(f"{path}: {ending} is not supported. Use one of {', '.join(FORMATS)}.")
    format = FORMATS.get(ending, otherwise)
    if format == "parquet":
        parquet.load_arrow()
    return format


def read_table(path: Path, reading: Reading) -> TableFile:
    named = format_of(path)
    with opened(path) as (content, found):
        format = found or named
        if format == "parquet":
            table = parquet.read(content.read())
            return TableFile(format, Sheet(table.column_names, list(parquet.rows_of(table))), original=table)
        if format in ("json", "jsonl"):
            return _read_json(format, read_whole(as_text(content, reading.encoding)))
        return _read_cells(format, content, reading)


def _read_cells(format: str, content: IO[bytes], reading: Reading) -> TableFile:
    dialect = Dialect()
    notes: list[str] = []
    cell_formats: dict[int, workbooks.Formats] = {}
    if format == "xlsx":
        rows, cell_formats, notes = workbooks.read(content.read(), reading.sheet)
    else:
        dialect, rows = read_delimited(as_text(content, reading.encoding), format, reading.delimiter)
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


def _read_json(format: str, text: bytes) -> TableFile:
    text = json_rows.without_constants(text)
    if format == "jsonl":
        numbered = [(f"Line {n}", line.strip()) for n, line in enumerate(text.split(b"\n"), 1)]
    else:
        numbered = [(f"Item {n}", item) for n, item in enumerate(json_rows.items(text))]
    records, originals = [], []
    for place, original in numbered:
        if original:
            try:
                records.append(_decode_object(original))
                for value in records[-1].values():
                    if isinstance(value, list | dict):
                        as_string(value)  # Refuses one that is too deep, while its line is known.
            except json_rows.ERRORS as error:
                raise InvalidInput(f"{place} is not a JSON object: {error}.") from None
            except InvalidInput as error:
                raise InvalidInput(f"{place}: {error}") from None
            originals.append(original)
    lines = [line for line, (_, original) in enumerate(numbered, 1) if original and format == "jsonl"]
    empty = sorted(set(range(1, max(lines, default=0))).difference(lines))
    notes = [_on_empty(empty)] if empty else []
    return TableFile(format, Sheet.from_dicts(records), notes, original=originals, lines=lines)


def write_rows(path: Path, source: TableFile, rows: Sequence[int]) -> None:
    """Write some rows of `source` in the format that `path` names, or else in its own."""
    format, sheet = format_of(path, source.format), source.sheet
    cells = (sheet.rows[row] for row in rows)
    if source.format == "xlsx" and format in ("csv", "tsv", "json", "jsonl"):
        cells = (workbooks.with_shown_zeros(sheet.rows[row], source.original[row]) for row in rows)
    with atomic_file(path) as target, packing(target, path.name) as file:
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


def _write_json(file: IO[bytes], format: str, objects: Iterable[bytes]) -> None:
    if format == "json":
        file.write(b"[\n" + b",\n".join(objects) + b"\n]\n")
    else:
        lines = (msgspec.json.format(text, indent=0) if b"\n" in text else text for text in objects)
        file.writelines(line + b"\n" for line in lines)
