"""The log of visits: reading it, packing it, and keeping it within its bound."""

import heapq
import itertools
import zlib
from collections.abc import Callable, Iterator, Sequence

import msgspec
from msgspec import msgpack

from urlseen.api.messages import InvalidInput
from urlseen.api.operating import LogPage, ToReadLog, Visit
from urlseen.core.queue import walking
from urlseen.core.queue.steps import Queue
from urlseen.frontier import keys, visits
from urlseen.frontier.blocks import Speller
from urlseen.frontier.entries import SLICE, SLICE_BYTES
from urlseen.frontier.policy import is_within
from urlseen.frontier.step import Step
from urlseen.frontier.storage import VERSION_BYTES, Change, Counts, Records, Span
from urlseen.frontier.visits import Block
from urlseen.urls.rules.hosts import host_name, host_of

_BLOCK_VISITS = 2000
_PLAIN_VISIT_BYTES = 200
_VISITS_READ_FOR_A_PAGE = 100_000
_NAMES_AT_ONCE = 100

_Placed = tuple[visits.Visit, int, int]
"""A visit, its partition, and its number there."""


def page(queue: Queue, request: ToReadLog) -> LogPage:
    """Return up to `limit` visits, oldest first, after looking at a bounded number."""
    records, matches = queue.records, _test_for(queue, request)
    owner = zlib.crc32(queue.data.seen.bits.load().uid.encode())
    positions, missed = _positions_in(request.after, owner, records.partitions)
    if request.latest:
        found, positions = _latest(records, matches, request.limit)
        return LogPage(_shown(found), _cursor(owner, positions), False, False)
    found, more = [], False
    for looked_at, (visit, partition, number) in enumerate(in_order(records, positions)):
        if more := len(found) == request.limit or looked_at == _VISITS_READ_FOR_A_PAGE:
            break
        missed |= bool(request.after) and number > positions[partition]
        positions[partition] = number + 1
        if matches(visit):
            found.append(visit)
    return LogPage(_shown(found), _cursor(owner, positions), more, missed)


def in_order(records: Records, positions: Sequence[int]) -> Iterator[_Placed]:
    """Yield the visits from these positions on, by time."""
    firsts = records.marks([_span(partition, position) for partition, position in enumerate(positions)])
    each = [_read_on(records, n, positions[n], marks) for n, marks in enumerate(firsts) if marks]
    return heapq.merge(*each, key=lambda placed: placed[0][0])


def append(queue: Queue, saved: Sequence[visits.Visit], turn: int) -> None:
    """Add visits from a snapshot, to one partition after another."""
    with queue.step() as step:
        step.others.append(change := Change(keys.log_name(turn % queue.records.partitions)))
        change.visits = list(map(msgpack.encode, saved)) if step.moment.keeps_log else []
        queue.write(step, "fill")
    tidy(queue)


def wants_tidying(queue: Queue) -> bool:
    partitions = queue.records.partitions
    return queue.visits_untidied >= min(
        partitions * _BLOCK_VISITS, 10 * SLICE, _block_visits(queue) * partitions
    )


def tidy(queue: Queue) -> bool:
    """Pack a slice of rows, and delete the oldest blocks over the bound. Say whether more is left."""
    queue.visits_untidied, records = 0, queue.records
    if not records.survey().counts.log_bytes:
        return False
    more = False
    if queue.log_bytes:
        with queue.step() as step:
            stored = records.get([keys.key(keys.RECORD, keys.log_name(n)) for n in range(records.partitions)])
            spans = [_span(n, _packed_until(each), _BLOCK_VISITS) for n, each in enumerate(stored)]
            for partition, marks in enumerate(records.marks(spans)):
                blocks = list(map(Block.named, marks))
                more |= _pack(step, partition, stored[partition], blocks, _block_visits(queue))
            queue.write(step, "drain")
    return _trim(queue) or more


def _pack(step: Step, partition: int, stored: bytes | None, blocks: list[Block], most: int) -> bool:
    """A block that is not full yet is packed again, with the rows after it."""
    if all(block.is_packed for block in blocks):
        return False
    some = _first_of(blocks, 2 * _BLOCK_VISITS)
    values = step.records.get([block.name for block in some])
    if None in values:
        return True
    read = [
        visit for block, value in zip(some, values, strict=True) for visit in visits.read(block, value or b"")
    ]
    start = some[-1].end - len(read)
    change = step.rewrite(keys.log_name(partition), stored, start + len(read) // most * most)
    change.removed, size = [block.name for block in some], -sum(block.size for block in some)
    change.values.update(dict.fromkeys(change.removed))
    for first in range(0, len(read), most):
        piece = read[first : first + most]
        block, value = visits.packed(partition, start + first + len(piece), piece)
        change.values[block.name], size = value, size + block.size
        if block.name in change.removed:
            change.removed.remove(block.name)
        else:
            change.added.append(block.name)
    change.counts = Counts(log_bytes=size)
    return len(some) < len(blocks)


def _trim(queue: Queue) -> bool:
    records = queue.records
    with queue.step() as step:
        if (excess := records.survey().counts.log_bytes - queue.log_bytes) <= 0:
            return False
        stored = records.get([keys.key(keys.RECORD, keys.log_name(n)) for n in range(records.partitions)])
        firsts = records.marks([_span(n, 0) for n in range(records.partitions)])
        each = [[(Block.named(mark), n) for mark in marks] for n, marks in enumerate(firsts)]
        changes: dict[int, Change] = {}
        for block, n in itertools.islice(heapq.merge(*each, key=lambda x: x[0].last_time), _NAMES_AT_ONCE):
            if n not in changes:
                changes[n] = step.rewrite(keys.log_name(n), stored[n], _packed_until(stored[n]))
                changes[n].counts = Counts()
            changes[n].values[block.name] = None
            changes[n].removed.append(block.name)
            changes[n].counts = Counts(log_bytes=changes[n].counts[-1] - block.size)
            if (excess := excess - block.size) <= 0:
                break
        queue.write(step, "drain")
    return excess > 0 and bool(changes)


def _block_visits(queue: Queue) -> int:
    """A small log has small blocks, since a block is deleted whole."""
    return max(min(queue.log_bytes // (2 * _PLAIN_VISIT_BYTES * queue.records.partitions), _BLOCK_VISITS), 1)


def _packed_until(stored: bytes | None) -> int:
    return msgpack.decode(stored[VERSION_BYTES:], type=int) if stored else 0


def _span(partition: int, position: int, most: int = _NAMES_AT_ONCE) -> Span:
    prefix = visits.prefix_of(partition)
    return Span(prefix + visits.END.pack(position + 0.5), prefix + keys.END, most, keys.log_name(partition))


def _first_of(blocks: Sequence[Block], visit_count: int) -> Sequence[Block]:
    counts = itertools.accumulate(block.visits for block in blocks)
    sizes = itertools.accumulate(block.size for block in blocks)
    fitting = sum(
        count <= visit_count and size <= SLICE_BYTES for count, size in zip(counts, sizes, strict=True)
    )
    return blocks[: max(fitting, 2)]


def _read_on(records: Records, partition: int, position: int, marks: list[bytes]) -> Iterator[_Placed]:
    while marks:
        blocks, start = _first_of(list(map(Block.named, marks)), SLICE), position
        for block, value in zip(blocks, records.get([block.name for block in blocks]), strict=True):
            if value is None:  # It was packed or deleted just now.
                break
            for number, visit in enumerate(visits.read(block, value), block.end - block.visits):
                if number >= position:
                    yield visit, partition, number
            position = block.end
        before, [marks] = marks, records.marks([_span(partition, position)])
        if position == start and marks == before:
            return


def _latest(
    records: Records, matches: Callable[[visits.Visit], bool], limit: int
) -> tuple[list[visits.Visit], list[int]]:
    each = [
        list(map(Block.named, walking.marks_under(records, visits.prefix_of(n), host=keys.log_name(n))))
        for n in range(records.partitions)
    ]
    found: list[visits.Visit] = []
    blocks, looked_at = sorted(itertools.chain(*map(reversed, each)), key=lambda x: -x.last_time), 0
    while blocks and looked_at < _VISITS_READ_FOR_A_PAGE:
        if len(found) == limit and blocks[0].last_time <= found[0][0]:
            break
        some = _first_of(blocks[:SLICE], SLICE)
        for block, value in zip(some, records.get([block.name for block in some]), strict=True):
            found[:0] = filter(matches, visits.read(block, value) if value else ())
            looked_at += block.visits
        found, blocks = sorted(found, key=lambda visit: visit[0])[-limit:], blocks[len(some) :]
    return found, [some[-1].end if some else 0 for some in each]


def _test_for(queue: Queue, request: ToReadLog) -> Callable[[visits.Visit], bool]:
    host = None if request.host is None else host_name(request.host)
    speller = Speller(queue.settings.url_rules())
    url = request.url and speller.url(request.url)
    own_host = host_of(request.url or "").removeprefix("www.")

    def matches(visit: visits.Visit) -> bool:
        _, its_url, its_host, outcome, _, _ = visit
        if not outcome.startswith(request.outcome or ""):
            return False
        if host is not None and not (is_within(its_host, host) or is_within(host_of(its_url), host)):
            return False
        return not url or (host_of(its_url).endswith(own_host) and speller.url(its_url) == url)

    return matches


def _shown(found: Sequence[visits.Visit]) -> list[Visit]:
    return [Visit(time / 1000, *fields) for time, *fields in found]  # type: ignore[arg-type]


def _cursor(owner: int, positions: Sequence[int]) -> str:
    return msgpack.encode((owner, positions)).hex()


def _positions_in(cursor: str | None, owner: int, partitions: int) -> tuple[list[int], bool]:
    """Also say whether the cursor is from another filter, such as the one that a restore has replaced."""
    if not cursor:
        return [0] * partitions, False
    try:
        its_owner, positions = msgpack.decode(bytes.fromhex(cursor), type=tuple[int, list[int]])
    except (ValueError, msgspec.DecodeError):
        raise InvalidInput("`after` must be the `next` of an earlier page") from None
    if its_owner != owner or len(positions) != partitions:
        return [0] * partitions, True
    return [max(position, 0) for position in positions], False
