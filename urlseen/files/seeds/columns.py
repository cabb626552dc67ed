"""The column of a table that holds the URLs, and its cells."""

import itertools
import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any, NamedTuple

from urlseen.files.delimited import SAMPLE_ROWS, Numbered, first_rows, fit, is_filled, numbered_rows
from urlseen.files.opening import Reading
from urlseen.files.seeds.cells import Seeds, Unclear, is_domain, is_name, is_url, url_in
from urlseen.files.seeds.lines import Lines
from urlseen.files.sheet import name_key
from urlseen_bloom.errors import InvalidInput

_BATCH_URLS = 10_000
# Of a column's filled cells. A column of remarks may have a URL now and then.
_LEAST_SHARE = 0.25
_LISTED_NAMES = 40
_ADDRESS = re.compile(r"\S+[./]\S+")


class NoColumn(InvalidInput):
    """The table has no column of URLs, or not the one that was asked for."""


class Column(NamedTuple):
    place: int
    rows_above: int  # the header, and any title


def choose(sample: Sequence[Sequence[Any]], reading: Reading) -> Column:
    """Find the column by its name, by its number, or as the only one that holds URLs."""
    rows = [[_text(cell) for cell in row] for row in sample]
    first = next((n for n, row in enumerate(rows) if any(is_url(x, reading) for x in row)), len(rows))
    header = max(rows[:first] if first < len(rows) else rows, key=lambda x: sum(map(bool, x)), default=[])
    columns = list(itertools.zip_longest(*rows, fillvalue=""))
    if reading.column is None:
        place = _only_place(columns, header, first, reading)
    else:
        wanted = name_key(reading.column)
        number = int(wanted) if wanted.isdecimal() and len(wanted) < 10 else 0
        is_number = 1 <= number <= len(columns)
        # A header may be of numbers, but so may a row that is no header.
        if not (is_number and any(is_url(cell, reading) for cell in columns[number - 1])):
            for above, row in enumerate(rows[:first] if wanted.isdecimal() else rows, 1):
                if (keys := list(map(name_key, row))).count(wanted) > 1:
                    raise InvalidInput(f"It has several columns named {reading.column!r}: give its number.")
                if wanted in keys and (not is_number or first < len(rows) or above == 1):
                    return Column(keys.index(wanted), above)
        if not is_number:
            raise no_column(reading.column, header)
        place = number - 1
    for above, cell in enumerate(columns[place]):
        if is_name(cell, reading):
            return Column(place, above + 1)
        # A mistyped URL in the first row must be reported, and not be taken for a header.
        if is_url(cell, reading) or _ADDRESS.fullmatch(cell):
            return Column(place, above)
    return Column(place, 0)


def _only_place(columns: list[tuple[str, ...]], header: list[str], first: int, reading: Reading) -> int:
    shares = [
        sum(is_url(cell, reading) for cell in cells[first:]) / max(sum(map(bool, cells[first:])), 1)
        for cells in columns
    ]
    names = [*header, *[""] * (len(columns) - len(header))]
    places = (
        [n for n, share in enumerate(shares) if share >= _LEAST_SHARE or name_key(names[n]) == "url"]
        or [n for n, share in enumerate(shares) if share]
        or [n for n, name in enumerate(names) if is_name(name, reading)]
    )
    if len(places) > 1:
        listed = ", ".join(
            f"{n + 1} {names[n]!r:.60}" if names[n] else str(n + 1) for n in places[:_LISTED_NAMES]
        )
        raise InvalidInput(f"Several columns hold URLs ({listed}). Give one's name or number to --column.")
    if not places:
        has_domains = any(is_domain(cell) for cells in columns for cell in cells)
        advice = "For bare domains, give --domains." if has_domains else "Name one with --column."
        raise NoColumn(f"No column starts with URLs that have http:// or https://. {advice}")
    return places[0]


def no_column(column: str, names: Sequence[str]) -> NoColumn:
    if not any(names):
        return NoColumn(f"It has no column {column!r}, and no header. Columns are counted from 1.")
    listed = ", ".join(repr(name.strip()[:60]) for name in names[:_LISTED_NAMES])
    return NoColumn(f"It has no column {column!r}; its columns are {listed}.")


def from_rows(rows: Iterator[Numbered], reading: Reading) -> Iterator[Seeds]:
    rows = (row for row in rows if any(map(is_filled, row[1])))
    if sample := list(itertools.islice(rows, SAMPLE_ROWS)):
        place, above = choose([cells for _, cells in sample], reading)
        rows = itertools.chain(sample[above:], rows)
        yield from from_cells(
            ((line, cells[place] if place < len(cells) else None) for line, cells in rows), reading
        )


def from_delimited(lines: Lines, delimiter: str, reading: Reading) -> Iterator[Seeds]:
    sample = first_rows(lines.sample, delimiter, skipinitialspace=True)
    if not "".join(lines.sample).strip() and len(lines.sample) < SAMPLE_ROWS:
        return
    place, above = choose(sample, reading)
    titles = [row for row in sample[:above] if len(row) > max(place, 1) and row[place].strip()]
    width = len(titles[-1]) if titles else fit(sample)[1] or 1

    def cells() -> Iterator[tuple[int, object]]:
        rows = numbered_rows(lines, delimiter, skipinitialspace=True)
        for line, row in itertools.islice(rows, above, None):
            # No URL was cut at a tab, and a space is a separator only if the user says so.
            if not delimiter.isspace() and "".join(row[width:]).strip():
                raise InvalidInput(
                    f"Line {line} has {len(row)} cells, and the table {width}, so its URL may be cut at "
                    f"{delimiter!r}. Mend its quotes."
                )
            yield line, row[place] if place < len(row) else None

    yield from from_cells(cells(), reading, lines.must_wait)


def from_cells(
    cells: Iterable[tuple[int, object]], reading: Reading, must_wait: Callable[[], bool] = bool
) -> Iterator[Seeds]:
    """Batch the URLs of numbered cells. A cell may hold several, in a list or on lines of their own."""
    urls: list[str] = []
    lines: list[int] = []
    faults: dict[int, str] = {}
    try:
        for line, cell in cells:
            for text in _text(cell).split("\n"):
                try:
                    urls.append(url_in(text, reading, is_cell=True))
                    lines.append(line)
                except Unclear as error:
                    faults[line] = str(error)
            if must_wait() or len(urls) >= _BATCH_URLS:
                yield Seeds(urls, lines, faults)
                urls, lines, faults = [], [], {}
    except InvalidInput:
        yield Seeds(urls, lines, faults)  # so that what is printed does not depend on where a run ended
        raise
    yield Seeds(urls, lines, faults)


def _text(cell: object) -> str:
    if isinstance(cell, list | tuple):
        return "\n".join(str(part).strip() for part in cell if part is not None)
    if isinstance(cell, bytes):
        return cell.decode(errors="surrogateescape").strip()
    return "" if cell is None else str(cell).strip()
