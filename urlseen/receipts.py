"""Receipts: what a request was first told, so that its retry hears the same."""

import hashlib
from typing import NamedTuple

import mmh3
from bitarray import bitarray

from urlseen_bloom.errors import Conflict
from urlseen_bloom.flags import either

_HASH_BYTES = 16


class Receipt(NamedTuple):
    id: bytes
    body_hash: bytes

    @classmethod
    def of(cls, idempotency_key: str, body: bytes) -> "Receipt":
        key = idempotency_key.encode(errors="surrogateescape")
        return cls(hashlib.blake2b(key, digest_size=_HASH_BYTES).digest(), mmh3.mmh3_x64_128_digest(body))

    def pack(self, new: bytes) -> bytes:
        bits = bitarray(endian="big")
        bits.pack(new)
        return self.body_hash + bits.tobytes()

    def check(self, stored: bytes) -> None:
        if stored[:_HASH_BYTES] != self.body_hash:
            raise Conflict(
                "this Idempotency-Key was used with another body; send a fresh key with each new request",
                code="idempotency_key_reused",
            )


def with_first_answer(new: bytes, stored: bytes | None) -> bytes:
    """Flag what is new now, and what was new when the stored receipt was written."""
    if stored is None:
        return new
    bits = bitarray(endian="big")
    bits.frombytes(stored[_HASH_BYTES:])
    return either(new, bits[: len(new)].unpack())
