"""Entries and receipts in SQLite, for a filter in a file or in memory."""

import contextlib
import itertools
import re
import sqlite3
import time
from collections.abc import Iterator, Sequence
from pathlib import Path

from urlseen import limits
from urlseen.queue.database import Database
from urlseen.queue.entries import Entry, Offer
from urlseen.queue.ledger import Demand, Ledger, Outcome, Totals
from urlseen.queue.tables import Tables
from urlseen.receipts import Receipt, with_first_answer
from urlseen_bloom.bloom import Bloom
from urlseen_bloom.errors import DataLost, FilterFull
from urlseen_bloom.flags import either, only
from urlseen_bloom.local import LocalStore
from urlseen_bloom.store import Journal

_CLAIM_ID = re.compile(r"([0-9]{1,18})\.(\w+)")
# Tidying takes the lock in short steps, so that requests get in between.
_RECEIPTS_A_STEP = 500
_PAGES_A_STEP = 200
_STEPS_A_TIDY = 200


class _Journal(Journal):
    def __init__(
        self, database: Database, digests: bytes, receipt: Receipt | None, offer: Offer | None
    ) -> None:
        self._database, self._digests, self._receipt, self._offer = database, digests, receipt, offer
        self.first_answer: bytes | None = None
        self.serial = 0

    def write(self, new: bytes) -> None:
        receipt, offer = self._receipt, self._offer
        with self._database.transaction(durable=offer is not None) as connection:
            if receipt:
                self._exchange(
                    connection, receipt, new, keep=1 in new or (offer is not None and 1 in offer.forced)
                )
            if offer:
                wanted = new if self.first_answer else either(new, offer.forced)
                if entries := list(itertools.compress(offer.entries, wanted)):
                    self.serial = _take(connection, entries, only(self._digests, new))

    def _exchange(self, connection: sqlite3.Connection, receipt: Receipt, new: bytes, keep: bool) -> None:
        now = time.time()
        row = connection.execute(
            "SELECT answer, expires FROM receipts WHERE id = ?", (receipt.id,)
        ).fetchone()
        if row and row[1] > now:
            receipt.check(row[0])
            self.first_answer = row[0]
        elif keep:
            values = (receipt.id, receipt.pack(new), now + limits.RECEIPT_SECONDS)
            connection.execute("INSERT OR REPLACE INTO receipts VALUES (?, ?, ?)", values)


class SqliteLedger(Ledger):
    def __init__(self, path: Path | None, bloom: Bloom, store: LocalStore) -> None:
        self._database, self._bloom, self._store = Database(path, store), bloom, store

    def record(self, digests: bytes, receipt: Receipt | None, offer: Offer | None) -> bytes:
        journal = _Journal(self._database, digests, receipt, offer)
        with self._store.lock:
            if offer:
                self._finish_last_batch()
            new = self._bloom.add(digests, journal)
            if journal.serial:
                self._store.queue_serial = journal.serial
        return with_first_answer(new, journal.first_answer)

    def put(self, entries: Sequence[Entry]) -> None:
        with self._database.transaction(durable=True) as connection:
            serial = _take(connection, entries, b"")
        self._store.queue_serial = serial

    def claim(self, demand: Demand, max_attempts: int) -> tuple[list[tuple[str, Entry]], int]:
        with self._tables() as tables:
            tables.reap(max_attempts)
            claims = [(f"{entry.number}.{entry.token}", entry) for entry in tables.claim(demand)]
            counts = tables.counts()
        return claims, counts.pending + counts.claimed

    def settle(self, ids: Sequence[str], outcome: Outcome, max_attempts: int) -> list[bool]:
        wanted = set(ids)
        with self._tables() as tables:
            found = tables.numbered(int(match[1]) for match in map(_CLAIM_ID.fullmatch, ids) if match)
            held = {id: x for x in found if x.token and (id := f"{x.number}.{x.token}") in wanted}
            tables.settle(list(held.values()), outcome, max_attempts)
        return [id in held for id in ids]

    def totals(self, max_attempts: int) -> Totals:
        if not self._database.exists:
            return Totals()
        with self._tables() as tables:
            tables.reap(max_attempts)
            return tables.counts()._replace(oldest=tables.oldest())

    def scan(self, shard: int, after: int, count: int, failed_only: bool = False) -> list[Entry]:
        if not self._database.exists:
            return []
        with self._tables() as tables:
            return tables.scan(after, count, failed_only)

    def retry(self, shard: int, entries: Sequence[Entry]) -> None:
        with self._tables() as tables:
            tables.retry(tables.numbered(entry.number for entry in entries))

    def drop(self, shard: int, entries: Sequence[Entry]) -> None:
        with self._tables() as tables:
            tables.delete(tables.numbered(entry.number for entry in entries))

    def check_health(self) -> None:
        with self._store.lock:
            if (serial := self._serial()) < self._store.queue_serial:
                raise DataLost(
                    f"the filter has a queue, but {self._database.path} is "
                    f"{'older' if serial else 'missing'}, so some URLs would be seen yet never fetched. "
                    "Put that file back, restore a snapshot, "
                    "or run `urlseen queue recover` to go on without them"
                )

    def recover(self) -> None:
        with self._store.lock:
            self._store.queue_serial = min(self._store.queue_serial, self._serial())

    def tidy(self) -> None:
        for _ in range(_STEPS_A_TIDY if self._database.exists else 0):
            with self._database.transaction() as connection:
                expired = connection.execute(
                    "DELETE FROM receipts WHERE rowid IN "
                    "(SELECT rowid FROM receipts ORDER BY rowid LIMIT ?) AND expires <= ?",
                    (_RECEIPTS_A_STEP, time.time()),
                ).rowcount
                # A few free pages are about to be used again.
                is_roomy = connection.execute("PRAGMA freelist_count").fetchone()[0] > _PAGES_A_STEP
                if is_roomy:
                    connection.executescript(f"PRAGMA incremental_vacuum({_PAGES_A_STEP})")
            if expired < _RECEIPTS_A_STEP and not is_roomy:
                return
            time.sleep(0.001)

    def close(self) -> None:
        self._database.close()

    @contextlib.contextmanager
    def _tables(self) -> Iterator[Tables]:
        with self._database.transaction() as connection:
            yield Tables(connection)

    def _serial(self) -> int:
        if not self._database.exists:
            return 0
        with self._database.transaction() as connection:
            serial: int = connection.execute("SELECT serial FROM progress").fetchone()[0]
        return serial

    def _finish_last_batch(self) -> None:
        """Set the bits of a batch whose process died after queueing it, or it would be queued twice."""
        if (serial := self._serial()) > self._store.queue_serial:
            with self._database.transaction() as connection:
                digests = connection.execute("SELECT digests FROM last_batch").fetchone()[0]
            with contextlib.suppress(FilterFull):
                self._bloom.add(digests)
            self._store.queue_serial = serial


def _take(connection: sqlite3.Connection, entries: Sequence[Entry], digests: bytes) -> int:
    """Queue a batch, and return its serial number."""
    Tables(connection).add(entries)
    connection.execute("UPDATE last_batch SET digests = ?", (digests,))
    connection.execute("UPDATE progress SET serial = serial + 1")
    serial: int = connection.execute("SELECT serial FROM progress").fetchone()[0]
    return serial
