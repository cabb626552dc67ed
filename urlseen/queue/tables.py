"""The queue's steps in SQL, inside one transaction. `queue.lua` has the same steps for Redis."""

import sqlite3
import time
from collections import Counter
from collections.abc import Iterable, Sequence

from msgspec.structs import astuple

from urlseen.queue.entries import Entry, State
from urlseen.queue.ledger import LEASE_RAN_OUT, Demand, Outcome, Totals

_COLUMNS = ", ".join(Entry.__struct_fields__)
_BEST = "FROM entries WHERE state = 'pending' AND host = ? ORDER BY priority DESC, number"
_OFFER_TURN = """
    INSERT INTO hosts VALUES (?, ?, ?, ?) ON CONFLICT DO UPDATE
    SET priority = excluded.priority, number = excluded.number WHERE excluded.priority > priority
"""
_REAPED_AT_ONCE = 10_000


class Tables:
    def __init__(self, connection: sqlite3.Connection) -> None:
        self._run, self._run_many = connection.execute, connection.executemany
        self._now = time.time()

    def add(self, entries: Sequence[Entry]) -> None:
        last = self._run("SELECT coalesce(max(seq), 0) FROM sqlite_sequence").fetchone()[0]
        for number, entry in enumerate(entries, last + 1):
            entry.number = number
        self._run_many(
            f"INSERT INTO entries ({_COLUMNS}) VALUES (?,?,?,?,?,?,?,?,?,?,?)", map(astuple, entries)
        )
        self._count(Counter(entry.state for entry in entries))
        self._offer_turns(entries)

    def reap(self, max_attempts: int) -> None:
        due = self._select("WHERE due <= ? LIMIT ?", self._now, _REAPED_AT_ONCE)
        moves: list[tuple[Entry, State]] = []
        for entry in due:
            if entry.state == "claimed":
                entry.error = LEASE_RAN_OUT
            is_spent = entry.state == "claimed" and entry.attempts >= max_attempts
            moves.append((entry, "failed" if is_spent else "pending"))
        self._move(moves)

    def claim(self, demand: Demand) -> list[Entry]:
        claimed: list[Entry] = []
        current = self._round()
        while (room := demand.limit - len(claimed)) and (hosts := self._next_hosts(demand, room)):
            share, turns, emptied = room // len(hosts), [], []
            served: list[Entry] = []
            for host, its_round in hosts:
                wanted = min(share, demand.max_per_host - demand.taken.get(host, 0))
                rows = self._run(f"SELECT {_COLUMNS} {_BEST} LIMIT ?", (host, wanted + 1)).fetchall()
                best = [Entry(*row) for row in rows]
                served += best[:wanted]
                demand.taken[host] = demand.taken.get(host, 0) + wanted
                current = max(current, its_round)
                if len(best) > wanted:
                    turns.append((current + 1, best[-1].priority, best[-1].number, host))
                else:
                    emptied.append((host,))
            self._run_many("UPDATE hosts SET round = ?, priority = ?, number = ? WHERE host = ?", turns)
            self._run_many("DELETE FROM hosts WHERE host = ?", emptied)
            for entry in served:
                entry.attempts += 1
                entry.token = demand.token
            self._move([(entry, "claimed") for entry in served], demand.lease_seconds)
            claimed += served
        if claimed:
            self._run("UPDATE progress SET round = ?", (current,))
        return claimed

    def settle(self, entries: Sequence[Entry], outcome: Outcome, max_attempts: int) -> None:
        if outcome.action == "done":
            self.delete(entries)
        elif outcome.action == "extend":
            self._move([(entry, "claimed") for entry in entries], outcome.seconds)
        else:
            moves: list[tuple[Entry, State]] = []
            for entry in entries:
                entry.attempts -= not outcome.attempted
                entry.error, entry.token = outcome.error or entry.error, ""
                is_spent = outcome.fail or (outcome.attempted and entry.attempts >= max_attempts)
                moves.append((entry, "failed" if is_spent else "delayed" if outcome.seconds else "pending"))
            self._move(moves, outcome.seconds)

    def retry(self, entries: Sequence[Entry]) -> None:
        for entry in entries:
            entry.attempts, entry.token = 0, ""
        self._move([(entry, "pending") for entry in entries])

    def delete(self, entries: Sequence[Entry]) -> None:
        # A host left with nothing pending keeps its turn, and loses it when that comes.
        self._run_many("DELETE FROM entries WHERE number = ?", [(entry.number,) for entry in entries])
        self._count({state: -count for state, count in Counter(x.state for x in entries).items()})

    def numbered(self, numbers: Iterable[int]) -> list[Entry]:
        return self._select("WHERE number IN (SELECT value FROM json_each(?))", str(list(numbers)))

    def scan(self, after: int, count: int, failed_only: bool) -> list[Entry]:
        only = "state = 'failed' AND" if failed_only else ""
        return self._select(f"WHERE {only} number > ? ORDER BY number LIMIT ?", after, count)

    def counts(self) -> Totals:
        counts = dict(self._run("SELECT state, count FROM totals"))
        return Totals(counts["pending"] + counts["delayed"], counts["claimed"], counts["failed"])

    def oldest(self) -> float | None:
        entries = self._select("WHERE state != 'failed' ORDER BY number LIMIT 1")
        return entries[0].created if entries else None

    def _select(self, condition: str, *values: object) -> list[Entry]:
        return [Entry(*row) for row in self._run(f"SELECT {_COLUMNS} FROM entries {condition}", values)]

    def _next_hosts(self, demand: Demand, room: int) -> list[tuple[str, int]]:
        full = {host for host, count in demand.taken.items() if count >= demand.max_per_host}
        query = "SELECT host, round FROM hosts ORDER BY round, priority DESC, number LIMIT ?"
        return [row for row in self._run(query, (room + len(full),)) if row[0] not in full][:room]

    def _move(self, moves: Sequence[tuple[Entry, State]], seconds: float = 0) -> None:
        """Store the entries' changed fields, each in its new state."""
        if not moves:
            return
        changes: Counter[State] = Counter(state for _, state in moves)
        changes.subtract(Counter(entry.state for entry, _ in moves))
        due = {"claimed": self._now + seconds, "delayed": self._now + seconds}
        for entry, state in moves:
            entry.state = state
        self._run_many(
            "UPDATE entries SET state = ?, due = ?, attempts = ?, error = ?, token = ? WHERE number = ?",
            [(x.state, due.get(x.state), x.attempts, x.error, x.token, x.number) for x, _ in moves],
        )
        self._count(changes)
        self._offer_turns([entry for entry, _ in moves])

    def _offer_turns(self, entries: Sequence[Entry]) -> None:
        best: dict[str, Entry] = {}
        for entry in entries:
            if entry.state == "pending" and entry.priority > best.setdefault(entry.host, entry).priority:
                best[entry.host] = entry
        if best:
            next_round = self._round() + 1
            self._run_many(_OFFER_TURN, [(x.host, next_round, x.priority, x.number) for x in best.values()])

    def _round(self) -> int:
        current: int = self._run("SELECT round FROM progress").fetchone()[0]
        return current

    def _count(self, changes: dict[State, int]) -> None:
        rows = [(change, state) for state, change in changes.items()]
        self._run_many("UPDATE totals SET count = count + ? WHERE state = ?", rows)
