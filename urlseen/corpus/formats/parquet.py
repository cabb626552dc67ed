"""Parquet: one row a page."""

import contextlib
import shutil
import tempfile
from collections.abc import Container, Iterable, Iterator
from functools import partial
from itertools import groupby
from typing import IO, Any

from urlseen.corpus.formats.base import Damaged, Document, FileShard, Kept, Record, damage
from urlseen.corpus.progress import reached
from urlseen.files.compression import deflating, inflated
from urlseen.files.parquet import load_arrow
from urlseen.pages.documents import Fields, is_named, row_id, row_page
from urlseen_bloom.errors import InvalidInput

_BATCH_ROWS = 256
_BUFFER_BYTES = 1024 * 1024
_ROW_GROUP_BYTES = 64 * 1024 * 1024
# Where Arrow's writer has another name for a codec than its reader.
_CODECS = {"UNCOMPRESSED": "NONE", "LZ4_RAW": "LZ4"}


class Parquet(FileShard):
    KIND = "Parquet"
    ENDINGS = (".parquet", ".pq")

    def records(self, fields: Fields) -> Iterator[Record]:
        with self._opened() as table:
            names = table.schema_arrow.names
            wanted = [*fields, *(field.partition(".")[0] for field in fields)]
            columns = [name for name in names if any(is_named(name, field) for field in wanted)]
            # The other columns are read only to find damage, and a message may still name them.
            blank, number = dict.fromkeys(names), 0
            for batch in _batches(table):
                for row in _as_bytes(batch.select(columns or names[:1])).to_pylist():
                    number += 1
                    yield Record(partial(self._open, number, blank | row, fields))
                reached(number / table.metadata.num_rows)

    @classmethod
    def copy(cls, shards: Iterable[Kept], output: IO[bytes], compression: str) -> None:
        arrow = load_arrow()
        with deflating(output, compression) as stream, contextlib.ExitStack() as stack:
            writer = None
            for shard, dropped in shards:
                assert isinstance(shard, Parquet)
                with contextlib.suppress(Damaged), contextlib.ExitStack() as reading:
                    table = reading.enter_context(shard._opened(exact_times=True))
                    writer = writer or stack.enter_context(_writer_like(table, stream))
                    if table.schema_arrow != writer.schema:
                        raise InvalidInput(
                            f"{shard.label} has other columns than the first: use --output-dir."
                        )
                    for batches in _row_groups(table, dropped):
                        writer.write_table(arrow.Table.from_batches(batches))

    @contextlib.contextmanager
    def _opened(self, exact_times: bool = False) -> Iterator[Any]:
        arrow = load_arrow()
        with self.place.open() as file, contextlib.ExitStack() as stack, damage(arrow.ArrowInvalid):
            if (stream := inflated(file)) is not file:
                # Parquet is read from its end.
                file = stack.enter_context(tempfile.TemporaryFile())
                shutil.copyfileobj(stream, file)
            yield self._with_exact_times(file) if exact_times else _table(file, "us")

    def _with_exact_times(self, file: IO[bytes]) -> Any:
        """INT96 holds nanoseconds of any year. Arrow must drop the nanoseconds, or wrap the far years."""
        micro, nano = _table(file, "us"), _table(file, "ns")
        columns = [a.name for a, b in zip(micro.schema_arrow, nano.schema_arrow, strict=True) if a != b]
        micro_holds = nano_holds = True
        with contextlib.suppress(Damaged), damage(load_arrow().ArrowInvalid):
            for group in range(micro.num_row_groups if columns else 0):
                coarse, fine = (table.read_row_group(group, columns) for table in (micro, nano))
                micro_holds &= coarse.cast(fine.schema, safe=False).equals(fine)
                nano_holds &= fine.cast(coarse.schema, safe=False).equals(coarse)
        if not micro_holds and not nano_holds:
            raise InvalidInput(
                f"{self.label} cannot be copied unchanged: its times have both nanoseconds and years outside "
                "1678 to 2261. Save them as microseconds."
            )
        return micro if micro_holds else nano

    def _open(self, number: int, row: dict[str, Any], fields: Fields) -> Document:
        where = f"{self.label}:{number}"
        row = {name: v.decode(errors="replace") if isinstance(v, bytes) else v for name, v in row.items()}
        id = row_id(row, fields) or where
        return Document(where, id, partial(row_page, id, row, fields))


def _table(file: IO[bytes], unit: str) -> Any:
    return load_arrow().parquet.ParquetFile(
        file,
        buffer_size=_BUFFER_BYTES,
        pre_buffer=False,
        coerce_int96_timestamp_unit=unit,
        page_checksum_verification=True,
    )


def _batches(table: Any) -> Iterator[Any]:
    # By row group, since Arrow holds on to all that one iterator has read.
    for group in range(table.num_row_groups):
        yield from table.iter_batches(_BATCH_ROWS, [group], use_threads=False)


def _as_bytes(batch: Any) -> Any:
    """Leave strings undecoded: most passes skip most rows, and one bad string must not fail a batch."""
    arrow = load_arrow()
    strings = (arrow.string(), arrow.large_string(), arrow.string_view())
    columns = [column.cast(arrow.large_binary()) if column.type in strings else column for column in batch]
    return arrow.record_batch(columns, names=batch.schema.names)


def _row_groups(table: Any, dropped: Container[int]) -> Iterator[list[Any]]:
    """Yield the kept rows, as lists of slices."""
    slices: list[Any] = []
    first = size = 0
    with contextlib.suppress(Damaged), damage(load_arrow().ArrowInvalid):
        for batch in _batches(table):
            for is_dropped, run in groupby(range(first, first + len(batch)), dropped.__contains__):
                if not is_dropped:
                    rows = list(run)
                    slices.append(batch.slice(rows[0] - first, len(rows)))
            first, size = first + len(batch), size + batch.nbytes
            if size >= _ROW_GROUP_BYTES and slices:
                yield slices
                slices, size = [], 0
    if slices:
        yield slices


def _writer_like(table: Any, output: IO[bytes]) -> Any:
    columns = range(table.metadata.num_columns if table.num_row_groups else 0)
    chunks = [table.metadata.row_group(0).column(column) for column in columns]
    codec = max(chunks, key=lambda chunk: chunk.total_compressed_size).compression if chunks else "SNAPPY"
    return load_arrow().parquet.ParquetWriter(
        output,
        table.schema_arrow,
        compression=_CODECS.get(codec, codec),
        use_deprecated_int96_timestamps=any(chunk.physical_type == "INT96" for chunk in chunks),
    )
