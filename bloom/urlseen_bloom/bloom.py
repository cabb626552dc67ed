"""The seen set: the Bloom filter's logic, written once for wherever its bits are kept."""

import contextlib
import time
from collections.abc import Callable
from typing import Any, NamedTuple

from urlseen_bloom.bits import Attachment, Bits, Stale
from urlseen_bloom.errors import UrlseenError
from urlseen_bloom.flags import either, only, scatter
from urlseen_bloom.manifest import Counts, Manifest


class Reservation(NamedTuple):
    """Keys that were found to be new, and have room in the manifest's last layer."""

    manifest: Manifest
    digests: bytes
    new: bytes


class Bloom:
    """Of all callers that add one key, exactly one hears "new". After a fault more may; never none.

    Reading never waits for the lock, so it goes on while a writer is stopped.
    """

    def __init__(self, bits: Bits, clock: Callable[[], float] = time.time) -> None:
        self.bits = bits
        self.clock = clock

    def check(self, digests: bytes, first_only: bool = False) -> bytes:
        """Flag the new keys, recording nothing."""
        while True:
            try:
                return self.bits.find_new(self._unexpired(self.clock()), digests, first_only)
            except Stale:
                continue

    def add(self, digests: bytes, after_layer: int = -1) -> bytes:
        """Record the keys, and flag those that were new."""
        with self.bits.lock:
            return self.insert(self.reserve(digests, after_layer))

    def reserve(self, digests: bytes, after_layer: int = -1) -> Reservation:
        """Find the keys that no layer after the id `after_layer` holds, and make room for them.

        They are counted before they are set, so that neither a crash nor a race overfills a layer.
        Hold the lock from here until `insert` or `cancel`.
        """
        bits = self.bits
        while True:
            try:
                now = self.clock()
                manifest = self._unexpired(now)
                skip = sum(x.id <= after_layer for x in manifest.layers) if after_layer >= 0 else 0
                new = bits.find_new(manifest, digests, True, skip)
                wanted = new.count(1)
                if not wanted or self._take_room(manifest, wanted, now):
                    return Reservation(manifest, digests, new)
                bits.swap(manifest, manifest.grown(bits.counts(manifest), wanted, now))
            except Stale:
                continue

    def cancel(self, reservation: Reservation) -> None:
        if count := reservation.new.count(1):
            with contextlib.suppress(UrlseenError):
                self.bits.refund(reservation.manifest.layers[-1], count)

    def insert(self, reservation: Reservation, attachment: Attachment | None = None) -> bytes:
        """Set the bits of the new keys. Flag those that no other caller has won meanwhile."""
        manifest, digests, new = reservation
        if 1 not in new:
            return new
        won = self.bits.insert(manifest, digests, new, attachment)
        try:
            if self.bits.load().next_layer_id != manifest.next_layer_id:
                # A layer was added while we wrote, and others may be winning the same keys there. Race them.
                return scatter(won, self.add(only(digests, won), manifest.layers[-1].id))
        except UrlseenError:
            pass  # The bits are set, so an error would make the retry hear "seen".
        return won

    def remove(self, digests: bytes) -> bytes:
        """Forget keys of a counting filter, and flag those that it held."""
        with self.bits.lock:
            held = bytes(len(self.check(digests)))
            for layer in self.bits.load().layers:
                removed = self.bits.remove(layer, digests)
                self.bits.refund(layer, removed.count(1))
                held = either(held, removed)
            return held

    def require_room(self, wanted: int) -> None:
        """Raise if a filter that may not grow would refuse this many new keys."""
        manifest, counts = self.state()
        manifest.require_room(counts, wanted)

    def state(self) -> tuple[Manifest, Counts]:
        """Return the manifest and counts as of now."""
        while True:
            with contextlib.suppress(Stale):
                manifest = self._unexpired(self.clock())
                return manifest, self.bits.counts(manifest)

    def relabel(self, **labels: Any) -> None:
        with self.bits.lock:
            while True:
                with contextlib.suppress(Stale):
                    old = self.bits.load()
                    return self.bits.swap(old, old.changed(labels=old.labels | labels))

    def _unexpired(self, now: float) -> Manifest:
        """Return the manifest without its expired layers, and free those unless another holds the lock."""
        bits = self.bits
        manifest = bits.load()
        if (aged := manifest.aged(now)) is manifest or not bits.lock.acquire(blocking=False):
            return aged
        try:
            manifest = bits.load()
            while (aged := manifest.aged(now)) is not manifest:
                bits.swap(manifest, aged)
                manifest = aged
            return manifest
        finally:
            bits.lock.release()

    def _take_room(self, manifest: Manifest, wanted: int, now: float) -> bool:
        if manifest.open_layer(now) is None:
            return False
        counts = {} if manifest.shape.grow else self.bits.counts(manifest)
        return self.bits.reserve(manifest, wanted, manifest.limit(counts))
