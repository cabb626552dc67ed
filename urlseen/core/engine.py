"""One open filter, in batches. The public `Filter`, the service and the commands are thin layers over it."""

import contextlib
import functools
import time
from collections.abc import Callable, Mapping, Sequence
from typing import TYPE_CHECKING, Any

import msgspec

from urlseen.api.messages import (
    Conflict,
    DataLost,
    QueueStats,
    Seen,
    Stats,
    ToCheck,
    ToRecord,
    UnknownFilter,
    Urls,
)
from urlseen.core.host_settings import HostSettings
from urlseen.core.listing import Listing
from urlseen.core.recording import Group, Recording
from urlseen.core.settings import Settings
from urlseen.frontier import claims, payloads
from urlseen.frontier.arrivals import Arrivals
from urlseen.frontier.blocks import BlockList
from urlseen.frontier.entries import FAILED, SCHEDULED, Outcome, Settlement, Want, claimed, pending
from urlseen.stores.base import Store
from urlseen.stores.receipts import Receipt
from urlseen.urls.batch import Batch
from urlseen_bloom import kernel

if TYPE_CHECKING:
    from urlseen.pages import PageIndex
    from urlseen.records import RecordIndex


_SLICES_A_TIDY = 200


class Engine:
    def __init__(self, store: Store, name: str) -> None:
        self.name, self.store = name, store.shown
        self.data = store.open(name)
        self.seen, self.turn = self.data.seen, store.turn(name)
        self.settings = Settings.stored_in(self.seen.bits.load())
        self._rules = self.settings.url_rules()
        self.is_forgetful = bool(self.settings.expire_after or self.settings.removable)

    @classmethod
    def open(cls, store: Store, name: str, options: Mapping[str, Any], create: bool = False) -> "Engine":
        """Open a filter whose settings `options` do not contradict; with `create`, make a missing one."""
        try:
            engine = cls(store, name)
        except UnknownFilter:
            if not create:
                raise
            create_filter(store, name, Settings().with_options(options))
            engine = cls(store, name)
        try:
            engine.apply(options)
            engine.data.check_queue()
        except BaseException:
            engine.data.close()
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
            self.seen.relabel(max_attempts=wanted.max_attempts)

    def batch(self, urls: Sequence[str] | None, keys: Sequence[Any] | None = None) -> Batch:
        return Batch(self.settings.hash, self._rules, urls, keys)

    def batch_of(self, request: Urls) -> Batch:
        if request.url is None:
            return self.batch(request.urls, request.keys)
        batch = self.batch([request.url])
        batch.require_valid()
        return batch

    def recording_of(
        self, request: ToRecord, receipt: Receipt | None = None, blocks: BlockList | None = None
    ) -> Recording:
        batch = self.batch_of(request)
        arrivals = Arrivals(request, batch, blocks or self.data.blocks.current()) if request.enqueue else None
        return Recording(batch, receipt, arrivals, request.url is not None)

    def add(self, batch: Batch) -> bytes:
        """Record a batch that has no receipt and no entries, and flag its new items."""
        return self.seen.add(batch.digests)

    def record(self, recordings: Sequence[Recording]) -> list[bytes]:
        """Record batches, and flag the new items of each.

        The order is the guarantee: check, receipt, entries, bits. Wherever this stops, no URL is seen
        unless its entry is stored and a retry would hear "new".
        """
        group, data = Group(recordings), self.data
        with data.recording(group.enqueues):
            room, prelude = self.seen.reserve(group.digests), None
            try:
                entries, receipts = group.entries(room.new, self.is_forgetful), group.receipts(room.new)
                if entries or receipts:
                    with data.transaction(durable=bool(entries)):
                        group.recall(data.receipts.keep(receipts))
                        for place in group.forced_before(room.new):
                            del entries[place]
                        if entries:
                            prelude = data.entries.add(entries, group.forced() & entries.keys(), room)
                        data.receipts.keep(group.forced_marks() if data.fails_as_one else [])
            except BaseException:
                self.seen.cancel(room)
                raise
            new = self.seen.insert(room, prelude)
            data.entries.relay(entries.values())
        return group.answers(new)

    def step(self, settlements: Sequence[Settlement], wants: Sequence[Want]) -> Outcome:
        """Settle claims, then make new ones."""
        return claims.exchange(self.data.entries, settlements, wants, self._max_attempts())

    def listing(self, read_payload: Callable[[str], Any] = payloads.as_raw) -> Listing:
        return Listing(self.data, self._max_attempts(), read_payload)

    def host_settings(self) -> HostSettings:
        return HostSettings(self.data, self._max_attempts())

    def check(self, batch: Batch) -> bytes:
        """Flag the new items, recording nothing."""
        return self.seen.check(batch.digests)

    def look_up(self, request: ToCheck) -> Seen:
        """Answer a check. With `explain`, also give the keys and what the queue holds of the URLs."""
        batch, is_alone = self.batch_of(request), request.url is not None
        answer = Recording(batch, is_alone=is_alone).answer(self.check(batch))
        if request.explain:
            queued = self.listing().find(batch.digests)
            if is_alone:
                answer.key, answer.queued = batch.keys[0], queued[0] or msgspec.UNSET
            else:
                answer.keys = batch.in_order(batch.keys)
                answer.queued = batch.in_order(queued) if any(queued) else msgspec.UNSET
        return answer

    def forget(self, batch: Batch) -> bytes:
        """Flag the items that were seen and no longer are."""
        if not self.settings.removable:
            raise Conflict(
                f"the filter {self.name!r} cannot forget; create one that can with --removable, "
                'or with PUT /filters/NAME {"removable": true}',
                code="not_removable",
            )
        with self.data.recording(enqueues=True):  # Or an enqueue that was cut short would undo it.
            return self.seen.remove(batch.digests)

    @functools.cached_property
    def pages(self) -> "PageIndex":
        from urlseen.pages import PageIndex

        return PageIndex(self.data.index("pages"))

    @functools.cached_property
    def records(self) -> "RecordIndex":
        from urlseen.records import RecordIndex

        return RecordIndex(self.data.index("records"))

    def stats(self) -> Stats:
        manifest, counts = self.seen.state()
        settings = Settings.stored_in(manifest)
        totals = self.data.entries.totals(settings.max_attempts)
        count = sum(counts.values())
        room = max(manifest.limit(counts) - counts[manifest.layers[-1].id], 0) if manifest.layers else 0
        queue = QueueStats(
            pending(totals.counts, totals.held),
            claimed(totals.counts),
            totals.counts[FAILED],
            None if totals.oldest is None else max(totals.now - totals.oldest, 0.0),
            totals.counts[SCHEDULED],
            totals.held,
            totals.done,
        )
        return Stats(
            **msgspec.structs.asdict(settings),
            name=self.name,
            store=self.store,
            count=count,
            fill=count / (count + room if settings.grow else settings.capacity) if count else 0.0,
            estimated_error_rate=manifest.error_rate(counts),
            size_bytes=manifest.size_bytes,
            layers=len(manifest.layers),
            kernel=kernel.NAME,
            queue=queue,
            last_sync=self.seen.bits.synced_at(),
            last_snapshot=manifest.labels.get("last_snapshot"),
            pages=self.data.index("pages").count(),
            records=self.data.index("records").count(),
        )

    def check_health(self) -> None:
        self.data.check_health()

    def maintain(self) -> None:
        """Do what is due every few seconds: free expired layers and receipts, and sync."""
        self.seen.state()
        self.seen.bits.sync()
        for _ in range(_SLICES_A_TIDY):
            if not self.data.tidy():
                break
            time.sleep(0.001)  # Lets others at the lock.

    def close(self) -> None:
        with contextlib.suppress(UnknownFilter):
            self.seen.bits.sync()
        self.data.close()

    def _max_attempts(self) -> int:
        return int(self.seen.bits.load().labels["max_attempts"])


def create_filter(store: Store, name: str, settings: Settings) -> bool:
    """Make an empty filter, and say whether it was this call that did so."""
    if store.remains(name):
        raise DataLost(
            f"{store.shown} has the queue of a filter {name!r}, but {name}.bloom is missing. "
            "Put that file back, restore a snapshot, run `urlseen queue recover` to go on with the queue "
            f"and an empty filter, or run `urlseen filters delete {name}` to give up both"
        )
    try:
        with store.creating(name, settings.new_manifest(time.time())):
            pass
    except Conflict:
        return False
    return True


def recover_filter(store: Store, name: str) -> None:
    """Go on with what is left of a filter and its queue."""
    if uid := store.remains(name):
        with store.creating(name, msgspec.structs.replace(Settings().new_manifest(time.time()), uid=uid)):
            pass
    with contextlib.closing(store.open(name)) as data:
        data.recover()
