"""Reading a queue's file of version 1 or 2, whose tables stay until they are moved over."""

import sqlite3
import time
from collections.abc import Callable
from typing import TYPE_CHECKING

from msgspec import json, msgpack

from urlseen.api.operating import Block
from urlseen.frontier.earlier import Entry1, Entry2, Host2
from urlseen.frontier.entries import SLICE, SLICE_BYTES
from urlseen.stores.base import OldQueue, Saved
from urlseen.stores.receipts import Receipts

if TYPE_CHECKING:
    from urlseen.stores.sqlite.database import Database
    from urlseen.stores.sqlite.records import SqliteRecords

# In the order in which they are moved and dropped.
_TABLES = {
    1: ["receipts", "entries", "hosts", "totals", "progress"],
    2: ["receipts", "blocks", "host_records", "queue", "payloads", "listed", "state"],
}
_COLUMNS_2 = ", ".join("coalesce(payload, '')" if x == "payload" else x for x in Entry2.__struct_fields__)
_ENTRIES: dict[str, tuple[type[Entry1 | Entry2], str]] = {
    "entries": (Entry1, f"SELECT {', '.join(Entry1.__struct_fields__)} FROM old_entries"),
    "queue": (Entry2, f"SELECT {_COLUMNS_2} FROM old_queue LEFT JOIN old_payloads USING (number)"),
}
_ENTRIES_A_STEP = 10 * SLICE


def set_aside(connection: sqlite3.Connection, version: int) -> int:
    """Rename the old tables, so that a process of that release fails instead of writing.

    Return its serial.
    """
    if version == 1:
        serial = connection.execute("SELECT serial FROM progress").fetchone()[0]
    else:
        serial = [*msgpack.decode(connection.execute("SELECT progress FROM state").fetchone()[0]), 0, 0, 0][2]
    connection.execute("CREATE TABLE upgrade (name TEXT NOT NULL, moved_until NOT NULL)")
    for table in _TABLES[version]:
        connection.execute(f"ALTER TABLE {table} RENAME TO old_{table}")
        connection.execute("INSERT INTO upgrade VALUES (?, 0)", (table,))
    return int(serial)


def is_under_way(connection: sqlite3.Connection) -> bool:
    return bool(connection.execute("SELECT 1 FROM sqlite_schema WHERE name = 'upgrade'").fetchone())


class OldTables(OldQueue):
    def __init__(self, database: "Database", records: "SqliteRecords", receipts: Receipts) -> None:
        self._database, self._records, self._receipts = database, records, receipts
        self._left: int | None = None

    def left(self) -> int:
        """Counted once, since that reads the whole table."""
        if self._left is None:
            with self._records.stepping():
                connection = self._database.checked()
                tables = (
                    connection.execute("SELECT * FROM upgrade").fetchall() if is_under_way(connection) else []
                )
                self._left = sum(
                    _left_in(connection, name, until) for name, until in tables if name in _ENTRIES
                )
        return self._left

    def move_some(self, take: Callable[[Saved], None]) -> bool:
        """What is taken, and how far that goes, is one transaction."""
        with self._records.stepping():
            try:
                with self._database.writing(durable=True) as connection:
                    return is_under_way(connection) and self._move_some(connection, take)
            except BaseException:
                self._records.forget()
                raise

    def _move_some(self, connection: sqlite3.Connection, take: Callable[[Saved], None]) -> bool:
        if not (next_table := connection.execute("SELECT * FROM upgrade ORDER BY rowid LIMIT 1").fetchone()):
            connection.execute("DROP TABLE upgrade")
            return False
        name, until = next_table
        moved_until = None
        if name == "receipts":
            query = "SELECT id, answer FROM old_receipts WHERE expires > ?"
            self._receipts.adopt(connection.execute(query, (time.time(),)).fetchall())
        elif name == "blocks":
            take(
                Saved([json.decode(x, type=Block) for (x,) in connection.execute("SELECT * FROM old_blocks")])
            )
        elif name == "host_records":
            query = "SELECT name, record FROM old_host_records WHERE name >= ? ORDER BY name LIMIT ?"
            rows = connection.execute(query, (until or "", SLICE + 1)).fetchall()
            take(Saved(hosts=[msgpack.decode(record, type=Host2).upgraded() for _, record in rows[:SLICE]]))
            moved_until = rows[SLICE][0] if rows[SLICE:] else None
        elif name in _ENTRIES:
            entries = _entries_after(connection, name, until)
            take(Saved(arrivals=[entry.upgraded() for entry in entries]))
            moved_until, self._left = (
                entries[-1].number if entries else None,
                max(self.left() - len(entries), 0),
            )
        if moved_until is None:
            connection.execute(f"DROP TABLE old_{name}")
            connection.execute("DELETE FROM upgrade WHERE name = ?", (name,))
        else:
            connection.execute("UPDATE upgrade SET moved_until = ? WHERE name = ?", (moved_until, name))
        return True


def _entries_after(connection: sqlite3.Connection, name: str, after: int) -> list[Entry1 | Entry2]:
    kind, select = _ENTRIES[name]
    rows = connection.execute(f"{select} WHERE number > ? ORDER BY number LIMIT ?", (after, _ENTRIES_A_STEP))
    entries, size = [], 0
    while size < SLICE_BYTES and (row := rows.fetchone()):
        entries.append(entry := kind(*row))
        size += len(entry.url) + len(entry.payload)
    rows.close()
    return entries


def _left_in(connection: sqlite3.Connection, name: str, after: int) -> int:
    return int(
        connection.execute(f"SELECT count(*) FROM old_{name} WHERE number > ?", (after,)).fetchone()[0]
    )
