"""A queue's values and marks in SQLite.

Changing a value or a mark in place would cost a page of the file. So a write is one row of a journal, which
is moved into the tables now and then, in the order of the keys.
"""

import contextlib
import itertools
import sqlite3
import time
from collections.abc import Callable, Iterator, Sequence
from typing import TypeVar

import msgspec
from msgspec import Struct, msgpack

from urlseen.api.messages import FilterFull
from urlseen.frontier import keys, visits
from urlseen.frontier.storage import Change, Counts, Purpose, Reading, Records, Span, Survey
from urlseen.stores.sqlite.database import Database
from urlseen.stores.sqlite.journal import Journal, Row, Values
from urlseen_bloom.bloom import Bloom

Result = TypeVar("Result")

_JOURNAL_BYTES = 16 * 1024 * 1024
_CACHED_BYTES = 32 * 1024 * 1024
_BYTES_FOR_A_KEY = 200
_PAGES_A_VACUUM = 200
_IDLE_SECONDS = 5
_POLICY_KEY = keys.key(keys.RECORD, keys.POLICY)
_PUT = "INSERT INTO records VALUES (?, ?) ON CONFLICT (key) DO UPDATE SET value = excluded.value"
_CACHED = keys.RECORD + keys.HAND
_NO_ROOM = (sqlite3.SQLITE_FULL, sqlite3.SQLITE_IOERR)


class Tally(Struct, array_like=True):
    serial: int = 0
    """How many synced writes the queue has taken, to compare with what the bits know of."""
    writes: int = 0
    emptied_at: int = 0
    """The write after which the journal was last emptied."""
    journal_bytes: int = 0
    stamp: int = 0
    logged: int = 0
    counts: tuple[int, ...] = tuple(Counts())


class SqliteRecords(Records):
    def __init__(self, database: Database, seen: Bloom) -> None:
        self._database, self._seen, self._bits = database, seen, database.bits
        self._tally = Tally()
        self._journal = Journal()
        self._cached: Values = {}
        self._cached_bytes = 0
        self._is_cramped = False
        """On a full disk, records go straight to their table, where they need no more room."""
        self._last_change = (Counts(), 0.0)
        self._connection: sqlite3.Connection | None = None
        """Set during a step, when nobody else can write."""

    @contextlib.contextmanager
    def stepping(self) -> Iterator[None]:
        """An enqueue sets its bits inside the outermost block, whose end notes the serial beside them."""
        self._database.open()
        with self._bits.lock, self._database.in_use:
            if self._connection:
                yield
                return
            try:
                self._connection = self._database.checked()
                self._catch_up(self._connection)
                if self._tally.serial != self._bits.queue_serial:
                    self._finish_last_batch()
                yield
                if self._tally.serial > self._bits.queue_serial:
                    self._bits.queue_serial = self._tally.serial
            except (sqlite3.DatabaseError, msgspec.DecodeError) as error:
                self.forget()
                raise self._database.explain(error) from error
            finally:
                self._connection = None

    def is_busy(self) -> bool:
        """Whoever holds the lock may be stopped."""
        if is_free := self._database.exists and self._bits.lock.acquire(blocking=False):
            self._bits.lock.release()
        return not is_free

    def look(self, wanted: Sequence[bytes] = (), spans: Sequence[Span] | None = None) -> Reading:
        *values, policy = self.get([*wanted, _POLICY_KEY])
        return Reading(
            time.time(), self._tally.stamp, policy, values, None if spans is None else self.survey(spans)
        )

    def get(self, wanted: Sequence[bytes]) -> list[bytes | None]:
        return self._read(lambda connection: self._get(connection, wanted)) if wanted else []

    def marks(self, spans: Sequence[Span]) -> list[list[bytes]]:
        return self.survey(spans).marks

    def survey(self, spans: Sequence[Span] = ()) -> Survey:
        def read(connection: sqlite3.Connection) -> Survey:
            def stored(*span: bytes | int) -> list[bytes]:
                query = "SELECT mark FROM marks WHERE mark >= ? AND mark < ? ORDER BY mark LIMIT ?"
                return [mark for (mark,) in connection.execute(query, span)]

            marks = [self._journal.find(span, stored) for span in spans]
            return Survey(marks, Counts(*self._tally.counts), self._tally.stamp)

        return self._read(read)

    def write(
        self, changes: Sequence[Change], stamp: int, purpose: Purpose, spans: Sequence[Span] | None = None
    ) -> tuple[set[str], Reading]:
        """The lock keeps every version as it was read."""
        if purpose == "fill":
            self._database.keep_spare_room()
            self._is_cramped = False
        try:
            self._write(changes, stamp, purpose, self._is_cramped)
        except sqlite3.OperationalError as error:
            if purpose == "fill" or error.sqlite_errorcode & 0xFF not in _NO_ROOM:
                raise
            self._database.make_room()
            self._is_cramped = True
            self._write(changes, stamp, purpose, empties_journal=True)
        return set(), self.look((), spans)

    def serial(self) -> int:
        return self._read(lambda _: self._tally.serial)

    def require_all_batches(self) -> None:
        expected = self._bits.queue_serial  # Read first: it is raised after the commit.
        if self.serial() < expected:
            raise self._database.behind()

    def free_some(self) -> bool:
        """Give free pages back to the system, unless a busy queue's journal will use them again.

        Say whether more are left.
        """
        counts, now = self.survey().counts._replace(log_bytes=0), time.monotonic()
        if counts != self._last_change[0]:
            self._last_change = (counts, now)
        is_busy = bool(counts.pending or counts.claimed) and now < self._last_change[1] + _IDLE_SECONDS
        if not is_busy:
            self._empty_journal()
        return self._vacuum(is_busy * _JOURNAL_BYTES)

    def close(self) -> None:
        """Leave no journal, which whoever opens the file next would have to read, and no free pages."""
        if self._tally.writes:
            self._empty_journal()
            while self._vacuum(0):
                continue

    def _empty_journal(self) -> None:
        with self.stepping():
            if self._tally.journal_bytes:
                self._write([], 0, "drain", empties_journal=True)

    def _vacuum(self, kept_bytes: int) -> bool:
        with self.stepping(), self._database.writing() as connection:
            free, size = (
                connection.execute(f"PRAGMA {x}").fetchone()[0] for x in ("freelist_count", "page_size")
            )
            for _ in range(min(spare := free - kept_bytes // size, _PAGES_A_VACUUM)):
                connection.execute("PRAGMA incremental_vacuum(1)").fetchall()
        return bool(spare > _PAGES_A_VACUUM)

    def forget(self) -> None:
        """Drop what is held in memory, after a transaction that failed."""
        self._tally, self._journal, self._cached, self._cached_bytes = Tally(), Journal(), {}, 0

    def _read(self, read: Callable[[sqlite3.Connection], Result]) -> Result:
        """This needs no lock of the filter, so it goes on while another process is stopped with that."""
        self._database.open()
        with self._database.in_use:
            if self._connection:
                return read(self._connection)
            try:
                with (connection := self._database.checked()):
                    connection.execute("BEGIN")
                    self._catch_up(connection)
                    return read(connection)
            except (sqlite3.DatabaseError, msgspec.DecodeError) as error:
                self.forget()
                raise self._database.explain(error) from error

    def _catch_up(self, connection: sqlite3.Connection) -> None:
        tally = msgpack.decode(connection.execute("SELECT tally FROM tally").fetchone()[0], type=Tally)
        if tally.writes != self._tally.writes:
            if tally.emptied_at != self._tally.emptied_at or tally.writes < self._tally.writes:
                self.forget()
            query = "SELECT changed FROM journal WHERE write > ? ORDER BY write"
            for (changed,) in connection.execute(query, (self._tally.writes,)):
                self._journal.take(msgpack.decode(changed, type=Row))
        self._tally = tally

    def _get(self, connection: sqlite3.Connection, wanted: Sequence[bytes]) -> list[bytes | None]:
        journaled, cached = self._journal.values, self._cached
        read: Values = {key: None for key in wanted if key not in journaled and key not in cached}
        unread = iter(list(read))
        while some := list(itertools.islice(unread, 512)):
            # Few sizes of statement, so that each is prepared once.
            some += some[-1:] * ((1 << (len(some) - 1).bit_length()) - len(some))
            query = f"SELECT key, value FROM records WHERE key IN ({'?,' * (len(some) - 1)}?)"
            read.update(connection.execute(query, list(map(bytearray, some))))
        values = [
            journaled[key] if key in journaled else read[key] if key in read else cached[key]
            for key in wanted
        ]
        if read and self._connection:
            self._cache({key: value for key, value in read.items() if key[:1] == keys.RECORD})
        return values

    def _cache(self, records: Values) -> None:
        self._cached_bytes += sum(map(len, filter(None, records.values()))) + _BYTES_FOR_A_KEY * len(records)
        if self._cached_bytes > _CACHED_BYTES:
            self._cached, self._cached_bytes = {}, 0
        else:
            self._cached |= records

    def _write(self, changes: Sequence[Change], stamp: int, purpose: Purpose, empties_journal: bool) -> None:
        row = Row({}, [], [])
        for change in changes:
            row.values |= change.values
            row.removed += change.removed
            row.added += change.added
        tally = msgspec.structs.replace(
            self._tally, writes=self._tally.writes + 1, stamp=max(self._tally.stamp, stamp)
        )
        counts = Counts.added([tally.counts, *(change.counts for change in changes)])
        if logged := [visit for change in changes for visit in change.visits]:
            tail, value, size = visits.row(logged)
            tally.logged += len(logged)
            row.values[name := visits.prefix_of(0) + visits.END.pack(tally.logged) + tail] = value
            row.added.append(name)
            counts = counts._replace(log_bytes=counts.log_bytes + size)
        tally.counts, tally.serial = tuple(counts), tally.serial + (purpose != "drain")
        changed = msgpack.encode(row)
        tally.journal_bytes += len(changed) + _BYTES_FOR_A_KEY * (len(row.values) + len(row.added))
        empties = empties_journal or tally.journal_bytes > _JOURNAL_BYTES
        with self._database.writing(durable=purpose != "drain") as connection:
            self._connection = connection
            if empties:
                values = self._journal.values | row.values
                marks = (
                    self._journal.marks | dict.fromkeys(row.removed, False) | dict.fromkeys(row.added, True)
                )
                _put_into_tables(connection, values, marks)
                tally.emptied_at, tally.journal_bytes = tally.writes, 0
            else:
                connection.execute("INSERT INTO journal VALUES (?, ?)", (tally.writes, changed))
            if purpose != "drain":
                self._note_batch(
                    connection, b"".join([ticket for change in changes for ticket in change.tickets])
                )
            connection.execute("UPDATE tally SET tally = ?", (msgpack.encode(tally),))
        self._tally = tally
        if empties:
            self._journal = Journal()
            self._cache({key: value for key, value in values.items() if key[0] in _CACHED})
        else:
            self._journal.take(row)

    def _note_batch(self, connection: sqlite3.Connection, digests: bytes) -> None:
        """Here an arrival's ticket is its digest. They add up until the bits have heard of them."""
        if self._tally.serial > self._bits.queue_serial:
            digests = connection.execute("SELECT digests FROM last_batch").fetchone()[0] + digests
        connection.execute("UPDATE last_batch SET digests = ?", (digests,))

    def _finish_last_batch(self) -> None:
        """Set the bits of entries whose writer died after its commit, or their URLs would be queued twice."""
        assert self._connection
        if self._tally.serial < self._bits.queue_serial:
            raise self._database.behind()
        if digests := self._connection.execute("SELECT digests FROM last_batch").fetchone()[0]:
            with contextlib.suppress(FilterFull):
                self.write([], 0, "instruct")  # It may have died before its sync, and this one covers it.
                self._seen.add(digests)
        else:
            self.write([], 0, "instruct")
        self._bits.queue_serial = self._tally.serial


def _put_into_tables(connection: sqlite3.Connection, values: Values, marks: dict[bytes, bool]) -> None:
    """Empty the journal first, so that its pages are used again."""
    run, names, spelt = connection.executemany, sorted(values), sorted(marks)
    connection.execute("DELETE FROM journal")
    # sqlite3 would look for an adapter for each bytes object.
    run("DELETE FROM records WHERE key = ?", ((bytearray(x),) for x in names if values[x] is None))
    run(_PUT, ((bytearray(x), bytearray(value)) for x in names if (value := values[x]) is not None))
    run("DELETE FROM marks WHERE mark = ?", ((bytearray(x),) for x in spelt if not marks[x]))
    run("INSERT OR IGNORE INTO marks VALUES (?)", ((bytearray(x),) for x in spelt if marks[x]))
