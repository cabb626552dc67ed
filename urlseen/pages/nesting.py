"""Refuse HTML that would stall the parser, whose work for each tag grows with the depth."""

import re
from collections import Counter

from urlseen_bloom.errors import TooLarge

MAX_DEPTH = 2000
# In steps through the parser's stack, of which it takes about this many in a second.
_MAX_WORK = 300_000_000
# An unclosed <b> or <font> is copied into each later paragraph, unless three like it already are.
_STEPS_PER_COPY = 100
_FORMATTING = {"b", "big", "code", "em", "font", "i", "nobr", "s", "small", "strike", "strong", "tt", "u"}
_VOID = {"area", "base", "br", "col", "embed", "hr", "img", "input", "link", "meta", "param", "source", "wbr"}
_CLOSED_BY_THE_NEXT = {"a", "dd", "dt", "li", "option", "p", "td", "th", "tr"}
_TAG = re.compile(
    r"<(?:!--.*?(?:-->|\Z)|(script|style)\b.*?(?:</\1|\Z)|(/?)([a-z][^\s/>]*+)([^>]*+))",
    re.DOTALL | re.IGNORECASE,
)


def check_nesting(html: str) -> None:
    if html.count("<") <= MAX_DEPTH:
        return
    unclosed: Counter[str] = Counter()
    styles: set[tuple[str, str]] = set()
    depth = formatting = work = 0
    for tag in _TAG.finditer(html):
        _, closes, name, attributes = tag.groups("")
        name = name.lower()
        work += depth + _STEPS_PER_COPY * min(formatting, len(styles))
        if depth > MAX_DEPTH or work > _MAX_WORK:
            raise TooLarge(f"The HTML is nested too deeply; the limit is {MAX_DEPTH:,} levels.")
        if unclosed["svg"] or unclosed["math"]:
            nests = name and not attributes.endswith("/")
        else:
            nests = name and name not in _VOID and name not in _CLOSED_BY_THE_NEXT
        if not nests or (closes and not unclosed[name]):
            continue
        step = -1 if closes else 1
        unclosed[name] += step
        depth += step
        if name in _FORMATTING:
            formatting += step
            styles.add((name, attributes))
