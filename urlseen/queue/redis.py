"""Entries and receipts in Redis. An entry lives in the shard of its URL's bits and is written with them."""

import itertools
import re
from collections import defaultdict
from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple, TypeVar

import msgspec

from urlseen import limits
from urlseen.queue.entries import Entry, Offer
from urlseen.queue.ledger import LEASE_RAN_OUT, Demand, Ledger, Outcome, Totals
from urlseen.receipts import Receipt, with_first_answer
from urlseen_bloom.bloom import Bloom
from urlseen_bloom.errors import UrlseenError
from urlseen_bloom.redis.bitfields import Rider
from urlseen_bloom.redis.confirmation import confirmed
from urlseen_bloom.redis.layout import shard_of
from urlseen_bloom.redis.store import RedisStore
from urlseen_bloom.redis.wire import Command, Wire, command, lua, script
from urlseen_bloom.store import Journal

_SHARD_LUA = lua("urlseen.queue", "shard.lua")
_QUEUE_LUA = _SHARD_LUA + lua("urlseen.queue", "queue.lua")
_KEYS = ("entries", "open", "failed", "pending", "claimed", "delayed", "turns", "hosts")
_CLAIM_ID = re.compile(r"(0|[1-9][0-9]?)\.([0-9a-f]{32})\.([0-9a-f]+)")
_ENTRIES_A_SCRIPT = 250
_decode_entry = msgspec.msgpack.Decoder(Entry).decode

Item = TypeVar("Item")


class _ShardTotals(NamedTuple):
    ready: int
    delayed: int
    claimed: int
    failed: int
    oldest: bytes
    next_rank: bytes
    """Sorts first for the shard whose next host has the highest priority."""


class _ReceiptJournal(Journal):
    def __init__(self, wire: Wire, key_prefix: str, receipt: Receipt | None) -> None:
        self._wire, self._key_prefix, self._receipt = wire, key_prefix, receipt
        self.first_answer: bytes | None = None

    def write(self, new: bytes) -> None:
        self._exchange(new, keep=1 in new)

    def _exchange(self, new: bytes, keep: bool) -> None:
        # After the bits were read: had an earlier try set any of them, its receipt would be here by now.
        # Never rewritten: that try may still be running, and may lose to this one the keys that both found.
        if receipt := self._receipt:
            key = f"{self._key_prefix}receipt:{receipt.id.hex()}"
            store = command("SET", key, receipt.pack(new), "NX", "GET", "EX", limits.RECEIPT_SECONDS)
            if stored := self._wire.call(store if keep else command("GET", key)):
                receipt.check(stored)
                self.first_answer = stored


class _QueueJournal(_ReceiptJournal, Rider):
    source = _SHARD_LUA

    def __init__(self, ledger: "RedisLedger", receipt: Receipt | None, offer: Offer) -> None:
        super().__init__(ledger.wire, ledger.key_prefix, receipt)
        self._ledger, self._offer = ledger, offer

    def write(self, new: bytes) -> None:
        self._exchange(new, keep=1 in new)
        # Also on a retry, since the first try may have died here. Their keys keep them from doubling.
        self._ledger.put(list(itertools.compress(self._offer.entries, self._offer.forced)))

    def only(self, flags: bytes) -> Journal:
        entries = list(itertools.compress(self._offer.entries, flags))
        return _QueueJournal(self._ledger, None, Offer(entries, bytes(len(entries))))

    def keys(self, shard: int) -> list[str]:
        return self._ledger.keys(shard)

    def argument(self, index: int) -> Entry:
        return self._offer.entries[index]


class RedisLedger(Ledger):
    def __init__(self, wire: Wire, bloom: Bloom, store: RedisStore) -> None:
        self.wire, self.key_prefix = wire, store.key_prefix
        self._bloom, self._prefixes = bloom, store.shard_prefixes
        self.shards = len(self._prefixes)
        self._served: set[int] = set()

    def keys(self, shard: int) -> list[str]:
        return [f"{self._prefixes[shard]}queue:{name}" for name in _KEYS]

    def record(self, digests: bytes, receipt: Receipt | None, offer: Offer | None) -> bytes:
        journal = (
            _QueueJournal(self, receipt, offer)
            if offer
            else _ReceiptJournal(self.wire, self.key_prefix, receipt)
        )
        with confirmed(self.wire):
            new = self._bloom.add(digests, journal)
        return with_first_answer(new, journal.first_answer)

    def put(self, entries: Sequence[Entry]) -> None:
        parts = _in_parts((shard_of(entry.selector, self.shards), entry) for entry in entries)
        self.wire.run(self._step(shard, "put", some) for shard, some in parts)

    def claim(self, demand: Demand, max_attempts: int) -> tuple[list[tuple[str, Entry]], int]:
        totals = self._shard_totals(max_attempts)
        ready = [shard for shard in range(self.shards) if totals[shard].ready]
        # Shards take turns as hosts do.
        if self._served.issuperset(ready):
            self._served = set()
        ready.sort(key=lambda shard: (shard in self._served, totals[shard].next_rank))
        claims: list[tuple[str, Entry]] = []
        while ready and (room := demand.limit - len(claims)):
            shares = _shares(room, [totals[shard].ready for shard in ready])
            # A host is in every shard, so under a limit for hosts each must know what the last one gave.
            if demand.max_per_host < demand.limit or demand.max_per_host in demand.taken.values():
                del shares[1:]
            asked, ready = dict(zip(ready, shares, strict=False)), ready[len(shares) :]
            found, failure = self._claim_from(asked, demand)
            claims += found
            if failure and not claims:
                raise failure
            if failure:
                break  # What is claimed already must reach the worker.
        unfinished = sum(each.ready + each.delayed + each.claimed for each in totals)
        if not unfinished and self.shards > 1:
            # Shards are read one by one: links may have reached an early one as their page left a late one.
            unfinished = sum(x.ready + x.delayed + x.claimed for x in self._shard_totals(max_attempts))
        return claims, max(unfinished, len(claims))

    def settle(self, ids: Sequence[str], outcome: Outcome, max_attempts: int) -> list[bool]:
        parts = _in_parts(
            (int(match[1]), match)
            for match in map(_CLAIM_ID.fullmatch, ids)
            if match and int(match[1]) < self.shards
        )
        replies = self.wire.run(
            self._step(shard, "settle", [match.group(2, 3) for match in matches], outcome, max_attempts)
            for shard, matches in parts
        )
        pairs = zip(parts, replies, strict=True)
        held = {match[0] for (_, matches), flags in pairs for match in itertools.compress(matches, flags)}
        return [id in held for id in ids]

    def totals(self, max_attempts: int) -> Totals:
        shards = self._shard_totals(max_attempts)
        return Totals(
            sum(each.ready + each.delayed for each in shards),
            sum(each.claimed for each in shards),
            sum(each.failed for each in shards),
            min((float(each.oldest) for each in shards if each.oldest), default=None),
        )

    def scan(self, shard: int, after: int, count: int, failed_only: bool = False) -> list[Entry]:
        packed = self.wire.call(self._step(shard, "scan", after, count, failed_only))
        return sorted(map(_decode_entry, packed), key=lambda entry: entry.number)[:count]

    def retry(self, shard: int, entries: Sequence[Entry]) -> None:
        self.wire.call(self._step(shard, "retry", [entry.key for entry in entries]))

    def drop(self, shard: int, entries: Sequence[Entry]) -> None:
        self.wire.call(self._step(shard, "drop", [entry.key for entry in entries]))

    def check_health(self) -> None:
        self._on_every_shard("check")

    def recover(self) -> None:
        cursors = dict.fromkeys(range(self.shards), "0")
        while cursors:
            replies = self.wire.run(self._step(shard, "rebuild", at) for shard, at in cursors.items())
            cursors = {shard: at.decode() for shard, at in zip(cursors, replies, strict=True) if at != b"0"}

    def tidy(self) -> None:
        """Redis expires the receipts itself."""

    def close(self) -> None:
        """The connections belong to the wire."""

    def _claim_from(
        self, shares: dict[int, int], demand: Demand
    ) -> tuple[list[tuple[str, Entry]], UrlseenError | None]:
        self._served.update(shares)
        replies = self.wire.attempt(
            self._step(shard, "claim", msgspec.structs.replace(demand, limit=share))
            for shard, share in shares.items()
        )
        claims, failure = [], None
        for shard, reply in zip(shares, replies, strict=True):
            if isinstance(reply, Exception):
                failure = self.wire.explain(reply)
                continue
            for entry in map(_decode_entry, reply):
                demand.taken[entry.host] = demand.taken.get(entry.host, 0) + 1
                claims.append((f"{shard}.{entry.key}.{entry.token}", entry))
        return claims, failure

    def _shard_totals(self, max_attempts: int) -> list[_ShardTotals]:
        return [_ShardTotals(*reply) for reply in self._on_every_shard("totals", max_attempts, LEASE_RAN_OUT)]

    def _on_every_shard(self, name: str, *arguments: Any) -> list[Any]:
        return self.wire.run(self._step(shard, name, *arguments) for shard in range(self.shards))

    def _step(self, shard: int, name: str, *arguments: Any) -> Command:
        return script(_QUEUE_LUA, self.keys(shard), name, msgspec.msgpack.encode(arguments))


def _in_parts(items: Iterable[tuple[int, Item]]) -> list[tuple[int, list[Item]]]:
    """Group items by their shards, no more together than one script should take."""
    by_shard = defaultdict(list)
    for shard, item in items:
        by_shard[shard].append(item)
    return [
        (shard, some[start : start + _ENTRIES_A_SCRIPT])
        for shard, some in by_shard.items()
        for start in range(0, len(some), _ENTRIES_A_SCRIPT)
    ]


def _shares(room: int, ready: list[int]) -> list[int]:
    """Divide `room` among the first shards, as evenly as what each has ready allows."""
    shares: list[int] = []
    later = sum(ready)
    for place, count in enumerate(ready):
        later -= count
        shares.append(min(count, max(-(-room // (len(ready) - place)), room - later)))
        if not (room := room - shares[-1]):
            break
    return shares
