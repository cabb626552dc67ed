"""The queue's SQLite file: making it, opening it, and its transactions."""

import contextlib
import functools
import os
import sqlite3
import threading
from collections.abc import Iterator
from importlib import resources
from pathlib import Path

import msgspec

from urlseen.api.messages import DataLost, FilterFull, Unavailable
from urlseen.stores.sqlite import upgrade
from urlseen.stores.sqlite.file import SqliteFile
from urlseen_bloom.files import open_private
from urlseen_bloom.local import LocalBits

FORMAT_VERSION = 3
_WAL_BYTES = 32 * 1024 * 1024
_SPARE_BYTES = 256 * 1024
_BUSY_SECONDS = 5
_PRAGMAS = f"""
    PRAGMA synchronous = NORMAL; PRAGMA fullfsync = ON; PRAGMA cache_size = -32768;
    PRAGMA secure_delete = OFF; PRAGMA journal_size_limit = {_WAL_BYTES};
"""
_RECOVER = "run `urlseen queue recover` to go on without its URLs"


class Database:
    """Made at the first write. Writers hold the filter's lock, so bits and entries change as one."""

    def __init__(self, path: Path | None, bits: LocalBits) -> None:
        self._file, self.bits = SqliteFile(path, _RECOVER), bits
        self._spare = path and path.with_suffix(".spare")
        self.in_use = threading.RLock()
        self._connection: sqlite3.Connection | None = None
        self._process, self._durable = os.getpid(), False

    @property
    def exists(self) -> bool:
        return bool(self._connection or (self._file.path and self._file.path.exists()))

    def open(self) -> None:
        """Connect to the file if there is one. Call it before taking `in_use`, since it may need the lock."""
        if not self._connection and self.exists and not self._connect(may_write=False):
            with self.bits.lock:
                self._connect(may_write=True)

    def checked(self) -> sqlite3.Connection:
        """Return the connection, or one to an empty queue if the file has not been made yet."""
        self.bits.load()  # Raises if the filter was deleted or replaced.
        if self._connection and self._process != os.getpid():
            raise Unavailable("this filter was opened before a fork; open it again in the new process")
        self._file.check()
        return self._connection or self._blank

    @contextlib.contextmanager
    def writing(self, durable: bool = False) -> Iterator[sqlite3.Connection]:
        """Every commit survives `kill -9`, and a `durable` one a power cut. Inner ones join the outermost."""
        connection = self._connection or self._connect(may_write=True)
        assert connection
        if connection.in_transaction:
            yield connection
            return
        if durable != self._durable:
            connection.execute(f"PRAGMA synchronous = {'FULL' if durable else 'NORMAL'}")
            self._durable = durable
        with connection:
            connection.execute("BEGIN")
            yield connection

    def explain(self, error: sqlite3.DatabaseError | msgspec.DecodeError) -> Exception:
        return (
            self._file.explain(error)
            if isinstance(error, sqlite3.DatabaseError)
            else self._file.damaged(error)
        )

    def keep_spare_room(self) -> None:
        """Hold back some of the disk, so that the queue can still be drained once the rest is full.

        That takes a checkpoint, for which the file may have to grow by as much as the write-ahead log holds.
        """
        if not self._spare:
            return
        wanted = _size_of(f"{self._file.path}-wal") + _SPARE_BYTES
        if (size := _size_of(self._spare)) < wanted:
            try:
                with open(open_private(self._spare), "ab") as file:
                    file.write(bytes(wanted - size + _SPARE_BYTES))
            except OSError as error:
                with contextlib.suppress(OSError):
                    os.truncate(self._spare, size)
                raise FilterFull(
                    f"no room on the disk for {self._file.path}; free some space", "disk_full"
                ) from error

    def make_room(self) -> None:
        """Give up the spare room, and have the write-ahead log start again from its beginning."""
        if self._spare and self._connection and not self._connection.in_transaction:
            self._spare.unlink(missing_ok=True)
            self._connection.execute("PRAGMA wal_checkpoint(RESTART)").fetchall()

    def behind(self) -> DataLost:
        return DataLost(
            f"the filter has a queue, but {self._file.path} is {'older' if self.exists else 'missing'}, "
            "so some URLs would be seen yet never fetched. "
            f"Put that file back, restore a snapshot, or {_RECOVER}"
        )

    def close(self) -> None:
        with self.in_use:
            if self._connection:
                self._connection.close()
                self._connection = None
                if self._spare and not _size_of(f"{self._file.path}-wal"):  # Nobody else has it open.
                    with contextlib.suppress(OSError):
                        os.truncate(self._spare, min(_size_of(self._spare), 2 * _SPARE_BYTES))

    @functools.cached_property
    def _blank(self) -> sqlite3.Connection:
        connection = sqlite3.connect(":memory:", isolation_level=None, check_same_thread=False)
        connection.executescript(_schema())
        return connection

    def _connect(self, may_write: bool) -> sqlite3.Connection | None:
        """Return the connection, unless the file must be set up first and that is not allowed."""
        with self.in_use, contextlib.ExitStack() as on_failure:
            if self._connection:
                return self._connection
            self.bits.load()
            if self.bits.queue_serial and not self.exists:
                raise self.behind()
            try:
                connection = self._file.connect(_BUSY_SECONDS)
                on_failure.callback(connection.close)
                version = connection.execute("PRAGMA user_version").fetchone()[0]
                if version > FORMAT_VERSION:
                    raise DataLost.newer(str(self._file.path), version, FORMAT_VERSION)
                if version < FORMAT_VERSION:
                    if not may_write:
                        return None
                    _set_up(connection, version)
                pages = _WAL_BYTES // connection.execute("PRAGMA page_size").fetchone()[0]
                connection.executescript(f"{_PRAGMAS} PRAGMA wal_autocheckpoint = {pages};")
            except sqlite3.DatabaseError as error:
                raise self._file.explain(error) from error
            on_failure.pop_all()
            self._file.watch()
            self._connection, self._process, self._durable = connection, os.getpid(), False
            return connection


def _size_of(path: str | Path) -> int:
    try:
        return os.stat(path).st_size
    except FileNotFoundError:
        return 0


def _schema() -> str:
    return resources.files("urlseen.stores.sqlite").joinpath("schema.sql").read_text()


def _set_up(connection: sqlite3.Connection, version: int) -> None:
    with connection:
        connection.executescript(
            "PRAGMA page_size = 8192; PRAGMA auto_vacuum = INCREMENTAL; PRAGMA journal_mode = WAL;"
            f"BEGIN; {_schema()}"
        )
        if version:
            serial = upgrade.set_aside(connection, version)
            connection.execute("UPDATE tally SET tally = ?", (msgspec.msgpack.encode([serial]),))
