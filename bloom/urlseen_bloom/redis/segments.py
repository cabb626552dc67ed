"""Making, freeing and looking for the Redis strings that hold a filter's bits.

Each shard keeps a roster: a set that names a layer once its segments are made. Being in their slot, the
roster goes back in time with them, but is not evicted with them. So a missing segment that the roster does
not name was never on this node, which has taken over from one that was ahead; any other was lost.
"""

from collections.abc import Collection, Iterable

from urlseen_bloom.redis.layout import MARKER_BYTES, LayerLayout
from urlseen_bloom.redis.wire import Command, Wire, command, script

# In every roster from the filter's creation on, so one that was evicted and begun again is not believed.
_COMPLETE = "complete"

# A write to a missing segment makes a string without the marker. Nobody was told of its bits, so they go.
# With the first line, a full Redis refuses the whole script.
_ALLOCATE = """#!lua
if redis.call('BITFIELD_RO', KEYS[1], 'GET', 'i64', 0)[1] == tonumber(ARGV[1]) then return end
redis.call('DEL', KEYS[1])
redis.call('BITFIELD', KEYS[1], 'SET', 'u1', ARGV[2], 0, 'SET', 'i64', 0, ARGV[1])
"""


class Segments:
    def __init__(self, wire: Wire, uid: str, shard_prefixes: list[str]) -> None:
        self.marker = int(uid, 16) | 1
        self._wire = wire
        self._rosters = [f"{prefix}layers" for prefix in shard_prefixes]

    def begin(self) -> None:
        self._wire.run(command("SADD", roster, _COMPLETE) for roster in self._rosters)

    def allocate(self, layout: LayerLayout, shards: Collection[int] | None = None) -> None:
        """Give each segment its full length and its marker. Safe to repeat, and to race."""
        shards = range(len(self._rosters)) if shards is None else shards
        for key, _, blocks, shard in layout.segments:
            if shard in shards:
                last_bit = (MARKER_BYTES + blocks * layout.block_bytes) * 8 - 1
                # One at a time, so that others' commands get in between.
                self._wire.call(script(_ALLOCATE, [key], self.marker, last_bit))
        self._wire.run(command("SADD", self._rosters[shard], layout.name) for shard in shards)

    def free(self, layout: LayerLayout) -> None:
        self._wire.run(command("UNLINK", segment.key) for segment in layout.segments)
        self._wire.run(command("SREM", roster, layout.name) for roster in self._rosters)

    def missing(self, keys: Iterable[str]) -> set[str]:
        keys = list(keys)
        markers = self._wire.run(map(read_marker, keys))
        return {key for key, marker in zip(keys, markers, strict=True) if marker != [self.marker]}

    def shards_behind(self, layout: LayerLayout) -> set[int]:
        """Return the shards that have gone back to before the layer was made."""
        replies = self._wire.run(command("SMISMEMBER", x, _COMPLETE, layout.name) for x in self._rosters)
        return {shard for shard, reply in enumerate(replies) if reply == [1, 0]}


def read_marker(key: str) -> Command:
    return command("BITFIELD_RO", key, "GET", "i64", 0)
