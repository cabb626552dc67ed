"""The Redis hash that holds a filter's manifest and counts."""

import msgspec

from urlseen_bloom.errors import DataLost
from urlseen_bloom.manifest import Counts, Manifest
from urlseen_bloom.redis.wire import Command, command, script

FORMAT_VERSION = 1
_TOMBSTONE_SECONDS = 30 * 24 * 3600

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
# The first write must be one that a full Redis refuses: it lets a script finish once it has written.
_PUBLISH = """
local old = redis.call('HGET', KEYS[1], 'uid')
if old and ARGV[1] == '0' then return 0 end
redis.call('HSET', KEYS[1], 'format', '')
redis.call('DEL', KEYS[1])
redis.call('HSET', KEYS[1], unpack(ARGV, 2))
return old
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
        return script(_RESERVE, [self.key], stamp(manifest), manifest.layers[-1].id, wanted, limit)

    def refund(self, uid: str, layer_id: int, count: int) -> Command:
        return script(_REFUND, [self.key], uid, layer_id, count)

    def swap(self, old: Manifest, new: Manifest) -> Command:
        dropped = {layer.id for layer in old.layers} - {layer.id for layer in new.layers}
        return script(_SWAP, [self.key], stamp(old), stamp(new), msgspec.json.encode(new), *dropped)

    def publish(self, manifest: Manifest, tags: list[str], counts: Counts, replace: bool) -> Command:
        fields: dict[str, str | bytes | int] = {
            "format": FORMAT_VERSION,
            "uid": manifest.uid,
            "stamp": stamp(manifest),
            "manifest": msgspec.json.encode(manifest),
            "tags": " ".join(tags),
            **{f"added:{layer_id}": count for layer_id, count in counts.items()},
        }
        return script(_PUBLISH, [self.key], int(replace), *(x for pair in fields.items() for x in pair))

    def delete(self) -> Command:
        return script(_DELETE, [self.key], _TOMBSTONE_SECONDS)


class Reading:
    """What `Meta.read` answered."""

    def __init__(self, reply: list[bytes]) -> None:
        self._fields = {name.decode(): value for name, value in zip(reply[::2], reply[1::2], strict=True)}
        self.is_deleted = "deleted" in self._fields
        self.uid = self._fields.get("uid", b"").decode()
        self.stamp = self._fields.get("stamp", b"").decode()
        if self.uid and (version := int(self._fields["format"])) != FORMAT_VERSION:
            raise DataLost.newer("the filter in Redis", version, FORMAT_VERSION)

    def manifest(self) -> Manifest:
        return msgspec.json.decode(self._fields["manifest"], type=Manifest)

    def tags(self) -> list[str]:
        return self._fields["tags"].decode().split()

    def added(self, layer_id: int) -> int:
        """Return how many keys a layer has ever taken. It falls only if Redis goes back to older data."""
        return int(self._fields.get(f"added:{layer_id}", 0))

    def count(self, layer_id: int) -> int:
        return max(self.added(layer_id) - int(self._fields.get(f"removed:{layer_id}", 0)), 0)


def stamp(manifest: Manifest) -> str:
    return f"{manifest.uid}:{manifest.version}"
