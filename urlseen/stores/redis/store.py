"""Filters under a key prefix in Redis or Redis Cluster."""

import contextlib
import time
from contextlib import AbstractContextManager

from urlseen.stores.base import FilterData, OldQueue, Store
from urlseen.stores.redis.inbox import ClusterInbox, RedisInbox, SingleInbox
from urlseen.stores.redis.index import RedisIndex
from urlseen.stores.redis.receipts import RedisReceipts
from urlseen.stores.redis.records import MARKER, RedisRecords
from urlseen.stores.redis.upgrade import OldKeys
from urlseen_bloom.errors import Unavailable
from urlseen_bloom.manifest import Manifest
from urlseen_bloom.redis.bits import RedisBits
from urlseen_bloom.redis.confirmation import Confirmation
from urlseen_bloom.redis.layout import data_prefix
from urlseen_bloom.redis.meta import FORMAT_VERSION, Meta
from urlseen_bloom.redis.wire import Wire, command, script

# Keys of a creation or deletion that was cut short are swept once no copy could still be running.
_ABANDONED_SECONDS = 24 * 3600
_BEGIN_PARTITION = """
if redis.call('EXISTS', KEYS[1], KEYS[2]) == 2 then return end
redis.call('UNLINK', KEYS[1], KEYS[2])
redis.call('HSET', KEYS[1], ARGV[1], '')
redis.call('ZADD', KEYS[2], 0, ARGV[1])
"""


class RedisData(FilterData):
    inbox: RedisInbox

    def __init__(self, wire: Wire, confirmation: Confirmation, name: str, bits: RedisBits) -> None:
        super().__init__(bits)
        self._wire, self._confirmation, self._name, self._bits = wire, confirmation, name, bits
        is_cluster, inbox_keys = wire.address.is_cluster, [f"{shard}inbox" for shard in bits.shard_prefixes]
        self.fails_as_one = not is_cluster
        self.enqueues_wait_long = bool(wire.address.wait_aof or wire.address.wait_replicas)
        self.records = self._records = RedisRecords(
            wire, bits.shard_prefixes, None if is_cluster else inbox_keys[0]
        )
        self.inbox = (ClusterInbox if is_cluster else SingleInbox)(wire, inbox_keys, self._records)
        self.receipts = self._receipts = RedisReceipts(wire, f"{bits.key_prefix}receipts")
        self._old = OldKeys(wire, bits, self.inbox, self.receipts)
        self._has_new_format = False

    def recording(self, enqueues: bool) -> AbstractContextManager[object]:
        return self._confirmation.around() if enqueues else contextlib.nullcontext()

    def check_queue(self) -> None:
        if not self._has_new_format:
            self._raise_format(whatever_is_lost=False)
        records = self._records
        keys = (*records.values_keys, *records.marks_keys, *self.inbox.keys, self._receipts.key)
        if not all(self._wire.run(command("EXISTS", key) for key in keys)):
            self._bits.check_health()  # It may have been deleted just now.
            raise self._wire.lost("part of the queue")

    def old_queue(self) -> OldQueue | None:
        return self._old if self._old.exists() else None

    def recover(self) -> None:
        self._make_keys()
        self._raise_format(whatever_is_lost=True)
        self.inbox.accept_losses()

    def tidy(self) -> bool:
        return self.receipts.forget_expired()

    def _raise_format(self, whatever_is_lost: bool) -> None:
        """From then on a server of an earlier version stops, and the old keys wait to be moved over."""
        wire, bits = self._wire, self._bits
        if bits.format_version < FORMAT_VERSION:
            is_whole = all(wire.run(command("EXISTS", key) for key in self._old.keys_of(bits.format_version)))
            # The version is read after the keys, since another server may be moving them.
            if RedisBits.open(wire, self._name).format_version < FORMAT_VERSION:
                if not (is_whole or whatever_is_lost):
                    raise wire.lost("part of the queue")
                self._make_keys()
                bits.upgrade()
        self._has_new_format = True

    def _make_keys(self) -> None:
        """A partition that has lost one of its two keys is begun afresh, since each speaks of the other."""
        pairs = zip(self._records.values_keys, self._records.marks_keys, strict=True)
        self._wire.run(script(_BEGIN_PARTITION, pair, MARKER) for pair in pairs)
        self._wire.run([*self.inbox.made_if_missing(), command("ZADD", self._receipts.key, 0, MARKER)])

    def _open_index(self, kind: str) -> RedisIndex:
        return RedisIndex(self._wire, f"{self._bits.key_prefix}{kind}:")


class RedisStore(Store):
    def __init__(self, url: str) -> None:
        self._wire = Wire(url)
        self._confirmation = Confirmation(self._wire)
        self._prefix, self.shown = self._wire.address.prefix, self._wire.address.shown
        self._names_key, self._unnamed_key = f"{self._prefix}:filters", f"{self._prefix}:unnamed"

    def names(self) -> list[str]:
        names = sorted(name.decode() for name in self._wire.call(command("SMEMBERS", self._names_key)))
        uids = self._wire.run(Meta(self._prefix, name).read_uid() for name in names)
        return [name for name, uid in zip(names, uids, strict=True) if uid]

    def mark_deleted(self, name: str) -> None:
        if uid := self._unpublish(name):
            self._purge(name, uid)

    def warnings(self) -> list[str]:
        return self._wire.warnings()

    def close(self) -> None:
        self._wire.client.close()

    def _open(self, name: str) -> FilterData:
        return RedisData(self._wire, self._confirmation, name, RedisBits.open(self._wire, name))

    def _stage(self, name: str, manifest: Manifest) -> FilterData:
        now = time.time()
        for member in self._wire.call(
            command("ZRANGEBYSCORE", self._unnamed_key, 0, now - _ABANDONED_SECONDS)
        ):
            self._purge(*member.decode().split())
        self._wire.call(command("ZADD", self._unnamed_key, now, f"{name} {manifest.uid}"))
        data = RedisData(self._wire, self._confirmation, name, RedisBits.stage(self._wire, name, manifest))
        data.recover()  # From now on, a missing key is a lost one.
        return data

    def _publish(self, name: str, data: FilterData, counts: dict[int, int], replace: bool) -> str | None:
        listing = command("SADD", self._names_key, name)
        self._wire.call(listing)
        replaced = data.seen.bits.publish(counts, replace)
        # Listed again, since a deletion of the name may have come in between.
        self._wire.run([listing, command("ZREM", self._unnamed_key, f"{name} {data.seen.bits.load().uid}")])
        return replaced

    def _unpublish(self, name: str) -> str | None:
        uid, _ = self._wire.run([Meta(self._prefix, name).delete(), command("SREM", self._names_key, name)])
        return uid.decode() if uid else None

    def _purge(self, name: str, uid: str) -> None:
        member = f"{name} {uid}"
        with contextlib.suppress(Unavailable), self._wire.translated():
            self._wire.attempt([command("ZADD", self._unnamed_key, 0, member)])
            if self._wire.call(Meta(self._prefix, name).read_uid()) != uid.encode():
                for node in self._wire.primaries():
                    keys = list(node.scan_iter(f"{data_prefix(self._prefix, uid)}*", count=10_000))
                    self._wire.run(command("UNLINK", key.decode()) for key in keys)
            self._wire.call(command("ZREM", self._unnamed_key, member))
