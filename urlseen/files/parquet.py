"""Parquet, through pyarrow, which is optional."""

from collections.abc import Iterator, Sequence
from typing import IO, Any

from urlseen.files.sheet import Sheet, cell_text
from urlseen_bloom.errors import InvalidInput


def load_arrow() -> Any:
    try:
        import pyarrow.parquet
    except ImportError:
        raise InvalidInput("Parquet needs pyarrow: pip install 'urlseen[parquet]'.") from None
    return pyarrow


def read(content: bytes) -> Any:
    """Return an Arrow table."""
    pyarrow = load_arrow()
    try:
        return pyarrow.parquet.ParquetFile(pyarrow.BufferReader(content)).read()
    except (pyarrow.ArrowException, OSError) as error:
        raise InvalidInput(f"It is not a readable Parquet file ({error}).") from None


def rows_of(table: Any) -> Iterator[tuple[Any, ...]]:
    columns = []
    for column in table.columns:
        try:
            columns.append(column.to_pylist())
        except (ValueError, OverflowError):  # nanoseconds, or a year that Python's datetime lacks
            columns.append(column.cast("string").to_pylist())
    return zip(*columns, strict=True)


def write(file: IO[bytes], sheet: Sheet, rows: Sequence[int], original: Any) -> None:
    pyarrow = load_arrow()
    if original is not None:
        try:
            kept = original.take(pyarrow.array(rows, pyarrow.int64()))
        except pyarrow.ArrowNotImplementedError:  # as for string_view; every type can be sliced
            kept = pyarrow.concat_tables([original.slice(0, 0), *(original.slice(row, 1) for row in rows)])
        pyarrow.parquet.write_table(kept, file)
        return
    columns = {}
    for place, name in enumerate(sheet.names):
        values = [sheet.rows[row][place] for row in rows]
        try:
            columns[name] = pyarrow.array(values)
        except (pyarrow.ArrowException, OverflowError, TypeError):  # no one type holds them all exactly
            columns[name] = pyarrow.array([None if value is None else cell_text(value) for value in values])
    pyarrow.parquet.write_table(pyarrow.table(columns), file)
