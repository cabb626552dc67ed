"""Finds the threshold from the histogram of the scores at which rows would be merged.

Chance likenesses grow rarer as the score rises, and duplicates grow commoner. Between the two lies a valley.
"""

import functools
from typing import NamedTuple

import numpy as np

from urlseen.records.table import Floats, Ints

BINS = 100
LOWEST, HIGHEST = 0.5, 0.95
# The histogram is smoothed, so scores from here up must be final.
LOWEST_READ = 0.4
_LOWEST_FOR_LINKS = 0.3
_FALSE_LINKS = 0.05

_SCORES = np.arange(BINS) / BINS


class Constants(NamedTuple):
    """The benchmark varies these, to show what choosing them on other tables would have given."""

    # Rows that score this are duplicates in most tables. The search never starts above it.
    clear: float = 0.75
    # Chance likenesses fall by a factor e over about this much score.
    decay: float = 0.06
    # A valley above this lies between two kinds of duplicates.
    highest_valley: float = 0.83
    smoothing: float = 0.025
    # How far the square root of a count must climb on both sides of a valley.
    rise: float = 0.8
    # A slope ends where scores are at most this many times as common as at their rarest above it.
    foot: float = 1.3
    # The most merges that may crowd at the threshold, per unit of score, for each merge above it.
    crowding: float = 7.5
    # Imagined rows and merges, which steady a small table.
    prior_rows: int = 200
    prior_merges: int = 10


DEFAULTS = Constants()


def histogram(scores: Floats) -> Ints:
    return np.bincount(np.clip((scores * BINS + 1e-3).astype(np.int64), 0, BINS - 1), minlength=BINS)


def find_threshold(counts: Ints, rows: int, constants: Constants = DEFAULTS) -> float:
    """Return the threshold for a table of `rows` distinct rows whose merge scores `counts` has binned."""
    above = np.cumsum(counts[::-1])[::-1]
    per_bin = _smoothed(counts, constants)

    # The rarer duplicates are, the more it takes to be one: each factor e in the odds costs one decay.
    share = (above[_bin(constants.clear)] + 1) / (rows + constants.prior_rows)
    place = _bin(float(np.clip(LOWEST + constants.decay * np.log(0.5 / share), LOWEST, constants.clear)))

    # Look-alikes, such as the people of one household, make a hill of their own. Stay above it.
    place = max(place, _bin(find_valley(counts, constants)))

    # Such a hill may also sink into the duplicates with no valley. Go on to its foot.
    place = _foot_of_slope(counts, place, constants)

    # Merges just at the threshold are the doubtful ones. They must be few beside all that are made.
    crowded = per_bin * BINS > constants.crowding * (above + constants.prior_merges)
    while place < _bin(HIGHEST) and crowded[place]:
        place += 1
    return place / BINS


def _smoothed(counts: Ints, constants: Constants) -> Floats:
    kernel = _kernel(constants.smoothing)
    per_bin: Floats = (kernel * counts).sum(axis=1) / np.maximum(kernel.sum(axis=1), 1e-9)
    return per_bin


@functools.cache
def _kernel(smoothing: float) -> Floats:
    kernel: Floats = np.exp(-0.5 * ((_SCORES[:, None] - _SCORES - 0.5 / BINS) / smoothing) ** 2)
    kernel[:, _SCORES < LOWEST_READ] = 0
    return kernel


def _heights(counts: Ints, constants: Constants) -> Floats:
    """Return the root of the count near each score. Its deviation is a half, whatever the count."""
    heights: Floats = np.sqrt(_smoothed(counts, constants) * _kernel(constants.smoothing).sum(axis=1).max())
    return heights


def _foot_of_slope(counts: Ints, place: int, constants: Constants) -> int:
    heights, top = _heights(counts, constants), _bin(constants.highest_valley)
    while place < top:
        lowest = heights[place : top + 1].min()
        if heights[place] <= max(lowest * constants.foot**0.5, lowest + constants.rise):
            break
        place += 1
    return place


def find_valley(counts: Ints, constants: Constants = DEFAULTS) -> float:
    """Return the highest score with a rise on both sides that noise would not make, or 0."""
    heights, rise = _heights(counts, constants), constants.rise
    peak, bottom = heights[-1], None
    for place in range(BINS - 1, _bin(LOWEST_READ), -1):
        if bottom is not None and heights[place] >= heights[bottom] + rise:
            if bottom <= _bin(constants.highest_valley):
                return bottom / BINS
            peak, bottom = heights[place], None
        elif bottom is None:
            peak = max(peak, heights[place])
            bottom = place if heights[place] <= peak - rise else None
        elif heights[place] < heights[bottom] - 0.01:
            bottom = place
    return 0


def find_link_threshold(links: Floats, decoys: Floats, rows: int) -> float:
    """Return the lowest threshold at which few of the links between two tables are expected to be false.

    `decoys` are the scores of the best matches inside each table, where none is true; they show what
    chance alone gives. `rows` is the size of the smaller table.
    """
    found = np.cumsum(histogram(links)[::-1])[::-1]
    by_chance = np.cumsum(histogram(decoys)[::-1])[::-1] / max(len(decoys), 1)
    # Rows with no partner score like decoys, so half of them lie under the decoys' median (Storey, 2002).
    median = int(np.argmax(by_chance <= 0.5))
    unpartnered = min(2 * (rows - found[median]), rows)
    few_false = (unpartnered + 1) * by_chance <= _FALSE_LINKS * found
    return float(_SCORES[few_false & (_SCORES >= _LOWEST_FOR_LINKS)].min(initial=HIGHEST))


def _bin(score: float) -> int:
    return round(score * BINS)
