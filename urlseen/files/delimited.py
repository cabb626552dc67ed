"""CSV and TSV as people save them, and the header under a title, in a workbook too."""

import codecs
import collections
import csv
import io
import itertools
import re
import sys
from collections.abc import Iterable, Iterator, Sequence
from typing import IO, Any, NamedTuple

from urlseen.files.opening import Text, read_whole
from urlseen.files.sheet import cell_text
from urlseen_bloom.errors import InvalidInput

MAX_CELL_CHARACTERS = 32 * 1024 * 1024
DELIMITERS = ",\t;|"
SAMPLE_ROWS = 50
EXCEL_HINT = re.compile(r"sep=(.)\s*")

# A row with the line that it starts on, counted from 1.
Numbered = tuple[int, Sequence[Any]]


class Dialect(NamedTuple):
    delimiter: str = ","
    encoding: str = "utf-8"
    line_end: str = "\r\n"
    has_mark: bool = False


def read_delimited(text: Text, format: str, delimiter: str | None) -> tuple[Dialect, Iterator[Numbered]]:
    """Return how a whole file is written, and its rows."""
    content = read_whole(text)

    def lines() -> io.TextIOWrapper:
        return io.TextIOWrapper(io.BytesIO(content), "utf-8", newline="")

    first_line = lines().readline()
    hint = EXCEL_HINT.fullmatch(first_line)
    delimiter = delimiter or ("\t" if format == "tsv" and b"\t" in content else hint and hint[1])
    delimiter = delimiter or max(DELIMITERS, key=lambda mark: fit(first_rows(lines(), mark)))
    line_end = "\r\n" if first_line.endswith(("\r", "\r\n")) else "\n"
    # Most cells repeat, and one copy of each saves much of the memory.
    rows = ((line, tuple(map(sys.intern, row))) for line, row in numbered_rows(lines(), delimiter))
    dialect = Dialect(delimiter, text.encoding, line_end, text.has_mark)
    return dialect, itertools.islice(rows, 1 if hint else 0, None)


def first_rows(lines: Iterable[str], delimiter: str, **dialect: Any) -> list[list[str]]:
    """Return the first rows as this delimiter would cut them, whatever is wrong with their quotes."""
    try:
        return list(itertools.islice(_reader(lines, delimiter, **dialect), SAMPLE_ROWS))
    except csv.Error:
        return []


def fit(rows: Iterable[Sequence[str]]) -> tuple[int, int]:
    """Return how many of these rows are cut into one number of cells, and that number."""
    widths = collections.Counter(len(row) for row in rows if row)
    # Most rows must be cut, or it is a list of single values of which some hold the delimiter.
    if widths.pop(1, 0) > widths.total():
        return 0, 0
    return max(((count, width) for width, count in widths.items()), default=(0, 0))


def numbered_rows(lines: Iterable[str], delimiter: str, **dialect: Any) -> Iterator[Numbered]:
    reader, line = _reader(lines, delimiter, strict=True, **dialect), 1
    try:
        for row in reader:
            yield line, row
            line = reader.line_num + 1
    except csv.Error as error:
        raise InvalidInput(
            f"The row on line {line} cannot be read ({error}). Mend its quotes, or name the separator "
            "with --delimiter."
        ) from None


def _reader(lines: Iterable[str], delimiter: str, **dialect: Any) -> Any:
    csv.field_size_limit(max(csv.field_size_limit(), MAX_CELL_CHARACTERS))
    return csv.reader(lines, delimiter=delimiter, **dialect)


def write_csv(
    file: IO[bytes], header: Sequence[str], rows: Iterable[Sequence[Any]], dialect: Dialect
) -> None:
    text = codecs.getwriter(dialect.encoding)(file)
    text.write("\ufeff" * dialect.has_mark)
    writer = csv.writer(text, delimiter=dialect.delimiter, lineterminator=dialect.line_end)
    if header:
        writer.writerow(header)
    writer.writerows(map(cell_text, row) for row in rows)


def is_filled(cell: object) -> bool:
    return cell is not None and not (isinstance(cell, str) and not cell.strip())


def find_header(
    rows: Iterator[Numbered], header_line: int | None
) -> tuple[list[Numbered], Iterator[Numbered]]:
    """Return the title's rows, and the rest, which begin with the header."""
    if header_line is not None:
        return [], itertools.dropwhile(lambda row: row[0] < header_line, rows)
    sample = list(itertools.islice(rows, SAMPLE_ROWS))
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
