"""Commands that read and set many keys' cells in one layer, a few hundred keys to a command."""

import functools
import itertools
from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator, Sequence
from typing import TypeVar

import msgspec

from urlseen_bloom import flags, kernel
from urlseen_bloom.bits import Attachment
from urlseen_bloom.redis.layout import LayerLayout
from urlseen_bloom.redis.wire import Command, lua, script
from urlseen_bloom.sizing import HASHES

Item = TypeVar("Item")

# Each keeps one command near a millisecond or two of Redis's time.
_KEYS_A_COMMAND = 250
_KEYS_A_SCRIPT = 100

_GET_MARKER = b"$3\r\nGET\r\n$3\r\ni64\r\n$1\r\n0\r\n"
CELLS_LUA = lua("urlseen_bloom.redis", "cells.lua")
_NO_ATTACHMENT = Attachment("", (), {})


class Commands(ABC):
    """They are about the keys at some `rows` of a batch's digests.

    A reply starts with the segment's marker.
    """

    def __init__(self, rows_of_each: Sequence[Sequence[int]], values_a_key: int) -> None:
        self._rows_of_each, self._values_a_key = rows_of_each, values_a_key

    def __len__(self) -> int:
        return len(self._rows_of_each)

    @abstractmethod
    def __iter__(self) -> Iterator[Command]: ...

    def keys_in(self, chosen: Iterable[bool]) -> int:
        return sum(map(len, itertools.compress(self._rows_of_each, chosen)))

    def held(self, replies: Sequence[list[int] | None]) -> list[int]:
        """Return the rows whose keys the layer held. A reply that is None speaks for none."""
        width = self._values_a_key
        values = b"".join([bytes(reply[1:]) for reply in replies if reply])
        absent = functools.reduce(flags.either, [flags.opposite(values[n::width]) for n in range(width)])
        rows = itertools.chain.from_iterable(itertools.compress(self._rows_of_each, replies))
        return list(itertools.compress(rows, flags.opposite(absent)))


class Native(Commands):
    """`BITFIELD` commands, which answer with the old value of every cell."""

    def __init__(
        self,
        layout: LayerLayout,
        digests: bytes,
        rows: Iterable[int],
        cells: tuple[int, int] = (0, HASHES),
        write: bool = False,
    ) -> None:
        parts = [(x, part) for x, own in layout.deal(digests, rows) for part in _cut(own, _KEYS_A_COMMAND)]
        super().__init__([part for _, part in parts], cells[1] - cells[0])
        self._layout, self._digests, self._parts, self._cells, self._write = (
            layout,
            digests,
            parts,
            cells,
            write,
        )

    def __iter__(self) -> Iterator[Command]:
        layout = self._layout
        if self._write:
            name, words, before, after = b"BITFIELD", 4, b"$3\r\nSET\r\n$2\r\nu1\r\n", b"$1\r\n1\r\n"
        else:
            # Plain BITFIELD is refused at maxmemory, even if it only reads.
            name, words, after = b"BITFIELD_RO", 3, b""
            before = b"$3\r\nGET\r\n$2\r\nu%d\r\n" % layout.cell_bits
        form = b"*%%d\r\n$%d\r\n%b\r\n$%%d\r\n%%b\r\n%b%%b" % (len(name), name, _GET_MARKER)
        for segment, rows in self._parts:
            digests, origin, key = flags.at(self._digests, rows), layout.origin(segment), segment.key.encode()
            body = kernel.spell_cells(
                digests, layout.blocks, layout.cell_bits, origin, self._cells, before, after
            )
            yield Command(
                segment.key, form % (5 + words * self._values_a_key * len(rows), len(key), key, body)
            )


class Scripted(Commands):
    """Scripts, for what one `BITFIELD` cannot do. They answer with a flag for every key."""

    def __init__(
        self,
        layout: LayerLayout,
        digests: bytes,
        rows: Iterable[int],
        action: str,
        attachment: Attachment | None = None,
    ) -> None:
        shards = itertools.groupby(layout.deal(digests, rows), lambda dealt: dealt[0].shard)
        by_shard = ([(segment, row) for segment, own in shard for row in own] for _, shard in shards)
        # In the batch's order, which is that of their entries.
        self._parts = [x for own in by_shard for x in _cut(sorted(own, key=lambda x: x[1]), _KEYS_A_SCRIPT)]
        super().__init__([[row for _, row in part] for part in self._parts], 1)
        self._layout, self._digests = layout, digests
        self._action, self._attachment = action, attachment or _NO_ATTACHMENT

    def __iter__(self) -> Iterator[Command]:
        layout, (source, shard_keys, values) = self._layout, self._attachment
        for part in self._parts:
            shard = part[0][0].shard
            keys = dict.fromkeys([*shard_keys[shard : shard + 1], *(segment.key for segment, _ in part)])
            places = {key: place for place, key in enumerate(keys, 1)}
            items = [
                (places[segment.key], layout.offsets(segment, self._digests, row), values.get(row, False))
                for segment, row in part
            ]
            yield script(
                source + CELLS_LUA, list(keys), self._action, layout.cell_bits, msgspec.msgpack.encode(items)
            )


def _cut(items: list[Item], most: int) -> Iterator[list[Item]]:
    return (items[start : start + most] for start in range(0, len(items), most))
