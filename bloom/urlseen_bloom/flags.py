"""Helpers for flags: one byte a key, 0 or 1."""

import itertools
from collections.abc import Iterable

from urlseen_bloom.kernel import DIGEST_BYTES

_OPPOSITE = bytes([1]) + bytes(255)


def either(first: bytes, second: bytes) -> bytes:
    return (int.from_bytes(first) | int.from_bytes(second)).to_bytes(len(first))


def opposite(flags: bytes) -> bytes:
    return flags.translate(_OPPOSITE)


def as_bools(flags: bytes) -> list[bool]:
    return memoryview(flags).cast("?").tolist()  # type: ignore[return-value]  # typeshed says ints


def flagged(flags: bytes) -> list[int]:
    if flags.count(1) > len(flags) // 8:
        return list(itertools.compress(range(len(flags)), flags))
    indexes, index = [], -1  # Most of a crawl's links are repeats, and this makes no object for one.
    while (index := flags.find(1, index + 1)) >= 0:
        indexes.append(index)
    return indexes


def only(digests: bytes, flags: bytes) -> bytes:
    """Return the digests of the flagged keys."""
    return at(digests, flagged(flags)) if 0 in flags else digests


def at(digests: bytes, indexes: Iterable[int]) -> bytes:
    return b"".join([digests[i * DIGEST_BYTES : (i + 1) * DIGEST_BYTES] for i in indexes])


def without(flags: bytes, indexes: Iterable[int]) -> bytes:
    left = bytearray(flags)
    for index in indexes:
        left[index] = 0
    return bytes(left)


def scatter(flags: bytes, answers: bytes) -> bytes:
    """Put each answer about `only(digests, flags)` back in its key's place."""
    remaining = iter(answers)
    return bytes(flag and next(remaining) for flag in flags)
