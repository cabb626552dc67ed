"""A measured rate, how sure it is, and what it says about a promise."""

import math
from typing import Literal

import msgspec

CONFIDENCE = 0.99
_TAIL = (1 - CONFIDENCE) / 2

Verdict = Literal["kept", "broken", "inconclusive"]


class Rate(msgspec.Struct, frozen=True):
    """How many of some new URLs were called seen. The true rate is between `low` and `high`."""

    wrong: int
    asked: int
    rate: float
    low: float
    high: float

    @classmethod
    def of(cls, wrong: int, asked: int) -> "Rate":
        # Exact bounds (Clopper and Pearson, 1934). With a handful of wrong answers, as is usual here,
        # the normal approximations would accuse a sound filter.
        low = 1 - _upper_bound(asked - wrong, asked)
        return cls(wrong, asked, wrong / asked, low, _upper_bound(wrong, asked))

    def verdict(self, promised: float) -> Verdict:
        if self.low > promised:
            return "broken"
        return "kept" if self.high <= promised else "inconclusive"


def fewest_probes(promised: float) -> int:
    """Return the smallest sample that can confirm a rate: one with no wrong answer."""
    return math.ceil(math.log(_TAIL) / math.log1p(-promised))


def _upper_bound(hits: int, trials: int) -> float:
    low, high = hits / trials, 1.0
    while low < (middle := (low + high) / 2) < high:
        low, high = (middle, high) if _chance_of_at_most(hits, trials, middle) > _TAIL else (low, middle)
    return high


def _chance_of_at_most(hits: int, trials: int, rate: float) -> float:
    """Return the binomial tail, for a rate above hits / trials, where its terms only fall."""
    ways = math.lgamma(trials + 1) - math.lgamma(hits + 1) - math.lgamma(trials - hits + 1)
    total = term = math.exp(ways + hits * math.log(rate) + (trials - hits) * math.log1p(-rate))
    while hits and term > total * 1e-12:
        term *= hits / (trials - hits + 1) * (1 - rate) / rate
        total += term
        hits -= 1
    return total
