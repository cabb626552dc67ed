"""Tells a table from a list. A URL may hold a comma, a semicolon or a bar, so a separator needs evidence."""

import enum
import re
from collections.abc import Sequence

from urlseen.files.delimited import DELIMITERS, EXCEL_HINT, first_rows, fit
from urlseen.files.opening import Reading
from urlseen.files.seeds.cells import is_name, is_url
from urlseen.files.sheet import name_key
from urlseen_bloom.errors import InvalidInput

# For a table of one column, in whose cells a comma belongs to the URL.
_NONE = "\0"


class Evidence(enum.IntEnum):
    NONE = 0
    # Each line is cut into as many cells, but all of it could be one URL.
    IN_QUERIES = 1
    IN_PATHS = 2
    # No URL looks like these lines.
    SHAPE = 3
    HEADER = 4
    NAMED_COLUMN = 5


def of_table(sample: Sequence[str], format: str | None, reading: Reading) -> str | None:
    """Return the separator of the table that starts with these lines, or None for a list."""
    if reading.delimiter:
        return reading.delimiter
    is_numbered = (reading.column or "").strip().isdecimal()
    if reading.whole_lines and reading.column is None:
        # Any line is a key, so only a header at the very top makes a table.
        top = [line for line in sample if line.strip()][:1]
        evidence, marks = weigh(top if "/" not in "".join(top) else [], reading)
        return marks[0] if evidence is Evidence.NAMED_COLUMN else None
    if sample and (hint := EXCEL_HINT.fullmatch(sample[0])):
        return hint[1]
    evidence, marks = weigh(sample, reading)
    if evidence is Evidence.NONE:
        if is_numbered and not any("://" in line for line in sample):
            return max(DELIMITERS, key=lambda mark: fit(first_rows(sample, mark)))
        return None if reading.column is None else _NONE
    if evidence < Evidence.SHAPE and not is_numbered:
        is_called_table = format in ("csv", "tsv")
        if reading.column is not None:
            return _NONE
        if not is_called_table and (evidence is Evidence.IN_QUERIES or sum("://" in x for x in sample) < 2):
            return None
        if not is_called_table or evidence is Evidence.IN_QUERIES:
            raise InvalidInput(
                f"Every line has {marks[0]!r}, which may end a column or be part of the URL. "
                "Give --column 1 for a table, or --whole-lines for a list."
            )
    if len(marks) > 1 and evidence < Evidence.HEADER and "\t" not in marks:
        raise InvalidInput(f"Its separator may be {' or '.join(map(repr, marks))}. Name it with --delimiter.")
    return "\t" if "\t" in marks else marks[0]


def weigh(sample: Sequence[str], reading: Reading) -> tuple[Evidence, list[str]]:
    """Return the best evidence of a table, and the separators that have it."""
    text, weights = "".join(sample), {}
    for mark in filter(text.__contains__, DELIMITERS):
        rows = first_rows(sample, mark, skipinitialspace=True)
        evidence = _evidence(rows, sample, mark, reading)
        weights[mark] = evidence, fit(rows)[0]
    best = max(weights.values(), default=(Evidence.NONE, 0))
    return best[0], [mark for mark, weight in weights.items() if weight == best]


def _evidence(rows: list[list[str]], sample: Sequence[str], mark: str, reading: Reading) -> Evidence:
    has_url = [any(is_url(cell, reading) for cell in row) for row in rows]
    above = [row for row in rows[: [*has_url, True].index(True)] if "".join(row).strip()]
    body = [row for row, is_data in zip(rows, has_url, strict=True) if is_data]
    wanted = name_key(reading.column or "")
    if wanted and not wanted.isdecimal():
        if any(len(row) > 1 and wanted in map(name_key, row) for row in rows):
            return Evidence.NAMED_COLUMN
    elif above and len(above[-1]) == 1 and is_name(above[-1][0], reading):
        return Evidence.NONE
    count, width = fit(body)
    # A title such as "Seed URLs, May" is no header of a list.
    if (count or not body) and any(len(row) > 1 and is_name(x, reading) for row in above for x in row):
        return Evidence.HEADER if wanted and not wanted.isdecimal() else Evidence.NAMED_COLUMN
    if not count:
        return Evidence.NONE
    if any(len(row) == width for row in above):
        return Evidence.HEADER
    # After a host, before a space or a quote, or before the URL.
    at = re.escape(mark)
    is_no_url = re.compile(rf'\s*(?:"|https?://[^/?#{at}]*{at}|https?://[^\s{at}]*{at}[ "])', re.I).match
    if mark == "\t" or any(map(is_no_url, sample)) or any("://" not in row[0] for row in body):
        return Evidence.SHAPE
    if count < len(body):
        return Evidence.NONE
    if all("?" in row[0] for row in body):
        return Evidence.IN_QUERIES
    return Evidence.SHAPE if count > 1 and not any(any(row[1:]) for row in body) else Evidence.IN_PATHS
