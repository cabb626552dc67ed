"""Work files that are sorted by a 64-bit key, and of which any range of keys can be read alone.

A run starts with the number of its blocks, then each block's first key, last key and end, all little-endian
64-bit numbers. A block holds NumPy rows, or a MessagePack list of *items*: pairs of a key and bytes.
"""

import bisect
from collections.abc import Iterator, Sequence
from typing import Any

import msgspec
import numpy as np
from numpy.typing import NDArray

from urlseen.corpus.places import Place
from urlseen_bloom.errors import DataLost

Item = tuple[int, bytes]
Keys = tuple[int, int]  # the first and the last
ALL_KEYS = (0, 2**64 - 1)

_BLOCK = np.dtype([("first", "<u8"), ("last", "<u8"), ("end", "<u8")])
_COUNT_BYTES = 8
_MAX_BLOCKS = 1024
_LONGEST_HEAD = (0, _COUNT_BYTES + _MAX_BLOCKS * _BLOCK.itemsize)
_MIN_BLOCK_BYTES = 4096
# An object store answers these at the same time.
_READS_AT_ONCE = 8

_decode_items = msgspec.msgpack.Decoder(list[Item]).decode


def write_rows(place: Place, rows: NDArray[Any]) -> None:
    """Write an array that has the field `key`."""
    rows = rows.take(np.argsort(rows["key"]))
    step = max(-(-len(rows) // _MAX_BLOCKS), _MIN_BLOCK_BYTES // rows.itemsize)
    blocks = (rows[start : start + step] for start in range(0, len(rows), step))
    _write(place, [(block["key"][0], block["key"][-1], block.tobytes()) for block in blocks])


def write_items(place: Place, items: list[Item]) -> None:
    items = sorted(items)
    size = max(sum(len(value) for _, value in items), 1)
    step = max(-(-len(items) // _MAX_BLOCKS), _MIN_BLOCK_BYTES * len(items) // size, 1)
    blocks = (items[start : start + step] for start in range(0, len(items), step))
    _write(place, [(block[0][0], block[-1][0], msgspec.msgpack.encode(block)) for block in blocks])


def read_rows(places: Sequence[Place], dtype: Any, keys: Keys = ALL_KEYS) -> Iterator[NDArray[Any]]:
    """Yield one array for each run."""
    for blocks in _read(places, keys):
        rows = np.frombuffer(b"".join(blocks), dtype)
        yield rows[(rows["key"] >= keys[0]) & (rows["key"] <= keys[1])]


def read_items(places: Sequence[Place], keys: Keys = ALL_KEYS) -> Iterator[Item]:
    """Yield the items of one run after another."""
    for blocks in _read(places, keys):
        for block in blocks:
            yield from (item for item in _decode_items(block) if keys[0] <= item[0] <= keys[1])


def find_items(runs: Sequence[tuple[Place, Keys]], wanted: Sequence[int]) -> Iterator[Item]:
    """Yield the items with these keys, and read only their blocks. Both arguments are in order."""
    for place, (first, last) in runs:
        if keys := wanted[bisect.bisect_left(wanted, first) : bisect.bisect_right(wanted, last)]:
            start, table = _table(place, place.read_ranges([(place, _LONGEST_HEAD)])[0])
            ends = [start, *(start + table["end"]).tolist()]
            blocks = np.unique(table["last"].searchsorted(np.array(keys, np.uint64))).tolist()
            chosen = set(keys)
            for n, block in zip(
                blocks, place.read_ranges([(place, (ends[n], ends[n + 1])) for n in blocks]), strict=True
            ):
                if len(block) != ends[n + 1] - ends[n]:
                    raise _damaged(place)
                yield from (item for item in _decode_items(block) if item[0] in chosen)


def _write(place: Place, blocks: list[tuple[int, int, bytes]]) -> None:
    table, end = [], 0
    for first, last, content in blocks:
        table.append((first, last, end := end + len(content)))
    count = len(blocks).to_bytes(_COUNT_BYTES, "little")
    place.write(count, np.array(table, _BLOCK).tobytes(), *(content for _, _, content in blocks))


def _read(places: Sequence[Place], keys: Keys) -> Iterator[list[memoryview]]:
    for at in range(0, len(places), _READS_AT_ONCE):
        some = places[at : at + _READS_AT_ONCE]
        heads = some[0].read_ranges([(place, _LONGEST_HEAD) for place in some])
        bounds = [_bounds(place, head, keys) for place, head in zip(some, heads, strict=True)]
        wanted = [(place, (ends[0], ends[-1])) for place, ends in zip(some, bounds, strict=True) if ends]
        contents = iter(some[0].read_ranges(wanted) if wanted else ())
        for place, ends in zip(some, bounds, strict=True):
            content = memoryview(next(contents) if ends else b"")
            if ends and len(content) != ends[-1] - ends[0]:
                raise _damaged(place)
            yield [content[ends[n - 1] - ends[0] : ends[n] - ends[0]] for n in range(1, len(ends))]


def _table(place: Place, head: bytes) -> tuple[int, NDArray[Any]]:
    """Return where the first block starts, and the table of blocks."""
    count = int.from_bytes(head[:_COUNT_BYTES], "little")
    start = _COUNT_BYTES + count * _BLOCK.itemsize
    if len(head) < start:
        raise _damaged(place)
    return start, np.frombuffer(head, _BLOCK, count, _COUNT_BYTES)


def _bounds(place: Place, head: bytes, keys: Keys) -> list[int]:
    """Return where the blocks that may hold these keys start, and where the last of them ends."""
    start, table = _table(place, head)
    found = np.flatnonzero((table["last"] >= keys[0]) & (table["first"] <= keys[1]))
    if not len(found):
        return []
    before = int(table["end"][found[0] - 1]) if found[0] else 0
    return [start + end for end in (before, *table["end"][found].tolist())]


def _damaged(place: Place) -> DataLost:
    return DataLost(f"The work file {place} is cut short: delete the work folder, and run again.")
