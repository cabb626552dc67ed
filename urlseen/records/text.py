"""Reduces a cell to the text that is compared: no case, accents or punctuation; one spelling for a date."""

import re
import unicodedata
from collections.abc import Iterable

# Scripts written without spaces (kana, Han) or in whole syllables (Hangul): a character is a word.
IDEOGRAPHS = "\u3040-\u30ff\u3400-\u9fff\uac00-\ud7af\uf900-\ufaff\U00020000-\U0003ffff"

_MISSING = frozenset({"n a", "na", "nan", "null", "none", "nil", "unknown", "无", "暂无", "未知"})
_LONGEST_MISSING = 10
_FORMULA_ERRORS = {"#div/0!", "#value!", "#ref!", "#name?", "#num!", "#null!", "#spill!", "#calc!", "#error!"}
_MONTH_NAMES = "january february march april may june july august september october november december"
_MONTHS = {name[:3]: number for number, name in enumerate(_MONTH_NAMES.split(), 1)}
_MONTH = "|".join(f"{name}|{name[:3]}" for name in _MONTH_NAMES.split()) + "|sept"
_YEAR = r"(?P<year>\d{4}|\d\d)"
_TIME = r"(?:[t ,]+(?P<time>\d\d?:\d\d.*))?"
_DAY = r"(?P<day>\d\d?)(?:st|nd|rd|th)?"
_EITHER_ORDER = re.compile(rf"(?P<day>\d\d?)[-/.] ?(?P<month>\d\d?)[-/.] ?{_YEAR}{_TIME}")
_DATES = (
    re.compile(rf"(?P<year>\d{{4}})[-/.年](?P<month>\d\d?)[-/.月](?P<day>\d\d?)日?{_TIME}"),
    _EITHER_ORDER,
    re.compile(rf"{_DAY}[-/. ]+(?P<month>{_MONTH})[-/., ]+{_YEAR}{_TIME}"),
    re.compile(rf"(?:[a-z]+day,? )?(?P<month>{_MONTH})[-/. ]+{_DAY}[-/, ]+{_YEAR}{_TIME}"),
)
_LAST_YEAR_OF_THIS_CENTURY = 49
_THOUSANDS = re.compile(r"(?<![\d.,])[1-9]\d{0,2}(?:(?:,\d{3})+(?:\.\d+)?|(?:\.\d{3})+,\d+)(?![\d.,]*\d)")
_DECIMAL = re.compile(r"(?<![\d.,])(\d+)[.,](\d+)(?![.,]?\d)")
_DIGIT = re.compile(r"\d")
_IDEOGRAPH = re.compile(f"([{IDEOGRAPHS}])")
# A letter, so that it outlives the removal of punctuation: 1.5 is one number, and is not 15.
DECIMAL_POINT = "\u02d1"


class _Spelling(dict[int, str | None]):
    """A table for `str.translate` that fills itself in, as few of Unicode's characters ever occur."""

    def __missing__(self, code: int) -> str | None:
        character = chr(code)
        kind = unicodedata.category(character)
        if character in "'’" or kind == "Cf":
            plain = None
        elif kind == "Nd":
            plain = str(unicodedata.digit(character))
        elif kind[0] in "LNM" or character == "@":
            # Latin accents are often left out. In other scripts the marks are vowels, and stay.
            parts = unicodedata.normalize("NFD", character)
            plain = parts[0] if parts[0].isascii() else character
        else:
            plain = " "
        self[code] = plain
        return plain


_SPELLING = _Spelling()


def has_month_first(cells: Iterable[str]) -> bool:
    """Tell whether a column's dates read as 12/31/2024: more of them need that than need 31/12/2024."""
    dates = [date for cell in cells if cell[:1].isdigit() and (date := _EITHER_ORDER.fullmatch(cell))]
    return sum((int(date["month"]) > 12) - (int(date["day"]) > 12) for date in dates) > 0


def normalise(cell: str, month_first: bool = False) -> str:
    """Return the text of `cell` that is compared, which is empty for a missing value."""
    text = unicodedata.normalize("NFKC", cell).casefold().strip()
    if not text.isalnum() or not text.isascii():
        if text in _FORMULA_ERRORS:
            return ""
        if _DIGIT.search(text):
            text = _date(text, month_first) or _plain_numbers(text)
        text = " ".join(text.translate(_SPELLING).split())
    if text.isdigit():
        # A spreadsheet drops the zeros before a postcode or a telephone number.
        return text.lstrip("0") or "0"
    return "" if text in _MISSING else text


def is_missing(cell: str) -> bool:
    return not cell or (len(cell) <= _LONGEST_MISSING and not normalise(cell))


def spaced(text: str) -> str:
    """Return normalised text with spaces between its words in every script."""
    return text if text.isascii() else " ".join(_IDEOGRAPH.sub(r" \1 ", text).split())


def _date(text: str, month_first: bool) -> str | None:
    for spelling in _DATES:
        if date := spelling.fullmatch(text):
            break
    else:
        return None
    year, day = int(date["year"]), int(date["day"])
    month = _MONTHS.get(date["month"][:3]) or int(date["month"])
    if spelling is _EITHER_ORDER and day <= 12 and (month_first or month > 12):
        day, month = month, day
    if not 1 <= month <= 12 or not 1 <= day <= 31:
        return None
    if len(date["year"]) == 2:
        year += 2000 if year <= _LAST_YEAR_OF_THIS_CENTURY else 1900
    time = date["time"] if date["time"] and date["time"].strip("0:.+z") else ""
    return f"{year:04}{month:02}{day:02} {time}"


def _plain_numbers(text: str) -> str:
    if "," in text:
        text = _THOUSANDS.sub(_without_groups, text)
    return _DECIMAL.sub(_without_last_zeros, text)


def _without_groups(number: re.Match[str]) -> str:
    group_mark = number[0].lstrip("0123456789")[0]
    return number[0].replace(group_mark, "")


def _without_last_zeros(number: re.Match[str]) -> str:
    fraction = number[2].rstrip("0")
    return f"{number[1]}{DECIMAL_POINT}{fraction}" if fraction else number[1]
