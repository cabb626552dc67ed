"""An index in one SQLite file, or in memory."""

import contextlib
import sqlite3
import threading
import time
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from urlseen.stores.index.base import WAIT_SECONDS, Index
from urlseen.stores.index.transaction import Rows, Table, Tables
from urlseen.stores.sqlite.file import SqliteFile
from urlseen.stores.sqlite.mark_tree import MarkTree

_SCHEMA = """
PRAGMA journal_mode = WAL;
-- A power cut may lose the last entries, which only makes their copies new.
PRAGMA synchronous = NORMAL;
PRAGMA fullfsync = ON;
PRAGMA cache_size = -65536;
PRAGMA wal_autocheckpoint = 16384;
CREATE TABLE IF NOT EXISTS state (key INTEGER PRIMARY KEY, value BLOB NOT NULL);
CREATE TABLE IF NOT EXISTS ids (key BLOB PRIMARY KEY, value BLOB NOT NULL) WITHOUT ROWID;
CREATE TABLE IF NOT EXISTS entries (key INTEGER PRIMARY KEY, value BLOB NOT NULL);
CREATE TABLE IF NOT EXISTS buckets (key INTEGER PRIMARY KEY, value BLOB NOT NULL);
CREATE TABLE IF NOT EXISTS marks (node INTEGER NOT NULL, size INTEGER NOT NULL, postings BLOB NOT NULL);
CREATE INDEX IF NOT EXISTS marks_by_node ON marks (node, size);
"""
_KEYS_PER_QUERY = 500
_POLL_SECONDS = 0.002


class SqliteIndex(Index):
    """The file is made on first use, so an index that is opened before a fork is safe after it."""

    def __init__(self, path: Path | None) -> None:
        self._path, self._file = path, SqliteFile(path, "go on without what it held")
        self._lock = threading.Lock()
        self._connection: sqlite3.Connection | None = None

    def export(self) -> Iterator[bytes]:
        if self._path is None or self._path.exists():
            yield from super().export()

    def count(self) -> int:
        return super().count() if self._connection or (self._path and self._path.exists()) else 0

    def close(self) -> None:
        with self._lock:
            if self._connection:
                self._connection.close()
                self._connection = None

    @contextlib.contextmanager
    def _open(self, write: bool) -> Iterator[Tables]:
        try:
            with self._lock:
                self._file.check()
                connection = self._begin(write)
                try:
                    yield _SqliteTables(connection)
                finally:
                    connection.rollback()
        except sqlite3.DatabaseError as error:
            raise self._file.explain(error) from error

    def _begin(self, write: bool) -> sqlite3.Connection:
        # SQLite's own wait backs off to 100 ms, in which a busy process takes every turn. Nor does it
        # wait at all when two processes set up one new file.
        deadline = time.monotonic() + WAIT_SECONDS
        while True:
            try:
                self._connection = self._connection or self._connect()
                self._connection.execute("BEGIN IMMEDIATE" if write else "BEGIN")
                # Takes a reader's snapshot here, where a refusal is retried.
                self._connection.execute("PRAGMA schema_version").fetchall()
                return self._connection
            except sqlite3.OperationalError as error:
                if self._connection:
                    self._connection.rollback()
                if not error.sqlite_errorname.startswith("SQLITE_BUSY") or time.monotonic() > deadline:
                    raise
                time.sleep(_POLL_SECONDS)

    def _connect(self) -> sqlite3.Connection:
        connection = self._file.connect(timeout=0)
        try:
            connection.executescript(_SCHEMA)
        except sqlite3.Error:
            connection.close()
            raise
        self._file.watch()
        return connection


class ScratchIndex(SqliteIndex):
    """An index that spills into a file without a name once it is large, so that a kill leaves nothing."""

    def __init__(self) -> None:
        super().__init__(None)

    @contextlib.contextmanager
    def _open(self, write: bool) -> Iterator[Tables]:
        # Most are never written, and have nothing to look up.
        with (
            super()._open(write)
            if write or self._connection
            else contextlib.nullcontext(_NoTables()) as tables
        ):
            yield tables

    def _connect(self) -> sqlite3.Connection:
        connection = sqlite3.connect("", isolation_level=None)
        connection.executescript(_SCHEMA)
        return connection


class _NoTables:
    def read(self, table: Table, keys: list[Any]) -> Rows:
        return {}

    def read_marks(self, marks: bytes) -> dict[int, list[int]]:
        return {}

    def commit(self, rows: dict[Table, Rows], unmark: dict[int, bytes], mark: dict[int, bytes]) -> None:
        raise AssertionError("only for reading")


class _SqliteTables:
    def __init__(self, connection: sqlite3.Connection) -> None:
        self._connection = connection

    def read(self, table: Table, keys: list[Any]) -> Rows:
        rows: Rows = {}
        for start in range(0, len(keys), _KEYS_PER_QUERY):
            some = keys[start : start + _KEYS_PER_QUERY]
            query = f"SELECT key, value FROM {table} WHERE key IN (?{',?' * (len(some) - 1)})"
            rows.update(self._connection.execute(query, some))
        return rows

    def read_marks(self, marks: bytes) -> dict[int, list[int]]:
        return MarkTree(self._connection).find(marks)

    def commit(self, rows: dict[Table, Rows], unmark: dict[int, bytes], mark: dict[int, bytes]) -> None:
        for table, changed in rows.items():
            if kept := [row for row in changed.items() if row[1]]:
                self._connection.executemany(f"INSERT OR REPLACE INTO {table} VALUES (?, ?)", kept)
            if len(kept) < len(changed):
                gone = [(key,) for key, value in changed.items() if not value]
                self._connection.executemany(f"DELETE FROM {table} WHERE key = ?", gone)
        tree = MarkTree(self._connection)
        tree.remove(unmark)
        tree.add(mark)
        self._connection.commit()
