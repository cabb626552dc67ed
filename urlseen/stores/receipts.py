"""Receipts: what a request was first told, so that its retry hears the same."""

import hashlib
from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import NamedTuple

import mmh3
from bitarray import bitarray

from urlseen.api.messages import Conflict

HASH_BYTES = 16


class Receipt(NamedTuple):
    id: bytes
    body_hash: bytes
    offset: int = 0
    """Where in the request's flags these begin, when it is recorded in slices."""

    @classmethod
    def of(cls, idempotency_key: str, body: bytes) -> "Receipt":
        key = idempotency_key.encode(errors="surrogateescape")
        return cls(hashlib.blake2b(key, digest_size=HASH_BYTES).digest(), mmh3.mmh3_x64_128_digest(body))

    def pack(self, flags: bytes) -> bytes:
        bits = bitarray(self.offset, endian="big")
        bits.pack(flags)
        return self.body_hash + bits.tobytes()

    def unpack(self, stored: bytes, count: int) -> bytes:
        if stored[:HASH_BYTES] != self.body_hash:
            raise Conflict(
                "this Idempotency-Key was used with another body; send a fresh key with each new request",
                code="idempotency_key_reused",
            )
        bits = bitarray(buffer=stored[HASH_BYTES:], endian="big")
        return bits[self.offset : self.offset + count].unpack().ljust(count, b"\0")


class Receipts(ABC):
    def keep(self, answers: Sequence[tuple[Receipt, bytes]]) -> list[bytes]:
        """Add each answer's flags to its receipt. Return the flags that the receipt had before."""
        if not answers:
            return []
        stored = self._merge([(receipt.id, receipt.pack(flags)) for receipt, flags in answers])
        return [
            receipt.unpack(earlier, len(flags)) if earlier else bytes(len(flags))
            for (receipt, flags), earlier in zip(answers, stored, strict=True)
        ]

    @abstractmethod
    def forget_expired(self) -> bool:
        """Free a slice of them, and say whether more are left."""

    @abstractmethod
    def _merge(self, packed: Sequence[tuple[bytes, bytes]]) -> list[bytes | None]:
        """Return what each id held, and store the union of its bits with the new ones.

        Nothing is stored if no bit is set, or if the id holds another body's hash.
        """
