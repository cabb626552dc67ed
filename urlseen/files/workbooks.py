"""xlsx, through openpyxl, which is slow to import and so loads on use."""

import contextlib
import datetime
import decimal
import functools
import io
import re
import warnings
from collections.abc import Iterable, Iterator, Sequence
from typing import IO, Any, NamedTuple

from urlseen.files.compression import ZIP_START
from urlseen.files.delimited import Numbered, is_filled
from urlseen.files.sheet import cell_text
from urlseen_bloom.errors import InvalidInput, TooLarge

_MAX_ROWS = 1_048_576
_MAX_CELL_CHARACTERS = 32_767
_EXACT_DIGITS = 15
# XML cannot hold control characters, so a workbook spells a carriage return _x000D_ (ECMA-376, ST_Xstring).
_ESCAPED = re.compile("_x(00[01][0-9A-Fa-f])_")
_TO_ESCAPE = re.compile(r"[\x00-\x08\x0b-\x1f]|_(?=x[0-9A-Fa-f]{4}_)")

# A row's number formats by column. They hold what the user sees: a postcode's zeros, a date's spelling.
Formats = dict[int, str]


class Page(NamedTuple):
    title: str
    is_visible: bool
    # Without their trailing empty cells. Reading them fills `formats`, by line.
    rows: Iterator[Numbered]
    formats: dict[int, Formats]


def pages(content: bytes, wanted: str | None) -> list[Page]:
    """Return the sheets of a workbook, or only the one that is wanted."""
    import openpyxl

    with _reading(content):
        sheets = openpyxl.load_workbook(io.BytesIO(content), read_only=True, data_only=True).worksheets
    found = []
    for sheet in sheets:
        if wanted is None or sheet.title.casefold() == wanted.casefold():
            formats: dict[int, Formats] = {}
            found.append(
                Page(sheet.title, sheet.sheet_state == "visible", _rows(content, sheet, formats), formats)
            )
    if not found:
        titles = ", ".join(repr(sheet.title) for sheet in sheets)
        raise InvalidInput(f"There is no sheet {wanted!r}. The sheets are {titles}.")
    return found


def read(content: bytes, sheet: str | None) -> tuple[Iterator[Numbered], dict[int, Formats], list[str]]:
    """Return the rows of the first visible sheet that has any, their formats by line, and notes."""
    found = pages(content, sheet)
    for page in [page for page in found if page.is_visible] or found:
        rows = list(page.rows)
        if width := max((len(values) for _, values in rows), default=0):
            break
    squared = ((line, (*values, *[None] * (width - len(values)))) for line, values in rows)
    notes = [f"Read the sheet {page.title!r}. --sheet names another."] if len(found) > 1 else []
    return squared, page.formats, notes


def _rows(content: bytes, sheet: Any, formats: dict[int, Formats]) -> Iterator[Numbered]:
    from openpyxl.cell.read_only import EMPTY_CELL

    sheet.reset_dimensions()  # some programs store a wrong size
    formulas = functools.cache(lambda: _formulas(content, sheet.title))
    with _reading(content):
        for line, cells in enumerate(sheet.iter_rows(), 1):
            # A formula that a program wrote has no result yet. Its text is then all that the cell holds.
            values = [
                formulas().get(cell.coordinate)
                if cell.value is None and cell is not EMPTY_CELL
                else _unescaped(cell.value)
                for cell in cells
            ]
            while values and not is_filled(values[-1]):
                values.pop()
            shown = (cell.number_format for cell in cells)
            formats[line] = {place: x for place, x in enumerate(shown) if x not in (None, "General")}
            yield line, values


@contextlib.contextmanager
def _reading(content: bytes) -> Iterator[None]:
    # They are about styles and extensions, which are not read.
    warnings.filterwarnings("ignore", module="openpyxl")
    try:
        yield
    except Exception as error:  # a damaged file fails in zipfile, zlib, the XML parser or openpyxl itself
        other = ", nor a zip of just one file" if content.startswith(ZIP_START) else ""
        raise InvalidInput(f"It is not a readable xlsx workbook{other} ({error}).") from None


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


def with_shown_zeros(row: Sequence[Any], formats: Formats) -> list[Any]:
    """Turn 1234 in the format 00000, as postcodes are kept, into the text that the user sees."""
    return [
        str(value).zfill(len(shown)) if type(value) is int and re.fullmatch("00+", shown) else value
        for place, value in enumerate(row)
        for shown in [formats.get(place, "")]
    ]


def write(
    file: IO[bytes], header: Sequence[str], rows: Iterable[Sequence[Any]], formats: Sequence[Formats]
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
    saved = io.BytesIO()  # A zip is written with seeks, which a compressed stream cannot make.
    book.save(saved)
    file.write(saved.getbuffer())


def _storable(value: Any) -> Any:
    """Return the value if a cell holds it exactly, else its text."""
    if isinstance(value, int | decimal.Decimal) and not isinstance(value, bool):
        return value if len(str(value).replace(".", "")) <= _EXACT_DIGITS else str(value)
    if isinstance(value, datetime.date | datetime.time) and not getattr(value, "tzinfo", None):
        return value
    if isinstance(value, float | bool | datetime.timedelta):
        return value
    return _TO_ESCAPE.sub(lambda character: f"_x{ord(character[0]):04X}_", cell_text(value)) or None
