"""The operator's view of the queue: listing, finding, retrying, dropping and blocking, all in slices."""

import itertools
from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

import msgspec

from urlseen.api import limits
from urlseen.api.messages import InvalidInput, QueuedUrl, State
from urlseen.api.operating import Block, QueuePage, ToDrop, ToList, ToRetry
from urlseen.core.queue import admitting, exchanging, upkeep, walking
from urlseen.core.queue.selecting import Selector, as_block, homes_of_urls
from urlseen.core.queue.steps import Queue
from urlseen.core.queue.walking import Part
from urlseen.frontier import keys, payloads
from urlseen.frontier.chunks import Whereabouts
from urlseen.frontier.entries import (
    CLAIMED,
    DELAYED,
    SCHEDULED,
    SLICE,
    Entry,
    Order,
    Settlement,
    size_of,
)
from urlseen.frontier.open_host import Moment
from urlseen.frontier.policy import Lists, Policy

_LOOKED_AT_FOR_A_PAGE = 100 * SLICE
_CHUNKS_A_STEP = 100


class _Place(NamedTuple):
    """Where a listing stands: in a host, in the part with this mark, after the entry with this number."""

    host: str
    mark: bytes
    number: int


class _Found(NamedTuple):
    host: str
    entry: Entry
    state: State


class Listing:
    def __init__(self, queue: Queue) -> None:
        upkeep.catch_up(queue)
        self._queue, self._records, self._moment = queue, queue.records, queue.moment()

    def page(self, request: ToList) -> QueuePage:
        """Return up to `limit` entries and where to go on from, after looking at a bounded number."""
        selector, after = Selector(self._queue, self._moment, request), _place_in(request.after)
        found: list[_Found] = []
        place, size, looked_at = None, 0, 0
        for part in self._parts_from(selector, after):
            skipped = after.number if after and after[:2] == (part.host, part.mark) else 0
            for entry in sorted(selector.chosen(part), key=lambda entry: entry.number):
                if entry.number > skipped:
                    size += size_of(entry)
                    if len(found) == request.limit or (found and size > limits.MAX_ANSWER_BYTES):
                        return self._page(found, place)
                    found.append(_Found(part.host, entry, selector.state_of(part, entry)))
                    place = _Place(part.host, part.mark, entry.number)
            if (looked_at := looked_at + len(part.entries) + 1) > _LOOKED_AT_FOR_A_PAGE:
                return self._page(found, _Place(part.host, part.mark, 2**63))
        return self._page(found, None)

    def find(self, wanted: Sequence[bytes], urls: Sequence[str] | None) -> list[QueuedUrl | None]:
        """Return for each key the entry that is nearest to being fetched.

        Without `urls`, search every host.
        """
        if urls is None:
            names: Iterable[str] = walking.names(self._records) if wanted else ()
        else:
            names = homes_of_urls(self._queue, self._moment, urls)
        selector, needles = Selector(self._queue, self._moment, ToList()), set(wanted)
        found = [
            _Found(name, entry, selector.state_of(part, entry))
            for name, record in walking.hosts(self._records, names)
            for part in walking.all_parts(self._records, name, record, needles=needles)
            for entry in part.entries
            if entry.key in needles
        ]
        found.sort(key=lambda x: (x.entry.state is not CLAIMED, x.entry.state), reverse=True)
        nearest = list({x.entry.key: x for x in found}.values())
        sizes = itertools.accumulate(size_of(x.entry) for x in nearest)
        fitting = nearest[: max(sum(size <= limits.MAX_ANSWER_BYTES for size in sizes), 1)]
        walking.with_payloads(self._records, [x[:2] for x in fitting])
        shown = dict(zip((x.entry.key for x in nearest), self._shown(nearest), strict=True))
        return [shown.get(key) for key in wanted]

    def retry(self, request: ToRetry) -> int:
        """Without a state, exact URLs are retried in any state but claimed, and the others if they failed."""
        if request.urls is None:
            request = msgspec.structs.replace(request, state=request.state or "failed")
        selector = Selector(self._queue, self._moment, request, request.urls, spares_claims=not request.state)
        return self._change(selector, Settlement("retry", (), priority=request.priority))

    def drop(self, request: ToDrop) -> int:
        if not (request.state or request.host or request.prefix or request.pattern) and request.urls is None:
            raise InvalidInput(
                "say what to drop, by state, host, prefix, pattern or urls: dropped URLs are never fetched"
            )
        selector = Selector(self._queue, self._moment, request, request.urls)
        if request.block:
            if not (request.host or request.prefix or request.pattern) or request.urls is not None:
                raise InvalidInput("a block needs a host, a prefix or a pattern, and takes no urls")
            admitting.require_room_in_lists(self._queue, [selector.block])
            admitting.add_to_lists(self._queue, [selector.block])  # First, so that none comes back.
            admitting.take_leftovers(self._queue)
        return self._change(selector, Settlement("drop", ()))

    def _change(self, selector: Selector, settlement: Settlement) -> int:
        parts = (
            part
            for name, record in walking.hosts(self._records, selector.names())
            if selector.may_have(record)
            for part in walking.all_parts(self._records, name, record, selector.piles)
        )
        changed, chunks = 0, 0
        orders: list[Order] = []
        found: dict[str, Whereabouts] = {}
        for part in itertools.chain(parts, [None]):
            if part and (chosen := selector.chosen(part)):
                orders += [Order(part.host, entry.number, None, settlement) for entry in chosen]
                if part.serial:
                    found.setdefault(part.host, Whereabouts(set(), 2**63)).serials.add(part.serial)
                    chunks += 1
            if orders and (not part or len(orders) >= SLICE or chunks >= _CHUNKS_A_STEP):
                exchanging.settle(self._queue, orders, found)
                changed += sum(order.is_applied for order in orders)
                orders, found, chunks = [], {}, 0
                upkeep.after_exchange(self._queue)  # Or the next claim would have to pack their visits.
                self._queue.data.let_others_in()
        return changed

    def _parts_from(self, selector: Selector, after: _Place | None) -> Iterator[Part]:
        names = selector.names(after.host if after else "")
        for name, record in walking.hosts(self._records, names):
            if selector.may_have(record):
                start = after.mark if after and after.host == name else b""
                yield from walking.parts_after(self._records, name, record, selector.piles, start)
            else:
                yield Part(name, record, [], mark=keys.END)

    def _page(self, found: list[_Found], place: _Place | None) -> QueuePage:
        walking.with_payloads(self._records, [x[:2] for x in found])
        shown = self._shown(
            [x for x in sorted(found, key=lambda x: x.entry.number) if not x.entry.size_apart]
        )
        return QueuePage(shown, place and msgspec.msgpack.encode(place).hex())

    def _shown(self, found: Sequence[_Found]) -> list[QueuedUrl]:
        return list(map(self._show, found, self._queue.own_keys([x.entry.url for x in found])))

    def _show(self, found: _Found, own_key: bytes | None) -> QueuedUrl:
        host, x, state = found
        due = x.due if x.state is CLAIMED else x.since if x.state in (DELAYED, SCHEDULED) else None
        return QueuedUrl(
            x.url,
            host,
            state,
            x.attempts,
            x.priority,
            payloads.as_raw(x.payload),
            x.error or None,
            x.visit,
            due and max(due - self._moment.now, 0.0),
            x.interval or None,
            x.misses,
            None if x.key == own_key else x.key.hex(),
        )


def unblock(queue: Queue, which: Block) -> int:
    """Lift the blocks that have what `which` gives, and return how many."""
    which, rulebook = as_block(which.host, which.prefix, which.pattern), queue.rulebook()
    speller = rulebook.blocks.speller
    prefixes = speller.spellings(which.prefix, speller.prefix) if which.prefix else None
    lifted = {
        x
        for x in rulebook.lists.blocks
        if which.host in (None, x.host)
        and which.pattern in (None, x.pattern)
        and (not prefixes or (x.prefix and prefixes & speller.spellings(x.prefix, speller.prefix)))
    }

    def lift(lists: Lists, policy: Policy, moment: Moment) -> None:
        lists.blocks = [block for block in lists.blocks if block not in lifted]

    if lifted:
        queue.change_lists(lift)
    return len(lifted)


def _place_in(cursor: str | None) -> _Place | None:
    try:
        return msgspec.msgpack.decode(bytes.fromhex(cursor), type=_Place) if cursor else None
    except (ValueError, msgspec.DecodeError):
        raise InvalidInput("`after` must be the `next` of an earlier page") from None
