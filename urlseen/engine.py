"""One open filter, in batches. The public `Filter`, the service and the commands are thin layers over it."""

import contextlib
import functools
import time
from collections.abc import Callable, Mapping, Sequence
from typing import TYPE_CHECKING, Any

import msgspec

from urlseen.backends.base import Backend
from urlseen.batch import Batch
from urlseen.messages import QueueStats, Stats
from urlseen.queue.entries import Offer
from urlseen.queue.queue import Queue
from urlseen.receipts import Receipt
from urlseen.settings import Settings
from urlseen_bloom import kernel
from urlseen_bloom.errors import Conflict, UnknownFilter
from urlseen_bloom.flags import only

if TYPE_CHECKING:
    from urlseen.pages import PageIndex
    from urlseen.records import RecordIndex


class Engine:
    def __init__(self, backend: Backend, name: str) -> None:
        self.name, self.store = name, backend.shown
        self.parts = backend.open(name)
        self.bloom, self.ledger = self.parts.bloom, self.parts.ledger
        with self.bloom.store.lock:
            self.settings = Settings.stored_in(self.bloom.store.load())
        self._rules = self.settings.url_rules()
        self.queue = Queue(self.ledger, self._max_attempts)

    @classmethod
    def open(cls, backend: Backend, name: str, options: Mapping[str, Any], create: bool = False) -> "Engine":
        """Open a filter whose settings `options` do not contradict; with `create`, make a missing one."""
        try:
            engine = cls(backend, name)
        except UnknownFilter:
            if not create:
                raise
            create_filter(backend, name, Settings().with_options(options))
            engine = cls(backend, name)
        try:
            engine.apply(options)
            engine.ledger.check_health()
        except BaseException:
            engine.parts.close()
            raise
        return engine

    def apply(self, options: Mapping[str, Any]) -> None:
        """Refuse options that contradict the bits, and store the one that may change."""
        wanted = self.settings.with_options(options)
        self.settings.require_same_bits(
            wanted,
            f"the filter {self.name!r} has {{setting}} {{ours}}, not {{theirs}}; "
            "leave that setting out, or use another filter or store",
        )
        if options.get("max_attempts") not in (None, self._max_attempts()):
            self.bloom.relabel(max_attempts=wanted.max_attempts)

    def batch(self, urls: Sequence[str] | None, keys: Sequence[Any] | None = None) -> Batch:
        return Batch(self.settings.hash, self._rules, urls, keys)

    def add(self, batch: Batch, receipt: Receipt | None = None, offer: Offer | None = None) -> bytes:
        """Record a batch and flag its new items."""
        return self.add_digests(batch.digests, receipt, offer)

    def add_digests(self, digests: bytes, receipt: Receipt | None, offer: Offer | None = None) -> bytes:
        return self.ledger.record(digests, receipt, offer) if receipt or offer else self.bloom.add(digests)

    def add_once_told(self, batch: Batch, start: int, tell: Callable[[bytes], int]) -> int:
        """Give `tell` the flags of the new items from `start` on; record as many as it says it got through.

        Redis has no lock, so there two racing callers may both be told.
        """
        digests = batch.digests[start * kernel.DIGEST_BYTES :]
        with self.bloom.store.lock:
            new = self.bloom.check(digests, first_only=True)
            self.bloom.require_room(new.count(1))
            told = tell(new)
            # A seen key may have expired or been forgotten since, and must not be recorded untold.
            may_change = self.settings.expire_after or self.settings.removable
            self.bloom.add(only(digests, new[:told]) if may_change else digests[: told * kernel.DIGEST_BYTES])
        return told

    def check(self, batch: Batch) -> bytes:
        """Flag the new items, recording nothing."""
        return self.bloom.check(batch.digests)

    def forget(self, batch: Batch) -> bytes:
        """Flag the items that were seen and no longer are."""
        if not self.settings.removable:
            raise Conflict(
                f"the filter {self.name!r} cannot forget; create one that can with --removable, "
                'or with PUT /filters/NAME {"removable": true}',
                code="not_removable",
            )
        return self.bloom.remove(batch.digests)

    @functools.cached_property
    def pages(self) -> "PageIndex":
        from urlseen.pages import PageIndex

        return PageIndex(self.parts.index("pages"))

    @functools.cached_property
    def records(self) -> "RecordIndex":
        from urlseen.records import RecordIndex

        return RecordIndex(self.parts.index("records"))

    def stats(self) -> Stats:
        manifest, counts = self.bloom.state()
        settings = Settings.stored_in(manifest)
        totals = self.ledger.totals(settings.max_attempts)
        count = sum(counts.values())
        room = max(manifest.limit(counts) - counts[manifest.layers[-1].id], 0) if manifest.layers else 0
        oldest = None if totals.oldest is None else max(time.time() - totals.oldest, 0.0)
        return Stats(
            **msgspec.structs.asdict(settings),
            name=self.name,
            store=self.store,
            count=count,
            fill=count / (count + room) if count else 0.0,
            estimated_error_rate=manifest.error_rate(counts),
            size_bytes=manifest.size_bytes,
            layers=len(manifest.layers),
            kernel=kernel.NAME,
            queue=QueueStats(totals.pending, totals.claimed, totals.failed, oldest),
            last_sync=self.bloom.store.synced_at(),
            last_snapshot=manifest.labels.get("last_snapshot"),
        )

    def check_health(self) -> None:
        self.bloom.store.check_health()
        self.ledger.check_health()

    def maintain(self) -> None:
        """Do what is due every few seconds: free expired layers and receipts, and sync."""
        self.bloom.state()
        self.bloom.store.sync()
        self.ledger.tidy()

    def close(self) -> None:
        with contextlib.suppress(UnknownFilter):
            self.bloom.store.sync()
        self.parts.close()

    def _max_attempts(self) -> int:
        with self.bloom.store.lock:
            attempts: int = self.bloom.store.load().labels["max_attempts"]
        return attempts


def create_filter(backend: Backend, name: str, settings: Settings) -> bool:
    """Make an empty filter, and say whether it was this call that did so."""
    try:
        with backend.creating(name, settings.new_manifest(time.time())):
            pass
    except Conflict:
        return False
    return True
