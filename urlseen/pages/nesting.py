"""Refuse HTML that would stall the parser, whose work for each tag grows with the depth.

This follows just enough of the HTML standard's tree construction to tell sloppy markup from deep markup.
"""

import re

from urlseen_bloom.errors import TooLarge

MAX_DEPTH = 2000
MAX_TAGS = 500_000
# The parser compares each attribute of a tag with all before it.
MAX_ATTRIBUTES = 1000
# In steps along the parser's stack, of which it takes about this many in a second.
_MAX_WORK = 100_000_000
_STEPS_PER_SEARCH_STEP = 20
# An unclosed <b> or <font> is copied into each later paragraph, unless three like it already are.
_STEPS_PER_COPY = 100


def _names(text: str) -> frozenset[str]:
    return frozenset(text.split())


_VOID = _names("area base body br col embed frame head hr html img input link meta param source track wbr")
_FORMATTING = _names("b big code em font i nobr s small strike strong tt u")
_CELLS = _names("applet caption marquee object td template")
_SCOPES = _CELLS | _names("foreignobject table")
_LISTS_AND_SECTIONS = _SCOPES | _names(
    "article aside blockquote center dd dl footer form h1 h2 h3 h4 h5 h6 header li main nav ol pre "
    "section select ul"
)
_BLOCKS = _LISTS_AND_SECTIONS | _names("div p")
# What keeps a tag from closing an open element of its name. For inline elements, that is any block.
_BARRIERS = dict.fromkeys(_BLOCKS, _SCOPES) | dict.fromkeys(("tbody", "td", "tr"), _names("table"))
_BARRIERS |= dict.fromkeys(("dd", "li"), _LISTS_AND_SECTIONS) | {"table": _names("template")}
_CLOSED_BY_THE_NEXT = _names("a dd li option p tbody td tr")
# These close each other, and so go by one name.
_SIBLINGS = {"dt": "dd", "th": "td"}
_TAG = re.compile(
    r"<(?:!--.*?(?:-->|\Z)|(script|style)\b.*?(?:</\1|\Z)|(/?)([a-z][^\s/>]*+)([^>]*+))",
    re.DOTALL | re.IGNORECASE,
)
_LONG_TAG = re.compile(rf"<[^<>]{{{2 * MAX_ATTRIBUTES}}}")
_ATTRIBUTE = re.compile(r"""[^\s=/]+(?:\s*=\s*(?:"[^"]*"?|'[^']*'?|\S*))?""")


class _Stack:
    def __init__(self) -> None:
        self.names: list[str] = []
        self.work = 0
        # For each open cell, the formatting tags that were opened in it and never closed.
        self._styles: list[list[tuple[str, str]]] = [[]]

    def open(self, name: str, attributes: str) -> None:
        if name in _CLOSED_BY_THE_NEXT:
            self.close(name)
        styles = self._styles[-1]
        self.work += len(self.names) + _STEPS_PER_COPY * len(styles)
        if name in _VOID or (attributes.endswith("/") and ("svg" in self.names or name == "svg")):
            return
        self.names.append(name)
        if name in _CELLS:
            self._styles.append([])
        elif name in _FORMATTING and (name, attributes) not in styles:
            styles.append((name, attributes))

    def close(self, name: str) -> None:
        styles = self._styles[-1]
        if styles and styles[-1][0] == name:
            styles.pop()
        barriers = _BARRIERS.get(name, _BLOCKS)
        for depth in range(len(self.names) - 1, -1, -1):
            self.work += _STEPS_PER_SEARCH_STEP
            if self.names[depth] == name:
                cells = sum(map(_CELLS.__contains__, self.names[depth:]))
                del self._styles[len(self._styles) - cells :]
                del self.names[depth:]
                return
            if self.names[depth] in barriers:
                return


def check_nesting(html: str) -> None:
    tags = html.count("<")
    if tags > MAX_TAGS:
        raise TooLarge(f"The HTML has {tags:,} tags; the limit is {MAX_TAGS:,}.")
    if tags <= MAX_DEPTH and not _LONG_TAG.search(html):
        return
    stack = _Stack()
    for tag in _TAG.finditer(html):
        _, closes, name, attributes = tag.groups("")
        name = name.lower()
        name = _SIBLINGS.get(name, name)
        if len(attributes) > MAX_ATTRIBUTES and len(_ATTRIBUTE.findall(attributes)) > MAX_ATTRIBUTES:
            raise TooLarge(f"A tag has too many attributes; the limit is {MAX_ATTRIBUTES:,}.")
        if closes:
            stack.close(name)
        elif name:
            stack.open(name, attributes)
        if len(stack.names) > MAX_DEPTH or stack.work > _MAX_WORK:
            raise TooLarge(f"The HTML is nested too deeply for its size; the limit is {MAX_DEPTH:,} levels.")
