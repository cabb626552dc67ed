"""A pile: some of a host's entries in order, the best few at hand and the others in compressed chunks.

An item is an entry behind its rank, so items sort as plain bytes, and a step decodes only those that it uses.
Chunks never change, and may overlap: an arrival is not sorted into one, but joins the items at hand until
they are enough for a new chunk. Overlapping chunks are merged when their turn comes.
"""

import itertools
import struct
from bisect import bisect_left, bisect_right
from collections.abc import Collection
from typing import TYPE_CHECKING

from msgspec import DecodeError, Struct, msgpack

from urlseen.api.messages import DataLost
from urlseen.files.zstd import zstd
from urlseen.frontier.entries import Entry

UNTRIED, TRIED, TIMED, PARKED = range(4)
"""The piles: pending entries that a budget can hold; other pending ones; delayed and scheduled; failed."""

RANK = struct.Struct(">IdQ")
"""How far the priority is below the highest, `since`, and the number. The least is served first."""
TOP_PRIORITY = 2**31
PRIORITY, SINCE, NUMBER = slice(0, 4), slice(4, 12), slice(12, 20)

SMALLEST_CHUNK, _LARGEST_CHUNK = 24, 48
_KEPT_AT_HAND, _MOST_AT_HAND = 8, 64
_MOST_BYTES = 32 * 1024
_MOST_AGES = 8
_MOST_NEEDLES = 16

UNREADABLE = (DecodeError, UnicodeError, zstd.ZstdError)
encode = msgpack.Encoder().encode
_decode = msgpack.Decoder(Entry).decode
_decode_chunk = msgpack.Decoder(tuple[int, list[bytes]]).decode
_PARAMETER = zstd.CompressionParameter
_compressor = zstd.ZstdCompressor(options={_PARAMETER.compression_level: 1, _PARAMETER.checksum_flag: 1})


def entry_in(item: bytes) -> Entry:
    try:
        return _decode(item[RANK.size :])
    except UNREADABLE as error:
        raise damaged(error) from None


def damaged(cause: object) -> DataLost:
    return DataLost(f"part of the queue is damaged ({cause}); restore a snapshot")


def packed(pile: int, items: list[bytes]) -> bytes:
    return _compressor.compress(encode((pile, items)), _compressor.FLUSH_FRAME)


def unpacked(chunk: bytes, needles: Collection[bytes] = ()) -> tuple[int, list[bytes]]:
    """Return a chunk's pile and items. With `needles`, one that holds none of them may be given as empty."""
    try:
        plain = zstd.decompress(chunk)
    except UNREADABLE as error:
        raise damaged(error) from None
    if 0 < len(needles) <= _MOST_NEEDLES and not any(needle in plain for needle in needles):
        return 0, []
    return _decode_chunk(plain)


class Pile(Struct, array_like=True, omit_defaults=True, dict=True):
    if TYPE_CHECKING:
        items: list[bytes] = []
        """Those at hand. They are no field, since the record stores them in its own way."""
    count: int = 0
    floor: bytes = b""
    """The least rank in any of its chunks, or empty if it has none."""
    ages: list[tuple[bytes, int]] = []
    """A few times in order, each with how many chunks have their oldest entry between it and the next."""

    def __post_init__(self) -> None:
        self.items = []

    def best(self) -> bytes:
        """Return what starts with its least rank, or nothing if it is empty."""
        if not self.items:
            return self.floor
        return self.floor if self.floor and self.floor < self.items[0] else self.items[0]

    def lacks(self, wanted: int) -> bool:
        """Say whether its best `wanted` entries cannot be known without opening a chunk."""
        return bool(self.floor) and bisect_left(self.items, self.floor) < wanted

    def oldest(self) -> bytes:
        """Return the earliest `since` of a pile that is not empty. With many chunks it may be too early."""
        if not (items := self.items):
            return self.ages[0][0] if self.ages else b"\x7f" * 8
        is_in_order = items[0][PRIORITY] == items[-1][PRIORITY]
        oldest = items[0][SINCE] if is_in_order else min([item[SINCE] for item in items])
        return min(oldest, self.ages[0][0]) if self.ages else oldest

    def take_in(self, items: list[bytes]) -> None:
        """Take the items of one of its chunks to hand. Sort `items` afterwards."""
        self.items += items
        place = max(bisect_right(self.ages, (_oldest(items), 2**62)) - 1, 0)
        for time, count in self.ages[place : place + 1]:
            self.ages[place : place + 1] = [(time, count - 1)] if count > 1 else []

    def shed(self) -> list[list[bytes]]:
        """Give up what should not stay at hand, as the items of new chunks."""
        items = self.items
        kept = bisect_left(items, self.floor) if self.floor else _KEPT_AT_HAND
        if sum(map(len, items)) > _MOST_BYTES and len(items) < _MOST_AT_HAND:
            kept = 0
        elif kept > _MOST_AT_HAND:
            kept = _KEPT_AT_HAND
        elif len(items) - kept < SMALLEST_CHUNK:
            return []
        self.items, chunks = items[:kept], _cut(items[kept:])
        self.floor = min(filter(None, (self.floor, chunks[0][0][: RANK.size])))
        for chunk in chunks:
            self._note_age(_oldest(chunk))
        return chunks

    def _note_age(self, time: bytes) -> None:
        ages = self.ages
        ages.insert(bisect_left(ages, (time, 0)), (time, 1))
        if len(ages) > _MOST_AGES:
            # The two neighbours with the fewest chunks become one, so that all stay about as large.
            place = min(range(_MOST_AGES), key=lambda n: ages[n][1] + ages[n + 1][1])
            ages[place : place + 2] = [(ages[place][0], ages[place][1] + ages[place + 1][1])]


def _oldest(items: list[bytes]) -> bytes:
    return min([item[SINCE] for item in items])


def _cut(items: list[bytes]) -> list[list[bytes]]:
    pieces = max(-(-len(items) // _LARGEST_CHUNK), min(sum(map(len, items)) // _MOST_BYTES, len(items)))
    ends = (len(items) * n // pieces for n in range(pieces + 1))
    return [items[start:end] for start, end in itertools.pairwise(ends)]
