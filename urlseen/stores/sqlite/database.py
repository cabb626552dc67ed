"""The queue's SQLite file: opening it, upgrading it, and its transactions."""

import contextlib
import functools
import os
import sqlite3
import threading
from collections.abc import Iterator
from importlib import resources
from pathlib import Path

import msgspec

from urlseen.api.messages import DataLost, Unavailable
from urlseen.frontier.entries import SLICE, key_of
from urlseen.frontier.version1 import OldEntry
from urlseen.stores.sqlite.file import SqliteFile
from urlseen.stores.sqlite.step import Step
from urlseen.stores.sqlite.tables import KnownHosts
from urlseen_bloom.flags import only
from urlseen_bloom.kernel import DIGEST_BYTES
from urlseen_bloom.local import LocalBits

FORMAT_VERSION = 2
_WAL_PAGES = 8192
_BUSY_SECONDS = 5
_KNOWN_HOSTS = 10_000
_PRAGMAS = f"""
    PRAGMA synchronous = NORMAL; PRAGMA fullfsync = ON; PRAGMA cache_size = -32768;
    PRAGMA secure_delete = OFF;
    PRAGMA wal_autocheckpoint = {_WAL_PAGES}; PRAGMA journal_size_limit = {_WAL_PAGES * 4096};
"""
_RECOVER = "run `urlseen queue recover` to go on without its URLs"


class Database:
    """Made at the first write. Writers hold the filter's lock, so bits and entries change as one."""

    def __init__(self, path: Path | None, bits: LocalBits) -> None:
        self._file, self.bits = SqliteFile(path, _RECOVER), bits
        self._in_use = threading.RLock()
        self._connection: sqlite3.Connection | None = None
        self._step: Step | None = None
        self._process = os.getpid()
        self._durable = False
        self._known: dict[int, KnownHosts] = {}
        """By the `data_version` at which they hold, which another connection's commit changes."""
        self.last_serial = 0
        """As of this connection's last transaction."""

    @property
    def exists(self) -> bool:
        return bool(self._connection or (self._file.path and self._file.path.exists()))

    @contextlib.contextmanager
    def writing(self, durable: bool = False) -> Iterator[Step]:
        """Every commit survives `kill -9`, and a `durable` one a power cut. Inner ones join the outermost."""
        with self.bits.lock, self._in_use:
            if self._step:
                yield self._step
                return
            with self._transaction(self._connect(may_write=True), durable, writes=True) as step:
                yield step
                step.write()
                step.tables.write_progress()

    @contextlib.contextmanager
    def reading(self) -> Iterator[Step]:
        """Needs no lock of the filter, so it goes on while another process is stopped with that."""
        if self.exists and not self._connection and not self._connect(may_write=False):
            with self.writing():
                pass
        with self._in_use:
            if self._step:
                yield self._step
                return
            with self._transaction(self._connection, self._durable) as step:
                yield step

    def serial(self) -> int:
        with self.reading() as step:
            return step.progress.serial

    def checked_serial(self) -> int:
        """Return how many batches the queue has taken, which is no fewer than the bits know of."""
        expected = self.bits.queue_serial  # Read first: it is raised after the commit.
        if (serial := self.serial()) < expected:
            raise self._behind()
        return serial

    def last_batch(self) -> bytes:
        """Return the digests of the last batch, but for finished ones: those may have expired since."""
        with self.reading() as step:
            digests = bytes(step.tables.run("SELECT digests FROM last_batch").fetchone()[0])
            count = len(digests) // DIGEST_BYTES
            newest = step.tables.run("SELECT key FROM queue ORDER BY number DESC LIMIT ?", (count + SLICE,))
            queued = {key for (key,) in newest}
        return only(digests, bytes(key_of(digests, index) in queued for index in range(count)))

    def vacuum(self, pages: int) -> bool:
        """Give so many free pages back to the system, if it has more. A few are about to be used again."""
        with self.writing() as step:
            if is_roomy := bool(step.tables.run("PRAGMA freelist_count").fetchone()[0] > pages):
                for _ in range(pages):
                    step.tables.run("PRAGMA incremental_vacuum(1)").fetchall()
        return is_roomy

    def close(self) -> None:
        with self._in_use:
            if self._connection:
                self._connection.close()
                self._connection, self._known = None, {}

    @contextlib.contextmanager
    def _transaction(
        self, connection: sqlite3.Connection | None, durable: bool, writes: bool = False
    ) -> Iterator[Step]:
        self.bits.load()  # Raises if the filter was deleted or replaced.
        if connection and self._process != os.getpid():
            raise Unavailable("this filter was opened before a fork; open it again in the new process")
        self._file.check()
        try:
            if connection and durable != self._durable:
                connection.execute(f"PRAGMA synchronous = {'FULL' if durable else 'NORMAL'}")
                self._durable = durable
            with connection or self._blank as used:
                used.execute("BEGIN")
                known = KnownHosts()
                if writes:  # They are put back only after the commit.
                    version = used.execute("PRAGMA data_version").fetchone()[0]
                    known, self._known = self._known.get(version, known), {}
                self._step = Step(used, known)
                yield self._step
            self.last_serial = self._step.progress.serial
            if writes and len(known.records) <= _KNOWN_HOSTS:
                self._known = {version: known}
        except sqlite3.DatabaseError as error:
            raise self._file.explain(error) from error
        except msgspec.DecodeError as error:
            raise self._file.damaged(error) from error
        finally:
            self._step = None

    @functools.cached_property
    def _blank(self) -> sqlite3.Connection:
        """What is read in place of a file that has not been made yet."""
        connection = sqlite3.connect(":memory:", isolation_level=None, check_same_thread=False)
        connection.executescript(_schema())
        return connection

    def _connect(self, may_write: bool) -> sqlite3.Connection | None:
        """Return the connection, unless the file must be set up first and that is not allowed."""
        with self._in_use, contextlib.ExitStack() as on_failure:
            if self._connection:
                return self._connection
            self.bits.load()
            if self.bits.queue_serial and not self.exists:
                raise self._behind()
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
                connection.executescript(_PRAGMAS)
            except sqlite3.DatabaseError as error:
                raise self._file.explain(error) from error
            on_failure.pop_all()
            self._file.watch()
            self._connection, self._process, self._durable = connection, os.getpid(), False
            return connection

    def _behind(self) -> DataLost:
        return DataLost(
            f"the filter has a queue, but {self._file.path} is {'older' if self.exists else 'missing'}, "
            "so some URLs would be seen yet never fetched. "
            f"Put that file back, restore a snapshot, or {_RECOVER}"
        )


def _schema() -> str:
    return resources.files("urlseen.stores.sqlite").joinpath("schema.sql").read_text()


def _set_up(connection: sqlite3.Connection, version: int) -> None:
    """Make the tables, and move version 1's entries over in the same transaction.

    Its tables go, so a process of that release that has the file open fails instead of writing.
    """
    with connection:
        connection.executescript(
            f"PRAGMA auto_vacuum = INCREMENTAL; PRAGMA journal_mode = WAL; BEGIN; {_schema()}"
        )
        if not version:
            return
        rows = connection.execute(
            f"SELECT {', '.join(OldEntry.__struct_fields__)} FROM entries ORDER BY number"
        )
        while some := rows.fetchmany(SLICE // 10):  # Each may have a megabyte of payload.
            step = Step(connection)
            step.add([OldEntry(*row).upgraded() for row in some])
            step.write()
            step.tables.write_progress()
        step = Step(connection)
        step.progress.serial = connection.execute("SELECT serial FROM progress").fetchone()[0]
        step.progress.number = connection.execute(
            "SELECT coalesce(max(seq), 0) FROM sqlite_sequence"
        ).fetchone()[0]
        step.tables.write_progress()
        for table in ("entries", "hosts", "totals", "progress"):
            connection.execute(f"DROP TABLE {table}")
