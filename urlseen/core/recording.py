"""Batches on their way into a filter, each with its receipt and, in an enqueue, its entries."""

import itertools
from collections.abc import Mapping, Sequence, Set
from typing import Any, cast

from msgspec import UNSET, Raw, UnsetType, json

from urlseen.api import limits
from urlseen.api.messages import InvalidInput, ItemError, Seen, TooLarge, ToRecord, Urls, message_of
from urlseen.frontier.arrivals import Arrivals
from urlseen.frontier.entries import Arrival
from urlseen.stores.receipts import Receipt
from urlseen.urls.batch import Batch
from urlseen_bloom.flags import either, flagged, only, opposite, scatter
from urlseen_bloom.kernel import DIGEST_BYTES

_BLOCKED = InvalidInput("its host or prefix is blocked; DELETE /queue/blocks lifts that", "blocked")


class Recording:
    """`digests` leaves out blocked URLs. Receipts and answers count them, since a block may come or go."""

    __slots__ = ("_admitted", "_indexes", "arrivals", "batch", "digests", "forced", "is_alone", "receipt")

    def __init__(
        self,
        batch: Batch,
        receipt: Receipt | None = None,
        arrivals: Arrivals | None = None,
        is_alone: bool = False,
    ) -> None:
        self.batch, self.receipt, self.arrivals, self.is_alone = batch, receipt, arrivals, is_alone
        self.digests, self.forced = batch.digests, arrivals.forced if arrivals else b""
        self._admitted = opposite(arrivals.blocked) if arrivals and 1 in arrivals.blocked else b""
        self._indexes: Sequence[int] = range(batch.valid_count)
        if self._admitted:
            self.digests, self._indexes = only(batch.digests, self._admitted), flagged(self._admitted)
            self.forced = bytes(itertools.compress(self.forced, self._admitted))

    def spread(self, flags: bytes) -> bytes:
        """Turn flags about `digests` into flags about the batch."""
        return scatter(self._admitted, flags) if self._admitted else flags

    def arrivals_at(self, flags: bytes, start: int) -> dict[int, Arrival]:
        """Return the arrivals of the flagged URLs, by their places in `digests` plus `start`."""
        if not self.arrivals or 1 not in flags:
            return {}
        return {start + place: self.arrivals.arrival(self._indexes[place]) for place in flagged(flags)}

    def answers(self, new: bytes) -> list[bool | None]:
        """Return whether each item was seen, or None if it is invalid or blocked."""
        seen = self.batch.answers(opposite(new))
        for index in self._blocked():
            seen[index] = None
        return seen

    def answer(self, new: bytes) -> Seen:
        """Return the reply to a request. A batch's `seen` is already JSON, as `seen_in_json` finds it."""
        if self.is_alone and not self._admitted:
            return Seen(not new[0])
        if not (self._admitted or self.batch.errors):
            return Seen(cast(Any, self.batch.answers_in_json(opposite(new))))
        blocked = self._blocked()
        errors = item_errors(self.batch.errors | dict.fromkeys(blocked, _BLOCKED))
        seen: Any = None if self.is_alone else self.batch.answers_in_json(opposite(new), blocked)
        return Seen(seen, errors)

    def _blocked(self) -> list[int]:
        return (
            [i for i, flag in enumerate(self.batch.in_order(self._admitted)) if flag == 0]
            if self._admitted
            else []
        )


class Group:
    """Recordings that are taken in one step, as if one after another. Flags are about `digests`.

    A receipt has one more flag than its batch if that forces URLs. It says that their entries are stored.
    """

    def __init__(self, recordings: Sequence[Recording]) -> None:
        self._recordings = recordings
        self.digests = b"".join([recording.digests for recording in recordings])
        self.enqueues = any(recording.arrivals for recording in recordings)
        ends = itertools.accumulate((len(x.digests) // DIGEST_BYTES for x in recordings), initial=0)
        self._parts = {x: slice(*part) for x, part in zip(recordings, itertools.pairwise(ends), strict=True)}
        self._told: dict[Recording, bytes] = {}

    def receipts(self, new: bytes) -> list[tuple[Receipt, bytes]]:
        return [(x.receipt, x.spread(new[part]) + b"\0") for x, part in self._parts.items() if x.receipt]

    def recall(self, earlier: Sequence[bytes]) -> None:
        """Take note of the flags that `receipts` had before."""
        self._told = dict(zip((x for x in self._recordings if x.receipt), earlier, strict=True))

    def arrivals(self, new: bytes, is_forgetful: bool) -> dict[int, Arrival]:
        """Return those of the new URLs, by their places.

        A filter that forgets may still have a new one queued.
        """
        arrivals: dict[int, Arrival] = {}
        for recording, part in self._parts.items():
            arrivals |= recording.arrivals_at(new[part], part.start)
            if is_forgetful and 1 in recording.forced:
                for place in arrivals.keys() & {part.start + x for x in flagged(recording.forced)}:
                    arrivals[place].is_forced = True
        return arrivals

    def forced_arrivals(self, stored: Set[int]) -> list[Arrival]:
        """Return those of the forced URLs, unless they are `stored` or an earlier try forced them."""
        forced = []
        for recording, part in self._parts.items():
            if 1 in recording.forced and not self._told.get(recording, b"\0")[-1]:
                for place, arrival in recording.arrivals_at(recording.forced, part.start).items():
                    if place not in stored:
                        arrival.is_forced = True
                        forced.append(arrival)
        return forced

    def forced_marks(self) -> list[tuple[Receipt, bytes]]:
        marked = (x for x in self._recordings if 1 in x.forced)
        return [(x.receipt, bytes(x.batch.valid_count) + b"\1") for x in marked if x.receipt]

    def answers(self, new: bytes) -> list[bytes]:
        """Return each batch's flags. What a request was once told is new, its retry is told too."""
        return [
            either(x.spread(new[part]), self._told[x][:-1]) if x in self._told else x.spread(new[part])
            for x, part in self._parts.items()
        ]


def size_of(request: Urls, enqueues: bool = False, takes_both: bool = False) -> int:
    """Return how many URLs or keys a request has, if it gives them in one of the allowed ways."""
    if request.url is not None and request.urls is None and request.keys is None:
        return 1
    items = request.keys if request.urls is None else request.urls
    has_both = request.urls is not None and request.keys is not None
    if request.url is not None or items is None or (has_both and not (enqueues or takes_both)):
        raise InvalidInput(
            'give one of "url", "urls" and "keys"; "keys" goes beside "urls" only to enqueue or explain'
        )
    if enqueues and request.urls is None:
        raise InvalidInput('to enqueue, give "urls": a key alone cannot be fetched')
    if len(items) > limits.MAX_BATCH:
        raise TooLarge(f"a batch may have {limits.MAX_BATCH:,} URLs and this has {len(items):,}; split it")
    return len(items)


def require_no_queue_fields(request: ToRecord) -> None:
    x = request
    others = (x.payloads, x.priority, x.force, x.delay_seconds, x.host, x.hosts, x.histories)
    if x.payload is not UNSET or others.count(None) < len(others):
        raise InvalidInput(
            '"payloads", "priority", "force", "delay_seconds" and "hosts" need "enqueue": true'
        )


def seen_in_json(answer: Seen) -> bytes:
    seen: Any = answer.seen
    return bytes(seen) if type(seen) is Raw else json.encode(seen)


def item_errors(errors: Mapping[int, InvalidInput]) -> list[ItemError] | UnsetType:
    return [ItemError(index, x.code, message_of(x)) for index, x in sorted(errors.items())] or UNSET
