"""Reads CSV and TSV as people save them, and finds the header under a title, in a workbook too."""

import codecs
import collections
import csv
import io
import itertools
import re
import sys
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

from urlseen_bloom.errors import InvalidInput

MAX_CELL_CHARACTERS = 1_000_000
_DELIMITERS = ",\t;|"
_SAMPLE_ROWS = 50
_EXCEL_HINT = re.compile(r"sep=(.)\s*")

# A row with the line that it starts on, counted from 1.
Numbered = tuple[int, Sequence[Any]]


class Dialect(NamedTuple):
    delimiter: str = ","
    encoding: str = "utf-8"
    line_end: str = "\r\n"


def read_delimited(
    content: bytes, encoding: str, delimiter: str | None
) -> tuple[Dialect, Iterator[Numbered]]:
    """Return how the file is written, and its rows that are not empty."""
    decode(content, encoding)  # so that a bad byte is reported with its line
    if codecs.lookup(encoding).name == "utf-8" and content.startswith(codecs.BOM_UTF8):
        encoding = "utf-8-sig"
    csv.field_size_limit(max(csv.field_size_limit(), MAX_CELL_CHARACTERS))
    first_line = _lines(content, encoding).readline()
    hint = _EXCEL_HINT.fullmatch(first_line)
    if delimiter is None:
        delimiter = hint[1] if hint else max(_DELIMITERS, key=lambda mark: _fit(content, encoding, mark))
    dialect = Dialect(delimiter, encoding, "\r\n" if first_line.endswith(("\r", "\r\n")) else "\n")
    return dialect, (row for row in _rows(content, dialect) if not hint or row[0] > 1)


def decode(content: bytes, encoding: str) -> str:
    try:
        text = content.decode(encoding).removeprefix("\ufeff")
    except LookupError:
        raise InvalidInput(f"There is no encoding {encoding!r}: try cp1252, gb18030 or utf-16.") from None
    except UnicodeError as error:
        line = content.count(b"\n", 0, getattr(error, "start", 0)) + 1
        raise InvalidInput(
            f"Line {line} is not {encoding} text. Name the encoding with --encoding, such as cp1252, "
            "gb18030 or utf-16."
        ) from None
    if "\0" in text:
        line = text.count("\n", 0, text.index("\0")) + 1
        raise InvalidInput(f"Line {line} holds a zero byte. If the file is text, try --encoding utf-16-le.")
    return text


def _lines(content: bytes, encoding: str) -> io.TextIOWrapper:
    return io.TextIOWrapper(io.BytesIO(content), encoding, newline="")


def _fit(content: bytes, encoding: str, delimiter: str) -> tuple[int, int]:
    """Return how many of the first rows a delimiter cuts into one number of cells, and that number."""
    rows = itertools.islice(csv.reader(_lines(content, encoding), delimiter=delimiter), _SAMPLE_ROWS)
    try:
        widths = collections.Counter(len(row) for row in rows if row)
    except csv.Error:
        return 0, 0
    # Most rows must be cut, or it is a list of single values of which some hold this character.
    if widths.pop(1, 0) > widths.total():
        return 0, 0
    return max(((count, width) for width, count in widths.items()), default=(0, 0))


def _rows(content: bytes, dialect: Dialect) -> Iterator[Numbered]:
    reader = csv.reader(_lines(content, dialect.encoding), delimiter=dialect.delimiter, strict=True)
    line = 1
    try:
        for row in reader:
            # Most cells repeat, and one copy of each saves much of the memory.
            yield line, tuple(map(sys.intern, row))
            line = reader.line_num + 1
    except csv.Error as error:
        raise InvalidInput(
            f"The row on line {line} cannot be read ({error}). Mend its quotes, or name the separator "
            "with --delimiter."
        ) from None


def is_filled(cell: object) -> bool:
    return cell is not None and not (isinstance(cell, str) and not cell.strip())


def find_header(
    rows: Iterator[Numbered], header_line: int | None
) -> tuple[list[Numbered], Iterator[Numbered]]:
    """Return the title's rows, and the rest, which begin with the header."""
    if header_line is not None:
        return [], itertools.dropwhile(lambda row: row[0] < header_line, rows)
    sample = list(itertools.islice(rows, _SAMPLE_ROWS))
    filled = [sum(map(is_filled, cells)) for _, cells in sample]
    usual_width = collections.Counter(len(cells) for _, cells in reversed(sample)).most_common(1)

    def is_title(place: int) -> bool:
        cells = sample[place][1]
        if len(cells) == 2 and not is_filled(cells[0]):
            return False  # a data frame's header, whose index has no name
        # A header names every column that is used; a title fills a cell or two.
        is_narrow = filled[place] <= 2 and len(cells) < usual_width[0][0] - 1
        return is_narrow or filled[place] * 2 <= max(filled[place + 1 :], default=0)

    start = next((place for place in range(len(sample)) if not is_title(place)), 0)
    return sample[:start], itertools.chain(sample[start:], rows)


def square(rows: Iterator[Numbered], pad: bool) -> tuple[list[Any], list[Sequence[Any]], list[int]]:
    """Return the header, the rows at its width, and the lines of both. `pad` lets rows be ragged."""
    line, header = next(rows, (1, ()))
    body, lines, width = [], [line], len(header)
    for line, cells in rows:
        if len(cells) > len(header) and not any(map(is_filled, cells[len(header) :])):
            cells = cells[: len(header)]
        if len(cells) != len(header) and not pad and (len(cells) > len(header) or any(header[len(cells) :])):
            raise InvalidInput(
                f"Line {line} has {len(cells)} cells, and the header on line {lines[0]} has {len(header)}. "
                "Use --pad-rows to take it as it is, --delimiter if the separator was misread, or "
                "--header-line if the header was."
            )
        width = max(width, len(cells))
        body.append(cells)
        lines.append(line)
    padded = [cells if len(cells) == width else (*cells, *[""] * (width - len(cells))) for cells in body]
    return [*header, *[""] * (width - len(header))], padded, lines
