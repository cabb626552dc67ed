"""The Redis hash that holds a filter's manifest and counts."""

import functools

import msgspec

from urlseen_bloom.errors import DataLost
from urlseen_bloom.manifest import Counts, Manifest
from urlseen_bloom.redis.wire import Command, command, script

FORMAT_VERSION = 3
_TOMBSTONE_SECONDS = 30 * 24 * 3600
_decode_manifest = msgspec.json.Decoder(Manifest).decode

Counters = dict[str, int]
"""The fields `added:ID` and `removed:ID`. They fall only if Redis goes back to older data."""

_RESERVE = """
local fields = redis.call('HMGET', KEYS[1], 'stamp', 'added:' .. ARGV[2], 'removed:' .. ARGV[2])
local stamp, added, removed = unpack(fields)
if stamp ~= ARGV[1] then return -1 end
if (added or 0) - (removed or 0) + ARGV[3] > tonumber(ARGV[4]) then return 0 end
redis.call('HINCRBY', KEYS[1], 'added:' .. ARGV[2], ARGV[3])
return 1
"""
_REFUND = """
local uid, added = unpack(redis.call('HMGET', KEYS[1], 'uid', 'added:' .. ARGV[2]))
if uid == ARGV[1] and added then redis.call('HINCRBY', KEYS[1], 'removed:' .. ARGV[2], ARGV[3]) end
"""
_SWAP = """
if redis.call('HGET', KEYS[1], 'stamp') ~= ARGV[1] then return 0 end
redis.call('HSET', KEYS[1], 'stamp', ARGV[2], 'manifest', ARGV[3])
for n = 4, #ARGV do redis.call('HDEL', KEYS[1], 'added:' .. ARGV[n], 'removed:' .. ARGV[n]) end
return 1
"""
_CATCH_UP = """
local uid, version = (redis.call('HGET', KEYS[1], 'stamp') or ''):match('(.*):(.*)')
if uid ~= ARGV[1] then return end
if version - ARGV[2] < 0 then
  redis.call('HSET', KEYS[1], 'stamp', uid .. ':' .. ARGV[2], 'manifest', ARGV[3])
end
for n = 4, #ARGV, 2 do
  if (redis.call('HGET', KEYS[1], ARGV[n]) or 0) - ARGV[n + 1] < 0 then
    redis.call('HSET', KEYS[1], ARGV[n], ARGV[n + 1])
  end
end
"""
# The first write must be one that a full Redis refuses: it lets a script finish once it has written.
_PUBLISH = """
local old = redis.call('HGET', KEYS[1], 'uid')
if old and ARGV[1] == '0' then return 0 end
redis.call('HSET', KEYS[1], 'format', '')
redis.call('DEL', KEYS[1])
redis.call('HSET', KEYS[1], unpack(ARGV, 2))
return old
"""
_UPGRADE = """
if redis.call('HGET', KEYS[1], 'uid') == ARGV[1] then redis.call('HSET', KEYS[1], 'format', ARGV[2]) end
"""
# A tombstone lets running servers tell a deleted filter from a lost one.
_DELETE = """
local old = redis.call('HGET', KEYS[1], 'uid')
redis.call('DEL', KEYS[1])
redis.call('HSET', KEYS[1], 'deleted', 1)
redis.call('EXPIRE', KEYS[1], ARGV[1])
return old
"""


class Meta:
    """Commands on the hash."""

    def __init__(self, prefix: str, name: str) -> None:
        self.key = f"{prefix}:filter:{name}"

    def read(self) -> Command:
        return command("HGETALL", self.key)

    def read_uid(self) -> Command:
        return command("HGET", self.key, "uid")

    def reserve(self, manifest: Manifest, wanted: int, limit: int) -> Command:
        return script(_RESERVE, [self.key], _stamp(manifest), manifest.layers[-1].id, wanted, limit)

    def refund(self, uid: str, layer_id: int, count: int) -> Command:
        return script(_REFUND, [self.key], uid, layer_id, count)

    def swap(self, old: Manifest, new: Manifest) -> Command:
        dropped = {layer.id for layer in old.layers} - {layer.id for layer in new.layers}
        return script(_SWAP, [self.key], _stamp(old), _stamp(new), msgspec.json.encode(new), *dropped)

    def catch_up(self, manifest: Manifest, counters: Counters) -> Command:
        """Put back a manifest and counters, where the stored ones are older."""
        encoded = msgspec.json.encode(manifest)
        pairs = (str(x) for pair in counters.items() for x in pair)
        return script(_CATCH_UP, [self.key], manifest.uid, manifest.version, encoded, *pairs)

    def publish(self, manifest: Manifest, tags: list[str], counts: Counts, replace: bool) -> Command:
        fields: dict[str, str | bytes | int] = {
            "format": FORMAT_VERSION,
            "uid": manifest.uid,
            "stamp": _stamp(manifest),
            "manifest": msgspec.json.encode(manifest),
            "tags": " ".join(tags),
            **{f"added:{layer_id}": count for layer_id, count in counts.items()},
        }
        return script(_PUBLISH, [self.key], int(replace), *(x for pair in fields.items() for x in pair))

    def upgrade(self, uid: str) -> Command:
        return script(_UPGRADE, [self.key], uid, FORMAT_VERSION)

    def delete(self) -> Command:
        return script(_DELETE, [self.key], _TOMBSTONE_SECONDS)


class Reading:
    """What `Meta.read` answered."""

    def __init__(self, reply: list[bytes]) -> None:
        self._fields = {name.decode(): value for name, value in zip(reply[::2], reply[1::2], strict=True)}
        self.is_deleted = "deleted" in self._fields
        self.uid = self._fields.get("uid", b"").decode()
        self.version = int(self._fields["format"]) if self.uid else FORMAT_VERSION
        if self.version > FORMAT_VERSION:
            raise DataLost.newer("the filter in Redis", self.version, FORMAT_VERSION)
        self.counters: Counters = {name: int(value) for name, value in self._fields.items() if ":" in name}

    @functools.cached_property
    def manifest(self) -> Manifest:
        return _decode_manifest(self._fields["manifest"])

    def tags(self) -> list[str]:
        return self._fields["tags"].decode().split()

    def count(self, layer_id: int) -> int:
        return max(self.counters.get(f"added:{layer_id}", 0) - self.counters.get(f"removed:{layer_id}", 0), 0)

    def is_behind(self, manifest: Manifest, counters: Counters) -> bool:
        if self.manifest.version != manifest.version:
            return self.manifest.version < manifest.version
        return any(self.counters.get(name, 0) < value for name, value in counters.items())


def _stamp(manifest: Manifest) -> str:
    return f"{manifest.uid}:{manifest.version}"
