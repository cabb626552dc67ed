"""Keys known to be in the filter, so that their repeats need not reach Redis."""

import numpy as np
from numpy.typing import NDArray

_BUCKETS, _WAYS = 1 << 19, 4


class SeenCache:
    """At most 32 MiB. A key belongs in one bucket, a cache line; when that is full it evicts another.

    A slot holds 128 bits of the digest, so a wrong hit is out of the question, as is a torn write passing.
    """

    def __init__(self) -> None:
        self._table = np.zeros((_BUCKETS, 2, _WAYS), np.uint64)

    def holds(self, digests: NDArray[np.void]) -> NDArray[np.bool_]:
        words, buckets = _words_and_buckets(digests)
        slots = self._table.take(buckets, axis=0)
        same = (slots[:, 0] == words[:, :1]) & (slots[:, 1] == words[:, 1:])
        held: NDArray[np.bool_] = same.view(np.uint32)[:, 0] != 0  # The four flags at once.
        return held

    def add(self, digests: NDArray[np.void]) -> None:
        words, buckets = _words_and_buckets(digests)
        # A free way if there is one. The choice must vary, or two keys could evict each other for ever.
        ways = ((self._table[buckets, 0] == 0) + np.random.random((len(words), _WAYS))).argmax(axis=1)
        self._table[buckets, :, ways] = words


def _words_and_buckets(digests: NDArray[np.void]) -> tuple[NDArray[np.uint64], NDArray[np.int64]]:
    words = digests.view("<u8").reshape(-1, 4)[:, :2]
    return words, words[:, 0].view(np.int64) & (_BUCKETS - 1)
