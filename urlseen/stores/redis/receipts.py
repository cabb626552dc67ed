"""Receipts in Redis."""

from collections.abc import Sequence
from typing import Any

from urlseen.api import limits
from urlseen.frontier.entries import SLICE
from urlseen.stores.receipts import HASH_BYTES, Receipts
from urlseen_bloom.redis.wire import Wire, lua, script

_SOURCE = lua("urlseen.stores.redis", "receipts.lua")


class RedisReceipts(Receipts):
    def __init__(self, wire: Wire, key: str) -> None:
        self._wire, self.key = wire, key

    def forget_expired(self) -> bool:
        return bool(self._run([], SLICE)[0] == SLICE)

    def _merge(self, packed: Sequence[tuple[bytes, bytes]]) -> list[bytes | None]:
        return self._run(packed, 0)[1:]

    def _run(self, packed: Sequence[tuple[bytes, bytes]], freed: int) -> list[Any]:
        values = (value for pair in packed for value in pair)
        reply: list[Any] = self._wire.call(
            script(_SOURCE, [self.key], limits.RECEIPT_SECONDS, HASH_BYTES, freed, *values)
        )
        return reply
