"""Which Redis key holds which bits.

A shard is a range of selectors. Its keys, of every layer and of the queue, share a hash tag, so a Cluster
keeps and loses them together. Its part of a layer is cut into segments, each one Redis string.
"""

import itertools
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from redis.crc import REDIS_CLUSTER_HASH_SLOTS, key_slot

from urlseen_bloom.kernel import BLOCK_CELLS
from urlseen_bloom.manifest import CLUSTER_SHARDS, Layer, Manifest

MARKER_BYTES = 8
# Just under a power of two, which Redis's allocator would round up by a quarter.
SEGMENT_BYTES = 2 * 1024 * 1024 - 64

DIGEST = np.dtype([("selector", "<u8"), ("cells", "<u2", 10), ("", "V4")])
Numbers = NDArray[np.int64]


class Segment(NamedTuple):
    key: str
    first_block: int
    blocks: int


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


def _scaled(selectors: NDArray[np.uint64], size: int) -> Numbers:
    """Return selector * size >> 64, worked in halves that fit 64 bits."""
    high, low = selectors >> 32, selectors & 0xFFFFFFFF
    return np.asarray((high * size + (low * size >> 32)) >> 32, np.int64)


class LayerLayout:
    """A block on the border of two shards is kept in both, each copy with the bits of its own keys."""

    def __init__(self, manifest: Manifest, layer: Layer, shard_prefixes: list[str]) -> None:
        self.name = f"{layer.id}x{layer.blocks}"
        self.block_bytes = manifest.shape.block_bytes
        self.cell_bits = self.block_bytes * 8 // BLOCK_CELLS
        self.segments: list[Segment] = []
        self._blocks = layer.blocks
        self._per_segment = (SEGMENT_BYTES - MARKER_BYTES) // self.block_bytes
        shards = len(shard_prefixes)
        borders = [-(-(shard << 64) // shards) for shard in range(shards + 1)]
        first_blocks, first_segments, segment_shards = [], [], []
        for shard, prefix in enumerate(shard_prefixes):
            first = borders[shard] * layer.blocks >> 64
            end = ((borders[shard + 1] - 1) * layer.blocks >> 64) + 1
            first_blocks.append(first)
            first_segments.append(len(self.segments))
            for start in range(first, end, self._per_segment):
                key = f"{prefix}bits:{self.name}:{start}"
                self.segments.append(Segment(key, start, min(self._per_segment, end - start)))
                segment_shards.append(shard)
        self._first_blocks, self._first_segments = np.array(first_blocks), np.array(first_segments)
        self.segment_shards: Numbers = np.array(segment_shards)

    def locate(self, digests: NDArray[np.void]) -> tuple[Numbers, Numbers]:
        """Return each key's segment number, and the bit offsets of its ten cells in that segment."""
        block = _scaled(digests["selector"], self._blocks)
        shard = _scaled(digests["selector"], len(self._first_blocks)) if len(self._first_blocks) > 1 else 0
        segment, block = np.divmod(block - self._first_blocks[shard], self._per_segment)
        start = (block * self.block_bytes + MARKER_BYTES) * 8
        offsets = start[:, None] + digests["cells"].astype(np.int64) * self.cell_bits
        return self._first_segments[shard] + segment, offsets

    def overlapping(self, first: int, count: int) -> Iterator[tuple[str, int, slice]]:
        """Yield, for each segment with some of these blocks: its key, their start, and which they are."""
        size = self.block_bytes
        for key, segment_first, blocks in self.segments:
            start, end = max(first, segment_first), min(first + count, segment_first + blocks)
            if start < end:
                part = slice((start - first) * size, (end - first) * size)
                yield key, MARKER_BYTES + (start - segment_first) * size, part
