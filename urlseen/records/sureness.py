"""The rule that makes a merge sure: two cells say the same, however each is written.

The model scores how alike two rows are, and siblings (sizes, episodes, neighbouring codes) are very alike.
Only this rule lets a row be removed by default.
"""

import collections
import functools
import itertools
import re
import unicodedata
from collections.abc import Callable, Sequence

from rapidfuzz.distance import OSA

from urlseen.records.columns import are_parts_of_one, is_code, is_label
from urlseen.records.numbers import counts_something
from urlseen.records.text import normalise, spaced

# How many rows have a word.
Holders = Callable[[str], int]

# What normalising drops and yet changes the meaning: -5, <5, .5, C++, A-, ★★★.
_SIGNS = re.compile(
    r"(?<![\w)])[-−–](?=[$€£]?\.?\d)|[<>≤≥](?==? ?\d)|(?<![\w.])\.(?=\d)|(?<=\w)[+#]+(?!\w)"
    r"|(?:(?<=\b\w)|(?<=\b[^\W\d]{2})|(?<=\b[^\W\d]{3}))[-−–]$|[\u2190-\u21ff\u2300-\u2bff\U0001f000-\U0001faff]"
)
_DASHES = str.maketrans("−–", "--")
# Version 3.10 is not 3.1, though a price of 3.10 is.
_LAST_ZEROS = re.compile(r"\d\.\d*?[1-9](0+)(?![\d.])")
_WORD = re.compile(r"[^\W\d_]{4}")
# One cell may leave these out, as in 10 and $10, but two that both have them must agree.
_UNITS = re.compile(r"[$%¢-¥\u0e3f\u20a0-\u20c0\u00e0-\u024f\u1e00-\u1eff]")
# They count as missing for the model, but "allergens: none" is not "allergens: nuts".
_NOTHING = frozenset({"none", "nil", "无"})
_PARTS = "\t"

_DIGITS = re.compile(r"\d+")
_SHORTEST_NUMBER_IN_GROUPS = 7
# Around these, order is meaning: Leeds to York.
_DIRECTIONS = frozenset({"to", "from", "into", "v", "vs", "versus", "x", "@", "at", "over", "per", "beats"})
_MOST_CROSSED = 4
_SHORTEST_CELL, _SHORTEST_WORD, _LONG_WORD = 4, 3, 5
# A word that many rows have is now and then mistyped twice in the same way.
_USES_FOR_A_SLIP, _MOST_EQUAL_SLIPS = 25, 3


def wording(cell: str, column: str, month_first: bool = False) -> str:
    """Return the normalised text, followed by any signs and units. It is empty for a missing value."""
    text = normalise(cell, month_first)
    if text and cell.isalnum() and cell.isascii():
        return text
    plain = unicodedata.normalize("NFKC", cell).casefold().strip()
    if plain in _NOTHING:
        return plain
    signs = "".join(_SIGNS.findall(plain)).translate(_DASHES)
    if is_label(column) or _WORD.search(plain):
        signs += "".join(_LAST_ZEROS.findall(plain))
    units = "".join(sorted(set(_UNITS.findall(plain))))
    return _PARTS.join((text, signs, units)).rstrip(_PARTS)


class Rule:
    """Compares rows of wordings."""

    def __init__(self, columns: Sequence[str], holders: Holders) -> None:
        self._columns, self._holders = columns, holders
        self.agree = functools.lru_cache(1 << 18)(self._agree)

    def obstacles(self, first: Sequence[str], second: Sequence[str]) -> list[int]:
        """Return the columns that keep two rows from being sure copies."""
        cells = enumerate(zip(first, second, strict=True))
        against = [column for column, (a, b) in cells if a != b and not self.agree(a, b, column)]
        for x, y in itertools.combinations(against if len(against) <= _MOST_CROSSED else (), 2):
            if (
                are_parts_of_one(self._columns[x], self._columns[y])
                and self.agree(first[x], second[y], x)
                and self.agree(first[y], second[x], y)
            ):
                against = [column for column in against if column not in (x, y)]
        return against

    def _agree(self, first: str, second: str, column: int) -> bool:
        """Tell whether two cells differ only in how they are written, or one is missing."""
        if first == second or not first or not second:
            return True
        (a, a_signs, a_units), (b, b_signs, b_units) = _split(first), _split(second)
        if a_signs != b_signs or not (a_units <= b_units or b_units <= a_units) or not _same_numbers(a, b):
            return False
        if _closed_up(a) == _closed_up(b):
            return True
        if sorted(a.split()) == sorted(b.split()):
            return _DIRECTIONS.isdisjoint(a.split())
        return _is_slip(a, b, self._columns[column], self._holders)


def _split(wording: str) -> tuple[str, str, set[str]]:
    text, signs, units, *_ = *wording.split(_PARTS), "", ""
    return text, signs, set(units)


def _closed_up(text: str) -> str:
    """Normalising drops the leading zero of a number that is written without gaps."""
    return text.replace(" ", "").lstrip("0")


def _same_numbers(a: str, b: str) -> bool:
    """1-12 is not 11-2, but a telephone number may be written with more gaps or fewer."""
    ours, theirs = _DIGITS.findall(a), _DIGITS.findall(b)
    if ours == theirs:
        return True
    digits = _closed_up("".join(ours))
    return (
        len(ours) != len(theirs)
        and len(digits) >= _SHORTEST_NUMBER_IN_GROUPS
        and digits == _closed_up("".join(theirs))
    )


def _is_slip(a: str, b: str, column: str, holders: Holders) -> bool:
    """Tell whether one or two wrong letters made a spelling that hardly another row has."""
    edits = OSA.distance(a.replace(" ", ""), b.replace(" ", ""), score_cutoff=2)
    if edits > 2 or max(len(a), len(b)) < _SHORTEST_CELL:
        return False
    ours, theirs = collections.Counter(spaced(a).split()), collections.Counter(spaced(b).split())
    sides = list((ours - theirs).elements()), list((theirs - ours).elements())
    if not all(sides) or any(map(_DIGITS.search, (*sides[0], *sides[1]))):
        return False
    if any(all(map(counts_something, words)) for words in sides):
        return False
    short, long = sorted(map("".join, sides), key=len)
    if len(short) < (_LONG_WORD if is_code(column) else 2) or len(long) < _SHORTEST_WORD:
        return False
    # Two letters make many a real word: June and July, male and female, north and south.
    if edits == 2 and (len(long) < _LONG_WORD or short[0] != long[0]):
        return False
    rarer, commoner = sorted(max(map(holders, words)) for words in sides)
    return rarer <= 1 or rarer <= min(commoner // _USES_FOR_A_SLIP, _MOST_EQUAL_SLIPS)
