"""Tells whether numbers set two things apart: 12 Main St and 14 Main St, 64GB and 128GB."""

import functools
import re
from collections.abc import Sequence
from typing import NamedTuple

from urlseen.records.text import DECIMAL_POINT, spaced

# Longer ones are telephone numbers, dates and serials, in which a wrong digit is a typing slip.
_LONGEST_LABEL = 6
# Prose quotes many numbers, and each site picks its own.
_MOST_WORDS = 20

_NUMBER = re.compile(rf"[0-9]+(?:{DECIMAL_POINT}[0-9]+)?")
_ADDRESS = re.compile(r"https? |www |.*\w@\w")
_ORDINAL_END = re.compile(r"(?<=[0-9])(?:st|nd|rd|th)\b")
_ROMAN = "i ii iii iv v vi vii viii ix x xi xii xiii xiv xv xvi xvii xviii xix xx"
_CARDINALS = "one two three four five six seven eight nine ten eleven twelve"
_ORDINALS = "first second third fourth fifth sixth seventh eighth ninth tenth eleventh twelfth"
_NUMBER_WORDS = {
    word: str(value)
    for series in (_ROMAN, _CARDINALS, _ORDINALS)
    for value, word in enumerate(series.split(), 1)
}
_COUNTED = frozenset({"part", "vol", "volume", "book", "chapter", "phase", "mark", "mk", "type", "war"})
_HAN_DIGITS = {digit: value for value, digit in enumerate("零一二三四五六七八九")} | {"〇": 0}
_HAN_UNITS = {"十": 10, "百": 100, "千": 1000}
_HAN = f"[{''.join(_HAN_DIGITS | _HAN_UNITS)}]+"
# Only where something is counted: 张三 and 三里屯 are names.
_HAN_NUMBER = re.compile(
    f"(?<=第){_HAN}|{_HAN}(?=[号號楼樓栋棟幢层層室期区區路街巷弄段店卷册冊版代级中]|单元|分店)"
)
_LETTER_SIZES = {size: str(n) for n, size in enumerate(["xxs", "xs", "s", "m", "l", "xl", "xxl", "xxxl"], 1)}
_LETTER_SIZE = re.compile(r"(?<=size )[sml]\b|\b(?:xx?s|x{1,3}l)\b")
_MODEL_CODE = re.compile(r"\b(?=[a-z0-9]{5})[a-z]+[0-9][a-z0-9]*")
_CODE = re.compile(r"\b(?=[a-z0-9]{4})(?:[a-z]+[0-9]|[0-9]+[a-z]+[0-9]|[0-9]{5,}[a-z])[a-z0-9]*")


class Numbers(NamedTuple):
    """What a cell says in numbers."""

    values: frozenset[str]
    words: tuple[str, ...]
    frame: tuple[str, ...]  # the words, with "" for each one that holds a digit


def model_code(text: str) -> str:
    """Return the first word of a cell that mixes letters and digits, as SD1100P does, and is no measure."""
    found = not text.isalpha() and not text.isdigit() and not _ADDRESS.match(text) and _CODE.search(text)
    return found[0] if found else ""


def is_numeric(text: str) -> bool:
    """Tell whether a cell is a number, perhaps with a unit, and not words that mention one."""
    return text.isdigit() or (text[:1].isdigit() and all(word[0].isdigit() for word in spaced(text).split()))


def is_identifier(text: str) -> bool:
    """Tell whether a cell is mostly one long number: a telephone number, a date, an ISBN."""
    digits = sum(map(str.isdigit, text))
    return digits > _LONGEST_LABEL and digits * 2 > len(text) and DECIMAL_POINT not in text


def counts_something(word: str) -> bool:
    """Tell whether a word stands for a number or a size: iii, second, xl."""
    return word in _NUMBER_WORDS or word in _LETTER_SIZES


@functools.lru_cache(maxsize=1 << 16)
def read_numbers(text: str) -> Numbers:
    if is_identifier(text) or _ADDRESS.match(text):
        return Numbers(frozenset(), (), ())
    text = _LETTER_SIZE.sub(lambda size: _LETTER_SIZES[size[0]], text)
    if not text.isascii():
        text = spaced(_HAN_NUMBER.sub(_han_value, text))
    words = _ORDINAL_END.sub("", text).split()
    for place, word in enumerate(words):
        # A lone I, V or X is more often an initial.
        if word in _NUMBER_WORDS and (len(word) > 1 or words[place - 1] in _COUNTED or word is words[-1]):
            words[place] = _NUMBER_WORDS[word]
    values = frozenset(number.lstrip("0") for number in _NUMBER.findall(" ".join(words)))
    frame = tuple("" if _NUMBER.search(word) else word for word in words)
    return Numbers(values, tuple(word.lstrip("0") or "0" for word in words), frame)


def numbers_differ(first: Sequence[str], second: Sequence[str], column: int) -> bool:
    """Tell whether two normalised rows dispute a number in a column. Lacking one is no dispute."""
    a, b = read_numbers(first[column]), read_numbers(second[column])
    if a.words == b.words or not a.words or not b.words:
        return False
    if a.frame == b.frame:
        return _labels(a) != _labels(b) and not _is_short_year(a, b) and not _is_short_year(b, a)
    if max(len(a.words), len(b.words)) > _MOST_WORDS:
        return False
    if _is_sequel(a, b) or _is_sequel(b, a):
        return True
    if _lacks_code(first, second[column]) and _lacks_code(second, first[column]):
        return True
    if a.values <= b.values or b.values <= a.values:
        return False
    # One site puts in the title what another gives a column of its own.
    return _lacks(second, a.values - b.values) and _lacks(first, b.values - a.values)


def _lacks(row: Sequence[str], values: frozenset[str]) -> bool:
    return bool(values.difference(*(read_numbers(cell).values for cell in row)))


def _lacks_code(row: Sequence[str], cell: str) -> bool:
    """Tell whether a cell has a code, such as SD1100P, that the row does not have however it is spaced."""
    joined = "".join(row).replace(" ", "")
    return any(code not in joined for code in _MODEL_CODE.findall(cell))


def _labels(cell: Numbers) -> tuple[list[str], list[str]]:
    """Return the bare numbers, whose order matters (block 3, flat 5), and those with letters (12a, 64gb)."""
    labels = [word for word, fixed in zip(cell.words, cell.frame, strict=True) if not fixed]
    return [word for word in labels if word.isdigit()], sorted(word for word in labels if not word.isdigit())


def _is_short_year(short: Numbers, full: Numbers) -> bool:
    return len(full.words) == 1 and full.words[0] in (
        century + short.words[0].zfill(2) for century in ("19", "20")
    )


def _is_sequel(sequel: Numbers, original: Numbers) -> bool:
    """Tell whether a small number after the first word is all that was added: Toy Story 2."""
    return len(sequel.words) == len(original.words) + 1 and any(
        word.isdigit()
        and len(word) <= 2
        and sequel.words[:place] + sequel.words[place + 1 :] == original.words
        for place, word in enumerate(sequel.words[1:], 1)
    )


def _han_value(numeral: re.Match[str]) -> str:
    total = digits = 0
    for character in numeral[0]:
        if character in _HAN_UNITS:
            total, digits = total + (digits or 1) * _HAN_UNITS[character], 0
        else:
            digits = digits * 10 + _HAN_DIGITS[character]
    return str(total + digits)
