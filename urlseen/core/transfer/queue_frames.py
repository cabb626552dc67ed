"""A queue as frames: its hosts, lists, entries and log."""

import contextlib
import itertools
from collections.abc import Iterable, Iterator

from msgspec import msgpack

from urlseen.api.messages import FilterFull, Unavailable
from urlseen.api.operating import Block
from urlseen.core.queue import admitting, upkeep, visit_log, walking
from urlseen.core.queue.steps import Queue, slices
from urlseen.files.zstd import zstd
from urlseen.frontier import earlier, keys
from urlseen.frontier.entries import SLICE, Arrival, Entry, size_of
from urlseen.frontier.hosts import HostRecord, SavedHost
from urlseen.frontier.open_host import Moment
from urlseen.frontier.policy import Lists, Policy
from urlseen.frontier.visits import Visit
from urlseen.urls.rules.hosts import DEFAULTS

LISTS, HOSTS, ENTRIES, VISITS = b"G", b"S", b"A", b"V"
_HOSTS_2, _BLOCKS_2, _ENTRIES_2, _ENTRIES_1 = b"H", b"K", b"U", b"Q"
WITH_ENTRIES = (ENTRIES, _ENTRIES_2, _ENTRIES_1)
KINDS = (LISTS, HOSTS, VISITS, _HOSTS_2, _BLOCKS_2, *WITH_ENTRIES)

_TAPE_SECONDS = 600


def read(queue: Queue) -> Iterator[tuple[bytes, bytes]]:
    """Yield the queue, with claims given back, while workers go on.

    A page may be finished before its host is read, after its links came to hosts that were read already. So
    all that arrives meanwhile is copied to a tape, which is read last. Of each page, this yields it or its
    links.
    """
    queue.data.check_queue()
    yield LISTS, msgpack.encode(queue.rulebook().lists)
    yield HOSTS, msgpack.encode([SavedHost(DEFAULTS, queue.moment().policy.defaults)])
    with contextlib.closing(_Tape(queue)) as tape:
        admitting.take_leftovers(queue, "instruct")  # A full Redis is worth a snapshot all the more.
        hosts = walking.hosts(queue.records, walking.names(queue.records))
        while some := list(itertools.islice(hosts, SLICE // 4)):
            yield HOSTS, msgpack.encode([_saved(name, record) for name, record in some])
            parts = (part for name, record in some for part in walking.all_parts(queue.records, name, record))
            entries = ((part.host, entry) for part in parts for entry in part.entries)
            while batch := list(itertools.islice(entries, SLICE)):
                tape.renew()
                for fitting in slices(tape.without_its_own(batch), lambda each: size_of(each[1])):
                    whole = walking.with_payloads(queue.records, fitting)
                    yield _entries_frame(
                        Arrival(name, entry.unclaimed(entry.payload)) for name, entry in whole
                    )
        yield from map(_entries_frame, tape.arrivals())
    visits = (placed[0] for placed in visit_log.in_order(queue.records, [0] * queue.records.partitions))
    until = queue.moment().now * 1000
    visits_so_far = itertools.takewhile(lambda visit: visit[0] <= until, visits)
    while some_visits := list(itertools.islice(visits_so_far, 2 * SLICE)):
        yield VISITS, zstd.compress(msgpack.encode(some_visits))


class Writer:
    def __init__(self, queue: Queue) -> None:
        self._queue, self._turns = queue, itertools.count()

    def write(self, kind: bytes, data: bytes) -> None:
        queue = self._queue
        if kind in (LISTS, _BLOCKS_2):
            lists = (
                msgpack.decode(data, type=Lists)
                if kind == LISTS
                else Lists(msgpack.decode(data, type=list[Block]))
            )
            admitting.add_to_lists(queue, lists.blocks, lists.groups)
        elif kind == HOSTS:
            admitting.adopt_hosts(queue, msgpack.decode(data, type=list[SavedHost]))
        elif kind == _HOSTS_2:
            admitting.adopt_hosts(
                queue, [x.upgraded() for x in msgpack.decode(data, type=list[earlier.Host2])]
            )
        elif kind == VISITS:
            visit_log.append(
                queue, msgpack.decode(zstd.decompress(data), type=list[Visit]), next(self._turns)
            )
        else:
            admitting.admit(queue, _arrivals_in(kind, data))

    def finish(self) -> None:
        upkeep.place_all(self._queue)


class _Tape:
    """A store that takes no write now takes no arrivals either, and is read without a tape."""

    def __init__(self, queue: Queue) -> None:
        self._queue, self._start, self._until = queue, 0, 0.0
        if queue.inbox or any(queue.records.survey().counts[:5]):
            with contextlib.suppress(FilterFull, Unavailable):
                queue.change_policy(self._begin, "drain")
                return
        self._start = 0

    def renew(self) -> None:
        if self._start and (now := self._queue.moment().now) > self._until - _TAPE_SECONDS / 2:
            if now > self._until:
                raise Unavailable(
                    f"the snapshot stood still for {_TAPE_SECONDS // 120} minutes; take it again"
                )
            self._queue.change_policy(self._prolong, "drain")

    def without_its_own(self, entries: list[tuple[str, Entry]]) -> list[tuple[str, Entry]]:
        late = [(name, x.number) for name, x in entries if self._start and x.number >= self._start]
        values = self._queue.records.get([keys.numbered(keys.TAPED, *each) for each in late])
        taped = set(itertools.compress(late, values))
        return [(name, entry) for name, entry in entries if (name, entry.number) not in taped]

    def arrivals(self) -> Iterator[list[Arrival]]:
        if not self._start:
            return
        admitting.take_leftovers(self._queue, "instruct")
        records, first = self._queue.records, keys.TAPED + keys.NUMBER.pack(self._start - 1) + keys.END
        end = (
            keys.TAPED + keys.NUMBER.pack(max(records.survey().stamp, self._queue.moment().stamp)) + keys.END
        )
        marks = itertools.takewhile(end.__ge__, walking.marks_under(records, keys.TAPED, first))
        while some := list(itertools.islice(marks, SLICE // 20)):  # Each may have a megabyte of payload.
            self.renew()
            values = records.get([keys.key(keys.TAPED, keys.name_after_time(x), x[1:9]) for x in some])
            yield [msgpack.decode(value, type=Arrival) for value in values if value]
        self.renew()

    def close(self) -> None:
        if self._start:
            with contextlib.suppress(FilterFull, Unavailable):  # Then it ends by itself.
                self._queue.change_policy(lambda policy, _: policy.tapes.pop(self._start, None), "drain")

    def _begin(self, policy: Policy, moment: Moment) -> None:
        policy.tapes = {start: until for start, until in policy.tapes.items() if until > moment.now}
        self._start = moment.stamp
        while self._start in policy.tapes:
            self._start -= 1
        self._prolong(policy, moment)

    def _prolong(self, policy: Policy, moment: Moment) -> None:
        policy.tapes[self._start] = self._until = moment.now + _TAPE_SECONDS


def _saved(name: str, record: HostRecord) -> SavedHost:
    rests = record.rests + earlier.resting(len(record.claims))
    return SavedHost(
        name, record.settings, record.done, record.spent, record.last_error, rests, record.trouble
    )


def _entries_frame(arrivals: Iterable[Arrival]) -> tuple[bytes, bytes]:
    return ENTRIES, msgpack.encode(list(arrivals))


def _arrivals_in(kind: bytes, data: bytes) -> list[Arrival]:
    if kind == _ENTRIES_1:
        return [old.upgraded() for old in msgpack.decode(data, type=list[earlier.Entry1])]
    if kind == _ENTRIES_2:
        return [old.upgraded() for old in msgpack.decode(data, type=list[earlier.Entry2])]
    return [Arrival(x.host, x.entry, is_named=True) for x in msgpack.decode(data, type=list[Arrival])]
