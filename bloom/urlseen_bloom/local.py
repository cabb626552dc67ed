"""Bits that are mapped into this process: what files and memory share, and memory itself."""

import contextlib
import mmap
from collections.abc import MutableSequence

from urlseen_bloom import kernel
from urlseen_bloom.bits import Attachment, Bits, Stale
from urlseen_bloom.errors import FilterFull, UnknownFilter
from urlseen_bloom.lock import Lock
from urlseen_bloom.manifest import Counts, Layer, Manifest

# A layer's count is at its id modulo this. Live ids are consecutive and at most MAX_LAYERS, so none collide.
COUNT_SLOTS = 256
GONE = "the filter was closed, deleted or replaced; open it again"


def advise(region: mmap.mmap, advice: str) -> bool:
    """Pass on a hint that not every system knows, and say whether it was taken."""
    with contextlib.suppress(AttributeError, OSError):
        region.madvise(getattr(mmap, advice))
        return True
    return False


class LocalBits(Bits):
    queue_serial: int
    """How many batches the filter's queue has taken. A queue that knows of fewer is older than the bits."""
    last_receipt_ms: int
    """When a receipt was last kept. If those beside the bits are older, some were lost."""
    _manifest: Manifest
    _views: dict[int, memoryview]
    _counts: MutableSequence[int]

    def counts(self, manifest: Manifest) -> Counts:
        return {layer.id: self._counts[layer.id % COUNT_SLOTS] for layer in manifest.layers}

    def find_new(self, manifest: Manifest, digests: bytes, first_only: bool, skip: int = 0) -> bytes:
        views = self._views
        # Newest first: it is the largest, so it settles the most keys.
        layers = [views[layer.id] for layer in reversed(manifest.layers) if layer.id in views]
        new = kernel.find_new(digests, layers, manifest.shape.removable, first_only)
        if self.load().version > manifest.version:
            raise Stale  # A reader holds no lock, and an expired layer's place may have gone to a new one.
        return new

    def reserve(self, manifest: Manifest, wanted: int, limit: int) -> bool:
        slot = manifest.layers[-1].id % COUNT_SLOTS
        count = self._counts[slot] + wanted
        if count > limit:
            return False
        self._counts[slot] = count
        return True

    def refund(self, layer: Layer, count: int) -> None:
        slot = layer.id % COUNT_SLOTS
        self._counts[slot] = max(self._counts[slot] - count, 0)

    def insert(self, manifest: Manifest, digests: bytes, new: bytes, attachment: Attachment | None) -> bytes:
        kernel.insert(digests, new, self._views[manifest.layers[-1].id], manifest.shape.removable)
        return new

    def remove(self, layer: Layer, digests: bytes) -> bytes:
        return kernel.remove(digests, self._views[layer.id])

    def _use(self, manifest: Manifest, views: dict[int, memoryview]) -> None:
        # Maps are never closed by hand: each goes with its last view, so a reader cannot lose one in use.
        self._views, self._manifest = views, manifest

    def _set_counts(self, counts: Counts) -> None:
        for layer_id, count in counts.items():
            self._counts[layer_id % COUNT_SLOTS] = count


class MemoryBits(LocalBits):
    def __init__(self, manifest: Manifest) -> None:
        self.lock = Lock()
        self.queue_serial = self.last_receipt_ms = 0
        self._counts = [0] * COUNT_SLOTS
        self._views = {}
        self._closed = False
        self.swap(manifest, manifest)

    def load(self) -> Manifest:
        if self._closed:
            raise UnknownFilter(GONE)
        return self._manifest

    def swap(self, old: Manifest, new: Manifest) -> None:
        self._use(new, {x.id: self._views.get(x.id) or self._allocate(new, x) for x in new.layers})

    def _allocate(self, manifest: Manifest, layer: Layer) -> memoryview:
        size = layer.blocks * manifest.shape.block_bytes
        try:
            region = mmap.mmap(-1, size, flags=mmap.MAP_PRIVATE)
        except OSError as error:
            raise FilterFull(f"no memory for a layer of {size:,} bytes; use a folder as the store") from error
        advise(region, "MADV_HUGEPAGE")
        self._set_counts({layer.id: 0})
        return memoryview(region)

    def read_blocks(self, layer: Layer, first: int, count: int) -> bytes:
        size = self.load().shape.block_bytes
        view = self._views.get(layer.id)
        return bytes(view[first * size : (first + count) * size]) if view else bytes(count * size)

    def write_blocks(self, layer: Layer, first: int, data: bytes) -> None:
        start = first * self._manifest.shape.block_bytes
        self._views[layer.id][start : start + len(data)] = data

    def publish(self, counts: Counts, replace: bool) -> None:
        self._set_counts(counts)

    def check_health(self) -> None:
        self.load()

    def sync(self) -> None:
        """Memory outlives nothing."""

    def close(self) -> None:
        with self.lock:
            self._closed = True
            self._use(self._manifest.changed(layers=()), {})
