"""Commands that read and set many keys' cells in one layer, a few hundred keys to a command."""

from collections.abc import Iterator
from typing import Any

import msgspec
import numpy as np

from urlseen_bloom.redis.layout import LayerLayout, Numbers
from urlseen_bloom.redis.wire import Command, lua, script

# Each keeps one command near a millisecond or two of Redis's time.
_KEYS_A_COMMAND = 250
_KEYS_A_SCRIPT = 100

_POWERS_OF_TEN = 10 ** np.arange(10)
_GET_MARKER = b"$3\r\nGET\r\n$3\r\ni64\r\n$1\r\n0\r\n"
CELLS_LUA = lua("urlseen_bloom.redis", "cells.lua")


def groups(labels: Numbers, most: int) -> list[Numbers]:
    """Return the positions of equal labels, at most `most` together."""
    order = np.argsort(labels, kind="stable")
    starts = [0, *(np.flatnonzero(np.diff(labels[order])) + 1).tolist()]
    return [
        order[first : min(first + most, end)]
        for start, end in zip(starts, [*starts[1:], len(order)], strict=True)
        for first in range(start, end, most)
    ]


class Native:
    """`BITFIELD` commands. Each reply is the segment's marker, then the old value of every cell."""

    def __init__(self, layout: LayerLayout, segments: Numbers, offsets: Numbers, write: bool) -> None:
        self.groups = groups(segments, _KEYS_A_COMMAND)
        self._layout, self._segments, self._offsets, self._write = layout, segments, offsets, write

    def commands(self) -> Iterator[Command]:
        if self._write:
            name, words, cell = b"BITFIELD", 4, b"$3\r\nSET\r\n$2\r\nu1\r\n$%d\r\n%d\r\n$1\r\n1\r\n"
        else:
            # Plain BITFIELD is refused at maxmemory, even if it only reads.
            name, words = b"BITFIELD_RO", 3
            cell = b"$3\r\nGET\r\n$2\r\nu%d\r\n$%%d\r\n%%d\r\n" % self._layout.cell_bits
        digits = np.searchsorted(_POWERS_OF_TEN, self._offsets, side="right")
        values = np.stack([digits, self._offsets], axis=2)
        for group in self.groups:
            key = self._layout.segments[self._segments[group[0]]].key
            cells = len(group) * self._offsets.shape[1]
            head = b"*%d\r\n$%d\r\n%b\r\n$%d\r\n%b\r\n" % (
                5 + words * cells, len(name), name, len(key), key.encode()
            )  # fmt: skip
            yield Command(key, head + _GET_MARKER + (cell * cells) % tuple(values[group].ravel().tolist()))

    def were_absent(self, reply: list[int]) -> Any:
        return ~np.frombuffer(bytes(reply[1:]), np.uint8).reshape(-1, self._offsets.shape[1]).all(axis=1)


class Rider:
    """Lua that runs for each new key, just before its bits are set and in the same atomic step."""

    source = "local function before_bits() end\n"

    def keys(self, shard: int) -> list[str]:
        """Return the keys that the Lua uses. They come first in KEYS."""
        return []

    def argument(self, index: int) -> Any:
        """Return what `before_bits` gets for the batch's key number `index`."""
        return 0


class Scripted:
    """Scripts, for what one `BITFIELD` cannot do. Each reply is the marker, then a flag for every key."""

    def __init__(
        self,
        layout: LayerLayout,
        segments: Numbers,
        offsets: Numbers,
        action: str,
        rider: Rider,
        rows: Numbers,
    ) -> None:
        self._shards = np.array(layout.segment_shards)[segments]
        self.groups = groups(self._shards, _KEYS_A_SCRIPT)
        self._layout, self._segments, self._offsets = layout, segments, offsets
        self._action, self._rider, self._rows = action, rider, rows

    def commands(self) -> Iterator[Command]:
        source = self._rider.source + CELLS_LUA
        for group in self.groups:
            keys = self._rider.keys(int(self._shards[group[0]]))
            segments = self._segments[group].tolist()
            places = {segment: len(keys) + n + 1 for n, segment in enumerate(dict.fromkeys(segments))}
            keys += [self._layout.segments[segment].key for segment in places]
            items = [
                (places[segment], offsets, self._rider.argument(row))
                for segment, offsets, row in zip(
                    segments, self._offsets[group].tolist(), self._rows[group].tolist(), strict=True
                )
            ]
            yield script(source, keys, self._action, self._layout.cell_bits, msgspec.msgpack.encode(items))

    def were_absent(self, reply: list[int]) -> Any:
        return ~np.array(reply[1:], dtype=bool)
