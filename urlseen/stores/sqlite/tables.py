"""The queue's rows, inside one transaction. Changes gather here, and are written in batches."""

import itertools
import operator
import sqlite3
from collections.abc import Iterable, Sequence, Set
from typing import Any

from msgspec import Struct, field, json, msgpack

from urlseen.frontier.entries import PENDING, REVISIT, SLICE, STATES, Entry, Place
from urlseen.frontier.hosts import HostRecord

_STORED = [name for name in Entry.__struct_fields__ if name != "payload"]
_CHANGING = ["state", "due", "since", "attempts", "error", "token", "visit", "interval", "size"]
_SELECT = f"SELECT {', '.join(x if x in _STORED else repr('') for x in Entry.__struct_fields__)} FROM queue"
_ROWS_AN_INSERT = 16
_ROW = f"({', '.join('?' * len(_STORED))})"
# OR FAIL spares SQLite a journal of the statement. An error rolls the whole transaction back.
_INSERT = f"INSERT OR FAIL INTO queue ({', '.join(_STORED)}) VALUES {_ROW}"
_INSERT_SEVERAL = _INSERT + f", {_ROW}" * (_ROWS_AN_INSERT - 1)
_UPDATE = f"UPDATE queue SET {' = ?, '.join(_CHANGING)} = ? WHERE number = ?"
_ANY = "IN (SELECT value FROM json_each(?))"
_LEASES = "INDEXED BY leases WHERE state BETWEEN 2 AND 3"
_TIMERS = "INDEXED BY timers WHERE state BETWEEN 4 AND 6"
_LISTED_DIGITS = 12
_new_row, _changed_row = operator.attrgetter(*_STORED), operator.attrgetter(*_CHANGING, "number")
_turn = operator.attrgetter("round", "priority", "number", "wake")
_encode = msgpack.Encoder().encode
_decode_host = msgpack.Decoder(HostRecord).decode

Rank = tuple[int, int]
"""An entry's priority, negated, and its number. The least is served first."""


class Progress(Struct, array_like=True):
    number: int = 0
    round: int = 0
    serial: int = 0
    """How many batches the queue has taken."""
    counts: list[int] = field(default_factory=lambda: [0] * STATES)
    held: int = 0
    done: int = 0
    floor: tuple[float, int] = (0.0, 0)
    """A `since` and a number, below which every entry is held."""
    review: str | None = None
    """The name from which hosts have yet to be placed under new defaults."""
    blocks_stamp: str = ""
    listed: int | None = None
    """The number up to which entries are in the table `listed`, once that is wanted."""


class KnownHosts:
    """Records as they stand in the file. A writer keeps them for as long as nobody else writes."""

    def __init__(self) -> None:
        self.records: dict[str, HostRecord] = {}
        self.turns: dict[str, tuple[int, int, int, float]] = {}
        """The indexed columns of those that have a row."""


class Tables:
    def __init__(self, connection: sqlite3.Connection, known: KnownHosts) -> None:
        self._known = known
        self.run, self.run_many = connection.execute, connection.executemany
        self._stored_progress = self.run("SELECT progress FROM state").fetchone()[0]
        self.progress = msgpack.decode(self._stored_progress, type=Progress)
        self.changed: dict[int, Entry] = {}
        self.deleted: list[Entry] = []

    def insert(self, entries: Sequence[Entry]) -> None:
        rest = len(entries) % _ROWS_AN_INSERT
        self.run_many(_INSERT, map(_new_row, entries[:rest]))
        values = itertools.chain.from_iterable(map(_new_row, entries[rest:]))
        self.run_many(_INSERT_SEVERAL, zip(*[values] * (_ROWS_AN_INSERT * len(_STORED)), strict=True))
        self.write_payloads([entry for entry in entries if entry.payload])

    def write_payloads(self, entries: Sequence[Entry]) -> None:
        if entries:
            self.run_many("REPLACE INTO payloads VALUES (?, ?)", [(x.number, x.payload) for x in entries])

    def write_entries(self) -> None:
        if self.changed:
            self.run_many(_UPDATE, map(_changed_row, self.changed.values()))
            self.changed = {}
        if deleted := self.deleted:
            self.run(f"DELETE FROM queue WHERE number {_ANY}", _array(x.number for x in deleted))
            if with_payloads := [entry.number for entry in deleted if entry.size]:
                self.run(f"DELETE FROM payloads WHERE number {_ANY}", _array(with_payloads))
            if self.progress.listed:
                rows = [(entry.key[:_LISTED_DIGITS], entry.number) for entry in deleted]
                self.run_many("DELETE FROM listed WHERE key = ? AND number = ?", rows)
            self.deleted = []

    def write_hosts(self, kept: Sequence[HostRecord], blank: Sequence[str]) -> None:
        turns, moved, stayed = self._known.turns, [], []
        for host in kept:
            record = bytearray(_encode(host))  # sqlite3 would look for an adapter for bytes.
            if (turn := _turn(host)) == turns.get(host.name):
                stayed.append((record, host.name))
            else:
                turns[host.name] = turn
                moved.append((host.name, record, *turn))
        if stayed:  # This spares the indexes.
            self.run_many("UPDATE host_records SET record = ? WHERE name = ?", stayed)
        if moved:
            self.run_many("REPLACE INTO host_records VALUES (?, ?, ?, ?, ?, ?)", moved)
        if blank:
            self.run(f"DELETE FROM host_records WHERE name {_ANY}", _array(blank))
            for name in blank:
                self._known.records[name] = HostRecord(name)
                turns.pop(name, None)

    def write_progress(self) -> None:
        if (progress := msgpack.encode(self.progress)) != self._stored_progress:
            self.run("UPDATE state SET progress = ?", (progress,))
            self._stored_progress = progress

    def numbered(self, numbers: Iterable[int]) -> list[Entry]:
        return self._entries(f"WHERE number {_ANY}", *_array(numbers))

    def read_payloads(self, entries: Sequence[Entry]) -> None:
        if wanted := [entry for entry in entries if entry.size]:
            query = f"SELECT number, payload FROM payloads WHERE number {_ANY}"
            payloads = dict(self.run(query, _array(entry.number for entry in wanted)))
            for entry in wanted:
                entry.payload = payloads[entry.number]

    def best(self, host: str, state: int, count: int) -> list[Rank]:
        query = "SELECT -priority, number FROM queue WHERE state = ? AND host = ?"
        return self.run(f"{query} ORDER BY priority DESC, number LIMIT ?", (state, host, count)).fetchall()

    def best_of_all(self, host: HostRecord) -> Rank:
        states = [state for state in (PENDING, PENDING + REVISIT) if host.counts[state]]
        return min(self.best(host.name, state, 1)[0] for state in states)

    def expired_leases(self, now: float) -> list[Entry]:
        return self._entries(f"{_LEASES} AND due <= ? ORDER BY due LIMIT ?", now, SLICE)

    def expired_timers(self, now: float) -> list[Entry]:
        return self._entries(f"{_TIMERS} AND due <= ? ORDER BY due LIMIT ?", now, SLICE)

    def next_lease(self) -> float | None:
        return self._value(f"SELECT min(due) FROM queue {_LEASES}")

    def next_due(self) -> float | None:
        timer = self._value(f"SELECT min(due) FROM queue {_TIMERS}")
        wake = self._value("SELECT min(wake) FROM host_records WHERE wake > 0")
        return min(timer, wake) if timer and wake else timer or wake

    def oldest_from(self, since: float, number: int, count: int) -> list[Entry]:
        # SQLite seeks on the row's number only after an equality.
        ages = "INDEXED BY ages WHERE state < 4 AND since"
        found = self._entries(f"{ages} = ? AND number >= ? ORDER BY number LIMIT ?", since, number, count)
        return found or self._entries(f"{ages} > ? ORDER BY since, number LIMIT ?", since, count)

    def after(self, place: Place, one_host: bool) -> list[Entry]:
        if place.state is None:
            return self._entries("WHERE number > ? ORDER BY number LIMIT ?", place.number, SLICE)
        state, host, priority, number = place
        ranges = [
            ("host = ? AND priority = ? AND number > ? ORDER BY", host, priority, number),
            ("host = ? AND priority < ? ORDER BY priority DESC,", host, priority),
            ("host > ? ORDER BY host, priority DESC,", host),
        ]
        found: list[Entry] = []
        for where, *values in ranges[:2] if one_host else ranges:
            query = f"INDEXED BY places WHERE state = ? AND {where} number LIMIT ?"
            found += self._entries(query, state, *values, SLICE - len(found))
        return found

    def listed_with(self, keys: Sequence[str]) -> list[Entry]:
        starts = _array(key[:_LISTED_DIGITS] for key in keys)
        return self._entries(f"WHERE number IN (SELECT number FROM listed WHERE key {_ANY})", *starts)

    def unlisted_with(self, keys: Sequence[str], after: int, count: int) -> tuple[list[Entry], int]:
        """Search `count` entries after a number. Return the matches, and the last number if more follow."""
        query = "SELECT number FROM queue WHERE number > ? ORDER BY number LIMIT 1 OFFSET ?"
        last = int(self._value(query, after, count) or 0)
        where = f"WHERE number > ? AND number <= ? AND key {_ANY}"
        return self._entries(where, after, last or self.progress.number, *_array(keys)), last

    def list_more(self) -> bool:
        """Add a slice of entries to `listed`, and say whether more are left."""
        if self.progress.listed is None:
            return False
        query = (
            f"SELECT substr(key, 1, {_LISTED_DIGITS}), number FROM queue WHERE number > ? ORDER BY 2 LIMIT ?"
        )
        if rows := self.run(query, (self.progress.listed, SLICE)).fetchall():
            self.run_many("INSERT INTO listed VALUES (?, ?)", rows)
            self.progress.listed = rows[-1][1]
        return len(rows) == SLICE

    def load_hosts(self, names: Set[str]) -> None:
        records, turns = self._known.records, self._known.turns
        query = "SELECT record FROM json_each(?) CROSS JOIN host_records ON name = value"
        for (record,) in self.run(query, _array(names)):
            host = _decode_host(record)
            records[host.name], turns[host.name] = host, _turn(host)
        records |= {name: HostRecord(name) for name in names if name not in records}

    def hosts_from(self, name: str) -> list[HostRecord]:
        query = "SELECT record FROM host_records WHERE name >= ? ORDER BY name LIMIT ?"
        return [_decode_host(record) for (record,) in self.run(query, (name, SLICE))]

    def hosts_awake(self, now: float) -> list[str]:
        return self._names("wake > 0 AND wake <= ? ORDER BY wake LIMIT ?", now, SLICE)

    def hosts_in_turn(self, count: int) -> list[str]:
        return self._names("round > 0 ORDER BY round, priority DESC, number LIMIT ?", count)

    def _entries(self, clause: str, *values: object) -> list[Entry]:
        return list(itertools.starmap(Entry, self.run(f"{_SELECT} {clause}", values)))

    def _names(self, where: str, *values: object) -> list[str]:
        return [name for (name,) in self.run(f"SELECT name FROM host_records WHERE {where}", values)]

    def _value(self, query: str, *values: object) -> float | None:
        row = self.run(query, values).fetchone()
        return row[0] if row else None


def _array(values: Iterable[Any]) -> tuple[str]:
    return (json.encode(list(values)).decode(),)
