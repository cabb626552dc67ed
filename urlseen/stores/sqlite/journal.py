"""What the rows of a queue's journal have changed. Each process holds it in memory, over the tables."""

from bisect import bisect_left
from collections import defaultdict
from collections.abc import Callable

from msgspec import Struct

from urlseen.frontier import keys
from urlseen.frontier.storage import Span

Values = dict[bytes, bytes | None]
"""None stands for a value that is deleted."""

_MARKS_AT_ONCE = 256


class Row(Struct, array_like=True, gc=False):
    values: Values
    removed: list[bytes]
    added: list[bytes]


class Journal:
    """The tables do not change while this lasts."""

    def __init__(self) -> None:
        self.values: Values = {}
        self.marks: dict[bytes, bool] = {}
        """Whether each was last added or removed."""
        self._in_order: dict[int, list[bytes]] = defaultdict(list)
        """By their letter: the marks that were added, and those of the table up to `_read_until`."""
        self._read_until: dict[int, bytes] = {}

    def take(self, row: Row) -> None:
        self.values |= row.values
        for marks, is_added in ((row.removed, False), (row.added, True)):
            self.marks |= dict.fromkeys(marks, is_added)
            for mark in marks:
                held = self._in_order[mark[0]]
                place = bisect_left(held, mark)
                if place < len(held) and held[place] == mark:
                    if not is_added:
                        del held[place]
                elif is_added:
                    held.insert(place, mark)

    def find(self, span: Span, stored: Callable[[bytes, bytes, int], list[bytes]]) -> list[bytes]:
        """Return the marks of a span within one letter. `stored` reads such a span of the table."""
        start, stop, most, _ = span
        held, unread = self._in_order[start[0]], self._read_until.get(start[0], start[:1])
        # Claims remove a letter's first marks. Those are read once, so that no later look goes over them
        # again.
        while len(start) == 1 and unread < stop and (first := bisect_left(held, unread)) < most:
            marks, unread = self._read(stored, unread, start + keys.END, _MARKS_AT_ONCE)
            last = bisect_left(held, unread)
            held[first:last], self._read_until[start[0]] = sorted(held[first:last] + marks), unread
        first = bisect_left(held, start)
        found, unread, count = (
            held[first : min(bisect_left(held, stop), first + most)],
            max(start, unread),
            most,
        )
        while unread < stop and (len(found) < most or found[-1] >= unread):
            marks, unread = self._read(stored, unread, stop, count)
            found, count = sorted(found + marks)[:most], 2 * count
        return found

    def _read(
        self, stored: Callable[[bytes, bytes, int], list[bytes]], start: bytes, stop: bytes, count: int
    ) -> tuple[list[bytes], bytes]:
        """Return those of the table's next marks that the journal has left alone, and where to go on."""
        marks = stored(start, stop, count)
        return [x for x in marks if x not in self.marks], marks[-1] + b"\0" if len(marks) == count else stop
