"""How many keys a block holds at an error rate."""

import functools
import math
from decimal import Decimal, localcontext

from urlseen_bloom.kernel import BLOCK_CELLS

HASHES = 10


def error_rate(keys_per_block: float) -> float:
    """Return the false-positive rate of a layer with this mean load.

    A block's load is Poisson (Putze, Sanders and Singler, 2007), so the mean of (1 - empty)**HASHES has
    a closed form. Its terms cancel, hence decimals; they also size a layer alike on every machine.
    """
    with localcontext(prec=40):
        missed_by_a_key = (1 - Decimal(1) / BLOCK_CELLS) ** HASHES
        terms = (
            (-1) ** i * math.comb(HASHES, i) * (Decimal(keys_per_block) * (missed_by_a_key**i - 1)).exp()
            for i in range(HASHES + 1)
        )
        return max(float(sum(terms)), 0.0)


@functools.lru_cache(maxsize=256)
def keys_per_block(rate: float) -> int:
    """Return the largest mean load whose false-positive rate is at most `rate`, and at least 1."""
    low, high = 1, BLOCK_CELLS
    while high - low > 1:
        middle = (low + high) // 2
        low, high = (middle, high) if error_rate(middle) <= rate else (low, middle)
    return low
