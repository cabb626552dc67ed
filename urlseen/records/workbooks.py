"""xlsx, through openpyxl, which is slow to import and so loads on use."""

import datetime
import decimal
import functools
import io
import re
import warnings
from collections.abc import Iterable, Iterator, Sequence
from typing import Any, BinaryIO

from urlseen.records.delimited import Numbered, is_filled
from urlseen.records.sheet import cell_text
from urlseen_bloom.errors import InvalidInput, TooLarge

_MAX_ROWS = 1_048_576
_MAX_CELL_CHARACTERS = 32_767
_EXACT_DIGITS = 15
# XML cannot hold control characters, so a workbook spells a carriage return _x000D_ (ECMA-376, ST_Xstring).
_ESCAPED = re.compile("_x(00[01][0-9A-Fa-f])_")
_TO_ESCAPE = re.compile(r"[\x00-\x08\x0b-\x1f]|_(?=x[0-9A-Fa-f]{4}_)")

# A row's number formats by column. They hold what the user sees: a postcode's zeros, a date's spelling.
Formats = dict[int, str]


def read(content: bytes, sheet: str | None) -> tuple[Iterator[Numbered], dict[int, Formats], list[str]]:
    """Return a sheet's rows that are not empty, their formats by line, and notes."""
    import openpyxl
    from openpyxl.cell.read_only import EMPTY_CELL

    rows: list[Numbered] = []
    formats: dict[int, Formats] = {}
    try:
        with warnings.catch_warnings(action="ignore"):  # about styles and extensions, which are not read
            book = openpyxl.load_workbook(io.BytesIO(content), read_only=True, data_only=True)
            pages = {page.title: page for page in book.worksheets}
            title = _choose(pages, sheet)
            pages[title].reset_dimensions()  # some programs store a wrong size
            formulas = functools.cache(lambda: _formulas(content, title))
            for line, cells in enumerate(pages[title].iter_rows(), 1):
                # A formula that a program wrote has no result yet. Its text is then all that the cell holds.
                values = [
                    formulas().get(cell.coordinate)
                    if cell.value is None and cell is not EMPTY_CELL
                    else _unescaped(cell.value)
                    for cell in cells
                ]
                while values and not is_filled(values[-1]):
                    values.pop()
                rows.append((line, values))
                if values:
                    formats[line] = {
                        place: cell.number_format
                        for place, cell in enumerate(cells)
                        if cell.number_format not in (None, "General")
                    }
    except InvalidInput:
        raise
    except Exception as error:  # a damaged file fails in zipfile, zlib, the XML parser or openpyxl itself
        raise InvalidInput(f"It is not a readable xlsx workbook ({error}).") from None
    width = max((len(values) for _, values in rows), default=0)
    squared = ((line, (*values, *[None] * (width - len(values)))) for line, values in rows)
    others = sheet is None and len(pages) > 1
    return squared, formats, [f"Read the sheet {title!r}. --sheet names another."] if others else []


def _unescaped(value: Any) -> Any:
    return _ESCAPED.sub(lambda code: chr(int(code[1], 16)), value) if isinstance(value, str) else value


def _formulas(content: bytes, title: str) -> dict[str, str]:
    import openpyxl

    page = openpyxl.load_workbook(io.BytesIO(content), read_only=True)[title]
    page.reset_dimensions()
    cells = (cell for row in page.iter_rows() for cell in row)
    return {
        cell.coordinate: cell.value for cell in cells if isinstance(cell.value, str) and cell.data_type == "f"
    }


def _choose(pages: dict[str, Any], wanted: str | None) -> str:
    for title, page in pages.items():
        if wanted is None:
            if page.sheet_state == "visible" and any(map(any, page.iter_rows(values_only=True))):
                return title
        elif title.casefold() == wanted.casefold():
            return title
    if wanted is None:
        return next(iter(pages))
    raise InvalidInput(f"There is no sheet {wanted!r}. The sheets are {', '.join(map(repr, pages))}.")


def with_shown_zeros(row: Sequence[Any], formats: Formats) -> list[Any]:
    """Turn 1234 in the format 00000, as postcodes are kept, into the text that the user sees."""
    return [
        str(value).zfill(len(shown)) if type(value) is int and re.fullmatch("00+", shown) else value
        for place, value in enumerate(row)
        for shown in [formats.get(place, "")]
    ]


def write(
    file: BinaryIO, header: Sequence[str], rows: Iterable[Sequence[Any]], formats: Sequence[Formats]
) -> None:
    import openpyxl
    from openpyxl.cell import WriteOnlyCell

    if len(formats) >= _MAX_ROWS:
        raise TooLarge(f"A workbook holds {_MAX_ROWS - 1:,} rows, not {len(formats):,}: write .csv.")
    values = [list(map(_storable, row)) for row in (header, *rows)]
    for line, row in enumerate(values, 1):
        for value in row:
            if isinstance(value, str) and len(value) > _MAX_CELL_CHARACTERS:
                raise InvalidInput(
                    f"Line {line} of the output has a cell that a workbook cannot hold (over "
                    f"{_MAX_CELL_CHARACTERS:,} characters): write .csv."
                )
    book = openpyxl.Workbook(write_only=True)
    page = book.create_sheet()
    for row, row_formats in zip(values, [{}, *formats], strict=True):
        cells = [WriteOnlyCell(page, value) for value in row]
        for place, cell in enumerate(cells):
            if isinstance(cell.value, str):
                cell.data_type = "s"  # or "=1+1" would become a formula
            if place in row_formats:
                cell.number_format = row_formats[place]
        page.append(cells)
    book.save(file)


def _storable(value: Any) -> Any:
    """Return the value if a cell holds it exactly, else its text."""
    if isinstance(value, int | decimal.Decimal) and not isinstance(value, bool):
        return value if len(str(value).replace(".", "")) <= _EXACT_DIGITS else str(value)
    if isinstance(value, datetime.date | datetime.time) and not getattr(value, "tzinfo", None):
        return value
    if isinstance(value, float | bool | datetime.timedelta):
        return value
    return _TO_ESCAPE.sub(lambda character: f"_x{ord(character[0]):04X}_", cell_text(value)) or None
