"""Which Redis key holds which bits.

A shard is a range of selectors. Its keys, of every layer and of the queue, share a hash tag, so a Cluster
keeps and loses them together. Its part of a layer is cut into segments, each one Redis string.
"""

import itertools
import struct
from bisect import bisect_right
from collections.abc import Iterable, Iterator
from typing import NamedTuple

from redis.crc import REDIS_CLUSTER_HASH_SLOTS, key_slot

from urlseen_bloom.kernel import BLOCK_CELLS, DIGEST_BYTES
from urlseen_bloom.layout import DIGEST
from urlseen_bloom.manifest import CLUSTER_SHARDS, Layer, Manifest

MARKER_BYTES = 8
# Just under a power of two, which Redis's allocator would round up by a quarter.
SEGMENT_BYTES = 2 * 1024 * 1024 - 64

_SELECTOR = struct.Struct("<Q")


class Segment(NamedTuple):
    key: str
    first_block: int
    blocks: int
    shard: int


def data_prefix(prefix: str, uid: str) -> str:
    """Return what every key of one filter starts with, but for its manifest's."""
    return f"{prefix}:data:{uid}:"


def choose_tags(uid: str, is_cluster: bool) -> list[str]:
    """Return a hash tag for each shard, spread evenly over a Cluster's slots."""
    shards = CLUSTER_SHARDS if is_cluster else 1
    tags: dict[int, str] = {}
    candidates = (f"{uid[:4]}{number}" for number in itertools.count())
    while len(tags) < shards:
        tag = next(candidates)
        tags.setdefault(key_slot(tag.encode()) * shards // REDIS_CLUSTER_HASH_SLOTS, tag)
    return [tags[shard] for shard in range(shards)]


def shard_of(selector: int, shards: int) -> int:
    return selector * shards >> 64


def _first_selector(part: int, parts: int) -> int:
    return -(-(part << 64) // parts)


class LayerLayout:
    """A block on the border of two shards is kept in both, each copy with the bits of its own keys."""

    def __init__(self, manifest: Manifest, layer: Layer, shard_prefixes: list[str]) -> None:
        self.name = f"{layer.id}x{layer.blocks}"
        self.block_bytes = manifest.shape.block_bytes
        self.cell_bits = self.block_bytes * 8 // BLOCK_CELLS
        self.segments: list[Segment] = []
        self.blocks = layer.blocks
        self._first_selectors: list[int] = []
        per_segment, shards = (SEGMENT_BYTES - MARKER_BYTES) // self.block_bytes, len(shard_prefixes)
        for shard, prefix in enumerate(shard_prefixes):
            border, next_border = _first_selector(shard, shards), _first_selector(shard + 1, shards)
            end = ((next_border - 1) * layer.blocks >> 64) + 1
            for start in range(border * layer.blocks >> 64, end, per_segment):
                key = f"{prefix}bits:{self.name}:{start}"
                self.segments.append(Segment(key, start, min(per_segment, end - start), shard))
                self._first_selectors.append(max(border, _first_selector(start, layer.blocks)))

    def deal(self, digests: bytes, rows: Iterable[int]) -> list[tuple[Segment, list[int]]]:
        """Return the segments that hold the keys at these places, each with its own."""
        dealt: dict[int, list[int]] = {}
        borders, read = self._first_selectors, _SELECTOR.unpack_from
        for row in rows:
            dealt.setdefault(bisect_right(borders, read(digests, row * DIGEST_BYTES)[0]), []).append(row)
        return [(self.segments[number - 1], dealt[number]) for number in sorted(dealt)]

    def origin(self, segment: Segment) -> int:
        """Return the bit of a segment at which the whole layer would start.

        It is negative for all but the first.
        """
        return (MARKER_BYTES - segment.first_block * self.block_bytes) * 8

    def offsets(self, segment: Segment, digests: bytes, row: int) -> list[int]:
        """Return where a key's ten cells lie in its segment."""
        selector, *cells = DIGEST.unpack_from(digests, row * DIGEST_BYTES)
        start = self.origin(segment) + (selector * self.blocks >> 64) * self.block_bytes * 8
        return [start + cell * self.cell_bits for cell in cells]

    def overlapping(self, first: int, count: int) -> Iterator[tuple[str, int, slice]]:
        """Yield, for each segment with some of these blocks: its key, their start, and which they are."""
        size = self.block_bytes
        for key, segment_first, blocks, _ in self.segments:
            start, end = max(first, segment_first), min(first + count, segment_first + blocks)
            if start < end:
                part = slice((start - first) * size, (end - first) * size)
                yield key, MARKER_BYTES + (start - segment_first) * size, part
