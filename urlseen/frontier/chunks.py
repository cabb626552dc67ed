"""Bringing chunks to hand, and reading the other values that lie apart from a host's record."""

from collections.abc import Iterable, Sequence
from typing import NamedTuple

from urlseen.api.messages import DataLost
from urlseen.frontier import keys, piles
from urlseen.frontier.open_host import OpenHost
from urlseen.frontier.piles import RANK, SMALLEST_CHUNK
from urlseen.frontier.storage import VERSION_BYTES, Records, Span

# Where chunks overlap, each that is opened may yield one entry. Merging many at once makes the next ones
# cheap.
_MERGED_AT_ONCE, _MERGED_IN_A_STEP = 16, 256


class Need(NamedTuple):
    host: OpenHost
    pile: int
    wanted: int


class Whereabouts(NamedTuple):
    """The chunks in which a search found some entries.

    They can since have moved only to hand or to later ones.
    """

    serials: set[int]
    last_chunk: int


def fill(records: Records, needs: Iterable[Need]) -> None:
    """Open chunks until each pile has its best `wanted` entries at hand."""
    if not (needs := [need for need in needs if _lacks(need)]):
        return
    merged = max(min(_MERGED_AT_ONCE, _MERGED_IN_A_STEP // len(needs)), 1)
    _open_next(records, needs, 1)
    needs = [need._replace(wanted=max(need.wanted, merged // 2)) for need in needs]
    while needs := [need for need in needs if _lacks(need)]:
        _open_next(records, needs, merged)
        merged = min(2 * merged, _MERGED_IN_A_STEP)


def open_found(records: Records, found: Sequence[tuple[OpenHost, Whereabouts]]) -> None:
    """Bring to hand the entries that a search found."""
    chunks = [
        (host, serial)
        for host, where in found
        for serial in where.serials.union(range(where.last_chunk + 1, host.record.last_chunk + 1))
        if keys.numbered(keys.CHUNK, host.name, serial) not in host.values
    ]
    values = records.get([keys.numbered(keys.CHUNK, host.name, serial) for host, serial in chunks])
    floors_gone = []
    for (host, serial), value in zip(chunks, values, strict=True):
        if value:
            pile, first = _take_in(host, serial, value)
            if first.startswith(host.record.piles[pile].floor):
                floors_gone.append(Need(host, pile, 0))
    for host, _ in found:
        _sort(host)
    _open_next(records, floors_gone, 0)


def read_parts(records: Records, parts: Sequence[tuple[OpenHost, bytes]]) -> list[bytes | None]:
    """Read values that the hosts' records speak of.

    One is missing only if its host's write will be refused.
    """
    if not parts:
        return []
    values = records.get([key for _, key in parts])
    for (host, _), value in zip(parts, values, strict=True):
        if value is None:
            _require_changed(records, host)
    return values


def _require_changed(records: Records, host: OpenHost) -> None:
    if (records.get([host.key])[0] or b"")[:VERSION_BYTES] == host.version:
        raise DataLost(f"part of the queue of {host.name} is missing; restore a snapshot")


def _lacks(need: Need) -> bool:
    return need.host.record.piles[need.pile].lacks(need.wanted)


def _open_next(records: Records, needs: Sequence[Need], least: int) -> None:
    """Open each pile's next chunks, and find its new floor."""
    spans, counts = [], []
    for host, pile, wanted in needs:
        prefix = host.chunks_prefix(pile)
        start = prefix + host.record.piles[pile].floor
        counts.append(max(wanted // SMALLEST_CHUNK, least))
        opened = sum(start <= mark < prefix + keys.END for mark in host.removed)
        spans.append(Span(start, prefix + keys.END, counts[-1] + opened + 1, host.name))
    chunks = []
    for (host, pile, _), count, marks in zip(
        needs, counts, records.marks(spans) if spans else (), strict=True
    ):
        if not marks:
            _require_changed(records, host)
        opened_marks = set(host.removed)
        marks = [mark for mark in marks if mark not in opened_marks]
        chunks += [(host, keys.NUMBER.unpack(mark[-8:])[0]) for mark in marks[:count]]
        host.record.piles[pile].floor = marks[count][-8 - RANK.size : -8] if marks[count:] else b""
        host.touch(has_new_hand=True)
    parts = [(host, keys.numbered(keys.CHUNK, host.name, serial)) for host, serial in chunks]
    for (host, serial), value in zip(chunks, read_parts(records, parts), strict=True):
        if value:
            _take_in(host, serial, value)
    for need in needs:
        _sort(need.host)


def _take_in(host: OpenHost, serial: int, value: bytes) -> tuple[int, bytes]:
    pile, items = piles.unpacked(value)
    host.record.piles[pile].take_in(items)
    host.values[keys.numbered(keys.CHUNK, host.name, serial)] = None
    host.removed.append(host.chunk_mark(pile, items[0], serial))
    host.touch(has_new_hand=True)
    return pile, items[0]


def _sort(host: OpenHost) -> None:
    for pile in host.record.piles:
        pile.items.sort()
