"""What each column is worth, and what a different number in it means."""

import functools
import re
from collections.abc import Sequence

import msgspec
import numpy as np

from urlseen.records.numbers import is_numeric
from urlseen.records.table import Floats, Ints, Table

SAMPLE_ROWS = 20_000
# A column with one value agrees for every pair, and would only make strangers look alike. But while no
# column has more values than this, the rows may all be one thing, and then it is the evidence.
FEW_VALUES = 3
# Fewer clear duplicates than this say nothing about a column's habits.
_LEAST_WITNESSES = 10
_MANY_VALUES = 100
_ROUNDING = 1e-6


def _named(words: str, chinese: str) -> re.Pattern[str]:
    return re.compile(rf"\b(?:{'|'.join(words.split())})s?\b|{'|'.join(chinese.split())}")


# Numbers that say which thing it is.
_LABELS = _named(
    "size model volume vol edition issue version capacity storage house flat apartment apt unit room floor "
    "episode season part chapter",
    "型号 尺寸 尺码 规格 容量 卷 版本 门牌 房号 楼层",
)
# Numbers that change from site to site and from day to day.
_READINGS = _named(
    "price cost fee discount rating score star review vote like view follower comment citation stock sold "
    "rank position lat latitude lon lng longitude distance timestamp scraped crawled fetched updated source",
    "价 评分 评论 销量 库存 人均 经度 纬度 来源",
)


class Profile(msgspec.Struct):
    """What has been seen of one column."""

    name: str
    filled: int = 0
    distinct: int = 0
    numeric: int = 0  # cells that are a number and no more
    witnesses: int = 0  # clear duplicates that both fill the column
    disputes: int = 0  # those of them that differ in a number here


def name_words(name: str) -> str:
    """Return "unit price" for "unitPrice" or "Unit_Price"."""
    return " ".join(re.findall(r"[^\W_]+", re.sub(r"(?<=[a-z])(?=[A-Z])", " ", name).lower()))


@functools.lru_cache(maxsize=1024)
def is_label(name: str) -> bool:
    return _LABELS.search(name_words(name)) is not None


@functools.lru_cache(maxsize=1024)
def is_reading(name: str) -> bool:
    return _READINGS.search(name_words(name)) is not None


def profile_columns(names: Sequence[str], table: Table) -> list[Profile]:
    """Count in a seeded sample of the rows, which must be in their sorted order."""
    sample = table.codes
    if len(sample) > SAMPLE_ROWS:
        sample = sample[np.random.default_rng(0).choice(len(sample), SAMPLE_ROWS, replace=False)]
    profiles = []
    for name, codes in zip(names, sample.T, strict=True):
        distinct, counts = np.unique(codes[codes > 0], return_counts=True)
        numeric = counts[[is_numeric(text) for text in table.values[distinct]]].sum()
        profiles.append(Profile(name, int(counts.sum()), len(distinct), int(numeric)))
    return profiles


def rank_weights(names: Sequence[str], ranks: Sequence[Sequence[str]]) -> Floats:
    """Turn each user's list of columns, most telling first, into weights. Unlisted ones tie for last."""
    grades = np.ones(len(names))
    if ranks:
        places = [
            [ranked.index(name) if name in ranked else (len(ranked) + len(names) - 1) / 2 for name in names]
            for ranked in ranks
        ]
        grades = len(names) - np.mean(places, axis=0)
    return grades / float(grades.sum())


def iwm_weights(names: Sequence[str], distinct: Ints, ranks: Sequence[Sequence[str]]) -> Floats:
    """Half by the users' ranks and half by the count of distinct values (Zhou and Zhou, 2013)."""
    weights: Floats = rank_weights(names, ranks) + distinct / max(distinct.sum(), 1)
    return weights / float(weights.sum())


class Model:
    """The columns' profiles, as the arrays that scoring needs."""

    def __init__(self, profiles: Sequence[Profile], ranks: Sequence[Sequence[str]] = ()) -> None:
        names = [profile.name for profile in profiles]
        filled, distinct, numeric, witnesses, disputes = np.array(
            [(p.filled, p.distinct, p.numeric, p.witnesses, p.disputes) for p in profiles]
        ).T
        self.numeric = numeric * 2 > filled
        self.reading = np.array([is_reading(name) for name in names])
        self.label = np.array([is_label(name) for name in names])

        # Prices take many values, and yet say little about which thing is meant.
        self.weights = iwm_weights(names, distinct * ~self.reading, ranks).astype(np.float32)
        self.heavy = self.weights >= self.weights.mean() - _ROUNDING
        # The weight that two rows must both fill. In a wide table, nobody fills half.
        self.enough = min(0.5, float(np.sort(self.weights)[-3:].sum())) - _ROUNDING

        # A number in a name or an address is always believed, as is one in a column of labels.
        may_err = ~self.label & (self.numeric | ~self.heavy) & (witnesses >= _LEAST_WITNESSES)
        # Duplicates mostly agree here, so a different number can be a slip.
        self.slips = may_err & (disputes * 2 <= witnesses)
        # Duplicates hardly agree here, among many values: a measurement, or its unit varies.
        self.loose = may_err & ~self.slips & (distinct >= _MANY_VALUES)
