"""A step: it reads some hosts' records, applies the rules at one moment, and gives their changes.

Every rule is about one host, so a store may refuse one host's change and keep the others.
"""

import secrets
from collections.abc import Iterable, Mapping, Sequence

from msgspec.structs import replace

from urlseen.frontier import chunks, keys, settling
from urlseen.frontier.chunks import Need, Whereabouts
from urlseen.frontier.entries import PENDING, SLICE, Arrival, Entry, Order
from urlseen.frontier.known_hosts import KnownHosts
from urlseen.frontier.open_host import Moment, OpenHost
from urlseen.frontier.piles import SINCE, TIMED, encode, entry_in
from urlseen.frontier.policy import is_within
from urlseen.frontier.storage import VERSION_BYTES, Change, Records
from urlseen.urls.rules.hosts import host_of

_TIMERS_FOR_EVERY_HOST = 24


class Step:
    def __init__(self, records: Records, known: KnownHosts, moment: Moment) -> None:
        self.records, self.known, self.moment = records, known, moment
        self.hosts: dict[str, OpenHost] = {}
        self.others: list[Change] = []
        """Changes of what belongs to no host."""
        self.version = secrets.token_bytes(VERSION_BYTES)

    def open(self, names: Iterable[str]) -> dict[str, OpenHost]:
        """Read these hosts, with the leases, delays and schedules that have run out brought in."""
        if names := [name for name in dict.fromkeys(names) if name not in self.hosts]:
            wanted = self.known.keys_to_read(names)
            self.open_as_read(names, wanted, self.records.get(wanted))
        return self.hosts

    def open_as_read(
        self, names: Sequence[str], read: Sequence[bytes], values: Sequence[bytes | None]
    ) -> None:
        hosts, moment = self.known.take(self.records, names, read, values), self.moment
        for host in hosts:
            self.hosts[host.name] = host.join(moment)
        self._end_leases([host for host in hosts if host.record.claims])
        self._end_timers([host for host in hosts if host.record.piles[TIMED].count])

    def touch(self, names: Sequence[str]) -> list[OpenHost]:
        """Return hosts, and have them placed anew."""
        opened = self.open(names)
        hosts = [opened[name] for name in names]
        for host in hosts:
            host.touch()
        return hosts

    def bring_to_hand(self, found: Mapping[str, Whereabouts]) -> None:
        if found:
            hosts = self.open(found)
            chunks.open_found(self.records, [(hosts[name], where) for name, where in found.items()])

    def admit(self, arrivals: Sequence[Arrival]) -> None:
        """Add copies of the entries to their hosts."""
        hosts = self.open([arrival.host for arrival in arrivals])
        forced: dict[OpenHost, list[Entry]] = {}
        for arrival in arrivals:
            host = hosts[arrival.host]
            if arrival.ticket:
                host.tickets.append(arrival.ticket)
            if arrival.is_named:
                _note_alias(host, host_of(arrival.entry.url))
            if arrival.is_forced:
                forced.setdefault(host, []).append(replace(arrival.entry))
            else:
                host.add(replace(arrival.entry))
        for host, entries in forced.items():
            self._force(host, entries)

    def settle(self, orders: Sequence[Order]) -> None:
        by_host: dict[str, list[Order]] = {}
        for order in orders:
            by_host.setdefault(order.host, []).append(order)
        hosts = self.open(by_host)
        for name, some in by_host.items():
            settling.settle(hosts[name], some)

    def payloads(self, entries: Sequence[tuple[OpenHost, Entry]]) -> list[str]:
        """Return the payloads of entries, wherever they are stored."""
        apart = {
            n: (host, keys.numbered(keys.PAYLOAD, host.name, entry.number))
            for n, (host, entry) in enumerate(entries)
            if entry.size_apart
        }
        payloads = [entry.payload for _, entry in entries]
        unread = {n: (host, key) for n, (host, key) in apart.items() if key not in host.values}
        read = dict(zip(unread, chunks.read_parts(self.records, list(unread.values())), strict=True))
        for n, (host, key) in apart.items():
            payloads[n] = (host.values.get(key) or read.get(n) or b"").decode()
        return payloads

    def changes(self) -> list[Change]:
        """Close the hosts that were touched. The step is then over."""
        touched: list[Change] = []
        for host in self.hosts.values():
            if host.is_touched:
                host.close(self.version)
                touched.append(host)
        return touched + self.others

    def rewrite(self, name: str, stored: bytes | None, value: object) -> Change:
        """Replace a record that belongs to no host, unless it has changed since it was read."""
        self.others.append(change := Change(name, (stored or b"")[:VERSION_BYTES]))
        change.values[change.key] = self.version + encode(value)
        return change

    def _force(self, host: OpenHost, arriving: Sequence[Entry]) -> None:
        record, found = host.record, dict[bytes, list[Entry]]((x.key, []) for x in arriving)
        for items in (record.claims.values(), *(pile.items for pile in record.piles)):
            for entry in map(entry_in, items):
                if entry.key in found:
                    found[entry.key].append(entry)
        for entry in arriving:
            twins = found[entry.key]
            payloads = self.payloads([(host, twin) for twin in twins]) if entry.payload else []
            settling.force(host, entry, dict(zip((x.number for x in twins), payloads, strict=False)), twins)
            if entry.number:
                twins.append(entry)

    def _end_leases(self, hosts: Sequence[OpenHost]) -> None:
        if lapsed := [(host, entry) for host in hosts for entry in host.lapsed_claims()]:
            tokens = list({entry.token for _, entry in lapsed})
            found = self.records.get([void_key(token) for token in tokens])
            void = {token for token, value in zip(tokens, found, strict=True) if value}
            for host, entry in lapsed:
                settling.lapse(host, entry, entry.token in void)
            for host in {host for host, _ in lapsed}:
                host.trim_waits()

    def _end_timers(self, hosts: Sequence[OpenHost]) -> None:
        if not (
            due := [host for host in hosts if host.record.piles[TIMED].best()[SINCE] <= self.moment.time]
        ):
            return
        share = max(SLICE // len(due), _TIMERS_FOR_EVERY_HOST)
        left = dict.fromkeys(due, share)
        while left:
            chunks.fill(self.records, [Need(host, TIMED, 1) for host in left])
            for host in list(left):
                pile = host.record.piles[TIMED]
                while (
                    left[host]
                    and pile.items
                    and not pile.lacks(1)
                    and pile.items[0][SINCE] <= self.moment.time
                ):
                    host.put(host.take(TIMED, pile.items[0]), PENDING)
                    left[host] -= 1
                if not (left[host] and pile.lacks(1) and pile.floor[SINCE] <= self.moment.time):
                    del left[host]


def void_key(token: str) -> bytes:
    return keys.key(keys.VOID, keys.POLICY, token.encode())


def _note_alias(host: OpenHost, own_name: str) -> None:
    """Leave a mark that leads from a URL's own host to the one that its sender named for it."""
    if not is_within(own_name, host.name):
        mark = keys.key(keys.ALIAS, own_name, host.name.encode())
        if mark not in host.added[-1:]:
            host.added.append(mark)
