"""The Bloom filter's logic, written once for every store."""

import contextlib
import time
from collections.abc import Callable
from typing import Any, TypeVar

from urlseen_bloom.errors import UrlseenError
from urlseen_bloom.flags import either, only, scatter
from urlseen_bloom.manifest import Counts, Manifest
from urlseen_bloom.store import Journal, Stale, Store

Result = TypeVar("Result")


class Bloom:
    """Of all callers that add one key, exactly one hears "new". After a fault more may; never none."""

    def __init__(self, store: Store, clock: Callable[[], float] = time.time) -> None:
        self.store = store
        self.clock = clock

    def check(self, digests: bytes, first_only: bool = False) -> bytes:
        """Flag the new keys, recording nothing."""
        return self._under_manifest(lambda manifest: self.store.find_new(manifest, digests, first_only))

    def add(self, digests: bytes, journal: Journal | None = None, after_layer: int = -1) -> bytes:
        """Record the keys and flag those that were new, judging by the layers after the id `after_layer`."""
        store = self.store
        with store.lock:
            while True:
                try:
                    now = self.clock()
                    manifest = self._current(now)
                    skip = sum(x.id <= after_layer for x in manifest.layers) if after_layer >= 0 else 0
                    new = store.find_new(manifest, digests, True, skip)
                    wanted = new.count(1)
                    if not wanted:
                        if journal:
                            journal.write(new)
                        return new
                    if self._reserve(manifest, wanted, now):
                        return self._insert(manifest, digests, new, journal)
                    store.swap(manifest, manifest.grown(store.counts(manifest), wanted, now))
                except Stale:
                    continue

    def remove(self, digests: bytes) -> bytes:
        """Forget keys of a counting filter, and flag those that it held."""
        with self.store.lock:
            held = bytes(len(self.check(digests)))
            for layer in self.store.load().layers:
                removed = self.store.remove(layer, digests)
                self.store.refund(layer, removed.count(1))
                held = either(held, removed)
            return held

    def require_room(self, wanted: int) -> None:
        """Raise if a filter that may not grow would refuse this many new keys."""
        manifest, counts = self.state()
        manifest.require_room(counts, wanted)

    def state(self) -> tuple[Manifest, Counts]:
        """Return the manifest and counts as of now. This also frees the layers that have expired."""
        return self._under_manifest(lambda manifest: (manifest, self.store.counts(manifest)))

    def relabel(self, **labels: Any) -> None:
        self._under_manifest(lambda old: self.store.swap(old, old.changed(labels=old.labels | labels)))

    def _current(self, now: float) -> Manifest:
        manifest = self.store.load()
        while (aged := manifest.aged(now)) is not manifest:
            self.store.swap(manifest, aged)
            manifest = aged
        return manifest

    def _under_manifest(self, work: Callable[[Manifest], Result]) -> Result:
        with self.store.lock:
            while True:
                try:
                    return work(self._current(self.clock()))
                except Stale:
                    continue

    def _reserve(self, manifest: Manifest, wanted: int, now: float) -> bool:
        """Count keys before setting them, so that neither a crash nor a race overfills a layer."""
        if manifest.open_layer(now) is None:
            return False
        counts = {} if manifest.shape.grow else self.store.counts(manifest)
        return self.store.reserve(manifest, wanted, manifest.limit(counts))

    def _insert(self, manifest: Manifest, digests: bytes, new: bytes, journal: Journal | None) -> bytes:
        store, layer = self.store, manifest.layers[-1]
        try:
            if journal:
                journal.write(new)
        except UrlseenError:
            with contextlib.suppress(UrlseenError):
                store.refund(layer, new.count(1))
            raise
        won = store.insert(manifest, digests, new, journal)
        if store.load().next_layer_id == manifest.next_layer_id:
            return won
        # A layer was added while we wrote, and others may be winning the same keys there. Race them.
        try:
            return scatter(won, self.add(only(digests, won), journal and journal.only(won), layer.id))
        except UrlseenError:
            return won  # The bits are set, so an error would make the retry hear "seen".
