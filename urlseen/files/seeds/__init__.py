"""URLs from a user's file: a list, a table, a sitemap or a CDX index.

The rest of a line never becomes part of a URL. Where a line can be read in two ways, it is reported. What can
be read as it arrives is yielded before more is waited for, so that a command can answer in a pipe.
"""

import io
import itertools
import re
from collections.abc import Iterator

from urlseen.files import parquet, workbooks
from urlseen.files.delimited import SAMPLE_ROWS
from urlseen.files.opening import Reading, Text, as_text, is_binary, opened, runs
from urlseen.files.seeds import columns, indexes, lists, objects, separators
from urlseen.files.seeds.cells import Seeds
from urlseen.files.seeds.lines import Lines
from urlseen_bloom.errors import InvalidInput

__all__ = ["Seeds", "read_seeds"]

_XML = re.compile(rb"\s*<[?!\w](?!\w*://)")
_WHOLE_JSON = re.compile(rb'\s*(\[\s*(["{\[\]]|$)|\{\s*\n)')
_JSON_LINE = re.compile(rb"\s*\{")


def read_seeds(path: str, reading: Reading) -> Iterator[Seeds]:
    with opened(path) as (content, format):
        if format == "xlsx":
            yield from _from_workbook(content.read(), reading)
        elif format == "parquet":
            yield from _from_parquet(content.read(), reading)
        else:
            yield from _from_text(as_text(content, reading.encoding), format, reading)


def _from_workbook(content: bytes, reading: Reading) -> Iterator[Seeds]:
    pages = workbooks.pages(content, reading.sheet)
    passed_over, is_read = [], False
    for page in pages:
        try:
            for seeds in columns.from_rows(page.rows, reading):
                page.formats.clear()  # Only a copy of the rows needs them.
                is_read = is_read or bool(seeds.urls)
                yield seeds._replace(sheet=page.title if len(pages) > 1 else "")
        except InvalidInput as error:
            cause = f"Sheet {page.title!r}: {error}"
            if not isinstance(error, columns.NoColumn):
                raise InvalidInput(cause) from None
            passed_over.append(cause)
    if passed_over and not is_read:
        raise InvalidInput(passed_over[0])
    yield from (Seeds(note=cause) for cause in passed_over)


def _from_parquet(content: bytes, reading: Reading) -> Iterator[Seeds]:
    table = parquet.read(content)
    sample = [table.column_names, *parquet.rows_of(table.slice(0, SAMPLE_ROWS))]
    cells = parquet.rows_of(table.select([columns.choose(sample, reading).place]))
    return columns.from_cells(((row, cell) for row, (cell,) in enumerate(cells, 1)), reading)


def _from_text(text: Text, format: str | None, reading: Reading) -> Iterator[Seeds]:
    start = text.utf8.peek(io.DEFAULT_BUFFER_SIZE)
    if is_binary(start):
        raise InvalidInput("It is neither text nor a known format. For UTF-16, try --encoding utf-16-le.")
    is_open = not reading.whole_lines or reading.column is not None
    if is_open and _XML.match(start):
        return indexes.from_sitemap(text)
    if is_open and (_WHOLE_JSON.match(start) or (format == "json" and _JSON_LINE.match(start))):
        return objects.from_document(text.utf8.read(), reading)
    lines = Lines(runs(text.utf8), reading)
    first = next(itertools.filterfalse(str.isspace, lines.sample), "")
    if (is_open and re.match(r'\s*\{\s*["}]', first)) or objects.EXPORT.match(first):
        return objects.from_lines(lines, reading)
    if is_open and indexes.CDX.match(first):
        return indexes.from_cdx(lines, reading)
    if delimiter := separators.of_table(lines.sample, format, reading):
        return columns.from_delimited(lines, delimiter, reading)
    return lists.from_lines(lines, reading)
