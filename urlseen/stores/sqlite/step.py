"""The queue's rules, inside one transaction. `redis/step.lua` has the same ones, under the same names."""

import sqlite3
import time
from collections.abc import Iterable, Sequence

from urlseen.api import limits
from urlseen.frontier.entries import (
    CLAIMED,
    DELAYED,
    FAILED,
    LEASE_RAN_OUT,
    PENDING,
    REVISIT,
    SCHEDULED,
    SLICE,
    Entry,
    Settlement,
    Want,
    claimed,
    parse_claim_id,
    unfinished,
)
from urlseen.frontier.hosts import HostEdit, HostRecord, Rules
from urlseen.stores.sqlite.tables import KnownHosts, Rank, Tables
from urlseen.urls.rules.hosts import DEFAULTS

_DELETED = -1


class Step:
    def __init__(self, connection: sqlite3.Connection, known: KnownHosts | None = None) -> None:
        known = known or KnownHosts()
        self.tables = Tables(connection, known)
        self.progress, self.now = self.tables.progress, time.time()
        self._hosts = known.records
        self._usual_rules: Rules | None = None
        self._touched: dict[str, HostRecord] = {}

    def add(self, entries: Sequence[Entry]) -> None:
        self.load_hosts(entry.host for entry in entries)
        for entry in entries:
            self.progress.number = entry.number = entry.number or self.progress.number + 1
            if not entry.since:
                entry.since = self.now + entry.due
                entry.state, entry.due = (DELAYED, entry.since) if entry.due else (PENDING, 0.0)
            self._enter(entry, self._hosts[entry.host])
        self.tables.insert(entries)

    def settle(self, settlements: Sequence[Settlement], max_attempts: int) -> list[list[bool]]:
        ids = [[parse_claim_id(id) for id in settlement.ids] for settlement in settlements]
        found = {entry.number: entry for entry in self.tables.numbered(x[0] for some in ids for x in some)}
        self.load_hosts(entry.host for entry in found.values())
        settled: list[list[bool]] = []
        for settlement, some in zip(settlements, ids, strict=True):
            settled.append([])
            for index, (number, token) in enumerate(some):
                entry = found.get(number)
                settled[-1].append(
                    entry is not None
                    and entry.state != _DELETED
                    and (settlement.action in ("retry", "drop") or entry.token == token != "")
                    and self._settle(entry, settlement, index, max_attempts)
                )
        return settled

    def reap(self, max_attempts: int) -> bool:
        """Bring in a slice of the leases, delays, schedules and rests that ran out. Say if more may have."""
        tables, counts = self.tables, self.progress.counts
        tables.write_entries()
        expired = tables.expired_leases(self.now) if claimed(counts) else []
        expired += tables.expired_timers(self.now) if any(counts[DELAYED:FAILED]) else []
        self.load_hosts(entry.host for entry in expired)
        for entry in expired:
            host, state = self._hosts[entry.host], PENDING
            if entry.is_claimed:
                entry.error = host.last_error = LEASE_RAN_OUT
                host.rest(self._rules(host), entry.due)
                state = FAILED if entry.attempts >= max_attempts else PENDING
            self._move(entry, host, state)
        self._touch(tables.hosts_awake(self.now))
        self.review()
        return len(expired) >= SLICE or self.progress.review is not None

    def review(self) -> None:
        """Place one more slice of hosts under new defaults."""
        if self.progress.review is not None:
            hosts = self.tables.hosts_from(self.progress.review)
            self._touch([host.name for host in hosts])
            self.progress.review = hosts[-1].name if len(hosts) == SLICE else None

    def claim(self, want: Want) -> list[Entry]:
        taken = dict.fromkeys(want.skip_hosts, want.max_per_host)
        claims: list[Entry] = []
        size = fruitless = 0
        while (room := want.limit - len(claims)) and fruitless < SLICE:
            self.write()
            full = {name for name, count in taken.items() if count >= want.max_per_host}
            names = [name for name in self.tables.hosts_in_turn(room + len(full)) if name not in full][:room]
            if not names:
                break
            choices = [
                (
                    host,
                    *self._choose(host, min(room // len(names), want.max_per_host - taken.get(host.name, 0))),
                )
                for host in self._touch(names)
            ]
            numbers = (number for _, chosen, _ in choices for _, number in chosen)
            entries = {entry.number: entry for entry in self.tables.numbered(numbers)}
            for host, chosen, runner_up in choices:
                fruitless += not chosen
                for _, number in chosen:
                    entry = entries[number]
                    if (size := size + len(entry.url) + entry.size) > limits.MAX_ANSWER_BYTES and claims:
                        return claims
                    self.progress.round, host.round = max(self.progress.round, host.round), 0
                    entry.attempts, entry.token = entry.attempts + 1, want.token
                    self._move(entry, host, CLAIMED, self.now + want.lease_seconds)
                    claims.append(entry)
                if runner_up:
                    host.priority, host.number = -runner_up[0], runner_up[1]
                taken[host.name] = taken.get(host.name, 0) + len(chosen)
        return claims

    def next_due_seconds(self) -> float | None:
        if self.tables.hosts_in_turn(1):
            return 0.0
        due = self.tables.next_due()
        return due and max(due - self.now, 0.0)

    def oldest(self) -> float | None:
        """Return when the oldest entry that is not held came due. Held ones are passed only once."""
        progress = self.progress
        if not unfinished(progress.counts, progress.held):
            return None
        for count in (1, *[SLICE] * 5):
            entries = self.tables.oldest_from(*progress.floor, count)
            if not entries:
                return None
            self.load_hosts(entry.host for entry in entries)
            for entry in entries:
                if not self._rules(host := self._hosts[entry.host]).holds(entry, host):
                    return entry.since
                progress.floor = (entry.since, entry.number + 1)
        return progress.floor[0]

    def edit(self, edits: Sequence[HostEdit]) -> None:
        before = self._rules(HostRecord(""))
        for host, edit in zip(self._touch([edit.name for edit in edits]), edits, strict=True):
            host.edit(edit, self.now)
        self._review_unless(before)

    def take_over(self, records: Sequence[HostRecord]) -> None:
        before = self._rules(HostRecord(""))
        for host, saved in zip(self._touch([saved.name for saved in records]), records, strict=True):
            self.progress.done += max(saved.done - host.done, 0)
            host.take_over(saved)
        self._review_unless(before)

    def load_hosts(self, names: Iterable[str]) -> dict[str, HostRecord]:
        if missing := {name for name in names if name not in self._hosts}:
            self.tables.load_hosts(missing)
        return self._hosts

    def write(self) -> None:
        """Write the changed entries, and give each host that was touched its place."""
        self.tables.write_entries()
        progress, kept, blank = self.progress, [], []
        for host in self._touched.values():
            held = host.held
            host.place(self._rules(host), self.now, progress.round + 1)
            progress.held += host.held - held
            if host.held < held:
                progress.floor = (0.0, 0)
            if host.round and not host.number:
                lowered, host.number = self.tables.best_of_all(host)
                host.priority = -lowered
            if host.is_blank(self.now):
                blank.append(host.name)
            else:
                kept.append(host)
        if self._touched:
            self.tables.write_hosts(kept, blank)
            self._touched = {}

    def _settle(self, entry: Entry, settlement: Settlement, index: int, max_attempts: int) -> bool:
        host, action = self._hosts[entry.host], settlement.action
        rules = self._rules(host)
        if action == "extend":
            # Once its lease has run out, another URL may have taken its slot or the last of the budget.
            if not entry.is_claimed and (
                host.free_slots(rules, self.now) <= 0 or (entry.visit == 1 and host.budget_left(rules) <= 0)
            ):
                return False
            self._move(entry, host, CLAIMED, self.now + settlement.seconds)
            return True
        if entry.is_claimed if action in ("retry", "drop") else settlement.attempted:
            host.rest(rules, self.now)
        if settlement.payloads and settlement.payloads[index]:
            entry.payload = settlement.payloads[index]
            entry.size = len(entry.payload.encode())
            self.tables.write_payloads([entry])
        entry.token = ""
        if action == "done":
            self._finish(entry, host, rules, settlement, index)
        elif action == "release":
            self._release(entry, host, settlement, max_attempts)
        elif action == "retry":
            entry.attempts, entry.since = 0, self.now
            self._move(entry, host, PENDING)
        else:
            self._delete(entry, host)
            if not (host.done or any(host.counts)):  # So that the hosts of a dropped trap leave no record.
                host.last_error = ""
        return True

    def _finish(
        self, entry: Entry, host: HostRecord, rules: Rules, settlement: Settlement, index: int
    ) -> None:
        host.done, host.spent = host.done + 1, host.spent + (entry.visit == 1)
        self.progress.done += 1
        seconds = settlement.again[index] if settlement.again else -1.0
        if settlement.factors and settlement.factors[index]:
            least, most = rules.revisit
            seconds = min(max(entry.interval * settlement.factors[index], least), most)
        if seconds < 0:
            self._delete(entry, host)
            return
        entry.visit, entry.interval, entry.attempts, entry.error = entry.visit + 1, seconds, 0, ""
        entry.since = self.now + seconds
        self._move(entry, host, SCHEDULED, entry.since)

    def _release(self, entry: Entry, host: HostRecord, settlement: Settlement, max_attempts: int) -> None:
        entry.attempts -= not settlement.attempted
        if settlement.error:
            entry.error = host.last_error = settlement.error
        if settlement.pause:
            host.paused_until = max(host.paused_until, self.now + settlement.pause)
        if settlement.fail or (settlement.attempted and entry.attempts >= max_attempts):
            self._move(entry, host, FAILED)
        elif settlement.seconds:
            entry.since = self.now + settlement.seconds
            self._move(entry, host, DELAYED, entry.since)
        else:
            self._move(entry, host, PENDING)

    def _choose(self, host: HostRecord, wanted: int) -> tuple[list[Rank], Rank | None]:
        """Return the best entries that the host's rules let out now, and the best of the others."""
        rules = self._rules(host)
        wanted = int(max(min(wanted, host.free_slots(rules, self.now)), 0))
        first_visits = int(max(min(wanted, host.budget_left(rules)), 0))
        chosen, others = [], []
        for state, count in ((PENDING, first_visits), (PENDING + REVISIT, wanted)):
            if host.counts[state]:
                best = self.tables.best(host.name, state, count + 1)
                chosen += best[:count]
                others += best[count:]
        chosen.sort()
        return chosen[:wanted], min(chosen[wanted:] + others, default=None)

    def _move(self, entry: Entry, host: HostRecord, state: int, due: float = 0.0) -> None:
        self._leave(entry, host)
        entry.state, entry.due = state + (entry.visit > 1 and state < SCHEDULED), due
        self._enter(entry, host)
        self.tables.changed[entry.number] = entry

    def _delete(self, entry: Entry, host: HostRecord) -> None:
        self._leave(entry, host)
        entry.state = _DELETED
        self.tables.changed.pop(entry.number, None)
        self.tables.deleted.append(entry)

    def _enter(self, entry: Entry, host: HostRecord) -> None:
        counts, progress = host.counts, self.progress
        if entry.state < CLAIMED and (
            not (counts[PENDING] or counts[PENDING + REVISIT])
            or (host.number and (-entry.priority, entry.number) < (-host.priority, host.number))
        ):
            host.priority, host.number = entry.priority, entry.number
        if entry.since <= progress.floor[0] and entry.state < DELAYED:
            progress.floor = min(progress.floor, (entry.since, entry.number))
        counts[entry.state] += 1
        progress.counts[entry.state] += 1
        self._touched[host.name] = host

    def _leave(self, entry: Entry, host: HostRecord) -> None:
        host.counts[entry.state] -= 1
        self.progress.counts[entry.state] -= 1
        if host.number == entry.number:
            host.number = 0
        self._touched[host.name] = host

    def _touch(self, names: Sequence[str]) -> list[HostRecord]:
        """Return hosts, and have them placed anew at the next write."""
        self.load_hosts(names)
        hosts = [self._hosts[name] for name in names]
        self._touched.update(zip(names, hosts, strict=True))
        return hosts

    def _rules(self, host: HostRecord) -> Rules:
        if host.own or host.suggested or host.paused_until:
            return host.rules(self.load_hosts([DEFAULTS])[DEFAULTS])
        self._usual_rules = self._usual_rules or host.rules(self.load_hosts([DEFAULTS])[DEFAULTS])
        return self._usual_rules

    def _review_unless(self, before: Rules) -> None:
        self._usual_rules = None
        if self._rules(HostRecord("")) != before:
            self.progress.review = ""
