"""Reading hosts and their entries without a lock, while steps go on."""

from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from typing import NamedTuple

from urlseen.frontier import keys, piles
from urlseen.frontier.chunks import Whereabouts
from urlseen.frontier.entries import SLICE, Entry
from urlseen.frontier.hosts import HostRecord, record_in
from urlseen.frontier.storage import Records, Span

ALL_PILES = range(4)
_RECORDS_AT_ONCE = 250
_CHUNKS_AT_ONCE = 32


class Part(NamedTuple):
    """The entries that a host has at hand or claimed, or those of one of its chunks."""

    host: str
    record: HostRecord
    entries: list[Entry]
    serial: int = 0
    mark: bytes = b""


def marks_under(
    records: Records, prefix: bytes, after: bytes = b"", host: str | None = None
) -> Iterator[bytes]:
    while True:
        [marks] = records.marks([Span.under(prefix, SLICE, host, after)])
        yield from marks
        if len(marks) < SLICE:
            return
        after = marks[-1]


def names(records: Records, prefix: bytes = keys.NAMED, after: str | None = None) -> Iterator[str]:
    """Yield in order the hosts that have a mark, by default all."""
    start = b"" if after is None else prefix + after.encode()
    return (mark[len(prefix) :].decode() for mark in marks_under(records, prefix, start))


def hosts(records: Records, wanted: Iterable[str]) -> Iterator[tuple[str, HostRecord]]:
    """Yield those that have a record."""
    remaining = iter(wanted)
    while some := [name for _, name in zip(range(_RECORDS_AT_ONCE), remaining, strict=False)]:
        values = records.get([keys.key(letter, name) for name in some for letter in (keys.RECORD, keys.HAND)])
        for name, stored, hand in zip(some, values[::2], values[1::2], strict=True):
            if stored:
                yield name, record_in(stored, hand)


def parts_after(
    records: Records,
    name: str,
    record: HostRecord,
    wanted: Sequence[int] = ALL_PILES,
    start: bytes = b"",
    needles: Collection[bytes] = (),
) -> Iterator[Part]:
    """Yield a host's parts in order, from the chunk with the mark `start` on.

    Entries that move may be missed.
    """
    if not start:
        yield _at_hand(name, record)
    for pile in wanted:
        prefix = keys.key(keys.RANKED, name, bytes([pile]))
        first = max(prefix, start)
        while record.piles[pile].floor and first < prefix + keys.END:
            [marks] = records.marks([Span(first, prefix + keys.END, _CHUNKS_AT_ONCE, name)])
            serials = [keys.NUMBER.unpack(mark[-keys.NUMBER.size :])[0] for mark in marks]
            values = records.get([keys.numbered(keys.CHUNK, name, serial) for serial in serials])
            for mark, serial, value in zip(marks, serials, values, strict=True):
                yield Part(name, record, _entries_in(value, needles), serial, mark)
            first = marks[-1] + b"\0" if len(marks) == _CHUNKS_AT_ONCE else prefix + keys.END


def all_parts(
    records: Records,
    name: str,
    record: HostRecord,
    wanted: Sequence[int] = ALL_PILES,
    needles: Collection[bytes] = (),
) -> Iterator[Part]:
    """Yield, once each, every entry that the host has from the first part until the last.

    An entry leaves a chunk only for the record or a later chunk. So this ends with those, read at one moment.
    """
    if not any(record.piles[pile].floor for pile in wanted):
        yield _at_hand(name, record)
        return
    seen: set[int] = set()

    def unseen(part: Part) -> Part:
        entries = [entry for entry in part.entries if entry.number not in seen]
        seen.update(entry.number for entry in entries)
        return part._replace(entries=entries)

    yield from map(unseen, parts_after(records, name, record, wanted, needles=needles))
    known = record.last_chunk
    while True:
        serials = range(known + 1, known + 1 + _CHUNKS_AT_ONCE)
        chunk_keys = [keys.numbered(keys.CHUNK, name, serial) for serial in serials]
        stored, hand, *values = records.get(
            [keys.key(keys.RECORD, name), keys.key(keys.HAND, name), *chunk_keys]
        )
        if not stored:
            return
        record, known = record_in(stored, hand), serials[-1]
        for serial, value in zip(serials, values, strict=True):
            if value:
                yield unseen(Part(name, record, _entries_in(value, needles), serial))
        if record.last_chunk <= known:
            yield unseen(_at_hand(name, record))
            return


def locate(
    records: Records, needles: dict[str, set[bytes]], needle_of: Callable[[Entry], bytes]
) -> dict[str, Whereabouts]:
    """Search each host's chunks for the entries that have one of its needles."""
    found = {}
    for name, record in hosts(records, needles):
        where = Whereabouts(set(), record.last_chunk)
        for part in parts_after(records, name, record, needles=needles[name]):
            if part.serial and any(needle_of(entry) in needles[name] for entry in part.entries):
                where.serials.add(part.serial)
        found[name] = where
    return found


def with_payloads(records: Records, entries: Sequence[tuple[str, Entry]]) -> list[tuple[str, Entry]]:
    """Fill in the payloads that are stored apart. An entry that has left the queue since is left out."""
    apart = [(name, entry) for name, entry in entries if entry.size_apart]
    values = records.get([keys.numbered(keys.PAYLOAD, name, entry.number) for name, entry in apart])
    for (_, entry), value in zip(apart, values, strict=True):
        if value:
            entry.payload, entry.size_apart = value.decode(), 0
    return [(name, entry) for name, entry in entries if not entry.size_apart]


def _at_hand(name: str, record: HostRecord) -> Part:
    items = [*record.claims.values(), *(item for pile in record.piles for item in pile.items)]
    return Part(name, record, list(map(piles.entry_in, items)))


def _entries_in(chunk: bytes | None, needles: Collection[bytes]) -> list[Entry]:
    return list(map(piles.entry_in, piles.unpacked(chunk, needles)[1])) if chunk else []
