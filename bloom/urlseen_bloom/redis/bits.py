"""A filter in Redis strings, shared by any number of servers without a lock."""

import contextlib
import itertools
import logging
import mmap
import time
from collections.abc import Iterable
from typing import Any, NamedTuple

from bitarray import bitarray

from urlseen_bloom import flags, kernel
from urlseen_bloom.bits import Attachment, Bits, Stale
from urlseen_bloom.errors import Unavailable, UnknownFilter, UrlseenError
from urlseen_bloom.local import GONE
from urlseen_bloom.lock import NoLock
from urlseen_bloom.manifest import Counts, Layer, Manifest
from urlseen_bloom.redis.bitfields import Commands, Native, Scripted
from urlseen_bloom.redis.layout import LayerLayout, choose_tags, data_prefix
from urlseen_bloom.redis.meta import FORMAT_VERSION, Counters, Meta, Reading
from urlseen_bloom.redis.segments import Segments, read_marker
from urlseen_bloom.redis.wire import InDoubt, Wire, command
from urlseen_bloom.sizing import HASHES

log = logging.getLogger("urlseen")

AUDIT_SECONDS = 1.0
_SEGMENTS_AN_AUDIT = 60
# Three cells rule out nearly every new key, so the other seven are read only for the rest.
_FIRST_CELLS = 3
_TOO_FEW_FOR_TWO_TRIPS = 16
_CACHE_BYTES = 32 * 1024 * 1024


class _Known(NamedTuple):
    """What this process last learnt. Threads swap it whole."""

    manifest: Manifest
    counters: Counters
    cache: mmap.mmap
    """Keys that are known to be in the filter, so that their repeats need not reach Redis."""
    disturbances: int


class RedisBits(Bits):
    lock = NoLock()

    def __init__(self, wire: Wire, name: str, manifest: Manifest, tags: list[str], version: int) -> None:
        self.format_version = version
        self._wire, self._name, self._tags = wire, name, tags
        self._meta = Meta(wire.address.prefix, name)
        self.key_prefix = data_prefix(wire.address.prefix, manifest.uid)
        self.shard_prefixes = [f"{self.key_prefix}{{{tag}}}:" for tag in tags]
        self._segments = Segments(wire, manifest.uid, self.shard_prefixes)
        self._marker = self._segments.marker
        self._known = _Known(manifest, {}, _empty_cache(), wire.disturbances)
        self._layouts: dict[Layer, LayerLayout] = {}
        self._missing: set[str] = set()
        self._audits = itertools.count()
        self._audited_at = -AUDIT_SECONDS

    @classmethod
    def open(cls, wire: Wire, name: str) -> "RedisBits":
        reading = Reading(wire.call(Meta(wire.address.prefix, name).read()))
        if not reading.uid:
            raise FileNotFoundError(name)
        return cls(wire, name, reading.manifest, reading.tags(), reading.version)

    @classmethod
    def stage(cls, wire: Wire, name: str, manifest: Manifest) -> "RedisBits":
        bits = cls(wire, name, manifest, choose_tags(manifest.uid, wire.address.is_cluster), FORMAT_VERSION)
        bits._segments.begin()
        for layer in manifest.layers:
            bits._segments.allocate(bits._layout(layer))
        return bits

    def load(self) -> Manifest:
        return self._known.manifest

    def counts(self, manifest: Manifest) -> Counts:
        reading = self._refresh()
        if reading.manifest != manifest:
            raise Stale
        return {layer.id: reading.count(layer.id) for layer in manifest.layers}

    def swap(self, old: Manifest, new: Manifest) -> None:
        self.counts(old)  # Spares a stale caller the allocation.
        added = set(new.layers) - set(old.layers)
        for layer in added:
            self._segments.allocate(self._layout(layer))
        swapped = self._wire.call(self._meta.swap(old, new))
        self._refresh()
        now = self.load()
        live = {(layer.id, layer.blocks) for layer in now.layers}
        for layer in (*old.layers, *added):
            # Expired, or proposed by us while another server took the id for a different size.
            if (layer.id, layer.blocks) not in live and layer.id < now.next_layer_id:
                self._segments.free(self._layout(layer))
        if not swapped:
            raise Stale

    def find_new(self, manifest: Manifest, digests: bytes, first_only: bool, skip: int = 0) -> bytes:
        if self._missing or time.monotonic() > self._audited_at + AUDIT_SECONDS:
            self.check_health()
        known, new = self._known, kernel.find_new(digests, [], False, first_only)
        # Any server may forget a key of a removable filter at any time, so those are never cached.
        if uses_cache := not (manifest.shape.removable or skip):
            new = flags.opposite(flags.either(flags.opposite(new), kernel.cached(digests, known.cache)))
        rows, layers = flags.flagged(new), manifest.layers[skip:]
        first = HASHES if len(rows) <= _TOO_FEW_FOR_TWO_TRIPS else _FIRST_CELLS
        suspects = self._probe(
            manifest, digests, dict.fromkeys(layers, rows), (0, first), check_manifest=True
        )
        if first < HASHES:
            suspects = self._probe(manifest, digests, suspects, (first, HASHES))
        if self._known.cache is not known.cache:
            raise Stale  # What the cache answered may no longer be true.
        held = list(itertools.chain(*suspects.values()))
        if uses_cache:
            kernel.cache(flags.at(digests, held), known.cache)
        return flags.without(new, held)

    def reserve(self, manifest: Manifest, wanted: int, limit: int) -> bool:
        answer: int = self._wire.call(self._meta.reserve(manifest, wanted, limit))
        if answer < 0:
            self._refresh()
            raise Stale
        return answer == 1

    def refund(self, layer: Layer, count: int) -> None:
        if count:
            self._wire.call(self._meta.refund(self.load().uid, layer.id, count))

    def insert(self, manifest: Manifest, digests: bytes, new: bytes, attachment: Attachment | None) -> bytes:
        layer, cache = manifest.layers[-1], self._known.cache
        rows, layout = flags.flagged(new), self._layout(layer)
        writes: Commands
        if attachment or manifest.shape.removable:
            writes = Scripted(layout, digests, rows, "add", attachment)
        else:
            writes = Native(layout, digests, rows, write=True)
        # The manifest must be read after the writes. Only a single Redis keeps a pipeline in order.
        before, reads = self._known, [] if self._wire.address.is_cluster else [self._meta.read()]
        replies = self._wire.attempt(itertools.chain(writes, reads))
        reading = replies.pop() if reads else None
        believed = self._believed(replies)
        lost = writes.held(believed)
        if all(believed):
            kernel.cache(flags.only(digests, new), cache)
        else:
            self._after_failed_writes(layer, writes, replies, must_succeed=attachment is not None)
        # The bits are set, so from here an error would make the retry hear "seen".
        with contextlib.suppress(UrlseenError):
            self.refund(layer, len(lost))
            if all(believed) and isinstance(reading, list):
                self._learn(before, reading)
            else:
                self._refresh()
        return flags.without(new, lost)

    def remove(self, layer: Layer, digests: bytes) -> bytes:
        count = len(digests) // kernel.DIGEST_BYTES
        writes = Scripted(self._layout(layer), digests, range(count), "remove")
        # A reply without the marker is from a layer that has just expired.
        return flags.opposite(
            flags.without(b"\1" * count, writes.held(self._believed(self._wire.run(writes))))
        )

    def read_blocks(self, layer: Layer, first: int, count: int) -> bytes:
        layout = self._layout(layer)
        blocks = bitarray(count * layout.block_bytes * 8)
        for key, start, part in layout.overlapping(first, count):
            end = start + part.stop - part.start - 1
            data, marker = self._wire.run([command("GETRANGE", key, start, end), read_marker(key)])
            if marker == [self._marker]:
                own = bitarray(buffer=memoryview(blocks)[part])
                own |= bitarray(buffer=data)  # A border block is in two shards.
            else:
                self._account_for({key})
        return blocks.tobytes()

    def write_blocks(self, layer: Layer, first: int, data: bytes) -> None:
        layout = self._layout(layer)
        for key, start, part in layout.overlapping(first, len(data) // layout.block_bytes):
            self._wire.call(command("SETRANGE", key, start, data[part]))

    def publish(self, counts: Counts, replace: bool) -> str | None:
        old = self._wire.call(self._meta.publish(self.load(), self._tags, counts, replace))
        if old == 0:
            raise FileExistsError(self._name)
        return old.decode() if old else None

    def check_health(self) -> None:
        """Look for the manifest, for whatever was missing, and in turn for a segment of every shard."""
        self._refresh()
        manifest, turn = self.load(), next(self._audits)
        keys = set(self._missing)
        for layer in manifest.layers:
            segments = self._layout(layer).segments
            step = max(len(segments) // _SEGMENTS_AN_AUDIT, 1)
            keys.update(segment.key for segment in segments[turn % step :: step])
        if missing := self._segments.missing(keys):
            self._account_for(missing)
        self._missing = set()
        self._audited_at = time.monotonic()

    def upgrade(self) -> None:
        """Mark the filter with today's format, so that a server of an older one stops."""
        self._wire.call(self._meta.upgrade(self.load().uid))

    def sync(self) -> None:
        """Redis's own persistence settings decide."""

    def close(self) -> None:
        """The connections belong to the wire."""

    def _layout(self, layer: Layer) -> LayerLayout:
        if (layout := self._layouts.get(layer)) is None:
            layout = LayerLayout(self.load(), layer, self.shard_prefixes)
            live = self.load().layers
            self._layouts = {x: kept for x, kept in self._layouts.items() if x in live} | {layer: layout}
        return layout

    def _account_for(self, missing: set[str]) -> None:
        """Raise if these segments are lost. Make anew those that a promoted replica never received."""
        self._missing = missing
        layouts = {layer: self._layout(layer) for layer in self.load().layers}
        behind = {layer: self._segments.shards_behind(layout) for layer, layout in layouts.items()}
        self._refresh()  # A layer that has just expired is off the rosters too.
        for layer in self.load().layers:
            if behind.get(layer):
                self._warn_of_going_back()
                self._segments.allocate(layouts[layer], behind[layer])
        # A second look, since another server may have made them before we read the rosters.
        if missing := self._segments.missing(missing):
            self._refresh()
            missing &= {x.key for layer in self.load().layers for x in self._layout(layer).segments}
        self._missing = missing
        if missing:
            raise self._wire.lost(f"part of the filter {self._name!r}")

    def _probe(
        self,
        manifest: Manifest,
        digests: bytes,
        rows: dict[Layer, list[int]],
        cells: tuple[int, int],
        check_manifest: bool = False,
    ) -> dict[Layer, list[int]]:
        """Return, of each layer's `rows`, those whose range of `cells` is all set there."""
        reads = {
            layer: Native(self._layout(layer), digests, own, cells) for layer, own in rows.items() if own
        }
        before = self._known
        replies = iter(self._wire.run(itertools.chain([self._meta.read()] * check_manifest, *reads.values())))
        if check_manifest and self._learn(before, next(replies)).manifest != manifest:
            raise Stale
        suspects = {}
        for layer, read in reads.items():
            believed = self._believed(itertools.islice(replies, len(read)))
            if not all(believed):
                self._account_for({segment.key for segment in self._layout(layer).segments})
                raise Stale
            if held := read.held(believed):
                suspects[layer] = held
        return suspects

    def _believed(self, replies: Iterable[Any]) -> list[list[int] | None]:
        """Put None in the place of each failure, and of each reply from a string without our marker."""
        return [x if isinstance(x, list) and x[0] == self._marker else None for x in replies]

    def _after_failed_writes(
        self, layer: Layer, writes: Commands, replies: list[Any], must_succeed: bool
    ) -> None:
        """Raise if that is safe. If some bits may be set it is not: the caller must hear "new" instead."""
        done = list(map(bool, self._believed(replies)))
        failed = [reply for reply, is_done in zip(replies, done, strict=True) if not is_done]
        if must_succeed or (not any(done) and not any(isinstance(x, InDoubt) for x in failed)):
            # Or each retry of a request that is refused would use up more of the layer.
            refused = (not x and not isinstance(y, InDoubt) for x, y in zip(done, replies, strict=True))
            with contextlib.suppress(UrlseenError):
                self.refund(layer, writes.keys_in(refused))
            if isinstance(failed[0], Exception):
                raise self._wire.explain(failed[0])
            self._account_for({segment.key for segment in self._layout(layer).segments})
            raise Unavailable(f"Redis at {self._wire.address.shown} changed during the request; try again")
        # Setting is safe to repeat, as long as its reply is not believed.
        self._wire.attempt(itertools.compress(writes, (not is_done for is_done in done)))

    def _refresh(self) -> Reading:
        before = self._known
        return self._learn(before, self._wire.call(self._meta.read()))

    def _learn(self, before: _Known, reply: list[bytes]) -> Reading:
        """Take in a reading. `before` is what was known when it was asked for, so it cannot be newer."""
        reading, old = Reading(reply), before.manifest
        if not reading.uid and not reading.is_deleted:
            raise self._wire.lost(f"the filter {self._name!r}")
        if reading.uid != old.uid:
            raise UnknownFilter(GONE)
        manifest = reading.manifest
        if went_back := reading.is_behind(old, before.counters):
            self._warn_of_going_back()
            if len(self._tags) > 1:
                # The other nodes still hold those keys. Uncounted, they would overfill their layers.
                self._wire.call(self._meta.catch_up(old, before.counters))
        current, disturbances = self._known, self._wire.disturbances
        expired = current.manifest.layers[:1] != manifest.layers[:1]
        trusted = not expired and disturbances == current.disturbances
        if went_back or manifest.version >= current.manifest.version:
            cache = current.cache if trusted else _empty_cache()
            self._known = _Known(manifest, reading.counters, cache, disturbances)
        return reading

    def _warn_of_going_back(self) -> None:
        self._wire.disturbances += 1
        log.warning(
            "Redis at %s went back to older data, as after a failover or a crash; "
            "URLs that filter %r recorded last may count as new again",
            self._wire.address.shown,
            self._name,
        )


def _empty_cache() -> mmap.mmap:
    """A mapping takes memory only as it fills."""
    return mmap.mmap(-1, _CACHE_BYTES, mmap.MAP_PRIVATE)
