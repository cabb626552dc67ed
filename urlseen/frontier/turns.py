"""Which URLs a claim gets. The highest priority goes first, and hosts of equal priority take turns."""

import heapq
from collections import Counter
from collections.abc import Sequence

from urlseen.api import limits
from urlseen.frontier import chunks, keys
from urlseen.frontier.chunks import Need
from urlseen.frontier.entries import SLICE, Entry, Want, size_of
from urlseen.frontier.open_host import OpenHost
from urlseen.frontier.piles import TRIED, UNTRIED, entry_in
from urlseen.frontier.step import Step
from urlseen.frontier.storage import Span

_NAME_AT = 13
"""In a ready host's mark: after the letter, the priority and the turn."""
_PRIORITY = slice(1, 5)
_MOST_SKIPPED = 20 * SLICE
# A few hosts are no reason to break their order.
_FEWEST_TO_SPREAD = 16


class Claiming:
    """One caller's claim, which may take several steps."""

    __slots__ = ("by_host", "claims", "is_cut_short", "room", "size", "want")

    def __init__(self, want: Want) -> None:
        self.want, self.room, self.size = want, want.limit, 0
        self.claims: list[tuple[str, Entry]] = []
        self.by_host: Counter[str] = Counter()
        self.is_cut_short = False
        """Whether the last step stopped at a bound of its own, with more to give."""

    def undo(self, hosts: set[str], first: int) -> None:
        """Give up the claims from `first` on whose hosts could not be written."""
        for name, entry in self.claims[first:]:
            if name in hosts:
                self.by_host[name] -= 1
                self.room, self.size, self.is_cut_short = self.room + 1, self.size - size_of(entry), True
        self.claims[first:] = [claim for claim in self.claims[first:] if claim[0] not in hosts]


class Turns:
    """The ready hosts in order. Their marks are read as far as they are needed."""

    def __init__(self, step: Step, span: Span, marks: list[bytes], spread: float) -> None:
        """With a `spread` between 0 and 1, start that far into the hosts that are as good as the first."""
        self._step, self._span, self._left = step, span, SLICE
        self._unread = marks[-1] if len(marks) == span.most else None
        """The last mark that was read, if more may follow."""
        self._passed: list[bytes] = []
        if spread and (equals := sum(x[_PRIORITY] == marks[0][_PRIORITY] for x in marks)) > _FEWEST_TO_SPREAD:
            start = int(spread * equals)
            self._passed, marks = marks[:start], marks[start:]
        self._heap: list[bytes] = []
        self._push_stored(marks)
        for host in step.hosts.values():
            self._push(host)
        self.taken: list[tuple[OpenHost, Entry]] = []

    def serve(self, claiming: Claiming, wanted_later: int, room_bytes: int) -> None:
        want, hosts, aside = claiming.want, self._step.hosts, list[bytes]()
        claiming.is_cut_short = False
        while claiming.room and len(aside) < _MOST_SKIPPED and (mark := self._pop()):
            name = mark[_NAME_AT:].decode()
            if name in want.skip_hosts or claiming.by_host[name] >= want.max_per_host:
                aside.append(mark)
                continue
            if not self._left:
                claiming.is_cut_short = True
                aside.append(mark)
                break
            if not (host := hosts.get(name)):
                self._open_next(mark, min(claiming.room + wanted_later, self._left), want)
                continue
            pile = host.pile_to_serve()
            assert pile is not None
            if host.record.trouble or host.record.piles[pile].lacks(1):
                self._fill([host], min(claiming.room, self._left) // (len(self._heap) + 1) + 1)
                if host.ready_mark() != mark[:_NAME_AT] or host.pile_to_serve() != pile:
                    self._push(host)
                    continue
            pile, item = host.next_to_claim(pile)
            if claiming.claims and claiming.size + size_of(entry_in(item)) > room_bytes:
                aside.append(mark)
                break
            entry = host.take(pile, item)
            host.claim(entry, want.token, want.lease_seconds)
            claiming.claims.append((name, entry))
            claiming.by_host[name] += 1
            claiming.room, claiming.size, self._left = (
                claiming.room - 1,
                claiming.size + size_of(entry),
                self._left - 1,
            )
            if entry.size_apart:
                self.taken.append((host, entry))
            self._push(host)
        for mark in aside:
            heapq.heappush(self._heap, mark)

    def _pop(self) -> bytes | None:
        heap = self._heap
        while self._unread and not (heap and heap[0] <= self._unread):
            self._span = Span.under(keys.READY, min(4 * self._span.most, SLICE), after=self._unread)
            [marks] = self._step.records.marks([self._span])
            self._unread = marks[-1] if len(marks) == self._span.most else None
            self._push_stored(marks)
        if not heap and self._passed:
            self._push_stored(self._passed)
            self._passed = []
        return heapq.heappop(heap) if heap else None

    def _push_stored(self, marks: list[bytes]) -> None:
        hosts = self._step.hosts
        self._heap += [mark for mark in marks if mark[_NAME_AT:].decode() not in hosts]
        heapq.heapify(self._heap)

    def _push(self, host: OpenHost) -> None:
        if mark := host.ready_mark():
            heapq.heappush(self._heap, mark + host.key[1:-1])

    def _open_next(self, first: bytes, count: int, want: Want) -> None:
        """Read the hosts that are likely to be served, and rank each by its record instead of its mark."""
        hosts, heap = self._step.hosts, self._heap
        heap.sort()
        marks = {x[_NAME_AT:].decode(): x for x in (first, *heap[: count - 1])}
        names = [name for name in marks if name not in hosts and name not in want.skip_hosts]
        self._step.open(names)
        self._fill([hosts[name] for name in names], 1)
        opened = set(names)
        heap[:] = [mark for mark in heap if mark[_NAME_AT:].decode() not in opened]
        for name in names:
            host = hosts[name]
            if mark := host.ready_mark():
                heap.append(mark + host.key[1:-1])
            if mark != marks[name][:_NAME_AT]:
                host.touch()
        heap.sort()

    def _fill(self, hosts: Sequence[OpenHost], wanted: int) -> None:
        needs = []
        for host in hosts:
            if host.record.trouble:
                needs += [Need(host, UNTRIED, 2), Need(host, TRIED, 2)]
            elif (pile := host.pile_to_serve()) is not None and host.record.piles[pile].lacks(1):
                needs.append(Need(host, pile, wanted))
        chunks.fill(self._step.records, needs)


def room_in_answer(taken_by_all: int) -> int:
    """Claims that are served together share a bound too. Each gets one URL whatever its size."""
    return limits.MAX_ANSWER_BYTES if taken_by_all < 2 * limits.MAX_ANSWER_BYTES else 0
