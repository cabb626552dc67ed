"""What is known of each column before any rows are compared."""

import functools
import re
from collections.abc import Sequence

import numpy as np

from urlseen.records.table import Floats, Ints, Table

SAMPLE_ROWS = 20_000
# A column with one value agrees for every pair, and would only make strangers look alike. But while no
# column has more values than this, the rows may all be one thing, and then it is the evidence.
FEW_VALUES = 3


def _named(words: str, chinese: str) -> re.Pattern[str]:
    return re.compile(rf"\b(?:{'|'.join(words.split())})s?\b|{'|'.join(chinese.split())}")


# Numbers that say which thing it is.
_LABELS = _named(
    "size model volume vol edition issue version capacity storage house flat apartment apt unit room floor "
    "episode season part chapter",
    "型号 尺寸 尺码 规格 容量 卷 版本 门牌 房号 楼层",
)
# Letters that do: GOOG is not GOOGL.
_CODES = _named("id sku code symbol ticker ref reference key mpn currency", "编号 代码 货号")
# People fill these in either order. Home and away, or origin and destination, are not such parts.
_PARTS = (
    re.compile(r"(first|given|fore|last|sur|family|f|l) ?name"),
    re.compile(r"(address|addr|street) ?(line)? ?[12]"),
)
# Numbers that change from site to site and from day to day.
_READINGS = _named(
    "price cost fee discount rating score star review vote like view follower comment citation stock sold "
    "rank position lat latitude lon lng longitude distance timestamp scraped crawled fetched updated source",
    "价 评分 评论 销量 库存 人均 经度 纬度 来源",
)


@functools.lru_cache(maxsize=1024)
def name_words(name: str) -> str:
    """Return "unit price" for "unitPrice" or "Unit_Price"."""
    return " ".join(re.findall(r"[^\W_]+", re.sub(r"(?<=[a-z])(?=[A-Z])", " ", name).lower()))


@functools.lru_cache(maxsize=1024)
def is_label(name: str) -> bool:
    return _LABELS.search(name_words(name)) is not None


@functools.lru_cache(maxsize=1024)
def is_code(name: str) -> bool:
    return is_label(name) or _CODES.search(name_words(name)) is not None


@functools.lru_cache(maxsize=1024)
def is_reading(name: str) -> bool:
    return _READINGS.search(name_words(name)) is not None


@functools.lru_cache(maxsize=1024)
def are_parts_of_one(first: str, second: str) -> bool:
    return any(part.fullmatch(name_words(first)) and part.fullmatch(name_words(second)) for part in _PARTS)


def count_distinct(table: Table) -> Ints:
    """Count each column's values in a seeded sample of the rows, which must be in their sorted order."""
    sample = table.codes
    if len(sample) > SAMPLE_ROWS:
        sample = sample[np.random.default_rng(0).choice(len(sample), SAMPLE_ROWS, replace=False)]
    return np.array([len(np.unique(codes[codes > 0])) for codes in sample.T])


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


class Columns:
    """What the columns' names, their counts of distinct values and the user's ranks say of them."""

    def __init__(self, names: Sequence[str], distinct: Ints, ranks: Sequence[Sequence[str]] = ()) -> None:
        self.is_label = np.array([is_label(name) for name in names])
        self.is_reading = np.array([is_reading(name) for name in names])
        # Prices take many values, and yet say little about which thing is meant.
        self.weights = iwm_weights(names, distinct * ~self.is_reading, ranks)
        # A factor on each column's evidence, which is 1 where nothing is ranked.
        self.emphasis = (rank_weights(names, ranks) * len(names) + 1) / 2
