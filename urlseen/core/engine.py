"""One open filter, in batches. The public `Filter`, the service and the commands are thin layers over it."""

import contextlib
import functools
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import TYPE_CHECKING, Any

import msgspec

from urlseen.api.messages import (
    Conflict,
    DataLost,
    Seen,
    ToCheck,
    ToRecord,
    UnknownFilter,
    Urls,
    UrlseenError,
)
from urlseen.api.operating import Stats
from urlseen.core.queue import admitting, upgrade, upkeep, visit_log
from urlseen.core.queue.listing import Listing
from urlseen.core.queue.steps import Queue, Rulebook
from urlseen.core.recording import Group, Recording
from urlseen.core.settings import CHANGEABLE, Settings
from urlseen.frontier.arrivals import Arrivals
from urlseen.frontier.entries import Arrival, key_of
from urlseen.stores.base import Store
from urlseen.stores.receipts import Receipt
from urlseen.urls.batch import Batch
from urlseen.urls.rules.hosts import host_of
from urlseen_bloom import kernel
from urlseen_bloom.kernel import DIGEST_BYTES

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
        self.queue = Queue(self.data)

    @classmethod
    def open(
        cls, store: Store, name: str, options: Mapping[str, Any], create: bool = False, upgrades: bool = True
    ) -> "Engine":
        """Open a filter whose settings `options` do not contradict; with `create`, make a missing one.

        Without `upgrades`, the caller must see to `upgrade` before it uses the filter.
        """
        try:
            engine = cls(store, name)
        except UnknownFilter:
            if not create:
                raise
            create_filter(store, name, Settings().with_options(options), options.get("rules_from") or ())
            engine = cls(store, name)
        try:
            engine.apply(options)
            engine.data.check_queue()
            if upgrades:
                engine.upgrade()
        except BaseException:
            engine.data.close()
            raise
        return engine

    def upgrade(self, should_stop: Callable[[], bool] = bool) -> bool:
        """Move a queue of an earlier version over, if there is one. Say whether that is finished."""
        old = self.data.old_queue()
        return not old or upgrade.run(self.queue, old, self.name, should_stop)

    def apply(self, options: Mapping[str, Any]) -> None:
        """Refuse options that contradict the bits, and store those that may change."""
        wanted = self.settings.with_options(options)
        self.settings.require_same_bits(
            wanted,
            f"the filter {self.name!r} has {{setting}} {{ours}}, not {{theirs}}; "
            "leave that setting out, or use another filter or store",
        )
        labels = self.seen.bits.load().labels
        given = {name: getattr(wanted, name) for name in CHANGEABLE if options.get(name) is not None}
        if changed := {name: value for name, value in given.items() if value != labels.get(name)}:
            self.seen.relabel(**changed)
            while "log_bytes" in changed and visit_log.tidy(self.queue):
                self.data.let_others_in()

    def batch(self, urls: Sequence[str] | None, keys: Sequence[Any] | None = None) -> Batch:
        return Batch(self.settings.hash, self._rules, urls, keys)

    def batch_of(self, request: Urls) -> Batch:
        if request.url is None:
            return self.batch(request.urls, request.keys)
        batch = self.batch([request.url])
        batch.require_valid()
        return batch

    def recording_of(
        self, request: ToRecord, receipt: Receipt | None = None, rulebook: Rulebook | None = None
    ) -> Recording:
        batch, arrivals = self.batch_of(request), None
        if request.enqueue:
            rulebook = rulebook or self.queue.rulebook()
            arrivals = Arrivals(request, batch, rulebook.blocks, rulebook.groups)
            if request.histories is not None:
                arrivals.take_on(request.histories, self.queue.own_keys)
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
            room, attachment = self.seen.reserve(group.digests), None
            try:
                arrivals = group.arrivals(room.new, self.is_forgetful) if group.enqueues else {}
                group.recall(data.receipts.keep(group.receipts(room.new)))
                if arrivals and data.inbox:
                    attachment = data.inbox.attachment(arrivals)
                elif arrivals:
                    admitting.admit(self.queue, _with_digests(arrivals, group.digests))
            except BaseException:
                self.seen.cancel(room)
                raise
            new = self.seen.insert(room, attachment)
            if attachment:
                arrivals = {place: arrival for place, arrival in arrivals.items() if new[place]}
                with contextlib.suppress(UrlseenError):  # They are safe in the inbox.
                    admitting.admit(self.queue, list(arrivals.values()))
            if group.enqueues and (forced := group.forced_arrivals(arrivals.keys())):
                admitting.take_leftovers(self.queue)
                admitting.admit(self.queue, forced)
            data.receipts.keep(group.forced_marks() if data.fails_as_one else [])
        return group.answers(new)

    def check(self, batch: Batch) -> bytes:
        """Flag the new items, recording nothing."""
        return self.seen.check(batch.digests)

    def look_up(self, request: ToCheck) -> Seen:
        """Answer a check. With `explain`, also give the keys and what the queue holds of the URLs."""
        batch, is_alone = self.batch_of(request), request.url is not None
        answer = Recording(batch, is_alone=is_alone).answer(self.check(batch))
        if request.explain:
            indexes, blocks = range(batch.valid_count), self.queue.rulebook().blocks
            urls = [batch.url(index) for index in indexes] if is_alone or request.urls is not None else None
            queued = Listing(self.queue).find([key_of(batch.digests, index) for index in indexes], urls)
            blocked = [blocks.covers(url, blocks.speller.url(url), [host_of(url)]) for url in urls or ()]
            if is_alone:
                answer.key, answer.queued, answer.blocked = (
                    batch.keys[0],
                    queued[0] or msgspec.UNSET,
                    blocked[0] or msgspec.UNSET,
                )
            else:
                answer.keys = batch.in_order(batch.keys)
                answer.queued = batch.in_order(queued) if any(queued) else msgspec.UNSET
                answer.blocked = batch.in_order(blocked) if any(blocked) else msgspec.UNSET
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
        count = sum(counts.values())
        room = max(manifest.limit(counts) - counts[manifest.layers[-1].id], 0) if manifest.layers else 0
        return Stats(
            **msgspec.structs.asdict(msgspec.structs.replace(settings, log_bytes=self.queue.log_bytes)),
            name=self.name,
            store=self.store,
            count=count,
            fill=count / max(count + room if settings.grow else 0, settings.capacity) if count else 0.0,
            estimated_error_rate=manifest.error_rate(counts),
            size_bytes=manifest.size_bytes,
            layers=len(manifest.layers),
            kernel=kernel.NAME,
            queue=upkeep.stats(self.queue),
            last_sync=self.seen.bits.synced_at(),
            last_snapshot=manifest.labels.get("last_snapshot"),
            pages=self.data.index("pages").count(),
            records=self.data.index("records").count(),
            created=manifest.labels.get("created"),
        )

    def check_health(self) -> None:
        self.data.check_health()

    def maintain(self) -> None:
        """Do what is due every few seconds: free expired layers and receipts, and sync."""
        self.seen.state()
        self.seen.bits.sync()
        for _ in range(_SLICES_A_TIDY):
            if not any([self.data.tidy(), upkeep.tidy(self.queue)]):
                break
            self.data.let_others_in()

    def close(self) -> None:
        with contextlib.suppress(UnknownFilter):
            self.seen.bits.sync()
        self.data.close()


def _with_digests(arrivals: Mapping[int, Arrival], digests: bytes) -> list[Arrival]:
    """A store with a lock keeps them as tickets, to set the bits if their writer dies first."""
    for place, arrival in arrivals.items():
        arrival.ticket = digests[place * DIGEST_BYTES : (place + 1) * DIGEST_BYTES]
    return list(arrivals.values())


@contextlib.contextmanager
def _opened_beside(store: Store, name: str) -> Iterator[Engine]:
    engine = Engine.open(store, name, {})
    try:
        yield engine
    finally:
        if not store.shares_its_data:
            engine.data.close()


def create_filter(
    store: Store, name: str, settings: Settings, rules_from: Sequence[str] = (), replace: bool = False
) -> bool:
    """Make an empty filter with the host rules of some others. Say whether this call made it."""
    if store.remains(name):
        raise DataLost(
            f"{store.shown} has the queue of a filter {name!r}, but {name}.bloom is missing. "
            "Put that file back, restore a snapshot, run `urlseen queue recover` to go on with the queue "
            f"and an empty filter, or run `urlseen filters delete {name}` to give up both"
        )
    try:
        with store.creating(name, settings.new_manifest(time.time()), replace) as (data, _):
            for other in rules_from:
                with _opened_beside(store, other) as source:
                    admitting.copy_rules(source.queue, Queue(data))
            if rules_from:
                upkeep.place_all(Queue(data))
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
