"""The figures of a text, without those that change from one fetch to the next.

One expression does all the work, since a step of Python for each number would cost more than the rest of a
page. It starts with a digit, which lets the engine skip ahead, so every part begins *after* a first digit.
"""

import re
import unicodedata

_MONTH_NAMES = "january february march april may june july august september october november december"
_MONTHS = [*_MONTH_NAMES.split(), *(name[:3] + dot for name in _MONTH_NAMES.split() for dot in ("", "."))]
_COUNTED = ["views", "view", "visits", "visitors", "hits", "reads", "comments", "comment", "likes"]
_BEFORE_A_COUNT = [
    *(word + mark for word in (*_COUNTED, "visitor") for mark in (": ", " #", " no. ", " number ")),
    *("visitor ", "viewed ", "generated in ", "rendered in ", "served in "),
]
_BEFORE_A_COUNT_IN_CJK = [
    word + count + mark
    for word in ("阅读", "閱讀", "浏览", "瀏覽", "访问", "点击", "閲覧", "조회")
    for count in ("", "[量数數수]")
    for mark in ("", "[:： ]", ": ")
]


def _after(leads: list[str]) -> str:
    """Look behind the first digit for any of these. One look takes only leads of one length."""
    by_length: dict[int, list[str]] = {}
    for lead in leads:
        pattern = lead.replace(".", r"\.").replace(" ", r"\ ").replace("#", r"\#")
        by_length.setdefault(len(re.sub(r"\[.*?\]", "x", lead)), []).append(pattern)
    return "(?:" + "|".join(f"(?<=(?:{'|'.join(alike)}).)" for alike in by_length.values()) + ")"


_YEAR = r"(?:19|20)\d\d(?!\d)"
_REST_OF_YEAR = r"(?<=[12])[90]\d\d(?!\d)"
_REST_OF_DAY = r"\d?(?:st|nd|rd|th)?"
_HEX = "[0-9a-f]"
_STAMP = rf"""
      {_REST_OF_YEAR} (?: -\d\d?-\d\d?(?!\d) | /\d\d?/\d\d?(?!\d) | \.\d\d?\.\d\d?(?!\d)
                        | \ ?[年년]\ ?\d\d?\ ?[月월] (?:\ ?\d\d?\ ?[日일])? )
    | \d? (?: [-/.]\d\d?[-/.]{_YEAR} | /\d\d?/\d\d(?!\d) )
    | \d?:[0-5]\d (?::[0-5]\d(?:\.\d+)?)? (?:\ ?[+-]\d\d:?\d\d)? (?!\d)
    | {_REST_OF_DAY}\.?\ (?:of\ )? (?=(?-i:[JFMASOND])) (?:{"|".join(map(re.escape, _MONTHS))})(?![a-z])
      (?:,?\ {_YEAR})?
    | [\d.,]*+[km]?\ (?:{"|".join(_COUNTED)}|(?:second|minute|hour|day|week|month|year)s?\ ago)\b
    | {_HEX}{{0,7}}(?:-{_HEX}{{4}}){{3}}-{_HEX}{{12}}
    | (?=\d*+[a-f]){_HEX}{{11,}} | (?=\d*+[a-z])[a-z\d]{{20,}}
    | (?<=[a-z.]\ .) {_after([f"{month} " for month in _MONTHS])}
      (?:{_REST_OF_YEAR} | {_REST_OF_DAY}(?:,?\ {_YEAR})?) \b(?![.,]\d)
    | (?<=\bin\ .) (?: (?<=0)\.\d+\ ?s(?:ec(?:ond)?s?)? | [\d.]*\ ?ms ) \b
    | {_after(["© ", "©", "copyright "])} {_REST_OF_YEAR} (?:\ ?[-–]\ ?{_YEAR})?
    | (?:(?<=[:.rdn][\ ].)|(?<=\#.)) {_after(_BEFORE_A_COUNT)} [\d.,]*
    | (?:(?<=[^\0-\x7f].)|(?<=[^\0-\x7f][:\ ].)|(?<=[^\0-\x7f]:\ .)) {_after(_BEFORE_A_COUNT_IN_CJK)} [\d.,]*
"""
_CURRENCY = r"[$%¢-¥\u0e3f\u20a0-\u20c0円元원]"
_CODES = (
    "usd eur gbp jpy cny rmb cad aud chf inr brl mxn krw sek nok dkk pln czk huf rub zar nzd sgd hkd twd thb "
    "idr myr vnd aed sar ils uah ron ars clp ngn egp"
)
_CODE = rf"\b(?:{'|'.join(_CODES.split())})\b"
_FIGURE = rf"""
    (?: (?<=(?<!\w)([-−]).) | (?<=({_CURRENCY}).) | (?<=({_CURRENCY})\s.) | (?<=({_CODE})\s.) )?
    (?<=(.)) ( \d*+(?:[.,٫٬']\d+)*[a-z\d]* (?:\s?(?:{_CURRENCY}|{_CODE}))? )
"""
_STAMP_OR_FIGURE = re.compile(rf"\d(?:{_STAMP}|{_FIGURE})", re.VERBOSE | re.IGNORECASE)


def figures(text: str) -> list[str]:
    """Return each number with its sign, currency and unit, but no date, time, long id or counter."""
    found = "\0".join(filter(None, map("".join, _STAMP_OR_FIGURE.findall(text))))
    return "".join(unicodedata.normalize("NFKC", found).lower().split()).split("\0") if found else []
