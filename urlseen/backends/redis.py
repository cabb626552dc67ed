"""Filters under a key prefix in Redis or Redis Cluster."""

import contextlib
import time

from urlseen.backends.base import Backend, Parts
from urlseen.index.redis import RedisIndex
from urlseen.queue.redis import RedisLedger
from urlseen_bloom.bloom import Bloom
from urlseen_bloom.errors import Unavailable
from urlseen_bloom.manifest import Manifest
from urlseen_bloom.redis.layout import data_prefix
from urlseen_bloom.redis.meta import Meta
from urlseen_bloom.redis.store import RedisStore
from urlseen_bloom.redis.wire import Wire, command

# Keys of a creation or deletion that was cut short are swept once no copy could still be running.
_ABANDONED_SECONDS = 24 * 3600


class RedisBackend(Backend):
    def __init__(self, url: str) -> None:
        self._wire = Wire(url)
        self._prefix, self.shown = self._wire.address.prefix, self._wire.address.shown
        self._names_key, self._unnamed_key = f"{self._prefix}:filters", f"{self._prefix}:unnamed"

    def names(self) -> list[str]:
        names = sorted(name.decode() for name in self._wire.call(command("SMEMBERS", self._names_key)))
        uids = self._wire.run(Meta(self._prefix, name).read_uid() for name in names)
        return [name for name, uid in zip(names, uids, strict=True) if uid]

    def warnings(self) -> list[str]:
        return self._wire.warnings()

    def close(self) -> None:
        self._wire.client.close()

    def _open(self, name: str) -> Parts:
        return self._parts(RedisStore.open(self._wire, name))

    def _stage(self, name: str, manifest: Manifest) -> Parts:
        now = time.time()
        for member in self._wire.call(
            command("ZRANGEBYSCORE", self._unnamed_key, 0, now - _ABANDONED_SECONDS)
        ):
            self._purge(*member.decode().split())
        self._wire.call(command("ZADD", self._unnamed_key, now, f"{name} {manifest.uid}"))
        parts = self._parts(RedisStore.stage(self._wire, name, manifest))
        parts.ledger.recover()  # From now on, a missing shard is a lost one.
        return parts

    def _publish(self, name: str, parts: Parts, counts: dict[int, int], replace: bool) -> str | None:
        listing = command("SADD", self._names_key, name)
        self._wire.call(listing)
        replaced = parts.bloom.store.publish(counts, replace)
        # Listed again, since a deletion of the name may have come in between.
        self._wire.run(
            [listing, command("ZREM", self._unnamed_key, f"{name} {parts.bloom.store.load().uid}")]
        )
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

    def _parts(self, store: RedisStore) -> Parts:
        bloom = Bloom(store)
        return Parts(
            bloom,
            RedisLedger(self._wire, bloom, store),
            lambda kind: RedisIndex(self._wire, f"{store.key_prefix}{kind}:"),
        )
