"""The operator's view of the queue: listing, finding, retrying, dropping and blocking, all in slices."""

from collections.abc import Callable, Iterator, Sequence
from typing import Any, Literal

import msgspec

from urlseen.api.messages import Block, InvalidInput, QueuedUrl, QueuePage, Selection, State, ToDrop, ToList
from urlseen.frontier import claims
from urlseen.frontier.entries import (
    CLAIMED,
    DELAYED,
    FAILED,
    PENDING,
    REVISIT,
    SCHEDULED,
    STATES,
    Entry,
    Place,
    Settlement,
    fitting,
    key_of,
)
from urlseen.stores.base import FilterData
from urlseen.urls.rules.hosts import DEFAULTS, host_name
from urlseen_bloom.kernel import DIGEST_BYTES

_SCANS_A_PAGE = 100
_DROP_PASSES = 3
_WAITING = (PENDING, PENDING + REVISIT, DELAYED, DELAYED + REVISIT)
_STORED: dict[State | None, Sequence[int]] = {
    None: range(STATES),
    "pending": _WAITING,
    "held": _WAITING,
    "claimed": (CLAIMED, CLAIMED + REVISIT),
    "scheduled": (SCHEDULED,),
    "failed": (FAILED,),
}


class Listing:
    def __init__(self, data: FilterData, max_attempts: int, read_payload: Callable[[str], Any]) -> None:
        self._data, self._max_attempts, self._read_payload = data, max_attempts, read_payload
        self._now = data.entries.totals(max_attempts).now  # Also brings the states up to date.

    def page(self, request: ToList) -> QueuePage:
        """Return up to `limit` entries and where to go on from, after looking at a bounded number."""
        found: list[Entry] = []
        places: list[Place] = []
        rest = None
        for scans, (some, place) in enumerate(self._walk(request, _place_in(request.after)), 1):
            found += some
            places += [_place_of(entry, place) for entry in some]
            if len(found) > request.limit or scans >= _SCANS_A_PAGE:
                rest = place
                break
        shown = fitting(found[: request.limit])
        if len(shown) < len(found):
            rest = places[len(shown) - 1]
        return QueuePage(self._shown(shown), rest and msgspec.msgpack.encode(rest).hex())

    def find(self, digests: bytes) -> list[QueuedUrl | None]:
        keys = [key_of(digests, index) for index in range(len(digests) // DIGEST_BYTES)]
        # Of several entries of one URL, the one that is nearest to being fetched.
        nearest = sorted(
            self._data.entries.find(keys), key=lambda x: (not x.is_claimed, x.state), reverse=True
        )
        entries = list({entry.key: entry for entry in nearest}.values())
        payloads = {
            x.number: x.payload for x in self._data.entries.numbered([x.number for x in fitting(entries)])
        }
        shown = {
            entry.key: self._show(entry, state, payloads.get(entry.number, ""))
            for entry, state in zip(entries, self._states(entries), strict=True)
        }
        return [shown.get(key) for key in keys]

    def retry(self, selection: Selection) -> int:
        return self._change(msgspec.structs.replace(selection, state=selection.state or "failed"), "retry")

    def drop(self, request: ToDrop) -> int:
        if not (request.state or request.host or request.prefix):
            raise InvalidInput("say what to drop, by state, host or prefix: dropped URLs are never fetched")
        if request.block:
            if not (request.host or request.prefix):
                raise InvalidInput("a block needs a host or a prefix")
            self._data.blocks.add(as_block(request.host, request.prefix))  # First, so that none comes back.
        dropped = 0
        for _ in range(_DROP_PASSES if request.host else 1):  # A walk by state misses an entry that moves.
            dropped += (count := self._change(request, "drop"))
            if not count:
                break
        return dropped

    def _change(self, selection: Selection, action: Literal["retry", "drop"]) -> int:
        changed = 0
        for entries, _ in self._walk(selection, None):
            if entries:
                settlement = Settlement(action, [f"{entry.number}." for entry in entries])
                changed += sum(self._data.entries.exchange([settlement], [], self._max_attempts).settled[0])
        return changed

    def _walk(self, selection: Selection, after: Place | None) -> Iterator[tuple[list[Entry], Place]]:
        """Yield for each slice the selected entries, without payloads, and where the next slice starts."""
        host = None if selection.host is None else _one_host(selection.host)
        starts = [Place(state, host or "") for state in _STORED[selection.state]]
        if host is None and selection.state in (None, "pending", "held"):
            starts = [Place()]
        if after:
            if after.state not in (states := [start.state for start in starts]) or host not in (
                None,
                after.host,
            ):
                raise _bad_cursor()
            starts = [after, *starts[states.index(after.state) + 1 :]]
        for place in starts:
            is_last = False
            while not is_last:
                entries, is_last = self._data.entries.scan(place, host is not None, payloads=False)
                place = _place_of(entries[-1], place) if entries else place
                entries = [entry for entry in entries if entry.url.startswith(selection.prefix or "")]
                if selection.state:
                    entries = [
                        x
                        for x, state in zip(entries, self._states(entries), strict=True)
                        if state == selection.state
                    ]
                yield entries, place

    def _states(self, entries: Sequence[Entry]) -> list[State]:
        names = list({entry.host for entry in entries if entry.state in _WAITING})
        defaults, *records = self._data.hosts.get([DEFAULTS, *names])
        hosts = {host.name: (host, host.rules(defaults)) for host in records}

        def state_of(entry: Entry) -> State:
            if entry.state in _WAITING:
                host, rules = hosts[entry.host]
                return "held" if rules.holds(entry, host) else "pending"
            return "claimed" if entry.is_claimed else "scheduled" if entry.state == SCHEDULED else "failed"

        return list(map(state_of, entries))

    def _shown(self, entries: Sequence[Entry]) -> list[QueuedUrl]:
        entries = sorted(entries, key=lambda entry: entry.number)
        payloads = {
            x.number: x.payload for x in self._data.entries.numbered([x.number for x in entries if x.size])
        }
        return [
            self._show(entry, state, payloads.get(entry.number, ""))
            for entry, state in zip(entries, self._states(entries), strict=True)
        ]

    def _show(self, x: Entry, state: State, payload: str) -> QueuedUrl:
        due = max(x.due - self._now, 0.0) if x.due else None
        return QueuedUrl(
            x.url,
            x.host,
            state,
            x.attempts,
            x.priority,
            self._read_payload(payload),
            x.error or None,
            x.visit,
            due,
        )


def unblock(data: FilterData, which: Block) -> int:
    """Lift the blocks that have what `which` gives, and return how many."""
    which = as_block(which.host, which.prefix)
    blocks = data.blocks.current().blocks
    lifted = [x for x in blocks if which.host in (None, x.host) and which.prefix in (None, x.prefix)]
    if lifted:
        data.blocks.change([], lifted)
    return len(lifted)


def as_block(host: str | None, prefix: str | None) -> Block:
    return Block(_one_host(host) if host else None, claims.storable(prefix) if prefix else None)


def _one_host(text: str) -> str:
    if text == DEFAULTS:
        raise InvalidInput(
            f'the host "{DEFAULTS}" holds the defaults and has no URLs; name a host', "invalid_host"
        )
    return host_name(text)


def _place_of(entry: Entry, walk: Place) -> Place:
    if walk.state is None:
        return Place(number=entry.number)
    return Place(walk.state, entry.host, entry.priority, entry.number)


def _place_in(cursor: str | None) -> Place | None:
    if not cursor or cursor == "0.0":  # How version 1 wrote the start.
        return None
    try:
        place = msgspec.msgpack.decode(bytes.fromhex(cursor), type=Place)
    except (ValueError, msgspec.DecodeError):
        raise _bad_cursor() from None
    if not (0 <= place.number < 2**53 and abs(place.priority) <= Place().priority):
        raise _bad_cursor()
    return place


def _bad_cursor() -> InvalidInput:
    return InvalidInput("`after` must be the `next` of an earlier page")
