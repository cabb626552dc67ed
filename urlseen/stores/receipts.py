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
    try_number: int = 0
    """How often the request has been sent, if its sender says so."""

    @classmethod
    def of(cls, idempotency_key: str, body: bytes, try_number: int = 0) -> "Receipt":
        key = idempotency_key.encode(errors="surrogateescape")
        return cls(
            hashlib.blake2b(key, digest_size=HASH_BYTES).digest(),
            mmh3.mmh3_x64_128_digest(body),
            0,
            try_number,
        )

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
        if is_in_doubt := self.is_in_doubt():
            # The last flag is no URL's: it says that forced entries are stored.
            answers = [
                (x, flags if x.try_number == 1 else b"\1" * (len(flags) - 1) + flags[-1:])
                for x, flags in answers
            ]
        stored = self._merge([(receipt.id, receipt.pack(flags)) for receipt, flags in answers])
        told = []
        for (receipt, flags), earlier in zip(answers, stored, strict=True):
            before = receipt.unpack(earlier, len(flags)) if earlier else bytes(len(flags))
            told.append(flags[:-1] + before[-1:] if is_in_doubt and receipt.try_number != 1 else before)
        return told

    def adopt(self, stored: Sequence[tuple[bytes, bytes]]) -> None:
        """Take over ids and their values from an earlier format."""
        if stored:
            self._merge(stored)

    def is_in_doubt(self) -> bool:
        """Say whether receipts may have been lost while their bits were not. A retry then hears "new"."""
        return False

    @abstractmethod
    def forget_expired(self) -> bool:
        """Free a slice of them, and say whether more are left."""

    @abstractmethod
    def _merge(self, packed: Sequence[tuple[bytes, bytes]]) -> list[bytes | None]:
        """Return what each id held, and store the union of its bits with the new ones.

        Nothing is stored if no bit is set, or if the id holds another body's hash.
        """
