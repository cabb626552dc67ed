"""Keeping WARC files whole: what must go with a dropped page, and which pages cannot go."""

from array import array
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from urlseen.corpus.formats.base import Links
from urlseen.corpus.places import Place
from urlseen.corpus.runs import read_rows, write_rows
from urlseen.corpus.work import PIECE_BYTES, Pieces

# `key` is a record's index in its shard.
_LINK = np.dtype([("key", "<u4"), ("role", "u1"), ("name", "<i8")])
_ID, _ALIAS, _COMPANION, _NEED = 1, 2, 4, 8
_OF_ATTENDANT = 16
# Metadata may describe a request, which describes a response.
_ATTENDANT_DEPTH = 2

Flags = NDArray[np.bool_]
Names = NDArray[np.int64]


class LinkWriter:
    def __init__(self, pieces: Pieces) -> None:
        self._pieces, self._values = pieces, array("q")

    def add(self, index: int, links: Links) -> None:
        roles = {_ID: [links.id], _ALIAS: links.names, _COMPANION: links.companions, _NEED: links.needs}
        for role, names in roles.items():
            for name in filter(None, names):
                self._values.extend((index, role | _OF_ATTENDANT * links.is_attendant, name))
        if len(self._values) * self._values.itemsize >= PIECE_BYTES:
            self.finish()

    def finish(self) -> list[str]:
        if self._values:
            rows = np.empty(len(self._values) // 3, _LINK)
            rows["key"], rows["role"], rows["name"] = np.array(self._values).reshape(-1, 3).T
            write_rows(self._pieces.next(), rows)
            self._values = array("q")
        return self._pieces.finish()


def removable(runs: Sequence[tuple[Place, int]], is_duplicate: Flags) -> Flags:
    """Return which records can go, so that no reference is broken. Each run comes with its shard's base."""
    links = _Links(runs)
    spared = np.zeros_like(is_duplicate)
    while True:
        gone = is_duplicate & ~spared
        for _ in range(_ATTENDANT_DEPTH):
            gone[links.attendants(gone)] = True
            gone &= ~spared
        if not len(needed := links.needed(gone)):
            return gone
        spared[needed] = True


class _Links:
    """Each question reads the runs again, so that only the names of dropped records are in memory."""

    def __init__(self, runs: Sequence[tuple[Place, int]]) -> None:
        self._runs = runs

    def attendants(self, gone: Flags) -> NDArray[np.int64]:
        """Return the requests and metadata that name a record that goes, or are named by one."""
        ids, companions = (np.sort(self._of(gone, role)[1]) for role in (_ID, _COMPANION))
        found = [np.empty(0, np.int64)]
        for numbers, roles, names in self._rows():
            names_one = (roles == _OF_ATTENDANT | _COMPANION) & _among(names, ids)
            is_named = (roles == _OF_ATTENDANT | _ID) & _among(names, companions)
            found.append(numbers[names_one | is_named])
        return np.concatenate(found)

    def needed(self, gone: Flags) -> NDArray[np.int64]:
        """Return the first holder of each name that a staying record refers to, and none has."""
        holders, lost = self._of(gone, _ID | _ALIAS)
        order = np.lexsort((holders, lost))
        holders, lost = holders[order], lost[order]
        is_wanted, is_held = np.zeros((2, len(lost)), np.bool_)
        for numbers, roles, names in self._rows():
            stays = ~gone[numbers] & _among(names, lost)
            for flags, role in ((is_wanted, _COMPANION | _NEED), (is_held, _ID | _ALIAS)):
                flags[lost.searchsorted(names[stays & (roles & role > 0)])] = True
        needed: NDArray[np.int64] = holders[is_wanted & ~is_held]
        return needed

    def _of(self, records: Flags, role: int) -> tuple[NDArray[np.int64], Names]:
        found = [np.empty((2, 0), np.int64)]
        for numbers, roles, names in self._rows():
            chosen = records[numbers] & (roles & role > 0)
            found.append(np.stack([numbers[chosen], names[chosen]]))
        numbers, names = np.concatenate(found, axis=1)
        return numbers, names

    def _rows(self) -> Iterator[tuple[NDArray[np.int64], NDArray[Any], Names]]:
        arrays = read_rows([place for place, _ in self._runs], _LINK)
        for rows, (_, base) in zip(arrays, self._runs, strict=True):
            yield rows["key"].astype(np.int64) + base, rows["role"], rows["name"]


def _among(names: Names, ordered: Names) -> Flags:
    return ordered.searchsorted(names) < ordered.searchsorted(names, "right")
