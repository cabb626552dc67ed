"""Parquet, through pyarrow, which is optional."""

import importlib.util
from collections.abc import Sequence
from typing import Any, BinaryIO

from urlseen.records.sheet import Sheet, cell_text
from urlseen_bloom.errors import InvalidInput


def require_pyarrow() -> None:
    if importlib.util.find_spec("pyarrow") is None:
        raise InvalidInput("Parquet needs pyarrow: pip install 'urlseen[parquet]'.")


def read(content: bytes) -> tuple[Sheet, Any]:
    """Return the rows, and the Arrow table that they came from."""
    import pyarrow
    import pyarrow.parquet

    try:
        table = pyarrow.parquet.ParquetFile(pyarrow.BufferReader(content)).read()
    except (pyarrow.ArrowException, OSError) as error:
        raise InvalidInput(f"It is not a readable Parquet file ({error}).") from None
    columns = []
    for column in table.columns:
        try:
            columns.append(column.to_pylist())
        except (ValueError, OverflowError):  # nanoseconds, or a year that Python's datetime lacks
            columns.append(column.cast("string").to_pylist())
    return Sheet(table.column_names, list(zip(*columns, strict=True))), table


def write(file: BinaryIO, sheet: Sheet, rows: Sequence[int], original: Any) -> None:
    import pyarrow
    import pyarrow.parquet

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
