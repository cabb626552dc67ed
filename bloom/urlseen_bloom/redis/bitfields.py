"""Commands that read and set many keys' cells in one layer, a few hundred keys to a command."""

import itertools
from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator, Sequence

import msgspec
import numpy as np
from numpy.typing import NDArray

from urlseen_bloom.bits import Attachment
from urlseen_bloom.redis.layout import LayerLayout, Numbers
from urlseen_bloom.redis.wire import Command, lua, script

# Each keeps one command near a millisecond or two of Redis's time.
_KEYS_A_COMMAND = 250
_KEYS_A_SCRIPT = 100

_POWERS_OF_TEN = 10 ** np.arange(10)
_GET_MARKER = b"$3\r\nGET\r\n$3\r\ni64\r\n$1\r\n0\r\n"
CELLS_LUA = lua("urlseen_bloom.redis", "cells.lua")
_NO_PRELUDE = Attachment("", (), {})


class Commands(ABC):
    """Keys sorted by a label, and cut into one command's worth. A reply starts with the segment's marker."""

    def __init__(self, labels: Numbers, most: int, values_a_key: int) -> None:
        self._values_a_key = values_a_key
        self._order = np.argsort(labels, kind="stable")
        self._spans: list[tuple[int, int, int]] = []
        """Each command's label, and where its keys start and end in `_order`."""
        end = 0
        counts = np.bincount(labels)
        for label in np.flatnonzero(counts).tolist():
            start, end = end, end + int(counts[label])
            self._spans += ((label, first, min(first + most, end)) for first in range(start, end, most))

    def __len__(self) -> int:
        return len(self._spans)

    @abstractmethod
    def __iter__(self) -> Iterator[Command]: ...

    def keys_in(self, chosen: Iterable[bool]) -> int:
        return sum(end - start for _, start, end in itertools.compress(self._spans, chosen))

    def were_absent(self, replies: Sequence[list[int] | None]) -> NDArray[np.bool_]:
        """Flag the keys that the layer lacked, and those of each reply that is None."""
        values = b"".join(
            bytes(reply[1:] if reply else (end - start) * self._values_a_key)
            for reply, (_, start, end) in zip(replies, self._spans, strict=True)
        )
        absent = np.empty(len(self._order), bool)
        absent[self._order] = ~np.frombuffer(values, np.uint8).reshape(-1, self._values_a_key).all(axis=1)
        return absent


class Native(Commands):
    """`BITFIELD` commands, which answer with the old value of every cell."""

    def __init__(self, layout: LayerLayout, segments: Numbers, offsets: Numbers, write: bool) -> None:
        super().__init__(segments, _KEYS_A_COMMAND, offsets.shape[1])
        self._layout, self._offsets, self._write = layout, offsets, write

    def __iter__(self) -> Iterator[Command]:
        if self._write:
            name, words, before, after = b"BITFIELD", 4, b"$3\r\nSET\r\n$2\r\nu1\r\n", b"$1\r\n1\r\n"
        else:
            # Plain BITFIELD is refused at maxmemory, even if it only reads.
            name, words, after = b"BITFIELD_RO", 3, b""
            before = b"$3\r\nGET\r\n$2\r\nu%d\r\n" % self._layout.cell_bits
        cell, width = before + b"$%d\r\n%d\r\n" + after, self._offsets.shape[1]
        offsets = self._offsets[self._order].ravel()
        values = np.empty(2 * len(offsets), np.int64)
        values[::2], values[1::2] = _POWERS_OF_TEN.searchsorted(offsets, side="right"), offsets
        numbers = tuple(values.tolist())
        head = b"*%%d\r\n$%d\r\n%b\r\n$%%d\r\n%%b\r\n%b%%b" % (len(name), name, _GET_MARKER)
        for segment, start, end in self._spans:
            key, cells = self._layout.segments[segment].key, (end - start) * width
            body = (cell * cells) % numbers[2 * start * width : 2 * end * width]
            yield Command(key, head % (5 + words * cells, len(key), key.encode(), body))


class Scripted(Commands):
    """Scripts, for what one `BITFIELD` cannot do. They answer with a flag for every key."""

    def __init__(
        self,
        layout: LayerLayout,
        segments: Numbers,
        offsets: Numbers,
        action: str,
        attachment: Attachment | None,
        rows: Numbers,
    ) -> None:
        super().__init__(layout.segment_shards[segments], _KEYS_A_SCRIPT, 1)
        self._layout, self._segments, self._offsets = layout, segments, offsets
        self._action, self._attachment, self._rows = action, attachment or _NO_PRELUDE, rows

    def __iter__(self) -> Iterator[Command]:
        source, values = self._attachment.source + CELLS_LUA, self._attachment.values
        for shard, start, end in self._spans:
            keys, group = list(self._attachment.keys[shard : shard + 1]), self._order[start:end]
            segments = self._segments[group].tolist()
            places = {segment: len(keys) + n + 1 for n, segment in enumerate(dict.fromkeys(segments))}
            keys += [self._layout.segments[segment].key for segment in places]
            items = [
                (places[segment], offsets, values.get(row, False))
                for segment, offsets, row in zip(
                    segments, self._offsets[group].tolist(), self._rows[group].tolist(), strict=True
                )
            ]
            yield script(source, keys, self._action, self._layout.cell_bits, msgspec.msgpack.encode(items))
