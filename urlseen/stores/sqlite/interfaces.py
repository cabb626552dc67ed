"""Entries, hosts, blocks and receipts, each as a few transactions on the queue's file."""

import secrets
from collections.abc import Mapping, Sequence, Set

from msgspec import json

from urlseen.api.messages import Block
from urlseen.frontier.blocks import Blocks
from urlseen.frontier.entries import (
    SLICE,
    Entries,
    Entry,
    Outcome,
    Place,
    Settlement,
    Totals,
    Want,
    fitting,
    unfinished,
)
from urlseen.frontier.hosts import HostEdit, HostRecord, Hosts
from urlseen.stores.sqlite.database import Database
from urlseen_bloom.bloom import Reservation
from urlseen_bloom.flags import only

_SEARCHED_AT_ONCE = 10 * SLICE


class _InDatabase:
    def __init__(self, database: Database) -> None:
        self._database = database


class SqliteEntries(_InDatabase, Entries):
    def add(self, entries: Mapping[int, Entry], forced: Set[int], room: Reservation) -> None:
        self._take(list(entries.values()), only(room.digests, room.new))

    def put(self, entries: Sequence[Entry]) -> None:
        self._database.bits.queue_serial = self._take(entries, b"")

    def exchange(
        self, settlements: Sequence[Settlement], wants: Sequence[Want], max_attempts: int
    ) -> Outcome:
        with self._database.writing() as step:
            settled = step.settle(settlements, max_attempts) if settlements else []
            if not wants:
                return Outcome(settled, [], 0)
            is_behind = step.reap(max_attempts)
            claimed = [step.claim(want) for want in wants]
            step.write()
            step.tables.read_payloads([entry for some in claimed for entry in some])
            left = unfinished(step.progress.counts, step.progress.held)
            if is_behind:  # The next slice may bring work, so the job is not over yet.
                return Outcome(settled, claimed, max(left, 1), 0.0)
            return Outcome(settled, claimed, left, step.next_due_seconds())

    def totals(self, max_attempts: int) -> Totals:
        lock = self._database.bits.lock
        # Whoever holds the lock may be stopped, and is else about to bring in what is due.
        is_writer = self._database.exists and lock.acquire(blocking=False)
        try:
            with self._database.writing() if is_writer else self._database.reading() as step:
                if is_writer:
                    step.reap(max_attempts)
                    step.write()
                return Totals(
                    step.now, step.progress.counts, step.progress.held, step.progress.done, step.oldest()
                )
        finally:
            if is_writer:
                lock.release()

    def scan(self, after: Place, one_host: bool, payloads: bool) -> tuple[list[Entry], bool]:
        with self._database.reading() as step:
            entries = step.tables.after(after, one_host)
            if payloads:
                step.tables.read_payloads(some := fitting(entries))
                return some, len(some) == len(entries) < SLICE
            return entries, len(entries) < SLICE

    def numbered(self, numbers: Sequence[int]) -> list[Entry]:
        with self._database.reading() as step:
            step.tables.read_payloads(entries := step.tables.numbered(numbers))
            return entries

    def find(self, keys: Sequence[str]) -> list[Entry]:
        with self._database.reading() as step:
            listed, wanted = step.progress.listed, set(keys)
            found = [entry for entry in step.tables.listed_with(keys) if entry.key in wanted]
        after, searches = listed or 0, 0
        while after or not searches:
            with self._database.reading() as step:
                more, after = step.tables.unlisted_with(keys, after, _SEARCHED_AT_ONCE)
            found, searches = found + more, searches + 1
        if listed is None and searches > 1 and self._database.bits.lock.acquire(blocking=False):
            try:
                with self._database.writing() as step:
                    step.progress.listed = step.progress.listed or 0
            finally:
                self._database.bits.lock.release()
        return found

    def _take(self, entries: Sequence[Entry], digests: bytes) -> int:
        with self._database.writing(durable=True) as step:
            step.add(entries)
            step.tables.run("UPDATE last_batch SET digests = ?", (digests,))
            step.progress.serial += 1
            return step.progress.serial


class SqliteHosts(_InDatabase, Hosts):
    def get(self, names: Sequence[str]) -> list[HostRecord]:
        with self._database.reading() as step:
            hosts = step.load_hosts(names)
            return [hosts[name] for name in names]

    def scan(self, after: str | None) -> list[HostRecord]:
        with self._database.reading() as step:
            return step.tables.hosts_from("" if after is None else f"{after}\0")

    def edit(self, edits: Sequence[HostEdit]) -> bool:
        with self._database.writing(durable=any(not edit.suggested for edit in edits)) as step:
            step.edit(edits)
            step.review()
            return step.progress.review is not None

    def put(self, records: Sequence[HostRecord]) -> None:
        with self._database.writing() as step:
            step.take_over(records)


class SqliteBlocks(_InDatabase, Blocks):
    def change(self, added: Sequence[Block], lifted: Sequence[Block]) -> None:
        with self._database.writing(durable=True) as step:
            step.tables.run_many(
                "REPLACE INTO blocks VALUES (?)", [(json.encode(x).decode(),) for x in added]
            )
            step.tables.run_many(
                "DELETE FROM blocks WHERE block = ?", [(json.encode(x).decode(),) for x in lifted]
            )
            step.progress.blocks_stamp = secrets.token_hex(8)

    def _stamp(self) -> str:
        with self._database.reading() as step:
            return step.progress.blocks_stamp

    def _read(self) -> list[Block]:
        with self._database.reading() as step:
            return [json.decode(row[0], type=Block) for row in step.tables.run("SELECT block FROM blocks")]
