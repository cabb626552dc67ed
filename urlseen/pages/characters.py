"""Text as an array of *units*: code points, decomposed and case-folded, each tagged with its kind.

Folding one character at a time makes the same texts equal as NFKC does (but for the order of stacked
accents), and keeps the way back from a unit to its place in the text.
"""

import unicodedata

import numpy as np
from numpy.typing import NDArray

Units = NDArray[np.uint32]
Places = NDArray[np.intp]

# A unit is `kind << KIND_SHIFT | code point`. _kernel.c repeats these numbers.
KIND_SHIFT = 21
SEPARATOR, LETTER, DIGIT, MARK, ALONE, IDEOGRAPH = range(6)
# A separator is a space, or one of these, which matter in figures. "$" stands for every currency sign.
FIGURE_SIGNS = frozenset(b".,:/-$")

# Scripts without spaces, where each character is a word: Thai to Tibetan, Myanmar, the first
# letters of Hangul syllables, Khmer, and kana.
_ALONE = ((0xE00, 0xFFF), (0x1000, 0x109F), (0x1100, 0x115F), (0x1780, 0x17FF), (0x3040, 0x30FF))
_IDEOGRAPHS = ((0x3005, 0x3007), (0x3400, 0x9FFF), (0xF900, 0xFAFF), (0x20000, 0x3FFFF))
_HANGUL_ENDINGS = ((0x1160, 0x11FF),)
_BOXES_AND_UNDECODED = ((0x2500, 0x259F), (0xFFFC, 0xFFFD))
_MAX_UNITS = 4
# How often a kind counts toward a k-gram. An ideograph says about as much as two letters.
_WEIGHTS = np.array([0, 1, 1, 1, 1, 2], np.uint8)

# Filled as characters are met, since all of Unicode would take seconds. Untouched rows cost no memory.
_CODE_POINTS = 0x110000
_UNKNOWN, _NOT_ONE = 0, 0xFFFFFFFF
_only_unit = np.zeros(_CODE_POINTS, np.uint32)
_all_units = np.zeros((_CODE_POINTS, _MAX_UNITS), np.uint32)


def fold(text: str) -> tuple[Units, Places | None]:
    """Return the units and the place of each in `text`, or None if each is at its own index."""
    points = np.frombuffer(text.encode("utf-32-le", "surrogatepass"), "<u4")
    units = _only_unit.take(points)
    if units.min(initial=1) == _UNKNOWN:
        _learn(np.unique(points[units == _UNKNOWN]).tolist())
        units = _only_unit.take(points)
    if units.max(initial=0) != _NOT_ONE:
        return units, None
    padded = _all_units.take(points, axis=0).ravel()
    filled = np.flatnonzero(padded != 0)
    return padded.take(filled), filled // _MAX_UNITS


def letters(units: Units) -> tuple[Units, Places]:
    """Return the units without white space and punctuation, and the index of each in `units`."""
    weights = _WEIGHTS.take(units >> KIND_SHIFT)
    if weights.max(initial=0) > 1:
        kept = np.repeat(np.arange(len(units)), weights)
    else:
        kept = np.flatnonzero(weights.view(np.bool_))
    return units.take(kept), kept


def _learn(points: list[int]) -> None:
    for point in points:
        units = _units_of(chr(point))
        _all_units[point, : len(units)] = units
        # Last, because it tells other threads that the row is ready.
        _only_unit[point] = units[0] if len(units) == 1 else _NOT_ONE


def _units_of(character: str) -> list[int]:
    # Soft hyphens, joiners, direction marks and variation selectors are invisible.
    if unicodedata.category(character) == "Cf" or "\ufe00" <= character <= "\ufe0f":
        return []
    folded = unicodedata.normalize("NFKD", unicodedata.normalize("NFKD", character).casefold())
    if len(folded) > _MAX_UNITS:
        return [ALONE << KIND_SHIFT | ord(character)]
    return [kind << KIND_SHIFT | ord(part) if (kind := _kind(part)) else _separator(part) for part in folded]


def _separator(character: str) -> int:
    if unicodedata.category(character) == "Sc":
        return ord("$")
    point = ord(character.replace("\N{MINUS SIGN}", "-"))
    return point if point in FIGURE_SIGNS else ord(" ")


def _kind(character: str) -> int:
    def within(ranges: tuple[tuple[int, int], ...]) -> bool:
        return any(first <= ord(character) <= last for first, last in ranges)

    category = unicodedata.category(character)
    if category == "Nd":
        return DIGIT
    if category[0] == "M" or within(_HANGUL_ENDINGS):
        return MARK
    if category == "So":
        # Ticks, stars and emoji can be all that tells two tables apart.
        return SEPARATOR if within(_BOXES_AND_UNDECODED) else ALONE
    if category[0] in "PSZ" or category in ("Cc", "Cs"):
        return SEPARATOR
    if within(_IDEOGRAPHS):
        return IDEOGRAPH
    return ALONE if within(_ALONE) else LETTER
