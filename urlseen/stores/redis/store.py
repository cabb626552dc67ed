"""Filters under a key prefix in Redis or Redis Cluster."""

import contextlib
import time
from contextlib import AbstractContextManager

from urlseen.stores.base import FilterData, Store
from urlseen.stores.redis import upgrade
from urlseen.stores.redis.home import Home, made_if_missing
from urlseen.stores.redis.index import RedisIndex
from urlseen.stores.redis.interfaces import (
    ClusterEntries,
    RedisBlocks,
    RedisEntries,
    RedisHosts,
    RedisReceipts,
)
from urlseen.stores.redis.logs import Logs
from urlseen_bloom.errors import Unavailable
from urlseen_bloom.manifest import Manifest
from urlseen_bloom.redis.bits import RedisBits
from urlseen_bloom.redis.confirmation import confirmed
from urlseen_bloom.redis.layout import data_prefix
from urlseen_bloom.redis.meta import FORMAT_VERSION, Meta
from urlseen_bloom.redis.wire import Wire, command

# Keys of a creation or deletion that was cut short are swept once no copy could still be running.
_ABANDONED_SECONDS = 24 * 3600


class RedisData(FilterData):
    def __init__(self, wire: Wire, name: str, bits: RedisBits) -> None:
        super().__init__(bits)
        self._wire, self._name, self._bits = wire, name, bits
        self.fails_as_one = not wire.address.is_cluster
        home = Home(wire, f"{bits.shard_prefixes[0]}queue")
        self._logs = (
            None if self.fails_as_one else Logs(home, [f"{prefix}log" for prefix in bits.shard_prefixes])
        )
        self.entries = ClusterEntries(home, self._logs) if self._logs else RedisEntries(home)
        self.hosts, self.blocks = RedisHosts(home), RedisBlocks(home)
        self.receipts = RedisReceipts(wire, receipts_key := f"{bits.key_prefix}receipts")
        self._keys = [home.key, receipts_key, *(self._logs.keys if self._logs else ())]
        self._is_upgraded = False

    def recording(self, enqueues: bool) -> AbstractContextManager[object]:
        return confirmed(self._wire) if enqueues else contextlib.nullcontext()

    def transaction(self, durable: bool) -> AbstractContextManager[object]:
        return contextlib.nullcontext()

    def check_queue(self) -> None:
        if not self._is_upgraded:
            self._upgrade(whatever_is_lost=False)
        if not all(self._wire.run(command("EXISTS", key) for key in self._keys)):
            self._bits.check_health()  # It may have been deleted just now.
            raise self._wire.lost("part of the queue")

    def recover(self) -> None:
        self._wire.run(made_if_missing(key) for key in self._keys)
        self._upgrade(whatever_is_lost=True)

    def tidy(self) -> bool:
        if self._logs:
            self._logs.relay()
            self._logs.drop_finished()
        return self.receipts.forget_expired()

    def _upgrade(self, whatever_is_lost: bool) -> None:
        wire, bits = self._wire, self._bits
        shards = upgrade.old_shards(wire, bits)
        # The version is read after the shards, since another server may be moving them.
        if (
            bits.format_version < FORMAT_VERSION
            and RedisBits.open(wire, self._name).format_version < FORMAT_VERSION
        ):
            if len(shards) < len(bits.shard_prefixes) and not whatever_is_lost:
                raise wire.lost("part of the queue")
            wire.run(made_if_missing(key) for key in self._keys)
            bits.upgrade()
        if shards:
            upgrade.move(wire, bits, shards, self.entries, self.receipts)
        self._is_upgraded = True

    def _open_index(self, kind: str) -> RedisIndex:
        return RedisIndex(self._wire, f"{self._bits.key_prefix}{kind}:")


class RedisStore(Store):
    def __init__(self, url: str) -> None:
        self._wire = Wire(url)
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
        return RedisData(self._wire, name, RedisBits.open(self._wire, name))

    def _stage(self, name: str, manifest: Manifest) -> FilterData:
        now = time.time()
        for member in self._wire.call(
            command("ZRANGEBYSCORE", self._unnamed_key, 0, now - _ABANDONED_SECONDS)
        ):
            self._purge(*member.decode().split())
        self._wire.call(command("ZADD", self._unnamed_key, now, f"{name} {manifest.uid}"))
        data = RedisData(self._wire, name, RedisBits.stage(self._wire, name, manifest))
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
