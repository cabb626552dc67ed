"""The queue's rules, written once for every store."""

import secrets
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Annotated, Any, Literal

import msgspec
from msgspec import Meta

from urlseen import limits
from urlseen.messages import Claim, Claims, QueuedUrl
from urlseen.queue.entries import Entry
from urlseen.queue.ledger import Demand, Ledger, Outcome
from urlseen_bloom.errors import InvalidInput

_SCAN = 500
_SCANS_A_PAGE = 200
_SETTLE = 1000
_MAX_ERROR_CHARACTERS = 2000
_EXPORT_PASSES = 10

Lease = Annotated[float, Meta(gt=0, le=limits.MAX_LEASE_SECONDS)]
Delay = Annotated[float, Meta(ge=0, le=365 * 86400)]
Count = Annotated[int, Meta(ge=1, le=limits.MAX_CLAIMS)]


class Selection(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    state: Literal["pending", "claimed", "failed"] | None = None
    host: str | None = None
    prefix: str | None = None

    def covers(self, entry: Entry) -> bool:
        return (
            self.state in (None, _shown_state(entry))
            and (self.host is None or self.host.lower() == entry.host)
            and entry.url.startswith(self.prefix or "")
        )


class Queue:
    """A claim that is neither done nor extended returns when its lease runs out, so no URL is lost.

    `done`, `extend` and `release` return the ids that were no longer held.
    """

    def __init__(self, ledger: Ledger, max_attempts: Callable[[], int]) -> None:
        self._ledger, self._max_attempts = ledger, max_attempts

    def claim(
        self,
        limit: int = 20,
        *,
        lease_seconds: float = 60,
        max_per_host: int | None = None,
        skip_hosts: Iterable[str] = (),
    ) -> Claims:
        """Take up to `limit` pending URLs, at most `max_per_host` of them from one host."""
        limit = _checked("limit", limit, Count)
        per_host = limit if max_per_host is None else _checked("max_per_host", max_per_host, Count)
        skipped = {_storable(host).lower(): per_host for host in skip_hosts}
        lease = _checked("lease_seconds", lease_seconds, Lease)
        demand = Demand(limit, lease, per_host, skipped, secrets.token_hex(4))
        taken, unfinished = self._ledger.claim(demand, self._max_attempts())
        taken.sort(key=lambda claim: (-claim[1].priority, claim[1].created, claim[1].number))
        claims = [Claim(id, x.url, x.decoded_payload(), x.attempts, x.priority) for id, x in taken]
        return Claims(claims, unfinished)

    def done(self, ids: Sequence[str]) -> list[str]:
        return self._settle(ids, Outcome("done"))

    def extend(self, ids: Sequence[str], *, lease_seconds: float = 60) -> list[str]:
        return self._settle(ids, Outcome("extend", _checked("lease_seconds", lease_seconds, Lease)))

    def release(
        self,
        ids: Sequence[str],
        *,
        delay_seconds: float = 0,
        error: str | None = None,
        attempted: bool = True,
        fail: bool = False,
    ) -> list[str]:
        """Give claims back. One that has used its last attempt, or with `fail` any, is parked as failed."""
        delay = _checked("delay_seconds", delay_seconds, Delay)
        reason = _storable((error or "")[:_MAX_ERROR_CHARACTERS])
        return self._settle(ids, Outcome("release", delay, reason, attempted, fail))

    def entries(
        self, *, state: str | None = None, host: str | None = None, prefix: str | None = None
    ) -> Iterator[QueuedUrl]:
        for _, found, _ in self._walk(_selection(state, host, prefix)):
            yield from map(_shown, found)

    def retry(self, *, state: str | None = None, host: str | None = None, prefix: str | None = None) -> int:
        """Make failed URLs, or those in `state`, pending with fresh attempts. Return how many."""
        return self._change(_selection(state or "failed", host, prefix), self._ledger.retry)

    def drop(self, *, state: str | None = None, host: str | None = None, prefix: str | None = None) -> int:
        """Take URLs off the queue unfetched; they stay seen. Return how many."""
        if not (state or host or prefix):
            raise InvalidInput("say what to drop, by state, host or prefix: dropped URLs are never fetched")
        return self._change(_selection(state, host, prefix), self._ledger.drop)

    def _settle(self, ids: Sequence[str], outcome: Outcome) -> list[str]:
        if isinstance(ids, str):
            raise InvalidInput("ids is a list of claim ids, not one id")
        lost: list[str] = []
        unique = list(dict.fromkeys(map(_storable, ids)))
        for start in range(0, len(unique), _SETTLE):
            some = unique[start : start + _SETTLE]
            held = self._ledger.settle(some, outcome, self._max_attempts())
            lost += (id for id, is_held in zip(some, held, strict=True) if not is_held)
        return lost

    def _change(self, selection: Selection, change: Callable[[int, Sequence[Entry]], None]) -> int:
        changed = 0
        for shard, found, _ in self._walk(selection):
            if found:
                change(shard, found)
                changed += len(found)
        return changed

    def _walk(
        self, selection: Selection, first_shard: int = 0, after: int = 0
    ) -> Iterator[tuple[int, list[Entry], int]]:
        """Yield for each step of a scan: the shard, the selected entries, and the last number looked at."""
        self._ledger.totals(self._max_attempts())  # Brings the states up to date.
        for shard in range(first_shard, self._ledger.shards):
            for entries in _scan_shard(self._ledger, shard, after, selection.state == "failed"):
                yield shard, list(filter(selection.covers, entries)), entries[-1].number
            after = 0


def page(
    queue: Queue, selection: Selection, limit: int, after: str | None
) -> tuple[list[QueuedUrl], str | None]:
    """Return up to `limit` entries and where to go on from, after looking at a bounded number."""
    try:
        first_shard, number = map(int, (after or "0.0").split("."))
        if not (0 <= first_shard < queue._ledger.shards and 0 <= number < 2**53):
            raise ValueError
    except ValueError:
        raise InvalidInput("`after` must be the `next` of an earlier page") from None
    shown: list[QueuedUrl] = []
    for scans, (shard, found, last) in enumerate(queue._walk(selection, first_shard, number), 1):
        room = limit - len(shown)
        shown += map(_shown, found[:room])
        if len(found) > room:
            return shown, f"{shard}.{found[room].number - 1}"
        if scans >= _SCANS_A_PAGE:
            return shown, f"{shard}.{last}"
    return shown, None


def export(ledger: Ledger) -> Iterator[list[Entry]]:
    """Yield every unfinished and failed entry, with claims given back, while workers go on.

    A page's links are queued before it is done, and get higher numbers. So reading on until nothing
    more comes yields, of each page, either the page or its links.
    """
    ledger.check_health()
    cursors = [0] * ledger.shards
    for _ in range(_EXPORT_PASSES):
        before = cursors.copy()
        for shard in range(ledger.shards):
            for entries in _scan_shard(ledger, shard, cursors[shard]):
                cursors[shard] = entries[-1].number
                for entry in entries:
                    entry.attempts -= entry.state == "claimed"
                    entry.state = "failed" if entry.state == "failed" else "pending"
                    entry.number, entry.token = 0, ""
                yield entries
        if cursors == before or ledger.shards == 1:
            return


def _scan_shard(ledger: Ledger, shard: int, after: int, failed_only: bool = False) -> Iterator[list[Entry]]:
    while entries := ledger.scan(shard, after, _SCAN, failed_only):
        after, is_last = entries[-1].number, len(entries) < _SCAN
        yield entries
        if is_last:
            return


def _selection(state: str | None, host: str | None, prefix: str | None) -> Selection:
    selection: Selection = _checked("selection", {"state": state, "host": host, "prefix": prefix}, Selection)
    return selection


def _checked(name: str, value: Any, kind: Any) -> Any:
    try:
        return msgspec.convert(value, kind)
    except msgspec.ValidationError as error:
        raise InvalidInput(f"bad {name}: {error}") from None


def _storable(text: str) -> str:
    return text.encode(errors="replace").decode()


def _shown_state(entry: Entry) -> Literal["pending", "claimed", "failed"]:
    return "pending" if entry.state == "delayed" else entry.state


def _shown(entry: Entry) -> QueuedUrl:
    return QueuedUrl(
        entry.url,
        entry.host,
        _shown_state(entry),
        entry.attempts,
        entry.priority,
        entry.decoded_payload(),
        entry.error or None,
    )
