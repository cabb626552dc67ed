"""How the log's visits are stored: a plain row for each write, later merged into compressed blocks.

A partition numbers its visits. A block's name ends with the number after its last visit, and then its tail.
"""

import itertools
import struct
from collections.abc import Sequence
from typing import NamedTuple

from msgspec import msgpack

from urlseen.files.zstd import zstd
from urlseen.frontier import keys
from urlseen.urls.rules.hosts import host_of

Visit = tuple[int, str, str, str, int, int]
"""The time in milliseconds, the URL, the host, the outcome, the attempts, and which visit it was."""

END = struct.Struct(">d")
"""A double, since that is what a Redis script can count in."""
_TAIL = struct.Struct(">IIQ?")
# What a store needs for a block's name, roughly.
_NAME_BYTES = 100
_LEVEL = 6
_Columns = tuple[list[int], list[str], list[str | None], list[str], list[int], list[int]]


class Block(NamedTuple):
    name: bytes
    end: int
    visits: int
    size: int
    last_time: int
    is_packed: bool

    @classmethod
    def named(cls, name: bytes) -> "Block":
        start = len(name) - _TAIL.size
        return cls(name, int(END.unpack_from(name, start - END.size)[0]), *_TAIL.unpack_from(name, start))


def prefix_of(partition: int) -> bytes:
    return keys.key(keys.VISITS, keys.log_name(partition))


def row(visits: Sequence[bytes]) -> tuple[bytes, bytes, int]:
    """Return the tail of the name, the value and the size of a row of encoded visits."""
    value = b"\xdd%b%b" % (len(visits).to_bytes(4), b"".join(visits))
    size, time = len(value) + _NAME_BYTES, msgpack.decode(visits[-1])[0]
    return _TAIL.pack(len(visits), size, time, False), value, size


def packed(partition: int, end: int, visits: Sequence[Visit]) -> tuple[Block, bytes]:
    times, urls, hosts, *others = zip(*visits, strict=True)
    gaps = [later - earlier for earlier, later in itertools.pairwise((0, *times))]
    named = [None if host == host_of(url) else host for url, host in zip(urls, hosts, strict=True)]
    value = zstd.compress(msgpack.encode((gaps, urls, named, *others)), _LEVEL)
    tail = _TAIL.pack(len(visits), len(value) + _NAME_BYTES, times[-1], True)
    return Block.named(prefix_of(partition) + END.pack(end) + tail), value


def read(block: Block, value: bytes) -> list[Visit]:
    if not block.is_packed:
        return msgpack.decode(value, type=list[Visit])
    gaps, urls, named, outcomes, attempts, numbers = msgpack.decode(zstd.decompress(value), type=_Columns)
    hosts = [host_of(url) if host is None else host for url, host in zip(urls, named, strict=True)]
    return list(zip(itertools.accumulate(gaps), urls, hosts, outcomes, attempts, numbers, strict=True))
