"""The SQLite file beside a filter file."""

import contextlib
import os
import sqlite3
from collections.abc import Iterator
from importlib import resources
from pathlib import Path

from urlseen_bloom.errors import DataLost, FilterFull, Unavailable, UrlseenError
from urlseen_bloom.files import open_private, sync_folder
from urlseen_bloom.local import LocalStore

FORMAT_VERSION = 1
_CACHE_KIB = 32 * 1024
_WAL_PAGES = 8192


class Database:
    """Opened on first use. The filter's lock covers it too, so bits and entries change as one."""

    def __init__(self, path: Path | None, store: LocalStore) -> None:
        self.path, self._store = path, store
        self._connection: sqlite3.Connection | None = None
        self._process = os.getpid()
        self._durable = False

    @property
    def exists(self) -> bool:
        return bool(self._connection or (self.path and self.path.exists()))

    @contextlib.contextmanager
    def transaction(self, durable: bool = False) -> Iterator[sqlite3.Connection]:
        """Every commit survives `kill -9`; a `durable` one also survives a power cut."""
        with self._store.lock:
            self._store.load()  # Raises if the filter was deleted or replaced.
            try:
                connection = self._connect()
                if durable != self._durable:
                    connection.execute(f"PRAGMA synchronous = {'FULL' if durable else 'NORMAL'}")
                    self._durable = durable
                with connection:
                    yield connection
            except sqlite3.DatabaseError as error:
                raise self._explain(error) from error

    def close(self) -> None:
        with self._store.lock:
            if self._connection:
                self._connection.close()
                self._connection = None

    def _connect(self) -> sqlite3.Connection:
        if self._connection and self._process != os.getpid():
            raise Unavailable("this filter was opened before a fork; open it again in the new process")
        if self._connection:
            return self._connection
        if self.path and not self.path.exists():
            os.close(open_private(self.path))  # SQLite gives its side files the same permissions.
            sync_folder(self.path.parent)
        connection = sqlite3.connect(self.path or ":memory:", check_same_thread=False)
        version = connection.execute("PRAGMA user_version").fetchone()[0]
        if version > FORMAT_VERSION:
            connection.close()
            raise DataLost.newer(str(self.path), version, FORMAT_VERSION)
        if not version:
            schema = resources.files("urlseen.queue").joinpath("schema.sql").read_text()
            connection.executescript(
                f"PRAGMA auto_vacuum = INCREMENTAL; PRAGMA journal_mode = WAL; BEGIN; {schema} COMMIT;"
            )
        connection.executescript(
            f"PRAGMA synchronous = NORMAL; PRAGMA cache_size = -{_CACHE_KIB}; PRAGMA secure_delete = OFF;"
            f"PRAGMA wal_autocheckpoint = {_WAL_PAGES}; PRAGMA journal_size_limit = {_WAL_PAGES * 4096};"
        )
        self._connection, self._process, self._durable = connection, os.getpid(), False
        return connection

    def _explain(self, error: sqlite3.DatabaseError) -> UrlseenError:
        code = getattr(error, "sqlite_errorcode", 0) & 0xFF
        if code == sqlite3.SQLITE_FULL:
            return FilterFull(f"no room on the disk for {self.path}; free some space", code="disk_full")
        if code in (sqlite3.SQLITE_CORRUPT, sqlite3.SQLITE_NOTADB):
            return DataLost(
                f"{self.path} is damaged ({error}); restore a snapshot, "
                "or move the file away and run `urlseen queue recover`"
            )
        return Unavailable(f"cannot use {self.path}: {error}")
