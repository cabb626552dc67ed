"""An index: transactions, and a form of its contents that any store can load."""

import contextlib
from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator
from typing import Any

import msgspec

from urlseen.stores.index.transaction import (
    FORMAT_VERSION,
    Entry,
    Parameters,
    Tables,
    Transaction,
    bucket_key,
    check_id,
    check_version,
)
from urlseen_bloom.errors import DataLost

__all__ = ["Entry", "Index", "Parameters", "Transaction", "bucket_key", "check_id"]

# How long a writer waits for its turn before it gives up with Unavailable.
WAIT_SECONDS = 30.0
CHUNK_BYTES = 1024 * 1024
_ENTRIES_PER_READ = 64


class _Chunk(msgspec.Struct):
    version: int
    parameters: dict[str, Any]
    entries: list[msgspec.Raw]


class Index(ABC):
    """Safe across threads, processes and servers. Transactions do not nest."""

    @abstractmethod
    def _open(self, write: bool) -> contextlib.AbstractContextManager[Tables]:
        """Begin a transaction, which excludes every other writer if `write`."""

    @abstractmethod
    def close(self) -> None: ...

    @contextlib.contextmanager
    def reading(self) -> Iterator[Transaction]:
        """Give a view whose changes are thrown away, so that a check can run the same code as an add."""
        with self._open(write=False) as tables:
            yield Transaction(tables)

    @contextlib.contextmanager
    def writing(self) -> Iterator[Transaction]:
        """Give the only writer's view, and keep all its changes or none.

        Trust what was decided inside only once the block has ended without an error. Others wait
        meanwhile: hash beforehand, and keep the block well under a second.
        """
        with self._open(write=True) as tables:
            transaction = Transaction(tables)
            yield transaction
            transaction.commit()

    def parameters(self) -> Parameters | None:
        with self.reading() as view:
            return view.parameters

    def count(self) -> int:
        """Return how many entries can be matched. This reads one row, and creates nothing."""
        with self.reading() as view:
            return view.matchable

    def forget(self, ids: Iterable[str]) -> int:
        """Delete entries, and return how many there were."""
        ids = list(ids)
        for id in ids:
            check_id(id)
        forgotten = 0
        for start in range(0, len(ids), _ENTRIES_PER_READ):
            some = ids[start : start + _ENTRIES_PER_READ]
            with self.writing() as transaction:
                transaction.prefetch(some, ())
                forgotten += sum(map(transaction.delete, some))
        return forgotten

    def export(self) -> Iterator[bytes]:
        """Yield chunks of up to CHUNK_BYTES, or of one larger entry, that hold all that is there now."""
        with self.reading() as view:
            parameters, last_number = view.parameters, view.last_number
        if parameters is None:
            return
        chunk, size = _Chunk(FORMAT_VERSION, dict(parameters), []), 0
        for entry in self._entries(last_number):
            packed = msgspec.msgpack.encode(entry)
            if chunk.entries and size + len(packed) > CHUNK_BYTES:
                yield msgspec.msgpack.encode(chunk)
                chunk.entries, size = [], 0
            chunk.entries.append(msgspec.Raw(packed))
            size += len(packed)
        yield msgspec.msgpack.encode(chunk)

    def load(self, chunk: bytes) -> None:
        """Add a chunk that `export` gave."""
        try:
            content = msgspec.msgpack.decode(chunk, type=_Chunk)
            check_version(content.version)
            entries = [msgspec.msgpack.decode(packed, type=Entry) for packed in content.entries]
        except msgspec.DecodeError as error:
            raise DataLost(f"The saved index is damaged ({error}): use another snapshot.") from error
        with self.writing() as transaction:
            transaction.require(content.parameters)
            transaction.prefetch((e.id for e in entries), (key for e in entries for key in e.keys))
            for entry in entries:
                transaction.put(entry)

    def _entries(self, last_number: int) -> Iterator[Entry]:
        # A replaced entry keeps its number, so writers cannot move one out of this scan's way.
        numbers = range(1, last_number + 1)
        for start in range(0, last_number, _ENTRIES_PER_READ):
            with self.reading() as view:
                entries = view.entries(numbers[start : start + _ENTRIES_PER_READ])
            yield from entries.values()
