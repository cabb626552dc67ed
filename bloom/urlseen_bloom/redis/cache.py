"""Keys known to be in the filter, so that their repeats need not reach Redis."""

import numpy as np
from numpy.typing import NDArray

SLOTS = 1 << 21


class SeenCache:
    """At most 32 MiB. A key may sit in one of two slots; when both are taken it evicts another.

    A slot holds 128 bits of the digest, so a wrong hit is out of the question, as is a torn write passing.
    """

    def __init__(self) -> None:
        self._table = np.zeros((SLOTS, 2), np.uint64)

    def holds(self, digests: NDArray[np.void]) -> NDArray[np.bool_]:
        words, slots = _words_and_slots(digests)
        same = self._table.take(slots, axis=0) == words
        found = same[:, :, 0] & same[:, :, 1]
        held: NDArray[np.bool_] = found[0] | found[1]
        return held

    def add(self, digests: NDArray[np.void]) -> None:
        words, slots = _words_and_slots(digests)
        taken = self._table[slots, 0] != 0
        # With both taken the choice must vary, or two keys could evict each other for ever.
        second = taken[0] & (~taken[1] | (np.random.random(len(words)) < 0.5))
        self._table[np.where(second, slots[1], slots[0])] = words


def _words_and_slots(digests: NDArray[np.void]) -> tuple[NDArray[np.uint64], NDArray[np.int64]]:
    words = digests.view("<u8").reshape(-1, 4)[:, :2]
    selectors = words[:, 0]
    return words, (np.stack([selectors, selectors >> 32]) % SLOTS).astype(np.int64)
