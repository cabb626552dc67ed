"""Marks in SQLite, as a buffer tree (Arge, The Buffer Tree, 1995).

A page has hundreds of marks. As rows of a B-tree, each would dirty a disk page of its own. Here they are
appended to the root in one piece, and a node that overflows hands all it holds to its sixteen children by
the next four bits of the mark. So a mark is somewhere on the path that its bits spell.
"""

import itertools
import sqlite3
import struct
from collections.abc import Iterator, Sequence

from urlseen.stores.index.transaction import MARK_MEMBERS

_POSTING = struct.Struct("<QI")
"""A mark, and the number of an entry that has it."""
_MARK_BYTES = 8
_ROOT = 1
_CHILD_BITS = 4
_CHILDREN = 1 << _CHILD_BITS
_DIGITS = {shift: bytes(byte >> shift & _CHILDREN - 1 for byte in range(256)) for shift in (0, _CHILD_BITS)}
# A child's share of a full node then fills most of a 4 KiB page.
_NODE_POSTINGS = 4096
# For more marks than this, going through a node's postings once is quicker than a search for each.
_MOST_SEARCHES = 24


class MarkTree:
    def __init__(self, connection: sqlite3.Connection) -> None:
        self._execute = connection.execute

    def add(self, marks_by_number: dict[int, bytes]) -> None:
        postings = []
        for number, marks in marks_by_number.items():
            postings.append(number.to_bytes(4, "little").join([*_cut(marks, _MARK_BYTES), b""]))
        if packed := b"".join(postings):
            self._append(_ROOT, packed)

    def find(self, marks: bytes) -> dict[int, list[int]]:
        found: dict[int, list[int]] = {}
        for _, content, wanted in self._paths(_ROOT, list(set(_cut(marks, _MARK_BYTES)))):
            for start in _places(content, wanted):
                mark, number = _POSTING.unpack_from(content, start)
                found.setdefault(mark, []).append(number)
        return {mark: sorted(numbers)[:MARK_MEMBERS] for mark, numbers in found.items()}

    def remove(self, marks_by_number: dict[int, bytes]) -> None:
        marks = list(set(_cut(b"".join(marks_by_number.values()), _MARK_BYTES)))
        for node, content, wanted in self._paths(_ROOT, marks):
            places = sorted(_places(content, wanted))
            if gone := [x for x in places if _POSTING.unpack_from(content, x)[1] in marks_by_number]:
                kept = zip([0, *(x + _POSTING.size for x in gone)], [*gone, len(content)], strict=True)
                self._replace(node, b"".join([content[start:stop] for start, stop in kept]))

    def _append(self, node: int, packed: bytes) -> None:
        (held,) = self._execute("SELECT total(size) FROM marks WHERE node = ?", (node,)).fetchone()
        if held + len(packed) // _POSTING.size <= _NODE_POSTINGS:
            self._insert(node, packed)
            return
        content = b"".join([*self._rows(node), packed])
        # A reader stops at a node without rows, so leave an empty one.
        self._replace(node, b"")
        for child, share in _shares(node, content, _POSTING.size):
            # Marks are hashes, so only one that many entries have makes a share much larger than the others.
            is_large = len(share) * _POSTING.size > 1.5 * len(content) / _CHILDREN
            self._append(child, b"".join(_capped(share) if is_large else share))

    def _paths(self, node: int, marks: list[bytes]) -> Iterator[tuple[int, bytes, list[bytes]]]:
        """Yield each node that may hold any of the marks, with its postings and those marks."""
        if marks and (rows := self._rows(node)):
            yield node, b"".join(rows), marks
            for child, share in _shares(node, b"".join(marks), _MARK_BYTES):
                yield from self._paths(child, share)

    def _rows(self, node: int) -> list[bytes]:
        return [row for (row,) in self._execute("SELECT postings FROM marks WHERE node = ?", (node,))]

    def _replace(self, node: int, packed: bytes) -> None:
        self._execute("DELETE FROM marks WHERE node = ?", (node,))
        self._insert(node, packed)

    def _insert(self, node: int, packed: bytes) -> None:
        self._execute("INSERT INTO marks VALUES (?, ?, ?)", (node, len(packed) // _POSTING.size, packed))


def _cut(packed: bytes, size: int, skipped: int = 0) -> Sequence[bytes]:
    """Return pieces of this size, leaving out some bytes after each."""
    piece = f"{size}s" + "x" * skipped
    return struct.Struct(piece * (len(packed) // (size + skipped))).unpack(packed)


def _places(content: bytes, marks: list[bytes]) -> Iterator[int]:
    """Yield where each posting of any of these marks starts."""
    if len(marks) > _MOST_SEARCHES:
        starts = range(0, len(content), _POSTING.size)
        own = _cut(content, _MARK_BYTES, _POSTING.size - _MARK_BYTES)
        yield from itertools.compress(starts, map(set(marks).__contains__, own))
        return
    for mark in marks:
        start = -1
        while (start := content.find(mark, start + 1)) >= 0:
            if not start % _POSTING.size:
                yield start


def _shares(node: int, packed: bytes, size: int) -> Iterator[tuple[int, list[bytes]]]:
    """Deal marks, or postings, among a node's children."""
    # A node's number is a 1 and then the bits that its marks start with. Their first bits are in their last
    # byte.
    byte, shift = divmod(64 - (node.bit_length() - 1) - _CHILD_BITS, 8)
    shares: list[list[bytes]] = [[] for _ in range(_CHILDREN)]
    for digit, item in zip(packed[byte::size].translate(_DIGITS[shift]), _cut(packed, size), strict=True):
        shares[digit].append(item)
    return ((node * _CHILDREN + digit, share) for digit, share in enumerate(shares) if share)


def _capped(postings: list[bytes]) -> Iterator[bytes]:
    """Yield, of each mark, only the postings of its first few entries."""
    in_order = sorted(postings, key=_POSTING.unpack)
    for _, same in itertools.groupby(in_order, lambda posting: posting[:_MARK_BYTES]):
        yield from itertools.islice(same, MARK_MEMBERS)
