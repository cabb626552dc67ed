"""Marks in SQLite, as a buffer tree (Arge, The Buffer Tree, 1995).

A page has hundreds of marks. As rows of a B-tree, each would dirty a disk page of its own. Here they are
appended to the root in one piece, and a node that overflows hands all it holds to its sixteen children by
the next four bits of the mark. So a mark is somewhere on the path that its bits spell.
"""

import sqlite3
from collections.abc import Iterator

import numpy as np
from numpy.typing import NDArray

from urlseen.stores.index.transaction import MARK_MEMBERS

_POSTING = np.dtype([("mark", "<u8"), ("number", "<u4")])
_ROOT = 1
_CHILD_BITS = 4
_CHILDREN = 1 << _CHILD_BITS
# A child's share of a full node then fills most of a 4 KiB page.
_NODE_POSTINGS = 4096

Postings = NDArray[np.void]
Marks = NDArray[np.uint64]


class MarkTree:
    def __init__(self, connection: sqlite3.Connection) -> None:
        self._execute = connection.execute

    def add(self, marks_by_number: dict[int, bytes]) -> None:
        if not marks_by_number:
            return
        marks = np.frombuffer(b"".join(marks_by_number.values()), "<u8")
        postings = np.empty(len(marks), _POSTING)
        postings["mark"] = marks
        counts = [len(packed) // marks.itemsize for packed in marks_by_number.values()]
        postings["number"] = np.repeat(list(marks_by_number), counts)
        self._append(_ROOT, postings.tobytes())

    def find(self, marks: bytes) -> dict[int, list[int]]:
        found: dict[int, list[int]] = {}
        for node, wanted in self._paths(_ROOT, np.unique(np.frombuffer(marks, "<u8"))):
            postings = np.frombuffer(self._content(node), _POSTING)
            for mark, number in postings[_among(postings["mark"], wanted)].tolist():
                found.setdefault(mark, []).append(number)
        return {mark: sorted(numbers)[:MARK_MEMBERS] for mark, numbers in found.items()}

    def remove(self, marks_by_number: dict[int, bytes]) -> None:
        if not marks_by_number:
            return
        marks = np.unique(np.frombuffer(b"".join(marks_by_number.values()), "<u8"))
        numbers = np.array(sorted(marks_by_number), np.uint64)
        for node, _ in self._paths(_ROOT, marks):
            postings = np.frombuffer(self._content(node), _POSTING)
            gone = _among(postings["number"], numbers)
            if gone.any():
                self._execute("DELETE FROM marks WHERE node = ?", (node,))
                self._insert(node, postings[~gone].tobytes())

    def _append(self, node: int, packed: bytes) -> None:
        (held,) = self._execute("SELECT total(size) FROM marks WHERE node = ?", (node,)).fetchone()
        if held + len(packed) // _POSTING.itemsize <= _NODE_POSTINGS:
            self._insert(node, packed)
            return
        postings = _sorted_and_capped(np.frombuffer(self._content(node) + packed, _POSTING))
        self._execute("DELETE FROM marks WHERE node = ?", (node,))
        # A reader stops at a node without rows, so leave an empty one.
        self._insert(node, b"")
        for child, share in _shares(node, postings["mark"]):
            self._append(child, postings[share].tobytes())

    def _paths(self, node: int, marks: Marks) -> Iterator[tuple[int, Marks]]:
        """Yield each node that may hold any of the sorted marks, with those marks."""
        if len(marks) and self._execute("SELECT 1 FROM marks WHERE node = ? LIMIT 1", (node,)).fetchall():
            yield node, marks
            for child, share in _shares(node, marks):
                yield from self._paths(child, marks[share])

    def _content(self, node: int) -> bytes:
        return b"".join(row[0] for row in self._execute("SELECT postings FROM marks WHERE node = ?", (node,)))

    def _insert(self, node: int, packed: bytes) -> None:
        self._execute("INSERT INTO marks VALUES (?, ?, ?)", (node, len(packed) // _POSTING.itemsize, packed))


def _shares(node: int, marks: Marks) -> Iterator[tuple[int, slice]]:
    """Yield each child of a node that has any of the sorted marks, and which they are."""
    # A node's number is a 1 and then the bits that its marks start with.
    shift = 64 - (node.bit_length() - 1) - _CHILD_BITS
    digits = (marks >> np.uint64(shift)) & np.uint64(_CHILDREN - 1)
    start = 0
    for digit, count in enumerate(np.bincount(digits.astype(np.intp)).tolist()):
        if count:
            yield node * _CHILDREN + digit, slice(start, start + count)
            start += count


def _sorted_and_capped(postings: Postings) -> Postings:
    order = np.argsort(postings["mark"])
    marks = postings["mark"][order]
    surplus = marks[MARK_MEMBERS:] == marks[:-MARK_MEMBERS]
    if surplus.any():
        # Only now does the order within a mark matter, and sorting by both takes far longer.
        order = np.lexsort((postings["number"], postings["mark"]))
        order = np.concatenate([order[:MARK_MEMBERS], order[MARK_MEMBERS:][~surplus]])
    return postings.take(order)


def _among(values: Marks, wanted: Marks) -> NDArray[np.bool_]:
    """Return `np.isin(values, wanted)`, far sooner for a few sorted `wanted`."""
    among: NDArray[np.bool_] = wanted.take(wanted.searchsorted(values), mode="clip") == values
    return among
