"""The kernel in Python: the same bits as the C extension, for machines without a compiler."""

import hashlib
import mmap
import struct
from collections.abc import Iterator, Sequence
from contextlib import ExitStack

import mmh3
from bitarray import bitarray

from urlseen_bloom.layout import BLOCK_CELLS, DIGEST, SPAN
from urlseen_bloom.sizing import HASHES

Bytes = bytes | bytearray | memoryview
Layer = bytearray | memoryview | mmap.mmap

NAME = "python"
VECTORS = "none"
CELL_MASK = BLOCK_CELLS - 1
_CACHED_BYTES = 16
_BUCKET = struct.Struct(f"{_CACHED_BYTES}s" * 4)
COUNTER_MAX = 15
# With a seed equal to the length of a short key, the two halves of murmur3's result are correlated.
MURMUR_SEED = 0x75726C73

_MD5_WORDS = struct.Struct("<4I")
_SHA1_WORDS = struct.Struct(">5I")


def _md5_sha1(key: bytes) -> bytes:
    w = _MD5_WORDS.unpack(hashlib.md5(key, usedforsecurity=False).digest())
    w += _SHA1_WORDS.unpack(hashlib.sha1(key, usedforsecurity=False).digest())
    selector = w[0] >> 16 << 48 | w[1] >> 16 << 32 | w[4] >> 16 << 16 | w[5] >> 16
    return DIGEST.pack(selector, *[word & CELL_MASK for word in w], w[2] >> 16 & CELL_MASK)


def _murmur3(key: bytes) -> bytes:
    # 128 bits are too few for a selector and ten cells, so the hash is hashed for 128 more.
    first = mmh3.mmh3_x64_128_digest(key, MURMUR_SEED)
    selector, *cells = DIGEST.unpack(first + mmh3.mmh3_x64_128_digest(first, MURMUR_SEED))
    return DIGEST.pack(selector, *[cell & CELL_MASK for cell in cells])


_SCHEMES = {"md5-sha1": _md5_sha1, "murmur3": _murmur3}


def digest(scheme: str, keys: Sequence[str | bytes], /) -> bytes:
    """Return 32 bytes for each key in a list: its selector and its ten cells. Text is hashed as UTF-8."""
    if scheme not in _SCHEMES:
        raise ValueError("unknown hash scheme")
    hash_key = _SCHEMES[scheme]
    return b"".join([hash_key(key.encode() if isinstance(key, str) else key) for key in keys])


def digest_within(scheme: str, text: bytes, spans: bytes, /) -> bytes:
    """Return the digests of the keys that lie in `text` at these spans."""
    return digest(scheme, [text[start:end] for start, end in SPAN.iter_unpack(spans)])


def _split(digests: Bytes) -> Iterator[tuple[int, ...]]:
    if len(digests) % DIGEST.size:
        raise ValueError("digests must be 32 bytes each")
    return DIGEST.iter_unpack(digests)


class _Bits:
    """A layer whose cells are bits."""

    CELL_BITS = 1

    def __init__(self, layer: Layer) -> None:
        self._blocks, rest = divmod(len(layer) * 8, BLOCK_CELLS * self.CELL_BITS)
        if rest or not self._blocks:
            raise ValueError("a layer must be one or more whole blocks")
        self._bits = bitarray(buffer=layer, endian="big")

    def __enter__(self) -> "_Bits":
        return self

    def __exit__(self, *exception: object) -> None:
        # A map cannot be closed while a view of it lives, and a traceback would keep this one alive.
        del self._bits

    def cells(self, parts: tuple[int, ...]) -> list[int]:
        first = (parts[0] * self._blocks >> 64) * BLOCK_CELLS
        return [first + (cell & CELL_MASK) for cell in parts[1:]]

    def holds(self, cells: list[int]) -> bool:
        return self._bits[cells].all()

    def add(self, cells: list[int]) -> None:
        # Storing an unchanged byte would dirty its page.
        if not self.holds(cells):
            self._bits[cells] = 1


class _Counters(_Bits):
    """A layer whose cells are 4-bit counters. One that has reached its maximum stays there."""

    CELL_BITS = 4

    def __init__(self, layer: Layer) -> None:
        super().__init__(layer)
        self._bytes = layer

    def _count(self, cell: int) -> int:
        return self._bytes[cell >> 1] >> (0 if cell & 1 else 4) & COUNTER_MAX

    def holds(self, cells: list[int]) -> bool:
        return all(map(self._count, cells))

    def add(self, cells: list[int]) -> None:
        for cell in cells:
            if self._count(cell) < COUNTER_MAX:
                self._bytes[cell >> 1] += 1 if cell & 1 else 16

    def subtract(self, cells: list[int]) -> None:
        for cell in cells:
            if 0 < self._count(cell) < COUNTER_MAX:
                self._bytes[cell >> 1] -= 1 if cell & 1 else 16


def find_new(digests: Bytes, layers: Sequence[Layer], counting: bool, first_only: bool, /) -> bytes:
    """Return a byte for each digest, 1 if no layer holds it. With `first_only`, its later repeats get 0."""
    new = bytearray()
    met = set()
    with ExitStack() as stack:
        views = [stack.enter_context((_Counters if counting else _Bits)(layer)) for layer in layers]
        for parts in _split(digests):
            new.append(parts not in met and not any(view.holds(view.cells(parts)) for view in views))
            if first_only:
                met.add(parts)
    return bytes(new)


def insert(digests: Bytes, new: Bytes, layer: Layer, counting: bool, /) -> None:
    """Add to the layer each digest whose byte in `new` is set."""
    if len(new) * DIGEST.size != len(digests):
        raise ValueError("there must be one flag for each digest")
    with (_Counters if counting else _Bits)(layer) as view:
        for parts, wanted in zip(_split(digests), new, strict=True):
            if wanted:
                view.add(view.cells(parts))


def remove(digests: Bytes, layer: Layer, /) -> bytes:
    """Take digests out of a counting layer, in order. Return a byte for each, 1 if the layer held it."""
    removed = bytearray()
    view = _Counters(layer)
    with view:
        for parts in _split(digests):
            cells = view.cells(parts)
            removed.append(view.holds(cells))
            if removed[-1]:
                view.subtract(cells)
    return bytes(removed)


def cached(digests: Bytes, table: Layer, /) -> bytes:
    """Return a byte for each digest, 1 if `cache` has put it into the table and it is still there."""
    return bytes(key in held for key, _, held in _buckets(digests, table))


def cache(digests: Bytes, table: Layer, /) -> None:
    """Put each digest first in its bucket of four, whose last one makes way.

    A slot holds 128 bits of the digest, so a wrong hit is out of the question.
    """
    for key, bucket, held in _buckets(digests, table):
        if key not in held:
            table[bucket] = b"".join((key, *held[:-1]))


def _buckets(digests: Bytes, table: Layer) -> Iterator[tuple[bytes, slice, tuple[bytes, ...]]]:
    if not (buckets := len(table) // _BUCKET.size):
        raise ValueError("a cache must have a bucket")
    for parts in _split(digests):
        start = parts[0] % buckets * _BUCKET.size
        key = DIGEST.pack(*parts)[:_CACHED_BYTES]
        yield key, slice(start, start + _BUCKET.size), _BUCKET.unpack_from(table, start)


def spell_cells(
    digests: Bytes,
    blocks: int,
    cell_bits: int,
    origin: int,
    cells: tuple[int, int],
    before: bytes,
    after: bytes,
    /,
) -> bytes:
    """Return the bit offsets of a range of each digest's cells, as bulk strings of Redis's protocol.

    The layer has so many `blocks`, and starts at the bit `origin`. Each offset stands between `before` and
    `after`.
    """
    first, stop = cells
    if not 0 <= first <= stop <= HASHES:
        raise ValueError("a key has ten cells")
    offsets = (
        b"%d" % (origin + ((selector * blocks >> 64) * BLOCK_CELLS + (cell & CELL_MASK)) * cell_bits)
        for selector, *own in _split(digests)
        for cell in own[first:stop]
    )
    return b"".join(b"%b$%d\r\n%b\r\n%b" % (before, len(x), x, after) for x in offsets)
